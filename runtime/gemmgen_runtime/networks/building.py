"""Makes a layer for each thing that the graph does to images. `fusing` then joins most of them."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import accumulate

import numpy as np
from onnx import NodeProto

from gemmgen_runtime.interface import RESIDUAL_FRACTION_BITS, RESIDUAL_SCALE_BITS
from gemmgen_runtime.intmath import round_up
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.models.errors import Unsupported
from gemmgen_runtime.models.geometry import Shape
from gemmgen_runtime.models.graph import label
from gemmgen_runtime.models.operands import Product
from gemmgen_runtime.models.weights import Array
from gemmgen_runtime.windows import Windows

from . import sliding
from .curves import Curve, Unrounded, Value, floor_of, quantized
from .parts import LEVELS, DeviceLayer, Image, Quantization, Residual, pointwise

_MOST_RATIO = 1 << RESIDUAL_SCALE_BITS - RESIDUAL_FRACTION_BITS


class Builder:
    """Raises `Unsupported` for what the design cannot do."""

    def __init__(self, design: Machine) -> None:
        self._design, self._word = design, design.per_word(design.a)
        self.layers: list[DeviceLayer] = []
        #: For an image that a table makes: the image that it is made of, and the table.
        self._origins: dict[Image, tuple[Image, Array]] = {}
        #: The layer that makes each padded image.
        self._paddings: dict[Image, DeviceLayer] = {}

    def product(self, product: Product, x: Curve, is_sent: bool) -> Unrounded:
        design, geometry, node = self._design, product.geometry, product.layer.node
        _, by = _quantized(x)
        windows, groups = sliding.of_product(design, product, x.image, is_sent)
        self._require_room(windows.terms(design) if windows else geometry.k)

        def make(to: Quantization) -> Image:
            output = Image(sliding.image_shape(geometry.shape))
            layer = self._add(node, x.image, output, windows, by, to)
            layer.groups, layer.product = groups, product
            return output

        return Unrounded(geometry.shape, make, node, (0 if product.layer.relu else -np.inf, np.inf))

    def maximum(self, node: NodeProto, x: Image, windows: Windows) -> Image:
        return self._add(node, x, _result(x, windows), windows).output

    def in_order(self, x: Curve, node: NodeProto) -> Curve:
        """The same values, with a higher level for each higher one."""
        if np.isnan(x.values).any():
            raise Unsupported("its input may be NaN, which has no place in an order")
        order = np.argsort(x.values, kind="stable")
        image = self.mapped(x.node or node, x.image, np.argsort(order))
        return x._replace(image=image, values=x.values[order])

    def average(self, node: NodeProto, x: Value, windows: Windows, shape: Shape) -> Unrounded:
        image, by = _quantized(x)
        self._require_room(windows.taps)

        def make(to: Quantization) -> Image:
            layer = self._add(node, image, _result(image, windows), windows, by, to)
            layer.gain /= windows.taps
            return layer.output

        return Unrounded(shape, make, node)

    def padded(self, node: NodeProto, x: Image, windows: Windows, level: int) -> Image:
        """A layer that reads the result with the same padding of its own reads `x` instead."""
        same = Quantization(1, level)
        layer = self._add(node, x, _result(x, windows), windows, same, same)
        layer.picks = tuple(range(x.channels * windows.on_array))
        self._paddings[layer.output] = layer
        return layer.output

    def sum(self, node: NodeProto, a: Curve, b: Curve) -> Unrounded:
        if "residual" not in self._design.epilogue:
            raise Unsupported("it needs a design with the residual step")
        if (a.shape, a.image.shape) != (b.shape, b.image.shape):
            raise Unsupported("the kernel adds only images of one shape")
        (_, term), (_, own) = _quantized(a), _quantized(b)

        def make(to: Quantization) -> Image:
            if max(term.scale, own.scale) >= _MOST_RATIO * to.scale:
                raise Unsupported(f"an input's scale is {_MOST_RATIO} times the sum's, or more")
            layer = self._copy(node, a.image, Image(a.image.shape))
            layer.residual = Residual(b.image, term, own, to)
            return layer.output

        return Unrounded(a.shape, make, node)

    def offset(self, node: NodeProto, x: Curve, addend: Array) -> Unrounded:
        """Adds a real number to each channel."""
        image, by = _quantized(x)

        def make(to: Quantization) -> Image:
            layer = self._add(node, image, Image(x.image.shape), None, by, to)
            layer.picks, layer.addend = tuple(range(x.image.channels)), addend / by.scale
            return layer.output

        return Unrounded(x.shape, make, node)

    def rounded(self, x: Value, to: Quantization, node: NodeProto) -> Image:
        """What QuantizeLinear makes of floats."""
        if isinstance(x, Curve):
            return self.mapped(x.node or node, x.image, quantized(x.values, to))
        least, most = quantized(x.limits, to)
        return self.mapped(x.node, x.make(to), np.maximum(LEVELS, least).clip(0, most))

    def mapped(self, node: NodeProto, x: Image, table: Array) -> Image:
        if (table == LEVELS).all():
            return x
        steps = self._design.epilogue
        if not ("table" in steps or ("relu" in steps and floor_of(table) is not None)):
            raise Unsupported("it needs a design with the table step")
        layer = self._copy(node, x, Image(x.shape))
        layer.table, self._origins[layer.output] = table, (x, table)
        return layer.output

    def on_one_image(self, curves: Sequence[Curve]) -> tuple[Image, list[Array]] | None:
        """The nearest image that all are functions of, and those functions."""
        lines = []
        for curve in curves:
            image, line = curve.image, {curve.image: curve.values}
            while image in self._origins:
                values, (image, table) = line[image], self._origins[image]
                line[image] = values[table]
            lines.append(line)
        shared = next((image for image in lines[0] if all(image in line for line in lines)), None)
        return (shared, [line[shared] for line in lines]) if shared else None

    def joined(self, node: NodeProto, parts: Sequence[Image]) -> Image:
        """A part must start on a bus word. A product closes any gaps that this leaves."""
        starts = [0, *accumulate(round_up(part.channels, self._word) for part in parts[:-1])]
        whole, picks = parts[0].with_channels(starts[-1] + parts[-1].channels), list[int]()
        for start, part in zip(starts, parts, strict=True):
            self._copy(node, part, whole.part(start, part.channels))
            picks += range(start, start + part.channels)
        return whole if len(picks) == whole.channels else self._picked(node, whole, picks)

    def sliced(self, node: NodeProto, x: Image, channels: range) -> Image:
        first = min(channels) // self._word * self._word
        view = x.part(first, max(channels) + 1 - first)
        picks = [channel - first for channel in channels]
        return view if picks == list(range(view.channels)) else self._picked(node, view, picks)

    def _picked(self, node: NodeProto, x: Image, picks: Sequence[int]) -> Image:
        self._require_room(x.channels)
        layer = self._add(node, x, x.with_channels(len(picks)), None)
        layer.picks = tuple(picks)
        return layer.output

    def _copy(self, node: NodeProto, x: Image, output: Image) -> DeviceLayer:
        return self._add(node, x, output, pointwise(x))

    def _add(
        self,
        node: NodeProto,
        source: Image,
        output: Image,
        windows: Windows | None,
        by: Quantization | None = None,
        to: Quantization | None = None,
    ) -> DeviceLayer:
        layer = DeviceLayer(label(node), node.op_type, source, output, windows)
        if by and to:
            layer = replace(layer, gain=by.scale / to.scale, input_zero=by.zero, zero=to.zero)
        padding = self._paddings.get(source)
        if padding and padding.zero == layer.input_zero and (both := self._over(padding, layer)):
            layer.source, layer.windows = padding.source, both
        self.layers.append(layer)
        return layer

    def _over(self, padding: DeviceLayer, reader: DeviceLayer) -> Windows | None:
        """The reader's windows on the image before it was padded, if the design can walk those."""
        own, margins = reader.windows, padding.windows
        if not (own and margins) or reader.is_copy or own.y.repeat * own.x.repeat > 1:
            return None
        pairs = (own.y, margins.y), (own.x, margins.x)
        y, x = (axis._replace(size=inner.size, pad=axis.pad + inner.pad) for axis, inner in pairs)
        both = own._replace(y=y, x=x)
        return None if both.past_limits(self._design) else both

    def _require_room(self, terms: int) -> None:
        if terms > (self._design.safe_terms or math.inf):
            raise Unsupported(f"its sums may not fit the design's {self._design.acc_dtype}")


def _quantized(x: Value) -> tuple[Image, Quantization]:
    if not isinstance(x, Curve) or x.quantization is None:
        raise Unsupported("its input is not quantised")
    return x.image, x.quantization


def _result(x: Image, windows: Windows) -> Image:
    return Image((x.shape[0], windows.y.out, windows.x.out, x.channels))
