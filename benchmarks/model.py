"""Predicted against simulated cycles, over seeded random designs and sizes, starved ones too."""

from collections.abc import Iterator
from random import Random
from statistics import median
from typing import Any

import gemmgen
from gemmgen.design.keys import LAYOUTS
from gemmgen.design.problem import Problem
from gemmgen.sim.cases.case import random_case
from gemmgen.sim.rtl import run_rtl
from gemmgen.timing import predict

#: The share by which a prediction may be off, on top of SLACK cycles.
TOLERANCE = {"ideal": 0.02, "ddr": 0.05}
SLACK = 50


def draw_spec(rng: Random) -> gemmgen.Spec:
    while True:
        dtype = rng.choice(["int8", "int8", "int16", "int32", "float32"])
        lanes, inner_n = rng.choice([1, 2, 4, 4, 8]), rng.choice([1, 2, 3, 4, 4, 8, 16])
        spec = gemmgen.Spec(
            dtype=dtype,
            pes=rng.choice([1, 2, 3, 4, 4, 6, 8, 8, 16]),
            inner_n=inner_n,
            lanes=lanes,
            inner_m=rng.choice([1, 2, 3, 4, 4, 8, 8, 16]),
            a_width=rng.choice([None, None, 1, 2, 4]),
            a_burst=rng.choice([1, 2, 4, 4, 4, 8]),
            drain_rows=rng.choice([1, inner_n, inner_n, rng.randint(1, inner_n)]),
            drain_width=lanes * rng.choice([1, 1, 2, 4]),
            k_width=1 if dtype == "float32" else rng.choice([1, 1, 1, 2, 4]),
            bus_bytes=rng.choice([None, None, 8, 16]),
            layouts=rng.choice([["NN"], LAYOUTS]),
            epilogue=rng.choice([[], [], [], ["bias", "relu"], ["accumulate"]]),
            allow_stall=True,
        )
        if gemmgen.check(spec).ok:
            return spec


def draw_problem(spec: gemmgen.Spec, rng: Random) -> Problem:
    while True:
        n, m = (rng.randint(1, rng.choice([1, 3, 8]) * tile) for tile in (spec.tile_n, spec.tile_m))
        k = rng.randint(1, rng.choice([8, 64, 64, 300, 600]))
        problem = Problem(n, k, m, rng.choice(spec.layouts), rng.choice([1, 1, 1, 3]))
        if predict(spec, problem).cycles < 20_000:
            return problem


def samples(seed: int, problems: int) -> Iterator[tuple[gemmgen.Spec, Problem, str, int]]:
    """One design's problems under each memory, with the cycles that the RTL took."""
    rng = Random(seed)
    spec = draw_spec(rng)
    cases = [random_case(spec, draw_problem(spec, rng), seed) for _ in range(problems)]
    for memory in TOLERANCE:
        outcomes = run_rtl(spec, [case.call for case in cases], memory=memory, optimize=False)
        for case, outcome in zip(cases, outcomes, strict=True):
            case.verify(outcome)
            yield spec, case.problem, memory, outcome.counters["total"]


def error(spec: gemmgen.Spec, problem: Problem, memory: str, cycles: int) -> float:
    """How far off the prediction is beyond the slack, as a share of the real cycles."""
    return max(abs(predict(spec, problem, memory).cycles - cycles) - SLACK, 0) / cycles


def measure() -> list[dict[str, Any]]:
    runs = [sample for seed in range(1000, 1020) for sample in samples(seed, 25)]
    rows = []
    for memory, tolerance in TOLERANCE.items():
        mine = [run for run in runs if run[2] == memory]
        errors = [error(*run) for run in mine]
        plain = [abs(predict(*run[:3]).cycles / run[3] - 1) for run in mine]
        figures = {
            "median error": (100 * median(plain), None, "%"),
            f"worst error beyond {SLACK} cycles": (100 * max(errors), 100 * tolerance, "%"),
            "within the limit": (sum(e <= tolerance for e in errors), len(mine), "problems"),
        }
        rows += [
            {"name": f"{memory}: {name}", "ours": ours, "limit": limit, "peer": None, "unit": unit}
            for name, (ours, limit, unit) in figures.items()
        ]
    return rows
