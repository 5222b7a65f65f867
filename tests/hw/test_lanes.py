"""gg_lanes on its own: DSP packing, every operator pair, k_width and mixed signedness."""

import itertools

import numpy as np
import pytest
from support.operands import edge_classes, every_pair, every_value, random_patterns
from support.units import Bench, accepted_units, assert_same, unit, verilate

from gemmgen.design import datapath
from gemmgen.design.dot import dsp_use
from gemmgen_runtime.operators import OPERATORS
from gemmgen_runtime.reference.arithmetic import (
    add_with_infinity,
    convert,
    from_bits,
    operator,
)
from gemmgen_runtime.widths import is_fused

PAIRS = [(m, r) for m in OPERATORS if OPERATORS[m].maps for r in OPERATORS]
FLOAT_PAIRS = [pair for pair in PAIRS if not any(OPERATORS[name].bitwise for name in pair)]


def lanes(dtype, b_dtype, acc_dtype, map_op="multiply", reduce_op="add", **keys):
    types = {"b_dtype": b_dtype, "acc_dtype": acc_dtype}
    return unit("lanes", dtype, **types, map_op=map_op, reduce_op=reduce_op, **keys)


def sign_mixes(bits, count):
    names = [f"int{bits}", f"uint{bits}"]
    return [lanes(a, b, "int32", lanes=count) for a, b in itertools.product(names, names)]


BYTES = ["int8", "uint8"]
PACKED_8, PACKED_4 = sign_mixes(8, 2), sign_mixes(4, 4)
# Between them these hold every operator on both sides, and every integer width.
SAMPLES = [
    lanes("int8", "int8", "int32", lanes=4, k_width=4),
    lanes("uint8", "uint8", "uint64", lanes=2, k_width=2),
    lanes("uint8", "int8", "int8", lanes=2, k_width=2),
    lanes("int4", "uint4", "int16", lanes=2, k_width=8),
    lanes("uint8", "int4", "int32", lanes=4),
    lanes("int4", "uint8", "uint32", lanes=2),
    lanes("uint16", "int4", "int32", lanes=2),
    lanes("int8", "int8", "int32"),
    lanes("int16", "uint16", "int64", k_width=2),
    lanes("int32", "int32", "int32", lanes=2),
    lanes("uint32", "int32", "int64"),
    lanes("int8", "uint64", "uint64"),
    lanes("int64", "int64", "int64"),
    lanes("int8", "int8", "int8", "add", "min", lanes=2, k_width=4),
    lanes("uint8", "uint8", "uint8", "add", "min"),
    lanes("uint16", "uint8", "uint16", "add", "max", k_width=2),
    lanes("int64", "int64", "int64", "add", "max"),
    lanes("int8", "uint8", "int16", "add", "min"),
    lanes("int8", "uint8", "int16", "multiply", "max", lanes=2, k_width=2),
    lanes("int16", "int16", "int16", "multiply", "min"),
    lanes("int32", "int8", "int32", "add", "multiply", k_width=4),
    lanes("uint32", "uint32", "uint32", "min", "max", k_width=2),
    lanes("int4", "uint4", "int8", "max", "add", k_width=2),
    lanes("uint8", "uint8", "uint8", "and", "or", k_width=4),
    lanes("int8", "int16", "int32", "and", "xor", k_width=2),
    lanes("uint8", "int8", "int8", "add", "and", k_width=2),
    lanes("float32", "float32", "float32", lanes=2),
    lanes("float8_e4m3fn", "bfloat16", "float32", "add", "min", lanes=2),
    lanes("float16", "float16", "float16", "max", "multiply"),
    lanes("bfloat16", "bfloat16", "float32", "min", "add"),
    lanes("float8_e5m2", "float16", "float16", "multiply", "max"),
]
CASCADES = [
    *(lanes(*pair, "int32", lanes=2, k_width=16) for pair in itertools.product(BYTES, BYTES)),
    *(lanes(a, "int4", "int32", lanes=8, k_width=k) for a in BYTES for k in (1, 2)),
    lanes("int8", "int8", "int32", lanes=2, k_width=4, device="pynq-z2"),
    lanes("int4", "int4", "int16", lanes=4, k_width=2),
    lanes("int4", "uint4", "int32", lanes=8, k_width=8, device="pynq-z2"),
    lanes("uint16", "uint16", "uint64", k_width=16),
    lanes("int16", "int16", "int16", k_width=8),
]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(PACKED_8 + PACKED_4 + SAMPLES, tmp_path_factory.mktemp("lanes"), optimize=True)


def widen(values, fmt):
    return convert(values, fmt) if fmt.is_float else values.astype(fmt.dtype)


def check(bench, dut, a, b):
    """`a` is [k][row] and `b` is [lane][k][row]; the sums and the tail of K are random."""
    spec, rng, rows = dut.spec, np.random.default_rng(0), len(a[0])
    acc = [random_patterns(spec.acc, rows, rng) for _ in b]
    live = rng.integers(1, spec.k_width + 1, rows)
    b = [[np.where(k < live, x, np.zeros_like(x)) for k, x in enumerate(lane)] for lane in b]
    late = datapath.map_latency(spec)
    operands = [np.append(x, x[:late]) for x in [(1 << live) - 1, *a, *itertools.chain(*b)]]
    columns = operands + [np.append(x[:late], x) for x in acc]
    got = bench.run(dut, columns, datapath.reduce_latency(spec), spec.acc, spec.lanes)[:, late:]

    map_op, reduce_op = operator(spec.map_op, spec.acc), operator(spec.reduce_op, spec.acc)
    if spec.map_op == "add" and OPERATORS[spec.reduce_op].ordered and not spec.acc.is_float:
        map_op = add_with_infinity(from_bits(spec.identity, spec.acc), spec.acc)
    for lane, expected in enumerate(acc):
        with np.errstate(all="ignore"):
            for k in range(spec.k_width):
                term = map_op(widen(a[k], spec.acc), widen(b[lane][k], spec.acc))
                expected = np.where(k < live, reduce_op(expected, term), expected)
        assert_same(got[lane], expected, spec.acc, acc[lane], live, *a, *b[lane])


def check_random(bench, dut):
    spec, rng = dut.spec, np.random.default_rng(1)
    a_edges, b_edges = every_pair(edge_classes(spec.a)[::7], edge_classes(spec.b)[::7])
    if not spec.acc.is_float:
        a_edges, b_edges = every_pair(edge_classes(spec.a), edge_classes(spec.b))

    def draw(fmt, edges):
        return [np.append(edges, random_patterns(fmt, 10_000, rng)) for _ in range(spec.k_width)]

    check(bench, dut, draw(spec.a, a_edges), [draw(spec.b, b_edges) for _ in range(spec.lanes)])


def check_packing(bench, dut, a_values, *b_values):
    """Every combination of the values given for a and for each lane's b."""
    assert dsp_use(dut.spec).products == len(b_values)
    a, *b = (grid.ravel() for grid in np.meshgrid(a_values, *b_values))
    check(bench, dut, [a], [[lane] for lane in b])


@pytest.mark.parametrize("dut", PACKED_4, ids=str)
def test_four_4_bit_products_share_a_multiplier_for_all_operands(bench, dut):
    check_packing(bench, dut, every_value(dut.spec.a), *[every_value(dut.spec.b)] * 4)


@pytest.mark.parametrize("dut", PACKED_8, ids=str)
def test_every_8_bit_product_beside_a_neighbour_at_its_limits(bench, dut):
    a, b = every_value(dut.spec.a), every_value(dut.spec.b)
    check_packing(bench, dut, a, b, b[[0, -1]])
    check_packing(bench, dut, a, b[[0, -1]], b)


@pytest.mark.slow
@pytest.mark.parametrize("dut", PACKED_8, ids=str)
def test_two_8_bit_products_share_a_multiplier_for_all_operands(bench, dut):
    b = every_value(dut.spec.b)
    for a in every_value(dut.spec.a).reshape(16, 16):
        check_packing(bench, dut, a, b, b)


@pytest.mark.parametrize("dut", SAMPLES, ids=str)
def test_lanes_equal_numpy(bench, dut):
    check_random(bench, dut)


@pytest.mark.slow
def test_full_cascades_with_every_lane_at_its_limits(tmp_path):
    bench = Bench(CASCADES, tmp_path)
    for dut in CASCADES:
        spec, shared = dut.spec, dsp_use(dut.spec).products
        limits = [edge_classes(fmt)[[0, 1, -3, -1]] for fmt in (spec.a, *[spec.b] * shared)]
        a, *b = (np.tile(grid.ravel(), 4 * spec.k_width) for grid in np.meshgrid(*limits))
        columns = [[b[lane % shared]] * spec.k_width for lane in range(spec.lanes)]
        check(bench, dut, [a] * spec.k_width, columns)
        check_random(bench, dut)


@pytest.mark.slow
def test_every_operator_pair(tmp_path):
    units = [lanes("uint8", "int8", "int16", *pair, lanes=2, k_width=2) for pair in PAIRS]
    units += [lanes("float8_e4m3fn", "float16", "float16", *pair) for pair in FLOAT_PAIRS]
    bench = Bench(units, tmp_path)
    for dut in units:
        check_random(bench, dut)


@pytest.mark.slow
def test_seeded_formats_that_check_accepts(tmp_path):
    units = accepted_units("lanes", 48, seed=0, lanes=[1, 2, 4], k_width=[1, 2, 4])
    units = [dut for dut in units if not is_fused(dut.spec)]  # test_dot_lanes.py has those
    bench = Bench(units, tmp_path)
    for dut in units:
        check_random(bench, dut)


@pytest.mark.parametrize("latency", ["map_latency", "reduce_latency", "epilogue_latency"])
def test_a_wrong_latency_stops_elaboration(tmp_path, monkeypatch, latency):
    monkeypatch.setattr(datapath, latency, lambda spec: 9)
    finished = verilate([unit("lanes", "int8"), unit("epilogue", "int8")], tmp_path, "--lint-only")
    assert finished.returncode != 0
    assert f"{latency} is not the latency" in finished.output
