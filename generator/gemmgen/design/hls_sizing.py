"""Sizes that only the HLS kernel has: bursts, stream depths and kinds of storage."""

from dataclasses import dataclass
from typing import NamedTuple

from gemmgen.base.intmath import ceil_div, next_pow2
from gemmgen.design import datapath
from gemmgen.design.formats import Format
from gemmgen.design.spec import Spec

#: Words that a port keeps requested, which covers the latency of DDR.
WORDS_IN_FLIGHT = 128
_MAX_BURST = 16
#: Write bursts whose response is not yet collected. AMD's adapter holds about 69 responses,
#: whatever its options say, and their interconnect takes 32 writes. With more, a writer can hang.
OPEN_WRITES = 32
#: A stream that only smooths the flow. Up to this depth, a FIFO costs one LUT per bit.
_SHALLOW = 16
#: Up to this depth, a FIFO in block RAM costs the same.
_ONE_BLOCK = 512
#: Drain cycles in which the epilogue's four arrays can each wait for memory, with room to spare.
_TURN_CYCLES = 1024
#: Vitis packs a stream's word into one integer, and refuses one that is wider than this.
MAX_STREAM_BITS = 4096


@dataclass(frozen=True)
class Port:
    """The options of one m_axi bundle."""

    bundle: str
    burst: int
    outstanding: int
    writes: bool = False


@dataclass(frozen=True)
class Operand:
    """The feeder of A or of B. `along_k` and `across_k` say which ways of storing it are built."""

    name: str
    along_k: bool
    across_k: bool
    port: Port
    ways: int
    way_depth: int
    columns: int
    column_depth: int
    beat_bits: int

    @property
    def letter(self) -> str:
        return self.name.upper()

    @property
    def spans_rows(self) -> bool:
        return self.name == "a"


class Depth(NamedTuple):
    """The depth of a kind of stream, under the name of its C++ constant."""

    name: str
    words: int
    reason: str


def _port(bundle: str, line_words: list[int], writes: bool = False) -> Port:
    """For a port whose runs of consecutive words have these lengths in a full tile."""
    bursts = [min(words, _MAX_BURST) for words in line_words]
    outstanding = max(next_pow2(ceil_div(WORDS_IN_FLIGHT, min(bursts))), 32)
    return Port(bundle, max(next_pow2(max(bursts)), 2), outstanding, writes)


def ports(spec: Spec) -> dict[str, Port]:
    """By pointer argument. The epilogue's arrays share C's port."""
    c = _port("gmem2", [ceil_div(spec.tile_m, spec.per_word(spec.out))], writes=True)
    own = {operand.name: operand.port for operand in operands(spec)}
    return own | dict.fromkeys(("c", "bias", "multiplier", "shift"), c)


def operands(spec: Spec) -> tuple[Operand, Operand]:
    a_along = {layout[0] == "N" for layout in spec.layouts}
    b_along = {layout[1] == "T" for layout in spec.layouts}
    return (
        _operand(spec, "a", "gmem0", spec.a, spec.tile_n, spec.a_width, a_along),
        _operand(spec, "b", "gmem1", spec.b, spec.tile_m, spec.b_width, b_along),
    )


def _operand(
    spec: Spec, name: str, bundle: str, fmt: Format, tile: int, width: int, along: set[bool]
) -> Operand:
    along_k, across_k = True in along, False in along
    tile_words = ceil_div(tile, spec.per_word(fmt))
    # For each way of storing: the ways used, what each must hold before the last has its first
    # word, and the words that are consecutive in memory.
    shapes = [(spec.a_burst, tile, spec.a_burst)] if along_k else []
    shapes += [(spec.k_width, tile_words, tile_words)] if across_k else []
    return Operand(
        name=name,
        along_k=along_k,
        across_k=across_k,
        port=_port(bundle, [line for _, _, line in shapes]),
        ways=max(ways for ways, _, _ in shapes),
        way_depth=max([_SHALLOW] + [2 * held for ways, held, _ in shapes if ways > 1]),
        columns=spec.per_word(fmt) // spec.k_width if along_k else 1,
        column_depth=max(2 * ceil_div(tile, width) if along_k else 0, _SHALLOW),
        beat_bits=width * spec.k_width * fmt.bits,
    )


def _drain_queue_depth(spec: Spec) -> int:
    return max(spec.drain_rows * ceil_div(spec.tile_m, spec.drain_elements), 2)


def _column_words(spec: Spec) -> int:
    """A tile's words of the widest per-column array."""
    return ceil_div(spec.tile_m * max(spec.acc.bits, 32), 8 * spec.bus_bytes)


def tiles_per_turn(spec: Spec) -> int:
    """How many tiles the epilogue reads from one array before it goes on to the next."""
    words = _column_words(spec)
    # With old C filling the port, a wait for memory cannot be made up, only made rare.
    is_full = "accumulate" in spec.epilogue and spec.store_elements == spec.per_word(spec.out)
    cycles = _TURN_CYCLES * (8 if is_full else 1)
    wanted = ceil_div(cycles * spec.store_elements, spec.tile_n * spec.tile_m)
    return max(min(wanted, _ONE_BLOCK // 2 // words), _SHALLOW // words, 1)


def _column_words_depth(spec: Spec) -> int:
    """Less than a turn would deadlock, but the stream of slices behind it holds two tiles."""
    tiles = tiles_per_turn(spec)
    return 2 * tiles * _column_words(spec) if tiles > 1 else _SHALLOW


def products_per_dsp(spec: Spec) -> int:
    """How many lanes share a multiplier. One that is built of LUTs gains nothing by it."""
    return 1 if spec.mul_impl == "fabric" else 1 << datapath.products_per_dsp(spec).bit_length() - 1


def chain_bits(spec: Spec) -> dict[str, int]:
    """The data in a word of each chain. Floats travel already widened."""
    a, b = (spec.acc, spec.acc) if spec.acc.is_float else (spec.a, spec.b)
    return {
        "A": spec.a_width * spec.k_width * a.bits,
        "B": spec.lanes * spec.k_width * b.bits,
        "drain": spec.drain_elements * spec.acc.bits,
    }


def depths(spec: Spec) -> list[Depth]:
    """The depths of all streams but the feeders'."""
    a_queue = max(2 + ceil_div(spec.pes, spec.inner_m), _SHALLOW)
    found = [
        Depth("kBRowsDepth", max(2 * spec.inner_m, _SHALLOW), "the next step's row arrives early"),
        Depth("kChainDepth", _SHALLOW, "from one PE to the next"),
        Depth("kAQueueDepth", a_queue, "skew along the chain, and rows that come in bubbles"),
        Depth("kDrainQueueDepth", _drain_queue_depth(spec), "drain_rows rows"),
        Depth("kCWordsDepth", 2 * _MAX_BURST, "two bursts"),
    ]
    if "accumulate" in spec.epilogue:
        found.append(Depth("kOldWordsDepth", _ONE_BLOCK, "covers the other arrays' turns"))
    if {"bias", "requantize"} & set(spec.epilogue):
        slices = 2 * ceil_div(spec.tile_m, spec.store_elements)
        found.append(Depth("kColumnWordsDepth", _column_words_depth(spec), "reads ahead"))
        found.append(Depth("kSlicesDepth", slices, "the next tile's values arrive early"))
    return found


def storage(spec: Spec) -> dict[str, str]:
    """The `impl` of bind_storage for each large array and stream, by its name in the C++."""
    has_uram = spec.board is None or spec.board.uram > 0

    def ram(depth: int, bits: int, small: str = "lutram") -> str:
        if depth <= 64:
            return small
        # An UltraRAM is 4096 words of 72 bits, and cannot be made narrower.
        return "uram" if has_uram and depth > 2048 and bits >= 32 else "bram"

    chain = chain_bits(spec)
    kinds = {
        "sums": ram(spec.step_cycles, spec.acc.bits),
        "b_row": ram(spec.inner_m, chain["B"]),
        "drain_queue": ram(_drain_queue_depth(spec), chain["drain"], "srl"),
        "old_words": "bram",
        "column_words": ram(_column_words_depth(spec), 8 * spec.bus_bytes, "srl"),
    }
    for operand in operands(spec):
        kinds[f"{operand.name}_ways"] = ram(operand.way_depth, 8 * spec.bus_bytes, "srl")
        kinds[f"{operand.name}_columns"] = ram(operand.column_depth, operand.beat_bits, "srl")
    return kinds
