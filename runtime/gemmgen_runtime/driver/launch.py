"""Jobs that start together, from their start until every unit has stopped."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from gemmgen_runtime.driver.memory import DeviceMemory
from gemmgen_runtime.driver.storage import Storage
from gemmgen_runtime.platforms.base import Job, Run, RunLost

#: For each launch that a kernel may still be working on: its number of jobs, and its storages. This
#: outlives the accelerator, since a platform frees a buffer that nothing refers to.
HELD_FOR_KERNEL: dict[DeviceMemory, list[tuple[int, Sequence[Storage]]]] = {}


def checked_timeout(timeout: float | None) -> float:
    """In seconds. None stands for no limit."""
    if timeout is not None and not timeout >= 0:
        raise ValueError(f"timeout is {timeout!r}, but it must be 0 or more seconds")
    return math.inf if timeout is None else timeout


def rounds_of(jobs: Sequence[Job]) -> list[Sequence[Job]]:
    """The first job of each unit, then the second of each, and so on."""
    if len(jobs) < 2:
        return [jobs]
    by_unit: dict[int, list[Job]] = {}
    for job in jobs:
        by_unit.setdefault(job.unit, []).append(job)
    return [[job for job in row if job] for row in zip_longest(*by_unit.values())]


class Tally:
    """What an accelerator's calls have counted."""

    def __init__(self) -> None:
        self.cycles = self.launches = 0
        self.waited = 0.0
        self.last: list[dict[str, int]] = []

    def add(self, counters: list[dict[str, int]]) -> None:
        self.last = counters
        if counters[0]:
            self.cycles += max([unit.get("total", 0) for unit in counters])


class Launch:
    """The jobs of each unit that has work. Its user looks after the arrays that they write.

    Where units have several jobs, each round starts when the one before has been awaited.

    Ctrl-C may strike between any two steps here. So a unit counts as failed until it is known to
    have ended well, and every step of the launch's end can be repeated.
    """

    #: The numpy array that is filled at its end, if there is one.
    host_out: np.ndarray | None = None

    def __init__(
        self,
        memory: DeviceMemory,
        tally: Tally,
        jobs: Sequence[Job],
        storages: Sequence[Storage],
        timeout: float,
    ) -> None:
        self._memory, self._tally, self._timeout = memory, tally, timeout
        self._jobs, *self._later_rounds = rounds_of(jobs)
        #: The counters of the rounds that have ended, each of its slowest unit.
        self._earlier: dict[str, int] = {}
        #: All that the units read or write, until they have stopped.
        self.storages = storages
        self._runs: dict[int, Run] = {}
        #: By unit. None stands for a unit that was interrupted.
        self._errors: dict[int, Exception | None] = {job.unit: None for job in self._jobs}
        self._has_ended = self.timed_out = False
        #: The counters of each unit that had work.
        self.counters: list[dict[str, int]] = []

    def _begin(self) -> None:
        """Runs just before the first unit starts."""

    def _finish(self, failure: str | None) -> None:
        """Runs once every unit has stopped, and again if it is interrupted."""

    def launch(self) -> None:
        """Starts the units. No other launch may be running."""
        runtime = self._memory.runtime
        self._tally.last = []
        for job in self._jobs:
            runtime.prepare(job)
        self._memory.running = self
        HELD_FOR_KERNEL.setdefault(self._memory, []).append((len(self._jobs), self.storages))
        self._begin()
        self._start(self._jobs)

    def _start(self, jobs: Sequence[Job]) -> None:
        runtime = self._memory.runtime
        for job in jobs:
            try:
                self._runs[job.unit] = runtime.start(job)
            except BaseException:
                # Units that did start still run, and the next call waits for them.
                self._runs[job.unit] = runtime.maybe_started(job)
                raise
            self._tally.launches += 1

    def settle(self, timeout: float | None = None) -> None:
        """Waits until every unit has stopped. A unit's fault is kept for `raise_faults`."""
        if self._has_ended:
            return
        if self._memory.closed:
            raise ValueError("the call's accelerator has been closed")
        timeout = self._timeout if timeout is None else timeout
        deadline = time.monotonic() + timeout
        self._await_round(timeout, timeout, deadline)
        while self._later_rounds and not self._errors:
            self._start_next_round()
            has_own_clock = self._memory.runtime.has_own_clock
            left = timeout if has_own_clock else max(deadline - time.monotonic(), 0)
            self._await_round(timeout, left, deadline)
        self._finish(str(self._error()) if self._errors else None)
        self._release()
        self._has_ended, self._memory.running, self.storages, self._jobs = True, None, (), ()
        if not self._errors:
            self._tally.add(self._with_earlier_rounds())

    def require_stopped(self) -> None:
        """Raises TimeoutError at once if a unit that timed out is still busy. It starts nothing."""
        if self.timed_out:
            self._await_round(0, 0, 0)

    def _start_next_round(self) -> None:
        self._errors = {job.unit: None for job in self._later_rounds[0]}
        jobs = self._later_rounds.pop(0)
        self._earlier = max(self._with_earlier_rounds(), key=lambda unit: unit.get("total", 0))
        self.counters = []
        for job in jobs:
            self._memory.runtime.prepare(job)
        self._start(jobs)

    def _with_earlier_rounds(self) -> list[dict[str, int]]:
        if not self._earlier:
            return self.counters
        return [{name: own[name] + self._earlier[name] for name in own} for own in self.counters]

    def _await_round(self, timeout: float, left: float, deadline: float) -> None:
        design, runtime = self._memory.design, self._memory.runtime
        for unit, run in list(self._runs.items()):
            start = time.perf_counter()
            try:
                self.counters.append(run.wait(left))
                self._tally.waited += time.perf_counter() - start
                self._errors.pop(unit, None)
            except TimeoutError:
                self.timed_out = True
                which = f"unit {unit} of " if design.units > 1 else ""
                raise TimeoutError(
                    f"{which}{design.name} did not finish within {timeout} s"
                ) from None
            except Exception as error:
                self._errors[unit] = error
            del self._runs[unit]
            if self._runs and not runtime.has_own_clock:
                left = max(deadline - time.monotonic(), 0)

    def raise_faults(self) -> None:
        if self._errors:
            raise self._error()

    def run(self) -> None:
        """Starts the units, waits for them, and raises their faults."""
        self.launch()
        self.settle()
        self.raise_faults()

    def _release(self) -> None:
        """Lets go of the buffers that no unit can still be using."""
        held = HELD_FOR_KERNEL.get(self._memory, [])
        if not self._errors:  # each unit that took part has left its lost runs behind
            held = [other for other in held if other[0] > len(self._jobs)]
        elif not any(isinstance(error, RunLost) for error in self._errors.values()):
            held = [other for other in held if other[1] is not self.storages]
        if held:
            HELD_FOR_KERNEL[self._memory] = held
        else:
            HELD_FOR_KERNEL.pop(self._memory, None)

    def _error(self) -> Exception:
        interrupted = RuntimeError(f"the start of {self._memory.design.name} was interrupted")
        errors = {unit: error or interrupted for unit, error in self._errors.items()}
        first = next(iter(errors.values()))
        if self._memory.design.units == 1 or not isinstance(first, RuntimeError):
            return first
        return RuntimeError("; ".join(f"unit {unit}: {error}" for unit, error in errors.items()))
