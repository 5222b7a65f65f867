"""Operands stored in the order in which the array uses them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from gemmgen_runtime.block_encodings import ENCODINGS
from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.driver.memory import Allocation, DeviceMemory
from gemmgen_runtime.driver.storage import Place, Storage
from gemmgen_runtime.driver.views import View
from gemmgen_runtime.formats import Format
from gemmgen_runtime.packing import pack_stream, unpack_stream
from gemmgen_runtime.platforms.base import Span
from gemmgen_runtime.stream import Stream


class PackedStorage(Storage):
    """A stack of packed matrices, with a buffer for each port that reads it."""

    is_packed = True
    is_writable = False
    #: By the pointer argument of each port.
    _allocations: Mapping[str, Allocation] = {}

    def __init__(
        self, memory: DeviceMemory, name: str, shape: tuple[int, ...], unit: int, pooled: bool
    ) -> None:
        super().__init__(memory, name, shape, False)
        self._stream, self._pooled = memory.design.streams[name], pooled
        self._items = shape[0]
        self._lines, self._k = shape[1:] if name == "a" else shape[:0:-1]
        self._item_bytes = self._bytes_of(self._lines)
        self._allocations = held = {}
        for port in range(self._stream.ports):
            pointer = f"{name}{port or ''}"
            held[pointer] = memory.take(unit, pointer, self._items * self._item_bytes, pooled)

    def __del__(self) -> None:
        for held in self._allocations.values():
            self.memory.give_back(held, self._pooled)

    def write(self, values: Any) -> None:
        if isinstance(values, Blocks):
            self.tensor_scale = float(values.tensor_scale)
            planes = values.planes(self._stream.k_width)
        else:
            planes = {"elements": values if self.name == "a" else values.swapaxes(1, 2)}
        if not self._items * self._item_bytes:
            return
        items = [
            pack_stream(self._stream, {name: plane[item] for name, plane in planes.items()})
            for item in range(self._items)
        ]
        ports = items[0] if len(items) == 1 else np.concatenate(items, 1)
        for port, held in enumerate(self._allocations.values()):
            self.memory.write(held, ports[port])

    def fetch(self) -> Any:
        size, fmt = self._items * self._item_bytes, self.element.format
        ports = np.stack([self.memory.read(held, 0, size) for held in self._allocations.values()])
        items = np.split(ports, self._items, 1)
        stack = unpack_operand(self._stream, fmt, items, self._lines, self._k, self.name == "b")
        return replace(stack, tensor_scale=self.tensor_scale) if fmt.block else stack

    def locate(self, view: View, unit: int, name: str, transposed: bool) -> Place | None:
        """A unit can read any of the items, and any run of their tiles along the whole of K."""
        ports, stream = self._allocations.items(), self._stream
        box = tuple(map(range, view.shape)) if view == self.whole else self.box_of(view)
        if name != self.name or box is None:
            return None
        items, lines, terms = box if name == "a" else (box[0], box[2], box[1])
        whole_tiles = not lines.start % stream.tile and (
            lines.stop == self._lines or not lines.stop % stream.tile
        )
        in_reach = all(self.memory.reaches(unit, pointer, held) for pointer, held in ports)
        if not (whole_tiles and in_reach and len(terms) == self._k):
            return None
        start = items.start * self._item_bytes + self._bytes_of(lines.start)
        size = (len(items) - 1) * self._item_bytes + self._bytes_of(len(lines))
        spans = {p: Span(held.buffer, start, size if items else 0) for p, held in ports}
        stride = 8 * self._item_bytes // self.element.bits if len(items) > 1 else 0
        return Place(spans, stream.pitch(self._k), stride, self.tensor_scale)

    def _bytes_of(self, lines: int) -> int:
        return self._stream.words(lines, self._k) * self._stream.bus_bytes


def unpack_operand(
    stream: Stream, fmt: Format, items: Sequence[np.ndarray], lines: int, k: int, is_b: bool
) -> Any:
    """A stack of matrices, as an array or as `Blocks`, from each item's bytes by port."""
    each = [unpack_stream(stream, ports, lines, k, _plane_types(fmt)) for ports in items]
    planes = {name: np.stack([item[name] for item in each]) for name in each[0]}
    if not fmt.block:
        return planes["elements"].swapaxes(1, 2) if is_b else planes["elements"]
    arrays = planes["elements"], planes["scales"], planes.get("zeros")
    return Blocks(fmt.name, *arrays, block=stream.k_width, transposed=is_b)


def _plane_types(fmt: Format) -> dict[str, Any]:
    if not fmt.block:
        return {"elements": fmt.dtype}
    encoding, nothing = ENCODINGS[fmt.name], np.zeros(0)
    return {
        "elements": encoding.encode_elements(nothing).dtype,
        "scales": encoding.encode_scales(nothing).dtype,
        "zeros": np.uint8,
    }
