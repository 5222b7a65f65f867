"""A product with GGUF weights, as a longer one in the formats `nbits8` and `gguf`.

- Four-bit weights go as they are.
- A wider weight is a pair of nibbles, so A has each element twice.
- An offset meets the sum of A's block. After the weights, each span of offsets has two blocks of
  pairs: one meets the top nine bits of its sums, and the other the next nine. Nine bits are x + 2y
  for two int8, so B has each offset and then its double.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from gemmgen_runtime import modes
from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.gguf_blocks import GgufBlocks
from gemmgen_runtime.gguf_types import GGUF_TYPES, GgufType

if TYPE_CHECKING:
    from numpy.typing import NDArray

#: The sums of A's blocks are rounded to two digits of this many bits, within each span.
_DIGIT_BITS = 9
_LEAST_NORMAL_EXPONENT = -126


def weight_terms(weights: Blocks) -> Blocks:
    """B as the kernel takes it, from weights in one of `GGUF_TYPES`."""
    kind, k = GGUF_TYPES[weights.format], weights.elements.shape[-1]
    if not (np.abs(weights.scales).astype(np.float32) < modes.SCALE_LIMIT).all():
        raise ValueError(
            f"b has a {weights.format} scale of {np.abs(weights.scales).max():g}, but the kernel "
            f"takes those below {modes.SCALE_LIMIT:g}; the weights are probably damaged"
        )
    if kind.is_wide:
        parts = [_pairs(weights.elements, weights.planes(16)["scales"])]
    else:
        mode = modes.UNSIGNED if kind.offset_span else modes.SIGNED
        scales = modes.split_scales(weights.planes(32)["scales"], mode)
        parts = [(weights.elements.view(np.uint8) & 0xF, *scales)]
    if kind.offset_span:
        assert isinstance(weights, GgufBlocks)
        assert weights.offsets is not None and weights.offset_scales is not None
        offsets = _by_span(weights.offsets, kind, k)
        both = _in_places(offsets, 2 * offsets)
        parts.append(_pairs(_joined(both, both), weights.offset_scales.repeat(2, -1)))
    elements, heads, tails = (np.concatenate(field, -1) for field in zip(*parts))
    return Blocks("gguf", elements, heads, tails, transposed=weights.transposed)


def activation_terms(a: Blocks, kind: GgufType) -> Blocks:
    """A as the kernel takes it beside weights of this type."""
    a, k = _in_whole_blocks(a), a.elements.shape[-1]
    if kind.is_wide:
        elements, scales = a.elements.repeat(2, -1), a.planes(16)["scales"]
    else:
        elements, scales = a.elements, a.planes(32)["scales"]
    if kind.offset_span:
        digits, units = _digits_of_sums(a, kind, k)
        elements = np.concatenate([elements, digits.repeat(2, -1)], -1)
        scales = np.concatenate([scales, units], -1)
    return Blocks(a.format, elements, scales)


def weights_of(terms: NDArray[np.float64], kind: GgufType, k: int) -> NDArray[np.float64]:
    """The ... × K weights that the values of `weight_terms` stand for."""
    values = terms[..., :k] if not kind.is_wide else _unpaired(terms[..., : 2 * k])
    if not kind.offset_span:
        return values
    pairs = _unpaired(terms[..., k * (1 + kind.is_wide) :])
    offsets = pairs.reshape(*pairs.shape[:-1], k // kind.offset_span, 32)
    offsets = offsets[..., : kind.offset_span // 16 : 2].reshape(*pairs.shape[:-1], k // 32)
    return values + offsets.repeat(32, -1)


def _in_whole_blocks(a: Blocks) -> Blocks:
    """With one scale for each 32. The device repeats it for each group of `k_width`."""
    if a.block >= 32:
        return a
    groups = 32 // a.block
    scales = a.scales[..., ::groups]
    if not np.array_equal(scales.repeat(groups, -1), a.scales, equal_nan=True):
        raise ValueError(
            "a has several scales within 32 elements, but GGUF weights need one; slice K from a "
            "multiple of 32, or give a as floats"
        )
    return Blocks(a.format, a.elements, scales)


def _unpaired(values: NDArray[np.float64]) -> NDArray[np.float64]:
    return values[..., 0::2] + values[..., 1::2]


def _pairs(integers: NDArray[Any], scales: NDArray[Any]) -> tuple[NDArray[Any], ...]:
    """The nibbles, scales and modes of int8 with a scale for each 16."""
    data = integers.view(np.uint8)
    nibbles = np.stack([data & 0xF, data >> 4], -1).reshape(*data.shape[:-1], 2 * data.shape[-1])
    return (nibbles, *modes.split_scales(scales, modes.PAIRS))


def _by_span(per_block: NDArray[Any], kind: GgufType, k: int) -> NDArray[Any]:
    return per_block.reshape(*per_block.shape[:-1], k // kind.offset_span, kind.offset_span // 32)


def _in_places(even: NDArray[Any], odd: NDArray[Any]) -> NDArray[np.int8]:
    """Sixteen int8 for each span: two for each of its blocks, and then zeros."""
    places, used = np.zeros((*even.shape[:-1], 16), np.int8), 2 * even.shape[-1]
    places[..., 0:used:2], places[..., 1:used:2] = even, odd
    return places


def _joined(high: NDArray[Any], low: NDArray[Any]) -> NDArray[Any]:
    """Span after span along one axis, each with its part of `high` before its part of `low`."""
    *lines, spans, count = high.shape
    return np.concatenate([high, low], -1).reshape(*lines, 2 * spans * count)


def _digits_of_sums(a: Blocks, kind: GgufType, k: int) -> tuple[NDArray[Any], NDArray[Any]]:
    """The int8 that meet the offsets, and a float32 scale for each 16."""
    scales = a.planes(32)["scales"].astype(np.float64)
    scales[~np.isfinite(scales)] = 0  # such a block spoils its row of C through the weights
    sums = _by_span(a.elements.reshape(*scales.shape, 32).sum(-1) * scales, kind, k)
    top = np.frexp(np.abs(sums).max(-1, keepdims=True))[1]
    unit = np.ldexp(1.0, np.maximum(top + 1 - 2 * _DIGIT_BITS, _LEAST_NORMAL_EXPONENT))
    whole = np.trunc(sums / unit + np.copysign(0.5, sums)).astype(np.int32)
    high = whole + (1 << _DIGIT_BITS - 1) >> _DIGIT_BITS

    def places(digits: NDArray[Any]) -> NDArray[np.int8]:
        halves = np.minimum(digits >> 1, 127)
        return _in_places(digits - 2 * halves, halves)

    units = _joined(unit * (1 << _DIGIT_BITS), unit).astype(np.float32)
    return _joined(places(high), places(whole - (high << _DIGIT_BITS))), units
