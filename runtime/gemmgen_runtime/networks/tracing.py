"""Follows a graph node by node, and notes which of its tensors the device could hold.

Nothing is decided here. A layer whose result nobody needs is dropped later, and the host computes
any tensor that is needed and not held.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from itertools import accumulate
from typing import Any

import numpy as np
from onnx import NodeProto

from gemmgen_runtime.machine import Machine
from gemmgen_runtime.models.errors import Unsupported
from gemmgen_runtime.models.geometry import Convolution, Shape
from gemmgen_runtime.models.lowering import MICROSOFT
from gemmgen_runtime.models.operands import Product
from gemmgen_runtime.models.shapes import Shapes
from gemmgen_runtime.models.weights import Array

from . import curves, sliding
from .building import Builder
from .curves import BYTES, Curve, Unrounded, Value
from .parts import LEVELS, Image, Quantization, Tensor

_RESHAPES = ("Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze")
#: The host does these around any of its work, so they need no reason.
_PLUMBING = ("QuantizeLinear", "DequantizeLinear", "Shape", "Size")
_POOLINGS = dict.fromkeys(("MaxPool", "GlobalMaxPool", "ReduceMax"), "max_pool")
_POOLINGS |= dict.fromkeys(("AveragePool", "GlobalAveragePool", "ReduceMean"), "sum_pool")
#: Where the quantised form of each operator has its first operand, and its result's scale. An
#: operand is three inputs: its bytes, its scale and its zero point.
_QLINEAR = {"Add": (0, 6), "AveragePool": (0, 3), "GlobalAveragePool": (0, 3), "Concat": (2, 0)}
#: With a larger scale, the graph's own floats might overflow where the device's sums do not.
_MOST_SCALE = 1e19


class Tracer:
    def __init__(self, design: Machine, shapes: Shapes, opsets: dict[str, int]) -> None:
        self._design, self._shapes, self._opsets = design, shapes, opsets
        self.builder = Builder(design)
        self._values: dict[str, Value] = {}
        #: The tensors of bytes that the device can make, and those that the host would send.
        self.made: dict[str, Tensor] = {}
        self.sent: dict[Image, Tensor] = {}
        #: Those of `made` that come from rounding a layer's sums.
        self.rounded: set[str] = set()
        #: Why a node that reads what the device makes would run on the host, by its first output.
        self.reasons: dict[str, str] = {}

    def add_product(self, product: Product) -> None:
        """One that is not followed is planned alone, and gives its own reasons."""
        layer = product.layer
        with suppress(ValueError):
            x = self._curve(layer.a.data)
            if layer.a.scale and x.values.dtype in BYTES and self._takes(product, x):
                by = self._quantization(layer.a.scale, layer.a.zero, x.values.dtype)
                is_sent = x.image in self.sent
                sums = self.builder.product(product, curves.dequantized(x, by), is_sent)
                if layer.y_scale:
                    self._quantize(layer.node, sums, layer.output, layer.y_scale, layer.y_zero)
                else:
                    self._values[layer.output] = sums

    def add_node(self, node: NodeProto) -> None:
        read = [self._values[name] for name in node.input if name in self._values]
        follows_device = any(map(self._is_made, read))
        try:
            self._follow(node)
            if node.op_type in _RESHAPES:
                return
            reason = "its result is not quantised to bytes"
        except Unsupported as refusal:
            reason = str(refusal)
            if node.op_type == "QuantizeLinear" and read and read[0].node:
                node = read[0].node
        except (ValueError, TypeError, LookupError):  # onnxruntime judges an odd node
            reason = "the device does not take this form of it"
        is_layer = follows_device or node.op_type.endswith("Pool")
        if node.output and is_layer and node.op_type not in _PLUMBING:
            self.reasons[node.output[0]] = reason

    def _takes(self, product: Product, x: Curve) -> bool:
        """Whether its weights and its bias are constants that need no more than one call."""
        layer, geometry, b = product.layer, product.geometry, product.form("b")
        if isinstance(geometry, Convolution):
            _require_unflattened(x)
        elif layer.a.transposed or not len(x.shape) == len(product.shape_of(layer.b.data)) == 2:
            return False
        bias = product.shape_of(layer.bias.data) if layer.bias else ()
        is_by_column = isinstance(geometry, Convolution) or math.prod(bias[:-1]) == 1
        if not (product.is_static and is_by_column and geometry.m and b.limits) or b.block:
            return False
        (least, most), fmt = b.limits, self._design.b
        if b.zero is not None and fmt.min <= least - b.zero and most - b.zero <= fmt.max:
            return True
        if product.constant(layer.b.data) is None:
            return False
        weights = product.operand("b")
        centred = weights.values - weights.zero
        return bool(fmt.min <= centred.min() and centred.max() <= fmt.max)

    def _follow(self, node: NodeProto) -> None:
        op, inputs = str(node.op_type), [*node.input, "", ""]
        if node.domain not in ("", MICROSOFT):
            raise Unsupported(f"the device has no {op}")
        if op == "Cast" and self._type(inputs[0]) == self._type(node.output[0]):
            op = "Identity"  # PyTorch writes one after each QuantizeLinear
        if op == "DequantizeLinear":
            self._values[node.output[0]] = self._dequantized(*inputs[:3])
        elif op == "QuantizeLinear":
            if not self._is_made(x := self._values[inputs[0]]):
                raise Unsupported("its input is on the host")
            self._quantize(node, x, node.output[0], *inputs[1:3])
        elif op in curves.ELEMENTWISE and (result := self._elementwise(node)):
            self._keep(node.output[0], result)
        elif op.startswith("QLinear") and op[7:] in _QLINEAR:
            first, last = _QLINEAR[op[7:]]
            places = range(first, last or len(node.input), 3)
            operands = [self._operand(*inputs[at : at + 3]) for at in places]
            (result,) = self._operate(op[7:], node, operands)
            self._quantize(node, result, node.output[0], *inputs[last : last + 2])
        else:
            names = node.input if op in ("Add", "Sum", "Concat") else node.input[:1]
            results = self._operate(op, node, [self._operand(name) for name in names])
            for name, result in zip(filter(None, node.output), results, strict=True):
                self._keep(name, result)

    def _operate(self, op: str, node: NodeProto, operands: Sequence[Value | Array]) -> list[Value]:
        x, shape = operands[0], self._shape(node.output[0])
        if op in _POOLINGS and not isinstance(x, np.ndarray):
            return [self._pooled(op, node, x, shape)]
        if op in ("Resize", "Upsample") and not isinstance(x, np.ndarray):
            return [self._resized(node, x, shape)]
        if not any(self._is_made(one) for one in operands if not isinstance(one, np.ndarray)):
            raise Unsupported("its inputs are on the host")
        if op in _RESHAPES and not isinstance(x, np.ndarray):
            image = x.image if isinstance(x, Curve) else Image(sliding.image_shape(x.shape))
            if not sliding.is_view(image, shape):
                raise Unsupported("it mixes channels and pixels")
            return [x._replace(shape=shape)]
        if op == "Pad" and not isinstance(x, np.ndarray):
            return [self._padded(node, x, shape)]
        if op in ("Add", "Sum") and len(operands) == 2:
            return [self._added(node, operands, shape)]
        if op == "Concat":
            return [self._joined(node, operands, shape)]
        if op in ("Split", "Slice") and isinstance(x, Curve):
            return self._sliced(node, x)
        if op in ("Split", "Slice", *curves.ELEMENTWISE) and isinstance(x, Unrounded):
            raise Unsupported("its input is not quantised")
        if op in curves.ELEMENTWISE:
            raise Unsupported("a table has only one input, and is the same for all channels")
        raise Unsupported(f"the device has no {op}")

    def _elementwise(self, node: NodeProto) -> Value | None:
        """None unless it is a function of one byte, or clamps sums."""
        names, known = list(filter(None, node.input)), self._shapes.values
        numbers = {name: known[name] for name in names if name in known and known[name].size == 1}
        read = {name: self._values.get(name) for name in names if name not in numbers}
        first, shape = read.get(names[0]), self._shape(node.output[0])
        if isinstance(first, Unrounded) and node.op_type in ("Relu", "Clip") and len(read) == 1:
            return first._replace(limits=self._clamped(node, first.limits, numbers))
        found = [x for x in read.values() if isinstance(x, Curve) and x.shape == shape]
        if not found or len(found) < len(read) or not curves.takes(node, found[0].values.dtype):
            return None
        shared = self.builder.on_one_image(found)
        if shared is None or shared[0] in self.sent:
            return None
        if node.op_type == "Relu" and (by := found[0].quantization):  # it keeps the scale
            clamped = self.builder.mapped(node, found[0].image, np.maximum(LEVELS, by.zero))
            return found[0]._replace(image=clamped, node=node)
        image, inputs = shared[0], dict(zip(read, shared[1], strict=True))
        values = curves.evaluated(node, inputs, numbers, self._opsets)
        if values.dtype not in BYTES:
            return Curve(image, shape, values, node=node)
        mapped = self.builder.mapped(node, image, curves.levels_of(values))
        return curves.bytes_in(mapped, shape, values.dtype)

    def _clamped(
        self, node: NodeProto, limits: tuple[float, float], numbers: dict[str, Array]
    ) -> tuple[float, float]:
        given = sliding.options_of(node) if node.op_type == "Clip" else {"min": 0}
        pairs = zip(("min", "max"), node.input[1:], strict=False)
        given |= {key: numbers[name].item() for key, name in pairs if name}
        least, most = np.fmin(np.fmax(limits, given.get("min", -np.inf)), given.get("max", np.inf))
        return least, most

    def _pooled(self, op: str, node: NodeProto, x: Value, shape: Shape) -> Value:
        options, operation, builder = sliding.options_of(node), _POOLINGS[op], self.builder
        _require_unflattened(x)
        if options.get("channels_last") or any(node.output[1:]):
            raise Unsupported("the kernel gives no indices, and takes models with channels first")
        if op.startswith("Reduce"):
            axes = self._listed(node, 1) or options.get("axes", ())
            if not sliding.are_pixels(axes, len(x.shape)):
                raise Unsupported("the kernel reduces only over all pixels")
        if op in ("MaxPool", "AveragePool"):
            windows = sliding.of_pooling(operation, options, x.shape, shape)
        else:
            windows = sliding.whole(operation, sliding.image_shape(x.shape))
        sliding.require_limits(self._design, windows)
        if operation == "sum_pool":
            return builder.average(node, x, windows, shape)
        if isinstance(x, Curve):
            x = builder.in_order(x, node)
        return self._moved(node, [x], shape, lambda xs: builder.maximum(node, xs[0], windows))

    def _resized(self, node: NodeProto, x: Value, shape: Shape) -> Value:
        if not all(name in self._shapes.values for name in node.input[1:] if name):
            raise Unsupported("its region or its scales are not constant")
        names = node.input[1:2] if len(node.input) == 2 else node.input[2:3]
        scales = [self._shapes.values[name] for name in names if name]
        windows = sliding.of_resizing(node, self._opsets.get("", 1), scales, x.shape, shape)
        sliding.require_limits(self._design, windows)
        return self._moved(node, [x], shape, lambda xs: self.builder.maximum(node, xs[0], windows))

    def _padded(self, node: NodeProto, x: Value, shape: Shape) -> Value:
        _require_unflattened(x)
        options, name = sliding.options_of(node), "".join(node.input[2:3])
        if options.get("mode", b"constant") != b"constant":
            raise Unsupported("the kernel pads only with a constant")
        pads = options.get("pads") or self._listed(node, 1)
        windows = sliding.of_padding(self._design, pads, self._listed(node, 3), x.shape, shape)
        value = self._shapes.values[name].item() if name else options.get("value", 0)
        if isinstance(x, Curve) and value in x.values:
            image = self.builder.padded(node, x.image, windows, int((x.values == value).argmax()))
            return x._replace(image=image, shape=shape)

        def make(to: Quantization) -> Image:
            level = int(curves.quantized(value, to))
            return self.builder.padded(node, self._rounded(x, to, node), windows, level)

        return Unrounded(shape, make, node)

    def _moved(
        self,
        node: NodeProto,
        parts: Sequence[Value],
        shape: Shape,
        move: Callable[[list[Image]], Image],
    ) -> Value:
        """For a node that only selects values, so that its quantiser may come first."""
        for part in parts:
            _require_unflattened(part)
        held = [x for x in parts if isinstance(x, Curve)]
        if len(held) == len(parts) and all(np.array_equal(x.values, held[0].values) for x in held):
            return held[0]._replace(image=move([x.image for x in held]), shape=shape)
        return Unrounded(shape, lambda to: move([self._rounded(x, to, node) for x in parts]), node)

    def _rounded(self, x: Value, to: Quantization, node: NodeProto) -> Image:
        image = self.builder.rounded(x, to, node)
        _require_unflattened(Curve(image, x.shape, LEVELS))
        return image

    def _added(self, node: NodeProto, operands: Sequence[Value | Array], shape: Shape) -> Unrounded:
        a, b = sorted(operands, key=lambda one: isinstance(one, np.ndarray))
        if not isinstance(a, Curve) or isinstance(b, Unrounded):
            raise Unsupported("its input is not quantised")
        if isinstance(b, Curve):
            return self.builder.sum(node, a, b)
        _require_unflattened(a)
        by_channel = (1, shape[1], *[1] * (len(shape) - 2))
        if a.shape != shape or (1,) * (len(shape) - b.ndim) + b.shape != by_channel:
            raise Unsupported("the kernel adds constants only by channel")
        return self.builder.offset(node, a, b.ravel().astype(np.float64))

    def _joined(self, node: NodeProto, operands: Sequence[Value | Array], shape: Shape) -> Value:
        parts = [one for one in operands if not isinstance(one, np.ndarray)]
        if len(parts) < len(operands):
            raise Unsupported("not all its inputs are quantised images")
        if sliding.options_of(node)["axis"] % len(shape) != 1:
            raise Unsupported("the kernel joins only channels")
        return self._moved(node, parts, shape, partial(self.builder.joined, node))

    def _sliced(self, node: NodeProto, x: Curve) -> list[Value]:
        _require_unflattened(x)
        shapes, rank = [self._shape(name) for name in node.output], len(x.shape)
        if node.op_type == "Split":
            ends = [0, *accumulate(shape[1] for shape in shapes)]
            axes = [sliding.options_of(node).get("axis", 0)]
            spans = [range(start, end) for start, end in zip(ends, ends[1:], strict=False)]
        else:
            starts, ends, axes, steps = (self._listed(node, at) for at in range(1, 5))
            axes = axes or list(range(len(starts)))
            cuts = map(slice, starts, ends, steps or [1] * len(starts))
            by_axis = {a % rank: range(x.shape[a])[cut] for a, cut in zip(axes, cuts, strict=True)}
            axes = [axis for axis, span in by_axis.items() if span != range(x.shape[axis])]
            spans = [by_axis.get(1, range(x.shape[1]))]
        are_whole = all(
            span and shape == (x.shape[0], len(span), *x.shape[2:])
            for span, shape in zip(spans, shapes, strict=True)
        )
        if any(axis % rank != 1 for axis in axes) or not are_whole:
            raise Unsupported("the kernel cuts only channels")
        return [
            x._replace(image=self.builder.sliced(node, x.image, span), shape=shape)
            for span, shape in zip(spans, shapes, strict=True)
        ]

    def _quantize(self, node: NodeProto, x: Value, output: str, scale: str, zero: str) -> None:
        dtype = self._type(output)
        image = self.builder.rounded(x, self._quantization(scale, zero, dtype), node)
        self._keep(output, curves.bytes_in(image, x.shape, dtype))
        if isinstance(x, Unrounded):
            self.rounded.add(output)

    def _keep(self, name: str, value: Value) -> None:
        self._values[name] = value
        if isinstance(value, Curve) and value.values.dtype in BYTES and self._is_made(value):
            self.made[name] = Tensor(name, value.image, value.shape, value.values.dtype)

    def _operand(self, name: str, scale: str = "", zero: str = "") -> Value | Array:
        """The real values of a small constant, or else what the device has of a tensor."""
        known = self._shapes.values.get(name)
        if known is None:
            return self._dequantized(name, scale, zero) if scale else self._value(name)
        if not scale:
            return known
        by = self._quantization(scale, zero, known.dtype)
        return np.asarray((curves.levels_of(known) - by.zero) * by.scale)

    def _dequantized(self, name: str, scale: str, zero: str) -> Curve:
        x = self._curve(name)
        return curves.dequantized(x, self._quantization(scale, zero, x.values.dtype))

    def _curve(self, name: str) -> Curve:
        if not isinstance(value := self._value(name), Curve):
            raise Unsupported("its input is not quantised")
        return value

    def _value(self, name: str) -> Value:
        """Any tensor of bytes will do, since the host can send it."""
        if name not in self._values:
            shape, dtype = self._shape(name), self._type(name)
            if dtype not in BYTES:
                raise Unsupported("its input is not quantised to bytes")
            image = Image(sliding.image_shape(shape))
            self.sent[image] = Tensor(name, image, shape, dtype)
            self._values[name] = curves.bytes_in(image, shape, dtype)
        return self._values[name]

    def _is_made(self, value: Value) -> bool:
        return isinstance(value, Unrounded) or value.image not in self.sent

    def _quantization(self, scale: str, zero: str, dtype: np.dtype[Any]) -> Quantization:
        known, names = self._shapes.values, filter(None, (scale, zero))
        if dtype not in BYTES or not all(name in known and known[name].size == 1 for name in names):
            raise Unsupported("the kernel keeps only bytes with one constant scale")
        if known[scale].dtype != np.float32 or not 0 < known[scale].item() < _MOST_SCALE:
            raise Unsupported(f"its scale is not a float32 between 0 and {_MOST_SCALE:g}")
        level = (int(known[zero].item()) if zero else 0) - int(np.iinfo(dtype).min)
        return Quantization(known[scale].item(), level)

    def _shape(self, name: str) -> Shape:
        if not isinstance(tensor := self._shapes.tensors.get(name), np.ndarray):
            raise Unsupported("its shapes depend on the data")
        return tuple(tensor.shape)

    def _type(self, name: str) -> np.dtype[Any]:
        return np.asarray(self._shapes.tensors[name]).dtype

    def _listed(self, node: NodeProto, at: int) -> list[int]:
        """An optional input that holds constant integers."""
        name = "".join(node.input[at : at + 1])
        return list(self._shapes.values[name].tolist()) if name else []


def _require_unflattened(x: Value) -> None:
    if isinstance(x, Curve) and sliding.image_shape(x.shape) != x.image.shape:
        raise Unsupported("its input is a flattened image")
