"""`run` gives the right outputs at the edges of a design's types, or says that it has not."""

import json
import os

import numpy as np
import onnx
import pytest
from support.models import design, floats, integers, model

import gemmgen

PRODUCT = "(float[n,k] x) => (y) { y = MatMul(x, w) }"


@pytest.mark.parametrize(
    "keys",
    [
        {"dtype": "uint8"},
        {"dtype": "uint8", "acc_dtype": "int32", "epilogue": "bias"},
        {"dtype": "int8", "out_dtype": "float32", "epilogue": "bias,dequantize"},
        {"dtype": "int16", "acc_dtype": "int32", "epilogue": "bias"},
    ],
)
@pytest.mark.parametrize(("k", "zero"), [(40_000, 0), (140_000, 0), (140_000, 255)])
def test_sums_beyond_the_accumulator_take_several_calls(keys, k, zero):
    text = """(uint8[1,k] x) => (y) {
        a = DequantizeLinear(x, s, z)
        b = DequantizeLinear(w, s, z)
        y = MatMul(a, b) }"""
    far = np.full((k, 1), 255 - zero, np.uint8)
    proto = model(text, s=0.5, z=np.uint8(zero), w=far)
    run = gemmgen.run(design(**keys), proto, {"x": far.T}, compare=False)
    assert run.offloaded == 1
    assert run.outputs["y"].item() == pytest.approx(k * 255**2 / 4, rel=1e-6)


def test_a_bias_that_fills_int32_does_not_wrap(rng):
    text = """(int8[4,64] x) => (y) {
        a = DequantizeLinear(x, one)
        b = DequantizeLinear(w, s)
        c = DequantizeLinear(bias, s)
        p = Gemm(a, b, c)
        y = QuantizeLinear(p, step, z) }"""
    w, bias = integers(rng, "int8", 64, 2), np.int32([2**31 - 9, 9 - 2**31])
    proto = model(text, one=1.0, s=2e-8, step=2e-8 * 2**31 / 100, z=np.int8(0), w=w, bias=bias)
    x = np.int8([w[:, 0], -w[:, 1].clip(-127), w[:, 1], 0 * w[:, 0]])
    spec = design(dtype="int8", out_dtype="int8", epilogue="bias,requantize")
    run = gemmgen.run(spec, proto, {"x": x})
    assert run.layers[0].fused == ("bias", "requantize")
    assert run.outputs["y"].tolist() == [[100, -100]] * 4


@pytest.mark.parametrize("size", [1e-9, 1e9])
@pytest.mark.parametrize(
    ("dtype", "quantize", "where"),
    [
        ("float16", False, "cpu"),
        ("q8_0", True, "cpu"),
        ("float8_e4m3fn", True, "kernel"),
        ("int8", True, "kernel"),
    ],
)
def test_values_beyond_a_format_keep_their_answer(rng, size, dtype, quantize, where):
    proto, x = model(PRODUCT, w=floats(rng, 64, 8)), floats(rng, 8, 64) * np.float32(size)
    run = gemmgen.run(design(dtype=dtype), proto, {"x": x}, quantize=quantize)
    assert (run.ok, run.layers[0].where) == (True, where)
    assert run.errors["y"].cosine > 0.995


def test_a_result_that_the_design_ruins_is_not_ok(rng):
    proto, x = model(PRODUCT, w=floats(rng, 64, 8) * 999), floats(rng, 8, 64) * 999
    run = gemmgen.run(design(dtype="float16", out_dtype="float16"), proto, {"x": x})
    assert not run.ok and "y counts as wrong" in str(run)
    record = json.loads(json.dumps(run.to_dict(), allow_nan=False))
    assert (record["ok"], record["errors"]["y"]["max_error"]) == (False, None)


def test_quantising_that_loses_the_answer_is_not_ok(rng):
    x, w = floats(rng, 8, 64), floats(rng, 64, 8)
    x[:, 0], w[0] = 1e4, 0  # an outlier that takes the whole range, and counts for nothing
    run = gemmgen.run(design(dtype="int8"), model(PRODUCT, w=w), {"x": x}, quantize=True)
    assert not run.ok


def test_one_wrong_element_from_the_kernel_is_not_ok(rng, monkeypatch):
    proto, inputs = model(PRODUCT, w=floats(rng, 16, 30)), {"x": floats(rng, 30, 16)}
    with gemmgen.accelerator(design()) as device:
        matmul = device.matmul

        def faulty(a, b, **options):
            c = matmul(a, b)
            c[0, 0] += 1
            return device.upload(c, "c")

        monkeypatch.setattr(device, "matmul", faulty)
        assert not gemmgen.run(design(), proto, inputs, accelerator=device).ok
        assert gemmgen.run(design(), proto, inputs, accelerator=device, tolerance=0.1).ok


def test_a_model_that_magnifies_rounding_is_allowed_more(rng):
    """The difference of two products that are nearly equal shows their last bits."""
    text = """(float[n,k] x) => (y) {
        p = MatMul(x, w)
        scaled = Mul(p, s)
        q = MatMul(x, v)
        y = Sub(scaled, q) }"""
    w = floats(rng, 600, 8)
    proto = model(text, w=w, s=0.3, v=w * np.float32(0.30001))
    (error,) = gemmgen.run(design(), proto, {"x": floats(rng, 8, 600)}).errors.values()
    assert 1e-3 < error.relative < error.tolerance < 0.1


def test_random_numbers_are_not_judged(rng):
    text = """(float[4,4] x) => (y, p) {
        p = MatMul(x, x)
        noise = RandomNormalLike(p)
        y = MatMul(noise, x) }"""
    run = gemmgen.run(design(), model(text), {"x": floats(rng, 4, 4)})
    assert run.ok and run.errors["p"].tolerance < run.errors["y"].tolerance == np.inf


@pytest.mark.parametrize("method", ["upload", "matmul"])
def test_a_drivers_error_ends_the_run(rng, monkeypatch, method):
    def refuse(*_, **__):
        raise ValueError("the driver says no")

    with gemmgen.accelerator(design()) as device:
        monkeypatch.setattr(device, method, refuse)
        with pytest.raises(gemmgen.InputError, match="the driver says no"):
            proto = model(PRODUCT, w=floats(rng, 2, 2))
            gemmgen.run(design(), proto, {"x": floats(rng, 2, 2)}, accelerator=device)


def test_weights_that_the_device_has_no_room_for_stay_on_the_cpu(rng, monkeypatch):
    text = "(float[1,256] x) => (y) { h = MatMul(x, w) y = MatMul(h, v) }"
    proto = model(text, w=floats(rng, 256, 256), v=floats(rng, 256, 256))
    with gemmgen.accelerator(design()) as device:
        monkeypatch.setattr(device.design, "bank_bytes", 400_000)
        for _ in range(2):
            run = gemmgen.run(design(), proto, {"x": floats(rng, 1, 256)}, accelerator=device)
            assert run.ok and [layer.where for layer in run.layers] == ["kernel", "cpu"]


@pytest.mark.parametrize("changed", ["model.onnx", "w.bin"])
def test_a_kept_model_is_loaded_again_when_a_file_changes(tmp_path, changed):
    x, path = np.ones((1, 1), np.float32), tmp_path / "model.onnx"
    external = {"save_as_external_data": True, "location": "w.bin", "size_threshold": 0}
    onnx.save(model(PRODUCT, w=3 * x), path, **external if changed == "w.bin" else {})
    file = tmp_path / changed
    with gemmgen.accelerator(design()) as device:
        for weight in (3, 5, 7):
            data = file.read_bytes().replace((x * (weight - 2)).tobytes(), (x * weight).tobytes())
            file.write_bytes(data)
            os.utime(file, (0, 0))
            assert gemmgen.run(design(), path, {"x": x}, accelerator=device).outputs["y"] == weight
