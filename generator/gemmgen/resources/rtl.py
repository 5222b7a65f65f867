"""The SystemVerilog's cost."""

from gemmgen.intmath import ceil_div
from gemmgen.resources.count import Resources
from gemmgen.resources.fabric import fabric_of, multiplier, ram
from gemmgen.spec import Spec


def by_block(spec: Spec) -> dict[str, Resources]:
    fabric = fabric_of(spec)
    acc, products = spec.acc.bits, spec.lanes * spec.k_width
    if spec.acc.is_float:
        dsp = multiplier(fabric, spec.a.man_bits + 2, spec.b.man_bits + 2)
        lanes = Resources(lut=34 * acc, ff=20 * acc, dsp=dsp) * products
    else:
        shared = 1 if fabric.dsp_bits == 18 else {4: 3, 8: 2}.get(max(spec.a.bits, spec.b.bits), 1)
        dsp = multiplier(fabric, spec.a.bits, spec.b.bits) * ceil_div(spec.lanes, shared)
        logic = 2 * acc * spec.lanes + 3 * spec.a.bits * products
        lanes = Resources(lut=logic, ff=2 * logic, dsp=dsp * spec.k_width)
    if spec.map_op != "multiply":
        lanes = Resources(lut=lanes.lut, ff=lanes.ff)
    return structure(spec, lanes)


def structure(spec: Spec, lanes: Resources) -> dict[str, Resources]:
    """The machine around one PE's `lanes`."""
    fabric, bus = fabric_of(spec), spec.bus_bytes * 8
    drain_bits = spec.drain_elements * spec.acc.bits
    chains = spec.k_width * (spec.a_width * spec.a.bits + spec.lanes * spec.b.bits) + drain_bits
    queue = ceil_div(spec.drain_rows * spec.tile_m, spec.drain_elements)
    pe = lanes + Resources(lut=150 + drain_bits, ff=100 + chains)
    pe += ram(fabric, spec.step_cycles, spec.lanes * spec.acc.bits) + ram(fabric, queue, drain_bits)
    feeders = Resources(lut=3000 + 8 * bus, ff=3000 + 8 * bus, dsp=4) + ram(fabric, 256, bus) * 3
    feeders += ram(fabric, 2 * spec.tile_n * spec.a_burst, bus)
    drain = Resources(lut=1000 + 2 * bus, ff=1000 + 2 * bus, dsp=2) + ram(fabric, 256, bus)
    return {
        "feeders": feeders,
        "pes": pe * spec.pes,
        "drain": drain,
        "control": Resources(lut=1200, ff=1500),
    }
