"""The reference's fused dot products and block formats: their definition, and their accuracy."""

import math

import numpy as np
import pytest
from support import fused_oracle

from gemmgen import Spec
from gemmgen.rules.blocks import OFFERED
from gemmgen.sim.cases import stimulus
from gemmgen_runtime import modes, reference
from gemmgen_runtime.block_encodings import ENCODINGS
from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.reference import in_order
from gemmgen_runtime.reference.arithmetic import convert, same

FLOATS = ["float4_e2m1fn", "float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32"]
BOUND = 2.0**-20


def design(dtype, b_dtype=None, **keys):
    return Spec(pes=2, lanes=2, tile_n=8, tile_m=16, dtype=dtype, b_dtype=b_dtype, **keys)


def floats(values):
    with np.errstate(invalid="ignore"):
        return values.astype(np.float64)


@pytest.mark.parametrize(
    ("a", "b", "acc", "k_width"),
    [
        *((name, name, "float32", k_width) for name in FLOATS for k_width in (2, 16)),
        ("float64", "float64", "float64", 4),
        ("float64", "float16", "float64", 16),
        ("float32", "bfloat16", "float64", 8),
        ("float32", "bfloat16", "float32", 4),
        ("float16", "float8_e5m2", "float16", 4),
        ("bfloat16", "float4_e2m1fn", "bfloat16", 8),
        ("float8_e4m3fn", "float4_e2m1fn", "float16", 4),
    ],
)
def test_fused_floats_equal_the_oracle(a, b, acc, k_width):
    spec = design(a, b, acc_dtype=acc, k_width=k_width)
    for seed, k in enumerate((k_width + 1, 2 * k_width, 1)):
        x, y = stimulus.random_operands(spec, (7, k), (k, 8), np.random.default_rng(seed), True)
        rows, columns = floats(x).tolist(), floats(y).T.tolist()
        expected = [[fused_oracle.dot(spec, row, column) for column in columns] for row in rows]
        assert repr(floats(reference.product(spec, x, y)).tolist()) == repr(expected)


def lines_of(blocks):
    """For each line, its elements' values and the scale of each."""
    encoding, k = ENCODINGS[blocks.format], blocks.elements.shape[-1]
    values, scales = encoding.element_values(blocks.elements), encoding.scale_values(blocks.scales)
    if encoding.has_modes:
        values[...] = modes.levels(blocks.elements, blocks.zeros, blocks.block)
        scales = modes.full_scales(blocks.scales, blocks.zeros)
    elif blocks.zeros is not None:
        values -= blocks.zeros.repeat(blocks.block, -1)[:, :k]
    scales = scales.repeat(blocks.block, -1)
    return list(zip(values.tolist(), scales.tolist(), strict=True))


@pytest.mark.parametrize(("a", "b"), OFFERED)
def test_block_formats_equal_the_oracle(a, b):
    for seed, k_width in enumerate((None, 16)):
        spec = design(a, b, k_width=k_width)
        x, y = stimulus.random_operands(spec, (8, 70), (70, 8), np.random.default_rng(seed), True)
        expected = [
            [fused_oracle.dot(spec, p, q, list(zip(s, t, strict=False))) for q, t in lines_of(y)]
            for p, s in lines_of(x)
        ]
        assert repr(reference.product(spec, x, y).tolist()) == repr(expected)


def assert_within_bound(got, a, b):
    assert (np.abs(got - a @ b) <= BOUND * (np.abs(a) @ np.abs(b))).all()


@pytest.mark.parametrize("k_width", [2, 4, 8, 16])
@pytest.mark.parametrize("dtype", FLOATS)
def test_fused_sums_are_within_the_bound(dtype, k_width):
    spec, rng = design(dtype, k_width=k_width), np.random.default_rng(0)
    for k in (1, 3, 16, 17, 1024):
        side = 16 if k > 100 else 96
        a, b = (convert(rng.standard_normal(shape), spec.a) for shape in ((side, k), (k, side)))
        assert_within_bound(reference.product(spec, a, b), floats(a), floats(b))


@pytest.mark.parametrize(("a", "b"), OFFERED)
def test_block_sums_are_within_the_bound(a, b):
    spec, rng = design(a, b), np.random.default_rng(0)
    for k in (5, 1000):
        x = Blocks.quantize(rng.standard_normal((12, k)), a)
        y = Blocks.quantize(rng.standard_normal((k, 12)), b, axis=-2)
        got = floats(reference.product(spec, x, y)) * x.tensor_scale * y.tensor_scale
        assert_within_bound(got, x.dequantize(), y.dequantize())


@pytest.mark.parametrize(
    ("row", "column", "expected"),
    [
        ([math.inf, 1], [0, 1], math.nan),
        ([math.inf, math.inf], [1, -1], math.nan),
        ([math.inf, 3e38], [-1e-40, 3e38], -math.inf),
        ([3e38, 3e38], [3e38, -3e38], 0.0),  # neither product is rounded, so neither overflows
        ([3e38, 1], [2, 1], math.inf),
        ([0, 2.0**-60], [3e38, 2.0**-60], 2.0**-120),  # a zero has no exponent to align to
        ([2.0**-149, 2.0**-149], [2.0**100, 2.0**76], 2.0**-49),
        ([-1, -1], [0, 0], 0.0),
    ],
)
def test_a_group_at_the_limits(row, column, expected):
    a, b = np.array([row], np.float32), np.array([column], np.float32).T
    assert repr(reference.product(design("float32", k_width=2), a, b).item()) == repr(expected)


@pytest.mark.parametrize("spec", [design("bfloat16", k_width=4), design("q8_0", "nbits4")], ids=str)
def test_cache_blocks_and_stacks_change_nothing(spec, monkeypatch):
    a, b = stimulus.random_operands(spec, (3, 7, 41), (41, 9), np.random.default_rng(0), True)
    whole = reference.product(spec, a, b)
    monkeypatch.setattr(reference, "_COLUMNS", 4)
    for block in (8, 200):
        monkeypatch.setattr(reference, "_BLOCK", block)
        assert same(reference.product(spec, a, b), whole, spec.acc).all()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_fast_sum_in_order_equals_the_loop(dtype, monkeypatch):
    spec, rng = design(dtype), np.random.default_rng(0)
    shapes = [((n, k), (k, m)) for n in (1, 2, 33) for k in (1, 300) for m in (1, 2, 3, 70, 2049)]
    shapes += [((3, 1, 9000), (9000, 2)), ((2, 50), (40, 50, 2))]
    cases = [stimulus.random_operands(spec, *pair, rng, edges=pair[1][-1] == 70) for pair in shapes]
    fast = [reference.product(spec, a, b) for a, b in cases]
    monkeypatch.setattr(in_order, "_einsum_rounds_in_order", lambda fmt: False)
    for (a, b), got in zip(cases, fast, strict=True):
        assert same(got, reference.product(spec, a, b), spec.acc).all()


def matmul_nbits(a, packed, scales, zeros, accuracy_level):
    onnxruntime, onnx = pytest.importorskip("onnxruntime"), pytest.importorskip("onnx")
    make, weights = onnx.helper, {"b": packed, "scales": scales, "zeros": zeros}
    sizes = {"K": a.shape[1], "N": len(packed), "block_size": 2 * packed.shape[2], "bits": 4}
    node = make.make_node(
        "MatMulNBits",
        ["a", *weights],
        ["c"],
        domain="com.microsoft",
        accuracy_level=accuracy_level,
        **sizes,
    )
    ends = [[make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None)] for name in "ac"]
    tensors = [onnx.numpy_helper.from_array(value, name) for name, value in weights.items()]
    opsets = [make.make_opsetid("", 17), make.make_opsetid("com.microsoft", 1)]
    model = make.make_model(
        make.make_graph([node], "layer", *ends, tensors), opset_imports=opsets, ir_version=8
    )
    return onnxruntime.InferenceSession(model.SerializeToString()).run(None, {"a": a})[0]


@pytest.mark.parametrize(("block", "k"), [(16, 48), (32, 200), (128, 256)])
@pytest.mark.parametrize(("activations", "accuracy_level"), [("q8_0", 1), ("nbits8", 4)])
def test_products_agree_with_onnxruntime(activations, accuracy_level, block, k):
    rng, m, count = np.random.default_rng(0), 12, -(-k // block)
    packed = rng.integers(0, 256, (m, count, block // 2), np.uint8)
    zeros = rng.integers(0, 256, (m, (count + 1) // 2), np.uint8)
    scales = rng.uniform(-0.1, 0.1, (m, count)).astype(np.float32)
    scales[0], scales[1, 0] = 0, np.nan
    scales[2] *= 2.0**100
    scales[3] *= 2.0**-100
    # Any int8 quantiser keeps these values: every 16 have 127 steps of their row's scale.
    a = rng.integers(-127, 128, (5, k)).astype(np.float32)
    a[:, ::16], a[0] = 127, 0
    a *= np.exp2(rng.integers(-8, 4, (5, 1))).astype(np.float32)

    x, w = Blocks.quantize(a, activations), Blocks.from_matmul_nbits(packed, scales, zeros, k=k)
    ours = reference.product(design(activations, "nbits4", k_width=min(block, 32)), x, w)
    theirs = matmul_nbits(a, packed, scales, zeros, accuracy_level)
    assert np.isnan(ours[:, 1]).all() and (np.isnan(ours) == np.isnan(theirs)).all()
    sizes = np.abs(floats(a)) @ np.abs(w.dequantize())
    assert (np.abs(ours - theirs) <= 2 * BOUND * sizes)[~np.isnan(ours)].all()
