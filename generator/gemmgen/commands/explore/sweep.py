"""Simulating many designs in the RTL: in parallel, resumably, and each failing on its own."""

from __future__ import annotations

import json
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from dataclasses import asdict
from importlib import import_module
from pathlib import Path
from typing import Any

from gemmgen.base import cache, toolchain
from gemmgen.base.errors import GemmgenError, ToolError
from gemmgen.base.progress import Progress
from gemmgen.commands.explore.point import Point, measure
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.emit import rtl
from gemmgen.search.result import Measurement

_STAGE = "simulating designs"
_CONNECT_SECONDS = 10
_STOP_SECONDS = 5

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
    calls = [asdict(problem) for problem in work]
    points: list[Point] = [{"spec": s.given, "workload": calls, "memory": memory} for s in specs]
    keys = [
        [point, rtl.files(spec), spec.board and spec.board.to_dict()]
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
        children = _Children()
        with ThreadPoolExecutor(jobs) as threads:
            try:
                yield lambda point: threads.submit(children.measure, point)
            finally:
                children.stop()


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


class _Children:
    """A process for each point. In a shared pool, one that died would take the others with it."""

    def __init__(self) -> None:
        self._started: list[subprocess.Popen[str]] = []
        self._lock = threading.Lock()
        self._stopped = False

    def measure(self, point: Point) -> int:
        with self._lock:
            if self._stopped:
                raise ToolError("the sweep was stopped")
            child = subprocess.Popen(
                [
                    sys.executable,
                    "-P",
                    "-c",
                    "from gemmgen.commands.explore.point import main; main()",
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                text=True,
            )
            self._started.append(child)
        out, errors = child.communicate(json.dumps(point))
        if child.returncode:
            raise ToolError(errors.strip()[-2000:] or f"it ended with status {child.returncode}")
        return int(out)

    def stop(self) -> None:
        """Interrupts them, as Ctrl-C would, so that each ends its own simulator."""
        with self._lock:
            self._stopped = True
        for child in self._started:
            child.send_signal(signal.SIGINT)
        for child in self._started:
            try:
                child.wait(_STOP_SECONDS)
            except subprocess.TimeoutExpired:
                child.kill()
