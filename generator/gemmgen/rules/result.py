"""What `check` returns, and how it prints."""

# ruff: noqa: RUF009 (a `Lazy` default is a descriptor, not shared state)

import shlex
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from gemmgen.base.units import format_seconds, plural
from gemmgen.design.spec import Spec
from gemmgen.resources import Resources
from gemmgen.rules.finding import Severity
from gemmgen.rules.lazy import Lazy, resolved_state
from gemmgen.timing import Prediction
from gemmgen.timing.card import CardCost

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
            words.append("false" if value is False else str(value))
    return shlex.join(words)


def describe_design(spec: Spec) -> str:
    factors = [plural(spec.pes, "PE"), plural(spec.lanes, "lane")]
    if spec.units > 1:
        factors.insert(0, plural(spec.units, "unit"))
    if spec.k_width > 1:
        factors.append(f"{spec.k_width} k")
    ports = f", b_ports {spec.b_ports}" if spec.b_ports > 1 else ""
    ports += ", convolution" if spec.convolution else ""
    ports += f", window_lanes {spec.window_lanes}" if spec.window_lanes else ""
    if spec.weights:
        ports += f", streams, weights {spec.weights[0]} x {spec.weights[1]}"
    return (
        f"{spec.dtype}, {' x '.join(factors)} = {plural(spec.all_multipliers, 'multiplier')}, "
        f"tile {spec.tile_n} x {spec.tile_m}, a_width {spec.a_width}{ports}"
    )


def _time(predicted: Prediction) -> str:
    return f"{predicted.cycles:,} cycles and {format_seconds(predicted.seconds)}"


@dataclass(frozen=True)
class RuleResult:
    name: str
    severity: Severity
    message: str
    #: Overrides, best first. Each gives a design with no error, and without this rule's warning.
    fixes: Lazy[tuple[dict[str, Any], ...]] = Lazy(())
    #: What each fix does, in words.
    reasons: Lazy[tuple[str, ...]] = Lazy(())
    #: Where a warning has no fix, an override that still makes the work much faster, and why.
    relief: Lazy[tuple[dict[str, Any], str] | None] = Lazy(None)

    __getstate__ = resolved_state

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
            "relief": self.relief and {"changes": self.relief[0], "reason": self.relief[1]},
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
        if self.relief:
            changes, reason = self.relief
            lines.append(f"{_INDENT}no fix removes this, but {as_flags(changes)} helps:")
            lines.append(f"{_INDENT}{reason}")
        return "\n".join(lines)


@dataclass(frozen=True, repr=False)
class CheckResult:
    spec: Spec
    rules: tuple[RuleResult, ...]
    #: Estimates for all units. For a design that cannot be built, those of the nearest that can.
    resources: Resources
    hls_resources: Resources
    #: None without work, under `hostile` memory, and for a design that cannot be built.
    predicted: Lazy[Prediction | None] = Lazy(None)
    explanation: str | None = None
    #: The prediction under `device` memory. None without work or a device.
    predicted_on_device: Lazy[Prediction | None] = Lazy(None)
    #: The estimates for one unit.
    unit_resources: Resources | None = None
    unit_hls_resources: Resources | None = None
    #: The C++'s two predictions, where the target is `both` and the others are the RTL's.
    predicted_hls: Lazy[Prediction | None] = Lazy(None)
    predicted_hls_on_device: Lazy[Prediction | None] = Lazy(None)
    #: What the work costs on a PCIe card besides the kernel. None on other devices.
    card: Lazy[CardCost | None] = Lazy(None)

    __getstate__ = resolved_state

    @property
    def ok(self) -> bool:
        return not self.errors

    @property
    def errors(self) -> list[RuleResult]:
        return [rule for rule in self.rules if rule.severity == "error"]

    @property
    def warnings(self) -> list[RuleResult]:
        return [rule for rule in self.rules if rule.severity == "warning"]

    @property
    def judged_prediction(self) -> Prediction | None:
        """The prediction under the memory that the rules' warnings are about."""
        if self.predicted and self.predicted.memory == "ddr":
            return self.predicted
        return self.predicted_on_device or self.predicted

    @property
    def judged_hls_prediction(self) -> Prediction | None:
        """The C++'s, to set beside `judged_prediction`."""
        judged = self.judged_prediction
        is_on_device = judged and judged.memory == "device"
        return self.predicted_hls_on_device if is_on_device else self.predicted_hls

    def rule(self, name: str) -> RuleResult:
        return {rule.name: rule for rule in self.rules}[name]

    def to_dict(self) -> dict[str, Any]:
        names = (
            "predicted_on_device predicted_hls predicted_hls_on_device card "
            "unit_resources unit_hls_resources"
        )
        optional = {name: part.to_dict() for name in names.split() if (part := getattr(self, name))}
        return {
            "ok": self.ok,
            "spec": self.spec.to_dict(),
            "rules": [rule.to_dict() for rule in self.rules],
            "resources": self.resources.to_dict(),
            "hls_resources": self.hls_resources.to_dict(),
            "predicted": self.predicted.to_dict() if self.predicted else None,
            **optional,
            **({"explanation": self.explanation} if self.explanation else {}),
        }

    @property
    def verdict(self) -> str:
        broken = " and ".join(rule.name for rule in self.errors)
        count = len(self.warnings)
        warned = f", with {plural(count, 'warning')}" if count else ""
        return f"refused by {broken}" if broken else f"accepted{warned}"

    def refusal(self) -> str:
        """The errors alone."""
        head = f"{self.spec.name} ({describe_design(self.spec)}) is refused:"
        return "\n".join([head, *map(str, self.errors)])

    def _speed(self) -> str:
        """The prediction on the device if there is one, and then a line for each comparison."""
        lead, other = self.predicted_on_device or self.predicted, self.predicted
        if lead is None:
            return ""
        lines = [str(lead)]
        if other and other is not lead:
            lines.append(f"compare     under {other.memory} memory, {_time(other)}")
        if hls := self.predicted_hls_on_device or self.predicted_hls:
            lines.append(f"HLS C++     at II=1 under {hls.memory} memory, {_time(hls)}")
        if self.card:
            lines.append(f"card        {self.card}")
        return "\n".join(lines)

    def __repr__(self) -> str:
        rules = sorted(self.rules, key=lambda rule: _ORDER.index(rule.severity))
        parts = [
            f"{self.spec.name}: {describe_design(self.spec)}",
            "\n".join(map(str, rules)),
            self.explanation,
            self._speed(),
            f"The design is {self.verdict}.",
        ]
        return "\n\n".join(str(part) for part in parts if part)

    def _repr_markdown_(self) -> str:
        return textwrap.indent(repr(self), "    ")
