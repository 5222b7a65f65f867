"""The calls that `run` makes for an ONNX model on a design, from the runner's own plans."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import groupby
from typing import Any

from onnx import NodeProto

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.inputs.model import ModelProduct, Plan
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.models.convolving import sliding_geometry
from gemmgen_runtime.models.errors import ModelError
from gemmgen_runtime.models.graph import Graph, label
from gemmgen_runtime.models.layers import Layer, plan
from gemmgen_runtime.models.operands import Product
from gemmgen_runtime.models.placement import place
from gemmgen_runtime.models.schedule import phases_of
from gemmgen_runtime.models.weights import Array
from gemmgen_runtime.networks import DeviceLayer, Network, Stage, plan_network
from gemmgen_runtime.networks.loading import is_worthwhile


class Planner:
    """`products` are the model's own, by their outputs. `tensors` has a stand-in for each."""

    def __init__(
        self,
        graph: Graph,
        inputs: Mapping[str, Array],
        products: Mapping[str, tuple[Layer, ModelProduct]],
        tensors: Mapping[str, Any],
        constants: Collection[str],
    ) -> None:
        self._graph, self._inputs, self._products = graph, inputs, products
        self._tensors, self._constants = tensors, constants
        self._networks: dict[Hashable, Network | None] = {}

    def __call__(self, spec: Spec, quantize: bool) -> Plan:
        network = self._network(spec)
        if network is None:
            return Plan(tuple(self._alone(output, spec, quantize) for output in self._products))
        calls: list[ModelProduct] = []
        for one, phase in _with_phases(network):
            if isinstance(one, Stage):
                own = [_call(layer, spec) for layer in one.layers]
            elif isinstance(one, Layer) and one.output in self._products:
                own = [self._alone(one.output, spec, quantize)]
            else:
                continue
            calls += [replace(x, problem=replace(x.problem, phases=(phase,))) for x in own]
        nodes = (one for one in network.work if isinstance(one, NodeProto))
        on_cpu = [f"{label(n)}: {why}" for n in nodes if (why := network.reasons.get(n.output[0]))]
        return Plan(tuple(calls), tuple(on_cpu), is_network=True)

    def _network(self, spec: Spec) -> Network | None:
        """None where `run` places the products one by one."""
        if not spec.keeps_networks:
            return None
        # Planning is slow, and sees nothing of the array.
        engine = spec.window_lanes and ceil_div(spec.window_grain, spec.window_entry)
        types = spec.dtype, spec.b_dtype, spec.acc_dtype
        key = types, spec.epilogue, spec.convolution, engine, spec.bus_bytes, spec.word_grains
        if key not in self._networks:
            work = plan(self._graph)
            try:
                network = plan_network(self._graph, self._inputs, spec, work=work)
                self._networks[key] = network if is_worthwhile(work, network) else None
            except ModelError:
                self._networks[key] = None
        return self._networks[key]

    def _alone(self, output: str, spec: Spec, quantize: bool) -> ModelProduct:
        """With its windows, if the kernel walks them."""
        layer, own = self._products[output]
        if not spec.walks_images or "Conv" not in layer.op:
            return own
        try:
            product = Product(layer, self._tensors, self._constants)
            sliding = sliding_geometry(spec.design, product, place(spec, product, quantize))
        except ValueError:  # it stays on the CPU, and `refusal` says why
            return own
        if sliding is None:
            return own
        walked = Problem.of_images(*sliding.walk())
        return replace(own, problem=replace(walked, name=layer.name, phases=own.problem.phases))


def _with_phases(network: Network) -> Iterator[tuple[Stage | Layer | NodeProto, int]]:
    """A stage is a program of its own, and the rest are scheduled as ever."""
    phase = 0
    for _, turn in groupby(network.work, lambda one: isinstance(one, Stage)):
        together = list(turn)
        rest = [one for one in together if not isinstance(one, Stage)]
        phases: Sequence[int] = phases_of(rest) if rest else range(len(together))
        yield from ((one, phase + own) for one, own in zip(together, phases, strict=True))
        phase += max(phases) + 1


def _call(layer: DeviceLayer, spec: Spec) -> ModelProduct:
    if layer.windows:
        windows = layer.windows._replace(pad_value=0)
        sizes = Problem.of_images(windows, layer.sizes[2], layer.source.shape[0], layer.groups)
    else:
        sizes = Problem(*layer.sizes)
    problem = replace(
        sizes,
        layout=spec.image_layout,
        name=layer.name,
        table=layer.table is not None,
        residual=layer.residual is not None,
        pitches=layer.pitches,
        is_bare="requantize" not in layer.steps,
    )
    types = spec.dtype, spec.b_dtype, spec.out_dtype
    return ModelProduct(problem, "requantize", types, frozenset(layer.steps))
