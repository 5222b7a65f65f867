"""Corrects the closed forms with the timeline, at a cost that does not grow with the work.

A small call is followed whole. Of a large one, samples are followed: the same call with fewer tiles
or a shorter K. They show how far off the closed forms are, and how that grows with the size.
"""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from itertools import accumulate
from math import isqrt, lcm, prod, sqrt
from typing import NamedTuple

from gemmgen.design import hls_sizing, hls_streams
from gemmgen.design.buffers import READ_DEPTH
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing import stages
from gemmgen.timing.bounds import unit_bounds
from gemmgen.timing.limits import Bounds
from gemmgen.timing.memory import LATENCY, Wiring, wiring
from gemmgen.timing.shares import Extent
from gemmgen.timing.sizes import Number, Sizes
from gemmgen.timing.transfers import matrices_read, per_word, side_arrays, storage
from gemmgen_runtime.intmath import ceil_div

# Effort is counted in the timeline's events, not in seconds, so that predictions repeat.

#: The events of a sample, and the fewest. A call with up to twice as many is followed whole.
_SAMPLE_EVENTS, _LEAST_EVENTS = 18_000, 2_500
#: A sample that cannot be made smaller than this is followed only for a call that is drawn.
_MOST_EVENTS = 3 * _SAMPLE_EVENTS
#: What the calls of one workload may take together, before the rest are drawn from.
_WORKLOAD_EVENTS = 110_000
#: That effort is saved unless it removes this share of the doubt.
_WORTHWHILE = 0.1
#: What it costs to start a call, besides its own events.
_CALL_EVENTS = 100
#: With `detail` and without: the draws if every call is left, and the events that they share.
_DRAWS = {True: (24, 300_000), False: (6, 30_000)}
#: The draws are followed in batches of this many, until their mean error is known this well.
_FEWEST_DRAWS, _CLOSE_ENOUGH = 6, 0.01
#: What a tile and a step cost, beside one event for each burst and each block. The window engine's
#: steps are its pixels.
_TILE_EVENTS = 6
_STEP_EVENTS = 2

#: The closed forms are trusted where their doubt is below this share of the cycles.
_TRUSTED = 0.005
#: The cycles by which the closed forms may miss the last burst's way out.
_LAST_BURST = 16
#: Along an axis with at most this many tiles, the edge tile weighs too much to be left out.
_FEW_TILES = 4
#: K is shortened only by this factor or more, since that takes two samples for one.
_LEAST_SHORTENING = 3


class Estimate(NamedTuple):
    cycles: float
    #: The events that were followed for it.
    events: int = 0
    #: Whether it comes from the closed forms, although they are in doubt.
    rough: bool = False


def refine(
    spec: Spec,
    memory: str,
    limits: Mapping[Problem, Bounds],
    counts: Mapping[Problem, int],
    detail: bool = True,
) -> dict[Problem, Estimate]:
    """The cycles of each call. The effort goes first to the calls where it removes most doubt.

    Of the calls that it does not reach, some are drawn in proportion to their time and followed.
    Their mean error corrects the others, so the total is right even where a single call is not.
    """
    doubts = {problem: _doubt(spec, closed) for problem, closed in limits.items()}
    estimates = {
        problem: Estimate(closed.cycles, rough=doubts[problem] > _TRUSTED * closed.cycles)
        for problem, closed in limits.items()
    }

    def follow(problem: Problem, events: int, most_events: int) -> int:
        closed = limits[problem]
        cycles, spent = closed.cycles, 0
        for times, call in closed.calls:
            samples = _Samples(spec, call, wiring(spec, memory), events, most_events)
            error = samples.error(call.extent)
            spent += samples.events
            if error is None:
                return spent
            cycles += times * error
        least = closed.compute if spec.main_output == "hls" else closed.array
        estimates[problem] = Estimate(max(cycles, least), spent)
        return spent

    costs = {
        problem: sum(
            _CALL_EVENTS + min(_events(spec, call), 2 * _SAMPLE_EVENTS)
            for _, call in limits[problem].calls
        )
        for problem, estimate in estimates.items()
        if detail and estimate.rough
    }
    left = _WORKLOAD_EVENTS
    for problem in _worth_following(costs, {one: counts[one] * doubts[one] for one in costs}):
        if costs[problem] <= left:
            left -= _CALL_EVENTS + follow(problem, _SAMPLE_EVENTS, _MOST_EVENTS)

    times = {problem: counts[problem] * closed.cycles for problem, closed in limits.items()}
    draws, left = _DRAWS[detail]
    doubtful = {problem: time for problem, time in times.items() if estimates[problem].rough}
    drawn = _draw(doubtful, step=sum(times.values()) / draws)
    size = min(max(left // (4 * len(set(drawn)) or 1), _LEAST_EVENTS), _SAMPLE_EVENTS)
    ratios: list[float] = []
    for batch in _spread(drawn):
        for problem in dict.fromkeys(batch):
            if estimates[problem].rough:
                left -= follow(problem, size, max(left, 4 * size))
        ratios += [estimates[p].cycles / limits[p].cycles for p in batch if not estimates[p].rough]
        if len(ratios) >= _FEWEST_DRAWS and _uncertainty(ratios) < _CLOSE_ENOUGH:
            break
    correction = sum(ratios) / len(ratios) if ratios else 1
    return {
        problem: one._replace(cycles=one.cycles * correction) if one.rough else one
        for problem, one in estimates.items()
    }


def _worth_following(
    costs: Mapping[Problem, int], doubts: Mapping[Problem, float]
) -> list[Problem]:
    """The calls by the doubt that an event removes; none if the effort would hardly lessen it."""
    ordered = sorted(costs, key=lambda one: -doubts[one] / costs[one])
    spent = accumulate(costs[one] for one in ordered)
    reached = (one for one, total in zip(ordered, spent, strict=True) if total <= _WORKLOAD_EVENTS)
    removed = sum(doubts[one] for one in reached)
    return ordered if removed >= _WORTHWHILE * sum(doubts.values()) else []


def _spread(drawn: list[Problem]) -> list[list[Problem]]:
    """Batches of the draws, each of which spans all the work."""
    batches = ceil_div(len(drawn), _FEWEST_DRAWS)
    return [drawn[first::batches] for first in (*range(1, batches, 2), *range(0, batches, 2))]


def _uncertainty(ratios: list[float]) -> float:
    """The standard error of their mean."""
    mean, count = sum(ratios) / len(ratios), len(ratios)
    return sqrt(sum((ratio - mean) ** 2 for ratio in ratios) / (count * (count - 1)))


def _draw(times: Mapping[Problem, float], step: float) -> list[Problem]:
    """With the calls in order of shape and laid end to end, the one in the middle of each step."""
    drawn, due = [], step / 2
    for problem in sorted(times, key=lambda p: (p.layout, p.k.bit_length(), p.m, p.n, p.k)):
        due -= times[problem]
        while due < 0:
            drawn.append(problem)
            due += step
    return drawn


def _doubt(spec: Spec, limits: Bounds) -> float:
    """The cycles that depend on the order of single bursts, such as the other ports' head start."""
    if not limits.tiles:
        return 0
    ports = ((sum(bank.claims.values()), bank.words_per_cycle) for bank in limits.banks)
    shared = [(count - 1) * READ_DEPTH / rate for count, rate in ports if count > 1]
    is_hls_array = spec.main_output == "hls" and not limits.is_window_engine
    own = _hls_doubt(spec, limits) if is_hls_array else 0
    own += limits.problem.table * stages.TABLE_LOAD
    return float(limits.contested + max(shared, default=_LAST_BURST) + own)


def _hls_doubt(spec: Spec, limits: Bounds) -> float:
    """The cycles that the closed forms, which follow the RTL, may miss in the C++."""
    windows, tiles_per_turn, queued_a = _hls_sizes(spec)
    arrays = len(side_arrays(spec, limits.problem)) + matrices_read(spec, limits.problem)
    turns = arrays * LATENCY / tiles_per_turn if arrays > 1 else 0
    doubt: float = spec.pes
    for tile in limits.tiles:
        # Short bursts empty a reader's window, and the epilogue's arrays wait for their turns.
        waits = [f.traffic.bursts * LATENCY / n for f, n in zip(tile.feeds, windows, strict=True)]
        waits.append(turns + tile.port_cycles[-1] + bool(arrays) * tile.cols / spec.store_elements)
        # The queues of A, filled during one tile, hide some of the next one's wait.
        hidden = min(tile.fed_cycles - tile.multiply_cycles, queued_a)
        doubt += tile.count * (max(waits) if max(waits) > tile.array_cycles / 2 else hidden)
    return doubt


@lru_cache(maxsize=16)
def _hls_sizes(spec: Spec) -> tuple[list[int], int, float]:
    """The readers' open bursts, the tiles in an array's turn, and the cycles of A queued."""
    windows = [feeder.reads.outstanding for feeder in hls_sizing.feeders(spec)]
    queued_a = hls_streams.queues(spec)["a_queue"].depth * spec.pes / spec.a_width
    return windows, hls_streams.tiles_per_turn(spec), queued_a


def _events(spec: Spec, limits: Bounds) -> int:
    steps = limits.extent.n if limits.is_window_engine else ceil_div(limits.extent.k, spec.k_width)
    per_tile = _TILE_EVENTS + _STEP_EVENTS * steps
    events = 0
    for tile in limits.tiles:
        feeding = sum(feed.traffic.bursts + feed.blocks for feed in tile.feeds)
        events += tile.count * int(per_tile + feeding + tile.c_bursts)
    return events


class _Samples:
    """Smaller versions of one unit's call."""

    def __init__(self, spec: Spec, limits: Bounds, wires: Wiring, size: int, most: int) -> None:
        """A sample should have `size` events, and may have `most`."""
        self._size, self._most = size, most
        self._spec, self._sizes, self._problem = spec, Sizes.of(spec), limits.problem
        self._memory, self._share = limits.memory, limits.extent
        self._units = wires.neighbours(limits.unit, limits.cut)
        self._known = {limits.extent: limits}
        #: Those followed so far.
        self.events = 0

    def error(self, extent: Extent) -> float | None:
        """What the kernel takes beyond the closed forms; None if even a sample is too large."""
        if _events(self._spec, self._bounds(extent)) <= 2 * self._size:
            return self._follow(extent)
        if extent.is_window_engine:
            return self._over_tiles(extent, self._smaller_images(extent))
        lengths = self._shorter_k(extent)
        samples = self._fewer_tiles(extent._replace(k=lengths[0]))
        errors = [self._over_tiles(extent._replace(k=k), samples) for k in lengths]
        return _extend(errors, lengths, extent.k)

    def _over_tiles(self, extent: Extent, samples: list[Extent]) -> float | None:
        samples = [sample._replace(k=extent.k) for sample in samples]
        errors = []
        for sample in samples:
            errors.append(self._follow(sample))
            if errors[-1] is None:
                return None
        cycles = [self._bounds(sample).cycles for sample in samples]
        return _extend(errors, cycles, self._bounds(extent).cycles)

    def _follow(self, extent: Extent) -> float | None:
        from gemmgen.timing import timeline  # many predictions need only the closed forms

        closed = self._bounds(extent)
        events = _events(self._spec, closed)
        if events > self._most:
            return None
        units = [(self._shrunk_like(extent, share), memory) for share, memory in self._units]
        self.events += events * len(units)
        followed = timeline.cycles(self._spec, self._problem, units)
        return float(followed - closed.cycles)

    def _shrunk_like(self, sample: Extent, share: Extent) -> Extent:
        """Another unit's share, with those sizes cut down that the sample has cut down."""
        if sample.windows and sample.windows != self._share.windows:
            share = _with_rows(share, sample.windows.y.out)
            sample = sample._replace(n=share.n)
        sizes = zip(share[:4], sample[:4], self._share[:4], strict=True)
        batch, n, k, m = (own if cut == whole else min(own, cut) for own, cut, whole in sizes)
        return Extent(batch, n, k, m, share.windows)

    def _bounds(self, extent: Extent) -> Bounds:
        if extent not in self._known:
            known = unit_bounds(self._spec, self._sizes, self._problem, extent, self._memory)
            self._known[extent] = known
        return self._known[extent]

    def _counts(self, extent: Extent) -> dict[str, int]:
        """The batch items, and the tiles down and across each."""
        down, across = ceil_div(extent.n, self._spec.tile_n), ceil_div(extent.m, self._spec.tile_m)
        return {"batch": extent.batch, "n": down, "m": across}

    def _with_counts(self, extent: Extent, counts: Mapping[str, int], edges: set[str]) -> Extent:
        """The call with `counts` tiles. Along the axes in `edges` the last stays an edge tile."""
        sizes: dict[str, Number] = {}
        for axis, tile in (("batch", 1), ("n", self._spec.tile_n), ("m", self._spec.tile_m)):
            last = (getattr(extent, axis) - 1) % tile + 1 if axis in edges else tile
            sizes[axis] = (counts[axis] - 1) * tile + last
        return extent._replace(**sizes)

    def _fewer_tiles(self, extent: Extent) -> list[Extent]:
        """Two samples that differ along the axis with most tiles, or the call if it is small."""
        counts = self._counts(extent)
        tiles = prod(counts.values())
        room = tiles * self._size // _events(self._spec, self._bounds(extent))
        longest = max(counts, key=counts.__getitem__)
        kept = {
            axis: count if count <= _FEW_TILES else min(count, max(isqrt(room), 1))
            for axis, count in counts.items()
        }
        kept["batch"] = kept[longest] = 1
        many = max(room // prod(kept.values()), 2)
        kept[longest] = many = counts[longest] if counts[longest] <= 2 * many else many
        if kept == counts:
            return [extent]
        edges = {axis for axis in counts if kept[axis] == counts[axis] or kept[axis] > _FEW_TILES}
        if many < _FEW_TILES:
            edges.discard(longest)
        return [self._with_counts(extent, kept | {longest: n}, edges) for n in (many, many // 2)]

    def _smaller_images(self, extent: Extent) -> list[Extent]:
        """Two samples of the window engine's call, with fewer images or else fewer rows."""
        assert extent.windows is not None
        items = extent.batch * self._size / _events(self._spec, self._bounds(extent))
        if items >= 2:
            return [extent._replace(batch=count) for count in (int(items), int(items) // 2)]
        few = extent._replace(batch=min(extent.batch, 2))
        rows = max(int(items / few.batch * extent.windows.y.out), _FEW_TILES)
        if rows >= extent.windows.y.out:
            return list(dict.fromkeys([few, few._replace(batch=1)]))
        return [_with_rows(few, count) for count in (rows, rows // 2)]

    def _shorter_k(self, extent: Extent) -> list[int]:
        """Two lengths of K that end on the same block as the call's, or else the call's own."""
        spec, closed = self._spec, self._bounds(extent)
        period = spec.k_width
        for role, fmt in (("a", spec.a), ("b", spec.b)):
            if storage(spec, self._problem, role) == "along":
                period = lcm(period, spec.a_burst * per_word(spec, fmt))
        needed = _events(spec, self._bounds(self._fewer_tiles(extent)[0]))
        # Even the shorter K must outlast the drain and the readers' queues, as the call's does.
        first = closed.tiles[0]
        ahead = max(feed.ahead / max(feed.traffic.words, 1) for feed in first.feeds)
        least = 4 * max(first.output_cycles / first.array_cycles, ahead)
        share = max(self._size / needed / 2, min(least, 3 * self._size / needed / 2))
        periods = max(int(share * extent.k / period / 2), 2)
        lengths = [n * periods * period + (extent.k - 1) % period + 1 for n in (2, 1)]
        is_worth_it = _LEAST_SHORTENING * lengths[0] <= extent.k or needed > 3 * self._size
        return lengths if is_worth_it and lengths[0] < extent.k else [extent.k]


def _with_rows(extent: Extent, rows: int) -> Extent:
    """With the image's middle cut out, so that about `rows` of the result are left at most."""
    assert extent.windows is not None
    y, x = extent.windows.y, extent.windows.x
    strides = max(min((y.out - rows) // y.repeat, y.size // y.stride), 0)
    y = y._replace(size=y.size - strides * y.stride, out=y.out - strides * y.repeat)
    return extent._replace(n=min(extent.n, y.out * x.out), windows=extent.windows._replace(y=y))


def _extend(values: list[float | None], places: list[float] | list[int], at: float) -> float | None:
    """The value at `at` of the line through two samples. A single sample is the value itself."""
    large, small = values[0], values[-1]
    if large is None or small is None:
        return None
    if places[0] == places[-1]:
        return large
    return large + (large - small) * (at - places[0]) / (places[0] - places[-1])
