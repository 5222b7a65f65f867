"""Corrects the closed forms with the timeline, at a cost that does not grow with the work.

A small call is followed whole. Of a large one, two samples are followed: the same call with fewer
tiles or a shorter K. They show how far off the closed forms are, and how that grows with the size.
"""

from __future__ import annotations

from collections.abc import Mapping
from math import lcm, prod

from gemmgen.base.intmath import ceil_div
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing import timeline
from gemmgen.timing.bounds import Bounds, unit_bounds
from gemmgen.timing.shares import Extent
from gemmgen.timing.sizes import Sizes
from gemmgen.timing.transfers import per_word, storage

# Effort is counted in the timeline's events, not in seconds, so that predictions repeat.

#: The events of a sample. A call with up to twice as many is followed whole.
_SAMPLE_EVENTS = 12_000
#: A call whose samples cannot be made smaller than this is left to the closed forms.
_MOST_EVENTS = 4 * _SAMPLE_EVENTS
#: What the calls of one workload may take together, closed forms included, and what those cost.
_WORKLOAD_EVENTS = 20 * _SAMPLE_EVENTS
_CALL_EVENTS = 400
#: What a tile and a step cost, beside one event for each burst.
_TILE_EVENTS = 6
_STEP_EVENTS = 2

#: The closed forms are trusted where their doubt is below this share of the cycles.
_TRUSTED = 0.002
#: The words that the other ports can get ahead of the one that the array first waits for.
_HEAD_START = 512
#: The cycles by which the closed forms may miss the last burst's way out.
_LAST_BURST = 16
#: An axis with at most this many tiles is not shortened before K is.
_FEW_TILES = 4


def refine(
    spec: Spec, limits: Mapping[Problem, Bounds], counts: Mapping[Problem, int], detail: bool
) -> dict[Problem, float | None]:
    """The cycles of each call. The most doubtful come first; None for those left in doubt."""
    events: float = (
        max(_WORKLOAD_EVENTS - _CALL_EVENTS * len(limits), _SAMPLE_EVENTS) if detail else 0
    )
    cycles: dict[Problem, float | None] = {}
    for problem in sorted(limits, key=lambda one: -counts[one] * _doubt(limits[one])):
        closed = limits[problem]
        if _doubt(closed) <= _TRUSTED * closed.cycles:
            cycles[problem] = closed.cycles
        elif events <= 0:
            cycles[problem] = None
        else:
            samples = _Samples(spec, problem, closed)
            error = samples.error(closed.extent)
            cycles[problem] = None if error is None else max(closed.cycles + error, closed.array)
            events -= samples.events_followed
    return cycles


def _doubt(limits: Bounds) -> float:
    """The cycles that depend on the order of single bursts."""
    if not limits.tiles:
        return 0
    shared = [_HEAD_START / bank.words_per_cycle for bank in limits.banks if len(bank.claims) > 1]
    return float(limits.contested + max(shared, default=_LAST_BURST))


def _events(limits: Bounds, steps: int) -> float:
    return float(
        sum(
            tile.count * (_TILE_EVENTS + _STEP_EVENTS * steps + tile.result_bursts)
            + tile.count * sum(feed.traffic.bursts + feed.blocks for feed in tile.feeds)
            for tile in limits.tiles
        )
    )


class _Samples:
    """Smaller versions of one unit's call."""

    def __init__(self, spec: Spec, problem: Problem, limits: Bounds) -> None:
        self._spec, self._sizes, self._problem = spec, Sizes.of(spec), problem
        self._memory = limits.memory
        self._known = {limits.extent: limits}
        self.events_followed = 0.0

    def error(self, extent: Extent) -> float | None:
        """What the RTL takes beyond the closed forms."""
        if self._events(extent) <= 2 * _SAMPLE_EVENTS:
            return self._follow(extent)
        short, shorter = self._shorter_k(extent)
        if short == extent:
            return self._over_tiles(extent, extent)
        errors = self._over_tiles(short, short), self._over_tiles(shorter, short)
        return _extend(*errors, short.k, shorter.k, extent.k)

    def _over_tiles(self, extent: Extent, sized_for: Extent) -> float | None:
        """The error from samples with fewer tiles: as many as `sized_for` has room for."""
        few = self._fewer_tiles(sized_for, _SAMPLE_EVENTS)._replace(k=extent.k)
        if few == extent:
            return self._follow(extent)
        fewer = self._halved(few)
        cycles = (self._bounds(one).cycles for one in (few, fewer, extent))
        return _extend(self._follow(few), self._follow(fewer), *cycles)

    def _follow(self, extent: Extent) -> float | None:
        events = self._events(extent)
        if events > _MOST_EVENTS:
            return None
        self.events_followed += events
        followed = timeline.cycles(self._spec, self._problem, extent, self._memory)
        return float(followed - self._bounds(extent).cycles)

    def _bounds(self, extent: Extent) -> Bounds:
        if extent not in self._known:
            known = unit_bounds(self._spec, self._sizes, self._problem, extent, self._memory)
            self._known[extent] = known
        return self._known[extent]

    def _events(self, extent: Extent) -> float:
        return _events(self._bounds(extent), ceil_div(extent.k, self._spec.k_width))

    def _tiles(self, extent: Extent) -> tuple[int, int]:
        return ceil_div(extent.n, self._spec.tile_n), ceil_div(extent.m, self._spec.tile_m)

    def _shorter_k(self, extent: Extent) -> tuple[Extent, Extent]:
        """Two lengths of K that end on the same block as the call's, or the call itself."""
        spec, first = self._spec, self._bounds(extent).tiles[0]
        period = spec.k_width
        for role, fmt in (("a", spec.a), ("b", spec.b)):
            if storage(spec, self._problem, role) == "along":
                period = lcm(period, spec.a_burst * per_word(spec, fmt))
        down, across = self._tiles(extent)
        kept = [count if count <= _FEW_TILES else 1 for count in (down, across)]
        tiles = max(kept[0] * kept[1], min(extent.batch * down * across, _FEW_TILES))
        per_tile = self._events(extent) / (extent.batch * down * across)
        # Even the shorter K must take longer than the drain, as the call's own does.
        share = max(_SAMPLE_EVENTS / tiles / per_tile, 4 * first.leaving / max(first.array, 1))
        periods = max(int(share * extent.k / period / 2), 1)
        rest = (extent.k - 1) % period + 1
        if 2 * periods * period + rest >= extent.k:
            return extent, extent
        short, shorter = (extent._replace(k=n * periods * period + rest) for n in (2, 1))
        return short, shorter

    def _fewer_tiles(self, extent: Extent, events: float) -> Extent:
        """The call with its counts halved until it fits, or until it could not be halved twice."""
        while self._events(extent) > events and extent.batch * prod(self._tiles(extent)) > 3:
            extent = self._halved(extent)
        return extent

    def _halved(self, extent: Extent) -> Extent:
        """Half the batch or, with one item, half the tiles along the axis that has more."""
        if extent.batch > 1:
            return extent._replace(batch=extent.batch // 2)
        down, across = self._tiles(extent)
        axis, count = ("n", down) if down >= across else ("m", across)
        tile, length = getattr(self._spec, f"tile_{axis}"), getattr(extent, axis)
        # An edge tile would weigh too much among a few, so then the closed forms stand for it.
        edge = (length - 1) % tile + 1 if count // 2 > _FEW_TILES else tile
        return extent._replace(**{axis: (count // 2 - 1) * tile + edge})


def _extend(
    large: float | None, small: float | None, at_large: float, at_small: float, at: float
) -> float | None:
    """The value at `at` of the line through two samples."""
    if large is None or small is None:
        return None
    return large + (large - small) * (at - at_large) / (at_large - at_small)
