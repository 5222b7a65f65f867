"""The way out: the drain chain, the epilogue with its reads, and the writer."""

from gemmgen.design import hls_sizing, hls_streams
from gemmgen.timing import hls_stages, stages
from gemmgen.timing.hls_stages import HOP
from gemmgen.timing.memory import LATENCY
from gemmgen.timing.sizes import larger
from gemmgen.timing.timeline.contention import Channel
from gemmgen.timing.timeline.events import Log, Process
from gemmgen.timing.timeline.hls.reader import Reader, cut
from gemmgen.timing.timeline.tiles import Tile, TiledCall, WindowCall
from gemmgen_runtime.intmath import ceil_div


class Drain:
    def __init__(self, call: TiledCall, reads: Channel, writes: Channel) -> None:
        self._call, self._reads, self._writes = call, reads, writes
        self._per_word = call.spec.per_word(call.spec.out)
        self._adapter = hls_sizing.adapters(call.spec)["c"]
        #: When each round of a last step ends, and when its last PE's queue passes each word on.
        #: In the window engine a round is one pixel, and the queue is that of its sums.
        self.rounds_done, self.queue_left = Log(), Log()
        #: When the epilogue takes each word from the drain chain, whose last stream holds `_slack`.
        self._taken, self._slack = Log(), hls_streams.queues(call.spec)["drain_chain"].depth
        self._merged = self._last_read = 0.0
        #: When each word of the old C or the residual is fetched, and from when it has a place.
        self._old, self._old_room = Log(), Log()
        #: When each word of each side array is fetched.
        self._sides = [Log() for _ in call.side_arrays]
        self._table = Log()

    def processes(self) -> list[Process]:
        return [self._finish(), self._fetch()] if self._call.reads_memory else [self._finish()]

    @property
    def done(self) -> float:
        """The cycles of the call, once the processes have ended."""
        written = self._writes.words
        return max(written.at(written.count) + LATENCY, self._last_read)

    def outlast(self, read: float) -> None:
        """The call also waits for a word that no result needs."""
        self._last_read = read

    def _side_words(self, tile: Tile) -> list[int]:
        return [
            ceil_div(tile.top % per_word + tile.rows if per_row else tile.cols, per_word)
            for per_row, per_word in self._call.side_arrays
        ]

    def _fetch(self) -> Process:
        """`fetch_inputs`. The arrays take turns, and each turn waits for memory once."""
        call, (longest, window) = self._call, self._adapter.read
        reader = Reader(self._reads, window, hls_stages.FIRST_REQUEST)
        is_alone = len(self._sides) + call.matrices_read == 1
        turn = len(call.tiles) if is_alone else hls_streams.tiles_per_turn(call.spec)
        if call.matrices_read:
            last = "residual_words" if call.whole.residual else "old_words"
            self._old_room.extend(hls_streams.queues(call.spec)[last].depth, 0, 0)
        yield from reader.read(cut(1, call.table_words, longest), self._table)
        for first in range(0, len(call.tiles), turn):
            tiles = call.tiles[first : first + turn]
            side_words = [*map(self._side_words, tiles)]
            for index, fetched in enumerate(self._sides):
                bursts = (n for words in side_words for n in cut(1, words[index], longest))
                yield from reader.read(bursts, fetched)
            for left in reversed(range(call.matrices_read)):
                rows = ((tile.rows, ceil_div(tile.cols, self._per_word)) for tile in tiles)
                bursts = (n for lines, words in rows for n in cut(lines, words, longest))
                # An old C that the residual follows has room for a whole turn.
                logs = (Log(), None) if left else (self._old, self._old_room)
                yield from reader.read(bursts, *logs)

    def _finish(self) -> Process:
        """The merges, `finish_rows` and `write_c`, a burst at a time."""
        call, spec, writes = self._call, self._call.spec, self._writes
        is_engine, word_beats = isinstance(call, WindowCall), self._per_word // spec.store_elements
        to_epilogue = hls_stages.WINDOW_SUMS if is_engine else hls_stages.chain(spec)
        round_rows, slot_beats = (
            1 if is_engine else spec.pes,
            call.slot_elements // spec.store_elements,
        )
        most = min(self._adapter.write.outstanding, writes.most_in_flight or hls_sizing.OPEN_WRITES)
        side_words, sliced = [0] * len(self._sides), [0.0] * len(self._sides)
        ends = [0]
        rounds = 0
        now = 0.0
        if call.table_words:
            yield self._table, call.table_words
            now = self._table.at(1) + HOP + stages.TABLE_LOAD
        for tile in call.tiles:
            row_beats = ceil_div(tile.cols, spec.store_elements)
            # The beats that can leave before a round's last sums are made.
            early = min(ceil_div(tile.cols, spec.lanes), row_beats)
            if is_engine:
                early = (row_beats - 1) // slot_beats * slot_beats + 1
            row = list(cut(1, ceil_div(tile.cols, self._per_word), self._adapter.write.burst))
            for index, words in enumerate(self._side_words(tile)):
                per_row, per_word = call.side_arrays[index]
                fetched, first = self._sides[index], side_words[index] + 1
                side_words[index] += words
                yield fetched, side_words[index]
                cycles = 0 if per_row else ceil_div(tile.cols, min(spec.store_elements, per_word))
                sliced[index] = larger(sliced[index], fetched.at(first) + HOP) + cycles
                now = larger(now, sliced[index] + HOP - row_beats * (not per_row))
            for top in range(0, tile.rows, round_rows):
                rounds += 1
                yield self.rounds_done, rounds
                now = larger(now, self.rounds_done.at(rounds) + to_epilogue - early)
                rows = min(round_rows, tile.rows - top)
                for _ in range(rows):
                    left = row_beats
                    for words in row:
                        beats = min(words * word_beats, left)
                        left -= beats
                        now += beats
                        ends.append(ends[-1] + words)
                        if call.matrices_read:
                            yield self._old, ends[-1]
                            now = larger(now, self._old.at(ends[-1]) + HOP)
                            self._old_room.extend(self._old_room.count + words, now, word_beats)
                        if len(ends) > most + 1:
                            yield writes.words, ends[-1 - most]
                            now = larger(now, writes.words.at(ends[-1 - most]) + 1)
                        writes.claim(now + HOP - words + 1, words)
                if is_engine:
                    slots = rounds * ceil_div(row_beats, slot_beats)
                    self.queue_left.extend(slots, now - to_epilogue, slot_beats)
                else:
                    self._merge(tile, rows, self.rounds_done.at(rounds), now - to_epilogue)

    def _merge(self, tile: Tile, rows: int, summed: float, taken: float) -> None:
        """A round leaves the queues at a word a cycle, while the drain chain has room.

        Its last sums were made at `summed`, and the epilogue took them at `taken`.
        """
        spec = self._call.spec
        slots = ceil_div(tile.cols, spec.drain_elements)
        gap = ceil_div(tile.cols, spec.store_elements) / slots
        self._taken.extend(self._taken.count + rows * slots, taken, gap)
        unhindered = max(self._merged, summed - slots) + rows * slots
        self._merged = max(unhindered, self._taken.at(self._taken.count - self._slack))
        self.queue_left.extend(self.queue_left.count + slots, self._merged, gap)
