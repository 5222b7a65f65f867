"""`check`: every rule at once, with its numbers and its ways out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gemmgen.errors import DesignError
from gemmgen.inputs import SpecLike, Workload, as_spec, resolve_work
from gemmgen.model import merge_calls, predict_work
from gemmgen.model.memory import validate_memory
from gemmgen.resources import estimate
from gemmgen.rules.feed import explain_feed
from gemmgen.rules.finding import Subject
from gemmgen.rules.fit import fit, load
from gemmgen.rules.fixes import RULES, find_fixes, is_buildable, nearest_buildable
from gemmgen.rules.result import CheckResult, RuleResult

__all__ = ["CheckResult", "RuleResult", "check", "require"]

_MOST_FIXES = 4
#: Every fix of a design that is this many times its device needs a long search, so it gets one.
_FAR_TOO_LARGE = 4


def check(
    spec: SpecLike,
    size: Sequence[int] | None = None,
    layout: str | None = None,
    batch: int | None = None,
    workload: Workload | None = None,
    memory: str = "ideal",
    explain: bool = False,
) -> CheckResult:
    """Judges a design and, given a `size` or a `workload`, predicts its speed."""
    spec = as_spec(spec)
    validate_memory(spec, memory)
    work = resolve_work(size, layout, batch, workload, default_layout=spec.layouts[0])
    subject = Subject(spec, merge_calls(work), "ideal" if memory == "hostile" else memory)
    costed = nearest_buildable(spec)
    resources = estimate(costed, "rtl")
    far_off = spec.board is not None and load(resources, spec.board.chip) > _FAR_TOO_LARGE

    results = []
    for rule in RULES:
        finding = rule(replace(subject, spec=costed) if rule is fit else subject)
        fixes = find_fixes(subject, rule, finding, 1 if far_off else _MOST_FIXES)
        changes, reasons = zip(*fixes, strict=True) if fixes else ((), ())
        results.append(
            RuleResult(rule.__name__, finding.severity, finding.message, changes, reasons)
        )

    predictable = work and memory != "hostile" and is_buildable(subject)
    return CheckResult(
        spec,
        tuple(results),
        resources,
        hls_resources=estimate(costed, "hls"),
        predicted=predict_work(spec, work, memory) if predictable else None,
        explanation=explain_feed(spec) if explain else None,
    )


def require(
    spec: SpecLike,
    size: Sequence[int] | None = None,
    layout: str | None = None,
    batch: int | None = None,
    workload: Workload | None = None,
    memory: str = "ideal",
    explain: bool = False,
) -> CheckResult:
    """As `check`, but a design that a rule refuses raises `DesignError`."""
    result = check(spec, size, layout, batch, workload, memory, explain)
    if not result.ok:
        raise DesignError(result.refusal(), result)
    return result
