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

from gemmgen_runtime.machine import Machine
from gemmgen_runtime.reference.arithmetic import wrap
from gemmgen_runtime.scales import SCALE_LIMIT, multiplier_and_shift
from gemmgen_runtime.zero_points import level_rows

from .integer_operands import IntegerWeights, integer_a, integer_b, shifted
from .kernel import Kernel
from .operands import Product
from .placement import IntegerPlan, needs_whole_sums, shift_into, whole_numbers
from .routines import Routine, by_column
from .weights import Array

#: An error of this part of an output's step is lost in its rounding.
_HIDDEN_STEPS = 1 / 16


@dataclass
class _Sums:
    """The layer is `(sum + offset) * row_scale * column_scale + bias`, and its last steps."""

    #: The calls, with no options yet. The sum is that of their products.
    calls: Routine
    offset: Array
    #: Bounds of `sum + offset` in each column.
    least: Array
    most: Array
    row_scale: Array
    column_scale: Array
    bias: Array | None

    def with_bias_in_offset(self, units: Array) -> _Sums:
        offset = self.offset + units.astype(np.int64)
        return replace(
            self, offset=offset, least=self.least + units, most=self.most + units, bias=None
        )

    def lie_within(self, low: int, high: int) -> bool:
        return bool((low <= self.least).all() and (self.most <= high).all())


def integer_routine(kernel: Kernel, product: Product, plan: IntegerPlan) -> Routine:
    key, layout = product.key("b"), (plan.terms, plan.gives_sums, plan.b, product.geometry.slides)
    b = kernel.once(key and (key, layout), lambda: integer_b(kernel, product, plan))
    if routine := _dynamic(kernel, product, plan, b):
        return routine
    sums = _sums(kernel, product, plan, b)
    is_complete = _can_add(kernel, sums, plan.wraps_alike)
    if sums.column_scale.shape[-2] == 1 and not product.is_exact:
        requantizes = product.layer.y_scale and kernel.has("requantize")
        if requantizes and (result := _requantize(kernel, product, sums)):
            return result
        if is_complete and kernel.has("dequantize"):
            return _dequantize(kernel, product, sums)
    if not plan.gives_sums:
        raise needs_whole_sums(kernel.design)
    fits_c = plan.wraps_alike or sums.lie_within(*whole_numbers(kernel.design.out))
    return _plain(kernel, product, sums, is_complete and fits_c)


def _can_add(kernel: Kernel, sums: _Sums, may_wrap: bool = False) -> bool:
    """Whether one call can add the whole offset, so that its later steps see the true sums."""
    acc = kernel.design.acc
    if len(sums.calls.b) > 1 or not sums.offset.any():
        return len(sums.calls.b) == 1
    is_held = acc.min <= sums.offset.min() and sums.offset.max() <= acc.max
    fits = may_wrap or bool(is_held and sums.lie_within(acc.min, acc.max))
    return fits and sums.offset.shape[-2] == 1 and kernel.has("bias")


def _dynamic(
    kernel: Kernel, product: Product, plan: IntegerPlan, b: IntegerWeights
) -> Routine | None:
    """A dynamically quantised layer, if one routine serves every zero point that A may get."""
    layer, geometry, design = product.layer, product.geometry, kernel.design
    is_usual = (
        product.is_dynamic
        and not (product.is_static or product.is_exact or product.key("a") or geometry.stack)
        and not (layer.y_scale or layer.a.scale or layer.b.scale or layer.bias_in_sums)
        and all(math.prod(product.shape_of(name)) in (1, geometry.m) for name in layer.factors)
        and not any(map(product.is_by_row, layer.factors))
        and not (plan.quantizes or len(b.pieces) > 1 or b.zero.any())
    )
    if not (is_usual and kernel.has("bias") and kernel.has("dequantize") and design.acc.is_signed):
        return None
    low, high = plan.a.limits
    reach = max(high - low, high, -low) * b.magnitudes.max(initial=0)
    if reach > design.acc.max or product.factors()[1].shape[0] != 1:
        return None
    negated = -b.sums.reshape(-1).astype(design.acc.dtype)
    bias, options = product.bias(), {"row_scale": np.ones((geometry.n, 1), np.float32)}
    fuses_relu = layer.relu and bias is None and kernel.has("relu")
    ending = product.ending(bias, layer.relu and not fuses_relu)

    def changing() -> dict[str, Array]:
        scale = product.factors()[1].astype(np.float32, copy=False)
        offset = negated * (product.a_zero() - plan.a.shift)
        return {"bias": offset, "column_scale": by_column(scale, geometry)}

    return Routine(
        lambda: [shifted(product.a_values(), plan.a, design.a)],
        b.pieces,
        {**options, "relu": True} if fuses_relu else options,
        lambda c: ending(c[0].astype(np.float32, copy=False)),
        product.a_key(plan.a),
        is_reusable=True,
        changing=changing,
    )


def _sums(kernel: Kernel, product: Product, plan: IntegerPlan, b: IntegerWeights) -> _Sums:
    needs_rows, k = bool(b.zero.any()), product.geometry.k
    may_stay = len(b.pieces) == 1 and not needs_rows
    a = integer_a(kernel, product, plan.a, may_stay)
    offset = -a.zero * b.sums

    def cut(values: Any) -> list[Any]:
        cuts = range(plan.terms, k, plan.terms or 1)
        return [values] if len(b.pieces) == 1 else np.split(values, cuts, -1)

    if b.is_extended and a.values.size:
        levelled, row_sum = level_rows(a.values, kernel.design.a.min, kernel.design.a.max)
        # The further columns add zb * (row_sum - sum(a)).
        offset = offset - b.zero * row_sum
        calls = Routine(lambda: [levelled], [b.pieces[0][..., : levelled.shape[-1], :]])
    elif b.is_extended:
        calls = Routine(lambda: [a.values], [b.pieces[0][..., :k, :]])
    else:
        if needs_rows:
            offset = offset - b.zero * product.geometry.row_sums(a.values)
        calls = Routine(lambda: cut(a.values), b.pieces)
        calls.a_key = product.a_key((plan.a, plan.terms, may_stay))
        if (key := product.key("a")) is not None:
            kept = kernel.once((key, plan), lambda: [kernel.upload(x, "a") for x in calls.a()])
            calls.a = lambda: kept
        elif product.is_static and not (needs_rows or plan.a.is_quantized):
            calls.a = lambda: cut(integer_a(kernel, product, plan.a, may_stay).values)
            calls.is_reusable = True

    low, high = (float(limit) - a.zero for limit in plan.a.limits)
    middle, reach = (low + high) / 2 * b.sums, (high - low) / 2 * b.magnitudes
    rows, columns = product.factors()
    scales = a.scale * rows, b.scale * columns
    sums = _Sums(calls, offset, middle - reach, middle + reach, *scales, product.bias())
    if sums.bias is None:
        return sums
    if product.layer.bias_in_sums or product.is_exact:
        return sums.with_bias_in_offset(sums.bias)
    # A quantiser stores the bias as whole units of the sums, behind a DequantizeLinear.
    is_stored = product.layer.bias is not None and bool(product.layer.bias.scale)
    units = _in_units(sums) if is_stored else None
    if units is not None and np.allclose(units, np.rint(units), rtol=1e-6, atol=0):
        return sums.with_bias_in_offset(np.rint(units))
    return sums


def _in_units(sums: _Sums) -> Array | None:
    """The bias in the units of the sums, if those are the same in every row and fit int64."""
    if sums.bias is None or sums.row_scale.size > 1:
        return None
    units = sums.bias / (sums.row_scale.astype(np.float64) * sums.column_scale)
    return units if (np.abs(units) < 1 << 62).all() else None


def _offset_option(kernel: Kernel, product: Product, offset: Array) -> dict[str, Any]:
    """The offset as the kernel's bias, which wraps as the accumulator does."""
    if not offset.any():
        return {}
    wrapped = wrap(offset.astype(kernel.design.acc.dtype), kernel.design.acc)
    return {"bias": by_column(wrapped, product.geometry)}


def _requantize(kernel: Kernel, product: Product, sums: _Sums) -> Routine | None:
    """None if the design's step cannot give this output."""
    layer, geometry, out = product.layer, product.geometry, kernel.design.out
    y_scale, y_zero = product.quantization()
    limits = np.iinfo(product.dtype)
    scale = sums.row_scale.astype(np.float64) * sums.column_scale / y_scale
    if sums.row_scale.size > 1 or limits.bits > out.bits:
        return None
    if sums.bias is not None:
        units = _in_units(sums)
        if units is None or (scale > 1).any():  # rounding the bias would then show in the output
            return None
        sums = sums.with_bias_in_offset(np.rint(units))
    sums, scale = _with_smaller_offset(sums, scale, kernel.design, geometry.k)
    if not (_can_add(kernel, sums) and ((scale >= 0) & (scale < SCALE_LIMIT)).all()):
        return None
    moved = shift_into((limits.min, limits.max), out)
    options = _offset_option(kernel, product, sums.offset) | {"c_zero": y_zero - moved}
    for name, values in zip(("multiplier", "shift"), multiplier_and_shift(scale), strict=True):
        options[name] = by_column(values, geometry)
    if layer.relu and kernel.has("relu"):
        options["relu"] = True
    floor = y_zero if layer.relu and "relu" not in options else limits.min
    is_final, dtype = limits.bits == out.bits and floor == limits.min, product.dtype

    def finish(parts: list[Array]) -> Any:
        if not is_final:
            c = np.clip(parts[0].astype(np.float64) + moved, floor, limits.max).astype(dtype)
        else:
            c = parts[0].view(dtype)
            if moved:
                c += np.asarray(moved).astype(dtype)
        return geometry.to_output(c)

    return replace(sums.calls, options=options, finish=finish, shift=moved if is_final else None)


def _with_smaller_offset(sums: _Sums, scale: Array, design: Machine, k: int) -> tuple[_Sums, Array]:
    """Trades an offset that might overflow for a larger scale, where the output cannot show it.

    A filter that is nearly zero has a tiny scale, so its bias fills all of int32. The driver must
    read the operands back unless the offset leaves room for any sum of their types.
    """
    if sums.offset.shape[-2] > 1:
        return sums, scale
    acc, room = design.acc, k * max(map(abs, design.term_range)) + 1
    middle, reach = (sums.most + sums.least) / 2, (sums.most - sums.least) / 2
    by_types = [(sums.offset - room, sums.offset + room)] if 2 * room < -acc.min else []
    for least, most in [*by_types, (sums.least, sums.most)]:
        excess = np.ceil(np.maximum(most - acc.max, 0)) + np.floor(np.minimum(least - acc.min, 0))
        if not excess.any():
            break
        larger = np.where(excess == 0, scale, scale * middle / (middle - excess))
        if (reach * np.abs(larger - scale) < _HIDDEN_STEPS).all():
            return sums.with_bias_in_offset(-excess), larger
    return sums, scale


def _dequantize(kernel: Kernel, product: Product, sums: _Sums) -> Routine:
    layer, geometry = product.layer, product.geometry
    options = _offset_option(kernel, product, sums.offset)
    rows = sums.row_scale.astype(np.float32)
    options["row_scale"] = rows if rows.shape[-2] == geometry.n else rows.repeat(geometry.n, -2)
    options["column_scale"] = by_column(sums.column_scale.astype(np.float32), geometry)
    if layer.relu and sums.bias is None and kernel.has("relu"):
        options["relu"] = True
    ending = product.ending(sums.bias, layer.relu and "relu" not in options)
    return replace(
        sums.calls, options=options, finish=lambda c: ending(c[0].astype(np.float32, copy=False))
    )


def _plain(kernel: Kernel, product: Product, sums: _Sums, is_complete: bool) -> Routine:
    """The kernel gives the sums, and the host does what is left."""
    relu, offset = product.layer.relu, None if is_complete else sums.offset
    options = _offset_option(kernel, product, sums.offset) if is_complete else {}
    is_final = is_complete and product.is_exact and kernel.design.out_dtype == product.dtype.name
    if is_final and relu and kernel.has("relu"):
        options["relu"], relu = True, False
    ending = product.ending(sums.bias, relu)
    real_type = np.float64 if product.layer.y_scale else np.float32

    def finish(parts: list[Array]) -> Array:
        c = parts[0]
        if offset is not None:
            c = np.asarray(sum((part.astype(np.int64) for part in parts), offset))
        if product.is_exact:
            return ending(c.astype(product.dtype, copy=False))
        real: Array = c.astype(real_type)
        real *= sums.row_scale * sums.column_scale
        return ending(real)

    shift = 0 if is_final and not relu else None
    return replace(sums.calls, options=options, finish=finish, shift=shift)
