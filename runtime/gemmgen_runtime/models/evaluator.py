"""onnx's own evaluator. It is slow, but knows the newest operators and types.

Its convolutions are replaced, since they scale filters wrongly outside two dimensions.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import ModelProto
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from .geometry import Convolution
from .graph import attributes


class Conv(OpRun):
    def _run(self, *inputs: Any, **_: Any) -> tuple[Any, ...]:
        x, w, bias = _padded(inputs, 3)
        return (self._sums(x, None, w, None, bias).astype(x.dtype),)

    def _sums(self, x: Any, x_zero: Any, w: Any, w_zero: Any, bias: Any) -> Any:
        shape = Convolution(attributes(self.onnx_node), x.shape, w.shape)
        a = shape.to_a(x.astype(np.float64) - _by_filter(x_zero, 1))
        b = shape.to_b(w.astype(np.float64) - _by_filter(w_zero, w.ndim))
        return shape.to_output(a @ b) + _by_filter(bias, w.ndim - 1)


class ConvInteger(Conv):
    def _run(self, *inputs: Any, **_: Any) -> tuple[Any, ...]:
        x, w, x_zero, w_zero = _padded(inputs, 4)
        return (self._sums(x, x_zero, w, w_zero, None).astype(np.int64).astype(np.int32),)


class QLinearConv(Conv):
    def _run(self, *inputs: Any, **_: Any) -> tuple[Any, ...]:
        x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias = _padded(inputs, 9)
        scale = _by_filter(x_scale * w_scale / y_scale, w.ndim - 1)
        y = np.rint(self._sums(x, x_zero, w, w_zero, bias) * scale) + y_zero
        limits = np.iinfo(y_zero.dtype)
        return (y.clip(limits.min, limits.max).astype(y_zero.dtype),)


def evaluator(model: ModelProto) -> ReferenceEvaluator:
    return ReferenceEvaluator(model, new_ops=[Conv, ConvInteger, QLinearConv])


def _padded(inputs: tuple[Any, ...], count: int) -> list[Any]:
    return [*inputs, *[None] * (count - len(inputs))]


def _by_filter(values: Any, rank: int) -> Any:
    """Along the first of `rank` axes. An input that is left out counts as 0."""
    return 0 if values is None else values.astype(np.float64).reshape(-1, *[1] * (rank - 1))
