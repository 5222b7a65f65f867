"""The runner plans once for each set of shapes, and later inferences replay that."""

import numpy as np
import pytest
from support.models import design, expected, floats, integers, model

import gemmgen
from gemmgen_runtime.driver.program import Program
from gemmgen_runtime.models import Inference, Runner
from gemmgen_runtime.models.gelu import with_gelu

WIDTH = 16
ROW_BYTES = 4 * WIDTH


@pytest.fixture
def device():
    with gemmgen.accelerator(design(epilogue="bias,relu")) as opened:
        yield opened


@pytest.fixture
def replayed(monkeypatch):
    """The number of calls in each program that runs."""
    lengths, run = [], Program.run
    monkeypatch.setattr(Program, "run", lambda p, wait: lengths.append(len(p)) or run(p, wait))
    return lengths


def weights(rng, names):
    return {name: floats(rng, WIDTH, WIDTH) / 4 for name in names}


def chain(rng, length):
    lines = [f"p{at} = MatMul(h{at}, w{at}) h{at + 1} = Relu(p{at})" for at in range(length)]
    text = f"(float[n,{WIDTH}] h0) => (h{length}) {{ {' '.join(lines)} }}"
    return model(text, **weights(rng, (f"w{at}" for at in range(length))))


def attention(rng):
    """The nodes between the projections must not part them."""
    text = f"""(float[n,{WIDTH}] x, float[t,{WIDTH}] past) => (y, present) {{
        q = MatMul(x, wq)
        scaled = Tanh(q)
        k = MatMul(x, wk)
        present = Concat <axis = 0> (past, k)
        keys = Transpose(present)
        v = MatMul(x, wv)
        scores = MatMul(scaled, keys)
        shares = Softmax(scores)
        mixed = MatMul(shares, present)
        sum = Add(mixed, v)
        y = MatMul(sum, wo) }}"""
    return model(text, **weights(rng, ["wq", "wk", "wv", "wo"]))


def checked(runner, inputs):
    result = runner.run(inputs, compare=False)
    pairs = zip(result.outputs.values(), expected(runner.graph.source, inputs), strict=True)
    for ours, theirs in pairs:
        np.testing.assert_allclose(ours, theirs, atol=1e-4)
    return result


def test_a_chain_is_one_program_in_two_buffers(rng, device, replayed):
    runner = Runner(chain(rng, 8), device)
    first, second = (checked(runner, {"h0": floats(rng, 5, WIDTH)}) for _ in range(2))
    assert (first.is_warm, second.is_warm, replayed) == (False, True, [8])
    assert second.transferred == {"to_device": 5 * ROW_BYTES, "from_device": 5 * ROW_BYTES}
    assert second.layers == first.layers
    assert device.allocated == (8 * WIDTH + 3 * 5) * ROW_BYTES


def test_a_chain_takes_one_launch_of_a_kernel_with_a_queue(rng):
    spec = design(epilogue="relu", programs=True)
    run = gemmgen.run(spec, chain(rng, 8), {"h0": floats(rng, 5, WIDTH)})
    assert (run.ok, run.launches) == (True, 1)


def test_check_counts_the_launches_that_run_makes_on_a_card(rng, tmp_path):
    spec = design(device="u250", tile_m=16, epilogue="relu", programs=True)
    proto, path = attention(rng), tmp_path / "model.onnx"
    path.write_bytes(proto.SerializeToString())
    inputs = {info.name: floats(rng, 16, WIDTH) for info in proto.graph.input}
    card = gemmgen.check(spec, workload=path, dims={"n": 16, "t": 16}).to_dict()["card"]
    assert card["launches"] == gemmgen.run(spec, path, inputs).launches == 4


def test_a_result_in_another_bank_ends_a_program_but_leaves_the_calls_in_programs(rng):
    spec = design(device="u250", tile_m=16, programs=True, banks=[0, 1, 2])
    text = f"""(float[4,{WIDTH}] x) => (q, k, v) {{
        h = MatMul(x, w) q = MatMul(h, wq) k = MatMul(h, wk) v = MatMul(h, wv) }}"""
    proto = model(text, **weights(rng, ["w", "wq", "wk", "wv"]))
    run = gemmgen.run(spec, proto, {"x": floats(rng, 4, WIDTH)})
    assert (run.ok, run.launches) == (True, 2)


def test_the_first_replay_costs_what_later_ones_do(rng):
    with gemmgen.accelerator(design(epilogue="relu", programs=True)) as device:
        runner, inputs = Runner(chain(rng, 8), device), {"h0": floats(rng, 5, WIDTH)}
        first, later = (runner.run(inputs, compare=False, warm=True) for _ in range(2))
    assert (first.launches, first.transferred) == (later.launches, later.transferred)


def test_layers_with_one_input_share_its_transfer_and_a_program(rng, device, replayed):
    runner = Runner(attention(rng), device)
    for _ in range(2):
        replayed.clear()
        result = checked(runner, {"x": floats(rng, 4, WIDTH), "past": floats(rng, 12, WIDTH)})
    assert replayed == [3, 1, 1, 1]
    assert result.transferred["to_device"] == (4 * 4 + 2 * 16) * ROW_BYTES


def test_shapes_share_the_weights_and_keep_their_plans(rng, device):
    runner = Runner(chain(rng, 3), device)
    results = [checked(runner, {"h0": floats(rng, n, WIDTH)}) for n in (9, 1, 1, 9, 1, 9)]
    assert [one.transferred["to_device"] // ROW_BYTES for one in results[1:]] == [1, 1, 9, 1, 9]
    assert all(one.is_warm for one in results[3:])


def test_a_growing_context_replays_the_projections_in_bounded_memory(rng, device, replayed):
    runner, past = Runner(attention(rng), device), floats(rng, 1, WIDTH)
    for _ in range(31):
        replayed.clear()
        past = checked(runner, {"x": floats(rng, 1, WIDTH), "past": past}).outputs["present"]
    assert replayed == [3, 1]
    # The weights, and the keys and values of only the last few contexts.
    assert device.allocated <= (4 * WIDTH + 5 * 2 * 32) * ROW_BYTES


def test_a_growing_context_is_seldom_judged_for_hints(rng, monkeypatch):
    judged, spec, proto = [], design(dtype="int8"), attention(rng)
    monkeypatch.setattr("gemmgen.commands.hints._gainful_fixes", lambda *_: judged.append(1) or {})
    with gemmgen.accelerator(spec) as device:
        for length in range(8, 20):
            inputs = {"x": floats(rng, 1, WIDTH), "past": floats(rng, length, WIDTH)}
            gemmgen.run(spec, proto, inputs, accelerator=device, compare=False)
    assert len(judged) == 2


def test_idle_buffers_make_way_on_a_full_device(rng, device, monkeypatch):
    monkeypatch.setattr(device.design, "bank_bytes", 600 * ROW_BYTES)
    runner = Runner(chain(rng, 1), device)
    for n in (200, 201, 202, 200):
        assert checked(runner, {"h0": floats(rng, n, WIDTH)}).offloaded == 1


def test_layers_of_many_shapes_fit_a_device_that_holds_any_one(rng, device, monkeypatch):
    monkeypatch.setattr(device.design, "bank_bytes", 1000 * ROW_BYTES)
    lines = " ".join(f"h{at + 1} = MatMul(h{at}, w{at})" for at in range(8))
    widening = {f"w{at}": floats(rng, WIDTH + at, WIDTH + at + 1) / 4 for at in range(8)}
    runner = Runner(model(f"(float[n,{WIDTH}] h0) => (h8) {{ {lines} }}", **widening), device)
    for _ in range(3):
        assert checked(runner, {"h0": floats(rng, 200, WIDTH)}).offloaded == 1


def test_branches_that_crowd_the_device_run_one_at_a_time(rng, device, monkeypatch, replayed):
    monkeypatch.setattr(device.design, "bank_bytes", 600 * ROW_BYTES)
    lines = " ".join(f"{name} = MatMul(x, w{name})" for name in "abcd")
    text = f"(float[n,{WIDTH}] x) => (y) {{ {lines} y = Sum(a, b, c, d) }}"
    runner = Runner(model(text, **weights(rng, ["wa", "wb", "wc", "wd"])), device)
    for n in (200, 200, 1, 1, 1, 200):
        result = checked(runner, {"x": floats(rng, n, WIDTH)})
        assert (result.offloaded, result.launches) == (1, 4)
    assert replayed == [4, 4]


def test_an_interrupted_inference_leaves_the_runner_right(rng, device):
    runner = Runner(chain(rng, 4), device)
    checked(runner, {"h0": floats(rng, 3, WIDTH)})

    def interrupt(stage, done, total):
        if done == 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        runner.run({"h0": floats(rng, 3, WIDTH)}, compare=False, progress=interrupt)
    assert checked(runner, {"h0": floats(rng, 3, WIDTH)}).is_warm


def test_the_caller_may_change_an_output(rng, device):
    text = "(float[4,4] x) => (y, same, flat, w) { y = MatMul(x, w) same = Identity(x) "
    proto = model(text + "flat = Flatten <axis = 0> (x) }", w=floats(rng, 4, 4))
    runner, x = Runner(proto, device), floats(rng, 4, 4)
    for _ in range(3):
        for output in checked(runner, {"x": x}).outputs.values():
            output[...] = 0
    assert x.all()


def test_the_caller_may_change_a_constant_sequence(rng, device):
    text = "(float[4,4] x) => (y, pair) { y = MatMul(x, w) pair = SequenceConstruct(w, w) }"
    runner = Runner(model(text, w=floats(rng, 4, 4)), device)
    for _ in range(2):
        checked(runner, {"x": floats(rng, 4, 4)}).outputs["pair"][0][...] = 0


def test_an_interrupted_change_of_defaults_leaves_the_runner_right(rng, device, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    text = "(float[4,4] x, float[4,4] w) => (y) { y = MatMul(x, w) }"
    runner, x = Runner(model(text, w=floats(rng, 4, 4)), device), floats(rng, 4, 4)
    for before, after in [({"x": x}, {"x": x, "w": x}), ({"x": x, "w": x}, {"x": x})]:
        checked(runner, before)
        with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
            patched.setattr("gemmgen_runtime.models.runner.schedule", interrupt)
            runner.run(after)
        checked(runner, after)


def test_layers_may_unpack_the_same_weights_differently(rng, device):
    text = """(float[1,16] x) => (y, z) {
        y = com.microsoft.MatMulNBits <K = 16, N = 4, bits = 4, block_size = 32> (x, w, s)
        wide = Concat <axis = 1> (x, x)
        z = com.microsoft.MatMulNBits <K = 32, N = 4, bits = 4, block_size = 32> (wide, w, s) }"""
    proto = model(text, w=integers(rng, np.uint8, 4, 1, 16), s=floats(rng, 4))
    assert checked(Runner(proto, device), {"x": floats(rng, 1, WIDTH)}).offloaded == 1


@pytest.mark.parametrize(
    "backend", ["numpy", *(pytest.param(one, marks=pytest.mark.slow) for one in ("hls", "rtl"))]
)
def test_dynamic_scales_reach_a_replayed_program(rng, backend, replayed):
    keys = {"dtype": "uint8", "b_dtype": "int8", "out_dtype": "float32", "programs": True}
    spec = design(**keys, epilogue="bias,dequantize")
    text = "(float[3,16] x) => (y) { y = com.microsoft.DynamicQuantizeMatMul(x, w, s) }"
    proto = model(text, w=integers(rng, "int8", 16, 4), s=np.float32([0.001, 0.002, 0.003, 0.004]))
    with gemmgen.accelerator(spec, backend) as device:
        runner = Runner(proto, device)
        for gain, offset in ((1, 0), (5, 3), (0.1, -0.1)):
            assert checked(runner, {"x": floats(rng, 3, 16) * gain + offset}).offloaded == 1
    assert replayed == [1, 1]


def test_run_ends_with_one_warm_inference(rng, device):
    spec, proto, inputs = design(epilogue="bias,relu"), chain(rng, 2), {"h0": floats(rng, 5, WIDTH)}
    run = gemmgen.run(spec, proto, inputs, accelerator=device)
    record = run.to_dict()
    assert (record["launches"], record["is_warm"], device.launches) == (2, True, 4)
    assert record["transferred"] == {"to_device": 320, "from_device": 320} == run.transferred
    assert 0 < record["cpu_seconds"] < record["host_seconds"] and record["onnxruntime_seconds"] > 0
    assert "driver included; 2 launches; 320 bytes to the device and 320 back" in str(run)
    assert "for one warm inference; onnxruntime alone takes" in str(run)
    assert Inference.from_dict(record).summary() == run.inference.summary()

    later = gemmgen.run(spec, proto, {"h0": floats(rng, 1, 16)}, accelerator=device, compare=False)
    assert device.launches == 6 and "with its planning" in str(later)

    for key in ("launches", "transferred", "host_seconds", "is_warm", "onnxruntime_seconds"):
        del record[key]
    assert "outside the driver" in str(Inference.from_dict(record))


@pytest.mark.parametrize(
    ("backend", "programs"),
    [("numpy", False), ("numpy", True), pytest.param("rtl", True, marks=pytest.mark.slow)],
)
def test_the_host_is_timed_without_the_simulator(rng, backend, programs, monkeypatch):
    keys = {"dtype": "uint8", "b_dtype": "int8", "out_dtype": "float32", "programs": programs}
    text = "(float[3,16] x) => (y) { h = com.microsoft.DynamicQuantizeMatMul(x, w, s) "
    text += "y = com.microsoft.DynamicQuantizeMatMul(h, w, s) }"
    proto = model(text, w=integers(rng, "int8", 16, 16), s=0.002)
    seen, measured = [], Runner._measured
    monkeypatch.setattr(Runner, "_measured", lambda *a: seen.append(measured(*a)) or seen[-1])
    with gemmgen.accelerator(design(**keys, epilogue="bias,dequantize"), backend) as device:
        runner = Runner(proto, device)
        result = runner.run({"x": floats(rng, 3, 16)}, warm=True)
        assert result.ok and result.host_seconds == min(one.host_seconds for one in seen[2:])
        assert all(np.array_equal(one.outputs["y"], result.outputs["y"]) for one in seen)
        assert device.launches == 2 * result.launches == 4
        checked(runner, {"x": floats(rng, 3, 16)})


@pytest.mark.parametrize(
    ("ending", "outputs", "is_gelu"),
    [
        ("p = Mul(x, s) y = Mul(p, half)", "y", True),
        ("p = Mul(half, s) y = Mul(x, p)", "y", True),
        ("p = Mul(x, s) y = Mul(p, one)", "y", False),
        ("p = Mul(z, s) y = Mul(p, half)", "y", False),
        ("p = Mul(x, s) y = Mul(p, half)", "y, e", False),
    ],
)
def test_only_a_whole_gelu_becomes_one_node(rng, device, ending, outputs, is_gelu):
    start = "d = Div(x, root) e = Erf(d) s = Add(e, one)"
    text = f"(float[9] x, float[9] z) => ({outputs}) {{ {start} {ending} }}"
    runner = Runner(model(text, root=2**0.5, one=1.0, half=0.5), device)
    checked(runner, {"x": floats(rng, 9), "z": floats(rng, 9)})
    nodes = with_gelu(runner.graph.nodes, runner.graph.outputs, runner.graph.constants)
    assert len(nodes) == (1 if is_gelu else 5)


@pytest.mark.parametrize("shape", [(), (1,), (4,), (4, 1, 1), (1, 4, 4, 4)])
def test_an_image_with_its_channels_last_meets_any_broadcast(rng, device, shape):
    text = """(float[1,4,4,4] x) => (y) {
        c = Conv(x, w)
        t = Tanh(c)
        sum = Add(t, x)
        y = Mul(sum, gain) }"""
    proto = model(text, w=floats(rng, 4, 4, 1, 1), gain=floats(rng, *shape))
    assert checked(Runner(proto, device), {"x": floats(rng, 1, 4, 4, 4)}).outputs["y"].flags.carray


def test_an_input_may_lie_differently_each_time_beside_a_large_constant(rng, device):
    text = "(float[1,80,64] x) => (y) { placed = Add(x, positions) y = MatMul(placed, w) }"
    proto = model(text, positions=floats(rng, 1, 80, 64), w=floats(rng, 64, 4))
    runner = Runner(proto, device)
    for order in "CFC":
        checked(runner, {"x": np.array(floats(rng, 1, 80, 64), order=order)})
