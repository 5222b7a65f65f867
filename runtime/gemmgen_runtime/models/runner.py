"""Takes a model's steps in order, and decides where each product runs."""

from __future__ import annotations

import time
from collections import ChainMap
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np
from onnx import NodeProto

from .cpu import Segment, Session, Use
from .errors import DriverError, ModelError, Unsupported
from .feeds import check_feeds, describe_inputs
from .floats import multiply_floats
from .graph import Graph, Model, all_nodes, label, load_graph, reads
from .integers import multiply_integers
from .kernel import Kernel, on_host
from .layers import Layer, plan
from .operands import Product
from .placement import IntegerPlan, Plan, place
from .result import Inference, LayerResult
from .room import require_device_room, require_room
from .unclaimed import count_macs, has_products, why_unclaimed
from .verdict import RANDOM, Difference, Judge, rounded_otherwise

#: Called with (stage, done, total).
Progress = Callable[[str, int, int], None]

_QONNX = ("qonnx.", "finn.", "onnx.brevitas")


@dataclass
class _Step:
    #: For a layer, this runs only if the kernel cannot.
    segment: Segment
    layer: Layer | None
    #: The tensors that no later step reads.
    last_reads: list[str]
    #: How the kernel does the layer, and the shapes of the inputs for which that was decided.
    plan: Plan | None = None
    planned_for: list[tuple[int, ...]] | None = None


class Runner:
    """A model that is ready to run. Its weights go to the device once, when first used.

    Float operands are quantised for an integer or block design only if `quantize` is set.
    """

    def __init__(self, model: Model | Graph, accelerator: Any, *, quantize: bool = False) -> None:
        self._accelerator, self._quantize = accelerator, quantize
        self._load(model if isinstance(model, Graph) else load_graph(model))

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        compare: bool = True,
        tolerance: float | None = None,
        progress: Progress | None = None,
    ) -> Inference:
        """With `compare`, onnxruntime alone runs the model too, to give each output's error.

        An output is wrong if its relative error is above `tolerance`. By default, that follows from
        the types of the model and of the design.
        """
        if tolerance is not None and not (compare and tolerance >= 0):
            raise ValueError(f"tolerance is {tolerance}, but it must be 0 or more, with compare on")
        feeds = check_feeds(self.graph.inputs_for(inputs), inputs)
        if feeds.keys() != {info.name for info in self.graph.inputs}:  # other defaults are replaced
            self._load(load_graph(self.graph.source, given=feeds))
        try:
            engine, expected = self._alone(feeds, "whole") if compare else (None, {})
            with np.errstate(all="ignore"):
                result = self._run(feeds, progress)
                errors = self._errors(result, feeds, expected, tolerance)
        except ModelError as error:
            raise ModelError(f"{error}; {describe_inputs(self.graph.inputs)}") from None
        return replace(result, reference=engine, errors=errors)

    def _load(self, graph: Graph) -> None:
        if any(node.domain.startswith(_QONNX) for node in graph.nodes):
            raise ModelError(
                "it is a QONNX model, which can be a workload but cannot run in onnxruntime; "
                "export it with QuantizeLinear and DequantizeLinear"
            )
        self.graph, self._judge, self._kernel = graph, Judge(graph), Kernel(self._accelerator)
        self._steps = self._cut(self._fold_constants(plan(graph)))

    def _alone(self, feeds: dict[str, Any], use: Use) -> tuple[str, dict[str, Any]]:
        """What ran the unchanged model with no kernel, and its outputs."""
        session = Session(self.graph.source, use)
        return session.engine, dict(zip(self.graph.outputs, session.run(feeds), strict=False))

    def _errors(
        self,
        result: Inference,
        feeds: dict[str, Any],
        expected: dict[str, Any],
        tolerance: float | None,
    ) -> dict[str, Difference]:
        pairs = (
            (name, Difference.between(result.outputs[name], y)) for name, y in expected.items()
        )
        errors = {name: error for name, error in pairs if error}
        if tolerance is not None:
            return {name: replace(error, tolerance=tolerance) for name, error in errors.items()}

        @cache
        def rerun() -> list[Mapping[str, Any]]:
            runs: list[Mapping[str, Any]] = []
            with suppress(ModelError):
                runs.append(self._alone(feeds, "whole, optimized")[1])
            with suppress(ModelError):
                runs.append(self._perturbed(feeds))
            return runs

        plans = [step.plan for step in self._steps if step.plan]
        design = self._kernel.design if result.offloaded else None
        quantizes = any(one.quantizes for one in plans)
        return self._judge.with_tolerances(errors, expected, design, quantizes, rerun)

    def _perturbed(self, feeds: dict[str, Any]) -> dict[str, Any]:
        """The outputs with no kernel, but with the last bits of each of its results changed."""
        live, rng = dict(feeds), np.random.default_rng(0)
        tensors = ChainMap(live, self.graph.constants)
        for step in self._steps:
            _run_segment(step.segment, tensors)
            if step.layer and step.plan:
                output = step.layer.output
                live[output] = rounded_otherwise(live[output], self._kernel.design, rng)
                step.segment.close()
            for name in step.last_reads:
                live.pop(name, None)
        return {name: tensors[name] for name in self.graph.outputs}

    def _fold_constants(self, steps: list[Layer | NodeProto]) -> list[Layer | NodeProto]:
        """Runs the nodes that depend on no input, such as a weight's Transpose, now and once."""
        graph = self.graph
        known = set(graph.constants)
        folded, rest = [], []
        for step in steps:
            if isinstance(step, NodeProto) and _may_fold(step) and known.issuperset(reads([step])):
                folded.append(step)
                known.update(step.output)
            else:
                rest.append(step)
        needed = {*graph.outputs, *(name for step in rest for name in reads(_nodes(step)))}
        if outputs := sorted(needed & (known - set(graph.constants))):
            segment = Segment(folded, outputs, graph.opsets, graph.constants)
            graph.constants |= segment.run({name: graph.constants[name] for name in segment.inputs})
        graph.constants = {name: graph.constants[name] for name in needed & set(graph.constants)}
        return rest

    def _cut(self, steps: list[Layer | NodeProto]) -> list[_Step]:
        """Joins the nodes between products into segments."""
        groups: list[list[Layer | NodeProto]] = []
        for alone, run in groupby(
            steps, lambda step: isinstance(step, Layer) or has_products(step)
        ):
            together = list(run)
            groups += [[step] for step in together] if alone else [together]
        graph = self.graph
        needed, cut = set(graph.outputs), []
        for group in reversed(groups):
            layer = group[0] if isinstance(group[0], Layer) else None
            nodes = [node for step in group for node in _nodes(step)]
            made = [layer.output] if layer else [name for node in nodes for name in node.output]
            outputs = [name for name in made if name in needed]
            multiplies = any(map(has_products, nodes))
            segment = Segment(
                nodes, outputs, graph.opsets, graph.constants, has_products=multiplies
            )
            cut.append(
                _Step(segment, layer, [name for name in segment.inputs if name not in needed])
            )
            needed.update(segment.inputs)
        return cut[::-1]

    def _run(self, feeds: dict[str, Any], progress: Progress | None) -> Inference:
        start, in_driver = time.perf_counter(), self._kernel.seconds
        live = dict(feeds)
        tensors = ChainMap(live, self.graph.constants)
        layers = []
        for done, step in enumerate(self._steps):
            if progress:
                progress("running the model", done, len(self._steps))
            if step.layer:
                layers.append(self._run_layer(step.layer, step, tensors))
            else:
                seconds = _run_segment(step.segment, tensors)
                if has_products(node := step.segment.nodes[0]):
                    layers.append(_unclaimed(node, tensors, seconds))
            for name in step.last_reads:
                live.pop(name, None)
        outputs = {name: _own_copy(on_host(tensors[name])) for name in self.graph.outputs}
        if progress and self._steps:
            progress("running the model", len(self._steps), len(self._steps))
        cpu_seconds = time.perf_counter() - start - (self._kernel.seconds - in_driver)
        return Inference(outputs, tuple(layers), cpu_seconds, self._kernel.design.clock_mhz)

    def _run_layer(self, layer: Layer, step: _Step, tensors: ChainMap[str, Any]) -> LayerResult:
        kernel, design, segment = self._kernel, self._kernel.design, step.segment
        result = LayerResult(layer.name, self.graph.fused_ops.get(layer.name, layer.op), "cpu")
        cycles, seconds = kernel.accelerator.cycles, kernel.seconds
        try:
            product = Product(layer, tensors, self.graph.constants)
            shape = product.geometry
            macs = shape.batch * shape.n * shape.k * shape.m
            result = replace(
                result, shape=(shape.n, shape.k, shape.m), batch=shape.batch, macs=macs
            )
            require_room(product, tensors[layer.a.data].dtype.itemsize)
            shapes = [tensors[name].shape for name in segment.inputs]
            if step.plan is None or shapes != step.planned_for:
                step.plan, step.planned_for = place(design, product, self._quantize), shapes
            require_device_room(kernel, product)
            if isinstance(step.plan, IntegerPlan):
                tensors[layer.output], fused = multiply_integers(kernel, product, step.plan)
            else:
                tensors[layer.output], fused = multiply_floats(kernel, product, step.plan)
        except (ModelError, DriverError):
            raise
        except ValueError as refusal:  # also numpy's for odd shapes, which onnxruntime then judges
            fix = refusal.fix if isinstance(refusal, Unsupported) else {}
            return replace(
                result, reason=str(refusal), fix=fix, seconds=_run_segment(segment, tensors)
            )
        result = replace(
            result, where="kernel", fused=tuple(fused), seconds=kernel.seconds - seconds
        )
        if cycles := kernel.accelerator.cycles - cycles:
            seconds, utilization = (
                cycles / design.clock_mhz / 1e6,
                macs / cycles / design.multipliers,
            )
            result = replace(result, cycles=cycles, seconds=seconds, utilization=utilization)
        return result


def _nodes(step: Layer | NodeProto) -> list[NodeProto]:
    return step.nodes if isinstance(step, Layer) else [step]


def _may_fold(node: NodeProto) -> bool:
    draws = any(one.op_type.startswith((*RANDOM, "Dropout")) for one in all_nodes([node]))
    return not (draws or has_products(node))


def _own_copy(value: Any) -> Any:
    """An output is the caller's to change, and may be a constant or a view."""
    return np.array(value, order="C") if isinstance(value, np.ndarray | np.generic) else value


def _run_segment(segment: Segment, tensors: ChainMap[str, Any]) -> float:
    """Adds its outputs to `tensors`, and gives the seconds that it took."""
    feeds = {name: on_host(tensors[name]) for name in segment.inputs}
    start = time.perf_counter()
    tensors.update(segment.run(feeds))
    return time.perf_counter() - start


def _unclaimed(node: NodeProto, tensors: Mapping[str, Any], seconds: float) -> LayerResult:
    inputs = [getattr(tensors.get(name), "shape", ()) for name in node.input]
    macs = count_macs(node, inputs, getattr(tensors.get(node.output[0]), "shape", ()))
    reason = why_unclaimed(node)
    return LayerResult(label(node), node.op_type, "cpu", reason, macs=macs, seconds=seconds)
