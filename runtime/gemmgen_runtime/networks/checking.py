"""How far each layer on the device is from the graph's own arithmetic.

onnxruntime runs the layer's nodes on the very bytes that the layer read, so that errors do not add
up. A sum may round either way, and a table or a residual after it may magnify that. So where the
device keeps no copy of the rounded sum, its two neighbours count as one step off too.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping

import numpy as np
from onnx import NodeProto

from gemmgen_runtime.models.cpu import Segment
from gemmgen_runtime.models.graph import Graph, reads
from gemmgen_runtime.models.weights import Array

from .curves import levels_of
from .parts import DeviceLayer, Network, Tensor


def steps_off(
    graph: Graph, network: Network, held: Mapping[str, Array], threads: int
) -> dict[DeviceLayer, int]:
    """The most by which each layer's result differs. `held` has what the device read and wrote."""
    layers, reference = network.layers, _Reference(graph, network, threads)
    by_last_writer: dict[DeviceLayer, list[Tensor]] = defaultdict(list)
    for tensor in network.held:
        writers = [layer for layer in layers if layer.output.overlaps(tensor.image)]
        by_last_writer[writers[-1]].append(tensor)
    found = dict.fromkeys(layers, 0)
    for tensors in by_last_writer.values():
        errors = reference.errors([tensor.name for tensor in tensors], held)
        for name, image, _, _ in tensors:
            by_channel = np.zeros(image.root.channels, int)
            planes = errors[name].reshape(image.shape[0], image.channels, -1)
            by_channel[image.span] = planes.max((0, 2))
            for layer in layers:
                if layer.output.root is image.root:
                    found[layer] = max(found[layer], int(by_channel[layer.output.span].max()))
    return found


class _Reference:
    def __init__(self, graph: Graph, network: Network, threads: int) -> None:
        self._graph, self._rounded, self._threads = graph, network.rounded, threads
        self._constants = graph.constants | network.values
        self._makers = {name: at for at, node in enumerate(graph.nodes) for name in node.output}

    def errors(self, names: list[str], held: Mapping[str, Array]) -> dict[str, Array]:
        """For each element of these tensors, from all the others that the device held."""
        known = {name: values for name, values in held.items() if name not in names}
        inner = self._inner(names, known)
        inner = [name for name in inner if not self._inner([name], known)]
        expected = self._run([*names, *inner], known)

        def against(results: Mapping[str, Array], least: int) -> dict[str, Array]:
            pairs = ((name, levels_of(held[name]) - levels_of(results[name])) for name in names)
            return {name: np.abs(difference).clip(least) for name, difference in pairs}

        errors = against(expected, 0)
        if inner and any(error.max() > 1 for error in errors.values()):
            for step in (-1, 1):
                moved = {name: _moved(expected[name], step) for name in inner}
                others = against(self._run(names, known | moved), 1)
                errors = {name: np.minimum(errors[name], others[name]) for name in names}
        return errors

    def _inner(self, names: Collection[str], known: Collection[str]) -> list[str]:
        """The rounded sums on the way to these tensors."""
        made = (name for node in self._nodes(names, known) for name in node.output)
        return [name for name in made if name in self._rounded and name not in names]

    def _nodes(self, names: Collection[str], known: Collection[str]) -> list[NodeProto]:
        found, waiting = set(), list(names)
        while waiting:
            name = waiting.pop()
            is_given = name in known or name in self._constants
            if not is_given and (at := self._makers[name]) not in found:
                found.add(at)
                waiting += reads([self._graph.nodes[at]])
        return [self._graph.nodes[at] for at in sorted(found)]

    def _run(self, names: list[str], known: Mapping[str, Array]) -> dict[str, Array]:
        nodes, opsets = self._nodes(names, known), self._graph.opsets
        segment = Segment(
            nodes, names, opsets, self._constants, has_products=True, threads=self._threads
        )
        return segment.run({name: known[name] for name in segment.inputs})


def _moved(values: Array, step: int) -> Array:
    limits = np.iinfo(values.dtype)
    return (values.astype(np.int16) + step).clip(limits.min, limits.max).astype(values.dtype)
