"""Runs the RTL under cocotb and Verilator."""

import os
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from cocotb_tools import config as cocotb_config

from gemmgen.base import process, toolchain
from gemmgen.base.errors import InputError, ToolError
from gemmgen.base.files import expand, replacing
from gemmgen.base.progress import Progress
from gemmgen.design.spec import Spec
from gemmgen.inputs import PathLike
from gemmgen.sim.cases.call import Call, Outcome
from gemmgen.sim.cases.footprint import compute_cycles
from gemmgen.sim.rtl import bench_build
from gemmgen.sim.rtl.bench_build import Patch
from gemmgen.sim.rtl.memory import memory_model
from gemmgen.sim.rtl.session import OUTCOMES_FILE, PROGRESS_PREFIX, SESSION_FILE, Session


def run_rtl(
    spec: Spec,
    calls: Sequence[Call],
    *,
    memory: str = "ideal",
    seed: int = 0,
    waves: PathLike | None = None,
    trace: bool = False,
    patch: Patch | None = None,
    optimize: bool = True,
    progress: Progress | None = None,
) -> list[Outcome]:
    """Makes the calls one after the other, with a reset only after one that failed.

    Checks no rules. `waves` names a .vcd or .fst file. Without `optimize` the build is quicker and
    the run slower.
    """
    model = memory_model(spec, memory, seed)
    total = sum(compute_cycles(spec, call) for call in calls)

    def report(done: int) -> None:
        if progress and total:
            progress("simulating the RTL", min(done, total), total)

    def on_line(line: str) -> None:
        if line.startswith(PROGRESS_PREFIX):
            report(int(line.removeprefix(PROGRESS_PREFIX)))

    with _scratch() as folder, _waves_file(waves, folder) as kind:
        simulator = _build(spec, progress, waves=kind, patch=patch, optimize=optimize)
        session = Session(spec, model, bench_build.memory_library(), (list(calls), trace))
        env = {"COCOTB_TEST_MODULES": "gemmgen.sim.rtl.bench_calls", "COCOTB_LOG_LEVEL": "WARNING"}
        finished = _simulate(simulator, session, folder, env, on_line)
        if finished.returncode != 0 or not (folder / OUTCOMES_FILE).exists():
            raise ToolError(f"the RTL simulation broke off: {finished.error()}")
        outcomes: list[Outcome] = pickle.loads((folder / OUTCOMES_FILE).read_bytes())
    report(total)
    return outcomes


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

    The tests get `gg_bench` to wrap in a `gemmgen.sim.bench.Bench`, or with `bare` the kernel's own
    top and nothing but a running `ap_clk`. They find `payload` in `session.load()`.
    """
    path = Path(module).absolute()
    model = memory_model(spec, memory, seed)
    simulator = _build(spec, None, bare=bare, patch=patch, optimize=optimize)
    env = {
        "COCOTB_TEST_MODULES": path.stem,
        "COCOTB_TOPLEVEL": spec.name if bare else bench_build.BENCH_TOP,
        "PYTHONPATH": os.pathsep.join([str(path.parent), _python_path()]),
    }
    with _scratch() as folder:
        session = Session(spec, model, bench_build.memory_library(), payload)
        finished = _simulate(simulator, session, folder, env, timeout=timeout)
        if finished.returncode != 0 or not (folder / "results.xml").exists():
            raise ToolError(f"the tests in {path.name} broke off: {finished.error()}")
        tests = ElementTree.parse(folder / "results.xml").iter("testcase")
    return {test.attrib["name"]: _failure(test) for test in tests}


def _failure(test: ElementTree.Element) -> str | None:
    faults = [*test.iter("failure"), *test.iter("error")]
    return "\n".join(ElementTree.tostring(fault, "unicode") for fault in faults) or None


def _build(spec: Spec, progress: Progress | None, **options: Any) -> Path:
    toolchain.libpython()  # better missed now than after the build
    return bench_build.build(spec, progress=progress, **options)


def _python_path() -> str:
    return os.pathsep.join(os.path.abspath(entry) for entry in sys.path)


def _simulate(
    simulator: Path,
    session: Session,
    folder: Path,
    env: dict[str, str],
    on_line: Callable[[str], None] | None = None,
    timeout: float | None = None,
) -> process.Finished:
    with (folder / SESSION_FILE).open("wb") as file:
        pickle.dump(session, file)
    model = session.model
    arguments = []
    if model.name == "hostile":  # every register and RAM starts at random
        arguments = ["+verilator+rand+reset+2", f"+verilator+seed+{model.seed % (2**31 - 1) + 1}"]
    defaults = {
        "GPI_USERS": f"{toolchain.libpython()};{cocotb_config.pygpi_entry_point()}",
        "GPI_LOG_LEVEL": "ERROR",
        "PYGPI_PYTHON_BIN": sys.executable,
        "PYTHONPATH": _python_path(),
        "OPENBLAS_NUM_THREADS": "1",
        "COCOTB_TOPLEVEL": bench_build.BENCH_TOP,
        "COCOTB_RESULTS_FILE": "results.xml",
        "COCOTB_RANDOM_SEED": str(model.seed),
        "COCOTB_REWRITE_ASSERTION_FILES": "*_cocotb.py",
        "COCOTB_TEST_FILTER": "",
        "COCOTB_TRUST_INERTIAL_WRITES": "1",
    }
    return process.run(
        [simulator, *arguments],
        cwd=folder,
        env={**defaults, **env},
        on_line=on_line,
        timeout=timeout,
        check=False,
    )


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="gemmgen-") as name:
        yield Path(name)


@contextmanager
def _waves_file(path: PathLike | None, folder: Path) -> Iterator[str | None]:
    """Yields the format. The simulator's file replaces `path` only once it is whole."""
    if path is None:
        yield None
        return
    target = expand(path).resolve()
    kind = target.suffix.lower().removeprefix(".")
    if kind not in ("vcd", "fst") or (target.exists() and not target.is_file()):
        raise InputError(f"waves is {path}; name a file that ends in .vcd or .fst")
    with replacing(path) as draft:
        (folder / f"waves.{kind}").symlink_to(draft)
        yield kind
