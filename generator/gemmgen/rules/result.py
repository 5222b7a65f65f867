"""What `check` returns, and how it prints."""

import shlex
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gemmgen.base.units import plural
from gemmgen.design.spec import Spec
from gemmgen.resources import Resources
from gemmgen.rules.finding import Severity
from gemmgen.timing import Prediction

_WIDTH = 100
_INDENT = " " * 20
_ORDER: tuple[Severity, ...] = ("error", "warning", "note", "info")


def as_flags(changes: Mapping[str, Any]) -> str:
    """An override as it is typed on a command line."""
    words = []
    for key, value in changes.items():
        words.append("--" + key.replace("_", "-"))
        if isinstance(value, list | tuple):
            words.append(",".join(map(str, value)) or "[]")
        elif value is not True:
            words.append(str(value))
    return shlex.join(words)


def describe_design(spec: Spec) -> str:
    depth = f" x {spec.k_width} k" * (spec.k_width > 1)
    return (
        f"{spec.dtype}, {plural(spec.pes, 'PE')} x {plural(spec.lanes, 'lane')}{depth} = "
        f"{plural(spec.multipliers, 'multiplier')}, tile {spec.tile_n} x {spec.tile_m}, "
        f"a_width {spec.a_width}"
    )


@dataclass(frozen=True)
class RuleResult:
    name: str
    severity: Severity
    message: str
    #: Overrides, best first. Each gives a design with no error.
    fixes: tuple[dict[str, Any], ...] = ()
    #: What each fix does, in words.
    reasons: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return self.severity in ("info", "note")

    def to_dict(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "ok": self.ok,
            "severity": self.severity,
            "message": self.message,
            "fixes": list(self.fixes),
            "reasons": list(self.reasons),
        }

    def __str__(self) -> str:
        label = f"{'ok' if self.severity == 'info' else self.severity:<9}{self.name:<11}"
        lines = textwrap.wrap(self.message, _WIDTH, initial_indent=label, subsequent_indent=_INDENT)
        flags = [as_flags(fix) for fix in self.fixes]
        column = max(map(len, flags), default=0)
        for index, (fix, reason) in enumerate(zip(flags, self.reasons, strict=True)):
            start = f"{'or' if index else 'try':>{len(_INDENT) + 3}} "
            if len(start) + column + 2 + len(reason) <= _WIDTH:
                lines.append(f"{start}{fix:<{column}}  {reason}")
            else:
                lines += [start + fix, f"{'':<{len(start) + 2}}{reason}"]
        return "\n".join(lines)


@dataclass(frozen=True, repr=False)
class CheckResult:
    spec: Spec
    rules: tuple[RuleResult, ...]
    #: Estimates. For a design that cannot be built, those of the nearest that can.
    resources: Resources
    hls_resources: Resources
    #: None without work, under `hostile` memory, and for a design that cannot be built.
    predicted: Prediction | None = None
    explanation: str | None = None

    @property
    def ok(self) -> bool:
        return not self.errors

    @property
    def errors(self) -> list[RuleResult]:
        return [rule for rule in self.rules if rule.severity == "error"]

    @property
    def warnings(self) -> list[RuleResult]:
        return [rule for rule in self.rules if rule.severity == "warning"]

    def rule(self, name: str) -> RuleResult:
        return {rule.name: rule for rule in self.rules}[name]

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "spec": self.spec.to_dict(),
            "rules": [rule.to_dict() for rule in self.rules],
            "resources": self.resources.to_dict(),
            "hls_resources": self.hls_resources.to_dict(),
            "predicted": self.predicted.to_dict() if self.predicted else None,
            **({"explanation": self.explanation} if self.explanation else {}),
        }

    @property
    def verdict(self) -> str:
        broken = " and ".join(rule.name for rule in self.errors)
        count = len(self.warnings)
        warned = f", with {plural(count, 'warning')}" * bool(count)
        return f"refused by {broken}" if broken else f"accepted{warned}"

    def refusal(self) -> str:
        """The errors alone."""
        head = f"{self.spec.name} ({describe_design(self.spec)}) is refused:"
        return "\n".join([head, *map(str, self.errors)])

    def __repr__(self) -> str:
        rules = sorted(self.rules, key=lambda rule: _ORDER.index(rule.severity))
        parts = [
            f"{self.spec.name}: {describe_design(self.spec)}",
            "\n".join(map(str, rules)),
            self.explanation,
            self.predicted,
            f"The design is {self.verdict}.",
        ]
        return "\n\n".join(str(part) for part in parts if part)

    def _repr_markdown_(self) -> str:
        return textwrap.indent(repr(self), "    ")
