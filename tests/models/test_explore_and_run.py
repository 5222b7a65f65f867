"""`explore`, `check`, `report` and `run` agree on which layers of a model a design takes."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from support.models import design, floats, integers, model

import gemmgen

pytestmark = pytest.mark.filterwarnings("ignore:.*(left out|timed)")
RNG = np.random.default_rng(0)
#: A pinned array keeps the search short. The keys that depend on the model stay open.
ARRAY = {"device": "kv260", "pes": 4, "tile_n": 16, "tile_m": 32, "units": 1, "b_ports": 1}
ARRAY |= {"a_width": 1, "a_burst": 1, "drain_rows": 1}


@pytest.fixture
def save(tmp_path):
    def save(proto):
        onnx.save(proto, tmp_path / "m.onnx")
        return tmp_path / "m.onnx"

    return save


def by_blocks(*blocks, axis=0, dtype="int4"):
    """A layer for each size of block, all of which read x."""
    lines, weights = [], {}
    for index, block in enumerate(blocks):
        lines.append(
            f"""b{index} = DequantizeLinear <axis = {axis}, block_size = {block}> (w, s{index})
            y{index} = MatMul(x, b{index})"""
        )
        weights[f"s{index}"] = floats(RNG, *np.roll([-(-192 // block), 192], axis))
    outputs = ", ".join(f"y{index}" for index in range(len(blocks)))
    w = RNG.integers(-2, 2, (192, 192)).astype(getattr(ml_dtypes, dtype, dtype))
    proto = model(f"(float[3,192] x) => ({outputs}) {{ {' '.join(lines)} }}", w=w, **weights)
    return proto, {"x": floats(RNG, 3, 192)}


def packed(bits, block, zeros=None):
    text = f"""(float[3,256] x) => (y) {{
        y = com.microsoft.MatMulNBits <K = 256, N = 8, bits = {bits}, block_size = {block}>
            (x, w, s{", z" if zeros else ""}) }}"""
    w, s = integers(RNG, "uint8", 8, 256 // block, block * bits // 8), floats(RNG, 8, 256 // block)
    z = {"z": np.full(s.shape, zeros, np.float32)} if zeros else {}
    return model(text, w=w, s=s, **z), {"x": floats(RNG, 3, 256)}


def static(*layers, k=64, by_row=False):
    """A layer for each triple of types, for A, B and C. Both operands have zero points."""
    inputs, lines, weights, feeds = [], [], {"s": 0.01, "ys": 0.01 * k}, {}
    weights["ws"] = abs(floats(RNG, k)) / 100 if by_row else 0.01
    for i, (a, b, c) in enumerate(layers):
        inputs.append(f"{a}[4,{k}] x{i}")
        lines.append(
            f"""a{i} = DequantizeLinear(x{i}, s, az{i})
            b{i} = DequantizeLinear <axis = 0> (w{i}, ws, bz{i})
            p{i} = MatMul(a{i}, b{i})
            y{i} = {f"QuantizeLinear(p{i}, ys, cz{i})" if c else f"Identity(p{i})"}"""
        )
        feeds[f"x{i}"], weights[f"w{i}"] = integers(RNG, a, 4, k), integers(RNG, b, k, 8)
        weights |= {f"az{i}": np.array(3, a), f"bz{i}": np.full(np.shape(weights["ws"]), 100, b)}
        weights |= {f"cz{i}": np.array(7, c)} if c else {}
    outputs = ", ".join(f"y{i}" for i in range(len(layers)))
    return model(f"({', '.join(inputs)}) => ({outputs}) {{ {' '.join(lines)} }}", **weights), feeds


def exact(k):
    text = f"(uint8[2,{k}] x) => (y) {{ y = MatMulInteger(x, w, z, z) }}"
    proto = model(text, w=integers(RNG, "uint8", k, 2), z=np.uint8(128))
    return proto, {"x": integers(RNG, "uint8", 2, k)}


def separable(channels=32, filters=64):
    """MobileNet's block: a depthwise convolution, and then a pointwise one."""
    text = f"""(float[1,{channels},12,12] x) => (y) {{
        [depthwise] d = Conv <group = {channels}> (x, v)
        [pointwise] y = Conv(d, w) }}"""
    weights = {"v": floats(RNG, channels, 1, 3, 3), "w": floats(RNG, filters, channels, 1, 1)}
    return model(text, **weights), {"x": floats(RNG, 1, channels, 12, 12)}


def mixed(integer_columns=256, float_columns=16):
    """As a dynamically quantised transformer: exact integer layers, and float attention."""
    text = """(float[32,64] x) => (y, sums) {
        q, s, z = DynamicQuantizeLinear(x)
        [integer] sums = MatMulInteger(q, w, z)
        [real] y = MatMul(x, v) }"""
    w, v = integers(RNG, "int8", 64, integer_columns), floats(RNG, 64, float_columns)
    return model(text, w=w, v=v), {"x": floats(RNG, 32, 64)}


def with_one_node(text, **weights):
    return model(f"(float[1,4,6,6] x) => (y) {{ {text} }}", **weights), {
        "x": floats(RNG, 1, 4, 6, 6)
    }


def narrow(dtype):
    text = """q = QuantizeLinear(x, s, z)
        a = DequantizeLinear(q, s, z)
        b = DequantizeLinear(w, s)
        y = MatMul(a, b)"""
    return with_one_node(text, s=0.5, z=np.zeros((), dtype), w=np.ones((6, 3), dtype))


def unusual_weights(how):
    proto, inputs = with_one_node("y = MatMul(x, w)", w=floats(RNG, 6, 3))
    if how == "overridden":
        proto.graph.input.append(onnx.helper.make_tensor_value_info("w", 1, [6, 3]))
        return proto, inputs | {"w": floats(RNG, 6, 3)}
    values, places = map(onnx.numpy_helper.from_array, (floats(RNG, 2), np.array([0, 7])), "wp")
    proto.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(values, places, [6, 3]))
    del proto.graph.initializer[:]
    return proto, inputs


def fused(operator):
    text = {
        "Conv": 'y = com.microsoft.FusedConv <activation = "Relu"> (x, filters)',
        "Gemm": """f = Flatten <axis = 3> (x)
            y = com.microsoft.FusedGemm <activation = "Tanh"> (f, w)""",
        "MatMul": "y = com.microsoft.DynamicQuantizeMatMul(x, bytes, s)",
    }[operator]
    weights = {"filters": floats(RNG, 5, 4, 3, 3), "w": floats(RNG, 6, 3), "s": 0.1}
    return with_one_node(text, bytes=integers(RNG, "int8", 6, 3), **weights)


MODELS = {
    "four-bit activations": (lambda: narrow(ml_dtypes.int4), "int4"),
    "float8 activations": (lambda: narrow(ml_dtypes.float8_e4m3fn), "float8_e4m3fn"),
    "overridden weights": (lambda: unusual_weights("overridden"), "float32"),
    "sparse weights": (lambda: unusual_weights("sparse"), "float32"),
    "FusedConv": (lambda: fused("Conv"), "float32"),
    "FusedGemm": (lambda: fused("Gemm"), "float32"),
    "DynamicQuantizeMatMul": (lambda: fused("MatMul"), "int8"),
    "blocks of 48": (lambda: by_blocks(48), "nbits4"),
    "blocks of 24": (lambda: by_blocks(24), "nbits4"),
    "blocks of 64 and 48": (lambda: by_blocks(64, 48), "nbits4"),
    "blocks of 12": (lambda: by_blocks(12), "float32"),
    "blocks across K": (lambda: by_blocks(32, axis=1), "float32"),
    "blocks of bytes": (lambda: by_blocks(32, dtype="int8"), None),
    "two bits": (lambda: packed(2, 16), "nbits4"),
    "eight bits": (lambda: packed(8, 32), None),
    "zero points between integers": (lambda: packed(4, 32, 7.5), "float32"),
    "zero points": (lambda: static(("uint8", "uint8", "uint8")), "uint8"),
    "both signs": (lambda: static(("uint8", "int8", "int8"), ("int8", "int8", "uint8")), "int8"),
    "two widths": (lambda: static(*[("int8",) * 3] * 2, ("int16", "int8", "int16")), "int8"),
    "sixteen bits": (lambda: static(("uint16", "int16", "uint16")), "int16"),
    "two endings": (lambda: static(("uint8", "int8", "uint8"), ("uint8", "int8", "")), "int8"),
    "scales along K": (lambda: static(("uint8", "int8", "uint8"), by_row=True), "float32"),
    "long sums": (lambda: static(("uint8", "uint8", ""), k=70_000), "uint8"),
    "long requantised sums": (lambda: static(("int8", "int8", "int8"), k=140_000), "int8"),
    "long exact sums": (lambda: exact(70_000), "uint8"),
    "mostly depthwise": (lambda: separable(filters=2), "float32"),
}


def macs_on_kernel(run):
    return sum(layer.macs for layer in run.layers if layer.where == "kernel")


@pytest.mark.parametrize("name", MODELS)
def test_the_design_for_a_model_runs_all_of_it(save, name):
    make, b_dtype = MODELS[name]
    proto, inputs = make()
    best = gemmgen.explore(workload=save(proto), top=1, **ARRAY).best
    run = gemmgen.run(best.spec.to_dict(), proto, inputs, compare=False)
    assert [layer.reason for layer in run.layers] == [None] * len(run.layers)
    assert best.predicted.macs == macs_on_kernel(run)
    assert best.spec.b_dtype == (b_dtype or best.spec.b_dtype)
    assert not best.spec.allow_wrap
    assert best.spec.programs == (sum(call.count for call, _ in best.predicted.calls) > 1)


@pytest.mark.parametrize(
    ("make", "options", "on_kernel"),
    [
        (separable, {"lanes": 4}, ["pointwise"]),
        (separable, {"lanes": 1}, ["depthwise", "pointwise"]),
        (mixed, {}, ["integer"]),
        (mixed, {"quantize": True}, ["integer", "real"]),
        (lambda: mixed(16, 256), {"quantize": True}, ["integer", "real"]),
        (mixed, {"dtype": "float16"}, ["real"]),
    ],
)
def test_every_command_times_the_layers_that_run_on_the_kernel(save, make, options, on_kernel):
    proto, inputs = make()
    path, quantize = save(proto), options.get("quantize", False)
    best = gemmgen.explore(workload=path, top=1, **ARRAY, **options).best
    run = gemmgen.run(best.spec, path, inputs, quantize=quantize)
    assert [layer.name for layer in run.layers if layer.where == "kernel"] == on_kernel
    checked = gemmgen.check(best.spec, workload=path, memory="device", quantize=quantize)
    assert (checked.predicted.macs, checked.predicted.cycles) == (macs_on_kernel(run), best.cycles)


def test_a_report_and_its_note_leave_out_the_same_layers(save):
    pytest.importorskip("matplotlib")
    with pytest.warns(UserWarning, match=r"1 layer, with 5\.9% of the .* \(real: it multiplies"):
        report = gemmgen.report(design(dtype="int8"), workload=save(mixed()[0]))
    assert report.checked.predicted.macs == 32 * 64 * 256


def test_each_design_that_explore_lists_is_timed_on_its_own_layers(save):
    path = save(separable(filters=10)[0])
    found = gemmgen.explore(
        workload=path, top=30, **ARRAY | {"tile_m": 4, "k_width": 1, "a_width": 2}
    )
    for one in (*found.designs, *found.pareto):
        assert one.predicted.macs == 100 * 32 * (10 + 9 * (one.spec.lanes == 1))


@pytest.mark.parametrize(
    ("make", "dtype", "message", "macs"),
    [
        (separable, "int8", "timed as `run --quantize` would run it", 100 * 32 * 64),
        (lambda: exact(8), "float32", "only its shapes are timed", 2 * 8 * 2),
    ],
)
def test_a_design_that_takes_no_layer_is_still_timed(save, make, dtype, message, macs):
    with pytest.warns(UserWarning, match=message):
        assert gemmgen.check(design(dtype=dtype), workload=save(make()[0])).predicted.macs == macs


def test_quantize_needs_a_model():
    with pytest.raises(gemmgen.InputError, match="the work is no model"):
        gemmgen.check(design(), size=(4, 4, 4), quantize=True)


@pytest.mark.parametrize(
    ("make", "keys", "layer"),
    [
        (separable, {"lanes": 8}, "depthwise"),  # the pointwise layer would be 8 times slower
        (mixed, {"dtype": "int8"}, "real"),  # the larger layer would go to the CPU
        (lambda: mixed(16, 256), {}, "integer"),
        # A board that holds this many integer multipliers has no room for as many float ones.
        (
            lambda: mixed(1, 256),
            {"dtype": "int8", "device": "kv260", "pes": 32, "lanes": 32}
            | {"tile_n": 32, "tile_m": 1024},
            "real",
        ),
    ],
)
def test_no_hint_where_the_whole_model_would_lose(make, keys, layer):
    (left,) = (one for one in gemmgen.run(design(**keys), *make()).layers if one.where == "cpu")
    assert (left.name, left.fix) == (layer, {})
    assert "would move it" not in left.reason


@pytest.mark.parametrize(
    ("make", "keys"),
    [
        (lambda: mixed(2, 256), {"dtype": "int8"}),
        (lambda: mixed(256, 2), {}),
        (separable, {"dtype": "int8"}),
        (lambda: by_blocks(48), {"dtype": "int8"}),
        (lambda: by_blocks(48), {"dtype": "nbits8", "b_dtype": "nbits4"}),
        (lambda: by_blocks(12), {"dtype": "nbits8", "b_dtype": "nbits4"}),
        (lambda: static(("int16", "int8", "int16")), {"dtype": "int8"}),
        (lambda: static(("int8",) * 3), {"dtype": "int8", "out_dtype": "int8"}),
        (lambda: exact(8), {"dtype": "nbits8", "b_dtype": "nbits4"}),
    ],
)
def test_a_hint_passes_check_moves_its_layer_and_gains(make, keys):
    spec, (proto, inputs) = design(**keys), make()
    before = gemmgen.run(spec, proto, inputs, compare=False)
    hinted = [layer for layer in before.layers if layer.fix]
    assert hinted
    for layer in hinted:
        assert layer.reason.endswith("would move it")
        changed = spec.replace(**layer.fix)
        assert gemmgen.check(changed).ok
        after = gemmgen.run(changed, proto, inputs, compare=False)
        assert {one.name: one.where for one in after.layers}[layer.name] == "kernel"
        assert whole_cycles(after) < whole_cycles(before) or not before.cycles


def whole_cycles(run):
    """With a CPU that does one multiply-accumulate a cycle, beside the array's four."""
    return run.cycles + sum(layer.macs for layer in run.layers if layer.where == "cpu")
