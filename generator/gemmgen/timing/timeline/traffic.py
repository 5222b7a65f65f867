"""What one tile reads and writes, as the RTL cuts it into bursts."""

from collections import Counter
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from gemmgen.base.intmath import ceil_div
from gemmgen.design.buffers import READ_BURST, READ_DEPTH, ROW_SLOTS, WRITE_BURST
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing.memory import LEAST_BURST


class Traffic(NamedTuple):
    words: float = 0
    bursts: float = 0
    #: What a bank is charged, in words: a short burst costs more than it carries.
    cost: float = 0

    def plus(self, other: "Traffic", times: float = 1) -> "Traffic":
        words, bursts, cost = other.times(times)
        return Traffic(self.words + words, self.bursts + bursts, self.cost + cost)

    def times(self, factor: float) -> "Traffic":
        return Traffic(factor * self.words, factor * self.bursts, factor * self.cost)

    @property
    def burst_length(self) -> float:
        return self.words / self.bursts if self.words else 0

    @property
    def window(self) -> float:
        """The words of such traffic that a reader asks for ahead of use."""
        return READ_DEPTH - READ_BURST + self.burst_length

    @property
    def price(self) -> float:
        """The cost of a word."""
        return self.cost / self.words if self.words else 0


NOTHING = Traffic()


@dataclass(frozen=True, slots=True)
class Operand:
    """The reads of A or of B. One stored along K comes in blocks, the other step by step."""

    total: Traffic
    #: Cycles from the arrival of the last word that a step needs to the start of that step.
    delay: float
    #: The steps that fit between the operand's buffer and the array.
    slack: float
    full_block: Traffic = NOTHING
    last_block: Traffic = NOTHING
    per_step: Traffic = NOTHING

    def need(self, steps: int, block: str | None) -> Traffic:
        """The reads for so many steps, and for a "full" or the "last" block."""
        blocks = {"full": self.full_block, "last": self.last_block, None: NOTHING}
        return blocks[block].plus(self.per_step, steps)


@dataclass(frozen=True, slots=True)
class Results:
    """The traffic of C's port."""

    row_written: Traffic
    #: The length of a row's last burst.
    last_burst: float
    #: Old C, and the per-column values of the whole tile.
    row_read: Traffic
    columns: Traffic


def block_steps(spec: Spec, problem: Problem) -> int:
    """Steps from one block to the next. If A and B both come in blocks, the shorter counts."""
    formats = [spec.a] * (not problem.a_transposed) + [spec.b] * problem.b_transposed
    lengths = [spec.a_burst * spec.per_word(fmt) // spec.k_width for fmt in formats]
    return min([*lengths, ceil_div(problem.k, spec.k_width)])


def operand(spec: Spec, problem: Problem, port: str, lines: int) -> Operand:
    """`lines` are the tile's rows of A or its columns of B.

    The constants in the delays count the register stages of hw/gg_reader.sv, the feeder and the
    row buffer.
    """
    is_b = port == "b"
    per_word = spec.per_word(spec.b if is_b else spec.a)
    width = spec.b_width if is_b else spec.a_width
    length, tile = (problem.m, spec.tile_m) if is_b else (problem.n, spec.tile_n)
    steps = ceil_div(problem.k, spec.k_width)
    beats = ceil_div(lines, width)
    # A step starts with all its row of B, but with only its first round of A.
    lead = beats + 3 if is_b else ceil_div(min(lines, spec.pes), width)
    held = ROW_SLOTS if is_b else lead / beats

    if problem.b_transposed if is_b else not problem.a_transposed:
        row = ceil_div(problem.k, per_word)
        burst = min(spec.a_burst, row)
        whole, rest = divmod(row, burst)
        matrix = _Matrix(length * problem.batch, row, burst, READ_BURST)
        full = matrix.runs(burst, 0, whole)[0].times(lines)
        total = matrix.runs(rest, whole, 1)[0].times(lines).plus(full, whole)
        block = block_steps(spec, problem)
        full = full.times(min(block * spec.k_width / (burst * per_word), 1))
        last = total.plus(full, 1 - ceil_div(steps, block))
        return Operand(total, 8 + lead, held + 4 / beats, full, last)

    row = ceil_div(lines, per_word)
    rows = problem.k * problem.batch
    total = _tile_row(rows, length, tile, lines, per_word, READ_BURST)[0].times(problem.k)
    if spec.k_width > 1:
        delay, held = 11 + lead, held + 4
    else:  # the words before the last are sliced while it is on its way
        delay = 5 + lead - (row - 1) * (per_word // width if is_b else 1)
    return Operand(total, delay, held + 2 / beats, per_step=total.times(1 / steps))


def results(spec: Spec, problem: Problem, cols: int) -> Results:
    def row(rows: int, bits: int, longest: int) -> tuple[Traffic, float]:
        return _tile_row(rows, problem.m, spec.tile_m, cols, 8 * spec.bus_bytes // bits, longest)

    rows = problem.n * problem.batch
    old = row(rows, spec.out.bits, READ_BURST)[0] if "accumulate" in spec.epilogue else NOTHING
    columns = NOTHING
    for step, bits in (("bias", spec.acc.bits), ("requantize", 32), ("requantize", 32)):
        if step in spec.epilogue:
            columns = columns.plus(row(1, bits, READ_BURST)[0])
    return Results(*row(rows, spec.out.bits, WRITE_BURST), old, columns)


def _tile_row(
    rows: int, length: int, tile: int, size: int, per_word: int, longest: int
) -> tuple[Traffic, float]:
    """One row of a tile that is `size` wide, in a matrix of `rows` by `length` elements."""
    matrix = _Matrix(rows, ceil_div(length, per_word), tile // per_word, longest)
    whole = length // tile
    return matrix.runs(ceil_div(size, per_word), *((0, whole) if size == tile else (whole, 1)))


class _Matrix(NamedTuple):
    """A compact matrix that starts on a page and is moved in pieces of rows. Sizes are words."""

    rows: int
    pitch: int
    piece: int
    #: Runs are cut into bursts at every multiple of this.
    longest: int

    def runs(self, words: int, first: int, count: int) -> tuple[Traffic, float]:
        """A run at the start of these pieces, and the length of its last burst, on average."""
        rows, pitch, piece, longest = self
        return _average(
            words, longest, first * piece % longest, pitch % longest, _few(rows), piece, _few(count)
        )


def _few(count: int) -> int:
    """Starts repeat after this many rows or pieces, so more would not change the average."""
    return min(count, READ_BURST)


@lru_cache(maxsize=4096)
def _average(
    words: int, longest: int, base: int, pitch: int, rows: int, piece: int, pieces: int
) -> tuple[Traffic, float]:
    if not words:
        return NOTHING, 0
    starts = Counter(
        (base + r * pitch + p * piece) % longest for r in range(rows) for p in range(pieces)
    )
    bursts = cost = last = 0
    for start, times in starts.items():
        head = min(words, longest - start)
        whole, tail = divmod(words - head, longest)
        lengths = [head] + [tail] * (tail > 0)
        bursts += times * (whole + len(lengths))
        cost += times * (whole * longest + sum(max(length, LEAST_BURST) for length in lengths))
        last += times * (tail or (longest if whole else head))
    runs = rows * pieces
    return Traffic(words, bursts / runs, cost / runs), last / runs
