"""`cut_bursts` and `read_bursts`."""

from collections import deque
from collections.abc import Iterable, Iterator

from gemmgen.timing.memory import LATENCY
from gemmgen.timing.sizes import larger
from gemmgen.timing.timeline.contention import Channel
from gemmgen.timing.timeline.events import Log, Process


def cut(lines: int, words: int, longest: int) -> Iterator[int]:
    """The length of each burst of a block."""
    full, rest = divmod(words, longest)
    line = [longest] * full + [rest] * (rest > 0)
    for _ in range(lines):
        yield from line


class Reader:
    """Keeps `window` bursts requested, and passes on a word a cycle."""

    def __init__(self, channel: Channel, window: int, start: float) -> None:
        self._channel, self._window, self._now = channel, window, start
        self._asked = self._taken = 0
        self._accepted = 0.0

    def read(self, bursts: Iterable[int], passed: Log, room: Log | None = None) -> Process:
        """One series of bursts. `room` says from when there is a place for each word."""
        channel, most = self._channel, self._channel.most_in_flight
        requested: deque[int] = deque()
        for words in bursts:
            self._asked += 1
            self._accepted = larger(self._accepted, self._now) + 1
            if most and self._asked > most:
                yield channel.bursts, self._asked - most
                self._accepted = larger(self._accepted, channel.bursts.at(self._asked - most) + 1)
            channel.claim(self._accepted + LATENCY, words)
            requested.append(words)
            if len(requested) < self._window:
                self._now += 1
            else:
                yield from self._take(requested.popleft(), passed, room)
        for words in requested:
            yield from self._take(words, passed, room)

    def _take(self, words: int, passed: Log, room: Log | None) -> Process:
        self._taken += words
        yield self._channel.words, self._taken
        self._now = larger(self._now + words, self._channel.words.at(self._taken))
        last = passed.count + words
        passed.extend(last, self._now)
        if room:  # the words that have room are passed on, so only the next burst is held up
            yield room, last
            self._now = larger(self._now, room.at(last))
