"""The rules that a design must keep, each with its numbers and its ways out."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.resources import estimate
from gemmgen.rules.feed import explain_feed
from gemmgen.rules.finding import Subject
from gemmgen.rules.fit import fit, load
from gemmgen.rules.fixes import RULES, find_fixes, is_buildable, nearest_buildable
from gemmgen.rules.result import CheckResult, RuleResult
from gemmgen.timing import merge_calls, predict_work

__all__ = ["CheckResult", "RuleResult", "judge"]

_MOST_FIXES = 4
#: Every fix of a design that is this many times its device needs a long search, so it gets one.
_FAR_TOO_LARGE = 4


def judge(
    spec: Spec, work: Sequence[Problem] = (), memory: str = "ideal", explain: bool = False
) -> CheckResult:
    """Holds a design to every rule and, given `work`, predicts its speed."""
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
