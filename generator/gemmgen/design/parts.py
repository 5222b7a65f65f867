"""What a chip's part number says about it."""

import re

FAMILIES = ("xcup", "xc7", "ecp5")
#: The processing system of a Zynq, by its family.
PROCESSORS = {"xcup": "zynqmp", "xc7": "zynq7"}

#: AMD's parts start with their grade: commercial, automotive, defence or space.
_GRADE = "x(c|a|q|qr)"
#: UltraScale counts as UltraScale+, whose LUTs, DSPs and block RAMs it has.
_FAMILY_OF = {
    rf"{_GRADE}7[aksvz]": "xc7",
    rf"{_GRADE}([aksvz]?u\d|k2[46])": "xcup",
    r"l[af]e5u": "ecp5",
}
_ZYNQ = rf"{_GRADE}(7z|zu\d|k2[46])"


def family_of(part: str) -> str | None:
    """None for a part that is in none of `FAMILIES`, or not known to be."""
    found = (family for start, family in _FAMILY_OF.items() if re.match(start, part.lower()))
    return next(found, None)


def is_zynq(part: str) -> bool:
    return re.match(_ZYNQ, part.lower()) is not None
