"""Fused dot products and block formats as docs/formats.md defines them, in exact fractions."""

import math
from fractions import Fraction

from support.oracle import apply, round_float

#: Bits that a product keeps below its group's largest exponent, by the accumulator's width.
FRACTION_BITS = {16: 16, 32: 24, 64: 53}


def exponent(value):
    return math.frexp(value)[1] - 1


def cut(exact, top, bits):
    step = Fraction(2) ** (top - bits)
    return math.trunc(exact / step) * step


def special(pairs):
    """The infinity or NaN that an exact sum would be, or else 0."""
    return sum(x * y for x, y in pairs if not (math.isfinite(x) and math.isfinite(y)))


def rounded(exact, fmt):
    return round_float(exact, fmt) if exact else 0.0


def fused_term(spec, xs, ys):
    pairs = [(x, y) for x, y in zip(xs, ys, strict=True)]
    if special(pairs):
        return special(pairs)
    products = [Fraction(x) * Fraction(y) for x, y in pairs]
    if any(products) and not (spec.a.finite_only and spec.b.finite_only):
        top = max(exponent(x) + exponent(y) for x, y in pairs if x and y)
        products = [cut(product, top, FRACTION_BITS[spec.acc.bits]) for product in products]
    return rounded(sum(products), spec.acc)


def block_term(spec, xs, ys, x_scale, y_scale):
    total = math.fsum(x * y for x, y in zip(xs, ys, strict=True))
    if not all(map(math.isfinite, (total, x_scale, y_scale))):
        return total * x_scale * y_scale
    top = exponent(x_scale) + exponent(y_scale)
    return rounded(Fraction(total) * cut(Fraction(x_scale) * Fraction(y_scale), top, 24), spec.acc)


def dot(spec, row, column, scales=None):
    """`scales` has, for each k, the pair of scales that applies to it."""
    total = 0.0
    for k in range(0, len(row), spec.k_width):
        group = row[k : k + spec.k_width], column[k : k + spec.k_width]
        term = block_term(spec, *group, *scales[k]) if scales else fused_term(spec, *group)
        total = apply("add", total, term, spec.acc)
    return total
