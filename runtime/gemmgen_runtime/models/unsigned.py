"""Keeps onnxruntime's integer products exact on x86 processors that lack VNNI.

There it clips the sum of two terms of uint8 x int8 to 16 bits. Adding 128 to the int8 operand and
to its zero point leaves the product as it is, and selects exact instructions. onnxruntime's own
option for this needs its optimiser, and misses weights that are shared or are not constant.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
import onnx.inliner
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from .graph import Model, all_nodes, inner_tensors, subgraphs

_OFFSET = np.array(128, np.int32)
#: The places among a node's inputs of an operand and of its zero point.
_Operand = tuple[int, int]
#: The operands that are clipped as int8, after the one that they multiply. None is always uint8.
_PRODUCTS: dict[str, tuple[_Operand | None, list[_Operand]]] = {
    "MatMulInteger": ((0, 2), [(1, 3)]),
    "ConvInteger": ((1, 3), [(0, 2)]),
    "MatMulIntegerToFloat": ((0, 4), [(1, 5)]),
    **dict.fromkeys(("QLinearMatMul", "QLinearConv", "QGemm"), ((0, 2), [(3, 5)])),
    "QAttention": (None, [(1, 7)]),
    "DynamicQuantizeMatMul": (None, [(1, 3)]),
    "DynamicQuantizeLSTM": (None, [(1, 9), (2, 11)]),
}


class Unsigned(NamedTuple):
    model: ModelProto
    #: What the locations of its external data are relative to.
    folder: str


def with_unsigned_operands(model: Model) -> Unsigned | None:
    """A copy in which no product is uint8 x int8. None if the model has no such product."""
    whole = model if isinstance(model, ModelProto) else onnx.load(model, load_external_data=False)
    if whole.functions:
        whole = onnx.inliner.inline_local_functions(whole)
    if not any(node.op_type in _PRODUCTS for node in all_nodes(whole.graph.node)):
        return None
    whole = onnx.shape_inference.infer_shapes(whole)
    if not _rewrite(whole.graph, {}, {}):
        return None
    return Unsigned(whole, "" if isinstance(model, ModelProto) else _relocate(whole, Path(model)))


def _rewrite(graph: GraphProto, outer: Mapping[str, int], held: Mapping[str, TensorProto]) -> int:
    """Counts the operands that it changes. The enclosing graphs give types and constants."""
    infos = (*graph.input, *graph.value_info, *graph.output)
    types = {**outer, **{info.name: info.type.tensor_type.elem_type for info in infos}}
    types |= {tensor.name: tensor.data_type for tensor in graph.initializer}
    constants = {**held, **{x.name: x for x in graph.initializer if not x.external_data}}
    for info in graph.input:  # the caller may replace its default
        constants.pop(info.name, None)
    nodes, changed = list[NodeProto](), 0
    for node in graph.node:
        changed += sum(_rewrite(inner, types, constants) for inner in subgraphs(node))
        for at in _clipped_inputs(node, types):
            node.input.extend([""] * (at + 1 - len(node.input)))
            name, moved = node.input[at], f"{''.join(node.output)} (input {at} as uint8)"
            if name and name not in constants:
                nodes += _raised(name, moved)
            else:  # onnxruntime packs constant weights only once
                values = numpy_helper.to_array(constants[name]) if name else np.int8(0)
                raised = np.asarray(values.view(np.uint8) ^ np.uint8(128))
                graph.initializer.append(numpy_helper.from_array(raised, moved))
            node.input[at], changed = moved, changed + 1
        nodes.append(node)
    ordered = GraphProto(node=nodes)
    graph.ClearField("node")
    graph.MergeFrom(ordered)
    return changed


def _clipped_inputs(node: NodeProto, types: Mapping[str, int]) -> Iterator[int]:
    """onnx infers no type after one of Microsoft's operators, but a zero point tells it."""
    kinds = [types.get(name) for name in node.input]

    def is_signed(operand: _Operand | None) -> bool:
        return any(TensorProto.INT8 in kinds[at : at + 1] for at in operand or ())

    other, operands = _PRODUCTS.get(node.op_type, (None, []))
    for operand in () if is_signed(other) else filter(is_signed, operands):
        yield from operand


def _raised(name: str, result: str) -> list[NodeProto]:
    wide, offset, total = (f"{result} {part}" for part in ("wide", "offset", "total"))
    return [
        helper.make_node("Cast", [name], [wide], to=TensorProto.INT32),
        helper.make_node("Constant", [], [offset], value=numpy_helper.from_array(_OFFSET)),
        helper.make_node("Add", [wide, offset], [total]),
        helper.make_node("Cast", [total], [result], to=TensorProto.UINT8),
    ]


def _relocate(model: ModelProto, path: Path) -> str:
    """Gives the folder of the external data, with links followed as `Weights` has allowed them."""
    tensors = (*model.graph.initializer, *inner_tensors(model.graph.node))
    places = [entry for x in tensors for entry in x.external_data if entry.key == "location"]
    files = [(path.parent / place.value).resolve() for place in places]
    folder: str = os.path.commonpath([file.parent for file in files] or [path.parent])
    for place, file in zip(places, files, strict=True):
        place.value = os.fspath(file.relative_to(folder))
    return folder
