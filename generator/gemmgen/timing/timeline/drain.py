"""The way out: the drain's slots, the epilogue with its reads, and the writer."""

from collections.abc import Generator, Iterator

from gemmgen.design import buffers
from gemmgen.timing import stages
from gemmgen.timing.memory import LATENCY
from gemmgen.timing.sizes import larger
from gemmgen.timing.timeline.contention import Channel
from gemmgen.timing.timeline.events import Log, Process
from gemmgen.timing.timeline.tiles import Tile, TiledCall, WindowCall
from gemmgen.timing.timeline.traffic import AddressBlock, bursts, read
from gemmgen.timing.transfers import c_pitch
from gemmgen_runtime.intmath import ceil_div

#: The words of the old C or the residual that wait in a skid buffer ahead of the epilogue.
_OLD_WORDS_AHEAD = 2


class Drain:
    def __init__(self, call: TiledCall, reads: Channel, writes: Channel) -> None:
        self._call, self._reads, self._writes = call, reads, writes
        self._per_word = call.spec.per_word(call.spec.out)
        #: When each round of a last step ends, and when its row of the queues is free again.
        self.rounds_done, self.rounds_drained = Log(), Log()
        #: When each slot could be sent, and when the epilogue has taken its sums.
        self.slots, self.slots_taken = Log(), Log()
        #: When each tile's side arrays are loaded, and when its last sums enter the epilogue.
        self._tiles_loaded, self._tiles_taken = Log(), Log()
        #: From when each word that C's port reads could be used.
        self._wanted = Log()
        #: The window engine fills `slots` itself, and starts later.
        self._is_engine = isinstance(call, WindowCall)
        self._start = stages.FIRST_TILE + self._is_engine * stages.WINDOW_PLAN
        self._last_read = 0.0

    def processes(self) -> list[Process]:
        call = self._call
        processes = [self._store()] if self._is_engine else [self._send_slots(), self._store()]
        if call.reads_memory:
            first = self._start + stages.SIDE_BLOCK - 1 + stages.BLOCK_TO_BURST
            processes += [read(self._side_blocks(), first, self._reads, self._wanted), self._load()]
        return processes

    @property
    def done(self) -> float:
        """The cycles of the call, once the processes have ended."""
        written = self._writes.words
        return max(written.at(written.count) + LATENCY, self._last_read) + stages.JOB_END

    def outlast(self, read: float) -> None:
        """The call also waits for a word that no result needs."""
        self._last_read = read

    def _c_block(self, tile: Tile) -> AddressBlock:
        whole, per_word = self._call.whole, self._per_word
        pitch = c_pitch(self._call.spec, whole)
        address = (tile.item * whole.n + tile.top) * pitch + tile.left // per_word
        return AddressBlock(address, tile.rows, ceil_div(tile.cols, per_word), pitch)

    def _array_blocks(self, tile: Tile) -> list[AddressBlock]:
        blocks = []
        for per_row, per_word in self._call.side_arrays:
            first, length = (tile.top, tile.rows) if per_row else (tile.left, tile.cols)
            words = ceil_div(first % per_word + length, per_word)
            blocks.append(AddressBlock(first // per_word, 1, words, 0))
        return blocks

    def _side_blocks(self) -> Iterator[AddressBlock]:
        """gg_side_reader."""
        call = self._call
        for tile in call.tiles:
            blocks = self._array_blocks(tile)
            if call.table_words and tile is call.tiles[0]:
                blocks.append(AddressBlock(0, 1, call.table_words, 0))
            blocks += [self._c_block(tile)] * call.matrices_read
            for index, block in enumerate(blocks):
                yield block._replace(turn=stages.SIDE_BLOCK + (0 if index else stages.SIDE_TILE))

    def _load(self) -> Process:
        """gg_side_inputs, which holds the side arrays of two tiles."""
        arrived, wanted, loaded = self._reads.words, self._wanted, 0.0

        def take(
            words: int, start: float, cycles: int
        ) -> Generator[tuple[Log, float], None, float]:
            first = wanted.count + 1
            wanted.extend(wanted.count + words, start + cycles, cycles / words)
            yield arrived, wanted.count
            there = max(arrived.at(first) + cycles - 1, arrived.at(wanted.count))
            return max(start + cycles, there + stages.READER)

        for number, tile in enumerate(self._call.tiles, 1):
            if self._call.matrices_read:  # those of the tile before are ahead in the queue
                yield self._tiles_taken, number - 1
                loaded = wanted.at(wanted.count)
            if words := sum(block.words for block in self._array_blocks(tile)):
                yield self._tiles_taken, number - 2
                loaded = yield from take(
                    words, max(loaded, self._tiles_taken.at(number - 2)), words
                )
            if number == 1 and (words := self._call.table_words):
                loaded = yield from take(words, loaded, stages.TABLE_LOAD)
            if self._call.matrices_read > 1:  # all of the old C comes before the residual
                block = self._c_block(tile)
                loaded = yield from take(block.rows * block.words, loaded, block.rows * block.words)
            self._tiles_loaded.extend(number, loaded)

    def _send_slots(self) -> Process:
        """gg_drain, which sends a round's slots once its sums are in the PEs' queues."""
        spec, taken = self._call.spec, self.slots_taken
        to_queue, depth = stages.sums_to_queue(spec), buffers.drain_depth(spec.pes)
        rounds = slots = 0
        sent: float = stages.FIRST_TILE - 1
        for tile in self._call.tiles:
            row_slots = ceil_div(tile.cols, spec.drain_elements)
            sent += 1  # to take the tile
            for top in range(0, tile.rows, spec.pes):
                rounds += 1
                if self._call.steps:
                    yield self.rounds_done, rounds
                    sent = max(sent, self.rounds_done.at(rounds) + to_queue - 1)
                count = min(spec.pes, tile.rows - top) * row_slots
                slots += count
                sent += count
                self.slots.extend(slots, sent)
                yield taken, slots - depth
                sent = max(sent, taken.at(slots - depth) + stages.CREDIT - stages.SKID)
                self.rounds_drained.extend(rounds, sent)

    def _store(self) -> Process:
        """gg_epilogue and gg_writer, a burst at a time."""
        call, spec, writes = self._call, self._call.spec, self._writes
        slots, written, old, wanted = self.slots, writes.words, self._reads.words, self._wanted
        reads_memory, reads_matrix = call.reads_memory, call.matrices_read > 0
        to_epilogue, to_writer = spec.pes + stages.DRAIN, stages.epilogue(spec, reads_memory)
        if self._is_engine:
            to_epilogue = stages.WINDOW_SUMS
        word_beats = self._per_word // spec.store_elements
        slot_beats = call.slot_elements // spec.store_elements
        most = writes.most_in_flight
        slots_before = stored = count = 0
        taken = announced = 0.0
        for number, tile in enumerate(call.tiles, 1):
            if reads_memory:
                yield self._tiles_loaded, number
                taken = larger(taken, self._tiles_loaded.at(number) + reads_matrix)
            row_beats, beat = ceil_div(tile.cols, spec.store_elements), 0
            for words in bursts(self._c_block(tile), buffers.WRITE_BURST):
                beats = min(words * word_beats, row_beats - beat)
                last_beats = beats - (words - 1) * word_beats
                first_slot = slots_before + beat // slot_beats + 1
                beat += beats
                last_slot = slots_before + ceil_div(beat, slot_beats)
                yield slots, last_slot
                taken = larger(taken, slots.at(first_slot) + to_epilogue - 1)

                # A word enters once the one a whole buffer ahead of it has been written.
                ahead = stored - buffers.WRITE_DEPTH
                yield written, ahead + words
                taken = larger(taken, written.at(ahead + 1) + stages.CREDIT - 1) + beats
                taken = larger(taken, written.at(ahead + words) + stages.CREDIT - 1 + last_beats)
                if self._is_engine:  # its sums may come more slowly than they leave
                    taken = max(taken, slots.at(last_slot) + to_epilogue + (beat - 1) % slot_beats)
                if reads_matrix:
                    word = wanted.count + words
                    yield old, word
                    there = larger(old.at(word - words + 1) + beats, old.at(word) + last_beats)
                    taken = larger(taken, there + stages.READER + stages.SKID - 1)
                    wanted.extend(word, taken + 1 - _OLD_WORDS_AHEAD * beats / words, word_beats)
                self.slots_taken.extend(last_slot, taken, slot_beats)
                if beat == row_beats:
                    slots_before, beat = last_slot, 0

                stored += words
                count += 1
                buffered = taken + to_writer
                announced = larger(announced + 1, buffered + stages.WRITE_ADDRESS)
                if most and count > most:
                    yield writes.bursts, count - most
                    announced = larger(announced, writes.bursts.at(count - most) + LATENCY + 1)
                writes.claim(announced + 1, words, buffered + stages.WRITE_DATA)
            self._tiles_taken.extend(number, taken)
