"""An int8 linear layer with bias and ReLU, against onnxruntime. Needs `onnx` and `onnxruntime`."""

import sys
from pathlib import Path

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

import gemmgen

SPEC = gemmgen.load(Path(__file__).with_name("int8_layers.yaml"))


def run_onnx(x, constants):
    """The integer product, and the layer as quantisation tools export it."""
    nodes = [
        helper.make_node("MatMulInteger", ["x", "w"], ["product"]),
        helper.make_node("DequantizeLinear", ["x", "x_scale", "x_zero"], ["real_x"]),
        helper.make_node("DequantizeLinear", ["w", "w_scale"], ["real_w"], axis=1),
        helper.make_node("DequantizeLinear", ["bias", "bias_scale"], ["real_bias"], axis=0),
        helper.make_node("Gemm", ["real_x", "real_w", "real_bias"], ["linear"]),
        helper.make_node("Relu", ["linear"], ["real_y"]),
        helper.make_node("QuantizeLinear", ["real_y", "y_scale", "y_zero"], ["y"]),
    ]
    tensor = helper.make_tensor_value_info
    graph = helper.make_graph(
        nodes,
        "linear",
        [tensor("x", TensorProto.INT8, x.shape)],
        [tensor("product", TensorProto.INT32, None), tensor("y", TensorProto.INT8, None)],
        [numpy_helper.from_array(np.asarray(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    options = onnxruntime.SessionOptions()
    # Fused, the layer would use int8 instructions that saturate on some processors.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, {"x": x})


def main(backend="rtl", samples=40, inputs=96, outputs=50):
    rng = np.random.default_rng(0)
    x = rng.integers(-128, 128, (samples, inputs), np.int8)
    w = rng.integers(-127, 128, (inputs, outputs), np.int8)
    bias = rng.integers(-20_000, 20_000, outputs, np.int32)
    x_scale, w_scale = np.float32(0.02), rng.uniform(0.002, 0.01, outputs).astype(np.float32)
    y_scale, x_zero, y_zero = np.float32(0.01 * np.sqrt(inputs)), np.int8(-7), np.int8(-100)

    constants = {"w": w, "bias": bias, "bias_scale": x_scale * w_scale, "w_scale": w_scale}
    constants |= {"x_scale": x_scale, "x_zero": x_zero, "y_scale": y_scale, "y_zero": y_zero}
    product, y = run_onnx(x, constants)

    # On a board, Accelerator.pynq("gemm.bit") takes the place of gemmgen.accelerator.
    with gemmgen.accelerator(SPEC.replace(out_dtype="int32", epilogue=[]), backend) as device:
        np.testing.assert_array_equal(device.matmul(x, w), product)
    print(f"The integer product equals onnxruntime's, in {device.cycles:,} cycles")

    layer = gemmgen.requantization(
        w,
        a_scale=x_scale,
        a_zero=x_zero,
        b_scale=w_scale,
        c_scale=y_scale,
        c_zero=y_zero,
        bias=bias,
    )
    with gemmgen.accelerator(SPEC, backend) as device:
        fused = device.matmul(x, device.upload(w, "b"), **layer.options(), relu=True)
    # onnxruntime rescales in float32, and so can fall on the other side of a tie.
    difference = np.abs(fused.astype(int) - y)
    assert difference.max() <= 1
    print(
        f"The layer is within 1 of it ({difference.mean():.2%} differ), in {device.cycles:,} cycles"
    )


if __name__ == "__main__":
    main(*sys.argv[1:2])
