"""What Yosys makes of the dot products over `k_width`: cascades, fused sums and block scales."""

from functools import lru_cache

from gemmgen.design import datapath, dot
from gemmgen.design.dot import DspUse
from gemmgen.design.resource_count import Resources, total
from gemmgen.design.spec import Spec
from gemmgen.resources import costs, operators
from gemmgen.resources.fabric import Fabric, delay
from gemmgen_runtime import widths
from gemmgen_runtime.formats import E8M0, Format
from gemmgen_runtime.intmath import ceil_div, clog2


def terms(spec: Spec, fabric: Fabric, use: DspUse) -> Resources:
    """gg_int_terms or gg_dot_terms: one PE's multipliers, and all up to its accumulators."""
    integers = widths.integer_operands(spec)
    if integers is None:
        sums = _fused_sum(spec, fabric, use.products)
    elif use.cascade:
        sums = _cascades(*integers, use, spec.lanes, spec.k_width)
    else:
        bits = widths.sum_bits(spec) if widths.is_fused(spec) else spec.acc.bits
        sums = _products(fabric, *integers, bits, spec.lanes, use.products) * spec.k_width
        node = min(integers[0].bits + integers[1].bits + 1, bits)
        sums += Resources(lut=node, ff=node) * ((spec.k_width - 1) * spec.lanes)
    if not widths.is_fused(spec):
        return sums
    return sums + _scales(spec, fabric) + _round(spec, fabric) * spec.lanes


def skew(spec: Spec, fabric: Fabric, fmt: Format, bits: int) -> Resources:
    """gg_skew, for a group of `bits` on the chain."""
    scale = dot.unpacked_bits(fmt.block.full_scale) if fmt.block else 0
    found = delay(fabric, datapath.sum_latency(spec) - 2, scale) if scale else Resources()
    if cascade := dot.dsp_use(spec).cascade:
        each = (bits - scale) // spec.k_width
        return found + _staircase(fabric, cascade, each) * (spec.k_width // cascade)
    if widths.is_fused(spec) and not widths.integer_operands(spec):
        late = spec.k_width * fmt.element.man_bits
        return found + delay(fabric, datapath.search_latency(spec) - 1, late)
    return found


def prepare(spec: Spec, fabric: Fabric) -> Resources:
    """Both instances of gg_prepare, ahead of the chain."""
    if spec.k_width == 1:
        return Resources()
    skewed = skew(spec, fabric, spec.b, dot.chain_bits(spec)[1]) * spec.lanes
    return skewed + unpack_operands(spec, fabric)


def unpack_operands(spec: Spec, fabric: Fabric) -> Resources:
    """gg_decode, for a beat of A and a word of B."""
    if not widths.is_fused(spec):
        return Resources()
    a_bits, b_bits = dot.chain_bits(spec)
    b = _decode(spec, fabric, spec.b, b_bits) + Resources(lut=spec.k_width * spec.b.bits)
    return _decode(spec, fabric, spec.a, a_bits) * spec.a_width + b * spec.lanes


def _decode(spec: Spec, fabric: Fabric, fmt: Format, bits: int) -> Resources:
    def unpack(fmt: Format) -> Resources:
        if fmt == E8M0:
            return delay(fabric, 3, dot.unpacked_bits(fmt))
        return operators.unpack(fabric, fmt) + Resources(ff=dot.unpacked_bits(fmt))

    scale = unpack(fmt.block.full_scale) if fmt.block else Resources()
    if not widths.integer_operands(spec):
        return scale + unpack(fmt.element) * spec.k_width
    decodes = fmt.zero_bits or fmt.element.is_float
    return scale + delay(fabric, 3, bits) + Resources(lut=bits if decodes else 0)


@lru_cache(maxsize=256)
def _staircase(fabric: Fabric, steps: int, bits: int) -> Resources:
    return total(delay(fabric, cycles, bits) for cycles in range(steps))


@lru_cache(maxsize=1024)
def _cascades(a: Format, b: Format, use: DspUse, lanes: int, k_width: int) -> Resources:
    """gg_int_cascades. Each gg_dsp is one DSP, with all its registers."""
    least, most = dot.product_range(a, b)
    field, count = ((most - least) * use.cascade).bit_length(), k_width // use.cascade
    lane = _tree(count, field) + Resources(lut=2, ff=field + clog2(count) + 1)
    return lane * lanes + Resources(dsp=ceil_div(lanes, use.products) * k_width)


def _tree(count: int, bits: int) -> Resources:
    """gg_adder_tree, whose sums grow by a bit at each level."""
    adders = [(count >> level + 1, bits + level) for level in range(clog2(count))]
    return Resources(
        lut=sum(n * width for n, width in adders), ff=sum(n * (width + 1) for n, width in adders)
    )


@lru_cache(maxsize=1024)
def _products(
    fabric: Fabric, a: Format, b: Format, most_bits: int, lanes: int, shared: int
) -> Resources:
    """The multipliers of gg_int_tree for one k."""

    def multiplier(count: int) -> Resources:
        if count > 1:
            return operators.packed_multiply(fabric, a, b, count)
        bits = min(a.bits + b.bits, most_bits)
        product = operators.int_multiply(fabric, a.bits, b.bits, bits, a.is_signed, b.is_signed)
        return product + Resources(ff=0 if fabric.dsp_registers else b.bits)

    return total(map(multiplier, _shares(lanes, shared))) + Resources(ff=a.bits)


def products(spec: Spec, fabric: Fabric, use: DspUse) -> Resources:
    """The multipliers of one PE whose integer products are not summed."""
    return _products(fabric, spec.a, spec.b, spec.acc.bits, spec.lanes, use.products) * spec.k_width


def _shares(lanes: int, shared: int) -> list[int]:
    """The lanes of each multiplier."""
    return [min(shared, lanes - first) for first in range(0, lanes, shared)]


@lru_cache(maxsize=1024)
def _significands(fabric: Fabric, a_bits: int, b_bits: int, lanes: int, shared: int) -> Resources:
    """gg_significand_mul."""

    def multiplier(count: int) -> Resources:
        spread = (count - 1) * (a_bits + b_bits) + b_bits
        wide, narrow = max(spread, a_bits), min(spread, a_bits)
        return operators.int_multiply(fabric, wide, narrow, wide + narrow, False, False)

    inputs = 0 if fabric.dsp_registers else a_bits + lanes * b_bits
    return total(map(multiplier, _shares(lanes, shared))) + Resources(ff=inputs)


def _fused_sum(spec: Spec, fabric: Fabric, shared: int) -> Resources:
    a, b, k_width = spec.a.element, spec.b.element, spec.k_width
    a_bits, b_bits = widths.significand_bits(a), widths.significand_bits(b)
    exponent = (widths.top_exponent(a) + widths.top_exponent(b)).bit_length()
    window, search = widths.fraction_bits(spec) + 2, datapath.search_latency(spec)
    steps = window.bit_length()
    muxes = (min(a_bits + b_bits, window) + window) / 2 * steps
    # A product's bits below the window need no register, in its lowest slice or in the slices' sum.
    dropped = 0 if fabric.dsp_registers else max(a_bits + b_bits - window, 0)
    term = total(
        (
            Resources(lut=2 * exponent + 4, ff=exponent + steps + 4 - dropped - min(dropped, 17)),
            delay(fabric, search, exponent),
            delay(fabric, search + 2, 2),
            fabric.price(costs.ALIGN_MUX * muxes + costs.FUSED_TERM_BIT * (window + 1)),
        )
    )
    lane = term * k_width + _tree(k_width, window) + delay(fabric, 2 + search, 2)
    if not widths.sums_exactly(spec):
        lane += fabric.price(costs.INT_MIN_MAX_BIT * exponent) * (k_width - 1)
        lane += delay(fabric, 3 + search, exponent)
    return lane * spec.lanes + _significands(fabric, a_bits, b_bits, spec.lanes, shared) * k_width


def _scales(spec: Spec, fabric: Fabric) -> Resources:
    """gg_scale_mul."""
    if not (spec.a.block and spec.b.block):
        return Resources()
    a, b = spec.a.block.full_scale, spec.b.block.full_scale
    exponent = (widths.top_exponent(a) + widths.top_exponent(b)).bit_length()
    found = (Resources(lut=exponent + 3) + delay(fabric, 3, exponent + 3)) * spec.lanes
    if widths.factor_bits(spec):
        found += _significands(fabric, *map(widths.significand_bits, (a, b)), spec.lanes, 1)
    return found


def _round(spec: Spec, fabric: Fabric) -> Resources:
    """gg_dot_round."""
    magnitude, factor = widths.sum_bits(spec) - 1, widths.factor_bits(spec)
    return _round_of(fabric, spec.acc, magnitude, factor, _may_underflow(spec))


@lru_cache(maxsize=256)
def _round_of(
    fabric: Fabric, acc: Format, magnitude: int, factor: int, underflows: bool
) -> Resources:
    width, exponent = magnitude + factor, acc.exp_bits + 3
    kept = min(width, acc.man_bits + 3)
    parts = [
        Resources(lut=magnitude + exponent, ff=magnitude + width + 2 * kept + 2 * exponent),
        fabric.price(costs.NORMALIZE_MUX * operators.shifter(width)),
        delay(fabric, 4 if factor else 2, exponent),
        delay(fabric, 5 if factor else 3, 3),
        operators.pack(fabric, acc, width, True)
        if underflows
        else fabric.price(costs.ROUND_BIT * (kept + acc.exp_bits)),
    ]
    if factor:
        parts.append(operators.int_multiply(fabric, factor, magnitude, width, False, False))
    return total(parts)


def _may_underflow(spec: Spec) -> bool:
    """Whether the last bit of a group's sum can be below the accumulator's normal range."""
    floats = [fmt.block.full_scale if fmt.block else fmt for fmt in (spec.a, spec.b)]
    least = sum(operators.bias(fmt) + widths.significand_bits(fmt) - 1 for fmt in floats)
    return least + widths.sum_bits(spec) > operators.bias(spec.acc)
