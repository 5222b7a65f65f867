"""A statically quantised network stays on the device, and what cannot says why."""

from contextlib import ExitStack

import numpy as np
import pytest
from onnx import numpy_helper
from support.images import BYTES, WIDE
from support.models import expected, model
from support.networks import ACTIVATIONS, Net

import gemmgen
from gemmgen_runtime.driver.memory import DeviceFull
from gemmgen_runtime.models import Runner
from gemmgen_runtime.models.errors import DriverError
from gemmgen_runtime.models.graph import load_graph
from gemmgen_runtime.models.kernel import Kernel
from gemmgen_runtime.networks import loading, plan_network

SUMS = ("bias", "requantize")


@pytest.fixture(scope="module")
def on():
    """Gives the one accelerator for a design."""
    with ExitStack() as stack:
        devices = {}

        def device(spec=BYTES):
            if spec not in devices:
                devices[spec] = stack.enter_context(gemmgen.accelerator(spec))
            return devices[spec]

        yield device


def checked(device, net, proto, feeds=None):
    run = Runner(proto, device, threads=1).run(feeds or net.input(), warm=True)
    assert run.ok, run
    return run


def placed(run):
    return [(layer.op, layer.reason or layer.fused) for layer in run.layers]


def classifier():
    net = Net((1, 3, 12, 12))
    x = net.add("Relu", net.conv("x", 8, 3, strides=[2, 2]))
    x = net.add("MaxPool", x, kernel_shape=[2, 2], strides=[2, 2])
    y = net.conv(net.add("Relu", net.conv(x, 8, 3, group=8)), 8)
    x = net.add("GlobalAveragePool", net.add("Relu", net.add("Add", y, x)))
    return net, net.dense(net.add("Flatten", x), 5)


@pytest.mark.parametrize(
    ("spec", "form"),
    [
        (BYTES, {"per_channel": True}),
        (WIDE, {"dtype": "QInt8"}),
        (BYTES, {"dtype": "QInt8", "symmetric": True}),
        (WIDE, {"form": "QOperator", "per_channel": True}),
    ],
)
def test_a_classifier_is_one_launch_for_each_unit(on, spec, form):
    net, y = classifier()
    run = checked(on(spec), net, net.quantized(y, **form))
    relu = ("relu",) * ("symmetric" in form)
    steps = [SUMS + relu, (), SUMS + relu, (*SUMS, "residual", *relu), SUMS, SUMS]
    assert [layer.fused for layer in run.layers] == steps
    assert all(layer.cycles and layer.steps_off in (0, 1) for layer in run.layers)
    assert (run.launches, run.offloaded, run.is_warm) == (spec.units, 1, True)
    assert run.transferred["to_device"] <= 3 * 12 * 12 * 3
    assert run.transferred["from_device"] == 8


def test_the_plan_needs_no_design_and_no_weights():
    net = Net((1, 3, 32, 32))
    x = net.activation(net.conv("x", 32, 7, strides=[2, 2]), "SiLU")
    y = net.add("Add", x, net.conv(net.conv(x, 32, 3, group=2), 32, 3, group=32))
    graph = load_graph(net.quantized(y), weights=False)
    first, grouped, depthwise = plan_network(graph, net.input()).layers
    assert (first.sizes, first.source.shape) == ((256, 256, 32), (1, 19, 19, 16))
    assert (grouped.sizes, grouped.groups, grouped.steps) == ((256, 144, 16), 2, SUMS)
    assert (depthwise.windows.operation, depthwise.sizes) == ("depthwise", (256, 9, 32))
    assert (first.steps[2:], depthwise.steps[2:]) == (("table",), ("residual",))
    old = BYTES.replace(convolution=False, window_lanes=0, epilogue=SUMS)
    assert not plan_network(graph, net.input(), old).layers


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_any_chain_of_activations_is_one_table(on, form):
    net = Net((1, 8, 4, 4))
    chains = [[kind] for kind in ACTIVATIONS[2:]] + [["LeakyRelu", "SiLU", "Relu6", "Gelu"]]
    ends = []
    for chain in chains:
        x = net.conv("x", 8)
        for kind in chain:
            x = net.activation(x, kind)
        ends.append(net.conv(x, 4))
    run = checked(on(), net, net.quantized(*ends, form=form))
    steps = sorted(layer.fused for layer in run.layers)
    assert steps == [SUMS] * len(chains) + [(*SUMS, "table")] * len(chains)
    assert run.launches == 1


def test_floats_that_the_quantiser_leaves_before_a_pooling(on):
    net = Net((1, 8, 4, 4))
    x = net.add("MaxPool", net.add("Gelu", net.conv("x", 8)), kernel_shape=[2, 2])
    y = net.dense(
        net.add("Flatten", net.add("GlobalAveragePool", net.add("Relu", net.conv(x, 8)))), 4
    )
    run = checked(on(), net, net.quantized(y, form="QOperator", dtype="QInt8", symmetric=True))
    assert [layer.fused[2:] for layer in run.layers] == [("table",), (), ("relu",), (), ()]
    assert run.launches == 1


@pytest.mark.parametrize("form", ["QDQ", "QOperator"])
def test_the_exports_of_tensorflow_and_pytorch(on, form):
    """The one pads with nodes of its own, and the other averages with ReduceMean."""
    net, valid = Net((2, 8, 6, 7)), {"pads": [0] * 4, "strides": [2, 2]}

    def padded(x):
        return net.add("Pad", net.add("Relu", x), [0, 0, 0, 1, 0, 0, 1, 2])

    x = net.add("MaxPool", padded(net.conv("x", 8)), kernel_shape=[3, 3])
    x = net.conv(padded(net.conv(x, 8)), 8, 3, group=8, **valid)
    x = net.conv(padded(x), 16, 3, **valid)
    y = net.dense(net.add("ReduceMean", x, [-1, -2], keepdims=0), 4)
    run = checked(on(), net, net.quantized(y, form=form))
    ops = [layer.op.removeprefix("QLinear").removeprefix("Q") for layer in run.layers]
    assert ops == ["Conv", "MaxPool", "Conv", "Conv", "Conv", "ReduceMean", "Gemm"]
    assert run.launches == 1


@pytest.mark.parametrize("lanes", [4, 0])
def test_padding_with_another_value_is_a_pass(on, lanes):
    net = Net((1, 5, 6))
    y = net.conv(net.add("Pad", net.conv("x", 5), [3, 1], 0.5, [-1]), 4, 3)
    run = checked(on(BYTES.replace(window_lanes=lanes)), net, net.quantized(y))
    assert [layer.op for layer in run.layers] == ["Conv", "Pad", "Conv"] and run.launches == 1


def test_ceil_mode_starts_no_window_in_the_padding(on):
    net, pool = Net((1, 8, 4, 5)), {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1}
    y = net.conv(net.add("MaxPool", net.conv("x", 8), pads=[0, 0, 1, 0], **pool), 8)
    run = checked(on(), net, net.quantized(y))
    assert (run.outputs[y].shape, run.launches) == ((1, 8, 2, 3), 1)


def test_three_dimensions_are_unfolded_by_the_host(on):
    net = Net((1, 4, 3, 4, 4))
    y = net.conv(net.add("MaxPool", net.conv("x", 8, 3), kernel_shape=[2] * 3), 4)
    run = checked(on(), net, net.quantized(y))
    assert [layer.where for layer in run.layers] == ["kernel", "cpu", "kernel"]


@pytest.mark.parametrize("lanes", [4, 0])
def test_steps_that_cannot_fuse_get_a_pass_of_their_own(on, lanes):
    net = Net((1, 8, 4, 4))
    a, b = net.conv("x", 8), net.conv("x", 8, 3)
    y = net.add("Sigmoid", net.add("Add", a, b))
    run = checked(on(BYTES.replace(window_lanes=lanes)), net, net.quantized(y, a, b))
    sums = () if lanes else SUMS
    assert placed(run)[2:] == [("Add", (*sums, "residual")), ("Sigmoid", (*sums, "table"))]
    assert run.launches == 1


def test_layers_write_into_a_concatenation_and_read_from_a_split(on):
    net = Net((1, 8, 4, 4))
    a, b = net.add("Split", net.conv("x", 16), [8, 8], axis=1, outputs=2)
    c = net.conv(a, 8)
    d = net.add("MaxPool", c, kernel_shape=[3, 3], pads=[1] * 4)
    y = net.add("Concat", net.conv(b, 8, 3), net.add("Concat", c, d, axis=1), axis=1)
    run = checked(on(), net, net.quantized(net.conv(y, 8)))
    ops = [layer.op for layer in run.layers]
    assert ops.count("Conv") == 4 and "Split" not in ops
    # Only the image that two layers read needs a pass, and only to change its scale.
    assert [layer.fused for layer in run.layers if layer.op == "Concat"] in ([], [("table",)])


def test_slices_that_start_inside_a_word_stay_on_the_device(on):
    net = Net((2, 8, 3, 3))
    y = net.add("Concat", net.conv("x", 3), net.conv("x", 5, 3), net.conv("x", 6), axis=1)
    y = net.conv(net.add("Slice", y, [1], [12], [1], [2]), 4, 3)
    run = checked(on(), net, net.quantized(y))
    assert [layer.op for layer in run.layers][3:] == ["Concat", "Slice", "Conv"]
    assert run.launches == 1


#: What makes an image of 1 x 8 x 4 x 4 from another, and why the host must do that.
LEFT = {
    "Softmax": (lambda net, x: net.add("Softmax", x, axis=1), "the device has no Softmax"),
    "Mul": (
        lambda net, x: net.add("Mul", x, net.conv(x, 8)),
        "a table has only one input, and is the same for all channels",
    ),
    "AveragePool": (
        lambda net, x: net.add("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4),
        "it averages fewer pixels at the edges, but the kernel has one scale",
    ),
    "Resize": (
        lambda net, x: net.add("Resize", x, "", np.float32([1, 1, 1, 1]), mode="linear"),
        "it interpolates, but the kernel only repeats the nearest pixel",
    ),
    "Reshape": (
        lambda net, x: net.add("Reshape", net.add("Reshape", x, [1, 4, 8, 4]), [1, 8, 4, 4]),
        "it mixes channels and pixels",
    ),
    "Pad": (
        lambda net, x: net.add("Pad", x, [0, 0, 1, 0, 0, 0, -1, 0], mode="edge"),
        "the kernel pads only with a constant",
    ),
    "Conv": (
        lambda net, x: net.conv(x, 8, [1, 3], dilations=[1, 256], pads=[0, 256] * 2),
        "the dilation along the width is 256, but the kernel takes at most 255",
    ),
}


@pytest.mark.parametrize("op", LEFT)
def test_the_cpu_does_what_the_device_cannot_and_says_why(on, op):
    net, (make, reason) = Net((1, 8, 4, 4)), LEFT[op]
    skipped = net.conv("x", 8, 3)
    y = net.add("Add", net.conv(make(net, net.conv(skipped, 8)), 8), skipped)
    run = checked(on(), net, net.quantized(y))
    assert [(one.op, one.reason) for one in run.layers if one.where == "cpu"] == [(op, reason)]
    assert placed(run)[-1] == ("Conv", (*SUMS, "residual"))
    # The skipped image waits on the device.
    assert (run.launches, run.transferred["to_device"]) == (2, 2 * 8 * 4 * 4)


@pytest.mark.parametrize(
    ("keys", "op", "lack"),
    [
        ({"window_lanes": 0}, "MaxPool", "window_lanes"),
        ({"epilogue": "bias,requantize,table"}, "Add", "the residual step"),
        ({"epilogue": "bias,requantize,residual"}, "Sigmoid", "the table step"),
    ],
)
def test_the_reason_names_what_the_design_lacks(on, keys, op, lack):
    net = Net((1, 8, 4, 4))
    x = net.add("MaxPool", net.add("Sigmoid", net.conv("x", 8, 3)), kernel_shape=[2, 2])
    proto = net.quantized(net.conv(net.add("Add", x, net.conv(x, 8)), 8))
    run = checked(on(BYTES.replace(**keys)), net, proto)
    on_cpu = [(one.op, one.reason) for one in run.layers if one.where == "cpu"]
    assert on_cpu == [(op, f"it needs a design with {lack}")]


def test_a_pooling_past_the_line_buffer_runs_on_the_cpu(on):
    net = Net((1, 8, 3, 1400))
    y = net.add("MaxPool", net.conv("x", 8), kernel_shape=[3, 3])
    reason = "the rows under a window have 4,200 pixels, but the window engine holds 4,096"
    assert placed(checked(on(), net, net.quantized(y))) == [("Conv", SUMS), ("MaxPool", reason)]


@pytest.mark.parametrize("option", ["bias", "table", "sum_zero"])
def test_a_layer_that_is_two_steps_off_fails_the_run(on, monkeypatch, option):
    net = Net((1, 8, 4, 4))
    x = net.conv("x", 8, 3)
    proto = net.quantized(net.add("Add", net.add("Tanh", net.conv(x, 8, 3)), x))
    true_arguments = loading.arguments_of

    def planted(design, layer):
        arguments = true_arguments(design, layer)
        options = arguments.options
        if layer.residual and option == "bias":
            options["bias"][0] += 20 / np.ldexp(options["multiplier"][0], -options["shift"][0])
        elif layer.residual:
            options[option] = options[option] // 2 if option == "table" else options[option] + 3
        return arguments

    monkeypatch.setattr(loading, "arguments_of", planted)
    run = Runner(proto, on()).run(net.input(), tolerance=np.inf)
    assert [layer.ok for layer in run.layers] == [True, False] and not run.ok
    assert "steps from the graph's own arithmetic" in repr(run)


def test_a_filter_that_is_nearly_zero_keeps_its_bias(on):
    net = Net((1, 8, 4, 4))
    weights = net.weights(8, 8, 3, 3) * np.float32([1e-9, 1] * 4)[:, None, None, None]
    y = net.add("Conv", "x", weights, np.float32([1, 0, -1, 0] * 2))
    proto = net.quantized(y, per_channel=True)
    biases = [numpy_helper.to_array(one) for one in proto.graph.initializer]
    assert any(x.dtype == np.int32 and np.abs(x).max() > 1 << 30 for x in biases)
    run = checked(on(), net, proto)
    assert run.layers[0].steps_off in (0, 1) and run.transferred["from_device"] == 8 * 2 * 2


def test_a_longer_network_takes_no_more_buffers(on, monkeypatch):
    made, empty = [], on().empty
    monkeypatch.setattr(on(), "empty", lambda *shape: made.append(shape) or empty(*shape))
    net, x = Net((1, 8, 4, 4)), "x"
    for _ in range(4):
        x = net.add("Add", net.conv(net.conv(x, 8), 8, 3), x)
    checked(on(), net, net.quantized(x))
    assert len(made) == 1 + 3


def test_each_shape_has_its_plan_and_all_share_the_weights(on):
    net, y = classifier()
    proto = net.quantized(y)
    for axis in (0, 2, 3):
        proto.graph.input[0].type.tensor_type.shape.dim[axis].dim_param = f"size{axis}"
    del proto.graph.value_info[:]
    proto.graph.output[0].type.tensor_type.ClearField("shape")
    runner, shapes = Runner(proto, on(), threads=1), [(1, 3, 12, 12), (2, 3, 9, 14)] * 2
    runs = [runner.run(net.input(shape)) for shape in shapes]
    assert all(run.ok for run in runs)
    assert [(run.is_warm, run.launches) for run in runs] == [(False, 6)] * 2 + [(True, 1)] * 2


def test_a_network_that_does_not_fit_runs_a_layer_at_a_time(on, monkeypatch):
    def full(*_):
        raise DriverError("no room") from DeviceFull()

    monkeypatch.setattr(Kernel, "empty", full)
    net, y = classifier()
    run = checked(on(), net, net.quantized(y))
    assert run.launches > 1 and {layer.steps_off for layer in run.layers} == {None}


def test_floats_between_a_product_and_its_quantiser_and_a_computed_shape(on):
    """As exporters of models that were trained for quantisation write them."""
    rng = np.random.default_rng(0)
    proto = model(
        """(uint8[1, 4, 9] x) => (y) {
            real = DequantizeLinear(x, s, z)
            wide = DequantizeLinear(w, fine)
            sums = Conv<pads = [1, 1], strides = [2]>(real, wide)
            clipped = Clip(sums, low, high)
            bytes = QuantizeLinear(clipped, s, z)
            again = DequantizeLinear(bytes, s, z)
            mean = ReduceMean(again, last)
            sizes = Shape<end = 2>(mean)
            flat = Reshape(mean, sizes)
            y = QuantizeLinear(flat, fine, z)
        }""",
        w=rng.integers(-127, 128, (8, 4, 3), np.int8),
        last=[-1],
        **{"s": 0.05, "z": np.uint8(100), "fine": 0.01, "low": -1.0, "high": 1.5},
    )
    feeds = {"x": rng.integers(0, 256, (1, 4, 9), np.uint8)}
    run = checked(on(), None, proto, feeds)
    assert placed(run) == [("Conv", (*SUMS, "table")), ("ReduceMean", SUMS)]
    assert np.abs(run.outputs["y"].astype(int) - expected(proto, feeds)[0]).max() <= 1


#: Nodes between `sums` and the output's quantiser, and the layer after the product's, if any.
BEFORE_ROUNDING = {
    "r = Relu(sums) last = MaxPool<kernel_shape = [2, 2]>(r)": "MaxPool",
    'last = Resize(sums, "", twice)': "Resize",
    "last = Pad(sums, margins, low)": "Pad",
    "last = Concat<axis = 1>(sums, real)": "Concat",
    "last = ReduceMax(sums, pixels)": "ReduceMax",
    """q = QuantizeLinear(sums, s, signed) d = DequantizeLinear(q, s, signed) g = Gelu(d)
       p = MaxPool<kernel_shape = [2, 2], pads = [1, 1, 0, 0]>(g) last = Tanh(p)""": "MaxPool",
    "f = Flatten(sums) last = Concat<axis = 1>(f, f)": None,
}


@pytest.mark.parametrize("nodes", BEFORE_ROUNDING)
def test_nodes_that_select_values_may_come_before_the_quantiser(on, nodes):
    rng = np.random.default_rng(0)
    proto = model(
        f"""(uint8[2, 8, 3, 4] x) => (y) {{
            real = DequantizeLinear(x, s, z)
            wide = DequantizeLinear(w, fine)
            sums = Conv<pads = [1, 1, 1, 1]>(real, wide)
            {nodes}
            y = QuantizeLinear(last, s, signed)
        }}""",
        w=rng.integers(-127, 128, (8, 8, 3, 3), np.int8),
        **{"twice": np.float32([1, 1, 2, 2]), "margins": [0, 0, 1, 2, 0, 0, 3, 0], "low": -1.0},
        **{"s": 0.05, "z": np.uint8(120), "signed": np.int8(-9), "fine": 0.001, "pixels": [2, 3]},
    )
    run = checked(on(), None, proto, {"x": rng.integers(0, 256, (2, 8, 3, 4), np.uint8)})
    on_device = [layer.op for layer in run.layers if layer.where == "kernel"]
    assert on_device == (["Conv", after] if (after := BEFORE_ROUNDING[nodes]) else [])
    assert run.errors["y"].max_error <= 1


def test_a_random_number_is_not_built_into_a_table(on):
    proto = model(
        """(uint8[1, 8, 2, 2] x) => (y) {
            most = MaxPool<kernel_shape = [2, 2]>(x)
            real = DequantizeLinear(most, s)
            drawn = RandomUniform<shape = [1]>()
            scaled = Mul(real, drawn)
            y = QuantizeLinear(scaled, s)
        }""",
        s=1.0,
    )
    runner, feeds = Runner(proto, on()), {"x": np.full((1, 8, 2, 2), 255, np.uint8)}
    assert len({runner.run(feeds, compare=False).outputs["y"].max() for _ in range(6)}) > 1


def test_a_depthwise_layer_of_bytes_names_the_window_engine():
    net = Net((1, 16, 8, 8))
    proto, feeds = net.quantized(net.conv(net.conv("x", 16, 3, group=16), 32)), net.input()
    plain = BYTES.replace(epilogue=SUMS, convolution=False, window_lanes=0)
    depthwise, _ = gemmgen.run(plain, proto, feeds).layers
    assert depthwise.reason.endswith("--window-lanes 4 would move it")
    moved = gemmgen.run(plain.replace(**depthwise.fix), proto, feeds)
    assert moved.ok and moved.offloaded == 1
