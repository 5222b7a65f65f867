"""A count of FPGA resources."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

KINDS = ("lut", "ff", "dsp", "bram", "uram")
BLOCKS = ("feeders", "pes", "drain", "control")


@dataclass(frozen=True, slots=True)
class Resources:
    """`lut` includes LUTs used as RAM or shift registers. `bram` counts 36 kbit blocks on AMD's
    parts, where an 18 kbit block is a half, and 18 kbit blocks on ECP5."""

    lut: int = 0
    ff: int = 0
    dsp: int = 0
    bram: float = 0
    uram: int = 0

    def __add__(self, other: Resources) -> Resources:
        return total((self, other))

    def __mul__(self, n: int) -> Resources:
        return Resources(self.lut * n, self.ff * n, self.dsp * n, self.bram * n, self.uram * n)

    def to_dict(self) -> dict[str, float]:
        values = {kind: getattr(self, kind) for kind in KINDS}
        return {kind: int(n) if n == int(n) else n for kind, n in values.items()}

    def __str__(self) -> str:
        return ", ".join(f"{n:,} {kind.upper()}" for kind, n in self.to_dict().items())


def total(parts: Iterable[Resources]) -> Resources:
    lut = ff = dsp = uram = 0
    bram: float = 0
    for part in parts:
        lut += part.lut
        ff += part.ff
        dsp += part.dsp
        bram += part.bram
        uram += part.uram
    return Resources(lut, ff, dsp, bram, uram)
