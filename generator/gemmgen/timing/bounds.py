"""Closed-form cycle bounds: how long each part of the machine needs for each kind of tile.

A problem has at most four kinds of tile (full, bottom edge, right edge, corner), so the cost does
not grow with its size. The arithmetic works on numbers and on arrays of designs alike; see `Sizes`.
"""

from __future__ import annotations

from dataclasses import dataclass

from gemmgen.base.intmath import ceil_div
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing.memory import LATENCY, LEAST_BURST, LONGEST_READ, LONGEST_WRITE, Bank, banks
from gemmgen.timing.sizes import Number, Sizes

#: Register stages from the start bit to the first product, and from the last one to done.
_PIPELINE = 30


@dataclass(frozen=True, slots=True)
class Tile:
    """One kind of tile. Times are cycles for one tile, with all of K."""

    rows: Number
    cols: Number
    #: How many there are in the call.
    count: Number
    #: The multipliers alone; then also waiting for the A chain; then also with hazard bubbles.
    compute: Number
    fed: Number
    array: Number
    #: B's feeder, where a word of lanes is wider than the bus; else 0, as it keeps up.
    b_feed: Number
    #: Bus words: `a`, `b` and `c` read, and `out` written through C's port.
    words: dict[str, Number]
    #: Time on each port, `a`, `b` and `c`, and on each of `Bounds.banks`.
    port_cycles: tuple[Number, ...]
    bank_cycles: tuple[Number, ...]
    #: The slowest of B's feeder, the ports and the banks; and the same without C.
    memory: Number
    operands: Number
    #: Time for the results to leave, and how much of it the array must sit through because the
    #: queues hold only `drain_rows`.
    drain: Number
    held: Number
    #: What is left of the last step when its first results can leave.
    later_rounds: Number


@dataclass(frozen=True)
class Bounds:
    """The bounds of one call. Each total adds one more constraint to the one before."""

    tiles: tuple[Tile, ...]
    banks: tuple[Bank, ...]
    compute: Number = 0
    fed: Number = 0
    array: Number = 0
    supplied: Number = 0
    drained: Number = 0
    #: Before the first product, and after the last.
    fill: Number = 0
    tail: Number = 0

    @property
    def cycles(self) -> Number:
        return self.drained + self.fill + self.tail

    def words(self, stream: str) -> Number:
        return sum(tile.count * tile.words[stream] for tile in self.tiles)


def bounds(
    spec: Spec, problem: Problem, memory: str = "ideal", sizes: Sizes | None = None
) -> Bounds:
    """`sizes` stands in for the spec's own. Every epilogue step that is built in counts as on."""
    shared = banks(spec, memory)
    if 0 in (problem.n, problem.m, problem.batch):
        return Bounds((), shared, fill=_PIPELINE // 4)
    sizes = sizes or Sizes.of(spec)
    larger = sizes.xp.maximum
    tiles = tuple(
        _tile(spec, sizes, problem, shared, rows, cols, problem.batch * down * across)
        for rows, down in _split(problem.n, sizes.tile_n)
        for cols, across in _split(problem.m, sizes.tile_m)
        if sizes.xp.any(down * across)
    )
    # The last tile's results leave after the array has stopped, so they are the tail.
    last = tiles[-1]
    supplied = drained = larger(last.array, last.operands)
    for tile in tiles:
        count = tile.count - (tile is last)
        computing = larger(tile.array, tile.operands)
        supply = larger(computing, tile.memory)
        supplied = supplied + count * supply
        drained = drained + count * larger(larger(supply, computing + tile.held), tile.drain)
    leaving = last.drain
    for bank in shared:
        if "c" in bank.ports:
            leaving = larger(leaving, last.words["out"] / bank.words_per_cycle)
    return Bounds(
        tiles,
        shared,
        compute=sum(tile.count * tile.compute for tile in tiles),
        fed=sum(tile.count * tile.fed for tile in tiles),
        array=sum(tile.count * tile.array for tile in tiles),
        supplied=supplied,
        drained=drained,
        fill=_fill(spec, sizes, problem),
        tail=larger(leaving - last.later_rounds, 0) + sizes.pes + LATENCY + _PIPELINE,
    )


def per_word(spec: Spec, bits: int) -> int:
    """At least 1, so that a design whose bus is too narrow still has bounds."""
    return max(spec.bus_bytes * 8 // bits, 1)


def _split(length: int, tile: Number) -> tuple[tuple[Number, Number], ...]:
    """(size, count) of the tiles along one axis: all but the last, and the last."""
    before = ceil_div(length, tile) - 1
    return (tile, before), (length - before * tile, 1)


def _tile(
    spec: Spec,
    sizes: Sizes,
    problem: Problem,
    shared: tuple[Bank, ...],
    rows: Number,
    cols: Number,
    count: Number,
) -> Tile:
    larger, smaller = sizes.xp.maximum, sizes.xp.minimum
    steps = ceil_div(max(problem.k, 1), sizes.k_width)
    reads = problem.k > 0

    # A round gives each PE one row, and lasts until its words are done and the next A is there.
    row_words = ceil_div(cols, sizes.lanes)
    rounds = ceil_div(rows, sizes.pes)
    full_round = larger(row_words, reads * ceil_div(sizes.pes, sizes.a_width))
    last_rows = rows - (rounds - 1) * sizes.pes
    last_round = larger(row_words, reads * ceil_div(last_rows, sizes.a_width))
    step = (rounds - 1) * full_round + last_round
    array = steps * larger(step, sizes.hazard)
    later_rounds = (rounds - 1) * row_words

    b_width = larger(smaller(sizes.lanes, per_word(spec, spec.b.bits) // sizes.k_width), 1)
    b_feed = reads * (b_width < sizes.lanes) * steps * ceil_div(cols, b_width)

    a, a_cost = _operand(spec, sizes, spec.a.bits, rows, problem.k, not problem.a_transposed)
    b, b_cost = _operand(spec, sizes, spec.b.bits, cols, problem.k, problem.b_transposed)
    out_row = ceil_div(cols, per_word(spec, spec.out.bits))
    out, c_cost = rows * out_row, rows * _burst_cost(sizes, out_row, LONGEST_WRITE)
    c = 0
    for times, bits in _side_reads(spec, rows):
        length = ceil_div(cols, per_word(spec, bits))
        c = c + times * length
        c_cost = c_cost + times * _burst_cost(sizes, length, LONGEST_READ)

    costs = {"a": a_cost, "b": b_cost, "c": c_cost}
    bank_cycles = tuple(sum(costs[p] for p in bank.ports) / bank.words_per_cycle for bank in shared)
    operands = larger(larger(a, b), b_feed)
    for bank in shared:
        loads = sum(costs[port] for port in bank.ports if port != "c")
        operands = larger(operands, loads / bank.words_per_cycle)
    port_cycles = (
        _loading(spec, sizes, spec.a.bits, rows, problem.k, array)
        if not problem.a_transposed
        else a,
        _loading(spec, sizes, spec.b.bits, cols, problem.k, array) if problem.b_transposed else b,
        larger(c, out),
    )
    memory = operands
    for cycles in (*port_cycles, *bank_cycles):
        memory = larger(memory, cycles)

    row_drain = ceil_div(cols, smaller(sizes.drain_elements, per_word(spec, spec.out.bits)))
    unqueued = larger(rounds - sizes.drain_rows, 0)
    return Tile(
        rows,
        cols,
        count,
        compute=steps * rounds * row_words,
        fed=steps * step,
        array=array,
        b_feed=b_feed,
        words={"a": a, "b": b, "c": c, "out": out},
        port_cycles=port_cycles,
        bank_cycles=bank_cycles,
        memory=memory,
        operands=operands,
        drain=rows * row_drain,
        held=unqueued * larger(sizes.pes * row_drain - row_words, 0),
        later_rounds=later_rounds,
    )


def _side_reads(spec: Spec, rows: Number) -> list[tuple[Number, int]]:
    """(rows, bits per element) of what the epilogue reads for a tile."""
    reads = {
        "accumulate": (rows, spec.out.bits),
        "bias": (1, spec.acc.bits),
        "requantize": (2, 32),
    }
    return [reads[step] for step in spec.epilogue if step in reads]


def _operand(
    spec: Spec, sizes: Sizes, bits: int, lines: Number, k: int, along_k: bool
) -> tuple[Number, Number]:
    """The words of a tile's `lines` rows of A or columns of B, and their cost to a bank."""
    if not along_k:
        length = ceil_div(lines, per_word(spec, bits))
        return k * length, k * _burst_cost(sizes, length, LONGEST_READ)
    length = ceil_div(k, per_word(spec, bits))
    blocks, rest = divmod(length, sizes.a_burst)
    cost = blocks * _burst_cost(sizes, sizes.a_burst, LONGEST_READ)
    return lines * length, lines * (cost + _burst_cost(sizes, rest, LONGEST_READ))


def _loading(spec: Spec, sizes: Sizes, bits: int, lines: Number, k: int, array: Number) -> Number:
    """A port's time for an operand stored along K.

    Each block loads while the one before is used, so a short last block cannot hide the next
    tile's first. Where the array never notices that, this is just the words.
    """
    larger = sizes.xp.maximum
    length = ceil_div(k, per_word(spec, bits))
    full = larger(ceil_div(length, sizes.a_burst) - 1, 0)
    load, use = lines * sizes.a_burst, array / max(k, 1) * sizes.a_burst * per_word(spec, bits)
    last_load, last_use = lines * length - full * load, array - full * use
    paced = (full - 1) * larger(load, use) + larger(last_load, use) + larger(load, last_use)
    return larger(lines * length, (full > 0) * (paced > array + 0.5) * paced)


def _burst_cost(sizes: Sizes, words: Number, longest: int) -> Number:
    """What a run of words costs a bank, if it starts where a burst may."""
    rest = words % longest
    return words + (rest > 0) * sizes.xp.maximum(LEAST_BURST - rest, 0)


def _fill(spec: Spec, sizes: Sizes, problem: Problem) -> Number:
    """An operand stored along K is read in blocks, and the first must be whole."""
    larger, smaller = sizes.xp.maximum, sizes.xp.minimum
    wait = 0
    for bits, lines, along_k in (
        (spec.a.bits, smaller(problem.n, sizes.tile_n), not problem.a_transposed),
        (spec.b.bits, smaller(problem.m, sizes.tile_m), problem.b_transposed),
    ):
        if along_k:
            first = lines * smaller(sizes.a_burst, ceil_div(problem.k, per_word(spec, bits)))
        else:
            first = smaller(sizes.k_width, problem.k) * ceil_div(lines, per_word(spec, bits))
        wait = larger(wait, first)
    return (problem.k > 0) * LATENCY + wait + _PIPELINE // 2
