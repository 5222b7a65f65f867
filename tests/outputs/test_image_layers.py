"""The driver's calls on images, and `simulate` of such layers, in both outputs."""

from random import Random

import numpy as np
import pytest
from support.image_calls import calls_of, check_random_call
from support.images import BYTES, FLOATS, WIDE
from support.outputs import both_outputs

import gemmgen
from gemmgen.sim import hls, rtl
from gemmgen.sim.device.random_image_program import run_random_image_program
from gemmgen.sim.device.runtime import SessionRuntime
from gemmgen_runtime.driver.accelerator import Accelerator

IMAGE = {"height": 6, "width": 5, "filter_height": 3, "filter_width": 3, "padding": 1}
LAYERS = [
    {**IMAGE, "channels": 11, "filters": 20, "stride": 2, "batch": 2, "residual": True},
    {**IMAGE, "channels": 24, "filters": 48, "groups": 6},
    {**IMAGE, "channels": 40, "filters": 40, "groups": 40, "table": True},
    {"n": 3, "k": 20, "m": 10},
    {**IMAGE, "channels": 40, "pool": "max", "stride": 2},
]


@pytest.mark.slow
@both_outputs
@pytest.mark.parametrize("spec", [BYTES, WIDE, FLOATS], ids=["bytes", "wide", "floats"])
def test_random_calls_and_programs(spec, output):
    if output == "hls":
        runtime = SessionRuntime(spec, hls.open_session(spec, mode="bounded", optimize=False))
    else:
        runtime = SessionRuntime(spec, rtl.open_session(spec, memory="hostile", optimize=False))
    rng = Random(output)
    with Accelerator(spec.replace(allow_wrap=True).design, runtime) as device:
        for kind in 2 * calls_of(spec):
            check_random_call(spec, device, rng, kind)
        for seed in range(2):
            assert run_random_image_program(spec, device, seed) == ""


@pytest.mark.slow
def test_simulate_runs_a_workloads_layers():
    result = gemmgen.simulate(BYTES, workload=LAYERS)
    assert result.ok, result
    for run in result.runs:
        assert len(run.comparisons) == 3
        assert run.cycles == pytest.approx(run.predicted_cycles, rel=0.02, abs=50), run.label


def test_the_c_of_a_layer_has_a_row_for_each_pixel():
    result = gemmgen.simulate(FLOATS, workload=LAYERS[1:2], backend="numpy", bias=np.ones(48))
    assert result.c.shape == (30, 48) and 0 < result.max_error < 1e-3
