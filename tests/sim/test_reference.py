"""The numpy reference against an oracle in Python integers and fractions."""

import itertools

import numpy as np
import pytest
from support import oracle

from gemmgen import Spec
from gemmgen.design.keys import EPILOGUES, ROUNDINGS
from gemmgen.sim.cases import stimulus
from gemmgen_runtime import reference
from gemmgen_runtime.formats import FORMATS
from gemmgen_runtime.operators import OPERATORS
from gemmgen_runtime.reference.arithmetic import convert, to_bits
from gemmgen_runtime.reference.epilogue import Epilogue, finish

MAPS = [name for name, op in OPERATORS.items() if op.maps]
FLOAT_OPS = [name for name, op in OPERATORS.items() if not op.bitwise]
FLOAT_STEPS = ["scale", "accumulate", "bias", "relu"]


def design(**keys):
    return Spec(pes=2, lanes=2, tile_n=8, tile_m=16, **keys)


def assert_equals_oracle(spec, size=(6, 5, 7), seeds=1):
    n, k, m = size
    for seed, edges in itertools.product(range(seeds), (False, True)):
        rng = np.random.default_rng(seed)
        a, b = stimulus.random_operands(spec, (n, k), (k, m), rng, edges)
        sums = reference.product(spec, a, b)
        epilogue = stimulus.random_epilogue(spec, sums, spec.epilogue, rng, edges)
        got = finish(spec, sums, epilogue).astype(float if spec.out.is_float else object)
        # repr tells -0.0 from 0.0, and one NaN equals another.
        assert repr(got.tolist()) == repr(oracle.gemm(spec, a, b, epilogue))


@pytest.mark.parametrize("dtype", FORMATS)
def test_each_format_with_the_epilogue(dtype):
    assert_equals_oracle(design(dtype=dtype, epilogue=FLOAT_STEPS), seeds=2)


@pytest.mark.parametrize(
    ("a", "b", "acc", "out"),
    [
        ("uint8", "int8", "int32", "int8"),
        ("int8", "int8", "int8", "uint64"),
        ("int4", "uint4", "uint16", "int16"),
        ("int32", "uint16", "int64", "uint32"),
        ("uint64", "int64", "uint64", "int64"),
        ("float16", "float16", "float16", "bfloat16"),
        ("bfloat16", "float8_e5m2", "bfloat16", "float16"),
        ("float8_e4m3fn", "float8_e5m2", "float16", "float8_e4m3fn"),
        ("float16", "bfloat16", "float32", "float64"),
        ("float32", "float64", "float64", "float8_e5m2"),
    ],
)
def test_mixed_formats(a, b, acc, out):
    spec = design(dtype=a, b_dtype=b, acc_dtype=acc, out_dtype=out, epilogue=FLOAT_STEPS)
    assert_equals_oracle(spec, seeds=2)
    assert_equals_oracle(spec.replace(epilogue=[]))


@pytest.mark.parametrize("dtype", ["int8", "uint16", "int64", "uint64", "float32", "bfloat16"])
def test_every_operator_pair(dtype):
    usable = FLOAT_OPS if FORMATS[dtype].is_float else OPERATORS
    for map_op, reduce_op in itertools.product(set(MAPS) & set(usable), usable):
        spec = design(dtype=dtype, map_op=map_op, reduce_op=reduce_op)
        assert_equals_oracle(spec, size=(6, 3, 5))
        assert_equals_oracle(spec.replace(epilogue=["accumulate", "relu"]), size=(4, 2, 4))
        assert_equals_oracle(spec, size=(1, 0, 2))


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize(
    ("dtype", "out"),
    [
        ("int8", "int8"),
        ("uint32", "uint16"),
        ("int32", "int64"),
        ("int64", "uint64"),
        ("uint64", "int16"),
    ],
)
def test_requantize(rounding, dtype, out):
    spec = design(dtype=dtype, out_dtype=out, epilogue=EPILOGUES, rounding=rounding)
    assert_equals_oracle(spec, size=(5, 2, 30))
    assert_equals_oracle(spec.replace(epilogue=["requantize"]), size=(8, 1, 60), seeds=2)


@pytest.mark.parametrize(
    ("rounding", "expected"),
    [
        ("half_even", [-2, -2, 0, 0, 2, 2, 1]),
        ("half_up", [-2, -1, 0, 1, 2, 3, 1]),
        ("tflite_double", [-3, -2, -1, 1, 2, 3, 2]),
    ],
)
def test_ties(rounding, expected):
    """Eighths: -2.5, -1.5, -0.5, 0.5, 1.5, 2.5, and 1.375, which rounds twice to 2."""
    spec = design(dtype="int8", epilogue=["requantize"], rounding=rounding)
    sums = np.array([[-20, -12, -4, 4, 12, 20, 11]], np.int32)
    eighth = Epilogue(multiplier=np.full(7, 1 << 29, np.int32), shift=np.full(7, 32, np.int32))
    assert finish(spec, sums, eighth).tolist() == [expected]


def test_float64_is_rounded_once():
    just_over_a_tie = np.array([1 + 2.0**-8 + 2.0**-40])
    assert to_bits(convert(just_over_a_tie, FORMATS["bfloat16"])) == 0x3F81


@pytest.mark.parametrize("dtype", ["int32", "float32"])
def test_blocks_and_shared_operands_change_nothing(dtype, monkeypatch):
    spec = design(dtype=dtype)
    a, b = stimulus.random_operands(spec, (5, 7, 9), (9, 4), np.random.default_rng(0))
    one_by_one = np.stack([reference.gemm(spec, item, b) for item in a])
    monkeypatch.setattr(reference, "_EXACT_TERMS", 4)
    for block in (8, 60):
        monkeypatch.setattr(reference, "_BLOCK", block)
        np.testing.assert_array_equal(reference.gemm(spec, a, b), one_by_one)


@pytest.mark.parametrize(
    "keys",
    [
        {"dtype": "float16", "acc_dtype": "float16"},
        {"dtype": "float32", "reduce_op": "multiply"},
        {"dtype": "int32", "reduce_op": "multiply"},
        {"dtype": "uint16", "map_op": "and", "reduce_op": "or"},
        {"dtype": "uint16", "map_op": "and", "reduce_op": "and"},
        {"dtype": "int8", "out_dtype": "int8"},
        {"dtype": "int8", "out_dtype": "int8", "epilogue": ["bias", "requantize"]},
    ],
)
def test_random_data_does_not_collapse_to_one_value(keys):
    spec, rng = design(**keys), np.random.default_rng(0)
    sums = reference.product(spec, *stimulus.random_operands(spec, (30, 200), (200, 30), rng))
    c = finish(spec, sums, stimulus.random_epilogue(spec, sums, spec.epilogue, rng))
    assert np.isfinite(c).all()
    assert np.unique(c, return_counts=True)[1].max() < c.size / 4
