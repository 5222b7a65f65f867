"""A call from its start to its result."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from .arrays import DeviceArray
from .design import DESIGN, KERNEL
from .memory import Memory
from .runtime import HELD_FOR_KERNEL, CallAbandoned, Run, RunLost
from .staging import Staging


class Tally:
    """What an accelerator's calls have counted."""

    def __init__(self) -> None:
        self.cycles = 0
        self.last: list[dict[str, int]] = []

    def add(self, counters: list[dict[str, int]]) -> None:
        self.last = counters
        if counters[0]:
            self.cycles += max([unit.get("total", 0) for unit in counters])


class Call:
    """A call that has been started. `wait` gives its result."""

    def __init__(
        self, memory: Memory, tally: Tally, out: Any, on_device: bool, timeout: float
    ) -> None:
        self._memory, self._tally, self._timeout = memory, tally, timeout
        self._out = out
        self._to_fetch = not on_device if out is None else isinstance(out, np.ndarray)
        #: None once the call has ended.
        self._staging: Staging | None = None
        self._runs: dict[int, Run] = {}
        self._errors: dict[int, Exception] = {}
        self._result: Any = None
        self.timed_out = False
        #: The counters of each unit that had work.
        self.counters: list[dict[str, int]] = []

    def wait(self, timeout: float | None = None) -> Any:
        """The result, as `matmul` gives it. After a TimeoutError the call can be awaited again."""
        self.settle(timeout)
        if self._errors:
            raise self._error()
        if self._to_fetch:
            values = self._result.numpy()
            if self._out is not None:
                self._out[...], values = values, self._out
            elif not values.ndim:
                values = values[()]
            self._result, self._to_fetch = values, False
        return self._result

    def launch(self, staging: Staging) -> None:
        """Starts every unit that has work."""
        runtime = self._memory.runtime
        for job in staging.jobs:
            runtime.prepare(job)
        self._staging, self._memory.running = staging, self
        self._result = self._out if isinstance(self._out, DeviceArray) else staging.result
        storage = self._result.storage
        storage.writer, storage.copies = self, {}
        HELD_FOR_KERNEL.setdefault(self._memory, []).append(staging)
        for job in staging.jobs:
            try:
                self._runs[job.unit] = runtime.start(job)
            except BaseException as error:
                # Units that did start still run, and the next call waits for them.
                self._errors[job.unit] = RuntimeError(f"{KERNEL} was not started: {error!r}")
                raise

    def settle(self, timeout: float | None = None) -> None:
        """Waits until every unit has stopped. A unit's fault is kept for `wait` to raise."""
        if self._staging is None:
            return
        if self._memory.closed:
            raise ValueError("the call's accelerator has been closed")
        timeout = self._timeout if timeout is None else timeout
        left, deadline = timeout, time.monotonic() + timeout
        for unit, run in list(self._runs.items()):
            try:
                self.counters.append(run.wait(left))
            except TimeoutError as error:
                if not isinstance(error, CallAbandoned):
                    self.timed_out = True
                    which = f"unit {unit} of " if DESIGN.units > 1 else ""
                    raise TimeoutError(
                        f"{which}{KERNEL} did not finish within {timeout} s"
                    ) from None
                self._errors[unit] = error
            except Exception as error:
                self._errors[unit] = error
            del self._runs[unit]
            if not self._memory.runtime.has_own_clock:
                left = max(deadline - time.monotonic(), 0)
        self._end(self._staging)

    def _end(self, staging: Staging) -> None:
        self._staging = self._memory.running = None
        held = HELD_FOR_KERNEL.pop(self._memory, [])
        if not (self._errors and any(isinstance(e, RunLost) for e in self._errors.values())):
            held.remove(staging)
        if held and not self._errors:  # each unit that took part has left its lost runs behind
            held = [other for other in held if len(other.jobs) > len(staging.jobs)]
        if held:
            HELD_FOR_KERNEL[self._memory] = held

        storage, view = self._result.storage, self._result.view
        storage.writer = None
        if self._errors:
            storage.failures[view] = str(self._error())
            return
        self._tally.add(self.counters)
        if storage is not staging.result.storage:
            storage.assign(view, staging.result.storage.read(staging.result.view))
        if storage.failures:
            storage.failures.pop(view, None)
            if self._result.size == np.prod(storage.whole.shape):
                storage.failures.clear()

    def _error(self) -> Exception:
        first = next(iter(self._errors.values()))
        if DESIGN.units == 1 or not isinstance(first, RuntimeError):
            return first
        return RuntimeError("; ".join(f"unit {u}: {error}" for u, error in self._errors.items()))
