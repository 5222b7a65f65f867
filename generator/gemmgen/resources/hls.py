"""An estimate of what Vitis makes of the HLS C++. It has never been compared with Vitis.

The float32 cores' DSPs and LUTs are those of a published Vitis 2023.2 report for the xc7z020:
nms_csynth.rpt in github.com/xiongxiongz/hls_cluster_nms. No other constant here has been checked
against a report. Storage follows the kernel's `bind_storage` pragmas and stream depths, and integer
logic follows the RTL's model. The allowances for loop control and AXI adapters are round guesses.
"""

from dataclasses import replace

from gemmgen.design import hls_sizing as sizing
from gemmgen.design import hls_streams
from gemmgen.design.datapath import sum_latency
from gemmgen.design.dot import DspUse, chain_bits, unpacked_bits
from gemmgen.design.resource_count import Resources, total
from gemmgen.design.spec import Spec
from gemmgen.resources import dot
from gemmgen.resources.fabric import Fabric, delay, fabric_of, multiplier, mux
from gemmgen_runtime.formats import Format
from gemmgen_runtime.interface import RESIDUAL_SCALE_BITS
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.widths import factor_bits, is_fused
from gemmgen_runtime.windows import LINE_ENTRIES

#: (DSPs, LUTs) of AMD's cores, by operator and bits. Narrower floats compute in float32.
_FLOAT_CORES = {
    ("multiply", 32): (3, 321),
    ("add", 32): (2, 390),
    ("multiply", 64): (11, 586),
    ("add", 64): (3, 1141),
}
#: LUTs that do the work of one of a core's DSPs under `impl=fabric`.
_LUTS_PER_DSP = {"multiply": 200, "add": 60}
#: Rounding a float to a narrower one, or widening it.
_CONVERSION = Resources(lut=120, ff=60)
#: A process with a flat loop; one that walks tiles; one that cuts blocks into bursts.
_LOOP = Resources(lut=60, ff=40)
_TILE_WALK = Resources(lut=600, ff=600)
_CUTTER = Resources(lut=400, ff=500)
_CONTROL = Resources(lut=1500, ff=1800)
#: The counters and addresses of plan_convolution, as Yosys finds them in the RTL.
_CONVOLUTION_WALK = Resources(lut=1900, ff=1700)
#: An allowance, for each port, for the product that gives a packed tile its length.
_PACKED_ADDRESS = Resources(dsp=2)
#: A product of two of an image's sizes, in LUTs.
_SIZE_PRODUCT = Resources(lut=110, ff=30)


def by_block(spec: Spec) -> dict[str, Resources]:
    fabric, storage, adapters = fabric_of(spec), hls_streams.storage(spec), sizing.adapters(spec)
    bus, acc = 8 * spec.bus_bytes, spec.acc.bits
    pe = [
        _lanes(spec, fabric),
        bound_ram(storage["sums"], spec.step_cycles, acc) * spec.lanes,
        Resources(lut=spec.lanes * acc),  # the first k starts from the identity
    ]
    # For each operand a planner, a splitter and a feeder walk the tiles, and then the sequencer.
    feeders = [
        _TILE_WALK * 7,
        bound_ram(storage["b_row"], spec.inner_m, hls_streams.b_row_bits(spec)),
    ]
    for feeder in sizing.feeders(spec):
        feeders += [_CUTTER, (_LOOP + _adapter(adapters[feeder.name].read, bus)) * feeder.ports]
        lines = spec.tile_n if feeder.spans_rows else spec.tile_m
        feeders += [
            _tile_pitch(lines) * feeder.along_k,
            _PACKED_ADDRESS * feeder.ports * bool(feeder.stream),
        ]
    if spec.convolution:  # its reader chooses padding or zero for each bit
        feeders += [_CONVOLUTION_WALK, _LOOP * 2, Resources(lut=bus, ff=bus)]

    columns = len(sizing.per_column(spec))
    inputs = len(spec.interface.side_arrays) + sizing.reads_old_c(spec)
    inputs += "residual" in spec.epilogue
    slices, slice_bits = ceil_div(spec.tile_m, spec.store_elements), hls_streams.slice_bits(spec)
    drain = [
        _TILE_WALK * (2 + inputs + columns),
        Resources(lut=bus // 3, ff=bus) * len(sizing.per_row(spec)),
        _CUTTER * (2 if inputs else 1),
        _LOOP * (1 + inputs),
        (_LOOP * 2 + Resources(lut=bus // 3, ff=bus)) * ("table" in spec.epilogue),
        *(_adapter(direction, bus) for direction in adapters["c"]),
        _tile_pitch(spec.tile_n) * (1 + sizing.reads_old_c(spec) + ("residual" in spec.epilogue)),
        *(bound_ram(storage["column_row"], slices, bits) for bits in slice_bits.values()),
        epilogue_lane(spec, fabric) * spec.store_elements,
        _window_engine(spec, fabric),
    ]
    parts = {
        "feeders": feeders,
        "pes": [total(pe) * spec.pes, _segments(spec, fabric), _prepare(spec, fabric)],
        "drain": drain,
        "control": [_CONTROL, _programs(spec)],
    }
    for queue in hls_streams.queues(spec).values():
        for block, count in queue.counts.items():
            parts[block].append(queue_cost(queue) * count)
    return {block: total(found) for block, found in parts.items()}


def _segments(spec: Spec, fabric: Fabric) -> Resources:
    """What the PEs of a segment share: three loops, the drain's multiplexer, and B's delays."""
    segments, drain_bits = sizing.segments(spec), spec.drain_elements * spec.acc.bits
    sizes = [segments.pes] * (segments.count - 1) + [segments.last_pes]
    merges = (mux(fabric, pes + (index > 0), drain_bits) for index, pes in enumerate(sizes))
    delays = _scheduled_delays(spec, fabric, spec.b, chain_bits(spec)[1]) * spec.lanes
    return (_LOOP * 3 + delays) * segments.count + total(merges)


def _prepare(spec: Spec, fabric: Fabric) -> Resources:
    """The work ahead of the chain: taking the operands apart, and the skew of B."""
    cascade = sizing.dsp_use(spec).cascade
    skew = _skew(fabric, cascade, sizing.chain_bits(spec)["B"])
    return dot.unpack_operands(spec, fabric) + skew


def _skew(fabric: Fabric, cascade: int, bits: int) -> Resources:
    """A `History` in skew.h, which delays an equal share of the bits for each multiplier."""
    return total(delay(fabric, words, bits // cascade) for words in range(cascade))


def _scheduled_delays(spec: Spec, fabric: Fabric, fmt: Format, bits: int) -> Resources:
    """Vitis delays a scale, or the significands of a fused sum, to the stage that uses them."""
    if not sizing.dsp_use(spec).cascade:
        return dot.skew(spec, fabric, fmt, bits)
    return (
        delay(fabric, sum_latency(spec) - 2, unpacked_bits(fmt.block.scale))
        if fmt.block
        else Resources()
    )


def _lanes(spec: Spec, fabric: Fabric) -> Resources:
    terms, use = spec.lanes * spec.k_width, sizing.dsp_use(spec)
    reduce = _operator(spec, fabric, spec.reduce_op, spec.acc, spec.acc)
    if use.cascade or is_fused(spec):
        return reduce * spec.lanes + _dot_terms(spec, fabric, use)
    if use.products == 1:
        return (reduce + _operator(spec, fabric, spec.map_op, spec.a, spec.b)) * terms
    field = spec.a.width + spec.b.width
    dsps = ceil_div(spec.lanes, use.products) * spec.k_width
    return (reduce + Resources(lut=field, ff=2 * field)) * terms + Resources(dsp=dsps)


def _dot_terms(spec: Spec, fabric: Fabric, use: DspUse) -> Resources:
    """The RTL's integer logic, and the delays of a PE's own row of A."""
    a_bits = chain_bits(spec)[0]
    found = dot.terms(spec, fabric, use) + _skew(fabric, use.cascade, a_bits)
    found += _scheduled_delays(spec, fabric, spec.a, a_bits)
    if spec.mul_impl != "fabric":
        return found
    a, b = (f.element.man_bits + 1 if f.element.is_float else f.width for f in (spec.a, spec.b))
    in_luts = Resources(lut=a * b + a + b, ff=2 * (a + b)) * (spec.lanes * spec.k_width)
    return replace(found, dsp=2 * spec.lanes if factor_bits(spec) else 0) + in_luts


def _operator(spec: Spec, fabric: Fabric, name: str, x: Format, y: Format) -> Resources:
    """One operator whose result is in the accumulator's format."""
    bits = spec.acc.bits
    if name not in ("multiply", "add"):
        return Resources(lut=2 * bits if name in ("min", "max") else bits, ff=bits)
    impl = spec.mul_impl if name == "multiply" else spec.add_impl
    # Left to itself, Vitis puts all but an integer addition in DSPs.
    in_dsp = impl == "dsp" or (impl == "none" and (name == "multiply" or spec.acc.is_float))
    if spec.acc.is_float:
        dsp, lut = _FLOAT_CORES[name, max(bits, 32)]
        if not in_dsp:
            dsp, lut = 0, lut + dsp * _LUTS_PER_DSP[name]
        return Resources(lut=lut, ff=lut, dsp=dsp) + _CONVERSION * (bits < 32)
    if name == "add":
        return Resources(dsp=ceil_div(bits, 48)) if in_dsp else Resources(lut=bits, ff=bits)
    product = min(x.width + y.width, bits)
    if in_dsp:
        return Resources(ff=product, dsp=multiplier(fabric, x.width, y.width, product))
    return Resources(lut=min(x.width * y.width, bits * bits // 2), ff=2 * product)


def epilogue_lane(spec: Spec, fabric: Fabric) -> Resources:
    steps, acc = spec.epilogue, spec.acc
    multiplies = ("scale" in steps) + ("accumulate" in steps and spec.is_multiply_add)
    reductions = ("accumulate" in steps) + ("bias" in steps)
    converts = bool(spec.quantizer) if spec.out.fixed else spec.out != acc.stored
    parts = [
        _operator(spec, fabric, "multiply", acc, acc) * multiplies,
        _operator(spec, fabric, spec.reduce_op, acc, acc) * reductions,
        _CONVERSION * (converts + (spec.out != acc and "accumulate" in steps)),
        Resources(lut=acc.bits, ff=acc.bits) * len(steps),
    ]
    if "requantize" in steps:
        # A kept bit is shifted, rounded and added to. The others are only tested.
        whole, kept = sizing.requantize_bits(spec)
        rounding = Resources(lut=9, ff=8) * kept + Resources(lut=1, ff=1) * (whole - kept)
        parts += [rounding, Resources(dsp=multiplier(fabric, acc.bits, 32))]
    if "table" in steps:
        parts.append(bound_ram("lutram", 64, 32))
    if "residual" in steps:
        scale = RESIDUAL_SCALE_BITS + 1
        product = Resources(dsp=multiplier(fabric, scale, 9))
        if spec.mul_impl == "fabric":
            product = Resources(lut=9 * scale, ff=2 * (scale + 9))
        parts += [product * 2, Resources(lut=90, ff=90)]
    if "dequantize" in steps:
        dsp, lut = _FLOAT_CORES["multiply", 32]
        if spec.mul_impl == "fabric":
            dsp, lut = 0, lut + dsp * _LUTS_PER_DSP["multiply"]
        # The core that makes a float of the sum is about the size of an adder's logic.
        to_float = Resources(lut=8 * acc.bits, ff=8 * acc.bits)
        parts += [Resources(lut=lut, ff=lut, dsp=dsp) * 2, to_float]
    return total(parts)


def _window_engine(spec: Spec, fabric: Fabric) -> Resources:
    if not (lanes := spec.window_lanes):
        return Resources()
    storage, bus, bits = hls_streams.storage(spec), 8 * spec.bus_bytes, sizing.WINDOW_SUM_BITS
    bank = bound_ram(storage["lines"], LINE_ENTRIES, bus)
    bank += bound_ram(storage["filter"], hls_streams.filter_entries(spec), bus)
    lane = [
        Resources(lut=8 + 9 + 8 * 9, ff=2 * (8 + 9)),  # two choices of a factor, and their product
        Resources(lut=bits, ff=bits),  # the sum
        Resources(lut=8),  # the comparison for a maximum, which the sum's register holds
        mux(fabric, spec.window_entry // lanes, 8) * 2,
    ]
    word, store = max(lanes, spec.store_elements), spec.store_elements
    handover = Resources(ff=2 * word * bits) + mux(fabric, word // store + 1, store * bits)
    # The walk counts as two. The queue and the decoder each check the limits with four products.
    control = _TILE_WALK * 3 + _CUTTER + _LOOP * 5 + _SIZE_PRODUCT * (15 + 4 * spec.programs)
    return bank * (spec.window_entry // spec.bus_bytes) + total(lane) * lanes + handover + control


def _programs(spec: Spec) -> Resources:
    """A record is held twice. Each address has an adder, and a stream that takes it to its port."""
    fields = spec.interface.record.values()
    bits, addresses = sum(f.bits for f in fields), sum(f.bits for f in fields if f.bits > 32)
    logic = Resources(lut=bits + 3 * addresses + 8 * spec.bus_bytes, ff=2 * bits + addresses)
    return (_LOOP * 4 + _CUTTER + logic) * spec.programs


def _adapter(direction: sizing.Direction, bus: int) -> Resources:
    """One direction of an m_axi port, with a buffer for all its outstanding bursts."""
    logic = Resources(lut=800 + bus, ff=1200 + 3 * bus)
    words = direction.burst * direction.outstanding
    if direction == sizing.IDLE:
        return logic + bound_ram("srl", words, bus)
    return logic + bound_ram("bram", words, bus)


def _tile_pitch(lines: int) -> Resources:
    """A pitch times a constant: an adder for each set bit after the first."""
    return Resources(lut=32, ff=32) * (lines.bit_count() - 1)


def queue_cost(queue: hls_streams.Queue) -> Resources:
    flags = Resources(lut=20, ff=10)
    if queue.depth == 1:  # there is no word to choose
        return flags + Resources(ff=queue.bits)
    return flags + bound_ram(queue.impl, queue.depth, queue.bits)


def bound_ram(impl: str, depth: int, bits: int) -> Resources:
    if impl == "uram":
        return Resources(uram=ceil_div(depth, 4096) * ceil_div(bits, 72))
    if impl == "bram":
        shapes = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))
        return Resources(bram=min(ceil_div(depth, d) * ceil_div(bits, w) for d, w in shapes) / 2)
    return Resources(lut=bits * ceil_div(depth, 32 if impl == "srl" else 64), ff=bits)
