"""From the coarse search's estimates to the exact ranking and the Pareto front."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from gemmgen.base.progress import Progress
from gemmgen.design.problem import Problem
from gemmgen.rules.capacity import capacity, with_room
from gemmgen.rules.finding import Subject
from gemmgen.search.coarse import Candidate
from gemmgen.search.result import MEASURES, Design, front, ram_blocks
from gemmgen.timing import predict_work

T = TypeVar("T")

#: What the hunt for the fastest design may spend on exact predictions, in rounds of the array. A
#: call costs its tile's rounds and a few more.
_EFFORT = 2400
_EFFORT_IN_A_WHOLE_SPACE = 12000
_CALL_EFFORT = 8
#: With this many calls, predicting the designs that are listed takes long enough for a bar.
_LONG_WORKLOAD = 100
#: A design whose estimate is this far above the best prediction so far will not beat it.
_ESTIMATE_MARGIN = 1.25
_FRONT_POINTS = 6
#: The front ends where designs take this many times as long as the best.
_FRONT_SLOWDOWN = 8


def rank(
    candidates: Sequence[Candidate],
    work: Sequence[Problem],
    memory: str,
    top: int,
    whole: bool,
    choose_banks: bool,
    progress: Progress | None,
) -> tuple[list[Design], list[Design]]:
    """The `top` fastest designs, and the Pareto front. `candidates` come fastest first."""
    exact: dict[Candidate, Design] = {}

    @cache
    def predict(found: Candidate) -> None:
        spec = with_room(found.spec, work) if choose_banks else found.spec
        if capacity(Subject(spec, tuple(work))).severity != "error":
            predicted = predict_work(spec, work, memory)
            exact[found] = Design(spec, predicted, found.unit_resources * spec.units)

    def score(found: Candidate) -> float:
        return exact[found].cycles + found.other_layouts

    effort = _EFFORT_IN_A_WHOLE_SPACE if whole else _EFFORT
    for found in candidates:
        fastest = min(map(score, exact), default=float("inf"))
        if effort <= 0 or found.cycles > _ESTIMATE_MARGIN * fastest + 100:
            break
        predict(found)
        effort -= len(work) * (_CALL_EFFORT + found.spec.inner_n)
    listed = [*_varied(candidates, top), *_estimated_front(candidates)]
    for done, found in enumerate(listed, 1):
        predict(found)
        if progress and len(work) > _LONG_WORKLOAD:
            progress("predicting the best designs", done, len(listed))
    if not exact:
        return [], []

    # A design that beats the winner only at the cost of the other layouts is left out.
    winner = min(exact, key=lambda found: (score(found), found.cost, found.key))
    order = sorted(
        (found for found in exact if exact[found].cycles >= exact[winner].cycles),
        key=lambda found: (exact[found].cycles, score(found), found.cost, found.key),
    )
    designs = [exact[found] for found in order]
    on_front = {
        id(design)
        for measure in MEASURES.values()
        for design in _thinned(front(designs, measure), measure)
    }
    best = [exact[found] for found in _varied(order, top)]
    return best, [design for design in designs if id(design) in on_front]


def _estimated_front(candidates: Sequence[Candidate]) -> list[Candidate]:
    measures: tuple[Callable[[Candidate], float], ...] = (
        lambda found: found.unit_resources.dsp * found.spec.units,
        lambda found: ram_blocks(found.unit_resources) * found.spec.units,
        lambda found: found.words,
    )
    near = [found for found in candidates if found.cycles <= _FRONT_SLOWDOWN * candidates[0].cycles]
    return [found for measure in measures for found in _thinned(front(near, measure), measure)]


def _thinned(points: Sequence[T], measure: Callable[[T], float]) -> list[T]:
    """The first few of a front that each save a good part of what the one before needs."""
    kept = list(points[:1])
    for point in points[1:]:
        if measure(point) <= 0.7 * measure(kept[-1]):
            kept.append(point)
    return kept[:_FRONT_POINTS]


def _varied(fastest_first: Sequence[Candidate], count: int) -> list[Candidate]:
    """The best of each array; only if those are too few, other tiles, and then other knobs."""
    chosen: dict[Candidate, None] = {}
    for columns in (5, 7, None):
        firsts: dict[tuple[int, ...], Candidate] = {}
        for found in fastest_first:
            firsts.setdefault(found.key[:columns], found)
        for found in firsts.values():
            if len(chosen) < count:
                chosen[found] = None
    return [found for found in fastest_first if found in chosen]
