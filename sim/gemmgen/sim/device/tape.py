"""What the host fetched from a simulated device, so that it can work again without the kernel.

Simulating empties the processor's caches, which a real kernel does not. So the host is timed on a
tape: every launch ends at once, and every fetch gives the bytes that it gave before.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle

from gemmgen.sim.cases.call import Bytes


class Tape:
    def __init__(self) -> None:
        self._noted: list[Bytes] | None = None
        self._played: Iterator[Bytes] | None = None

    @property
    def is_playing(self) -> bool:
        return self._played is not None

    @contextmanager
    def noting(self) -> Iterator[list[Bytes]]:
        """Gives the list to which the fetches in the block are added."""
        self._noted = []
        try:
            yield self._noted
        finally:
            self._noted = None

    @contextmanager
    def playing(self, fetches: list[Bytes]) -> Iterator[None]:
        """The block must repeat the work that was noted, any number of times."""
        self._played = cycle(fetches)
        try:
            yield
        finally:
            self._played = None

    def fetched(self, data: Bytes) -> Bytes:
        """What the host gets, where the memory holds `data`."""
        if self._played is not None:
            return next(self._played)
        if self._noted is not None:
            self._noted.append(data.copy())
        return data


class IdleRun:
    def wait(self, timeout: float) -> dict[str, int]:
        return {}
