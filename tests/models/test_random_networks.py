"""Random networks, as onnxruntime quantises them, stay on the device and keep to its arithmetic.

GEMMGEN_MODEL_SEEDS=500 tries that many.
"""

import os
from contextlib import ExitStack

import pytest
from support.images import BYTES, WIDE
from support.networks import RandomNet

import gemmgen
from gemmgen_runtime.models import Runner

SEEDS = int(os.environ.get("GEMMGEN_MODEL_SEEDS", 12))
#: Each lacks something, so that parts of a network run elsewhere.
PARTIAL = [
    BYTES.replace(window_lanes=0),
    BYTES.replace(convolution=False, programs=False),
    BYTES.replace(epilogue="bias,requantize,relu"),
    BYTES.replace(epilogue="bias,requantize,residual,relu", layouts="NT"),
    BYTES.replace(epilogue="bias,requantize,table", convolution=False, window_lanes=0),
    BYTES.replace(units=2, banks=[0, 0, 0, 1, 1, 1]),
    BYTES.replace(banks=[0, 1, 2]),
]


@pytest.fixture(scope="module")
def devices():
    with ExitStack() as stack:
        yield [stack.enter_context(gemmgen.accelerator(spec)) for spec in (BYTES, WIDE, *PARTIAL)]


def _twice(net, model, device):
    """The second run replays the plan on other values."""
    runner = Runner(model, device, threads=1)
    for _ in range(2):
        run = runner.run(net.input())
        assert run.ok, run
    return run


def _float_averages(model):
    """Those whose input is no tensor of bytes, nor such a one's pixels moved about."""
    makers, found = {node.output[0]: node for node in model.graph.node}, set()
    for node in model.graph.node:
        if node.op_type in ("AveragePool", "GlobalAveragePool", "ReduceMean"):
            maker = makers[node.input[0]]
            while maker.op_type in ("MaxPool", "Resize", "Slice", "Split", "Relu"):
                maker = makers[maker.input[0]]
            found |= {node.name} if maker.op_type != "DequantizeLinear" else set()
    return found


@pytest.mark.parametrize("seed", range(SEEDS))
def test_on_the_emulator(devices, seed):
    net = RandomNet(seed)
    model, device = net.quantized(*net.outputs, **net.form), devices[seed % 2]
    run = _twice(net, model, device)
    reasons = {layer.name: layer.reason for layer in run.layers if layer.where == "cpu"}
    if averages := _float_averages(model):
        assert all(reasons[name].startswith("its input is not quantised") for name in averages)
        assert all("not quantised" in reason for reason in reasons.values()), run
    else:
        assert not reasons and run.is_warm and run.launches <= device.design.units, run
    assert {layer.steps_off for layer in run.layers if layer.where == "kernel"} <= {0, 1}
    _twice(net, model, devices[2 + seed % len(PARTIAL)])


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["hls", "rtl"])
def test_a_simulated_kernel_gives_the_emulators_bytes(devices, backend):
    with gemmgen.accelerator(BYTES, backend, "hostile") as device:
        for seed in range(4):
            net = RandomNet(seed)
            model, feeds = net.quantized(*net.outputs, **net.form), net.input()
            ours, theirs = (
                Runner(model, one).run(feeds, warm=True) for one in (device, devices[0])
            )
            assert ours.ok and ours.launches == 1, ours
            assert all((ours.outputs[name] == y).all() for name, y in theirs.outputs.items())
