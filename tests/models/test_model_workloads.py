"""A model as the workload of `check`, `explore` and `simulate`."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.models import design, floats, integers, model

import gemmgen
from gemmgen import InputError, Problem
from gemmgen.commands.explore.model_keys import keys_for
from gemmgen.inputs import read_model, resolve_work

RNG = np.random.default_rng(0)
#: Attention, with its shapes computed inside the graph as exporters write them.
ATTENTION = """(float[batch,tokens,32] x) => (y) {
    [query] q = MatMul(x, wq)
    [key] k = MatMul(x, wk)
    shape = Shape(q)
    leading = Gather(shape, first_two)
    split = Concat <axis = 0> (leading, heads)
    q4 = Reshape(q, split)
    k4 = com.microsoft.Gelu(k)
    k5 = Reshape(k4, split)
    qt = Transpose <perm = [0, 2, 1, 3]> (q4)
    kt = Transpose <perm = [0, 2, 3, 1]> (k5)
    [scores] y = MatMul(qt, kt) }"""
LLAMA = {"model_type": "llama", "hidden_size": 4096, "intermediate_size": 11008}
LLAMA |= {"num_attention_heads": 32, "num_hidden_layers": 32, "vocab_size": 32000}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def saved(proto, **options):
    onnx.save(proto, "m.onnx", **options)
    return "m.onnx"


def attention(**options):
    weights = {"wq": floats(RNG, 32, 256), "wk": floats(RNG, 32, 256)}
    shapes = {"first_two": np.array([0, 1]), "heads": np.array([4, -1])}
    return saved(model(ATTENTION, 11, **weights, **shapes), **options)


def config(fields):
    Path("config.json").write_text(json.dumps(fields))
    return "config.json"


@pytest.mark.parametrize("external", [False, True])
def test_like_layers_are_merged_and_keep_their_names(external):
    path = attention(save_as_external_data=external, size_threshold=0)
    work = resolve_work(workload=path, dims={"batch": 2, "tokens": 10})
    assert work == (
        Problem(20, 32, 256, count=2, name="query, key"),
        Problem(10, 64, 10, batch=8, name="scores"),
    )
    calls = gemmgen.check(design(), workload=path, dims=["batch=2,tokens=10"]).to_dict()
    assert list(calls["predicted"]["calls"][0]["merged"]) == ["query", "key"]


def test_weights_are_not_read():
    """The file of these 4 GiB of weights is a hole."""
    proto = model("(float[1,32768] x) => (y) { y = MatMul(x, w) }")
    w = proto.graph.initializer.add(name="w", dims=[32768] * 2, data_type=1, data_location=1)
    w.external_data.add(key="location", value="w.bin")
    with open("w.bin", "wb") as file:
        file.truncate(4 << 30)
    from gemmgen_runtime.models.graph import load_graph

    assert load_graph(saved(proto), weights=False).constants["w"].strides == (0, 0)
    assert resolve_work(workload="m.onnx") == (Problem(1, 32768, 32768, name="y"),)


@pytest.mark.parametrize(
    ("dims", "message"),
    [
        ({"batch": 1}, "m.onnx: no value for tokens; add --dim tokens=N"),
        ({"token": 1}, "m.onnx: it has no dimension 'token'; did you mean 'tokens'?"),
        (["batch"], "dim is 'batch', but it must be NAME=VALUE"),
        ({"batch": -1}, "dim batch is -1, but it must be a whole number from 0 to 4294967295"),
    ],
)
def test_free_dimensions(dims, message):
    with pytest.raises(InputError) as refusal:
        resolve_work(workload=attention(), dims=dims)
    assert str(refusal.value) == message


def test_a_shape_that_depends_on_the_data_is_not_guessed():
    text = """(float[8,4] x, bool[8] keep) => (y) {
        a = MatMul(x, w)
        rows = Compress <axis = 0> (a, keep)
        y = MatMul(rows, w) }"""
    with pytest.warns(UserWarning, match=r"left out y \(MatMul\).* after rows \(Compress\)"):
        assert len(resolve_work(workload=saved(model(text, w=floats(RNG, 4, 4))))) == 1


_BRANCHES = """If (flag) <
    then_branch = yes () => (float[8,4] p) {{ p = Relu(a) }},
    else_branch = no () => (float[{rows},4] q) {{ q = Relu({other}) }}>"""
_REPEATS = """Loop (trips, "") <body = step (int64 i, bool go) => (bool on, float[8,4] p) {
    on = Identity(go)
    p = Relu(a) }>"""


def _after_control_flow(node):
    text = f"""(float[8,4] x, bool flag, int64 trips) => (y) {{
        a = MatMul(x, w)
        rows = {node}
        y = MatMul(rows, w) }}"""
    return resolve_work(workload=saved(model(text, w=floats(RNG, 4, 4))))


@pytest.mark.parametrize("node", [_BRANCHES.format(rows=4, other="w"), _REPEATS])
def test_a_shape_that_the_data_chooses_by_a_branch_or_a_loop_is_not_guessed(node):
    with pytest.warns(UserWarning, match=r"left out y \(MatMul\).* after rows"):
        assert [(p.n, p.count) for p in _after_control_flow(node)] == [(8, 1)]


def test_a_shape_that_both_branches_give_is_known():
    work = _after_control_flow(_BRANCHES.format(rows=8, other="x"))
    assert [(p.n, p.count) for p in work] == [(8, 2)]


def test_the_resnet_50_that_comes_with_onnx():
    path = Path(onnx.__file__).parent / "backend/test/data/light/light_resnet50.onnx"
    work = resolve_work(workload=path, layouts=["NN", "NT"])
    assert sum(problem.count for problem in work) == 54
    assert sum(problem.count * problem.macs for problem in work) == pytest.approx(4.09e9, 0.002)
    assert [(p.n, p.k, p.m, p.layout) for p in (work[0], work[-1])] == [
        (112 * 112, 147, 64, "NN"),
        (1, 2048, 1000, "NT"),
    ]


def test_a_bert_config():
    fields = {"model_type": "bert", "hidden_size": 384, "intermediate_size": 1536}
    path = config(fields | {"num_attention_heads": 12, "num_hidden_layers": 6})
    assert resolve_work(workload=path, dims={"tokens": 128}, layouts=["NN", "NT"]) == (
        Problem(128, 384, 384, count=24, name="query, key, value, attention-out"),
        Problem(128, 32, 128, "NT", 12, 6, "scores"),
        Problem(128, 128, 32, "NN", 12, 6, "context"),
        Problem(128, 384, 1536, count=6, name="up"),
        Problem(128, 1536, 384, count=6, name="down"),
    )


@pytest.mark.parametrize(
    ("fields", "weights"),
    [
        # Published parameter counts, less the embeddings, norms and biases.
        (LLAMA, 6_738_415_616 - 32000 * 4096 - 65 * 4096),
        (
            LLAMA | {"model_type": "mistral", "intermediate_size": 14336, "num_key_value_heads": 8},
            7_241_732_096 - 32000 * 4096 - 65 * 4096,
        ),
        (
            {"model_type": "gpt2", "n_embd": 768, "n_head": 12, "n_layer": 12, "vocab_size": 50257},
            124_439_808 - 1024 * 768 - 12 * 13 * 768 - 2 * 768,
        ),
    ],
)
def test_a_decoded_token_meets_each_weight_once(fields, weights):
    work = resolve_work(workload=config(fields), dims={"tokens": 1, "context": 100})
    attention = [p for p in work if p.name in ("scores", "context")]
    assert sum(p.count * p.macs for p in work if p not in attention) == weights
    width = fields.get("hidden_size") or fields["n_embd"]
    assert [problem.macs for problem in attention] == [100 * width] * 2


def test_query_heads_that_share_keys_are_rows_of_one_product():
    path = config(LLAMA | {"num_key_value_heads": 8})
    work = resolve_work(workload=path, dims={"tokens": 1, "context": 500, "batch": 3})
    assert Problem(4, 128, 500, "NN", 24, 32, "scores") in work


@pytest.mark.parametrize(
    ("fields", "dims", "message"),
    [
        (LLAMA, {}, "config.json: no value for tokens; add --dim tokens=N"),
        (LLAMA, {"tokens": 8, "context": 4}, "context is 4, but it counts every position"),
        (LLAMA | {"num_key_value_heads": 5}, {"tokens": 1}, "5 does not divide 32"),
    ],
)
def test_refused_configs(fields, dims, message):
    with pytest.raises(InputError, match=message):
        resolve_work(workload=config(fields), dims=dims)


def quantized():
    text = """(uint8[16,64] x) => (y) {
        xr = DequantizeLinear(x, s, z)
        wr = DequantizeLinear(w, s)
        p = Gemm <transB = 1> (xr, wr)
        r = Relu(p)
        y = QuantizeLinear(r, s, z) }"""
    return saved(model(text, s=0.01, z=np.uint8(3), w=integers(RNG, "int8", 32, 64)))


def test_explore_takes_what_is_not_pinned_from_the_model():
    sizes = {"pes": 4, "lanes": 4, "tile_n": 16, "tile_m": 32, "k_width": 1, "units": 1}
    spec = gemmgen.explore(workload=quantized(), device="kv260", top=1, **sizes).best.spec
    assert (spec.dtype, spec.b_dtype, spec.out_dtype) == ("uint8", "int8", "uint8")
    assert (spec.layouts, spec.epilogue) == (("NT",), ("bias", "requantize", "relu"))
    run = gemmgen.run(spec, "m.onnx", {"x": integers(RNG, "uint8", 16, 64)})
    assert run.layers[0].fused == ("bias", "requantize", "relu")
    assert gemmgen.simulate(spec, workload="m.onnx", backend="numpy").runs[0].problem.macs == 32768


@pytest.mark.parametrize(
    ("pins", "keys"),
    [
        ({"dtype": "int8"}, {"b_dtype": "int8", "out_dtype": "int8"}),
        ({"out_dtype": "int32"}, {"dtype": "uint8", "epilogue": ("bias", "relu")}),
        ({"dtype": "bfloat16"}, {"b_dtype": "bfloat16", "epilogue": ("relu",)}),
        ({"b_dtype": "ap_fixed<8,3>"}, {"dtype": "ap_fixed<8,3>", "epilogue": ("relu",)}),
    ],
)
def test_the_other_keys_follow_a_pin(pins, keys):
    taken = keys_for(read_model(quantized(), None), pins)
    assert keys.items() <= taken.items()
    assert gemmgen.check(design(**pins, **taken)).ok
