"""Space to depth, for a first layer with few channels.

The kernel reads a whole bus word for each tap, however few channels it has. So the host, which must
put the channels last anyway, lays a patch of pixels side by side as the channels of one pixel.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from gemmgen_runtime.intmath import ceil_div, round_up
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.models.weights import Array
from gemmgen_runtime.windows import Axis, Windows

from .parts import DeviceLayer, Fold, Image, Tensor

#: A fold must leave at most this share of the layer's terms.
_WORTHWHILE = 0.75
#: Patches that overlap may make the image this many times larger, which the host has to send.
_MOST_GROWTH = 3


def folded(design: Machine, layer: DeviceLayer) -> DeviceLayer:
    """The layer on a folded image of its own, if that pays."""
    windows = layer.windows
    if not (windows and windows.on_array and layer.groups == 1):
        return layer
    if not (form := _best_fold(design, windows, layer.input_zero)):
        return layer
    rest, fold = form
    source = Image((layer.source.shape[0], rest.y.size, rest.x.size, rest.channels))
    return replace(layer, source=source, windows=rest if rest.taps > 1 else None, fold=fold)


def folds_to_a_product(design: Machine, windows: Windows) -> bool:
    """Whether the fold leaves the kernel no windows to walk."""
    form = _best_fold(design, windows, 0)
    return form is not None and form[0].taps == 1


def _best_fold(design: Machine, windows: Windows, zero: int) -> tuple[Windows, Fold] | None:
    """With the windows over the folded image."""
    if windows.y.dilation * windows.x.dilation > 1:
        return None
    forms, word = [], design.per_word(design.a)
    for (patch_y, y), (patch_x, x) in product(_cuts(windows.y), _cuts(windows.x)):
        channels = round_up(windows.channels * patch_y.taps * patch_x.taps, word)
        rest = Windows("convolution", y, x, channels)
        forms.append((rest, Fold(patch_y, patch_x, zero)))
    room = max(_MOST_GROWTH * _size(windows), _size(forms[0][0]))
    rest, fold = min(
        (form for form in forms if _size(form[0]) <= room),
        key=lambda form: (form[0].terms(design), _size(form[0])),
    )
    if rest.terms(design) > _WORTHWHILE * windows.terms(design) or rest.past_limits(design):
        return None
    return rest, fold


def _cuts(axis: Axis) -> list[tuple[Axis, Axis]]:
    """The patches and the windows over them, for patches of one stride and of one whole window."""
    cuts = []
    for patch in (min(axis.stride, axis.taps), axis.taps):
        taps = ceil_div(axis.taps, patch)
        count = axis.out + taps - 1
        cuts.append((axis._replace(out=count, taps=patch), Axis(count, axis.out, taps)))
    return cuts


def _size(windows: Windows) -> int:
    return windows.y.size * windows.x.size * windows.channels


def folded_filter(weights: Array, fold: Fold, channels: int) -> Array:
    """From height x width x inputs x outputs, to the same for `channels` folded inputs."""
    (height, width, _, m), down, across = weights.shape, fold.y.taps, fold.x.taps
    weights = np.pad(weights, [(0, -height % down), (0, -width % across), (0, 0), (0, 0)])
    rows, columns = ceil_div(height, down), ceil_div(width, across)
    patches = weights.reshape(rows, down, columns, across, -1, m).transpose(0, 2, 4, 1, 3, 5)
    flat = patches.reshape(rows, columns, -1, m)
    return np.pad(flat, [(0, 0), (0, 0), (0, channels - flat.shape[2]), (0, 0)])


class Folder:
    """Folds one input again and again, into the same array of the design's type."""

    def __init__(self, tensor: Tensor, fold: Fold, dtype: np.dtype[Any]) -> None:
        y, x = fold.y, fold.x
        sizes = [max((a.out - 1) * a.stride + a.taps, a.pad + a.size) for a in (y, x)]
        padded = np.full((*tensor.shape[:2], *sizes), fold.zero + np.iinfo(dtype).min, dtype)
        self._inside = padded[..., y.pad : y.pad + y.size, x.pad : x.pad + x.size]
        self._image = np.zeros(tensor.image.shape, dtype)
        places = product(range(tensor.shape[1]), range(y.taps), range(x.taps))
        # numpy copies a plane at a time far faster than a patch at a time.
        self._planes = [
            (
                self._image[..., at],
                padded[:, c, dy :: y.stride, dx :: x.stride][:, : y.out, : x.out],
            )
            for at, (c, dy, dx) in enumerate(places)
        ]

    def __call__(self, values: Array) -> Array:
        self._inside[...] = values.reshape(self._inside.shape)
        for target, plane in self._planes:
            target[...] = plane
        return self._image
