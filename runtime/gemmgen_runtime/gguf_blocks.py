"""Weights from the bytes of a GGUF tensor, with the values that the file holds."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gemmgen_runtime.block_encodings import E8M0_VALUES
from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.gguf_types import GGUF_TYPES, GgufType

if TYPE_CHECKING:
    from numpy.typing import NDArray

    Bytes = NDArray[np.uint8]

#: MXFP4 is read too, for the designs that have that format.
_READ = {**GGUF_TYPES, "mxfp4": GgufType(39, 32, 17, False)}


@dataclass(frozen=True, eq=False)
class GgufBlocks(Blocks):
    """Weights of a GGUF type that is no format of a kernel: int8 elements under float32 scales.

    Each 32 weights may have an offset, which is one of `offsets` times one of `offset_scales`.
    """

    offsets: NDArray[np.uint8] | None = None
    offset_scales: NDArray[np.float32] | None = None

    def __post_init__(self) -> None:
        """`read_tensor` has made the arrays to fit each other."""

    def rearranged(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> Blocks:
        changed = super().rearranged(change)
        if self.offsets is None or self.offset_scales is None:
            return changed
        assert isinstance(changed, GgufBlocks)
        return replace(
            changed, offsets=change(self.offsets), offset_scales=change(self.offset_scales)
        )

    def dequantize(self) -> NDArray[np.float64]:
        values = self.elements * self.scales.astype(np.float64).repeat(self.block, -1)
        if self.offsets is not None and self.offset_scales is not None:
            units = self.offset_scales.repeat(GGUF_TYPES[self.format].offset_span // 32, -1)
            values += (self.offsets * units).repeat(32, -1)
        return np.asarray(values.swapaxes(-1, -2) if self.transposed else values)


def read_tensor(tensor: Any, format: str | None) -> Blocks:
    """As `Blocks.from_gguf`."""
    format = format and format.lower()
    if hasattr(tensor, "tensor_type"):
        what, data, own = f"tensor {tensor.name}", tensor.data, tensor.tensor_type.name.lower()
        if format not in (None, own):
            raise ValueError(f"format is {format!r}, but {what} is in {own}")
        format = own
    elif format is None:
        raise ValueError("bytes do not say their type; pass the GGUFReader's tensor itself")
    else:
        what, data = "the data", tensor
    if format not in _READ:
        raise ValueError(f"{what} is in {format}, but it must be in one of {', '.join(_READ)}")
    data, size = np.asarray(data), _READ[format].size
    if data.dtype != np.uint8 or data.ndim < 2 or data.shape[-1] % size:
        raise ValueError(
            f"{what} is {data.dtype} of shape {data.shape}, but {format} needs rows of "
            f"uint8, each a multiple of {size} bytes long"
        )
    *lines, length = data.shape
    with np.errstate(invalid="ignore"):
        fields = _DECODERS[format](data.reshape(-1, size))
    elements, scales, *offsets = (
        field.reshape(*lines, length // size * field.shape[1]) for field in fields
    )
    floats = (E8M0_VALUES[scales] if format == "mxfp4" else scales, *offsets[1:])
    if not all(np.isfinite(values).all() for values in floats):
        raise ValueError(f"{what} has scales that are not finite; it is damaged or not {format}")
    if format in ("q4_0", "q8_0"):
        return Blocks(format, elements.view(np.int8), scales.astype(np.float16))
    if format == "mxfp4":
        return Blocks(format, elements, scales)
    block = fields[0].shape[1] // fields[1].shape[1]
    return GgufBlocks(format, elements.view(np.int8), scales, None, block, 1.0, False, *offsets)


# Each decoder takes a row of bytes for each block. It gives rows of elements and of scales, and
# then of offsets and their scales if the type has them. Negative elements wrap around in uint8.


def _half(blocks: Bytes, at: int) -> NDArray[np.float32]:
    return blocks[:, at : at + 2].copy().view("<f2").astype(np.float32)


def _fields(data: Bytes, run: int, bits: int) -> NDArray[Any]:
    """The lowest `bits` of a run of bytes, then their next `bits` and so on, run after run."""
    runs = data.reshape(len(data), data.shape[1] // run, 1, run)
    fields = runs >> np.arange(0, 8, bits, dtype=np.uint8)[:, None] & (1 << bits) - 1
    return np.asarray(fields.reshape(len(data), data.shape[1] * 8 // bits), np.uint8)


def _five_bits(data: Bytes) -> Bytes:
    return np.asarray(_fields(data[:, 4:], 16, 4) | _fields(data[:, :4], 1, 1) << 4)


def _with_offset(blocks: Bytes, elements: Bytes) -> tuple[NDArray[Any], ...]:
    return elements, _half(blocks, 0), np.ones((len(blocks), 1), np.uint8), _half(blocks, 2)


def _with_minimums(blocks: Bytes, elements: Bytes) -> tuple[NDArray[Any], ...]:
    """Twelve bytes hold eight scales and eight minimums, of six bits each."""
    first, second, rest = blocks[:, 4:8], blocks[:, 8:12], blocks[:, 12:16]
    factors = np.concatenate([first & 0x3F, rest & 0xF | first >> 6 << 4], 1)
    minimums = np.concatenate([second & 0x3F, rest >> 4 | second >> 6 << 4], 1)
    return elements, _half(blocks, 0) * factors, minimums, -_half(blocks, 2)


def _q6_k(blocks: Bytes) -> tuple[NDArray[Any], ...]:
    elements = _fields(blocks[:, :128], 64, 4) | _fields(blocks[:, 128:192], 32, 2) << 4
    return elements - 32, _half(blocks, 208) * blocks[:, 192:208].view(np.int8)


_DECODERS: dict[str, Callable[[Bytes], tuple[NDArray[Any], ...]]] = {
    "q4_0": lambda b: (_fields(b[:, 2:], 16, 4) - 8, _half(b, 0)),
    "q4_1": lambda b: _with_offset(b, _fields(b[:, 4:], 16, 4)),
    "q5_0": lambda b: (_five_bits(b[:, 2:]) - 16, _half(b, 0)),
    "q5_1": lambda b: _with_offset(b, _five_bits(b[:, 4:])),
    "q8_0": lambda b: (b[:, 2:], _half(b, 0)),
    "q4_k": lambda b: _with_minimums(b, _fields(b[:, 16:], 32, 4)),
    "q5_k": lambda b: _with_minimums(
        b, _fields(b[:, 48:], 32, 4) | _fields(b[:, 16:48], 32, 1) << 4
    ),
    "q6_k": _q6_k,
    "mxfp4": lambda b: (_fields(b[:, 1:], 16, 4), b[:, :1]),
}
