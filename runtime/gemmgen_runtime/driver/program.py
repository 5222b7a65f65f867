"""Calls that are checked, placed and shared among the units once, and then run again and again."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from gemmgen_runtime.driver.arrays import DeviceArray
from gemmgen_runtime.driver.calls import Call
from gemmgen_runtime.driver.filters import DeviceFilter
from gemmgen_runtime.driver.image_request import ImageRequest
from gemmgen_runtime.driver.image_staging import staged
from gemmgen_runtime.driver.launch import Launch, Tally, checked_timeout
from gemmgen_runtime.driver.memory import DeviceMemory, needs_host
from gemmgen_runtime.driver.queue import QueueLaunch, Tables, launches_of, private_axis
from gemmgen_runtime.driver.request import Request
from gemmgen_runtime.driver.storage import Storage
from gemmgen_runtime.driver.views import View


class _Refused(ValueError):
    """A call's sums would wrap. The calls before it have ended well."""


class Recorded(NamedTuple):
    """What `start` gives while a program is being recorded."""

    result: DeviceArray

    def wait(self, timeout: float | None = None) -> DeviceArray:
        return self.result


class Step:
    """One recorded call. It keeps its arrays alive."""

    def __init__(self, memory: DeviceMemory, request: Request, out: DeviceArray | None) -> None:
        self._memory, self.request = memory, request
        # The caller may reuse its arrays, and `refresh` uploads them again.
        request.options = {
            name: values.copy() if isinstance(values, np.ndarray) else values
            for name, values in request.options.items()
        }
        request.sums.options = request.options
        is_chained = any(
            isinstance(array, DeviceArray) and array.storage in memory.recording.written
            for array in (request.a, request.options.get("residual"))
        )
        self._axis = (
            None if out is not None else private_axis(memory.design, request.sizes, is_chained)
        )
        self.staging = staged(memory, request, out, True, self._axis)
        self.result = self.staging.result
        #: Whether the bound on its sums depends on what its bias or its old C holds.
        self.is_guarded = memory.design.refuses_wrapping and any(
            isinstance(request.options.get(name), DeviceArray) for name in ("c", "bias")
        )

    def is_stale(self) -> bool:
        """Whether its jobs rest on values that have changed since they were made."""
        return any([source.version != version for source, version in self.staging.sources.items()])

    def refresh(self) -> None:
        self.staging = staged(self._memory, self.request, self.result, True, self._axis)


class Program:
    """The calls made inside `with device.record() as program`. `run` replays them."""

    def __init__(self, memory: DeviceMemory, tally: Tally) -> None:
        self._memory, self._tally = memory, tally
        self._steps: list[Step] = []
        self._is_complete = False
        #: The views that the steps write, by storage.
        self.written: dict[Storage, set[View]] = {}
        #: For each storage, the views that the steps use in turn, and whether they write them.
        self._uses: dict[Storage, list[tuple[View, bool]]] = {}
        #: The steps whose jobs rest on values that may change.
        self._refreshed: list[Step] = []
        #: The calls whose groups share the kernel's calls only while their images are finite.
        self._mixing: dict[Step, ImageRequest] = {}
        #: With a queue: the records of each launch, once they are on the device.
        self._tables: list[Tables] | None = None
        #: The storages whose bounds the steps read or set, and bounds that a run does not move.
        self._bounded: dict[Storage, None] = {}
        self._steady_bounds: list[int] | None = None

    def __enter__(self) -> Program:
        if self._memory.recording is not None or self._steps or self._is_complete:
            raise ValueError("a program is recorded once, and not inside another recording")
        self._memory.recording = self
        return self

    def __exit__(self, error_type: object, *exception: object) -> None:
        self._memory.recording, self._is_complete = None, error_type is None

    def __len__(self) -> int:
        return len(self._steps)

    def __repr__(self) -> str:
        return f"<Program of {len(self)} calls>"

    def add(self, request: Request, out: Any, on_device: bool) -> Recorded:
        if not (isinstance(out, DeviceArray) or (out is None and on_device)):
            raise needs_host("its result would be fetched; give on_device=True or a device out")
        given = {request.name_of_a: request.a, "b": request.b, "c": request.options.get("c")}
        for name, values in given.items():
            if not (values is None or isinstance(values, (DeviceArray, DeviceFilter))):
                raise needs_host(f"{name} is on the host; upload it first")
        step = Step(self._memory, request, out)
        storage, view = step.result.storage, step.result.view
        if out is not None and out.storage is not storage:
            raise needs_host("the units cannot write out as it lies, or in its banks; leave it out")
        for array in (request.a, request.b, *request.options.values()):
            if isinstance(array, DeviceArray):
                self._uses.setdefault(array.storage, []).append((array.view, False))
        self._uses.setdefault(storage, []).append((view, True))
        if out is None:
            storage.failures[view] = "its program has not run yet"
        storage.largest = max(storage.largest, request.largest)
        self.written.setdefault(storage, set()).add(view)
        self._steps.append(step)
        if step.staging.sources:
            self._refreshed.append(step)
        if isinstance(request, ImageRequest) and request.mixes_groups:
            self._mixing[step] = request
        if self._memory.design.refuses_wrapping:
            addends = [request.options.get(name) for name in ("c", "bias")]
            storages = [array.storage for array in addends if isinstance(array, DeviceArray)]
            self._bounded.update(dict.fromkeys([storage, *storages]))
        return Recorded(step.result if out is None else out)

    def run(self, timeout: float | None = 60.0) -> None:
        """Runs the calls in their order, on what their arrays hold now, and waits for the last.

        After a fault, a time-out or Ctrl-C, every array that the program writes raises until it is
        written again. A call whose sums would wrap only ends the run, with ValueError.
        """
        timeout = checked_timeout(timeout)
        if not self._is_complete or self._memory.recording is not None:
            raise ValueError("a program runs only after its recording has ended well")
        self._memory.require_open()
        self._memory.finish_running(timeout)
        for storage, uses in self._uses.items():
            if storage.failures and _reads_a_failed_write(storage, uses):
                storage.settle()
        for step in self._refreshed:
            if step.is_stale():
                self._tables = None
                step.refresh()
        self.load()
        needs_values = any(
            [one.needs_values or one.a.storage in self.written for one in self._mixing.values()]
        )
        try:
            if self._tables is not None and not needs_values and self._move_bounds():
                self._run_in_queue(self._tables, timeout)
            else:
                self._run_one_by_one(timeout)
        except _Refused:
            raise
        except BaseException as error:
            for storage, views in self.written.items():
                storage.failures.update(dict.fromkeys(views, str(error) or "it was interrupted"))
            raise

    def load(self) -> None:
        """Puts the records on a device that has a queue. Otherwise the first run does that."""
        if self._tables is None and self._memory.design.programs:
            self._tables = self._upload_tables()

    def _move_bounds(self) -> bool:
        """Gives each result its new bound. False if only the data can show that the sums fit."""
        before = [storage.largest for storage in self._bounded]
        if before == self._steady_bounds:
            return True
        for step in self._steps:
            largest = step.request.sums.safe_bound() if step.is_guarded else step.request.largest
            if largest is None:
                for storage, bound in zip(self._bounded, before):
                    storage.largest = bound
                return False
            step.result.storage.changes(step.result.view, largest)
        if before == [storage.largest for storage in self._bounded]:
            self._steady_bounds = before
        return True

    def _run_in_queue(self, launches: list[Tables], timeout: float) -> None:
        for storage in self.written:
            storage.version += 1
            if storage.copies:
                storage.copies = {}
        for tables in launches:
            QueueLaunch(self._memory, self._tally, tables, timeout).run()
        for storage in self.written:
            if storage.failures:
                for view in self.written[storage]:
                    storage.has_changed(view, None)

    def _upload_tables(self) -> list[Tables]:
        used = {*self.written, *(held for step in self._steps for held in step.staging.inputs)}
        launches = launches_of(self._memory.design, [step.staging.jobs for step in self._steps])
        return [Tables(self._memory, rows, used) for rows in launches]

    def _run_one_by_one(self, timeout: float) -> None:
        """A launch that ends after a time-out or Ctrl-C leaves its array marked as failed."""
        for number, step in enumerate(self._steps):
            request, storage, view = step.request, step.result.storage, step.result.view
            try:
                largest = request.sums.require_unwrapped() if step.is_guarded else request.largest
            except ValueError as error:
                raise _Refused(f"call {number} of the program: {error}") from None
            launch = self._launch_of(step, timeout)
            storage.changes(view, largest)
            try:
                launch.run()
            except (RuntimeError, TimeoutError) as error:
                error.args = (f"call {number} of the program: {error}",)
                raise
            storage.has_changed(view, None)

    def _launch_of(self, step: Step, timeout: float) -> Launch:
        request = self._mixing.get(step)
        if request is not None and request.needs_values:
            request = request.for_values(request.a.storage.read(request.a.view))
            if not request.merges:
                staging = staged(self._memory, request, step.result, True)
                return Call(self._memory, self._tally, staging, step.result, True, 0, timeout)
        used = [*step.staging.inputs, step.result.storage]
        return Launch(self._memory, self._tally, step.staging.jobs, used, timeout)


def _reads_a_failed_write(storage: Storage, uses: list[tuple[View, bool]]) -> bool:
    """Whether steps would read what a failed call was to write, before they write it themselves."""
    if uses[0][1] and storage.is_all(uses[0][0]):
        return False
    failed = np.zeros(storage.size, bool)
    for view in storage.failures:
        view.within(failed)[...] = True
    for view, writes in uses:
        if writes:
            view.within(failed)[...] = False
        elif view.within(failed).any():
            return True
    return False
