"""Arrays that stay on the device."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gemmgen_runtime.driver.memory import DeviceMemory, needs_host
from gemmgen_runtime.driver.storage import Storage
from gemmgen_runtime.driver.values import Element, remembered
from gemmgen_runtime.driver.views import View, reshaped, word_pitches
from gemmgen_runtime.driver.writing import write
from gemmgen_runtime.reference.fixed import reals


class DeviceArray:
    """An array in device memory, from `upload` or from `matmul(..., on_device=True)`.

    Slicing, transposing and reshaping give views of the same memory, as in numpy. The memory is
    given up when the last view is dropped.
    """

    __slots__ = ("__weakref__", "shape", "storage", "view")

    def __init__(self, storage: Storage, view: View) -> None:
        self.storage, self.view = storage, view
        self.shape = view.shape

    def numpy(self) -> np.ndarray:
        """Fetches the values, after waiting for the call that writes them."""
        return self.as_given("a device array is being read")

    def as_given(self, reason: str) -> np.ndarray:
        """As `on_host`, but with floats for fixed point."""
        return reals(self.on_host(reason), self.storage.element.format)

    def on_host(self, reason: str) -> np.ndarray:
        """The stored values. While a program is recorded, raises ValueError with the reason."""
        self.require_host(reason)
        self.storage.settle()
        if 0 in self.shape:
            return np.empty(self.shape, self.storage.element.dtype)
        return self.storage.read(self.view)

    def require_host(self, reason: str) -> None:
        if self.storage.memory.recording is not None:
            raise needs_host(reason)

    def __setitem__(self, index: Any, values: Any) -> None:
        """Writes any slice from the host, after the running call if that uses the array."""
        self.require_host("a device array is being written; do that before each run")
        self.storage.memory.require_open()
        await_host_out(self.storage.memory, [values])
        write(self.storage, self.view if index is ... else self[index].view, values)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("a device array cannot be read without a copy")
        return np.asarray(self.numpy(), dtype)

    @property
    def ndim(self) -> int:
        return len(self.view.shape)

    @property
    def size(self) -> int:
        return math.prod(self.view.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.storage.element.real_dtype

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a 0-d device array has no length")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype})"

    def __getitem__(self, index: Any) -> DeviceArray:
        """Takes integers, slices that go forwards, None and `...`."""
        entries = list(index) if isinstance(index, tuple) else [index]
        rest = self.ndim - sum(entry is not None and entry is not ... for entry in entries)
        dots = [at for at, entry in enumerate(entries) if entry is ...] or [len(entries)]
        if rest < 0 or len(dots) > 1:
            raise IndexError(f"{index!r} has too many indices for shape {self.shape}")
        entries[dots[0] : dots[0] + 1] = [slice(None)] * rest
        offset, kept = self.view.offset, []
        axes = zip(self.shape, self.view.strides)
        for entry in entries:
            if entry is None:
                kept.append((1, 0))
                continue
            size, stride = next(axes)
            if isinstance(entry, slice):
                span = range(size)[entry]
                if span.step < 0:
                    raise IndexError("a device array cannot be sliced backwards")
                offset += span.start * stride
                kept.append((len(span), span.step * stride))
            elif isinstance(entry, (int, np.integer)) and not isinstance(entry, bool):
                if not -size <= entry < size:
                    raise IndexError(f"index {entry} is outside an axis of size {size}")
                offset += int(entry) % size * stride
            else:
                raise IndexError(f"a device array takes integers and slices, not {entry!r}")
        shape, strides = tuple(size for size, _ in kept), tuple(stride for _, stride in kept)
        return DeviceArray(self.storage, View(0 if 0 in shape else offset, shape, strides))

    def transpose(self, *axes: Any) -> DeviceArray:
        order = _whole_numbers(axes) or list(reversed(range(self.ndim)))
        order = [axis + self.ndim if axis < 0 else axis for axis in order]
        if sorted(order) != list(range(self.ndim)):
            raise ValueError(f"{axes} is no order of the axes of shape {self.shape}")
        offset, shape, strides = self.view
        view = View(offset, tuple(shape[i] for i in order), tuple(strides[i] for i in order))
        return DeviceArray(self.storage, view)

    @property
    def T(self) -> DeviceArray:
        return self.transpose()

    def swapaxes(self, first: int, second: int) -> DeviceArray:
        order = list(range(self.ndim))
        order[first], order[second] = order[second], order[first]
        return self.transpose(order)

    def reshape(self, *shape: Any) -> DeviceArray:
        """Raises ValueError where numpy would have to copy."""
        sizes = _whole_numbers(shape)
        if sizes.count(-1) == 1 and 0 not in sizes:
            sizes[sizes.index(-1)] = self.size // -math.prod(sizes)
        if math.prod(sizes) != self.size or min(sizes, default=0) < 0:
            raise ValueError(f"cannot reshape {self.shape} into {tuple(_whole_numbers(shape))}")
        array = self.reshaped(tuple(sizes))
        if array is None:
            raise ValueError(
                f"cannot reshape {self.shape} into {tuple(sizes)} on the device, where its rows "
                "lie apart; reshape its .numpy() instead"
            )
        return array

    def reshaped(self, shape: tuple[int, ...]) -> DeviceArray | None:
        """The same elements in another shape, or None if no strides describe that."""
        view = reshaped(self.view, shape)
        return None if view is None else DeviceArray(self.storage, view)

    def as_operand(self, name: str, shape: tuple[int, ...]) -> DeviceArray | None:
        """As `reshaped`, but raises ValueError for a slice that starts inside a bus word."""
        stack = self.reshaped(shape)
        if not (
            stack is None
            or name in self.storage.memory.design.streams
            or _is_on_words(stack.view, self.storage.element)
        ):
            raise ValueError(
                f"{name} is a slice whose rows do not start on bus words of "
                f"{self.storage.element.bus_bytes} bytes; slice at such a word, or use numpy"
            )
        return stack


def await_host_out(memory: DeviceMemory, inputs: Iterable[Any]) -> None:
    """Waits for the running call if it is still to fill a numpy array that these may show."""
    running = memory.running
    if running is None or running.host_out is None:
        return
    for values in inputs:
        if values is None or isinstance(values, (DeviceArray, int, float)):
            continue
        if not isinstance(values, np.ndarray) or np.may_share_memory(values, running.host_out):
            running.settle()


@remembered
def _is_on_words(view: View, element: Element) -> bool:
    return bool(word_pitches(view, element, False) or word_pitches(view, element, True))


def _whole_numbers(given: Sequence[Any]) -> list[int]:
    """Arguments that came one by one, or as one sequence."""
    if len(given) == 1 and isinstance(given[0], (tuple, list)):
        given = given[0]
    return [operator.index(number) for number in given]
