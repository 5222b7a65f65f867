"""`run` against onnxruntime, for each form that exporters write and each kind of design."""

from itertools import product

import ml_dtypes
import numpy as np
import pytest
from support.models import design, expected, floats, integers, model

import gemmgen

INTEGER_DESIGNS = {
    "sums": design(dtype="int8"),
    "unsigned sums": design(dtype="uint8", epilogue="bias"),
    "wide": design(dtype="int16", acc_dtype="int64", epilogue="bias,relu"),
    "requantize": design(dtype="int8", out_dtype="int8", epilogue="bias,requantize,relu"),
    "requantize, unsigned": design(
        dtype="uint8", acc_dtype="int32", out_dtype="uint8", epilogue="bias,requantize"
    ),
    "two units": design(
        dtype="int8", out_dtype="int8", epilogue="bias,requantize", units=2, b_ports=2, layouts="TN"
    ),
    "dequantize": design(dtype="int8", out_dtype="float32", epilogue="bias,dequantize,relu"),
}
BLOCKS = {"dtype": "nbits8", "b_dtype": "nbits4", "k_width": 16, "epilogue": "bias"}


def agrees(spec, proto, inputs, tolerance, where="kernel", **options):
    run = gemmgen.run(spec, proto, inputs, **options)
    assert {layer.where for layer in run.layers} == {where}, [layer.reason for layer in run.layers]
    for ours, theirs in zip(run.outputs.values(), expected(proto, inputs), strict=True):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        assert len(np.unique(theirs)) > min(theirs.size // 8, 20)
        np.testing.assert_allclose(ours.astype(float), theirs.astype(float), 0, tolerance)
    return run


CONVOLUTIONS = [
    ((2, 4, 7, 6), (6, 4, 3, 2), "pads = [1, 0, 2, 1], strides = [2, 1]"),
    ((1, 4, 9, 9), (6, 2, 3, 3), "group = 2, dilations = [2, 3], pads = [2, 3, 2, 3]"),
    ((2, 3, 8, 7), (4, 3, 3, 2), 'auto_pad = "SAME_UPPER", strides = [2, 2]'),
    ((2, 3, 8, 7), (4, 3, 2, 2), 'auto_pad = "SAME_LOWER"'),
    ((2, 5, 4, 3), (7, 5, 1, 1), 'auto_pad = "VALID"'),
    ((2, 3, 20), (4, 3, 5), "strides = [3]"),
    ((1, 2, 4, 5, 3), (4, 2, 2, 3, 1), "pads = [1, 1, 0, 0, 1, 0]"),
]


@pytest.mark.parametrize("epilogue", ["", "bias,relu"])
@pytest.mark.parametrize(("x", "w", "options"), CONVOLUTIONS)
def test_float_convolutions(rng, x, w, options, epilogue):
    text = f"(float{list(x)} x) => (y) {{ c = Conv <{options}> (x, w, b) y = Relu(c) }}"
    proto = model(text, w=floats(rng, *w), b=floats(rng, w[0]))
    run = agrees(design(epilogue=epilogue), proto, {"x": floats(rng, *x)}, 1e-5)
    assert ",".join(run.layers[0].fused) == epilogue


def zero_points(rng, dtype, *shape):
    """Near enough to the middle that the outputs do not saturate."""
    return np.asarray(np.iinfo(dtype).max - rng.integers(100, 156, shape), dtype)


def quantized_convolution(rng, x, w, options, a_type, b_type):
    """As a quantiser writes it, with a scale and a zero point for each filter."""
    w_scale = rng.uniform(0.002, 0.004, w[0]).astype(np.float32)
    bias = rng.integers(-9999, 9999, w[0], np.int32)
    w_scale[0], bias[0] = 3e-8, 2_147_000_000  # a filter that is nearly zero
    weights, zeros = integers(rng, b_type, *w), zero_points(rng, b_type, w[0])
    weights[0] = zeros[0]
    return model(
        f"""({a_type}{list(x)} x) => (y) {{
            xr = DequantizeLinear(x, xs, xz)
            wr = DequantizeLinear <axis = 0> (w, ws, wz)
            br = DequantizeLinear <axis = 0> (b, bs)
            c = Conv <{options}> (xr, wr, br)
            r = Relu(c)
            y = QuantizeLinear(r, ys, yz) }}""",
        **{"xs": 0.05, "xz": zero_points(rng, a_type), "ys": 0.05, "yz": np.dtype(a_type).type(9)},
        **{"w": weights, "ws": w_scale, "wz": zeros},
        **{"b": bias, "bs": w_scale * np.float32(0.05)},
    )


@pytest.mark.parametrize("name", INTEGER_DESIGNS)
@pytest.mark.parametrize(("a_type", "b_type"), [("uint8", "int8"), ("int8", "uint8")])
def test_static_quantisation_with_zero_points_on_both_sides(rng, name, a_type, b_type):
    spec = INTEGER_DESIGNS[name]
    with gemmgen.accelerator(spec) as device:
        for x, w, options in CONVOLUTIONS[:2]:
            proto = quantized_convolution(rng, x, w, options, a_type, b_type)
            run = agrees(spec, proto, {"x": integers(rng, a_type, *x)}, 1, accelerator=device)
            assert ("requantize" in run.layers[0].fused) == ("requantize" in spec.epilogue)


@pytest.mark.parametrize("name", ["sums", "unsigned sums", "wide", "dequantize"])
def test_integer_sums_are_exact(rng, name):
    proto = model(
        "(uint8[2,5,37] x, int8[2,37,6] w) => (y) { y = MatMulInteger(x, w, xz, wz) }",
        xz=np.uint8(200),
        wz=np.int8(-77),
    )
    x, w = integers(rng, "uint8", 2, 5, 37), integers(rng, "int8", 2, 37, 6)
    run = gemmgen.run(INTEGER_DESIGNS[name], proto, {"x": x, "w": w})
    assert run.offloaded == 1
    assert run.outputs["y"].tolist() == ((x.astype(int) - 200) @ (w.astype(int) + 77)).tolist()


@pytest.mark.parametrize("name", ["sums", "dequantize"])
def test_dynamic_quantisation(rng, name):
    proto = model(
        """(float[2,5,24] x) => (y) {
            q, qs, qz = DynamicQuantizeLinear(x)
            sums = MatMulInteger(q, w, qz, wz)
            cast = Cast <to = 1> (sums)
            scale = Mul(qs, ws)
            real = Mul(cast, scale)
            y = Add(b, real) }""",
        w=integers(rng, "int8", 24, 7),
        **{"wz": np.zeros(7, np.int8), "ws": floats(rng, 7) / 100, "b": floats(rng, 7)},
    )
    run = agrees(INTEGER_DESIGNS[name], proto, {"x": floats(rng, 2, 5, 24) + 1}, 1e-5)
    assert run.layers[0].shape == (10, 24, 7)
    assert run.layers[0].fused == (("bias", "dequantize") if name == "dequantize" else ())


@pytest.mark.parametrize("name", ["sums", "requantize"])
def test_qgemm(rng, name):
    proto = model(
        """(uint8[9,30] x) => (y) { y = com.microsoft.QGemm <transB = 1, alpha = 0.5>
            (x, xs, xz, w, ws, wz, b, ys, yz) }""",
        **{"xs": 0.1, "xz": np.uint8(100), "ys": 0.3, "yz": np.uint8(128)},
        **{"w": integers(rng, "int8", 8, 30), "wz": np.zeros(8, np.int8)},
        ws=rng.uniform(0.005, 0.01, 8).astype(np.float32),
        b=rng.integers(-9999, 9999, 8, np.int32),
    )
    agrees(INTEGER_DESIGNS[name], proto, {"x": integers(rng, "uint8", 9, 30)}, 1)


def four_bit_model(rng, form):
    scales = rng.uniform(0.01, 0.1, (6, 3)).astype(np.float16).astype(np.float32)
    if form == "DequantizeLinear":
        return model(
            """(float[5,80] x) => (y) {
                wr = DequantizeLinear <axis = 0, block_size = 32> (w, ws)
                y = MatMul(x, wr) }""",
            w=rng.integers(-8, 8, (80, 6)).astype(ml_dtypes.int4),
            ws=scales.T,
        )
    zeros = {"wz": integers(rng, "uint8", 6, 2)} if form == "zero points" else {}
    return model(
        f"""(float[5,80] x) => (y) {{
            y = com.microsoft.MatMulNBits <K = 80, N = 6, bits = 4, block_size = 32>
                ({", ".join(["x", "w", "ws", *zeros])}) }}""",
        **{"w": integers(rng, "uint8", 6, 3, 16), "ws": scales, **zeros},
    )


@pytest.mark.parametrize(
    ("form", "keys"),
    [
        *product(["symmetric", "zero points", "DequantizeLinear"], [{}, BLOCKS]),
        ("symmetric", {"dtype": "q8_0", "b_dtype": "q4_0"}),
    ],
)
def test_four_bit_weights(rng, form, keys):
    x = rng.integers(-127, 128, (5, 80)).astype(np.float32) / 64
    x[:, ::32] = 127 / 64  # so that int8 blocks hold every value
    agrees(design(**keys), four_bit_model(rng, form), {"x": x}, 1e-5)


def two_layers(rng):
    return model(
        """(float[n,64] x) => (y) {
            [first] p = MatMul(x, w1)
            q = Add(p, b1)
            h = Relu(q)
            [second] y = Gemm <transB = 1> (h, w2, b2) }""",
        **{"w1": floats(rng, 64, 96) / 8, "b1": floats(rng, 96)},
        **{"w2": floats(rng, 8, 96) / 8, "b2": floats(rng, 8)},
    )


def test_weights_go_once_and_a_result_stays_on_the_device(rng):
    spec, proto = design(epilogue="bias,relu"), two_layers(rng)
    with gemmgen.accelerator(spec) as device:
        agrees(spec, proto, {"x": floats(rng, 4, 64)}, 1e-5, accelerator=device)
        before = device.transferred
        run = agrees(spec, proto, {"x": floats(rng, 4, 64)}, 1e-5, accelerator=device)
        moved = {way: count - before[way] for way, count in device.transferred.items()}
    assert moved == {"to_device": 4 * 64 * 4, "from_device": 4 * 8 * 4}
    assert [(one.name, one.op, one.shape, one.fused) for one in run.layers] == [
        ("first", "MatMul", (4, 64, 96), ("bias", "relu")),
        ("second", "Gemm", (4, 96, 8), ("bias",)),
    ]
    predicted = gemmgen.check(spec, size=(4, 64, 96)).predicted
    assert (run.layers[0].cycles, run.layers[0].utilization) == (
        predicted.cycles,
        predicted.utilization,
    )


def test_a_requantised_result_stays_on_a_design_of_the_other_sign(rng):
    proto = model(
        """(uint8[1,32,4,4] x) => (y) {
            h = QLinearConv(x, s, z, w1, ws, wz, s, hz)
            y = QLinearConv(h, s, hz, w2, ws, wz2, s, z) }""",
        **{"s": 0.1, "z": np.uint8(120), "hz": np.uint8(140), "ws": 0.002, "wz": np.int8(0)},
        wz2=np.int8(0),
        **{"w1": integers(rng, "int8", 64, 32, 1, 1), "w2": integers(rng, "int8", 8, 64, 1, 1)},
    )
    spec = INTEGER_DESIGNS["requantize"]
    with gemmgen.accelerator(spec) as device:
        inputs = {"x": integers(rng, "uint8", 1, 32, 4, 4)}
        assert agrees(spec, proto, inputs, 1, accelerator=device).transferred["from_device"] == 128


@pytest.mark.parametrize(
    "spec",
    [
        *(INTEGER_DESIGNS[name] for name in ("sums", "unsigned sums", "dequantize")),
        design(dtype="q8_0"),
    ],
)
def test_a_float_model_is_quantised_only_on_request(rng, spec):
    proto, inputs = two_layers(rng), {"x": floats(rng, 4, 64)}
    run = agrees(spec, proto, inputs, 1e-5, where="cpu")
    assert run.offloaded == 0
    assert "only with --quantize" in run.layers[0].reason
    run = agrees(spec, proto, inputs, 0.06, quantize=True)
    assert 1e-4 < run.errors["y"].max_error < 0.06


@pytest.mark.parametrize("name", ["sums", "unsigned sums", "wide", "dequantize"])
@pytest.mark.parametrize("least", [-127, 0])
def test_quantising_keeps_values_that_fit(rng, name, least):
    """Each row and column is whole numbers times a scale of its own, also between batch items."""
    a, b = rng.integers(least, least + 255, (3, 5, 9)), rng.integers(-127, 128, (3, 9, 4))
    a[..., 0], b[:, 0] = least + 255 if least == 0 else 127, -127
    a = (a * 2.0 ** rng.integers(-9, -5, (3, 5, 1))).astype(np.float32)
    b = (b * 2.0 ** rng.integers(-9, -5, (3, 1, 4))).astype(np.float32)
    proto = model("(float[3,5,9] a, float[3,9,4] b) => (y) { y = MatMul(a, b) }")
    tolerance = 2e-3 if name == "wide" else 1e-6  # int16 has steps of its own
    agrees(INTEGER_DESIGNS[name], proto, {"a": a, "b": b}, tolerance, quantize=True)


def _depthwise(rng):
    text = "(float[1,4,6,6] x) => (y) { y = Conv <group = 4> (x, w) }"
    return model(text, w=floats(rng, 4, 1, 3, 3)), {"x": floats(rng, 1, 4, 6, 6)}


def _integer(rng):
    text = "(uint8[6,40] x) => (y) { y = MatMulInteger(x, w) }"
    return model(text, w=integers(rng, "uint8", 40, 6)), {"x": integers(rng, "uint8", 6, 40)}


def _short_blocks(rng):
    text = """(float[5,32] x) => (y) {
        y = com.microsoft.MatMulNBits <K = 32, N = 6, bits = 4, block_size = 16> (x, w, ws) }"""
    proto = model(text, w=integers(rng, "uint8", 6, 2, 8), ws=floats(rng, 6, 2))
    return proto, {"x": floats(rng, 5, 32)}


def _quantized(rng):
    proto = quantized_convolution(rng, *CONVOLUTIONS[0], "uint8", "int8")
    return proto, {"x": integers(rng, "uint8", *CONVOLUTIONS[0][0])}


@pytest.mark.parametrize(
    ("make", "keys", "reason"),
    [
        (_depthwise, {}, "it is depthwise, and would use only 1 of the 2 lanes"),
        (_depthwise, {"lanes": 1, "reduce_op": "max"}, "operators are multiply and max"),
        (_depthwise, {"lanes": 1, "dtype": "int8"}, "it multiplies floats"),
        (_integer, {}, "it sums uint8 x uint8 exactly, but the design is for float32"),
        (_integer, {"dtype": "int4"}, "it takes uint8, which the design's int4 cannot hold"),
        (_integer, {"dtype": "int8", "acc_dtype": "int16"}, "sums may not fit the design's int16"),
        (_integer, {"dtype": "int8", "out_dtype": "int8"}, "the design stores C as int8"),
        (_short_blocks, {"dtype": "mxfp4"}, "become mxfp4 only with --quantize"),
        (_short_blocks, {"dtype": "q8_0", "b_dtype": "q4_0"}, "its blocks have 16 weights"),
        (_quantized, {"dtype": "int8", "out_dtype": "int8", "epilogue": "requantize"}, "bias step"),
    ],
)
def test_the_cpu_takes_what_the_design_cannot_and_the_fix_moves_it(rng, make, keys, reason):
    proto, inputs = make(rng)
    (layer,) = agrees(design(**keys), proto, inputs, 1, where="cpu").layers
    assert reason in layer.reason
    agrees(design(**keys | layer.fix), proto, inputs, 1)


def test_a_dequantised_tensor_may_be_both_operand_and_bias(rng):
    text = """(int8[6,6] x) => (y) {
        d = DequantizeLinear(x, s)
        t = Transpose <perm = [1, 0]> (d)
        y = Gemm(t, w, t) }"""
    proto = model(text, s=0.1, w=floats(rng, 6, 6))
    agrees(design(), proto, {"x": integers(rng, "int8", 6, 6)}, 1e-4)


def test_four_bit_weights_that_are_not_packed_are_bad_input(rng):
    proto, inputs = _short_blocks(rng)
    proto.graph.node[0].input[1] = "ws"
    with pytest.raises(gemmgen.InputError, match="MatMulNBits"):
        gemmgen.run(design(), proto, inputs, compare=False)


def test_other_nodes_stay_whole_and_are_counted(rng):
    proto = model(
        """(float[3,4] x, bool c) => (y, kept) {
            t = Transpose(w)
            kept = MatMul(x, t)
            h = Relu(kept)
            e = Einsum <equation = "ij,jk->ik"> (h, w)
            y = If(c) <then_branch = a () => (float[3,5] p) { p = MatMul(e, t) },
                       else_branch = b () => (float[3,5] q) { q = Neg(h) }> }""",
        w=floats(rng, 5, 4),
    )
    inputs = {"x": floats(rng, 3, 4), "c": np.array(True)}
    run = gemmgen.run(design(epilogue="relu"), proto, inputs)
    for ours, theirs in zip(run.outputs.values(), expected(proto, inputs), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)
    assert [(one.op, one.where, one.macs) for one in run.layers] == [
        ("MatMul", "kernel", 60),
        ("Einsum", "cpu", 60),
        ("If", "cpu", None),
    ]
    assert "50.0% of the multiply-accumulates, not counting those in If" in str(run)
