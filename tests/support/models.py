"""Small ONNX models, written in ONNX's text format, and what onnxruntime makes of them."""

import numpy as np
import onnx
import onnxruntime
from onnx import numpy_helper

import gemmgen
from gemmgen_runtime.models.cpu import saturates
from gemmgen_runtime.models.unsigned import with_unsigned_operands

TINY = {"pes": 2, "lanes": 2, "tile_n": 8, "tile_m": 8}


def design(**keys):
    return gemmgen.Spec(**TINY | keys)


def model(text, opset=21, **constants):
    """`text` is the graph's signature and body, such as `(float[2] x) => (y) { y = Relu(x) }`."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
    parsed = onnx.parser.parse_model(f"{header} graph {text}")
    for name, value in constants.items():
        array = np.float32(value) if isinstance(value, float) else value
        parsed.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return parsed


def expected(proto, inputs):
    """The outputs with no optimiser, and with exact integer sums on any processor."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = 4, 1
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    if saturates() and (exact := with_unsigned_operands(proto)):
        proto = exact.model
    return onnxruntime.InferenceSession(proto.SerializeToString(), options).run(None, inputs)


def integers(rng, dtype, *shape):
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def floats(rng, *shape):
    return rng.normal(size=shape).astype(np.float32)
