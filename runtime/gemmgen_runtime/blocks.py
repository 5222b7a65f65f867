"""Arrays in a block format: elements that share a scale along K."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from gemmgen_runtime import modes
from gemmgen_runtime.block_encodings import ENCODINGS, Encoding, quantize_blocks

if TYPE_CHECKING:
    from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Blocks:
    """A matrix, or a stack of them, in a block format.

    A *line* is a row of A or a column of B. The arrays always run along the lines; `.T` only
    changes which way the matrix is said to lie, so B is the transpose of its M × K weights.
    """

    format: str
    #: ... × lines × K. Integers as int8, or as uint8 beside zero points; floats as bit patterns.
    elements: NDArray[Any]
    #: ... × lines × blocks.
    scales: NDArray[Any]
    zeros: NDArray[Any] | None = None
    #: Elements that share a scale; 0 stands for the format's own number.
    block: int = 0
    tensor_scale: float = 1.0
    transposed: bool = False

    def __post_init__(self) -> None:
        encoding = _encoding(self.format)
        object.__setattr__(self, "block", self.block or encoding.block)
        if self.elements.ndim < 2:
            raise ValueError(f"elements has shape {self.elements.shape}, but must be lines x K")
        *lines, k = self.elements.shape
        per_block = (*lines, -(-k // self.block))
        like = encoding.encode_elements(np.zeros(0)), encoding.encode_scales(np.zeros(0))
        _require_array("elements", self.elements, self.elements.shape, like[0].dtype)
        _require_array("scales", self.scales, per_block, like[1].dtype)
        if encoding.has_zeros != (self.zeros is not None):
            raise ValueError(f"{self.format} has {'' if encoding.has_zeros else 'no '}zero points")
        if self.tensor_scale != 1 and not encoding.has_tensor_scale:
            raise ValueError(f"tensor_scale is {self.tensor_scale}, but {self.format} has none")
        element = encoding.element
        allowed = element if isinstance(element, range) else range(len(element.values))
        _require_range("elements", self.elements, allowed)
        if self.zeros is not None:
            _require_array("zeros", self.zeros, per_block, np.dtype(np.uint8))
            _require_range("zeros", self.zeros, range(256) if encoding.has_modes else allowed)

    @property
    def shape(self) -> tuple[int, ...]:
        *stack, lines, k = self.elements.shape
        return (*stack, k, lines) if self.transposed else (*stack, lines, k)

    @property
    def ndim(self) -> int:
        return self.elements.ndim

    @property
    def T(self) -> Blocks:
        """Each matrix transposed."""
        return replace(self, transposed=not self.transposed)

    def rearranged(self, change: Callable[[NDArray[Any]], NDArray[Any]]) -> Blocks:
        """The same change to each array, such as a slice of the lines. It must leave K alone."""
        zeros = None if self.zeros is None else change(self.zeros)
        return replace(
            self, elements=change(self.elements), scales=change(self.scales), zeros=zeros
        )

    def dequantize(self) -> NDArray[np.float64]:
        """The values that this stands for."""
        encoding, k = ENCODINGS[self.format], self.elements.shape[-1]
        values, scales = encoding.element_values(self.elements), self.scales
        if self.zeros is not None and encoding.has_modes:
            values[...] = modes.levels(self.elements, self.zeros, self.block)
            scales = modes.full_scales(scales, self.zeros)
        elif self.zeros is not None:
            values -= self.zeros.repeat(self.block, -1)[..., :k]
        with np.errstate(all="ignore"):
            scales = encoding.scale_values(scales) * self.tensor_scale
            values *= scales.repeat(self.block, -1)[..., :k]
        return values.swapaxes(-1, -2) if self.transposed else values

    def require_k_width(self, k_width: int) -> None:
        if self.block % k_width:
            raise ValueError(
                f"these {self.format} blocks have {self.block} elements, but the kernel takes "
                f"{k_width} under one scale; build it with a k_width that divides {self.block}"
            )

    def planes(self, k_width: int) -> dict[str, NDArray[Any]]:
        """What the kernel is given: a scale and zero point for each group of `k_width` elements."""
        self.require_k_width(k_width)
        groups = -(-self.elements.shape[-1] // k_width)
        shared = {"scales": self.scales, "zeros": self.zeros}
        return {
            "elements": self.elements,
            **{
                name: values.repeat(self.block // k_width, -1)[..., :groups]
                for name, values in shared.items()
                if values is not None
            },
        }

    @classmethod
    def from_gguf(cls, tensor: Any, format: str | None = None) -> Blocks:
        """M × K weights from a tensor of `gguf.GGUFReader`, which knows its own type.

        The bare bytes that `gguf.quantize` gives need their `format`, and you must vouch for it.
        """
        from gemmgen_runtime.gguf_blocks import read_tensor  # which builds on this module

        return read_tensor(tensor, format)

    @classmethod
    def from_matmul_nbits(cls, b: Any, scales: Any, zero_points: Any = None, *, k: int) -> Blocks:
        """K × M weights from the inputs of ONNX Runtime's four-bit MatMulNBits, as `nbits4`."""
        b = np.asarray(b)
        if b.dtype != np.uint8 or b.ndim != 3 or -(-k // max(2 * b.shape[2], 1)) != b.shape[1]:
            raise ValueError(
                f"b is {b.dtype} of shape {b.shape}, but it must be uint8 of M x blocks x "
                f"half a block, with blocks that cover K = {k}"
            )
        lines, blocks, half = b.shape

        def nibbles(data: NDArray[Any]) -> NDArray[Any]:
            return np.stack([data & 0xF, data >> 4], -1).reshape(lines, 2 * data.size // lines)

        zeros = np.full((lines, blocks), 8) if zero_points is None else np.asarray(zero_points)
        if zeros.dtype == np.uint8:
            zeros = nibbles(zeros)[:, :blocks]
        elif not np.isin(zeros, range(16)).all():
            raise ValueError("zero_points must be whole numbers from 0 to 15")
        scales = np.asarray(scales, np.float32).reshape(lines, blocks)
        zeros = zeros.astype(np.uint8).reshape(lines, blocks)
        return cls("nbits4", nibbles(b)[:, :k], scales, zeros, 2 * half, transposed=True)

    @classmethod
    def quantize(cls, values: Any, format: str, axis: int = -1) -> Blocks:
        """Floats in a block format, with the blocks along `axis`: -1 for A, and -2 for B.

        Each block follows the format's own rule, unless the format holds its values exactly: those
        are kept. A block with a NaN or an infinity gets a NaN scale.
        """
        encoding, values = _encoding(format), np.asarray(values)
        if values.ndim < 2 or axis not in (-1, -2, values.ndim - 1, values.ndim - 2):
            raise ValueError(f"axis {axis} of shape {values.shape} is not a side of a matrix")
        if encoding.has_modes:
            plain = cls.quantize(values, "q4_0", axis)
            nibbles, signed = (
                plain.elements.view(np.uint8) & 0xF,
                np.zeros(plain.scales.shape, "u1"),
            )
            return replace(plain, format=format, elements=nibbles, zeros=signed)
        transposed = axis % values.ndim != values.ndim - 1
        along_k = values.swapaxes(-1, -2) if transposed else values
        *lines, k = along_k.shape
        count = -(-k // encoding.block)
        padded = np.zeros((*lines, count * encoding.block))
        padded[..., :k] = along_k
        elements, scales, zeros, tensor = quantize_blocks(
            encoding, padded.reshape(-1, encoding.block)
        )
        if np.isinf(scales).any():
            largest = np.abs(padded[np.isfinite(padded)]).max()
            raise ValueError(f"{largest:g} is beyond the range of {format}")
        return cls(
            format,
            elements.reshape(padded.shape)[..., :k],
            scales.reshape(*lines, count),
            zeros.reshape(*lines, count) if encoding.has_zeros else None,
            tensor_scale=tensor,
            transposed=transposed,
        )


def _encoding(format: str) -> Encoding:
    if format not in ENCODINGS:
        raise ValueError(f"format is {format!r}, but it must be one of {', '.join(ENCODINGS)}")
    return ENCODINGS[format]


def _require_array(name: str, array: NDArray[Any], shape: tuple[int, ...], dtype: Any) -> None:
    if array.shape != shape or array.dtype != dtype:
        raise ValueError(
            f"{name} is {array.dtype} of shape {array.shape}, but must be {dtype} of shape {shape}"
        )


def _require_range(name: str, array: NDArray[Any], allowed: range) -> None:
    if array.size and not (int(array.min()) in allowed and int(array.max()) in allowed):
        raise ValueError(f"{name} must be from {allowed[0]} to {allowed[-1]}")
