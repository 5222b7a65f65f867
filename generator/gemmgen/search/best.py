"""The whole search: over budgets, numbers of units and ports, and then sizes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import product
from typing import Any

from gemmgen.base.progress import Progress
from gemmgen.design.keys import B_PORTS, MOST_UNITS
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.resources import Output, Resources, estimate_unit
from gemmgen.rules import RuleResult, judge
from gemmgen.rules.arithmetic import formats
from gemmgen.rules.finding import Subject
from gemmgen.rules.fit import excess
from gemmgen.rules.fixes import nearest_buildable
from gemmgen.rules.result import describe_design
from gemmgen.rules.shape import has_masters_for, port_faults
from gemmgen.search.budget import Budget, budgets
from gemmgen.search.coarse import WHOLE_SPACE, Candidate, CoarseSearch
from gemmgen.search.ranking import rank
from gemmgen.search.result import Design, ExploreResult
from gemmgen.search.space import SEARCHED, Space

#: Small spaces of so many rows together are all searched whole.
_ALL_WHOLE = 2 * WHOLE_SPACE
#: More units or ports must save this share of the time.
_WORTH_MORE_PORTS = 0.015
#: At most so many spaces are surveyed.
_SURVEYS = 3
#: So many are climbed in, of those whose survey came within so many times the best.
_CLIMBS, _CLIMB_MARGIN = 2, 1.12


def best_designs(
    pins: Mapping[str, Any],
    work: Sequence[Problem],
    memory: str,
    budget: str | float | None,
    target: Output,
    top: int,
    progress: Progress | None,
) -> ExploreResult:
    """`pins` must name a device."""
    plain = Space(pins, work)
    board = plain.base.board
    assert board is not None

    @cache
    def array_cost(pes: int, lanes: int, k_width: int) -> Resources:
        row = plain.smallest(pes=pes, lanes=lanes, k_width=k_width)
        return estimate_unit(nearest_buildable(plain.spec(row)), target)

    for allowed in budgets(budget, board, pins.get("units")):
        searches = [
            CoarseSearch(
                s, work, memory, allowed.unit_room(board, s.base.units), target, array_cost
            )
            for s in _spaces(plain, pins, work, allowed)
        ]
        whole = all(s.whole for s in searches) and sum(s.space.size for s in searches) <= _ALL_WHOLE
        found = _candidates(searches, whole)
        designs, pareto = rank(found, work, memory, top, whole, "banks" not in pins, progress)
        if designs:
            warnings = _warnings(designs[0], work, memory, target)
            weighed = sum(search.weighed for search in searches)
            return ExploreResult(
                tuple(designs), tuple(pareto), allowed, target, weighed, whole, warnings
            )
    error = _why_none(plain, pins, work, allowed, target)
    return ExploreResult((), (), allowed, target, 0, False, error=error)


def _warnings(
    best: Design, work: Sequence[Problem], memory: str, target: Output
) -> tuple[RuleResult, ...]:
    """What `check` would say. The RTL is the default target, so that gets those of both outputs."""
    only = None if target == "rtl" else target
    checked = judge(best.spec, work, memory, target=only, known=best.predicted)
    return tuple(RuleResult(rule.name, rule.severity, rule.message) for rule in checked.warnings)


def _spaces(
    plain: Space, pins: Mapping[str, Any], work: Sequence[Problem], budget: Budget
) -> list[Space]:
    """One for each number of units and of B's ports that the board takes, the simplest first.

    A card gets up to a unit on each die. On one die, only the board's masters call for several.
    """
    base, board = plain.base, plain.base.board
    assert board is not None
    most_units = board.dies if board.dies > 1 else min((board.masters or 3) // 3, 4)
    units = range(1, min(most_units if budget.several_units else 1, MOST_UNITS) + 1)
    # Without a stated number of masters, more ports than banks would only share those.
    ports = [n for n in B_PORTS if board.masters or n <= board.bank_count]
    spaces = []
    for count, b_ports in product(
        [pins["units"]] if "units" in pins else units,
        [pins["b_ports"]] if "b_ports" in pins else ports,
    ):
        if has_masters_for(base, count, b_ports):
            more = {key: n for key, n in (("units", count), ("b_ports", b_ports)) if n > 1}
            space = Space({**pins, **more}, work)
            offered = formats(Subject(space.spec(space.smallest()))).ok
            if offered and not any(port_faults(space.base)):
                spaces.append(space)
    return spaces


def _candidates(searches: list[CoarseSearch], whole: bool) -> list[Candidate]:
    """The designs that were found to fit, fastest first."""
    if whole:
        for search in searches:
            search.survey()
        kept = searches
    else:
        surveyed = sorted(_survey_promising(searches), key=_fastest_found)
        best = min(map(_fastest_found, surveyed), default=0)
        near = [s for s in surveyed[:_CLIMBS] if _fastest_found(s) <= _CLIMB_MARGIN * best]
        for search in near:
            search.climb(effort=1 / len(near))
        kept = _worth_their_ports({search: _fastest_found(search) for search in surveyed})
    return sorted((found for search in kept for found in search.found), key=lambda f: f.rank)


def _survey_promising(searches: list[CoarseSearch]) -> list[CoarseSearch]:
    """Surveys those with the best prospects, and others only while nothing fits."""
    worthy = _worth_their_ports({search: search.prospect for search in searches})
    ordered = sorted(searches, key=lambda search: (search not in worthy, search.prospect))
    fruitful: list[CoarseSearch] = []
    for place, search in enumerate(ordered):
        if fruitful and (
            place >= min(_SURVEYS, len(worthy))
            or search.prospect > min(map(_fastest_found, fruitful))
        ):
            break
        search.survey()
        if search.found:
            fruitful.append(search)
    return fruitful


def _fastest_found(search: CoarseSearch) -> float:
    return search.found[0].cycles


def _worth_their_ports(cycles: Mapping[CoarseSearch, float]) -> list[CoarseSearch]:
    """Those that are clearly faster than every other with no more units and ports."""

    def is_simpler(one: Spec, other: Spec) -> bool:
        return one != other and one.units <= other.units and one.b_ports <= other.b_ports

    return [
        search
        for search, own in cycles.items()
        if all(
            own < (1 - _WORTH_MORE_PORTS) * others
            for other, others in cycles.items()
            if is_simpler(other.space.base, search.space.base)
        )
    ]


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
