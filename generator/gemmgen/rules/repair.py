"""From a proposal that mends one fault to an override that leaves no error."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gemmgen.base.errors import InputError
from gemmgen.design.keys import KEYS
from gemmgen.design.spec import AXES, Spec
from gemmgen.rules.finding import Finding, Rule, Subject

#: More than a design with every fault at once needs.
_MAX_STEPS = 24


def try_replace(spec: Spec, changes: Mapping[str, Any]) -> Spec | None:
    """None if that is past a limit on the keys."""
    try:
        return spec.replace(**changes)
    except InputError:
        return None


def first_error(subject: Subject, rules: Iterable[Rule]) -> Finding | None:
    return next((found for rule in rules if (found := rule(subject)).severity == "error"), None)


def repair(subject: Subject, changes: Mapping[str, Any], rules: Sequence[Rule]) -> Spec | None:
    """The design with `changes`, and then whatever else `rules` need, in their order.

    Of each broken rule's proposals it takes the best that leaves `changes` alone, if there is one.
    """
    spec = try_replace(subject.spec, changes)
    seen: set[Spec] = set()
    while spec is not None and len(seen) < _MAX_STEPS:
        error = first_error(subject.with_design(spec), rules)
        if error is None:
            return spec
        seen.add(spec)
        fallback = None
        for proposal in error.proposals:
            mended = try_replace(spec, proposal.changes)
            if mended is None or mended in seen:
                continue
            if keeps(mended, changes):
                fallback = mended
                break
            fallback = fallback or mended
        spec = fallback
    return None


def keeps(spec: Spec, changes: Mapping[str, Any]) -> bool:
    return all(getattr(spec, key) == KEYS[key].parse(value) for key, value in changes.items())


def override(spec: Spec, target: Spec) -> dict[str, Any]:
    """The fewest keys that turn `spec` into `target`.

    An axis is stated in the keys that `spec` was given, so that the result is the same whether it
    overrides a file or is added to a command line that already has them.
    """
    given, values = spec.given, target.to_dict()
    axis_keys = {key for axis in AXES for key in axis}
    needed: set[str] = set()
    for axis in AXES:
        changed = {key for key in axis if getattr(spec, key) != values[key]}
        stated = {key for key in axis if key in given}
        if changed:
            needed |= stated if axis[2] in stated else stated & changed
    others = [k for k, v in target.given.items() if k not in axis_keys and given.get(k) != v]
    changes = {key: values[key] for key in KEYS if key in needed or key in others}
    for key in others:
        fewer = {k: value for k, value in changes.items() if k != key}
        if try_replace(spec, fewer) == target:
            changes = fewer
    return changes
