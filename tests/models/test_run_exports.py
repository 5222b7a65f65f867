"""`run` on what onnxruntime's own tools and other exporters write."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support.models import design, expected, floats, integers, model

import gemmgen


def ran(spec, proto, inputs, **options):
    run = gemmgen.run(spec, proto, inputs, **options)
    assert run.ok and run.inference.reference == "onnxruntime"
    for ours, theirs in zip(run.outputs.values(), expected(proto, inputs), strict=True):
        assert ours.dtype == theirs.dtype
        np.testing.assert_allclose(ours, theirs, 1e-4, 1e-4)
    return run


ATTENTION = {
    "GroupQueryAttention": """
        k = MatMul(h, narrow)
        a, new_k, new_v = com.microsoft.GroupQueryAttention
            <num_heads = 2, kv_num_heads = 1, do_rotary = 1>
            (q, k, k, past, past, last, total, cos, cos)""",
    "MultiHeadAttention": """
        r = com.microsoft.RotaryEmbedding(q, position, cos, cos)
        both = Concat <axis = 1> (past, past)
        a, new_k, new_v = com.microsoft.MultiHeadAttention <num_heads = 2>
            (r, q, h, , , , both, both)""",
    "Attention": """
        both = Concat <axis = 1> (past, past)
        one = Unsqueeze(both, position)
        pair = Concat <axis = 0> (one, one)
        a, new_k = com.microsoft.Attention <num_heads = 2, unidirectional = 1>
            (q, qkv, qkv_bias, , pair)""",
    "MatMul": """
        k = MatMul(h, narrow)
        u = Unsqueeze(k, position)
        new_k = Concat <axis = 2> (past, u)
        t = Transpose <perm = [0, 1, 3, 2]> (new_k)
        scores = MatMul(u, t)
        weights = Softmax(scores)
        head = MatMul(weights, new_k)
        heads = Concat <axis = 3> (head, head)
        a = Squeeze(heads, position)""",
}


@pytest.mark.parametrize("op", ATTENTION)
def test_a_decoder_prefills_and_then_decodes_with_its_past(rng, op):
    proto = model(
        f"""(float[1,n,32] x, float[1,1,p,16] past, int32[1] last, int32 total) => (y, new_k) {{
            h = SimplifiedLayerNormalization <axis = -1> (x, gain)
            q = com.microsoft.MatMulNBits <K = 32, N = 32, bits = 4, block_size = 32> (h, w, ws)
            {ATTENTION[op]}
            s, , , sum = com.microsoft.SkipSimplifiedLayerNormalization(a, x, gain)
            g = com.microsoft.QuickGelu(s)
            t2 = Add(g, sum)
            y = MatMul(t2, narrow) }}""",
        **{"w": integers(rng, "uint8", 32, 1, 16), "ws": floats(rng, 32) / 30},
        **{"gain": floats(rng, 32), "narrow": floats(rng, 32, 16) / 5, "cos": floats(rng, 9, 8)},
        **{"qkv": floats(rng, 32, 96) / 5, "qkv_bias": floats(rng, 96), "position": np.array([0])},
    )
    with gemmgen.accelerator(design()) as device:
        for tokens, past in ((3, 0), (1, 3), (1, 4)):
            inputs = {"x": floats(rng, 1, tokens, 32), "past": floats(rng, 1, 1, past, 16)}
            inputs |= {
                "last": np.int32([tokens + past - 1]),
                "total": np.array(tokens + past, np.int32),
            }
            run = ran(design(), proto, inputs, accelerator=device)
            assert {one.op for one in run.layers if one.where == "cpu"} == {op} - {"MatMul"}
            projections = 32 * 96 if op == "Attention" else 0
            for layer in (one for one in run.layers if one.where == "cpu"):
                assert layer.macs == tokens * (projections + 2 * 32 * (tokens + past))


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [
        (ml_dtypes.float8_e4m3fn, "float8_e4m3fn"),
        (ml_dtypes.float8_e5m2, "float32"),
        (ml_dtypes.float8_e4m3fnuz, "float32"),
        (ml_dtypes.int4, "int4"),
        (ml_dtypes.uint4, "int8"),
    ],
)
def test_narrow_types_enter_cross_and_leave(rng, kind, dtype):
    proto = model(
        f"""({"float8e4m3fn" if "float" in kind.__name__ else "int4"}[3,5] x) => (y, q) {{
            real = DequantizeLinear(x, s)
            shifted = Abs(real)
            q = QuantizeLinear(shifted, s, z)
            a = DequantizeLinear(q, s, z)
            b = DequantizeLinear(w, s, z)
            y = MatMul(a, b) }}""",
        **{"s": 0.5, "z": np.zeros((), kind), "w": (w := rng.integers(0, 8, (5, 4))).astype(kind)},
    )
    x = rng.integers(-7, 8, (3, 5))
    given = x.astype(ml_dtypes.float8_e4m3fn if "float" in kind.__name__ else ml_dtypes.int4)
    run = gemmgen.run(design(dtype=dtype), proto, {"x": given})
    assert (run.ok, run.offloaded, run.outputs["q"].dtype) == (True, 1, kind)
    assert run.outputs["q"].astype(int).tolist() == abs(x).tolist()
    assert run.outputs["y"].tolist() == (abs(x) @ w / 4).tolist()


@pytest.mark.parametrize(
    ("node", "x", "w", "dtype"),
    [
        ('FusedConv <activation = "Relu"> (x, w, b)', (1, 3, 5, 5), (4, 3, 2, 2), "float32"),
        ('FusedGemm <activation = "Relu"> (x, w, b)', (5, 3), (3, 4), "float32"),
        ("DynamicQuantizeMatMul(x, w, s, z, b)", (5, 3), (3, 4), "int8"),
    ],
)
def test_fused_products_run_on_the_kernel(rng, node, x, w, dtype):
    proto = model(
        f"(float{list(x)} x) => (y) {{ [fused] y = com.microsoft.{node} }}",
        w=integers(rng, "int8", *w) if dtype == "int8" else floats(rng, *w),
        **{"b": floats(rng, 4), "s": 0.1, "z": np.int8(3)},
    )
    (layer,) = ran(design(dtype=dtype, epilogue="bias,relu"), proto, {"x": floats(rng, *x)}).layers
    assert (layer.name, layer.where) == ("fused", "kernel")
    assert layer.op == node.partition("(")[0].split()[0]
    assert ("relu" in layer.fused) == ("Relu" in node)


@pytest.mark.parametrize("places", [[1, 5], [[0, 1], [1, 2]]])
@pytest.mark.parametrize("is_node", [False, True])
def test_sparse_weights(rng, places, is_node):
    proto = model("(float[4,2] x) => (y) { y = MatMul(x, w) }")
    values = numpy_helper.from_array(np.float32([2, 3]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(places)), [2, 3])
    if is_node:
        proto.graph.node.insert(0, helper.make_node("Constant", [], ["w"], sparse_value=sparse))
    else:
        proto.graph.sparse_initializer.append(sparse)
    x = floats(rng, 4, 2)
    run = gemmgen.run(design(), proto, {"x": x})
    assert run.ok and np.array_equal(run.outputs["y"], x @ np.float32([[0, 2, 0], [0, 0, 3]]))


def test_an_input_with_a_default_may_be_given_or_not(rng):
    x, default, other = floats(rng, 3, 2, 2)
    text = "(float[2,2] x, float[2,2] w) => (y) { t = Transpose(w) y = MatMul(x, t) }"
    proto = model(text, w=default)
    with gemmgen.accelerator(design()) as device:
        for given in ({}, {"w": other}, {"w": -other}, {}):
            run = ran(design(), proto, {"x": x} | given, accelerator=device)
            np.testing.assert_allclose(run.outputs["y"], x @ given.get("w", default).T, 1e-5)


def test_a_fused_embedding_knows_its_tables(rng):
    proto = model(
        """(int32[1,3] ids) => (y) {
            e, mask = com.microsoft.EmbedLayerNormalization(ids, , words, places, , gain, gain)
            y = MatMul(e, w) }""",
        **{"words": floats(rng, 900, 8), "places": floats(rng, 900, 8)},
        **{"gain": floats(rng, 8), "w": floats(rng, 8, 2)},
    )
    ran(design(), proto, {"ids": np.int32([[5, 800, 7]])})


def test_an_empty_sequence_passes_a_product(rng):
    text = """(float[2,2] x) => (y) {
        none = SequenceEmpty()
        p = MatMul(x, x)
        one = SequenceInsert(none, p)
        y = ConcatFromSequence <axis = 0> (one) }"""
    ran(design(), model(text), {"x": floats(rng, 2, 2)})


@pytest.mark.parametrize("image", [(7,), (4, 5), (3, 4, 2)])
def test_convolutions_are_right_where_onnxruntime_cannot_load_the_model(rng, image):
    proto = model(
        f"""(uint8{[2, 4, *image]} x) => (y) {{
            y = QLinearConv <group = 4, auto_pad = "SAME_UPPER">
                (x, s, z, w, ws, wz, s, z, b) }}""",
        **{"s": 0.1, "z": np.uint8(120), "ws": rng.uniform(0.001, 0.005, 4).astype(np.float32)},
        **{"w": integers(rng, "uint8", 4, 1, *[2] * len(image)), "wz": np.full(4, 130, np.uint8)},
        b=np.int32([900, -900, 5000, 0]),
    )
    inputs = {"x": integers(rng, "uint8", 2, 4, *image)}
    (wanted,) = expected(proto, inputs)
    proto.opset_import[0].version = 1000
    for lanes in (1, 2):  # on the kernel, and on the CPU
        run = gemmgen.run(design(dtype="int8", lanes=lanes), proto, inputs)
        assert (run.ok, run.inference.reference, run.offloaded) == (
            True,
            "onnx.reference",
            lanes == 1,
        )
        assert abs(run.outputs["y"].astype(int) - wanted).max() <= 1


def test_an_operator_that_nothing_can_run_is_named(rng):
    proto = model("(float[2,2] x) => (y) { q = qonnx.custom_op.general.Quant(x) y = MatMul(q, x) }")
    proto.opset_import.append(onnx.OperatorSetIdProto(domain="qonnx.custom_op.general", version=1))
    with pytest.raises(gemmgen.InputError, match="QONNX model, which can be a workload but cannot"):
        gemmgen.run(design(), proto, {"x": floats(rng, 2, 2)})
