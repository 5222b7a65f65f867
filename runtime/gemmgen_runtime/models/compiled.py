"""A layer, worked out once for each set of input shapes."""

from __future__ import annotations

import time
from dataclasses import replace
from typing import Any

from .convolving import Sliding, as_sliding, sliding_geometry
from .cpu import Segment
from .errors import DriverError, ModelError, Unsupported
from .floats import float_routine
from .integers import integer_routine
from .kernel import Kernel
from .layers import Layer
from .operands import Product
from .placement import IntegerPlan, Plan, place
from .result import LayerResult
from .room import require_device_room, require_room, require_room_to_unfold
from .routines import Pending, Routine, fused_steps, on_host


class CompiledLayer:
    """A layer for the shapes that `tensors` has now. It reads later inputs from there too."""

    def __init__(
        self,
        kernel: Kernel,
        layer: Layer,
        op: str,
        tensors: dict[str, Any],
        constants: dict[str, Any],
        quantize: bool,
    ) -> None:
        self._kernel, self._tensors, self.output = kernel, tensors, layer.output
        #: None if the layer stays on the CPU.
        self.plan: Plan | None = None
        self._routine: Routine | None = None
        self._on_cpu = LayerResult(layer.name, op, "cpu")
        self._on_kernel: dict[object, LayerResult] = {}
        try:
            self._product = product = Product(layer, tensors, constants)
            self._on_cpu = self._on_cpu.with_sizes(product.geometry)
            require_room(product)
            plan = place(kernel.design, product, quantize)
            product.geometry = sliding_geometry(kernel.design, product, plan) or product.geometry
            require_room_to_unfold(product, tensors[layer.a.data].dtype.itemsize)
            require_device_room(kernel, product)
            self.plan = plan
        except ValueError as refusal:
            self._on_cpu = self._refused(refusal)

    @property
    def terms(self) -> int:
        return self._product.geometry.k

    def run(self, fallback: Segment) -> LayerResult:
        result = self._on_cpu
        if self.plan is not None:
            try:
                return self._start(self.plan)
            except ValueError as refusal:
                result = self._refused(refusal)
        return replace(result, seconds=run_segment(fallback, self._tensors))

    def _start(self, plan: Plan) -> LayerResult:
        kernel, product, routine = self._kernel, self._product, self._routine
        if routine is None:
            if isinstance(plan, IntegerPlan):
                routine = integer_routine(kernel, product, plan)
            else:
                routine = float_routine(kernel, product, plan)
            if isinstance(product.geometry, Sliding):
                routine = as_sliding(routine, product.geometry)
            if routine.is_reusable:
                routine.keep(kernel)
                self._routine = routine
        output = Pending(kernel, routine, product.geometry, product.dtype)
        if routine.may_refuse or kernel.is_frugal:
            try:
                self._tensors[self.output] = output.numpy()
            finally:
                output.release()
        else:
            self._tensors[self.output] = output
        cycles = sum([call.cycles for call in output.calls])
        key = cycles, *output.calls[0].options
        if key not in self._on_kernel:
            fused, seconds = fused_steps(output.calls[0]), sum(one.seconds for one in output.calls)
            result = replace(self._on_cpu, where="kernel", fused=fused, seconds=seconds)
            if isinstance(product.geometry, Sliding):
                result = result.with_walk(*product.geometry.walk())
            self._on_kernel = {key: result.with_cycles(cycles, kernel.design)}
        return self._on_kernel[key]

    def _refused(self, refusal: ValueError) -> LayerResult:
        """numpy's errors for odd shapes count too, since onnxruntime then judges those."""
        if isinstance(refusal, ModelError | DriverError):
            raise refusal
        fix = refusal.fix if isinstance(refusal, Unsupported) else {}
        return replace(self._on_cpu, reason=str(refusal), fix=fix)


def run_segment(segment: Segment, tensors: dict[str, Any]) -> float:
    """Adds its outputs to `tensors`, and gives the seconds that it took."""
    feeds = {name: on_host(tensors[name]) for name in segment.inputs}
    start = time.perf_counter()
    tensors.update(segment.run(feeds))
    return time.perf_counter() - start
