"""The `fit` rule, and the nearest designs that fit."""

from collections.abc import Iterator
from itertools import chain, islice
from math import ceil, log2

from gemmgen.base.intmath import next_pow2, round_up
from gemmgen.design.devices import Capacity
from gemmgen.design.spec import Spec
from gemmgen.resources import KINDS, Output, Resources, estimate
from gemmgen.rules.feed import feed
from gemmgen.rules.finding import Finding, Proposal, Subject
from gemmgen.rules.repair import override, repair
from gemmgen.rules.shape import bus, tile_unit, tiling

#: What each halving loses, against 1 for half the multipliers and `_AREA_LOSS` for half the tile.
_KNOB_LOSS = {"drain_rows": 0.05, "drain_width": 0.1, "a_burst": 0.1, "a_width": 0.1}
_AREA_LOSS = 0.2


def shares(used: Resources, room: Capacity) -> dict[str, float]:
    """The share of each resource that is used; above 1, it does not fit."""
    return {key: getattr(used, key) / (getattr(room, key) or 0.5) for key in KINDS}


def load(used: Resources, room: Capacity) -> float:
    return max(shares(used, room).values())


def fit(subject: Subject) -> Finding:
    """The RTL's estimate decides, being the one that was calibrated. HLS's can add a warning."""
    spec, board = subject.spec, subject.spec.board
    rtl = estimate(spec, "rtl")
    if board is None:
        return Finding("info", f"no device is set; the RTL needs about {rtl}")
    chip = board.chip
    if (worst := load(rtl, chip)) > 1:
        message = f"on {board.name} the RTL needs about {excess(rtl, chip)}"
        ways = _nearest(spec, chip, "rtl", "fits")
        if spec.allow_overfit:
            return Finding("warning", f"{message}; allow_overfit accepts that", ways, 1e3 * worst)
        return Finding("error", f"{message}; allow_overfit would accept that", ways)

    takes = ", ".join(f"{n:.0%} of {k.upper()}" for k, n in shares(rtl, chip).items() if n)
    message = f"on {board.name} the RTL takes about {takes}"
    hls = estimate(spec, "hls")
    remedies, harm = [], 0.0
    if load(hls, chip) > 1:
        message += f"; the HLS C++, by a rougher estimate, needs {excess(hls, chip)}"
        remedies.append(_nearest(spec, chip, "hls", "fits in HLS too"))
        harm += load(hls, chip)
    if board.dies > 1 and (dies := load(rtl, board.die)) > 1:
        message += (
            f"; the RTL spans {min(ceil(dies), board.dies)} of its {board.dies} dies, so it needs "
            "a floorplan to keep its clock"
        )
        remedies.append(_nearest(spec, board.die, "rtl", "fits one die"))
        harm += dies
    if not remedies:
        return Finding("info", message)
    return Finding("warning", message, chain(*(islice(way, 2) for way in remedies)), harm)


def excess(used: Resources, room: Capacity) -> str:
    """What does not fit, in words."""
    return ", ".join(
        f"{getattr(used, key):,.0f} {key.upper()} (of {getattr(room, key):,})"
        for key, share in shares(used, room).items()
        if share > 1
    )


def _nearest(spec: Spec, room: Capacity, output: Output, why: str) -> Iterator[Proposal]:
    """Designs that fit `room`, those that give up least first."""
    start = _legal(spec, {})
    if start is None:
        return
    found = {design for design in _halvings(start, 2) if load(estimate(design, output), room) <= 1}
    shrunk = _shrunk(start, room, output)
    # Halving overshoots, so lengthen the chain again, of the PEs as they were or as they are now.
    chains = [_longest(design, start.pes, room, output) for design in (start, shrunk) if design]
    found.update(filter(None, (shrunk, *chains)))
    for design in sorted(found, key=lambda design: (_loss(start, design), repr(design))):
        yield Proposal(override(spec, design), why)


def _legal(spec: Spec, changes: dict[str, int]) -> Spec | None:
    return repair(Subject(spec), changes, (tiling, bus, feed))


def _loss(spec: Spec, smaller: Spec) -> float:
    def halvings(key: str) -> float:
        return max(log2(getattr(spec, key) / getattr(smaller, key)), 0)

    knobs = sum(loss * halvings(key) for key, loss in _KNOB_LOSS.items())
    area = _AREA_LOSS * (halvings("tile_n") + halvings("tile_m") + 2 * halvings("bus_bytes"))
    return halvings("multipliers") + area + knobs


def _halvings(spec: Spec, factor: int) -> Iterator[Spec]:
    """The legal designs with one size cut by `factor`."""

    def cut(key: str, unit: int = 1) -> dict[str, int]:
        return {key: round_up(max(getattr(spec, key) // factor, 1), unit)}

    pes = cut("pes", spec.a_width if spec.pes > spec.a_width * factor else 1)
    for changes in (
        pes | {"tile_n": pes["pes"] * spec.inner_n},
        cut("lanes"),
        cut("k_width"),
        cut("tile_n", tile_unit(spec, "tile_n")),
        cut("tile_m", tile_unit(spec, "tile_m")),
        {"drain_rows": 1},
        cut("drain_width", spec.lanes),
        cut("a_burst"),
        cut("bus_bytes", 4),
    ):
        if any(getattr(spec, key) != n for key, n in changes.items()) and (
            smaller := _legal(spec, changes)
        ):
            yield smaller


def _longest(spec: Spec, most: int, room: Capacity, output: Output) -> Spec | None:
    """The longest chain of at most `most` such PEs that fits."""
    unit = max(spec.a_width, next_pow2(spec.pes) // 16)
    best, low, high = None, 1, most // unit
    while low <= high:
        middle = (low + high) // 2
        design = _legal(spec, {"pes": middle * unit, "tile_n": middle * unit * spec.inner_n})
        if design and load(estimate(design, output), room) <= 1:
            best, low = design, middle + 1
        else:
            high = middle - 1
    return best


def _shrunk(spec: Spec, room: Capacity, output: Output) -> Spec | None:
    """Takes the cut that saves most for what it loses, until the design fits."""

    def overshoot(design: Spec) -> float:
        return sum(log2(n) for n in shares(estimate(design, output), room).values() if n > 1)

    over = overshoot(spec)
    while over:
        factor = 2 if over < 6 else 4 if over < 16 else 16
        cuts = [(overshoot(design), design) for design in _halvings(spec, factor)]
        cuts = [(left, design) for left, design in cuts if left < over]
        if not cuts:
            return None
        over, spec = max(cuts, key=lambda cut: (over - cut[0]) / (_loss(spec, cut[1]) + 0.05))
    return spec
