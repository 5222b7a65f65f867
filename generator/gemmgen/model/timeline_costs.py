"""What one tile asks of each part of the RTL, and how far each part can run ahead of the array.

The small constants count register stages in hw/. The tests hold the result to the simulated RTL.
"""

from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from math import gcd

from gemmgen import buffers, datapath
from gemmgen.intmath import ceil_div
from gemmgen.model.memory import LATENCY, LEAST_BURST, Bank
from gemmgen.spec import Spec
from gemmgen.work import Problem

#: From freeing room in a reader's queue to the arrival of the words that were waiting for it.
ROUND_TRIP = LATENCY + 4

#: The least time in which an operand's addresses move on to the next tile.
_TILE_TURN = 3


@dataclass(frozen=True, slots=True)
class Flow:
    """The reads of A or of B for one tile."""

    along_k: bool
    words: int
    #: What they cost a bank, in words: short bursts cost more than they carry.
    cost: float
    bursts: float
    #: Cycles from the arrival of the last word that a step needs to that step's start.
    delay: float
    #: Stored along K: how long before a block's last step ends its buffer is free again.
    #: Otherwise: the steps that can wait between the reader's queue and the array.
    slack: float
    #: The share of the words in a full block, and the cost of such a block.
    block_words: float = 0
    block_cost: float = 0

    @property
    def window(self) -> float:
        """The cost of the words that its reader asks for ahead of use."""
        length = self.words / self.bursts
        return (buffers.READ_DEPTH - buffers.READ_BURST + length / 2) * self.cost / self.words


@dataclass(frozen=True, slots=True)
class Server:
    """A port, a feeder or some of a bank's traffic, as one tile loads it. All are in cycles."""

    #: Work that must be finished before a full block starts, and before the last block does.
    full_block: float = 0
    last_block: float = 0
    #: Work that each step needs.
    per_step: float = 0
    #: Work that it can have done beyond what the array has used.
    ahead: float = 0
    block_delay: float = 0
    step_delay: float = 0
    #: Work for each row of C, and the work of this kind that can wait behind the drain queues.
    per_row: float = 0
    behind: float = 0


@dataclass(frozen=True, slots=True)
class Round:
    """One row of every PE, in a tile's last step."""

    rows: int
    #: Beats of A that it needs.
    beats: int


@dataclass(frozen=True, slots=True)
class TileCosts:
    rounds: tuple[Round, ...]
    #: Words of B in a round, and cycles from one step to the next.
    words: int
    step: int
    #: For one row of C: slots on the drain chain, beats of the epilogue, and its last burst.
    slots: int
    beats: int
    last_burst: float
    #: Words of per-column values.
    column_words: int
    flows: tuple[Flow, ...]
    #: Those that deliver operands, and those that also carry C.
    readers: tuple[Server, ...]
    writers: tuple[Server, ...]


def block_steps(spec: Spec, problem: Problem) -> int:
    """Steps between the moments at which a new block of an operand stored along K is needed."""
    formats = [spec.a] * (not problem.a_transposed) + [spec.b] * problem.b_transposed
    lengths = [spec.a_burst * spec.per_word(fmt) // spec.k_width for fmt in formats]
    return min([*lengths, ceil_div(problem.k, spec.k_width)])


@cache
def _cut(words: int, phase_step: int, longest: int) -> tuple[float, float, float]:
    """Bursts, their cost and the last one's length for a run of words, on average.

    A run starts at any multiple of `phase_step` past a boundary, and is cut at each boundary.
    """
    phases = range(0, longest, gcd(phase_step, longest))
    bursts = cost = last = 0
    for phase in phases:
        head = min(words, longest - phase)
        whole, tail = divmod(words - head, longest)
        bursts += 1 + whole + (tail > 0)
        cost += max(head, LEAST_BURST) + whole * longest + (tail > 0) * max(tail, LEAST_BURST)
        last += tail or (longest if whole else head)
    return bursts / len(phases), cost / len(phases), last / len(phases)


def _phase_step(length: int, tile: int, per_word: int, rows: int) -> int:
    """What the starts of a compact matrix's runs have in common, in words."""
    pitch = ceil_div(length, per_word)
    return gcd(pitch * (rows > 1), tile // per_word * (length > tile))


def _flow(spec: Spec, problem: Problem, is_b: bool, lines: int, step: int, lead: int) -> Flow:
    """`lines` are the tile's rows of A or columns of B; `lead` the beats before a step can start."""
    per_word = spec.per_word(spec.b if is_b else spec.a)
    width = spec.b_width if is_b else spec.a_width
    length, tile = (problem.m, spec.tile_m) if is_b else (problem.n, spec.tile_n)
    beats = ceil_div(lines, width)
    buffered = buffers.ROW_SLOTS * is_b
    lead += 3 * is_b

    if problem.b_transposed if is_b else not problem.a_transposed:
        row = ceil_div(problem.k, per_word)
        phase = _phase_step(problem.k, spec.a_burst * per_word, per_word, length * problem.batch)
        blocks = ceil_div(row, spec.a_burst) - 1
        full = _cut(spec.a_burst, phase, buffers.READ_BURST)
        last = _cut(row - blocks * spec.a_burst, phase, buffers.READ_BURST)
        share = block_steps(spec, problem) * spec.k_width / (spec.a_burst * per_word)
        return Flow(
            along_k=True,
            words=lines * row,
            cost=lines * (blocks * full[1] + last[1]),
            bursts=lines * (blocks * full[0] + last[0]),
            delay=8 + lead,
            slack=(buffered + (4 + lead * (not is_b)) / beats) * step,
            block_words=lines * min(spec.a_burst * share, row),
            block_cost=lines
            * (full[1] * share if blocks else last[1] * min(share * spec.a_burst / row, 1)),
        )

    row = ceil_div(lines, per_word)
    phase = _phase_step(length, tile, per_word, problem.k * problem.batch)
    bursts, cost, _ = _cut(row, phase, buffers.READ_BURST)
    if spec.k_width > 1:
        delay, buffered = 11 + lead, buffered + 4
    elif is_b:
        delay = 8 + beats - (row - 1) * per_word // width
    else:
        delay = 5 + lead - min(row - 1, step - 1)
    return Flow(
        False, problem.k * row, problem.k * cost, problem.k * bursts, delay, buffered + 2 / beats
    )


def _server(loads: list[tuple[Flow, float, float, float]], blocks: int, steps: int) -> Server:
    """Serves some flows, each given with its whole work, that of a full block, and its window."""
    whole = [load for load in loads if load[0].along_k]
    streamed = [load for load in loads if not load[0].along_k]
    return Server(
        full_block=sum(block for _, _, block, _ in whole),
        last_block=sum(max(total - (blocks - 1) * block, 0) for _, total, block, _ in whole),
        per_step=sum(total for _, total, _, _ in streamed) / steps,
        ahead=sum(window for *_, window in loads)
        + max((flow.slack for flow, *_ in whole), default=0)
        + sum(flow.slack * total / steps for flow, total, _, _ in streamed),
        block_delay=max((flow.delay for flow, *_ in loads), default=0),
        step_delay=max((flow.delay for flow, *_ in streamed), default=0),
    )


def tile_costs(
    spec: Spec, problem: Problem, banks: tuple[Bank, ...], rows: int, cols: int
) -> TileCosts:
    words = ceil_div(cols, spec.lanes)
    heights = [min(spec.pes, rows - row) for row in range(0, rows, spec.pes)]
    rounds = tuple(Round(height, ceil_div(height, spec.a_width)) for height in heights)
    step = max(sum(max(words, one.beats) for one in rounds), datapath.hazard_cycles(spec))
    steps = ceil_div(problem.k, spec.k_width)
    blocks = ceil_div(steps, block_steps(spec, problem)) if steps else 0

    flows: dict[str, Flow] = {}
    readers = []
    if steps:
        b_beats = ceil_div(cols, spec.b_width)
        flows["a"] = _flow(spec, problem, False, rows, step, rounds[0].beats)
        flows["b"] = _flow(spec, problem, True, cols, step, b_beats)
        for flow in flows.values():
            turns = blocks if flow.along_k else 1
            work = max(flow.words, flow.bursts + turns, _TILE_TURN)
            readers.append(
                _server([(flow, work, flow.block_words * work / flow.words, 0)], blocks, steps)
            )
        ahead = (buffers.ROW_SLOTS - 1) * b_beats - 5
        readers.append(
            Server(per_step=b_beats, ahead=max(ahead, 0) + 8, block_delay=8, step_delay=8)
        )

    per_word = spec.per_word(spec.out)
    out_words = ceil_div(cols, per_word)
    phase = _phase_step(problem.m, spec.tile_m, per_word, problem.n * problem.batch)
    _, write_cost, last_burst = _cut(out_words, phase, buffers.WRITE_BURST)
    slots = ceil_div(cols, spec.drain_elements)
    column_bits = [spec.acc.bits] * ("bias" in spec.epilogue) + [32, 32] * (
        "requantize" in spec.epilogue
    )
    column_rows = [ceil_div(cols * bits, 8 * spec.bus_bytes) for bits in column_bits]
    side_cost = sum(max(length, LEAST_BURST) for length in column_rows) / rows
    side_words = sum(column_rows) / rows
    if "accumulate" in spec.epilogue:
        side_cost += _cut(out_words, phase, buffers.READ_BURST)[1]
        side_words += out_words
    side_window = (
        (buffers.READ_DEPTH - buffers.READ_BURST) * side_cost / side_words if side_words else 0
    )
    waiting_rows = buffers.WRITE_DEPTH / out_words + buffers.drain_depth(spec) / slots

    writers = []
    for bank in banks:
        rate = bank.words_per_cycle
        loads = [
            (flow, flow.cost / rate, flow.block_cost / rate, max(flow.window / rate, ROUND_TRIP))
            for port, flow in flows.items()
            if port in bank.ports
        ]
        # Each subset of a bank's flows is a bound of its own: one flow's head start cannot be
        # spent on another.
        for count in range(len(loads) + 1):
            for subset in combinations(loads, count):
                reads = _server(list(subset), blocks, max(steps, 1))
                if subset:
                    readers.append(replace(reads, ahead=reads.ahead - ROUND_TRIP))
                if "c" not in bank.ports:
                    continue
                extras = [(0.0, 0.0)] * (not subset or not side_cost) + [
                    (side_cost, side_window)
                ] * bool(side_cost)
                for cost, window in extras:
                    per_row = (write_cost + cost) / rate
                    ahead = reads.ahead + window / rate - ROUND_TRIP * bool(subset or cost)
                    writers.append(
                        replace(reads, ahead=ahead, per_row=per_row, behind=waiting_rows * per_row)
                    )

    return TileCosts(
        rounds=rounds,
        words=words,
        step=step,
        slots=slots,
        beats=ceil_div(cols, spec.store_elements),
        last_burst=last_burst,
        column_words=sum(column_rows),
        flows=tuple(flows.values()),
        readers=tuple(readers),
        writers=tuple(writers),
    )
