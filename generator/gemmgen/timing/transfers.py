"""What one tile reads and writes, in closed form: words, bursts, and their cost to a bank."""

from __future__ import annotations

from math import gcd
from typing import Literal, NamedTuple

from gemmgen.design.buffers import READ_BURST, READ_DEPTH, WRITE_BURST
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing import stages
from gemmgen.timing.memory import LATENCY, LEAST_BURST, UnitMemory
from gemmgen.timing.shares import Extent
from gemmgen.timing.sizes import Number, Sizes
from gemmgen_runtime.formats import Format
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.windows import Axis, Windows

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
        return self.words / (self.bursts + (self.bursts == 0))

    @property
    def price(self) -> Number:
        """The cost of a word."""
        return self.cost / (self.words + (self.words == 0))

    def plus(self, other: Traffic) -> Traffic:
        return Traffic(self.words + other.words, self.bursts + other.bursts, self.cost + other.cost)

    def times(self, factor: Number) -> Traffic:
        return Traffic(factor * self.words, factor * self.bursts, factor * self.cost)


class Feed(NamedTuple):
    """The reads of A or of B for one tile, on each of its ports."""

    traffic: Traffic
    #: Those that reach the feeder. A convolution's padding is among them, but is no traffic.
    words: Number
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


def side_arrays(spec: Spec, problem: Problem) -> list[tuple[bool, int]]:
    """For each array that the epilogue reads: whether it goes by rows, and its values in a word."""
    pointers = () if problem.is_bare else spec.interface.side_arrays
    return [(one.array.shape == "rows", per_word(spec, one.format)) for one in pointers]


def matrices_read(spec: Spec, problem: Problem) -> int:
    """Those shaped like C that the epilogue reads: the old C, and the residual."""
    reads_old_c = any(step.reads_old_c for step in spec.interface.steps)
    return (reads_old_c and not problem.is_bare) + problem.residual


def table_words(spec: Spec, problem: Problem) -> int:
    """Those that the `table` step reads at the start of a call."""
    return problem.table * ceil_div(256, spec.bus_bytes)


def c_pitch(spec: Spec, problem: Problem) -> int:
    """In words."""
    return ceil_div(problem.pitches[1] or problem.m, per_word(spec, spec.out))


def pixel_words(spec: Spec, problem: Problem) -> tuple[int, int]:
    """The words of a pixel's channels, and those from one pixel to the next."""
    assert problem.windows is not None
    elements = per_word(spec, spec.a)
    own = ceil_div(problem.windows.channels, elements)
    return own, ceil_div(problem.pitches[0], elements) or own * problem.groups


def run_words(windows: Windows, tap: int, pitch: int, a_burst: Number) -> Number:
    """The words of a convolution's window after which a block always ends: a tap, or a row of taps.

    Taps that lie side by side are joined, unless single taps make neighbouring windows adjoin.
    """
    x = windows.x
    joins = (tap == pitch and x.dilation == 1) * ((x.stride > 1) | (pitch > a_burst))
    return tap + joins * (x.taps - 1) * tap


def largest_step(windows: Windows) -> int:
    """A convolution's reader multiplies its pitches by counting up to this, a cycle for each."""
    return max(max(axis.pad, axis.stride, axis.dilation) for axis in (windows.y, windows.x))


def image_rows(windows: Windows) -> int:
    """The window engine reads them all, even those that no window needs."""
    return windows.y.size if windows.x.size else 0


def inside_share(axis: Axis) -> float:
    """The share of a convolution's taps along an axis that are not padding."""
    inside = 0
    for place in range(-axis.pad, axis.span - axis.pad, axis.dilation):
        first, end = ceil_div(-place, axis.stride), ceil_div(axis.size - place, axis.stride)
        inside += max(min(end, axis.out) - max(first, 0), 0)
    return inside / (axis.taps * axis.out)


class Transfers:
    """The traffic of any tile of one call."""

    def __init__(
        self, spec: Spec, sizes: Sizes, problem: Problem, extent: Extent, memory: UnitMemory
    ) -> None:
        """`problem` gives the layout and the pitches."""
        self._spec, self._sizes, self._problem, self._memory = spec, sizes, problem, memory
        self._larger, self._smaller = sizes.xp.maximum, sizes.xp.minimum
        self.k, self.steps = extent.k, ceil_div(extent.k, sizes.k_width)
        self._windows = extent.windows
        self.out_per_word = per_word(spec, spec.out)
        self.side_arrays = side_arrays(spec, problem)
        self.matrices_read = matrices_read(spec, problem)
        blocks = len(self.side_arrays) + self.matrices_read
        self.side_turn = blocks * stages.SIDE_BLOCK + stages.SIDE_TILE
        wide_word = spec.b_ports * per_word(spec, spec.b)
        self.b_width = self._larger(self._smaller(sizes.lanes, wide_word // sizes.k_width), 1)

    def feed(self, role: str, lines: Number) -> Feed:
        """`lines` are the tile's rows of A or its columns of B."""
        spec, sizes, k = self._spec, self._sizes, self.k
        if not k:
            return Feed(Traffic(), 0, 0, 1, 0, 0, 0, 0)
        is_b, larger, smaller = role == "b", self._larger, self._smaller
        elements = per_word(spec, spec.b if is_b else spec.a)
        width = self.b_width if is_b else sizes.a_width
        # A step starts with all its row of B, but with only its first round of A.
        lead = ceil_div(lines if is_b else smaller(lines, sizes.pes), width)
        delay = stages.READER + lead + (stages.ROW_BUFFER - 1 if is_b else 0)
        kind = storage(spec, self._problem, role)
        blocks = last_steps = first_words = 1
        held, turn, padded = 0, stages.TILE_TURN, 0

        if kind == "along":
            row = ceil_div(k, elements)
            if self._windows and not is_b:
                traffic, blocks, first, last = self._windows_read(self._windows, lines, row)
                padded = lines * row
                listing = stages.FIRST_LISTED + largest_step(self._windows) + traffic.burst_length
                delay = delay + listing + stages.SKID - stages.FIRST_REQUEST
            else:
                blocks, first = ceil_div(row, sizes.a_burst), smaller(sizes.a_burst, row)
                last = row - (blocks - 1) * sizes.a_burst
                pitch = ceil_div(self._problem.k, elements)
                traffic = self.runs(lines * (blocks - 1), sizes.a_burst, pitch, READ_BURST)
                traffic = traffic.plus(self.runs(lines, last, pitch, READ_BURST))
            first_words = lines * first
            last_steps = ceil_div(k - (row - last) * elements, sizes.k_width)
            delay = delay + 1 + stages.TRANSPOSER
            held = stages.TRANSPOSER_SLOTS * first_words
        elif kind == "across":
            row = ceil_div(lines, elements)
            pitch = ceil_div(self._problem.m if is_b else self._problem.n, elements)
            traffic = self.runs(k, row, pitch, READ_BURST)
            interleaved = sizes.k_width > 1
            first_words = sizes.xp.where(interleaved, smaller(sizes.k_width, k) * row, 1)
            delay = delay + stages.SKID + interleaved * (stages.FIFO + stages.TRANSPOSER)
        else:
            stream = spec.streams[role]._replace(width=width, k_width=sizes.k_width)
            groups = stream.beats(lines, k) * width
            planes = (stream.zero_bits, stream.scale_bits, sizes.k_width * stream.element_bits)
            words = sum(ceil_div(groups * bits, stream.word_bits) for bits in planes)
            traffic = self.runs(1, words, 0, READ_BURST)
            preparing = stages.run_length(spec.streams[role])
            delay, turn = delay + preparing + stages.UNPACKER + stages.SKID, turn + preparing

        requests = larger(traffic.bursts + blocks, turn)
        cycles = larger(larger(self.port_cycles(traffic), requests), padded)
        ahead = held + READ_DEPTH - READ_BURST
        words = larger(traffic.words, padded)
        return Feed(traffic, words, cycles, blocks, first_words, delay, last_steps, ahead)

    def written(self, rows: Number, cols: Number) -> Traffic:
        return self._rows_of_c(rows, cols, WRITE_BURST)

    def side_reads(self, rows: Number, cols: Number) -> Traffic:
        """What the epilogue reads through C's port."""
        traffic = Traffic()
        if self.matrices_read:
            traffic = self._rows_of_c(rows * self.matrices_read, cols, READ_BURST)
        for by_rows, values in self.side_arrays:
            words = ceil_div(rows if by_rows else cols, values)
            traffic = traffic.plus(self.runs(1, words, 0, READ_BURST))
        return traffic

    def port_cycles(self, traffic: Traffic) -> Number:
        """A port is limited by its width, and by the bursts that it may have open."""
        _, rate, in_flight = self._memory
        moving = traffic.words if rate == 1 else traffic.words / rate
        if in_flight is None:
            return moving
        return self._larger(moving, (moving + traffic.bursts * LATENCY) / in_flight)

    def _windows_read(
        self, windows: Windows, lines: Number, row: int
    ) -> tuple[Traffic, Number, Number, Number]:
        """For `lines` windows of `row` words each, with the image's mean share of padding.

        Returns the reads, the number of blocks, and a window's words in the first and the last.
        """
        xp, pitch = self._sizes.xp, pixel_words(self._spec, self._problem)[1]
        tap, most = (
            ceil_div(windows.channels, per_word(self._spec, self._spec.a)),
            self._sizes.a_burst,
        )
        run = xp.minimum(run_words(windows, tap, pitch, most), row)
        full = (run - 1) // most
        last = run - full * most
        # Where the parts of neighbouring windows adjoin, a row of the image is one run.
        in_a_row = xp.minimum(windows.x.out, lines)
        traffic = Traffic()
        for count, words in ((full, most), (1, last)):
            joined = xp.where(words == windows.x.stride * pitch, in_a_row, 1)
            length = joined * words
            cost = length + xp.maximum(LEAST_BURST - 1 - (length - 1) % READ_BURST, 0)
            one = Traffic(length, ceil_div(length, READ_BURST), cost)
            traffic = traffic.plus(one.times(count / joined))
        inside = inside_share(windows.y) * inside_share(windows.x)
        blocks = ceil_div(row * (full + 1), run)
        return traffic.times(inside * lines * row / run), blocks, xp.minimum(most, run), last

    def _rows_of_c(self, rows: Number, cols: Number, longest: int) -> Traffic:
        pitch = c_pitch(self._spec, self._problem)
        return self.runs(rows, ceil_div(cols, self.out_per_word), pitch, longest)

    def runs(self, count: Number, words: Number, pitch: int, longest: int) -> Traffic:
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
