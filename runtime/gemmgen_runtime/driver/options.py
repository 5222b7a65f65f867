"""The shapes of a call, and its epilogue options in their types and shapes."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from gemmgen_runtime.driver.arrays import DeviceArray
from gemmgen_runtime.driver.byte_steps import (
    RESIDUAL_NUMBERS,
    checked_table,
    residual_number,
    stacked_residual,
)
from gemmgen_runtime.driver.stacks import as_stack, items_of
from gemmgen_runtime.driver.values import Element, fit, is_on, on_host, remembered, scalar
from gemmgen_runtime.interface import OPTION_STEPS, STEPS
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.reference.fixed import reals

#: The options that the kernel reads from an array of their own, each with its kind of shape.
STEP_ARRAYS = {array.name: array.shape for step in STEPS.values() for array in step.arrays}
#: Those that have a value for each of C's "columns" or "rows".
SIDE_ARRAYS = {name: shape for name, shape in STEP_ARRAYS.items() if shape in ("columns", "rows")}


class Sizes(NamedTuple):
    """The sizes of one call."""

    #: The leading axes of the result.
    stack: tuple[int, ...]
    #: Of the result. As in numpy, a vector's axis is not in it.
    shape: tuple[int, ...]
    batch: int
    n: int
    k: int
    m: int


@remembered
def sizes_of(a: tuple[int, ...], b: tuple[int, ...]) -> Sizes:
    """From the shapes of the operands, as `numpy.matmul` reads them."""
    for name, shape, wanted in (("a", a, "N x K"), ("b", b, "K x M")):
        if not shape:
            raise ValueError(
                f"{name} is one number, but it must be {wanted}, a stack of those or a vector"
            )
    refusal, k = f"cannot multiply shapes {a} and {b}", b[max(len(b) - 2, 0)]
    if a[-1] != k:
        raise ValueError(
            f"{refusal}: K is {a[-1]} in one and {k} in the other; "
            "give them as N x K and K x M, whatever the layout"
        )
    try:
        stack = np.broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        raise ValueError(
            f"{refusal}: stacks must be equally long, unless one operand is a single matrix"
        ) from None
    rows, columns = a[-2:-1], b[1:][-1:]
    n, m = math.prod(rows), math.prod(columns)
    return Sizes(stack, stack + rows + columns, math.prod(stack), n, k, m)


class Reader:
    """Brings what a caller gave for one call to the kernel's types, and to stacks of matrices."""

    def __init__(
        self, design: Machine, elements: Mapping[str, Element], notes: list[str] | None = None
    ) -> None:
        self._design, self._elements, self._notes = design, elements, notes

    def array(self, name: str, values: Any) -> Any:
        """A device array, `Blocks` or a numpy array, in the shape that it was given."""
        element = self._elements[name]
        if not isinstance(values, DeviceArray):
            return on_host(name, values, element)
        held = values.storage.element
        if held is element:
            return values
        own, wanted = held.format, element.format
        if own.fixed and wanted.fixed and wanted.fixed.reads(own.fixed):
            return values if own.bits == wanted.bits else values.as_given(f"{name} must be packed")
        if bool(held.format.block) != bool(element.format.block):
            return values.on_host(f"{name} must be converted from {held.format.name}")
        if held.format == element.format:  # only the limits differ, and `fit` will check them
            return values.on_host(f"{name} must be checked") if element.limits else values
        raise ValueError(
            f"{name} is {held.format.name} on the device, but the kernel takes "
            f"{element.format.name} there; pass its .numpy() to have it converted"
        )

    def stacked(
        self,
        name: str,
        values: Any,
        leading: tuple[int, ...],
        matrix: tuple[int, int],
        sizes: Sizes,
    ) -> Any:
        """With one axis of items. A matrix that the whole batch shares stays single."""
        items = math.prod(leading)
        shape, is_flat = (items, *matrix), items in (1, sizes.batch)
        if isinstance(values, DeviceArray):
            stack = values.as_operand(name, shape)
            if stack is not None and is_flat:
                return stack
            values.require_host(f"no strides describe how {name} is stacked or broadcast")
            values = values.storage.contents(values.view, name)
        element = self._elements[name]
        if element.format.block:
            values = fit(name, as_stack(values, shape), element, self._notes)
        else:  # an error then gives the caller's own coordinates
            values = fit(name, values, element, self._notes).reshape(shape)
        if is_flat:
            return values
        index = np.broadcast_to(np.arange(items).reshape(leading), sizes.stack)
        return items_of(values, index.ravel())

    def options(self, given: Mapping[str, Any], sizes: Sizes) -> dict[str, Any]:
        """The options that are not None. Per-column and per-row values become single rows."""
        options: dict[str, Any] = {}
        for name, value in given.items():
            if name not in OPTION_STEPS:
                raise TypeError(f"there is no option {name!r}")
            step = OPTION_STEPS[name]
            is_switch = name in STEPS and name not in STEP_ARRAYS
            if value is None:
                continue
            if is_switch and not is_on(name, value):
                options[name] = False
            elif step not in self._design.epilogue:
                if not (name == "c_zero" and np.all(value == 0)):
                    wanted = ", ".join((*self._design.epilogue, step))
                    raise ValueError(
                        f"{name} is given, but the design has no {step} step; "
                        f"set epilogue: [{wanted}]"
                    )
            elif is_switch:
                options[name] = True
            elif name in SIDE_ARRAYS:
                options[name] = self._per_line(name, self.array(name, value), sizes)
            elif name == "c":
                options[name] = self._old_c(self.array(name, value), sizes)
            elif name == "table":
                options[name] = checked_table(self.array(name, value), self._elements[name])
            elif name == "residual":
                values, stack = self.array(name, value), (sizes.batch, sizes.n, sizes.m)
                options[name] = stacked_residual(values, self._elements[name], sizes.shape, stack)
            elif name in RESIDUAL_NUMBERS:
                options[name] = residual_number(name, value, self._elements["c"])
            else:
                options[name] = scalar(name, value, self._elements[name], self._notes)
        if ("multiplier" in options) != ("shift" in options):
            raise ValueError("multiplier and shift go together; give both")
        return options

    def complete(self, options: dict[str, Any], sizes: Sizes) -> None:
        """Adds the options that go without saying, and drops those that do nothing."""
        if "c" in options:
            options.setdefault("beta", scalar("beta", 1, self._elements["beta"]))
            if not options["beta"]:
                del options["c"]
        elif options.get("beta"):
            raise ValueError(f"beta is {options['beta']}, so it needs the old C; give that as c")
        if "multiplier" in options:
            options.setdefault("c_zero", scalar("c_zero", 0, self._elements["c_zero"]))
        elif options.pop("c_zero", 0):
            raise ValueError("c_zero belongs to requantize; give multiplier and shift too")
        scales = STEPS["dequantize"].options
        if options.keys() & scales:
            for name in scales - options.keys():
                options[name] = self._per_line(name, np.ones((), np.float32), sizes)
        if "residual" in options:
            for name in RESIDUAL_NUMBERS.keys() - options.keys():
                options[name] = residual_number(name, RESIDUAL_NUMBERS[name], self._elements["c"])
        elif strays := sorted(options.keys() & RESIDUAL_NUMBERS):
            raise ValueError(f"{strays[0]} belongs to the residual step; give residual too")
        if not options.get("relu", True):
            del options["relu"]

    def _old_c(self, values: Any, sizes: Sizes) -> Any:
        shape = (sizes.batch, sizes.n, sizes.m)
        if isinstance(values, DeviceArray):
            stack = values.reshaped(shape) if values.shape == sizes.shape else None
            if stack is not None:
                return stack
            values = values.on_host("c must be broadcast or copied; give it as out too")
        values = fit("c", values, self._elements["c"], self._notes)
        try:
            return np.broadcast_to(values, sizes.shape).reshape(shape)
        except ValueError:
            raise ValueError(
                f"c has shape {values.shape}, but the product has shape {sizes.shape}"
            ) from None

    def _per_line(self, name: str, values: Any, sizes: Sizes) -> Any:
        lines = SIDE_ARRAYS[name]
        length = sizes.n if lines == "rows" else sizes.m
        found = _line_shape(values.shape, lines, sizes)
        if found is None:
            each = f", or {sizes.batch} x {length} for a set in each batch item" * (sizes.batch > 1)
            raise ValueError(
                f"{name} has shape {values.shape}, but it needs one value, "
                f"or one for each of the {length} {lines} of C{each}"
            )
        leading, count = found
        if count != length:
            if isinstance(values, DeviceArray):
                values = values.as_given(f"{name} must be repeated for each of C's {lines}")
            element = self._elements[name]
            values = reals(fit(name, values, element, self._notes), element.format)
            values = np.broadcast_to(values.reshape(*leading, 1), (*leading, length))
        return self.stacked(name, values, leading, (1, length), sizes)


@remembered
def _line_shape(
    shape: tuple[int, ...], lines: str, sizes: Sizes
) -> tuple[tuple[int, ...], int] | None:
    """How per-column or per-row values are meant: their leading axes, and their count for an item.

    None if they fit no reading, or more than one.
    """
    length, across = (sizes.n, sizes.m) if lines == "rows" else (sizes.m, sizes.n)
    if math.prod(shape) == 1 or shape == (length,):
        return (), math.prod(shape)
    if shape in ((*sizes.stack, length), (sizes.batch, length)):
        return sizes.stack, length
    if len(shape) < 2:
        return None
    along, other = shape[-2:] if lines == "rows" else shape[:-3:-1]
    readings = [(shape[:-2], along)] if other == 1 else []  # as it would broadcast against C
    readings += [(shape[:-1], length)] if shape[-1] == length else []
    for leading, count in readings:
        leading = leading if math.prod(leading) != 1 else ()
        pairs = zip(leading[::-1], sizes.stack[::-1])
        fits = len(leading) <= len(sizes.stack) and all(got in (1, size) for got, size in pairs)
        if fits and count in (1, length):
            return leading, count
    # A vector that lies the other way will do, unless it could be meant for another axis of C.
    if shape == (length, 1) and length not in (across, sizes.batch):
        return (), length
    return None
