"""What `explore` returns, and how it prints."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from gemmgen.base.tables import Table
from gemmgen.base.units import format_bytes, format_seconds
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Output, Spec
from gemmgen.resources import Resources, estimate, estimate_unit
from gemmgen.rules.fit import shares
from gemmgen.rules.result import RuleResult, as_flags
from gemmgen.search.budget import Budget
from gemmgen.search.space import SEARCHED
from gemmgen.timing import Prediction, predict_work
from gemmgen.timing.card import CardCost, card_cost

T = TypeVar("T")

_OUTPUT_NAMES = {"rtl": "the RTL", "hls": "the C++"}


def front(fastest_first: Iterable[T], measure: Callable[[T], float]) -> list[T]:
    """Those that need less of `measure` than every faster one."""
    points: list[T] = []
    for item in fastest_first:
        if not points or measure(item) < measure(points[-1]):
            points.append(item)
    return points


def ram_blocks(used: Resources) -> float:
    """Block RAMs, with a URAM as the eight that it is worth in bits."""
    return used.bram + 8 * used.uram


@dataclass(frozen=True)
class Measurement:
    """One design's RTL simulation. `error` says why there are no cycles, or why they are void."""

    cycles: int | None = None
    error: str | None = None


@dataclass(frozen=True)
class Design:
    spec: Spec
    #: This and `resources`, which covers all units, are those of the spec's `main_output`.
    predicted: Prediction
    resources: Resources
    measured: Measurement | None = None

    @property
    def unit_resources(self) -> Resources:
        used, units = self.resources, self.spec.units
        lut, ff, dsp, uram = (n // units for n in (used.lut, used.ff, used.dsp, used.uram))
        return Resources(lut, ff, dsp, used.bram / units, uram)

    @property
    def cycles(self) -> int:
        return self.predicted.cycles

    @property
    def gops(self) -> float:
        return self.predicted.gops

    @cached_property
    def predicted_hls(self) -> Prediction | None:
        """The C++'s, where the target is `both`."""
        return self.predicted_as("hls") if self.spec.target == "both" else None

    @property
    def card(self) -> CardCost | None:
        return card_cost(self.spec, self._work)

    @property
    def _work(self) -> list[Problem]:
        return [problem for problem, _ in self.predicted.calls]

    def predicted_as(self, output: Output) -> Prediction:
        own = self.predicted
        if output == own.output:
            return own
        spec = self.spec.as_output(output)
        return predict_work(spec, self._work, own.memory, detail=not own.rough)

    def to_dict(self) -> dict[str, Any]:
        names = ("cycles", "gops", "seconds", "utilization", "traffic_bytes", "bottleneck", "rough")
        result = {"spec": self.spec.to_dict(), "resources": self.resources.to_dict()}
        result["unit_resources"] = self.unit_resources.to_dict()
        result |= {name: getattr(self.predicted, name) for name in names}
        if self.predicted_hls:
            result["predicted_hls"] = {name: getattr(self.predicted_hls, name) for name in names}
            result["hls_resources"] = estimate(self.spec, "hls").to_dict()
        if card := self.card:
            result["card"] = card.to_dict()
        if self.measured:
            result |= {f"measured_{k}": value for k, value in asdict(self.measured).items()}
        return result


#: What the Pareto front sets against time.
MEASURES: dict[str, Callable[[Design], float]] = {
    "DSP": lambda design: design.resources.dsp,
    "LUT": lambda design: design.resources.lut,
    "RAM": lambda design: ram_blocks(design.resources),
    "traffic": lambda design: design.predicted.traffic_bytes,
}


@dataclass(frozen=True, repr=False)
class ExploreResult:
    #: Fastest first.
    designs: tuple[Design, ...]
    #: Likewise. Each needs less of one of `MEASURES` than every faster design that was predicted.
    pareto: tuple[Design, ...]
    budget: Budget
    target: str
    #: How many designs had their time estimated, and whether that was all of them.
    weighed: int
    exhaustive: bool
    #: What `check` says of the best design.
    warnings: tuple[RuleResult, ...] = ()
    #: Why there are no designs.
    error: str | None = None
    written: tuple[Path, ...] = ()
    #: How much faster, at least, the best design for the RTL alone is. None unless two must fit.
    rtl_gain: float | None = None

    @property
    def ok(self) -> bool:
        """Whether there are designs, and none failed its simulation."""
        return bool(self.designs) and not any(d.measured and d.measured.error for d in self.designs)

    @property
    def best(self) -> Design:
        return self.designs[0]

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "designs": [design.to_dict() for design in self.designs],
            "pareto": [design.to_dict() for design in self.pareto],
            "budget": self.budget.room.to_dict(),
            "target": self.target,
            "rtl_gain": self.rtl_gain,
            "weighed": self.weighed,
            "exhaustive": self.exhaustive,
            "warnings": [rule.to_dict() for rule in self.warnings],
            "notes": self.notes,
            "written": [str(path) for path in self.written],
            **({"error": self.error} if self.error else {}),
        }

    @property
    def scope(self) -> str:
        spec, predicted = self.best.spec, self.best.predicted
        weighed = f"all {self.weighed:,}" if self.exhaustive else f"{self.weighed:,}"
        outputs = " and ".join(_OUTPUT_NAMES[output] for output in spec.outputs_on_chip)
        return (
            f"{spec.dtype} designs that keep {outputs} within {self.budget.description}. Figures "
            f"are predictions for {_OUTPUT_NAMES[predicted.output]} under {predicted.memory} "
            "memory at an assumed "
            f"{spec.clock_mhz:g} MHz; {weighed} were weighed."
        )

    @property
    def flags(self) -> str:
        """The best design as it is typed on a command line."""
        given = self.best.spec.given
        return as_flags({key: given[key] for key in sorted(given, key=lambda k: k in SEARCHED)})

    @property
    def reasons(self) -> list[str]:
        """Why the best design is no faster, and what else its work takes."""
        best, spec = self.best, self.best.spec
        assert spec.board is not None
        room = self.budget.unit_room(spec.board, spec.units)
        used = {
            f"{kind.upper()} in {_OUTPUT_NAMES[output]}": share
            for output in spec.outputs_on_chip
            for kind, share in shares(estimate_unit(spec, output), room).items()
        }
        scarcest = max(used, key=used.__getitem__)
        lines = [
            f"bottleneck  {best.predicted.bottleneck}",
            f"scarcest    {scarcest}, at {used[scarcest]:.0%} of the budget",
        ]
        if hls := best.predicted_hls:
            lines.append(
                f"HLS C++     {format_seconds(hls.seconds)} and {hls.gops:,.1f} GOp/s at II=1"
            )
        if card := best.card:
            lines.append(f"card        {card}")
        return lines

    @property
    def notes(self) -> list[str]:
        """What to know of the best design besides its speed."""
        if not self.designs:
            return []
        spec, notes = self.best.spec, []
        usual = spec.replace(k_width=None).k_width
        if spec.k_width != usual and spec.acc.is_float and spec.is_multiply_add:
            notes.append(
                f"With k_width {spec.k_width}, a lane sums {spec.k_width} products before it "
                f"rounds, so C rounds differently from k_width {usual}. Pin --k-width {usual} to "
                "avoid that."
            )
        if self.rtl_gain is not None and all(rule.name != "fit" for rule in self.warnings):
            gain = f"would be at least {self.rtl_gain:.0%} faster"
            gain = gain if self.rtl_gain >= 0.01 else "finds nothing faster near it"
            notes.append(f"This design suits both outputs. For the RTL alone, --target rtl {gain}.")
        return notes

    def table(self, designs: Sequence[Design]) -> Table:
        header = ("tile", "A", "drain", "time", "GOp/s", "busy")
        costs = ("DSP", "kLUT", "BRAM", "URAM", "traffic")
        rows = [(*self._array_cells(design), *_cells(design)) for design in designs]
        return Table((*self._array_header, *header, *costs), rows, len(self._array_header) + 3)

    @property
    def _array_header(self) -> tuple[str, ...]:
        """Units, ports and the window engine get a column only if some design needs it."""
        specs = [design.spec for design in (*self.designs, *self.pareto)]
        ports = ("U/B",) if any(spec.units * spec.b_ports > 1 for spec in specs) else ()
        engine = ("W",) if any(spec.window_lanes for spec in specs) else ()
        return *ports, "PEs x lanes x k", *engine

    def _array_cells(self, design: Design) -> tuple[str, ...]:
        spec = design.spec
        cells = {
            "U/B": f"{spec.units}/{spec.b_ports}",
            "PEs x lanes x k": f"{spec.pes} x {spec.lanes} x {spec.k_width}",
            "W": str(spec.window_lanes),
        }
        return tuple(cells[heading] for heading in self._array_header)

    @property
    def key(self) -> str:
        """What the tables' short headings stand for."""
        pairs = "A is a_width / a_burst; drain is drain_rows / drain_width."
        if "W" in self._array_header:
            pairs = f"W is window_lanes; {pairs}"
        if "U/B" in self._array_header:
            pairs = f"U/B is units / b_ports; {pairs}"
        if any(design.predicted.rough for design in (*self.designs, *self.pareto)):
            pairs += "\nA time with ~ may be a few percent off."
        return pairs

    def for_page(self) -> dict[str, Any]:
        """What explore's HTML page shows, as plain data."""
        return {
            **{
                name: getattr(self, name) for name in ("flags", "scope", "key", "notes", "warnings")
            },
            "plots": self._plots(),
            "front": self.table(self.pareto),
            "fastest": self.table(self.designs),
            "measurements": self.measurements(),
        }

    def _plots(self) -> dict[str, dict[str, Any]]:
        """For each of `MEASURES`, as (value, seconds): all designs, the front and the best."""
        listed = sorted((*self.pareto, *self.designs), key=lambda design: design.cycles)
        names = {id(design): f"P{place}" for place, design in enumerate(self.pareto, 1)}
        return {
            name: {
                "all": [(measure(d), d.predicted.seconds) for d in listed],
                "front": [(measure(d), d.predicted.seconds) for d in front(listed, measure)],
                "names": [names.get(id(d), "") for d in front(listed, measure)],
                "best": [(measure(self.best), self.best.predicted.seconds)],
            }
            for name, measure in MEASURES.items()
        }

    def measurements(self) -> Table:
        rows = []
        for design in self.designs:
            if measured := design.measured:
                # Each call is simulated alone, so the cycles of a queue between them do not count.
                calls = design.predicted_as("rtl").calls
                cycles, predicted = measured.cycles, sum(p.count * one.cycles for p, one in calls)
                versus = (f"{cycles:,}", f"{predicted / cycles - 1:+.2%}") if cycles else ("", "")
                outcome = "FAILED" if measured.error else "exact"
                name = (*self._array_cells(design), _cells(design)[0])
                rows.append((*name, outcome, f"{predicted:,}", *versus))
        header = (*self._array_header, "tile", "C", "predicted", "measured", "error")
        return Table(header, rows, left=len(header) - 3)

    def __repr__(self) -> str:
        if not self.designs:
            return str(self.error)
        parts = [
            textwrap.fill(self.scope, 100),
            str(self.table(self.designs)),
            "The Pareto front: slower, but with less DSP, LUT, RAM or traffic than any faster one.",
            str(self.table(self.pareto[1:])),
        ][: 4 if len(self.pareto) > 1 else 2]
        parts.append(self.key)
        if (measurements := self.measurements()).rows:
            parts += ["Cycles in the RTL simulation:", str(measurements)]
            parts += [
                f"Design {place} failed: {design.measured.error}"
                for place, design in enumerate(self.designs, 1)
                if design.measured and design.measured.error
            ]
        summary = [f"best        {self.flags}", *self.reasons]
        summary += [
            textwrap.fill(note, 100, initial_indent=f"{'note':<12}", subsequent_indent=" " * 12)
            for note in self.notes
        ]
        summary += map(str, self.warnings)
        written = [f"Wrote {path}" for path in self.written]
        return "\n\n".join([*parts, "\n".join(summary), *written])

    def _repr_markdown_(self) -> str:
        return textwrap.indent(repr(self), "    ")


def _cells(design: Design) -> tuple[str, ...]:
    spec, used, predicted = design.spec, design.resources, design.predicted
    time = format_seconds(predicted.seconds)
    return (
        f"{spec.tile_n} x {spec.tile_m}",
        f"{spec.a_width}/{spec.a_burst}",
        f"{spec.drain_rows}/{spec.drain_width}",
        f"~{time}" if predicted.rough else time,
        f"{predicted.gops:,.1f}",
        f"{predicted.utilization:.0%}",
        f"{used.dsp:,}",
        f"{used.lut / 1000:,.0f}",
        f"{used.bram:,.0f}",
        f"{used.uram:,}",
        format_bytes(predicted.traffic_bytes),
    )
