"""How much of the device a design may use."""

import re
from dataclasses import dataclass

from gemmgen.base.errors import InputError
from gemmgen.base.values import fold, number, show
from gemmgen.design.devices import Capacity, Device
from gemmgen.resources import KINDS
from gemmgen.rules.fit import ROUTABLE, Region, hard_limits, regions, routable


@dataclass(frozen=True)
class Budget:
    #: For all units together.
    room: Capacity
    description: str
    #: Whether each unit must also keep inside the routable share of its die.
    per_die: bool = False
    #: Whether a design may have several units, where `units` is not pinned.
    several_units: bool = True

    def unit_room(self, board: Device, units: int) -> Capacity:
        """What one unit may use, in a design that has `units` of them."""
        places = [Region("", self.room, units), *hard_limits(board, units)]
        if self.per_die:
            places += [die._replace(room=routable(die.room)) for die in regions(board, units)]
        return Capacity(*(min(getattr(p.room, kind) // p.units for p in places) for kind in KINDS))


def budgets(budget: str | float | None, board: Device, units: int | None) -> list[Budget]:
    """The budget that was asked for, and then looser ones for pins that it cannot hold."""
    if budget is not None and re.fullmatch(r"((one|1|a|single)_?)?(die|slr)", fold(str(budget))):
        if (units or 1) > 1:
            return budgets(None, board, units)
        die = regions(board, 1)[0].room
        return [
            Budget(routable(die), f"{ROUTABLE} of one die of {board.name}", several_units=False),
            Budget(die, f"one die of {board.name}", several_units=False),
        ]
    if budget is None:
        rooms = {f"{ROUTABLE} of {board.name}": routable(board.chip)}
        rooms[f"100% of {board.name}"] = board.chip
    else:
        share = _share(budget)
        rooms = {f"{share * 100:g}% of {board.name}": board.chip.scaled(share)}
    if board.dies == 1 or units == 1:
        return [Budget(room, words) for words, room in rooms.items()]
    words, room = next(iter(rooms.items()))
    each_die = f"{ROUTABLE} of each unit's die on {board.name}"
    return [
        Budget(room, each_die if budget is None else f"{words}, and {each_die}", per_die=True),
        *(Budget(room, words, several_units=False) for words, room in rooms.items()),
    ]


def _share(budget: str | float) -> float:
    """A share of the chip such as `50%` or 0.5."""
    text = str(budget).strip()
    value = number(text.removesuffix("%").replace(",", "."))
    share = float(value or 0) / (100 if text.endswith("%") else 1)
    if not 0 < share <= 1:
        guess = f"; did you mean {text}%?" if 1 < share <= 100 and "%" not in text else ""
        raise InputError(
            f"budget is {show(budget)}, but it must be a share of the device, above 0 and at most "
            f"100%, or `die`{guess}"
        )
    return share
