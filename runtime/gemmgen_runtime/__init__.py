"""What runs beside a gemmgen kernel: its description, its driver and the model runner.

This package imports nothing of gemmgen, so a copy of it runs on a board. It needs Python 3.8 and
numpy 1.20. `models` needs Python 3.10, onnx and onnxruntime.
"""
