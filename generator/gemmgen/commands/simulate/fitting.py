"""A user's numbers as arrays of a given format: refused where they do not fit, never wrapped."""

from contextlib import suppress
from os import PathLike
from typing import Any

import numpy as np

from gemmgen.base.errors import InputError
from gemmgen.inputs import load_matrix
from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.formats import FORMATS, Format
from gemmgen_runtime.reference.arithmetic import Array, convert


def load_values(name: str, given: Any, fmt: Format) -> Array:
    """An array from an array, a list, a number, a number's text, or a .npy or CSV file."""
    if isinstance(given, str) and (number := parse_number(given)) is not None:
        return np.asarray(number)
    if isinstance(given, str | PathLike):
        return load_matrix(given, "float64" if fmt.block else fmt.name)
    try:
        values = np.asarray(given)
    except (TypeError, ValueError) as cause:
        raise InputError(f"{name} is not an array of numbers: {cause}") from None
    if isinstance(given, list | tuple) and values.dtype == np.float64 and not fmt.is_float:
        # numpy makes floats of a list that has integers on both sides of 2**63.
        exact = np.array(given, object)
        if all(isinstance(value, int) and value >= 0 for value in exact.flat):
            return exact.astype(np.uint64)
    return values


def fit_operand(name: str, values: Array | Blocks, fmt: Format, notes: list[str]) -> Array | Blocks:
    """A or B in `fmt`. Floats become a block format by its own rule, with a note."""
    if isinstance(values, Blocks):
        if values.format != fmt.name:
            raise InputError(f"{name} is in {values.format}, but the design takes {fmt.name}")
        if values.transposed != (name == "b"):
            raise InputError(f"the blocks of {name} must lie along K; give its transpose, {name}.T")
        return values
    if not fmt.block:
        return fit_values(name, values, fmt, notes)
    values = _plain_numbers(name, values)
    try:
        blocks = Blocks.quantize(values, fmt.name, axis=-2 if name == "b" else -1)
    except ValueError as cause:
        raise InputError(f"{name}: {cause}. Scale the data, or choose another format.") from None
    if changed := int(((blocks.dequantize() != values) & ~np.isnan(values)).sum()):
        notes.append(
            f"quantised {name} to {fmt.name} along K, which changed {changed:,} of "
            f"{values.size:,} values"
        )
    return blocks


def parse_number(text: str) -> int | float | None:
    """Whole numbers stay exact, since float64 would round those of 64 bits."""
    with suppress(ValueError):
        if -(1 << 63) <= int(text) < 1 << 64:
            return int(text)
    with suppress(ValueError):
        return float(text)
    return None


def fit_values(name: str, values: Array, fmt: Format, notes: list[str]) -> Array:
    """`values` in `fmt`. Floats that had to be rounded add a line to `notes`."""
    dtype = fmt.dtype
    if values.dtype == dtype and fmt.bits >= 8:
        return values
    values = _plain_numbers(name, values)
    with np.errstate(all="ignore"):
        if fmt.is_float:
            return _fit_floats(name, values, fmt, notes)
        if values.dtype.kind == "f":
            _refuse(name, values, values != np.floor(values), f"{fmt.name} holds whole numbers")
            outside = (values < fmt.min) | (values >= fmt.max + 1)  # both bounds are exact floats
        else:
            limits = np.iinfo(values.dtype)
            outside = (values < max(fmt.min, limits.min)) | (values > min(fmt.max, limits.max))
    _refuse(name, values, outside, f"{fmt.name} holds {fmt.min} to {fmt.max}")
    return values.astype(dtype)


def _plain_numbers(name: str, values: Array) -> Array:
    """The same values as native integers or float64."""
    known = FORMATS.get(values.dtype.name)
    if values.dtype.kind in "iu":
        return values.astype(values.dtype.newbyteorder("="), copy=False)
    if values.dtype.kind == "b" or (known and not known.is_float):
        return values.astype(np.int8)
    if values.dtype.kind == "f" or known:
        return values.astype(np.float64, copy=False)
    raise InputError(
        f"{name} holds {values.dtype.name} values, but it needs real numbers of at most 64 bits"
    )


def _fit_floats(name: str, values: Array, fmt: Format, notes: list[str]) -> Array:
    wide = values.astype(np.float64, copy=False)
    fitted = convert(wide, fmt)
    back = fitted.astype(np.float64)
    changed = (back != wide) & ~np.isnan(wide)
    _refuse(name, values, changed & ~np.isfinite(back), f"that is beyond the range of {fmt.name}")
    if values.dtype.kind != "f":
        inexact = changed | (back.astype(values.dtype) != values)
        reason = f"{fmt.name} cannot hold that integer (give floats to have them rounded)"
        _refuse(name, values, inexact, reason)
    elif changed.any():
        what = f"{int(changed.sum()):,} of {values.size:,} values of " if values.ndim else ""
        notes.append(f"rounded {what}{name} to {fmt.name}")
    return fitted


def _refuse(name: str, values: Array, bad: Any, reason: str) -> None:
    if not np.any(bad):
        return
    at = tuple(int(i) for i in np.unravel_index(np.argmax(bad), values.shape))
    others = int(np.sum(bad)) - 1
    raise InputError(
        f"{name}{list(at) if at else ''} is {values[at]}, but {reason}"
        + (f"; {others:,} more values do not fit" if others else "")
        + ". Change the data, or choose a type that holds it."
    )
