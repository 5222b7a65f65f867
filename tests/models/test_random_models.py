"""Random graphs on each kind of design, against onnxruntime with its optimiser off.

Each runs several times on one plan, with new values and, where it takes them, new shapes.

GEMMGEN_MODEL_SEEDS=5000 tries that many graphs.
"""

import os
from contextlib import ExitStack, suppress

import numpy as np
import pytest
from support.images import BYTES
from support.models import design, expected
from support.outputs import slow
from support.random_models import RandomModel

import gemmgen
from gemmgen_runtime.models import Runner

SEEDS = int(os.environ.get("GEMMGEN_MODEL_SEEDS", 60))
STATIC = {"epilogue": "bias,requantize,relu"}
DYNAMIC = {"out_dtype": "float32", "epilogue": "bias,dequantize,relu"}
#: Each with the relative error that its own rounding may cause.
DESIGNS = [
    (design(programs=True), 0),
    (design(epilogue="scale,accumulate,bias,relu", layouts="TT", bus_bytes=16), 0),
    (design(dtype="float16", out_dtype="float16", epilogue="bias,relu"), 0.03),
    (design(dtype="int8"), 0),
    (design(dtype="uint8", epilogue="bias,relu"), 0),
    (design(dtype="int16", epilogue="bias"), 0),
    (design(dtype="int8", b_dtype="int4", acc_dtype="int16"), 0),
    (design(dtype="int8", out_dtype="int8", programs=True, **STATIC), 0),
    (design(dtype="uint8", out_dtype="uint8", units=2, b_ports=2, layouts="TN", **STATIC), 0),
    (design(dtype="int8", out_dtype="int16", epilogue="requantize"), 0),
    (design(dtype="uint8", b_dtype="int8", programs=True, **DYNAMIC), 0),
    (design(dtype="uint8", **DYNAMIC), 0),
    (design(epilogue="accumulate,relu", convolution=True, programs=True, bus_bytes=8), 0),
    (design(dtype="uint8", convolution=True, window_lanes=4, **DYNAMIC), 0),
    (design(dtype="int8", convolution=True, epilogue="bias"), 0),
    (BYTES, 0),
    (design(dtype="float8_e4m3fn", epilogue="scale,bias"), 0),
    (design(dtype="nbits8", b_dtype="nbits4", k_width=16, epilogue="bias"), 0.1),
]
#: What one value that is rounded to the next quantised step may do to a small tensor.
ONE_STEP = 0.03


@pytest.fixture(scope="module")
def devices():
    with ExitStack() as stack:
        yield [stack.enter_context(gemmgen.accelerator(spec)) for spec, _ in DESIGNS]


@pytest.mark.parametrize("seed", [seed if seed < 20 else slow(seed) for seed in range(SEEDS)])
def test_every_design_gives_onnxruntimes_outputs(devices, seed):
    model = RandomModel(seed)
    proto, sequence = model.later_inputs()
    cases = [(model.feeds, expected(proto, model.feeds))]
    for feeds in sequence[1:]:
        with suppress(Exception):  # its weights do not suit that shape
            cases.append((feeds, expected(proto, feeds)))
    for (spec, rounding), device in zip(DESIGNS, devices, strict=True):
        runner = Runner(proto, device)
        # Outputs are looked at only after the last run, which must not have overwritten them.
        runs = [runner.run(feeds, compare=False) for feeds, _ in cases]
        for run, (_, wanted) in zip(runs, cases, strict=True):
            for ours, theirs in zip(run.outputs.values(), wanted, strict=True):
                assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
                allowed = (1e-4 + rounding + ONE_STEP * model.rounds) * np.linalg.norm(theirs)
                assert np.linalg.norm(ours - theirs) <= allowed, (spec, run)
