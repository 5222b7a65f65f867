"""The example programs on both outputs. Each compares its own result with an outside oracle."""

import runpy

import pytest
from support.example_specs import EXAMPLES

import gemmgen

BOTH = "bit for bit in HLS C++, HLS C++ with bounded streams and RTL"


def run_example(name, **options):
    runpy.run_path(str(EXAMPLES / f"{name}.py"))["main"](**options)


@pytest.mark.parametrize(("name", "calls"), [("training", 3), ("attention", 2), ("convolution", 1)])
def test_float_layers(name, calls, capsys):
    run_example(name)
    assert capsys.readouterr().out.count(BOTH) == calls


def test_quantized_linear(capsys):
    pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    run_example("quantized_linear")
    assert capsys.readouterr().out.count(BOTH) == 2


@pytest.mark.parametrize("dtype", ["int32", pytest.param("float32", marks=pytest.mark.slow)])
def test_shortest_paths(dtype, capsys):
    pytest.importorskip("scipy")
    run_example("shortest_paths", nodes=9, dtypes=[dtype])
    printed = capsys.readouterr().out
    assert printed.startswith(f"{dtype}: all 81 pairs equal scipy's")
    assert ", 0 without a path" not in printed


@pytest.mark.parametrize("path", sorted(EXAMPLES.glob("*.yaml")), ids=lambda path: path.name)
def test_every_spec_is_accepted(path):
    assert gemmgen.check(gemmgen.load(path)).ok
