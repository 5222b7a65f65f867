"""What the elements and scales of each block format mean, and how floats become them."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray


class Minifloat(NamedTuple):
    """A float of eight bits or fewer with no infinity, held as its bit pattern in a uint8."""

    exp_bits: int
    man_bits: int
    #: The pattern of the largest number. Any above it is NaN.
    largest: int

    @property
    def values(self) -> NDArray[np.float64]:
        """The value of each pattern."""
        patterns = np.arange(1 << self.exp_bits + self.man_bits)
        exponent, mantissa = np.divmod(patterns, 1 << self.man_bits)
        significand = mantissa + np.where(exponent > 0, 1 << self.man_bits, 0)
        size = significand * np.exp2(np.maximum(exponent, 1) - 1 + self._least_exponent)
        size = np.where(patterns > self.largest, np.nan, size / (1 << self.man_bits))
        return np.concatenate([size, -size])

    @property
    def _least_exponent(self) -> int:
        return 2 - (1 << self.exp_bits - 1)

    def encode(self, values: NDArray[Any]) -> NDArray[np.uint8]:
        """Finite values, rounded to nearest even and saturated."""
        size = np.abs(values)
        exponent = np.frexp(np.maximum(size, 2.0**self._least_exponent))[1] - 1
        steps = np.rint(np.ldexp(size, self.man_bits - exponent))
        patterns = steps + ((exponent - self._least_exponent) << self.man_bits)
        sign = np.signbit(values).astype(np.uint8) << self.exp_bits + self.man_bits
        return np.asarray(np.minimum(patterns, self.largest).astype(np.uint8) | sign)


E2M1 = Minifloat(2, 1, 0x7)
E4M3 = Minifloat(4, 3, 0x7E)
#: An E8M0 scale is 2 ** (byte - 127), and 0xFF is NaN.
E8M0_VALUES = np.append(np.exp2(np.arange(-127.0, 128)), np.nan)


class Encoding(NamedTuple):
    """What the elements and scales of a block format stand for."""

    block: int
    #: A small float, or the range of an integer.
    element: Minifloat | range
    #: "e8m0" and "e4m3" are held as bit patterns; the others are numpy's types.
    scale: str
    #: The format's own rule for choosing each block's scale, and its elements.
    rule: Callable[[Encoding, NDArray[Any]], Any]
    #: The value of an integer element 1.
    unit: float = 1.0
    has_zeros: bool = False
    has_tensor_scale: bool = False
    #: Whether the zero points are modes, which modes.py gives their meaning.
    has_modes: bool = False

    def element_values(self, elements: NDArray[Any]) -> NDArray[np.float64]:
        if isinstance(self.element, range):
            return np.asarray(elements * self.unit, np.float64)
        return np.asarray(self.element.values[elements])

    def scale_values(self, scales: NDArray[Any]) -> NDArray[np.float64]:
        tables = {"e8m0": E8M0_VALUES, "e4m3": E4M3.values}
        return np.asarray(tables[self.scale][scales] if self.scale in tables else scales, float)

    def encode_elements(self, values: NDArray[Any]) -> NDArray[Any]:
        """The nearest elements, ties to even."""
        if isinstance(self.element, Minifloat):
            return self.element.encode(values)
        nearest = np.clip(np.rint(values / self.unit), self.element[0], self.element[-1])
        return np.asarray(nearest.astype(np.uint8 if self.has_zeros else np.int8))

    def encode_scales(self, values: NDArray[Any]) -> NDArray[Any]:
        """A scale near each value, and NaN for NaN."""
        if self.scale == "e8m0":
            exponents = np.where(values > 0, np.frexp(values)[1] + 126, 0).clip(0, 254)
            return np.where(np.isnan(values), 0xFF, exponents).astype(np.uint8)
        if self.scale == "e4m3":
            patterns = E4M3.encode(np.abs(np.nan_to_num(values)))
            return np.where(np.isnan(values), 0x7F, patterns).astype(np.uint8)
        return values.astype(self.scale)


def quantize_blocks(
    encoding: Encoding, blocks: NDArray[np.float64]
) -> tuple[NDArray[Any], NDArray[Any], NDArray[Any], float]:
    """Elements, scales and zero points for a row of `blocks` each, and the tensor's scale."""
    finite = np.asarray(np.isfinite(blocks).all(1))
    blocks = np.where(finite[:, None], blocks, 0)
    tensor = _tensor_scale(blocks) if encoding.has_tensor_scale else 1.0
    blocks /= tensor
    with np.errstate(all="ignore"):
        elements, scales, zeros = encoding.rule(encoding, blocks)
        zeros = np.broadcast_to(zeros, scales.shape).astype(np.uint8)
        _keep_exact_blocks(encoding, blocks, elements, scales, zeros)
    scales[~finite] = encoding.encode_scales(np.array(np.nan))
    return elements, scales, zeros, tensor


def _extreme(blocks: NDArray[Any]) -> NDArray[Any]:
    """Each block's value of the largest size, with its sign."""
    return np.asarray(blocks[np.arange(len(blocks)), np.abs(blocks).argmax(1)])


def _divided(blocks: NDArray[Any], scales: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(blocks / np.where(scales == 0, np.inf, scales)[:, None])


def _mx_rule(encoding: Encoding, blocks: NDArray[Any]) -> Any:
    """The scale is the power of two that gives the largest value the elements' top exponent."""
    top = encoding.element_values(encoding.encode_elements(np.array(1e9)))
    scales = encoding.encode_scales(np.abs(_extreme(blocks)) / 2 ** np.floor(np.log2(top)))
    return encoding.encode_elements(_divided(blocks, E8M0_VALUES[scales])), scales, 0


def _nvfp4_rule(encoding: Encoding, blocks: NDArray[Any]) -> Any:
    scales = encoding.encode_scales(np.abs(_extreme(blocks)) / 6)
    return encoding.encode_elements(_divided(blocks, encoding.scale_values(scales))), scales, 0


def _tensor_scale(blocks: NDArray[Any]) -> float:
    """A power of two that brings the largest block's scale near the top of E4M3."""
    largest = float(np.abs(blocks).max(initial=0))
    if largest == 0 or 4 * 448 <= largest <= 6 * 448:
        return 1.0
    return float(np.exp2(np.clip(np.ceil(np.log2(largest / (4 * 448))), -126, 127)))


def _times_inverse(blocks: NDArray[Any], scales: NDArray[Any]) -> NDArray[Any]:
    """GGUF's quantisers multiply by a float32 reciprocal, which rounds unlike a division."""
    inverse = np.float32(1) / scales
    return np.asarray(blocks * np.where(np.isfinite(inverse), inverse, np.float32(0))[:, None])


def _q4_0_rule(encoding: Encoding, blocks: NDArray[Any]) -> Any:
    blocks = blocks.astype(np.float32)
    scales = _extreme(blocks) / np.float32(-8)
    levels = np.trunc(_times_inverse(blocks, scales) + np.float32(8.5))
    return encoding.encode_elements(levels - 8), encoding.encode_scales(scales), 0


def _int8_rule(encoding: Encoding, blocks: NDArray[Any]) -> Any:
    blocks = blocks.astype(np.float32)
    scales = np.abs(_extreme(blocks)) / np.float32(127)
    levels = _times_inverse(blocks, scales).astype(np.float64)
    nearest = np.trunc(levels + np.copysign(0.5, levels))  # ties go away from zero
    return encoding.encode_elements(nearest), encoding.encode_scales(scales), 0


def _zero_point_rule(encoding: Encoding, blocks: NDArray[Any]) -> Any:
    """The sixteen levels span the block's values and 0."""
    low, high = blocks.min(1, initial=0), blocks.max(1, initial=0)
    scales = encoding.encode_scales((high - low) / 15)
    zeros = encoding.encode_elements(_divided(-low[:, None], scales))
    return encoding.encode_elements(_divided(blocks, scales) + zeros), scales, zeros[:, 0]


def _keep_exact_blocks(
    encoding: Encoding,
    blocks: NDArray[Any],
    elements: NDArray[Any],
    scales: NDArray[Any],
    zeros: NDArray[Any],
) -> None:
    """Where the rule rounded a block that some other scale holds exactly, takes that scale."""

    def exact(rows: Any, elements: Any, scales: Any, zeros: Any) -> NDArray[np.bool_]:
        levels = encoding.element_values(elements) - zeros[:, None]
        return np.asarray((levels * encoding.scale_values(scales)[:, None] == blocks[rows]).all(1))

    element = encoding.element
    if isinstance(element, range):
        least = -element[-1] if encoding.has_zeros else element[0]
        levels = encoding.element_values(np.arange(least, element[-1] + 1))
    else:
        levels = element.values[np.isfinite(element.values)]
    levels = levels[levels != 0]
    extreme = _extreme(blocks)
    # Values that are levels times one scale have a large common divisor. Measured data has none.
    ratio = np.abs(levels).max() / np.abs(levels).min()
    probes = np.stack([extreme, blocks[:, 0], blocks.sum(1)])
    whole = np.ldexp(probes, 50 - np.frexp(extreme)[1]).astype(np.int64)
    rows = np.flatnonzero(np.abs(whole[0]) <= np.gcd.reduce(whole) * ratio)
    rows = rows[~exact(rows, elements[rows], scales[rows], zeros[rows])]

    for level in sorted(levels, key=abs, reverse=True):
        if not rows.size:
            break
        wanted = extreme[rows] / level
        scale = encoding.encode_scales(wanted)
        fits = encoding.scale_values(scale) == wanted
        tried, scale = rows[fits], scale[fits]
        scaled = blocks[tried] / wanted[fits, None]
        zero = np.zeros(len(tried), np.uint8)
        if encoding.has_zeros:
            zero = encoding.encode_elements(-scaled.min(1, initial=0))
            scaled += zero[:, None]
        found = encoding.encode_elements(scaled)
        good = exact(tried, found, scale, zero)
        kept = tried[good]
        elements[kept], scales[kept], zeros[kept] = found[good], scale[good], zero[good]
        rows = np.setdiff1d(rows, kept, assume_unique=True)


_INT8 = range(-128, 128)

#: By the name of the format.
ENCODINGS = {
    "mxfp4": Encoding(32, E2M1, "e8m0", _mx_rule),
    "mxfp8": Encoding(32, E4M3, "e8m0", _mx_rule),
    "mxint8": Encoding(32, _INT8, "e8m0", _mx_rule, unit=2.0**-6),
    "nvfp4": Encoding(16, E2M1, "e4m3", _nvfp4_rule, has_tensor_scale=True),
    "q4_0": Encoding(32, range(-8, 8), "float16", _q4_0_rule),
    "q8_0": Encoding(32, _INT8, "float16", _int8_rule),
    "nbits4": Encoding(32, range(16), "float32", _zero_point_rule, has_zeros=True),
    "nbits8": Encoding(32, _INT8, "float32", _int8_rule),
    "gguf": Encoding(32, range(16), "float16", _q4_0_rule, has_zeros=True, has_modes=True),
}
