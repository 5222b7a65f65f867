"""The products of an ONNX model, with no weight read."""

from __future__ import annotations

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from onnx import NodeProto

from gemmgen.base.errors import InputError
from gemmgen.base.files import expand, note_input
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.inputs import qonnx
from gemmgen.inputs.model import Kind, Model, ModelProduct, require_dims
from gemmgen.inputs.onnx_calls import Planner
from gemmgen.inputs.table import note
from gemmgen_runtime.formats import FORMATS
from gemmgen_runtime.models.errors import ModelError, Unsupported
from gemmgen_runtime.models.feeds import declared_shape, declared_type
from gemmgen_runtime.models.fixes import holding
from gemmgen_runtime.models.graph import Graph, label, load_graph, reads
from gemmgen_runtime.models.layers import Layer, plan
from gemmgen_runtime.models.operands import Form, Product
from gemmgen_runtime.models.placement import why_on_cpu
from gemmgen_runtime.models.schedule import phases_of
from gemmgen_runtime.models.shapes import Shapes, blank
from gemmgen_runtime.models.unclaimed import has_products
from gemmgen_runtime.models.weights import Array

_SHOWN_NODES = 3
#: A dimension that onnxruntime's exports of language models name apart from its parts.
_SUMS = {"total_sequence_length": "past_sequence_length + sequence_length"}
#: A block design takes at least this many weights under one scale.
_LEAST_BLOCK = 8
_NARROW_FLOATS = ("float4", "float8")


def read_onnx(path: str, dims: Mapping[str, int]) -> Model:
    try:
        graph = load_graph(expand(path), weights=False)
        # A size for an input that has a default value means that the default is not used.
        sizes = {name: declared_shape(info) or () for name, info in graph.optional.items()}
        if given := [name for name in sizes if dims.keys() & sizes[name]]:
            graph = load_graph(expand(path), weights=False, given=given)
        for file in (expand(path), *graph.files):
            note_input(file)
        model, left_out = find_products(graph, _inputs(path, graph, dims))
    except ModelError as fault:
        raise InputError(f"{path}: {fault}") from None
    if not model.products:
        cause = "; ".join(left_out) or "it has no MatMul, Gemm or Conv"
        raise InputError(f"{path}: no products for the kernel; {cause}")
    for line in left_out:
        note(f"{path}: {line}")
    return replace(model, path=path)


def find_products(graph: Graph, inputs: Mapping[str, Array]) -> tuple[Model, list[str]]:
    """For inputs of these shapes and types; and what was left out, in words."""
    graph = replace(graph, nodes=list(qonnx.channels_first(graph.nodes)))
    is_runnable = not any(map(qonnx.is_quantizer, graph.nodes))
    shapes = Shapes(graph, inputs, qonnx.is_quantizer)
    widths = qonnx.Widths({} if is_runnable else graph.finn_types)
    constants = set(graph.constants)
    products, unclaimed, unknown = {}, [], []
    steps = plan(graph)
    for step, phase in zip(steps, phases_of(steps), strict=True):
        if not isinstance(step, Layer):
            shapes.add(step)
            widths.add(step, shapes.values)
            if has_products(step):
                unclaimed.append(step)
            elif constants.issuperset(reads([step])):
                constants.update(step.output)
        elif product := _product(step, shapes.tensors, constants, widths.types):
            product = replace(product, problem=replace(product.problem, phases=(phase,)))
            why = partial(_refusal, step, shapes.tensors, constants)
            products[step.output] = step, replace(product, refusal=why) if is_runnable else product
        else:
            unknown.append(step.node)
    left_out = []
    if unclaimed:
        left_out.append(f"left out {_listed(unclaimed)}: the kernel does not take the operator")
    if unknown:
        place = f" after {_listed([shapes.first_gap])}" if shapes.first_gap else ""
        left_out.append(f"left out {_listed(unknown)}: the shapes are unknown{place}")
    floats = [step.node for step, product in products.values() if product.kind == "float"]
    if floats and not is_runnable:
        left_out.append(f"took {_listed(floats)} for floats: an operand has no integer type")
    planner = Planner(graph, inputs, products, shapes.tensors, constants) if is_runnable else None
    return Model("", tuple(one for _, one in products.values()), planner=planner), left_out


def _refusal(
    layer: Layer, tensors: Mapping[str, Any], constants: set[str], spec: Spec, quantize: bool
) -> Unsupported | None:
    try:
        return why_on_cpu(spec, layer, tensors, constants, quantize)
    except ValueError as cause:  # such as scales that do not suit their tensor
        return Unsupported(str(cause))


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
        parts = [part.strip() for part in _SUMS.get(name, name).split("+")]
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
    layer: Layer, tensors: dict[str, Any], constants: set[str], integers: Mapping[str, str]
) -> ModelProduct | None:
    """Adds the layer's output to `tensors`. `integers` has the types that QONNX gives to floats."""
    if not all(isinstance(tensors.get(name), np.ndarray) for name in reads(layer.nodes)):
        return None
    try:
        product = Product(layer, tensors, constants)
    except ValueError as cause:
        raise ModelError(f"{layer.name}: {cause}") from None
    shape, c = product.geometry, product.dtype.name
    with suppress(ValueError):
        factors = (tensors[name].shape for name in layer.factors)
        tensors[layer.output] = blank(np.broadcast_shapes(shape.shape, *factors), product.dtype)
    is_a_transposed = layer.a.transposed and tensors[layer.a.data].ndim > 1
    layout = "NT"[is_a_transposed] + "NT"[layer.b.transposed]
    problem = Problem(shape.n, shape.k, shape.m, layout, shape.batch, name=layer.name)
    try:
        form_a, form_b = product.form("a"), product.form("b")
    except ValueError:  # no design takes it, so its types do not matter
        form_a = form_b = Form("float32")
    a, b = integers.get(layer.a.data, form_a.type), integers.get(layer.b.data, form_b.type)
    steps, block = _steps(layer, tensors), form_b.block
    if block and block % _LEAST_BLOCK == 0 and b.lstrip("u") in ("int2", "int4"):
        return ModelProduct(problem, "blocks", ("nbits8", "nbits4", "float32"), steps, block)
    if "int" in a and "int" in b and not block:
        kind: Kind = "requantize" if layer.y_scale else "sums" if "int" in c else "dequantize"
        return ModelProduct(problem, kind, (holding(a), holding(b), c), steps)
    real = "float32" if layer.y_scale else c
    are_narrow_floats = all(name in FORMATS and name.startswith(_NARROW_FLOATS) for name in (a, b))
    types = (a, b, real) if are_narrow_floats else (real, real, real)
    return ModelProduct(problem, "float", types, steps)


def _steps(layer: Layer, tensors: Mapping[str, Array]) -> frozenset[str]:
    steps = {"relu"} if layer.relu else set()
    if layer.options.get("alpha", 1) != 1:
        steps.add("scale")
    if layer.bias:
        by_row = "Gemm" in layer.op and math.prod(tensors[layer.bias.data].shape[:-1]) > 1
        steps.add("accumulate" if by_row else "bias")
    return frozenset(steps)
