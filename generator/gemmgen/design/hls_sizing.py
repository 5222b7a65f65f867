"""Sizes that only the HLS kernel has: its ports' adapters, its feeders and its chains."""

from dataclasses import dataclass, replace
from math import gcd
from typing import NamedTuple

from gemmgen.design import dot
from gemmgen.design.spec import Spec
from gemmgen_runtime import widths
from gemmgen_runtime.design_interface import Pointer
from gemmgen_runtime.formats import Format
from gemmgen_runtime.interface import Role
from gemmgen_runtime.intmath import ceil_div, next_pow2
from gemmgen_runtime.stream import Stream
from gemmgen_runtime.windows import LINE_ENTRIES, MOST_STEP, MOST_WEIGHTED_TAPS

#: Words that a port keeps requested, which covers the latency of DDR.
WORDS_IN_FLIGHT = 128
MAX_BURST = 16
#: A convolution's bursts. Longer ones would gain little, and the adapter's buffer grows with them.
_MERGED_WORDS = 8
#: Write bursts whose response is not yet collected. AMD's adapter holds about 69 responses,
#: whatever its options say, and their interconnect takes 32 writes. With more, a writer can hang.
OPEN_WRITES = 32
#: Vitis packs a stream's word into one integer, and refuses one that is wider than this.
MAX_STREAM_BITS = 4096
#: The most PEs in one process, and the most multipliers of integers or products of floats. Each bit
#: of B feeds all those PEs, and one stall signal stops them all, so a larger one risks the clock.
_SEGMENT_PES, _SEGMENT_MULTIPLIERS, _SEGMENT_FLOAT_PRODUCTS = 8, 512, 128
#: The fewest cycles from a store to the window engine's line buffer to a read of that entry.
LINE_CYCLES = 4
#: Of the signed sum of the largest window's bytes. No weighted sum is larger.
WINDOW_SUM_BITS = (MOST_STEP**2 * 0xFF).bit_length() + 1


@dataclass(frozen=True)
class Segments:
    """How the chain is cut into runs of PEs that share their processes."""

    count: int
    #: PEs in each segment but the last, and in the last.
    pes: int
    last_pes: int


class Direction(NamedTuple):
    """The longest burst, and the most bursts under way, of a port's reads or of its writes."""

    burst: int
    outstanding: int


#: The least that Vitis takes, for a direction that is never used.
IDLE = Direction(2, 2)
#: Room for a whole record, on a port that reads nothing else.
_RECORDS = Direction(MAX_BURST, 4)


class Adapter(NamedTuple):
    """The options of one m_axi bundle."""

    read: Direction
    write: Direction


@dataclass(frozen=True)
class Feeder:
    """The way of A or of B from memory to its chain."""

    name: Role
    format: Format
    #: Which ways of storing a plain matrix are built in. Neither is, for a packed one.
    along_k: bool
    across_k: bool
    #: The packed layout, if the operand has it.
    stream: Stream | None
    reads: Direction
    #: The size of the largest block of memory; None where that depends on K.
    most_lines: int | None
    most_words: int | None
    #: Streams from each reader to the splitter, and the words that each must hold before the last
    #: of them gets its first.
    ways: int
    way_words: int
    #: Streams from the splitter, likewise.
    columns: int
    column_beats: int
    beat_bits: int

    @property
    def letter(self) -> str:
        return self.name.upper()

    @property
    def spans_rows(self) -> bool:
        return self.name == "a"

    @property
    def ports(self) -> int:
        return self.stream.ports if self.stream else 1

    @property
    def scale_values(self) -> int:
        """A scale's size, counted in elements."""
        return self.format.scale_bits // self.format.bits

    @property
    def zero_values(self) -> int:
        return self.format.zero_bits // self.format.bits


def _reads(line_words: list[int]) -> Direction:
    """For a port whose runs of consecutive words have these lengths in a full tile."""
    bursts = [min(words, MAX_BURST) for words in line_words]
    outstanding = max(next_pow2(ceil_div(WORDS_IN_FLIGHT, min(bursts))), 32)
    return Direction(max(next_pow2(max(bursts)), 2), outstanding)


def reads_old_c(spec: Spec) -> bool:
    return any(step.reads_old_c for step in spec.interface.steps)


def per_column(spec: Spec) -> list[Pointer]:
    """The arrays with a value for each column of C that the epilogue reads."""
    return [pointer for pointer in spec.interface.side_arrays if pointer.array.shape == "columns"]


def column_words(spec: Spec) -> int:
    """A tile's words of the widest per-column array."""
    bits = max((pointer.format.bits for pointer in per_column(spec)), default=0)
    return max(ceil_div(spec.tile_m * bits, 8 * spec.bus_bytes), 1)


def per_row(spec: Spec) -> list[Pointer]:
    """The arrays with a value for each row of C that the epilogue reads."""
    return [pointer for pointer in spec.interface.side_arrays if pointer.array.shape == "rows"]


def row_words(spec: Spec) -> int:
    """The most words that cover a tile's rows in any per-row array. They may begin inside one."""
    counts = (spec.per_word(pointer.format) for pointer in per_row(spec))
    return max((ceil_div(n - gcd(n, spec.tile_n) + spec.tile_n, n) for n in counts), default=1)


def table_words(spec: Spec) -> int:
    """Those of the `table` step; 0 if it is not built in."""
    return 256 // spec.bus_bytes * ("table" in spec.epilogue)


def c_words(spec: Spec) -> int:
    """Words in a row of a full tile of C."""
    return ceil_div(spec.tile_m, spec.per_word(spec.out))


def adapters(spec: Spec) -> dict[Role, Adapter]:
    """By the port's role. The epilogue's inputs share C's port."""
    c = _reads([c_words(spec)])
    has_inputs = reads_old_c(spec) or spec.interface.side_arrays
    found = {feeder.name: Adapter(feeder.reads, IDLE) for feeder in feeders(spec)}
    if spec.convolution:  # each word in flight may be a burst of its own
        burst = max(found["a"].read.burst, _MERGED_WORDS)
        found["a"] = Adapter(Direction(burst, WORDS_IN_FLIGHT), IDLE)
    reads = c if has_inputs else _RECORDS if spec.programs else IDLE
    return {**found, "c": Adapter(reads, Direction(c.burst, OPEN_WRITES))}


def group_bits(spec: Spec, fmt: Format) -> int:
    """`k_width` elements of one line, with their scale and zero point."""
    return spec.k_width * fmt.bits + fmt.scale_bits + fmt.zero_bits


def feeders(spec: Spec) -> tuple[Feeder, Feeder]:
    a_along = {layout[0] == "N" for layout in spec.layouts}
    b_along = {layout[1] == "T" for layout in spec.layouts}
    a = _feeder(spec, "a", spec.a, spec.tile_n, spec.a_width, a_along)
    b = _feeder(spec, "b", spec.b, spec.tile_m, spec.b_width, b_along)
    if spec.window_lanes:
        a = _with_block(a, LINE_ENTRIES, LINE_ENTRIES * spec.window_entry // spec.bus_bytes)
        b = _with_block(b, MOST_WEIGHTED_TAPS, ceil_div(spec.tile_m, spec.bus_bytes))
    return a, b


def _with_block(feeder: Feeder, lines: int, words: int) -> Feeder:
    """Makes room for a block of the window engine: a row of an image, or a filter."""
    return replace(
        feeder,
        most_lines=feeder.most_lines and max(feeder.most_lines, lines),
        most_words=feeder.most_words and max(feeder.most_words, words),
    )


def _feeder(spec: Spec, name: Role, fmt: Format, tile: int, width: int, along: set[bool]) -> Feeder:
    stream = spec.streams.get(name)
    along_k, across_k = (not stream and True in along), (not stream and False in along)
    tile_words = ceil_div(tile, spec.per_word(fmt))
    # For each way of storing: the ways used, what each must hold, and the words that are
    # consecutive in memory.
    shapes = [(len(stream.planes), 0, MAX_BURST)] if stream else []
    shapes += [(spec.a_burst, tile, spec.a_burst)] if along_k else []
    shapes += [(spec.k_width, tile_words, tile_words)] if across_k else []
    return Feeder(
        name=name,
        format=fmt,
        along_k=along_k,
        across_k=across_k,
        stream=stream,
        reads=_reads([line for _, _, line in shapes]),
        most_lines=1 if stream else None if across_k else tile,
        most_words=None if stream else max(line for _, _, line in shapes),
        ways=max(ways for ways, _, _ in shapes),
        way_words=max(held if ways > 1 else 0 for ways, held, _ in shapes),
        columns=spec.per_word(fmt) // spec.k_width if along_k else 1,
        column_beats=ceil_div(tile, width) if along_k else 0,
        beat_bits=width * group_bits(spec, fmt),
    )


def dsp_use(spec: Spec) -> dot.DspUse:
    """As in the RTL, but a multiplier that is built of LUTs gains nothing by being shared."""
    use = dot.DspUse() if spec.mul_impl == "fabric" else dot.dsp_use(spec)
    if widths.is_fused(spec) and widths.integer_operands(spec) and not use.cascade:
        return dot.DspUse(cascade=1 if spec.mul_impl == "fabric" else min(spec.k_width, 8))
    return use


def skew_words(spec: Spec) -> int:
    """Words from the first multiplier of a cascade to the last. A call sends as many more."""
    return max(dsp_use(spec).cascade - 1, 0)


def segments(spec: Spec) -> Segments:
    """As few as the limits allow, and as even as they can be."""
    of_floats = spec.acc.is_float and not widths.integer_operands(spec)
    if of_floats:
        fit = _SEGMENT_FLOAT_PRODUCTS // (spec.lanes * spec.k_width)
    else:
        fit = _SEGMENT_MULTIPLIERS // (ceil_div(spec.lanes, dsp_use(spec).products) * spec.k_width)
    most = min(max(fit, 1), _SEGMENT_PES)
    count = ceil_div(spec.pes, most)
    pes = ceil_div(spec.pes, count)
    return Segments(count, pes, spec.pes - (count - 1) * pes)


def packed_bits(spec: Spec) -> int:
    """Of the signed word in which one multiplier takes its lanes' integers of B."""
    use, integers = dsp_use(spec), widths.integer_operands(spec)
    assert integers
    a, b = integers
    stride = use.stride if use.cascade else a.bits + b.bits - 1
    return (use.products - 1) * stride + b.bits + (use.products > 1 or not b.is_signed)


def chain_bits(spec: Spec) -> dict[str, int]:
    """The data in a word of each chain. Floats travel widened or unpacked, and B already packed."""
    use = dsp_use(spec)
    a, b = dot.chain_bits(spec)
    if spec.acc.is_float and not widths.is_fused(spec):
        a = b = spec.acc.bits
    row = spec.lanes * b
    if (integers := widths.integer_operands(spec)) and use.products > 1:
        # A cascade's word travels without the signs between its values, each of which may borrow.
        values = use.products * integers[1].bits if use.cascade else packed_bits(spec)
        word = values + use.products
        scale = dot.unpacked_bits(spec.b.block.full_scale) if spec.b.block else 0
        row = ceil_div(spec.lanes, use.products) * (spec.k_width * word + use.products * scale)
    return {"A": spec.a_width * a, "B": row, "drain": spec.drain_elements * spec.acc.bits}


def requantize_bits(spec: Spec) -> tuple[int, int]:
    """Of a sum times a multiplier, and of the quotients that any zero point can bring into C."""
    whole, widest = max(spec.acc.bits, 32) + 32, max(spec.out.bits, 32)
    if spec.rounding == "tflite_double":  # its first quotient is shifted again
        widest = max(widest, spec.acc.bits)
    return whole, min(widest + 3, whole)
