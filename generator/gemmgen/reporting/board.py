"""The figure of a design on its board: the dies, the units and the memory banks."""

from collections import defaultdict
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Rectangle

from gemmgen.base.units import format_binary_size, plural
from gemmgen.design.banks import entry_of
from gemmgen.design.devices import Capacity
from gemmgen.design.spec import Spec
from gemmgen.reporting.canvas import GREY, INK, LOSS, WORK, A, B, C, tint
from gemmgen.resources import Resources
from gemmgen.rules.fit import load, routable, shares

_ROLE_COLOURS = {"a": A, "b": B, "c": C}
#: The drawing is 100 wide. These are the heights of its parts, from the bottom up.
_BANKS_TOP, _UNITS_BOTTOM, _UNITS_TOP, _DIES_TOP = 8, 16, 29, 37
#: With more banks than this, only some are numbered.
_MOST_NUMBERS = 32
#: With more units than this, a unit's box has room only for its number.
_MOST_DETAILED = 6


def board(figure: Figure, spec: Spec, unit: Resources) -> None:
    """`unit` is what one unit takes."""
    axes = figure.subplots()
    axes.set(xlim=(-0.3, 100.3), ylim=(0, _DIES_TOP + 0.3))
    axes.axis("off")
    device = spec.board
    rooms: list[Capacity | None] = [None]
    if device:
        rooms = [*device.each_die] if device.dies > 1 else [device.chip]
    pitch = 101 / len(rooms)
    count = device.bank_count if device else 1 + max(s[-1] for u in spec.port_banks for s in u)
    for die, room in enumerate(rooms):
        here = [number for number, home in enumerate(spec.unit_dies) if home == die]
        title = f"die {die}" if len(rooms) > 1 else device.name if device else "the chip"
        _die(axes, die * pitch, pitch - 1, title, room, unit * len(here) if here else None)
        width = (pitch - 2) / max(len(here), 1)
        for place, number in enumerate(here):
            _unit(axes, spec, number, die * pitch + 1 + place * width, width - 1, 100 / count)
    _banks(axes, spec, count)


def _die(
    axes: Axes, x: float, width: float, title: str, room: Capacity | None, used: Resources | None
) -> None:
    bottom = _UNITS_BOTTOM - 1.5
    axes.add_patch(Rectangle((x, bottom), width, _DIES_TOP - bottom, fc=tint(GREY, 0.1), ec=GREY))
    axes.text(x + width / 2, _DIES_TOP - 1, title, ha="center", va="top", weight="bold")
    words, colour = "" if used else "no unit", GREY
    if room and used:
        fullest = sorted(shares(used, room).items(), key=lambda entry: -entry[1])[:2]
        words = ", ".join(f"{share:.0%} of {kind.upper()}" for kind, share in fullest)
        colour = LOSS if load(used, routable(room)) > 1 else INK
    axes.text(x + width / 2, _DIES_TOP - 4.4, words, ha="center", va="top", size=8, color=colour)


def _unit(axes: Axes, spec: Spec, number: int, x: float, width: float, bank_width: float) -> None:
    """Its box, and a line from each of its ports to that port's banks."""
    style: dict[str, Any] = {"fc": tint(WORK), "ec": WORK, "zorder": 3}
    corner, height = (x, _UNITS_BOTTOM), _UNITS_TOP - _UNITS_BOTTOM
    axes.add_patch(FancyBboxPatch(corner, width, height, "round,pad=0,rounding_size=0.6", **style))
    ports = sorted(
        zip(spec.interface.ports, spec.port_banks[number], strict=True),
        key=lambda entry: entry[0].role,
    )
    for place, (port, banks) in enumerate(ports):
        start = x + width * (place + 0.5) / len(ports)
        end = bank_width * (banks.start + banks.stop) / 2
        axes.plot([start, end], [_UNITS_BOTTOM, _BANKS_TOP], color=_ROLE_COLOURS[port.role], lw=1.2)
    title, middle = f"unit {number}", x + width / 2
    if spec.units > _MOST_DETAILED:
        axes.text(middle, _UNITS_BOTTOM + height / 2, title, ha="center", va="center", rotation=90)
        return
    of_b = sorted({bank for port, banks in ports if port.role == "b" for bank in banks})
    spanned = range(of_b[0], of_b[-1] + 1)
    b_banks = entry_of(spanned) if len(spanned) == len(of_b) else ",".join(map(str, of_b))
    lines = [
        f"{spec.pes} × {spec.lanes} × {spec.k_width}",
        f"{plural(spec.b_ports, 'port')} for B",
        f"A {entry_of(ports[0][1])}, B {b_banks}, C {entry_of(ports[-1][1])}",
    ]
    axes.text(middle, _UNITS_TOP - 1, title, ha="center", va="top", weight="bold", zorder=4)
    body = "\n".join(lines)
    axes.text(middle, _UNITS_TOP - 4.2, body, ha="center", va="top", size=8, linespacing=1.5)


def _banks(axes: Axes, spec: Spec, count: int) -> None:
    """Each bank in the colours of the matrices that it holds."""
    roles: dict[int, set[str]] = defaultdict(set)
    for of_unit in spec.port_banks:
        for port, banks in zip(spec.interface.ports, of_unit, strict=True):
            for bank in banks:
                roles[bank].add(port.role)
    width, bottom = 100 / count, _BANKS_TOP - 4
    for bank in range(count):
        held = sorted(roles[bank])
        for place, role in enumerate(held):
            corner = (width * (bank + place / len(held)), bottom)
            axes.add_patch(
                Rectangle(corner, width / len(held), 4, fc=tint(_ROLE_COLOURS[role], 0.4))
            )
        axes.add_patch(Rectangle((width * bank, bottom), width, 4, fill=False, ec=GREY))
        if bank % -(-count // _MOST_NUMBERS) == 0:
            axes.text(width * (bank + 0.5), bottom + 2, str(bank), ha="center", va="center", size=8)
    caption = "memory banks"
    if device := spec.board:
        size = (
            f"{format_binary_size(device.bank_megabytes << 20)}, " if device.bank_megabytes else ""
        )
        caption = f"{device.bank_kind} banks: {size}{device.bank_gbps:g} GB/s each at peak"
    axes.text(50, bottom - 1, caption, ha="center", va="top", size=8)
