"""The RTL takes the cycles that `check` predicts, and the benchmark cases meet their targets."""

import runpy
from functools import cache
from pathlib import Path

import pytest
import yaml
from support.outputs import slow

import gemmgen
from gemmgen.design.problem import Problem
from gemmgen.timing import timeline

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
CASES = yaml.safe_load((BENCHMARKS / "cases.yaml").read_text())
MODEL = runpy.run_path(BENCHMARKS / "model.py")


#: With one drain row and a short K, reads get between the writes in a way that the model misses.
KNOWN_MISSES = {(107, "ddr"), (109, "ddr")}


@cache
def samples(seed):
    return list(MODEL["samples"](seed, 8))


@pytest.mark.parametrize("memory", MODEL["TOLERANCE"])
@pytest.mark.parametrize("seed", [100, 101, *map(slow, range(102, 110))])
def test_random_designs_and_sizes(request, seed, memory):
    runs = [run for run in samples(seed) if run[2] == memory]
    if (seed, memory) in KNOWN_MISSES:
        request.applymarker(pytest.mark.xfail(strict=True, reason="one problem is 5.1 to 5.2% off"))
    worst = max(runs, key=lambda run: MODEL["error"](*run))
    assert MODEL["error"](*worst) <= MODEL["TOLERANCE"][memory], worst


def test_a_wait_behind_the_other_reader_in_the_middle_of_k_is_predicted():
    spec = gemmgen.Spec(dtype="float32", pes=4, lanes=2, tile_n=16, tile_m=4, bus_bytes=8)
    spec = spec.replace(a_width=1, layouts=["TN"], allow_stall=True)
    run = gemmgen.simulate(spec, size=(7, 208, 1), layout="TN", backend="rtl", memory="ddr")
    assert run.ok
    assert run.predicted_cycles == pytest.approx(run.cycles, rel=0.05)


@pytest.mark.parametrize("name", CASES)
def test_each_case_is_predicted_to_meet_its_target(name):
    case = CASES[name]
    result = gemmgen.check(gemmgen.Spec(**case["spec"]), case["size"], batch=case.get("batch"))
    assert case["limit"] <= result.predicted.cycles <= case["max_cycles"]


@pytest.mark.parametrize("name", ["attention", slow("gemv"), slow("lean"), slow("wide-128")])
def test_the_rtl_meets_the_target(name):
    case = CASES[name]
    spec = gemmgen.Spec(**case["spec"])
    run = gemmgen.simulate(spec, size=case["size"], batch=case.get("batch"), backend="rtl")
    assert run.ok
    assert run.cycles <= case["max_cycles"]
    assert abs(run.cycles - run.predicted_cycles) <= 0.002 * run.cycles


@pytest.mark.parametrize("memory", ["ideal", "ddr"])
def test_a_huge_problem_takes_as_little_arithmetic_as_a_modest_one(monkeypatch, memory):
    spec = gemmgen.Spec(dtype="int8", pes=8, lanes=4, tile_n=32, tile_m=32)
    blocks = []
    block = timeline._Timeline._block
    monkeypatch.setattr(
        timeline._Timeline, "_block", lambda *a, **k: (blocks.append(None), block(*a, **k))
    )

    def work(size):
        blocks.clear()
        cycles = timeline.cycles(spec, Problem(size, size, size), memory)
        assert cycles == pytest.approx(size**3 / spec.multipliers, rel=0.001)
        return len(blocks)

    assert max(work(4096), work(65536), work(1 << 30)) < 100
