"""Plans a model as a network for each set of input shapes, and puts that plan on the device."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto

from gemmgen_runtime.models.errors import ModelError
from gemmgen_runtime.models.graph import Graph
from gemmgen_runtime.models.kernel import Kernel
from gemmgen_runtime.models.layers import Layer
from gemmgen_runtime.models.shapes import blank

from .arguments import Arguments, arguments_of
from .parts import DeviceLayer, Network
from .planning import plan_network
from .running import LoadedNetwork


class Loader:
    def __init__(self, kernel: Kernel, graph: Graph, work: Sequence[Layer | NodeProto]) -> None:
        self._kernel, self._graph, self._work = kernel, graph, work
        #: False once it is clear that the layers are as well planned one by one.
        self.may_gain = bool(_quantized(work) or _pools(work))
        self._weights: dict[Hashable, Any] = {}

    def load(self, feeds: Mapping[str, Any]) -> LoadedNetwork | None:
        arrays = {name: x for name, x in feeds.items() if isinstance(x, np.ndarray)}
        inputs = {name: blank(x.shape, x.dtype) for name, x in arrays.items()}
        design, refused = self._kernel.design, set[str]()
        while True:
            try:
                plan = plan_network(self._graph, inputs, design, work=self._work, refused=refused)
            except ModelError:  # running the nodes gives the better message
                return None
            if not is_worthwhile(self._work, plan):
                self.may_gain = False
                return None
            arguments, failed = self._arguments(plan)
            if not failed:
                return LoadedNetwork(self._kernel, plan, arguments, self._weights)
            if failed <= refused:
                return None
            refused |= failed

    def clear(self) -> None:
        """Lets go of the weights on the device."""
        self._weights = {}

    def _arguments(self, plan: Network) -> tuple[dict[DeviceLayer, Arguments], set[str]]:
        """With the outputs of the products whose values the design cannot take."""
        arguments, failed = {}, set()
        for layer in plan.layers:
            try:
                arguments[layer] = arguments_of(self._kernel.design, layer)
            except ValueError:
                failed.add(layer.product.layer.output if layer.product else "")
        return arguments, failed


def is_worthwhile(work: Sequence[Layer | NodeProto], plan: Network) -> bool:
    """A language model's shapes change with every token, and planning it again is slow."""
    has_images = _pools(work) or any("Conv" in layer.op for layer in _quantized(work))
    return has_images or any(map(_has_byte_steps, plan.layers))


def _quantized(work: Sequence[Layer | NodeProto]) -> list[Layer]:
    return [one for one in work if isinstance(one, Layer) and one.a.scale]


def _pools(work: Sequence[Layer | NodeProto]) -> bool:
    others = [one.op_type for one in work if isinstance(one, NodeProto)]
    return any(op.endswith("Pool") for op in others) and any("Linear" in op for op in others)


def _has_byte_steps(layer: DeviceLayer) -> bool:
    return layer.table is not None or layer.residual is not None
