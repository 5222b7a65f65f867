"""How the units share a call.

The arithmetic also takes arrays of designs, given numpy's `minimum` and `maximum`. That is how
`explore` times the very split that the driver makes.
"""

from __future__ import annotations

from functools import reduce
from typing import Any, NamedTuple

#: The ways to cut C, the one that wins a tie first: cut by columns, no unit copies the weights.
AXES = ("columns", "items", "rows")


class Share(NamedTuple):
    """The part of C that one unit computes."""

    unit: int
    items: range
    rows: range
    columns: range


class Units(NamedTuple):
    """What decides the split of a design's calls."""

    number: int
    pes: int
    lanes: int
    k_width: int
    tile_n: int
    tile_m: int
    a_width: int
    #: A share starts at a multiple of these, so that it starts on a bus word in every array.
    row_grain: int
    column_grain: int
    #: Elements that the ports of A, of B and of C move in a cycle.
    a_rate: float
    b_rate: float
    c_rate: float

    def split(self, batch: int, n: int, k: int, m: int, axis: str | None = None) -> list[Share]:
        """A share for each unit that has work, along `axis` or else along the fastest."""
        return self.cut(batch, n, m, axis or self.fastest_axis(batch, n, k, m))

    def fastest_axis(self, batch: int, n: int, k: int, m: int) -> str:
        return AXES[self.fastest_index(batch, n, k, m) if self.number > 1 else 0]

    def fastest_index(
        self, batch: Any, n: int, k: int, m: int, minimum: Any = min, maximum: Any = max
    ) -> Any:
        """The place in `AXES` of the cut whose largest share is done soonest."""
        columns, items, rows = (
            self.start(1, axis, length, minimum) for axis, length in zip(AXES, (m, batch, n))
        )
        by_columns = batch * self.cycles(n, k, columns, maximum)
        by_items = items * self.cycles(n, k, m, maximum)
        by_rows = batch * self.cycles(rows, k, m, maximum)
        return maximum(1 * (by_items < by_columns), 2 * (by_rows < minimum(by_columns, by_items)))

    def start(self, unit: int, axis: str, length: Any, minimum: Any = min) -> Any:
        """Where a unit's share of an axis starts. Shares differ by a grain at most."""
        grain = {"items": 1, "rows": self.row_grain, "columns": self.column_grain}[axis]
        each, more = divmod(_covering(length, grain), self.number)
        return minimum(grain * (unit * each + minimum(unit, more)), length)

    def cut(self, batch: int, n: int, m: int, axis: str) -> list[Share]:
        """The shares that have work, the largest first. An empty call has one."""
        whole = {"items": range(batch), "rows": range(n), "columns": range(m)}
        if self.number == 1 or not (batch and n and m):
            return [Share(0, **whole)]
        starts = [self.start(unit, axis, len(whole[axis])) for unit in range(self.number + 1)]
        return [
            Share(unit, **{**whole, axis: range(starts[unit], starts[unit + 1])})
            for unit in range(self.number)
            if starts[unit] < starts[unit + 1]
        ]

    def cycles(self, n: Any, k: int, m: Any, maximum: Any = max) -> Any:
        """One unit's time for one product: that of the array, the A chain or the busiest port."""
        steps = 1.0 * _covering(k, self.k_width)
        tiles_n, tiles_m = _covering(n, self.tile_n), _covering(m, self.tile_m)
        parts = (
            steps * _covering(n, self.pes) * _covering(m, self.lanes),
            steps * _covering(n, self.a_width) * tiles_m,
            1.0 * n * k * tiles_m / self.a_rate,
            1.0 * m * k * tiles_n / self.b_rate,
            1.0 * n * m / self.c_rate,
        )
        return reduce(maximum, parts)


def _covering(total: int, size: int) -> int:
    """How many pieces of `size` cover `total`."""
    return -(-total // size)
