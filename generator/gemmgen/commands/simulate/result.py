"""What `simulate` returns, and how it prints."""

import textwrap
from dataclasses import asdict, dataclass
from typing import Any

from gemmgen.base.tables import Table
from gemmgen.base.units import plural
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing.prediction import describe_problem, problem_dict
from gemmgen_runtime.reference.arithmetic import Array

_COUNTER_LABELS = {
    "compute": "computing",
    "wait_a": "waiting for A",
    "wait_b": "waiting for B",
    "wait_drain": "waiting for the drain",
    "hazard": "hazard bubbles",
    "fill": "fill",
    "tail": "tail",
}


@dataclass(frozen=True)
class Comparison:
    """One simulator's C against the numpy reference's."""

    simulator: str
    mismatches: int
    #: What went wrong; empty if nothing did.
    message: str


@dataclass(frozen=True)
class Run:
    """One call, however often the workload makes it."""

    problem: Problem
    predicted_cycles: int
    comparisons: tuple[Comparison, ...]
    #: The RTL's, by the names in `registers.COUNTERS`. Those of the unit that ended last; empty
    #: if one did not run to the end. Someone else's kernel may have only the total.
    counters: dict[str, int]
    #: The largest distance of an element from the exact product, where the design adds floats.
    max_error: float | None = None
    #: The C++'s, always under ideal memory and given II=1. None if it did not run to the end.
    hls_cycles: int | None = None
    predicted_hls_cycles: int | None = None

    @property
    def ok(self) -> bool:
        return not any(comparison.message for comparison in self.comparisons)

    @property
    def mismatches(self) -> int | None:
        """In the simulator that had the most. None if nothing was compared."""
        return max((comparison.mismatches for comparison in self.comparisons), default=None)

    @property
    def cycles(self) -> int | None:
        return self.counters.get("total")

    @property
    def label(self) -> str:
        name, size = self.problem.name, describe_problem(self.problem)
        return f"{name} ({size})" if name else size

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self)
        del fields["problem"]
        problem = problem_dict(self.problem)
        summary = {"ok": self.ok, "mismatches": self.mismatches, "cycles": self.cycles}
        return {**problem, **summary, **fields, "comparisons": list(fields["comparisons"])}


@dataclass(frozen=True, repr=False, eq=False)
class SimulationResult:
    """`cycles` and counters are the RTL's. All are summed over the workload with its counts."""

    spec: Spec
    backend: str
    memory: str
    runs: tuple[Run, ...]
    #: The product, or the wrong one where a simulator disagreed. None for several problems.
    c: Array | None
    notes: tuple[str, ...] = ()
    #: The integer sums of the user's own matrices that wrapped around; None for other work.
    wrapped: int | None = None

    @property
    def ok(self) -> bool:
        return all(run.ok for run in self.runs)

    @property
    def mismatches(self) -> int | None:
        counts = [run.mismatches for run in self.runs if run.mismatches is not None]
        return sum(counts) if counts else None

    @property
    def max_error(self) -> float | None:
        errors = [run.max_error for run in self.runs if run.max_error is not None]
        return max(errors) if len(errors) == len(self.runs) else None

    @property
    def counters(self) -> dict[str, int]:
        if not all(run.counters for run in self.runs):
            return {}
        return {
            name: sum(run.counters[name] * run.problem.count for run in self.runs)
            for name in self.runs[0].counters
            if all(name in run.counters for run in self.runs)
        }

    @property
    def cycles(self) -> int | None:
        return self.counters.get("total")

    @property
    def predicted_cycles(self) -> int:
        return sum(run.predicted_cycles * run.problem.count for run in self.runs)

    @property
    def hls_cycles(self) -> int | None:
        return self._total([run.hls_cycles for run in self.runs])

    @property
    def predicted_hls_cycles(self) -> int | None:
        return self._total([run.predicted_hls_cycles for run in self.runs])

    def _total(self, cycles: list[int | None]) -> int | None:
        runs = zip(cycles, self.runs, strict=True)
        return None if None in cycles else sum((n or 0) * run.problem.count for n, run in runs)

    @property
    def utilization(self) -> float | None:
        macs = sum(run.problem.macs * run.problem.count for run in self.runs)
        return (
            None if self.cycles is None else macs / (self.spec.all_multipliers * self.cycles or 1)
        )

    @property
    def message(self) -> str:
        """Every mismatch and failure; empty if there was none."""
        return "\n".join(
            f"{comparison.simulator}, {run.label}: {comparison.message}"
            for run in self.runs
            for comparison in run.comparisons
            if comparison.message
        )

    @property
    def summary(self) -> str:
        """The verdict and the cycles, in one line."""
        cycles = "" if self.cycles is None else f"; {self.cycles:,} cycles"
        return self._verdict() + cycles

    def to_dict(self) -> dict[str, Any]:
        names = (
            "ok mismatches max_error wrapped cycles predicted_cycles utilization counters "
            "hls_cycles predicted_hls_cycles backend memory message"
        )
        return {
            **{name: getattr(self, name) for name in names.split()},
            "notes": list(self.notes),
            "runs": [run.to_dict() for run in self.runs],
        }

    def __repr__(self) -> str:
        return "\n\n".join(map(str, self._blocks()))

    def _repr_markdown_(self) -> str:
        return "\n\n".join(
            block.markdown() if isinstance(block, Table) else textwrap.indent(block, "    ")
            for block in self._blocks()
        )

    def _blocks(self) -> list[str | Table]:
        lines = [self._verdict()]
        if self.cycles is not None or self.hls_cycles is None or self.memory != "ideal":
            lines.append(self._speed())
        if self.hls_cycles is not None:
            lines.append(
                f"{self.hls_cycles:,} cycles in the C++ at II=1 {self._under('ideal')} "
                f"(predicted {self.predicted_hls_cycles:,})"
            )
        if self.max_error is not None and self.ok:
            lines.append(f"largest error against the exact product: {self.max_error:.2g}")
        if self.wrapped:
            lines[0] += f", but {plural(self.wrapped, 'sum')} wrapped around"
        blocks: list[str | Table] = ["\n".join(lines)]
        if self.message:
            blocks.append(self.message)
        if len(self.runs) > 1:
            blocks.append(self._run_table())
        counters = self.counters
        if (total := self.cycles) and counters.keys() >= _COUNTER_LABELS.keys():
            rows = [
                (label, f"{counters[name]:,}", f"{counters[name] / total:.1%}")
                for name, label in _COUNTER_LABELS.items()
            ]
            blocks.append(Table(("where the cycles went", "cycles", "share"), rows))
        if self.notes:
            blocks.append("\n".join(f"note: {note}" for note in self.notes))
        return blocks

    def _verdict(self) -> str:
        work = self.runs[0].label if len(self.runs) == 1 else f"{len(self.runs)} problems"
        comparisons = [comparison for run in self.runs for comparison in run.comparisons]
        wrong = dict.fromkeys(c.simulator for c in comparisons if c.message)
        right = dict.fromkeys(c.simulator for c in comparisons if c.simulator not in wrong)
        exact = right and f"equal to the numpy reference bit for bit in {_listed(list(right))}"
        if wrong:
            return f"{work}: FAILED in {_listed(list(wrong))}" + (f"; {exact}" if exact else "")
        return f"{work}: {exact or 'computed by the numpy reference; nothing was simulated'}"

    def _speed(self) -> str:
        # No model can predict random stalls, so `hostile` is set beside the ideal memory.
        hostile = self.memory == "hostile"
        if self.cycles is None:
            cycles = plural(self.predicted_cycles, "cycle")
            return f"predicted {cycles} {self._under('ideal' if hostile else self.memory)}"
        return (
            f"{self.cycles:,} cycles {self._under(self.memory)} "
            f"(predicted {self.predicted_cycles:,}{' under ideal' if hostile else ''}), "
            f"{self.utilization:.1%} utilisation of {self.spec.all_multipliers:,} multipliers"
        )

    def _under(self, memory: str) -> str:
        return f"under {memory} memory"

    def _run_table(self) -> Table:
        rows = [
            (
                run.label,
                ("exact" if run.ok else "FAILED") if run.comparisons else "-",
                f"{run.problem.count:,}",
                "-" if run.cycles is None else f"{run.cycles:,}",
                f"{run.predicted_cycles:,}",
            )
            for run in self.runs
        ]
        return Table(("problem", "result", "count", "cycles each", "predicted"), rows, left=2)


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
