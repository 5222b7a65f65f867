"""Finds a graph's products, each with the nodes around it that a kernel may take over."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper

from .errors import ModelError
from .graph import Graph, attributes, label, reads
from .lowering import MICROSOFT

_QLINEAR = "a a_scale a_zero b b_scale b_zero"
#: What each input of a product's node is, by its domain and operator.
FORMS = {
    ("", "MatMul"): "a b",
    ("", "Gemm"): "a b bias",
    ("", "Conv"): "a b bias",
    ("", "MatMulInteger"): "a b a_zero b_zero",
    ("", "ConvInteger"): "a b a_zero b_zero",
    ("", "QLinearMatMul"): f"{_QLINEAR} y_scale y_zero",
    ("", "QLinearConv"): f"{_QLINEAR} y_scale y_zero bias",
    (MICROSOFT, "QGemm"): f"{_QLINEAR} bias y_scale y_zero",
    (MICROSOFT, "MatMulIntegerToFloat"): "a b a_factor b_factor a_zero b_zero bias",
    (MICROSOFT, "MatMulNBits"): "a b b_scale b_zero block_order bias",
    (MICROSOFT, "FusedMatMul"): "a b",
}
#: The operators beside a product that its layer may take over, and the inputs that each needs.
_NEIGHBOURS = {"Transpose": 1, "Cast": 1, "Relu": 1, "Mul": 2, "Add": 2}
_NEIGHBOURS |= {"DequantizeLinear": 2, "QuantizeLinear": 2}
_QUANTIZED_TYPES = ("int8", "uint8", "int16", "uint16")


@dataclass(frozen=True)
class Source:
    """The tensors that make an operand, whose real values are `(data - zero) * scale`."""

    data: str
    scale: str = ""
    zero: str = ""
    #: The axis of `data` along which a list of scales runs.
    axis: int = -1
    #: Elements along that axis that share a scale, if it is not one.
    block: int = 0
    transposed: bool = False

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(name for name in (self.data, self.scale, self.zero) if name)


@dataclass
class Layer:
    """`quantize(relu(alpha * factors * A @ B + beta * bias))`, where every step is optional."""

    #: The product's own node.
    node: NodeProto
    options: dict[str, Any]
    #: All the nodes that it stands for, in order. They are what runs if it stays on the CPU.
    nodes: list[NodeProto]
    a: Source
    b: Source
    bias: Source | None = None
    #: Whether the bias is in the units of the integer sums, and so is scaled with them.
    bias_in_sums: bool = False
    #: Whether the bias broadcasts against the output, unlike a convolution's list of them.
    bias_broadcasts: bool = True
    #: The tensors that scale a dynamically quantised model's sums. They broadcast against those.
    factors: tuple[str, ...] = ()
    relu: bool = False
    y_scale: str = ""
    y_zero: str = ""
    #: The type of a quantised output that has no zero point to tell it.
    y_type: np.dtype[Any] = field(default_factory=lambda: np.dtype(np.uint8))

    @property
    def name(self) -> str:
        return label(self.node)

    @property
    def op(self) -> str:
        return str(self.node.op_type)

    @property
    def output(self) -> str:
        return str(self.nodes[-1].output[0])

    @property
    def is_integer_op(self) -> bool:
        """Whether the model defines it by exact integer sums."""
        return self.op.startswith("Q") or "Integer" in self.op

    def output_type(self, types: dict[str, np.dtype[Any]]) -> np.dtype[Any]:
        """From the types of the tensors that it reads."""
        if self.y_scale:
            return types[self.y_zero] if self.y_zero else self.y_type
        if name := next(iter(self.factors), self.a.scale):
            return types[name]
        return np.dtype(np.int32) if self.is_integer_op else types[self.a.data]


def plan(graph: Graph) -> list[Layer | NodeProto]:
    """The layers and the other nodes that the outputs need, in an order that works."""
    finder = _Finder(graph)
    layers = [layer for node in graph.nodes if (layer := finder.layer(node))]
    # A layer runs in the place of its last node, when all that it reads is there.
    ends = {layer.output: layer for layer in layers}
    needed = set(graph.outputs)
    steps: list[Layer | NodeProto] = []
    for node in reversed(graph.nodes):
        if needed.intersection(node.output):
            layer = ends.get(node.output[0])
            steps.append(layer or node)
            needed.update(reads(layer.nodes if layer else [node]))
    return steps[::-1]


def nodes_of(one: Layer | NodeProto) -> list[NodeProto]:
    return one.nodes if isinstance(one, Layer) else [one]


def outputs_of(one: Layer | NodeProto) -> list[str]:
    return [one.output] if isinstance(one, Layer) else list(filter(None, one.output))


class _Finder:
    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._maker = {name: node for node in graph.nodes for name in node.output}
        self._order = {name: index for index, name in enumerate(self._maker)}
        self._readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in graph.nodes:
            for name in reads([node]):
                self._readers[name].append(node)

    def layer(self, node: NodeProto) -> Layer | None:
        form = FORMS.get((node.domain, node.op_type))
        if form is None:
            return None
        roles = defaultdict(str, zip(form.split(), node.input, strict=False))
        if not (roles["a"] and roles["b"] and node.output and node.output[0]):
            raise ModelError(f"it is damaged: the node {label(node)!r} lacks an operand or output")
        if len(node.output) > 1:
            raise ModelError(f"it is damaged: the product {label(node)!r} has several outputs")
        options = attributes(node)
        if roles["block_order"] or options.get("transBatchA") or options.get("transBatchB"):
            return None
        sizes = [options.get(key, 0) for key in ("K", "N", "block_size")]
        if node.op_type == "MatMulNBits" and (min(sizes) < 1 or not roles["b_scale"]):
            raise ModelError(f"it is damaged: the node {label(node)!r} lacks its sizes or scales")
        is_conv = "Conv" in node.op_type
        flip_a, flip_b = bool(options.get("transA")), bool(options.get("transB"))
        a = Source(roles["a"], roles["a_scale"], roles["a_zero"], -2, transposed=flip_a)
        b_axis = 0 if is_conv or flip_b else -1
        b = Source(roles["b"], roles["b_scale"], roles["b_zero"], b_axis, transposed=flip_b)
        layer = Layer(node, options, [node], a, b, bias_broadcasts=not is_conv)
        layer.y_scale, layer.y_zero = roles["y_scale"], roles["y_zero"]
        layer.factors = tuple(filter(None, (roles["a_factor"], roles["b_factor"])))
        if roles["bias"] and options.get("beta") != 0:
            layer.bias, layer.bias_in_sums = Source(roles["bias"]), node.op_type.startswith("Q")
        if not (layer.is_integer_op or node.op_type == "MatMulNBits"):
            layer = self._with_dequantizers(layer)
        if not layer.y_scale:
            self._add_followers(layer)
        return layer

    def _with_dequantizers(self, plain: Layer) -> Layer:
        """They stay outside if the layer also reads what one makes, as A's scale for example."""
        layer = replace(plain, nodes=list(plain.nodes))
        layer.a, layer.b = self._quantized(layer, layer.a), self._quantized(layer, layer.b)
        layer.bias = layer.bias and self._quantized(layer, layer.bias)
        read = {*layer.a.names, *layer.b.names, *(layer.bias.names if layer.bias else ())}
        return plain if any(read.intersection(node.output) for node in layer.nodes) else layer

    def _quantized(self, layer: Layer, source: Source) -> Source:
        """Looks behind a DequantizeLinear, also where its matrix is transposed on the way."""
        node, between, transposed = self._maker.get(source.data), [], source.transposed
        if node and _is_whole(node, "Transpose") and source is not layer.bias:
            if attributes(node).get("perm") != [1, 0]:
                return source
            node, between, transposed = self._maker.get(node.input[0]), [node], not transposed
        if node is None or not _is_whole(node, "DequantizeLinear"):
            return source
        options = attributes(node)
        if options.get("output_dtype"):
            return source
        layer.nodes[:0] = [one for one in (node, *between) if one and one not in layer.nodes]
        layer.nodes.sort(key=lambda one: self._order[one.output[0]])
        data, scale, zero = [*node.input, ""][:3]
        axis, block = options.get("axis", 1), options.get("block_size", 0)
        return Source(data, scale, zero, axis, block, transposed)

    def _follower(self, layer: Layer, op: str) -> NodeProto | None:
        """The node that alone reads the layer's output, if it is an `op`."""
        readers = self._readers[layer.output]
        if len(readers) != 1 or layer.output in self._graph.outputs:
            return None
        node = readers[0]
        return node if _is_whole(node, op) and list(node.input).count(layer.output) == 1 else None

    def _add_followers(self, layer: Layer) -> None:
        gives_sums = layer.op in ("MatMulInteger", "ConvInteger")
        cast = self._follower(layer, "Cast") if gives_sums else None
        if cast and attributes(cast).get("to") == TensorProto.FLOAT:
            layer.nodes.append(cast)
            mul = self._follower(layer, "Mul")
            factor = _other_input(mul, layer.output) if mul else ""
            if mul and not self._is_product(factor):
                layer.factors = (factor,)
                layer.nodes.append(mul)
            else:
                layer.nodes.pop()
        add = None if layer.bias or "beta" in layer.options else self._follower(layer, "Add")
        if add and self._is_column_bias(layer, addend := _other_input(add, layer.output)):
            layer.bias, layer.bias_broadcasts = Source(addend), True
            layer.bias_in_sums = gives_sums and not layer.factors
            layer.nodes.append(add)
        if relu := self._follower(layer, "Relu"):
            layer.relu = True
            layer.nodes.append(relu)
        if quantize := self._follower(layer, "QuantizeLinear"):
            self._add_quantizer(layer, quantize)

    def _is_product(self, name: str) -> bool:
        """Whether the tensor is another layer's sums as floats, and so is no scale."""
        cast = self._maker.get(name)
        maker = self._maker.get(cast.input[0]) if cast and cast.input else None
        return maker is not None and (maker.domain, maker.op_type) in FORMS

    def _is_column_bias(self, layer: Layer, name: str) -> bool:
        bias, weights = (self._graph.constants.get(key) for key in (name, layer.b.data))
        if bias is None or weights is None or weights.ndim < 2:
            return False
        if "Conv" in layer.op:
            shape = (len(weights), *[1] * (weights.ndim - 2))
            return bias.shape in (shape, (1, *shape))
        columns = layer.options.get("N") or weights.shape[-2 if layer.b.transposed else -1]
        return bias.shape == (columns,)

    def _add_quantizer(self, layer: Layer, node: NodeProto) -> None:
        data, scale, zero = [*node.input, ""][:3]
        values = [self._graph.constants.get(name) for name in (scale, zero) if name]
        if data != layer.output or any(value is None or value.size != 1 for value in values):
            return
        stated = attributes(node).get("output_dtype") or TensorProto.UINT8
        dtype = (
            self._graph.constants[zero].dtype if zero else helper.tensor_dtype_to_np_dtype(stated)
        )
        if dtype.name in _QUANTIZED_TYPES:
            layer.y_scale, layer.y_zero, layer.y_type = scale, zero, dtype
            layer.nodes.append(node)


def _is_whole(node: NodeProto, op: str) -> bool:
    """Whether it is an `op` that names all its tensors. A damaged one is left for the CPU."""
    names = [*node.input[: _NEIGHBOURS[op]], *node.output]
    is_complete = len(node.output) == 1 and len(names) == _NEIGHBOURS[op] + 1 and all(names)
    return is_complete and node.op_type == op and node.domain in ("", MICROSOFT)


def _other_input(node: NodeProto, name: str) -> str:
    return str(node.input[node.input[0] == name])
