"""An ONNX file, read and checked: its nodes in order, its constants, inputs and outputs."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

import graphlib
import onnx
import onnx.inliner
from google.protobuf.message import DecodeError
from onnx import (
    AttributeProto,
    GraphProto,
    ModelProto,
    NodeProto,
    TensorProto,
    ValueInfoProto,
    helper,
)

from .errors import ModelError
from .lowering import lowered
from .weights import Array, Weights

#: Protocol buffers hold no more. Larger weights are kept as external data.
MODEL_BYTES = 2 << 30
MODEL_NODES = 100_000
RANDOM = ("Random", "Bernoulli", "Multinomial")

Model = str | os.PathLike[str] | ModelProto

_TERM = rb"[A-Za-z]*(?:\.\.\.[A-Za-z]*)?"
_EQUATION = re.compile(rb"%s(?:,%s)*(?:->%s)?" % (_TERM, _TERM, _TERM))
_ATTRIBUTES = {
    name: kind
    for kind, names in {
        AttributeProto.INT: "K N axis bits block_size end group output_dtype start to "
        "transA transB transBatchA transBatchB",
        AttributeProto.INTS: "dilations pads perm strides",
        AttributeProto.FLOAT: "alpha beta",
        AttributeProto.STRING: "auto_pad equation",
        AttributeProto.TENSOR: "value",
        AttributeProto.SPARSE_TENSOR: "sparse_value",
    }.items()
    for name in names.split()
}


@dataclass
class Graph:
    source: Model
    #: Each after the nodes whose outputs it reads.
    nodes: list[NodeProto]
    constants: dict[str, Array]
    inputs: list[ValueInfoProto]
    outputs: list[str]
    #: The version of each domain's operators.
    opsets: dict[str, int]
    #: The external data that the model uses.
    files: list[Path]
    #: The inputs that have a default value. One that is not among `inputs` is a constant.
    optional: dict[str, ValueInfoProto]
    #: The operator in the file, by the name of a product that was taken out of a fused node.
    fused_ops: dict[str, str]
    #: The types that FINN's tools have noted, such as "INT2", by tensor.
    finn_types: dict[str, str]

    def inputs_for(self, given: Collection[str]) -> list[ValueInfoProto]:
        """Those that need a value, and the optional ones among `given`."""
        needed = [info for info in self.inputs if info.name not in self.optional]
        return needed + [info for name, info in self.optional.items() if name in given]


def load_graph(model: Model, *, weights: bool = True, given: Collection[str] = ()) -> Graph:
    """Without `weights`, large constants have their type and shape, and are not read.

    An input with a default value stays an input only if it is among those `given`.
    """
    path = None if isinstance(model, ModelProto) else Path(model)
    whole = model if isinstance(model, ModelProto) else _parse(Path(model))
    if not (whole.graph.output and whole.opset_import):
        raise ModelError("not an ONNX model, or one that is cut short: it has no outputs or opset")
    if not all(isinstance(name, str) for name in _names(whole)):
        raise ModelError("it is damaged: a name in it is not text")
    for opset in (entry for part in (whole, *whole.functions) for entry in part.opset_import):
        if not 0 <= opset.version < 1 << 31:
            raise ModelError(f"it is damaged: no opset has the version {opset.version}")
    reader = Weights(path, weights)
    constants = {tensor.name: reader.read(tensor) for tensor in whole.graph.initializer}
    constants |= {
        one.values.name: reader.read_sparse(one) for one in whole.graph.sparse_initializer
    }
    # Before version 4 of the format, every constant had to be listed as an input.
    listed = GraphProto(input=whole.graph.input if whole.ir_version >= 4 else []).input
    optional = {info.name: info for info in listed if info.name in constants}
    for name in set(optional).intersection(given):
        del constants[name]
    # A copy without the weights, so that the parsed file can be freed.
    bare = ModelProto(
        ir_version=whole.ir_version, opset_import=whole.opset_import, functions=whole.functions
    )
    bare.graph.input.extend(info for info in whole.graph.input if info.name not in constants)
    bare.graph.output.extend(whole.graph.output)
    for node in whole.graph.node:
        if node.op_type == "Constant" and node.output and "value" in attributes(node):
            constants[node.output[0]] = reader.read(attributes(node)["value"])
        elif node.op_type == "Constant" and node.output and "sparse_value" in attributes(node):
            constants[node.output[0]] = reader.read_sparse(attributes(node)["sparse_value"])
        else:
            bare.graph.node.append(node)
    if bare.functions:
        bare = _inlined(bare)
    nodes = list(bare.graph.node)
    if len(nodes) > MODEL_NODES:
        raise ModelError(f"it has {len(nodes):,} nodes, but the limit is {MODEL_NODES:,}")
    for tensor in inner_tensors(nodes):
        if tensor.data_location == TensorProto.EXTERNAL:
            tensor.CopyFrom(onnx.numpy_helper.from_array(reader.read(tensor), tensor.name))
    for node in nodes:
        node.domain = _domain(node.domain)
    for node in all_nodes(nodes):
        # onnx's shape inference never ends on some damaged equations.
        equation = attributes(node).get("equation", b"?") if node.op_type == "Einsum" else b""
        if not _EQUATION.fullmatch(equation.replace(b" ", b"")):
            raise ModelError(f"it is damaged: {label(node)!r} has no valid equation")
        if node.op_type in ("QLinearSigmoid", "QLinearLeakyRelu") and len(node.input) < 5:
            raise ModelError(
                f"the node {label(node)!r} leaves out its last zero point, which crashes "
                "onnxruntime; give it one, or an empty name"
            )
    inputs, outputs = list(bare.graph.input), [info.name for info in bare.graph.output]
    opsets = {_domain(opset.domain): opset.version for opset in bare.opset_import}
    parts = [lowered(node, opsets.get("", 1)) for node in nodes]
    fused_ops = {
        label(one): one.op_type for one, p in zip(nodes, parts, strict=True) if p[0] is not one
    }
    nodes = _in_order(list(chain(*parts)), {*constants, *(info.name for info in inputs)}, outputs)
    files = sorted(reader.files)
    finn_types = {
        one.tensor_name: str(entry.value)
        for one in whole.graph.quantization_annotation
        for entry in one.quant_parameter_tensor_names
        if entry.key == "finn_datatype"
    }
    return Graph(
        model, nodes, constants, inputs, outputs, opsets, files, optional, fused_ops, finn_types
    )


def attributes(node: NodeProto) -> dict[str, Any]:
    """Those of a node's attributes that the runner has a use for."""
    used = [entry for entry in node.attribute if entry.name in _ATTRIBUTES]
    if any(entry.type != _ATTRIBUTES[entry.name] or entry.ref_attr_name for entry in used):
        raise ModelError(f"it is damaged: an attribute of {label(node)!r} has the wrong type")
    return {entry.name: helper.get_attribute_value(entry) for entry in used}


def label(node: NodeProto) -> str:
    """Nodes need no name, but their outputs do."""
    return str(node.name or next(iter(node.output), "") or node.op_type)


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for entry in node.attribute:
        yield from [entry.g] if entry.HasField("g") else entry.graphs


def all_nodes(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """These nodes, and those of the graphs inside them."""
    for node in nodes:
        yield node
        for graph in subgraphs(node):
            yield from all_nodes(graph.node)


def draws(node: NodeProto) -> bool:
    """Whether its outputs may be random."""
    return any(one.op_type.startswith((*RANDOM, "Dropout")) for one in all_nodes([node]))


def reads(nodes: Iterable[NodeProto]) -> list[str]:
    """The tensors that these nodes, and the graphs inside them, take from outside."""
    needed: dict[str, None] = {}
    made = {""}
    for node in nodes:
        names = list(node.input)
        for graph in subgraphs(node):
            own = {item.name for item in (*graph.input, *graph.initializer)}
            own |= {item.values.name for item in graph.sparse_initializer}
            returned = NodeProto(input=[info.name for info in graph.output])
            names += [name for name in reads([*graph.node, returned]) if name not in own]
        needed |= dict.fromkeys(name for name in names if name not in made)
        made.update(node.output)
    return list(needed)


def _domain(name: str) -> str:
    return "" if name == "ai.onnx" else name


def _names(model: ModelProto) -> Iterator[object]:
    """Protocol buffers give bytes for a name that is not UTF-8."""
    graph = model.graph
    yield from (opset.domain for opset in model.opset_import)
    yield from (item.name for item in (*graph.input, *graph.output, *graph.initializer))
    for node in graph.node:
        yield from (node.name, node.domain, node.op_type, *node.input, *node.output)


def _parse(path: Path) -> ModelProto:
    if path.suffix.lower() == ".gguf":
        raise ModelError(
            "only ONNX models are run; give a GGUF file to --workload, or to llama.cpp"
        )
    try:
        size = path.stat().st_size
        if size > MODEL_BYTES:
            raise ModelError("larger than 2 GiB, which is the limit; save it with external data")
        with path.open("rb") as file:
            data = file.read(size or MODEL_BYTES)
    except OSError as error:
        raise ModelError(f"cannot read it: {error.strerror or error}") from None
    if data.startswith(b"version https://git-lfs"):
        raise ModelError("not an ONNX model, but Git LFS's pointer to one; run git lfs pull")
    try:
        return onnx.load_model_from_string(data)
    except DecodeError:
        raise ModelError("not an ONNX model, or one that is damaged or cut short") from None


def _inlined(model: ModelProto) -> ModelProto:
    try:
        return onnx.inliner.inline_local_functions(model)
    except (onnx.checker.ValidationError, RuntimeError, ValueError) as cause:
        raise ModelError(f"its functions are damaged: {cause}") from None


def inner_tensors(nodes: Iterable[NodeProto]) -> Iterator[TensorProto]:
    for node in all_nodes(nodes):
        for entry in node.attribute:
            yield from [entry.t] if entry.HasField("t") else entry.tensors
        for graph in subgraphs(node):
            yield from graph.initializer


def _in_order(nodes: list[NodeProto], given: set[str], outputs: list[str]) -> list[NodeProto]:
    """The file's order, as exporters write it; or else an order that works."""
    maker = {name: index for index, node in enumerate(nodes) for name in node.output}
    makers = Counter([*given, *(name for node in nodes for name in node.output if name)])
    if twice := [name for name, count in makers.items() if count > 1]:
        raise ModelError(f"it is damaged: several tensors have the name {twice[0]!r}")
    needs = [reads([node]) for node in nodes]
    for name in (*(name for names in needs for name in names), *outputs):
        if name not in maker and name not in given:
            raise ModelError(f"it is damaged: nothing gives the tensor {name!r}")
    after = {at: [maker[name] for name in names if name in maker] for at, names in enumerate(needs)}
    if all(earlier < index for index in after for earlier in after[index]):
        return nodes
    try:
        return [nodes[index] for index in graphlib.TopologicalSorter(after).static_order()]
    except graphlib.CycleError:
        raise ModelError("it is damaged: its nodes form a cycle") from None
