"""The products of an ONNX model, with no weight read."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from onnx import NodeProto

from gemmgen.base.errors import InputError
from gemmgen.base.files import expand, note_input
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.inputs import qonnx
from gemmgen.inputs.model import Kind, Model, ModelProduct, require_dims
from gemmgen.inputs.onnx_shapes import Shapes, blank
from gemmgen.inputs.table import note
from gemmgen_runtime.models.errors import ModelError, Unsupported
from gemmgen_runtime.models.feeds import declared_shape, declared_type
from gemmgen_runtime.models.geometry import geometry_of
from gemmgen_runtime.models.graph import Graph, label, load_graph, reads
from gemmgen_runtime.models.layers import Layer, plan
from gemmgen_runtime.models.unclaimed import has_products
from gemmgen_runtime.models.weights import Array

_SHOWN_NODES = 3


def read_onnx(path: str, dims: Mapping[str, int]) -> Model:
    try:
        graph = load_graph(expand(path), weights=False)
        for file in (expand(path), *graph.files):
            note_input(file)
        graph.nodes = list(qonnx.channels_first(graph.nodes))
        steps = plan(graph)
        shapes, widths = Shapes(graph, _inputs(path, graph, dims)), qonnx.Widths()
        products, unclaimed, unknown = [], [], []
        for step in steps:
            if not isinstance(step, Layer):
                shapes.add(step)
                widths.add(step, shapes.values)
                unclaimed += [step] if has_products(step) else []
            elif product := _product(step, shapes.tensors, widths.types):
                products.append(product)
            else:
                unknown.append(step.node)
    except ModelError as fault:
        raise InputError(f"{path}: {fault}") from None
    left_out = []
    if unclaimed:
        left_out.append(f"left out {_listed(unclaimed)}: the kernel does not take the operator")
    if unknown:
        place = f" after {_listed([shapes.first_gap])}" if shapes.first_gap else ""
        left_out.append(f"left out {_listed(unknown)}: the shapes are unknown{place}")
    if not products:
        cause = "; ".join(left_out) or "it has no MatMul, Gemm or Conv"
        raise InputError(f"{path}: no products for the kernel; {cause}")
    for line in left_out:
        note(f"{path}: {line}")
    return Model(path, tuple(products))


def _listed(nodes: list[NodeProto]) -> str:
    names = ", ".join(f"{label(node)} ({node.op_type})" for node in nodes[:_SHOWN_NODES])
    return names + (f" and {len(nodes) - _SHOWN_NODES} more" if nodes[_SHOWN_NODES:] else "")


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
        name: blank(tuple(sizes[size] if size in sizes else int(size) for size in shape), dtype)
        for name, (shape, dtype) in declared.items()
    }


def _product(
    layer: Layer, tensors: dict[str, Any], integers: Mapping[str, str]
) -> ModelProduct | None:
    """Adds the layer's output to `tensors`. `integers` has the types that QONNX gives to floats."""
    names = reads(layer.nodes)
    if not all(isinstance(tensors.get(name), np.ndarray) for name in names):
        return None
    a, b = tensors[layer.a.data], tensors[layer.b.data]
    try:
        shape = geometry_of(layer, a.shape, b.shape)
    except ValueError as cause:
        raise ModelError(f"{layer.name}: {cause}") from None
    dtype = layer.output_type({name: tensors[name].dtype for name in names})
    factor = np.broadcast_shapes(*(tensors[name].shape for name in layer.factors))
    with suppress(ValueError):
        tensors[layer.output] = blank(np.broadcast_shapes(shape.shape, factor), dtype)
    layout = "NT"[layer.a.transposed and a.ndim > 1] + "NT"[layer.b.transposed]
    problem = Problem(shape.n, shape.k, shape.m, layout, shape.batch, name=layer.name)
    types = (
        integers.get(layer.a.data, a.dtype.name),
        integers.get(layer.b.data, b.dtype.name),
        dtype.name,
    )
    kind, block = _kind(layer, *types)
    if kind == "float":
        real = dtype.name if not layer.y_scale else "float32"
        types = (real, real, real)
    elif kind == "blocks":
        types = ("nbits8", "nbits4", "float32")
    steps = _steps(layer, tensors)

    def refusal(spec: Spec, quantize: bool) -> Unsupported | None:
        is_wasteful = shape.is_depthwise and shape.m < spec.lanes
        return Unsupported("it is depthwise") if is_wasteful else None

    return ModelProduct(problem, kind, types, steps, block, refusal)


def _steps(layer: Layer, tensors: Mapping[str, Array]) -> frozenset[str]:
    steps = {"relu"} if layer.relu else set()
    if layer.options.get("alpha", 1) != 1:
        steps.add("scale")
    if layer.bias:
        by_row = "Gemm" in layer.op and math.prod(tensors[layer.bias.data].shape[:-1]) > 1
        steps.add("accumulate" if by_row else "bias")
    return frozenset(steps)


def _kind(layer: Layer, a: str, b: str, c: str) -> tuple[Kind, int]:
    """What the product gives, and the size of its weights' blocks."""
    if layer.op == "MatMulNBits":
        b, block = f"uint{layer.options.get('bits', 4)}", layer.options["block_size"]
    else:
        block = layer.b.block
    if block and b.lstrip("u") in ("int2", "int4"):
        return "blocks", block
    if "int" not in a or "int" not in b or block:
        return "float", 0
    return "requantize" if layer.y_scale else "sums" if "int" in c else "dequantize", 0
