"""`simulate` on both outputs, and what it reports when one of them is wrong."""

import json
from dataclasses import replace

import numpy as np
import pytest
from support.example_specs import FLOAT_LAYERS, INT8_LAYERS

import gemmgen
from gemmgen.sim import hls, rtl


def test_both_outputs_are_exact_and_the_cycles_are_accounted_for():
    run = gemmgen.simulate(INT8_LAYERS, size=(19, 21, 33), batch=2)
    assert (run.ok, run.mismatches, run.c.shape) == (True, 0, (2, 19, 33))
    assert len(run.runs[0].comparisons) == 3
    assert sum(run.counters.values()) == 2 * run.cycles
    assert run.utilization == 2 * 19 * 21 * 33 / (16 * run.cycles)
    fields = json.loads(json.dumps(run.to_dict()))
    assert (fields["cycles"], fields["predicted_cycles"]) == (run.cycles, run.predicted_cycles)
    assert "equal to the numpy reference bit for bit" in str(run)
    assert "| waiting for A |" in run._repr_markdown_()


def test_the_prediction_leaves_out_the_reads_of_steps_that_are_off():
    a = np.ones((40, 2), np.int8)
    run = gemmgen.simulate(INT8_LAYERS, a, a.T, backend="rtl", memory="ddr")
    assert run.predicted_cycles == pytest.approx(run.cycles, rel=0.05)


def test_a_workload_runs_each_shape_once_and_counts_it_often(monkeypatch):
    sizes, real = [], rtl.RtlSession.run

    def spy(session, calls, **options):
        sizes.append(calls[0]["n"])
        return real(session, calls, **options)

    monkeypatch.setattr(rtl.RtlSession, "run", spy)
    workload = [
        {"name": "up", "n": 5, "k": 9, "m": 7, "count": 10},
        {"name": "back", "n": 6, "k": 3, "m": 2, "layout": "TN", "batch": 2},
        {"name": "again", "n": 5, "k": 9, "m": 7, "count": 2},
    ]
    run = gemmgen.simulate(FLOAT_LAYERS, workload=workload, backend="rtl", memory="hostile")
    assert run.ok, run
    assert sizes == [5, 6]
    up, back, again = run.runs
    assert run.cycles == 12 * up.cycles + back.cycles
    assert (again.problem.name, run.c) == ("again", None)
    assert "back (6 x 3 x 2 TN, batch 2)" in str(run)


@pytest.mark.parametrize(
    ("failure", "text"),
    [(None, "C[0, 0], PE 0, lane 0: got 2.0000002"), ("stream b is stuck", "b is stuck")],
)
def test_a_fault_in_one_simulator_fails_the_run(monkeypatch, tmp_path, failure, text):
    real = hls.HlsSession.run

    def faulty(session, calls, **options):
        endings = real(session, calls, **options)
        if session._mode == "bounded":
            session.memory.write(calls[0]["c"], session.memory.read(calls[0]["c"], 1) ^ 1)
            endings[0] = replace(endings[0], failure=failure)
        return endings

    monkeypatch.setattr(hls.HlsSession, "run", faulty)
    out = tmp_path / "c.npy"
    out.write_text("the last result")
    run = gemmgen.simulate(FLOAT_LAYERS, np.ones((3, 2)), np.ones((2, 3)), backend="hls", out=out)
    assert (run.ok, run.mismatches, run.cycles) == (False, 9 if failure else 1, None)
    assert "FAILED in HLS C++ with bounded streams" in str(run)
    assert text in run.to_dict()["message"]
    assert out.read_text() == "the last result"
