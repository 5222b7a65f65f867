"""What a rule is given, and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, NamedTuple

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing import Prediction, predict_work
from gemmgen.timing.bounds import bounds
from gemmgen.timing.limits import Bounds

#: `info` and `note` pass; `warning` does not, but only `error` refuses the design.
Severity = Literal["info", "note", "warning", "error"]

#: A loss below this share of the run is not worth a warning.
NEGLIGIBLE = 0.005
#: Stands for "long" when there is no work to judge by.
_LONG_K = 1 << 20


@dataclass(frozen=True)
class Subject:
    """A design, and the work and memory that it is judged on."""

    spec: Spec
    work: tuple[Problem, ...] = ()
    memory: str = "ideal"
    #: The full prediction, for a message that quotes a speed. A trial design does without it.
    predict: Callable[[], Prediction] | None = None
    #: A workload or a model as it would run with every part that layers can use. Else None.
    whole: tuple[Problem, ...] | None = None

    def with_design(self, spec: Spec) -> Subject:
        return replace(self, spec=spec, predict=None)

    @cached_property
    def or_long_work(self) -> Subject:
        """Itself or, without work, a full tile for each unit with a long K in every layout."""
        if self.work:
            return self
        spec = self.spec
        size = (spec.tile_n, _LONG_K, spec.units * spec.tile_m)
        calls = (Problem(*size, layout) for layout in spec.layouts)
        return replace(self, work=tuple(calls), predict=None)

    @cached_property
    def bounds(self) -> list[tuple[Problem, Bounds]]:
        return [(problem, bounds(self.spec, problem, self.memory)) for problem in self.work]

    def total(self, part: Callable[[Bounds], float]) -> float:
        """Some cycles of each call, summed over the work."""
        return sum(problem.count * part(limits) for problem, limits in self.bounds)

    @cached_property
    def cycles(self) -> float:
        """The work's cycles by the closed-form bounds."""
        return self.total(lambda limits: limits.cycles) or 1

    @cached_property
    def predicted_cycles(self) -> int:
        """The work's cycles as `check` reports them, which takes longer to work out."""
        if self.predict:
            return self.predict().cycles
        return predict_work(self.spec, self.work, self.memory).cycles

    @property
    def macs(self) -> int:
        return sum(problem.count * problem.macs for problem in self.work)


class Proposal(NamedTuple):
    """Keys that mend one fault. They may break another rule; `repair` sees to that."""

    changes: dict[str, Any]
    why: str


@dataclass(frozen=True)
class Finding:
    severity: Severity
    message: str
    #: Best first. A generator, so that judging a design does not pay for its ways out.
    proposals: Iterable[Proposal] = ()

    @property
    def ok(self) -> bool:
        return self.severity in ("info", "note")


Rule = Callable[[Subject], Finding]

#: A message and its ways out.
Fault = tuple[str, Iterable[Proposal]]


def refuse_any(faults: Iterable[Fault], otherwise: str) -> Finding:
    """An error that lists every fault, with the ways out of the first."""
    found = list(faults)
    if not found:
        return Finding("info", otherwise)
    return Finding("error", "; ".join(message for message, _ in found), found[0][1])
