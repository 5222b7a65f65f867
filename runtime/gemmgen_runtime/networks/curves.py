"""Elementwise nodes as functions of a byte. onnxruntime works each out for all 256 levels."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto

from gemmgen_runtime.models.cpu import Segment
from gemmgen_runtime.models.geometry import Shape
from gemmgen_runtime.models.weights import Array

from .parts import LEVELS, Image, Quantization

BYTES = (np.dtype(np.int8), np.dtype(np.uint8))
#: The operators that take bytes as well as floats.
_ON_BYTES = "Clip Max Min Relu QLinearAdd QLinearLeakyRelu QLinearMul QLinearSigmoid"
_ON_FLOATS = (
    "Abs Add Ceil Celu Cos Div Elu Erf Exp FastGelu Floor Gelu HardSigmoid HardSwish LeakyRelu Log "
    "Mish Mul Neg PRelu Pow QuickGelu Reciprocal Round Selu Sigmoid Sign Sin Softplus Softsign "
    "Sqrt Sub Sum Swish Tanh ThresholdedRelu"
)
ELEMENTWISE = {*_ON_BYTES.split(), *_ON_FLOATS.split()}


class Curve(NamedTuple):
    """A tensor whose every element is a function of one byte of an image."""

    image: Image
    shape: Shape
    #: The element for each level. Bytes are always the levels themselves, in their type.
    values: Array
    #: Where the values are just the image, dequantised.
    quantization: Quantization | None = None
    #: The last node that worked on the values, after which a pass for them is named.
    node: NodeProto | None = None


class Unrounded(NamedTuple):
    """Floats that the device can give only once it is known how they are quantised."""

    shape: Shape
    make: Callable[[Quantization], Image]
    node: NodeProto
    limits: tuple[float, float] = (-np.inf, np.inf)


Value = Curve | Unrounded


def bytes_in(image: Image, shape: Shape, dtype: np.dtype[Any]) -> Curve:
    return Curve(image, shape, (LEVELS + np.iinfo(dtype).min).astype(dtype))


def levels_of(values: Array) -> Array:
    return values.astype(np.int64) - np.iinfo(values.dtype).min


def dequantized(value: Curve, by: Quantization) -> Curve:
    reals = (LEVELS - by.zero).astype(np.float32) * np.float32(by.scale)
    return Curve(value.image, value.shape, reals, by)


def quantized(reals: Any, by: Quantization) -> Array:
    """The levels that QuantizeLinear gives."""
    with np.errstate(all="ignore"):
        steps = np.rint(np.asarray(reals, np.float32) / np.float32(by.scale))
    return np.asarray(np.nan_to_num(steps + by.zero).clip(0, 255), np.int64)


def floor_of(table: Array) -> int | None:
    """The level at which a table clamps from below, if that is all that it does."""
    return int(table[0]) if (table == np.maximum(LEVELS, table[0])).all() else None


def takes(node: NodeProto, dtype: np.dtype[Any]) -> bool:
    return node.op_type in (_ON_BYTES.split() if dtype in BYTES else ELEMENTWISE)


def evaluated(
    node: NodeProto,
    curves: Mapping[str, Array],
    numbers: Mapping[str, Array],
    opsets: Mapping[str, int],
) -> Array:
    """The node's output for each level, from its inputs' and from its constants."""
    scalars = {name: number.reshape(()) for name, number in numbers.items()}
    (values,) = Segment([node], node.output[:1], opsets, scalars).run(curves).values()
    return np.asarray(values)
