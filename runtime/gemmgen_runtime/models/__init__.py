"""Runs an ONNX model: its products on a gemmgen kernel, and all else in onnxruntime.

    runner = Runner("model.onnx", accelerator)
    result = runner.run({"x": x})

`accelerator` is the generated driver's `Accelerator`. This package needs onnx and onnxruntime.
"""

from .errors import ModelError
from .result import Inference, LayerResult
from .runner import Runner

__all__ = ["Inference", "LayerResult", "ModelError", "Runner"]
