"""Runs an ONNX model: its products on a gemmgen kernel, and all else in onnxruntime.

    runner = Runner("model.onnx", accelerator)
    result = runner.run({"x": x})

`accelerator` is the generated driver's `Accelerator`. This package needs only numpy, onnx and
onnxruntime, and imports nothing else from gemmgen, so that a copy of it runs on a board.
"""

from .errors import ModelError
from .result import Inference, LayerResult
from .runner import Runner

__all__ = ["Inference", "LayerResult", "ModelError", "Runner"]
