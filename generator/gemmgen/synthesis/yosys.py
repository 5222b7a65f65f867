"""Maps the RTL to a family's cells.

All PEs of a design are the same module with the same parameters. So the kernel is mapped with
the PEs left as black boxes, and one PE is mapped alone, whatever the length of the chain.
"""

from dataclasses import dataclass
from pathlib import Path

from gemmgen.base import cache
from gemmgen.base.jinja import render
from gemmgen.base.progress import Progress
from gemmgen.design.devices import Device
from gemmgen.design.spec import Spec
from gemmgen.emit import rtl
from gemmgen.synthesis.netlist import PE_MODULE, Netlist
from gemmgen.synthesis.tools import YOSYS

NETLIST = "netlist.json"
_MILESTONES = ("Executing SYNTH_", "Executing MEMORY_LIBMAP", "Executing ABC9", "Executing JSON")


@dataclass(frozen=True)
class Mapped:
    """The kernel without its PEs, and one PE."""

    shell: Netlist
    pe: Netlist


def map_design(spec: Spec, device: Device, progress: Progress | None) -> Mapped:
    shell = _map_module(spec, device, spec.name, "Yosys: feeders, drain and control", progress)
    return Mapped(shell, map_pe(spec, device, progress))


def map_pe(spec: Spec, device: Device, progress: Progress | None = None) -> Netlist:
    return _map_module(spec, device, PE_MODULE, "Yosys: one PE", progress)


def _map_module(
    spec: Spec, device: Device, top: str, stage: str, progress: Progress | None
) -> Netlist:
    files = rtl.files(spec)
    sources = {name: files[name] for name in files["files.f"].split()}
    script = render(
        "synth/map.ys.j2",
        name=spec.name,
        top=top,
        pe=PE_MODULE,
        sources=list(sources),
        family=device.family,
        uram=device.uram > 0,
        netlist=NETLIST,
    )

    def build(folder: Path) -> None:
        cache.write_files(folder, sources)
        run_script(script, folder, stage, progress)

    folder = cache.entry("yosys", [YOSYS.version, script, sources], build, progress=progress)
    return Netlist(folder / NETLIST, top)


def run_script(script: str, folder: Path, stage: str, progress: Progress | None) -> None:
    cache.write_files(folder, {"script.ys": script})
    YOSYS.run(["-s", "script.ys"], folder, stage, _MILESTONES, progress)
