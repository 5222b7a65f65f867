"""Stacks of matrices in device memory."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gemmgen_runtime.packing import pack_bits, unpack_bits

from .design import BANKS, ELEMENTS
from .memory import Block, Memory
from .runtime import Span
from .values import PER_WORD, fit, padded, remembered


class View(NamedTuple):
    """Some of a storage's elements. The offset and the strides count elements."""

    offset: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def extent(self) -> int:
        """The distance from the first element to just past the last."""
        if 0 in self.shape:
            return 0
        return 1 + sum([(size - 1) * stride for size, stride in zip(self.shape, self.strides)])

    def within(self, elements: np.ndarray) -> np.ndarray:
        """The view of a flat array that stands for the storage."""
        offset, shape, strides = self
        size = elements.itemsize
        steps = [stride * size for stride in strides]
        return np.ndarray(shape, elements.dtype, elements.view(np.uint8), offset * size, steps)

    def part(self, box: tuple[range, ...]) -> View:
        offset = sum([span.start * stride for span, stride in zip(box, self.strides)])
        return View(self.offset + offset, tuple(map(len, box)), self.strides)


def slices_of(box: Sequence[range]) -> tuple[slice, ...]:
    return tuple([slice(span.start, span.stop) for span in box])


class Place(NamedTuple):
    """Where a unit finds a stack of matrices."""

    spans: dict[str, Span]
    pitch: int
    stride: int
    tensor_scale: float = 1.0


class Storage:
    """A stack of matrices, in the type of the argument `name`.

    Views count elements as if every stored row were padded to whole bus words, however a subclass
    really keeps them. So the same slices are valid in every design.
    """

    #: The axis of C along which the units hold shares of it, if they do.
    axis: str | None = None
    #: The call that is writing it.
    writer: Any = None
    #: Whether it lies in the order of use, which only its own argument can read.
    is_packed = False
    #: Whether it holds each element once and in rows, so that a unit may write to it.
    is_writable = True
    #: A factor of all its values, which reaches the kernel as part of alpha.
    tensor_scale = 1.0

    def __init__(self, memory: Memory, name: str, shape: tuple[int, ...], transposed: bool) -> None:
        self.memory, self.name, self.transposed = memory, name, transposed
        self.dtype: np.dtype[Any]
        self.whole, self.size, self.dtype = _padded_stack(name, shape, transposed)
        #: What was made of it for ports that cannot read it as it is.
        self.copies: dict[Any, Storage] = {}
        #: The errors of the calls that failed to write it, by the view that each was to write.
        self.failures: dict[View, str] = {}

    def write(self, values: Any) -> None:
        """Replaces the whole stack."""
        raise NotImplementedError

    def read(self, view: View) -> np.ndarray:
        raise NotImplementedError

    def locate(self, view: View, unit: int, name: str, transposed: bool) -> Place | None:
        """Where a unit's argument `name` finds a stack in it. None if the unit cannot."""
        raise NotImplementedError

    def contents(self, view: View) -> Any:
        """A stack in it, as `write` takes one."""
        return self.read(view)

    def settle(self) -> None:
        """Waits until its values are there, and raises if they never will be."""
        if self.memory.closed:
            raise ValueError("the array's accelerator has been closed")
        if self.writer is not None:
            self.writer.settle()
        if self.failures:
            failure = next(iter(self.failures.values()))
            raise RuntimeError(f"the call that was to write this array failed: {failure}")

    def box_of(self, view: View) -> tuple[range, ...] | None:
        """The items, rows and columns that a view covers, if it is a plain slice of the stack."""
        if 0 in view.shape or not self.size:
            return None
        own = self.whole.strides
        if any(
            size > 1 and step != kept for size, step, kept in zip(view.shape, view.strides, own)
        ):
            return None
        item, rest = divmod(view.offset, own[0])
        outer, inner = divmod(rest, own[2] if self.transposed else own[1])
        starts = (item, inner, outer) if self.transposed else (item, outer, inner)
        box = tuple(range(start, start + size) for start, size in zip(starts, view.shape))
        return box if all(span.stop <= size for span, size in zip(box, self.whole.shape)) else None

    def select(self, values: np.ndarray, view: View) -> np.ndarray:
        """What a view shows of the whole stack's values."""
        if view == self.whole:
            return values
        elements = np.zeros(self.size, values.dtype)
        self.whole.within(elements)[...] = values
        return view.within(elements).copy()

    def assign(self, view: View, values: np.ndarray) -> None:
        """Replaces the elements of a view, by way of the host."""
        elements = np.zeros(self.size, self.dtype)
        stack = self.whole.within(elements)
        if values.size != stack.size:
            stack[...] = self.read(self.whole)
        view.within(elements)[...] = values
        self.write(stack)


class PlainStorage(Storage):
    """Padded rows in one buffer."""

    _block: Block | None = None

    def __init__(
        self,
        memory: Memory,
        name: str,
        shape: tuple[int, ...],
        transposed: bool,
        unit: int,
        pooled: bool,
    ) -> None:
        super().__init__(memory, name, shape, transposed)
        self._bits, self._pooled = ELEMENTS[name][1], pooled
        self._block = memory.take(unit, name, self.size * self._bits // 8, pooled)

    def __del__(self) -> None:
        if self._block is not None:
            self.memory.give_back(self._block, self._pooled)

    def write(self, values: Any) -> None:
        assert self._block is not None
        values = fit(self.name, values)
        rows = values.swapaxes(1, 2) if self.transposed else values
        if rows.size != self.size:
            image = np.zeros(self.size, self.dtype)
            self.whole.within(image)[...] = values
            rows = image
        data = rows.ravel().view(np.uint8)
        self.memory.write(self._block, pack_bits(data, 4) if self._bits == 4 else data)

    def read(self, view: View) -> np.ndarray:
        assert self._block is not None
        start, size, offset, strides = _words_around(view, self.name)
        data = self.memory.read(self._block, start, size)
        if self._bits < 8:
            data = unpack_bits(data, self.dtype, self._bits).view(np.uint8)
        return np.ndarray(view.shape, self.dtype, data, offset, strides).copy()

    def locate(self, view: View, unit: int, name: str, transposed: bool) -> Place | None:
        block, found = self._block, _as_argument(view, name, transposed)
        assert block is not None
        if found is None or not (block.home == (unit, name) or block.is_within(BANKS[unit][name])):
            return None
        start, size, pitch, stride = found
        return Place({name: Span(block.buffer, start, size)}, pitch, stride, 1.0)


@remembered
def _padded_stack(name: str, shape: tuple[int, ...], transposed: bool) -> tuple[View, int, Any]:
    """The view of a whole storage, its elements with the padding, and their type."""
    items, rows, columns = shape
    pitch = padded(name, rows if transposed else columns)
    stride = pitch * (columns if transposed else rows)
    whole = View(0, shape, (stride, 1, pitch) if transposed else (stride, pitch, 1))
    return whole, items * stride, np.dtype(ELEMENTS[name][0])


@remembered
def _words_around(view: View, name: str) -> tuple[int, int, int, list[int]]:
    """The start and size of the bus words that hold a view, then its offset and strides in them.

    All count bytes. For the last two, a four-bit element has been unpacked to a byte.
    """
    first, bits = view.offset - view.offset % PER_WORD[name], ELEMENTS[name][1]
    size = padded(name, view.offset - first + view.extent) * bits // 8 if view.extent else 0
    offset, *strides = [n * max(bits // 8, 1) for n in (view.offset - first, *view.strides)]
    return first * bits // 8 if size else 0, size, offset, strides


@remembered
def _as_argument(view: View, name: str, transposed: bool) -> tuple[int, ...] | None:
    pitches = word_pitches(view, name, transposed)
    return pitches and _words_around(view, name)[:2] + pitches


@remembered
def word_pitches(view: View, name: str, transposed: bool) -> tuple[int, int] | None:
    """The pitch and stride with which the kernel would read a view, if all are whole bus words."""
    (items, rows, columns), (stride, pitch, step) = view.shape, view.strides
    if transposed:
        rows, columns, pitch, step = columns, rows, step, pitch
    if not (items and rows and columns):
        return padded(name, columns), 0
    if rows == 1:
        pitch = padded(name, columns)
    if items == 1:
        stride = 0
    if (step != 1 and columns > 1) or (view.offset | pitch | stride) % PER_WORD[name]:
        return None
    return pitch, stride
