"""Runs the RTL under cocotb and Verilator."""

import os
import tempfile
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from gemmgen.base import process, toolchain
from gemmgen.base.progress import Progress
from gemmgen.design.spec import Spec
from gemmgen.inputs import PathLike
from gemmgen.sim.foreign import ForeignKernel
from gemmgen.sim.rtl import bench_build, simulator
from gemmgen.sim.rtl.bench_build import Patch
from gemmgen.sim.rtl.memory import memory_model
from gemmgen.sim.rtl.session import RtlSession, waves_format
from gemmgen.sim.rtl.simulator import RESULTS_FILE, Setup, broken_off


def open_session(
    spec: Spec,
    *,
    memory: str = "ideal",
    seed: int = 0,
    units: int | None = None,
    waves: PathLike | None = None,
    foreign: ForeignKernel | None = None,
    patch: Patch | None = None,
    optimize: bool = True,
    progress: Progress | None = None,
) -> RtlSession:
    """Builds the design and starts its units, which then wait for calls. Checks no rules.

    An idle unit slows the simulator too, so `units` may name fewer than the design has. `waves`
    names a .vcd or .fst file, which is written when the session closes. A `foreign` kernel, from
    `find_kernel`, runs in place of ours. Without `optimize` the build is quicker, the run slower.
    """
    model, kind = memory_model(spec, memory, seed), waves_format(waves)

    def build() -> tuple[Path, Setup]:
        options = {"waves": kind, "patch": patch, "foreign": foreign, "optimize": optimize}
        program, count = _build(spec, progress, **options), min(units or spec.units, spec.units)
        return program, Setup(spec, model, bench_build.memory_library(), None, count, foreign)

    return RtlSession(build, waves)


def run_cocotb(
    spec: Spec,
    module: PathLike,
    *,
    payload: Any = None,
    bare: bool = False,
    memory: str = "ideal",
    seed: int = 0,
    patch: Patch | None = None,
    optimize: bool = False,
    timeout: float | None = 600,
) -> dict[str, str | None]:
    """Runs a Python file of cocotb tests. Returns, by test name, its failure or None.

    The tests get `gg_bench` to wrap in a `gemmgen.sim.rtl.bench.Bench`, or with `bare` the kernel's
    own top and nothing but a running `ap_clk`. `gemmgen.sim.session.load()` gives them `payload`.
    """
    path = Path(module).absolute()
    model = memory_model(spec, memory, seed)
    program = _build(spec, None, bare=bare, patch=patch, optimize=optimize)
    env = {
        "COCOTB_TEST_MODULES": path.stem,
        "COCOTB_TOPLEVEL": spec.name if bare else bench_build.BENCH_TOP,
        "PYTHONPATH": os.pathsep.join([str(path.parent), simulator.python_path()]),
    }
    with tempfile.TemporaryDirectory(prefix="gemmgen-") as name:
        folder = Path(name)
        setup = Setup(spec, model, bench_build.memory_library(), payload)
        command, defaults = simulator.prepare(program, setup, folder)
        finished = process.run(
            command, cwd=folder, env=defaults | env, timeout=timeout, check=False
        )
        if finished.returncode != 0 or not (folder / RESULTS_FILE).exists():
            raise broken_off(f"the simulation of {path.name}", finished)
        tests = ElementTree.parse(folder / RESULTS_FILE).iter("testcase")
    return {test.attrib["name"]: _failure(test) for test in tests}


def _failure(test: ElementTree.Element) -> str | None:
    faults = [*test.iter("failure"), *test.iter("error")]
    return "\n".join(ElementTree.tostring(fault, "unicode") for fault in faults) or None


def _build(spec: Spec, progress: Progress | None, **options: Any) -> Path:
    toolchain.libpython()  # better missed now than after the build
    return bench_build.build(spec, progress=progress, **options)
