"""From the coarse search's estimates to the exact ranking and the Pareto front."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from gemmgen.base.progress import Progress
from gemmgen.design.problem import Problem
from gemmgen.resources import estimate
from gemmgen.rules.capacity import capacity
from gemmgen.rules.finding import Subject
from gemmgen.search.coarse import Candidate
from gemmgen.search.estimates import MOST_CALLS
from gemmgen.search.result import MEASURES, Design, front, ram_blocks
from gemmgen.timing import predict_work

T = TypeVar("T")

# Following bursts is slow, so its effort is counted, in the timeline's events.
#: Every listed design is predicted in full if that takes no more than this.
_EVENTS_FOR_ALL = 800_000
#: Otherwise only the first few are, and the rest get a quick prediction and are marked rough.
#: What is left of this goes to designs that are not listed, in case one of them is faster.
_EVENTS = 150_000
_EVENTS_IN_A_WHOLE_SPACE = 300_000
#: What a prediction costs besides its events, for each call.
_CALL_EVENTS = 300
#: Where some calls stood in for the work, the fastest designs are timed again on all of it. This
#: limits those designs times the calls.
_RETIMED_CALLS = 4000
#: The winner is the best design of one of this number of arrays, whatever `top` is; or it is one of
#: this number of the fastest designs.
_CONTENDERS, _FINALISTS = 8, 20
#: With more calls than this, predicting is slow: it gets a progress bar, and a shorter front.
_LONG_WORKLOAD = 100
#: A design whose estimate is this far above the best prediction so far will not beat it.
_ESTIMATE_MARGIN = 1.06
#: A design wins if it is within this share of the fastest, and needs at most this share of its
#: resources. That share also makes a step of the Pareto front.
_TIE, _SAVING = 0.001, 0.7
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
    predictor = _Predictor(work, memory, choose_banks)
    effort = _EVENTS_IN_A_WHOLE_SPACE if whole else _EVENTS
    exact = predictor.designs
    if len(work) > MOST_CALLS:
        count = min(_RETIMED_CALLS // len(work), _FINALISTS)
        candidates = [*sorted(candidates[:count], key=predictor.closed_form), *candidates[count:]]

    def score(found: Candidate) -> float:
        return exact[found].cycles + found.besides

    points = _FRONT_POINTS // 2 if len(work) > _LONG_WORKLOAD else _FRONT_POINTS
    listed = dict.fromkeys(
        [*_varied(candidates, _CONTENDERS), *_estimated_front(candidates, points)]
    )
    for done, found in enumerate(listed, 1):
        predictor.add(found, detail=predictor.events < effort or predictor.affords(len(listed)))
        if progress and len(work) > _LONG_WORKLOAD:
            progress("predicting the best designs", done, len(listed))
    for found in candidates if whole else candidates[:_FINALISTS]:
        # The estimates may all be too high, so one that is close to the lowest gets its chance.
        fastest = max(min(map(score, exact), default=float("inf")), candidates[0].cycles)
        if predictor.events >= effort or found.cycles > _ESTIMATE_MARGIN * fastest + 100:
            break
        predictor.add(found, detail=True)
    if not exact:
        return [], []

    # The winner's time must be the one that `check` predicts.
    for _ in range(2):
        predictor.add(min(exact, key=lambda found: (score(found), found.cost)), detail=True)
    winner = min(predictor.detailed, key=lambda found: (score(found), found.cost, found.key))
    as_fast = [found for found in exact if score(found) <= (1 + _TIE) * score(winner)]
    if (cheapest := min(as_fast, key=lambda found: found.cost)).cost <= _SAVING * winner.cost:
        winner = cheapest
        predictor.add(winner, detail=True)
    for found in _varied([found for found in candidates if found.cycles >= winner.cycles], top):
        predictor.add(found, detail=predictor.affords(len(exact) + 1))
    # What beats the winner only by a hair, or at a cost `besides` its cycles, is left out.
    order = sorted(
        (found for found in exact if exact[found].cycles >= exact[winner].cycles),
        key=lambda found: (exact[found].cycles, found is not winner, found.cost, found.key),
    )
    designs = [exact[found] for found in order]
    on_front = {
        id(design)
        for measure in MEASURES.values()
        for design in _thinned(front(designs, measure), measure)
    }
    best = [exact[found] for found in _varied(order, top)]
    return best, [design for design in designs if id(design) in on_front]


def predict_design(found: Candidate, work: Sequence[Problem], memory: str) -> Design | None:
    """The design as `check` predicts it. None if no banks hold the work."""
    predictor = _Predictor(work, memory, choose_banks=True)
    predictor.add(found, detail=True)
    return predictor.designs.get(found)


class _Predictor:
    """Predicts designs as `check` does or more quickly, and counts the effort."""

    def __init__(self, work: Sequence[Problem], memory: str, choose_banks: bool) -> None:
        self.events = 0
        self.designs: dict[Candidate, Design] = {}
        self.detailed: list[Candidate] = []
        self._work, self._memory, self._choose_banks = tuple(work), memory, choose_banks
        self._tried: set[Candidate] = set()

    def affords(self, count: int) -> bool:
        """Whether `count` designs can be predicted in full, going by those so far."""
        return self.events * count <= _EVENTS_FOR_ALL * max(len(self.detailed), 1)

    def closed_form(self, found: Candidate) -> float:
        return Subject(found.spec, self._work, self._memory).cycles + found.besides

    def add(self, found: Candidate, detail: bool) -> None:
        """Gives it banks that hold the work, and leaves it out if there are none."""
        is_rough = found in self.designs and found not in self.detailed
        if found in self._tried and not (is_rough and detail):
            return
        self._tried.add(found)
        self.events += _CALL_EVENTS * len(self._work)
        subject = Subject(found.spec, self._work, self._memory)
        room = capacity(subject)
        ways = (way.changes for way in room.proposals if "banks" in way.changes)
        if self._choose_banks and (banks := next(ways, None)):
            subject = subject.with_design(found.spec.replace(**banks))
        elif room.severity == "error":
            return
        spec = subject.spec
        detail = detail or not self.designs
        predicted = predict_work(spec, self._work, self._memory, detail=detail)
        self.events += predicted.events
        if detail or not predicted.rough:
            self.detailed.append(found)
        self.designs[found] = Design(spec, predicted, estimate(spec, spec.main_output))


def _estimated_front(candidates: Sequence[Candidate], points: int) -> list[Candidate]:
    measures: tuple[Callable[[Candidate], float], ...] = (
        lambda found: found.unit_resources.dsp * found.spec.units,
        lambda found: found.unit_resources.lut * found.spec.units,
        lambda found: ram_blocks(found.unit_resources) * found.spec.units,
        lambda found: found.words,
    )
    near = [found for found in candidates if found.cycles <= _FRONT_SLOWDOWN * candidates[0].cycles]
    fronts = [_thinned(front(near, measure), measure)[:points] for measure in measures]
    return [found for of_measure in fronts for found in of_measure]


def _thinned(points: Sequence[T], measure: Callable[[T], float]) -> list[T]:
    """The first few of a front that each save a good part of what the one before needs."""
    kept = list(points[:1])
    for point in points[1:]:
        if measure(point) <= _SAVING * measure(kept[-1]):
            kept.append(point)
    return kept[:_FRONT_POINTS]


def _varied(fastest_first: Sequence[Candidate], count: int) -> list[Candidate]:
    """The best of each array; only if those are too few, other tiles, and then other knobs."""
    chosen: dict[Candidate, None] = {}
    for columns in (6, 8, None):
        firsts: dict[tuple[int, ...], Candidate] = {}
        for found in fastest_first:
            firsts.setdefault(found.key[:columns], found)
        for found in firsts.values():
            if len(chosen) < count:
                chosen[found] = None
    return [found for found in fastest_first if found in chosen]
