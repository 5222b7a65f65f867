"""The time of many designs at once: roughly, to discard most, and by the model's bounds."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from typing import Any

import numpy as np

from gemmgen.design import datapath
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.search.space import Rows, columns
from gemmgen.timing import stages
from gemmgen.timing.bounds import bounds
from gemmgen.timing.memory import peak_words
from gemmgen.timing.sizes import Sizes
from gemmgen_runtime.intmath import ceil_div

#: A longer workload is played by so many of its calls.
MOST_CALLS = 24
#: So many designs' arrays stay in the processor's cache.
_BATCH = 8192


@dataclass(frozen=True)
class Timed:
    """Designs and their estimates."""

    rows: Rows
    #: For the work, and for its copies in the other layouts that are built in.
    cycles: Any
    #: The copies' part of that.
    other_layouts: Any
    #: Bus words that one unit moves.
    words: Any

    def __getitem__(self, chosen: Any) -> Timed:
        parts = (self.rows, self.cycles, self.other_layouts, self.words)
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
        self.layouts = {call.layout for call in work}
        unused = [layout for layout in base.layouts if layout not in self.layouts]
        self.calls = _stand_ins([*work, *(replace(c, layout=x) for x in unused for c in work)])

    def by_bounds(self, rows: Rows) -> Timed:
        cycles, other_layouts, words = np.zeros((3, len(rows)))
        for start in range(0, len(rows), _BATCH):
            part = slice(start, start + _BATCH)
            sizes = self._sizes(rows[part])
            for call in self.calls:
                limits = bounds(self.base, call, self.memory, sizes)
                cycles[part] += call.count * limits.cycles
                if call.layout in self.layouts:
                    words[part] += call.count * sum(map(limits.words, ("a", "b", "c", "out")))
                else:
                    other_layouts[part] += call.count * limits.cycles
        return Timed(rows, cycles, other_layouts, words)

    def roughly(self, rows: Rows) -> Timed:
        """By the busiest of the array, the ports and the memory. It is seldom above the bounds."""
        at = {key: column.astype(np.float32) for key, column in columns(rows).items()}
        units = self.base.units
        cycles, words = np.zeros((2, len(rows)))
        for call in self.calls:
            shares = {
                (ceil_div(int(call.batch), units), call.n, call.m),
                (int(call.batch), ceil_div(call.n, units), call.m),
                (int(call.batch), call.n, ceil_div(call.m, units)),
            }
            if call.batch == 1 and units > 1:
                shares.discard((1, call.n, call.m))
            times = [self._share(at, items, n, call.k, m) for items, n, m in shares]
            if times:
                cycles += call.count * reduce(np.minimum, (time for time, _ in times))
                words += call.count * reduce(np.minimum, (moved for _, moved in times))
        return Timed(rows, cycles, np.zeros(len(rows)), words)

    def _share(self, at: dict[str, Any], items: int, n: int, k: int, m: int) -> tuple[Any, Any]:
        """The cycles and the bus words of one unit's part of a call."""
        base, word = self.base, 8.0 * self.base.bus_bytes
        rounds, row_words = np.ceil(n / at["pes"]), np.ceil(m / at["lanes"])
        tiles_n, tiles_m = np.ceil(n / at["tile_n"]), np.ceil(m / at["tile_m"])
        step = np.maximum(rounds * row_words, tiles_m * (n / at["a_width"]))
        a, b = tiles_m * (n * k * base.a.bits / word), tiles_n * (m * k * base.b.bits / word)
        c = n * m * base.out.bits / word
        drain = np.maximum(n * m / at["drain_width"], c)
        a_rate, b_rate, all_rate = self._rates
        supply = np.maximum(np.maximum(a / a_rate, b / b_rate), (a + b + c) / all_rate)
        busy = np.maximum(np.ceil(k / at["k_width"]) * step, supply) * items
        # Half a tile's drain stands for the start and the end, which grow with the tile.
        ends = drain / (2 * tiles_n * tiles_m)
        return np.maximum(busy + ends, drain * items), (a + b + c) * items

    @cached_property
    def _rates(self) -> tuple[float, float, float]:
        """Bus words a cycle that one unit can get: for A, for B, and in all."""
        base = self.base
        a, b, every = (peak_words(base, self.memory, roles) for roles in ("a", "b", "abc"))
        return a / base.units, b / base.units, every / base.units

    def _sizes(self, rows: Rows) -> Sizes:
        at = {key: np.ascontiguousarray(column) for key, column in columns(rows).items()}
        del at["inner_n"], at["inner_m"]
        width = 1 << np.ceil(np.log2(at.pop("drain_width"))).astype(int)
        k_widths, index = np.unique(at["k_width"], return_inverse=True)
        specs = [self.base.replace(k_width=int(k_width)) for k_width in k_widths]
        return Sizes(
            **at,
            drain_elements=width,
            hazard=np.array([*map(datapath.hazard_cycles, specs)])[index],
            sums_to_queue=np.array([*map(stages.sums_to_queue, specs)])[index],
            xp=np,
        )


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
