"""The cycles of one call of the RTL, as a recurrence over blocks of K and rounds of the drain.

Every part has a clock: the time at which it has done the work given to it so far. The array waits
for the latest of them, and holds back any that would run further ahead than its buffers allow.
Runs of like blocks, tiles or batch items soon settle into a fixed pace, and the rest of each run is
a multiplication, so the size of the problem does not matter.
"""

from collections import deque
from collections.abc import Callable
from functools import partial

from gemmgen import buffers, datapath
from gemmgen.intmath import ceil_div
from gemmgen.model.memory import LATENCY, banks
from gemmgen.model.timeline_costs import TileCosts, block_steps, tile_costs
from gemmgen.spec import Spec
from gemmgen.work import Problem

_EMPTY_CALL = 5
_FIRST_TILE = 6
_FIRST_WORD = 8 + LATENCY
_SETTLING = 12


def cycles(spec: Spec, problem: Problem, memory: str = "ideal") -> int:
    """From the accepted start to done, for compact matrices with every built-in step on."""
    if 0 in (problem.n, problem.m, problem.batch):
        return _EMPTY_CALL
    return round(_Timeline(spec, problem, memory).run())


class _Timeline:
    def __init__(self, spec: Spec, problem: Problem, memory: str) -> None:
        self.spec, self.problem = spec, problem
        self.banks = banks(spec, memory)
        self.down, self.across = ceil_div(problem.n, spec.tile_n), ceil_div(problem.m, spec.tile_m)
        self.heights = (min(spec.tile_n, problem.n), problem.n - (self.down - 1) * spec.tile_n)
        self.widths = (min(spec.tile_m, problem.m), problem.m - (self.across - 1) * spec.tile_m)
        self.tiles = {
            (rows, cols): tile_costs(spec, problem, self.banks, rows, cols)
            for rows in set(self.heights)
            for cols in set(self.widths)
        }
        self.steps = ceil_div(problem.k, spec.k_width)
        self.block = block_steps(spec, problem)
        self.to_drain = 1 + datapath.map_latency(spec) + datapath.reduce_latency(spec)
        first = self.tiles[self.heights[0], self.widths[0]]
        self.row_start = self.array = 0.0
        self.slot = self.store = float(_FIRST_TILE)
        self.side = float(_FIRST_WORD)
        self.reads = [float(_FIRST_WORD)] * len(first.readers)
        self.writes = [float(_FIRST_WORD - spec.pes - 12) * bool(self.steps)] * len(first.writers)
        self.freed = deque([0.0] * spec.drain_rows, spec.drain_rows)
        self.queued = deque([0.0] * spec.drain_rows, spec.drain_rows)

    def run(self) -> float:
        self.repeat(self.problem.batch, self.item)
        last = self.tiles[self.heights[1], self.widths[1]]
        reads_memory = bool({"accumulate", "bias", "requantize"} & set(self.spec.epilogue))
        to_bus = self.spec.pes + 9 + 2 * reads_memory + datapath.epilogue_latency(self.spec)
        written = max([self.store + last.last_burst, *self.writes])
        return written + to_bus + LATENCY + 8

    def item(self) -> None:
        self.repeat(self.down - 1, partial(self.band, self.heights[0]))
        self.band(self.heights[1])

    def band(self, rows: int) -> None:
        self.repeat(self.across - 1, partial(self.tile, self.tiles[rows, self.widths[0]]))
        self.tile(self.tiles[rows, self.widths[1]])

    def tile(self, tile: TileCosts) -> None:
        if self.steps:
            self.array = max(self.array, self.row_start + tile.rounds[0].beats)
            full = (self.steps - 1) // self.block
            self.repeat(full, partial(self.compute, tile, self.block, False))
            self.compute(tile, self.steps - full * self.block, True)
            self.array -= tile.step
        self.drain(tile)

    def compute(self, tile: TileCosts, steps: int, last: bool) -> None:
        free = start = self.array
        reads = self.reads
        for i, server in enumerate(tile.readers):
            reads[i] += (server.last_block if last else server.full_block) + server.per_step
            start = max(start, reads[i] + server.block_delay)
        final = start + (steps - 1) * tile.step
        for i, server in enumerate(tile.readers):
            since = free if server.full_block else start
            reads[i] = max(reads[i], since - server.ahead) + (steps - 1) * server.per_step
            if server.per_step:
                final = max(final, reads[i] + server.step_delay)
        writes = self.writes
        offset = self.spec.pes + 12
        for i, server in enumerate(tile.writers):
            since = free if server.full_block else start
            clock = writes[i] + (server.last_block if last else server.full_block) + server.per_step
            writes[i] = max(clock, since - server.ahead - offset) + (steps - 1) * server.per_step
        self.array = final + tile.step

    def drain(self, tile: TileCosts) -> None:
        spec, writes = self.spec, self.writes
        buffered = (buffers.drain_depth(spec) - spec.pes - 8) * tile.beats / tile.slots
        if tile.column_words or "accumulate" in spec.epilogue:
            self.side += tile.column_words
            self.store = max(self.store, self.side - spec.pes)
        self.slot += 1
        start = self.array
        unit = tile.writers[-1].per_row if tile.writers else 0
        pending = sum(self.queued) - self.queued[0]
        for index, one in enumerate(tile.rounds):
            ready = 0.0
            if self.steps:
                if index:
                    start += max(tile.words, one.beats)
                start = max(start, self.freed[0])
                for i, server in enumerate(tile.writers):
                    start = max(start, writes[i] - pending - server.behind + spec.pes + 12)
                ready = start + tile.words + self.to_drain
            begin = max(self.slot, ready)
            self.store = max(self.store, begin) + one.rows * tile.beats
            self.slot = max(begin + one.rows * tile.slots, self.store - buffered)
            for i, server in enumerate(tile.writers):
                writes[i] = (
                    max(writes[i], begin - server.ahead + tile.last_burst)
                    + one.rows * server.per_row
                )
            self.freed.append(self.slot + 1)
            self.queued.append(one.rows * unit)
            pending += one.rows * unit - self.queued[0]
        if "accumulate" in spec.epilogue:
            self.side = self.store + spec.pes - 2
        self.row_start, self.array = start, start + tile.words

    def state(self) -> list[float]:
        scalars = [self.row_start, self.array, self.slot, self.store, self.side]
        return [*scalars, *self.reads, *self.writes, self.freed[0]]

    def repeat(self, count: int, body: Callable[[], None]) -> None:
        history = [self.state()]
        pace: list[float] = []
        done = 0
        while done < count:
            body()
            done += 1
            if count - done < 2:
                continue
            history.append(self.state())
            before, pace = pace, [new - old for old, new in zip(*history[-2:], strict=True)]
            steady = done > 1 and all(abs(a - b) < 1e-3 for a, b in zip(before, pace, strict=True))
            if steady or done == _SETTLING:
                if not steady:
                    span = _SETTLING // 2
                    pace = [
                        (new - old) / span
                        for old, new in zip(history[-1 - span], history[-1], strict=True)
                    ]
                self.skip([(count - done - 1) * one for one in pace])
                done = count - 1

    def skip(self, by: list[float]) -> None:
        moved = [value + more for value, more in zip(self.state(), by, strict=True)]
        self.row_start, self.array, self.slot, self.store, self.side = moved[:5]
        self.reads[:] = moved[5 : 5 + len(self.reads)]
        self.writes[:] = moved[5 + len(self.reads) : -1]
        self.freed = deque((time + by[2] for time in self.freed), self.freed.maxlen)
