"""Speed and memory of the RTL simulation, on 32 PEs of 8 lanes.

Times are CPU seconds, children included, so that a busy machine disturbs them less.
"""

import os
import resource
import secrets
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import numpy as np
from hls_speed import SIZE, SPEC, _cpu_seconds, _row

from gemmgen.base import process
from gemmgen.design.problem import Problem
from gemmgen.sim.cases.call import Outcome
from gemmgen.sim.cases.case import random_case
from gemmgen.sim.rtl import bench_build, run_rtl, verilate
from gemmgen_runtime.registers import ARGUMENTS, CONTROL

INT8 = SPEC.replace(dtype="int8")


def _cube(spec, size):
    return random_case(spec, Problem(size, size, size))


def _cocotb_seconds(case):
    bench_build.build(case.spec)
    outcomes = []
    seconds = _cpu_seconds(lambda: outcomes.extend(run_rtl(case.spec, [case.call])))
    case.verify(outcomes[0])
    return seconds


def _bare_seconds(case):
    """The same RTL, verilated whole with shared PE code, under bare_harness.cpp."""
    harness = Path(__file__).with_name("bare_harness.cpp")
    sources = {**bench_build.kernel_sources(case.spec), harness.name: harness.read_text()}
    program = verilate.executable(sources, case.spec.name, options=bench_build.KERNEL_OPTIONS)
    writes = [(ARGUMENTS[name].offset, value) for name, value in case.call.arguments.items()]
    writes += [(CONTROL[name].offset, 1) for name in ("gie", "ier", "ctrl")]
    with tempfile.NamedTemporaryFile() as memory:
        for buffer in case.call.buffers.values():
            os.pwrite(memory.fileno(), buffer.data, buffer.address)
        command = [program, memory.name, *(str(number) for write in writes for number in write)]
        seconds = _cpu_seconds(lambda: process.run(command))
        c = case.call.buffers["c"]
        case.verify(Outcome(np.fromfile(memory.name, np.uint8, c.data.size, offset=c.address)))
    return seconds


def _build_seconds(spec):
    """A design that neither cache has seen, with the shared runtime already built."""

    def unseen(files):
        return {**files, "gg_pe.sv": f"{files['gg_pe.sv']}// {secrets.token_hex()}\n"}

    with mock.patch.dict(os.environ, CCACHE_DISABLE="1"):
        return _cpu_seconds(lambda: bench_build.build(spec, patch=unseen))


def _run_and_weigh(spec, size):
    _cocotb_seconds(_cube(spec, size))
    used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_maxrss for usage in used) / 1024


def _peak_megabytes(spec, size):
    """The peaks of a fresh Python process and of its simulator, added."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(_run_and_weigh, spec, size).result()


def measure():
    """Yields rows of name, ours, limit, peer and unit. The rates' limits are lower bounds."""
    case = _cube(SPEC, SIZE)
    bare, cocotb = _bare_seconds(case), _cocotb_seconds(case)
    yield _row("bare Verilator harness, float32, 512^3", bare, "s")
    yield _row("cocotb run, float32, 512^3", cocotb, "s", 2 * bare)
    yield _row("rate, float32 (at least)", SIZE**3 / cocotb / 1e6, "M MAC/s", 5)
    int8 = _cocotb_seconds(_cube(INT8, SIZE))
    yield _row("rate, int8 (at least)", SIZE**3 / int8 / 1e6, "M MAC/s", 25)
    yield _row("a cached design, start to end of 1^3", _cocotb_seconds(_cube(SPEC, 1)), "s", 2)
    build_32 = _build_seconds(SPEC)
    yield _row("RTL build, float32, 32 PEs", build_32, "s")
    build_256 = _build_seconds(SPEC.replace(pes=256))
    yield _row("RTL build, float32, 256 PEs", build_256, "s", 3 * build_32)
    yield _row("RTL run's memory, float32, 1024^3", _peak_megabytes(SPEC, 1024), "MB", 1024)
    yield _row("RTL run's memory, int8, 2208^3", _peak_megabytes(INT8, 2208), "MB")


if __name__ == "__main__":
    for row in measure():
        print(row, flush=True)
