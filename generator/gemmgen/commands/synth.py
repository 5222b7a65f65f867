"""`synth`: a design's cost and clock rate according to real tools."""

from dataclasses import replace
from os import PathLike

from gemmgen.base.errors import InputError
from gemmgen.base.progress import Progress
from gemmgen.commands.check import require
from gemmgen.design.devices import Device
from gemmgen.design.spec import Spec
from gemmgen.inputs import SpecLike, as_spec
from gemmgen.resources import BLOCKS, Resources, estimate, total
from gemmgen.synthesis import csynth as vitis
from gemmgen.synthesis.netlist import block_of
from gemmgen.synthesis.nextpnr import route
from gemmgen.synthesis.result import SynthResult
from gemmgen.synthesis.tools import NEXTPNR, YOSYS
from gemmgen.synthesis.yosys import Mapped, map_design

__all__ = ["SynthResult", "synth"]


def synth(
    spec: SpecLike,
    device: str | PathLike[str] | None = None,
    csynth: str | PathLike[str] | None = None,
    progress: Progress | None = None,
) -> SynthResult:
    """Synthesises the RTL for `device` (by default the spec's), and on ECP5 also routes it.

    With `csynth`, the path of a Vitis HLS report, no tool runs: that report is set beside the
    estimate for the C++. The result is not `ok` if the design is larger than the device, if the
    report misses the spec's clock, or if a loop or function has an II above 1.
    """
    spec = as_spec(spec)
    if device is not None:
        spec = spec.replace(device=str(device))
    # Whether it fits is for the tool to say here, not for the estimate.
    require(spec.replace(allow_overfit=True))
    if csynth is not None:
        return _from_vitis(spec, vitis.read(csynth))
    if spec.board is None:
        raise InputError(
            "synth needs a device; give one, such as --device u250 or --device ecp5-85f "
            "(`gemmgen devices` lists them)"
        )
    result = _from_open_tools(spec, spec.board, progress)
    if spec.target == "hls":
        note = "the target is hls, but this is the RTL; --csynth reads Vitis's report on the C++"
        result = replace(result, notes=(*result.notes, note))
    return result


def count_blocks(mapped: Mapped) -> dict[str, Resources]:
    """The whole kernel's resources by block."""
    blocks = dict.fromkeys(BLOCKS, Resources())
    blocks["pes"] = mapped.pe.resources * len(mapped.shell.pes)
    for signal, uses in mapped.shell.by_signal().items():
        blocks[block_of(signal)] += uses
    return blocks


def _from_open_tools(spec: Spec, device: Device, progress: Progress | None) -> SynthResult:
    tools = (YOSYS, NEXTPNR) if device.family == "ecp5" else (YOSYS,)
    notes = [", ".join(f"{tool.package} {tool.version}" for tool in tools)]
    mapped = map_design(spec, device, progress)
    blocks = count_blocks(mapped)
    used = total(blocks.values())
    excess = _excess(used, device)
    timing = None
    cells = (*mapped.pe.cells.values(), *mapped.shell.cells.values())
    if any(cell["type"] == "gg_dsp" for cell in cells):
        notes.append(
            "each gg_dsp is counted as one DSP with its registers and adder, which Yosys can "
            "show only for the 7 series"
        )
    if NEXTPNR not in tools:
        notes.append("no open router exists for this family, so there is no clock rate")
    elif excess:
        notes.append("a design that does not fit cannot be routed, so there is no clock rate")
    else:
        timing = route(mapped, device, spec.clock_mhz, progress)
        if timing.fmax_mhz < spec.clock_mhz:
            notes.append(f"the clock is below the spec's clock_mhz of {spec.clock_mhz:g}")
    return SynthResult(
        tool="Yosys",
        device=device,
        resources=used,
        estimated=estimate(spec, "rtl"),
        blocks=blocks,
        fmax_mhz=timing.fmax_mhz if timing else None,
        critical_path=timing.critical_path if timing else None,
        problems=() if spec.allow_overfit else excess,
        notes=(*notes, *(excess if spec.allow_overfit else ())),
    )


def _from_vitis(spec: Spec, report: vitis.Report) -> SynthResult:
    device = spec.board
    notes = ["our estimate for the C++ is rough, and was not fitted to any report of this kernel"]
    problems: list[str] = []
    if report.top and report.top != spec.name:
        notes.append(f"the report is for {report.top!r}, but the spec's name is {spec.name!r}")
    if device:
        (notes if spec.allow_overfit else problems).extend(_excess(report.resources, device))
        if report.part and _bare(report.part) != _bare(device.part):
            notes.append(f"the report is for {report.part}, but {device.name} is {device.part}")
    missed, remarks = _judge_clock(spec, report)
    problems += missed
    notes += remarks
    slow = tuple(loop for loop in report.loops if loop.ii and loop.ii > 1)
    unknown = [loop.name for loop in report.loops if loop.ii is None]
    if unknown:
        notes.append(f"the report gives no II for {', '.join(dict.fromkeys(unknown))}")
    if slow:
        problems.append(
            f"II is above 1 in {len(slow)} of {len(report.loops)} pipelined loops and functions; "
            "the predicted cycles assume 1, and a lower clock_mhz often restores it"
        )
    elif not report.loops:
        notes.append("the report lists no pipelined loop; csynth.xml has those of all modules")
    elif not unknown:
        notes.append(f"II is 1 in every pipelined loop, {len(report.loops)} in all")
    return SynthResult(
        tool="Vitis HLS",
        device=device,
        resources=report.resources,
        estimated=estimate(spec, "hls"),
        fmax_mhz=round(1000 / report.period_ns, 1) if report.period_ns else None,
        slow_loops=slow,
        problems=tuple(problems),
        notes=tuple(notes),
    )


def _judge_clock(spec: Spec, report: vitis.Report) -> tuple[list[str], list[str]]:
    """The problems and the notes. A report rounds its target to hundredths of a nanosecond."""
    wanted, period = 1000 / spec.clock_mhz, report.period_ns
    problems, notes = [], []
    if report.target_ns and abs(report.target_ns - wanted) > 0.01:
        notes.append(
            f"the report aimed at {1000 / report.target_ns:.0f} MHz, but the spec's clock_mhz is "
            f"{spec.clock_mhz:g}"
        )
    if period is None:
        notes.append("the report has no estimate of the clock")
    elif round(period, 3) > round(wanted, 3):
        problems.append(
            f"Vitis estimates {1000 / period:.1f} MHz, below the spec's clock_mhz of "
            f"{spec.clock_mhz:g}, which every predicted time assumes; the log's critical path says "
            "where, or lower clock_mhz and synthesise again"
        )
    elif report.uncertainty_ns and period > wanted - report.uncertainty_ns + 0.01:
        notes.append(
            f"the estimate of {period:g} ns leaves {wanted - period:.2f} ns for routing, where "
            f"Vitis wants {report.uncertainty_ns:g}; the clock may be missed after routing"
        )
    return problems, notes


def _excess(used: Resources, device: Device) -> tuple[str, ...]:
    chip = device.chip.to_dict()
    return tuple(
        f"the design needs {count:,} {kind.upper()}, but {device.name} has {chip[kind]:,}"
        for kind, count in used.to_dict().items()
        if count > chip[kind]
    )


def _bare(part: str) -> str:
    """Vitis spells the same part with and without hyphens."""
    return part.replace("-", "").lower()
