"""One kind of tile: its shape in the array, and the work that it gives each server."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations

from gemmgen.base.intmath import ceil_div
from gemmgen.design import buffers, datapath
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing.memory import LATENCY, Bank
from gemmgen.timing.timeline import traffic
from gemmgen.timing.timeline.traffic import Operand, Results, Traffic

#: From room in a reader's queue to the arrival of the words that waited for it.
ROUND_TRIP = LATENCY + 4

#: The least time in which an operand's addresses move on to the next tile.
_TILE_TURN = 3

#: Where B's port and B's feeder stand among a tile's `readers`.
B_PORT, B_FEEDER = 1, 2

#: A tile with more rounds is taken in this many groups of rounds.
_MOST_ROUNDS = 128


@dataclass(frozen=True, slots=True)
class Server:
    """A port, a feeder, or a bank serving some of its ports. All figures are cycles."""

    #: Work that must be done before a full block starts, before the last does, and for each step.
    full_block: float = 0
    last_block: float = 0
    per_step: float = 0
    #: Work that it can have done beyond what the array has used.
    ahead: float = 0
    #: From its work being done to the start of the block, or of the step.
    block_delay: float = 0
    step_delay: float = 0
    #: Work for each row of C, and the time that a row waiting in a queue buys the array.
    per_row: float = 0
    row_slack: float = 0


@dataclass(frozen=True)
class Tile:
    rows: int
    #: The rows in each round, and the beats of A that bring them.
    rounds: tuple[tuple[int, int], ...]
    #: Words of B in a round, and cycles from one step to the next.
    words: int
    step: int
    #: For one row of C: slots on the drain chain, and beats of the epilogue.
    slots: int
    beats: int
    #: By port; empty if K is 0.
    operands: dict[str, Operand]
    results: Results
    #: The servers that carry operands alone, and those that carry C too.
    readers: list[Server] = field(default_factory=list)
    writers: list[Server] = field(default_factory=list)

    @cached_property
    def side(self) -> Traffic:
        """What the epilogue reads."""
        return self.results.columns.plus(self.results.row_read, self.rows)

    @property
    def reads(self) -> dict[str, Traffic]:
        return {"c": self.side} | {port: one.total for port, one in self.operands.items()}


def round_group(spec: Spec) -> int:
    """How many rounds count as one, which bounds the work for a very tall tile."""
    return ceil_div(spec.inner_n, _MOST_ROUNDS)


def describe(spec: Spec, problem: Problem, rows: int, cols: int) -> Tile:
    """The tile with its own servers: the ports of A and B, and B's feeder."""
    words, group = ceil_div(cols, spec.lanes), round_group(spec)
    whole, rest = divmod(rows, spec.pes)
    step = whole * max(words, ceil_div(spec.pes, spec.a_width))
    step += max(words, ceil_div(rest, spec.a_width)) * (rest > 0)
    heights = [min(spec.pes * group, rows - row) for row in range(0, rows, spec.pes * group)]
    lines = {"a": rows, "b": cols} if problem.k else {}
    tile = Tile(
        rows=rows,
        rounds=tuple((height, ceil_div(height, spec.a_width)) for height in heights),
        words=words * ceil_div(heights[0], spec.pes),
        step=max(step, datapath.hazard_cycles(spec)),
        slots=ceil_div(cols, spec.drain_elements),
        beats=ceil_div(cols, spec.store_elements),
        operands={port: traffic.operand(spec, problem, port, n) for port, n in lines.items()},
        results=traffic.results(spec, problem, cols),
    )
    if problem.k:
        tile.readers.extend(_port(tile, operand) for operand in tile.operands.values())
        b_beats = ceil_div(cols, spec.b_width)
        ahead = (buffers.ROW_SLOTS - 1) * b_beats + 5
        tile.readers.append(Server(per_step=b_beats, ahead=ahead, block_delay=8, step_delay=8))
    return tile


def add_bank(tile: Tile, bank: Bank, totals: dict[str, Traffic]) -> None:
    """Adds a server for each subset of the bank's ports. `totals` are the call's reads by port.

    Each subset is a bound of its own, since one port's head start cannot be spent on another.
    """
    ports, rate = [port for port in tile.operands if port in bank.ports], bank.words_per_cycle
    sides = [(0.0, 0.0)]  # C's writes alone, and with the epilogue's reads
    if tile.side.words:
        sides.append((tile.side.cost, totals["c"].window * totals["c"].price))
    for count in range(len(ports) + 1):
        for subset in combinations(ports, count):
            reads = shared(tile, {port: totals[port] for port in subset}, rate)
            if subset:
                tile.readers.append(reads)
            if "c" not in bank.ports:
                continue
            for side, window in sides:
                cost = tile.results.row_written.cost + side / tile.rows
                row = {"per_row": cost / rate, "row_slack": cost / min(rate, 1)}
                tile.writers.append(replace(reads, ahead=reads.ahead + window / rate, **row))


def shared(tile: Tile, totals: dict[str, Traffic], rate: float) -> Server:
    """A bank that serves the operands in `totals` and nothing else."""
    operands = [tile.operands[port] for port in totals]
    # However fast the bank, a window of words lasts as long as its port takes to move them.
    windows = sum(total.window * total.price for total in totals.values()) / min(rate, 1)
    slack = sum(one.slack * one.per_step.cost / rate for one in operands)
    slack += max((one.slack * tile.step for one in operands if one.full_block.words), default=0)
    return Server(
        full_block=sum(one.full_block.cost for one in operands) / rate,
        last_block=sum(one.last_block.cost for one in operands) / rate,
        per_step=sum(one.per_step.cost for one in operands) / rate,
        ahead=max(windows - ROUND_TRIP, 0) + slack,
        block_delay=max((one.delay for one in operands), default=0),
        step_delay=max((one.delay for one in operands if one.per_step.words), default=0),
    )


def _port(tile: Tile, operand: Operand) -> Server:
    """A reader moves a word a cycle. It asks for a burst a cycle, with a pause after each block."""
    if operand.per_step.words:
        total = operand.total
        per_step = max(total.words, total.bursts + 1, _TILE_TURN) * operand.per_step.words
        per_step /= total.words
        delay = operand.delay
        return Server(0, 0, per_step, operand.slack * per_step, delay, delay)
    full, last = (max(b.words, b.bursts + 1) for b in (operand.full_block, operand.last_block))
    return Server(full, max(last, _TILE_TURN), 0, operand.slack * tile.step + 3, operand.delay)
