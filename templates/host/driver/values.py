"""A caller's values in the kernel's types."""

from __future__ import annotations

from functools import lru_cache
from typing import Any

import numpy as np

from .design import BUS_BYTES, ELEMENTS, LIMITS

#: For functions of shapes alone. A program repeats few shapes, and this halves the cost of a call.
remembered = lru_cache(maxsize=1024)

#: The elements in a bus word, by argument.
PER_WORD = {name: 8 * BUS_BYTES // bits for name, (_, bits) in ELEMENTS.items()}


def padded(name: str, count: int) -> int:
    """So many elements of an argument, grown to whole bus words."""
    return count + -count % PER_WORD[name]


def as_numbers(name: str, values: Any) -> np.ndarray:
    array = np.asarray(values)
    if array.dtype.kind == "f" and not isinstance(values, (np.ndarray, np.generic, float)):
        array = _keeping_large_integers(values, array)
    if array.dtype.kind not in "biufV":
        raise ValueError(f"{name} holds {array.dtype} values, but it needs real numbers")
    return array


def _keeping_large_integers(values: Any, floats: np.ndarray) -> np.ndarray:
    """numpy reads a list of integers as floats if some are below 2**63 and some are not."""
    if floats.size and floats.min() >= 0 and floats.max() >= 2.0**63:
        exact = np.array(values, object)
        if all(isinstance(value, (int, np.integer)) for value in exact.flat):
            return exact.astype(np.uint64)
    return floats


def fit(name: str, values: np.ndarray) -> np.ndarray:
    """The values in the argument's type. Floats are rounded; what does not fit is refused."""
    dtype = ELEMENTS[name][0]
    if values.dtype == dtype and name not in LIMITS:
        return values
    with np.errstate(all="ignore"):
        fitted = values.astype(dtype, copy=False)
        if fitted.dtype.kind not in "iu" and name in LIMITS:  # a float that would saturate
            fits = (values >= LIMITS[name][0]) & (values <= LIMITS[name][1])
        elif fitted.dtype.kind not in "iu":
            fits = np.isfinite(fitted) | np.isnan(values) | (np.isinf(fitted) & np.isinf(values))
        elif name in LIMITS:
            low, high = LIMITS[name]
            fits = (fitted == values) & (fitted >= low) & (fitted <= high)
        else:
            fits = fitted == values
    if not fits.all():
        raise ValueError(f"{name} holds {values[~fits].flat[0]}, which the kernel cannot take")
    return fitted


def bit_pattern(name: str, value: Any) -> int:
    """A scalar as its register holds it."""
    if type(value) in (int, float):  # -0.0 equals 0.0, so the text tells them apart
        return _remembered_pattern(name, value, repr(value))
    return _pattern(name, value)


@remembered
def _remembered_pattern(name: str, value: float, text: str) -> int:
    return _pattern(name, value)


def _pattern(name: str, value: Any) -> int:
    values = as_numbers(name, value)
    if values.size != 1:
        raise ValueError(f"{name} has shape {values.shape}, but it must be one number")
    fitted = fit(name, values)
    return int(fitted.view(f"u{fitted.itemsize}").item())


def is_on(name: str, value: Any) -> bool:
    """A switch, also as the text of a configuration file gives it."""
    if not isinstance(value, (str, bytes)):
        return bool(value)
    word = value.strip().lower()
    if word not in ("true", "false", "yes", "no", "on", "off", "1", "0"):
        raise ValueError(f"{name} is {value!r}, but it must be True or False")
    return word in ("true", "yes", "on", "1")
