"""The example programs on both outputs. Each compares its own result with an outside oracle."""

import runpy

import pytest
from support.example_specs import EXAMPLES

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
        ("convolution", "2 images agree with a direct convolution, in "),
    ],
)
def test_float_layers(name, last_line, backend, capsys):
    run_example(name, backend=backend)
    assert capsys.readouterr().out.splitlines()[-1].startswith(last_line)


@both_outputs
def test_quantized_linear(backend, capsys):
    pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    run_example("quantized_linear", backend=backend)
    assert "The layer is within 1 of it" in capsys.readouterr().out


@both_outputs
@pytest.mark.parametrize("dtype", ["int32", pytest.param("float32", marks=pytest.mark.slow)])
def test_shortest_paths(dtype, backend, capsys):
    pytest.importorskip("scipy")
    run_example("shortest_paths", backend=backend, nodes=9, dtypes=[dtype])
    printed = capsys.readouterr().out
    assert printed.startswith(f"{dtype}: all 81 pairs equal scipy's")
    assert ", 0 without a path" not in printed


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.name)
def test_every_spec_is_accepted(path):
    assert gemmgen.check(gemmgen.load(path)).ok
