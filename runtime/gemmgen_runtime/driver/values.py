"""A caller's numbers in the kernel's types: floats are rounded, and nothing else may change."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np

from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.fixed_point import Fixed
from gemmgen_runtime.formats import FORMATS, Format
from gemmgen_runtime.gguf_terms import weight_terms
from gemmgen_runtime.gguf_types import GGUF_TYPES
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.reference.fixed import nearest_units, reals
from gemmgen_runtime.rounding import round_floats

#: For functions of shapes alone. A program repeats few shapes, and this halves the cost of a call.
remembered = lru_cache(maxsize=1024)

#: The largest float4_e2m1fn. That format has no infinity or NaN to show that a value was larger.
_E2M1_MAX = 6


class Element:
    """The type of one argument's values. Equal types are one object, which is quick to compare."""

    def __init__(self, fmt: Format, limits: tuple[int, int] | None, bus_bytes: int) -> None:
        self.format, self.bus_bytes = fmt, bus_bytes
        #: The least and the greatest value, where the format holds more.
        self.limits = limits
        #: On the host. A block format is given and read back as the floats that it stands for.
        self.dtype: np.dtype[Any] = np.dtype(np.float64) if fmt.block else fmt.dtype
        #: As a caller gets it back. Inside the driver, a fixed-point value is its integer.
        self.real_dtype = np.dtype(np.float64) if fmt.fixed else self.dtype
        #: In device memory.
        self.bits = fmt.bits
        self.per_word = 8 * bus_bytes // self.bits
        #: Whether every value of `dtype` is allowed.
        self.fills_dtype = not (limits or fmt.fixed) and fmt.bits == 8 * self.dtype.itemsize

    def padded(self, count: int) -> int:
        """`count` elements, grown to whole bus words."""
        return count + -count % self.per_word


_element = lru_cache(maxsize=None)(Element)


def elements_of(design: Machine) -> dict[str, Element]:
    """By the name of each argument that the design uses."""
    elements = {
        name: _element(a.format, a.limits, design.bus_bytes)
        for name, a in design.interface.arguments.items()
        if a.used
    }
    if design.is_fixed_point and "bias" in elements:
        fixed = design.sums._replace(quantization="AP_RND_CONV")
        fmt = replace(design.acc.stored, name=fixed.name, fixed=fixed)
        elements["bias"] = _element(fmt, None, design.bus_bytes)
    return elements


def as_numbers(name: str, values: Any) -> np.ndarray:
    """An array of real numbers, from anything that numpy takes for one."""
    try:
        array = np.asarray(values)
    except (TypeError, ValueError) as cause:
        raise ValueError(f"{name} is not an array of numbers: {cause}") from None
    if array.dtype.kind == "f" and isinstance(values, (list, tuple)):
        return _keeping_large_integers(values, array)
    if array.dtype.kind in "biuf" or array.dtype.name in FORMATS:
        return array
    raise ValueError(
        f"{name} holds {array.dtype.name} values, but it needs real numbers of at most 64 bits"
    )


def _keeping_large_integers(values: Any, floats: np.ndarray) -> np.ndarray:
    """numpy reads a list of integers as floats if some are below 2**63 and some are not."""
    if floats.size and floats.min() >= 0 and floats.max() >= 2.0**63:
        exact = np.array(values, object)
        if all(isinstance(value, (int, np.integer)) for value in exact.flat):
            return exact.astype(np.uint64)
    return floats


def on_host(name: str, values: Any, element: Element) -> np.ndarray | Blocks:
    """What a caller gave for an argument, with a shape but not yet in its type."""
    if not isinstance(values, Blocks):
        return as_numbers(name, values)
    taken, is_gguf = element.format.name, name == "b" and values.format in GGUF_TYPES
    if values.format != taken and not (is_gguf and taken == "gguf"):
        way_out = "; a design with dtype nbits8 and b_dtype gguf takes it" if is_gguf else ""
        raise ValueError(
            f"{name} is in {values.format}, but the kernel takes {taken} there{way_out}"
        )
    if values.transposed != (name == "b"):
        side = "columns" if name == "b" else "rows"
        raise ValueError(f"the blocks of {name} must run along K, in its {side}; pass its .T")
    return weight_terms(values) if (values.format, taken) == ("q4_0", "gguf") else values


def gguf_type_of(values: Any, element: Element) -> str | None:
    """The type of what `on_host` gave, if the kernel takes that with a longer K."""
    is_other = isinstance(values, Blocks) and values.format != element.format.name
    return str(values.format) if is_other else None


def fit(name: str, values: Any, element: Element, notes: list[str] | None = None) -> Any:
    """An array or `Blocks` in the argument's type. A line in `notes` tells of any rounding.

    For a block format, `values` must be a matrix or a stack of them.
    """
    fmt = element.format
    if fmt.block:
        return values if isinstance(values, Blocks) else _quantized(name, values, fmt, notes)
    if element.fills_dtype and values.dtype == element.dtype:
        return values
    with np.errstate(all="ignore"):
        if fmt.fixed:
            return _as_fixed(name, _native(values), fmt, fmt.fixed, notes)
        if fmt.is_float:
            return _as_floats(name, _native(values), fmt, notes)
        return _as_integers(name, _native(values), element)


def _native(values: np.ndarray) -> np.ndarray:
    """The same values in one of numpy's own types of integer, or a float of 32 bits or more."""
    kind, known = values.dtype.kind, FORMATS.get(values.dtype.name)
    if kind in "iu" or (kind == "f" and values.itemsize >= 4):
        return values.astype(values.dtype.newbyteorder("="), copy=False)
    return values.astype(np.float32 if known and known.is_float else np.int8)


def _as_integers(name: str, values: np.ndarray, element: Element) -> np.ndarray:
    fmt = element.format
    least, most = element.limits or (fmt.min, fmt.max)
    if values.dtype.kind == "f":
        _refuse(name, values, values != np.floor(values), f"{fmt.name} holds whole numbers")
    # As Python's numbers, the extremes compare exactly whatever their types.
    if values.size and not least <= values.min().item() <= values.max().item() <= most:
        exact = values.astype(object)
        holder = "it must be from" if element.limits else f"{fmt.name} holds"
        _refuse(name, values, (exact < least) | (exact > most), f"{holder} {least} to {most}")
    return values.astype(element.dtype, copy=False)


def _as_floats(name: str, values: np.ndarray, fmt: Format, notes: list[str] | None) -> np.ndarray:
    is_whole = values.dtype.kind != "f"
    floats = values.astype(np.float64) if is_whole else values
    fitted = round_floats(floats, fmt)
    beyond = f"that is beyond the range of {fmt.name}"
    if not fmt.has_nan:
        _refuse(name, values, ~(np.abs(floats) <= _E2M1_MAX), beyond)
    elif not np.isfinite(fitted).all():
        changed = (fitted.astype(floats.dtype) != floats) & ~np.isnan(floats)
        _refuse(name, values, changed & ~np.isfinite(fitted), beyond)
    if is_whole:
        back = fitted.astype(np.float64)
        inexact = (back != floats) | (back.astype(values.dtype) != values)
        reason = f"{fmt.name} cannot hold that integer (give floats to have them rounded)"
        _refuse(name, values, inexact, reason)
    elif notes is not None and (changed := _count_changed(values, fitted.astype(np.float64))):
        what = f"{changed:,} of {values.size:,} values of " if values.ndim else ""
        notes.append(f"rounded {what}{name} to {fmt.name}")
    return fitted


def _as_fixed(
    name: str, values: np.ndarray, fmt: Format, fixed: Fixed, notes: list[str] | None
) -> np.ndarray:
    units = nearest_units(values, fixed)
    least, most = (np.ldexp(float(limit), -fixed.fraction) for limit in (fmt.min, fmt.max))
    fits = (units >= float(fmt.min)) & (units < float(fmt.max + 1))
    _refuse(name, values, ~fits, f"{fmt.name} holds {least} to {most}")
    fitted = units.astype(fmt.dtype)
    if notes is not None and (changed := _count_changed(values, reals(fitted, fmt))):
        notes.append(f"rounded {changed:,} of {values.size:,} values of {name} to {fmt.name}")
    return fitted


def _quantized(name: str, values: np.ndarray, fmt: Format, notes: list[str] | None) -> Blocks:
    values = _native(values)
    try:
        blocks = Blocks.quantize(values, fmt.name, axis=-2 if name == "b" else -1)
    except ValueError as cause:
        raise ValueError(f"{name}: {cause}. Scale the data, or choose another format.") from None
    if notes is not None and (changed := _count_changed(values, blocks.dequantize())):
        notes.append(
            f"quantised {name} to {fmt.name} along K, which changed {changed:,} of "
            f"{values.size:,} values"
        )
    return blocks


def _count_changed(given: np.ndarray, fitted: np.ndarray) -> int:
    return int(np.count_nonzero((fitted != given) & ~np.isnan(given)))


def _refuse(name: str, values: np.ndarray, bad: Any, reason: str) -> None:
    if not np.any(bad):
        return
    at = tuple(int(i) for i in np.unravel_index(np.argmax(bad), values.shape))
    others = int(np.sum(bad)) - 1
    raise ValueError(
        f"{name}{list(at) if at else ''} is {values[at]}, but {reason}"
        + (f"; {others:,} more values do not fit" if others else "")
        + ". Change the data, or choose a type that holds it."
    )


def largest_in(integers: np.ndarray) -> int:
    """The largest size of any, sign aside."""
    return max(int(integers.max(initial=0)), -int(integers.min(initial=0)))


def scalar(name: str, value: Any, element: Element, notes: list[str] | None = None) -> np.ndarray:
    """One number in the argument's type, as an array with no axis."""
    if notes is None and type(value) in (int, float):
        return _remembered_scalar(name, value, repr(value), element)
    values = as_numbers(name, value)
    if values.size != 1:
        raise ValueError(f"{name} has shape {values.shape}, but it must be one number")
    return np.array(fit(name, values.reshape(()), element, notes))


@remembered
def _remembered_scalar(name: str, value: float, text: str, element: Element) -> np.ndarray:
    """`text` tells apart the values that are equal, such as 0.0 and -0.0."""
    return scalar(name, value, element, [])


def bit_pattern(value: np.ndarray) -> int:
    """A scalar as its registers hold it."""
    return int.from_bytes(value.tobytes(), "little")


def is_on(name: str, value: Any) -> bool:
    """A switch, also as the text of a configuration file gives it."""
    if isinstance(value, (bool, np.bool_)):
        return bool(value)
    word = str(value).strip().lower()
    if word not in ("true", "false", "yes", "no", "on", "off", "1", "0"):
        raise ValueError(f"{name} is {value!r}, but it must be True or False")
    return word in ("true", "yes", "on", "1")
