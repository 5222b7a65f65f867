"""What each FPGA family makes of a RAM, a delay line and a multiplier.

RAM is chosen as Yosys chooses it: the cheapest of the family's primitives, at the costs in its
memory libraries, with half a point for each input of the multiplexers that join them.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from gemmgen.design.resource_count import Resources
from gemmgen.design.spec import Spec
from gemmgen.resources.costs import WIDE_MUX_INPUT, Cost
from gemmgen_runtime.intmath import ceil_div


class _Shape(NamedTuple):
    """One way to configure a RAM primitive."""

    words: int
    bits: int
    #: Bits under one write enable. A tall RAM's slices can share a block in units of this.
    byte: int
    cost: int
    uses: Resources


def _blocks(words: int, cost: int, bram: float, widest: int) -> tuple[_Shape, ...]:
    """The shapes of a block RAM that is `words` deep when one bit wide."""
    widths = [bits for bits in (1, 2, 4, 9, 18, 36, 72) if bits <= widest]
    return tuple(
        _Shape(words >> step, bits, min(bits, 9), cost, Resources(bram=bram))
        for step, bits in enumerate(widths)
    )


def _luts(words: int, bits: int, cost: int, luts: int) -> _Shape:
    return _Shape(words, bits, bits, cost, Resources(lut=luts))


@dataclass(frozen=True, eq=False)
class Fabric:
    """The primitives of one family."""

    rams: tuple[_Shape, ...]
    lut_inputs: int
    #: The wider operand of a DSP block; the other has 18 bits.
    dsp_bits: int
    #: Whether Yosys moves the registers around a multiplier into the DSP block.
    dsp_registers: bool = False

    @property
    def is_amd(self) -> bool:
        return self.lut_inputs == 6

    def price(self, cost: Cost) -> Resources:
        return Resources(lut=round(cost.lut6 if self.is_amd else cost.lut4), ff=round(cost.ff))


_AMD_BLOCKS = _blocks(1 << 14, 129, 0.5, 36) + _blocks(1 << 15, 257, 1, 72)
_XCUP_RAMS = (_luts(32, 14, 16, 8), _luts(64, 7, 16, 8), *_AMD_BLOCKS)
_URAM = tuple(_Shape(4096, 72, byte, 1024, Resources(uram=1)) for byte in (8, 9))

_XCUP_WITH_URAM = Fabric(_XCUP_RAMS + _URAM, 6, 27)
_FABRICS = {
    "xcup": Fabric(_XCUP_RAMS, 6, 27),
    "xc7": Fabric((_luts(32, 6, 8, 4), _luts(64, 3, 8, 4), *_AMD_BLOCKS), 6, 25, True),
    "ecp5": Fabric((_luts(16, 4, 4, 6), *_blocks(1 << 14, 128, 1, 36)), 4, 18),
}


def fabric_of(spec: Spec) -> Fabric:
    """The fabric of the spec's device, or else UltraScale+."""
    board = spec.board
    if board is None or (board.family == "xcup" and board.uram):
        return _XCUP_WITH_URAM
    return _FABRICS[board.family]


@lru_cache(maxsize=8192)
def ram(fabric: Fabric, depth: int, width: int) -> Resources:
    """A RAM with a write port and a registered read port."""
    choices = []
    for shape in fabric.rams:
        in_luts = shape.uses.lut > 0
        slices = ceil_div(depth, shape.words)
        count = ceil_div(slices * ceil_div(width, shape.byte) * shape.byte, shape.bits)
        # AMD's LUT RAM is charged only for the bits in use.
        charged = slices * width / shape.bits if in_luts and fabric.is_amd else count
        joins = (slices - 1) * width + slices * (slices > 1)
        choices.append((charged * shape.cost + joins / 2, count, slices, in_luts, shape))
    _, count, slices, in_luts, shape = min(choices, key=lambda choice: choice[0])
    return shape.uses * count + mux(fabric, slices, width) + Resources(ff=width * in_luts)


def mux(fabric: Fabric, inputs: int, width: int) -> Resources:
    """Picks one of `inputs` words."""
    lut6 = min(inputs - 1, 1) if inputs <= 4 else WIDE_MUX_INPUT.lut6 * inputs
    lut4 = 1 if inputs == 2 else WIDE_MUX_INPUT.lut4 * (inputs - 1)
    return fabric.price(Cost(lut6, lut4) * width)


def delay(fabric: Fabric, cycles: int, width: int) -> Resources:
    """A chain of plain registers."""
    if fabric.is_amd and cycles >= 3:
        return Resources(lut=width * ceil_div(cycles, 32))
    return Resources(ff=width * cycles)


def multiplier(fabric: Fabric, a_bits: int, b_bits: int, product_bits: int | None = None) -> int:
    """DSP blocks for the low `product_bits` of a product of two signed numbers.

    Pieces are cut off each operand until the rest fits a port. AMD's ports are always signed, so
    a piece has 17 bits there.
    """
    piece = 17 if fabric.is_amd else 18
    wide, narrow = max(a_bits, b_bits), min(a_bits, b_bits)
    kept = product_bits or wide + narrow
    return sum(
        piece * (i + j) < kept
        for i in range(1 + ceil_div(max(wide - fabric.dsp_bits, 0), piece))
        for j in range(1 + ceil_div(max(narrow - 18, 0), piece))
    )
