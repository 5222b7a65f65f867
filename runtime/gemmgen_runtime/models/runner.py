"""Runs a model's steps in order, and compares the outputs with onnxruntime's."""

from __future__ import annotations

import gc
import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from gemmgen_runtime.driver.memory import DeviceFull

from .compiled import CompiledLayer, run_segment
from .cpu import Session
from .errors import DriverError, Misplanned, ModelError
from .feeds import Declared, check_feeds, describe_inputs
from .graph import Graph, Model, load_graph
from .kernel import Kernel
from .layers import Layer
from .result import Inference, LayerResult
from .routines import Pending, on_host
from .schedule import StageStep, Step, schedule, without_constant_work
from .verdict import Difference, Judge, as_other_terms, rounded_otherwise

# A project holds networks/ only if its design `keeps_networks`, so it is imported late.
if TYPE_CHECKING:
    from ..networks.loading import Loader
    from ..networks.running import LoadedNetwork

#: Called with (stage, done, total).
Progress = Callable[[str, int, int], None]

_QONNX = ("qonnx.", "finn.", "onnx.brevitas")
#: A layer keeps its plans for this many sets of shapes.
_KEPT_SHAPES = 8
#: An output is wrong only if this many runs with noise cannot explain it. One may miss a tie.
_NOISY_RUNS = 4
#: A time is the least of this many runs.
_TIMED_RUNS = 3
#: The most that a simulator's tape may hold.
_TAPED_BYTES = 1 << 28


class _Schedule(NamedTuple):
    steps: list[Step | StageStep]
    #: None if every layer is planned alone.
    network: LoadedNetwork | None = None


class Runner:
    """A model that is planned once for each set of input shapes, and then replayed.

    Its weights go to the device once, when first used. Float operands are quantised for an integer
    or block design only if `quantize` is set. onnxruntime uses `threads` cores, or all for 0.
    """

    def __init__(
        self, model: Model | Graph, accelerator: Any, *, quantize: bool = False, threads: int = 0
    ) -> None:
        if not (isinstance(threads, int) and 0 <= threads <= 1024):
            raise ValueError(f"threads is {threads!r}, but it must be up to 1024, or 0 for all")
        self._accelerator, self._quantize, self._threads = accelerator, quantize, threads
        self._load(model if isinstance(model, Graph) else load_graph(model))

    def run(
        self,
        inputs: Mapping[str, Any],
        *,
        compare: bool = True,
        tolerance: float | None = None,
        warm: bool = False,
        progress: Progress | None = None,
    ) -> Inference:
        """With `compare`, onnxruntime alone runs the model too, to give its time and the errors.

        An output is wrong if its relative error is above `tolerance`. By default, that follows from
        the types of the model and of the design. With `warm`, an inference that had to plan is
        repeated, so that the result has the time of a replay.
        """
        if tolerance is not None and not (compare and tolerance >= 0):
            raise ValueError(f"tolerance is {tolerance}, but it must be 0 or more, with compare on")
        if inputs.keys() != self._declared.keys():  # it may replace other defaults
            check_feeds(self.graph.inputs_for(inputs), inputs)
            self._load(load_graph(self.graph.source, given=inputs))
        feeds = {name: one.checked(inputs[name]) for name, one in self._declared.items()}
        try:
            with np.errstate(all="ignore"):
                engine, expected = self._reference(feeds) if compare else (None, {})
                result = self._infer(feeds, warm or not self.has_run, progress, compare)
                if warm and not result.is_warm:
                    result = self._repeated(result, feeds, progress)
                if compare:
                    result = self._judged(result, feeds, expected, tolerance)
        except ModelError as error:
            raise ModelError(f"{error}; {describe_inputs(self.graph.inputs)}") from None
        return replace(result, reference=engine)

    def _load(self, graph: Graph) -> None:
        if any(node.domain.startswith(_QONNX) for node in graph.nodes):
            raise ModelError(
                "it is a QONNX model, which can be a workload but cannot run in onnxruntime; "
                "export it with QuantizeLinear and DequantizeLinear"
            )
        judge, kernel = Judge(graph), Kernel(self._accelerator)
        declared = {info.name: Declared(info) for info in graph.inputs}
        work = without_constant_work(graph)
        loader: Loader | None = None
        if kernel.design.keeps_networks:
            from ..networks import loading

            loader = loading.Loader(kernel, graph, work)
        plain = _Schedule(schedule(graph, work, self._threads, {}))
        # Nothing has changed up to here, so after an error the earlier graph still runs.
        self.graph, self._judge, self._kernel, self._loader = graph, judge, kernel, loader
        self._declared, self._plain, self._schedule = declared, plain, plain
        self.has_run = False
        #: Inputs of this many elements filled the device, so their layers run one at a time.
        self._crowding_size = math.inf
        #: For a model that is planned as a network: by its inputs' shapes, the last one used last.
        self._by_shapes: dict[Any, _Schedule] = {}
        #: The constants and, during an inference, the tensors that are still to be read.
        self._tensors = dict(graph.constants)

    def _repeated(
        self, first: Inference, feeds: dict[str, Any], progress: Progress | None
    ) -> Inference:
        """A simulator has a tape, on which the host is timed as if the kernel were a real one."""
        tape = getattr(self._accelerator.runtime, "tape", None)
        fetched = (first.transferred or {}).get("from_device", 0)
        if tape is None or self._judge.is_random or not 0 < fetched <= _TAPED_BYTES:
            return self._infer(feeds, True, progress)
        with tape.noting() as fetches:
            result = self._infer(feeds, True, progress)
        if not result.is_warm:
            return result
        with tape.playing(fetches), self._accelerator.uncounted():
            replays = (self._infer(feeds, True, None) for _ in range(_TIMED_RUNS))
            host, cpu = min((one.host_seconds, one.cpu_seconds) for one in replays)
        return replace(result, host_seconds=host, cpu_seconds=cpu)

    def _infer(
        self,
        feeds: dict[str, Any],
        will_repeat: bool,
        progress: Progress | None,
        will_compare: bool | None = None,
    ) -> Inference:
        """`will_compare` is None where it repeats the last inference."""
        size = sum([getattr(value, "size", 0) for value in feeds.values()])
        if size < self._crowding_size:
            self._kernel.begin(will_repeat, is_frugal=False)
            try:
                return self._measured(feeds, progress, will_compare)
            except Misplanned:
                self._by_shapes[_shapes_of(feeds)] = self._plain
                return self._infer(feeds, will_repeat, progress, will_compare)
            except DriverError as error:
                if not isinstance(error.__cause__, DeviceFull):
                    raise
            self._crowding_size, self._schedule = size, self._plain
            self._by_shapes.clear()
            if self._loader:
                self._loader.clear()
            gc.collect()  # the error's traceback holds device arrays
        self._kernel.begin(will_repeat, is_frugal=True)
        return self._measured(feeds, progress, will_compare)

    def _schedule_for(self, feeds: dict[str, Any]) -> _Schedule:
        if self._kernel.is_frugal or not (self._loader and self._loader.may_gain):
            return self._plain
        shapes = _shapes_of(feeds)
        found = self._by_shapes.pop(shapes, None)
        if found is None:
            if len(self._by_shapes) == _KEPT_SHAPES:
                del self._by_shapes[next(iter(self._by_shapes))]
            found, self._has_planned = self._plain, True
            if network := self._loader.load(feeds):
                work, reasons = network.plan.work, network.plan.reasons
                found = _Schedule(schedule(self.graph, work, self._threads, reasons), network)
        self._by_shapes[shapes] = found
        return found

    def _measured(
        self, feeds: dict[str, Any], progress: Progress | None, will_compare: bool | None
    ) -> Inference:
        kernel, device, tensors = self._kernel, self._accelerator, self._tensors
        launches, moved, waited = device.launches, device.transferred, device.waited
        start, in_driver = time.perf_counter(), kernel.in_driver.seconds
        stage = "running the model" + " again" * self.has_run
        self._has_planned = not self.has_run
        self._schedule = self._schedule_for(feeds)
        if self._schedule.network and will_compare is not None:
            self._schedule.network.watch(will_compare)
        tensors.update(feeds)
        try:
            layers = self._run_steps(stage, progress)
            outputs = {name: self._output(name, feeds) for name in self.graph.outputs}
            kernel.flush()
        finally:
            tensors.clear()
            tensors.update(self.graph.constants)
        seconds, self.has_run = time.perf_counter() - start, True
        return Inference(
            outputs,
            tuple(layers),
            cpu_seconds=seconds - (kernel.in_driver.seconds - in_driver),
            clock_mhz=kernel.design.clock_mhz,
            host_seconds=seconds - (device.waited - waited),
            launches=device.launches - launches,
            transferred={way: count - moved[way] for way, count in device.transferred.items()},
            is_warm=not (self._has_planned or kernel.has_planned),
        )

    def _run_steps(self, stage: str, progress: Progress | None) -> list[LayerResult]:
        tensors, layers, (steps, network) = self._tensors, [], self._schedule
        for at, step in enumerate(steps):
            if isinstance(step, StageStep):
                assert network is not None
                layers += network.run(step.stage, tensors)
            elif step.layer:
                layers.append(self._compiled(step.layer, step).run(step.segment))
            else:
                seconds = run_segment(step.segment, tensors)
                if step.unclaimed:
                    layers.append(step.unclaimed.result(tensors, seconds))
            for name in step.last_reads:
                if isinstance(value := tensors.pop(name), Pending):
                    value.release()
            if progress:
                progress(stage, at + 1, len(steps))
        return layers

    def _compiled(self, layer: Layer, step: Step) -> CompiledLayer:
        tensors, plans = self._tensors, step.plans
        shapes = tuple([getattr(tensors[name], "shape", None) for name in step.segment.inputs])
        found: CompiledLayer | None = plans.pop(shapes, None)
        if found is None:
            op, constants = self.graph.fused_ops.get(layer.name, layer.op), self.graph.constants
            found = CompiledLayer(self._kernel, layer, op, tensors, constants, self._quantize)
            self._has_planned = True
            if len(plans) == _KEPT_SHAPES:
                del plans[next(iter(plans))]
        plans[shapes] = found
        return found

    def _output(self, name: str, feeds: dict[str, Any]) -> Any:
        """An output is the caller's to change, so a constant or an input is copied."""
        value = on_host(self._tensors[name])
        is_shared = name in feeds or name in self.graph.constants
        if not isinstance(value, np.ndarray | np.generic):
            return deepcopy(value) if is_shared else value
        is_own = value.flags.writeable and not is_shared
        return np.asarray(value, order="C") if is_own else np.array(value, order="C")

    def _reference(self, feeds: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """What ran the unchanged model with no kernel, and its outputs."""
        session = Session(self.graph.source, "whole", self._threads)
        return session.engine, dict(zip(self.graph.outputs, session.run(feeds), strict=False))

    def _optimized(self, feeds: dict[str, Any]) -> tuple[float | None, dict[str, Any]]:
        """The seconds of a warm inference in onnxruntime as users run it, and its outputs."""
        with suppress(ModelError):
            session = Session(self.graph.source, "whole, optimized", self._threads)
            if session.engine == "onnxruntime":
                outputs, times = [], []
                for _ in range(_TIMED_RUNS):  # the second run is the first with planned memory
                    start = time.perf_counter()
                    outputs = session.run(feeds)
                    times.append(time.perf_counter() - start)
                return min(times), dict(zip(self.graph.outputs, outputs, strict=False))
        return None, {}

    def _judged(
        self,
        result: Inference,
        feeds: dict[str, Any],
        expected: dict[str, Any],
        tolerance: float | None,
    ) -> Inference:
        alone, optimized = self._optimized(feeds)
        steps, network = self._schedule
        if network:
            result = self._with_layers_checked(result, network)
        pairs = (
            (name, Difference.between(result.outputs[name], y)) for name, y in expected.items()
        )
        errors = {name: error for name, error in pairs if error}

        if tolerance is None:
            design = self._kernel.design if result.offloaded else None
            plans = [step.plans for step in steps if isinstance(step, Step) and step.plans]
            last = [next(reversed(each.values())) for each in plans]
            quantizes = any(one.plan.quantizes for one in last if one.plan)
            terms = {one.output: one.terms for one in last if one.plan}
            for layer in network.plan.layers if network else ():
                terms |= {layer.product.layer.output: layer.sizes[1]} if layer.product else {}
            perturbed = partial(self._perturbed, feeds, terms)
            noisy = (cache(partial(perturbed, seed)) for seed in range(_NOISY_RUNS))
            reruns: list[Any] = [lambda: optimized, *noisy]
            errors = self._judge.with_tolerances(errors, expected, design, quantizes, reruns)
        else:
            errors = {name: replace(error, tolerance=tolerance) for name, error in errors.items()}
        return replace(result, errors=errors, onnxruntime_seconds=alone)

    def _with_layers_checked(self, result: Inference, network: LoadedNetwork) -> Inference:
        from ..networks.checking import steps_off

        found = steps_off(self.graph, network.plan, network.held(), self._threads)
        by_row = {id(network.row(layer)): steps for layer, steps in found.items()}
        rows = (replace(row, steps_off=by_row.get(id(row))) for row in result.layers)
        return replace(result, layers=tuple(rows))

    def _perturbed(self, feeds: dict[str, Any], terms: dict[str, int], seed: int) -> dict[str, Any]:
        """The outputs with noise in place of the kernel. `terms` has K for each output of that."""
        tensors, rng = self.graph.constants | feeds, np.random.default_rng(seed)
        design = self._kernel.design
        for step in self._plain.steps:
            assert isinstance(step, Step)
            layer = step.layer if step.layer and step.layer.output in terms else None
            inputs = {name: tensors[name] for name in step.segment.inputs}
            if layer and (a := layer.a.data) in inputs:
                inputs[a] = as_other_terms(inputs[a], design, terms[layer.output], rng)
            try:
                tensors |= step.segment.run(inputs)
            except ModelError:  # the noise may have spoilt an index
                return {}
            if layer:
                tensors[layer.output] = rounded_otherwise(tensors[layer.output], design, rng)
                step.segment.close()
            for name in step.last_reads:
                del tensors[name]
        return {name: tensors[name] for name in self.graph.outputs}


def _shapes_of(feeds: Mapping[str, Any]) -> tuple[Any, ...]:
    return tuple([getattr(value, "shape", None) for value in feeds.values()])
