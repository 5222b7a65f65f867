"""How much of the device a design may use."""

import re
from dataclasses import dataclass, replace

from gemmgen.base.errors import InputError
from gemmgen.base.values import fold, number, show
from gemmgen.design.devices import Capacity, Device


@dataclass(frozen=True)
class Budget:
    room: Capacity
    description: str


def routable(board: Device) -> Budget:
    """The shares below which FINN expects timing to close."""
    room = replace(board.chip.scaled(0.8), lut=int(0.7 * board.lut), ff=board.ff // 2)
    return Budget(room, f"70% of the LUTs, 50% of the FFs and 80% of the rest of {board.name}")


def parse_budget(budget: str | float, board: Device) -> Budget:
    """A share of the chip such as `50%` or 0.5, or `die`."""
    text = str(budget).strip()
    if re.fullmatch(r"((one|1|a|single)_?)?(die|slr)", fold(text)):
        return Budget(board.die, f"one die of {board.name}")
    value = number(text.removesuffix("%").replace(",", "."))
    share = float(value or 0) / (100 if text.endswith("%") else 1)
    if not 0 < share <= 1:
        guess = f"; did you mean {text}%?" if 1 < share <= 100 and "%" not in text else ""
        raise InputError(
            f"budget is {show(budget)}, but it must be a share of the device, above 0 and at most "
            f"100%, or `die`{guess}"
        )
    return Budget(board.chip.scaled(share), f"{share * 100:g}% of {board.name}")
