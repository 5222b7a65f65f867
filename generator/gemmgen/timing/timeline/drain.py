"""The clocks of the way out: the drain's slots, the epilogue, and the banks that take C."""

from collections import deque

from gemmgen.design import buffers, datapath
from gemmgen.design.spec import Spec
from gemmgen.timing.memory import LATENCY
from gemmgen.timing.timeline.tiles import Tile, round_group

#: The cycle of a call in which the first tile's slots could start.
_FIRST_SLOT = 6


class Drain:
    """Its times are those at the head of the chain: `to_bus` before the bus sees the word."""

    def __init__(self, spec: Spec, first: Tile, first_word: float) -> None:
        self.spec = spec
        reads_memory = bool(first.side.words)
        self.to_bus = spec.pes + 9 + 2 * reads_memory + datapath.epilogue_latency(spec)
        self.to_queue = 1 + datapath.map_latency(spec) + datapath.reduce_latency(spec)
        self.slot = self.store = float(_FIRST_SLOT)
        #: When the epilogue's reads have arrived, and when its addresses let the next tile's.
        self.side = self.asked = first_word
        blocks = {"bias": 1, "requantize": 2, "accumulate": 1}
        self.side_turn = 5 + 2 * sum(blocks.get(step, 0) for step in spec.epilogue)
        #: One for each of a tile's `writers`.
        self.banks = [(first_word - self.to_bus) * bool(first.operands)] * len(first.writers)
        #: While a tile's last block is in use, the next tile's first may be loaded already.
        self.next_blocks = [server.full_block for server in first.writers]
        # For each row of the PEs' queues: when it is free again, and the rows of C in it.
        depth = max(spec.drain_rows // round_group(spec), 1)
        self.freed = deque([0.0] * depth, depth)
        self.queued = deque([0.0] * depth, depth)
        #: Bus words stored so far, and for some later words the earliest time.
        self.stored = 0.0
        self.holds: deque[tuple[float, float]] = deque()

    @property
    def clocks(self) -> list[float]:
        return [self.slot, self.store, self.side, self.asked, *self.banks, self.freed[0]]

    @clocks.setter
    def clocks(self, values: list[float]) -> None:
        later = values[0] - self.slot
        self.slot, self.store, self.side, self.asked, *self.banks, _ = values
        self.freed = deque((time + later for time in self.freed), self.freed.maxlen)
        self.holds = deque((word, time + later) for word, time in self.holds)

    def waiting_rows(self, tile: Tile) -> float:
        """The rows of C that fit between the PEs' queues and the bus."""
        in_writer = buffers.WRITE_DEPTH / tile.results.row_written.words
        return in_writer + buffers.drain_depth(self.spec) / tile.slots

    def read_operands(self, tile: Tile, steps: int, last: bool, free: float, start: float) -> None:
        """Charges the banks with a block's reads, which they cannot do too long before."""
        for i, server in enumerate(tile.writers):
            clock = self.banks[i] + (server.last_block if last else server.full_block)
            earliest = (free if server.full_block else start) - server.ahead - self.to_bus
            self.banks[i] = max(clock, earliest - server.per_step) + steps * server.per_step

    def hold_writes(self, until: float) -> None:
        """The next word is not written before then, so a full writer stops the epilogue."""
        self.holds.append((self.stored + buffers.WRITE_DEPTH, until - self.to_bus))

    def empty(self, tile: Tile, start: float) -> float:
        """Takes a tile whose last step could start then. Returns when its last round starts."""
        spec, banks = self.spec, self.banks
        # Slots run ahead of the epilogue by their queue, less the trip down the chain.
        spare = buffers.drain_depth(spec) * tile.beats / tile.slots - spec.pes - 9
        if tile.side.words:
            self.side += tile.results.columns.words
            self.store = max(self.store, self.side - spec.pes, self.asked - spec.pes)
            self.asked += self.side_turn
        self.slot += 1
        row_cost = tile.results.row_written.cost + tile.side.cost / tile.rows
        row_words = tile.results.row_written.words
        behind = sum(self.queued) + self.waiting_rows(tile) * row_cost
        for index, (rows, beats) in enumerate(tile.rounds):
            begin = self.slot
            behind -= self.queued[0]
            if tile.operands:
                start = max(start + max(tile.words, beats) * (index > 0), self.freed[0])
                for clock, server in zip(banks, tile.writers, strict=True):
                    start = max(start, clock + self.to_bus - behind * server.row_slack / row_cost)
                begin = max(begin, start + tile.words + self.to_queue)
            self.store = max(self.store, begin) + rows * tile.beats
            self.stored += rows * row_words
            while self.holds and self.holds[0][0] < self.stored:
                word, time = self.holds.popleft()
                self.store = max(self.store, time + (self.stored - word) / row_words * tile.beats)
            self.slot = max(begin + rows * tile.slots, self.store - spare)
            for i, server in enumerate(tile.writers):
                earliest = begin + tile.results.last_burst - server.ahead - self.next_blocks[i]
                banks[i] = max(banks[i], earliest) + rows * server.per_row
            self.freed.append(self.slot + 1)
            self.queued.append(rows * row_cost)
            behind += rows * row_cost
        if tile.results.row_read.words:  # the next tile's reads come after this one's old C
            self.side = self.store + spec.pes + 4 - 2 * tile.beats / row_words
        return start

    def done(self, last: Tile) -> float:
        """When the last write response has raised done."""
        written = max([self.store + last.results.last_burst, *self.banks])
        return written + self.to_bus + LATENCY + 8
