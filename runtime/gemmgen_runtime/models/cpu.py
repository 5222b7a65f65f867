"""Nodes on the CPU, in onnxruntime. What that cannot load, onnx's own evaluator runs."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import ModelProto, NodeProto, ValueInfoProto, helper, numpy_helper

from .errors import ModelError
from .graph import Model, reads
from .weights import SMALL, Array, is_native

#: The newest format that a part of a model needs, which onnxruntime has read since 1.18.
_IR_VERSION = 10
_ERRORS_ONLY_AS_EXCEPTIONS = 4


class Segment:
    """A run of nodes as a model of its own. Its inputs' types are taken from the arrays."""

    def __init__(
        self,
        nodes: Sequence[NodeProto],
        outputs: Sequence[str],
        opsets: Mapping[str, int],
        constants: Mapping[str, Array],
        *,
        has_products: bool = False,
    ) -> None:
        self.nodes, self.outputs, self._opsets = nodes, list(outputs), opsets
        self._has_products = has_products
        needs = reads(nodes)
        # Large constants are passed in like inputs, so that no second copy of them is made. But
        # onnxruntime avoids saturating an integer product only where it holds the weights itself.
        self._built_in = {
            name: value
            for name in needs
            if isinstance(value := constants.get(name), np.ndarray)
            and (has_products or value.size <= SMALL or not is_native(value.dtype))
        }
        self.inputs = [name for name in needs if name not in self._built_in]
        self._session: Any = None

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        feeds = {name: _contiguous(value) for name, value in feeds.items()}
        if self._session is None:
            self._session = _open(self._model(feeds), feeds, self._options)
        try:
            values = self._session.run(self.outputs, feeds)
        except Exception as error:  # onnxruntime's errors share no base class
            raise ModelError(f"it cannot run on these inputs: {_cause(error)}") from None
        return {
            name: np.asarray(value) if isinstance(value, np.generic) else value
            for name, value in zip(self.outputs, values, strict=True)
        }

    def _model(self, feeds: Mapping[str, Any]) -> ModelProto:
        graph = helper.make_graph(
            self.nodes,
            "segment",
            [_describe(name, value) for name, value in feeds.items()],
            [ValueInfoProto(name=name) for name in self.outputs],
            [numpy_helper.from_array(value, name) for name, value in self._built_in.items()],
        )
        opsets = [helper.make_opsetid(domain, version) for domain, version in self._opsets.items()]
        return helper.make_model(graph, opset_imports=opsets, ir_version=_IR_VERSION)

    def _options(self) -> Any:
        """A model has hundreds of segments, so each must be cheap to make and to keep."""
        options = _session_options()
        if not self._has_products:
            options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
            options.intra_op_num_threads = 1
        return options


def run_alone(model: Model, feeds: Mapping[str, Any]) -> tuple[str, list[Any]]:
    """The outputs of the unchanged model with no kernel, and the name of what computed them."""
    feeds = {name: _contiguous(value) for name, value in feeds.items()}
    session = _open(model, feeds, _options_for_one_run)
    is_runtime = isinstance(session, onnxruntime.InferenceSession)
    try:
        return "onnxruntime" if is_runtime else "onnx.reference", list(session.run(None, feeds))
    except Exception as error:
        raise ModelError(f"it cannot run on these inputs: {_cause(error)}") from None


def _session_options() -> Any:
    options = onnxruntime.SessionOptions()
    options.log_severity_level = _ERRORS_ONLY_AS_EXCEPTIONS
    options.enable_cpu_mem_arena = False
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def _options_for_one_run() -> Any:
    options = _session_options()
    # Packing would keep a second copy of the weights.
    options.add_session_config_entry("session.disable_prepacking", "1")
    return options


def _open(model: Model, feeds: Mapping[str, Any], make_options: Callable[[], Any]) -> Any:
    cause = "it takes no arrays of such types"
    if all(is_native(value.dtype) for value in feeds.values() if isinstance(value, np.ndarray)):
        source = model.SerializeToString() if isinstance(model, ModelProto) else os.fspath(model)
        # The option keeps uint8 x int8 from saturating on x86 processors that lack VNNI.
        # onnxruntime fails to apply it to some models, such as those that share a zero point.
        for is_precise in "10":
            options = make_options()
            options.add_session_config_entry("session.x64quantprecision", is_precise)
            try:
                # Its fallback would print to standard output, and try the CPU again.
                return onnxruntime.InferenceSession(
                    source, options, ["CPUExecutionProvider"], enable_fallback=False
                )
            except Exception as error:
                cause = _cause(error)
            if evaluator := _evaluator(model):
                return evaluator
    elif evaluator := _evaluator(model):
        return evaluator
    raise ModelError(f"onnxruntime cannot run it: {cause}")


def _evaluator(model: Model) -> Any:
    """onnx's own, or None. It is slow, but knows the newest operators and types."""
    from onnx.reference import ReferenceEvaluator

    try:
        return ReferenceEvaluator(model if isinstance(model, ModelProto) else onnx.load(model))
    except Exception:
        return None


def _cause(error: Exception) -> str:
    """Without the error's code, and the place in onnxruntime's source."""
    text = re.sub(r"^\[ONNXRuntimeError\] : \d+ : \w+ : ", "", str(error))
    return " ".join(re.sub(r"/\S+:\d+ [^(]*\([^)]*\)( const)?", "", text).split())[:500]


def _contiguous(value: Any) -> Any:
    return np.require(value, requirements=["C", "A"]) if isinstance(value, np.ndarray) else value


def _describe(name: str, value: Any) -> ValueInfoProto:
    if isinstance(value, np.ndarray):
        kind = helper.np_dtype_to_tensor_dtype(value.dtype)
        return helper.make_tensor_value_info(name, kind, None)
    if isinstance(value, list) and value and isinstance(value[0], np.ndarray):
        kind = helper.np_dtype_to_tensor_dtype(value[0].dtype)
        return helper.make_tensor_sequence_value_info(name, kind, None)
    raise ModelError(f"{name!r} passes a product, but is neither a tensor nor a list of them")
