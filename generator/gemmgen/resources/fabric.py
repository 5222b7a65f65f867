"""What each FPGA family makes of a RAM and of a multiplier."""

from functools import lru_cache

from gemmgen.intmath import ceil_div
from gemmgen.resources.count import Resources
from gemmgen.spec import Spec


def family_of(spec: Spec) -> str:
    return spec.board.family if spec.board else "xcup"


@lru_cache(maxsize=4096)
def ram(depth: int, width: int, family: str) -> Resources:
    """A RAM with one write port and one registered read port."""
    if depth <= (16 if family == "ecp5" else 64):
        return Resources(lut=width * 3 // 2, ff=width)
    blocks = min(
        ceil_div(width, bits) * ceil_div(depth, words)
        for words, bits in ((512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1))
    )
    return Resources(bram=blocks if family == "ecp5" else blocks / 2)


def multiplier(a_bits: int, b_bits: int, family: str) -> int:
    """DSP blocks for a signed product."""
    wide = {"xcup": 27, "xc7": 25, "ecp5": 18}[family]
    a_bits, b_bits = max(a_bits, b_bits), min(a_bits, b_bits)
    return (1 + ceil_div(max(a_bits - wide, 0), 17)) * (1 + ceil_div(max(b_bits - 18, 0), 17))
