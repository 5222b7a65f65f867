"""The whole search: over budgets, then units, ports and the bus, and then sizes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

from gemmgen.base.progress import Progress
from gemmgen.design.problem import Problem
from gemmgen.resources import Output, Resources, estimate_unit
from gemmgen.rules import RuleResult, judge
from gemmgen.rules.arithmetic import formats
from gemmgen.rules.finding import Subject
from gemmgen.rules.fit import excess
from gemmgen.rules.fixes import nearest_buildable
from gemmgen.rules.result import describe_design
from gemmgen.rules.shape import port_faults
from gemmgen.search.budget import Budget, budgets
from gemmgen.search.coarse import CoarseSearch
from gemmgen.search.ports import Ports, PortSearch, port_choices
from gemmgen.search.ranking import rank
from gemmgen.search.result import Design, ExploreResult
from gemmgen.search.space import SEARCHED, Space


def best_designs(
    pins: Mapping[str, Any],
    work: Sequence[Problem],
    memory: str,
    budget: str | float | None,
    top: int,
    progress: Progress | None,
) -> ExploreResult:
    """`pins` must name a device."""
    plain = Space(pins, work)
    board, target = plain.base.board, plain.base.main_output
    assert board is not None

    @cache
    def array_cost(pes: int, lanes: int, k_width: int) -> Resources:
        row = plain.smallest(pes=pes, lanes=lanes, k_width=k_width)
        return estimate_unit(nearest_buildable(plain.spec(row)), target)

    def begin(allowed: Budget, ports: Ports) -> CoarseSearch | None:
        changed = {key: n for key, n in ports._asdict().items() if n != getattr(plain.base, key)}
        space = Space({**pins, **changed}, work)
        if any(port_faults(space.base)) or not formats(Subject(space.spec(space.smallest()))).ok:
            return None
        room = allowed.unit_room(board, ports.units)
        return CoarseSearch(space, work, memory, room, target, array_cost)

    for allowed in budgets(budget, board, pins.get("units")):
        choices = port_choices(plain.base, pins, allowed.several_units)
        search = PortSearch(choices, board.dies, partial(begin, allowed))
        found, whole = search.candidates(), search.whole
        designs, pareto = rank(found, work, memory, top, whole, "banks" not in pins, progress)
        if designs:
            warnings = _warnings(designs[0], work, memory)
            return ExploreResult(
                tuple(designs), tuple(pareto), allowed, target, search.weighed, whole, warnings
            )
    error = _why_none(plain, pins, work, allowed, target)
    return ExploreResult((), (), allowed, target, 0, False, error=error)


def _warnings(best: Design, work: Sequence[Problem], memory: str) -> tuple[RuleResult, ...]:
    """What `check` would say."""
    checked = judge(best.spec, work, memory, known=best.predicted)
    return tuple(RuleResult(rule.name, rule.severity, rule.message) for rule in checked.warnings)


def _why_none(
    space: Space, pins: Mapping[str, Any], work: Sequence[Problem], budget: Budget, target: Output
) -> str:
    spec = space.spec(space.smallest_legal())
    assert spec.board is not None
    free = set(SEARCHED) - set(space.pins) - set(pins)
    errors = [
        _without(free, rule) for rule in judge(spec, work, quick=True).errors if rule.name != "fit"
    ]
    used = estimate_unit(nearest_buildable(spec), target)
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
