"""gg_epilogue_lane on its own, against the numpy reference, with its steps on and off."""

import itertools

import numpy as np
import pytest
from support.operands import every_pair, random_patterns
from support.units import Bench, accepted_units, assert_same, unit

from gemmgen.design.datapath import epilogue_latency
from gemmgen.sim.cases.stimulus import random_values
from gemmgen_runtime.formats import FORMATS
from gemmgen_runtime.reference.epilogue import Epilogue, finish

STEPS = ("scale", "accumulate", "bias", "requantize", "relu", "dequantize")  # from bit 0 of steps_t
INT_STEPS = STEPS[:-1]
FLOAT_STEPS = ("scale", "accumulate", "bias", "relu")
ROUNDINGS = ("half_even", "half_up", "tflite_double")
INT32, FLOAT32 = FORMATS["int32"], FORMATS["float32"]
ROWS = 1500


def lane(acc, out, steps, **keys):
    return unit("epilogue", acc, acc_dtype=acc, out_dtype=out, epilogue=steps, **keys)


REQUANTIZERS = [
    lane(acc, out, ("requantize",), rounding=rounding)
    for rounding in ROUNDINGS
    for acc, out in (
        ("int32", "int64"),
        ("uint32", "int32"),
        ("int64", "uint64"),
        ("uint64", "int64"),
    )
]
DEQUANTIZERS = [
    lane("int32", "float32", ("dequantize",)),
    lane("uint64", "float64", ("dequantize", "relu")),
    lane("int64", "bfloat16", ("scale", "bias", "dequantize", "relu")),
    lane("int8", "float8_e4m3fn", ("bias", "dequantize")),
]
LANES = [
    *REQUANTIZERS,
    *DEQUANTIZERS,
    lane("int32", "int32", ()),
    lane("int64", "uint8", ()),
    lane("uint64", "int64", ("accumulate", "relu")),
    lane("int32", "int8", INT_STEPS),
    lane("int16", "uint8", INT_STEPS, rounding="tflite_double"),
    lane("int8", "uint64", ("bias", "requantize", "relu"), rounding="half_up"),
    lane("int64", "int16", FLOAT_STEPS),
    lane("int16", "uint32", ("accumulate",)),
    lane("uint8", "int16", ("scale",)),
    lane("int32", "int16", ("accumulate", "relu"), map_op="add", reduce_op="min"),
    lane("uint8", "uint8", ("accumulate",), map_op="and", reduce_op="and"),
    lane("int16", "int16", ("accumulate",), map_op="add", reduce_op="multiply"),
    lane("float32", "float32", FLOAT_STEPS),
    lane("float32", "float8_e4m3fn", ("accumulate", "relu")),
    lane("float16", "float64", FLOAT_STEPS),
    lane("float64", "bfloat16", ("bias", "relu")),
    lane("bfloat16", "float32", ("accumulate",), map_op="add", reduce_op="max"),
    lane("float16", "float16", ("accumulate",), map_op="min", reduce_op="add"),
]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(LANES, tmp_path_factory.mktemp("epilogue"))


def check(bench, dut, on, sums, given):
    """Drives every input from `given`, but expects only the steps both on and built in to act."""
    spec = dut.spec
    flags = sum(1 << STEPS.index(step) for step in on)
    constants = [np.uint8(flags), given.alpha, given.beta, np.int32(given.c_zero)]
    varying = [sums, given.c, given.bias, given.multiplier, given.shift]
    varying += [given.row_scale, given.column_scale]
    columns = [np.full(len(sums), value) for value in constants] + varying
    (got,) = bench.run(dut, columns, epilogue_latency(spec), spec.out)

    acting = set(on) & set(spec.epilogue)
    epilogue = Epilogue(
        alpha=given.alpha if "scale" in acting else None,
        beta=given.beta if "accumulate" in acting else None,
        c=given.c,
        bias=given.bias if "bias" in acting else None,
        multiplier=given.multiplier if "requantize" in acting else None,
        shift=given.shift,
        c_zero=given.c_zero,
        relu="relu" in acting,
        # Each row of the bench is a column of one row of C, so the row's scale is folded in here.
        row_scale=np.ones(1, np.float32),
        column_scale=scales(given) if "dequantize" in acting else None,
    )
    assert_same(got, finish(spec, sums[None], epilogue)[0], spec.out, *columns)


def scales(given):
    with np.errstate(all="ignore"):
        return given.row_scale * given.column_scale


def draw(fmt, count, rng):
    """Half any pattern, half of a size at which no step swamps the others."""
    mild = random_values(fmt, (count,), rng)
    if not fmt.is_float:
        mild >>= fmt.bits - 4
    return np.where(rng.random(count) < 0.5, mild, random_patterns(fmt, count, rng))


def parameters(spec, rng, rows=ROWS, **fixed):
    factors = draw(spec.acc, 64, rng)
    with np.errstate(invalid="ignore"):
        alpha, beta = factors[factors != 0][:2]  # the core switches accumulate off for a beta of 0
    values = {
        "c": draw(spec.out, rows, rng),
        "bias": draw(spec.acc, rows, rng),
        "multiplier": random_patterns(INT32, rows, rng),
        "shift": rng.integers(0, 64, rows, np.int32),
        "row_scale": draw(FLOAT32, rows, rng),
        "column_scale": draw(FLOAT32, rows, rng),
        "c_zero": int(draw(INT32, 1, rng)[0]),
    }
    return Epilogue(alpha=np.array(alpha), beta=np.array(beta), **{**values, **fixed})


def subsets(steps):
    sizes = range(len(steps) + 1)
    return [chosen for size in sizes for chosen in itertools.combinations(steps, size)]


def check_every_choice(bench, dut):
    spec, rng = dut.spec, np.random.default_rng(2)
    absent = [step for step in STEPS if step not in spec.epilogue]
    for on, ignored in itertools.product(subsets(spec.epilogue), ([], absent)):
        check(bench, dut, [*on, *ignored], draw(spec.acc, ROWS, rng), parameters(spec, rng))


@pytest.mark.parametrize("dut", LANES, ids=str)
def test_every_choice_of_steps(bench, dut):
    check_every_choice(bench, dut)


@pytest.mark.slow
def test_seeded_epilogues_that_check_accepts(tmp_path):
    units = accepted_units("epilogue", 64, seed=0, epilogue=subsets(STEPS), rounding=ROUNDINGS)
    bench = Bench(units, tmp_path)
    for dut in units:
        check_every_choice(bench, dut)


@pytest.mark.parametrize("dut", DEQUANTIZERS[:3], ids=str)
def test_sums_round_to_the_nearest_even_float(bench, dut):
    around = [
        (m << shift) + d
        for m in (2**24, 2**24 + 1, 2**24 + 3, 2**25 - 1, 1, 0)
        for shift in range(40)
        for d in (-1, 0, 1)
    ]
    values = np.array([sign * v % 2**64 for v in around for sign in (1, -1)], np.uint64)
    sums = values.astype(dut.spec.acc.dtype)
    check(bench, dut, [], sums, parameters(dut.spec, np.random.default_rng(4), len(sums)))


@pytest.mark.parametrize("dut", REQUANTIZERS, ids=str)
def test_ties_and_limits_at_every_shift(bench, dut):
    spec = dut.spec
    powers = (1, 15, 30, 31, 62, 63) if spec.acc.bits == 64 else (1, 15, 30, 31)
    near_powers = [s * ((1 << p) + d) for p in powers for d in (-1, 0, 1) for s in (1, -1)]
    values = np.array([v % 2**64 for v in (0, 5, -5, 3 << 29, -3 << 29, *near_powers)], np.uint64)
    sums, multipliers = every_pair(values.astype(spec.acc.dtype), values.astype(np.int32))
    sums, shifts = every_pair(sums, np.arange(64, dtype=np.int32))
    fixed = {"multiplier": np.repeat(multipliers, 64), "shift": shifts}
    for c_zero in (0, INT32.min, INT32.max):
        given = parameters(spec, np.random.default_rng(3), len(sums), c_zero=c_zero, **fixed)
        check(bench, dut, ["requantize"], sums, given)
