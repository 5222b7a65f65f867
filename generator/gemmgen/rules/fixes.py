"""The table of rules, and the verified fixes of a broken one."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain
from typing import Any, NamedTuple

from gemmgen.design.spec import Spec
from gemmgen.rules.arithmetic import formats, overflow
from gemmgen.rules.feed import edge, feed, hazard
from gemmgen.rules.finding import Finding, Proposal, Rule, Subject
from gemmgen.rules.fit import fit
from gemmgen.rules.repair import first_error, keeps, override, repair, try_replace
from gemmgen.rules.shape import bus, layout, tiling
from gemmgen.rules.traffic import bandwidth, drain

#: Without these there is no machine to speak of.
STRUCTURE: tuple[Rule, ...] = (formats, layout, tiling, bus)
#: Those that can refuse a design, in the order in which it is repaired.
REFUSING: tuple[Rule, ...] = (*STRUCTURE, feed, fit)
RULES: tuple[Rule, ...] = (*STRUCTURE, feed, hazard, edge, bandwidth, drain, overflow, fit)

#: The rules whose fixes are worth having only if the work gets no slower.
_SPEED_RULES = (edge, bandwidth, drain)
#: Fixes are weighed on the calls that take longest, so that a long workload checks quickly.
_WEIGHED_CALLS = 16

#: For a design so far off that nothing near it passes.
_SMALL = {
    "pes": 2,
    "tile_n": 32,
    "lanes": 2,
    "tile_m": 32,
    "a_width": 1,
    "a_burst": 4,
    "k_width": 1,
    "drain_rows": 1,
    "drain_width": 2,
}
_LAST_RESORTS = (
    Proposal(_SMALL, "a small design to start from"),
    Proposal({"allow_overfit": True}, "no smaller design fits either"),
)


class Fix(NamedTuple):
    changes: dict[str, Any]
    reason: str


def is_buildable(subject: Subject) -> bool:
    """Whether the only errors are ones that `allow_stall` or `allow_overfit` could lift."""
    return first_error(subject, STRUCTURE) is None


def nearest_buildable(spec: Spec) -> Spec:
    """The design itself if it can be built. Only such a one has a cost in resources."""
    subject = Subject(spec)
    if is_buildable(subject):
        return spec
    mended = repair(subject, {}, STRUCTURE) or repair(subject, _SMALL, STRUCTURE)
    assert mended is not None, "any arithmetic can be mended in a small design"
    return mended


def find_fixes(subject: Subject, rule: Rule, finding: Finding, most: int) -> list[Fix]:
    """Up to `most` overrides, each checked to leave no error and to do what it is offered for."""
    spec = subject.spec
    found: dict[Spec, Fix] = {}
    for proposal, design in _candidates(subject, rule, finding):
        changes = override(spec, design)
        if changes and design not in found and try_replace(spec, changes) == design:
            found[design] = Fix(changes, _reason(subject, rule, proposal, design))
        if len(found) == most:
            break
    return list(found.values())


def _candidates(subject: Subject, rule: Rule, finding: Finding) -> Iterator[tuple[Proposal, Spec]]:
    """Good fixes; failing any, those that repair bent or that cost speed; then last resorts."""
    weighed = _heaviest(subject) if rule in _SPEED_RULES else subject
    harm = finding.harm if weighed is subject else rule(weighed).harm
    poor = []
    any_good = False
    for proposal in finding.proposals:
        design = repair(subject, proposal.changes, REFUSING)
        if design is None:
            continue
        after = replace(weighed, spec=design)
        if finding.severity != "error" and rule(after).harm >= harm:
            continue
        slower = rule in _SPEED_RULES and after.cycles > 1.02 * weighed.cycles
        if keeps(design, proposal.changes) and not slower:
            any_good = True
            yield proposal, design
        else:
            poor.append((proposal, design))
    if not any_good:
        resorts = _LAST_RESORTS if finding.severity == "error" else ()
        repaired = ((p, repair(subject, p.changes, REFUSING)) for p in resorts)
        for proposal, design in chain(poor, repaired):
            if design is not None:
                yield proposal, design
                return


def _heaviest(subject: Subject) -> Subject:
    if len(subject.work) <= _WEIGHED_CALLS:
        return subject
    calls = sorted(subject.bounds, key=lambda call: -call[0].count * call[1].cycles)
    return replace(subject, work=tuple(problem for problem, _ in calls[:_WEIGHED_CALLS]))


def _reason(subject: Subject, rule: Rule, proposal: Proposal, design: Spec) -> str:
    spec = subject.spec
    parts = [proposal.why if keeps(design, proposal.changes) else "the nearest design that passes"]
    if keeps(design, proposal.changes) and design != try_replace(spec, proposal.changes):
        parts.append("and the rest to pass")
    effects = []
    if design.multipliers != spec.multipliers:
        effects.append(f"{design.multipliers:,} multipliers")
    if rule in _SPEED_RULES and subject.work and not first_error(subject, REFUSING):
        weighed = _heaviest(subject)
        change = replace(weighed, spec=design).cycles / weighed.cycles - 1
        if abs(change) >= 0.001:
            effects.append(f"{change:+.1%} cycles")
    return ", ".join(parts) + f" ({', '.join(effects)})" * bool(effects)
