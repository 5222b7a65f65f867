"""Predicted cycles, speed and traffic of a call or of a whole workload."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from gemmgen.base.errors import InputError
from gemmgen.base.tables import Table
from gemmgen.base.units import format_bytes, format_seconds
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing import timeline
from gemmgen.timing.bounds import Bounds, Tile, bounds
from gemmgen.timing.memory import PORTS, validate_memory

#: Where cycles go, in the order that a report lists them.
CAUSES = {
    "compute": "computing",
    "padding": "idle multipliers at the edges of C and K",
    "feed": "waiting for the A chain",
    "hazard": "hazard bubbles",
    "memory": "waiting for memory",
    "drain": "waiting for the drain",
    "fill": "loading the first operands",
    "tail": "draining the last tile",
}

#: A loss below this share of the cycles is not called the bottleneck.
_MINOR = 0.1
#: A port or bank this busy would be the limit of a design twice as fast, so it is named too.
_NEXT_LIMIT = 0.5
#: Weeks at any clock. Beyond it the timeline's floats lose single cycles, so the bounds stand in.
_EXACT_CYCLES = 1 << 50


@dataclass(frozen=True, repr=False)
class Prediction:
    """What the RTL will do. For a workload the figures are totals, and `calls` has each row's."""

    cycles: int
    macs: int
    multipliers: int
    clock_mhz: float
    memory: str
    #: Bytes through each port, `a`, `b` and `c`.
    traffic: dict[str, int]
    #: Cycles by `CAUSES`. They add up to `cycles`, but the split is approximate.
    breakdown: dict[str, int]
    #: The cycles lost to memory, by the port or bank that is slowest.
    waits: dict[str, float]
    #: The cycles for which each port and bank is busy.
    loads: dict[str, float]
    calls: tuple[tuple[Problem, Prediction], ...] = ()

    @property
    def utilization(self) -> float:
        return self.macs / (self.multipliers * self.cycles)

    @property
    def seconds(self) -> float:
        return self.cycles / (self.clock_mhz * 1e6)

    @property
    def gops(self) -> float:
        return 2 * self.macs / self.seconds / 1e9

    @property
    def traffic_bytes(self) -> int:
        return sum(self.traffic.values())

    @property
    def ops_per_byte(self) -> float:
        return 2 * self.macs / self.traffic_bytes if self.traffic_bytes else 0.0

    @property
    def limit(self) -> str:
        """The bottleneck, as one of `CAUSES`."""
        worst = max(list(CAUSES)[1:], key=self.breakdown.__getitem__)
        return worst if self.breakdown[worst] >= _MINOR * self.cycles else "compute"

    @property
    def bottleneck(self) -> str:
        if not self.traffic_bytes:
            return "none: there is no work"
        share = f"{self.breakdown[self.limit] / self.cycles:.0%} of the cycles"
        if self.limit == "memory" and self.waits:
            slowest = max(self.waits, key=self.waits.__getitem__)
            return f"memory: {share} go to waiting for {slowest}"
        words = f"{self.limit}: {share} go to {CAUSES[self.limit]}"
        if self.limit == "compute":
            words = f"compute: the multipliers are busy for {share}"
        busiest = max(self.loads, key=self.loads.__getitem__)
        load = min(self.loads[busiest] / self.cycles, 1)
        return words + f"; {busiest} is busy for {load:.0%}" * (load > _NEXT_LIMIT)

    def to_dict(self) -> dict[str, Any]:
        names = ("cycles", "utilization", "gops", "traffic_bytes", "bottleneck", "limit", "seconds")
        more = ("ops_per_byte", "traffic", "breakdown", "memory")
        result = {name: getattr(self, name) for name in names + more}
        if self.calls:
            result["calls"] = [asdict(problem) | one.to_dict() for problem, one in self.calls]
        return result

    def table(self) -> Table:
        """A row for each call of a workload."""
        rows = [
            (
                problem.name,
                describe_problem(problem),
                one.limit,
                f"{problem.count:,}",
                f"{one.cycles:,}",
                f"{one.utilization:.1%}",
                f"{problem.count * one.cycles / self.cycles:.0%}",
            )
            for problem, one in self.calls
        ]
        header = ("name", "N x K x M", "limit", "calls", "cycles each", "utilisation", "of time")
        return Table(header, rows, left=3)

    def __repr__(self) -> str:
        ports = ", ".join(f"{port.upper()} {format_bytes(n)}" for port, n in self.traffic.items())
        summary = (
            f"predicted   {self.cycles:,} cycles under {self.memory} memory, "
            f"{self.utilization:.1%} utilisation\n"
            f"speed       {format_seconds(self.seconds)} and {self.gops:,.1f} GOp/s, "
            f"if it runs at {self.clock_mhz:g} MHz\n"
            f"traffic     {ports}; {self.ops_per_byte:,.1f} operations per byte\n"
            f"bottleneck  {self.bottleneck}"
        )
        return f"{self.table()}\n\n{summary}" if self.calls else summary


def predict(spec: Spec, problem: Problem, memory: str = "ideal") -> Prediction:
    """One call of `problem`, whatever its `count`, with every built-in epilogue step on."""
    validate_memory(spec, memory)
    if memory == "hostile":
        raise InputError("hostile memory stalls at random, so it has no prediction")
    limits = bounds(spec, problem, memory)
    exact = limits.cycles < _EXACT_CYCLES
    cycles = timeline.cycles(spec, problem, memory) if exact else round(limits.cycles)
    words = (limits.words("a"), limits.words("b"), limits.words("c") + limits.words("out"))
    return Prediction(
        cycles=cycles,
        macs=problem.macs,
        multipliers=spec.multipliers,
        clock_mhz=spec.clock_mhz,
        memory=memory,
        traffic={port: n * spec.bus_bytes for port, n in zip(PORTS, words, strict=True)},
        breakdown=_breakdown(limits, problem.macs // spec.multipliers, cycles),
        waits=_waits(limits),
        loads=_loads(limits),
    )


def predict_work(spec: Spec, work: Sequence[Problem], memory: str = "ideal") -> Prediction:
    """All the calls of a workload, one after the other."""
    keys = [replace(problem, name="", count=1) for problem in work]
    known = {key: predict(spec, key, memory) for key in dict.fromkeys(keys)}
    calls = tuple((problem, known[key]) for problem, key in zip(work, keys, strict=True))
    if len(calls) == 1 and work[0].count == 1:
        return calls[0][1]

    def total(field: str) -> dict[str, Any]:
        sums: Counter[str] = Counter()
        for problem, one in calls:
            sums.update({key: problem.count * n for key, n in getattr(one, field).items()})
        return dict(sums)

    return replace(
        calls[0][1],
        cycles=max(sum(problem.count * one.cycles for problem, one in calls), 1),
        macs=sum(problem.count * problem.macs for problem in work),
        traffic=total("traffic"),
        breakdown=total("breakdown"),
        waits=total("waits"),
        loads=total("loads"),
        calls=calls,
    )


def merge_calls(work: Sequence[Problem]) -> tuple[Problem, ...]:
    """The same work with equal calls as one row, under the first one's name."""
    rows: dict[Problem, Problem] = {}
    for problem in work:
        key = replace(problem, name="", count=1)
        first = rows.get(key)
        rows[key] = replace(first, count=first.count + problem.count) if first else problem
    return tuple(rows.values())


def describe_problem(problem: Problem) -> str:
    layout = f" {problem.layout}" * (problem.layout != "NN")
    batch = f", batch {problem.batch}" * (problem.batch != 1)
    return f"{problem.n} x {problem.k} x {problem.m}{layout}{batch}"


def suppliers(limits: Bounds, tile: Tile) -> dict[str, float]:
    """The cycles that each port, bank and feeder needs for one tile."""
    needs = {f"the {port.upper()} port": n for port, n in zip(PORTS, tile.port_cycles, strict=True)}
    needs["B's feeder"] = tile.b_feed
    for bank, cycles in zip(limits.banks, tile.bank_cycles, strict=True):
        needs[f"{bank.name} ({', '.join(bank.ports).upper()})"] = cycles
    return needs


def _loads(limits: Bounds) -> dict[str, float]:
    loads: dict[str, float] = {}
    for tile in limits.tiles:
        for name, cycles in suppliers(limits, tile).items():
            loads[name] = loads.get(name, 0) + tile.count * cycles
    return loads


def _waits(limits: Bounds) -> dict[str, float]:
    waits: dict[str, float] = {}
    for tile in limits.tiles:
        if tile.memory > tile.array:
            needs = suppliers(limits, tile)
            slowest = max(needs, key=needs.__getitem__)
            waits[slowest] = waits.get(slowest, 0) + tile.count * (tile.memory - tile.array)
    return waits


def _breakdown(limits: Bounds, useful: int, cycles: int) -> dict[str, int]:
    """The bounds' losses, with the waits scaled so that all add up to `cycles`."""
    busy = min(limits.compute, cycles)
    losses = {
        "feed": limits.fed - limits.compute,
        "hazard": limits.array - limits.fed,
        "memory": limits.supplied - limits.array,
        "drain": limits.drained - limits.supplied,
        "fill": limits.fill,
        "tail": limits.tail,
    }
    scale = (cycles - busy) / sum(losses.values())
    parts = {cause: int(lost * scale) for cause, lost in losses.items()}
    parts["fill"] += cycles - busy - sum(parts.values())
    return {"compute": useful, "padding": busy - useful, **parts}
