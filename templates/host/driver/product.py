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
from .values import bit_pattern, is_on
from .weight_zero import without_b_zero

#: The step that each option belongs to.
_OPTION_STEPS = {
    option: name for name, step in STEPS.items() for option in step.needs + step.may_have or (name,)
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
        a_shape, b_shape = a.shape, b.shape
        if not (a_shape and b_shape) or a_shape[-1] != b_shape[max(len(b_shape) - 2, 0)]:
            raise ValueError(f"cannot multiply shapes {a_shape} and {b_shape}")
        self.stack: tuple[int, ...] = a_shape[:-2] or b_shape[:-2]
        if b_shape[:-2] not in ((), self.stack):
            self.stack = _broadcast_stacks(a_shape, b_shape)
        #: The shape of the result. As in numpy, a vector's axis is not in it.
        self.shape: tuple[int, ...] = self.stack + a_shape[-2:-1] + b_shape[1:][-1:]
        self.batch, self.k = math.prod(self.stack), a_shape[-1]
        self.n = a_shape[-2] if len(a_shape) > 1 else 1
        self.m = b_shape[-1] if len(b_shape) > 1 else 1
        self.arrays = {
            "a": self._stacked("a", a, a_shape[:-2], (self.n, self.k)),
            "b": self._stacked("b", b, b_shape[:-2], (self.k, self.m)),
        }
        layout = self._layout(layout)
        self.transposed = {"a": layout[0] == "T", "b": layout[1] == "T"}
        self.scalars = {"k": self.k, "flags": 0}
        for name, transposed in self.transposed.items():
            if transposed:
                self.scalars["flags"] |= FLAGS[f"{name}_transposed"]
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
            view = reshaped(values.view, (items, *matrix)) if items in (1, self.batch) else None
            if view is not None:
                _require_bus_words(name, view)
                return DeviceArray(values.storage, view)
            values = values.numpy()
        if items in (1, self.batch):
            return encoded(name, values.reshape(items, *matrix))
        index = np.broadcast_to(np.arange(items).reshape(leading), self.stack)
        return encoded(name, values.reshape(items, *matrix))[index.ravel()]

    def _layout(self, layout: str | None) -> str:
        if layout:
            if layout not in LAYOUTS:
                raise ValueError(f"layout is {layout!r}, but the kernel has {', '.join(LAYOUTS)}")
            return layout
        if len(LAYOUTS) == 1:
            return LAYOUTS[0]
        a, b = (_letter_costs(name, self.arrays[name]) for name in "ab")
        return min(LAYOUTS, key=lambda layout: a[layout[0]] + b[layout[1]])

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
            elif option in options:
                high, self.scalars[option] = divmod(bit_pattern(option, options[option]), 1 << 32)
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
        if not fits:
            raise ValueError(
                f"{name} has shape {given}, but it needs a value for each of C's "
                f"{length} {SIDE_ARRAYS[name]}, for the whole batch or for each item"
            )
        if shape[-1:] != (length,):
            values = np.broadcast_to(np.asarray(values).reshape(*leading, 1), (*leading, length))
        return self._stacked(name, values, leading, (1, length))


def _broadcast_stacks(a_shape: tuple[int, ...], b_shape: tuple[int, ...]) -> tuple[int, ...]:
    try:
        return np.broadcast_shapes(a_shape[:-2], b_shape[:-2])
    except ValueError:
        raise ValueError(f"cannot multiply shapes {a_shape} and {b_shape}") from None


def _require_bus_words(name: str, view: View) -> None:
    if name not in PACKED and not (
        word_pitches(view, name, False) or word_pitches(view, name, True)
    ):
        raise ValueError(
            f"{name} is a slice whose rows do not start on bus words of {BUS_BYTES} bytes; "
            "slice at such a word, or pass its .numpy()"
        )


def _letter_costs(name: str, values: Any) -> dict[str, int]:
    """What each letter of the layout costs: 1 for a transposing copy, more for a round trip."""
    if name in PACKED:
        return {"N": 0, "T": 0}
    if isinstance(values, DeviceArray):
        readable = {letter: word_pitches(values.view, name, letter == "T") for letter in "NT"}
        return {letter: 0 if pitches else 4 for letter, pitches in readable.items()}
    by_columns = min(values.shape[1:]) > 1 and abs(values.strides[2]) > abs(values.strides[1])
    return {"N": int(by_columns), "T": int(not by_columns)}


def _type_in_words(name: str) -> str:
    dtype, bits = ELEMENTS[name]
    return f"four-bit {np.dtype(dtype).name[:-1]}" if bits == 4 else np.dtype(dtype).name
