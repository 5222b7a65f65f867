"""Given II=1 in every loop, the C++ keeps up with the RTL and takes the cycles that we predict."""

from random import Random

import pytest
from support.outputs import run_rtl, slow

from gemmgen import Spec, simulate
from gemmgen.design.keys import EPILOGUES
from gemmgen.design.problem import Problem
from gemmgen.sim import hls
from gemmgen.sim.cases.case import random_case
from gemmgen.sim.cases.draws import draw_spec, draw_trial
from gemmgen.sim.session import run_images
from gemmgen.timing import predict

DECODE = dict(pes=1, tile_n=1, tile_m=256, b_ports=4, bus_bytes=16)


def hls_cycles(spec, size):
    """Without the epilogue's steps, and then with them if there are any."""
    problem = Problem(*size, spec.layouts[0])
    cases = [random_case(spec, problem, steps=on) for on in dict.fromkeys([(), spec.epilogue])]
    with hls.open_session(spec, mode="bounded", optimize=False) as session:
        endings = run_images(session, [{0: case.call} for case in cases])
    return [units[0].counters["total"] for units in endings]


@pytest.mark.parametrize(
    ("keys", "size"),
    [
        (
            dict(pes=16, lanes=4, tile_n=64, tile_m=32, a_width=2),
            (128, 100, 64),
        ),  # feed at equality
        slow(
            dict(dtype="int32", pes=8, lanes=8, tile_n=64, tile_m=64, layouts="TT"), (130, 100, 140)
        ),
        slow(dict(pes=32, lanes=8, tile_n=256, tile_m=256, a_width=16), (512, 1024, 1)),
        slow(dict(dtype="int8", pes=8, lanes=8, tile_n=32, tile_m=64, k_width=4), (256, 32, 256)),
        slow(dict(DECODE, dtype="int8", b_dtype="int4", lanes=32, k_width=4), (1, 1024, 600)),
    ],
)
def test_the_network_takes_the_predicted_cycles(keys, size):
    spec = Spec(**keys)
    predicted = predict(spec, Problem(*size, spec.layouts[0])).cycles
    assert 0.95 * predicted <= hls_cycles(spec, size)[0] <= 1.02 * predicted + 100


@pytest.mark.slow
def test_the_network_keeps_up_with_the_simulated_rtl():
    spec, size = Spec(dtype="int8", pes=4, lanes=4, tile_n=16, tile_m=16), (70, 50, 70)
    case = random_case(spec, Problem(*size))
    [rtl] = run_rtl(spec, [case.call], optimize=False)
    cycles = rtl.counters["total"]
    assert 0.95 * cycles <= hls_cycles(spec, size)[0] <= 1.02 * cycles + 100


@pytest.mark.parametrize(
    ("tile", "start"),  # the first turn's four waits for memory and, with small tiles, its words
    [(dict(tile_n=16, tile_m=64), 4 * 64 + 3 * 64), slow(dict(tile_n=128, tile_m=128), 4 * 64)],
)
def test_the_epilogue_keeps_the_drain_rate(tile, start):
    spec = Spec(dtype="int8", out_dtype="int8", pes=4, lanes=16, epilogue=EPILOGUES, **tile)
    plain, fused = hls_cycles(spec, (512, 1, 512))
    assert 512 * 512 // 16 < plain <= fused <= plain + start


@pytest.mark.slow
def test_dequantize_keeps_the_drain_rate():
    shape = dict(pes=3, lanes=16, tile_n=18, tile_m=64)
    spec = Spec(dtype="int8", epilogue=["bias", "dequantize"], **shape)
    plain, fused = hls_cycles(spec, (512, 1, 512))
    assert 512 * 512 // 16 < plain <= fused <= plain + 3 * 64 + 3 * 64


@pytest.mark.parametrize("seed", [0, *map(slow, range(1, 9))])
def test_the_prediction_holds_over_seeded_designs(seed):
    rng = Random(seed)
    spec = draw_spec(rng).as_output("hls")
    trials = [draw_trial(spec, rng, long=index < 2) for index in range(10)]
    with hls.open_session(spec, mode="bounded", optimize=False) as session:
        rounds = run_images(session, [trial.round(spec).calls for trial in trials])
    for trial, units in zip(trials, rounds, strict=True):
        counted = max(unit.counters.get("total", 0) for unit in units.values())
        predicted = predict(spec, trial.problem, steps=trial.steps).cycles
        assert abs(predicted - counted) <= 0.05 * counted + 200, trial


def test_the_prediction_holds_where_the_array_waits_for_the_drain():
    """The drain chain holds a whole round, and 14 or 33 rows end in a short one."""
    shape = dict(pes=8, lanes=16, tile_n=24, tile_m=64, drain_rows=1, bus_bytes=8)
    spec = Spec(dtype="int8", target="hls", **shape)
    problems = [Problem(*size, batch=4) for size in ((14, 100, 121), (40, 64, 71), (33, 100, 84))]
    with hls.open_session(spec, mode="bounded", optimize=False) as session:
        rounds = run_images(session, [{0: random_case(spec, one).call} for one in problems])
    for problem, units in zip(problems, rounds, strict=True):
        assert predict(spec, problem).cycles == pytest.approx(units[0].counters["total"], rel=0.02)


def test_simulate_counts_the_longer_hazard_of_an_edge_tile():
    spec = Spec(pes=4, lanes=2, tile_n=40, tile_m=8, drain_rows=1, target="hls")
    result = simulate(spec, size=(2, 500, 2))
    assert (result.ok, result.backend, result.cycles) == (True, "hls", None)
    assert 16 * 499 < result.hls_cycles == result.to_dict()["hls_cycles"] < 16 * 499 + 300
    assert abs(result.predicted_cycles - result.hls_cycles) < 50
    assert f"{result.hls_cycles:,} cycles in the C++" in str(result)
