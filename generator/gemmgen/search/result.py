"""What `explore` returns, and how it prints."""

import textwrap
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from gemmgen.base.tables import Table
from gemmgen.base.units import format_bytes, format_seconds
from gemmgen.design.spec import Spec
from gemmgen.resources import Resources
from gemmgen.rules.fit import shares
from gemmgen.rules.result import RuleResult, as_flags
from gemmgen.search.budget import Budget
from gemmgen.search.space import SEARCHED
from gemmgen.timing import Prediction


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
    predicted: Prediction
    resources: Resources
    measured: Measurement | None = None

    @property
    def cycles(self) -> int:
        return self.predicted.cycles

    @property
    def gops(self) -> float:
        return self.predicted.gops

    def to_dict(self) -> dict[str, Any]:
        names = ("cycles", "gops", "seconds", "utilization", "traffic_bytes", "bottleneck")
        result = {"spec": self.spec.to_dict(), "resources": self.resources.to_dict()}
        result |= {name: getattr(self.predicted, name) for name in names}
        if self.measured:
            result |= {f"measured_{k}": value for k, value in asdict(self.measured).items()}
        return result


#: What the Pareto front sets against time.
MEASURES: dict[str, Callable[[Design], float]] = {
    "DSP": lambda design: design.resources.dsp,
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
            "weighed": self.weighed,
            "exhaustive": self.exhaustive,
            "written": [str(path) for path in self.written],
            **({"error": self.error} if self.error else {}),
        }

    @property
    def scope(self) -> str:
        spec, predicted = self.best.spec, self.best.predicted
        return (
            f"{spec.dtype} designs within {self.budget.description}, by the {self.target.upper()} "
            f"estimate. Times are predictions under {predicted.memory} memory at an assumed "
            f"{spec.clock_mhz:g} MHz; {'all ' * self.exhaustive}{self.weighed:,} were weighed."
        )

    @property
    def flags(self) -> str:
        """The best design as it is typed on a command line."""
        given = self.best.spec.given
        return as_flags({key: given[key] for key in sorted(given, key=lambda k: k in SEARCHED)})

    @property
    def reasons(self) -> list[str]:
        """Why the best design is no faster."""
        used = shares(self.best.resources, self.budget.room)
        kind = max(used, key=used.__getitem__)
        return [
            f"bottleneck  {self.best.predicted.bottleneck}",
            f"scarcest    {kind.upper()}, at {used[kind]:.0%} of the budget",
        ]

    def table(self, designs: Sequence[Design]) -> Table:
        header = ("PEs x lanes x k", "tile", "A", "drain", "time", "GOp/s", "busy")
        costs = ("DSP", "kLUT", "BRAM", "URAM", "traffic")
        return Table((*header, *costs), [_cells(design) for design in designs], left=4)

    def measurements(self) -> Table:
        rows = []
        for design in self.designs:
            if measured := design.measured:
                cycles = measured.cycles
                versus = (
                    (f"{cycles:,}", f"{design.cycles / cycles - 1:+.2%}") if cycles else ("", "")
                )
                outcome = "FAILED" if measured.error else "exact"
                rows.append((*_cells(design)[:2], outcome, f"{design.cycles:,}", *versus))
        return Table(
            ("PEs x lanes x k", "tile", "C", "predicted", "measured", "error"), rows, left=3
        )

    def __repr__(self) -> str:
        if not self.designs:
            return str(self.error)
        parts = [
            textwrap.fill(self.scope, 100),
            str(self.table(self.designs)),
            "Slower, but needing less DSP, RAM or traffic than any faster one (the Pareto front):",
            str(self.table(self.pareto[1:])),
        ][: 4 if len(self.pareto) > 1 else 2]
        parts.append("A is a_width / a_burst; drain is drain_rows / drain_width.")
        if (measurements := self.measurements()).rows:
            parts += ["Cycles in the RTL simulation:", str(measurements)]
            parts += [
                f"Design {place} failed: {design.measured.error}"
                for place, design in enumerate(self.designs, 1)
                if design.measured and design.measured.error
            ]
        summary = [f"best        {self.flags}", *self.reasons, *map(str, self.warnings)]
        written = [f"Wrote {path}" for path in self.written]
        return "\n\n".join([*parts, "\n".join(summary), *written])

    def _repr_markdown_(self) -> str:
        return textwrap.indent(repr(self), "    ")


def _cells(design: Design) -> tuple[str, ...]:
    spec, used, predicted = design.spec, design.resources, design.predicted
    return (
        f"{spec.pes} x {spec.lanes} x {spec.k_width}",
        f"{spec.tile_n} x {spec.tile_m}",
        f"{spec.a_width}/{spec.a_burst}",
        f"{spec.drain_rows}/{spec.drain_width}",
        format_seconds(predicted.seconds),
        f"{predicted.gops:,.1f}",
        f"{predicted.utilization:.0%}",
        f"{used.dsp:,}",
        f"{used.lut / 1000:,.0f}",
        f"{used.bram:,.0f}",
        f"{used.uram:,}",
        format_bytes(predicted.traffic_bytes),
    )
