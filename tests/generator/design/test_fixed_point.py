"""The names of fixed-point types, and what follows from them in a spec."""

import pytest

import gemmgen
from gemmgen import Spec
from gemmgen.base.errors import InputError
from gemmgen.design.dot import chain_bits, dsp_use

SHAPE = {"pes": 2, "lanes": 8, "tile_n": 8, "tile_m": 32}


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        (" ap_fixed < 8 , +3 > ", "ap_fixed<8,3>"),
        ("ap_ufixed<5,-2,AP_TRN,AP_WRAP,0>", "ap_ufixed<5,-2>"),
        ("ap_fixed<1, 9, ap_rnd>", "ap_fixed<1,9,AP_RND>"),
        ("ap_fixed<32,0,AP_TRN,AP_SAT>", "ap_fixed<32,0,AP_TRN,AP_SAT>"),
    ],
)
def test_a_type_has_one_name(typed, name):
    spec = Spec(dtype=typed, **SHAPE)
    assert spec.dtype == spec.b_dtype == name
    assert Spec(**spec.to_dict()) == spec


@pytest.mark.parametrize(
    ("key", "typed", "cause"),
    [
        ("dtype", "ap_fixed<33,3>", "W must be from 1 to 32"),
        ("dtype", "ap_fixed<0,0>", "W must be from 1 to 32"),
        ("dtype", "ap_fixed<8>", "is ap_fixed<W,I>"),
        ("dtype", "ap_fixed<8,3> */ x", "is ap_fixed<W,I>"),
        ("out_dtype", "ap_fixed<8,3,AP_SAT>", "first mode must be one of AP_TRN"),
        ("out_dtype", "ap_fixed<8,3,AP_RND,AP_WRAP_SM>", "modes that are built"),
        ("out_dtype", "ap_fixed<8,3,AP_RND,AP_WRAP,1>", "saturation bits"),
        ("acc_dtype", "ap_fixed<32,8>", "give this type as out_dtype"),
    ],
)
def test_what_is_not_built_is_refused(key, typed, cause):
    with pytest.raises(InputError, match=cause):
        Spec(**{key: typed}, **SHAPE)


@pytest.mark.parametrize(
    ("dtype", "acc", "out"),
    [
        ("ap_fixed<8,3>", "int32", "ap_fixed<32,22>"),
        ("ap_ufixed<9,10>", "uint48", "ap_ufixed<48,50>"),
        ("ap_fixed<24,8>", "int64", "ap_fixed<64,32>"),
    ],
)
def test_the_defaults_are_exact(dtype, acc, out):
    spec = Spec(dtype=dtype, **SHAPE)
    assert (spec.acc_dtype, spec.out_dtype, spec.quantizer) == (acc, out, None)
    assert spec.safe_terms >= 65536 and spec.refuses_wrapping


def test_narrow_widths_cost_narrow_multipliers():
    narrow = Spec(dtype="ap_fixed<5,2>", b_dtype="ap_fixed<3,1>", **SHAPE)
    assert chain_bits(narrow) == (5, 3)
    assert dsp_use(narrow).products == 4
    assert dsp_use(Spec(dtype="ap_fixed<18,2>", k_width=4, **SHAPE)).cascade == 4


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"b_dtype": "float16"}, "must be fixed point too"),
        ({"b_dtype": "q4_0"}, "must be fixed point too"),
        ({"out_dtype": "int32"}, "can only be stored in a fixed-point type"),
        ({"epilogue": ["scale", "bias"]}, "has only bias and relu"),
        ({"reduce_op": "max"}, "has only multiply/add"),
        ({"dtype": "float32", "out_dtype": "ap_fixed<8,3>"}, "must be fixed point too"),
    ],
)
def test_the_rules_say_what_goes_with_fixed_point(keys, cause):
    result = gemmgen.check(Spec(**{"dtype": "ap_fixed<8,3>", **SHAPE, **keys}))
    assert not result.ok and cause in result.rules[0].message
