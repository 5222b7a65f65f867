"""Nodes on the CPU, in onnxruntime. What that cannot load, onnx's own evaluator runs.

onnxruntime's optimiser is off. Its fusions change results, by quantising activations for example,
and some are wrong on a part of a model, whose shapes they do not know.
"""

from __future__ import annotations

import ctypes
import os
import re
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any, Literal

import numpy as np
import onnx
import onnxruntime
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper
from onnxruntime import GraphOptimizationLevel, OrtValue

from .errors import ModelError
from .gelu import with_gelu
from .graph import Model, reads
from .lowering import MICROSOFT
from .unsigned import with_unsigned_operands
from .weights import SMALL, Array, is_native

#: The newest format that a part of a model needs, which onnxruntime has read since 1.18.
_IR_VERSION = 10
_ERRORS_ONLY_AS_EXCEPTIONS = 4
_DATA_FOLDER = "session.model_external_initializers_file_folder_path"
#: Smaller inputs are done before other threads would wake.
_WORTH_THREADS = 1 << 17
_ELEMENTWISE = {"Add", "Sub", "Mul", "Div", "Relu", "LeakyRelu", "Clip", "Sigmoid", "Tanh", "Erf"}
_ELEMENTWISE |= {"HardSigmoid", "HardSwish", "QuantizeLinear", "DequantizeLinear", "QLinearAdd"}

#: A segment between products or with one, or a whole model that runs once.
Use = Literal["between", "product", "whole", "whole, optimized"]


class Segment:
    """A run of nodes as a model of its own. Its inputs' types and ranks are those of the arrays."""

    def __init__(
        self,
        nodes: Sequence[NodeProto],
        outputs: Sequence[str],
        opsets: Mapping[str, int],
        constants: Mapping[str, Array],
        *,
        has_products: bool = False,
        threads: int = 1,
    ) -> None:
        self._threads = threads
        self.nodes, self.outputs, self._opsets = nodes, list(outputs), opsets
        self._use: Use = "product" if has_products else "between"
        needs = reads(nodes)
        # Large constants are passed in like inputs, so that no second copy of them is made. But
        # onnxruntime packs a product's weights, and narrow types, only once if it holds them.
        self._built_in = {
            name: value
            for name in needs
            if isinstance(value := constants.get(name), np.ndarray)
            and (has_products or value.size <= SMALL or not is_native(value.dtype))
        }
        self.inputs = [name for name in needs if name not in self._built_in]
        self._variables = {name for name in self.inputs if name not in constants}
        self._sessions: dict[Hashable, Session] = {}
        self._is_elementwise = all(map(_is_elementwise, nodes)) and all(
            x.shape in ((), (1,)) for x in self._built_in.values()
        )

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        """The kernel gives images with their channels last. Elementwise nodes leave them so."""
        if not (self._is_elementwise and _are_channels_last(list(feeds.values()))):
            return self._run(feeds)
        outputs = self._run({name: np.moveaxis(x, 1, -1) for name, x in feeds.items()}, True)
        return {name: np.moveaxis(y, -1, 1) if y.ndim > 2 else y for name, y in outputs.items()}

    def _run(self, feeds: Mapping[str, Any], are_moved: bool = False) -> dict[str, Any]:
        """A session knows the shapes of its large constants, which change when they are moved."""
        threads = self._threads
        if threads != 1 and self._use == "between":  # a product's one session holds its weights
            size = sum([getattr(feeds[name], "size", 0) for name in self._variables])
            threads = threads if size >= _WORTH_THREADS else 1
        key = threads, are_moved, *[getattr(value, "ndim", None) for value in feeds.values()]
        session = self._sessions.get(key)
        if session is None:
            session = self._sessions[key] = self._open(feeds, threads)
        return dict(zip(self.outputs, session.run(feeds), strict=True))

    def close(self) -> None:
        """Frees onnxruntime's copy of the weights, until the next run."""
        self._sessions.clear()

    def _open(self, feeds: Mapping[str, Any], threads: int) -> Session:
        inputs = [_describe(name, x, name not in self._variables) for name, x in feeds.items()]

        def session(nodes: Sequence[NodeProto], opsets: Mapping[str, int]) -> Session:
            model = _as_model(nodes, inputs, self.outputs, self._built_in, opsets)
            return Session(model, self._use, threads)

        fused = with_gelu(self.nodes, self.outputs, self._built_in)
        if len(fused) < len(self.nodes):
            with suppress(ModelError):  # onnx's evaluator lacks Microsoft's operators
                return session(fused, {MICROSOFT: 1, **self._opsets})
        return session(self.nodes, self._opsets)


class Session:
    """A model on the CPU. onnxruntime reads its inputs in place, and hands over its outputs."""

    def __init__(self, model: Model, use: Use, threads: int) -> None:
        self.engine = "onnxruntime"
        try:
            self._session = _open(model, use, threads)
        except Exception as error:  # onnxruntime's errors share no base class
            from .evaluator import evaluator

            self.engine = "onnx.reference"
            try:
                whole = model if isinstance(model, ModelProto) else onnx.load(model)
                self._session = evaluator(whole)
            except Exception:
                raise ModelError(f"onnxruntime cannot run it: {_cause(error)}") from None
        else:
            outputs = self._session.get_outputs()
            self._names = [info.name for info in outputs]
            self._kinds = [_element_type(info.type) for info in outputs]
            self._gives_lists = any(not info.type.startswith("tensor") for info in outputs)
            self._gives_narrow = any(kind and not is_native(_dtype(kind)) for kind in self._kinds)

    def run(self, feeds: Mapping[str, Any]) -> list[Any]:
        try:
            if self.engine != "onnxruntime":
                values = self._session.run(None, dict(feeds))
                # The evaluator may give views of its inputs.
                return [np.array(x) if hasattr(x, "dtype") else x for x in values]
            feeds = {name: _to_runtime(x, self._gives_narrow) for name, x in feeds.items()}
            if self._gives_narrow:
                return list(map(_from_runtime, self._session.run_with_ort_values(None, feeds)))
            values = self._session.run(self._names, feeds)
        except MemoryError:
            raise
        except Exception as error:
            raise ModelError(f"it cannot run on these inputs: {_cause(error)}") from None
        if not self._gives_lists:
            return list(values)
        pairs = zip(values, self._kinds, strict=True)
        return [_Tensors(x, kind) if isinstance(x, list) and kind else x for x, kind in pairs]


class _Tensors(list[Array]):
    """A sequence, which knows the type of its elements even while it has none."""

    def __init__(self, items: list[Array], kind: int) -> None:
        super().__init__(items)
        self.kind = kind


def _is_elementwise(node: NodeProto) -> bool:
    return node.op_type in _ELEMENTWISE and all(one.name != "block_size" for one in node.attribute)


def _are_channels_last(values: list[Any]) -> bool:
    """Whether all are images of one shape, and the first has its channels closest in memory."""
    shape = getattr(values[0], "shape", ()) if values else ()
    is_last = len(shape) > 2 and values[0].strides[1] < values[0].strides[-1]
    return is_last and all(getattr(x, "shape", None) == shape for x in values)


def _open(model: Model, use: Use, threads: int) -> Any:
    with suppress(Exception):  # the model as it is gives the better message
        if saturates() and (exact := with_unsigned_operands(model)):
            options = _options(use, threads)
            options.add_session_config_entry(_DATA_FOLDER, exact.folder)
            return _session(exact.model.SerializeToString(), options)
    source = model.SerializeToString() if isinstance(model, ModelProto) else os.fspath(model)
    return _session(source, _options(use, threads))


def _options(use: Use, threads: int) -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = _ERRORS_ONLY_AS_EXCEPTIONS, threads
    if use == "whole, optimized":  # it is timed, so it runs as it would for a user
        if saturates():  # for the integer products that the optimiser makes
            options.add_session_config_entry("session.x64quantprecision", "1")
        return options
    options.graph_optimization_level = GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A model has hundreds of segments, which would each keep an arena and a pattern for each shape.
    options.enable_cpu_mem_arena = options.enable_mem_pattern = False
    if use == "whole":  # packing would keep a second copy of the weights
        options.add_session_config_entry("session.disable_prepacking", "1")
    else:
        _share_an_arena()
        options.add_session_config_entry("session.use_env_allocators", "1")
    return options


@cache
def _share_an_arena() -> None:
    """Only sessions that ask for it use this arena. The program may have made one already."""
    kinds = onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    with suppress(RuntimeError):
        onnxruntime.create_and_register_allocator(onnxruntime.OrtMemoryInfo("Cpu", *kinds), None)


def _session(source: bytes | str, options: Any, **more: Any) -> Any:
    # Its fallback would print to standard output, and try the CPU again.
    providers = ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(source, options, providers, enable_fallback=False, **more)


@cache
def saturates() -> bool:
    """Whether onnxruntime clips sums of uint8 x int8 here, as on x86 processors that lack VNNI."""
    a, b = np.full((1, 2), 255, np.uint8), np.full((2, 1), 127, np.int8)
    node = helper.make_node("MatMulInteger", ["a", "b"], ["c"])
    model = _as_model([node], [_describe("a", a)], ["c"], {"b": b}, {"": 13})
    (c,) = _session(model.SerializeToString(), _options("between", 1)).run(None, {"a": a})
    return bool(c.item() != 2 * 255 * 127)


def _as_model(
    nodes: Sequence[NodeProto],
    inputs: list[ValueInfoProto],
    outputs: list[str],
    constants: Mapping[str, Array],
    opsets: Mapping[str, int],
) -> ModelProto:
    results = [ValueInfoProto(name=name) for name in outputs]
    tensors = [numpy_helper.from_array(value, name) for name, value in constants.items()]
    graph = helper.make_graph(nodes, "segment", inputs, results, tensors)
    imports = [helper.make_opsetid(domain, version) for domain, version in opsets.items()]
    return helper.make_model(graph, opset_imports=imports, ir_version=_IR_VERSION)


def _cause(error: Exception) -> str:
    """Without the error's code, and the place in onnxruntime's source."""
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error))
    return " ".join(re.sub(r"/\S+:\d+ [^(]*\([^)]*\)( const)?", "", text).split())[:500]


def _dtype(kind: int) -> np.dtype[Any]:
    return helper.tensor_dtype_to_np_dtype(kind)


def _element_type(text: str) -> int:
    """From onnxruntime's name for a tensor or a sequence of them; 0 for any other type."""
    found = re.fullmatch(r"(?:seq\()?tensor\((\w+)\)+", text)
    return int(TensorProto.DataType.Value(found[1].upper())) if found else 0


def _to_runtime(value: Any, as_ort_value: bool) -> Any:
    """onnxruntime takes types that numpy lacks, such as int4 and float8, only as packed bytes."""
    if not isinstance(value, np.ndarray):
        return value
    if is_native(value.dtype):
        value = value if value.flags.c_contiguous and value.flags.aligned else value.copy()
        return OrtValue.ortvalue_from_numpy(value) if as_ort_value else value
    tensor = numpy_helper.from_array(value)
    packed, data = (
        OrtValue.ortvalue_from_shape_and_type(value.shape, tensor.data_type),
        tensor.raw_data,
    )
    if data:
        ctypes.memmove(packed.data_ptr(), data, min(len(data), packed.tensor_size_in_bytes()))
    return packed


def _from_runtime(value: Any) -> Array:
    kind, size = value.element_type(), value.tensor_size_in_bytes()
    if is_native(_dtype(kind)):
        return np.array(value.numpy())
    data = ctypes.string_at(value.data_ptr(), size) if size else b""
    return numpy_helper.to_array(TensorProto(dims=value.shape(), data_type=kind, raw_data=data))


def _describe(name: str, value: Any, is_constant: bool = False) -> ValueInfoProto:
    """Some of Microsoft's operators must know their inputs' ranks, and their weights' sizes."""
    if isinstance(value, np.ndarray):
        kind = helper.np_dtype_to_tensor_dtype(value.dtype)
        return helper.make_tensor_value_info(
            name, kind, value.shape if is_constant else [None] * value.ndim
        )
    if isinstance(value, _Tensors):
        return helper.make_tensor_sequence_value_info(name, value.kind, None)
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        kind = helper.np_dtype_to_tensor_dtype(value[0].dtype)
        return helper.make_tensor_sequence_value_info(name, kind, None)
    raise ModelError(f"{name!r} passes a product, but is neither a tensor nor a list of them")
