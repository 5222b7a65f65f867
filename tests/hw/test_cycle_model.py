"""The RTL takes the cycles that `check` predicts, and the benchmark cases meet their targets."""

from functools import cache

import pytest
from parts import cycle_model
from parts.cycles import CASES
from support.outputs import slow

import gemmgen
from gemmgen import Problem
from gemmgen.timing import predict


def assert_predicted(spec, problem, memory, cycles):
    predicted = predict(spec, problem, memory).cycles
    assert cycle_model.error(predicted, cycles) <= cycle_model.TOLERANCE[memory], (spec, problem)


@cache
def samples(seed):
    return list(cycle_model.samples(seed, 6))


@pytest.mark.parametrize("memory", cycle_model.TOLERANCE)
@pytest.mark.parametrize("seed", [100, *map(slow, range(101, 108))])
def test_random_designs_and_sizes(seed, memory):
    for spec, problem, under, cycles in samples(seed):
        if under == memory:
            assert_predicted(spec, problem, memory, cycles)


@pytest.mark.parametrize("memory", cycle_model.TOLERANCE)
def test_words_of_one_element_read_one_at_a_time(memory):
    spec = gemmgen.Spec(dtype="int32", pes=1, lanes=1, tile_n=1, tile_m=1, bus_bytes=4, a_burst=1)
    spec = spec.replace(epilogue=["bias"], device="kv260")
    problems = [Problem(2, 500, 3), Problem(1, 1, 1, batch=300), Problem(2, 2, 3, batch=40)]
    counted = cycle_model.simulated(spec, problems, memory)
    for problem, cycles in zip(problems, counted, strict=True):
        assert_predicted(spec, problem, memory, cycles)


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
