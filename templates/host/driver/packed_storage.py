"""Operands stored in the order in which the array uses them."""

from __future__ import annotations

from typing import Any

import numpy as np

from gemmgen_runtime.packing import pack_stream, unpack_stream

from .design import BANKS, BUS_BYTES, STREAMS
from .memory import Block, Memory
from .runtime import Span
from .storage import Place, Storage, View
from .values import PER_WORD, fit


class PackedStorage(Storage):
    """A stack of packed matrices, with a buffer for each port that reads it."""

    is_packed = True
    is_writable = False
    _blocks: dict[str, Block] | None = None

    def __init__(
        self, memory: Memory, name: str, shape: tuple[int, ...], unit: int, pooled: bool
    ) -> None:
        super().__init__(memory, name, shape, False)
        self._stream, self._pooled = STREAMS[name], pooled
        self._items = shape[0]
        self._lines, self._k = shape[1:] if name == "a" else shape[:0:-1]
        self._item_bytes = self._stream.words(self._lines, self._k) * BUS_BYTES
        self._blocks = {}
        for port in range(self._stream.ports):
            pointer = f"{name}{port or ''}"
            size = self._items * self._item_bytes
            self._blocks[pointer] = memory.take(unit, pointer, size, pooled)

    def __del__(self) -> None:
        for block in (self._blocks or {}).values():
            self.memory.give_back(block, self._pooled)

    def write(self, values: Any) -> None:
        values = fit(self.name, values)
        self._write_planes({"elements": values if self.name == "a" else values.swapaxes(1, 2)})

    def read(self, view: View) -> np.ndarray:
        lines = self._read_planes({"elements": self.dtype})["elements"]
        return self.select(np.array(lines if self.name == "a" else lines.swapaxes(1, 2)), view)

    def locate(self, view: View, unit: int, name: str, transposed: bool) -> Place | None:
        """A unit can read any of the items, and any run of their tiles along the whole of K."""
        blocks, stream = self._blocks or {}, self._stream
        box = tuple(map(range, view.shape)) if view == self.whole else self.box_of(view)
        if name != self.name or box is None:
            return None
        items, lines, terms = box if name == "a" else (box[0], box[2], box[1])
        whole_tiles = not lines.start % stream.tile and (
            lines.stop == self._lines or not lines.stop % stream.tile
        )
        in_reach = all(block.is_within(BANKS[unit][pointer]) for pointer, block in blocks.items())
        if not (whole_tiles and in_reach and len(terms) == self._k):
            return None
        start = items.start * self._item_bytes + stream.words(lines.start, self._k) * BUS_BYTES
        size = (len(items) - 1) * self._item_bytes + stream.words(len(lines), self._k) * BUS_BYTES
        spans = {p: Span(block.buffer, start, size if items else 0) for p, block in blocks.items()}
        stride = self._item_bytes // BUS_BYTES * PER_WORD[name] if len(items) > 1 else 0
        return Place(spans, stream.pitch(self._k), stride, self.tensor_scale)

    def _write_planes(self, planes: dict[str, np.ndarray]) -> None:
        if not self._items * self._item_bytes:
            return
        items = [
            pack_stream(self._stream, {name: plane[item] for name, plane in planes.items()})
            for item in range(self._items)
        ]
        ports = items[0] if len(items) == 1 else np.concatenate(items, 1)
        for block, data in zip((self._blocks or {}).values(), ports):
            self.memory.write(block, data)

    def _read_planes(self, dtypes: dict[str, Any]) -> dict[str, np.ndarray]:
        size = self._items * self._item_bytes
        ports = np.stack([self.memory.read(b, 0, size) for b in (self._blocks or {}).values()])
        items = [
            unpack_stream(self._stream, data, self._lines, self._k, dtypes)
            for data in np.split(ports, self._items, 1)
        ]
        return {name: np.stack([item[name] for item in items]) for name in items[0]}
