"""The option `b_zero`, which the kernel has no argument for."""

from __future__ import annotations

from typing import Any

import numpy as np

from gemmgen_runtime.zero_points import fold_b_zero

from .arrays import DeviceArray
from .design import DESIGN, ELEMENTS, EPILOGUE, LIMITS
from .values import as_numbers, fit


def without_b_zero(a: Any, b: Any, b_zero: Any, options: dict[str, Any]) -> tuple[Any, Any]:
    """Operands whose product, with the bias that this leaves in `options`, is a @ (b - b_zero)."""
    zero = as_numbers("b_zero", b_zero)
    if not zero.any():
        return a, b
    is_integer = all(np.dtype(ELEMENTS[x][0]).kind in "iu" and ELEMENTS[x][1] <= 32 for x in "ab")
    if not is_integer or (DESIGN.map_op, DESIGN.reduce_op) != ("multiply", "add"):
        raise ValueError("b_zero is for sums of products of integers, of up to 32 bits")
    if isinstance(a, DeviceArray) or isinstance(b, DeviceArray):
        raise ValueError(
            "b_zero changes both operands, so they must be on the host; to keep the weights on "
            "the device, upload b - b_zero to a design whose b_dtype holds that"
        )
    a, b = fit("a", as_numbers("a", a)), fit("b", as_numbers("b", b))
    if not (a.ndim and b.ndim) or a.shape[-1] != b.shape[max(b.ndim - 2, 0)]:
        raise ValueError(f"cannot multiply shapes {a.shape} and {b.shape}")
    columns = b[:, None] if b.ndim == 1 else b
    if zero.size not in (1, columns.shape[-1]):
        raise ValueError(f"b_zero has {zero.size} values, but B has {columns.shape[-1]} columns")
    b_range = LIMITS.get("b") or (np.iinfo(b.dtype).min, np.iinfo(b.dtype).max)
    a, columns, offset = fold_b_zero(a, columns, fit("b", zero.ravel()), b_range)
    if offset.any():
        if "bias" not in EPILOGUE:
            raise ValueError("this b_zero needs the bias step, which the kernel was built without")
        alpha, bias = (
            fit(name, as_numbers(name, unset if options.get(name) is None else options[name]))
            for name, unset in (("alpha", 1), ("bias", 0))
        )
        options["bias"] = bias + offset.astype(bias.dtype) * alpha
    return a, columns[:, 0] if b.ndim == 1 else columns
