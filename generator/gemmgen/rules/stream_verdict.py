"""Holds a stream block to its rules, and tries out their ways out."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

from gemmgen.base.errors import InputError
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Output, Spec
from gemmgen.design.stream_block import StreamBlock
from gemmgen.resources import Resources, estimate
from gemmgen.rules.feed import explain_feed
from gemmgen.rules.finding import Finding, Proposal, Rule, Subject
from gemmgen.rules.result import CheckResult, RuleResult
from gemmgen.rules.stream_block import RULES, STRUCTURE
from gemmgen.timing.stream_block import Pace, pace, predict_frames

#: A way out may break another rule, whose own way out is then added, up to this many times.
_MOST_REPAIRS = 2


@dataclass(frozen=True, repr=False)
class StreamCheckResult(CheckResult):
    #: By output, the main one first. Empty for a block that cannot be built.
    paces: dict[Output, Pace] = field(default_factory=dict)

    @property
    def rows_per_second(self) -> float | None:
        return self.paces[self.spec.main_output].rows_per_second if self.paces else None

    @property
    def latency_cycles(self) -> int | None:
        return self.paces[self.spec.main_output].latency_cycles if self.paces else None

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {
            "rows_per_second": self.rows_per_second,
            "latency_cycles": self.latency_cycles,
            "paces": {output: found.to_dict() for output, found in self.paces.items()},
        }

    def _speed(self) -> str:
        labels = {"rtl": "RTL", "hls": "C++ at II=1"}
        lines = [f"{labels[output]:<12}{found}" for output, found in self.paces.items()]
        if lines:
            lines.append(f"{'':<12}if it runs at {self.spec.clock_mhz:g} MHz, and no port stalls")
        return "\n".join(filter(None, (*lines, super()._speed())))


def judge_stream_block(
    spec: Spec, work: Sequence[Problem] = (), explain: bool = False
) -> StreamCheckResult:
    for problem in work:
        StreamBlock(spec).require_work(problem)
    findings = _findings(spec)
    rules = tuple(_result(spec, rule, finding) for rule, finding in findings.items())
    if len(findings) < len(RULES):
        return StreamCheckResult(spec, rules, Resources(), Resources())
    used = estimate(spec, "rtl"), estimate(spec, "hls")
    has_both = bool(work) and spec.target == "both"
    return StreamCheckResult(
        spec,
        rules,
        *used,
        predicted=predict_frames(spec, work, spec.main_output) if work else None,
        explanation=explain_feed(spec) if explain else None,
        unit_resources=used[0],
        unit_hls_resources=used[1],
        predicted_hls=predict_frames(spec, work, "hls") if has_both else None,
        paces={output: pace(spec, output) for output in spec.outputs},
    )


def _findings(spec: Spec) -> dict[Rule, Finding]:
    found: dict[Rule, Finding] = {}
    for rule in RULES:
        if rule not in STRUCTURE and not all(found[first].ok for first in STRUCTURE):
            break
        found[rule] = rule(Subject(spec))
    return found


def _result(spec: Spec, rule: Rule, finding: Finding) -> RuleResult:
    @cache
    def fixes() -> list[Proposal]:
        found: dict[str, Proposal] = {}  # the first that works of each kind
        for changes, why in () if finding.ok else finding.proposals:
            whole = why not in found and _completed(spec, changes, rule, _MOST_REPAIRS)
            if whole and all(whole != other.changes for other in found.values()):
                found[why] = Proposal(whole, why)
        return list(found.values())

    return RuleResult(
        rule.__name__,
        finding.severity,
        finding.message,
        fixes=lambda: tuple(fix.changes for fix in fixes()),
        reasons=lambda: tuple(fix.why for fix in fixes()),
    )


def _completed(
    spec: Spec, changes: dict[str, Any], rule: Rule, repairs: int
) -> dict[str, Any] | None:
    """`changes` and what they entail, if the design then has no error and keeps `rule`."""
    changes = {key: v for key, v in changes.items() if v != "auto" or key in spec.given}
    try:
        findings = _findings(spec.replace(**changes))
    except InputError:
        return None
    errors = [finding for finding in findings.values() if finding.severity == "error"]
    if not errors:
        return changes if findings[rule].ok else None
    if rule not in STRUCTURE and rule in findings and not findings[rule].ok:
        return None
    for further, _ in errors[0].proposals if repairs else ():
        is_new = further.keys().isdisjoint(changes)
        if is_new and (whole := _completed(spec, changes | further, rule, repairs - 1)):
            return whole
    return None
