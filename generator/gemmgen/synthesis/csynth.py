"""Reads the csynth.xml that Vitis HLS writes after synthesis."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import NoReturn
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from gemmgen.base import limits
from gemmgen.base.errors import InputError
from gemmgen.resources import Resources

_WHERE = "Vitis writes it as syn/report/csynth.xml under the solution or the work folder's hls/"


@dataclass(frozen=True)
class Loop:
    """A pipelined loop, or a function that is pipelined whole, which has its module's name.

    `ii` is the worst of a range, and None where Vitis gives no number.
    """

    module: str
    name: str
    ii: int | None

    def __str__(self) -> str:
        if self.name == self.module:
            return f"function {self.name}"
        return f"loop {self.name} in {self.module}"


@dataclass(frozen=True)
class Report:
    top: str
    part: str
    resources: Resources
    period_ns: float | None
    loops: tuple[Loop, ...]
    #: The period that Vitis aimed at, and the part of it that it leaves for placement and routing.
    target_ns: float | None = None
    uncertainty_ns: float | None = None


class _NoDoctype(ElementTree.TreeBuilder):
    """Vitis writes no DOCTYPE, and without one a file can define no entities to expand."""

    def doctype(self, name: str, pubid: str, system: str) -> NoReturn:
        raise ElementTree.ParseError("it has a DOCTYPE, which Vitis never writes")


def read(path: str | PathLike[str]) -> Report:
    """The report in a file. Raises `InputError` if it is not one."""
    path = Path(path)
    root = _parse(path)
    area = root.find("AreaEstimates/Resources")
    if area is None:
        raise InputError(f"{path}: no AreaEstimates/Resources, so not a synthesis report; {_WHERE}")

    def count(*tags: str, required: bool = True) -> int:
        found = [element for tag in tags for element in area.findall(tag)]
        value = _number(found[0]) if found else None
        if value is None and (found or required):
            seen = f"is {_text(found[0], '.')[:40]!r}" if found else "is missing"
            raise InputError(f"{path}: AreaEstimates/Resources/{tags[0]} {seen}; expected a count")
        return int(value or 0)

    def nanoseconds(path: str) -> float | None:
        element = root.find(path)
        return None if element is None else _number(element) or None

    top = _text(root, "UserAssignments/TopModelName")
    return Report(
        top=top,
        part=_text(root, "UserAssignments/Part"),
        resources=Resources(
            lut=count("LUT"),
            ff=count("FF"),
            dsp=count("DSP", "DSP48E"),
            bram=count("BRAM_18K") / 2,
            uram=count("URAM", required=False),
        ),
        period_ns=nanoseconds("PerformanceEstimates/SummaryOfTimingAnalysis/EstimatedClockPeriod"),
        loops=tuple(dict.fromkeys(_loops(root, top))),
        target_ns=nanoseconds("UserAssignments/TargetClockPeriod"),
        uncertainty_ns=nanoseconds("UserAssignments/ClockUncertainty"),
    )


def _parse(path: Path) -> Element:
    try:
        if not path.is_file():
            raise InputError(f"{path}: {'not a' if path.exists() else 'no such'} file; {_WHERE}")
        limits.require_bytes(str(path), path.stat().st_size, limits.CSYNTH_BYTES, _WHERE)
        data = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from None
    try:
        return ElementTree.fromstring(data, ElementTree.XMLParser(target=_NoDoctype()))
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path}: not an XML report: {error}; {_WHERE}") from None


def _loops(root: Element, top: str) -> Iterator[Loop]:
    """Loops are elements named after their labels, nested as in the source."""
    modules = [(_text(module, "Name"), module) for module in root.findall("ModuleInformation/*")]
    for name, module in [(top, root), *modules]:
        yield from _whole_function(name, module)
        for summary in module.findall("PerformanceEstimates/SummaryOfLoopLatency"):
            for loop in summary.iter():
                interval = loop.find("PipelineII")
                if interval is not None:
                    ii = _number(interval)
                    label = _text(loop, "Name") or loop.tag
                    yield Loop(name, label, None if ii is None else int(ii))


def _whole_function(name: str, module: Element) -> Iterator[Loop]:
    """Every module has an interval, but only that of a pipelined function is an II."""
    overall = "PerformanceEstimates/SummaryOfOverallLatency"
    kind = _text(module, f"{overall}/PipelineType") or _text(module, "*/PipelineType")
    if kind.startswith(("yes", "function")):
        tags = ("PipelineInitiationInterval", "PipelineII", "Interval-max", "Interval-min")
        found = (_number(element) for tag in tags for element in module.findall(f"{overall}/{tag}"))
        ii = next(found, None)
        yield Loop(name, name, None if ii is None else int(ii))


def _text(element: Element, path: str) -> str:
    return " ".join((element.findtext(path) or "").split())


def _number(element: Element) -> float | None:
    """The value, or the top of a range (`range/max`, or `1 ~ 4`); None for `undef` and the like."""
    text = _text(element, "range/max") or _text(element, ".")
    try:
        value = float(text.rpartition("~")[2])
    except ValueError:
        return None
    return value if math.isfinite(value) and value >= 0 else None
