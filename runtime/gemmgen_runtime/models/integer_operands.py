"""A layer's operands in the integer types of a design.

Moving an operand and its zero point by the same amount changes nothing, so uint8 runs on an int8
design, and the other way round.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from . import fixes
from .errors import Unsupported
from .floats import needs_quantizing
from .kernel import Kernel, integer_range
from .operands import Operand, Product
from .weights import Array


@dataclass
class IntegerWeights:
    """B as the kernel takes it, with what the zero points' terms need."""

    values: Any
    scale: Array
    zero: Array
    #: Of each column, less its zero points.
    sums: Array
    #: The greatest sum of a column's magnitudes.
    magnitude: int
    #: Whether K more rows hold the zero points, for `level_rows` to meet.
    is_extended: bool


def limits_of(name: str) -> tuple[int, int]:
    limits = integer_range(name)
    assert limits is not None, f"{name} is no integer type"
    return limits


def integer_a(kernel: Kernel, product: Product, may_stay: bool) -> Operand:
    """With `may_stay`, a result that is on the device is used there."""
    design = kernel.design
    is_whole_bytes = limits_of(design.dtype)[1] > 15
    is_quantized = product.layer.is_integer_op or bool(product.layer.a.scale) or product.is_exact
    stays = may_stay and is_whole_bytes and is_quantized and design.dtype == design.out_dtype
    a = product.a(design.dtype if stays else None)
    if not isinstance(a.values, np.ndarray):
        return a
    if not a.is_integer:
        a = _quantized(kernel, product, a.real(), design.dtype, axis=-1)
    return _fitted(kernel, product, a, design.dtype, by_value=product.key("a") is not None)


def integer_b(kernel: Kernel, product: Product, may_extend: bool) -> IntegerWeights:
    design, b = kernel.design, product.b()
    if b.block and not kernel.may_quantize:
        raise Unsupported(
            f"its scales change along K, so it becomes {design.b_dtype} only with --quantize",
            **fixes.for_four_bits(design, b.block),
        )
    if b.block or not b.is_integer:
        b = _quantized(kernel, product, b.real(), design.b_dtype, axis=-2)
    is_constant = product.key("b") is not None
    low, high = limits_of(design.b_dtype)
    if b.zero.any() and b.values.size:
        centred = b.values.astype(np.int32) - b.zero.astype(np.int32)
        if low <= centred.min() and centred.max() <= high:
            b = Operand(centred, design.b_dtype, b.scale)
    b = _fitted(kernel, product, b, design.b_dtype, by_value=is_constant)
    values, k = b.values, product.geometry.k
    sums = values.sum(-2, np.int64, keepdims=True) - k * b.zero
    wide = np.int16 if values.itemsize == 1 else np.float64
    magnitude = int(np.abs(values, dtype=wide).sum(-2, np.float64).max(initial=0))
    is_extended = may_extend and bool(b.zero.any()) and low <= b.zero.min() <= b.zero.max() <= high
    if is_extended:
        magnitude += k * int(np.abs(b.zero).max())
        rows = np.broadcast_to(b.zero.astype(values.dtype), values.shape)
        values = np.concatenate([values, rows], -2)
    values = kernel.upload(values, "b") if is_constant else values
    return IntegerWeights(values, b.scale, b.zero, sums, magnitude, is_extended)


def level_rows(a: Array, name: str) -> tuple[Array, int]:
    """A with further columns that bring every row to the same sum, and that sum.

    Against rows of B's zero points, they turn the term `zero * (sum of A's row)` into a constant.
    """
    low, high = limits_of(name)
    sums = a.sum(-1, np.int64, keepdims=True)
    lacking = sums.max() - sums
    count = -(-int(lacking.max()) // (high - low))
    columns = low + np.clip(lacking - (high - low) * np.arange(count), 0, high - low)
    return np.concatenate([a, columns.astype(a.dtype)], -1), int(sums.max()) + count * low


def _fitted(
    kernel: Kernel, product: Product, operand: Operand, wanted: str, by_value: bool
) -> Operand:
    """`by_value` lets the values themselves decide, where their type is too wide."""
    (low, high), (least, most) = limits_of(wanted), limits_of(operand.type)
    if by_value and not low <= least <= most <= high:
        least, most = int(operand.values.min(initial=most)), int(operand.values.max(initial=least))
    if most - least > high - low:
        raise Unsupported(
            f"it takes {operand.type}, which the design's {wanted} cannot hold",
            **fixes.for_integers(
                kernel.design, *(t if "int" in t else "int8" for t in product.types)
            ),
        )
    shift = min(least - low, 0) + max(most - high, 0)
    dtype = np.dtype(wanted.replace("int4", "int8"))
    values = operand.values.astype(dtype, copy=False)
    if shift:  # both the cast and the subtraction wrap, and the result is in range
        values = values - np.asarray(shift).astype(dtype)
    return replace(operand, values=values, type=wanted, zero=operand.zero - shift)


def _quantized(kernel: Kernel, product: Product, real: Array, wanted: str, axis: int) -> Operand:
    """With a scale for each row of A or column of B.

    An A with no negative value, as after a ReLU or a softmax, has the whole range for the rest.
    """
    if not kernel.may_quantize:
        raise needs_quantizing(kernel, product, wanted)
    largest = np.abs(real).max(axis, keepdims=True, initial=0).astype(np.float32)
    if not np.isfinite(largest).all():
        raise Unsupported("it has a NaN or an infinity, which no integer can stand for")
    low, high = limits_of(wanted)
    room = min(limits_of(kernel.design.acc_dtype)[1] // max(product.geometry.k, 1), 1 << 40)
    is_positive = axis == -1 and real.min(initial=0) >= 0
    levels = max(min((high - low) // (1 if is_positive else 2), math.isqrt(room)), 1)
    scale = np.where(largest / levels > 0, largest / levels, 1).astype(np.float32)
    zero = min(high - levels, 0) if low or is_positive else levels
    values = np.clip(np.rint(real / scale), -levels, levels) + zero
    dtype = np.dtype(wanted.replace("int4", "int8"))
    return Operand(values.astype(dtype), wanted, scale, np.full((1, 1), zero))
