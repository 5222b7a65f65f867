"""Takes the system through Yosys, nextpnr and ecppack, for the ULX3S with an ECP5-85F."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gemmgen.base import cache
from gemmgen.base.jinja import render
from gemmgen.base.progress import Progress
from gemmgen.synthesis.tools import ECPPACK, NEXTPNR, YOSYS
from gemmgen.synthesis.yosys import run_script

_PLACE = (
    *("--85k", "--package", "CABGA381", "--speed", "6", "--seed", "1", "--timing-allow-fail"),
    *("--json", "soc.json", "--lpf", "soc.lpf", "--textcfg", "soc.config"),
    *("--report", "report.json"),
)
_MILESTONES = ("Device utilisation", "Running simulated annealing", "Routing..", "Routing complete")
_CELLS = {"lut": "TRELLIS_COMB", "ff": "TRELLIS_FF", "dsp": "MULT18X18D", "bram": "DP16KD"}


@dataclass(frozen=True)
class Bitstream:
    data: bytes
    #: Of the slowest clock, after routing.
    fmax_mhz: float
    resources: dict[str, int]


def build(name: str, gateware: Mapping[str, str], progress: Progress | None) -> Bitstream:
    """`name` is the kernel's top module."""
    script = render("soc/synthesize.ys.j2", name=name, sources=gateware["files.f"].split())

    def run_tools(folder: Path) -> None:
        cache.write_files(folder, gateware)
        run_script(script, folder, "Yosys: the whole system", progress)
        NEXTPNR.run(_PLACE, folder, "nextpnr: placing and routing", _MILESTONES, progress)
        ECPPACK.run(
            ["--compress", "soc.config", "--bit", "soc.bit"], folder, "ecppack", (), progress
        )

    key = [YOSYS.version, NEXTPNR.version, script, _PLACE, gateware]
    folder = cache.entry("bitstream", key, run_tools, progress=progress)
    report = json.loads((folder / "report.json").read_bytes())
    return Bitstream(
        (folder / "soc.bit").read_bytes(),
        round(min(clock["achieved"] for clock in report["fmax"].values()), 1),
        {kind: report["utilization"][cell]["used"] for kind, cell in _CELLS.items()},
    )
