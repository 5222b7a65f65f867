"""Scales and zero points, as ONNX and TFLite store them, turned into epilogue parameters."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gemmgen.base.errors import InputError
from gemmgen_runtime.scales import SCALE_LIMIT, multiplier_and_shift

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, NDArray


@dataclass(frozen=True, eq=False)
class Requantization:
    """Per-column parameters for a design with `epilogue: [bias, requantize]`."""

    #: int32, or int64 if a value needs it.
    bias: NDArray[np.signedinteger[Any]]
    multiplier: NDArray[np.int32]
    shift: NDArray[np.int32]
    c_zero: int
    #: The weights' zero points, or None if all are 0.
    b_zero: NDArray[np.int64] | None = None

    def options(self) -> dict[str, Any]:
        """As keywords of `simulate`, or of the generated driver's `matmul`."""
        return {name: value for name, value in vars(self).items() if value is not None}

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

    `b` is the K×M integer weights, or the HWIO filter of a convolution whose `pad_value` is
    `a_zero`. `b_scale`, `b_zero` and `bias` are one value or one per column; `bias` is in integers
    of scale `a_scale * b_scale`, as both formats store it. The zero point of A is folded into the
    bias. The term of B's needs A, so `b_zero` stays among the options, and `simulate` or the driver
    folds it into the operands of each call.
    """
    weights = _whole("b", b)
    if weights.ndim not in (2, 4):
        raise InputError(f"b has shape {weights.shape}, but it must be K x M, or an HWIO filter")
    columns = weights.shape[-1]
    scale = (
        _sized("a_scale", _scale("a_scale", a_scale), 1)
        * _sized("b_scale", _scale("b_scale", b_scale), columns)
        / _sized("c_scale", _scale("c_scale", c_scale), 1)
    )
    b_zeros = _sized("b_zero", _whole("b_zero", b_zero), columns)
    a_zero = _sized("a_zero", _whole("a_zero", a_zero), 1).item()
    column_sums = (weights - b_zeros).sum(axis=tuple(range(weights.ndim - 1))).astype(object)
    folded = _sized("bias", _whole("bias", bias, 64), columns).astype(object) - a_zero * column_sums
    if not np.all(scale < SCALE_LIMIT):
        raise InputError(f"a_scale * b_scale / c_scale is {scale.max():g}, but must be below 2**31")
    multiplier, shift = multiplier_and_shift(scale)
    zero = _sized("c_zero", _whole("c_zero", c_zero), 1).item()
    return Requantization(
        _narrowest(folded), multiplier, shift, zero, b_zeros.copy() if b_zeros.any() else None
    )


def _narrowest(bias: NDArray[np.object_]) -> NDArray[np.signedinteger[Any]]:
    for limits in (np.iinfo("int32"), np.iinfo("int64")):
        if np.all((limits.min <= bias) & (bias <= limits.max)):
            return bias.astype(limits.dtype)
    raise InputError("the bias with a_zero folded in does not fit int64")


def _numbers(name: str, values: ArrayLike) -> NDArray[np.float64]:
    try:
        return np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number or an array of numbers") from None


def _whole(name: str, values: ArrayLike, bits: int = 32) -> NDArray[np.int64]:
    numbers = _numbers(name, values)
    if not np.all((numbers == np.floor(numbers)) & (np.abs(numbers) < 2.0 ** min(bits, 63))):
        raise InputError(f"{name} must hold quantised values: integers of at most {bits} bits")
    given = np.asarray(values)  # float64 would round an integer of more than 53 bits
    return (given if given.dtype.kind in "iu" else numbers).astype(np.int64)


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
