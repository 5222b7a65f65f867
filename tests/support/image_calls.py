"""Random calls of the driver on images, each held to onnxruntime."""

import numpy as np
import onnx.helper
from support.models import expected

from gemmgen.sim.cases.stimulus import random_values
from gemmgen.sim.device.numpy_session import NumpySession
from gemmgen.sim.device.runtime import SessionRuntime
from gemmgen_runtime.driver.accelerator import Accelerator


def by_onnxruntime(operator, inputs, out_type, **attributes):
    """One node's NCHW result, as NHWC."""
    make, type_of = onnx.helper.make_tensor_value_info, onnx.helper.np_dtype_to_tensor_dtype
    graph = onnx.helper.make_graph(
        [onnx.helper.make_node(operator, list(inputs), ["y"], **attributes)],
        "one",
        [make(name, type_of(value.dtype), None) for name, value in inputs.items()],
        [make("y", type_of(np.dtype(out_type)), None)],
    )
    model = onnx.helper.make_model_gen_version(
        graph, opset_imports=[onnx.helper.make_opsetid("", 17)]
    )
    [result] = expected(model, inputs)
    return result.transpose(0, 2, 3, 1)


def emulated(spec):
    """The driver on the numpy kernel, with no cycle model to wait for."""
    return Accelerator(spec.design, SessionRuntime(spec, NumpySession(spec)))


def calls_of(spec):
    engine = ["depthwise", "max", "sum", "upsample"] * bool(spec.window_lanes)
    return ["convolve", "groups", "depthwise"] * spec.convolution + engine


def check_random_call(spec, device, rng, kind):
    """Small floats are whole numbers, so that every order of their sums is exact."""
    draw, word = np.random.default_rng(rng.randrange(1 << 31)), spec.per_word(spec.a)

    def values(fmt, *shape):
        if fmt.is_float:
            return draw.integers(-4, 5, shape).astype(fmt.dtype)
        return random_values(fmt, shape, draw)

    taps, stride, dilation = ([rng.choice([1, 1, 2, 3]) for _ in "yx"] for _ in range(3))
    padding = [[rng.randrange(count) for _ in "ab"] for count in taps]
    size = [(t - 1) * d + rng.randint(1, 5) for t, d in zip(taps, dilation, strict=True)]
    groups, channels, m = 1, rng.randint(1, 2 * word + 1), rng.randint(1, spec.tile_m + 3)
    if kind == "groups":
        groups, channels, m = rng.randint(2, 5), *rng.choices([1, 2, 3, word], k=2)
    elif kind != "convolve":
        groups, channels, m = rng.randint(2, spec.tile_m + 9), 1, 1
    image = values(spec.a, rng.choice([1, 1, 2, 3]), *size, groups * channels)
    nchw = image.transpose(0, 3, 1, 2)
    steps = {"stride": stride, "dilation": dilation, "padding": padding}
    pads = [ends[side] for side in (0, 1) for ends in padding]
    shape = {"kernel_shape": taps, "strides": stride, "dilations": dilation, "pads": pads}

    if kind == "upsample":
        call, arguments, steps = device.upsample, [taps], {}
        given = {"roi": np.zeros(0, np.float32), "scales": np.array([1, 1, *taps], np.float32)}
        modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        sums = by_onnxruntime("Resize", {"x": nchw, **given}, image.dtype, **modes)
    elif kind == "max":
        call, arguments = device.pool, ["max", taps]
        sums = by_onnxruntime("MaxPool", {"x": nchw}, image.dtype, **shape)
    else:
        weights = values(spec.b, *taps, channels, groups * m)
        if kind == "sum":
            call, arguments, weights = device.pool, ["sum", taps], np.ones_like(weights)
        elif rng.random() < 0.5:
            call, arguments = device.convolve, [device.upload(weights, "filter", groups=groups)]
        else:
            call, arguments, steps["groups"] = device.convolve, [weights], groups
        inputs = {"x": nchw, "w": weights.transpose(3, 2, 0, 1)}
        if spec.a.is_float:
            sums = by_onnxruntime("Conv", inputs, image.dtype, group=groups, **shape)
        else:
            inputs["zero"] = steps["pad_value"] = values(spec.a, 1).reshape(())
            sums = by_onnxruntime("ConvInteger", inputs, np.int32, group=groups, **shape)
            sums = sums + inputs["zero"] * weights.sum((0, 1, 2))

    expected = sums
    if not spec.a.is_float and kind not in ("max", "upsample"):
        shift = max(int(abs(sums).max()).bit_length() - 6, 0)
        bias = draw.integers(-(1 << shift), 1 << shift, groups * m)
        middle = spec.out.min + 128
        steps |= {"bias": bias, "multiplier": 1, "shift": shift, "c_zero": middle}
        expected = np.rint((sums + bias) / (1 << shift)) + middle

    if rng.random() < 0.5:  # among other channels, and perhaps cropped
        margin = rng.choice([0, 1])
        grown = np.add(image.shape, (0, margin, margin, word + 1))
        image, given = device.upload(values(spec.a, *grown), "image"), image
        image = image[:, margin:, margin:, word:-1]
        image[...] = given
    if rng.random() < 0.5:
        around = values(spec.out, *np.add(sums.shape, (0, 0, 0, spec.per_word(spec.out) + 1)))
        whole, own = device.upload(around, "image"), np.s_[..., spec.per_word(spec.out) : -1]
        call(image, *arguments, **steps, out=whole[own])
        around[own] = expected
        found, expected = whole.numpy(), around
    else:
        found = call(image, *arguments, **steps)
    assert found.dtype == spec.out.dtype
    np.testing.assert_array_equal(found, expected, f"{kind} of {image.shape}: {steps}")
