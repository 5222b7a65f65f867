"""The reference for images against onnxruntime, the emulator against it, and the cut into calls."""

from random import Random

import numpy as np
import pytest
from support.image_calls import by_onnxruntime
from support.outputs import emulate

from gemmgen import Spec
from gemmgen.sim.cases.image_draws import draw_image_spec, draw_image_trial
from gemmgen_runtime.image_split import pieces
from gemmgen_runtime.reference.windows import unfolded, window_sums
from gemmgen_runtime.windows import Axis, Windows

SPEC = Spec(
    dtype="int8", pes=2, lanes=4, tile_n=8, tile_m=16, bus_bytes=4, convolution=True, window_lanes=8
)


def draw_axis(rng, repeat=1):
    """An axis, and its padding after the last pixel."""
    axis = Axis(rng.randint(7, 12), 0, *(rng.randint(1, 3) for _ in range(3)), repeat=repeat)
    before, after = rng.randrange(axis.taps), rng.randrange(axis.taps)
    places = (before + axis.size + after - axis.span) // axis.stride + 1
    return axis._replace(out=places * repeat, pad=before), after


@pytest.mark.parametrize("seed", range(20))
def test_each_operation_equals_onnxruntime(seed):
    rng, draw = Random(seed), np.random.default_rng(seed)
    (y, below), (x, right) = draw_axis(rng), draw_axis(rng)
    channels, zero = rng.randint(1, 9), rng.randint(-128, 127)
    image = draw.integers(-128, 128, (2, y.size, x.size, channels), np.int8)
    weights = draw.integers(-128, 128, (5, channels, y.taps, x.taps), np.int8)
    shape = {
        "kernel_shape": [y.taps, x.taps],
        "strides": [y.stride, x.stride],
        "dilations": [y.dilation, x.dilation],
        "pads": [y.pad, x.pad, below, right],
    }
    nchw, windows = image.transpose(0, 3, 1, 2), Windows("convolution", y, x, channels, zero)
    n, k = windows.pixels, windows.terms(SPEC)

    def convolved(w, **more):
        inputs = {"x": nchw, "w": w, "z": np.array(zero, np.int8)}
        sums = by_onnxruntime("ConvInteger", inputs, np.int32, **shape, **more)
        return sums.reshape(2, n, -1) + zero * w.sum((1, 2, 3))

    b = np.ones((y.taps, x.taps, windows.tap_terms(SPEC), 5), np.int64)
    b[:, :, :channels] = weights.transpose(2, 3, 1, 0)
    assert np.array_equal(
        unfolded(SPEC, windows, image, n, k) @ b.reshape(k, 5), convolved(weights)
    )

    filters = weights[0][:, None]
    taps = filters.reshape(channels, -1).T
    sums = window_sums(SPEC, windows._replace(operation="depthwise"), image, n, taps)
    assert np.array_equal(sums, convolved(filters, group=channels))
    sums = window_sums(SPEC, windows._replace(operation="sum_pool"), image, n)
    assert np.array_equal(sums, convolved(np.ones_like(filters), group=channels))
    largest = window_sums(SPEC, windows._replace(operation="max_pool", pad_value=-128), image, n)
    pooled = by_onnxruntime("MaxPool", {"x": nchw}, np.int8, **shape)
    assert np.array_equal(largest, pooled.reshape(2, n, -1))


@pytest.mark.parametrize("seed", range(15))
def test_the_emulator_reads_what_a_case_lays_out(seed):
    rng = Random(seed)
    spec = draw_image_spec(rng)
    for _ in range(6):
        case = draw_image_trial(spec, rng).case(spec)
        case.verify(emulate(case))


@pytest.mark.parametrize("seed", range(30))
def test_the_pieces_are_legal_calls_that_make_the_whole(seed):
    rng, draw = Random(seed), np.random.default_rng(seed)
    spec, m, batch = SPEC.replace(units=rng.randint(1, 4)), rng.randint(1, 60), rng.randint(1, 2)
    (y, _), (x, _) = draw_axis(rng, rng.randint(1, 3)), draw_axis(rng)
    windows = Windows("sum_pool", y, x._replace(size=rng.choice([x.size, 500])), m, 7)
    image = draw.integers(-128, 128, (batch, y.size, windows.x.size, m), np.int8)
    result = np.zeros((batch, y.out, x.out, m), np.int32)
    for piece in pieces(spec, windows, batch, m):
        assert piece.windows.is_one_call(spec) and piece.columns.start % spec.window_grain == 0
        read = range(piece.first_row, piece.first_row + piece.windows.y.size)
        part = image[np.ix_(piece.items, read, range(windows.x.size), piece.columns)]
        sums = window_sums(spec, piece.windows, part, piece.windows.pixels)
        at = np.ix_(piece.items, piece.rows, range(x.out), piece.columns)
        result[at] += sums.reshape(result[at].shape)
    assert np.array_equal(
        result.reshape(batch, -1, m), window_sums(spec, windows, image, y.out * x.out)
    )
