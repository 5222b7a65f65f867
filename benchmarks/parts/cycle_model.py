"""Predicted against simulated cycles, over seeded random designs and sizes, extreme ones too."""

from collections.abc import Iterator
from random import Random
from typing import Any

from results import Row, require

import gemmgen
from gemmgen.design.keys import LAYOUTS
from gemmgen.design.problem import Problem
from gemmgen.sim.cases.case import random_round
from gemmgen.sim.rtl import open_session
from gemmgen.sim.session import run_images
from gemmgen.timing import predict
from gemmgen.timing.bounds import bounds

#: The share by which a prediction may be off, on top of SLACK cycles.
TOLERANCE = {"ideal": 0.02, "ddr": 0.05, "device": 0.05}
SLACK = 50
#: No constant of the model was fitted to the designs of these seeds.
SEEDS = range(2000, 2012)
PROBLEMS_PER_DESIGN = 25

EPILOGUES = [[], [], [], ["bias", "relu"], ["accumulate"], ["scale", "accumulate", "bias"]]
INTEGER_EPILOGUES = [["bias", "requantize"], ["bias", "dequantize"]]


def _draw_array(rng: Random) -> dict[str, Any]:
    if rng.random() < 0.3:  # a few multipliers on words of one or a few elements
        sizes = {key: rng.choice([1, 1, 2, 4]) for key in ("pes", "inner_n", "lanes", "inner_m")}
        return sizes | {"bus_bytes": 4, "a_burst": rng.choice([1, 1, 2, 4])}
    lanes, inner_n = rng.choice([1, 2, 4, 4, 8]), rng.choice([1, 2, 3, 4, 4, 8, 16])
    return {
        "pes": rng.choice([1, 2, 3, 4, 4, 6, 8, 8, 16]),
        "inner_n": inner_n,
        "lanes": lanes,
        "inner_m": rng.choice([1, 2, 3, 4, 4, 8, 8, 16]),
        "a_width": rng.choice([None, None, 1, 2, 4]),
        "a_burst": rng.choice([1, 1, 2, 3, 4, 4, 8, 64, 256]),
        "drain_rows": rng.choice([1, inner_n, inner_n, rng.randint(1, inner_n)]),
        "drain_width": lanes * rng.choice([1, 1, 2, 4]),
        "bus_bytes": rng.choice([4, 8, 16, 16, 32, 64]),
    }


def draw_spec(rng: Random) -> gemmgen.Spec:
    while True:
        dtype = rng.choice(["int8", "int8", "int16", "int32", "int32", "float32", "q8_0"])
        is_integer = dtype.startswith("int")
        spec = gemmgen.Spec(
            **_draw_array(rng),
            dtype=dtype,
            k_width=rng.choice([1, 1, 1, 2, 4]) if is_integer else None,
            layouts=rng.choice([["NN"], LAYOUTS, LAYOUTS]),
            epilogue=rng.choice(EPILOGUES + INTEGER_EPILOGUES if is_integer else EPILOGUES),
            b_ports=rng.choice([1, 1, 1, 1, 2, 4]),
            units=rng.choice([1, 1, 1, 1, 2, 3]),
            device=rng.choice(["kv260", "u250", "u55c"]),
            allow_stall=True,
            allow_overfit=True,
        )
        if spec.all_multipliers <= 256 and gemmgen.check(spec).ok:
            return spec


def draw_problem(spec: gemmgen.Spec, rng: Random) -> Problem:
    longest = rng.choice([5_000, 5_000, 5_000, 20_000, 20_000, 100_000])
    while True:
        n, m = (rng.randint(1, rng.choice([1, 3, 8]) * tile) for tile in (spec.tile_n, spec.tile_m))
        k = rng.randint(1, rng.choice([8, 64, 64, 300, 600, 3000]))
        batch = rng.choice([1, 1, 1, 3])
        if rng.random() < 0.25:  # a batch of tiny products
            n, k, m = (rng.randint(1, rng.choice([2, 4, 12])) for _ in range(3))
            batch = rng.randint(2, rng.choice([20, 100, 600]))
        problem = Problem(n, k, m, rng.choice(spec.layouts), batch)
        if bounds(spec, problem, "ddr").cycles < longest:
            return problem


def simulated(spec: gemmgen.Spec, problems: list[Problem], memory: str) -> list[int]:
    """The cycles until the last unit is done. Every result is also held to numpy's."""
    rounds = [random_round(spec, problem) for problem in problems]
    with open_session(spec, memory=memory, optimize=False) as session:
        outcomes = run_images(session, [one.calls for one in rounds])
    for one, units in zip(rounds, outcomes, strict=True):
        verdict = one.judge(units)
        require(verdict.ok, f"{spec!r}, {one.problem!r}:\n{verdict.message}")
    return [max(unit.counters["total"] for unit in units.values()) for units in outcomes]


def samples(seed: int, count: int) -> Iterator[tuple[gemmgen.Spec, Problem, str, int]]:
    """One design's problems under each memory, with the cycles that the RTL took."""
    rng = Random(seed)
    spec = draw_spec(rng)
    problems = [draw_problem(spec, rng) for _ in range(count)]
    for memory in TOLERANCE:
        for problem, cycles in zip(problems, simulated(spec, problems, memory), strict=True):
            yield spec, problem, memory, cycles


def error(predicted: float, cycles: int) -> float:
    """How far off a prediction is beyond the slack, as a share of the real cycles."""
    return max(abs(predicted - cycles) - SLACK, 0) / cycles


def measure() -> Iterator[Row]:
    runs = [run for seed in SEEDS for run in samples(seed, PROBLEMS_PER_DESIGN)]
    for memory, tolerance in TOLERANCE.items():
        mine = [run for run in runs if run[2] == memory]
        errors = [error(predict(*run[:3]).cycles, run[3]) for run in mine]
        rough = [error(bounds(*run[:3]).cycles, run[3]) for run in mine]
        yield {
            "memory": f"`{memory}`",
            "worst error": f"{max(errors):.2%}",
            "closed forms, worst": f"{max(rough):.0%}",
            "closed forms, mostly": (
                f"{sum(one <= tolerance for one in rough) / len(mine):.0%} within {tolerance:.0%}"
            ),
        }
