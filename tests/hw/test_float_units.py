"""The float units on their own, against numpy and ml_dtypes."""

import itertools

import numpy as np
import pytest
from support.operands import edge_classes, every_pair, every_value, near, random_patterns
from support.units import Bench, assert_same, unit

from gemmgen.design.datapath import convert_latency, operator_latency
from gemmgen_runtime.formats import FORMATS
from gemmgen_runtime.reference.arithmetic import convert, operator

SEEDED = 1_000_000
E4M3, E5M2 = "float8_e4m3fn", "float8_e5m2"
ACCUMULATORS = ["float16", "bfloat16", "float32", "float64"]
FLOATS = [name for name, fmt in FORMATS.items() if fmt.is_float]

PRODUCTS = [
    unit("product", a, b_dtype=b, acc_dtype=acc)
    for a, b, acc in [
        *((name, name, name) for name in ACCUMULATORS),
        *((a, b, acc) for a, b in [(E4M3, E4M3), (E4M3, E5M2), (E5M2, E5M2)]
          for acc in ACCUMULATORS[:3]),
        ("float16", "float16", "float32"),
        ("bfloat16", "bfloat16", "float32"),
        ("float32", "bfloat16", "float64"),
    ]
]  # fmt: skip
OPERATORS = [
    unit("operator", name, acc_dtype=name, reduce_op=op)
    for op in ("add", "min", "max")
    for name in ACCUMULATORS
]
CONVERSIONS = [
    unit("convert", source, out_dtype=target)
    for source, target in itertools.permutations(FLOATS, 2)
    if (source in ACCUMULATORS or target in ACCUMULATORS) and FORMATS[target].bits >= 8
]


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    units = PRODUCTS + OPERATORS + CONVERSIONS
    return Bench(units, tmp_path_factory.mktemp("floats"), optimize=True)


def pairs(x_format, y_format):
    """Every pair of 8-bit values; else every pairing of edge classes, and a million seeded."""
    if x_format.bits == y_format.bits == 8:
        return every_pair(every_value(x_format), every_value(y_format))
    rng = np.random.default_rng(x_format.bits + x_format.exp_bits)
    x, y = (random_patterns(fmt, SEEDED, rng) for fmt in (x_format, y_format))
    if x_format == y_format:
        y[::2] = near(x[::2], x_format, rng)
    x_edges, y_edges = every_pair(edge_classes(x_format), edge_classes(y_format))
    return np.append(x_edges, x), np.append(y_edges, y)


@pytest.mark.parametrize("multiplier", PRODUCTS, ids=str)
def test_product_is_rounded_once(bench, multiplier):
    spec = multiplier.spec
    a, b = pairs(spec.a, spec.b)
    (got,) = bench.run(multiplier, [a, b], operator_latency("multiply", spec.acc), spec.acc)
    with np.errstate(all="ignore"):
        expected = convert(a, spec.acc) * convert(b, spec.acc)
    assert_same(got, expected, spec.acc, a, b)


@pytest.mark.parametrize("operation", OPERATORS, ids=str)
def test_add_min_and_max(bench, operation):
    name, fmt = operation.spec.reduce_op, operation.spec.acc
    x, y = pairs(fmt, fmt)
    (got,) = bench.run(operation, [x, y], operator_latency(name, fmt), fmt)
    with np.errstate(all="ignore"):
        assert_same(got, operator(name, fmt)(x, y), fmt, x, y)


@pytest.mark.parametrize("conversion", CONVERSIONS, ids=str)
def test_conversion(bench, conversion):
    source, target = conversion.spec.a, conversion.spec.out
    if source.bits <= 16:
        values = every_value(source)
    else:
        rng = np.random.default_rng(target.bits)
        centres = np.append(edge_classes(target), random_patterns(target, 30_000, rng))
        centres = convert(centres, source)
        anywhere = random_patterns(source, 30_000, rng)
        values = np.concatenate(
            [edge_classes(source), centres, near(centres, source, rng), anywhere]
        )
        if target.man_bits < source.man_bits:
            values = np.append(values, around_ties(centres, source, target))
    (got,) = bench.run(conversion, [values], convert_latency(source, target), target)
    assert_same(got, convert(values, target), target, values)


def around_ties(values, source, target):
    """Half a last place of `target` above each value, and the neighbours of that in `source`."""
    word = np.dtype(f"u{source.bits // 8}")
    ties = values.view(word) + word.type(1 << (source.man_bits - target.man_bits - 1))
    return np.concatenate([ties - 1, ties, ties + 1]).view(source.dtype)
