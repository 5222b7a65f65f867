"""What Yosys makes of the RTL, following the modules of hw/.

RAMs, data paths and multiplexers are counted from the source. The counters and addresses around
them hardly depend on the design, so each module's are a constant in costs.py.
"""

from functools import lru_cache

from gemmgen.design import buffers
from gemmgen.design.dot import chain_bits
from gemmgen.design.hls_sizing import WINDOW_SUM_BITS
from gemmgen.design.hls_streams import filter_entries
from gemmgen.design.resource_count import Resources, total
from gemmgen.design.spec import Spec
from gemmgen.resources import arithmetic, costs, dot
from gemmgen.resources.fabric import Fabric, delay, fabric_of, mux, ram
from gemmgen_runtime.interface import CHANNELS, IMAGE_SCALARS, REPEAT
from gemmgen_runtime.intmath import ceil_div, clog2, next_pow2
from gemmgen_runtime.stream import Stream
from gemmgen_runtime.windows import LINE_ENTRIES

_OF_IMAGES = {scalar.name for scalar in (*IMAGE_SCALARS, CHANNELS, REPEAT)}


def by_block(spec: Spec) -> dict[str, Resources]:
    fabric = fabric_of(spec)
    return {
        "feeders": _feeders(spec, fabric),
        "pes": _pe(spec, fabric) * spec.pes + _head(spec, fabric),
        "drain": total(part(spec, fabric) for part in (drain, _window_engine, _epilogue, _writer)),
        "control": _control(spec, fabric),
    }


def _head(spec: Spec, fabric: Fabric) -> Resources:
    return fabric.price(costs.ARRAY_HEAD) + Resources(ff=spec.pes) + dot.prepare(spec, fabric)


def _pe(spec: Spec, fabric: Fabric) -> Resources:
    sum_bits, drain_bits = spec.lanes * spec.acc.bits, spec.drain_elements * spec.acc.bits
    queue_words = spec.drain_rows * ceil_div(spec.tile_m, spec.drain_elements)
    a_bits, b_bits = chain_bits(spec)
    operands = (spec.a_width + 2) * a_bits + spec.lanes * b_bits
    control = 2 * clog2(spec.step_cycles) + clog2(queue_words) + 2 * clog2(spec.pes)
    return total(
        (
            fabric.price(costs.PE_CONTROL),
            Resources(lut=drain_bits, ff=operands + control + sum_bits + drain_bits),
            ram(fabric, spec.step_cycles, sum_bits),
            ram(fabric, queue_words, sum_bits) * (spec.drain_elements // spec.lanes),
            arithmetic.lanes(spec, fabric),
        )
    )


def _feeders(spec: Spec, fabric: Fabric) -> Resources:
    """Both feeders, and gg_row_buffer."""
    shared = (fabric, 8 * spec.bus_bytes, spec.k_width, spec.a_burst)
    a_ways = frozenset(layout[0] == "N" for layout in spec.layouts)
    b_ways = frozenset(layout[1] == "T" for layout in spec.layouts)
    if spec.a_packed:
        a = _packed_feeder(fabric, spec.streams["a"], is_b=False)
    else:
        a = _feeder(*shared, spec.a.bits, spec.tile_n, spec.a_width, a_ways)
    if spec.convolution:  # gg_conv_reader: a mark for each word, and padding or zero for each bit
        a += fabric.price(costs.CONVOLUTION) + fifo(fabric, buffers.READ_DEPTH, 6)
        a += Resources(lut=8 * spec.bus_bytes, ff=spec.per_word(spec.a))
    if spec.b_packed:
        b = _packed_feeder(fabric, spec.streams["b"], is_b=True)
    else:
        b = _feeder(*shared, spec.b.bits, spec.tile_m, spec.b_width, b_ways)
    group_bits = spec.k_width * spec.b.bits + spec.b.scale_bits + spec.b.zero_bits
    beat_bits, banks = spec.b_width * group_bits, spec.lanes // spec.b_width
    rows = ram(fabric, buffers.ROW_SLOTS * spec.inner_m, beat_bits) * banks
    return total((a, b, rows, fabric.price(costs.ROW_BUFFER), Resources(ff=beat_bits * banks)))


@lru_cache(maxsize=4096)
def _packed_feeder(fabric: Fabric, stream: Stream, is_b: bool) -> Resources:
    """The way of a packed operand: a reader on each port, and gg_unpacker."""
    bus, planes = 8 * stream.bus_bytes, stream.planes
    beat_bits = stream.width * sum(planes.values())
    slices = max(stream.word_bits // (stream.width * planes["elements"]), 1)
    tag_bits = clog2(stream.tile // stream.width) + clog2(slices) + 1
    parts = [
        fabric.price(costs.PACKED_FEEDER),
        _reader(fabric, bus, tag_bits + 2),
        _reader(fabric, bus, 1) * (stream.ports - 1),
        Resources(ff=slices * beat_bits),
        mux(fabric, slices, beat_bits),
    ]
    for bits in filter(None, (stream.scale_bits, stream.zero_bits)):
        part_bits = slices * stream.width * bits
        parts.append(mux(fabric, max(stream.word_bits // part_bits, 1), part_bits))
        parts.append(Resources(ff=stream.word_bits))
    if slices > 1 or not is_b:
        parts.append(skid(beat_bits))
    return total(parts)


@lru_cache(maxsize=4096)
def _feeder(
    fabric: Fabric,
    bus: int,
    k_width: int,
    burst: int,
    bits: int,
    tile: int,
    width: int,
    along_k: frozenset[bool],
) -> Resources:
    """gg_operand_reader and gg_feeder. `along_k` holds True for along K, and False for across."""
    per_word, beat_bits = bus // bits, width * k_width * bits
    parts = [
        fabric.price(costs.FEEDER),
        _reader(fabric, bus, clog2(per_word) + 3),
        skid(beat_bits),
        Resources(lut=beat_bits * (len(along_k) - 1)),
        Resources(lut=beat_bits - beat_bits // k_width),  # zeroes the elements past K
    ]
    if True in along_k:
        parts += [
            fabric.price(costs.FEEDER_ALONG_K),
            _times_tile(tile),
            transposer(fabric, bus, width, k_width * bits, 2 * tile * burst),
        ]
    if False in along_k and k_width == 1:
        parts.append(mux(fabric, max(per_word // width, 1), beat_bits))
    elif False in along_k:
        depth = 4 * k_width * ceil_div(tile, per_word)
        parts.append(transposer(fabric, bus, k_width, width * bits, depth))
    return total(parts)


def transposer(fabric: Fabric, bus: int, banks: int, group_bits: int, depth: int) -> Resources:
    chunk = max(bus // banks, 1)
    return total(
        (
            fabric.price(costs.TRANSPOSER) + Resources(ff=bus),
            ram(fabric, depth, chunk) * banks,
            mux(fabric, banks, bus),
            mux(fabric, max(chunk // group_bits, 1), group_bits * banks),
            mux(fabric, banks, group_bits * banks),
        )
    )


def drain(spec: Spec, fabric: Fabric) -> Resources:
    """gg_drain."""
    depth, mark_bits = buffers.drain_depth(spec.pes), clog2(spec.tile_m) + 2
    store_bits = spec.store_elements * spec.acc.bits
    return total(
        (
            fabric.price(costs.DRAIN),
            fifo(fabric, depth, mark_bits),
            fifo(fabric, depth, spec.drain_elements * spec.acc.bits),
            Resources(lut=spec.drain_elements * spec.acc.bits),
            mux(fabric, spec.drain_elements // spec.store_elements, store_bits),
            skid(store_bits + mark_bits),
        )
    )


def _window_engine(spec: Spec, fabric: Fabric) -> Resources:
    """gg_window_engine, and the switches on two ports' addresses and on the epilogue's sums."""
    if not (lanes := spec.window_lanes):
        return Resources()
    bus, entry, store = 8 * spec.bus_bytes, spec.window_entry, spec.store_elements
    bank = ram(fabric, LINE_ENTRIES, bus) + ram(fabric, filter_entries(spec), bus)
    buffer = Resources(ff=bus + 8 * (entry + lanes)) + mux(fabric, entry // lanes, 8 * lanes)
    word, bits = max(lanes, store), min(WINDOW_SUM_BITS, spec.acc.bits)
    gathered = (word - lanes) * bits
    return total(
        (
            fabric.price(costs.WINDOW_ENGINE + costs.WINDOW_LANE * lanes),
            bank * (entry // spec.bus_bytes) + buffer * 2,
            Resources(lut=8 * lanes + gathered, ff=gathered),  # padding, and groups that wait
            fifo(fabric, buffers.WINDOW_DEPTH, word * bits + 2),
            mux(fabric, word // store + 1, store * bits) + Resources(ff=2 * store * bits),
            mux(fabric, 2, 2 * 64 + store * spec.acc.bits),
        )
    )


def _writer(spec: Spec, fabric: Fabric) -> Resources:
    return fabric.price(costs.WRITER) + fifo(fabric, buffers.WRITE_DEPTH, 9 * spec.bus_bytes)


def _epilogue(spec: Spec, fabric: Fabric) -> Resources:
    steps, bus, width = spec.epilogue, 8 * spec.bus_bytes, spec.store_elements
    reads_memory = "accumulate" in steps or spec.interface.side_arrays
    parts = [
        fabric.price(costs.EPILOGUE) + Resources(ff=bus),
        arithmetic.epilogue_lanes(spec, fabric),
        delay(fabric, 3 if reads_memory else 1, width * spec.acc.bits),
    ]
    if reads_memory:
        parts += [fabric.price(costs.SIDE_READER), _reader(fabric, bus, 4)]
    if matrices := ("accumulate" in steps) + ("residual" in steps):
        beat = width * spec.out.bits
        aligned = mux(fabric, max(bus // beat, 1), beat) + delay(fabric, 3, beat)
        parts += [skid(bus), aligned * matrices]
    if matrices > 1:  # a tile's old C waits for its residual
        words = spec.tile_n * ceil_div(spec.tile_m, spec.per_word(spec.out))
        parts.append(fifo(fabric, max(next_pow2(words), 2), bus))
    if "residual" in steps:
        parts += [fabric.price(costs.RESIDUAL_READER), _times_tile(spec.tile_n)]
    if "table" in steps:
        parts += [fabric.price(costs.TABLE_LOADER), mux(fabric, bus // 32, 32)]
    return total(parts) + side_arrays(spec, fabric)


def side_arrays(spec: Spec, fabric: Fabric) -> Resources:
    """A gg_column_buffer for each."""
    parts, width = [], spec.store_elements
    for pointer in spec.interface.side_arrays:
        per_word = max(spec.per_word(pointer.format), 1)
        kept_bits = pointer.array.kept_bits(pointer.format)
        count, per_beat = spec.tile_m, width
        if pointer.array.shape == "rows":
            count, per_beat = spec.tile_n + (per_word - 1 if spec.tile_n % per_word else 0), 1
        line = max(per_word, per_beat)
        parts += [
            fabric.price(costs.SIDE_ARRAY),
            ram(fabric, 2 * ceil_div(count, line), per_word * kept_bits) * (line // per_word),
            mux(fabric, line // per_beat, per_beat * kept_bits),
            Resources(ff=(line + per_beat) * kept_bits),
        ]
    return total(parts)


def _control(spec: Spec, fabric: Fabric) -> Resources:
    """The control registers, their copy for the running job, the counters and the sequencer."""
    arguments = spec.interface.arguments.values()
    bits = sum(argument.bits for argument in arguments if argument.step and argument.used)
    bits += 64 * (spec.b_ports - 1)
    bits += sum(argument.bits for argument in arguments if argument.name in _OF_IMAGES)
    logic = fabric.price(costs.CONTROL + costs.ARGUMENT_BIT * bits)
    return logic + _times_tile(spec.tile_n) + _programs(spec, fabric)


def _programs(spec: Spec, fabric: Fabric) -> Resources:
    """The record, the queue, the launch's counters, and the switch on C's write data."""
    if not spec.programs:
        return Resources()
    bits = sum(field.bits * (1 + (field.bits > 32)) for field in spec.interface.record.values())
    return fabric.price(costs.QUEUE + costs.RECORD_BIT * bits) + Resources(lut=8 * spec.bus_bytes)


@lru_cache(maxsize=256)
def _reader(fabric: Fabric, bus: int, mark_bits: int) -> Resources:
    marks = fifo(fabric, buffers.READ_DEPTH, mark_bits)
    words = fifo(fabric, buffers.READ_DEPTH, bus + mark_bits)
    return fabric.price(costs.READER) + Resources(ff=bus) + marks + words


@lru_cache(maxsize=1024)
def fifo(fabric: Fabric, depth: int, bits: int) -> Resources:
    pointers = fabric.price(costs.FIFO_ADDRESS_BIT * clog2(depth))
    return ram(fabric, depth, bits) + pointers + Resources(ff=4 + bits)


def skid(bits: int) -> Resources:
    return Resources(lut=bits + 3, ff=2 * bits + 2)


def _times_tile(tile: int) -> Resources:
    """gg_times, for a row pitch times the rows of a tile."""
    adders, bits = (3 * tile ^ tile).bit_count() - 1, 32
    return Resources(lut=adders * bits, ff=min(max(adders - 1, 0), 3) * bits)
