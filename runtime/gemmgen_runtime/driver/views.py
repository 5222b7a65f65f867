"""Some of a storage's elements, and how the kernel's arguments can name them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from gemmgen_runtime.driver.values import Element, remembered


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


@remembered
def reshaped(view: View, shape: tuple[int, ...]) -> View | None:
    """The same elements in another shape, or None if no strides describe that."""
    if 0 in shape:
        return View(0, shape, (0,) * len(shape))
    runs: list[tuple[int, int]] = []  # the length and stride of each evenly spaced run
    for size, stride in zip(view.shape, view.strides):
        if size > 1:
            joins = bool(runs) and runs[-1][1] == size * stride
            runs.append((size * runs.pop()[0] if joins else size, stride))
    strides, left, stride = [], 1, 1
    for size in reversed(shape):
        if left == 1 and size > 1:
            left, stride = runs.pop()
        if left % size:
            return None
        strides.append(stride)
        left, stride = left // size, stride * size
    return View(view.offset, shape, tuple(reversed(strides)))


@remembered
def word_pitches(view: View, element: Element, transposed: bool) -> tuple[int, int] | None:
    """The pitch and stride with which the kernel would read a view, if all are whole bus words."""
    (items, rows, columns), (stride, pitch, step) = view.shape, view.strides
    if transposed:
        rows, columns, pitch, step = columns, rows, step, pitch
    if not (items and rows and columns):
        return element.padded(columns), 0
    if rows == 1:
        pitch = element.padded(columns)
    if items == 1:
        stride = 0
    if (step != 1 and columns > 1) or (view.offset | pitch | stride) % element.per_word:
        return None
    return pitch, stride
