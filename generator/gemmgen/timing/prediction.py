"""Predicted cycles, speed and traffic of a call or of a whole workload."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from gemmgen.base.errors import InputError
from gemmgen.base.tables import Table
from gemmgen.base.units import format_bytes, format_seconds
from gemmgen.design.datapath import epilogue_latency
from gemmgen.design.problem import OWN_STEPS, Problem
from gemmgen.design.spec import Output, Spec
from gemmgen.timing import stages
from gemmgen.timing.bounds import bounds, slowest_unit, unit_bounds
from gemmgen.timing.limits import Bounds, Tile
from gemmgen.timing.memory import PORTS, validate_memory
from gemmgen.timing.programs import program_cycles, queue_cycles
from gemmgen.timing.sampling import Estimate, refine
from gemmgen.timing.shares import Extent
from gemmgen.timing.sizes import Sizes

#: Where cycles go, in the order that a report lists them.
CAUSES = {
    "compute": "computing",
    "window": "working in the window engine",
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
_ROUGH_CALL = "the tiles are too large to follow burst by burst, so the cycles are rougher"
_ROUGH_CALLS = "cycles marked ~ are rougher; check such a call alone for a closer figure"
_PORT_NAMES = tuple(f"the {port.upper()} port" for port in PORTS)


@dataclass(frozen=True, repr=False)
class Prediction:
    """What one output will do. A workload's figures are totals, and `calls` has each row's."""

    cycles: int
    macs: int
    #: Of all units.
    multipliers: int
    clock_mhz: float
    memory: str
    #: The spec's `main_output`. The C++'s cycles assume II=1 in every loop.
    output: Output
    #: Bytes through the ports of `a`, `b` and `c`, over all units.
    traffic: dict[str, int]
    #: Cycles by `CAUSES`. They add up to `cycles`, but the split is approximate.
    breakdown: dict[str, int]
    #: The cycles lost to memory, by the port or bank that is slowest.
    waits: dict[str, float]
    #: The cycles for which each port and bank is busy.
    loads: dict[str, float]
    #: Whether the closed forms stand in for a call whose bursts should have been followed.
    rough: bool = False
    #: The effort that went into following bursts.
    events: int = 0
    calls: tuple[tuple[Problem, Prediction], ...] = ()
    #: The part of `macs` that the window engine does, and not the array.
    window_macs: int = 0

    @property
    def utilization(self) -> float:
        return (self.macs - self.window_macs) / (self.multipliers * self.cycles)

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
        worst = max(list(CAUSES)[1:], key=lambda cause: self.breakdown.get(cause, 0))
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
        return f"{words}; {busiest} is busy for {load:.0%}" if load > _NEXT_LIMIT else words

    def to_dict(self) -> dict[str, Any]:
        names = ("cycles", "utilization", "gops", "traffic_bytes", "bottleneck", "limit", "seconds")
        more = ("ops_per_byte", "traffic", "breakdown", "memory", "output", "rough")
        result = {name: getattr(self, name) for name in names + more}
        if self.calls:
            result["calls"] = [problem_dict(problem) | one.to_dict() for problem, one in self.calls]
        return result

    def table(self) -> Table:
        """A row for each call of a workload."""
        rows = [
            (
                problem.name,
                describe_problem(problem),
                one.limit,
                f"{problem.count:,}",
                f"{'~' if one.rough else ''}{one.cycles:,}",
                format_seconds(one.seconds),
                f"{one.utilization:.1%}",
                f"{problem.count * one.cycles / self.cycles:.0%}",
            )
            for problem, one in self.calls
        ]
        names = ("name", "N x K x M", "limit")
        figures = ("calls", "cycles each", "time each", "utilisation", "of time")
        return Table(names + figures, rows, left=len(names))

    def __repr__(self) -> str:
        ports = ", ".join(f"{port.upper()} {format_bytes(n)}" for port, n in self.traffic.items())
        which = " for the C++ at II=1" if self.output == "hls" else ""
        summary = (
            f"predicted   {self.cycles:,} cycles{which} under {self.memory} memory, "
            f"{self.utilization:.1%} utilisation\n"
            f"speed       {format_seconds(self.seconds)} and {self.gops:,.1f} GOp/s, "
            f"if it runs at {self.clock_mhz:g} MHz\n"
            f"traffic     {ports}; {self.ops_per_byte:,.1f} operations per byte\n"
            f"bottleneck  {self.bottleneck}"
        )
        if self.rough:
            summary += f"\nnote        {_ROUGH_CALLS if len(self.calls) > 1 else _ROUGH_CALL}"
        several = sum(problem.count for problem, _ in self.calls) > 1 or len(self.calls) > 1
        return f"{self.table()}\n\n{summary}" if several else summary


def predict(
    spec: Spec, problem: Problem, memory: str = "ideal", steps: Collection[str] | None = None
) -> Prediction:
    """One call of `problem`, whatever its `count`, with the epilogue `steps` on.

    By default they are all on, but for those that a problem switches itself.
    """
    used, passing = _with_steps(spec, steps)
    one = replace(predict_work(used, [_with_own_steps(problem, steps).call], memory), calls=())
    if not passing or not one.traffic_bytes:
        return one
    breakdown = one.breakdown | {"tail": one.breakdown["tail"] + passing}
    return replace(one, cycles=one.cycles + passing, breakdown=breakdown)


def _with_steps(spec: Spec, steps: Collection[str] | None) -> tuple[Spec, int]:
    """The design with only these steps, and the cycles that C spends passing through the others."""
    kept = [step for step in spec.epilogue if steps is None or step in (*steps, *OWN_STEPS)]
    if len(kept) == len(spec.epilogue):
        return spec, 0
    used = Spec(**{**spec.to_dict(), "epilogue": kept})
    passing = epilogue_latency(spec) - epilogue_latency(used)
    return used, passing if spec.main_output == "rtl" else 0


def _with_own_steps(problem: Problem, steps: Collection[str] | None) -> Problem:
    if steps is None:
        return problem
    return replace(problem, table="table" in steps, residual="residual" in steps, is_bare=False)


def predict_work(
    spec: Spec, work: Sequence[Problem], memory: str = "ideal", *, detail: bool = True
) -> Prediction:
    """All the calls of a workload, one after the other. With `programs` they are one program.

    Without `detail` only a few small samples correct the closed forms, which is quicker.
    """
    validate_memory(spec, memory)
    if memory == "hostile":
        raise InputError("hostile memory stalls at random, so it has no prediction")
    work = [problem.as_run_on(spec) or problem for problem in work]
    keys = [problem.call for problem in work]
    counts: Counter[Problem] = Counter()
    for problem, key in zip(work, keys, strict=True):
        counts[key] += problem.count
    limits = {key: bounds(spec, key, memory) for key in counts}
    estimates = refine(spec, memory, limits, counts, detail)
    known = {key: _one_call(spec, key, memory, limits[key], estimates[key]) for key in counts}
    calls = tuple((problem, known[key]) for problem, key in zip(work, keys, strict=True))

    def total(field: str) -> dict[str, Any]:
        sums: dict[str, Any] = {}
        for key, count in counts.items():
            for name, value in getattr(known[key], field).items():
                sums[name] = sums.get(name, 0) + count * value
        return sums

    # Each call may need all that the one before wrote, so the units wait for each other.
    queue = queue_cycles(spec, spec.units > 1) * max(counts.total() - 1, 0)
    if spec.programs and (counts.total() > 1 or any(one.turns for one in limits.values())):
        queue += program_cycles(spec, [(0, False)])  # to fetch the first record
    breakdown = total("breakdown")
    breakdown["fill"] += queue
    return replace(
        calls[0][1],
        cycles=max(sum(count * known[key].cycles for key, count in counts.items()) + queue, 1),
        window_macs=sum(count * known[key].window_macs for key, count in counts.items()),
        macs=sum(problem.count * problem.macs for problem in work),
        traffic=total("traffic"),
        breakdown=breakdown,
        waits=total("waits"),
        loads=total("loads"),
        rough=any(one.rough or (one.events > 0 and not detail) for one in known.values()),
        events=sum(one.events for one in known.values()),
        calls=calls,
    )


def call_cycles(
    spec: Spec, parts: Sequence[Problem], memory: str, steps: Collection[str] | None = None
) -> int:
    """The cycles of a call that is already cut into `parts`, one for each unit that has work.

    Each is as the kernel's arguments have it, so a convolution's K counts its padding.
    """
    used, passing = _with_steps(spec, steps)
    parts = [_with_own_steps(part, steps) for part in parts]
    cut = [Extent.of(part) for part in parts]
    if not cut[0].elements:
        return stages.EMPTY_CALL
    cut += [cut[0]._replace(batch=0)] * (spec.units - len(cut))
    limits = slowest_unit(used, Sizes.of(used), parts[0], cut, memory)
    estimate = refine(used, memory, {parts[0]: limits}, {parts[0]: 1})[parts[0]]
    return round(estimate.cycles) + passing


def _one_call(
    spec: Spec, problem: Problem, memory: str, limits: Bounds, estimate: Estimate
) -> Prediction:
    cycles = max(round(estimate.cycles), limits.compute)
    loads, waits = _loads_and_waits(limits)
    return Prediction(
        cycles=cycles,
        macs=problem.macs,
        multipliers=spec.all_multipliers,
        clock_mhz=spec.clock_mhz,
        memory=memory,
        output=spec.main_output,
        traffic=_traffic(spec, limits),
        breakdown=_breakdown(limits, problem.macs // spec.all_multipliers, cycles),
        waits=waits,
        loads=loads,
        rough=estimate.rough,
        events=estimate.events,
        window_macs=problem.macs if limits.is_window_engine else 0,
    )


def _traffic(spec: Spec, limits: Bounds) -> dict[str, int]:
    """The bytes of all units."""
    traffic = dict.fromkeys(PORTS, 0)
    for times, slowest in limits.calls:
        for extent, units in Counter(one for one in slowest.cut if one.elements).items():
            one = slowest
            if extent != slowest.extent:
                one = unit_bounds(spec, Sizes.of(spec), slowest.problem, extent, slowest.memory)
            words = (one.words("a"), one.words("b"), one.words("c") + one.words("out"))
            for port, count in zip(PORTS, words, strict=True):
                traffic[port] += times * units * round(count) * spec.bus_bytes
    return traffic


def merge_calls(work: Sequence[Problem]) -> tuple[Problem, ...]:
    """The same work with equal calls as one row, under the first one's name."""
    rows: dict[Problem, Problem] = {}
    for problem in work:
        key = replace(problem, name="", count=1)
        first = rows.get(key)
        rows[key] = replace(first, count=first.count + problem.count) if first else problem
    return tuple(rows.values())


def describe_problem(problem: Problem) -> str:
    layout = "" if problem.layout == "NN" else f" {problem.layout}"
    words = [f"{problem.n} x {problem.k} x {problem.m}{layout}"]
    if windows := problem.windows:
        words.append(f"{windows.y.taps}x{windows.x.taps} {windows.operation}")
    words += [f"{problem.groups} groups"] * (problem.groups > 1)
    words += [f"batch {problem.images}"] * (problem.images != 1)
    return ", ".join(words + [step for step in OWN_STEPS if getattr(problem, step)])


def problem_dict(problem: Problem) -> dict[str, Any]:
    """A product's fields, and of the others those that are in use."""
    names = ("n", "k", "m", "layout", "batch", "count", "name")
    fields = {key: getattr(problem, key) for key in names}
    fields["merged"] = list(problem.merged)
    if windows := problem.windows:
        fields |= {"windows": windows.to_dict(), "groups": problem.groups}
    return fields | {key: True for key in (*OWN_STEPS, "is_bare") if getattr(problem, key)}


def suppliers(limits: Bounds, tile: Tile) -> dict[str, float]:
    """The cycles that each port, bank and feeder needs for one tile."""
    needs = dict(zip(_PORT_NAMES, tile.port_cycles, strict=True))
    needs["B's feeder"] = tile.b_feeder_cycles
    for bank, cycles in zip(limits.banks, tile.bank_cycles, strict=True):
        needs[f"{bank.name} ({', '.join(bank.ports).upper()})"] = cycles
    return needs


def _loads_and_waits(limits: Bounds) -> tuple[dict[str, float], dict[str, float]]:
    loads: dict[str, float] = {}
    waits: dict[str, float] = {}
    for tile in limits.tiles:
        needs = suppliers(limits, tile)
        for name, cycles in needs.items():
            loads[name] = loads.get(name, 0) + tile.count * cycles
        if tile.memory_cycles > tile.array_cycles:
            slowest = max(needs, key=needs.__getitem__)
            waits[slowest] = waits.get(slowest, 0) + tile.count * (
                tile.memory_cycles - tile.array_cycles
            )
    return loads, waits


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
    parts[max(parts, key=parts.__getitem__)] += cycles - busy - sum(parts.values())
    if limits.is_window_engine:
        return {"compute": 0, "window": busy, "padding": 0, **parts}
    return {"compute": useful, "padding": busy - useful, **parts}
