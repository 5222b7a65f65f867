"""What a rule is given, and what it answers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing.bounds import Bounds, bounds

#: `info` and `note` pass; `warning` does not, but only `error` refuses the design.
Severity = Literal["info", "note", "warning", "error"]


@dataclass(frozen=True)
class Subject:
    """A design, and the work and memory that it is judged on."""

    spec: Spec
    work: tuple[Problem, ...] = ()
    memory: str = "ideal"

    @cached_property
    def bounds(self) -> list[tuple[Problem, Bounds]]:
        return [(problem, bounds(self.spec, problem, self.memory)) for problem in self.work]

    def total(self, part: Callable[[Bounds], float]) -> float:
        """Some cycles of each call, summed over the work."""
        return sum(problem.count * part(limits) for problem, limits in self.bounds)

    @cached_property
    def cycles(self) -> float:
        return self.total(lambda limits: limits.cycles) or 1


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
    #: For a warning, a measure of the harm that a fix must lessen.
    harm: float = 0


Rule = Callable[[Subject], Finding]

#: A message and its ways out.
Fault = tuple[str, Iterable[Proposal]]


def refuse_any(faults: Iterable[Fault], otherwise: str) -> Finding:
    """An error that lists every fault, with the ways out of the first."""
    found = list(faults)
    if not found:
        return Finding("info", otherwise)
    return Finding("error", "; ".join(message for message, _ in found), found[0][1])
