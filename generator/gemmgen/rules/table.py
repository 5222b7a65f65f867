"""The table of rules."""

from gemmgen.rules.arithmetic import formats, overflow
from gemmgen.rules.capacity import capacity
from gemmgen.rules.feed import edge, feed, hazard
from gemmgen.rules.finding import Rule
from gemmgen.rules.fit import fit
from gemmgen.rules.shape import bus, layout, tiling
from gemmgen.rules.traffic import bandwidth, drain

#: Without these there is no machine to speak of.
STRUCTURE: tuple[Rule, ...] = (formats, layout, tiling, bus)
#: Those that hold a design against the size of its device.
ROOM: tuple[Rule, ...] = (fit, capacity)
#: Those that can refuse a design, in the order in which it is repaired.
REFUSING: tuple[Rule, ...] = (*STRUCTURE, feed, *ROOM)
#: All of them, in the order in which they are reported.
RULES: tuple[Rule, ...] = (*STRUCTURE, feed, hazard, edge, bandwidth, drain, overflow, *ROOM)
