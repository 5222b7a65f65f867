"""The packages that only models need."""

from importlib import import_module

from gemmgen.base.errors import ToolError


def require_onnx() -> None:
    try:
        import_module("onnx")
        import_module("onnxruntime")
    except ImportError:
        raise ToolError(
            'an ONNX model needs onnx and onnxruntime: run pip install ".[models]" in '
            "gemmgen's folder"
        ) from None
