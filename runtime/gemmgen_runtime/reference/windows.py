"""The sums of a call that walks an image."""

from __future__ import annotations

import numpy as np

from gemmgen_runtime.machine import Machine
from gemmgen_runtime.reference.arithmetic import Array
from gemmgen_runtime.windows import Axis, Windows


def unfolded(design: Machine, windows: Windows, image: Array, n: int, k: int) -> Array:
    """The A that a convolution's feeder makes of a stack of images: a row for each window."""
    terms = windows.tap_terms(design)
    count = -(-k // terms)
    rows = np.zeros((len(image), n, count, terms), image.dtype)
    padded = _with_padding(design, windows, image)
    for tap in range(count):
        rows[:, :, tap, : windows.channels] = _tap(windows, padded, n, tap)
    return rows.reshape(len(image), n, count * terms)[..., :k]


def window_sums(
    design: Machine, windows: Windows, image: Array, n: int, weights: Array | None = None
) -> Array:
    """What the window engine gives the epilogue, in `acc_dtype`. `weights` is taps × channels."""
    padded = _with_padding(design, windows, image)
    combine = np.maximum if windows.operation == "max_pool" else np.add
    total = None
    for tap in range(windows.taps):
        term = _tap(windows, padded, n, tap).astype(np.int64)
        if weights is not None:
            term *= weights[tap]
        total = term if total is None else combine(total, term, out=total)
    assert total is not None, "a window has at least one tap"
    dtype, spare = design.acc.dtype, 8 * design.acc.dtype.itemsize - design.acc.bits
    wrapped: Array = total.astype(dtype) << dtype.type(spare) >> dtype.type(spare)
    return wrapped


def _with_padding(design: Machine, windows: Windows, image: Array) -> Array:
    """The images with one more row and column, which stand for all that lies outside them."""
    items, height, width, channels = image.shape
    value = np.array(0 if design.a.is_float else windows.pad_value).astype(image.dtype)
    if design.a.bits < 8 and not design.a.is_float:
        spare = image.dtype.type(8 - design.a.bits)
        value = value << spare >> spare
    padded = np.full((items, height + 1, width + 1, channels), value, image.dtype)
    padded[:, :height, :width] = image
    return padded


def _tap(windows: Windows, padded: Array, n: int, tap: int) -> Array:
    """One tap of the first `n` windows."""

    def places(axis: Axis, index: int) -> Array:
        at = np.arange(axis.out) // axis.repeat * axis.stride - axis.pad + index * axis.dilation
        return np.where((at >= 0) & (at < axis.size), at, axis.size)

    down, across = divmod(tap, windows.x.taps)
    values = padded[:, places(windows.y, down)[:, None], places(windows.x, across)]
    return values.reshape(len(padded), windows.pixels, windows.channels)[:, :n]
