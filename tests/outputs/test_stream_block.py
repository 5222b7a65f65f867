"""Stream blocks in both outputs, against numpy."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gemmgen
from gemmgen.base import toolchain
from gemmgen.sim.stream import simulators
from gemmgen.sim.stream.exercise import exercise, first_fault, with_answers
from gemmgen.sim.stream.trial import run_block

both_outputs = pytest.mark.parametrize("output", ["hls", "rtl"])

#: Neither K nor M fills a step, a word of lanes or a bus word.
LAYER = gemmgen.Spec(
    **{"ports": "stream", "weights": (21, 19), "dtype": "int8", "out_dtype": "int8"},
    **{"pes": 4, "lanes": 4, "k_width": 2, "bus_bytes": 8},
    epilogue=["bias", "requantize", "relu"],
)
OTHERS = {
    "floats": {"weights": (5, 7), "pes": 2, "lanes": 2, "bus_bytes": 8, "epilogue": ["scale"]},
    "wide": {"weights": (9, 40), "dtype": "int4", "pes": 12, "lanes": 16, "bus_bytes": 4},
}
WHOLE = gemmgen.Spec(ports="stream", weights=(16, 16), dtype="int8", pes=4, lanes=8)


@both_outputs
def test_whole_partial_and_faulty_frames_under_stalls(output):
    assert run_block(LAYER, output, seed=1) == ""


@pytest.mark.slow
@both_outputs
@pytest.mark.parametrize("name", OTHERS)
def test_other_types_and_shapes(name, output):
    spec = gemmgen.Spec(ports="stream", **OTHERS[name])
    assert run_block(spec, output, seed=1, builds_in=name == "floats") == ""


def test_only_faulty_frames_are_flagged_and_a_lost_flag_is_noticed():
    frames = exercise(LAYER, np.random.default_rng(0))
    answered = with_answers(LAYER, frames)
    flags = "".join(f"{frame.faulty:d}" for frame in answered if frame.port == "c")
    assert flags == "0000" + "10" * 3 + "1110"
    played = simulators.play_hls(
        simulators.build_hls(LAYER, optimize=False), LAYER, frames, bounded=False
    )
    assert first_fault(LAYER, played.frames, answered) == ""
    unflagged = [type(frame)("c", frame.words) for frame in played.frames]
    assert first_fault(LAYER, unflagged, answered).startswith("frame 4: TUSER is 0")


@pytest.mark.slow
def test_a_long_stream_keeps_the_multipliers_busy_and_one_row_is_quick():
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-128, 128, (rows, 16), dtype=np.int8) for rows in (1001, 16))
    long = gemmgen.simulate(WHOLE, a, b)
    assert long.ok and np.array_equal(long.c, a.astype(int) @ b)
    assert (long.cycles, long.hls_cycles) == (long.predicted_cycles, long.predicted_hls_cycles)
    assert max(long.cycles, long.hls_cycles) <= 1001 * 16 * 16 / 32 / 0.98
    one = gemmgen.simulate(WHOLE, a[0], b)
    assert one.ok and one.c.shape == (16,)
    assert one.cycles == gemmgen.check(WHOLE).latency_cycles <= 16 * 16 // 8 + 64
    stalled = gemmgen.simulate(WHOLE, size=(9, 16, 16), batch=3, memory="hostile", backend="rtl")
    assert stalled.ok and stalled.cycles > stalled.predicted_cycles


@pytest.mark.slow
def test_the_prediction_counts_the_waits_for_a_short_drain_queue():
    spec = WHOLE.replace(weights=(12, 16), pes=2, lanes=2, inner_n=4, drain_rows=1)
    for rows in (8, 161):
        run = gemmgen.simulate(spec, size=(rows, 12, 16), backend="rtl")
        assert run.ok and run.cycles == run.predicted_cycles


def test_fixed_point_values_are_given_and_returned_as_floats():
    types = {"dtype": "ap_fixed<8,3>", "b_dtype": "ap_fixed<4,1>", "out_dtype": "ap_fixed<12,6>"}
    spec = gemmgen.Spec(ports="stream", weights=(2, 3), pes=1, lanes=2, epilogue="bias", **types)
    a, b = np.array([[1.5, -2.25]]), np.array([[0.5, -1, 0], [0.25, 0.75, -0.5]])
    run = gemmgen.simulate(spec, a, b, bias=0.125, backend="hls")
    assert run.ok and np.array_equal(run.c, a @ b + 0.125)


def make(folder, *targets):
    folders = (Path(sys.executable).parent, toolchain.verilator().path.parent, os.environ["PATH"])
    env = os.environ | {"PATH": os.pathsep.join(map(str, folders))}
    command = ["make", "-s", "-C", folder, *targets]
    done = subprocess.run(command, capture_output=True, text=True, env=env)
    assert done.returncode == 0 and "warning:" not in done.stderr, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
@pytest.mark.parametrize("builds_in", [False, True])
def test_the_projects_own_tests(builds_in, tmp_path):
    rng = np.random.default_rng(0)
    values = {"b": rng.integers(-128, 128, (21, 19)), "bias": rng.integers(-999, 999, 19)}
    values |= {"multiplier": 3, "shift": 10, "c_zero": -5}
    gemmgen.generate(LAYER.replace(name="layer"), tmp_path, **values if builds_in else {})
    assert ("s_axis_b" in (tmp_path / "rtl/layer.sv").read_text()) != builds_in
    assert (
        make(tmp_path / "hls", "CXXFLAGS=-O0", "AMD_HEADERS=", "test", "bounded").count("PASS") == 2
    )
    if os.environ.get("AMD_HEADERS"):  # a folder of AMD's own, which the Makefile then takes
        assert "PASS" in make(tmp_path / "hls", "test")
    make(tmp_path / "rtl", "lint")
    if not builds_in:
        assert "PASS=2 FAIL=0" in make(tmp_path / "rtl", "test")
