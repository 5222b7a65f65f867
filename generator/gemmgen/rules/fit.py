"""The `fit` rule: a design's resources against its chip, its dies and what can be routed."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple

from gemmgen.design.devices import Capacity, Device
from gemmgen.design.placement import unit_dies
from gemmgen.design.spec import Spec
from gemmgen.resources import KINDS, Output, Resources, estimate, estimate_unit
from gemmgen.rules.finding import Finding, Proposal, Subject
from gemmgen.rules.shrink import nearest_within

#: The shares below which FINN expects timing to close.
ROUTABLE = "70% of the LUTs, 50% of the FFs and 80% of the rest"

_NAMES: dict[Output, str] = {"rtl": "the RTL", "hls": "the HLS C++, by a rougher estimate,"}


@cache
def routable(room: Capacity) -> Capacity:
    return replace(room.scaled(0.8), lut=int(0.7 * room.lut), ff=room.ff // 2)


def shares(used: Resources, room: Capacity) -> dict[str, float]:
    """The share of each resource that is used; above 1, it does not fit."""
    return {key: getattr(used, key) / (getattr(room, key) or 0.5) for key in KINDS}


def load(used: Resources, room: Capacity) -> float:
    return max(shares(used, room).values())


def excess(used: Resources, room: Capacity) -> str:
    """What does not fit, in words."""
    return ", ".join(
        f"{getattr(used, key):,.0f} {key.upper()} (of {getattr(room, key):,})"
        for key, share in shares(used, room).items()
        if share > 1
    )


def most_needed(spec: Spec, room: Capacity | None = None) -> Resources:
    """Of each kind, the most that a unit needs in any output that must suit the chip.

    Once an output exceeds `room`, the next is not estimated.
    """
    most = Resources()
    for output in reversed(spec.outputs_on_chip):  # the C++ is the likelier to be too large
        used = estimate_unit(spec, output)
        most = Resources(*(max(getattr(most, kind), getattr(used, kind)) for kind in KINDS))
        if room and load(most, room) > 1:
            break
    return most


class Region(NamedTuple):
    """The chip or one of its dies, and how many units are placed there."""

    name: str
    room: Capacity
    units: int


def regions(board: Device, units: int) -> list[Region]:
    """The dies that have a unit or, where there is only one die, the chip."""
    if board.dies == 1:
        return [Region(board.name, board.chip, units)]
    return [
        Region(f"die {die} of {board.name}", board.each_die[die], count)
        for die, count in Counter(unit_dies(board, units)).items()
    ]


def hard_limits(board: Device, units: int) -> list[Region]:
    """What a design may not exceed. A lone unit may span dies, but each of several has its own."""
    chip = [Region(board.name, board.chip, units)]
    return chip if units == 1 or board.dies == 1 else [*chip, *regions(board, units)]


def _fullest(unit: Resources, places: list[Region]) -> Region:
    return max(places, key=lambda place: load(unit * place.units, place.room))


def fit(subject: Subject) -> Finding:
    """The C++'s estimate is the rougher, so it refuses only a design that is for the C++ alone."""
    spec, board = subject.spec, subject.spec.board
    if board is None:
        needs = [
            f"{_NAMES[output]} needs about {estimate(spec, output)}" for output in spec.outputs
        ]
        return Finding("info", "; ".join(["no device is set", *needs]))
    unit = {output: estimate_unit(spec, output) for output in spec.outputs}
    judged, main = spec.outputs_on_chip, spec.main_output
    ways = _ways(spec, judged)

    limit = _fullest(unit[main], hard_limits(board, spec.units))
    usage = [_usage(output, unit[output] * limit.units, limit.room) for output in spec.outputs]
    if load(unit[main] * limit.units, limit.room) > 1:
        message = f"on {limit.name} {'; '.join(usage)}"
        if limit.room != board.chip and "die" in board.unconfirmed:
            message += "; the size of that die is unconfirmed"
        if spec.allow_overfit:
            return Finding("warning", f"{message}; allow_overfit accepts that", ways)
        return Finding("error", f"{message}; allow_overfit would accept that", ways)

    troubles = [
        words for output in judged if (words := _trouble(spec, board, output, unit[output]))
    ]
    if main == "hls" and board.family == "ecp5":
        troubles.append("but Vitis cannot build the C++ for a Lattice chip")
        ways = iter([Proposal({"target": "rtl"}, "open tools build the RTL")])
    message = f"on {limit.name} {'; '.join(usage + troubles)}"
    return Finding("warning", message, ways) if troubles else Finding("info", message)


def _usage(output: Output, used: Resources, room: Capacity) -> str:
    if load(used, room) > 1:
        return f"{_NAMES[output]} needs about {excess(used, room)}"
    parts = [f"{share:.0%} of {key.upper()}" for key, share in shares(used, room).items() if share]
    return f"{_NAMES[output]} takes about {', '.join(parts)}"


def _trouble(spec: Spec, board: Device, output: Output, unit: Resources) -> str | None:
    """Why this output will be hard to build, if it will."""
    name = _NAMES[output].partition(",")[0]
    places = regions(board, spec.units)
    place = _fullest(unit, [region._replace(room=routable(region.room)) for region in places])
    used = unit * place.units
    if load(used, place.room) <= 1:
        return None
    if any(load(unit * p.units, p.room) > 1 for p in hard_limits(board, spec.units)):
        return f"{name} does not fit"
    if spec.units == 1 and (dies := load(used, places[0].room)) > 1:
        spanned = min(int(dies) + 1, board.dies)
        return (
            f"{name} spans {spanned} of its {board.dies} dies, so it needs a floorplan to keep "
            "its clock"
        )
    return f"{name} is above the routable share of {place.name}, with {excess(used, place.room)}"


def _ways(spec: Spec, outputs: tuple[Output, ...]) -> Iterator[Proposal]:
    """The nearest designs that can be routed; failing any, those that fit at all."""
    goals: dict[str, Callable[[Spec], list[float]]] = {
        "small enough to route": partial(_routable_shares, outputs),
        "fits": _hard_shares,
    }
    for why, measure in goals.items():
        if found := nearest_within(spec, measure):
            for changes in found:
                yield Proposal(changes, "units on every die" if _splits(spec, changes) else why)
            return


def _splits(spec: Spec, changes: dict[str, int]) -> bool:
    return changes.get("units", 0) > spec.units


def _routable_shares(outputs: tuple[Output, ...], spec: Spec) -> list[float]:
    assert spec.board is not None
    places = [p._replace(room=routable(p.room)) for p in regions(spec.board, spec.units)]
    return [share for output in outputs for share in _shares_in(spec, output, places)]


def _hard_shares(spec: Spec) -> list[float]:
    assert spec.board is not None
    return _shares_in(spec, spec.main_output, hard_limits(spec.board, spec.units))


def _shares_in(spec: Spec, output: Output, places: list[Region]) -> list[float]:
    unit = estimate_unit(spec, output)
    place = _fullest(unit, places)
    return list(shares(unit * place.units, place.room).values())
