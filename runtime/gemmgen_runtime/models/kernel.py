"""The accelerator as the runner uses it. Calls wait until the host needs a result of theirs.

All the calls that wait then run as one program. A call is known by its arrays, and buffers are
handed out in the same order in every inference. So the same calls come again, and find their
program recorded.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np

from gemmgen_runtime.design import Design
from gemmgen_runtime.driver.arrays import DeviceArray
from gemmgen_runtime.driver.memory import DeviceFull

from .errors import DriverError

T = TypeVar("T")

#: Buffers and programs are dropped after this many inferences that needed others.
_KEPT_PLANS = 4
#: The seconds that a program may take for each of its calls, as a single call may.
_TIMEOUT = 60
_WINDOW_OPTIONS = ("stride", "dilation", "padding")


@dataclass(eq=False)
class _Buffer:
    #: None until its first use, when the driver chooses how it lies in the banks.
    array: Any = None


@dataclass(eq=False)
class PlannedCall:
    a: Any
    b: Any
    options: dict[str, Any]
    c: _Buffer
    #: As they were counted when it first ran, alone.
    cycles: int = 0
    seconds: float = 0.0


@dataclass
class _Batch:
    """Calls that run together, with no work for the host between them."""

    sightings: int = 0
    #: None before it is recorded, and if the driver needs the host for one of the calls.
    program: Any = None


class _DriverTime:
    """Adds up the wall time of `with` blocks, and marks their errors as the driver's."""

    seconds = 0.0

    def __enter__(self) -> None:
        self._start = time.perf_counter()

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        self.seconds += time.perf_counter() - self._start
        if isinstance(error, ValueError):
            raise DriverError(str(error)) from error


class Kernel:
    def __init__(self, accelerator: Any) -> None:
        self.accelerator = accelerator
        self.design: Design = accelerator.design
        self.in_driver = _DriverTime()
        #: The size of each B that stays on the device.
        self.weight_bytes: dict[Hashable, int] = {}
        #: Whether this inference has made a buffer, a call or a program.
        self.has_planned = False
        #: Whether the device is so full that each layer's buffers are freed before the next.
        self.is_frugal = False
        #: Operands on the device that the waiting calls read, for other layers to read too.
        self.sent: dict[Hashable, list[Any]] = {}
        self._kept: dict[Hashable, Any] = {}
        #: What the last few plans have used, the newest first.
        self._recent: deque[dict[Hashable, Any]] = deque([{}], _KEPT_PLANS)
        self._busy: set[_Buffer] = set()
        self._inputs: list[_Buffer] = []
        self._waiting: list[PlannedCall] = []
        #: How many of the waiting calls have run already, because one was new.
        self._done = 0
        self._will_repeat = False

    def has(self, step: str) -> bool:
        return step in self.design.epilogue

    def begin(self, will_repeat: bool, is_frugal: bool) -> None:
        """Starts an inference. Unless it is sure to come again, only known calls are recorded."""
        if self.has_planned:
            self._recent.appendleft({})
        self._will_repeat, self.is_frugal = will_repeat and not is_frugal, is_frugal
        self.has_planned = False
        self._end_batch()
        self._busy.clear()

    def once(self, key: Hashable | None, make: Callable[[], T]) -> T:
        """What `make` gives, kept for all plans unless `key` is None."""
        if key is None:
            return make()
        if key not in self._kept:
            self._kept[key] = make()
        kept: T = self._kept[key]
        return kept

    def recent(self, key: Hashable, make: Callable[[], T]) -> T:
        """What `make` gives, kept for as long as one of the last few plans uses it."""
        newest = self._recent[0]
        found: T | None = newest.get(key)
        if found is None:
            holder = next((older for older in self._recent if key in older), None)
            self.has_planned |= holder is None
            found = newest[key] = make() if holder is None else holder.pop(key)
        return found

    def upload(self, values: Any, role: str, **options: int) -> Any:
        with self.in_driver:
            return self._with_room(lambda: self.accelerator.upload(values, role, **options))

    def empty(self, shape: tuple[int, ...]) -> Any:
        """A buffer for an image, which stays the caller's."""
        role = "image" if self.design.walks_images else "a"
        with self.in_driver:
            return self._with_room(lambda: self.accelerator.empty(shape, role))

    def send(self, values: Any, role: str) -> Any:
        """The values on the device, in a buffer that is theirs until the waiting calls have run."""
        if isinstance(values, DeviceArray):
            return values
        buffer = self._take((role, values.shape))
        self._inputs.append(buffer)
        if buffer.array is None:
            buffer.array = self.upload(values, role)
        else:
            with self.in_driver:
                buffer.array[...] = values
        return buffer.array

    def multiply(self, a: DeviceArray, b: Any, options: dict[str, Any]) -> PlannedCall:
        """A convolution if the options have a stride. Its C has a buffer until `release`."""
        c = self._take(("c", a.shape, b.shape, *map(options.get, _WINDOW_OPTIONS)))
        # No program can hold a call for which the host copies an old C or a filter into place.
        if "c" in options or isinstance(b, np.ndarray):
            call = PlannedCall(a, b, options, c)
            self._run_singly()
            self._run_first(call)
            self.flush()
            return call
        weights = (b.storage, b.view) if isinstance(b, DeviceArray) else b
        key = a.storage, a.view, weights, c, *options.items()
        call = self.recent(key, lambda: self._new_call(PlannedCall(a, b, options, c)))
        self._waiting.append(call)
        return call

    def fetch(self, call: PlannedCall) -> np.ndarray[Any, Any]:
        if call in self._waiting:
            self.flush()
        with self.in_driver:
            return np.asarray(call.c.array.numpy())

    def release(self, call: PlannedCall) -> None:
        self._busy.discard(call.c)

    def flush(self) -> None:
        """Runs the waiting calls."""
        if self._waiting:
            batch = self.recent(tuple(self._waiting), _Batch)
            batch.sightings += 2 if self._will_repeat and not batch.sightings else 1
            if batch.sightings == 2:
                calls = [partial(self._start, call) for call in self._waiting]
                batch.program, self.has_planned = self.record(calls), True
            if batch.program is None or self._done:
                self._run_singly()
            else:
                self.replay(batch.program)
        self._end_batch()

    def record(self, calls: Iterable[Callable[[], Any]]) -> Any:
        """None if a call needs the host, or if the device has no room for the records."""
        with self.in_driver, suppress(ValueError):
            with self.accelerator.record() as program:
                for call in calls:
                    call()
            program.load()
            return program
        return None

    def replay(self, program: Any) -> None:
        with self.in_driver:
            program.run(_TIMEOUT * len(program))

    def _end_batch(self) -> None:
        self._busy.difference_update(self._inputs)
        self._waiting, self._inputs, self.sent, self._done = [], [], {}, 0
        if self.is_frugal:
            self._drop_plans()

    def _drop_plans(self) -> None:
        """Frees the programs, and the buffers that are idle."""
        for used in self._recent:
            used.clear()

    def _take(self, kind: Hashable) -> _Buffer:
        pool: list[_Buffer] = self.recent(kind, list)
        for buffer in pool:
            if buffer not in self._busy:
                break
        else:
            pool.append(buffer := _Buffer())
        self._busy.add(buffer)
        return buffer

    def _new_call(self, call: PlannedCall) -> PlannedCall:
        self._run_singly()
        self._run_first(call)
        self._done += 1
        return call

    def _run_first(self, call: PlannedCall) -> None:
        device = self.accelerator
        cycles, waited = device.cycles, device.waited
        with self.in_driver:
            call.c.array = self._with_room(lambda: self._start(call))
        call.cycles, call.seconds = device.cycles - cycles, device.waited - waited

    def _run_singly(self) -> None:
        with self.in_driver:
            for call in self._waiting[self._done :]:
                self._start(call)
        self._done = len(self._waiting)

    def _start(self, call: PlannedCall) -> Any:
        start = self.accelerator.convolve if "stride" in call.options else self.accelerator.matmul
        return start(call.a, call.b, out=call.c.array, on_device=True, **call.options)

    def _with_room(self, allocate: Callable[[], T]) -> T:
        """If the device is full, idle buffers and their programs make way."""
        try:
            return allocate()
        except DeviceFull:
            self._drop_plans()
        return allocate()
