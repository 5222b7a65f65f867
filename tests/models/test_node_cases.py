"""ONNX's own node tests pass through `run` unchanged, with their products on the kernel."""

from importlib import import_module

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnx.backend.test.case import node
from support import images
from support.models import design

import gemmgen

FLOAT_OPS, INTEGER_OPS = ["gemm", "matmul", "conv"], ["matmulinteger", "convinteger"]
QLINEAR_OPS = ["qlinearmatmul", "qlinearconv"]
FLOATS = design(epilogue="scale,accumulate,bias")
#: Each with the operators that it can do.
DESIGNS = {
    "float32": (design(), FLOAT_OPS),
    "float32 with steps": (FLOATS, FLOAT_OPS),
    "int8": (design(dtype="int8"), INTEGER_OPS + QLINEAR_OPS),
    "uint8": (design(dtype="uint8"), INTEGER_OPS + QLINEAR_OPS),
    "int8 to int8": (
        design(dtype="int8", out_dtype="int8", epilogue="bias,requantize"),
        QLINEAR_OPS,
    ),
    "float32 with convolution": (images.FLOATS, ["conv"]),
    "int8 with convolution": (design(dtype="int8", convolution=True), ["convinteger"]),
    "int8 images": (images.BYTES, ["qlinearconv"]),
}


def _cases(op):
    """Importing an operator's module registers its cases."""
    import_module(f"onnx.backend.test.case.node.{op}")
    return [
        case
        for case in node._NodeTestCases
        if [one.op_type.lower() for one in case.model.graph.node] == [op]
    ]


def _array(value):
    return numpy_helper.to_array(value) if isinstance(value, TensorProto) else np.asarray(value)


def _passes(spec, op, device, compare=False):
    cases = _cases(op)
    assert cases
    for case in cases:
        (inputs, (wanted,)), graph = case.data_sets[0], case.model.graph
        feeds = {info.name: _array(x) for info, x in zip(graph.input, inputs, strict=True)}
        run = gemmgen.run(spec, case.model, feeds, accelerator=device, compare=compare)
        assert [(layer.where, layer.reason) for layer in run.layers] == [("kernel", None)], (
            case.name
        )
        assert run.offloaded == 1
        ours, wanted = run.outputs[graph.output[0].name], _array(wanted)
        assert (ours.dtype, ours.shape) == (wanted.dtype, wanted.shape), case.name
        np.testing.assert_allclose(ours, wanted, case.rtol, case.atol, err_msg=case.name)


@pytest.mark.parametrize(
    ("spec", "op"),
    [pytest.param(s, op, id=f"{name}: {op}") for name, (s, ops) in DESIGNS.items() for op in ops],
)
def test_on_the_reference(spec, op):
    with gemmgen.accelerator(spec) as device:
        _passes(spec, op, device, compare=spec is FLOATS)


@pytest.mark.parametrize(
    ("name", "backend"),
    [
        ("int8", "hls"),
        pytest.param("int8 to int8", "rtl", marks=pytest.mark.slow),
        pytest.param("float32 with steps", "rtl", marks=pytest.mark.slow),
    ],
)
def test_in_a_simulator(name, backend):
    spec, ops = DESIGNS[name]
    with gemmgen.accelerator(spec, backend) as device:
        for op in ops:
            _passes(spec, op, device)
