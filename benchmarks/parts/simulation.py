"""CPU time and peak memory of `simulate`, beside plain C++ programs that do the same product."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from unittest import mock

import numpy as np
from measured import Cost, command_cost, cpu_seconds, process_cost
from results import Row, on_this_machine, require

from gemmgen import Problem, Spec
from gemmgen.base import cache, process, toolchain
from gemmgen.sim import hls
from gemmgen.sim.cases.call import Ending
from gemmgen.sim.cases.case import random_case
from gemmgen.sim.rtl import bench_build, verilate
from gemmgen_runtime.registers import CONTROL

conditions = on_this_machine

SOURCES = Path(__file__).parents[1]
KEYS = {"dtype": "float32", "pes": 32, "lanes": 8, "tile_n": 256, "tile_m": 256}
SIZE = 512
MANY_PES = 256


def simulate(backend: str, size: int, **keys: object) -> Cost:
    """A first, tiny problem keeps the build out of the figure."""
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in (KEYS | keys).items()]
    command = ("simulate", *flags, "--backend", backend, "--size")
    command_cost(*command, 1, 1, 1)
    return command_cost(*command, size, size, size)


def triple_loop(folder: Path) -> Cost:
    program = folder / "naive_gemm"
    process.run([*toolchain.compiler().command, "-O2", SOURCES / "naive_gemm.cpp", "-o", program])
    cost = process_cost(program, SIZE, repeats=3)
    index = np.arange(SIZE * SIZE).reshape(SIZE, SIZE)
    total = (index % 13 - 6).sum(axis=0) @ (index % 7 - 3).sum(axis=1)
    require(float(cost.output) == total, f"the triple loop sums to {cost.output}, not {total}")
    return cost


def bare_harness(spec: Spec, memory: Path) -> Cost:
    """The same RTL, verilated whole with shared PE code, under bare_harness.cpp."""
    case, harness = random_case(spec, Problem(SIZE, SIZE, SIZE)), SOURCES / "bare_harness.cpp"
    sources = {**bench_build.kernel_sources(spec), harness.name: harness.read_text()}
    program = verilate.executable(sources, spec.name, options=bench_build.KERNEL_OPTIONS)
    registers = spec.interface.arguments
    writes = [(registers[name].offset, value) for name, value in case.call.arguments.items()]
    writes += [(CONTROL[name].offset, 1) for name in ("gie", "ier", "ctrl")]
    with memory.open("wb") as file:
        for buffer in case.call.buffers.values():
            os.pwrite(file.fileno(), buffer.data, buffer.address)
    cost = process_cost(program, memory, *(number for write in writes for number in write))
    c = case.call.buffers["c"]
    verdict = case.judge(Ending(c=np.fromfile(memory, np.uint8, c.data.size, offset=c.address)))
    require(verdict.ok, verdict.message)
    return cost


def build_hls(spec: Spec, folder: Path) -> None:
    def uncached(_kind, _key, build, **_):
        build(entry := Path(tempfile.mkdtemp(dir=folder)))
        return entry

    with mock.patch.object(cache, "entry", uncached):
        hls.build(spec)


def build_rtl(spec: Spec) -> None:
    """A design that no cache has seen, with the code that all designs share already built."""

    def unseen(files):
        (pe,) = (name for name in files if name.endswith("gg_pe.sv"))
        return {**files, pe: f"{files[pe]}// {secrets.token_hex()}\n"}

    bench_build.build(spec, patch=unseen)


def measure() -> Iterator[Row]:
    spec = Spec(**KEYS)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield {"what": "a triple loop at `-O2`", "seconds": triple_loop(folder).seconds}
        yield simulate("hls", SIZE).row("`--backend hls`")
        yield bare_harness(spec, folder / "memory").row("the RTL with no bench")
        yield simulate("rtl", SIZE).row("`--backend rtl`")
        yield simulate("rtl", 2 * SIZE, dtype="int8").row(f"the same, int8, {2 * SIZE}³")
        for output, build in (("C++", partial(build_hls, folder=folder)), ("RTL", build_rtl)):
            for pes in (spec.pes, MANY_PES):
                with mock.patch.dict(os.environ, CCACHE_DISABLE="1"):
                    seconds = cpu_seconds(partial(build, spec.replace(pes=pes)))
                yield {"what": f"{output} build, {pes} PEs", "seconds": seconds}
