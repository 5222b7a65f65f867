"""The cycles of one call of the RTL, as a recurrence over blocks of K and rounds of the drain.

Every part has a clock: the time at which it has done the work given to it so far. The array waits
for the latest of them, and holds back any that would run further ahead than its buffers allow.
Runs of like blocks, tiles or batch items soon settle into a fixed pace, and the rest of each run is
a multiplication, so the size of the problem does not matter.

The small constants count register stages in hw/, and the tests hold them to the simulated RTL.
"""

from collections.abc import Callable
from functools import partial
from itertools import product

from gemmgen.base.intmath import ceil_div
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing.memory import LATENCY, banks
from gemmgen.timing.timeline.contention import Contention
from gemmgen.timing.timeline.drain import Drain
from gemmgen.timing.timeline.tiles import B_FEEDER, B_PORT, Tile, add_bank, describe
from gemmgen.timing.timeline.traffic import NOTHING, block_steps

#: A call with no element of C only has its arguments checked.
_EMPTY_CALL = 5

#: The cycle before the first word of an operand arrives.
_FIRST_WORD = 8.0 + LATENCY

#: A run that finds no fixed pace in so many turns goes on at the mean of the later half.
_MOST_TURNS = 12

#: How often one run may change its pace, as buffers fill at its start and empty at its end.
_MOST_SKIPS = 8


def cycles(spec: Spec, problem: Problem, memory: str = "ideal") -> int:
    """From the accepted start to done, for compact matrices and with every built-in step on."""
    if 0 in (problem.n, problem.m, problem.batch):
        return _EMPTY_CALL
    return round(_Timeline(spec, problem, memory).run())


def _split(length: int, tile: int) -> tuple[tuple[int, int], ...]:
    """The size and count of the tiles along one axis."""
    whole, rest = divmod(length, tile)
    return ((tile, whole),) * (whole > 0) + ((rest, 1),) * (rest > 0)


class _Timeline:
    def __init__(self, spec: Spec, problem: Problem, memory: str) -> None:
        self.spec, self.batch = spec, problem.batch
        self.steps, self.block = ceil_div(problem.k, spec.k_width), block_steps(spec, problem)
        shared = banks(spec, memory)
        across = _split(problem.m, spec.tile_m)
        self.bands = [
            ([(describe(spec, problem, rows, cols), n) for cols, n in across], down)
            for rows, down in _split(problem.n, spec.tile_n)
        ]
        kinds = [(tile, n * down * self.batch) for band, down in self.bands for tile, n in band]
        first, self.last = kinds[0][0], kinds[-1][0]
        totals = dict.fromkeys(first.reads, NOTHING)
        for tile, count in kinds:
            totals = {port: totals[port].plus(reads, count) for port, reads in tile.reads.items()}
        for (tile, _), bank in product(kinds, shared):
            add_bank(tile, bank, totals)

        #: When the array's latest round started, and when it could start another.
        self.round_start = self.array = 0.0
        self.readers = [_FIRST_WORD] * len(first.readers)
        self.drain = Drain(spec, first, _FIRST_WORD)
        self.contended = [
            Contention(bank, totals, _FIRST_WORD)
            for bank in shared
            if len(bank.ports) > 1 and problem.k
        ]
        self.parts: list[Drain | Contention] = [self.drain, *self.contended]

    def run(self) -> float:
        self._repeat(self.batch, self._item)
        return self.drain.done(self.last)

    def _item(self) -> None:
        for band, count in self.bands:
            self._repeat(count, partial(self._band, band))

    def _band(self, band: list[tuple[Tile, int]]) -> None:
        for tile, count in band:
            self._repeat(count, partial(self._tile, tile))

    def _tile(self, tile: Tile) -> None:
        if self.steps:
            self.array = max(self.array, self.round_start + tile.rounds[0][1])
            full = (self.steps - 1) // self.block
            self._repeat(full, partial(self._block, tile, self.block, last=False))
            self._block(tile, self.steps - full * self.block, last=True)
        last_step = self.array - tile.step
        for bank in self.contended:
            if bank.writes:
                self.drain.hold_writes(bank.backlog(last_step + self.drain.to_bus))
                queued = self.spec.drain_rows * self.spec.pes
                bank.release(tile, last_step, queued + self.drain.waiting_rows(tile))
        self.round_start = self.drain.empty(tile, last_step)
        self.array = self.round_start + tile.words

    def _block(self, tile: Tile, steps: int, last: bool) -> None:
        """Finds when the block's first step can start, and then when its last one can."""
        free = start = self.array
        readers = self.readers
        for i, server in enumerate(tile.readers):
            readers[i] += (server.last_block if last else server.full_block) + server.per_step
            start = max(start, readers[i] + server.block_delay)
        if tile.operands["b"].full_block.words:
            # B's feeder starts on a block once it is whole, and frees the one before by then.
            row = tile.readers[B_FEEDER].per_step
            loaded, fed = readers[B_PORT], readers[B_FEEDER] - row
            readers[B_FEEDER] = max(fed, loaded + 3) + row
            readers[B_PORT] = max(loaded, fed - 2)
        for bank in self.contended:
            start = max(start, bank.serve(tile, 1, "last" if last else "full"))

        final = start + (steps - 1) * tile.step
        for i, server in enumerate(tile.readers):
            # A block's buffer is free when the block before ends; a row's only as steps go by.
            earliest = (free if server.full_block else start) - server.ahead
            readers[i] = max(readers[i], earliest) + (steps - 1) * server.per_step
            if server.per_step:
                final = max(final, readers[i] + server.step_delay)
        for bank in self.contended:
            bank.hold(tile, free)
            final = max(final, bank.serve_rest(tile, steps - 1))
        self.drain.read_operands(tile, steps, last, free, start)
        self.array = final + tile.step

    @property
    def clocks(self) -> list[float]:
        parts = (clock for part in self.parts for clock in part.clocks)
        return [self.round_start, self.array, *self.readers, *parts]

    @clocks.setter
    def clocks(self, values: list[float]) -> None:
        at = 2 + len(self.readers)
        self.round_start, self.array, *self.readers = values[:at]
        for part in self.parts:
            count = len(part.clocks)
            part.clocks = values[at : at + count]
            at += count

    def _repeat(self, count: int, turn: Callable[[], None]) -> None:
        """Takes turns until their pace is known, and skips as many as will keep that pace."""
        clocks: list[list[float]] = []
        margins: list[list[float]] = []
        skips = 0
        while count:
            if count > 3 or clocks:
                clocks.append(self.clocks)
                margins.append([m for bank in self.contended for m in bank.margins])
            if count > 1 and (span := _settled(clocks)):
                skipped = count - 1
                if skips < _MOST_SKIPS:
                    skipped = _turns_to_zero(margins[-1], _pace(margins, span), skipped)
                pace = _pace(clocks, span)
                self.clocks = [t + skipped * p for t, p in zip(clocks[-1], pace, strict=True)]
                count, skips, clocks, margins = count - skipped, skips + 1, [], []
            turn()
            count -= 1


def _settled(history: list[list[float]]) -> int:
    """Over how many turns to take the pace; 0 while it is too early to tell."""
    if len(history) < 3:
        return 0
    if all(abs(a - 2 * b + c) <= 1e-9 * c + 1e-3 for a, b, c in zip(*history[-3:], strict=True)):
        return 1
    return _MOST_TURNS // 2 if len(history) > _MOST_TURNS else 0


def _pace(history: list[list[float]], span: int) -> list[float]:
    return [(new - old) / span for old, new in zip(history[-1 - span], history[-1], strict=True)]


def _turns_to_zero(values: list[float], pace: list[float], most: int) -> int:
    return min([most, *(int(-v / p) for v, p in zip(values, pace, strict=True) if v * p < -1e-6)])
