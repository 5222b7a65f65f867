"""A layer on a design that sums integers.

Zero points need no hardware, since the sum of (a - za)(b - zb) over K is

    sum(a b) - za sum(b - zb) - zb sum(a).

The second term is a bias for each column. The third is taken off on the host, or made a constant
by `level_rows` where the kernel's output is too narrow to hold the sums.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from . import fixes
from .errors import Unsupported
from .integer_operands import IntegerWeights, integer_a, integer_b, level_rows, limits_of
from .kernel import Kernel, Resident, integer_range
from .operands import Operand, Product
from .weights import Array

_LARGEST_SHIFT = 63
#: float32 holds every integer below this.
_FLOAT32_INTEGERS = 1 << 24


@dataclass
class _Sums:
    """The layer is `(a @ b + offset) * row_scale * column_scale + bias`, and its last steps."""

    a: Any
    b: Any
    offset: Array
    row_scale: Array
    column_scale: Array
    bias: Array | None
    headroom: float


def multiply_integers(kernel: Kernel, product: Product) -> tuple[Any, list[str]]:
    """The layer's output, and the epilogue steps that the kernel did."""
    gives_sums = _gives_sums(kernel, product.geometry.k)
    sums = _sums(kernel, product, may_extend=not gives_sums)
    is_complete = _can_add(kernel, sums.offset, sums.headroom)
    by_column = sums.column_scale.shape[-2] == 1
    if is_complete and by_column and not product.is_exact:
        requantizes = product.layer.y_scale and kernel.has("requantize")
        if requantizes and (result := _requantize(kernel, product, sums)):
            return result
        if kernel.has("dequantize"):
            return _dequantize(kernel, product, sums)
    if not gives_sums:
        raise _too_narrow(kernel, product, sums)
    return _plain(kernel, product, sums, is_complete)


def _too_narrow(kernel: Kernel, product: Product, sums: _Sums) -> Unsupported:
    design = kernel.design
    is_requantized = product.layer.y_scale and kernel.has("requantize")
    if is_requantized and not kernel.has("bias") and (sums.offset.any() or sums.bias is not None):
        signed = {"acc_dtype": "int32"} if design.acc_dtype == "uint32" else {}
        return Unsupported(
            "its zero points or bias need the bias step",
            epilogue=["bias", *design.epilogue],
            **signed,
        )
    return Unsupported(
        f"it needs the whole sums, but the design stores C as {design.out_dtype}",
        **fixes.for_sums(design, "int64" if "64" in design.acc_dtype else "int32"),
    )


def _can_add(kernel: Kernel, offset: Array, headroom: float) -> bool:
    """Whether the kernel can add the whole offset, so that its later steps see the true sums."""
    if not offset.any():
        return True
    holds_sign = limits_of(kernel.design.acc_dtype)[0] < 0 or offset.min() >= 0
    fits = holds_sign and np.abs(offset).max() <= headroom
    return bool(fits and offset.shape[-2] == 1 and kernel.has("bias"))


def _sums(kernel: Kernel, product: Product, may_extend: bool) -> _Sums:
    b = kernel.once(product.key("b"), lambda: integer_b(kernel, product, may_extend))
    needs_rows = bool(b.zero.any())
    a = integer_a(kernel, product, may_stay=not needs_rows)
    headroom = _headroom(kernel, product, a, b)
    a_values, b_values = a.values, b.values
    offset = -a.zero * b.sums
    if b.is_extended and a_values.size:
        a_values, row_sum = level_rows(a_values, kernel.design.dtype)
        # The further columns add zb * (row_sum - sum(a)).
        offset = offset - b.zero * row_sum
    elif needs_rows:
        offset = offset - b.zero * a_values.sum(-1, np.int64, keepdims=True)
    if b.is_extended:
        b_values = b_values[..., : a_values.shape[-1], :]
    elif (key := product.key("a")) is not None:
        a_values = kernel.once(key, lambda: kernel.upload(a.values, "a"))

    sums = _Sums(
        a_values, b_values, offset, a.scale, b.scale * product.factor(), product.bias(), headroom
    )
    if product.is_exact and product.alpha != 1:
        raise Unsupported("it scales integers by a float")
    if sums.bias is None:
        return sums
    if product.layer.bias_in_sums or product.is_exact:
        return replace(sums, offset=offset + sums.bias.astype(np.int64), bias=None)
    # A quantiser stores the bias as whole units of the sums, behind a DequantizeLinear. For a
    # column whose weights are nearly zero, it uses all of int32.
    is_stored = product.layer.bias is not None and bool(product.layer.bias.scale)
    units = _in_units(sums, 1 << 31) if is_stored else None
    if units is not None and np.allclose(units, np.rint(units), rtol=1e-6, atol=0):
        return replace(sums, offset=offset + np.rint(units).astype(np.int64), bias=None)
    return sums


def _in_units(sums: _Sums, limit: int) -> Array | None:
    """The bias in the units of the sums, if those are the same in every row and below `limit`."""
    if sums.bias is None or sums.row_scale.size > 1:
        return None
    with np.errstate(all="ignore"):
        units = sums.bias / (sums.row_scale.astype(np.float64) * sums.column_scale)
    return units if (np.abs(units) < limit).all() else None


def _headroom(kernel: Kernel, product: Product, a: Operand, b: IntegerWeights) -> float:
    """How large an offset the accumulator has room for, beside the largest possible sum.

    It is infinite where sums may wrap because the model's own do: an exact output that is no wider
    than the accumulator, and bytes in 32 bits.
    """
    design = kernel.design
    low, high = limits_of(design.acc_dtype)
    (a_low, a_high), (b_low, b_high) = limits_of(design.dtype), limits_of(design.b_dtype)
    holds_sign = low < 0 or min(a_low, b_low) == 0
    are_bytes = max(a_high, b_high) <= 255
    bits = (high - low).bit_length()
    if product.is_exact and bits >= 8 * product.dtype.itemsize:
        return math.inf
    if not product.is_exact and holds_sign and are_bytes and bits >= 32:
        return math.inf
    if isinstance(a.values, np.ndarray) and a_high > 255:
        a_low, a_high = int(a.values.min(initial=0)), int(a.values.max(initial=0))
    room = high - b.magnitude * max(a_high, -a_low)
    if room < 0 or not holds_sign:
        wider = "int32" if are_bytes else "int64"
        raise Unsupported(
            f"its sums may not fit the design's {design.acc_dtype}",
            **fixes.for_sums(design, wider),
        )
    return room


def _gives_sums(kernel: Kernel, k: int) -> bool:
    """Whether C's type is wide enough for the sums themselves."""
    design = kernel.design
    out = integer_range(design.out_dtype)
    if out is None:
        return design.out_dtype in ("float32", "float64")
    low, high = limits_of(design.acc_dtype)
    # One bit is left for what the zero points and a bias add.
    largest = (
        2 * k * max(map(abs, limits_of(design.dtype))) * max(map(abs, limits_of(design.b_dtype)))
    )
    return (
        out[0] <= max(low, -largest)
        and min(high, largest) <= out[1]
        and out[1] >= min(high, 1 << 30)
    )


def _offset_option(kernel: Kernel, product: Product, offset: Array) -> dict[str, Any]:
    """The offset as the kernel's bias, which wraps as the accumulator does."""
    if not offset.any():
        return {}
    wrapped = offset.astype(kernel.design.acc_dtype)
    return {"bias": kernel.columns(product.layer.output, "bias", wrapped, product.geometry)}


def _steps(options: dict[str, Any]) -> list[str]:
    names = {"bias": "bias", "shift": "requantize", "column_scale": "dequantize", "relu": "relu"}
    return [step for option, step in names.items() if option in options]


def _requantize(kernel: Kernel, product: Product, sums: _Sums) -> tuple[Any, list[str]] | None:
    """None if the design's step cannot give this output."""
    layer, geometry = product.layer, product.geometry
    y_scale, y_zero = product.quantization()
    (low, high), (least, most) = limits_of(kernel.design.out_dtype), limits_of(product.dtype.name)
    with np.errstate(all="ignore"):
        scale = sums.row_scale.astype(np.float64) * sums.column_scale / y_scale
    offset = sums.offset
    if sums.bias is not None:
        units = _in_units(sums, 1 << 30)
        if units is None or (scale > 1).any():  # rounding the bias would then show in the output
            return None
        offset = offset + np.rint(units).astype(np.int64)
        if not _can_add(kernel, offset, sums.headroom):
            return None
    if (
        sums.row_scale.size > 1
        or most - least > high - low
        or not ((scale >= 0) & (scale < 1 << 30)).all()
    ):
        return None
    shift = np.minimum(30 - np.frexp(scale)[1], _LARGEST_SHIFT)
    multiplier = np.rint(np.ldexp(scale, shift))
    moved = min(least - low, 0) + max(most - high, 0)
    options = _offset_option(kernel, product, offset) | {"c_zero": y_zero - moved}
    for name, values in (("multiplier", multiplier), ("shift", shift)):
        options[name] = kernel.columns(layer.output, name, values.astype(np.int32), geometry)
    if layer.relu and kernel.has("relu"):
        options["relu"] = True
    c = kernel.matmul(sums.a, sums.b, options)
    floor = y_zero if layer.relu and "relu" not in options else least
    if most - least == high - low and floor == least:
        return Resident(kernel, c, geometry, product.dtype, moved), _steps(options)
    clipped = np.clip(kernel.fetch(c).astype(np.int64) + moved, floor, most)
    return geometry.to_output(clipped.astype(product.dtype)), _steps(options)


def _dequantize(kernel: Kernel, product: Product, sums: _Sums) -> tuple[Any, list[str]]:
    layer, geometry = product.layer, product.geometry
    options = _offset_option(kernel, product, sums.offset)
    rows = sums.row_scale.astype(np.float32)
    options["row_scale"] = np.broadcast_to(rows, (*rows.shape[:-2], geometry.n, 1))
    columns = sums.column_scale.astype(np.float32)
    options["column_scale"] = kernel.columns(layer.output, "column_scale", columns, geometry)
    if layer.relu and sums.bias is None and kernel.has("relu"):
        options["relu"] = True
    c = kernel.fetch(kernel.matmul(sums.a, sums.b, options)).astype(np.float32, copy=False)
    return product.finish(c, sums.bias, layer.relu and "relu" not in options), _steps(options)


def _plain(
    kernel: Kernel, product: Product, sums: _Sums, is_complete: bool
) -> tuple[Any, list[str]]:
    """The kernel gives the sums, and the host does what is left."""
    design, relu = kernel.design, product.layer.relu
    options = _offset_option(kernel, product, sums.offset) if is_complete else {}
    is_final = is_complete and product.is_exact and design.out_dtype == product.dtype.name
    if is_final and relu and kernel.has("relu"):
        options["relu"], relu = True, False
    on_device = kernel.matmul(sums.a, sums.b, options)
    if is_final and not relu:
        return Resident(kernel, on_device, product.geometry, product.dtype), _steps(options)
    c = kernel.fetch(on_device)
    if c.dtype.kind == "f" and product.is_exact and (np.abs(c) >= _FLOAT32_INTEGERS).any():
        raise Unsupported(
            "its sums are too large to pass through float32 exactly",
            **fixes.for_sums(design, design.acc_dtype),
        )
    if not is_complete:
        c = c.astype(np.int64) + sums.offset
    if product.is_exact:
        exact = c.astype(np.int64) if c.dtype.kind == "f" else c
        return product.finish(exact.astype(product.dtype), None, relu), _steps(options)
    real: Array = c.astype(np.float64 if product.layer.y_scale else np.float32)
    real *= sums.row_scale * sums.column_scale
    return product.finish(real, sums.bias, relu), _steps(options)
