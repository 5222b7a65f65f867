"""The kernel's own arithmetic, on every value or pair of values where that is possible."""

import subprocess
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from support.hls_project import write_project
from support.operands import every_value
from support.outputs import slow, verify

from gemmgen import Spec
from gemmgen.base import process, toolchain
from gemmgen.design.hls_sizing import dsp_use
from gemmgen.design.problem import Problem
from gemmgen.emit.hls.spelling import cpp_format
from gemmgen.sim.cases.case import make_case, random_case
from gemmgen.sim.cases.stimulus import edge_values
from gemmgen_runtime.formats import FORMATS
from gemmgen_runtime.reference.arithmetic import convert, from_bits, same, to_bits
from gemmgen_runtime.reference.epilogue import Epilogue

FLOATS = [fmt for fmt in FORMATS.values() if fmt.is_float]
SHAPE = dict(pes=2, lanes=4, tile_n=16, tile_m=32)


def sample(fmt, count):
    """The edge values, and seeded bit patterns."""
    patterns = np.random.default_rng(0).integers(0, 1 << fmt.bits, count, dtype=np.uint64)
    return np.concatenate([*edge_values(fmt), from_bits(patterns, fmt)])


def near_ties(source, target):
    """Each midpoint between two neighbours in a narrow `target`, and the values on either side."""
    values = convert(every_value(target)[: 1 << (target.bits - 1)], FORMATS["float64"])
    values = values[np.isfinite(values)]
    values = np.append(values, 2 * values[-1] - values[-2])  # where rounding overflows
    ties = to_bits(convert((values[:-1] + values[1:]) / 2, source))
    return from_bits(np.concatenate([ties - 1, ties, ties + 1]), source)


def test_floats_convert_as_in_numpy_and_ml_dtypes(tmp_path):
    write_project(tmp_path, Spec(**SHAPE))
    program = tmp_path / "convert"
    flags = ["-fsanitize=undefined", "-fno-sanitize-recover=all", "-I", tmp_path]
    flags.append(f"-DFORMATS={','.join(map(cpp_format, FLOATS))}")
    source_file = Path(__file__).with_name("convert_floats.cpp")
    process.run([*toolchain.compiler().command, *flags, source_file, "-o", program])
    for (i, source), (j, target) in product(enumerate(FLOATS), repeat=2):
        if target.bits < 8:  # only A and B can have such a format
            continue
        values = every_value(source) if source.bits <= 16 else sample(source, 100_000)
        if target.bits <= 16 < source.bits:
            values = np.concatenate([values, near_ties(source, target)])
        patterns = to_bits(values).astype(np.uint64).tobytes()
        output = subprocess.run(
            [program, str(i), str(j)], input=patterns, capture_output=True, check=True
        )
        found = from_bits(np.frombuffer(output.stdout, np.uint64), target)
        wrong = ~same(found, convert(values, target), target)
        assert not wrong.any(), f"{source.name} to {target.name}: {values[wrong][:5]}"


@pytest.mark.parametrize(
    ("a", "b"),
    [
        ("int8", "int8"),
        ("uint8", "int8"),
        ("int4", "uint4"),
        slow("int8", "uint8"),
        slow("uint8", "uint8"),
        slow("int4", "int4"),
        slow("uint4", "uint4"),
        slow("int8", "int4"),
    ],
)
def test_products_that_share_a_multiplier_do_not_disturb_each_other(a, b):
    """Every product, beside neighbours that are each extreme and also seeded values."""
    spec = Spec(**SHAPE, dtype=a, b_dtype=b)
    column, values = every_value(spec.a), every_value(spec.b)
    rng = np.random.default_rng(0)
    rows = [rng.permutation(np.repeat(values, 8))]
    for extreme, lane in product((spec.b.min, spec.b.max), range(2)):
        pairs = np.full((values.size, 2), extreme, values.dtype)
        pairs[:, lane] = values
        rows.append(pairs.ravel())
    row = np.concatenate(rows)
    problem = Problem(column.size, 1, row.size)
    verify("hls", spec, [make_case(spec, problem, column[:, None], row[None, :])])


@pytest.mark.parametrize("dtype", ["bfloat16", slow("float16")])
def test_narrow_floats_round_once_though_they_compute_in_float32(dtype):
    spec = Spec(**SHAPE, dtype=dtype, acc_dtype=dtype, epilogue=["bias"])
    values = sample(spec.a, 500)
    problem, column, row = Problem(values.size, 1, values.size), values[:, None], values[None, :]
    products = make_case(spec, problem, column, row)
    sums = make_case(spec, problem, column, np.ones_like(row), Epilogue(bias=values))
    verify("hls", spec, [products, sums])


@pytest.mark.parametrize(
    ("rounding", "acc", "out"),
    [
        ("half_even", "int32", "uint8"),
        slow("half_up", "int32", "int32"),
        slow("tflite_double", "int32", "int32"),
        slow("half_even", "int64", "int8"),
        slow("tflite_double", "int48", "int16"),
    ],
)
def test_requantize_keeps_every_bit_that_a_zero_point_can_bring_back(rounding, acc, out):
    """At every shift: ties, their neighbours, and quotients around 2^31 to 2^36."""
    keys = dict(dtype="int8", acc_dtype=acc, out_dtype=out, rounding=rounding)
    spec = Spec(**SHAPE, **keys, epilogue=["bias", "requantize"])
    rng, count = np.random.default_rng(0), 64 * 200

    def near_powers(bits):
        values = rng.choice([-3, -2, -1, 1, 2, 3], count) << rng.integers(0, bits - 2, count)
        return values + rng.choice([-1, 0, 0, 1], count)

    steps = dict(
        bias=near_powers(spec.acc.bits).astype(spec.acc.dtype),
        multiplier=near_powers(32).astype(np.int32),
        shift=np.arange(count, dtype=np.int32) % 64,
    )
    a, b = np.zeros((1, 1), np.int8), np.zeros((1, count), np.int8)
    epilogues = [Epilogue(**steps, c_zero=zero) for zero in (100, -(2**31), 2**31 - 1)]
    verify("hls", spec, [make_case(spec, Problem(1, 1, count), a, b, each) for each in epilogues])


@pytest.mark.slow
def test_a_cascade_is_exact_where_its_fields_are_no_wider_than_b():
    """With one bit of A, `lengthen` drops the top field's sign, which reaches no lane's sum."""
    spec = Spec(**SHAPE, k_width=2, bus_bytes=16, dtype="ap_ufixed<1,1>", b_dtype="ap_fixed<6,6>")
    assert dsp_use(spec).cascade and dsp_use(spec).stride == spec.b.width
    verify("hls", spec, [random_case(spec, Problem(8, 16, 96))])
