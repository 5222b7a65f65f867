"""Places and routes the whole kernel on an ECP5, out of context, for its clock rate."""

import json
import shutil
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gemmgen.base import cache
from gemmgen.base.jinja import render
from gemmgen.base.progress import Progress
from gemmgen.design.devices import Device
from gemmgen.synthesis.netlist import Netlist, block_of
from gemmgen.synthesis.tools import NEXTPNR, YOSYS
from gemmgen.synthesis.yosys import NETLIST, Mapped, run_script

_REPORT = "report.json"
_MILESTONES = (
    "Device utilisation",
    *(f"iter={count} " for count in range(100, 500, 100)),
    "Running simulated annealing",
    *(f"at iteration #{count}:" for count in range(5, 40, 5)),
    "Routing..",
    "Routing complete",
)
_KINDS = {"DP16KD": "block RAM", "MULT18X18D": "multiplier", "TRELLIS_FF": "register"}
_BLOCK_WORDS = {"feeders": "the feeders", "pes": "a PE", "drain": "the drain", "control": "control"}


@dataclass(frozen=True)
class Timing:
    fmax_mhz: float
    critical_path: str


def route(mapped: Mapped, device: Device, target_mhz: float, progress: Progress | None) -> Timing:
    top = mapped.shell.top
    script = render("synth/join.ys.j2", top=top, netlist=NETLIST)
    size = "--25k" if device.lut <= 25_000 else "--45k" if device.lut <= 45_000 else "--85k"
    # On a well-filled chip the default placer gives longer wires, too many to route in good time.
    arguments = [
        *(size, "--package", "CABGA381", "--speed", "8", "--out-of-context"),
        *("--freq", f"{target_mhz:g}", "--timing-allow-fail", "--seed", "1", "--placer", "static"),
        *("--json", NETLIST, "--report", _REPORT),
    ]

    def build(folder: Path) -> None:
        shutil.copy(mapped.shell.path, folder / "shell.json")
        shutil.copy(mapped.pe.path, folder / "pe.json")
        run_script(script, folder, "Yosys: joining the chain", progress)
        (folder / "shell.json").unlink()
        (folder / "pe.json").unlink()
        NEXTPNR.run(arguments, folder, "nextpnr: placing and routing", _MILESTONES, progress)

    inputs = [netlist.path.parent.name for netlist in (mapped.shell, mapped.pe)]
    key = [YOSYS.version, NEXTPNR.version, script, arguments, inputs]
    folder = cache.entry("nextpnr", key, build, progress=progress)
    return read_timing(json.loads((folder / _REPORT).read_bytes()), Netlist(folder / NETLIST, top))


def read_timing(report: dict[str, Any], netlist: Netlist) -> Timing:
    """The clock rate and its critical path, from nextpnr's report on `netlist`."""
    fmax = min(clock["achieved"] for clock in report["fmax"].values())
    clocked = (path for path in report["critical_paths"] if path["from"] == path["to"] != "<async>")
    steps = next(clocked)["path"]
    delay = sum(step["delay"] for step in steps)
    wires = sum(step["delay"] for step in steps if step["type"] == "routing")
    crossed = [step["to"]["cell"] for step in steps if step["type"] == "logic"]
    through = f"{len(crossed)} logic cell{'' if len(crossed) == 1 else 's'}"
    if any(netlist.cells.get(cell, {}).get("type") == "MULT18X18D" for cell in crossed):
        through += ", a multiplier among them,"
    start, end = (_in_words(step["to"]["cell"], netlist) for step in (steps[0], steps[-1]))
    return Timing(
        round(fmax, 1),
        f"from {start} through {through} to {end}: {delay:.2f} ns, {wires:.2f} of them in wires",
    )


def _in_words(cell: str, netlist: Netlist) -> str:
    while cell not in netlist.cells and "$" in cell:
        cell = cell.rpartition("$")[0]  # nextpnr splits a LUT RAM, and adds a suffix to each part
    if cell not in netlist.signals:
        return "a register"
    signal = netlist.signals[cell]
    kind = _KINDS.get(netlist.cells[cell]["type"], "LUT RAM")
    return f"the {kind} {signal} in {_BLOCK_WORDS[block_of(signal)]}"
