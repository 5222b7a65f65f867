"""What runs beside a gemmgen kernel: its description, its driver and the model runner.

This package imports nothing of gemmgen, so a copy of it runs on a board. It needs Python 3.8 and
numpy 1.20. `models` and `networks` need Python 3.10, onnx and onnxruntime.
"""

from pkgutil import extend_path

# A generated project holds only the modules that it needs. If its copy is imported first, the
# others come from the installed gemmgen, or from another project on sys.path.
__path__ = extend_path(__path__, __name__)
