"""A layer's operands in the integer types of a design.

Moving an operand and its zero point by the same amount changes nothing, so uint8 runs on an int8
design, and the other way round.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmgen_runtime.formats import Format

from .errors import Unsupported
from .kernel import Kernel
from .operands import Operand, Product, Role
from .placement import Fit, IntegerPlan
from .routines import uploaded_b
from .weights import Array


@dataclass
class IntegerWeights:
    """B as the kernel takes it, with what the zero points' terms need."""

    #: The rows for each call.
    pieces: list[Any]
    scale: Array
    zero: Array
    #: For each column less its zero point: the sum of its values, and that of their magnitudes.
    sums: Array
    magnitudes: Array
    #: Whether K more rows hold the zero points, for `level_rows` to meet.
    is_extended: bool


def integer_a(kernel: Kernel, product: Product, fit: Fit, may_stay: bool) -> Operand:
    """With `may_stay`, a result that is on the device is used there."""
    design = kernel.design
    stays = may_stay and not fit.is_quantized and design.dtype == design.out_dtype
    a = product.operand("a", design.dtype if stays and design.a.bits >= 8 else None)
    return _fitted(a, "a", fit, design.a) if isinstance(a.values, np.ndarray) else a


def integer_b(kernel: Kernel, product: Product, plan: IntegerPlan) -> IntegerWeights:
    fmt, k = kernel.design.b, product.geometry.k
    b = _fitted(product.operand("b"), "b", plan.b, fmt)
    values, zero = b.values, b.zero
    wide = np.int32 if values.itemsize < 4 else np.int64
    centred = values.astype(wide) - zero.astype(wide)
    sums = centred.sum(-2, np.int64, keepdims=True)
    magnitudes = np.abs(centred).sum(-2, np.float64, keepdims=True)
    low, high = plan.b.limits
    if zero.any() and low <= centred.min(initial=low) and centred.max(initial=high) <= high:
        values, zero = centred.astype(values.dtype), np.zeros((1, 1), np.int64)
    is_extended = bool(zero.any() and fmt.min <= zero.min() and zero.max() <= fmt.max)
    is_extended = is_extended and not plan.gives_sums
    if is_extended:
        rows = np.broadcast_to(zero.astype(values.dtype), values.shape)
        pieces = [np.concatenate([values, rows], -2)]
    else:
        pieces = np.split(values, range(plan.terms, k, plan.terms or 1), -2)
    if product.key("b") is not None:
        pieces = [uploaded_b(kernel, product.geometry, piece) for piece in pieces]
    return IntegerWeights(pieces, b.scale, zero, sums, magnitudes, is_extended)


def _fitted(operand: Operand, role: Role, fit: Fit, fmt: Format) -> Operand:
    if fit.is_quantized:
        return _quantized(operand.real(), role, fit, fmt)
    return Operand(shifted(operand.values, fit, fmt), operand.scale, operand.zero - fit.shift)


def shifted(values: Array, fit: Fit, fmt: Format) -> Array:
    """Both the cast and the subtraction may wrap, and the result is in range."""
    values = values.astype(fmt.dtype, copy=False)
    return values - np.asarray(fit.shift).astype(fmt.dtype) if fit.shift else values


def _quantized(real: Array, role: Role, fit: Fit, fmt: Format) -> Operand:
    """With a scale for each row of A or column of B.

    An A with no negative value, as after a ReLU or a softmax, has the whole range for the rest.
    """
    (low, high), real = fit.limits, real.astype(np.float32, copy=False)
    is_positive = role == "a" and real.min(initial=0) >= 0
    levels = high - low if is_positive else (high - low) // 2
    scale = line_scales(real, role, levels)
    values = np.clip(np.rint(real / scale), 0 if is_positive else -levels, levels)
    zero = high - levels
    return Operand((values + zero).astype(fmt.dtype), scale, np.full((1, 1), zero))


def line_scales(real: Array, role: Role, top: float) -> Array:
    """What brings the largest magnitude in each row of A, or column of B, to `top`."""
    largest = np.abs(real).max(-1 if role == "a" else -2, keepdims=True, initial=0)
    if not np.isfinite(largest).all():
        raise Unsupported("it has a NaN or an infinity, which cannot be quantised")
    scale = largest.astype(np.float32) / np.float32(top)
    return np.where(scale > 0, scale, np.float32(1))
