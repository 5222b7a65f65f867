"""How the units share a call."""

from __future__ import annotations

from typing import NamedTuple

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
        def cycles(axis: str) -> float:
            largest = self.cut(batch, n, m, axis)[0]
            return len(largest.items) * self._cycles(len(largest.rows), k, len(largest.columns))

        return min(AXES, key=cycles) if self.number > 1 else AXES[0]

    def cut(self, batch: int, n: int, m: int, axis: str) -> list[Share]:
        """Shares that differ by a grain at most, the largest first. An empty call has one."""
        whole = {"items": range(batch), "rows": range(n), "columns": range(m)}
        grain = {"items": 1, "rows": self.row_grain, "columns": self.column_grain}[axis]
        grains = _covering(len(whole[axis]), grain) if batch and n and m else 0
        if self.number == 1 or grains <= 1:
            return [Share(0, **whole)]
        each, more = divmod(grains, self.number)
        edges = [grain * (unit * each + min(unit, more)) for unit in range(self.number + 1)]
        return [
            Share(unit, **{**whole, axis: whole[axis][edges[unit] : edges[unit + 1]]})
            for unit in range(min(self.number, grains))
        ]

    def _cycles(self, n: int, k: int, m: int) -> float:
        return max(self.busy_cycles(n, k, m))

    def busy_cycles(self, n: int, k: int, m: int) -> tuple[float, ...]:
        """The time that each part of one unit needs for one product."""
        steps = _covering(k, self.k_width)
        tiles_n, tiles_m = _covering(n, self.tile_n), _covering(m, self.tile_m)
        return (
            steps * _covering(n, self.pes) * _covering(m, self.lanes),
            steps * _covering(n, self.a_width) * tiles_m,
            n * k * tiles_m / self.a_rate,
            m * k * tiles_n / self.b_rate,
            n * m / self.c_rate,
        )


def _covering(total: int, size: int) -> int:
    """How many pieces of `size` cover `total`."""
    return -(-total // size)
