"""An estimate of what Vitis makes of the HLS C++. It has never been compared with Vitis.

Float operators cost what AMD publishes for its cores. Storage follows the kernel's `bind_storage`
pragmas and stream depths. The allowances for loop control and AXI adapters are round guesses.
"""

from gemmgen.base.intmath import ceil_div
from gemmgen.design import hls_sizing as sizing
from gemmgen.design.formats import Format
from gemmgen.design.resource_count import Resources, total
from gemmgen.design.spec import Spec
from gemmgen.resources.fabric import Fabric, fabric_of, multiplier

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
#: A process with a flat loop; one that walks tiles and computes addresses.
_LOOP = Resources(lut=60, ff=40)
_TILE_WALK = Resources(lut=900, ff=900)
_CONTROL = Resources(lut=1500, ff=1800)


def by_block(spec: Spec) -> dict[str, Resources]:
    fabric, storage = fabric_of(spec), sizing.storage(spec)
    depth = {entry.name: entry.words for entry in sizing.depths(spec)}
    bus, acc = 8 * spec.bus_bytes, spec.acc.bits
    # Floats travel along the chains already widened.
    a, b = (spec.acc, spec.acc) if spec.acc.is_float else (spec.a, spec.b)
    a_bits, b_bits = spec.k_width * a.bits, spec.lanes * spec.k_width * b.bits
    drain_bits = spec.drain_elements * acc

    feeders = [
        _TILE_WALK * 7,
        _queue("srl", depth["kBRowsDepth"], b_bits),
        _ram(storage["b_row"], spec.inner_m, b_bits),
    ]
    for operand in sizing.operands(spec):
        ways, columns = (storage[f"{operand.name}_{part}"] for part in ("ways", "columns"))
        feeders += [
            _adapter(operand.port, bus),
            _queue(ways, operand.way_depth, bus) * operand.ways,
            _queue(columns, operand.column_depth, operand.beat_bits) * operand.columns,
        ]

    pe = [
        _LOOP * 3,
        _lanes(spec, fabric),
        _ram(storage["sums"], spec.step_cycles, acc) * spec.lanes,
        _queue("srl", depth["kChainDepth"], spec.a_width * a_bits + 17),
        _queue("srl", depth["kChainDepth"], b_bits + 32),
        _queue("srl", depth["kChainDepth"], drain_bits),
        _queue("srl", depth["kAQueueDepth"], a_bits),
        _queue(storage["drain_queue"], depth["kDrainQueueDepth"], drain_bits),
        Resources(lut=spec.lanes * acc + drain_bits),
    ]

    steps = set(spec.epilogue)
    per_column = ("bias" in steps) + 2 * ("requantize" in steps)
    drain = [
        _TILE_WALK * (2 + per_column + ("accumulate" in steps or per_column > 0)),
        _adapter(sizing.ports(spec)["c"], bus) * (1 + ("accumulate" in steps or per_column > 0)),
        _queue("srl", depth["kCWordsDepth"], bus),
        _epilogue_lane(spec, fabric) * spec.store_elements,
    ]
    if "accumulate" in steps:
        drain.append(_queue("bram", depth["kOldWordsDepth"], bus))
    if per_column:
        drain.append(_queue(storage["column_words"], depth["kColumnWordsDepth"], bus) * per_column)
        drain.append(_queue("srl", depth["kSlicesDepth"], 32 * spec.store_elements) * per_column)
    return {
        "feeders": total(feeders),
        "pes": total(pe) * spec.pes,
        "drain": total(drain),
        "control": _CONTROL,
    }


def _lanes(spec: Spec, fabric: Fabric) -> Resources:
    terms = spec.lanes * spec.k_width
    reduce = _operator(spec, fabric, spec.reduce_op, spec.acc, spec.acc) * terms
    shared = sizing.products_per_dsp(spec)
    if shared == 1:
        return reduce + _operator(spec, fabric, spec.map_op, spec.a, spec.b) * terms
    field = spec.a.bits + spec.b.bits
    return reduce + Resources(lut=field * terms, ff=2 * field * terms, dsp=terms // shared)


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
    product = min(x.bits + y.bits, bits)
    if in_dsp:
        return Resources(ff=product, dsp=multiplier(fabric, x.bits, y.bits, product))
    return Resources(lut=min(x.bits * y.bits, bits * bits // 2), ff=2 * product)


def _epilogue_lane(spec: Spec, fabric: Fabric) -> Resources:
    steps, acc = spec.epilogue, spec.acc
    multiplies = ("scale" in steps) + ("accumulate" in steps and spec.is_multiply_add)
    reductions = ("accumulate" in steps) + ("bias" in steps)
    parts = [
        _operator(spec, fabric, "multiply", acc, acc) * multiplies,
        _operator(spec, fabric, spec.reduce_op, acc, acc) * reductions,
        _CONVERSION * ((spec.out != acc) * (1 + ("accumulate" in steps))),
        Resources(lut=acc.bits, ff=acc.bits) * len(steps),
    ]
    if "requantize" in steps:
        parts.append(Resources(lut=600, ff=500, dsp=multiplier(fabric, acc.bits, 32)))
    return total(parts)


def _adapter(port: sizing.Port, bus: int) -> Resources:
    """One direction of an m_axi port, with a buffer for all its outstanding bursts, and the
    multipliers that turn a row into an address."""
    logic = Resources(lut=800 + bus, ff=1200 + 3 * bus, dsp=2)
    return logic + _ram("bram", port.burst * port.outstanding, bus)


def _queue(impl: str, depth: int, bits: int) -> Resources:
    return _ram(impl, depth, bits) + Resources(lut=20, ff=10)


def _ram(impl: str, depth: int, bits: int) -> Resources:
    if impl == "uram":
        return Resources(uram=ceil_div(depth, 4096) * ceil_div(bits, 72))
    if impl == "bram":
        shapes = ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))
        return Resources(bram=min(ceil_div(depth, d) * ceil_div(bits, w) for d, w in shapes) / 2)
    return Resources(lut=bits * ceil_div(depth, 32 if impl == "srl" else 64), ff=bits)
