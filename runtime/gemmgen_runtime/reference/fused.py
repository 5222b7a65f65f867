"""Fused dot products: each group of `k_width` products enters the sum with one addition."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from gemmgen_runtime import modes, widths
from gemmgen_runtime.formats import Format
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.reference.arithmetic import Array, convert
from gemmgen_runtime.reference.summation import Planes, Summation, widened

#: Stands for the exponent of a zero: so low that a product with it is never the largest.
_NO_EXPONENT = -8000
#: While no exponent is further from 0 than this, float32 holds every product and its scaling.
_MODEST_EXPONENT = 48


class FusedGroups(Summation):
    """Products are cut, toward zero, to `fraction_bits` below their group's largest exponent."""

    def __init__(self, spec: Machine, flush: bool = False) -> None:
        super().__init__(spec, flush)
        # A group takes many numpy calls, so a block four times too large for the cache is faster.
        self.values_per_sum = ceil_div(spec.k_width, 4)
        self.fraction = widths.fraction_bits(spec)
        self.integer = np.int32 if widths.sum_bits(spec) <= 32 else np.int64
        self.product_bits = spec.a.man_bits + spec.b.man_bits + 2

    def prepare(self, planes: Planes, fmt: Format) -> tuple[Array, ...]:
        """The finite values, their exponents, and what stands in for them among infinities."""
        dtype = np.float32 if self.product_bits <= 24 and self.fraction <= 24 else np.float64
        values = _grouped(widened(planes["elements"], fmt, dtype), self.spec.k_width)
        values, stand_ins = _without_specials(values)
        exponents = (np.frexp(values)[1] - 1).astype(np.int16)
        if np.abs(exponents).max(initial=0) > _MODEST_EXPONENT:
            values = values.astype(np.float64, copy=False)
        exponents[values == 0] = _NO_EXPONENT
        return values, exponents, *stand_ins

    def sums(self, a: Sequence[Array], b: Sequence[Array]) -> Array:
        acc = self.identities(a[0], b[0])
        shape = (len(acc), self.spec.k_width, *acc.shape[1:])
        exponents, terms = np.empty(shape, np.int16), np.empty(shape, self.integer)
        products = np.empty(shape, np.result_type(a[0], b[0]))
        lowest = -2 * _MODEST_EXPONENT if products.itemsize == 4 else -400
        for group in range(a[0].shape[1]):
            x, x_exponents = (part[:, group, :, :, None] for part in a[:2])
            y, y_exponents = (part[:, group, :, None] for part in b[:2])
            top = np.add(x_exponents, y_exponents, out=exponents).max(1).astype(np.int32)
            if 64 in (self.spec.a.bits, self.spec.b.bits):
                power = top - self.fraction
                terms = _float64_terms(x, y, top[:, None] - exponents)
            else:
                power = np.maximum(top, lowest) - self.fraction
                np.multiply(x, y, out=products)
                products *= _power_of_two(-power, products.dtype)[:, None]
                np.copyto(terms, products, casting="unsafe")  # the cast drops the fraction
            term = _rounded(terms.sum(1, dtype=self.integer), power, self.spec.acc)
            acc = self.reduce(acc, _with_specials(term, a, b, group))
        return acc


class ExactGroups(Summation):
    """A group's sum is exact, and is then multiplied by its scales, if it has any."""

    values_per_sum = 2

    def prepare(self, planes: Planes, fmt: Format) -> tuple[Array, ...]:
        """The finite elements, the scales, and what stands in for the elements among NaNs."""
        k_width, k = self.spec.k_width, planes["elements"].shape[1]
        dtype = np.float32 if widths.sum_bits(self.spec) <= 25 else np.float64
        if fmt.block and fmt.block.has_mode:
            nibbles, ways = (planes[name].swapaxes(1, 2) for name in ("elements", "zeros"))
            levels = modes.levels(nibbles, ways, k_width).swapaxes(1, 2).astype(dtype)
            return _grouped(levels, k_width), modes.full_scales(planes["scales"], planes["zeros"])
        values = widened(planes["elements"], fmt.element, dtype)
        if "zeros" in planes:
            values -= planes["zeros"].repeat(k_width, 1)[:, :k]
        values = _grouped(values, k_width)
        stand_ins: tuple[Array, ...] = ()
        if fmt.element.is_float and fmt.element.has_nan:
            values, stand_ins = _without_specials(values)
        if not fmt.block:
            return values, np.ones_like(values[:, :, 0]), *stand_ins
        scales = widened(planes["scales"], fmt.block.scale, np.float64)
        return values, scales * 2.0**fmt.block.exponent, *stand_ins

    def sums(self, a: Sequence[Array], b: Sequence[Array]) -> Array:
        acc = self.identities(a[0], b[0])
        for group in range(a[0].shape[1]):
            factors = self._factors(a[1][:, group, :, None], b[1][:, group, None])
            exact = (a[0][:, group].swapaxes(1, 2) @ b[0][:, group]) * factors
            acc = self.reduce(acc, _with_specials(convert(exact, self.spec.acc), a, b, group))
        return acc

    def _factors(self, x: Array, y: Array) -> Array:
        """The products of the scales, cut toward zero where a significand has too many bits."""
        if widths.factor_bits(self.spec) < widths.MAX_FACTOR_BITS:
            return np.asarray(x * y)
        (x, x_exponents), (y, y_exponents) = np.frexp(x), np.frexp(y)
        factors: Array = np.trunc(np.ldexp(x, widths.MAX_FACTOR_BITS) * y)
        factors *= np.ldexp(1.0, x_exponents - widths.MAX_FACTOR_BITS)
        factors *= np.ldexp(1.0, y_exponents)
        return factors


def _grouped(values: Array, k_width: int) -> Array:
    """Batch × groups × k_width × lines, with zeros past the end of K."""
    batch, k, lines = values.shape
    if k % k_width:
        values = np.pad(values, ((0, 0), (0, -k % k_width), (0, 0)))
    return values.reshape(batch, ceil_div(k, k_width), k_width, lines)


def _without_specials(values: Array) -> tuple[Array, tuple[Array, ...]]:
    """The values with 0 for infinities and NaNs and, if there were any, those among the signs."""
    finite = np.isfinite(values)
    if finite.all():
        return values, ()
    return np.where(finite, values, 0), (np.where(finite, np.sign(values), values),)


def _with_specials(term: Array, a: Sequence[Array], b: Sequence[Array], group: int) -> Array:
    """A group's term, or the infinity or NaN that its exact sum would be."""
    if len(a) == len(b) == 2:
        return term
    x, y = (p[2][:, group] if len(p) > 2 else np.sign(p[0][:, group]) for p in (a, b))
    special = np.einsum("ikn,ikm->inm", x, y)
    return np.where(np.isfinite(special), term, special.astype(np.float32).astype(term.dtype))


def _power_of_two(exponents: Array, dtype: np.dtype[np.floating]) -> Array:
    """Of exponents in the normal range. Writing the bits is several times faster than ldexp."""
    info = np.finfo(dtype)
    biased = (exponents + (info.maxexp - 1)).astype(f"i{dtype.itemsize}", copy=False)
    powers: Array = (biased << info.nmant).view(dtype)
    return powers


def _float64_terms(x: Array, y: Array, distances: Array) -> Array:
    """The top 55 bits of each 106-bit product of significands, shifted down by its distance."""
    (x_high, x_low), (y_high, y_low) = (
        np.divmod(np.ldexp(np.abs(np.frexp(v)[0]), 53).astype(np.int64), 1 << 27) for v in (x, y)
    )
    middle = x_high * y_low + x_low * y_high + (x_low * y_low >> 27)
    sizes = ((x_high * y_high << 3) + (middle >> 24)) >> np.minimum(distances, 63)
    return np.asarray(np.where(np.signbit(x) == np.signbit(y), sizes, -sizes))


def _rounded(integers: Array, power: Array, fmt: Format) -> Array:
    """integers * 2**power, rounded once."""
    if fmt.bits < 64:
        return convert(integers * _power_of_two(power, np.dtype(np.float64)), fmt)
    sizes = np.abs(integers)
    lost = np.maximum(np.frexp(sizes)[1] - 53, -1074 - power).clip(0, 62).astype(np.int64)
    kept = sizes >> lost
    twice_rest = (sizes - (kept << lost)) * 2
    kept += twice_rest + (kept & 1) > 1 << lost
    return np.asarray(np.ldexp(np.copysign(kept, integers), power + lost))
