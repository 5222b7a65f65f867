"""A small engine for processes that wait on each other's logs."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator


class Log:
    """The cycle in which each item of a sequence passes one point. Items count from 1."""

    __slots__ = ("_ends", "_gaps", "_times", "count")

    def __init__(self) -> None:
        self.count: float = 0
        self._ends: list[float] = [0]
        self._times: list[float] = [0]
        self._gaps: list[float] = [0]

    def extend(self, item: float, time: float, gap: float = 1) -> None:
        """Records the items up to `item`, which passes at `time`. They are `gap` cycles apart."""
        self.count = item
        self._ends.append(item)
        self._times.append(time)
        self._gaps.append(gap)

    def at(self, item: float) -> float:
        """When an item passes; 0 for one before the first."""
        run = bisect_left(self._ends, item)
        return self._times[run] - (self._ends[run] - item) * self._gaps[run]


#: A part of the machine. It yields a log and an item, and goes on once the log has that item.
Process = Iterator[tuple[Log, float]]


def run(processes: Iterable[Process], when_all_wait: Callable[[], bool]) -> None:
    """Runs the processes to their ends. `when_all_wait` says whether it logged anything new."""
    empty = Log()
    waits: list[tuple[Process, Log, float]] = [(process, empty, 0) for process in processes]
    moved = True
    while moved or when_all_wait():
        moved = False
        for index, (process, log, item) in enumerate(waits):
            if log.count >= item:
                moved = True
                for log, item in process:
                    if log.count < item:
                        waits[index] = process, log, item
                        break
                else:
                    waits[index] = process, empty, 1
    if any(log is not empty for _, log, _ in waits):
        raise AssertionError("the cycle model's processes wait for each other")
