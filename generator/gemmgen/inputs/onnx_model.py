"""The products of an ONNX model, with their shapes worked out and no weight read.

onnx's inference of a whole model gives up at computed shapes and at Microsoft's operators. So this
goes node by node, and runs the nodes that compute small values such as shapes.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import onnx
from onnx import NodeProto, ValueInfoProto, helper, numpy_helper

from gemmgen.base.errors import InputError
from gemmgen.base.files import expand, note_input
from gemmgen.design.problem import Problem
from gemmgen.inputs.model import Kind, Model, ModelProduct, require_dims
from gemmgen.inputs.table import note
from gemmgen_runtime.models.cpu import Segment
from gemmgen_runtime.models.errors import ModelError
from gemmgen_runtime.models.feeds import declared_shape, declared_type
from gemmgen_runtime.models.geometry import geometry_of
from gemmgen_runtime.models.graph import Graph, attributes, label, load_graph, reads, subgraphs
from gemmgen_runtime.models.layers import Layer, plan
from gemmgen_runtime.models.unclaimed import has_products
from gemmgen_runtime.models.weights import SMALL, Array, zeros

#: A node whose shape only running it can tell is not run on inputs larger than this.
_PROBED_BYTES = 1 << 30
_SHOWN_NODES = 3


def read_onnx(path: str, dims: Mapping[str, int]) -> Model:
    try:
        graph = load_graph(expand(path), weights=False)
        steps = plan(graph)
        for file in (expand(path), *graph.files):
            note_input(file)
        shapes = _Shapes(graph, _inputs(path, graph, dims))
        products, left_out = [], []
        for step in steps:
            if not isinstance(step, Layer):
                shapes.add_node(step)
                left_out += [step] if has_products(step) else []
            elif product := shapes.add_layer(step):
                products.append(product)
            else:
                left_out.append(step.node)
    except ModelError as fault:
        raise InputError(f"{path}: {fault}") from None
    names = ", ".join(f"{label(node)} ({node.op_type})" for node in left_out[:_SHOWN_NODES])
    names += f" and {len(left_out) - _SHOWN_NODES} more" if left_out[_SHOWN_NODES:] else ""
    cause = f"the kernel does not take the operator, or the shapes are unknown{shapes.first_gap}"
    if not products:
        found = f"left out are {names}: {cause}" if left_out else "it has no MatMul, Gemm or Conv"
        raise InputError(f"{path}: no products for the kernel; {found}")
    if left_out:
        note(f"{path}: left out {names}: {cause}")
    return Model(path, tuple(products))


def _inputs(path: str, graph: Graph, dims: Mapping[str, int]) -> dict[str, Array]:
    """A dimension named like `past + new` is the sum of those, unless it is given itself."""
    declared = {}
    for info in graph.inputs:
        shape, dtype = declared_shape(info), declared_type(info)
        if shape is None or dtype is None:
            raise ModelError(f"the input {info.name!r} declares no shape; export it with one")
        declared[info.name] = shape, dtype
    free = list(
        {size: 0 for shape, _ in declared.values() for size in shape if isinstance(size, str)}
    )

    def terms(name: str) -> list[str]:
        parts = [part.strip() for part in name.split("+")]
        is_sum = name not in dims and all(part in free or part.isdecimal() for part in parts)
        return parts if is_sum else [name]

    require_dims(path, dims, free, [name for name in free if terms(name) == [name]])
    sizes: dict[int | str, int] = {
        name: sum(dims[term] if term in dims else int(term) for term in terms(name))
        for name in free
    }
    return {
        name: _blank(tuple(sizes[size] if size in sizes else int(size) for size in shape), dtype)
        for name, (shape, dtype) in declared.items()
    }


def _blank(shape: tuple[int, ...], dtype: Any) -> Array:
    try:
        return zeros(shape, dtype)
    except ValueError:
        raise ModelError(f"no tensor can have the shape {list(shape)}") from None


class _Shapes:
    """Every tensor whose shape is known, as an array. Only those in `known` have true values."""

    def __init__(self, graph: Graph, inputs: Mapping[str, Array]) -> None:
        self._opsets = graph.opsets
        self._tensors: dict[str, Any] = {**graph.constants, **inputs}
        self._known = {name for name, value in graph.constants.items() if value.size <= SMALL}
        #: By what a node does and reads, since a model repeats the same few many times.
        self._results: dict[tuple[Any, ...], tuple[list[Any], bool]] = {}
        #: Where shapes first became unknown, for a message.
        self.first_gap = ""

    def add_layer(self, layer: Layer) -> ModelProduct | None:
        tensors, names = self._tensors, reads(layer.nodes)
        if not all(isinstance(tensors.get(name), np.ndarray) for name in names):
            return None
        a, b = tensors[layer.a.data], tensors[layer.b.data]
        try:
            shape = geometry_of(layer, a.shape, b.shape)
        except ValueError as cause:
            raise ModelError(f"{layer.name}: {cause}") from None
        dtype = layer.output_type({name: tensors[name].dtype for name in names})
        factor = tensors[layer.factor].shape if layer.factor else ()
        with suppress(ValueError):
            tensors[layer.output] = _blank(np.broadcast_shapes(shape.shape, factor), dtype)
        layout = "NT"[layer.a.transposed and a.ndim > 1] + "NT"[layer.b.transposed]
        problem = Problem(shape.n, shape.k, shape.m, layout, shape.batch, name=layer.name)
        kind, block = _kind(layer, a.dtype, b.dtype, dtype)
        types = (a.dtype.name, b.dtype.name, dtype.name)
        if kind == "float":
            real = dtype.name if not layer.y_scale else "float32"
            types = (real, real, real)
        return ModelProduct(problem, kind, types, self._steps(layer), shape.is_depthwise, block)

    def _steps(self, layer: Layer) -> frozenset[str]:
        steps = {"relu"} if layer.relu else set()
        if layer.options.get("alpha", 1) != 1:
            steps.add("scale")
        if layer.bias:
            by_row = layer.op == "Gemm" and math.prod(self._tensors[layer.bias.data].shape[:-1]) > 1
            steps.add("accumulate" if by_row else "bias")
        return frozenset(steps)

    def add_node(self, node: NodeProto) -> None:
        names = reads([node])
        if not all(name in self._tensors for name in names):
            return
        values = {name: self._tensors[name] for name in names}
        described = tuple(
            (value.shape, value.dtype, name in self._known and value.tobytes())
            if isinstance(value := values.get(name), np.ndarray)
            else name
            for name in (*node.input, *names)
        )
        options = tuple(entry.SerializeToString() for entry in node.attribute)
        key = (node.domain, node.op_type, options, described, tuple(map(bool, node.output)))
        if key not in self._results:
            self._results[key] = self._outputs(node, values)
        outputs, is_known = self._results[key]
        if not outputs and not self.first_gap:
            self.first_gap = f" after {label(node)} ({node.op_type})"
        for name, value in zip(filter(None, node.output), outputs, strict=False):
            self._tensors[name] = value
            if is_known:
                self._known.add(name)

    def _outputs(self, node: NodeProto, values: dict[str, Any]) -> tuple[list[Any], bool]:
        """The node's outputs, or none; and whether their values are true."""
        are_arrays = all(isinstance(value, np.ndarray) for value in values.values())
        if node.op_type in ("Shape", "Size") and are_arrays and len(values) == 1:
            (value,), options = values.values(), attributes(node)
            sizes = value.shape[options.get("start") : options.get("end")]
            return [np.array(sizes if node.op_type == "Shape" else value.size, np.int64)], True
        is_known = self._known.issuperset(values)
        is_standard = node.domain == "" and are_arrays and "Sequence" not in node.op_type
        if is_standard and not any(subgraphs(node)):
            blanks = self._infer(node, values)
            is_small = sum(blank.size for blank in blanks) <= SMALL
            if not (is_known and is_small):
                return blanks, False
        elif sum(getattr(value, "nbytes", 0) for value in values.values()) > _PROBED_BYTES:
            return [], False
        constants = {name: value for name, value in values.items() if name in self._known}
        segment = Segment([node], list(filter(None, node.output)), self._opsets, constants)
        try:
            outputs = segment.run({name: values[name] for name in segment.inputs})
        except ModelError:
            return [], False
        is_small = all(isinstance(x, np.ndarray) and x.size <= SMALL for x in outputs.values())
        return list(outputs.values()), is_known and is_small

    def _infer(self, node: NodeProto, values: dict[str, Array]) -> list[Array]:
        """By the operator's own rule. Nothing where a shape depends on unknown values."""
        types = {
            name: helper.make_tensor_type_proto(helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in values.items()
        }
        data = {
            name: numpy_helper.from_array(x) for name, x in values.items() if name in self._known
        }
        opsets = [helper.make_opsetid(*entry) for entry in self._opsets.items()]
        try:
            schema = onnx.defs.get_schema(node.op_type, self._opsets.get("", 1))
            found = onnx.shape_inference.infer_node_outputs(schema, node, types, data, None, opsets)
        except onnx.defs.SchemaError:
            return []
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as cause:
            raise ModelError(f"{label(node)}: {' '.join(str(cause).split())[:300]}") from None
        blanks = []
        for name in filter(None, node.output):
            info = ValueInfoProto(name=name, type=found.get(name))
            shape, dtype = declared_shape(info), declared_type(info)
            if shape is None or dtype is None or any(isinstance(size, str) for size in shape):
                break
            blanks.append(_blank(tuple(map(int, shape)), dtype))
        return blanks


def _kind(layer: Layer, a: np.dtype[Any], b: np.dtype[Any], c: np.dtype[Any]) -> tuple[Kind, int]:
    """What the product gives, and the size of its weights' blocks."""
    if layer.op == "MatMulNBits":
        is_offered = layer.options.get("bits", 4) <= 4
        return ("blocks", layer.options["block_size"]) if is_offered else ("float", 0)
    if layer.b.block and b.name in ("int4", "uint4"):
        return "blocks", layer.b.block
    if "int" not in a.name or "int" not in b.name or layer.b.block:
        return "float", 0
    return "requantize" if layer.y_scale else "sums" if "int" in c.name else "dequantize", 0
