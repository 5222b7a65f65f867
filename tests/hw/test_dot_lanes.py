"""gg_prepare and gg_lanes on their own, for fused dot products and block formats."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from support.operands import near, random_patterns
from support.units import Bench, assert_same, unit

from gemmgen.design import datapath
from gemmgen.rules.blocks import OFFERED
from gemmgen.sim.cases import stimulus
from gemmgen_runtime import reference
from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.reference.arithmetic import to_bits

ROWS = 4000


def lanes(dtype, b_dtype, k_width, acc_dtype="float32", **keys):
    return unit("lanes", dtype, b_dtype=b_dtype, acc_dtype=acc_dtype, k_width=k_width, **keys)


# Between them these hold every path through gg_decode and gg_dot_terms.
SAMPLES = [
    lanes("float32", "float32", 4),
    lanes("bfloat16", "bfloat16", 8, lanes=2),
    lanes("float64", "float64", 2, "float64"),
    lanes("float16", "float8_e5m2", 2, "float16"),
    lanes("mxfp8", "mxfp4", 8),
    lanes("mxint8", "mxfp4", 16, lanes=2),
    lanes("q8_0", "nbits4", 8),
    lanes("nbits8", "gguf", 8, lanes=2),
]
OTHERS = [
    lanes("float32", "float32", 16),
    lanes("float16", "float16", 16),
    lanes("bfloat16", "float32", 2),
    lanes("float32", "bfloat16", 4, "float64"),
    lanes("float64", "float16", 16, "float64"),
    lanes("bfloat16", "float4_e2m1fn", 4, "bfloat16", lanes=2),
    lanes("float8_e5m2", "float8_e4m3fn", 2, lanes=8),
    lanes("float8_e4m3fn", "float8_e4m3fn", 16),
    lanes("float8_e4m3fn", "float8_e4m3fn", 2, "float16"),
    lanes("float4_e2m1fn", "float4_e2m1fn", 2, "float16", lanes=8),
    lanes("q8_0", "q4_0", 32, lanes=4),
    lanes("q4_0", "q4_0", 8, lanes=8),
    lanes("mxfp8", "mxfp8", 32),
    lanes("q8_0", "q8_0", 8, lanes=2, device="pynq-z2"),
    lanes("mxfp4", "mxfp4", 8, lanes=2, device="ecp5-85f"),
    *(lanes(a, b, 8) for a, b in OFFERED),
]


def draw(spec, rng):
    """For each cycle, A as 1 × k_width and B as k_width × lanes."""
    k = spec.k_width
    a, b = stimulus.random_operands(spec, (ROWS, 1, k), (ROWS, k, spec.lanes), rng, edges=True)
    if spec.a.block:
        return a, b
    # A third of the groups cancel, and a third have any exponents, close to each other.
    third = ROWS // 3
    a[:third, :, 1], b[:third, 1] = -a[:third, :, 0], b[:third, 0]
    for values, fmt in ((a, spec.a), (b, spec.b)):
        centres = random_patterns(fmt, third, rng).repeat(values[0].size)
        if fmt.bits >= 8:
            values[-third:] = near(centres, fmt, rng).reshape(values[-third:].shape)
    return a, b


def lines(operand, name):
    """The elements as row × line × k, and the bits that come with each line's group."""
    if not isinstance(operand, Blocks):
        return (operand if name == "a" else operand.swapaxes(1, 2)), []
    side = to_bits(operand.scales[..., 0]).astype(np.uint64)
    if operand.zeros is not None:
        side |= operand.zeros[..., 0].astype(np.uint64) << 8 * operand.scales.itemsize
    return operand.elements, list(side.T)


def cut_short(operand, name, live):
    """The operand with zeros past the end of K."""
    elements = lines(operand, name)[0]
    zeros = operand.zeros if getattr(operand, "format", None) == "nbits4" else None
    inside = np.arange(elements.shape[-1]) < live[:, None, None]
    elements = np.where(inside, elements, np.zeros_like(elements) if zeros is None else zeros)
    if isinstance(operand, Blocks):
        return replace(operand, elements=elements)
    return elements if name == "a" else elements.swapaxes(1, 2)


def check(bench, dut):
    spec, rng = dut.spec, np.random.default_rng(0)
    a, b = draw(spec, rng)
    live = np.where(rng.random(ROWS) < 0.8, spec.k_width, rng.integers(1, spec.k_width, ROWS))
    terms = reference.product(spec, cut_short(a, "a", live), cut_short(b, "b", live))[:, 0].T
    acc = random_patterns(spec.acc, terms.size, rng).reshape(terms.shape)
    acc[(rng.random(acc.shape) < 0.7) | (to_bits(acc) << 1 == 0)] = 0  # a sum is never -0

    (a_elements, a_side), (b_elements, b_side) = lines(a, "a"), lines(b, "b")
    elements = [*a_elements[:, 0].T, *itertools.chain(*b_elements.transpose(1, 2, 0))]
    late = datapath.map_latency(spec)
    columns = [
        *(np.append(x, x[:late]) for x in [(1 << live) - 1, *elements]),
        *(np.append(x[:late], x) for x in acc),
        *(np.append(x, x[:late]) for x in a_side + b_side),
    ]
    got = bench.run(dut, columns, datapath.reduce_latency(spec), spec.acc, spec.lanes)[:, late:]
    with np.errstate(all="ignore"):
        for lane, expected in enumerate(acc + terms):
            inputs = [live, *a_elements[:, 0].T, *b_elements[:, lane].T, *a_side, *b_side]
            assert_same(got[lane], expected, spec.acc, acc[lane], *inputs)


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    return Bench(SAMPLES, tmp_path_factory.mktemp("dots"))


@pytest.mark.parametrize("dut", SAMPLES, ids=str)
def test_lanes_equal_numpy_whatever_lies_past_k(bench, dut):
    check(bench, dut)


@pytest.mark.slow
def test_other_formats_and_every_pair_of_block_formats(tmp_path):
    bench = Bench(OTHERS, tmp_path)
    for dut in OTHERS:
        check(bench, dut)
