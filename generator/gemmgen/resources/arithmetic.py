"""What Yosys makes of the RTL's arithmetic, module by module.

Flip-flops and DSPs are counted from the source. LUTs are fitted to Yosys, as so many per bit.
"""

from functools import lru_cache

from gemmgen.base.intmath import ceil_div, clog2
from gemmgen.design import datapath
from gemmgen.design.formats import FORMATS, Format
from gemmgen.design.resource_count import Resources, total
from gemmgen.design.spec import Spec
from gemmgen.resources.fabric import Fabric, delay, multiplier


def lanes(spec: Spec, fabric: Fabric) -> Resources:
    """gg_lanes: the arithmetic of one PE."""
    formats = (spec.a, spec.b, spec.acc)
    shared = datapath.products_per_dsp(spec)
    return _lanes(fabric, *formats, spec.map_op, spec.reduce_op, spec.lanes, spec.k_width, shared)


@lru_cache(maxsize=1024)
def _lanes(
    fabric: Fabric,
    a: Format,
    b: Format,
    acc: Format,
    map_op: str,
    reduce_op: str,
    lanes: int,
    k_width: int,
    shared: int,
) -> Resources:
    reduce = _operator(fabric, reduce_op, acc)
    if acc.is_float and map_op == "multiply":
        return (_float_multiply(fabric, a, b, acc) + reduce) * lanes + _unpack(fabric, a)
    if acc.is_float:
        lane = _convert(fabric, b, acc) + _operator(fabric, map_op, acc) + reduce
        return lane * lanes + _convert(fabric, a, acc)

    product_bits = min(a.bits + b.bits, acc.bits)
    if shared > 1:
        group = _packed_multiply(fabric, a, b, shared)
    elif map_op == "multiply":
        group = _int_multiply(fabric, a.bits, b.bits, product_bits, a.is_signed, b.is_signed)
        group += Resources(ff=b.bits * (not fabric.dsp_registers))
    elif map_op == "add" and reduce_op in ("min", "max"):
        group = fabric.logic(2.7 * acc.bits, 3 * acc.bits, b.bits + acc.bits)
    else:
        group = _operator(fabric, map_op, acc) + Resources(ff=b.bits)
    if (map_op, reduce_op) == ("multiply", "add"):
        bits = min(product_bits + 1, acc.bits)
        tree = Resources(lut=bits, ff=bits) * (k_width - 1)
    else:
        tree = reduce * (k_width - 1) + Resources(lut=acc.bits * (k_width // 2))
    terms = group * (lanes * k_width // shared) + Resources(ff=k_width * a.bits)
    return terms + (tree + reduce) * lanes


def epilogue_lanes(spec: Spec, fabric: Fabric) -> Resources:
    """All instances of gg_epilogue_lane. They share what holds and unpacks alpha and beta."""
    acc, steps, has_beta = spec.acc, spec.epilogue, spec.is_multiply_add
    lane = _epilogue_lane(fabric, acc, spec.out, steps, spec.reduce_op, has_beta)
    factors = ("scale" in steps) + ("accumulate" in steps and has_beta)
    factor = _unpack(fabric, acc) if factors and acc.is_float else Resources(ff=acc.bits)
    return lane * spec.store_elements + factor * factors


@lru_cache(maxsize=256)
def _epilogue_lane(
    fabric: Fabric, acc: Format, out: Format, steps: tuple[str, ...], reduce_op: str, has_beta: bool
) -> Resources:
    def times_factor(fmt: Format) -> Resources:
        if acc.is_float:
            return _float_multiply(fabric, acc, acc, acc)
        return _int_multiply(fabric, acc.bits, min(fmt.bits, acc.bits), acc.bits, False, False)

    multiply_cycles = datapath.operator_latency("multiply", acc)
    parts = []
    cycles = 1
    if "scale" in steps:
        parts.append(times_factor(acc))
        cycles += multiply_cycles
    if "accumulate" in steps:
        old_cycles = 2 + datapath.convert_latency(out, acc) + multiply_cycles * has_beta
        parts += [
            Resources(ff=out.bits + acc.bits),
            _convert(fabric, out, acc),
            times_factor(out) * has_beta,
            delay(fabric, old_cycles - cycles, acc.bits),
            _operator(fabric, reduce_op, acc),
        ]
        cycles = old_cycles + datapath.operator_latency(reduce_op, acc)
    if "bias" in steps:
        parts += [delay(fabric, cycles, acc.bits), _operator(fabric, "add", acc)]
        cycles += datapath.operator_latency("add", acc)
    if "requantize" in steps:
        parts += [
            delay(fabric, cycles, 38),
            _int_multiply(fabric, acc.bits, 32, acc.bits + 32, acc.is_signed, True),
            fabric.logic(440, 750, 270),
            _convert(fabric, FORMATS["int64"], out),
        ]
    else:
        parts += [Resources(ff=acc.bits * ("relu" in steps)), _convert(fabric, acc, out)]
    return total(parts) + Resources(ff=acc.bits * bool(steps))


def _operator(fabric: Fabric, name: str, fmt: Format) -> Resources:
    bits = fmt.bits
    if name in ("min", "max"):
        return fabric.logic((1.8 + 0.4 * fmt.is_float) * bits, (2 + fmt.is_float) * bits, bits)
    if not fmt.is_float and name == "multiply":
        return _int_multiply(fabric, bits, bits, bits, False, False)
    if not fmt.is_float:
        return Resources(lut=bits, ff=bits)
    if name == "multiply":
        return _float_multiply(fabric, fmt, fmt, fmt) + _unpack(fabric, fmt)
    shifter = _shifter(fmt.man_bits + 5)
    flip_flops = 7 * fmt.man_bits + 6.5 * fmt.exp_bits + 24
    return fabric.logic(1.7 * shifter + 6 * bits, 2.6 * shifter + 8 * bits, flip_flops)


def _shifter(bits: int) -> int:
    """Two-way multiplexers in a barrel shifter."""
    return bits * clog2(bits)


def _int_multiply(
    fabric: Fabric, a_bits: int, b_bits: int, bits: int, a_signed: bool, b_signed: bool
) -> Resources:
    """gg_int_mul: a times each 17-bit slice of b, registered, then summed."""
    if fabric.is_amd and bits < 9:
        return Resources(lut=3 * a_bits * b_bits // 2, ff=2 * bits)
    dsp = lut = ff = 0
    slices = ceil_div(b_bits - b_signed, 17)
    for low in range(0, 17 * slices, 17):
        slice_bits = min(b_bits - low, 17)
        partial = min(a_bits + slice_bits, bits - low)
        widths = (min(a_bits + (not a_signed), partial), min(slice_bits + 1, partial))
        blocks = multiplier(fabric, *widths, partial)
        dsp += blocks
        lut += (blocks - 1) * partial // 2 + (low > 0) * partial
        ff += partial
    if fabric.dsp_registers:
        return Resources(lut=lut // 2, ff=bits * (dsp > 2), dsp=dsp)
    return Resources(lut=lut, ff=ff + bits, dsp=dsp)


def _packed_multiply(fabric: Fabric, a: Format, b: Format, count: int) -> Resources:
    """gg_int_packed_mul: `count` products from one DSP."""
    bits = a.bits + b.bits
    around_dsp = 0 if fabric.dsp_registers else (2 * count - 1) * (bits - 1) + b.bits
    lut = (10 if a.is_signed or b.is_signed else 3) * (count - 1)
    return Resources(lut=lut, ff=around_dsp + count * (bits + 1), dsp=1)


def _unpack(fabric: Fabric, fmt: Format) -> Resources:
    shifter = _shifter(fmt.man_bits + 1)
    flip_flops = 2 * fmt.bits + 10
    return fabric.logic(0.7 * shifter + 2 * fmt.exp_bits, shifter + 4 * fmt.exp_bits, flip_flops)


def _pack(fabric: Fabric, fmt: Format, bits: int, underflows: bool) -> Resources:
    """gg_fp_pack, for a significand of `bits`."""
    kept = fmt.man_bits + 4 if underflows else min(bits, fmt.man_bits + 4)
    shifter = _shifter(kept) if underflows else kept
    word = kept + fmt.exp_bits
    return fabric.logic(0.7 * shifter + 1.5 * word, shifter + 3 * word, 2 * word)


def _float_multiply(fabric: Fabric, a: Format, b: Format, product: Format) -> Resources:
    """One lane of gg_fp_mul. The lanes share the unpacking of a."""
    a_bits, b_bits = a.man_bits + 1, b.man_bits + 1
    least_exponent = _bias(product) - _bias(a) - _bias(b) + 4 - a_bits - b_bits
    exponent = product.exp_bits + 2
    return total(
        (
            _unpack(fabric, b),
            _int_multiply(fabric, a_bits, b_bits, a_bits + b_bits, False, False),
            Resources(lut=exponent, ff=2 * exponent),
            _pack(fabric, product, a_bits + b_bits, least_exponent < 1),
        )
    )


def _convert(fabric: Fabric, source: Format, target: Format) -> Resources:
    if datapath.convert_latency(source, target) == 0:
        return Resources()
    if not source.is_float:
        spare = max(source.bits - target.bits, 0)
        return fabric.logic(target.bits + spare / 4, target.bits + spare / 2, target.bits)
    underflows = _bias(target) - _bias(source) < source.man_bits
    return _unpack(fabric, source) + _pack(fabric, target, source.man_bits + 2, underflows)


def _bias(fmt: Format) -> int:
    return (1 << fmt.exp_bits - 1) - 1
