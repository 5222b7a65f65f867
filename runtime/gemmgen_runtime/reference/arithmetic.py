"""The operators and conversions of the kernel, element by element on numpy arrays."""

from __future__ import annotations

from typing import Any, Callable

import numpy as np

from gemmgen_runtime.formats import Format
from gemmgen_runtime.rounding import round_floats

Array = np.ndarray
Binary = Callable[[Array, Array], Array]


def to_bits(values: Array) -> Array:
    """The same memory as unsigned integers."""
    return values.view(f"u{values.itemsize}")


def from_bits(patterns: Any, fmt: Format) -> Array:
    dtype = fmt.dtype
    return wrap(np.asarray(patterns, f"u{dtype.itemsize}").view(dtype), fmt)


def wrap(values: Array, fmt: Format) -> Array:
    """Values of `fmt.dtype`, cut to the format's own bits where numpy's type has more."""
    spare = (8 * values.itemsize if fmt.fixed else fmt.stored.bits) - fmt.width
    if not spare:
        return values
    shift = values.dtype.type(spare)
    return np.asarray(values << shift >> shift)


def same(x: Array, y: Array, fmt: Format) -> Array:
    """Where two arrays agree bit for bit. Any NaN equals any other."""
    equal: Array = to_bits(x) == to_bits(y)
    if not fmt.is_float:
        return equal
    with np.errstate(invalid="ignore"):
        return np.asarray(equal | (np.isnan(x) & np.isnan(y)))


def convert(values: Array, fmt: Format) -> Array:
    """Values of the same family as `fmt`: floats are rounded once, integers saturate."""
    dtype = fmt.dtype
    if not fmt.is_float:
        source = np.iinfo(values.dtype)
        low, high = (values.dtype.type(v) for v in _overlap(source.min, source.max, fmt))
        return np.asarray(np.clip(values, low, high), dtype)
    return round_floats(values, fmt)


def _overlap(low: int, high: int, fmt: Format) -> tuple[int, int]:
    return max(low, fmt.min), min(high, fmt.max)


def operator(name: str, fmt: Format) -> Binary:
    """An operator on arrays of `fmt`. Integers wrap."""
    if fmt.is_float and name == "min":
        return _ordering_zeros(np.minimum, np.bitwise_or)
    if fmt.is_float and name == "max":
        return _ordering_zeros(np.maximum, np.bitwise_and)
    return lambda x, y: wrap(UFUNCS[name](x, y), fmt)


UFUNCS: dict[str, Binary] = {
    "multiply": np.multiply,
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}


def _ordering_zeros(pick: Binary, merge_signs: Binary) -> Binary:
    """numpy leaves the choice between -0 and +0 open. Equal values differ only in that sign."""

    def apply(x: Array, y: Array) -> Array:
        result = pick(x, y)
        tied = x == y
        if tied.any():
            np.copyto(to_bits(result), merge_signs(to_bits(x), to_bits(y)), where=tied)
        return result

    return apply


def add_with_infinity(infinity: Array, fmt: Format) -> Binary:
    """Integer addition in which `infinity` absorbs and finite sums saturate."""
    low, high = (fmt.dtype.type(limit) for limit in (fmt.min, fmt.max))

    def apply(x: Array, y: Array) -> Array:
        # Clamping y to what x leaves room for needs no wider type.
        total: Array = x + np.minimum(
            np.maximum(y, low - np.minimum(x, 0)), high - np.maximum(x, 0)
        )
        np.copyto(total, infinity, where=(x == infinity) | (y == infinity))
        return total

    return apply
