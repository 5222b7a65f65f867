"""The designs that explore chooses among, as rows of an integer array."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations, product
from math import prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmgen.design.feed import is_fed, least_a_width, round_feed_cycles
from gemmgen.design.keys import WINDOW_LANES
from gemmgen.design.problem import Problem
from gemmgen.design.spec import AXES, Spec
from gemmgen.rules.arithmetic import formats
from gemmgen.rules.finding import Subject
from gemmgen.rules.shape import tile_unit
from gemmgen_runtime.intmath import round_up

#: The columns of a row. The first three are the array, the next two its tile.
COLUMNS = (
    *("pes", "lanes", "k_width"),
    *("inner_n", "inner_m"),
    *("a_width", "a_burst", "drain_rows", "drain_width", "window_lanes"),
)
_SIZES = (*COLUMNS, "tile_n", "tile_m")
#: A space holds the last three fixed, and there is a space for each choice of them.
SEARCHED = (*_SIZES, "units", "b_ports", "bus_bytes")

Rows = NDArray[np.int64]
Row = tuple[int, ...]

#: The limits of the keys that are not pinned. A PE's lanes all take the same element of A, so
#: many of them cost clock rate.
_MOST = {"pes": 1024, "lanes": 32, "k_width": 16, "a_burst": 16, "tile": 8192}
#: How far along its values a neighbour's key may be, for those that need not be powers of two.
_REACH = {"pes": (1, 2, 4, 8, 16), **dict.fromkeys(("inner_n", "inner_m", "drain_rows"), (1, 2, 4))}


def columns(rows: Rows) -> dict[str, Any]:
    named = dict(zip(COLUMNS, rows.T, strict=True))
    return named | {tile: named[count] * named[inner] for count, tile, inner in AXES}


def _powers(most: int) -> list[int]:
    return [1 << shift for shift in range(max(most, 1).bit_length())]


def ladder(most: int, steps: int = 4) -> list[int]:
    """With 4 steps per doubling: 1 to 8, then 10, 12, 14, 16, 20, 24 and so on."""
    rungs = {step * power for step in range(1, 2 * steps) for power in _powers(most)}
    return sorted(rung for rung in rungs if rung <= most)


def _engines(work: Sequence[Problem]) -> list[int]:
    """The window lanes that the work could use: none, unless some of it is for the engine."""
    widest = max((one.m for one in work if one.is_for_engine), default=0)
    return [lanes for lanes in WINDOW_LANES if 0 < lanes < 2 * widest] or [0]


class Space:
    """Every combination of `values`, with each size that is not pinned moved to a legal one."""

    def __init__(self, keys: Mapping[str, Any], work: Sequence[Problem]) -> None:
        self.fixed = {key: value for key, value in keys.items() if key not in _SIZES}
        self.pins: dict[str, int] = {key: keys[key] for key in _SIZES if key in keys}
        for axis in AXES:
            if sum(key in self.pins for key in axis) >= 2:
                solved = Spec(**{"pes": 1, "lanes": 1} | _axis_only(axis, self.pins))
                self.pins |= {key: getattr(solved, key) for key in axis}
        engines = [self.pins["window_lanes"]] if "window_lanes" in self.pins else _engines(work)
        #: Carries the formats, the bus and the device; its sizes mean nothing.
        self.base = base = Spec(
            **self.fixed, pes=1, tile_n=1, lanes=1, tile_m=1, window_lanes=engines[0]
        )
        self.longest = {
            "tile_n": max(problem.n for problem in work),
            "tile_m": max(problem.m for problem in work),
        }
        k_widths = [n for n in _powers(max(_MOST["k_width"], base.k_width)) if self._offers(n)]
        # A PE may be as wide as B's ports are together.
        widest_b = base.b_ports * base.per_word(base.b) // max(k_widths, default=1)
        values = {
            "pes": ladder(_MOST["pes"], steps=16),
            "lanes": _powers(max(_MOST["lanes"], widest_b if base.b_ports > 1 else 1)),
            "k_width": k_widths or [base.k_width],
            "a_width": _powers(base.per_word(base.a)),
            "a_burst": _powers(_MOST["a_burst"]),
            "drain_width": _powers(base.per_word(base.out)),
            "window_lanes": engines,
        }
        for count, tile, inner in AXES:
            if tile in self.pins:
                size = self.pins[tile]
                values[count] = [n for n in range(1, values[count][-1] + 1) if size % n == 0]
                values[inner] = [1]  # follows from the units
            else:
                most = min(2 * max(self.longest[tile], 64), _MOST["tile"])
                values[inner] = ladder(max(most // self.pins.get(count, 1), 16))
        rows = self.pins.get("inner_n") or self.pins.get("tile_n", 0) // self.pins.get("pes", 1)
        values["drain_rows"] = ladder(2 * rows if rows else values["inner_n"][-1])
        self.values = {
            key: [self.pins[key]] if key in self.pins else values[key] for key in COLUMNS
        }

    def _offers(self, k_width: int) -> bool:
        """Whether the formats have this `k_width`, and the bus can deliver it."""
        spec = self.base.replace(k_width=k_width)
        return k_width <= _most_k(spec) and formats(Subject(spec)).ok

    @property
    def size(self) -> int:
        """An upper bound on the number of designs."""
        return prod(map(len, self.values.values()))

    def spec(self, row: Row) -> Spec:
        keys: dict[str, Any] = dict(zip(COLUMNS, row, strict=True))
        for key, default in (("drain_rows", "inner_n"), ("drain_width", "lanes")):
            if keys[key] == keys[default]:
                del keys[key]
        if not keys["window_lanes"]:
            del keys["window_lanes"]
        for count, tile, inner in AXES:
            keys[tile] = keys[count] * keys.pop(inner)
        return Spec(**self.fixed, **keys)

    def smallest(self, **array: int) -> Row:
        """The row with the least of everything else. It may break rules."""
        row = {key: values[0] for key, values in self.values.items()} | array
        for count, tile, inner in AXES:
            if tile in self.pins:
                row[inner] = max(self.pins[tile] // row[count], 1)
            elif inner not in self.pins:
                row[inner] = tile_unit(self.base, tile, row[count]) // row[count]
        if "drain_width" not in self.pins:
            row["drain_width"] = row["lanes"]
        return tuple(row.values())

    def smallest_legal(self) -> Row:
        """A legal row of the smallest array if there is one, else `smallest`."""
        rows = self.survey([self.smallest()[:3]])
        return tuple(rows[0].tolist()) if len(rows) else self.smallest()

    @property
    def coarse_pes(self) -> list[int]:
        """The lengths of chain that a survey tries."""
        free = not {"pes", "tile_n"} & set(self.pins)
        return ladder(_MOST["pes"]) if free else self.values["pes"]

    def everything(self) -> Rows:
        return self.legal(_grid(self.values.values()))

    def survey(self, arrays: Sequence[Row], richest: bool = False) -> Rows:
        """Each array with a coarse choice of tiles, and a lean, a plain and a rich set of knobs.

        With `richest`, only the last of those.
        """
        tiles = [
            [n for n in self.values[key] if n & (n - 1) == 0] or self.values[key]
            for key in ("inner_n", "inner_m")
        ]
        least, most = ({key: values[end] for key, values in self.values.items()} for end in (0, -1))
        burst = self.pins.get("a_burst", 4)
        knobs = [
            (least["a_width"], burst, least["drain_rows"], least["drain_width"]),
            (least["a_width"], burst, most["drain_rows"], least["drain_width"]),
            (most["a_width"], burst, most["drain_rows"], most["drain_width"]),
        ]
        # An engine that is far wider than a bus word waits for its ports.
        engines, word = self.values["window_lanes"], self.base.per_word(self.base.a)
        engines = [n for n in engines if n <= 2 * word][::-2] or engines[:1]
        choices = (knobs[-1:], engines[:1]) if richest else (knobs, engines)
        return self.legal(_grid([arrays, *tiles, *choices]))

    def with_every_knob(self, row: Row) -> Rows:
        knobs = {key: self.values[key] for key in COLUMNS[5:]}
        if "drain_rows" not in self.pins:
            knobs["drain_rows"] = [*_powers(row[3]), row[3]]
        return self.legal(_grid([[row[:5]], *knobs.values()]))

    def neighbours(self, row: Row) -> Rows:
        """Any other value of one key, or a near value of two."""
        # A row from another space may have more lanes or k than this one offers.
        lanes, k_width = (min(row[at], self.values[COLUMNS[at]][-1]) for at in (1, 2))
        row = (row[0], lanes, k_width, *row[3:])
        near = []
        rows = []
        for index, (key, values) in enumerate(self.values.items()):
            rows += [(*row[:index], value, *row[index + 1 :]) for value in values]
            at = int(np.searchsorted(values, row[index]))
            offsets = [sign * d for d in _REACH.get(key, (1,)) for sign in (-1, 1)]
            near.append([(index, values[at + d]) for d in offsets if 0 <= at + d < len(values)])
        for first, second in combinations(near, 2):
            for (i, x), (j, y) in product(first, second):
                rows.append((*row[:i], x, *row[i + 1 : j], y, *row[j + 1 :]))
        return self.legal(np.array(rows))

    def legal(self, rows: Rows) -> Rows:
        """Moves free sizes to legal values, and drops the rows that stay illegal or are wasteful.

        This only saves time: the rules themselves judge every design before it is kept.
        """
        base, pins = self.base, self.pins
        at = dict(zip(COLUMNS, rows.T, strict=True))
        keep = at["k_width"] <= _most_k(base)
        widest = np.gcd(at["pes"], np.maximum(base.per_word(base.a) // at["k_width"], 1))
        if "inner_m" not in pins and not base.allow_stall:
            least = round_feed_cycles(at["pes"], pins.get("a_width", widest))
            at["inner_m"] = np.maximum(at["inner_m"], least)
        for count, tile, inner in AXES:
            word = tile_unit(base, tile)
            if tile in pins:
                at[inner] = np.maximum(pins[tile] // at[count], 1)
                keep &= at[count] * at[inner] == pins[tile]
            elif inner not in pins:
                at[inner] = round_up(at[inner], word // np.gcd(word, at[count]))
                keep &= at[count] * at[inner] <= np.maximum(_MOST["tile"], at[count])
            keep &= at[count] * at[inner] % word == 0
        if "a_width" not in pins:
            needed = 1 << np.ceil(np.log2(least_a_width(at["pes"], at["inner_m"]))).astype(int)
            at["a_width"] = np.minimum(np.maximum(at["a_width"], needed), widest)
        keep &= widest % at["a_width"] == 0
        keep &= is_fed(at["pes"], at["a_width"], at["inner_m"]) | base.allow_stall
        if "drain_rows" not in pins:
            at["drain_rows"] = np.minimum(at["drain_rows"], at["inner_n"])
        if "drain_width" not in pins:
            at["drain_width"] = np.maximum(at["drain_width"], at["lanes"])
        keep &= (at["drain_rows"] <= at["inner_n"]) & (at["drain_width"] % at["lanes"] == 0)
        return distinct(np.stack(list(at.values()), axis=1)[keep])


def _most_k(spec: Spec) -> float:
    """The k values of a lane must lie in one bus word, unless the operand is packed."""
    operands = ((spec.a, spec.a_packed), (spec.b, spec.b_packed))
    return min((spec.per_word(fmt) for fmt, packed in operands if not packed), default=np.inf)


def distinct(rows: Rows) -> Rows:
    """As `numpy.unique` along axis 0, in a fraction of its time."""
    ordered = rows[np.lexsort(rows.T[::-1])]
    new = np.ones(len(ordered), dtype=bool)
    new[1:] = (ordered[1:] != ordered[:-1]).any(axis=1)
    return ordered[new]


def _axis_only(axis: tuple[str, ...], pins: Mapping[str, int]) -> dict[str, int | None]:
    """Keys for a spec that has the pinned sizes on one axis, and 1 on the other."""
    return {"tile_n": 1, "tile_m": 1} | {key: pins.get(key) for key in axis}


def _grid(choices: Iterable[Sequence[Any]]) -> Rows:
    """The Cartesian product. A choice may be of single values or of runs of columns."""
    parts = [np.array(choice, dtype=np.int64).reshape(len(choice), -1) for choice in choices]
    picks = np.indices([len(part) for part in parts]).reshape(len(parts), -1)
    return np.hstack([part[pick] for part, pick in zip(parts, picks, strict=True)])
