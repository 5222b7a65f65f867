"""The widths of a lane's fused dot product, which decide how its result is rounded.

The RTL derives the same widths in `gg_lane_pkg`.
"""

from __future__ import annotations

from gemmgen_runtime.formats import E8M0, Format
from gemmgen_runtime.intmath import clog2
from gemmgen_runtime.machine import Machine

#: The most bits kept of the product of two scales' significands: two before the point, 24 after.
MAX_FACTOR_BITS = 26


def is_fused(spec: Machine) -> bool:
    """Whether `k_width` products are summed in fixed point and enter a float sum together."""
    return spec.acc.is_float and spec.k_width > 1


def integer_operands(spec: Machine) -> tuple[Format, Format] | None:
    """What the multipliers take, if they take integers. Twice an FP4 value is one."""
    if not spec.acc.is_float:
        return _narrowed(spec.a.element), _narrowed(spec.b.element)
    elements = (spec.a.element, spec.b.element)
    if not is_fused(spec) or any(fmt.is_float and fmt.has_nan for fmt in elements):
        return None
    return _decoded(spec.a), _decoded(spec.b)


def _narrowed(fmt: Format) -> Format:
    return Format(f"{fmt.kind}{fmt.width}", fmt.kind, fmt.width) if fmt.fixed else fmt


def _decoded(fmt: Format) -> Format:
    if fmt.block and fmt.block.has_mode:
        return Format("int8", "int", 8)
    bits = fmt.bits + (fmt.zero_bits > 0 or fmt.element.is_float)
    return Format(f"int{bits}", "int", bits)


def significand_bits(fmt: Format) -> int:
    """Of a float or a scale, with the bit before the point."""
    return 1 if fmt == E8M0 else fmt.man_bits + 1


def top_exponent(fmt: Format) -> int:
    """The largest exponent of an unpacked float. That of the smallest subnormal is 1."""
    return (1 << fmt.exp_bits) + significand_bits(fmt) - 2


def sums_exactly(spec: Machine) -> bool:
    """Whether the floats' range is so short that every product fits one fixed-point word."""
    return spec.a.element.finite_only and spec.b.element.finite_only


def fraction_bits(spec: Machine) -> int:
    """Bits that each float product keeps below the largest exponent of its group."""
    if sums_exactly(spec):
        return top_exponent(spec.a.element) + top_exponent(spec.b.element) - 2
    return max(significand_bits(spec.acc), 16)


def sum_bits(spec: Machine) -> int:
    """Of a group's fixed-point sum, with its sign."""
    integers = integer_operands(spec)
    term = integers[0].bits + integers[1].bits if integers else fraction_bits(spec) + 3
    return term + clog2(spec.k_width)


def factor_bits(spec: Machine) -> int:
    """Bits kept of the product of the scales' significands; 0 if there is none to multiply by."""
    scales = [fmt.block.full_scale for fmt in (spec.a, spec.b) if fmt.block]
    if all(scale == E8M0 for scale in scales):
        return 0
    return min(sum(map(significand_bits, scales)), MAX_FACTOR_BITS)
