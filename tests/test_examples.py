"""The example programs on both outputs. Each compares its own result with an outside oracle."""

import runpy
import shutil

import numpy as np
import pytest
from support.example_specs import EXAMPLES
from support.outputs import slow

import gemmgen

both_outputs = pytest.mark.parametrize("backend", ["hls", "rtl"])


def run_example(name, **options):
    runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](**options)


@both_outputs
@pytest.mark.parametrize(
    ("name", "last_line"),
    [
        ("training", "The products sent 0 more bytes."),
        ("attention", "3 heads agree with numpy, in "),
    ],
)
def test_float_layers(name, last_line, backend, capsys):
    run_example(name, backend=backend)
    assert capsys.readouterr().out.splitlines()[-1].startswith(last_line)


@pytest.mark.parametrize("backend", ["hls", pytest.param("rtl", marks=pytest.mark.slow)])
def test_quantized_linear(backend, capsys):
    pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    run_example("quantized_linear", backend=backend)
    assert "The layer is within 1 of it" in capsys.readouterr().out


@pytest.mark.parametrize("backend", ["numpy", *map(slow, ["hls", "rtl"])])
def test_convolution(backend, capsys):
    run_example("convolution", backend=backend)
    assert capsys.readouterr().out == "2 images agree with numpy, in 2 launches\n"


@both_outputs
@pytest.mark.parametrize("dtype", ["int32", pytest.param("float32", marks=pytest.mark.slow)])
def test_shortest_paths(dtype, backend, capsys):
    pytest.importorskip("scipy")
    run_example("shortest_paths", backend=backend, nodes=9, dtypes=[dtype])
    printed = capsys.readouterr().out
    assert printed.startswith(f"{dtype}: all 81 pairs equal scipy's")
    assert ", 0 without a path" not in printed


@pytest.mark.parametrize(
    ("backend", "compiler"), [("hls", None), slow("rtl", None), slow("rtl", "clang++")]
)
def test_perceptron(backend, compiler, capsys, monkeypatch):
    if compiler:
        monkeypatch.setenv("CXX", shutil.which(compiler) or pytest.skip(f"needs {compiler}"))
    run_example("perceptron", backends=[backend])
    assert capsys.readouterr().out.startswith(f"{backend}: all 101 rows equal numpy's")


def test_perplexity_of_a_small_random_model(capsys):
    config = {"num_hidden_layers": 1, "num_attention_heads": 4}
    config |= {"rope_theta": 100, "rms_norm_eps": 1e-5}
    shapes = {"self_attn.k": (32, 64), "self_attn.v": (32, 64)}
    shapes |= dict.fromkeys(
        ("self_attn.q", "self_attn.o", "mlp.gate", "mlp.up", "mlp.down"), (64, 64)
    )
    shapes = {f"layers.0.{name}_proj": shape for name, shape in shapes.items()}
    rng = np.random.default_rng(0)
    weights = {n: rng.normal(0, 0.1, s) for n, s in (shapes | {"embed_tokens": (50, 64)}).items()}
    for name in ("layers.0.input_layernorm", "layers.0.post_attention_layernorm", "norm"):
        weights[name] = np.ones(64)
    weights = {f"model.{name}.weight": values for name, values in weights.items()}
    run_example("perplexity", model=(config, weights, rng.integers(0, 50, 20)))
    lines = capsys.readouterr().out.splitlines()[1:]
    alone, float32, *quantised = (float(line.split()[-1]) for line in lines)
    assert float32 == pytest.approx(alone, abs=0.002)
    assert [1e-4 < abs(figure / alone - 1) < 0.2 for figure in quantised] == [True, True]


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.name)
def test_every_spec_is_accepted(path):
    assert gemmgen.check(gemmgen.load(path)).ok
