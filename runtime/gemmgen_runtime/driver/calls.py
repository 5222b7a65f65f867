"""A call from its start to its result."""

from __future__ import annotations

import time
from typing import Any

import numpy as np

from gemmgen_runtime.driver.arrays import DeviceArray
from gemmgen_runtime.driver.memory import DeviceMemory
from gemmgen_runtime.driver.staging import Staging
from gemmgen_runtime.platforms.base import Run, RunLost

#: What a running kernel may still use. It outlives the accelerator, since a platform frees a
#: buffer that nothing refers to.
HELD_FOR_KERNEL: dict[DeviceMemory, list[Staging]] = {}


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
    """A call that has been started. `wait` gives its result.

    Ctrl-C may strike between any two steps here. So a unit counts as failed until it is known to
    have ended well, and every step of the call's end can be repeated.
    """

    def __init__(
        self,
        memory: DeviceMemory,
        tally: Tally,
        staging: Staging,
        out: Any,
        on_device: bool,
        timeout: float,
    ) -> None:
        self._memory, self._tally, self._timeout = memory, tally, timeout
        #: None once the call has ended.
        self._staging: Staging | None = staging
        self._runs: dict[int, Run] = {}
        #: By unit. None stands for a unit that was interrupted.
        self._errors: dict[int, Exception | None] = {job.unit: None for job in staging.jobs}
        self._result: Any = out if isinstance(out, DeviceArray) else staging.result
        self._to_fetch = out is None and not on_device
        #: The numpy array that the call fills when it ends, if there is one.
        self.host_out: np.ndarray | None = out if isinstance(out, np.ndarray) else None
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
            self._result, self._to_fetch = values if values.ndim else values[()], False
        return self._result

    def launch(self, largest: int | None) -> None:
        """Starts every unit that has work. No integer in the result will exceed `largest`."""
        runtime, staging, storage = self._memory.runtime, self._staging, self._result.storage
        assert staging is not None
        for job in staging.jobs:
            runtime.prepare(job)
        if largest is not None:
            is_whole = self._result.view == storage.whole
            storage.largest = largest if is_whole else max(storage.largest, largest)
        self._memory.running = self
        storage.writer, storage.copies = self, {}
        HELD_FOR_KERNEL.setdefault(self._memory, []).append(staging)
        staging.fill_c()
        for job in staging.jobs:
            try:
                self._runs[job.unit] = runtime.start(job)
            except BaseException:
                # Units that did start still run, and the next call waits for them.
                self._runs[job.unit] = runtime.maybe_started(job)
                raise

    def settle(self, timeout: float | None = None) -> None:
        """Waits until every unit has stopped. A unit's fault is kept for `wait` to raise."""
        if self._staging is None:
            return
        if self._memory.closed:
            raise ValueError("the call's accelerator has been closed")
        design, runtime = self._memory.design, self._memory.runtime
        timeout = self._timeout if timeout is None else timeout
        left, deadline = timeout, time.monotonic() + timeout
        for unit, run in list(self._runs.items()):
            try:
                self.counters.append(run.wait(left))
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
            if not runtime.has_own_clock:
                left = max(deadline - time.monotonic(), 0)
        self._end(self._staging)

    def _end(self, staging: Staging) -> None:
        storage, view = staging.result.storage, staging.result.view
        target = self._result if isinstance(self._result, DeviceArray) else staging.result
        if self._errors:
            target.storage.failures[target.view] = str(self._error())
        else:
            if self.host_out is not None:
                if self.host_out.size:
                    self.host_out[...] = storage.read(view)
            elif target.storage is not storage and target.size:
                target.storage.assign(target.view, storage.read(view))
            if target.storage.failures:
                target.storage.failures.pop(target.view, None)
                if target.size == np.prod(target.storage.whole.shape):
                    target.storage.failures.clear()
        self._release(staging)
        target.storage.writer = None
        if self.host_out is not None:
            self._result = self.host_out
        self._memory.running = self._staging = None
        if not self._errors:
            self._tally.add(self.counters)

    def _release(self, staging: Staging) -> None:
        """Lets go of the buffers that no unit can still be using."""
        held = HELD_FOR_KERNEL.get(self._memory, [])
        if not self._errors:  # each unit that took part has left its lost runs behind
            held = [other for other in held if len(other.jobs) > len(staging.jobs)]
        elif not any(isinstance(error, RunLost) for error in self._errors.values()):
            held = [other for other in held if other is not staging]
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
