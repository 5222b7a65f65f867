"""ONNX files with operators beyond the standard, as workloads: onnxruntime's own, and QONNX."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from support.models import floats, integers, model

from gemmgen import InputError
from gemmgen.commands.explore.model_keys import keys_for
from gemmgen.inputs import read_model

pytestmark = pytest.mark.filterwarnings("ignore:.*the kernel does not take the operator")
RNG = np.random.default_rng(0)


@pytest.fixture
def read(tmp_path):
    def read(proto, **dims):
        onnx.save(proto, tmp_path / "m.onnx")
        return read_model(tmp_path / "m.onnx", dims)

    return read


def shapes(found):
    return [(p.problem.n, p.problem.k, p.problem.m) for p in found.products]


@pytest.mark.parametrize("dtype", ["float", "float16", "bfloat16"])
def test_a_language_model_as_onnxruntime_exports_it(read, dtype):
    """The CPU has no kernel for some of these in the types of an export for a GPU."""
    text = f"""(int64[1,sequence_length] ids, int64[1,total_sequence_length] mask,
                {dtype}[1,2,past_sequence_length,16] k, {dtype}[1,2,9,16] v) => (y, k2) {{
        seen = ReduceSum <keepdims = 0> (mask, one)
        lengths = Cast <to = 6> (seen)
        size = Shape <start = 1> (mask)
        total = Cast <to = 6> (size)
        x = com.microsoft.GatherBlockQuantized <block_size = 32> (table, ids, scales)
        normed = SimplifiedLayerNormalization(x, gain)
        qkv = MatMul(normed, wqkv)
        heads, k2, v2 = com.microsoft.GroupQueryAttention <num_heads = 4, kv_num_heads = 2>
            (qkv, "", "", k, v, lengths, total)
        out = MatMul(heads, wo)
        h, "", "", sum = com.microsoft.SkipSimplifiedLayerNormalization(out, x, gain)
        up = MatMul(h, wqkv)
        down = MatMul(up, wd)
        joined = Add(down, sum)
        y = MatMul(joined, wo) }}"""
    real = {"float": np.float32, "float16": np.float16, "bfloat16": ml_dtypes.bfloat16}[dtype]
    sizes = {"scales": (90, 2), "gain": (64,), "wqkv": (64, 128), "wo": (64, 64), "wd": (128, 64)}
    weights = {name: np.ones(shape, real) for name, shape in sizes.items()}
    table = np.zeros((90, 64), ml_dtypes.int4)
    proto = model(text, one=np.array([1]), table=table, **weights)
    found = read(proto, sequence_length=3, past_sequence_length=9)
    assert shapes(found) == [(3, 64, 128), (3, 64, 64), (3, 64, 128), (3, 128, 64), (3, 64, 64)]
    assert keys_for(found, {})["dtype"] == np.dtype(real).name


@pytest.mark.parametrize(
    "attention",
    [
        "a, k2, v2 = com.microsoft.MultiHeadAttention <num_heads = 2> (x, x, x, '', '', '', k, k)",
        "a, k2, v2 = Attention <q_num_heads = 2, kv_num_heads = 2> (x, x, x, '', k, k)",
        "a, kv2 = com.microsoft.Attention <num_heads = 2> (x, w3, b3, '', kv)",
        """a, k2, v2 = com.microsoft.DecoderMaskedMultiHeadAttention
            <num_heads = 2, past_present_share_buffer = 1> (x, x, x, '', '', k, k, length)""",
        "a = com.microsoft.RotaryEmbedding(x, position, table, table)",
        "a = com.microsoft.MoE <k = 1> (x, route, experts, '', experts)",
    ],
)
def test_products_after_attention_with_a_past(read, attention):
    text = """(float[2,1,32] x, float[2,2,7,16] k, float[2,2,2,7,16] kv, int32[1] length,
               int64[2,1] position, float[2,4] route) => (y) { %s y = MatMul(a, w) }"""
    sizes = {"w": (32, 5), "w3": (32, 96), "b3": (96,), "table": (9, 8), "experts": (4, 32, 32)}
    weights = {name: floats(RNG, *shape) for name, shape in sizes.items()}
    proto = model(text % attention.replace("'", '"'), 23, **weights)
    assert shapes(read(proto)) == [(2, 32, 5)]


def test_an_input_with_a_default_takes_a_size_if_one_is_given(read):
    text = "(float[2,4] x, float[4,columns] w) => (y) { y = MatMul(x, w) }"
    proto = model(text, w=floats(RNG, 4, 3))
    assert shapes(read(proto)) + shapes(read(proto, columns=7)) == [(2, 4, 3), (2, 4, 7)]


def test_the_shape_of_an_operator_that_nobody_knows_is_not_guessed(read):
    text = "(float[2,4] x) => (y) { a = MatMul(x, w) b = mine.Twist(a) y = MatMul(b, w) }"
    with pytest.warns(UserWarning, match=r"left out y \(MatMul\).* unknown after b \(Twist\)"):
        assert shapes(read(model(text, w=floats(RNG, 4, 4)))) == [(2, 4, 4)]


@pytest.mark.parametrize("domain", ["", "com.microsoft."])
@pytest.mark.parametrize(
    ("narrow", "dtype"),
    [("int4", "int4"), ("uint4", "uint4"), ("int16", "int16"), ("float8_e4m3fn", "float32")],
)
def test_narrow_activations(read, domain, narrow, dtype):
    text = f"""(float[5,16] x) => (y) {{
        q = {domain * ("int" in narrow)}QuantizeLinear(x, s, z)
        a = DequantizeLinear(q, s, z)
        b = DequantizeLinear(w, s)
        y = MatMul(a, b) }}"""
    zero = np.zeros((), getattr(ml_dtypes, narrow, narrow))
    found = read(model(text, s=0.5, z=zero, w=integers(RNG, "int8", 16, 3)))
    assert shapes(found) == [(5, 16, 3)]
    assert keys_for(found, {})["dtype"] == dtype


def quantizers(activations, weights, domain="qonnx.custom_op.general", bits=4.0):
    text = f"""(float[1,4,6,6] x) => (y) {{
        wide = {domain}.Quant <signed = 0, narrow = 0> (x, s, z, twelve)
        q = {domain}.{activations}
        pooled = MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (q)
        flat = Flatten(pooled)
        v = {domain}.{weights}
        t = Transpose(v)
        y = MatMul(flat, t) }}"""
    numbers = {"s": 0.5, "z": 0.0, "three": 3.0, "twelve": 12.0, "bits": bits}
    return model(text, 13, w=floats(RNG, 200, 36), **numbers)


@pytest.mark.parametrize(
    "domain", ["qonnx.custom_op.general", "finn.custom_op.general", "onnx.brevitas"]
)
@pytest.mark.parametrize(
    ("activations", "weights", "bits", "types"),
    [
        ("Quant <signed = 1> (x, s, z, bits)", "Quant(w, s, z, bits)", 4.0, ("int4", "int4")),
        ("IntQuant <signed = 0> (x, s, z, bits)", "Quant(w, s, z, three)", 6.0, ("uint8", "int4")),
        ("BipolarQuant(x, s)", "BipolarQuant(w, s)", 1.0, ("int4", "int4")),
        ('MultiThreshold <out_dtype="UINT2"> (x, s)', "Quant(w, s, z, bits)", 8, ("uint4", "int8")),
        ("Trunc(wide, s, z, twelve, three)", "Quant(w, s, z, bits)", 8.0, ("uint4", "int8")),
        ("Trunc <signed = 1> (x, s, z, twelve, s, bits)", "Quant(w, s, z, twelve)", 5.0, None),
    ],
)
def test_a_design_takes_the_bit_widths_of_qonnx(read, domain, activations, weights, bits, types):
    found = read(quantizers(activations, weights, domain, bits))
    keys = keys_for(found, {})
    assert shapes(found) == [(1, 36, 200)]
    assert (keys["dtype"], keys["b_dtype"]) == (types or ("int8", "int16"))


def test_the_widest_layer_of_a_qonnx_model_sets_the_type(read):
    text = """(float[1,16] x) => (y) {
        a = onnx.brevitas.Quant(x, s, z, eight)
        v = onnx.brevitas.Quant(w, s, z, two)
        h = MatMul(a, v)
        b = onnx.brevitas.Quant(h, s, z, two)
        u = onnx.brevitas.Quant(w2, s, z, two)
        y = MatMul(b, u) }"""
    weights = {"w": floats(RNG, 16, 32), "w2": floats(RNG, 32, 64)}
    keys = keys_for(read(model(text, s=0.5, z=0.0, two=2.0, eight=8.0, **weights)), {})
    assert (keys["dtype"], keys["b_dtype"]) == ("int8", "int4")


@pytest.mark.filterwarnings("ignore:.*for floats")
def test_qonnx_with_the_channels_last(read):
    text = """(float[1,10,8,3] x) => (y) {
        a = qonnx.custom_op.general.Quant(x, s, z, bits)
        v = qonnx.custom_op.general.Quant(w, s, z, bits)
        c = qonnx.custom_op.channels_last.Conv <kernel_shape = [3, 3]> (a, v)
        n = qonnx.custom_op.channels_last.BatchNormalization(c, g, g, g, g)
        p = qonnx.custom_op.channels_last.MaxPool <kernel_shape = [2, 2], strides = [2, 2]> (n)
        y = MatMul(p, u) }"""
    weights = {"w": floats(RNG, 5, 3, 3, 3), "g": floats(RNG, 5), "u": floats(RNG, 5, 2)}
    found = read(model(text, 15, s=0.5, z=0.0, bits=4.0, **weights))
    assert shapes(found) == [(8 * 6, 27, 5), (4 * 3, 5, 2)]
    assert found.products[0].types[:2] == ("int4", "int4")


@pytest.mark.parametrize(
    ("weights", "bits", "message"),
    [
        ("Quant(w, s, z, bits)", 0.0, "the bit width of v is 0, but it must be from 1 to 64"),
        ("Quant(w, s, z, bits)", float("nan"), "the bit width of v is nan"),
        ("Quant(w, s, z, x)", 4.0, "the bit width of v is no constant"),
        ("Quant(w, s)", 4.0, "it is damaged: the node 'v' lacks an input"),
    ],
)
def test_refused_qonnx(read, weights, bits, message):
    with pytest.raises(InputError, match=message.replace("of v", "of 'v'")):
        read(quantizers("BipolarQuant(x, s)", weights, bits=bits))


def resized(step):
    text = f"""(float[1,4,2,2] x) => (y) {{
        a = onnx.brevitas.Quant <signed = 0> (x, s, z, bits)
        r = {step}
        v = onnx.brevitas.Quant(w, s, z, bits)
        y = MatMul(r, v) }}"""
    twice = np.array([1, 1, 2, 2], np.float32)
    return model(text, 13, s=0.5, z=0.0, bits=4.0, twice=twice, w=floats(RNG, 4, 3))


@pytest.mark.parametrize(
    "step",
    [
        "Resize(a, , twice)",
        'Resize <mode = "nearest"> (a, , twice)',
        "DepthToSpace <blocksize = 2> (a)",
    ],
)
def test_integers_stay_integers_when_pixels_are_only_moved(read, step):
    assert read(resized(step)).products[0].types[:2] == ("uint4", "int4")


def test_a_product_of_qonnx_that_is_of_floats_is_named(read):
    with pytest.warns(UserWarning, match=r"took y .MatMul. for floats: an operand has no integer"):
        assert read(resized('Resize <mode = "linear"> (a, , twice)')).products[0].kind == "float"


def test_weights_have_the_type_that_finn_noted(read):
    text = """(float[1,16] x) => (y) {
        a = qonnx.custom_op.general.MultiThreshold <out_dtype="UINT2"> (x, s)
        y = MatMul(a, w) }"""
    proto = model(text, s=0.5, w=np.sign(floats(RNG, 16, 3)))
    noted = proto.graph.quantization_annotation.add(tensor_name="w")
    noted.quant_parameter_tensor_names.add(key="finn_datatype", value="BIPOLAR")
    assert read(proto).products[0].types[:2] == ("uint4", "int4")
