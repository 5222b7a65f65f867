"""Speed and memory of the C++ simulation, on float32 with 32 PEs of 8 lanes.

Times are CPU seconds, children included, so that a busy machine disturbs them less.
"""

import os
import resource
import tempfile
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from unittest import mock

from gemmgen.base import cache, process, toolchain
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.sim import hls
from gemmgen.sim.cases.case import random_case

SPEC = Spec(dtype="float32", pes=32, lanes=8, tile_n=256, tile_m=256)
SIZE = 512
#: gemm_hls's C++ simulation of the same problem on two cores. Not measured by this script.
PEER_SECONDS = 98
#: The 48 products of all-MiniLM-L6-v2 on 128 tokens, 1.4 G multiply-accumulates.
MINILM = [
    Problem(128, 384, 384, count=24),
    Problem(128, 32, 128, "NT", batch=12, count=6),
    Problem(128, 128, 32, batch=12, count=6),
    Problem(128, 384, 1536, count=6),
    Problem(128, 1536, 384, count=6),
]
ENCODER = Spec(dtype="int8", pes=8, lanes=8, tile_n=64, tile_m=64, layouts="NN,NT")


def _cpu_seconds(action, repeats=1):
    def now():
        used = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(usage.ru_utime + usage.ru_stime for usage in used)

    times = []
    for _ in range(repeats):
        start = now()
        action()
        times.append(now() - start)
    return min(times)


def _naive_seconds(folder):
    program = folder / "naive_gemm"
    source = Path(__file__).with_name("naive_gemm.cpp")
    process.run([*toolchain.compiler().command, "-O2", source, "-o", program])
    return _cpu_seconds(lambda: process.run([program, str(SIZE)]), repeats=3)


def _run_seconds(case, mode):
    outcomes = []
    seconds = _cpu_seconds(lambda: outcomes.extend(hls.run_hls(SPEC, [case.call], mode=mode)), 3)
    case.verify(outcomes[0])
    return seconds


def _inference_seconds(spec):
    """One session takes every call, as a model's run does. The build is not counted."""
    cases = [random_case(spec, replace(problem, count=1)) for problem in MINILM]
    calls = [case for case, p in zip(cases, MINILM, strict=True) for _ in range(p.count)]
    hls.build(spec)
    outcomes = []
    seconds = _cpu_seconds(lambda: outcomes.extend(hls.run_hls(spec, [c.call for c in calls])))
    for case, outcome in zip(calls, outcomes, strict=True):
        case.verify(outcome)
    return seconds


def _peak_megabytes(size):
    """The simulator's peak resident memory, read from /proc whenever it reports progress."""
    case = random_case(SPEC, Problem(size, size, size), seed=0)
    program, peaks = hls.build(SPEC), []

    def sample(*_):
        for pid in Path(f"/proc/self/task/{os.getpid()}/children").read_text().split():
            with suppress(OSError, StopIteration):
                if Path(f"/proc/{pid}/exe").readlink() == program:
                    status = Path(f"/proc/{pid}/status").read_text().splitlines()
                    peaks.append(next(int(x.split()[1]) for x in status if x.startswith("VmHWM")))

    case.verify(hls.run_hls(SPEC, [case.call], progress=sample)[0])
    return max(peaks) / 1024


def _row(name, ours, unit, limit=None, peer=None):
    limit = limit and round(limit, 2)
    return {"name": name, "ours": round(ours, 2), "limit": limit, "peer": peer, "unit": unit}


def measure():
    """Rows of name, ours, limit, peer and unit. A limit or peer that does not exist is None."""
    toolchain.compiler()
    with tempfile.TemporaryDirectory() as folder:
        naive = _naive_seconds(Path(folder))
        with mock.patch.object(cache, "entry", partial(_uncached, Path(folder))):
            build_32 = _cpu_seconds(lambda: hls.build(SPEC))
            build_256 = _cpu_seconds(lambda: hls.build(SPEC.replace(pes=256)))
    case = random_case(SPEC, Problem(SIZE, SIZE, SIZE), seed=0)
    hls.build(SPEC)
    fast = _run_seconds(case, "fast")
    return [
        _row("naive triple loop, 512^3", naive, "s"),
        _row("C++ simulation, 512^3", fast, "s", 4 * naive, PEER_SECONDS),
        _row("C++ at declared depths, 512^3", _run_seconds(case, "bounded"), "s", 20 * fast),
        _row("C++ session, MiniLM in int8 on 8 x 8", _inference_seconds(ENCODER), "s", 15),
        _row("C++ build, 32 PEs", build_32, "s"),
        _row("C++ build, 256 PEs", build_256, "s", 3 * build_32),
        _row("C++ simulator's memory, 1024^3", _peak_megabytes(1024), "MB", 1024),
        _row("C++ simulator's memory, 2208^3", _peak_megabytes(2208), "MB"),
    ]


def _uncached(parent, _kind, _key, build, **_):
    folder = Path(tempfile.mkdtemp(dir=parent))
    build(folder)
    return folder


if __name__ == "__main__":
    for row in measure():
        print(row)
