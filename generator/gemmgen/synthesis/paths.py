"""The longest path and the deepest logic on 7-series cells, from Yosys's own timing analysis.

That analysis knows no wires and no fan-out, so its figures guard a clock but do not predict one.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache as memoize
from pathlib import Path

from gemmgen.base import cache
from gemmgen.base.jinja import render
from gemmgen.synthesis.netlist import Cell, Netlist, bits_of
from gemmgen.synthesis.tools import YOSYS
from gemmgen.synthesis.yosys import NETLIST, run_script

#: The cells that a path passes through, and the inputs that reach their outputs. LUT RAM reads
#: without a clock, so its address passes through one LUT.
_LUTS = re.compile(r"LUT\d|INV|RAM\d+\w+|SRL\w+")
_BESIDE_LUTS = re.compile(r"CARRY4|MUXF\d")
_UNCLOCKED = re.compile(r"LUT\d|INV|CARRY4|MUXF\d")
_CLOCKED_INPUT = re.compile(r"D|DI[A-D]|WE|W?CLK|CE")


@dataclass(frozen=True)
class Paths:
    longest_ns: float
    #: The longest of the paths that neither start nor end in a DSP block.
    fabric_ns: float
    #: The most LUTs on a path to each register, RAM or DSP block.
    levels: Mapping[str, int]


def measure_paths(sources: Mapping[str, str], top: str) -> Paths:
    """Maps the module `top` of `sources`, which are texts by path, in compile order."""
    script = render("synth/paths.ys.j2", top=top, sources=list(sources), netlist=NETLIST)

    def build(folder: Path) -> None:
        cache.write_files(folder, sources)
        run_script(script, folder, "Yosys: the longest paths", None)

    folder = cache.entry("yosys", [YOSYS.version, script, sources], build)
    return Paths(
        longest_ns=_latest_arrival(folder / "whole.txt"),
        fabric_ns=_latest_arrival(folder / "fabric.txt"),
        levels=lut_levels(Netlist(folder / NETLIST, top)),
    )


def lut_levels(netlist: Netlist) -> dict[str, int]:
    """The most LUTs on a path to each signal. Carry chains and wide multiplexers add none."""
    cells, drivers = netlist.cells, netlist.drivers

    @memoize
    def levels_at(bit: int) -> int:
        if bit not in drivers:
            return 0
        cell = cells[drivers[bit]]
        is_lut = bool(_LUTS.fullmatch(cell["type"]))
        if not is_lut and not _BESIDE_LUTS.fullmatch(cell["type"]):
            return 0
        return is_lut + max(map(levels_at, _reaching(cell, bit)), default=0)

    levels: dict[str, int] = {}
    for name, signal in netlist.signals.items():
        if _UNCLOCKED.fullmatch(cells[name]["type"]):
            continue
        deepest = max(map(levels_at, bits_of(cells[name], "input")), default=0)
        levels[signal] = max(levels.get(signal, 0), deepest)
    return levels


def _reaching(cell: Cell, output: int) -> list[int]:
    """The inputs of a cell that reach one of its outputs within the cycle."""
    ports = cell["connections"]
    if cell["type"] == "CARRY4":  # an output sees only the stages up to its own
        stages = 1 + (ports["O"] if output in ports.get("O", ()) else ports["CO"]).index(output)
        inputs = ports["S"][:stages] + ports["DI"][:stages] + ports["CI"] + ports["CYINIT"]
    else:
        inputs = [
            bit
            for port, bits in ports.items()
            if cell["port_directions"][port] == "input" and not _CLOCKED_INPUT.fullmatch(port)
            for bit in bits
        ]
    return [bit for bit in inputs if isinstance(bit, int)]


def _latest_arrival(report: Path) -> float:
    (picoseconds,) = re.findall(r"Latest arrival time in .* is (\d+)", report.read_text("utf-8"))
    return int(picoseconds) / 1000
