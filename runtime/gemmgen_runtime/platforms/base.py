"""What the driver needs of a platform: buffers, and a way to start a unit."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from gemmgen_runtime.machine import Machine


class Buffer(Protocol):
    """Bytes of device memory. Both transfers are complete when they return."""

    @property
    def address(self) -> int:
        """Where the kernel sees it. Only a design with `programs` asks."""

    def write(self, data: np.ndarray, offset: int = 0) -> None:
        """Sends bytes, and leaves all others as they are."""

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

    @property
    def arguments(self) -> dict[str, int]:
        """The scalars, and each pointer's address."""
        addresses = {
            name: span.buffer.address + span.offset for name, span in self.pointers.items()
        }
        return {**self.scalars, **addresses}

    @property
    def is_program(self) -> bool:
        """Whether it launches a table of records, whose report then holds its faults."""
        return "records" in self.scalars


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

    def origins(self, design: Machine, unit: int) -> dict[str, int]:
        """What each pointer's register holds in a program. A record's addresses count from it."""
        return {name: 0 for name, pointer in design.interface.call_pointers.items() if pointer.used}

    def prepare(self, job: Job) -> None:
        """What can be done ahead. It runs for every unit first, so that all start together."""

    def start(self, job: Job) -> Run:
        raise NotImplementedError

    def maybe_started(self, job: Job) -> Run:
        """Stands for a job whose `start` raised, as on Ctrl-C. Waiting for it must raise too.

        A platform that can tell when the unit has stopped should wait for that first.
        """
        return _UnknownRun()

    def close(self) -> None:
        """Gives up what the runtime holds of the platform."""


class _UnknownRun:
    def wait(self, timeout: float) -> dict[str, int]:
        raise RunLost("the call's start was interrupted")
