"""The options of the steps `table` and `residual`, which work on requantised bytes."""

from __future__ import annotations

from typing import Any

import numpy as np

from gemmgen_runtime.driver.arrays import DeviceArray
from gemmgen_runtime.driver.values import Element, as_numbers, fit
from gemmgen_runtime.driver.views import View
from gemmgen_runtime.interface import RESIDUAL_FRACTION_BITS, RESIDUAL_SCALE_BITS

TABLE_ENTRIES = 256
#: The numbers that go with `residual`, as a caller gives them, and their defaults.
RESIDUAL_ZEROS = {"term_zero": 0, "residual_zero": 0, "sum_zero": 0}
RESIDUAL_SCALES = {"term_scale": 1.0, "residual_scale": 1.0}
RESIDUAL_NUMBERS = {**RESIDUAL_ZEROS, **RESIDUAL_SCALES}

_SCALE_LIMIT = 1 << RESIDUAL_SCALE_BITS - RESIDUAL_FRACTION_BITS


def residual_number(name: str, value: Any, out: Element) -> np.ndarray:
    """A zero point or a scale, as its register holds it. `out` is the type of C."""
    values = as_numbers(name, value)
    if values.size != 1:
        raise ValueError(f"{name} has shape {values.shape}, but it must be one number")
    if name in RESIDUAL_ZEROS:
        return np.array(fit(name, values.reshape(()), out), np.int32)
    real = float(values.reshape(()))
    if not 0 <= real < _SCALE_LIMIT:
        raise ValueError(
            f"{name} is {real:g}, but it must be at least 0 and below {_SCALE_LIMIT}; "
            "give that input's scale divided by the scale of the sum"
        )
    units = round(real * (1 << RESIDUAL_FRACTION_BITS))
    return np.array(min(units, (1 << RESIDUAL_SCALE_BITS) - 1), np.uint32)


def checked_table(values: Any, element: Element) -> Any:
    """The table as a stack of one row."""
    if values.size != TABLE_ENTRIES or TABLE_ENTRIES not in values.shape:
        raise ValueError(
            f"table has shape {values.shape}, but it needs {TABLE_ENTRIES} values of "
            f"{element.format.name}: entry i replaces the value whose bit pattern is i"
        )
    shape = (1, 1, TABLE_ENTRIES)
    if isinstance(values, DeviceArray):
        return values.as_operand("table", shape)
    return fit("table", values, element).reshape(shape)


def stacked_residual(
    values: Any, element: Element, result: tuple[int, ...], stack: tuple[int, int, int]
) -> Any:
    """The residual, broadcast to the shape `result` and then reshaped to `stack`.

    A matrix that the whole batch shares stays single.
    """
    pairs = zip(values.shape[::-1], result[::-1])
    if values.ndim > len(result) or any(size not in (1, wanted) for size, wanted in pairs):
        raise ValueError(f"residual has shape {values.shape}, but the result has shape {result}")
    if isinstance(values, DeviceArray):
        offset, shape, strides = values.view
        steps = [0 if size == 1 else stride for size, stride in zip(shape, strides)]
        view = View(offset, result, (0,) * (len(result) - len(shape)) + tuple(steps))
        repeats_columns = stack[2] > 1 and not view.strides[-1]
        spread = DeviceArray(values.storage, view)
        found = None if repeats_columns else spread.as_operand("residual", stack)
        if found is not None:
            return found if found.view.strides[0] else found[:1]
        values = values.on_host("no strides describe how residual is stacked or broadcast")
    each = np.broadcast_to(fit("residual", values, element), result).reshape(stack)
    return each if each.strides[0] else each[:1]
