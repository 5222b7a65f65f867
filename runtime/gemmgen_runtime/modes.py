"""The block format `gguf`, in which a byte beside each scale says how to read the nibbles.

    bit 7 set    Each pair of nibbles is an int8, low nibble first. The even element is that low
                 nibble, and the odd one is 16 times the signed high nibble.
    bit 7 clear  Each nibble is an int4, or a uint4 if bit 0 is set.

The bits that are left, from bit 6 down, continue the mantissa of the float16 scale. With a mode of
0, a block is one of `q4_0`. The modes lie where another format has its zero points.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from numpy.typing import NDArray

SIGNED, UNSIGNED, PAIRS = 0x00, 0x01, 0x80
#: Every scale is below this, as a float16 is.
SCALE_LIMIT = 2.0**16
_LEAST_NORMAL = 2.0**-14


def levels(nibbles: NDArray[Any], modes: NDArray[Any], block: int) -> NDArray[np.int8]:
    """The integers that ... × K nibbles stand for, with a mode for each `block` of them."""
    k = nibbles.shape[-1]
    modes, unsigned = modes.repeat(block, -1)[..., :k], nibbles.astype(np.int8)
    high = unsigned << 4
    paired = np.where(np.arange(k) % 2, high, unsigned)
    return np.where(modes & PAIRS, paired, np.where(modes & UNSIGNED, unsigned, high >> 4))


def full_scales(scales: NDArray[Any], modes: NDArray[Any]) -> NDArray[np.float64]:
    """The float16 scales with the rest of their mantissas."""
    tail = modes & np.where(modes & PAIRS, 0x7F, 0x7E)
    exponent = np.maximum(scales.view(np.uint16) >> 10 & 0x1F, 1).astype(np.int32)
    with np.errstate(invalid="ignore"):
        wide = scales.astype(np.float64)
        wide += np.copysign(np.ldexp(tail.astype(np.float64), exponent - 32), wide)
    return np.where(np.isinf(wide) & (tail != 0), np.nan, wide)


def split_scales(scales: NDArray[Any], mode: int) -> tuple[NDArray[np.float16], NDArray[np.uint8]]:
    """The stored scales and modes for scales that they hold exactly."""
    sizes = np.abs(scales).astype(np.float32)
    normal = (sizes.view(np.int32) >> 6) - ((127 - 15) << 17)
    subnormal = np.ldexp(np.minimum(sizes, _LEAST_NORMAL), 14 + 17).astype(np.int32)
    bits = np.where(sizes < _LEAST_NORMAL, subnormal, normal)
    heads = (bits >> 7 | np.signbit(scales) * 0x8000).astype(np.uint16)
    return heads.view(np.float16), (bits & 0x7F | mode).astype(np.uint8)
