"""The arguments of `matmul`, checked and brought to stacks of matrices."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from .arrays import DeviceArray, reshaped
from .design import ARGUMENTS, BUS_BYTES, ELEMENTS, EPILOGUE, FLAGS, LAYOUTS, SIDE_ARRAYS, STEPS
from .memory import Memory
from .plain_operands import PACKED, QUANTIZED, encoded, host_operand
from .storage import View, word_pitches
from .values import bit_pattern, is_on, remembered
from .weight_zero import without_b_zero

#: The step that each option belongs to.
_OPTION_STEPS = {
    option: name for name, step in STEPS.items() for option in step.needs + step.may_have or (name,)
}
_LAYOUT_FLAGS = {
    layout: sum(FLAGS[f"{name}_transposed"] for name, letter in zip("ab", layout) if letter == "T")
    for layout in LAYOUTS
}


class Product:
    """One call's sizes, scalars and arrays. Each array has three axes, on the host or the device.

    An array with one item is shared by the batch. Per-column and per-row values are single rows.
    """

    def __init__(
        self, memory: Memory, a: Any, b: Any, layout: str | None, options: dict[str, Any]
    ) -> None:
        self._memory = memory
        if options.get("b_zero") is not None:
            a, b = without_b_zero(a, b, options.pop("b_zero"), options)
        a, b = self.operand("a", a), self.operand("b", b)
        #: `shape` is the result's. As in numpy, a vector's axis is not in it.
        self.stack, self.shape, self.batch, self.n, self.k, self.m = _sizes(a.shape, b.shape)
        a = self._stacked("a", a, a.shape[:-2], (self.n, self.k))
        b = self._stacked("b", b, b.shape[:-2], (self.k, self.m))
        self.arrays = {"a": a, "b": b}
        if not layout:
            layout = _cheapest_layout(_how_it_lies(a), _how_it_lies(b))
        elif layout not in LAYOUTS:
            raise ValueError(f"layout is {layout!r}, but the kernel has {', '.join(LAYOUTS)}")
        self.transposed = {"a": layout[0] == "T", "b": layout[1] == "T"}
        self.scalars = {"k": self.k, "flags": _LAYOUT_FLAGS[layout]}
        #: The old C, if the kernel will read it.
        self.old_c: Any = None
        self.per_item = False
        if options:
            self._add_epilogue({k: value for k, value in options.items() if value is not None})

    def operand(self, name: str, values: Any) -> Any:
        if not isinstance(values, DeviceArray):
            return host_operand(name, values)
        if values.storage.memory is not self._memory:
            raise ValueError(f"{name} belongs to another accelerator; pass its .numpy()")
        if values.storage.name == name:
            return values
        if name in QUANTIZED or values.storage.name in QUANTIZED:
            return values.numpy()
        if ELEMENTS[values.storage.name] != ELEMENTS[name]:
            has, needs = (_type_in_words(key) for key in (values.storage.name, name))
            raise ValueError(
                f"{name} is {has} on the device, but the kernel takes {needs} there; "
                "pass its .numpy() to have it converted"
            )
        return values

    def like_result(self, name: str, values: Any) -> Any:
        """The old C or `out` as a stack; None for a device array whose strides make none."""
        shape = (self.batch, self.n, self.m)
        if isinstance(values, DeviceArray) and values.shape == self.shape:
            view = reshaped(values.view, shape)
            return None if view is None else DeviceArray(values.storage, view)
        try:
            return np.broadcast_to(values, self.shape).reshape(shape)
        except ValueError:
            raise ValueError(f"{name} has shape {values.shape}, but C has {self.shape}") from None

    def _stacked(
        self, name: str, values: Any, leading: tuple[int, ...], matrix: tuple[int, int]
    ) -> Any:
        """With one stack axis. A matrix that the whole batch shares stays single, for stride 0."""
        items = math.prod(leading)
        if isinstance(values, DeviceArray):
            view = _stacked_view(name, values.view, (items, *matrix))
            if view is not None and items in (1, self.batch):
                return DeviceArray(values.storage, view)
            values = values.numpy()
        if items in (1, self.batch):
            return encoded(name, values.reshape(items, *matrix))
        index = np.broadcast_to(np.arange(items).reshape(leading), self.stack)
        return encoded(name, values.reshape(items, *matrix))[index.ravel()]

    def _add_epilogue(self, options: dict[str, Any]) -> None:
        old_c = options.pop("c", None)
        if old_c is not None:
            options.setdefault("beta", 1)
        elif "beta" in options and np.any(options["beta"]):
            raise ValueError("beta needs the old C; give that as c")
        for option in options:
            if option not in _OPTION_STEPS:
                raise TypeError(f"matmul has no option {option!r}")
        for name in dict.fromkeys([_OPTION_STEPS[option] for option in options]):
            self._add_step(name, options)
        if old_c is not None:
            old_c = self.operand("c", old_c)
            stack = self.like_result("c", old_c)
            if np.any(options["beta"]):
                self.old_c = self.like_result("c", old_c.numpy()) if stack is None else stack
        if self.per_item:
            self.scalars["flags"] |= FLAGS["columns_per_item"]

    def _add_step(self, name: str, options: dict[str, Any]) -> None:
        needs, may_have, neutral = STEPS[name]
        if neutral is not None:
            options = {**dict.fromkeys(needs, neutral), **options}
        if not needs and not is_on(name, options[name]):
            return
        if any(option not in options for option in needs):
            if any(option in options for option in needs) or any(
                np.any(options.get(option, 0)) for option in may_have
            ):
                raise ValueError(f"{name} needs both {' and '.join(needs)}")
            return
        if name not in EPILOGUE:
            raise ValueError(f"the kernel was built without the {name} step")
        self.scalars["flags"] |= FLAGS[name]
        for option in needs + may_have:
            if option in SIDE_ARRAYS:
                self.arrays[option] = self._side_array(option, options[option])
                self.per_item |= self.arrays[option].shape[0] > 1
            else:
                pattern = bit_pattern(option, options.get(option, 0))
                high, self.scalars[option] = divmod(pattern, 1 << 32)
                if f"{option}_hi" in ARGUMENTS:
                    self.scalars[f"{option}_hi"] = high

    def _side_array(self, name: str, values: Any) -> Any:
        """Takes a value for each column or row, or an array that broadcasts against C."""
        values = self.operand(name, values)
        length, other = (self.n, -1) if SIDE_ARRAYS[name] == "rows" else (self.m, -2)
        given = shape = values.shape
        if shape == (length,):
            return self._stacked(name, values, (), (1, length))
        if len(shape) > 1 and shape[other] == 1 and shape != (*self.stack, length):
            shape = (*shape[:-2], shape[-3 - other])
        leading = shape[:-1] if math.prod(shape[:-1]) != 1 else ()
        fits = len(leading) <= len(self.stack) and all(
            size in (1, wanted) for size, wanted in zip(shape[::-1], (length, *self.stack[::-1]))
        )
        # One value for each item must have C's axes, or it could be taken for one for each line.
        if not fits or (leading and shape == given and shape[-1] != length):
            raise ValueError(
                f"{name} has shape {given}, but it needs a value for each of C's "
                f"{length} {SIDE_ARRAYS[name]}, for the whole batch or for each item"
            )
        if shape[-1:] != (length,):
            values = np.broadcast_to(np.asarray(values).reshape(*leading, 1), (*leading, length))
        return self._stacked(name, values, leading, (1, length))


@remembered
def _sizes(
    a: tuple[int, ...], b: tuple[int, ...]
) -> tuple[tuple[int, ...], tuple[int, ...], int, int, int, int]:
    """From the operands' shapes: those of the stack and of the result, then batch, N, K and M."""
    refusal = f"cannot multiply shapes {a} and {b}"
    if not (a and b) or a[-1] != b[max(len(b) - 2, 0)]:
        raise ValueError(refusal)
    try:
        stack = np.broadcast_shapes(a[:-2], b[:-2])
    except ValueError:
        raise ValueError(refusal) from None
    rows, columns = a[-2:-1], b[1:][-1:]
    n, m = math.prod(rows), math.prod(columns)
    return stack, stack + rows + columns, math.prod(stack), n, a[-1], m


@remembered
def _stacked_view(name: str, view: View, shape: tuple[int, ...]) -> View | None:
    stack = reshaped(view, shape)
    if stack is None or name in PACKED:
        return stack
    if not (word_pitches(stack, name, False) or word_pitches(stack, name, True)):
        raise ValueError(
            f"{name} is a slice whose rows do not start on bus words of {BUS_BYTES} bytes; "
            "slice at such a word, or pass its .numpy()"
        )
    return stack


def _how_it_lies(values: Any) -> View | str:
    """A device array's view, or the letter of the layout that a host array has."""
    if isinstance(values, DeviceArray):
        return values.view
    if not isinstance(values, np.ndarray) or 1 in values.shape[1:]:
        return "N"
    _, row_step, column_step = values.strides
    return "T" if abs(column_step) > abs(row_step) else "N"


@remembered
def _cheapest_layout(a: View | str, b: View | str) -> str:
    def cost(name: str, lies: View | str, letter: str) -> int:
        """1 for a transposing copy on the host, and more for a round trip from the device."""
        if name in PACKED:
            return 0
        if isinstance(lies, str):
            return int(lies != letter)
        return 0 if word_pitches(lies, name, letter == "T") else 4

    return min(LAYOUTS, key=lambda layout: cost("a", a, layout[0]) + cost("b", b, layout[1]))


def _type_in_words(name: str) -> str:
    dtype, bits = ELEMENTS[name]
    return f"four-bit {np.dtype(dtype).name[:-1]}" if bits == 4 else np.dtype(dtype).name
