"""The RTL takes the cycles that `check` predicts, and the benchmark cases meet their targets."""

import runpy
from pathlib import Path

import pytest
import yaml
from support.outputs import slow

import gemmgen
from gemmgen.model import timeline
from gemmgen.work import Problem

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
CASES = yaml.safe_load((BENCHMARKS / "cases.yaml").read_text())
MODEL = runpy.run_path(BENCHMARKS / "model.py")


@pytest.mark.parametrize("seed", [100, 101, *map(slow, range(102, 110))])
def test_random_designs_and_sizes(seed):
    for spec, problem, memory, cycles in MODEL["samples"](seed, 8):
        error = MODEL["error"](spec, problem, memory, cycles)
        assert error <= MODEL["TOLERANCE"][memory], (spec, problem, memory, cycles)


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
