"""The default accumulator, the K that it is safe for, and the 48-bit formats."""

import json
from itertools import product

import numpy as np
import pytest

from gemmgen import InputError, Spec, check, explore, load
from gemmgen.inputs import dump_spec
from gemmgen_runtime import reference
from gemmgen_runtime.formats import FORMATS
from gemmgen_runtime.operators import term_range
from gemmgen_runtime.reference.epilogue import Epilogue

NARROW = ("int4", "uint4", "int8", "uint8", "int16", "uint16")


def design(**keys):
    return Spec(**{"pes": 2, "tile_n": 16, "lanes": 2, "tile_m": 16, **keys})


@pytest.mark.parametrize("epilogue", [(), ("bias", "requantize"), ("dequantize",)])
@pytest.mark.parametrize(("a", "b"), list(product(NARROW, repeat=2)))
def test_the_default_holds_65536_worst_case_terms(a, b, epilogue):
    spec = design(dtype=a, b_dtype=b, epilogue=epilogue)
    assert spec.refuses_wrapping and spec.safe_terms >= 65_536 and spec.acc.bits >= 32
    assert spec.out.is_float or spec.out.holds(spec.acc)
    zero_points = (spec.a.min, spec.a.max) if epilogue else (0,)
    for x, zero, y in product((spec.a.min, spec.a.max), zero_points, (spec.b.min, spec.b.max)):
        assert spec.acc.min <= 65_536 * (x - zero) * y <= spec.acc.max


@pytest.mark.parametrize(
    ("keys", "acc", "out"),
    [
        (dict(dtype="int8"), "int32", "int32"),
        (dict(dtype="uint8"), "uint32", "uint32"),
        (dict(dtype="uint8", b_dtype="int8", epilogue="bias,requantize"), "int32", "int32"),
        (dict(dtype="uint8", epilogue="bias,requantize"), "int48", "int64"),
        (dict(dtype="int16", b_dtype="int4"), "int48", "int64"),
        (dict(dtype="int16"), "int48", "int64"),
        (dict(dtype="uint16"), "uint48", "uint64"),
        (dict(dtype="uint16", epilogue="dequantize"), "int64", "float32"),
        (dict(dtype="int32", b_dtype="int8"), "int32", "int32"),
        (dict(dtype="int8", map_op="add"), "int32", "int32"),
        (dict(dtype="uint8", map_op="and"), "uint32", "uint32"),
        (dict(dtype="float16", map_op="add"), "float32", "float32"),
        (dict(dtype="int8", reduce_op="max"), "int16", "int16"),
        (dict(dtype="int8", map_op="add", reduce_op="min"), "int8", "int8"),
        (dict(dtype="uint8", map_op="and", reduce_op="or"), "uint8", "uint8"),
        (dict(dtype="int32", acc_dtype="ap_int<48>", out_dtype="int48"), "int48", "int64"),
    ],
)
def test_the_default_is_the_cheapest_that_does(keys, acc, out):
    spec = design(**keys)
    assert (spec.acc_dtype, spec.out_dtype) == (acc, out)
    assert check(spec).ok


@pytest.mark.parametrize("map_op", ["multiply", "add", "min", "max", "and"])
def test_the_range_of_a_term_is_exact(map_op):
    apply = getattr(
        np, {"min": "minimum", "max": "maximum", "and": "bitwise_and"}.get(map_op, map_op)
    )
    for a, b in product([FORMATS[name] for name in NARROW[:4]], repeat=2):
        terms = apply.outer(np.arange(a.min, a.max + 1), np.arange(b.min, b.max + 1))
        assert term_range(map_op, (a.min, a.max), (b.min, b.max)) == (terms.min(), terms.max())


def test_only_the_accumulator_can_have_48_bits():
    with pytest.raises(InputError, match=r"only acc_dtype can be int48; .* as int64"):
        design(dtype="int48")


@pytest.mark.parametrize("keys", [{}, {"acc_dtype": "int48"}])
def test_a_saved_spec_remembers_whether_sums_may_wrap(keys, tmp_path):
    spec = design(dtype="int16", **keys)
    (tmp_path / "spec.yaml").write_text(dump_spec(spec))
    from_json = Spec(**json.loads(json.dumps(check(spec).to_dict()))["spec"])
    for copy in (from_json, load(tmp_path / "spec.yaml")):
        assert copy == spec and copy.refuses_wrapping == (not keys)
    assert spec != spec.replace(acc_dtype="auto" if keys else "int48")


@pytest.mark.parametrize(
    "keys",
    [
        {"bus_bytes": 4},
        {"tile_m": 6},
        {"tile_m": 3, "lanes": 1, "layouts": "NT", "epilogue": "requantize"},
    ],
)
def test_a_bus_of_32_bits_keeps_32_bit_sums_and_says_so(keys):
    spec = design(dtype="int16", **keys)
    result = check(spec)
    assert result.ok and spec.acc_dtype == "int32" and spec.refuses_wrapping
    assert spec.interface.pointers["c"].format == spec.out == spec.acc
    rule = result.rule("overflow")
    assert rule.severity == "warning"
    assert spec.replace(**rule.fixes[0]).safe_terms >= 65_536


def test_work_past_the_limit_gets_a_wider_accumulator_as_its_fix():
    rule = check(design(dtype="int16"), size=(4, 131_072, 4)).rule("overflow")
    assert "K = 131,071" in rule.message and "are refused" in rule.message
    assert rule.fixes[0] == {"acc_dtype": "int64"}


def test_explore_chooses_an_accumulator_that_holds_the_work():
    pins = dict(device="kv260", dtype="int8", pes=2, tile_n=16, lanes=2, tile_m=16, k_width=1)
    best = explore(size=(16, 200_000, 16), top=1, **pins).best.spec
    assert best.acc_dtype == "int48" and best.refuses_wrapping


@pytest.mark.parametrize("kind", ["int", "uint"])
def test_the_reference_wraps_at_48_bits(kind):
    spec = design(dtype=f"{kind}32", acc_dtype=f"{kind}48", epilogue="scale,accumulate,bias")
    acc, rng = spec.acc, np.random.default_rng(0)
    a, b = rng.integers(spec.a.min, spec.a.max, (2, 5, 5), spec.a.dtype)
    alpha, beta, *bias = rng.integers(acc.min, acc.max, 7, acc.dtype)
    old = rng.integers(2 * acc.min, 2 * acc.max, (5, 5), acc.dtype)
    steps = Epilogue(np.array(alpha), np.array(beta), old, np.array(bias))
    exact = int(alpha) * (a.astype(object) @ b.astype(object)) + steps.bias.astype(object)
    exact += int(beta) * old.clip(acc.min, acc.max).astype(object)
    expected = (exact - acc.min) % 2**48 + acc.min
    assert reference.gemm(spec, a, b, steps).tolist() == expected.tolist()
