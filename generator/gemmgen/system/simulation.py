"""Runs the system in Verilator, with LiteDRAM's controller on its model of the DRAM chip."""

import tempfile
from collections.abc import Mapping
from importlib import resources
from pathlib import Path

from gemmgen.base import process
from gemmgen.base.cache import write_files
from gemmgen.base.progress import Progress
from gemmgen.sim.rtl import verilate

#: LiteX's and the CPU's Verilog is not written for Verilator's lint.
_OPTIONS = ("-Wno-fatal", "-Wno-lint", "-Wno-style", "--no-timing", "-O3", "--x-assign", "fast")


def serial_output(gateware: Mapping[str, str], most_cycles: int, progress: Progress | None) -> str:
    """What the firmware prints. The build does not depend on the firmware."""
    sources = {name: gateware[name] for name in (*gateware["files.f"].split(), "cpu.v", "soc.v")}
    harness = resources.files("gemmgen.templates") / "soc/harness.cpp"
    sources["harness.cpp"] = harness.read_text(encoding="utf-8")
    program = verilate.executable(sources, "soc", options=_OPTIONS, progress=progress)
    if progress:
        progress("running the firmware", 0, 0)
    with tempfile.TemporaryDirectory(prefix="gemmgen-") as folder:
        write_files(Path(folder), {n: text for n, text in gateware.items() if n.endswith(".init")})
        return process.run([program, str(most_cycles)], cwd=Path(folder)).output
