"""Unusual nodes and values in a quantised network give onnxruntime's result, on either side."""

import warnings

import numpy as np
import onnx
import pytest
from support.images import BYTES, FLOATS
from support.models import design, expected, floats, integers, model

import gemmgen
from gemmgen_runtime.models import Runner
from gemmgen_runtime.models.geometry import DISPUTED


@pytest.fixture(scope="module")
def device():
    with gemmgen.accelerator(BYTES) as accelerator:
        yield accelerator


def after_a_convolution(nodes, inputs="", outputs="y", options="pads = [1, 1, 1, 1]", **constants):
    """`nodes` make the outputs of `sums`, of their `bytes`, or of those as `reals`."""
    return model(
        f"""(uint8[1, 8, 6, 6] x {inputs}) => ({outputs}) {{
            real = DequantizeLinear(x, s, z)
            wide = DequantizeLinear(w, fine)
            sums = Conv<{options}>(real, wide)
            bytes = QuantizeLinear(sums, s, z)
            reals = DequantizeLinear(bytes, s, z)
            {nodes}
        }}""",
        w=integers(np.random.default_rng(0), np.int8, 8, 8, 3, 3),
        **{"s": 0.05, "z": np.uint8(120), "fine": 0.001, **constants},
    )


def agrees(device, proto, **feeds):
    feeds["x"] = integers(np.random.default_rng(1), np.uint8, 1, 8, 6, 6)
    run = Runner(proto, device, threads=1).run(feeds, warm=True)
    assert run.ok, run
    for ours, theirs in zip(run.outputs.values(), expected(proto, feeds), strict=True):
        np.testing.assert_allclose(ours.astype(int), theirs, 0, 1)
    return run


def reasons(run):
    return [layer.reason for layer in run.layers]


#: With the reason for the CPU. A stride of 6 leaves several pixels over, and one of 2 at most one.
STRIDES = [("SAME_UPPER", 6, DISPUTED), ("SAME_LOWER", 6, DISPUTED), ("SAME_UPPER", 2, None)]


@pytest.mark.parametrize(("mode", "stride", "reason"), STRIDES)
def test_auto_pad_that_leaves_pixels_over(device, mode, stride, reason):
    options = f'auto_pad = "{mode}", strides = [1, {stride}]'
    proto = after_a_convolution("y = Identity(bytes)", options=options)
    assert reasons(agrees(device, proto)) == [reason]


@pytest.mark.parametrize("spec", [FLOATS, design()])
@pytest.mark.parametrize(("mode", "stride", "reason"), STRIDES)
def test_auto_pad_that_leaves_floats_over(spec, mode, stride, reason):
    rng, options = np.random.default_rng(0), f'auto_pad = "{mode}", strides = [{stride}]'
    text = f"(float[1, 4, 12] x) => (y) {{ y = Conv<{options}>(x, w) }}"
    proto, feeds = model(text, w=floats(rng, 4, 4, 1)), {"x": floats(rng, 1, 4, 12)}
    run = gemmgen.run(spec, proto, feeds, compare=False)
    np.testing.assert_allclose(run.outputs["y"], expected(proto, feeds)[0], 0, 1e-5)
    assert reasons(run) == [reason]


def test_a_layer_whose_weights_made_room_for_its_addend_keeps_them_to_itself(device):
    proto = after_a_convolution(
        """faint = DequantizeLinear(bytes, tiny, z)
        first = Add(faint, addend)
        y = QuantizeLinear(first, s, z)
        second = Add(reals, addend)
        other = QuantizeLinear(second, s, z)""",
        outputs="y, other",
        tiny=1e-8,
        addend=np.linspace(-2, 2, 8, dtype=np.float32).reshape(8, 1, 1),
    )
    assert reasons(agrees(device, proto)) == [None] * 3


@pytest.mark.parametrize(("to", "reason"), [(2, []), (3, ["the device has no Cast"])])
def test_a_cast_to_the_same_type_stays_on_the_device(device, to, reason):
    proto = after_a_convolution(
        f"""cast = Cast<to = {to}>(bytes)
        again = DequantizeLinear(cast, s)
        most = MaxPool<kernel_shape = [2, 2]>(again)
        y = QuantizeLinear(most, s, z)"""
    )
    run = agrees(device, proto)
    assert (reasons(run), run.launches) == ([None, *reason, None], 1 + len(reason))


def test_a_resize_whose_region_is_an_input(device):
    nodes = "large = Resize(reals, region, twice) y = QuantizeLinear(large, s, z)"
    proto = after_a_convolution(nodes, ", float[8] region", twice=np.float32([1, 1, 2, 2]))
    run = agrees(device, proto, region=np.zeros(8, np.float32))
    assert reasons(run) == [None, "its region or its scales are not constant"]


NOT_FINITE = [
    "t = Sqrt(reals) p = MaxPool<kernel_shape = [2, 2]>(t) y = QuantizeLinear(p, s, z)",
    "t = Clip(sums, undefined) y = QuantizeLinear(t, s, z)",
    "t = DequantizeLinear(bytes, huge, z) p = GlobalAveragePool(t) y = QuantizeLinear(p, huge, z)",
    "t = DequantizeLinear(bytes, huge, z) p = Tanh(t) y = QuantizeLinear(p, s, z)",
]


@pytest.mark.parametrize("nodes", NOT_FINITE)
def test_floats_that_are_not_finite(device, tmp_path, nodes):
    proto = after_a_convolution(nodes, undefined=np.nan, huge=1e37)
    agrees(device, proto)
    onnx.save(proto, tmp_path / "model.onnx")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # the notes on what the CPU does
        warnings.simplefilter("error", RuntimeWarning)
        assert gemmgen.check(BYTES, workload=tmp_path / "model.onnx").ok
