"""Stacks of matrices in device memory."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.driver.memory import Allocation, DeviceMemory
from gemmgen_runtime.driver.values import Element, remembered
from gemmgen_runtime.driver.views import View, word_pitches
from gemmgen_runtime.packing import pack_bits, unpack_bits
from gemmgen_runtime.platforms.base import Span
from gemmgen_runtime.reference.fixed import reals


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
    #: No value in it is larger than this. It is kept only where the driver guards integer sums.
    largest = 0
    #: Counts the changes to its values.
    version = 0
    #: The last version that is known to hold no NaN and no infinity. It is kept only for images.
    finite_version = -1
    #: The GGUF type of weights that the kernel reads with a longer K.
    gguf_type: str | None = None

    def __init__(
        self, memory: DeviceMemory, name: str, shape: tuple[int, ...], transposed: bool
    ) -> None:
        self.memory, self.name, self.transposed = memory, name, transposed
        self.element = memory.elements[name]
        self.whole, self.size = _padded_stack(self.element, shape, transposed)
        #: What was made of it for ports that cannot read it as it is.
        self.copies: dict[Any, Storage] = {}
        #: The errors of the calls that failed to write it, by the view that each was to write.
        self.failures: dict[View, str] = {}

    def write(self, values: Any) -> None:
        """Replaces the whole stack with values that are in its type."""
        raise NotImplementedError

    def fetch(self) -> Any:
        """The whole stack, as `write` takes it."""
        raise NotImplementedError

    def read(self, view: View) -> np.ndarray:
        """The values that a view shows."""
        values = self.fetch()
        values = values.dequantize() if isinstance(values, Blocks) else values
        if view == self.whole:
            return np.ascontiguousarray(values)
        elements = np.zeros(self.size, values.dtype)
        self.whole.within(elements)[...] = values
        return view.within(elements).copy()

    def locate(self, view: View, unit: int, name: str, transposed: bool) -> Place | None:
        """Where a unit's argument `name` finds a stack in it. None if the unit cannot."""
        raise NotImplementedError

    def contents(self, view: View, name: str) -> Any:
        """What a view shows, unchanged, for use as the argument `name`."""
        self.settle()
        if 0 in view.shape:
            return np.empty(view.shape, self.element.dtype)
        fmt = self.element.format
        return self._blocks_in(view, name) if fmt.block else reals(self.read(view), fmt)

    def settle(self) -> None:
        """Waits until its values are there, and raises if they never will be."""
        self.memory.require_open()
        if self.writer is not None:
            self.writer.settle()
        if self.failures:
            failure = next(iter(self.failures.values()))
            raise RuntimeError(f"the call that was to write this array failed: {failure}")

    @property
    def is_known_finite(self) -> bool:
        return self.finite_version == self.version

    def is_all(self, view: View) -> bool:
        return math.prod(view.shape) == math.prod(self.whole.shape)

    def changes(self, view: View, largest: int) -> None:
        """Notes that a view is about to get values of at most that size."""
        self.version += 1
        self.copies = {}
        if largest > self.largest or (largest < self.largest and self.is_all(view)):
            self.largest = largest

    def has_changed(self, view: View, failure: str | None) -> None:
        """Notes that a view has its new values, or why it never will."""
        if failure is not None:
            self.failures[view] = failure
        elif self.failures:
            self.failures.pop(view, None)
            if self.is_all(view):
                self.failures.clear()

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

    def assign(self, view: View, values: np.ndarray) -> None:
        """Replaces the elements of a view, by way of the host."""
        elements = np.zeros(self.size, self.element.dtype)
        stack = self.whole.within(elements)
        if values.size != stack.size:
            stack[...] = self.read(self.whole)
        view.within(elements)[...] = values
        self.write(stack)

    def _blocks_in(self, view: View, name: str) -> Blocks:
        """The stored elements and scales of a view, so that nothing is quantised a second time."""
        blocks: Blocks = self.fetch()
        group = self.memory.design.k_width
        shape, strides = list(view.shape), list(view.strides)
        along_k = -2 if name == "b" and len(shape) > 1 else -1
        k, k_stride = shape.pop(along_k), strides.pop(along_k)
        starts = view.offset + sum(
            map(np.multiply, np.ix_(*map(range, shape)), strides), np.zeros(1, int)
        )
        item, rest = np.divmod(starts, self.whole.strides[0])
        row, column = np.divmod(rest, self.whole.strides[1])
        line, first = (column, row) if blocks.transposed else (row, column)
        own_stride = self.whole.strides[1 if blocks.transposed else 2]
        runs_along = (
            k == 1 or k_stride == own_stride
        ) and first.max() + k <= blocks.elements.shape[-1]
        if not runs_along or (first % group).any():
            raise ValueError(
                f"{name} is a view that cuts across the blocks of a {blocks.format} array; slice K "
                f"from a multiple of {group}, or pass its .numpy() to have it quantised again"
            )

        def taken(plane: np.ndarray | None, start: np.ndarray, count: int) -> Any:
            index = item[..., None], line[..., None], start[..., None] + np.arange(count)
            return None if plane is None else plane[index]

        groups = first // group, -(-k // group)
        return replace(
            blocks,
            elements=taken(blocks.elements, first, k),
            scales=taken(blocks.scales, *groups),
            zeros=taken(blocks.zeros, *groups),
            transposed=name == "b",
        )


class PlainStorage(Storage):
    """Padded rows in one buffer."""

    _allocation: Allocation | None = None

    def __init__(
        self,
        memory: DeviceMemory,
        name: str,
        shape: tuple[int, ...],
        transposed: bool,
        unit: int,
        pooled: bool,
    ) -> None:
        super().__init__(memory, name, shape, transposed)
        self._bits, self._pooled = self.element.bits, pooled
        self._allocation = memory.take(unit, name, self.size * self._bits // 8, pooled)

    def __del__(self) -> None:
        if self._allocation is not None:
            self.memory.give_back(self._allocation, self._pooled)

    def write(self, values: Any) -> None:
        assert self._allocation is not None
        rows = values.swapaxes(1, 2) if self.transposed else values
        if rows.size != self.size:
            image = np.zeros(self.size, self.element.dtype)
            self.whole.within(image)[...] = values
            rows = image
        data = rows.ravel().view(np.uint8)
        self.memory.write(self._allocation, pack_bits(data, 4) if self._bits == 4 else data)

    def assign(self, view: View, values: np.ndarray) -> None:
        """Moves only the bus words from the view's first element to its last."""
        assert self._allocation is not None
        start, size, offset, strides = _words_around(view, self.element)
        first, count = 8 * start // self._bits, 8 * size // self._bits
        if self._held_below(first + count) - self._held_below(first) == math.prod(view.shape):
            elements = np.zeros(count, self.element.dtype)
        else:  # other elements lie among them
            data = self.memory.read(self._allocation, start, size)
            elements = unpack_bits(data, self.element.dtype, self._bits).copy()
        np.ndarray(view.shape, elements.dtype, elements.view(np.uint8), offset, strides)[...] = (
            values
        )
        self.memory.write(self._allocation, pack_bits(elements, self._bits), start)

    def _held_below(self, offset: int) -> int:
        """The elements before an offset that are not padding."""
        width = self.whole.shape[1 if self.transposed else 2]
        rows, rest = divmod(offset, self.element.padded(width) or 1)
        return rows * width + min(rest, width)

    def fetch(self) -> np.ndarray:
        return self.read(self.whole)

    def read(self, view: View) -> np.ndarray:
        assert self._allocation is not None
        start, size, offset, strides = _words_around(view, self.element)
        data = self.memory.read(self._allocation, start, size)
        if self._bits < 8:
            data = unpack_bits(data, self.element.dtype, self._bits).view(np.uint8)
        return np.ndarray(view.shape, self.element.dtype, data, offset, strides).copy()

    def locate(self, view: View, unit: int, name: str, transposed: bool) -> Place | None:
        held, found = self._allocation, _as_argument(view, self.element, transposed)
        assert held is not None
        if found is None or not self.memory.reaches(unit, name, held):
            return None
        start, size, pitch, stride = found
        return Place({name: Span(held.buffer, start, size)}, pitch, stride, 1.0)


@remembered
def _padded_stack(element: Element, shape: tuple[int, ...], transposed: bool) -> tuple[View, int]:
    """The view of a whole storage, and the number of its elements with the padding."""
    items, rows, columns = shape
    pitch = element.padded(rows if transposed else columns)
    stride = pitch * (columns if transposed else rows)
    whole = View(0, shape, (stride, 1, pitch) if transposed else (stride, pitch, 1))
    return whole, items * stride


@remembered
def _words_around(view: View, element: Element) -> tuple[int, int, int, list[int]]:
    """The start and size of the bus words that hold a view, then its offset and strides in them.

    All count bytes. For the last two, a four-bit element has been unpacked to a byte.
    """
    first, bits = view.offset - view.offset % element.per_word, element.bits
    size = element.padded(view.offset - first + view.extent) * bits // 8 if view.extent else 0
    offset, *strides = [n * max(bits // 8, 1) for n in (view.offset - first, *view.strides)]
    return first * bits // 8 if size else 0, size, offset, strides


@remembered
def _as_argument(view: View, element: Element, transposed: bool) -> tuple[int, ...] | None:
    pitches = word_pitches(view, element, transposed)
    return pitches and _words_around(view, element)[:2] + pitches
