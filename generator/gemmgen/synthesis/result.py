"""What `synth` returns."""

from dataclasses import asdict, dataclass, field
from typing import Any

from gemmgen.base.tables import Table
from gemmgen.design.devices import Device
from gemmgen.resources import KINDS, Resources
from gemmgen.synthesis.csynth import Loop

_LISTED_LOOPS = 20


@dataclass(frozen=True, repr=False)
class SynthResult:
    """A tool's figures beside the resource model's."""

    #: `Yosys` for the RTL, or `Vitis HLS` for a report on the C++.
    tool: str
    device: Device | None
    resources: Resources
    estimated: Resources
    blocks: dict[str, Resources] = field(default_factory=dict)
    fmax_mhz: float | None = None
    critical_path: str | None = None
    #: Pipelined loops and functions with an initiation interval above 1.
    slow_loops: tuple[Loop, ...] = ()
    #: Why `ok` is false.
    problems: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def ok(self) -> bool:
        return not self.problems

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "tool": self.tool,
            "device": self.device.name if self.device else None,
            "resources": self.resources.to_dict(),
            "estimated": self.estimated.to_dict(),
            "blocks": {name: block.to_dict() for name, block in self.blocks.items()},
            "fmax_mhz": self.fmax_mhz,
            "critical_path": self.critical_path,
            "slow_loops": [asdict(loop) for loop in self.slow_loops],
            "problems": list(self.problems),
            "notes": list(self.notes),
        }

    def __str__(self) -> str:
        return "\n".join([str(self._table()), "", *self._remarks()]).rstrip()

    __repr__ = __str__

    def _repr_markdown_(self) -> str:
        remarks = "\n".join(f"    {line}" for line in self._remarks())
        return f"{self._table().markdown()}\n\n{remarks}"

    def _table(self) -> Table:
        counts = {**self.blocks, self.tool: self.resources, "our estimate": self.estimated}
        rows = [[name, *(f"{n:,}" for n in row.to_dict().values())] for name, row in counts.items()]
        used, estimated = self.resources.to_dict(), self.estimated.to_dict()
        errors = (f"{estimated[key] / n - 1:+z.0%}" if n else "-" for key, n in used.items())
        rows.append(["estimate's error", *errors])
        if self.device:
            chip = self.device.chip.to_dict()
            shares = (f"{n / chip[key]:.1%}" if chip[key] else "-" for key, n in used.items())
            rows.append([f"share of {self.device.name}", *shares])
        return Table(["", *(kind.upper() for kind in KINDS)], rows)

    def _remarks(self) -> list[str]:
        lines = []
        if self.fmax_mhz is not None:
            source = "after routing by nextpnr" if self.critical_path else "as Vitis estimates it"
            lines.append(f"clock: {self.fmax_mhz:.1f} MHz, {source}")
        if self.critical_path:
            lines.append(f"critical path: {self.critical_path}")
        lines += [f"note: {note}" for note in self.notes]
        lines += [f"error: {problem}" for problem in self.problems]
        listed, unlisted = self.slow_loops[:_LISTED_LOOPS], self.slow_loops[_LISTED_LOOPS:]
        lines += [f"  II={loop.ii}: {loop}" for loop in listed]
        if unlisted:
            lines.append(f"  and {len(unlisted)} more, which --json lists")
        return lines
