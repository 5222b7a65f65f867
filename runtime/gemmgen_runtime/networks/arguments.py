"""A device layer's weights and options, in the types of a design. Nothing here calls the driver."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gemmgen_runtime.machine import Machine
from gemmgen_runtime.models.errors import Unsupported
from gemmgen_runtime.models.geometry import Convolution
from gemmgen_runtime.models.weights import Array
from gemmgen_runtime.scales import SCALE_LIMIT, multiplier_and_shift

from .folding import folded_filter
from .parts import LEVELS, DeviceLayer

#: The weight of a product that only moves channels. A large one makes an addend finer.
_UNIT = 127
#: What may be lost before the last rounding, in steps of the result, if that is to be one step off.
_SPARE_STEPS = 0.5


class Arguments(NamedTuple):
    #: Height x width x inputs x outputs, or a matrix for a plain product. None in pooling.
    weights: Array | None
    #: The driver's epilogue options, but for the residual itself.
    options: dict[str, Any]


class _Sums(NamedTuple):
    """The result is `(x @ weights + bias) * scale`, where x is the input less its zero point."""

    #: A row for each term. Each column is an output channel.
    weights: Array
    bias: Array
    scale: Array


def arguments_of(design: Machine, layer: DeviceLayer) -> Arguments:
    """Raises `Unsupported` where the model's values are beyond the design."""
    least, weights, options = design.a.min, None, dict[str, Any]()
    if "requantize" in layer.steps:
        sums = _within_accumulator(design, layer, _sums(layer))
        if not ((sums.scale >= 0) & (sums.scale < SCALE_LIMIT)).all():
            raise Unsupported("its scales are beyond the requantize step")
        options["bias"] = _offset(design, layer, sums).astype(design.acc.dtype)
        options["multiplier"], options["shift"] = multiplier_and_shift(sums.scale)
        options["c_zero"] = layer.zero + least
        if layer.product or layer.picks:
            weights = _arranged(layer, sums.weights.astype(design.b.dtype))
    if layer.table is not None:
        options["table"] = np.roll(layer.table + least, least).astype(design.out.dtype)
    if added := layer.residual:
        for name, part in (("term", added.term), ("residual", added.own)):
            options[f"{name}_zero"] = part.zero + least
            options[f"{name}_scale"] = part.scale / added.total.scale
        options["sum_zero"] = added.total.zero + least
    return Arguments(weights, options | ({"relu": True} if layer.relu else {}))


def _sums(layer: DeviceLayer) -> _Sums:
    m, product = layer.output.channels, layer.product
    gain, bias = np.full(m, layer.gain), np.zeros(m)
    if layer.picks:
        weights = np.zeros((layer.source.channels, m), np.int16)
        weights[layer.picks, range(m)] = _UNIT
        return _Sums(weights, bias if layer.addend is None else layer.addend * _UNIT, gain / _UNIT)
    if product is None:
        terms = layer.sizes[1] if layer.rounds else 1
        return _Sums(np.ones((terms, m), np.int16), bias, gain)

    def by_channel(values: Array) -> Array:
        shape = product.geometry.stack, product.geometry.m
        return np.broadcast_to(values, (*shape[0], 1, shape[1])).astype(np.float64).reshape(m)

    b, stored = product.operand("b"), product.bias()
    centred = b.values.astype(np.int32) - b.zero.astype(np.int32)
    weights = np.moveaxis(centred, -2, 0).reshape(-1, m)
    scale = by_channel(b.scale) * product.alpha
    if stored is not None:
        a_scale = np.asarray(product.constant(product.layer.a.scale)).item()
        with np.errstate(all="ignore"):
            bias = by_channel(stored) / (1 if product.layer.bias_in_sums else a_scale * scale)
    return _Sums(weights, bias, gain * scale)


def _offset(design: Machine, layer: DeviceLayer, sums: _Sums) -> Array:
    """The kernel's bias, which takes the input's zero point off too."""
    totals = sums.weights.sum(0, np.int64)
    return np.asarray(np.rint(sums.bias) - (layer.input_zero + design.a.min) * totals)


def _within_accumulator(design: Machine, layer: DeviceLayer, sums: _Sums) -> _Sums:
    """With smaller weights where the bias leaves no room for the sums.

    A filter that is nearly zero has a tiny scale, so its bias fills all of int32. The driver
    records a call only if the types alone show that no sum wraps.
    """
    room = design.acc.max - layer.sizes[1] * max(map(abs, design.term_range))
    sizes = np.abs(_offset(design, layer, sums))
    if room <= 0 or not np.isfinite(sizes).all():
        raise Unsupported(f"its sums may not fit the design's {design.acc_dtype}")
    lost = np.zeros(1)
    if (sizes > room).any():
        factor = np.where(sizes > room, room / 2 / sizes.clip(1), 1)
        exact = sums.weights * factor
        sums = _Sums(np.rint(exact).astype(np.int32), sums.bias * factor, sums.scale / factor)
        lost = LEVELS[-1] * np.abs(sums.weights - exact).sum(0)
    lost = (lost + np.abs(sums.bias - np.rint(sums.bias))) * sums.scale
    if (lost > _SPARE_STEPS).any() or (np.abs(_offset(design, layer, sums)) > room).any():
        raise Unsupported(f"its bias does not suit the design's {design.acc_dtype}")
    return sums


def _arranged(layer: DeviceLayer, weights: Array) -> Array:
    """The terms of a convolution are tap by tap, and those after Flatten channel by channel."""
    windows, product, m = layer.windows, layer.product, weights.shape[1]
    if product and isinstance(product.geometry, Convolution):
        taps = (1, *product.shape_of(product.layer.b.data)[2:])[-2:]
        weights = weights.reshape(*taps, -1, m)
    elif windows:
        weights = weights.reshape(-1, windows.y.taps, windows.x.taps, m).transpose(1, 2, 0, 3)
    if layer.fold:
        weights = folded_filter(weights, layer.fold, layer.source.channels)
    return weights if windows else weights.reshape(-1, m)
