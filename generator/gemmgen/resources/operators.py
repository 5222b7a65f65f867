"""What Yosys makes of the RTL's operators and conversions, module by module."""

from gemmgen.design import datapath
from gemmgen.design.dot import LEAST_DSP_BITS
from gemmgen.design.resource_count import Resources, total
from gemmgen.resources import costs
from gemmgen.resources.fabric import Fabric, multiplier
from gemmgen_runtime.formats import Format
from gemmgen_runtime.intmath import ceil_div, clog2


def operator(fabric: Fabric, name: str, fmt: Format) -> Resources:
    bits = fmt.bits
    if name in ("min", "max"):
        return fabric.price(
            (costs.FLOAT_MIN_MAX_BIT if fmt.is_float else costs.INT_MIN_MAX_BIT) * bits
        )
    if not fmt.is_float and name == "multiply":
        return int_multiply(fabric, bits, bits, bits, False, False)
    if not fmt.is_float:
        return Resources(lut=bits, ff=bits)
    if name == "multiply":
        return float_multiply(fabric, fmt, fmt, fmt) + unpack(fabric, fmt)
    return fabric.price(
        costs.FLOAT_ADD_MUX * shifter(fmt.man_bits + 5)
        + costs.FLOAT_ADD_BIT * bits
        + costs.FLOAT_ADD_MANTISSA_BIT * fmt.man_bits
        + costs.FLOAT_ADD_EXPONENT_BIT * fmt.exp_bits
        + costs.FLOAT_ADD_TAGS
    )


def shifter(bits: int) -> int:
    """Two-way multiplexers in a barrel shifter."""
    return bits * clog2(bits)


def int_multiply(
    fabric: Fabric, a_bits: int, b_bits: int, bits: int, a_signed: bool, b_signed: bool
) -> Resources:
    """gg_int_mul: a times each 17-bit slice of b, registered, then summed."""
    if (fabric.is_amd and bits < LEAST_DSP_BITS) or 1 in (a_bits, b_bits):
        return fabric.price(costs.SMALL_PRODUCT * (a_bits * b_bits)) + Resources(ff=2 * bits)
    dsp = lut = ff = 0
    slices = ceil_div(b_bits - b_signed, 17)
    for low in range(0, 17 * slices, 17):
        slice_bits = min(b_bits - low, 17)
        partial = min(a_bits + slice_bits, bits - low)
        widths = (min(a_bits + (not a_signed), partial), min(slice_bits + 1, partial))
        blocks = multiplier(fabric, *widths, partial)
        dsp += blocks
        lut += (blocks - 1) * partial // 2 + (partial if low else 0)
        ff += partial
    if fabric.dsp_registers:
        return Resources(lut=lut // 2, ff=bits if dsp > 2 else 0, dsp=dsp)
    return Resources(lut=lut, ff=ff + bits, dsp=dsp)


def packed_multiply(fabric: Fabric, a: Format, b: Format, count: int) -> Resources:
    """gg_int_packed_mul: `count` products from one DSP."""
    bits = a.bits + b.bits
    around_dsp = 0 if fabric.dsp_registers else (2 * count - 1) * (bits - 1) + b.bits
    spill = costs.SIGNED_SPILL if a.is_signed or b.is_signed else costs.UNSIGNED_SPILL
    return fabric.price(spill * (count - 1)) + Resources(ff=around_dsp + count * (bits + 1), dsp=1)


def unpack(fabric: Fabric, fmt: Format) -> Resources:
    logic = costs.SHIFT_MUX * shifter(fmt.man_bits + 1) + costs.UNPACK_EXPONENT_BIT * fmt.exp_bits
    return fabric.price(logic) + Resources(ff=2 * fmt.bits + 10)


def pack(fabric: Fabric, fmt: Format, bits: int, underflows: bool) -> Resources:
    """gg_fp_pack, for a significand of `bits`."""
    kept = fmt.man_bits + 4 if underflows else min(bits, fmt.man_bits + 4)
    muxes = shifter(kept) if underflows else kept
    return fabric.price(costs.SHIFT_MUX * muxes + costs.PACK_BIT * (kept + fmt.exp_bits))


def float_multiply(fabric: Fabric, a: Format, b: Format, product: Format) -> Resources:
    """One lane of gg_fp_mul. The lanes share the unpacking of a."""
    a_bits, b_bits = a.man_bits + 1, b.man_bits + 1
    least_exponent = bias(product) - bias(a) - bias(b) + 4 - a_bits - b_bits
    exponent = product.exp_bits + 2
    return total(
        (
            unpack(fabric, b),
            int_multiply(fabric, a_bits, b_bits, a_bits + b_bits, False, False),
            Resources(lut=exponent, ff=2 * exponent),
            pack(fabric, product, a_bits + b_bits, least_exponent < 1),
        )
    )


def convert(fabric: Fabric, source: Format, target: Format) -> Resources:
    if datapath.convert_latency(source, target) == 0:
        return Resources()
    if not source.is_float:
        spare = max(source.bits - target.bits, 0)
        return fabric.price(costs.SATURATED_BIT * spare) + Resources(target.bits, target.bits)
    underflows = bias(target) - bias(source) < source.man_bits
    return unpack(fabric, source) + pack(fabric, target, source.man_bits + 2, underflows)


def bias(fmt: Format) -> int:
    return (1 << fmt.exp_bits - 1) - 1
