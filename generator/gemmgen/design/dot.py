"""How a lane computes its dot product over `k_width`: its operands and its use of DSP blocks."""

from functools import lru_cache
from typing import NamedTuple

from gemmgen.design.spec import Spec
from gemmgen_runtime.formats import Format
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.widths import integer_operands, is_fused, significand_bits, top_exponent

#: The most float products that one lane fuses.
MAX_FUSED = 16
#: A product of fewer bits is made in LUTs.
LEAST_DSP_BITS = 9

#: Signed operand widths of one hard multiplier, for the families that can share and cascade one.
_DSP_PORTS = {"xcup": (27, 18), "xc7": (25, 18)}
#: A longer cascade would save one adder in 16 products, and take 7 cycles more.
_MAX_CASCADE = 8


class DspUse(NamedTuple):
    """How the lanes of a PE use the hard multipliers."""

    #: Lanes that share one multiplier. The last multiplier takes the lanes that are left.
    products: int = 1
    #: Multipliers that add up their products along k. With 0, a tree in the fabric does it all.
    cascade: int = 0
    #: Bits from one lane's product to the next in a cascade.
    stride: int = 0


def unpacked_bits(fmt: Format) -> int:
    """Of a float or a scale on the chain: a special bit, the sign, exponent and significand."""
    return 2 + top_exponent(fmt).bit_length() + significand_bits(fmt)


def chain_bits(spec: Spec) -> tuple[int, int]:
    """Bits of one group of A, and of one of B, as they travel along the RTL's chain."""
    if integers := integer_operands(spec):
        use = dsp_use(spec)
        borrow = use.cascade > 0 and use.products > 1 and integers[1].is_signed
        a, b = integers[0].bits, integers[1].bits + borrow
    elif is_fused(spec):
        a, b = unpacked_bits(spec.a.element), unpacked_bits(spec.b.element)
    else:
        a, b = spec.a.bits, spec.b.bits
    a_scale, b_scale = (
        unpacked_bits(f.block.full_scale) if f.block else 0 for f in (spec.a, spec.b)
    )
    return spec.k_width * a + a_scale, spec.k_width * b + b_scale


def product_range(a: Format, b: Format) -> tuple[int, int]:
    """The smallest and the largest product of two integers."""
    return min(a.min * b.max, a.max * b.min), max(a.min * b.min, a.max * b.max)


def dsp_use(spec: Spec) -> DspUse:
    ports = _DSP_PORTS.get(spec.board.family if spec.board else "xcup")
    if ports is None or spec.map_op != "multiply":
        return DspUse()
    if integers := integer_operands(spec):
        longest = min(spec.k_width, _MAX_CASCADE) if spec.reduce_op == "add" else 1
        return _integer_use(*integers, *ports, spec.lanes, longest, is_fused(spec))
    a_bits, b_bits = (significand_bits(fmt.element) for fmt in (spec.a, spec.b))
    if not is_fused(spec) or a_bits >= ports[1]:
        return DspUse()
    return DspUse(_evened((ports[0] - 1 - b_bits) // (a_bits + b_bits) + 1, spec.lanes))


@lru_cache(maxsize=1024)
def _integer_use(
    a: Format, b: Format, wide: int, narrow: int, lanes: int, longest: int, spares_luts: bool
) -> DspUse:
    """As many products as fit, in a cascade if they leave room for one.

    With `spares_luts`, a product is given up where that makes the room.
    """
    if a.bits + (not a.is_signed) > narrow or b.bits + (not b.is_signed) > wide:
        return DspUse()
    # gg_int_packed_mul lays products one bit closer than their width.
    products = _evened((wide - b.bits - 1) // (a.bits + b.bits - 1) + 1, lanes)
    if longest == 1 or (products == 1 and a.bits + b.bits < LEAST_DSP_BITS):
        return DspUse(products)
    least, most = product_range(a, b)

    def cascaded(count: int) -> DspUse:
        if count == 1:
            return DspUse(1, longest)
        stride = (wide - b.bits - 1) // (count - 1)
        terms = min(((1 << stride) - 1) // (most - least), longest)
        return DspUse(count, 1 << terms.bit_length() - 1, stride) if terms else DspUse(count)

    use = cascaded(products)
    if spares_luts and use.cascade < 2 < products:
        return cascaded(_evened(products - 1, lanes))
    return use


def _evened(most: int, lanes: int) -> int:
    """The fewest lanes to a multiplier that need no more multipliers than `most` would."""
    return ceil_div(lanes, ceil_div(lanes, max(most, 1)))
