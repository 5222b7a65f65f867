"""Keeps the import paths of earlier releases working, such as `gemmgen.sim.bench`."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

#: Where each module is now. Both names are relative to `gemmgen`.
MOVED = {
    "boards": "design.devices",
    "buffers": "design.buffers",
    "datapath": "design.datapath",
    "errors": "base.errors",
    "formats": "design.formats",
    "gemm_hls": "inputs.gemm_hls",
    "hls": "emit.hls",
    "hls.sizing": "design.hls_sizing",
    "hls.spelling": "emit.hls.spelling",
    "hls.testbench": "emit.hls.testbench",
    "host": "emit.host",
    "identifiers": "design.identifiers",
    "inputs.text": "base.text",
    "inputs.yamlfile": "base.yamlfile",
    "intmath": "base.intmath",
    "jinja": "base.jinja",
    "keys": "design.keys",
    "limits": "base.limits",
    "model": "timing",
    "model.bounds": "timing.bounds",
    "model.memory": "timing.memory",
    "model.prediction": "timing.prediction",
    "model.sizes": "timing.sizes",
    "model.timeline": "timing.timeline",
    "model.timeline.contention": "timing.timeline.contention",
    "model.timeline.drain": "timing.timeline.drain",
    "model.timeline.tiles": "timing.timeline.tiles",
    "model.timeline.traffic": "timing.timeline.traffic",
    "operators": "design.operators",
    "output": "base.files",
    "page": "commands.report",
    "progress": "base.progress",
    "project": "commands.generate",
    "quantize": "commands.requantization",
    "registers": "design.registers",
    "resources.count": "design.resource_count",
    "rtl": "emit.rtl",
    "search.point": "commands.explore.point",
    "search.scout": "search.coarse",
    "search.sweep": "commands.explore.sweep",
    "sim.arithmetic": "sim.reference.arithmetic",
    "sim.bench": "sim.rtl.bench",
    "sim.bench_build": "sim.rtl.bench_build",
    "sim.bench_calls": "sim.rtl.server",
    "sim.budget": "commands.simulate.budget",
    "sim.cache": "base.cache",
    "sim.call": "sim.cases.call",
    "sim.case": "sim.cases.case",
    "sim.diagnose": "commands.doctor",
    "sim.draws": "sim.cases.draws",
    "sim.epilogue": "sim.reference.epilogue",
    "sim.footprint": "sim.cases.footprint",
    "sim.image": "sim.cases.image",
    "sim.memory": "sim.rtl.memory",
    "sim.process": "base.process",
    "sim.request": "commands.simulate.request",
    "sim.result": "commands.simulate.result",
    "sim.run": "commands.simulate",
    "sim.saving": "commands.simulate.saving",
    "sim.stimulus": "sim.cases.stimulus",
    "sim.streams": "sim.cases.streams",
    "sim.toolchain": "base.toolchain",
    "sim.values": "commands.simulate.fitting",
    "sim.verilate": "sim.rtl.verilate",
    "spec": "design.spec",
    "starter": "commands.init",
    "tables": "base.tables",
    "tree": "base.tree",
    "units": "base.units",
    "values": "base.values",
    "work": "design.problem",
}


class _Importer:
    """Finds a module under its old name, and yields the very module that has the new one."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, old = name.partition(".")
        return ModuleSpec(name, self) if package == "gemmgen" and old in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        new = MOVED[module.__name__.removeprefix("gemmgen.")]
        sys.modules[module.__name__] = import_module(f"gemmgen.{new}")


def install() -> None:
    sys.meta_path.insert(0, _Importer())
