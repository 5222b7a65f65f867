"""The search itself: from millions of designs to the few that are worth an exact prediction.

Time is cheap to estimate for many designs at once, and resources are not. So every stage estimates
a batch, and then costs designs from the fastest on, until enough of them fit.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice, product
from typing import Any

import numpy as np

from gemmgen.base.errors import InputError
from gemmgen.design import datapath
from gemmgen.design.devices import Capacity
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.resources import Output, Resources, estimate
from gemmgen.rules.feed import feed
from gemmgen.rules.finding import Subject
from gemmgen.rules.fit import load, shares
from gemmgen.rules.fixes import nearest_buildable
from gemmgen.rules.repair import first_error
from gemmgen.rules.shape import bus, tiling
from gemmgen.search.space import Row, Rows, Space, columns
from gemmgen.timing.bounds import bounds
from gemmgen.timing.sizes import Sizes

#: A space of at most this many rows is searched whole.
WHOLE_SPACE = 6000
#: The rest bound the effort on a larger one. They count designs, so that results repeat.
_SURVEY_COSTINGS = 3000
_CLIMB_COSTINGS = 4000
_LONGEST_CHAINS = 6
_STARTS = 16
_TILE_STARTS = 3
_ESTIMATED_CALLS = 24
_BATCH = 8192


@dataclass(frozen=True, eq=False)
class Candidate:
    """A legal design that fits."""

    row: Row
    spec: Spec
    resources: Resources
    #: From the closed-form bounds.
    cycles: float
    words: float
    #: Its shares of the budget, summed. Of two equally fast designs, the cheaper is the better.
    cost: float

    @property
    def rank(self) -> tuple[float, float, Row]:
        return self.cycles, self.cost, self.row


@dataclass(frozen=True)
class _Batch:
    """Rows and their estimates, fastest first."""

    rows: Rows
    cycles: Any
    words: Any

    def where(self, chosen: Any) -> _Batch:
        return _Batch(self.rows[chosen], self.cycles[chosen], self.words[chosen])


class Scout:
    def __init__(
        self, space: Space, work: Sequence[Problem], memory: str, room: Capacity, target: Output
    ) -> None:
        self.space, self.memory, self.room, self.target = space, memory, room, target
        self.work = _stand_ins(work)
        self.whole = space.size <= WHOLE_SPACE
        self.weighed = 0
        self._costed: dict[Row, Candidate | None] = {}

    def run(self) -> list[Candidate]:
        """The designs that were found to fit, fastest first."""
        if self.whole:
            list(self._fitting(self._estimate(self.space.everything())))
        elif arrays := self._arrays():
            survey = self._estimate(self._within_memory(self.space.survey(arrays)))
            # Large and small tiles live in different RAM, and no climb leads between them.
            starts = [*self._trade_offs(survey)[:_TILE_STARTS], *self._starts(survey)]
            stop = len(self._costed) + _CLIMB_COSTINGS
            peaks = [self._climb(start) for start in starts if len(self._costed) < stop]
            for peak in sorted(peaks, key=lambda peak: peak.rank)[:2]:
                knobs = self._estimate(self.space.with_every_knob(peak.row))
                list(islice(self._fitting(knobs), 20))
        return sorted(filter(None, self._costed.values()), key=lambda found: found.rank)

    def _arrays(self) -> list[Row]:
        """For each kind of PE: the longest chains that could fit, and shorter powers of two."""
        values = self.space.values
        arrays: list[Row] = []
        for lanes, k_width in product(values["lanes"], values["k_width"]):
            chains = []
            for pes in self.space.coarse_pes:
                row = self.space.smallest(pes=pes, lanes=lanes, k_width=k_width)
                used = estimate(nearest_buildable(self.space.spec(row)), self.target)
                # So small a tile is kept in LUTs and FFs, which a larger one would give back.
                if used.dsp > self.room.dsp or load(used, self.room) > 1.25:
                    break
                chains.append(pes)
            # Powers of two divide most real sizes, and allow the widest A path.
            chosen = {*chains[-_LONGEST_CHAINS:], *(n for n in chains if n & (n - 1) == 0)}
            arrays += [(pes, lanes, k_width) for pes in sorted(chosen)]
        return arrays

    def _within_memory(self, rows: Rows) -> Rows:
        """Drops the tiles that exceed all RAM together, or twice the largest C."""
        room, longest = self.room, self.space.longest
        at = columns(rows)
        keep = (
            _tile_bits(rows, self.space.base) <= 36864 * (room.bram + 8 * room.uram) + 32 * room.lut
        )
        needless = (at["tile_n"] >= 2 * longest["tile_n"]) & (at["inner_n"] > 1)
        kept: Rows = rows[keep & ~needless] if (keep & ~needless).any() else rows[keep]
        return kept

    def _starts(self, survey: _Batch) -> list[Candidate]:
        """The best of each array that fits, for the best few arrays."""
        best: dict[Row, Candidate] = {}
        for found in self._fitting(survey, patience=_SURVEY_COSTINGS // 6):
            best.setdefault(found.row[:3], found)
            if len(best) == 2 * _STARTS:
                break
        # Different kinds of PE first, since a climb changes the length of a chain easily.
        kinds: dict[Row, Candidate] = {}
        for found in best.values():
            kinds.setdefault(found.row[1:3], found)
        return list(dict.fromkeys([*kinds.values(), *best.values()]))[:_STARTS]

    def _climb(self, here: Candidate) -> Candidate:
        while True:
            near = self._estimate(self._in_reach(here, self.space.neighbours(here.row)))
            better = islice(self._fitting(near.where(near.cycles <= here.cycles)), 8)
            there = min([here, *better], key=lambda found: found.rank)
            if there is here:
                return here
            here = there

    def _in_reach(self, here: Candidate, rows: Rows) -> Rows:
        """Without the chains of the same PEs that are plainly too long, since costing is slow."""
        share = shares(here.resources, self.room)
        growth = rows[:, 0] / here.row[0]
        same_pe = (rows[:, 1:3] == here.row[1:3]).all(axis=1)
        too_long = growth * max(share["dsp"] / 1.1, share["lut"] / 1.3, share["ff"] / 1.3) > 1
        kept: Rows = rows[~(same_pe & too_long)]
        return kept

    def _trade_offs(self, survey: _Batch) -> list[Candidate]:
        """Costs the fastest at each scale of multipliers, traffic and RAM, and gives the last."""
        at = columns(survey.rows)
        multipliers = at["pes"] * at["lanes"] * at["k_width"]
        for measure in (multipliers, survey.words, _tile_bits(survey.rows, self.space.base)):
            scale = np.floor(np.log2(np.maximum(measure, 1)) * 1.5)
            found = [
                fastest
                for level in np.unique(scale)
                for fastest in islice(self._fitting(survey.where(scale == level), patience=8), 1)
            ]
        return sorted(found, key=lambda fastest: fastest.rank)

    def _fitting(self, batch: _Batch, patience: int | None = None) -> Iterator[Candidate]:
        """Those that fit, fastest first. After each `patience` designs it doubles its stride."""
        index = tried = 0
        while index < len(batch.rows):
            row = tuple(batch.rows[index].tolist())
            if row not in self._costed:
                self._costed[row] = self._cost(row, batch.cycles[index], batch.words[index])
            if found := self._costed[row]:
                yield found
            tried += 1
            index += 1 << (tried // patience) if patience else 1

    def _cost(self, row: Row, cycles: float, words: float) -> Candidate | None:
        try:
            spec = self.space.spec(row)
        except InputError:  # past the limit of a key
            return None
        if first_error(Subject(spec), (tiling, bus, feed)):
            return None
        used = estimate(spec, self.target)
        share = shares(used, self.room).values()
        if max(share) > 1:
            return None
        if self.target == "hls" and not _suits_hls(spec):
            return None
        return Candidate(row, spec, used, float(cycles), float(words), sum(share))

    def _estimate(self, rows: Rows) -> _Batch:
        self.weighed += len(rows)
        cycles, words = np.zeros(len(rows)), np.zeros(len(rows))
        for start in range(0, len(rows), _BATCH):
            part = slice(start, start + _BATCH)
            sizes = self._sizes(rows[part])
            for problem in self.work:
                limits = bounds(self.space.base, problem, self.memory, sizes)
                cycles[part] += problem.count * limits.cycles
                words[part] += problem.count * sum(map(limits.words, ("a", "b", "c", "out")))
        return _Batch(rows, cycles, words).where(np.argsort(cycles, kind="stable"))

    def _sizes(self, rows: Rows) -> Sizes:
        at = {key: np.ascontiguousarray(column) for key, column in columns(rows).items()}
        del at["inner_n"], at["inner_m"]
        width = 1 << np.ceil(np.log2(at.pop("drain_width"))).astype(int)
        hazard = datapath.hazard_cycles(self.space.base)
        return Sizes(**at, drain_elements=width, hazard=hazard, xp=np)


def _suits_hls(spec: Spec) -> bool:
    """Times are the RTL's, so HLS must need no more bubbles. And `fit` judges the RTL anyway."""
    fits = spec.board is None or load(estimate(spec), spec.board.chip) <= 1
    return fits and spec.step_cycles >= datapath.hls_hazard_cycles(spec)


def _tile_bits(rows: Rows, base: Spec) -> Any:
    """Of the accumulators and the drain queues."""
    at = columns(rows)
    return at["pes"] * (at["inner_n"] + at["drain_rows"]) * at["tile_m"] * base.acc.bits


def _stand_ins(work: Iterable[Problem]) -> list[Problem]:
    """At most `_ESTIMATED_CALLS` calls that weigh as much as the work.

    A longer workload is sorted by shape and cut into runs of equal weight, each played by its
    heaviest call. `batch` is made a float, so that no total can overflow 64 bits.
    """

    def weight(call: Problem) -> int:
        return call.count * (call.macs + 64 * call.batch * (call.n + call.m) * (call.k + 1) + 1)

    calls = sorted(work, key=lambda call: (call.n.bit_length(), call.m.bit_length(), call.k))
    runs: dict[int, list[Problem]] = {}
    total, before = sum(map(weight, calls)) + 1, 0
    for index, call in enumerate(calls):
        run = index if len(calls) <= _ESTIMATED_CALLS else before * _ESTIMATED_CALLS // total
        runs.setdefault(run, []).append(call)
        before += weight(call)
    chosen = []
    for members in runs.values():
        lead = max(members, key=weight)
        scaled: dict[str, Any] = {
            "count": lead.count * sum(map(weight, members)) / (weight(lead) or 1),
            "batch": float(lead.batch),
        }
        chosen.append(replace(lead, **scaled))
    return chosen
