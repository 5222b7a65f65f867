"""The way in: each operand's reader, splitter and feeder, and the sequencer with the chain."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from gemmgen.design import datapath, hls_sizing, hls_streams
from gemmgen.timing import hls_stages
from gemmgen.timing.hls_stages import HOP
from gemmgen.timing.timeline.contention import Channel
from gemmgen.timing.timeline.convolution import Walk
from gemmgen.timing.timeline.events import Log, Process
from gemmgen.timing.timeline.hls import convolution
from gemmgen.timing.timeline.hls.reader import Reader, cut
from gemmgen.timing.timeline.tiles import Tile, TiledCall
from gemmgen.timing.transfers import storage
from gemmgen_runtime.intmath import ceil_div


class Feeder:
    """From memory to the stream that the array reads.

    That stream's *items* are rounds of A, or words of lanes of B.
    """

    def __init__(self, call: TiledCall, role: str, channel: Channel) -> None:
        spec = call.spec
        self._call, self._role, self._channel = call, role, channel
        self._sizing = hls_sizing.feeders(spec)[role == "b"]
        self._storage = storage(spec, call.whole, role)
        self._per_word = spec.per_word(self._sizing.format)
        self._width = spec.b_width if role == "b" else spec.a_width
        self._item_lines = spec.lanes if role == "b" else spec.pes
        queues = hls_streams.queues(spec)
        self._way_depth = queues[f"{role}_ways"].depth
        self._column_depth = queues[f"{role}_columns"].depth
        self._item_depth = queues["b_rows" if role == "b" else "a_queue"].depth
        #: When each word enters the ways, and from when it has a place there.
        self._words, self._room = Log(), Log()
        #: When each word along K has been split, and when its last step has been fed.
        self._split, self._fed = Log(), Log()
        #: When each item is there, and when the array takes it.
        self.supply, self.demand = Log(), Log()
        self._walk = Walk(call, call.convolves) if call.convolves and role == "a" else None

    def processes(self) -> list[Process]:
        reader = Reader(self._channel, self._sizing.reads.outstanding, hls_stages.FIRST_REQUEST)
        bursts = (words for tile in self._call.tiles for words in self._bursts(tile))
        reading = [reader.read(bursts, self._words, self._room)]
        if self._walk:
            reading = convolution.processes(self._walk, self._channel, self._words, self._room)
        if self._storage == "along":
            self._room.extend(self._way_depth * self._block_words, 0, 0)
            return [*reading, self._transpose(), self._feed()]
        ways = 1 if self._storage == "packed" else self._call.spec.k_width
        self._room.extend(self._way_depth * ways, 0, 0)
        return [*reading, self._feed()]

    @property
    def _block_words(self) -> int:
        return min(self._call.spec.a_burst, ceil_div(self._call.k, self._per_word))

    def _tile_words(self, lines: int) -> int:
        """Of an operand that is not stored along K."""
        if self._storage == "packed":
            return self._call.spec.streams[self._role].tile_words(lines, self._call.k)
        return self._call.k * ceil_div(lines, self._per_word)

    def _blocks(self) -> Iterator[int]:
        """The words of a line in each block along K."""
        if self._walk:
            return (words for _, _, words in self._walk.blocks)
        row, most = ceil_div(self._call.k, self._per_word), self._call.spec.a_burst
        return (min(most, row - offset) for offset in range(0, row, most))

    def _bursts(self, tile: Tile) -> Iterator[int]:
        lines, longest = tile.lines(self._role), self._sizing.reads.burst
        if self._storage == "along":
            for words in self._blocks():
                yield from cut(lines, words, longest)
        elif self._storage == "across":
            yield from cut(self._call.k, ceil_div(lines, self._per_word), longest)
        else:
            yield from cut(1, self._tile_words(lines), longest)

    def _transpose(self) -> Process:
        """`split_along_k`, which takes the same word of every line in turn."""
        before = count = 0
        now = 0.0
        for tile in self._call.tiles:
            lines = tile.lines(self._role)
            ahead = self._column_depth // ceil_div(lines, self._width)
            for words in self._blocks():
                early = self._make_room(before + lines * words, now)
                for word in range(1, words + 1):
                    count += 1
                    last = before + (lines - 1) * words + word
                    yield self._words, last
                    yield self._fed, count - ahead
                    now = max(now + lines, self._words.at(last) + HOP, self._fed.at(count - ahead))
                    self._split.extend(count, now)
                before += lines * words
                self._free(lines * words - early, now, 1 / words)

    def _make_room(self, word: int, start: float) -> float:
        """Where the ways cannot hold all up to `word`, the first ones leave as the rest arrive."""
        early = max(word - self._room.count, 0)
        self._free(early, start + early)
        return early

    def _free(self, words: float, time: float, gap: float = 1) -> None:
        if words > 0:
            self._room.extend(self._room.count + words, time, gap)

    def _feed(self) -> Process:
        """`feed_a` or `feed_b`, a step at a time; and the splitter, unless it transposes."""
        call, along = self._call, self._storage == "along"
        steps_in_word = max(self._per_word // call.spec.k_width, 1)
        before = split = 0
        now = 0.0
        for tile in call.tiles:
            lines = tile.lines(self._role)
            beats, items = ceil_div(lines, self._width), ceil_div(lines, self._item_lines)
            total, used = self._tile_words(lines), 0
            row = ceil_div(lines, self._per_word)
            last_beats = ceil_div((lines - 1) % self._per_word + 1, self._width)
            for step in range(1, call.steps + 1):
                if along:
                    if (step - 1) % steps_in_word == 0:
                        split += 1
                        yield self._split, split
                    now = max(now + beats, self._split.at(split) + HOP)
                else:
                    if self._storage == "across":
                        upto = min(step * call.spec.k_width, call.k) * row
                        first, tail = upto - row + 1, last_beats
                    else:
                        upto = ceil_div(step * total, call.steps)
                        first, tail = min(used + 1, upto), 1
                    early = self._make_room(before + upto, now)
                    yield self._words, before + upto
                    there = self._words.at(before + first) + beats
                    there = max(there, self._words.at(before + upto) + tail)
                    now = max(now + beats, there + 2 * HOP - 1)
                last = self.supply.count + items
                self.supply.extend(last, now + HOP, max(beats / items, 1))
                yield self.demand, last - self._item_depth
                now = max(now, self.demand.at(last - self._item_depth))
                if not along:
                    self._free(upto - used - early, now - HOP)
                    used = upto
                elif step % steps_in_word == 0 or step == call.steps:
                    self._fed.extend(split, now)
            before += total


class _Round(NamedTuple):
    """A round whose rows wait in the drain queues."""

    #: The words of one PE's queue, up to the end of this round's row.
    end: int
    rows: int
    #: What a row takes to leave.
    row_cycles: int


def _lead(waiting: deque[_Round]) -> int:
    """How long before the oldest round has left, the newest has room.

    The last PEs have no row in a short round, so only the first ones' queues must be emptied.
    """
    oldest = waiting[0]
    return (oldest.rows - min(one.rows for one in waiting)) * oldest.row_cycles


def sequence(call: TiledCall, a: Feeder, b: Feeder, rounds_done: Log, queue_left: Log) -> Process:
    """`sequence_b`, and the first PE. Only the last step of a tile is followed round by round.

    `queue_left` counts the words that leave the drain queue of a round's last PE.
    """
    spec, steps = call.spec, call.steps
    hazard = datapath.hls_hazard_cycles(spec)
    depth = hls_streams.queues(spec)["drain_queue"].depth
    queued = rounds_before = words_before = 0
    waiting: deque[_Round] = deque()
    now: float = hls_stages.FIRST_REQUEST
    for tile in call.tiles:
        words, rounds = ceil_div(tile.cols, spec.lanes), ceil_div(tile.rows, spec.pes)
        padding = max(hazard - rounds * words, 0)
        for step in range(1, max(steps, 1) + 1):
            if steps:
                yield a.supply, rounds_before + rounds
                yield b.supply, words_before + words
                first = max(b.supply.at(words_before + 1) + HOP, a.supply.at(rounds_before + 1))
                now = max(now + words, first + words, b.supply.at(words_before + words) + HOP + 1)
                words_before += words
                b.demand.extend(words_before, now - 2 * HOP)
            else:
                now += words
            if step < steps:
                rounds_before += rounds
                now = max(now + (rounds - 1) * words, a.supply.at(rounds_before) + words)
                a.demand.extend(rounds_before, now - words, words)
                now += padding
                continue
            for index in range(rounds):
                now += words * (index > 0)
                if steps:
                    rounds_before += 1
                    now = max(now, a.supply.at(rounds_before) + words)
                    a.demand.extend(rounds_before, now - words)
                rounds_done.extend(rounds_done.count + 1, now)
                queued += ceil_div(tile.cols, spec.drain_elements)
                rows = min(spec.pes, tile.rows - index * spec.pes)
                waiting.append(_Round(queued, rows, ceil_div(tile.cols, spec.store_elements)))
                while waiting[0].end < queued - depth:
                    waiting.popleft()
                yield queue_left, queued - depth
                now = max(now, queue_left.at(queued - depth) - _lead(waiting))
