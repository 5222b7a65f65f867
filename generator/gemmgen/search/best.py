"""The whole search: over budgets, then units, ports and the bus, and then sizes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from gemmgen.base.progress import Progress
from gemmgen.design.problem import Problem
from gemmgen.resources import Resources
from gemmgen.rules import RuleResult, judge
from gemmgen.rules.arithmetic import formats
from gemmgen.rules.finding import Subject
from gemmgen.rules.fit import excess, most_needed
from gemmgen.rules.fixes import nearest_buildable
from gemmgen.rules.result import describe_design
from gemmgen.rules.shape import port_faults
from gemmgen.search.budget import Budget, budgets
from gemmgen.search.coarse import Candidate, CoarseSearch
from gemmgen.search.ports import Ports, PortSearch, port_choices
from gemmgen.search.ranking import predict_design, rank
from gemmgen.search.result import Design, ExploreResult
from gemmgen.search.space import SEARCHED, Space

#: The share of a full climb's effort that goes into what the RTL alone would gain.
_SHORT_CLIMB = 0.25


def best_designs(
    pins: Mapping[str, Any],
    work: Sequence[Problem],
    memory: str,
    budget: str | float | None,
    top: int,
    progress: Progress | None,
) -> ExploreResult:
    """`pins` must name a device."""
    spaces = _Spaces(pins, work, memory)
    base = spaces.plain.base
    assert base.board is not None
    for allowed in budgets(budget, base.board, pins.get("units")):
        choices = port_choices(base, pins, allowed.several_units)
        search = PortSearch(choices, base.board.dies, partial(spaces.begin, allowed))
        found, whole = search.candidates(), search.whole
        designs, pareto = rank(found, work, memory, top, whole, "banks" not in pins, progress)
        if designs:
            result = ExploreResult(
                tuple(designs), tuple(pareto), allowed, base.target, search.weighed, whole
            )
            if len(base.outputs_on_chip) > 1:
                alone = _Spaces({**pins, "target": "rtl"}, work, memory).best_near(
                    found[0], allowed
                )
                gain = designs[0].cycles / alone.cycles - 1 if alone else 0
                result = replace(result, rtl_gain=max(gain, 0))
            return replace(result, warnings=_warnings(designs[0], work, memory))
    error = _why_none(spaces.plain, pins, work, allowed)
    return ExploreResult((), (), allowed, base.target, 0, False, error=error)


class _Spaces:
    """The searches that one set of pins leads to: one for each budget and choice of ports."""

    def __init__(self, pins: Mapping[str, Any], work: Sequence[Problem], memory: str) -> None:
        self.plain = Space(pins, work)
        self._pins, self._work, self._memory = pins, work, memory
        self._array_cost = cache(self._least_unit)

    def begin(self, allowed: Budget, ports: Ports) -> CoarseSearch | None:
        """None if these ports are not legal."""
        base = self.plain.base
        assert base.board is not None
        changed = {key: n for key, n in ports._asdict().items() if n != getattr(base, key)}
        space = Space({**self._pins, **changed}, self._work)
        if any(port_faults(space.base)) or not formats(Subject(space.spec(space.smallest()))).ok:
            return None
        room = allowed.unit_room(base.board, ports.units)
        return CoarseSearch(space, self._work, self._memory, room, self._array_cost)

    def best_near(self, start: Candidate, allowed: Budget) -> Design | None:
        """The fastest design that a short climb from `start` finds, with the same ports."""
        spec = start.spec
        search = self.begin(allowed, Ports(spec.units, spec.b_ports, spec.bus_bytes))
        assert search is not None
        search.visit(start, start.cycles)
        search.climb(_SHORT_CLIMB)
        faster = [found for found in search.found[:1] if found.cycles < start.cycles]
        return predict_design(faster[0], self._work, self._memory) if faster else None

    def _least_unit(self, pes: int, lanes: int, k_width: int) -> Resources:
        row = self.plain.smallest(pes=pes, lanes=lanes, k_width=k_width)
        return most_needed(nearest_buildable(self.plain.spec(row)))


def _warnings(best: Design, work: Sequence[Problem], memory: str) -> tuple[RuleResult, ...]:
    """What `check` would say."""
    checked = judge(best.spec, work, memory, known=best.predicted)
    return tuple(RuleResult(rule.name, rule.severity, rule.message) for rule in checked.warnings)


def _why_none(
    space: Space, pins: Mapping[str, Any], work: Sequence[Problem], budget: Budget
) -> str:
    spec = space.spec(space.smallest_legal())
    assert spec.board is not None
    free = set(SEARCHED) - set(space.pins) - set(pins)
    errors = [
        _without(free, rule) for rule in judge(spec, work, quick=True).errors if rule.name != "fit"
    ]
    used = most_needed(nearest_buildable(spec))
    too_much = excess(used, budget.unit_room(spec.board, spec.units))
    if too_much and {rule.name for rule in errors} <= {"capacity"}:
        each = " in each unit" if spec.units > 1 else ""
        return (
            f"No design fits {budget.description}: the smallest with these keys pinned needs about "
            f"{too_much}{each}. Raise the budget, or pin fewer keys."
        )
    if not errors:
        return f"No design with these keys pinned was found within {budget.description}."
    head = f"No design passes with these keys pinned. The smallest ({describe_design(spec)}):"
    return "\n".join([head, *map(str, errors)])


def _without(free: set[str], rule: RuleResult) -> RuleResult:
    """Without the fixes that would pin another size."""
    kept = [index for index, fix in enumerate(rule.fixes) if not free & set(fix)]
    fixes, reasons = [rule.fixes[i] for i in kept], [rule.reasons[i] for i in kept]
    return replace(rule, fixes=tuple(fixes), reasons=tuple(reasons))
