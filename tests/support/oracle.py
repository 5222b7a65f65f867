"""The kernel's arithmetic, one element at a time, in Python integers and exact fractions."""

import math
import operator
from fractions import Fraction


def round_float(exact, fmt):
    """The float nearest to a non-zero fraction, ties to even."""
    bias = 2 ** (fmt.exp_bits - 1) - 1
    size = abs(exact)
    exponent = size.numerator.bit_length() - size.denominator.bit_length()
    exponent -= size < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, 1 - bias) - fmt.man_bits)
    size = round(size / step) * step
    ulp = Fraction(1, 2**fmt.man_bits)
    if fmt.finite_only and size > (2 - 2 * ulp) * 2 ** (bias + 1):
        return math.nan
    if not fmt.finite_only and size > (2 - ulp) * 2**bias:
        size = math.inf
    return -float(size) if exact < 0 else float(size)


def convert(value, fmt):
    if not fmt.is_float:
        return min(max(value, fmt.min), fmt.max)
    if math.isinf(value) and fmt.finite_only:
        return math.nan
    return round_float(Fraction(value), fmt) if math.isfinite(value) and value else value


def wrap(value, fmt):
    return (value - fmt.min) % 2**fmt.bits + fmt.min


def apply(name, x, y, fmt):
    function = {
        "multiply": operator.mul,
        "add": operator.add,
        "min": min,
        "max": max,
        "and": operator.and_,
        "or": operator.or_,
        "xor": operator.xor,
    }[name]
    if not fmt.is_float:
        return wrap(function(x, y), fmt)
    if math.isnan(x) or math.isnan(y):
        return math.nan
    if name in ("min", "max"):
        return function(x, y, key=lambda value: (value, math.copysign(1, value)))
    exact = function(Fraction(x), Fraction(y)) if math.isfinite(x) and math.isfinite(y) else 0
    return round_float(exact, fmt) if exact else function(x, y)


def identity(name, fmt):
    if fmt.is_float:
        return {"multiply": 1.0, "add": 0.0, "min": math.inf, "max": -math.inf}[name]
    return {"multiply": 1, "min": fmt.max, "max": fmt.min, "and": wrap(-1, fmt)}.get(name, 0)


def dot(spec, row, column):
    fmt = spec.acc
    total = infinity = identity(spec.reduce_op, fmt)
    tropical = spec.map_op == "add" and spec.reduce_op in ("min", "max") and not fmt.is_float
    for x, y in zip(row, column, strict=True):
        if tropical:
            term = infinity if infinity in (x, y) else convert(x + y, fmt)
        else:
            term = apply(spec.map_op, x, y, fmt)
        total = apply(spec.reduce_op, total, term, fmt)
    return total


def rescale(spec, value, multiplier, shift):
    exact = Fraction(value * multiplier, 2**shift)
    if spec.rounding == "half_even":
        return round(exact)
    if spec.rounding == "half_up" or shift < 31:
        return math.floor(exact + Fraction(1, 2))
    product = value * multiplier
    high = math.trunc(Fraction(product + (2**30 if product >= 0 else 1 - 2**30), 2**31))
    if value == multiplier == -(2**31) and spec.acc.bits == 32:
        high = 2**31 - 1
    size = math.floor(Fraction(abs(high), 2 ** (shift - 31)) + Fraction(1, 2))
    return -size if high < 0 else size


def gemm(spec, a, b, epilogue):
    """C as nested lists."""
    fmt = spec.acc

    def plain(array):
        return array.astype(float).tolist() if fmt.is_float else array.tolist()

    def element(i, j):
        value = dot(spec, plain(a[i]), plain(b[:, j]))
        if epilogue.alpha is not None:
            value = apply("multiply", plain(epilogue.alpha), value, fmt)
        if epilogue.beta is not None and plain(epilogue.beta) != 0:
            old = convert(plain(epilogue.c[i])[j], fmt)
            if spec.is_multiply_add:
                old = apply("multiply", plain(epilogue.beta), old, fmt)
            value = apply(spec.reduce_op, old, value, fmt)
        if epilogue.bias is not None:
            value = apply("add", value, plain(epilogue.bias)[j], fmt)
        if epilogue.multiplier is not None:
            value = rescale(spec, value, int(epilogue.multiplier[j]), int(epilogue.shift[j]))
            value = max(value, 0) if epilogue.relu else value
            value += epilogue.c_zero
        elif epilogue.relu:
            value = apply("max", value, type(value)(0), fmt)
        return convert(value, spec.out)

    return [[element(i, j) for j in range(b.shape[1])] for i in range(len(a))]
