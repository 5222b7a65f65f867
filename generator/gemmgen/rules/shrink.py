"""The nearest smaller designs that keep within some limits."""

from collections.abc import Callable, Iterator
from functools import cache
from math import log2
from typing import Any

from gemmgen.design.placement import filling_units
from gemmgen.design.spec import Spec
from gemmgen.rules.arithmetic import formats
from gemmgen.rules.feed import feed
from gemmgen.rules.finding import Subject
from gemmgen.rules.repair import override, repair
from gemmgen.rules.shape import bus, tile_unit, tiling
from gemmgen_runtime.intmath import ceil_div, next_pow2, round_up

#: A design's share of each limit; above 1, it exceeds that limit.
Shares = Callable[[Spec], list[float]]

#: What halving each key loses, against 1 for half the multipliers.
_LOSS = {
    "all_multipliers": 1,
    "b_ports": 0.6,
    "bus_bytes": 0.4,
    "tile_n": 0.2,
    "tile_m": 0.2,
    "drain_width": 0.1,
    "a_burst": 0.1,
    "a_width": 0.1,
    "drain_rows": 0.05,
}


def nearest_within(spec: Spec, shares: Shares) -> list[dict[str, Any]]:
    """Overrides that bring every share to 1 or less, those that give up least first."""
    start = _legal(spec, {})
    if start is None:
        return []

    @cache
    def overshoot(design: Spec) -> float:
        """How many halvings the design is over its limits, summed over them."""
        return sum(log2(share) for share in shares(design) if share > 1)

    found: set[Spec] = set()
    for origin in (start, *_on_every_die(start)):
        found.update(design for design in _cuts(origin, 2) if not overshoot(design))
        shrunk = _shrunk(origin, overshoot)
        # Halving cuts too much, so the chain is lengthened again, with the old PEs and the new.
        chains = [_longest(design, origin.pes, overshoot) for design in (origin, shrunk) if design]
        found.update(filter(None, (shrunk, *chains)))
    ordered = sorted(found, key=lambda design: (_loss(start, design), repr(design)))
    return [override(spec, design) for design in ordered]


def _legal(spec: Spec, changes: dict[str, int]) -> Spec | None:
    return repair(Subject(spec), changes, (formats, tiling, bus, feed))


def _on_every_die(spec: Spec) -> list[Spec]:
    """The same PEs, shared out as units that fill the dies."""
    units = filling_units(spec.board) if spec.board else 1
    if spec.units >= units:
        return []
    pes = round_up(ceil_div(spec.pes * spec.units, units), spec.a_width)
    design = _legal(spec, {"units": units, "pes": pes, "tile_n": pes * spec.inner_n})
    return [design] if design and design.units == units else []


def _loss(spec: Spec, smaller: Spec) -> float:
    return sum(
        loss * max(log2(getattr(spec, key) / getattr(smaller, key)), 0)
        for key, loss in _LOSS.items()
    )


def _cuts(spec: Spec, factor: int) -> Iterator[Spec]:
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
        cut("b_ports"),
        cut("units"),
    ):
        if any(getattr(spec, key) != n for key, n in changes.items()) and (
            smaller := _legal(spec, changes)
        ):
            yield smaller


def _longest(spec: Spec, most: int, overshoot: Callable[[Spec], float]) -> Spec | None:
    """The longest chain of at most `most` such PEs that fits."""
    unit = max(spec.a_width, next_pow2(spec.pes) // 16)
    best, low, high = None, 1, most // unit
    while low <= high:
        middle = (low + high) // 2
        design = _legal(spec, {"pes": middle * unit, "tile_n": middle * unit * spec.inner_n})
        if design and not overshoot(design):
            best, low = design, middle + 1
        else:
            high = middle - 1
    return best


def _shrunk(spec: Spec, overshoot: Callable[[Spec], float]) -> Spec | None:
    """Takes the cut that saves most for what it loses, until the design fits."""
    while over := overshoot(spec):
        factor = 2 if over < 6 else 4 if over < 16 else 16
        gains = {
            design: (over - overshoot(design)) / (_loss(spec, design) + 0.05)
            for design in _cuts(spec, factor)
            if overshoot(design) < over
        }
        if not gains:
            return None
        spec = max(gains, key=gains.__getitem__)
    return spec
