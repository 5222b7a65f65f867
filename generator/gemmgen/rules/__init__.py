"""The rules that a design must keep, each with its numbers and its ways out."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.resources import estimate, estimate_unit
from gemmgen.rules.feed import explain_feed
from gemmgen.rules.finding import Finding, Rule, Subject
from gemmgen.rules.fit import fit, load
from gemmgen.rules.fixes import Fix, find_fixes, find_relief, is_buildable, nearest_buildable
from gemmgen.rules.layers import layer_rules
from gemmgen.rules.result import CheckResult, RuleResult
from gemmgen.rules.table import RULES
from gemmgen.timing import Prediction, merge_calls, predict_work
from gemmgen.timing.card import card_cost

__all__ = ["CheckResult", "RuleResult", "judge"]

_MOST_FIXES = 4
#: Every fix of a design that is this many times its device needs a long search, so it gets one.
_FAR_TOO_LARGE = 4


def judge(
    spec: Spec,
    work: Sequence[Problem] = (),
    memory: str = "ideal",
    explain: bool = False,
    *,
    quick: bool = False,
    known: Prediction | None = None,
    whole: Sequence[Problem] | None = None,
) -> CheckResult:
    """Holds a design to every rule. Its fixes and predictions are worked out when they are read.

    With `quick`, a message quotes the speed by the closed forms and not by the prediction. A
    prediction that is `known` is not made again. `whole` is as in `Subject`.
    """
    if spec.is_stream_block:
        from gemmgen.rules.stream_verdict import judge_stream_block

        return judge_stream_block(spec, work, explain)
    predictable = bool(work) and is_buildable(Subject(spec, tuple(work)))

    @cache
    def predict(under: str) -> Prediction:
        return known if known and known.memory == under else predict_work(spec, work, under)

    @cache
    def predict_hls(under: str) -> Prediction | None:
        if not predictable or under == "hostile" or spec.target != "both":
            return None
        return predict_work(spec.as_output("hls"), work, under)

    judged_memory = memory if memory == "ddr" else "device" if spec.board else "ideal"
    subject = Subject(
        spec,
        merge_calls(work),
        judged_memory,
        (lambda: predict(judged_memory)) if predictable and not quick else None,
        None if whole is None else tuple(whole),
    )
    costed = nearest_buildable(spec)
    used = estimate(costed, spec.main_output)
    far_off = spec.board is not None and load(used, spec.board.chip) > _FAR_TOO_LARGE
    findings = {
        rule: rule(subject.with_design(costed) if rule is fit else subject)
        for rule in (*RULES, *(layer_rules(subject) if predictable else ()))
    }
    most = 1 if far_off else _MOST_FIXES
    return CheckResult(
        spec,
        tuple(_result(subject, rule, finding, most) for rule, finding in findings.items()),
        estimate(costed, "rtl"),
        hls_resources=estimate(costed, "hls"),
        predicted=lambda: predict(memory) if predictable and memory != "hostile" else None,
        explanation=explain_feed(spec) if explain else None,
        predicted_on_device=lambda: predict("device") if predictable and spec.board else None,
        unit_resources=estimate_unit(costed, "rtl"),
        unit_hls_resources=estimate_unit(costed, "hls"),
        predicted_hls=lambda: predict_hls(memory),
        predicted_hls_on_device=lambda: predict_hls("device") if spec.board else None,
        card=lambda: card_cost(spec, subject.work) if predictable else None,
    )


def _result(subject: Subject, rule: Rule, finding: Finding, most: int) -> RuleResult:
    @cache
    def fixes() -> list[Fix]:
        return [] if finding.severity == "info" else find_fixes(subject, rule, finding, most)

    def relief() -> Fix | None:
        unfixed = finding.severity == "warning" and not fixes()
        return find_relief(subject, rule) if unfixed else None

    return RuleResult(
        rule.__name__,
        finding.severity,
        finding.message,
        fixes=lambda: tuple(fix.changes for fix in fixes()),
        reasons=lambda: tuple(fix.reason for fix in fixes()),
        relief=relief,
    )
