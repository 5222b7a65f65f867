"""What one tile reads and writes, in closed form: words, bursts, and their cost to a bank."""

from __future__ import annotations

from math import gcd
from typing import Literal, NamedTuple

from gemmgen.design.buffers import READ_BURST, READ_DEPTH, WRITE_BURST
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing import stages
from gemmgen.timing.memory import LATENCY, LEAST_BURST, UnitMemory
from gemmgen.timing.sizes import Number, Sizes
from gemmgen_runtime.formats import Format
from gemmgen_runtime.intmath import ceil_div

#: How memory holds an operand: in rows along K, in rows across K, or in the order of use.
Storage = Literal["along", "across", "packed"]


class Traffic(NamedTuple):
    """What goes through one port in one direction."""

    words: Number = 0
    bursts: Number = 0
    #: What a bank is charged, in words: a short burst costs more than it carries.
    cost: Number = 0

    @property
    def burst_length(self) -> Number:
        return self.words / self.bursts

    @property
    def price(self) -> Number:
        """The cost of a word."""
        return self.cost / self.words

    def plus(self, other: Traffic) -> Traffic:
        return Traffic(self.words + other.words, self.bursts + other.bursts, self.cost + other.cost)


class Feed(NamedTuple):
    """The reads of A or of B for one tile, on each of its ports."""

    traffic: Traffic
    #: Cycles of the port.
    cycles: Number
    #: How many blocks it comes in. Only an operand stored along K has more than one.
    blocks: Number
    #: The words that must have arrived before the first step, and the cycles that it waits besides.
    first_words: Number
    delay: Number
    #: The steps that can only start after the last word has arrived.
    last_steps: Number
    #: The words that are read before the array has used any.
    ahead: Number


def storage(spec: Spec, problem: Problem, role: str) -> Storage:
    if role in spec.streams:
        return "packed"
    along = problem.b_transposed if role == "b" else not problem.a_transposed
    return "along" if along else "across"


def per_word(spec: Spec, fmt: Format) -> int:
    """At least 1, so that a design whose bus is too narrow still has bounds."""
    return max(spec.per_word(fmt), 1)


def side_arrays(spec: Spec) -> list[tuple[bool, int]]:
    """For each array that the epilogue reads: whether it goes by rows, and its values in a word."""
    pointers = spec.interface.side_arrays
    return [(one.array.shape == "rows", per_word(spec, one.format)) for one in pointers]


def reads_old_c(spec: Spec) -> bool:
    return any(step.reads_old_c for step in spec.interface.steps)


class Transfers:
    """The traffic of any tile of one call."""

    def __init__(
        self, spec: Spec, sizes: Sizes, problem: Problem, k: int, memory: UnitMemory
    ) -> None:
        """`problem` gives the layout and the pitches."""
        self._spec, self._sizes, self._problem, self._memory = spec, sizes, problem, memory
        self._larger, self._smaller = sizes.xp.maximum, sizes.xp.minimum
        self.k, self.steps = k, ceil_div(k, sizes.k_width)
        self.out_per_word = per_word(spec, spec.out)
        self.side_arrays, self.reads_old_c = side_arrays(spec), reads_old_c(spec)
        blocks = len(self.side_arrays) + self.reads_old_c
        self.side_turn = blocks * stages.SIDE_BLOCK + stages.SIDE_TILE
        wide_word = spec.b_ports * per_word(spec, spec.b)
        self.b_width = self._larger(self._smaller(sizes.lanes, wide_word // sizes.k_width), 1)

    def feed(self, role: str, lines: Number) -> Feed:
        """`lines` are the tile's rows of A or its columns of B."""
        spec, sizes, k = self._spec, self._sizes, self.k
        if not k:
            return Feed(Traffic(), 0, 1, 0, 0, 0, 0)
        is_b, larger, smaller = role == "b", self._larger, self._smaller
        elements = per_word(spec, spec.b if is_b else spec.a)
        width = self.b_width if is_b else sizes.a_width
        # A step starts with all its row of B, but with only its first round of A.
        lead = ceil_div(lines if is_b else smaller(lines, sizes.pes), width)
        delay = stages.READER + lead + (stages.ROW_BUFFER - 1 if is_b else 0)
        kind = storage(spec, self._problem, role)
        blocks = last_steps = first_words = 1
        held, turn = 0, stages.TILE_TURN

        if kind == "along":
            row = ceil_div(k, elements)
            blocks = ceil_div(row, sizes.a_burst)
            last = row - (blocks - 1) * sizes.a_burst
            pitch = ceil_div(self._problem.k, elements)
            traffic = self._runs(lines * (blocks - 1), sizes.a_burst, pitch, READ_BURST)
            traffic = traffic.plus(self._runs(lines, last, pitch, READ_BURST))
            first_words = lines * smaller(sizes.a_burst, row)
            last_steps = ceil_div(k - (row - last) * elements, sizes.k_width)
            delay = delay + 1 + stages.TRANSPOSER
            held = stages.TRANSPOSER_SLOTS * first_words
        elif kind == "across":
            row = ceil_div(lines, elements)
            pitch = ceil_div(self._problem.m if is_b else self._problem.n, elements)
            traffic = self._runs(k, row, pitch, READ_BURST)
            interleaved = sizes.k_width > 1
            first_words = sizes.xp.where(interleaved, smaller(sizes.k_width, k) * row, 1)
            delay = delay + stages.SKID + interleaved * (stages.FIFO + stages.TRANSPOSER)
        else:
            stream = spec.streams[role]._replace(width=width, k_width=sizes.k_width)
            groups = stream.beats(lines, k) * width
            planes = (stream.zero_bits, stream.scale_bits, sizes.k_width * stream.element_bits)
            words = sum(ceil_div(groups * bits, stream.word_bits) for bits in planes)
            traffic = self._runs(1, words, 0, READ_BURST)
            preparing = stages.run_length(spec.streams[role])
            delay, turn = delay + preparing + stages.UNPACKER + stages.SKID, turn + preparing

        requests = larger(traffic.bursts + blocks, turn)
        cycles = larger(self.port_cycles(traffic), requests)
        ahead = held + READ_DEPTH - READ_BURST
        return Feed(traffic, cycles, blocks, first_words, delay, last_steps, ahead)

    def written(self, rows: Number, cols: Number) -> Traffic:
        return self._rows_of_c(rows, cols, WRITE_BURST)

    def side_reads(self, rows: Number, cols: Number) -> Traffic:
        """What the epilogue reads through C's port."""
        traffic = self._rows_of_c(rows, cols, READ_BURST) if self.reads_old_c else Traffic()
        for by_rows, values in self.side_arrays:
            words = ceil_div(rows if by_rows else cols, values)
            traffic = traffic.plus(self._runs(1, words, 0, READ_BURST))
        return traffic

    def port_cycles(self, traffic: Traffic) -> Number:
        """A port is limited by its width, and by the bursts that it may have open."""
        _, rate, in_flight = self._memory
        moving = traffic.words if rate == 1 else traffic.words / rate
        if in_flight is None:
            return moving
        return self._larger(moving, (moving + traffic.bursts * LATENCY) / in_flight)

    def _rows_of_c(self, rows: Number, cols: Number, longest: int) -> Traffic:
        pitch = ceil_div(self._problem.m, self.out_per_word)
        return self._runs(rows, ceil_div(cols, self.out_per_word), pitch, longest)

    def _runs(self, count: Number, words: Number, pitch: int, longest: int) -> Traffic:
        """Runs of equal length, a pitch apart, each cut at every multiple of `longest` words.

        The runs start at all multiples of the pitch's common factor with `longest` in turn.
        """
        larger, grain = self._larger, gcd(pitch, longest)
        bursts = 1 + (words - 1) // grain * grain / longest
        if grain >= LEAST_BURST:  # only the end of a run can be too short
            share = larger(words <= grain, grain / longest)
            extra = share * larger(LEAST_BURST - 1 - (words - 1) % grain, 0)
        else:
            cuts = self._smaller(words - 1, LEAST_BURST - 1) // grain * grain / longest
            extra = larger(LEAST_BURST - words, 0) + cuts * LEAST_BURST
        return Traffic(count * words, count * bursts, count * (words + extra))
