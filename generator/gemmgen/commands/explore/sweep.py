"""Simulating many designs in the RTL: in parallel, resumably, and each failing on its own."""

from __future__ import annotations

import json
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from hashlib import sha256
from importlib import import_module, resources
from pathlib import Path
from typing import Any

from gemmgen.base import cache, process, toolchain
from gemmgen.base.errors import GemmgenError, ToolError
from gemmgen.base.progress import Progress
from gemmgen.commands.explore.point import Point, measure
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.emit import rtl
from gemmgen.search.result import Measurement
from gemmgen.timing.prediction import problem_dict

_STAGE = "simulating designs"
_CONNECT_SECONDS = 10

Submit = Callable[[Point], Future[int]]


def sweep(
    specs: Sequence[Spec],
    work: Sequence[Problem],
    memory: str,
    *,
    jobs: int = 1,
    executor: Executor | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> list[Measurement]:
    """Each design's cycles for the work. A success is kept in the cache as soon as it arrives."""
    report = progress or (lambda *_: None)
    calls = [problem_dict(problem) for problem in work]
    points: list[Point] = [{"spec": s.given, "workload": calls, "memory": memory} for s in specs]
    sources = _simulator_sources()
    keys = [
        [point, rtl.files(spec), spec.board and spec.board.to_dict(), sources]
        for point, spec in zip(points, specs, strict=True)
    ]
    results = {
        index: Measurement(int((folder / "cycles").read_text()))
        for index, key in enumerate(keys)
        if (folder := cache.lookup("sweep", key))
    }
    if results:
        report(f"{len(results)} of {len(points)} designs were simulated before", 0, 0)
    if todo := [index for index in range(len(points)) if index not in results]:
        with _runner(jobs, executor, scheduler, progress) as submit:
            futures = {submit(points[index]): index for index in todo}
            try:
                report(_STAGE, len(results), len(points))
                for future in as_completed(futures):
                    results[futures[future]] = _collect(future, keys[futures[future]])
                    report(_STAGE, len(results), len(points))
            finally:
                for future in futures:
                    future.cancel()
    return [results[index] for index in range(len(points))]


def _collect(future: Future[int], key: object) -> Measurement:
    try:
        cycles = future.result()
    except GemmgenError as failure:
        return Measurement(error=str(failure))
    except Exception as failure:  # whatever became of one point or its worker, the others count
        return Measurement(error=f"{type(failure).__name__}: {failure}")

    def save(folder: Path) -> None:
        (folder / "cycles").write_text(str(cycles))

    cache.entry("sweep", key, save)
    return Measurement(cycles)


@contextmanager
def _runner(
    jobs: int, executor: Executor | None, scheduler: str | None, progress: Progress | None
) -> Iterator[Submit]:
    if executor is not None:
        yield lambda point: executor.submit(measure, point)
    elif scheduler is not None:
        with _dask_client(scheduler) as client, client.get_executor(pure=False) as remote:
            yield lambda point: remote.submit(measure, point)
    else:
        # Found, or fetched, once and here, where a question can reach the user.
        toolchain.verilator(progress=progress)
        with (
            tempfile.TemporaryDirectory(prefix="gemmgen-", ignore_cleanup_errors=True) as scratch,
            ThreadPoolExecutor(jobs) as threads,
            process.Group() as group,
        ):
            yield lambda point: threads.submit(_measure_in_child, group, scratch, point)


def _dask_client(address: str) -> Any:
    try:
        connect = import_module("distributed").Client
    except ImportError:
        raise ToolError(
            'a scheduler needs Dask: run pip install ".[dask]" in gemmgen\'s folder'
        ) from None
    try:
        return connect(address, timeout=_CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as cause:
        raise ToolError(f"cannot reach a Dask scheduler at {address!r}: {cause}") from None


def _measure_in_child(group: process.Group, scratch: str, point: Point) -> int:
    """Each point has a process. In a shared pool, one that died would take the others with it."""
    file = Path(tempfile.mkdtemp(dir=scratch), "point.json")
    file.write_text(json.dumps(point))
    command = [sys.executable, "-P", "-m", "gemmgen.commands.explore.point", str(file)]
    finished = group.run(command, env={"TMPDIR": str(file.parent)})
    if finished.returncode:
        raise ToolError(finished.output.strip()[-2000:] or f"it {finished.ending}")
    return int(file.with_name("cycles").read_text())


def _simulator_sources() -> dict[str, str]:
    """Cycles also depend on the bench and the memory models, so a kept result names them."""
    root = Path(str(resources.files("gemmgen.sim")))
    paths = (path for path in root.rglob("*") if path.is_file() and path.suffix != ".pyc")
    return {str(path.relative_to(root)): sha256(path.read_bytes()).hexdigest() for path in paths}
