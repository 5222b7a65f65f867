"""From millions of designs to the few that are worth an exact prediction.

Time is cheap to estimate for many designs at once, and resources are not. So every stage times a
batch, and then costs its designs from the fastest on, until enough of them fit.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice, product
from typing import Any

import numpy as np

from gemmgen.base.errors import InputError
from gemmgen.design.devices import Capacity
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.resources import Resources
from gemmgen.rules.feed import feed
from gemmgen.rules.finding import Subject
from gemmgen.rules.fit import load, most_needed, shares
from gemmgen.rules.repair import first_error
from gemmgen.rules.shape import bus, tiling
from gemmgen.search.estimates import Estimator, Timed
from gemmgen.search.space import Row, Rows, Space, columns
from gemmgen_runtime.intmath import is_pow2

#: A space of at most this many rows is searched whole.
WHOLE_SPACE = 6000

# The effort on a larger space is counted in designs and not in seconds, so that results repeat.
#: The rows times the calls of the work that a survey puts through the model's bounds.
_SURVEY_TIMINGS = 90_000
#: How many of the longest chains that fit a survey tries, for each kind of PE.
_LONGEST_CHAINS = 6
#: How many designs a survey and a visit cost one after the other, before they skip some.
_SURVEY_RUN, _VISIT_RUN = 80, 6
#: How many of the best arrays, and of the best sizes of tile, the climbs start from.
_ARRAY_STARTS = 12
_TILE_STARTS = 3
_CLIMB_ROUNDS = 12
_CLIMB_COSTINGS = 2000
_CLIMB_TIMINGS = 450_000

#: From `pes`, `lanes` and `k_width` to the resources of a unit with the least of everything else.
ArrayCost = Callable[[int, int, int], Resources]


@dataclass(frozen=True, eq=False)
class Candidate:
    """A legal design that fits."""

    row: Row
    spec: Spec
    #: Of each kind, the most that one unit needs in any output that must fit.
    unit_resources: Resources
    #: As in `Timed`, but `words` covers all units.
    cycles: float
    besides: float
    words: float
    #: Its shares of the budget, summed. Of two equally fast designs, the cheaper is the better.
    cost: float

    @property
    def key(self) -> Row:
        """Its keys, the most telling first: six for the array, two for the tile, then the rest."""
        return self.spec.units, self.spec.b_ports, -self.spec.bus_bytes, *self.row

    @property
    def rank(self) -> tuple[float, float, Row]:
        return self.cycles, self.cost, self.key


class CoarseSearch:
    """Searches one `Space` for designs whose unit fits `room`."""

    def __init__(
        self,
        space: Space,
        work: Sequence[Problem],
        memory: str,
        room: Capacity,
        array_cost: ArrayCost,
    ) -> None:
        self.space, self.room = space, room
        self.whole = space.size <= WHOLE_SPACE
        #: How many designs have had their time estimated.
        self.weighed = 0
        self._array_cost = array_cost
        self._estimator = Estimator(space.base, work, memory)
        self._costed: dict[Row, Candidate | None] = {}
        self._starts: list[Candidate] = []

    @property
    def found(self) -> list[Candidate]:
        """The designs that are known to fit, fastest first."""
        return sorted(filter(None, self._costed.values()), key=lambda found: found.rank)

    @cached_property
    def prospect(self) -> float:
        """Roughly the fewest cycles that this space can reach, for a small part of a survey."""
        arrays = [
            (pes, *pe)
            for pe, chains in self._chains.items()
            if chains
            for pes in sorted({self._stretched(chains[-1], pe), *[*filter(is_pow2, chains)][-1:]})
        ]
        if not arrays:
            return float("inf")
        rows = self._within_memory(self.space.survey(arrays, richest=True), share=0.7)
        return float(self._estimator.roughly(rows).cycles.min(initial=np.inf))

    def survey(self) -> None:
        """Tries every design of a small space, or a coarse grid over a large one."""
        if self.whole:
            self.weighed += len(rows := self.space.everything())
            list(self._fitting(self._estimator.by_bounds(rows).fastest_first()))
            return
        if not (arrays := self._arrays()):
            return
        self.weighed += len(rows := self._within_memory(self.space.survey(arrays)))
        grid = self._estimator.by_bounds(self._shortlist(rows)).fastest_first()
        # Large and small tiles live in different RAM, and no climb leads between them.
        self._starts = [*self._trade_offs(grid)[:_TILE_STARTS], *self._best_arrays(grid)]

    def visit(self, guest: Candidate, limit: float) -> None:
        """Seeks a design below `limit` cycles near one of another space, to climb from."""
        timed = self._estimator.by_bounds(self._neighbours(guest, limit))
        fitting = self._fitting(timed[timed.cycles < limit].fastest_first(), _VISIT_RUN)
        self._starts += islice(fitting, 2)

    def climb(self, effort: float) -> None:
        """Moves from the survey's best designs to faster neighbours, with a share of the effort."""
        climbers, left = list(dict.fromkeys(self._starts)), set(self._starts)
        most_costed = len(self._costed) + effort * _CLIMB_COSTINGS
        timings = effort * _CLIMB_TIMINGS
        for _ in range(_CLIMB_ROUNDS):
            # All climb together, since the bounds cost nearly as much for few rows as for many.
            climbers.sort(key=lambda found: found.rank)
            near = []
            for here in climbers:
                near.append(self._neighbours(here, 1.02 * here.cycles))
                timings -= len(near[-1]) * len(self._estimator.calls)
                if timings < effort * _CLIMB_TIMINGS / 4 and len(near) >= 2:
                    break
            if not near:
                break
            timed, ends = self._estimator.by_bounds(np.vstack(near)), np.cumsum([*map(len, near)])
            moved = []
            for here, rows, end in zip(climbers, near, ends, strict=False):
                own = timed[end - len(rows) : end]
                faster = self._fitting(own[own.cycles <= here.cycles].fastest_first(), run=40)
                there = min([here, *islice(faster, 8)], key=lambda found: found.rank)
                if there not in left:
                    left.add(there)
                    moved.append(there)
                if len(self._costed) > most_costed:
                    break
            climbers = moved
        if not self.whole and (peaks := self.found[:2]):
            knobs = np.vstack([self.space.with_every_knob(peak.row) for peak in peaks])
            self.weighed += len(knobs)
            list(islice(self._fitting(self._estimator.by_bounds(knobs).fastest_first(), 100), 30))

    def _arrays(self) -> list[Row]:
        """For each kind of PE its longest chains, and all the powers of two.

        Powers of two divide most real sizes, and allow the widest A path.
        """
        return [
            (pes, *pe)
            for pe, chains in self._chains.items()
            for pes in sorted({*chains[-_LONGEST_CHAINS:], *filter(is_pow2, chains)})
        ]

    @cached_property
    def _chains(self) -> dict[tuple[int, int], list[int]]:
        """For each number of lanes and of k: the numbers of PEs that could fit."""

        def too_long(pes: int, lanes: int, k_width: int) -> bool:
            used = self._array_cost(pes, lanes, k_width)
            # So small a tile is kept in LUTs and FFs, which a larger one would give back.
            return used.dsp > self.room.dsp or load(used, self.room) > 1.25

        lengths, values = self.space.coarse_pes, self.space.values
        return {
            pe: lengths[: bisect_left(lengths, True, key=lambda pes: too_long(pes, *pe))]
            for pe in product(values["lanes"], values["k_width"])
        }

    def _stretched(self, pes: int, pe: tuple[int, int]) -> int:
        """A coarse length with the PEs that surely fit besides, which may be a fifth more."""
        lengths = self.space.values["pes"]
        most = round(pes / load(self._array_cost(pes, *pe), self.room), 6)
        return lengths[bisect_right(lengths, max(most, pes)) - 1]

    def _within_memory(self, rows: Rows, share: float = 1) -> Rows:
        """Drops the tiles that exceed a share of all RAM together, or twice the largest C."""
        room, longest, at = self.room, self.space.longest, columns(rows)
        ram_bits = 36864 * (room.bram + 8 * room.uram) + 32 * room.lut
        keep = _tile_bits(rows, self.space.base) <= share * ram_bits
        needless = (at["tile_n"] >= 2 * longest["tile_n"]) & (at["inner_n"] > 1)
        kept: Rows = rows[keep & ~needless] if (keep & ~needless).any() else rows[keep]
        return kept

    def _shortlist(self, rows: Rows) -> Rows:
        """The rows that look fastest: in all, for their array, and at each scale of a cost."""
        most = _SURVEY_TIMINGS // max(len(self._estimator.calls), 1)
        if len(rows) <= most:
            return rows
        rough = self._estimator.roughly(rows).fastest_first()
        arrays = rough.rows[:, :3] @ (1 << 32, 1 << 16, 1)
        places = [_place_in_group(groups) for groups in (arrays, *self._scales(rough))]
        merit = np.minimum.reduce([np.arange(len(rows)) / 200, places[0] * 4.0, *places[1:]])
        kept: Rows = rough.rows[np.argsort(merit, kind="stable")[:most]]
        return kept

    def _scales(self, timed: Timed) -> list[Any]:
        """Each design's multipliers, traffic and RAM, in steps of about 1.6 times."""
        at = columns(timed.rows)
        multipliers = at["pes"] * at["lanes"] * at["k_width"]
        measures = (multipliers, timed.words, _tile_bits(timed.rows, self.space.base))
        return [np.floor(np.log2(np.maximum(measure, 1)) * 1.5) for measure in measures]

    def _trade_offs(self, grid: Timed) -> list[Candidate]:
        """Costs the fastest at each scale, for the Pareto front, and gives those of RAM."""
        for scale in self._scales(grid):
            found = [
                fastest
                for level in np.unique(scale)
                for fastest in islice(self._fitting(grid[scale == level], run=4), 1)
            ]
        return sorted(found, key=lambda fastest: fastest.rank)

    def _best_arrays(self, grid: Timed) -> list[Candidate]:
        """The best design of each array that fits, for the best few arrays."""
        best: dict[Row, Candidate] = {}
        for found in self._fitting(grid, run=_SURVEY_RUN):
            best.setdefault(found.row[:3], found)
            if len(best) == 2 * _ARRAY_STARTS:
                break
        # Different kinds of PE come first, since a climb changes the length of a chain easily.
        kinds: dict[Row, Candidate] = {}
        for found in best.values():
            kinds.setdefault(found.row[1:3], found)
        return list(dict.fromkeys([*kinds.values(), *best.values()]))[:_ARRAY_STARTS]

    def _neighbours(self, here: Candidate, limit: float) -> Rows:
        """Without those that plainly take over `limit` cycles, or plainly do not fit."""
        rows = self.space.neighbours(here.row)
        self.weighed += len(rows)
        share = shares(here.unit_resources, self.room)
        growth = rows[:, :3].prod(axis=1) / np.prod(here.row[:3])
        too_large = growth * max(share["dsp"] / 1.1, share["lut"] / 1.4, share["ff"] / 1.4) > 1
        rows = rows[~too_large]
        kept: Rows = rows[self._estimator.roughly(rows).cycles <= limit]
        return kept

    def _fitting(self, timed: Timed, run: int | None = None) -> Iterator[Candidate]:
        """Those that fit, in order. After each `run` of designs it skips twice as many."""
        index = tried = 0
        while index < len(timed.rows):
            row = tuple(timed.rows[index].tolist())
            if row not in self._costed:
                self._costed[row] = self._cost(row, timed[index])
            if found := self._costed[row]:
                yield found
            tried += 1
            index += 1 << (tried // run) if run else 1

    def _cost(self, row: Row, timed: Timed) -> Candidate | None:
        try:
            spec = self.space.spec(row)
        except InputError:  # past the limit of a key
            return None
        if first_error(Subject(spec), (tiling, bus, feed)):
            return None
        used = most_needed(spec, self.room)
        share = shares(used, self.room).values()
        if max(share) > 1:
            return None
        times = (timed.cycles, timed.besides, timed.words * spec.units)
        cycles, besides, words = map(float, times)
        return Candidate(row, spec, used, cycles, besides, words, sum(share))


def _tile_bits(rows: Rows, base: Spec) -> Any:
    """The bits of the accumulators and the drain queues."""
    at = columns(rows)
    return at["pes"] * (at["inner_n"] + at["drain_rows"]) * at["tile_m"] * base.acc.bits


def _place_in_group(groups: Any) -> Any:
    """For each entry, how many equal ones come before it."""
    order = np.argsort(groups, kind="stable")
    places = np.empty(len(groups))
    places[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return places
