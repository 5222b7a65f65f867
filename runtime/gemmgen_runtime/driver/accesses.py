"""The bytes that jobs read and write, from which a program knows where its units must wait."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gemmgen_runtime.interface import FLAG_BITS, IMAGE_FLAGS
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.platforms.base import Job

_WALKS_AN_IMAGE = sum(bit.mask for bit in IMAGE_FLAGS.values())
#: A longer batch counts as one range, with the gaps between its items.
_MOST_ITEMS = 64


class _Band(NamedTuple):
    """Some columns of a matrix: the bytes from `start` to `end` in every `pitch` of a buffer."""

    pitch: int
    start: int
    end: int

    def misses(self, other: _Band) -> bool:
        return self.pitch == other.pitch and (self.end <= other.start or other.end <= self.start)


_EVERY_BYTE = _Band(1, 0, 1)


class Access(NamedTuple):
    """The bytes of a range that lie in a band."""

    buffer: int
    unit: int
    writes: bool
    band: _Band
    start: int
    end: int


def accesses_of(design: Machine, job: Job) -> Iterator[Access]:
    for name, (buffer, offset, size) in job.pointers.items():
        band, starts = _EVERY_BYTE, range(offset, offset + 1)
        if columns := _columns(design, job, name):
            pointer = design.interface.pointers[name]
            keys = (*pointer.array.spacing, *["image_pitch"] * (name == "a"))
            pitch, stride, *rest = (
                job.scalars.get(key, 0) * pointer.format.bits // 8 for key in keys
            )
            width, items = ceil_div(columns * pointer.format.bits, 8), job.scalars["batch"]
            repeats = pitch and not any(step % pitch for step in (stride, *rest))
            if repeats and offset % pitch + width <= pitch:
                band = _Band(pitch, offset % pitch, offset % pitch + width)
            if stride and 1 < items <= _MOST_ITEMS:
                starts = range(offset, offset + items * stride, stride)
                size -= (items - 1) * stride
        for start in starts if size > 0 else ():
            yield Access(id(buffer), job.unit, name == "c", band, start, start + size)


def _columns(design: Machine, job: Job, name: str) -> int:
    """The length of the rows that a pointer leads to, where a call may have written them."""
    flags = job.scalars.get("flags", 0)
    if name in ("c", "residual"):
        return job.scalars.get("m", 0)
    if name != "a" or design.a_packed:
        return 0
    if flags & _WALKS_AN_IMAGE:
        return job.scalars["channels" if flags & IMAGE_FLAGS["convolution"].mask else "m"]
    return job.scalars.get("n" if flags & FLAG_BITS["a_transposed"].mask else "k", 0)


class _Ranges:
    """A set of bytes, as the sorted places where its ranges start and end in turn."""

    def __init__(self) -> None:
        self._edges: list[int] = []

    def add(self, start: int, end: int) -> None:
        first, last = bisect_left(self._edges, start), bisect_right(self._edges, end)
        self._edges[first:last] = [start] * (first % 2 == 0) + [end] * (last % 2 == 0)

    def overlaps(self, start: int, end: int) -> bool:
        first = bisect_right(self._edges, start)
        return first % 2 == 1 or first < bisect_left(self._edges, end)


class History:
    """The bytes that each unit has read or written."""

    def __init__(self) -> None:
        #: By buffer, and then by the unit, whether it wrote them, and their band.
        self._bytes: dict[int, dict[tuple[int, bool, _Band], _Ranges]] = {}

    def add(self, accesses: Iterable[Access]) -> None:
        for buffer, unit, writes, band, start, end in accesses:
            self._bytes.setdefault(buffer, defaultdict(_Ranges))[unit, writes, band].add(start, end)

    def conflicts(self, accesses: Iterable[Access]) -> Iterator[tuple[int, int]]:
        """The unit of each access, with every other unit whose earlier accesses must come first."""
        for new in accesses:
            for (unit, wrote, band), ranges in self._bytes.get(new.buffer, {}).items():
                is_ordered = unit != new.unit and (wrote or new.writes)
                if is_ordered and not band.misses(new.band) and ranges.overlaps(new.start, new.end):
                    yield new.unit, unit
