"""The C++'s predicted cycles against those that its simulator counts, given II=1."""

from collections.abc import Iterator
from random import Random

from parts.cycle_model import draw_problem, draw_spec
from results import Row, require

from gemmgen.sim.cases.case import random_round
from gemmgen.sim.hls import open_session
from gemmgen.sim.session import run_images
from gemmgen.timing import predict

#: No constant of the model was fitted to the designs of these seeds.
SEEDS = range(3000, 3010)
PROBLEMS_PER_DESIGN = 12
SLACK = 200


def samples(seed: int) -> Iterator[tuple[int, int]]:
    """The predicted and the counted cycles of one design's problems."""
    rng = Random(seed)
    spec = draw_spec(rng).as_output("hls")
    rounds = [random_round(spec, draw_problem(spec, rng)) for _ in range(PROBLEMS_PER_DESIGN)]
    with open_session(spec, mode="bounded", optimize=False) as session:
        outcomes = run_images(session, [one.calls for one in rounds])
    for one, units in zip(rounds, outcomes, strict=True):
        require(one.judge(units).ok, f"{spec!r}, {one.problem!r}")
        counted = max(unit.counters["total"] for unit in units.values())
        yield predict(spec, one.problem).cycles, counted


def measure() -> Iterator[Row]:
    runs = [run for seed in SEEDS for run in samples(seed)]
    misses = sorted(abs(predicted - counted) for predicted, counted in runs)
    worst = max(max(abs(predicted - counted) - SLACK, 0) / counted for predicted, counted in runs)
    yield {
        "problems": len(runs),
        "median error, cycles": misses[len(misses) // 2],
        f"worst error beyond {SLACK} cycles": f"{worst:.2%}",
    }
