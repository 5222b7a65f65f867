"""The verified fixes of a broken rule.

A fix of an error leaves no error. A fix of a warning also removes that warning and, if the warning
is about speed, makes the work no slower.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from math import inf
from typing import Any, NamedTuple

from gemmgen.design.spec import Spec
from gemmgen.rules.feed import edge, feed, hazard
from gemmgen.rules.finding import NEGLIGIBLE, Finding, Proposal, Rule, Subject
from gemmgen.rules.fit import fit
from gemmgen.rules.layers import layers, window
from gemmgen.rules.repair import first_error, keeps, override, repair, try_replace
from gemmgen.rules.shape import bus
from gemmgen.rules.table import REFUSING, ROOM, STRUCTURE
from gemmgen.rules.traffic import bandwidth, drain
from gemmgen_runtime.intmath import ceil_div

#: The rules on speed, and the share by which a fix may slow the work. `hazard` and `bus` get a
#: little room, since their faults cost more than the prediction of the RTL shows.
_ALLOWED_SLOWDOWN: dict[Rule, float] = {
    **dict.fromkeys((feed, edge, bandwidth, drain, window), 0),
    **dict.fromkeys((hazard, bus), NEGLIGIBLE),
}
#: Fixes are sought on the calls that take longest, and only then verified on all the work.
_SAMPLED_CALLS = 8
#: In between, a fix is tried on this number of a long workload's calls, which rules out most.
_SCREENED_CALLS = 40
#: The closed forms decide whether a fix is faster where it changes the time by this share.
_CLEAR_CHANGE = 0.15
#: The calls that all of a rule's fixes may put through the closed forms, and through the full
#: prediction. The first fix gets both, however long the workload is.
_TRIED_CALLS = 1000
_PREDICTED_CALLS = 8
#: How many of a rule's proposals may follow one another in one fix.
_MOST_STEPS = 5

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
    Proposal({"allow_overfit": True}, "nothing fits this device"),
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
    """Up to `most` overrides, best first."""
    spec = subject.spec
    search = _error_fixes if finding.severity == "error" else _warning_fixes
    found: dict[Spec, Fix] = {}
    outcomes: list[tuple[int, list[str]]] = []
    for proposal, design, effects in search(subject, rule, finding):
        changes = override(spec, design)
        if changes and design not in found and try_replace(spec, changes) == design:
            found[design] = Fix(changes, _reason(spec, proposal, design, effects))
            outcomes.append((design.all_multipliers, effects))
        if len(found) == most:
            break
    # A fix that only adds keys to another, to the same effect, is not worth reading.
    fixes = list(zip(found.values(), outcomes, strict=True))
    return [
        fix
        for fix, outcome in fixes
        if not any(
            its == outcome and other.changes.items() < fix.changes.items() for other, its in fixes
        )
    ]


def find_relief(subject: Subject, rule: Rule) -> Fix | None:
    """For a warning on speed that has no fix: the proposal that saves most, if it saves much."""
    if rule not in _ALLOWED_SLOWDOWN or not subject.work or not is_buildable(subject):
        return None
    sample, seen = _heaviest(subject.with_design(subject.spec)), {subject.spec}
    tried = [
        (proposal, after)
        for proposal in rule(sample).proposals
        if (after := _apply(sample, proposal, seen))
    ]
    if not tried:
        return None
    proposal, best = min(tried, key=lambda entry: entry[1].cycles)
    after = best if len(subject.work) <= _SAMPLED_CALLS else subject.with_design(best.spec)
    change = after.cycles / subject.cycles - 1
    if change > -_CLEAR_CHANGE or first_error(after, REFUSING):
        return None
    effects = [f"about {change:+.0%} cycles"]
    if fit(subject).ok and not fit(after).ok:
        effects.append("but fit then warns")
    spec = subject.spec
    return Fix(override(spec, after.spec), _reason(spec, proposal, after.spec, effects))


#: A proposal, the design that it led to, and what that changes, in words.
_Found = Iterator[tuple[Proposal, Spec, list[str]]]


def _error_fixes(subject: Subject, rule: Rule, finding: Finding) -> _Found:
    """Those that keep what was proposed; failing any, one that does not, or a last resort."""
    bent = None
    any_kept = False
    for proposal in finding.proposals:
        design = repair(subject, proposal.changes, REFUSING)
        if design and keeps(design, proposal.changes):
            any_kept = True
            yield proposal, design, []
        elif design and not bent:
            bent = proposal, design
    if any_kept:
        return
    repaired = ((way, repair(subject, way.changes, REFUSING)) for way in _LAST_RESORTS)
    for proposal, design in [bent] if bent else repaired:
        if design:
            yield proposal, design, []
            return


def _warning_fixes(subject: Subject, rule: Rule, finding: Finding) -> _Found:
    """Those after which the design is as easy to route; failing any, the others."""
    is_routable = is_buildable(subject) and fit(subject).ok
    sample = _heaviest(subject) if rule in _ALLOWED_SLOWDOWN or rule is fit else subject
    calls = len(subject.work) or 1
    cures = _cures(sample, rule, finding)
    if rule in _ALLOWED_SLOWDOWN and (stride := calls // _SCREENED_CALLS) > 1:
        screen = replace(subject, work=subject.work[::stride], predict=None)
        cures = (cure for cure in cures if rule(screen.with_design(cure[1].spec)).ok)
    predictions = ceil_div(_PREDICTED_CALLS, calls)
    crowded = []
    any_good = False
    for proposal, tried in islice(cures, ceil_div(_TRIED_CALLS, calls)):
        after = tried if sample is subject else subject.with_design(tried.spec)
        if not rule(after).ok or first_error(after, REFUSING):
            continue
        effects = []
        # A part that takes work from the host adds cycles, and is no loss for that.
        if rule not in (fit, layers) and is_buildable(subject):
            change = _cycles_per_mac(after) / _cycles_per_mac(subject) - 1
            allowed = _ALLOWED_SLOWDOWN.get(rule, inf)
            if not subject.work:
                change = round(change, 2)
            elif -_CLEAR_CHANGE < change < allowed + _CLEAR_CHANGE / 5 < inf:
                if (predictions := predictions - 1) < 0:
                    continue
                change = after.predicted_cycles / subject.predicted_cycles - 1
            if change > allowed:
                continue
            if subject.work and abs(change) >= 0.001:
                effects.append(f"{change:+.1%} cycles")
        if is_routable and not fit(after).ok:
            crowded.append((proposal, after.spec, [*effects, "but fit then warns"]))
        else:
            any_good = True
            yield proposal, after.spec, effects
    if not any_good:
        yield from crowded


def _cures(subject: Subject, rule: Rule, finding: Finding) -> Iterator[tuple[Proposal, Subject]]:
    """The proposals after which the rule holds, and then those that need more to follow them."""
    seen = {subject.spec}
    unfinished = []
    for proposal in finding.proposals:
        after = _apply(subject, proposal, seen)
        if after and rule(after).ok:
            yield proposal, after
        elif after:
            unfinished.append((proposal, after))
    if rule in _ALLOWED_SLOWDOWN:
        unfinished.sort(key=lambda entry: _cycles_per_mac(entry[1]))
        for proposal, start in unfinished[:2]:
            if cured := _follow(start, rule, seen):
                yield proposal, cured


def _follow(subject: Subject, rule: Rule, seen: set[Spec]) -> Subject | None:
    """Takes the rule's fastest proposal again and again, until the rule holds."""
    for _ in range(_MOST_STEPS - 1):
        applied = (_apply(subject, proposal, seen) for proposal in rule(subject).proposals)
        steps = sorted(filter(None, applied), key=_cycles_per_mac)
        if not steps:
            return None
        subject = steps[0]
        limit = _cycles_per_mac(subject) * 1.05
        if cured := [s for s in steps if _cycles_per_mac(s) <= limit and rule(s).ok]:
            return cured[0]
    return None


def _apply(subject: Subject, proposal: Proposal, seen: set[Spec]) -> Subject | None:
    """The proposed design made legal, unless it was `seen` before or outgrows the device."""
    is_refused = first_error(subject, ROOM) if is_buildable(subject) else True
    design = repair(subject, proposal.changes, REFUSING if is_refused else (*STRUCTURE, feed))
    if design is None or design in seen or not keeps(design, proposal.changes):
        return None
    seen.add(design)
    after = subject.with_design(design)
    return None if first_error(after, ROOM) else after


def _cycles_per_mac(subject: Subject) -> float:
    timed = subject.or_long_work
    return timed.cycles / (timed.macs or 1)


def _heaviest(subject: Subject) -> Subject:
    if len(subject.work) <= _SAMPLED_CALLS:
        return subject
    calls = sorted(subject.bounds, key=lambda call: -call[0].count * call[1].cycles)
    work = tuple(problem for problem, _ in calls[:_SAMPLED_CALLS])
    return replace(subject, work=work, predict=None)


def _reason(spec: Spec, proposal: Proposal, design: Spec, effects: list[str]) -> str:
    if not keeps(design, proposal.changes):
        words = "the nearest design that passes"
    elif design != try_replace(spec, proposal.changes):
        words = f"{proposal.why}, plus what other rules need"
    else:
        words = proposal.why
    if design.all_multipliers != spec.all_multipliers:
        effects = [f"{design.all_multipliers:,} multipliers", *effects]
    return f"{words} ({', '.join(effects)})" if effects else words
