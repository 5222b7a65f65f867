"""The time of many designs at once: roughly, to discard most, and by the model's bounds."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, reduce
from typing import Any

import numpy as np

from gemmgen.design.buffers import drain_depth
from gemmgen.design.datapath import hls_hazard_cycles
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.search.space import COLUMNS, Row, Rows, columns, ladder
from gemmgen.timing import stages
from gemmgen.timing.bounds import as_timed, bounds
from gemmgen.timing.card import further_unit_cycles
from gemmgen.timing.limits import Bounds
from gemmgen.timing.memory import LATENCY, wiring
from gemmgen.timing.shares import Extent, shares, sharing
from gemmgen.timing.sizes import Sizes, least_step
from gemmgen.timing.transfers import Transfers
from gemmgen_runtime.intmath import ceil_div

#: The most calls that are timed. In a longer workload, each stands in for several like it.
MOST_CALLS = 24
#: The designs that are timed at once. Arrays of this length stay in the processor's cache.
_BATCH = 8192
#: To the window engine, a tile's height says only how often the epilogue reads its arrays.
_ENGINE_TILE_N = 64
_WIDEST_DRAIN = 1 << 15
#: Twice the window lanes must save this share of the time, since they nearly double the engine.
_WORTH_DOUBLING = 0.005


@dataclass(frozen=True)
class Timed:
    """Designs and their estimates."""

    rows: Rows
    #: What designs are ranked by: the work's cycles, and `besides`.
    cycles: Any
    #: The work's copies in other layouts, launches on a card, bubbles that only the C++ needs, and
    #: the price of the window lanes.
    besides: Any
    #: Bus words that one unit moves.
    words: Any

    def __getitem__(self, chosen: Any) -> Timed:
        parts = (self.rows, self.cycles, self.besides, self.words)
        return Timed(*(part[chosen] for part in parts))

    def fastest_first(self) -> Timed:
        return self[np.argsort(self.cycles, kind="stable")]


class Estimator:
    """Times designs that differ from `base` only in the keys of a row.

    A layout that is built in but not in the work was asked for all the same, so it is timed on a
    copy of the work.
    """

    def __init__(self, base: Spec, work: Sequence[Problem], memory: str) -> None:
        self.base, self.memory = base, memory
        self._with = cache(base.replace)
        self.layouts = {call.layout for call in work}
        unused = [layout for layout in base.layouts if layout not in self.layouts]
        own = [call for call in work if not call.is_for_engine]
        #: Those of the array.
        self.calls = _stand_ins([*own, *(replace(c, layout=x) for x in unused for c in own)])
        self._engine_calls = _stand_ins([call for call in work if call.is_for_engine])
        #: The cycles, `besides` and words of all those, by the few sizes that matter to them.
        self._engine_times: dict[Row, Any] = {}

    def by_bounds(self, rows: Rows) -> Timed:
        return self._timed(rows, self._bounds, rows)

    def roughly(self, rows: Rows) -> Timed:
        """By the busiest part of the first unit. It is seldom above the bounds."""
        return self._timed(rows, self._busiest_part, _richer(rows) if self._engine_calls else rows)

    def _timed(
        self, rows: Rows, time: Callable[[Problem, Sizes], tuple[Any, Any, Any]], for_engine: Rows
    ) -> Timed:
        cycles, besides, words = totals = np.zeros((3, len(rows)))
        for start in range(0, len(rows), _BATCH):
            part = slice(start, start + _BATCH)
            sizes = self._sizes(rows[part])
            for call in self.calls:
                kernel, extra, call_words = time(call, sizes)
                call_cycles = kernel + extra
                cycles[part] += call.count * call_cycles
                if call.layout in self.layouts:
                    words[part] += call.count * call_words
                    besides[part] += call.count * extra
                else:
                    besides[part] += call.count * call_cycles
        if self._engine_calls and len(rows):
            totals += self._in_engine(for_engine)
            doublings = np.log2(np.maximum(columns(rows)["window_lanes"], 1))
            totals[:2] += _WORTH_DOUBLING * doublings * cycles
        return Timed(rows, *totals)

    def _in_engine(self, rows: Rows) -> Any:
        """The engine is timed a design at a time, so each kind of design is timed only once."""
        at, grain = columns(rows), self.base.window_grain
        widest = max(call.m for call in self._engine_calls)
        # Widths between two rungs of a ladder differ little, and count as the lower.
        rungs = grain * np.array(ladder(2 * ceil_div(widest, grain), steps=2))
        widths = rungs[np.maximum(np.searchsorted(rungs, at["tile_m"], "right") - 1, 0)]
        stores = np.minimum(at["drain_width"], self.base.per_word(self.base.out))
        kinds = np.stack([at["window_lanes"], widths, stores], axis=1)
        _, first, index = np.unique(kinds @ (1 << 40, 1 << 16, 1), True, True)
        keys = [tuple(kind) for kind in kinds[first].tolist()]
        for kind in keys:
            if kind not in self._engine_times:
                self._engine_times[kind] = self._engine_time(*kind)
        return np.array([self._engine_times[kind] for kind in keys])[index].T

    def _engine_time(self, lanes: int, width: int, store: int) -> Any:
        sizes = {"tile_n": _ENGINE_TILE_N, "tile_m": width, "drain_width": store}
        spec, totals = self._with(window_lanes=lanes, **sizes), np.zeros(3)
        for call in self._engine_calls:
            limits = bounds(spec, replace(call, batch=round(call.batch)), self.memory)
            extra = _launches(spec, limits)
            totals += call.count * np.array([limits.cycles + extra, extra, _words(limits)])
        return totals

    def _bounds(self, call: Problem, sizes: Sizes) -> tuple[Any, Any, Any]:
        limits = bounds(self.base, call, self.memory, sizes)
        extra = _launches(self.base, limits) + self._hls_bubbles(limits, sizes)
        return limits.cycles, extra, _words(limits)

    def _hls_bubbles(self, limits: Bounds, sizes: Sizes) -> Any:
        """Half of what the C++'s longer hazard adds, so that two outputs count alike."""
        if len(self.base.outputs_on_chip) == 1:
            return 0
        padded = (np.ceil(limits.extent.k / sizes.k_width) - 1) * hls_hazard_cycles(self.base)
        array = sum(tile.count * np.maximum(tile.array_cycles, padded) for tile in limits.tiles)
        return np.maximum(array - limits.drained, 0) / 2

    def _busiest_part(self, call: Problem, sizes: Sizes) -> tuple[Any, Any, Any]:
        """As `_bounds`, with an edge tile's traffic taken as a share of a full tile's."""
        base, given, call = self.base, call, as_timed(self.base, call)
        if not call.n or call.groups > 1:
            return self._bounds(given, sizes)
        (share,) = shares(base, call, sizes, most=1)
        items, n, k, m, _ = share
        others = (Extent.of(call).elements / share.elements - 1) / max(base.units - 1, 1)
        memory = wiring(base, self.memory).seen_by(0, [1, *[others] * (base.units - 1)])
        transfers = Transfers(base, sizes, call, share, memory)
        rows, cols = np.minimum(n, sizes.tile_n), np.minimum(m, sizes.tile_m)
        down, across = n / rows, m / cols
        a, b = transfers.feed("a", rows), transfers.feed("b", cols)
        c = transfers.written(rows, cols)
        times = {"a": down * np.ceil(across), "b": across * np.ceil(down), "c": down * across}
        traffic = {"a": a.traffic, "b": b.traffic, "c": c.plus(transfers.side_reads(rows, cols))}
        busy = [
            sharing(base, sizes)._replace(c_rate=np.inf).cycles(n, k, m, np.maximum),
            (transfers.steps - 1) * sizes.hazard * np.ceil(down) * np.ceil(across),
            times["a"] * a.cycles,
            times["b"] * b.cycles,
        ]
        for _, rate, claims in memory.banks:
            busy.append(sum(claims[r] * times[r] * traffic[r].cost for r in claims) / rate)
        drain = np.maximum(rows * np.ceil(cols / sizes.drain_elements), transfers.port_cycles(c))
        # Half a tile's drain stands for the start and the end, which grow with the tile.
        ends = drain * times["c"] / (2 * np.ceil(down) * np.ceil(across))
        cycles = np.maximum(items * reduce(np.maximum, busy), items * times["c"] * drain)
        words = sum(times[role] * traffic[role].words for role in times)
        launches = others * (base.units - 1) * further_unit_cycles(base)
        return np.maximum(cycles, items * busy[0] + ends) + 2 * LATENCY, launches, items * words

    def _sizes(self, rows: Rows) -> Sizes:
        at = {key: np.ascontiguousarray(column) for key, column in columns(rows).items()}
        del at["inner_n"], at["inner_m"], at["window_lanes"]
        width = 1 << np.ceil(np.log2(at.pop("drain_width"))).astype(int)
        k_widths, index = np.unique(at["k_width"], return_inverse=True)
        specs = [self._with(k_width=n) for n in k_widths.tolist()]
        chains, chain = np.unique(at["pes"], return_inverse=True)
        return Sizes(
            **at,
            drain_elements=width,
            drain_depth=np.array([*map(drain_depth, chains.tolist())])[chain],
            hazard=np.array([*map(least_step, specs)])[index],
            sums_to_queue=np.array([*map(stages.sums_to_queue, specs)])[index],
            xp=np,
        )


def _richer(rows: Rows) -> Rows:
    """With the widest drain, and a power of two for the tile's width. Few kinds are then left."""
    at = columns(rows)
    at["inner_m"] = 1 << np.ceil(np.log2(at["inner_m"])).astype(int)
    at["drain_width"] = np.full(len(rows), _WIDEST_DRAIN)
    return np.stack([at[key] for key in COLUMNS], axis=1)


def _launches(spec: Spec, limits: Bounds) -> Any:
    return sum(share.elements > 0 for share in limits.cut[1:]) * further_unit_cycles(spec)


def _words(limits: Bounds) -> Any:
    return sum(map(limits.words, ("a", "b", "c", "out")))


def _stand_ins(work: Sequence[Problem]) -> list[Problem]:
    """At most `MOST_CALLS` calls that weigh as much as the work, with some of each layout.

    Their `batch` is a float, so that no total can overflow 64 bits.
    """
    work = [call for call in work if call.count * call.batch * call.n * call.m]
    layouts = sorted({call.layout for call in work})
    most = len(work) if len(work) <= MOST_CALLS else MOST_CALLS // len(layouts)
    chosen = []
    for layout in layouts:
        for run in _runs([call for call in work if call.layout == layout], most):
            lead = max(run, key=_weight)
            scaled: dict[str, Any] = {
                "count": lead.count * sum(map(_weight, run)) / _weight(lead),
                "batch": float(lead.batch),
            }
            chosen.append(replace(lead, **scaled))
    return chosen


def _runs(calls: list[Problem], most: int) -> list[list[Problem]]:
    """The calls sorted by shape, and cut into at most `most` runs of about equal weight."""
    calls = sorted(calls, key=lambda call: (call.n.bit_length(), call.m.bit_length(), call.k))
    runs: dict[int, list[Problem]] = {}
    total, before = sum(map(_weight, calls)) + 1, 0
    for index, call in enumerate(calls):
        runs.setdefault(index if len(calls) <= most else before * most // total, []).append(call)
        before += _weight(call)
    return list(runs.values())


def _weight(call: Problem) -> int:
    """Its products, with each element of A and B as 64 more."""
    return call.count * (call.macs + 64 * call.batch * (call.n + call.m) * (call.k + 1))
