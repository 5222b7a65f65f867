"""The feed rule is exact in the RTL, and the counters say where the cycles went."""

import pytest
from support.outputs import verify

from gemmgen import Spec
from gemmgen.design import datapath
from gemmgen.design.problem import Problem
from gemmgen.sim.cases.case import random_case

AT_EQUALITY = Spec(dtype="int8", pes=8, tile_n=16, lanes=4, tile_m=16, a_width=2)
LONG = Problem(32, 512, 32)


def counters(spec, *problems, memory="ideal"):
    cases = [random_case(spec, problem) for problem in problems]
    return [outcome.counters for outcome in verify("rtl", spec, cases, memory=memory)]


def test_at_equality_the_array_never_waits():
    assert AT_EQUALITY.step_cycles == AT_EQUALITY.feed_cycles
    (spent,) = counters(AT_EQUALITY, LONG)
    assert spent["compute"] == LONG.macs // AT_EQUALITY.multipliers
    assert spent["total"] == spent["compute"] + spent["fill"] + spent["tail"]


def test_half_the_width_takes_twice_as_long():
    (fed,) = counters(AT_EQUALITY, LONG)
    (starved,) = counters(AT_EQUALITY.replace(a_width=1, allow_stall=True), LONG)
    assert starved["total"] / fed["total"] == pytest.approx(2, rel=0.02)
    assert starved["wait_a"] == starved["compute"] - AT_EQUALITY.inner_m


def test_short_steps_are_padded_to_the_hazard_distance():
    (spent,) = counters(AT_EQUALITY, Problem(1, 101, 1))
    assert spent["hazard"] == 100 * (datapath.hazard_cycles(AT_EQUALITY) - 1)


def test_a_short_sum_waits_for_the_drain():
    (spent,) = counters(AT_EQUALITY, Problem(160, 1, 16))
    assert spent["wait_drain"] > spent["compute"]


@pytest.mark.parametrize("memory", ["ideal", "ddr", "hostile"])
def test_any_memory_leaves_the_computing_cycles_alone(memory):
    """The bench itself fails a run whose counters do not add up to the total."""
    problems = [Problem(32, 70, 16), Problem(5, 0, 5), Problem(0, 1, 1)]
    computing = [spent["compute"] for spent in counters(AT_EQUALITY, *problems, memory=memory)]
    assert computing == [problem.macs // AT_EQUALITY.multipliers for problem in problems]
