"""Float and dynamically quantised convolutions send their images, and not their windows."""

import numpy as np
import onnx
import pytest
from onnxruntime import quantization
from support.images import FLOATS
from support.models import design, expected
from support.networks import Net

import gemmgen
from gemmgen_runtime.models import Runner


def test_float_convolutions_pass_their_images_on_the_device():
    net = Net((2, 4, 9, 8))
    x = net.add("Relu", net.conv("x", 8, 3, strides=[2, 1]))
    y = net.conv(net.conv(x, 8), 8, [3, 2], group=2, dilations=[1, 2])
    proto, feeds = net.model(y), net.input()
    run = gemmgen.run(FLOATS.replace(programs=True), proto, feeds)
    np.testing.assert_allclose(run.outputs[y], expected(proto, feeds)[0], atol=1e-5)
    moved = {"to_device": feeds["x"].nbytes, "from_device": run.outputs[y].nbytes}
    assert (run.launches, run.transferred) == (1, moved)


def test_a_nan_stays_in_its_group():
    net = Net((1, 4, 5, 5))
    y, feeds = net.conv("x", 4, 3, group=2), net.input()
    feeds["x"][0, 0] = np.nan
    run = gemmgen.run(FLOATS, net.model(y), feeds)
    assert run.ok and run.offloaded == 1 and np.isfinite(run.outputs[y][:, 2:]).all()


@pytest.mark.parametrize("weights", ["QInt8", "QUInt8"])
def test_one_plan_serves_every_zero_point(tmp_path, weights):
    net = Net((1, 8, 6, 6))
    y = net.conv(net.conv(net.conv("x", 8, 3), 8, 3, group=8), 16, 3, group=2, strides=[2, 2])
    path, kind = tmp_path / "model.onnx", quantization.QuantType[weights]
    quantization.quantize_dynamic(net.model(y), path, weight_type=kind)
    steps = {"out_dtype": "float32", "epilogue": "bias,dequantize", "bus_bytes": 8}
    spec = design(dtype="uint8", b_dtype="int8", convolution=True, window_lanes=4, **steps)
    with gemmgen.accelerator(spec) as device:
        runner = Runner(onnx.load(path), device, threads=1)
        runs = [runner.run({"x": net.input()["x"] + shift}) for shift in (0, 1, -1)]
    assert all(run.ok and run.offloaded == 1 for run in runs), runs
    assert runs[-1].is_warm and runs[-1].transferred["to_device"] < 6 * 6 * 8 * 9
