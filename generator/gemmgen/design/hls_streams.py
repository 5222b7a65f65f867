"""The HLS kernel's streams and RAMs: how deep each is, and what it is built of.

The generated C++ and the resource estimate both follow this table.
"""

from typing import NamedTuple

from gemmgen.design import hls_sizing as sizing
from gemmgen.design.spec import Spec
from gemmgen_runtime.intmath import ceil_div, next_pow2
from gemmgen_runtime.windows import LINE_ENTRIES, MOST_WEIGHTED_TAPS

#: A word takes two cycles through a stream and its place a third to come free, so this depth keeps
#: a word a cycle moving, with one to spare.
_LINK = 4
#: A depth that costs no more than a smaller one, and the most that a LUT holds as a shift register.
_SHALLOW, _SHIFT_WORDS = 16, 32
#: The most words that are kept in LUTs, unless they are narrow.
_LUT_WORDS, _LUT_BITS = 64, 2048
#: Up to this depth, a FIFO in block RAM costs the same.
_ONE_BLOCK = 512
#: Drain cycles in which each of the epilogue's arrays can wait for memory, with room to spare.
_TURN_CYCLES = 1024
#: The descriptors and the orders beside the data, as streams.h and bursts.h have them.
_JOB_BITS, _MATRIX_JOB_BITS, _BLOCK_BITS, _BURST_BITS, _TRANSFER_BITS = 162, 226, 170, 84, 12
_A_ORDER_BITS, _B_ORDER_BITS, _DRAIN_ORDER_BITS = 17, 44, 3
#: Those of image.h, convolution.h and window_walk.h.
_IMAGE_JOB_BITS, _REQUEST_BITS, _TAP_BITS, _LINE_ORDER_BITS = 466, 73, 74, 52


class Queue(NamedTuple):
    """A kind of stream."""

    #: How many there are in each block of the resource estimate.
    counts: dict[str, int]
    depth: int
    bits: int
    #: Of bind_storage.
    impl: str
    #: Why it has this depth. Those of a port's own streams are set with the port.
    reason: str


def ram_impl(spec: Spec, depth: int, bits: int, in_luts: str) -> str:
    if depth <= _LUT_WORDS or depth * bits <= _LUT_BITS:
        return in_luts
    has_uram = spec.board is None or spec.board.uram > 0
    # An UltraRAM is 4096 words of 72 bits, and cannot be made narrower. A chip has one for about
    # two block RAMs, so it is used where it replaces three or more.
    replaces_three = (depth > 2048 and bits >= 32) or (depth > 1024 and bits >= 64)
    return "uram" if has_uram and replaces_three else "bram"


def b_row_bits(spec: Spec) -> int:
    """A word of the row of B, as the feeder gathers it."""
    return spec.lanes * sizing.group_bits(spec, spec.b)


def storage(spec: Spec) -> dict[str, str]:
    """The `impl` of bind_storage for each RAM, by its name in the C++."""
    slices = ceil_div(spec.tile_m, spec.store_elements)
    return {
        "sums": ram_impl(spec, spec.step_cycles, spec.acc.bits, "lutram"),
        "b_row": ram_impl(spec, spec.inner_m, b_row_bits(spec), "lutram"),
        "column_row": ram_impl(spec, slices, _widest_slice(spec), "lutram"),
        "lines": ram_impl(spec, LINE_ENTRIES, 8 * spec.bus_bytes, "lutram"),
        "filter": ram_impl(spec, filter_entries(spec), 8 * spec.bus_bytes, "lutram"),
    }


def filter_entries(spec: Spec) -> int:
    """The depth of the window engine's RAM for a depthwise filter."""
    return MOST_WEIGHTED_TAPS * ceil_div(spec.tile_m, spec.window_entry)


def banks(spec: Spec) -> dict[str, int]:
    """The RAMs side by side that hold a row, so that none is wider than Vitis's widest integer."""
    bits = {"b_row": b_row_bits(spec), "column_row": _widest_slice(spec)}
    return {name: next_pow2(ceil_div(n, sizing.MAX_STREAM_BITS)) for name, n in bits.items()}


def slice_bits(spec: Spec) -> dict[str, int]:
    """One cycle's values of each per-column array. Of a shift, only a byte is kept."""
    found = {}
    for pointer in sizing.per_column(spec):
        fmt = spec.acc if pointer.array.dtype == "acc_dtype" else pointer.format
        found[pointer.name] = spec.store_elements * (8 if pointer.name == "shift" else fmt.bits)
    return found


def _widest_slice(spec: Spec) -> int:
    return max(slice_bits(spec).values(), default=1)


def jobs(spec: Spec) -> dict[str, str]:
    """The memory shell's processes that are sent a job, and the matrix whose job each gets."""
    found: dict[str, str] = {}
    for name in "ab":
        packed = ["plan", "cut", "read_first"] if spec.window_lanes else ["plan"]
        stages = packed if name in spec.streams else ["plan", "read"]
        found |= {f"{stage}_{name}": name for stage in stages}
    found = {process: name for process, name in found.items() if process not in image_jobs(spec)}
    if "residual" in spec.epilogue:
        found["plan_residual"] = "residual"
    has_inputs = sizing.reads_old_c(spec) or spec.interface.side_arrays
    others = ["plan_inputs", "fetch_inputs"] if has_inputs else ["keep_ports"]
    return found | dict.fromkeys([*others, "plan_c"], "c")


def image_jobs(spec: Spec) -> list[str]:
    """The processes that are sent A's job with the geometry of its image."""
    of_engine = ["plan_a", "walk_windows", "reduce_windows"] if spec.window_lanes else []
    return ["plan_convolution", "read_a"] * spec.convolution + of_engine


def core_jobs(spec: Spec) -> dict[str, str]:
    """The core's processes that are sent a job, and which one of `share_job` each gets."""
    feeders = dict.fromkeys(["split_a", "feed_a", "split_b", "feed_b"], "operands")
    slicers = [f"slice_{pointer.name}" for pointer in sizing.per_column(spec)]
    sequencer = {"sequence_b": "products" if spec.window_lanes else "results"}
    return feeders | sequencer | dict.fromkeys([*slicers, "finish_rows"], "results")


def tiles_per_turn(spec: Spec) -> int:
    """How many tiles the epilogue reads from one array before it goes on to the next."""
    words = max(sizing.column_words(spec), sizing.row_words(spec))
    # With a matrix filling the port, a wait for memory cannot be made up, only made rare. With two,
    # the first waits on chip for the second, so turns stay short.
    matrices = sizing.reads_old_c(spec) + ("residual" in spec.epilogue)
    is_full = matrices == 1 and spec.store_elements == spec.per_word(spec.out)
    cycles = _TURN_CYCLES * (8 if is_full else 1)
    wanted = ceil_div(cycles * spec.store_elements, spec.tile_n * spec.tile_m)
    return max(min(wanted, _ONE_BLOCK // 2 // words), _SHALLOW // words, 1)


def queues(spec: Spec) -> dict[str, Queue]:
    """Every kind of stream that the design has."""
    found: dict[str, Queue] = {}

    def add(kind: str, depth: int, bits: int, reason: str = "", **counts: int) -> None:
        in_luts = "srl" if depth <= _SHIFT_WORDS else "lutram"
        found[kind] = Queue(counts, depth, bits, ram_impl(spec, depth, bits, in_luts), reason)

    bus, chain, pes = 8 * spec.bus_bytes, sizing.chain_bits(spec), spec.pes
    columns = len(sizing.per_column(spec))
    inputs = int(sizing.reads_old_c(spec) or bool(spec.interface.side_arrays))

    plain_jobs = len(core_jobs(spec)) + 1 + bool(spec.window_lanes)
    add("jobs", 1, _JOB_BITS, "a call sends one, so a register holds it", control=plain_jobs)
    if image_jobs(spec):
        add("image_jobs", 1, _IMAGE_JOB_BITS, control=len(image_jobs(spec)))
    add("matrix_jobs", 1, _MATRIX_JOB_BITS, control=len(jobs(spec)))
    add("blocks", _LINK, _BLOCK_BITS, "planned ahead", feeders=2, drain=1 + inputs)
    add("bursts", _LINK, _BURST_BITS, "cut ahead", feeders=1 + spec.b_ports, drain=1 + inputs)
    for feeder in sizing.feeders(spec):
        name, ports = feeder.name, feeder.ports
        add(f"{name}_transfers", feeder.reads.outstanding + _LINK, _TRANSFER_BITS, feeders=ports)
        # One block arrives, or one word of each line, while the one before leaves.
        add(f"{name}_ways", max(2 * feeder.way_words, _LINK), bus, feeders=ports * feeder.ways)
        depth = max(2 * feeder.column_beats, _LINK)
        add(f"{name}_columns", depth, feeder.beat_bits, feeders=feeder.columns)
    depth = max(2 * spec.inner_m, _LINK)
    add("b_rows", depth, b_row_bits(spec), "the next step's row arrives early", feeders=1)

    # A shift register of up to 32 words costs no more than one of four.
    hops, slack = sizing.segments(spec).count, _LINK * sizing.segments(spec).pes
    link = "lets a segment run ahead of the next"
    add("a_chain", slack, chain["A"] + _A_ORDER_BITS, link, pes=hops)
    add("b_chain", slack, chain["B"] + _B_ORDER_BITS, link, pes=hops)
    depth, reason = max(2 + ceil_div(pes, spec.inner_m), _SHALLOW), "skew along the chain"
    add(
        "a_queue",
        depth,
        chain["A"] // spec.a_width,
        f"{reason}, and rows that come in bubbles",
        pes=pes,
    )
    drain = chain["drain"] + _DRAIN_ORDER_BITS
    add(
        "drain_queue", max(spec.drain_rows * spec.drain_words, 2), drain, "drain_rows rows", pes=pes
    )
    add("drain_chain", slack, drain, link, pes=hops)

    if spec.convolution:
        add("requests", _LINK, _REQUEST_BITS, "merged ahead", feeders=1)
        bits = spec.a_burst.bit_length() + spec.per_word(spec.a).bit_length() + 2
        depth = sizing.WORDS_IN_FLIGHT + 2 * _LINK
        add("word_orders", depth, bits, "they wait while memory answers", feeders=1)
    if lanes := spec.window_lanes:
        add("window_words", _SHALLOW, bus, "the port's adapter holds the rest", drain=2)
        add("taps", _LINK, _TAP_BITS, "listed ahead", drain=1)
        add("line_orders", _LINK, _LINE_ORDER_BITS, "paced ahead", drain=1)
        reason = "the first rows load while the filter does"
        add("tap_values", _SHIFT_WORDS, 8 * lanes + 2, reason, drain=1)
        bits = max(lanes, spec.store_elements) * sizing.WINDOW_SUM_BITS
        add("window_sums", _SHIFT_WORDS, bits, "covers the epilogue's first inputs", drain=1)

    if inputs:
        depth = sizing.adapters(spec)["c"].read.outstanding + _LINK
        add("c_transfers", depth, _TRANSFER_BITS, drain=1)
    if table_words := sizing.table_words(spec):
        add("table_words", table_words, bus, "the other arrays need not wait for it", drain=1)
    covers = "covers the other arrays' turns"
    if "residual" in spec.epilogue:
        add("residual_words", _ONE_BLOCK, bus, covers, drain=1)
    if sizing.reads_old_c(spec) and "residual" in spec.epilogue:
        depth = max(tiles_per_turn(spec) * spec.tile_n * sizing.c_words(spec), _ONE_BLOCK)
        add("old_words", depth, bus, "a turn, since the residual's comes after it", drain=1)
    elif sizing.reads_old_c(spec):
        add("old_words", _ONE_BLOCK, bus, covers, drain=1)
    if columns:
        # Less than a turn would deadlock, but the stream of slices behind it holds two tiles.
        tiles = tiles_per_turn(spec)
        depth = 2 * tiles * sizing.column_words(spec) if tiles > 1 else _SHALLOW
        add("column_words", depth, bus, "reads ahead", drain=columns)
        depth = 2 * ceil_div(spec.tile_m, spec.store_elements)
        add("slices", depth, _widest_slice(spec), "the next tile's values arrive early")
        for array, bits in slice_bits(spec).items():
            add(f"{array}_slices", depth, bits, drain=1)
    if rows := len(sizing.per_row(spec)):
        depth = max(2 * tiles_per_turn(spec) * sizing.row_words(spec), _SHALLOW)
        add("row_words", depth, bus, "two turns; less than one would deadlock", drain=rows)
    add("c_words", _LINK, bus, "the port's adapter gathers the bursts", drain=1)
    return found
