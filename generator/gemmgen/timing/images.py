"""The closed forms of work on an image, which the driver may cut into several calls a unit."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from itertools import zip_longest

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing.bounds import slowest_unit
from gemmgen.timing.limits import Bounds
from gemmgen.timing.programs import queue_cycles
from gemmgen.timing.shares import Extent, shares
from gemmgen.timing.sizes import SCALAR, Number, Sizes
from gemmgen.timing.transfers import per_word
from gemmgen_runtime.image_split import pieces
from gemmgen_runtime.intmath import ceil_div

#: Work with more calls for each unit than about this is timed as repeats of a part of it.
_MOST_TURNS = 64
_TOTALS = ("compute", "fed", "array", "supplied", "drained", "fill", "tail", "contested")


def image_bounds(spec: Spec, sizes: Sizes, problem: Problem, memory: str) -> Bounds:
    """`problem` is `as_timed`."""
    assert problem.windows is not None
    if sizes.xp is not SCALAR:
        assert problem.windows.on_array, "the window engine is timed a design at a time"
        if problem.groups == 1:
            return slowest_unit(spec, sizes, problem, shares(spec, problem, sizes), memory)
    pixel, row = problem.pitches
    channels, columns = problem.windows.channels * problem.groups, problem.m * problem.groups
    whole = replace(problem, pitches=(pixel or channels, row or columns))
    turns = [
        (times, slowest_unit(spec, sizes, whole, cut, memory))
        for cut, times in _turns(spec, problem.call).items()
    ]
    return turns[0][1] if sum(times for times, _ in turns) == 1 else _in_turn(spec, turns)


@lru_cache(maxsize=256)
def _turns(spec: Spec, problem: Problem) -> Counter[tuple[Extent, ...]]:
    """The units' first calls, their second ones and so on, and how often each such set comes."""
    windows, m, groups = problem.windows, problem.m, problem.groups
    assert windows is not None
    if windows.on_array:
        repeats = ceil_div(groups, _MOST_TURNS * spec.units * spec.per_word(spec.a))
        groups = ceil_div(groups, repeats)
    else:
        repeats = ceil_div(m, _MOST_TURNS * spec.units * spec.tile_m)
        m = ceil_div(m, repeats)
        windows = windows._replace(channels=m)
    by_unit: list[list[Extent]] = [[] for _ in range(spec.units)]
    axis = spec.design.resident_axis if spec.units > 1 else None
    for piece in pieces(spec, windows, round(problem.images), m, groups, axis):
        own = piece.windows
        n = own.pixels - (windows.pixels - problem.n) * (piece.rows.stop == windows.y.out)
        call = Extent(len(piece.items), n, own.terms(spec), len(piece.columns), own)
        by_unit[piece.unit].append(call)
    counted = Counter(zip_longest(*by_unit, fillvalue=Extent(0, 0, 0, 0)))
    return Counter({cut: times * repeats for cut, times in counted.items()})


def _in_turn(spec: Spec, turns: Sequence[tuple[int, Bounds]]) -> Bounds:
    """The calls one after the other, as a program if the design runs programs."""
    totals: dict[str, Number] = {
        name: sum(times * getattr(one, name) for times, one in turns) for name in _TOTALS
    }
    totals["fill"] += queue_cycles(spec) * (sum(times for times, _ in turns) - 1)
    tiles = (replace(tile, count=times * tile.count) for times, one in turns for tile in one.tiles)
    words = {s: sum(times * one.other_words.get(s, 0) for times, one in turns) for s in "bc"}
    return turns[0][1]._replace(tiles=tuple(tiles), other_words=words, turns=turns, **totals)


def call_count(spec: Spec, problem: Problem) -> tuple[int, int]:
    """The most calls of any unit, and the units that have one."""
    turns = _turns(spec, problem.call)
    return turns.total(), sum(call.elements > 0 for call in next(iter(turns), ()))


def stored_bytes(spec: Spec, problem: Problem) -> list[tuple[int, int, int]]:
    """For each unit: its part of the image, the filter behind each of B's ports, and its results.

    Units that are all on the same banks share one copy, which counts as the first one's.
    """

    def size(call: Extent, groups: int) -> tuple[int, int, int]:
        items, n, k, m, windows = call
        assert windows is not None
        pixels = items * windows.y.size * windows.x.size
        image = pixels * ceil_div(groups * windows.channels, per_word(spec, spec.a))
        weights = groups * windows.has_weights * k * ceil_div(m, per_word(spec, spec.b))
        if windows.on_array and spec.b_packed:
            weights = groups * spec.streams["b"].words(m, k)
        results = items * n * ceil_div(groups * m, per_word(spec, spec.out))
        return image * spec.bus_bytes, weights * spec.bus_bytes, results * spec.bus_bytes

    held = [(0, 0, 0)] * spec.units
    if len(set(spec.port_banks)) <= 1:
        return [size(Extent.of(problem)._replace(batch=problem.images), problem.groups), *held[1:]]
    for cut, times in _turns(spec, problem.call).items():
        for unit, call in enumerate(cut):
            if call.elements:
                a, b, c = (x + times * y for x, y in zip(held[unit], size(call, 1), strict=True))
                held[unit] = a, b, c
    return held
