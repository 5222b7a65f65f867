"""The memory: banks that serve the bursts of all ports in the order of their claims."""

from __future__ import annotations

from collections import defaultdict
from heapq import heappop, heappush
from math import inf

from gemmgen.timing.memory import LEAST_BURST, UnitMemory
from gemmgen.timing.timeline.events import Log

#: No burst can cause a claim sooner than this after its own start. The shortest way leads from a
#: word written, through the epilogue, to the next write's address.
_SOONEST_EFFECT = 8


class Banks:
    """Claims wait here until no earlier one can still turn up."""

    def __init__(self) -> None:
        #: By the bank's name.
        self.free_from: dict[str, float] = defaultdict(float)
        self.claims: list[tuple[float, int, int, int, float, Channel]] = []

    def serve_next(self) -> bool:
        """Serves the earliest claim, and those that nothing could get ahead of."""
        claims, horizon = self.claims, inf
        while claims and claims[0][0] <= horizon:
            time, _, _, words, ready, channel = heappop(claims)
            # A burst that waits for its own port may start after one that is served later.
            if (effect := channel.serve(time, words, ready) + _SOONEST_EFFECT) < horizon:
                horizon = effect
        return horizon < inf


class Channel:
    """The reads or the writes of one operand. All of B's ports move together, as one channel."""

    def __init__(
        self, banks: Banks, memory: UnitMemory, role: str, priority: int, share: float = 1
    ) -> None:
        """Of claims in one cycle, that with the lowest `priority` is served first.

        `share` is that of the role's ports which are in use.
        """
        self._banks, self._priority = banks, priority
        self._word_cycles = 1 / memory.port_rate
        #: For each bank in use: its name, its cycles a word, and the ports that claim it at once.
        self._uses = [
            (bank.name, 1 / bank.words_per_cycle, share * bank.claims[role])
            for bank in memory.banks
            if bank.claims.get(role)
        ]
        self._claimed = 0
        self._free_from = 0.0
        self.most_in_flight = memory.in_flight
        #: When each word moves, and when each burst ends.
        self.words = Log()
        self.bursts = Log()

    def claim(self, time: float, words: int, ready: float = 0) -> None:
        """A burst claims its banks at `time`. Its first word cannot move before `ready`."""
        if self._uses:
            self._claimed += 1
            heappush(self._banks.claims, (time, self._priority, self._claimed, words, ready, self))
        else:
            self.serve(time, words, ready)

    def serve(self, time: float, words: int, ready: float) -> float:
        """Moves a burst, and returns the cycle of its first word."""
        # Most of a prediction's time is spent here, and `max` is several times slower than `if`.
        first = time if time > ready else ready
        if self._free_from > first:
            first = self._free_from
        last, free_from, gaps = 0.0, self._banks.free_from, words - 1
        charged = words if words > LEAST_BURST else LEAST_BURST
        for bank, word_cycles, ports in self._uses:
            cost, free = charged * word_cycles, free_from[bank]
            free_from[bank] = end = (time if time > free else free) + ports * cost
            if (start := end - cost) > first:
                first = start
            if (end := start + gaps * word_cycles) > last:
                last = end
        if (end := first + gaps * self._word_cycles) > last:
            last = end
        self._free_from = last + self._word_cycles
        self.words.extend(self.words.count + words, last, (last - first) / (gaps or 1))
        if self.most_in_flight:
            self.bursts.extend(self.bursts.count + 1, last)
        return first
