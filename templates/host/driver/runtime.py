"""What the driver needs of a platform: buffers, and a way to start a unit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from .design import ARGUMENTS, BUS_BYTES


class Buffer(Protocol):
    """Bytes of device memory. Both transfers are complete when they return."""

    def write(self, data: np.ndarray) -> None:
        """Sends bytes to the start of the buffer."""

    def read(self, offset: int, size: int) -> np.ndarray:
        """Fetches bytes. They need stay valid only until the buffer's next use."""

    def free(self) -> None: ...


class Span(NamedTuple):
    """The bytes that a pointer argument points to."""

    buffer: Any
    offset: int
    size: int


class Job(NamedTuple):
    """One unit's part of a call. It leaves out the arguments of steps that are switched off."""

    unit: int
    scalars: Mapping[str, int]
    pointers: Mapping[str, Span]


class Run(Protocol):
    """A job that has been started."""

    def wait(self, timeout: float) -> dict[str, int]:
        """Returns the counters. Raises TimeoutError while the unit runs, and may be called again.

        Any other error but `RunLost` means that the unit has stopped.
        """


class RunLost(RuntimeError):
    """The platform gave up on a run. Its buffers are held until a later call ends well."""


class Runtime:
    """The base of a platform's runtime."""

    #: Whether a call waits for an earlier one that timed out, rather than being refused.
    queues_calls = False
    #: Whether time-outs count a time other than the host's, as in a simulator.
    has_own_clock = False

    def allocate(self, unit: int, pointer: str, size: int) -> Buffer:
        """A buffer that starts on a bus word, where that unit's port can reach it."""
        raise NotImplementedError

    def prepare(self, job: Job) -> None:
        """What can be done ahead. It runs for every unit first, so that all start together."""

    def start(self, job: Job) -> Run:
        raise NotImplementedError

    def close(self) -> None:
        """Gives up what the runtime holds of the platform."""

    def run(
        self, arguments: Mapping[str, int], contents: Mapping[str, np.ndarray], timeout: float
    ) -> tuple[np.ndarray, dict[str, int]]:
        """One call of the first unit on the given bytes. Returns those of C, and the counters."""
        spans = {
            name: Span(self.allocate(0, name, data.size), 0, data.size)
            for name, data in contents.items()
        }
        for name, data in contents.items():
            spans[name].buffer.write(data)
        job = Job(0, {name: int(arguments.get(name, 0)) for name in ARGUMENTS}, spans)
        self.prepare(job)
        run = self.start(job)
        # These are kept until a run of this runtime ends well, as the kernel may write to them.
        held = HELD_FOR_KERNEL.setdefault(self, [])
        held += spans.values()
        counters = run.wait(timeout)
        c = spans["c"].buffer.read(0, spans["c"].size).copy()
        for span in HELD_FOR_KERNEL.pop(self):
            span.buffer.free()
        return c, counters


#: What a running kernel may still use. It outlives the accelerator, since a platform frees a
#: buffer that nothing refers to.
HELD_FOR_KERNEL: dict[Any, list[Any]] = {}


class RunOnlyRuntime(Runtime):
    """Serves a runtime that has a `run` of its own: all arrays stay on the host between calls."""

    has_own_clock = True

    def __init__(self, runtime: Any) -> None:
        self._runtime = runtime
        self.transferred = {"to_device": 0, "from_device": 0}

    def allocate(self, unit: int, pointer: str, size: int) -> Buffer:
        return HostBuffer(size)

    def start(self, job: Job) -> Run:
        return _DeferredRun(self._runtime, job, self.transferred)


class HostBuffer:
    def __init__(self, size: int) -> None:
        self.data = np.zeros(size, np.uint8)

    def write(self, data: np.ndarray) -> None:
        self.data[: data.size] = data

    def read(self, offset: int, size: int) -> np.ndarray:
        return self.data[offset : offset + size]

    def free(self) -> None:
        self.data = self.data[:0].copy()


class _DeferredRun(NamedTuple):
    runtime: Any
    job: Job
    transferred: dict[str, int]

    def wait(self, timeout: float) -> dict[str, int]:
        # These are copies, so that the runtime may keep them.
        contents = {
            name: span.buffer.read(span.offset, max(span.size, BUS_BYTES)).copy()
            for name, span in self.job.pointers.items()
        }
        self.transferred["to_device"] += sum(data.size for data in contents.values())
        try:
            c, counters = self.runtime.run({"c_zero": 0, **self.job.scalars}, contents, timeout)
        except TimeoutError as error:
            raise CallAbandoned(*error.args) from error
        buffer, offset, size = self.job.pointers["c"]
        buffer.read(offset, size)[:] = c.view(np.uint8)[:size]
        self.transferred["from_device"] += size
        return dict(counters)


class CallAbandoned(TimeoutError):
    """A time-out after which the runtime itself looks after the buffers, and the result is lost."""


def as_runtime(runtime: Any) -> Any:
    run = getattr(runtime, "run", None)
    has_own_run = run is not None and getattr(run, "__func__", None) is not Runtime.run
    return RunOnlyRuntime(runtime) if has_own_run else runtime
