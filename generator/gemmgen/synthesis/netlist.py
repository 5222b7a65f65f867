"""A flat Yosys netlist: what it uses, and which part of the design each cell came from."""

import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from gemmgen.resources import Resources, total

PE_MODULE = "gg_pe"

Cell = dict[str, Any]

#: What Yosys appends to a signal's name to name a cell: bit indices, the type, a RAM's slice.
_SUFFIX = re.compile(r"(\[[\d:]+\])*(\\\w+|(\.\d+)+)$")

_USES = {
    cell: uses
    for cells, uses in (
        ("LUT1 LUT2 LUT3 LUT4 LUT5 LUT6 INV SRL16E SRLC32E RAM32X1S RAM64X1S", Resources(lut=1)),
        ("CCU2C RAM32X1D RAM64X1D RAM128X1S", Resources(lut=2)),
        ("RAM32M RAM64M RAM128X1D RAM256X1S", Resources(lut=4)),
        ("TRELLIS_DPR16X4", Resources(lut=6)),
        ("RAM32M16 RAM64M8 RAM256X1D RAM512X1S RAM64X8SW RAM32X16DR8", Resources(lut=8)),
        ("FDRE FDSE FDCE FDPE TRELLIS_FF", Resources(ff=1)),
        ("DSP48E1 DSP48E2 MULT18X18D gg_dsp", Resources(dsp=1)),
        ("RAMB18E1 RAMB18E2", Resources(bram=0.5)),
        ("RAMB36E1 RAMB36E2 DP16KD PDPW16KD", Resources(bram=1)),
        ("URAM288", Resources(uram=1)),
    )
    for cell in cells.split()
}

#: The block of each instance in the shell and the core, by its name's start. The rest is control.
_BLOCKS = {
    "feeders": (
        "u_a_reader",
        "u_b_reader",
        "u_a_feeder",
        "u_b_feeder",
        "u_row_buffer",
        "u_weight",
        "weight",
    ),
    "pes": ("u_array",),
    "drain": ("u_tiles", "u_drain", "g_window", "g_side", "u_epilogue", "u_writer"),
}


def block_of(signal: str) -> str:
    """The block that holds a signal, from its hierarchical name."""
    inside = signal.removeprefix("u_shell.").removeprefix("u_core.")
    return next(
        (block for block, starts in _BLOCKS.items() if inside.startswith(starts)), "control"
    )


class Netlist:
    def __init__(self, path: Path, top: str) -> None:
        self.path = path
        self.top = top
        self.cells: dict[str, Cell] = json.loads(path.read_bytes())["modules"][top]["cells"]
        for cell in self.cells.values():
            if cell["type"].startswith("gg_dsp$"):  # each instance is a black box of its own
                cell["type"] = "gg_dsp"

    @property
    def pes(self) -> list[Cell]:
        return [cell for cell in self.cells.values() if cell["type"] == PE_MODULE]

    @property
    def resources(self) -> Resources:
        return _add_up(Counter(cell["type"] for cell in self.cells.values()))

    def by_signal(self) -> dict[str, Resources]:
        """The resources behind each register and RAM."""
        groups: defaultdict[str, Counter[str]] = defaultdict(Counter)
        for name, cell in self.cells.items():
            groups[self.signals.get(name, "")][cell["type"]] += 1
        return {signal: _add_up(types) for signal, types in groups.items()}

    @cached_property
    def drivers(self) -> dict[int, str]:
        """For each wire, the name of the cell that drives it."""
        return {bit: name for name, cell in self.cells.items() for bit in bits_of(cell, "output")}

    @cached_property
    def signals(self) -> dict[str, str]:
        """For each cell, the hierarchical name of the source signal that it serves.

        Registers and RAMs have names. Logic takes that of the nearest one it feeds.
        """
        drivers = self.drivers
        named = (name for name in self.cells if not name.startswith("$"))
        signals = {name: _SUFFIX.sub("", name) for name in named}
        queue = deque(signals)
        while queue:
            name = queue.popleft()
            for bit in bits_of(self.cells[name], "input"):
                if bit in drivers and drivers[bit] not in signals:
                    signals[drivers[bit]] = signals[name]
                    queue.append(drivers[bit])
        return signals


def bits_of(cell: Cell, direction: str) -> Iterator[int]:
    for port, bits in cell["connections"].items():
        if cell["port_directions"][port] == direction:
            yield from (bit for bit in bits if isinstance(bit, int))


def _add_up(types: Counter[str]) -> Resources:
    """Carry chains and wide multiplexers lie beside the LUTs, and count as nothing."""
    return total(_USES[kind] * count for kind, count in types.items() if kind in _USES)
