"""Calls and arrays shared among the units."""

from __future__ import annotations

from typing import Any

import numpy as np

from gemmgen_runtime.split import Share

from .design import DESIGN, SPLIT
from .memory import Memory, banks_of
from .plain_operands import PACKED, encoded, unit_storage
from .storage import Place, Storage, View, slices_of
from .values import remembered

#: Weights are cut among the units unless that makes a tall A this many times slower than it would
#: be with a copy for each. Only narrow weights are that slow, and their copies are small.
_WORTH_COPIES = 1.5


@remembered
def share_out(batch: int, n: int, k: int, m: int, axis: str | None) -> list[Share]:
    """A share for each unit that has work."""
    return SPLIT.split(batch, n, k, m, axis)


def shared_storage(
    memory: Memory,
    name: str,
    shape: tuple[int, ...],
    transposed: bool,
    pooled: bool,
    shares: list[Share] | None = None,
) -> Storage:
    """A storage from which every unit can take its part. `shares` cuts a result among them."""
    homes = {banks_of(name, unit): unit for unit in reversed(range(DESIGN.units))}
    if len(homes) == 1 and name not in PACKED:
        return unit_storage(memory, name, shape, transposed, 0, pooled)
    items, rows, columns = shape
    axis = None
    if shares is None and name in ("b", "c"):
        axis = _axis_of_weights(*shape) if name == "b" else _axis_of_result(*shape)
    if shares is None:
        shares = SPLIT.cut(items, rows, columns, axis) if axis else []
    if not shares:
        shares = [Share(unit, *map(range, shape)) for unit in sorted(homes.values())]
        if name == "b" and name in PACKED:  # a unit cannot skip into a packed matrix
            shares += SPLIT.cut(items, rows, columns, "columns")
    storage = SpreadStorage(memory, name, shape, transposed, shares, pooled)
    storage.axis = axis
    return storage


def _axis_of_weights(items: int, k: int, m: int) -> str | None:
    cycles = {}
    for axis in ("columns", "items", "rows"):
        _, batch, rows, columns = SPLIT.cut(items, DESIGN.units * DESIGN.tile_n, m, axis)[0]
        cycles[axis] = len(batch) * SPLIT.cycles(len(rows), k, len(columns))
    best = "items" if items > 1 and cycles["items"] < cycles["columns"] else "columns"
    return best if cycles[best] <= _WORTH_COPIES * cycles["rows"] else None


def _axis_of_result(items: int, n: int, m: int) -> str:
    """The K of the calls that will write it is not known yet, so this takes a long one."""
    return SPLIT.fastest_axis(items, n, 1 << 12, m)


class SpreadStorage(Storage):
    """Pieces in the banks of several units: shares of the stack, or copies of it."""

    def __init__(
        self,
        memory: Memory,
        name: str,
        shape: tuple[int, ...],
        transposed: bool,
        shares: list[Share],
        pooled: bool,
    ) -> None:
        super().__init__(memory, name, shape, transposed)
        self.is_packed = name in PACKED
        self._pieces: list[tuple[list[range], Storage]] = []
        for unit, *box in shares:
            size = tuple(map(len, box))
            self._pieces.append((box, unit_storage(memory, name, size, transposed, unit, pooled)))
        self.dtype = self._pieces[0][1].dtype
        self._has_copies = len(shares) > 1 and self._pieces[0][1].whole.shape == shape
        self.is_writable = not (self._has_copies or self.is_packed)

    def write(self, values: Any) -> None:
        values = encoded(self.name, values)
        for box, piece in self._pieces:
            piece.write(values[slices_of(box)])

    def read(self, view: View) -> np.ndarray:
        values = np.empty(self.whole.shape, self.dtype)
        for box, piece in self._pieces[:1] if self._has_copies else self._pieces:
            values[slices_of(box)] = piece.read(piece.whole)
        return self.select(values, view)

    def contents(self, view: View) -> Any:
        for piece, part in self._holders(view):
            return piece.contents(part)
        return self.read(view)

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
