"""`run` gives the right outputs at the edges of a design's types, or says that it has not."""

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
    assert run.transferred["from_device"] < 4 * 64  # the driver need not read A and B to be sure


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


@pytest.mark.parametrize("size", [1e-4, 1e-3, 999])
@pytest.mark.parametrize("narrow", ["out_dtype", "acc_dtype"])
def test_sums_beyond_a_narrow_c_are_right_with_no_comparison(rng, size, narrow):
    """They are also those of a hidden layer, and come after a run whose sums fitted."""
    spec, w, x = design(dtype="float16", **{narrow: "float16"}), *floats(rng, 2, 8, 8)
    text = "(float[n,k] x) => (y) { h = MatMul(x, w) y = MatMul(h, v) }"
    proto = model(text, w=w * np.float32(size), v=np.eye(8, dtype=np.float32))
    with gemmgen.accelerator(spec) as device:
        for gain, where in ((1 / size, "kernel"), (size, "cpu"), (0, "kernel")):
            inputs = {"x": x * np.float32(gain)}
            run = gemmgen.run(spec, proto, inputs, accelerator=device, compare=False)
            assert run.layers[0].where == where
            np.testing.assert_allclose(run.outputs["y"], x @ w * gain * size, 0, gain * size / 50)


def test_a_result_that_the_design_ruins_is_not_ok(rng):
    proto, x = model(PRODUCT, w=abs(floats(rng, 4096, 2))), abs(floats(rng, 1, 4096))
    run = gemmgen.run(design(dtype="float16", acc_dtype="float16"), proto, {"x": x})
    assert not run.ok and "y counts as wrong" in str(run)


def _quantized_product(rng):
    text = "(uint8[n,k] x) => (y) { y = QLinearMatMul(x, s, z, w, s, z, t, z) }"
    proto = model(text, w=integers(rng, "uint8", 8, 40), s=0.01, t=0.15, z=np.uint8(128))
    return proto, integers(rng, "uint8", 40, 8)


def _exact_sums(rng):
    text = "(int8[n,k] x) => (y) { y = MatMulInteger(x, w) }"
    return model(text, w=integers(rng, "int8", 8, 40)), integers(rng, "int8", 40, 8)


def _floats(rng):
    return model(PRODUCT, w=floats(rng, 8, 40)), floats(rng, 40, 8)


@pytest.mark.parametrize(
    ("make", "dtype", "spoil"),
    [
        (_floats, "float32", lambda c: c * 1.0005),
        (_floats, "float32", lambda c: c + (c == c.max())),
        (_floats, "float16", lambda c: c * 1.01),
        (_floats, "bfloat16", lambda c: c * 1.05),
        (_exact_sums, "int8", lambda c: c + (c == c.max())),
        (_quantized_product, "int8", lambda c: c // 2),
    ],
)
def test_a_small_fault_of_the_kernel_is_not_ok(rng, monkeypatch, make, dtype, spoil):
    (proto, x), spec = make(rng), design(dtype=dtype)
    assert gemmgen.run(spec, proto, {"x": x}).ok
    with gemmgen.accelerator(spec) as device:
        matmul = device.matmul

        def faulty(a, b, **options):
            c = matmul(a, b, **options)
            c[...] = spoil(c.numpy())
            return c

        monkeypatch.setattr(device, "matmul", faulty)
        assert not gemmgen.run(spec, proto, {"x": x}, accelerator=device).ok
        assert gemmgen.run(spec, proto, {"x": x}, accelerator=device, tolerance=0.6).ok


def test_a_threshold_may_tip_over_by_the_designs_rounding(rng):
    text = "(float[n,k] x) => (y) { p = MatMul(x, w) y = Sign(p) }"
    proto, x = model(text, w=floats(rng, 16, 200)), floats(rng, 400, 16)
    run = gemmgen.run(design(dtype="float16"), proto, {"x": x})
    assert run.ok and run.errors["y"].relative > 0.005


def test_quantising_that_loses_the_answer_is_not_ok(rng):
    x, w = floats(rng, 8, 64), floats(rng, 64, 8)
    x[:, 0], w[0] = 1e4, 0  # an outlier that takes the whole range, and counts for nothing
    run = gemmgen.run(design(dtype="int8"), model(PRODUCT, w=w), {"x": x}, quantize=True)
    assert not run.ok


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


@pytest.mark.parametrize("draw", ["RandomNormalLike(p)", "Dropout(p, half, training)"])
def test_random_numbers_are_not_judged(rng, draw):
    text = f"(float[4,4] x) => (y, p) {{ p = MatMul(x, x) noise = {draw} y = MatMul(noise, x) }}"
    proto = model(text, half=0.5, training=np.array(True))
    run = gemmgen.run(design(), proto, {"x": floats(rng, 4, 4)})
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


@pytest.mark.parametrize(
    ("dtype", "k", "offset"),
    [("float32", 256, 10_000), ("float32", 20_000, 1000), ("float16", 256, 100)],
)
def test_the_rounding_of_terms_that_cancel_is_no_fault(rng, dtype, k, offset):
    w = floats(rng, k, 8)
    proto = model("(float[4,k] x) => (y) { y = MatMul(x, w) }", w=w - w.mean(0))
    run = gemmgen.run(design(dtype=dtype), proto, {"x": floats(rng, 4, k) + offset})
    assert run.offloaded == 1
    assert run.errors["y"].relative < run.errors["y"].tolerance < 15 * run.errors["y"].relative
