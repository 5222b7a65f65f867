"""Fixed-point values: from the sums to C, and between floats and the integers that memory holds."""

from __future__ import annotations

from typing import Any

import numpy as np

from gemmgen_runtime.fixed_point import Fixed, Quantizer
from gemmgen_runtime.formats import Format
from gemmgen_runtime.reference.arithmetic import Array


def reals(values: Array, fmt: Format) -> Array:
    """The numbers that stored values stand for: float64 for fixed point, and else themselves."""
    if not fmt.fixed:
        return values
    return np.asarray(np.ldexp(values.astype(np.float64), -fmt.fixed.fraction))


def nearest_units(numbers: Array, fixed: Fixed) -> Array:
    """Floats in units of the type's last bit, rounded by its mode but not yet held to its range."""
    units = np.ldexp(numbers.astype(np.float64), fixed.fraction)
    # Every size below a quarter rounds alike, and the smallest may have been lost in the scaling.
    units = np.where(np.abs(units) < 0.25, np.sign(numbers) / 4, units)
    floor = np.floor(units)
    rest = units - floor
    # Just above -0.5 that difference is itself rounded, so ties are found from the midpoint.
    middle = np.where(rest == 0, np.inf, floor + 0.5)
    is_up = _is_up(fixed, units < 0, floor % 2 == 1, rest > 0, units == middle, units > middle)
    return np.asarray(floor + is_up)


def quantize(sums: Array, quantizer: Quantizer, dtype: np.dtype[Any]) -> Array:
    """The integers of C, from those of the sums."""
    to, dropped, added = quantizer
    size = max(int(sums.max(initial=0)), -int(sums.min(initial=0))).bit_length()
    is_wide = max(size + added, dropped, to.width) > 61
    exact = sums.astype(object if is_wide else np.int64) << added
    floor = exact >> dropped
    twice, unit = 2 * (exact - (floor << dropped)), 1 << dropped
    is_up = _is_up(to, exact < 0, floor % 2 == 1, twice > 0, twice == unit, twice > unit)
    value = floor + is_up.astype(floor.dtype)
    if to.overflow == "AP_WRAP":
        value = (value - to.least) % (1 << to.width) + to.least
    elif to.overflow == "AP_SAT_ZERO":
        value[(value < to.least) | (value > to.most)] = 0
    else:
        value[value < to.least], value[value > to.most] = to.least, to.most
    return np.asarray(value, dtype)


def _is_up(
    to: Fixed, negative: Array, odd: Array, inexact: Array, tie: Array, past_half: Array
) -> Array:
    """Where a value goes to the integer above its floor. `odd` is about the floor."""
    if to.quantization.startswith("AP_TRN"):
        return np.asarray(inexact & negative & (to.quantization == "AP_TRN_ZERO"))
    tie_up: Any = {
        "AP_RND": True,
        "AP_RND_ZERO": negative,
        "AP_RND_MIN_INF": False,
        "AP_RND_INF": ~negative,
        "AP_RND_CONV": odd,
    }[to.quantization]
    return np.asarray(past_half | (tie & tie_up))
