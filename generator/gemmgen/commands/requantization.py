"""Scales and zero points, as ONNX and TFLite store them, turned into epilogue parameters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gemmgen.base.errors import InputError

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray

_MAX_SHIFT = 63


@dataclass(frozen=True, eq=False)
class Requantization:
    """Per-column parameters for a design with `epilogue: [bias, requantize]`."""

    bias: NDArray[np.int32]
    multiplier: NDArray[np.int32]
    shift: NDArray[np.int32]
    c_zero: int

    def options(self) -> dict[str, Any]:
        """As keywords of `simulate`, or of the generated driver's `matmul`."""
        return dict(vars(self))

    def to_dict(self) -> dict[str, Any]:
        return {name: np.asarray(value).tolist() for name, value in self.options().items()}


def requantization(
    b: ArrayLike,
    *,
    a_scale: float,
    b_scale: ArrayLike,
    c_scale: float,
    a_zero: int = 0,
    b_zero: ArrayLike = 0,
    c_zero: int = 0,
    bias: ArrayLike = 0,
) -> Requantization:
    """The epilogue of a quantised layer, where a real value is `scale * (stored - zero)`.

    `b` is the K×M integer weights. `b_scale` and `bias` are one value or one per column; `bias`
    is in integers of scale `a_scale * b_scale`, as both formats store it. The zero point of A is
    folded into the bias. That of B cannot be, since its term differs from row to row, so it must
    be 0: subtract it from the weights first.
    """
    weights = _whole("b", b)
    if weights.ndim != 2:
        raise InputError(f"b has shape {weights.shape}, but it must be K x M")
    if np.any(_whole("b_zero", b_zero)):
        raise InputError(
            "b_zero is not 0, and no per-column bias can stand in for it; subtract it from the "
            "weights, and give the design a b_dtype that holds the result"
        )
    columns = weights.shape[1]
    scale = (
        _sized("a_scale", _scale("a_scale", a_scale), 1)
        * _sized("b_scale", _scale("b_scale", b_scale), columns)
        / _sized("c_scale", _scale("c_scale", c_scale), 1)
    )
    offset = _sized("a_zero", _whole("a_zero", a_zero), 1) * weights.sum(axis=0)
    folded = _sized("bias", _whole("bias", bias), columns) - offset
    if np.any(folded != folded.astype(np.int32)):
        raise InputError("the bias with a_zero folded in does not fit int32")
    multiplier, shift = _fixed_point(scale)
    zero = _sized("c_zero", _whole("c_zero", c_zero), 1).item()
    return Requantization(folded.astype(np.int32), multiplier, shift, zero)


def _fixed_point(scale: NDArray[np.float64]) -> tuple[NDArray[np.int32], NDArray[np.int32]]:
    """scale = multiplier / 2**shift, with all 31 bits of the multiplier in use if they can be."""
    shift = np.minimum(31 - np.frexp(scale)[1], _MAX_SHIFT)
    multiplier = np.floor(np.ldexp(scale, shift) + 0.5)
    carried = multiplier == 2**31
    multiplier, shift = np.where(carried, 2**30, multiplier), shift - carried
    if np.any(shift < 0) or not np.all(np.isfinite(scale)):
        raise InputError(f"a_scale * b_scale / c_scale is {scale.max():g}, but must be below 2**31")
    return multiplier.astype(np.int32), shift.astype(np.int32)


def _numbers(name: str, values: ArrayLike) -> NDArray[np.float64]:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number or an array of numbers") from None


def _whole(name: str, values: ArrayLike) -> NDArray[np.int64]:
    numbers = _numbers(name, values)
    if not np.all((numbers == np.floor(numbers)) & (np.abs(numbers) <= 2**31)):
        raise InputError(f"{name} must hold quantised values: integers of at most 32 bits")
    return numbers.astype(np.int64)


def _scale(name: str, values: ArrayLike) -> NDArray[np.float64]:
    numbers = _numbers(name, values)
    if not np.all(np.isfinite(numbers) & (numbers > 0)):
        raise InputError(f"{name} must be positive and finite")
    return numbers


def _sized(name: str, values: NDArray[Any], count: int) -> NDArray[Any]:
    if values.size not in (1, count):
        wanted = "one" if count == 1 else f"one, or one for each of the {count} columns"
        raise InputError(f"{name} has {values.size} values, but it needs {wanted}")
    return np.broadcast_to(values.ravel(), count)
