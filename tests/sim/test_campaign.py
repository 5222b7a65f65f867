"""The campaign: what it draws, how it reports a fault, and a slice of the real thing."""

import shutil
import sys
from random import Random

import pytest
from support.images import BYTES

import gemmgen
from gemmgen import Problem
from gemmgen.base import process
from gemmgen.design.keys import KEYS
from gemmgen.sim import campaign
from gemmgen.sim.cases.draws import Trial, draw_spec, draw_trial
from gemmgen.sim.cases.image_draws import draw_image_spec
from gemmgen.sim.device.random_program import run_random_program
from gemmgen.sim.stream.trial import draw_block
from gemmgen_runtime.formats import ACCUMULATOR_FORMATS, ALL_FORMATS
from gemmgen_runtime.interface import STEPS
from gemmgen_runtime.operators import OPERATORS
from gemmgen_runtime.windows import Axis, Windows


@pytest.fixture(scope="module")
def specs():
    return [draw_spec(Random(seed)) for seed in range(150)]


def test_the_designs_vary_in_every_key(specs):
    drawn = [*specs, draw_block(Random(0)), *(draw_image_spec(Random(seed)) for seed in range(9))]
    assert [key for key in KEYS if len({getattr(spec, key) for spec in drawn}) < 2] == []
    inputs = {dtype for spec in specs for dtype in (spec.dtype, spec.b_dtype)}
    fixed = {name for name in inputs if ALL_FORMATS[name].fixed}
    assert len(fixed) > 5 and inputs - fixed == set(ALL_FORMATS) - set(ACCUMULATOR_FORMATS)
    assert {spec.acc_dtype for spec in specs} > set(ACCUMULATOR_FORMATS)
    assert {spec.reduce_op for spec in specs} == set(OPERATORS)
    assert {step for spec in drawn for step in spec.epilogue} == set(STEPS)
    assert {spec.a_burst for spec in specs} >= {1, 256}
    assert any(spec.per_word(spec.a) == 1 for spec in specs)
    assert any(spec.step_cycles < spec.feed_cycles for spec in specs)


def test_the_sizes_cluster_at_edges(specs):
    rng = Random(0)
    drawn = [(spec, draw_trial(spec, rng, long=True).problem) for spec in specs * 10]
    assert {p.n - spec.tile_n for spec, p in drawn} >= {-1, 0, 1}
    assert {p.k - spec.per_word(spec.a) for spec, p in drawn} >= {-1, 0, 1}
    assert {p.m - 4096 * 8 // spec.out.bits for spec, p in drawn} >= {-1, 0, 1}
    assert all(any(getattr(p, name) == 0 for _, p in drawn) for name in ("n", "k", "m", "batch"))
    assert any(p.k > 10_000 for _, p in drawn) and any(p.batch > 200 for _, p in drawn)


def test_short_problems_still_cross_tiles_both_ways(specs):
    rng = Random(0)
    drawn = [(spec, draw_trial(spec, rng).problem) for spec in specs * 10]
    crossing = [p for spec, p in drawn if p.n > spec.tile_n and p.m > spec.tile_m and p.k > 1]
    assert len(crossing) > len(drawn) / 10


def test_a_failure_shrinks_to_its_cause():
    def runner(trials):
        return ["wrong" * (t.problem.k >= 5 and "bias" in t.steps) for t in trials]

    start = Trial(Problem(40, 77, 9, batch=3), 1, True, True, "b", ("scale", "bias"))
    assert campaign.shrink(runner, start) == (Trial(Problem(1, 5, 1), 1, steps=("bias",)), "wrong")


def test_a_failure_on_an_image_shrinks_to_its_cause():
    def runner(trials):
        return ["wrong" * (t.problem.windows.x.pad > 0) for t in trials]

    windows = Windows("max_pool", Axis(9, 4, 3, 2), Axis(9, 5, 3, 2, pad=1), 12)
    trial, _ = campaign.shrink(runner, Trial(Problem(20, 9, 12, batch=2, windows=windows), 1))
    least = Windows("max_pool", Axis(0, 1), Axis(0, 1, pad=1), 1)
    assert trial.problem == Problem(1, 1, 1, windows=least)


def test_a_failure_prints_how_to_repeat_it(monkeypatch, capsys):
    def run_trials(spec, output, memory_seed, trials, optimize):
        return ["planted" * (trial.problem.m > 1) for trial in trials]

    monkeypatch.setattr(campaign, "run_trials", run_trials)
    assert campaign.main(["--designs=2", "--problems=9", "--start=7", "--output=hls"]) == 1
    printed = capsys.readouterr().out
    assert "--seed 0 --start 8 --designs 1 --problems 5 --output hls" in printed
    assert "smallest: run_trials(spec, 'hls'" in printed
    assert printed.endswith("2 kernels with 10 problems, 0 stream blocks: designs 7, 8 failed\n")


def test_a_crash_fails_its_design_and_the_others_still_run(monkeypatch, capsys):
    monkeypatch.setattr(campaign, "run_block", lambda *_, **__: {}["planted"])
    monkeypatch.setattr(campaign, "run_trials", lambda *_, **__: [""])
    assert campaign.main(["--designs=2", "--problems=2", "--start=6", "--output=hls"]) == 1
    printed = capsys.readouterr().out
    assert "KeyError: 'planted'" in printed
    assert printed.endswith("1 kernels with 1 problems, 1 stream blocks: designs 6 failed\n")


@pytest.mark.parametrize(
    "options",
    [
        ["--designs=1", "--problems=12"],
        pytest.param(["--start=1", "--designs=4", "--jobs=2"], marks=pytest.mark.slow),
    ],
)
def test_a_slice(options, capsys):
    assert campaign.main(options) == 0, capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("clang++"), reason="there is no clang++")
def test_clang_builds_both_simulators():
    command = [sys.executable, "-m", "gemmgen.sim.campaign", "--start=7", "--designs=1"]
    assert process.run(command, env={"CXX": "clang++"}).output.rstrip().endswith("all exact")


@pytest.mark.parametrize("seed", range(4))
def test_a_random_program_of_products_may_have_residuals(seed):
    with gemmgen.accelerator(BYTES.replace(allow_wrap=True)) as device:
        assert run_random_program(BYTES, device, seed) == ""
