"""`run` on models that are damaged, or too large for the machine."""

import contextlib

import numpy as np
import pytest
from support.models import design, expected, floats, integers, model

import gemmgen


def _refused_by_both_readers(tmp_path, proto, inputs, cause):
    (path := tmp_path / "model.onnx").write_bytes(proto.SerializeToString())
    with pytest.raises(gemmgen.InputError, match=cause):
        gemmgen.check(design(), workload=path)
    with pytest.raises(gemmgen.InputError, match=cause):
        gemmgen.run(design(), path, inputs, compare=False)


@pytest.mark.parametrize(("node", "position"), [(0, 0), (0, 1), (1, 0), (3, 1), (4, 1)])
def test_a_neighbour_that_lacks_an_input_is_bad_input(rng, tmp_path, node, position):
    text = """(float[6,6] x) => (y) {
        d = DequantizeLinear(w, s)
        t = Transpose <perm = [1, 0]> (d)
        p = MatMul(x, t)
        a = Add(p, b)
        y = QuantizeLinear(a, s) }"""
    proto = model(text, s=0.1, w=integers(rng, "int8", 6, 6), b=floats(rng, 6))
    proto.graph.node[node].input[position] = ""
    _refused_by_both_readers(tmp_path, proto, {"x": floats(rng, 6, 6)}, "empty|onnxruntime|inputs")


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("e, p = MatMul(x, w) y = MatMul(p, x)", "the product 'e' has several outputs"),
        ("p, e = MatMul(x, w) y = MatMul(p, e)", "the product 'p' has several outputs"),
        ("p = MatMul(x, w) p = Relu(x) y = MatMul(p, x)", "several tensors have the name 'p'"),
        ("w = Relu(x) y = MatMul(x, w)", "several tensors have the name 'w'"),
        ("x = Relu(w) y = MatMul(x, w)", "several tensors have the name 'x'"),
    ],
)
def test_an_output_too_many_is_bad_input(rng, tmp_path, nodes, cause):
    proto = model(f"(float[2,2] x) => (y) {{ {nodes} }}", w=floats(rng, 2, 2))
    _refused_by_both_readers(tmp_path, proto, {"x": floats(rng, 2, 2)}, cause)


def test_a_gguf_file_is_not_called_damaged(tmp_path):
    (path := tmp_path / "model.gguf").write_bytes(b"GGUF\x03")
    with pytest.raises(gemmgen.InputError, match="give a GGUF file to --workload"):
        gemmgen.run(design(), path)


@pytest.fixture
def small_machine(monkeypatch):
    monkeypatch.setattr("gemmgen_runtime.models.room.physical_bytes", lambda: 20_000)


@pytest.mark.parametrize(
    ("node", "x", "w", "size"),
    [
        ("MatMul(x, w)", (100, 1), (1, 100), "40,000"),
        ("MatMul(x, w)", (40, 1, 2, 1), (40, 1, 2), "25,600"),
        ("Conv <pads = [0, 0, 0, 9999]> (x, w)", (1, 1, 1, 1), (1, 1, 1, 1), "40,000"),
    ],
)
def test_an_output_beyond_the_memory_is_refused(rng, small_machine, node, x, w, size):
    proto = model(f"(float{list(x)} x) => (y) {{ y = {node} }}", w=floats(rng, *w))
    with pytest.raises(gemmgen.InputError, match=f"takes {size} bytes .* has 20,000"):
        gemmgen.run(design(), proto, {"x": floats(rng, *x)})


@pytest.mark.parametrize(("side", "where"), [(8, "kernel"), (20, "cpu")])
def test_an_image_too_large_to_unfold_runs_on_the_cpu(rng, small_machine, side, where):
    proto = model("(float[1,2,h,h] x) => (y) { y = Conv(x, w) }", w=floats(rng, 2, 2, 3, 3))
    feeds = {"x": floats(rng, 1, 2, side, side)}
    result = gemmgen.run(design(), proto, feeds)
    (layer,) = result.layers
    assert (layer.where, "takes 26,528 bytes" in (layer.reason or "")) == (where, where == "cpu")
    np.testing.assert_allclose(result.outputs["y"], expected(proto, feeds)[0], atol=1e-5)


@pytest.mark.parametrize("version", [-1, 2**31, 2**62])
def test_an_impossible_opset_is_bad_input(rng, tmp_path, version):
    proto = model("(float[2,2] x) => (y) { r = Relu(x) y = MatMul(r, x) }")
    proto.opset_import[0].version = version
    _refused_by_both_readers(tmp_path, proto, {"x": floats(rng, 2, 2)}, f"the version {version}")


def test_onnxruntime_prints_nothing_about_a_damaged_node(rng, tmp_path, capsys):
    data = model("(float[2,2] x) => (y) { y = Softmax <axis = 1> (x) }").SerializeToString()
    (path := tmp_path / "model.onnx").write_bytes(data.replace(b"axis", b"ax\xefs"))
    with contextlib.suppress(gemmgen.InputError):
        gemmgen.run(design(), path, {"x": floats(rng, 2, 2)})
    assert capsys.readouterr().out == ""


def test_a_damaged_equation_is_bad_input(rng, tmp_path):
    proto = model('(float[2,2] x) => (y) { y = Einsum <equation = "...i2...j->...j"> (x, x) }')
    _refused_by_both_readers(tmp_path, proto, {"x": floats(rng, 2, 2)}, "no valid equation")


@pytest.mark.parametrize("op", ["QLinearSigmoid", "QLinearLeakyRelu"])
def test_a_node_that_would_abort_onnxruntime_is_bad_input(tmp_path, op):
    proto = model(
        f"(uint8[2,2] x) => (y) {{ y = com.microsoft.{op}(x, s, z, s) }}", s=0.5, z=np.uint8(3)
    )
    _refused_by_both_readers(tmp_path, proto, {"x": np.ones((2, 2), np.uint8)}, "last zero point")


def test_dequantising_floats_is_left_to_the_cpu(rng):
    text = "(float[2,2] x) => (y) { d = DequantizeLinear(x, s) y = MatMul(d, x) }"
    run = gemmgen.run(design(), model(text, s=floats(rng, 2)), {"x": floats(rng, 2, 2)})
    assert "no quantised type" in run.layers[0].reason
