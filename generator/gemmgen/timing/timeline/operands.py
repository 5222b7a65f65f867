"""The way in: the feeders of A and B, B's row buffer, and the sequencer."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from gemmgen.design import datapath
from gemmgen.design.buffers import ROW_SLOTS
from gemmgen.design.spec import Spec
from gemmgen.timing import stages
from gemmgen.timing.sizes import larger
from gemmgen.timing.timeline.contention import Channel
from gemmgen.timing.timeline.convolution import ConvolutionReader, Walk
from gemmgen.timing.timeline.events import Log, Process
from gemmgen.timing.timeline.tiles import Tile, TiledCall
from gemmgen.timing.timeline.traffic import AddressBlock, read
from gemmgen.timing.transfers import storage
from gemmgen_runtime.intmath import ceil_div


class Feeder:
    """gg_feeder. It hands over *items*: beats if it has a transposer, and else bus words."""

    def __init__(self, call: TiledCall, role: str, channel: Channel) -> None:
        self._call, self._role, self._channel = call, role, channel
        self._storage = kind = storage(call.spec, call.whole, role)
        self._per_word = call.spec.per_word(call.spec.b if role == "b" else call.spec.a)
        self.width = call.spec.b_width if role == "b" else call.spec.a_width
        self._turns = kind == "along" or (kind == "across" and call.spec.k_width > 1)
        #: When each item is there, and from when the array could take it.
        self.supply = Log() if self._turns else channel.words
        self.demand = Log()
        #: From an item's time in `supply` to its first beat at the feeder's output.
        self.latency = 0 if self._turns else stages.READER + stages.SKID
        self._preparing = 0
        self._walk = Walk(call, call.convolves) if call.convolves and role == "a" else None
        if kind == "packed":
            self.latency += stages.UNPACKER
            self._preparing = stages.run_length(call.spec.streams[role])

    def processes(self) -> list[Process]:
        wanted = Log() if self._turns else self.demand
        if self._walk:
            windows = ConvolutionReader(self._walk, self._channel)
            return [*windows.processes(wanted), self._transpose(windows.arrived, wanted)]
        blocks = (block for tile in self._call.tiles for block in self._blocks(tile))
        reader = read(blocks, stages.FIRST_REQUEST + self._preparing, self._channel, wanted)
        return [reader, self._transpose(self._channel.words, wanted)] if self._turns else [reader]

    def items(self, lines: int) -> tuple[int, int]:
        """A tile's items for `lines` rows or columns, and the beats in a step's last item."""
        beats, steps = ceil_div(lines, self.width), self._call.steps
        if self._turns:
            return steps * beats, 1
        if self._storage == "packed":
            return self._call.spec.streams[self._role].tile_words(lines, self._call.k), 1
        last = (lines - 1) % self._per_word + 1
        return steps * ceil_div(lines, self._per_word), ceil_div(last, self.width)

    def _blocks(self, tile: Tile) -> Iterator[AddressBlock]:
        """gg_operand_blocks, or gg_packed_runs."""
        call, per_word, lines = self._call, self._per_word, tile.lines(self._role)
        whole, burst = call.whole, call.spec.a_burst
        first, length = (tile.left, whole.m) if self._role == "b" else (tile.top, whole.n)
        if self._storage == "packed":
            stream = call.spec.streams[self._role]
            address = tile.item * stream.words(length, whole.k) + stream.words(first, whole.k)
            turn = stages.TILE_TURN + self._preparing
            yield AddressBlock(address, 1, stream.tile_words(lines, call.k), 0, turn)
        elif self._storage == "across":
            pitch = ceil_div(length, per_word)
            address = tile.item * whole.k * pitch + first // per_word
            yield AddressBlock(address, call.k, ceil_div(lines, per_word), pitch, stages.TILE_TURN)
        else:
            pitch, row = ceil_div(whole.k, per_word), ceil_div(call.k, per_word)
            address = (tile.item * length + first) * pitch
            for offset in range(0, row, burst):
                turn = stages.BLOCK_TURN if offset else stages.TILE_TURN
                yield AddressBlock(address + offset, lines, min(burst, row - offset), pitch, turn)

    def _slot_contents(self) -> Iterator[tuple[int, int]]:
        """The words that fill each slot of the transposer, and the beats that empty it."""
        k, k_width, per_word = self._call.k, self._call.spec.k_width, self._per_word
        along = self._storage == "along"
        span = self._call.spec.a_burst * per_word if along else k_width
        blocks = [min(span, k - start) for start in range(0, k, span)]
        if self._walk:
            blocks = [words * per_word for _, _, words in self._walk.blocks]
        for tile in self._call.tiles:
            lines = tile.lines(self._role)
            beats, row = ceil_div(lines, self.width), ceil_div(lines, per_word)
            for terms in blocks:
                words = lines * ceil_div(terms, per_word) if along else terms * row
                yield words, beats * ceil_div(terms, k_width)

    def _transpose(self, arrived: Log, wanted: Log) -> Process:
        """gg_transposer. A slot is read out once it is full, and filled once it is empty."""
        along = self._storage == "along"
        slots = stages.TRANSPOSER_SLOTS if along else stages.INTERLEAVER_SLOTS
        queue = 0 if along else stages.FIFO
        demand = self.demand
        held: deque[tuple[int, float]] = deque()
        word = beat = 0
        filled = emptied = 0.0
        for words, beats in self._slot_contents():
            if len(held) == slots:
                last_beat, earliest = held.popleft()
                yield demand, last_beat - stages.TRANSPOSER_BEATS
                freed = max(earliest, demand.at(last_beat - stages.TRANSPOSER_BEATS) + 1)
                filled = max(filled, freed + stages.CREDIT - 1)
            word += words
            beat += beats
            wanted.extend(word, filled + words)
            yield arrived, word
            filled = max(filled + words, arrived.at(word) + stages.READER)
            emptied = max(emptied, filled + queue) + beats
            self.supply.extend(beat, emptied + stages.TRANSPOSER)
            held.append((beat, emptied))


def buffer_rows(call: TiledCall, b: Feeder, steps_ready: Log, steps_done: Log) -> Process:
    """gg_row_buffer, which takes a step's row of B whenever one of its slots is free."""
    supply, demand, steps = b.supply, b.demand, call.steps
    before = count = 0
    filled = 0.0
    for tile in call.tiles:
        beats = ceil_div(tile.cols, b.width)
        items, last_beats = b.items(tile.cols)
        gap = larger(beats * steps / items, 1)
        for step in range(steps):
            count += 1
            yield steps_done, count - ROW_SLOTS
            first = before + step * items // steps + 1
            last = before + ceil_div((step + 1) * items, steps)
            filled = larger(filled, steps_done.at(count - ROW_SLOTS) + stages.CREDIT - 1)
            filled += larger(beats, last - demand.count)
            demand.extend(last, filled, gap)
            yield supply, last
            there = larger(supply.at(first) + beats, supply.at(last) + last_beats)
            filled = larger(filled, there + b.latency - 1)
            steps_ready.extend(count, filled + stages.ROW_BUFFER)
        before += items


class _Rounds(NamedTuple):
    """Rounds of one step that are taken together."""

    #: Beats of A in all of them, and in the last.
    beats: int
    last_beats: int
    #: Cycles from the start of the first to the start of the last, if nothing stalls.
    span: int


def sequence(
    call: TiledCall,
    a: Feeder,
    steps_ready: Log,
    steps_done: Log,
    rounds_done: Log,
    rounds_drained: Log,
) -> Process:
    """gg_sequencer. Only the last step of a tile is followed round by round."""
    spec, steps = call.spec, call.steps
    supply, demand = a.supply, a.demand
    hazard = datapath.hazard_cycles(spec)
    before = count = queued = 0
    # When the latest round started, and when the array could start another.
    start = free = 0.0
    for tile in call.tiles:
        words = ceil_div(tile.cols, spec.lanes)
        early_step, last_step = _rounds(spec, tile.rows, words)
        items, step_tail = a.items(tile.rows)
        all_beats = steps * ceil_div(tile.rows, spec.a_width)
        beat, sums_back = 0, 0.0
        for step in range(steps):
            count += 1
            is_last = step == steps - 1
            groups = last_step if is_last else early_step
            for index, (beats, last_beats, span) in enumerate(groups):
                first = before + beat * items // all_beats + 1
                beat += beats
                last = before + ceil_div(beat * items, all_beats)
                # A round of A is sent as soon as the round before has started.
                sending = larger(span + last_beats, last - demand.count)
                start += sending
                demand.extend(last, start - 1, sending / (last - first + 1))
                yield supply, last
                tail = min(step_tail, beats) if index == len(groups) - 1 else 1
                there = larger(supply.at(first) + beats, supply.at(last) + tail)
                start = max(start, free + span, there + a.latency)
                if is_last:
                    queued += 1
                    yield rounds_drained, queued - spec.drain_rows
                    room = rounds_drained.at(queued - spec.drain_rows) + stages.CREDIT
                    start = larger(start, room)
                if not index:
                    yield steps_ready, count
                    start = max(start, steps_ready.at(count), sums_back)
                    sums_back = start + hazard
                free = start + words
                if is_last:
                    rounds_done.extend(queued, free - 1)
            steps_done.extend(count, free - 1)
        before += items


def _rounds(spec: Spec, rows: int, words: int) -> tuple[list[_Rounds], list[_Rounds]]:
    """A step as its first round and the rest, and the same step round by round."""
    full = ceil_div(spec.pes, spec.a_width)
    before, rest = divmod(rows - 1, spec.pes)
    last = ceil_div(rest + 1, spec.a_width)
    each = [_Rounds(full, full, 0)] * before + [_Rounds(last, last, 0)]
    if before < 2:
        return each, each
    return [
        each[0],
        _Rounds((before - 1) * full + last, last, (before - 1) * max(words, full)),
    ], each
