"""The shape and type of every tensor of an ONNX graph, for given inputs and with no weight read.

onnx's inference of a whole model gives up at computed shapes, and at the operators that only
onnxruntime knows. So this goes node by node, and runs the nodes that compute small values such as
shapes.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import NodeProto, ValueInfoProto, helper, numpy_helper
from onnxruntime.capi import onnxruntime_pybind11_state as runtime_core

from .cpu import Segment
from .errors import ModelError
from .feeds import declared_shape, declared_type
from .graph import Graph, attributes, draws, label, reads, subgraphs
from .weights import SMALL, Array, zeros

#: A node whose shape only running it can tell is not run on inputs larger than this.
_PROBED_BYTES = 1 << 30
_IR_VERSION = 10
_FATAL_ERRORS_ONLY = 4
#: From here on, `ceil_mode` starts no window in the padding. In onnxruntime it never does.
_POOLING_OPSET = 22
#: Microsoft's operators whose shapes depend on their data, so that a run on zeros would mislead.
_SHAPED_BY_DATA = ("Unique", "RemovePadding", "Tokenizer")


def blank(shape: Iterable[int], dtype: Any) -> Array:
    """A tensor whose values do not matter."""
    sizes = tuple(shape)
    try:
        return zeros(sizes, dtype)
    except ValueError:
        raise ModelError(f"no tensor can have the shape {list(sizes)}") from None


class Shapes:
    """Follows a graph's nodes, in an order that works.

    `keeps_shape` tells the nodes that onnxruntime lacks, but whose output is like their input.
    """

    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[str, Array],
        keeps_shape: Callable[[NodeProto], bool] = lambda _: False,
    ) -> None:
        self._opsets, self._keeps_shape = graph.opsets, keeps_shape
        #: Every tensor whose shape is known, as an array.
        self.tensors: dict[str, Any] = {**graph.constants, **inputs}
        #: Those of them that have their true values.
        self.values = {name: x for name, x in graph.constants.items() if x.size <= SMALL}
        #: By what a node does and reads, since a model repeats the same few many times.
        self._results: dict[tuple[Any, ...], tuple[list[Any], bool]] = {}
        #: The node at which shapes first became unknown.
        self.first_gap: NodeProto | None = None

    def add(self, node: NodeProto) -> None:
        names = reads([node])
        if not all(name in self.tensors for name in names):
            return
        values = {name: self.tensors[name] for name in names}
        described = tuple(
            (value.shape, value.dtype, name in self.values and value.tobytes())
            if isinstance(value := values.get(name), np.ndarray)
            else name
            for name in (*node.input, *names)
        )
        options = tuple(entry.SerializeToString() for entry in node.attribute)
        key = (node.domain, node.op_type, options, described, tuple(map(bool, node.output)))
        if key not in self._results:
            self._results[key] = self._outputs(node, values)
        outputs, is_known = self._results[key]
        if not any(value is not None for value in outputs) and self.first_gap is None:
            self.first_gap = node
        for name, value in zip(filter(None, node.output), outputs, strict=False):
            if value is not None:
                self.tensors[name] = value
                if is_known:
                    self.values[name] = value

    def _outputs(self, node: NodeProto, values: dict[str, Any]) -> tuple[list[Any], bool]:
        """The node's outputs, with None for an unknown one; and whether their values are true."""
        are_arrays = all(isinstance(value, np.ndarray) for value in values.values())
        if not are_arrays or "Sequence" in node.op_type:
            return self._run(node, values)
        if any(subgraphs(node)):
            outputs, is_known = self._run_both_ways(node, values)
            return outputs or self._by_onnxruntime(node, values), is_known
        if node.op_type in ("Shape", "Size") and len(values) == 1:
            (value,), options = values.values(), attributes(node)
            sizes = value.shape[options.get("start") : options.get("end")]
            return [np.array(sizes if node.op_type == "Shape" else value.size, np.int64)], True
        if self._keeps_shape(node):
            data = values[node.input[0]]
            return [blank(data.shape, data.dtype)], False
        is_standard = node.domain == "" and onnx.defs.has(node.op_type, self._opsets.get("", 1))
        blanks = self._by_onnx(node, values) if is_standard else self._by_onnxruntime(node, values)
        found = [value for value in blanks if value is not None]
        is_known = all(name in self.values for name in values) and not draws(node)
        is_computable = is_known and sum(value.size for value in found) <= SMALL
        lacks_rule = len(found) < len(blanks) and not is_standard
        if is_computable or (lacks_rule and node.op_type not in _SHAPED_BY_DATA):
            outputs, is_known = self._run(node, values)
            if outputs:
                return outputs, is_known
        return blanks, False

    def _run(self, node: NodeProto, values: dict[str, Any]) -> tuple[list[Any], bool]:
        """With zeros for the values that are not known. Nothing if it does not run on those."""
        if sum(getattr(value, "nbytes", 0) for value in values.values()) > _PROBED_BYTES:
            return [], False
        constants = {name: value for name, value in values.items() if name in self.values}
        segment = Segment([node], list(filter(None, node.output)), self._opsets, constants)
        try:
            outputs = list(segment.run({name: values[name] for name in segment.inputs}).values())
        except ModelError:
            return [], False
        is_small = all(isinstance(x, np.ndarray) and x.size <= SMALL for x in outputs)
        return outputs, is_small and len(constants) == len(values)

    def _run_both_ways(self, node: NodeProto, values: dict[str, Any]) -> tuple[list[Any], bool]:
        """Where data decides a branch or a loop's length, a shape that it changes is unknown."""
        outputs, is_known = self._run(node, values)
        control = node.input[0] if node.op_type in ("If", "Loop") and node.input else ""
        if not control or control in self.values:
            return outputs, is_known
        others, _ = self._run(node, values | {control: np.ones_like(values[control])})
        for index, (first, second) in enumerate(zip(outputs, others, strict=False)):
            if getattr(first, "shape", None) != getattr(second, "shape", None):
                outputs[index] = None
        return outputs, is_known

    def _by_onnx(self, node: NodeProto, values: dict[str, Array]) -> list[Array | None]:
        types = {name: _described(name, value).type for name, value in values.items()}
        data = {tensor.name: tensor for tensor in self._true_values(values)}
        oldest = _POOLING_OPSET if node.op_type in ("MaxPool", "AveragePool") else 1
        schema = onnx.defs.get_schema(node.op_type, max(self._opsets.get("", 1), oldest))
        try:
            found = onnx.shape_inference.infer_node_outputs(
                schema, node, types, data, None, self._opset_imports()
            )
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as cause:
            raise ModelError(f"{label(node)}: {' '.join(str(cause).split())[:300]}") from None
        infos = (ValueInfoProto(name=name, type=found.get(name)) for name in node.output if name)
        return [_fixed(declared_shape(info), declared_type(info)) for info in infos]

    def _by_onnxruntime(self, node: NodeProto, values: dict[str, Array]) -> list[Array | None]:
        """By the rules that onnxruntime applies when it loads a model of this one node.

        The session is never initialised. That would need a kernel for the CPU, which the operators
        and types of an export for a GPU often lack.
        """
        outputs = list(filter(None, node.output))
        graph = helper.make_graph(
            [node],
            "node",
            [_described(name, value) for name, value in values.items() if name not in self.values],
            [ValueInfoProto(name=name) for name in outputs],
            self._true_values(values),
        )
        model = helper.make_model(
            graph, opset_imports=self._opset_imports(), ir_version=_IR_VERSION
        )
        options = onnxruntime.SessionOptions()
        options.log_severity_level = _FATAL_ERRORS_ONLY
        options.intra_op_num_threads = 1
        try:
            session = runtime_core.InferenceSession(
                options, model.SerializeToString(), False, False
            )
            # An empty shape may be a scalar's, or one whose rank is unknown.
            return [
                _fixed(one.shape or None, _numpy_type(one.type)) for one in session.outputs_meta
            ]
        except Exception:  # onnxruntime's errors share no base class
            return [None] * len(outputs)

    def _true_values(self, values: dict[str, Array]) -> list[onnx.TensorProto]:
        known = (name for name in values if name in self.values)
        return [numpy_helper.from_array(values[name], name) for name in known]

    def _opset_imports(self) -> list[onnx.OperatorSetIdProto]:
        return [helper.make_opsetid(*entry) for entry in self._opsets.items()]


def _described(name: str, value: Array) -> ValueInfoProto:
    kind = helper.np_dtype_to_tensor_dtype(value.dtype)
    return helper.make_tensor_value_info(name, kind, value.shape)


def _numpy_type(name: str) -> np.dtype[Any]:
    """From onnxruntime's name for it, such as `tensor(float16)`."""
    kind = onnx.TensorProto.DataType.Value(name.removeprefix("tensor(").removesuffix(")").upper())
    return helper.tensor_dtype_to_np_dtype(kind)


def _fixed(shape: Sequence[Any] | None, dtype: np.dtype[Any] | None) -> Array | None:
    """None unless the type and every size are known."""
    if shape is None or dtype is None or not all(isinstance(size, int) for size in shape):
        return None
    return blank(shape, dtype)
