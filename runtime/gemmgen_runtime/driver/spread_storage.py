"""Arrays in the banks of one unit, or shared among several."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.driver.memory import DeviceMemory
from gemmgen_runtime.driver.packed_storage import PackedStorage
from gemmgen_runtime.driver.stacks import part_of
from gemmgen_runtime.driver.storage import Place, PlainStorage, Storage
from gemmgen_runtime.driver.views import View
from gemmgen_runtime.split import Share, Units

#: Weights are cut among the units unless that makes a tall A this many times slower than it would
#: be with a copy for each. Only narrow weights are that slow, and their copies are small.
_WORTH_COPIES = 1.5


def unit_storage(
    memory: DeviceMemory,
    name: str,
    shape: tuple[int, ...],
    transposed: bool,
    unit: int,
    pooled: bool,
) -> Storage:
    """A storage in the banks of one unit."""
    if name in memory.design.streams:
        return PackedStorage(memory, name, shape, unit, pooled)
    return PlainStorage(memory, name, shape, transposed, unit, pooled)


def shared_storage(
    memory: DeviceMemory,
    name: str,
    shape: tuple[int, ...],
    transposed: bool,
    pooled: bool,
    shares: list[Share] | None = None,
) -> Storage:
    """A storage from which every unit can take its part. `shares` cuts a result among them."""
    design = memory.design
    if design.units == 1:
        return unit_storage(memory, name, shape, transposed, 0, pooled)
    sharing, is_packed = design.sharing, name in design.streams
    homes = {memory.banks_of(name, unit): unit for unit in reversed(range(design.units))}
    if len(homes) == 1 and not is_packed:
        return unit_storage(memory, name, shape, transposed, 0, pooled)
    items, rows, columns = shape
    axis = None
    if shares is None and name in ("b", "c"):
        axis = (_axis_of_weights if name == "b" else _axis_of_result)(sharing, *shape)
    if shares is None:
        shares = sharing.cut(items, rows, columns, axis) if axis else []
    if not shares:
        shares = [Share(unit, *map(range, shape)) for unit in sorted(homes.values())]
        if name == "b" and is_packed:  # a unit cannot skip into a packed matrix
            shares += sharing.cut(items, rows, columns, "columns")
    storage = SpreadStorage(memory, name, shape, transposed, shares, pooled)
    storage.axis = axis
    return storage


def image_storage(memory: DeviceMemory, shape: tuple[int, ...]) -> Storage:
    """A stack of images, with a row for each pixel. In separate banks each unit has whole ones."""
    shares = memory.design.sharing.cut(shape[0], shape[1], shape[2], "items")
    return shared_storage(memory, "a", shape, False, False, shares)


def _axis_of_weights(sharing: Units, items: int, k: int, m: int) -> str | None:
    cycles = {}
    for axis in ("columns", "items", "rows"):
        _, batch, rows, columns = sharing.cut(items, sharing.number * sharing.tile_n, m, axis)[0]
        cycles[axis] = len(batch) * sharing.cycles(len(rows), k, len(columns))
    best = "items" if items > 1 and cycles["items"] < cycles["columns"] else "columns"
    return best if cycles[best] <= _WORTH_COPIES * cycles["rows"] else None


def _axis_of_result(sharing: Units, items: int, n: int, m: int) -> str:
    """The K of the calls that will write it is not known yet, so this takes a long one."""
    return sharing.fastest_axis(items, n, 1 << 12, m)


class SpreadStorage(Storage):
    """Pieces in the banks of several units: shares of the stack, or copies of it."""

    def __init__(
        self,
        memory: DeviceMemory,
        name: str,
        shape: tuple[int, ...],
        transposed: bool,
        shares: list[Share],
        pooled: bool,
    ) -> None:
        super().__init__(memory, name, shape, transposed)
        self.is_packed = name in memory.design.streams
        self._pieces: list[tuple[list[range], Storage]] = []
        for unit, *box in shares:
            size = tuple(map(len, box))
            self._pieces.append((box, unit_storage(memory, name, size, transposed, unit, pooled)))
        # Shares differ along one axis, so the last starts past 0 on that one alone.
        self._cut_axis = int(np.argmax([span.start for span in self._pieces[-1][0]]))
        self._has_copies = len(shares) > 1 and self._pieces[0][1].whole.shape == shape
        self.is_writable = not (self._has_copies or self.is_packed)

    def write(self, values: Any) -> None:
        for box, piece in self._pieces:
            piece.write(part_of(values, box))

    def assign(self, view: View, values: np.ndarray) -> None:
        if self._has_copies and not self.is_packed:
            for _, piece in self._pieces:
                piece.assign(view, values)
        else:
            super().assign(view, values)

    def fetch(self) -> Any:
        if self._has_copies or len(self._pieces) == 1:
            return self._pieces[0][1].fetch()
        parts = [piece.fetch() for _, piece in self._pieces]
        if not isinstance(parts[0], Blocks):
            return np.concatenate(parts, self._cut_axis)
        fields = [
            name for name in ("elements", "scales", "zeros") if getattr(parts[0], name) is not None
        ]
        axis = min(self._cut_axis, 1)  # the planes of blocks have the lines second
        joined: Any = {
            f: np.concatenate([getattr(part, f) for part in parts], axis) for f in fields
        }
        return replace(parts[0], **joined)

    def locate(self, view: View, unit: int, name: str, transposed: bool) -> Place | None:
        for piece, part in self._holders(view):
            place = piece.locate(part, unit, name, transposed)
            if place is not None:
                return place
        return None

    def _holders(self, view: View) -> list[tuple[Storage, View]]:
        """The pieces that hold all of a view, each with its own view of those elements."""
        if self._has_copies and not self.is_packed:
            return [(piece, view) for _, piece in self._pieces]
        if 0 in view.shape:
            return [(piece, View(0, view.shape, view.strides)) for _, piece in self._pieces]
        wanted, holders = self.box_of(view), []
        for box, piece in self._pieces if wanted else ():
            pairs = list(zip(wanted or (), box))
            if all(held.start <= span.start and span.stop <= held.stop for span, held in pairs):
                part = tuple(range(s.start - held.start, s.stop - held.start) for s, held in pairs)
                holders.append((piece, piece.whole.part(part)))
        return holders
