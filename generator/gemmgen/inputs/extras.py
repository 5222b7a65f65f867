"""The packages that only models need."""

from importlib import import_module

from gemmgen.base.errors import ToolError


def require_onnx() -> None:
    _require("an ONNX model", "onnx", "onnxruntime")


def require_gguf() -> None:
    _require("a GGUF file", "gguf")


def _require(user: str, *packages: str) -> None:
    try:
        for package in packages:
            import_module(package)
    except ImportError:
        raise ToolError(
            f'{user} needs {" and ".join(packages)}: run pip install ".[models]" in '
            "gemmgen's folder"
        ) from None
