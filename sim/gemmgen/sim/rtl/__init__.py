"""Runs the RTL under cocotb and Verilator."""

import os
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from gemmgen.base import process, toolchain
from gemmgen.base.errors import InputError
from gemmgen.base.files import expand, replacing
from gemmgen.base.progress import Progress
from gemmgen.design.spec import Spec
from gemmgen.inputs import PathLike
from gemmgen.sim.cases.call import Call, Outcome
from gemmgen.sim.cases.footprint import compute_cycles
from gemmgen.sim.foreign import ForeignKernel
from gemmgen.sim.rtl import bench_build, simulator
from gemmgen.sim.rtl.bench_build import Patch
from gemmgen.sim.rtl.memory import memory_model
from gemmgen.sim.rtl.session import RtlSession
from gemmgen.sim.rtl.simulator import RESULTS_FILE, Setup, Simulator, broken_off


def open_session(
    spec: Spec,
    *,
    memory: str = "ideal",
    seed: int = 0,
    patch: Patch | None = None,
    optimize: bool = True,
    progress: Progress | None = None,
) -> RtlSession:
    """Builds the design and starts all its units, which then wait for calls. Checks no rules."""
    model = memory_model(spec, memory, seed)
    program = _build(spec, progress, patch=patch, optimize=optimize)
    return RtlSession(program, Setup(spec, model, bench_build.memory_library(), units=spec.units))


def run_rtl(spec: Spec, calls: Sequence[Call], **options: Any) -> list[Outcome]:
    """Makes the calls one after the other on one unit. The options are those of `run_rounds`."""
    return [outcomes[0] for outcomes in run_rounds(spec, [{0: call} for call in calls], **options)]


def run_rounds(
    spec: Spec,
    rounds: Sequence[Mapping[int, Call]],
    *,
    memory: str = "ideal",
    seed: int = 0,
    waves: PathLike | None = None,
    trace: bool = False,
    patch: Patch | None = None,
    foreign: ForeignKernel | None = None,
    optimize: bool = True,
    progress: Progress | None = None,
) -> list[dict[int, Outcome]]:
    """Starts each round's calls together, each on the unit that is its key, and waits for them.

    A unit sees only its own call's buffers, and is reset only after a call that failed. Checks no
    rules. `waves` names a .vcd or .fst file. Without `optimize` the build is quicker and the run
    slower. A `foreign` kernel, from `find_kernel`, runs in place of ours.
    """
    model = memory_model(spec, memory, seed)
    units = 1 + max((unit for calls in rounds for unit in calls), default=0)
    if units > spec.units:
        raise InputError(f"a call is for unit {units - 1}, but units is {spec.units}")
    work = [sum(compute_cycles(spec, call) for call in calls.values()) for calls in rounds]
    total, before, results = sum(work), 0, []

    def report(computed: int) -> None:
        if progress and total:
            progress("simulating the RTL", min(before + computed, total), total)

    with _scratch() as folder, _waves_file(waves, folder) as kind:
        program = _build(
            spec, progress, waves=kind, patch=patch, foreign=foreign, optimize=optimize
        )
        setup = Setup(spec, model, bench_build.memory_library(), units=units, foreign=foreign)
        with closing(Simulator(program, setup, folder)) as running:
            if foreign:
                _require_bus(spec, foreign, running.ask("word_bits"))
            for calls, cycles in zip(rounds, work, strict=True):
                report(0)
                results.append(running.ask("run", dict(calls), trace, report=report))
                before += cycles
            running.finish()
    report(0)
    return results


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
    with _scratch() as folder:
        setup = Setup(spec, model, bench_build.memory_library(), payload)
        command, defaults = simulator.prepare(program, setup, folder)
        finished = process.run(
            command, cwd=folder, env=defaults | env, timeout=timeout, check=False
        )
        if finished.returncode != 0 or not (folder / RESULTS_FILE).exists():
            raise broken_off(f"the simulation of {path.name}", finished)
        tests = ElementTree.parse(folder / RESULTS_FILE).iter("testcase")
    return {test.attrib["name"]: _failure(test) for test in tests}


def _require_bus(spec: Spec, kernel: ForeignKernel, word_bits: Sequence[int]) -> None:
    for port, bits in zip(spec.interface.ports, word_bits, strict=True):
        if bits != 8 * spec.bus_bytes:
            raise InputError(
                f"bus_bytes is {spec.bus_bytes}, but {port.bundle} of the module {kernel.top} in "
                f"{kernel.folder} is {bits // 8} bytes wide; give the spec that it was made from"
            )


def _failure(test: ElementTree.Element) -> str | None:
    faults = [*test.iter("failure"), *test.iter("error")]
    return "\n".join(ElementTree.tostring(fault, "unicode") for fault in faults) or None


def _build(spec: Spec, progress: Progress | None, **options: Any) -> Path:
    toolchain.libpython()  # better missed now than after the build
    return bench_build.build(spec, progress=progress, **options)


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
