"""The driver's calls on images, against onnxruntime, and what it refuses."""

from random import Random
from types import SimpleNamespace

import numpy as np
import pytest
from support.emulated import Emulated
from support.image_calls import by_onnxruntime, calls_of, check_random_call, emulated
from support.images import APART, BYTES, FLOATS, WIDE

import gemmgen
from gemmgen_runtime.driver.accelerator import Accelerator

DESIGNS = {
    "bytes": BYTES,
    "wide": WIDE,
    "floats": FLOATS,
    "floats by three": FLOATS.replace(units=3, layouts=["TN", "NT"]),
    "separate banks": APART,
    "no engine": WIDE.replace(window_lanes=0, programs=False),
    "no convolution": BYTES.replace(convolution=False),
}


@pytest.mark.parametrize("name", DESIGNS)
def test_random_geometries_equal_onnxruntime(name):
    spec, rng = DESIGNS[name], Random(name)
    with emulated(spec) as device:
        for kind in 8 * calls_of(spec):
            check_random_call(spec, device, rng, kind)


def ones(*shape):
    return np.ones(shape, np.int8)


@pytest.mark.parametrize(
    ("padding", "shape", "corners"),
    [
        ("valid", (2, 2), (9, 9)),
        ("same", (3, 3), (6, 4)),
        (1, (3, 3), (4, 6)),
        ((0, 1), (2, 3), (6, 6)),
    ],
)
def test_the_ways_to_give_padding(padding, shape, corners):
    [y] = emulated(BYTES).convolve(ones(1, 6, 5, 1), ones(3, 3, 1, 1), stride=2, padding=padding)
    assert (y.shape[:2], (y[0, 0, 0], y[-1, -1, 0])) == (shape, corners)


def test_pooling_is_global_by_default_and_feeds_a_classifier():
    device, rng = emulated(BYTES), np.random.default_rng(0)
    image, w = rng.integers(-2, 3, (2, 4, 6, 19)), rng.integers(-1, 2, (19, 5))
    assert device.pool(image, "max", 2).shape == (2, 2, 3, 19)
    assert (device.pool(-ones(1, 2, 2, 3), "max", 2, padding=1) == -1).all()
    x, weights = device.upload(image, "image"), device.upload(w, "b")
    with device.record() as program:
        pooled = device.pool(x, "sum", on_device=True)
        logits = device.matmul(pooled.reshape(2, 19), weights, on_device=True)
        grown = device.upsample(logits.reshape(1, 2, 1, 5), (1, 3), on_device=True)
    program.run()
    expected = (image.sum((1, 2)) @ w).clip(-128, 127)
    np.testing.assert_array_equal(grown.numpy()[0], expected[:, None].repeat(3, 1))


def test_each_image_may_have_its_own_values_and_an_old_c():
    steps = ["scale", "accumulate", "bias", "dequantize"]
    device = emulated(WIDE.replace(epilogue=steps, out_dtype="float32"))
    rng = np.random.default_rng(0)
    image, bias = rng.integers(0, 99, (3, 4, 2, 40)), rng.integers(-99, 99, (3, 40))
    scales = 2.0 ** rng.integers(-2, 3, (3, 8))
    y = device.pool(image, "max", 1, alpha=2, bias=bias[:, None, None], row_scale=scales)
    np.testing.assert_array_equal(y, (2 * image + bias[:, None, None]) * scales.reshape(3, 4, 2, 1))
    device = emulated(WIDE.replace(epilogue=steps[:2], out_dtype="int32"))
    y = device.convolve(image, 3 * ones(1, 1, 1, 40), groups=40, c=bias[0], beta=-1)
    np.testing.assert_array_equal(y, 3 * image - bias[0])


def test_an_image_that_no_port_can_read_goes_through_the_host():
    device, nchw = emulated(BYTES), np.arange(120, dtype=np.int8).reshape(1, 3, 5, 8)
    image = device.upload(nchw, "image").transpose(0, 2, 3, 1)
    np.testing.assert_array_equal(device.pool(image, "max", 1), nchw.transpose(0, 2, 3, 1))
    assert device.convolve(ones(0, 4, 4, 3), ones(3, 3, 3, 2)).shape == (0, 2, 2, 2)


def test_a_depthwise_filter_past_the_engines_limits_runs_on_the_array():
    for image, weights in (
        (ones(1, 9, 9, 3), ones(9, 9, 1, 3)),
        (ones(1, 3, 1400, 3), ones(3, 1, 1, 3)),
    ):
        assert (emulated(BYTES).convolve(image, weights, groups=3) == weights[..., 0].size).all()
        with pytest.raises(ValueError, match="but the window engine holds"):
            emulated(DESIGNS["no convolution"]).convolve(image, weights, groups=3)


@pytest.mark.parametrize("name", ["floats", "floats by three"])
def test_a_nan_stays_in_its_group(name):
    device, image = emulated(DESIGNS[name]), np.arange(20.0).reshape(1, 2, 2, 5)
    image[0, 0, 0, 1:3] = np.nan, np.inf
    bias, out = device.upload(np.arange(5), "bias"), device.empty(image.shape)
    spoilt = device.upload(np.ones(image.shape), "image")
    spoilt[0, 0] = image[0, 0]
    spoilt[0, 1] = image[0, 1]
    for given in (image, device.upload(image, "image"), spoilt):
        out[...] = 0
        device.convolve(given, 2 * ones(1, 1, 1, 5), groups=5, bias=bias, out=out)
        np.testing.assert_array_equal(out.numpy(), 2 * image + np.arange(5))


@pytest.mark.parametrize("programs", [False, True])
def test_an_overflow_inside_a_program_stays_in_its_group(programs):
    device, image = emulated(FLOATS.replace(programs=programs)), np.ones((1, 2, 2, 6), np.float32)
    x, weights = device.upload(image, "image"), np.full((1, 1, 1, 6), 4)
    with device.record() as first:
        y = device.convolve(x, weights, groups=6, on_device=True)
    with device.record() as both:
        z = device.convolve(x, weights, groups=6, on_device=True)
        z = device.convolve(z, weights, groups=6, on_device=True)
    for value in (2, 2.0**127, np.nan, 3):
        x[...] = image[...] = np.where(np.arange(6) == 2, value, 1)
        fetched = device.transferred["from_device"]
        first.run()
        assert (device.transferred["from_device"] > fetched) == np.isnan(value)
        both.run()
        with np.errstate(over="ignore"):
            np.testing.assert_array_equal([y.numpy(), z.numpy()], [4 * image, 16 * image])


@pytest.mark.parametrize("groups", [1, 2, 6])
def test_a_layer_with_zero_points_equals_onnxruntime(groups):
    rng, device = np.random.default_rng(groups), emulated(WIDE)
    image = rng.integers(0, 256, (2, 5, 4, 6), np.uint8)
    weights = rng.integers(0, 256, (3, 3, 6 // groups, 6), np.uint8)
    inputs = {"x": image.transpose(0, 3, 1, 2), "w": weights.transpose(3, 2, 0, 1)}
    inputs |= {"a_zero": np.array(90, np.uint8), "b_zero": np.array(128, np.uint8)}
    sums = by_onnxruntime("ConvInteger", inputs, np.int32, group=groups, pads=[1] * 4)
    scales = {"a_scale": 1, "b_scale": 1, "c_scale": 1024}
    layer = gemmgen.requantization(weights, **scales, a_zero=90, b_zero=128, c_zero=99)
    x = device.upload(image, "image")
    y = device.convolve(x, weights, groups=groups, padding=1, pad_value=90, **layer.options())
    np.testing.assert_array_equal(y, (np.rint(sums / 1024) + 99).clip(0, 255))


X, W = ones(1, 4, 4, 16), ones(3, 3, 16, 8)
REFUSALS = {
    "image has shape (4, 4, 16), but it must be batch x": lambda d: d.convolve(X[0], W),
    "image[0, 0, 0, 0] is 300": lambda d: d.upload(np.full(X.shape, 300), "image"),
    "filter has shape (3, 16, 8)": lambda d: d.convolve(X, W[0]),
    "the image has 16 channels, but a filter": lambda d: d.convolve(X, W, groups=2),
    "groups is 3, but it must be a whole number that": lambda d: d.upload(W, "filter", groups=3),
    "the filter was uploaded with 1": lambda d: d.convolve(X, d.upload(W, "filter"), groups=2),
    'groups is for the role "filter"': lambda d: d.upload(X, "image", groups=2),
    'upload it in the role "filter"': lambda d: d.convolve(X, d.upload(W, "b")),
    "another accelerator": lambda d: d.convolve(X, emulated(BYTES).upload(W, "filter")),
    "stride is 0, but": lambda d: d.convolve(X, W, stride=0),
    "dilation is 1.5, but": lambda d: d.convolve(X, W, dilation=1.5),
    "padding is (1, 1, 1, 1), but": lambda d: d.convolve(X, W, padding=(1, 1, 1, 1)),
    "padding is 'full', but": lambda d: d.convolve(X, W, padding="full"),
    "spans 5 pixels, but the image's height is 4": lambda d: d.convolve(X, W, dilation=2),
    "the stride along the width is 256, but": lambda d: d.convolve(X, W, stride=(1, 256)),
    "the scale along the height is 300": lambda d: d.upsample(X, 300),
    "have 4,900 pixels, but the window engine holds": lambda d: d.pool(ones(1, 70, 70, 1), "sum"),
    "pad_value is 128, but int8 holds": lambda d: d.convolve(X, W, pad_value=128),
    "kind is 'mean', but": lambda d: d.pool(X, "mean"),
    "runs from 128 to 128, which int8 cannot hold": lambda d: d.convolve(X, W, b_zero=-127),
    "one for each of the 8 columns": lambda d: d.convolve(X, W, b_zero=[1, 2]),
    "b_zero changes the filter": lambda d: d.convolve(X, d.upload(W, "filter"), b_zero=1),
    "from a multiple of 8": lambda d: d.pool(d.upload(X, "image")[..., 3:], "max"),
    "out is a slice whose rows do not start on bus words": lambda d: d.convolve(
        X, W, out=d.empty((1, 2, 2, 12), "image")[..., 4:]
    ),
    "out overlaps image": lambda d: d.pool(x := d.upload(X, "image"), "max", 1, out=x),
    "set window_lanes": lambda _: emulated(FLOATS).pool(X, "max"),
    "only depthwise filters": lambda _: emulated(DESIGNS["no convolution"]).convolve(X, W),
    "set convolution: true": lambda _: emulated(FLOATS.replace(convolution=False)).convolve(X, W),
    "pads only with 0": lambda _: emulated(FLOATS).convolve(X, W, pad_value=1),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_a_refusal_says_why(message):
    device = emulated(BYTES)
    with pytest.raises(ValueError) as refusal:
        REFUSALS[message](device)
    assert message in str(refusal.value)
    assert device.launches == 0


def test_sums_that_would_wrap_are_refused():
    spec = BYTES.replace(epilogue=["bias"], out_dtype="int32")
    device, most = emulated(spec), (1 << 31) - 1
    assert spec.refuses_wrapping
    image, bias = ones(1, 2, 2, 6), np.array([0, 0, 0, 0, 0, most - 12])
    calls = {
        12: lambda **more: device.convolve(image, ones(2, 2, 3, 6), groups=2, **more),
        8: lambda **more: device.convolve(image, 2 * ones(2, 2, 1, 6), groups=6, **more),
        19: lambda **more: device.pool(image, "sum", 3, padding=[[0, 1]] * 2, pad_value=3, **more),
        1: lambda **more: device.pool(image, "max", **more),
    }
    for total, call in calls.items():
        bias[-1] = most - total
        assert call(bias=bias).ravel()[-1] == most
        bias[-1] += 1
        with pytest.raises(ValueError, match="1 of this call's sums"):
            call(bias=bias)


def test_the_calls_of_a_wide_layer_add_up_and_can_be_awaited_again():
    image = np.arange(2 * 3 * 40).astype(np.int8).reshape(1, 2, 3, 40)
    with gemmgen.accelerator(BYTES) as device:
        out = device.empty(image.shape, "image")
        with pytest.raises(TimeoutError):
            device.pool(image, "max", 1, out=out, timeout=0)
        device.pool(image[..., :8], "max", 1)  # lets the first layer end
        np.testing.assert_array_equal(out.numpy(), image)
        launches, cycles, one = device.launches, device.cycles, device.counters["total"]
        device.pool(image, "max", 1)
        assert device.launches - launches == 3
        assert device.cycles - cycles == device.counters["total"] > 2 * one


def test_a_board_that_has_stopped_after_a_time_out_is_not_called_busy():
    runtime = Emulated(BYTES.design)
    runtime.queues_calls = False
    device, image = Accelerator(BYTES.design, runtime), np.arange(80).reshape(1, 1, 2, 40)
    has_time = []

    def start(job):
        """A call needs some time, unless it has had that while the host was not waiting."""
        run = Emulated.start(runtime, job)
        return SimpleNamespace(wait=lambda left: run.wait(has_time.pop() if has_time else left))

    runtime.start = start
    out = device.empty(image.shape, "image")
    with pytest.raises(TimeoutError):
        device.pool(image, "max", 1, out=out, timeout=0)
    with pytest.raises(RuntimeError, match="still busy"):
        device.pool(image, "max", 1)
    has_time.append(1)
    np.testing.assert_array_equal(device.pool(out, "max", 1), image)
