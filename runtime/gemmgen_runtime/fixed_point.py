"""AMD's `ap_fixed` and `ap_ufixed`: their names, ranges and modes. It imports no numpy."""

from __future__ import annotations

import re
from typing import NamedTuple

#: What becomes of the bits below the last one kept. The first is the default, as in AMD's types.
QUANTIZATIONS = (
    *("AP_TRN", "AP_TRN_ZERO"),
    *("AP_RND", "AP_RND_ZERO", "AP_RND_MIN_INF", "AP_RND_INF", "AP_RND_CONV"),
)
#: What becomes of a value that is out of range. The first is the default.
OVERFLOWS = ("AP_WRAP", "AP_SAT", "AP_SAT_ZERO", "AP_SAT_SYM")

_NAME = re.compile(r"AP_(U?)FIXED<([0-9]{1,4}),([-+]?[0-9]{1,4})((?:,\w+){0,3})>", re.ASCII)


class Fixed(NamedTuple):
    """A fixed-point type. Its values are integers of `width` bits, times 2 ** -`fraction`."""

    is_signed: bool
    width: int
    #: Bits before the point, with the sign. It may be negative, or more than `width`.
    integer: int
    quantization: str = QUANTIZATIONS[0]
    overflow: str = OVERFLOWS[0]

    @classmethod
    def parse(cls, text: str) -> Fixed:
        """From a name as C++ spells it. Raises ValueError with the cause."""
        match = _NAME.fullmatch(re.sub(r"\s*([<,>])\s*", r"\1", text.strip().upper()))
        if not match:
            raise ValueError(
                "a fixed-point type is ap_fixed<W,I> or ap_ufixed<W,I>, for W bits of which I are "
                "before the point, and may have modes, as in ap_fixed<8,3,AP_RND,AP_SAT>"
            )
        given = match[4].split(",")[1:]
        quantization, overflow, bits = given + [QUANTIZATIONS[0], OVERFLOWS[0], "0"][len(given) :]
        fixed = cls(not match[1], int(match[2]), int(match[3]), quantization, overflow)
        if quantization not in QUANTIZATIONS:
            raise ValueError(f"its first mode must be one of {', '.join(QUANTIZATIONS)}")
        if overflow not in OVERFLOWS:
            raise ValueError(f"the overflow modes that are built are {', '.join(OVERFLOWS)}")
        if bits != "0":
            raise ValueError("saturation bits are not built; leave out the fifth parameter")
        if fixed.is_symmetric and fixed.width == 1:
            raise ValueError("one bit has no symmetric range; use AP_SAT")
        return fixed

    @property
    def name(self) -> str:
        """Without spaces, and without the modes at its end that are the defaults."""
        parts = [str(self.width), str(self.integer), self.quantization, self.overflow]
        if self.overflow == OVERFLOWS[0]:
            del parts[2 if self.quantization == QUANTIZATIONS[0] else 3 :]
        return f"ap_{'' if self.is_signed else 'u'}fixed<{','.join(parts)}>"

    @property
    def fraction(self) -> int:
        return self.width - self.integer

    @property
    def is_symmetric(self) -> bool:
        return self.is_signed and self.overflow == "AP_SAT_SYM"

    @property
    def least(self) -> int:
        """The smallest integer that a conversion to this type gives."""
        return self.is_symmetric - (1 << (self.width - 1)) if self.is_signed else 0

    @property
    def most(self) -> int:
        return (1 << (self.width - self.is_signed)) - 1

    def reads(self, other: Fixed) -> bool:
        """Whether the same bits mean the same number in both, whatever their modes."""
        return self[:3] == other[:3]


class Quantizer(NamedTuple):
    """The step from a sum to a fixed-point C. It shifts one way or the other, never both."""

    to: Fixed
    #: Low bits of the sum that are rounded away.
    dropped: int
    #: Zeros that C has below the sum's last bit.
    added: int

    @classmethod
    def between(cls, sums: Fixed, to: Fixed) -> Quantizer | None:
        """None if `to` holds every sum as it is. A shift stops where a longer one is the same."""
        shift = sums.fraction - to.fraction
        if shift == 0 and to.least <= sums.least and sums.most <= to.most:
            return None
        return cls(to, min(max(shift, 0), sums.width + 1), min(max(-shift, 0), to.width))
