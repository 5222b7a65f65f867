"""A graph as layers for the device and work for the host. It needs no device, and no weights."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress

import numpy as np
from onnx import NodeProto

from gemmgen_runtime.machine import Machine
from gemmgen_runtime.models.graph import Graph, draws, reads
from gemmgen_runtime.models.layers import Layer, nodes_of, outputs_of, plan
from gemmgen_runtime.models.operands import Product
from gemmgen_runtime.models.shapes import Shapes, blank
from gemmgen_runtime.models.weights import Array

from .folding import folded
from .fusing import fused, needed_for
from .parts import DeviceLayer, Image, Network, Stage, Tensor, Work
from .tracing import Tracer


class _AnyDesign(Machine):
    """Stands in where no design is chosen yet. It has every key, and the commonest bus."""

    dtype = b_dtype = out_dtype = "int8"
    acc_dtype, map_op, reduce_op = "int32", "multiply", "add"
    epilogue = ("bias", "requantize", "table", "residual", "relu")
    layouts = ("NN",)
    bus_bytes = window_lanes = 16
    b_ports = units = 1
    convolution = programs = True


def plan_network(
    graph: Graph,
    inputs: Mapping[str, Array],
    design: Machine | None = None,
    *,
    work: Sequence[Layer | NodeProto] | None = None,
    refused: Collection[str] = (),
) -> Network:
    """For inputs of these shapes and types, on `design` or else on one that has every key.

    `work` is what `layers.plan` gives, by default. The products whose outputs are among `refused`
    are left to be planned alone.
    """
    design, work = design or _AnyDesign(), plan(graph) if work is None else work
    if not design.keeps_networks:
        return Network(list(work), {}, [], set(), {})
    shapes = Shapes(graph, inputs)
    tracer = _traced(Tracer(design, shapes, graph.opsets), shapes, graph, work, refused)
    # The host may have to make a tensor that a layer reads, from one that another layer makes.
    wanted, layers = set(graph.outputs), list[DeviceLayer]()
    while True:
        on_host, fetched = _host_work(work, wanted, tracer.made)
        layers = needed_for(tracer.builder.layers, [tensor.image for tensor in fetched])
        read = {tracer.sent[x].name for layer in layers for x in layer.reads if x in tracer.sent}
        if read <= wanted:
            break
        wanted |= read
    layers = fused(design, layers, [tensor.image for tensor in fetched], tracer.sent)
    for at, layer in enumerate(layers):
        if tensor := tracer.sent.get(layer.source):
            layers[at] = folded(design, layer)
            tracer.sent[layers[at].source] = tensor._replace(image=layers[at].source)
    reasons = {
        one.output[0]: tracer.reasons[one.output[0]]
        for one in on_host
        if isinstance(one, NodeProto) and one.output[0] in tracer.reasons
    }
    written = {layer.output.root for layer in layers}
    held = [tensor for tensor in tracer.made.values() if tensor.image.root in written]
    ordered = _in_stages(on_host, layers, tracer.sent, fetched)
    return Network(ordered, reasons, held, tracer.rounded, shapes.values)


def _traced(
    tracer: Tracer,
    shapes: Shapes,
    graph: Graph,
    work: Iterable[Layer | NodeProto],
    refused: Collection[str],
) -> Tracer:
    constants = set(graph.constants)
    for one in work:
        if not isinstance(one, Layer):
            shapes.add(one)
            if constants.issuperset(reads([one])) and not draws(one):
                constants.update(one.output)
            tracer.add_node(one)
        elif all(isinstance(shapes.tensors.get(name), np.ndarray) for name in reads(one.nodes)):
            with suppress(ValueError):  # it is planned alone, which finds the fault again
                product = Product(one, shapes.tensors, constants)
                factors = (shapes.tensors[name].shape for name in one.factors)
                shape = np.broadcast_shapes(product.geometry.shape, *factors)
                shapes.tensors[one.output] = blank(shape, product.dtype)
                if one.output not in refused:
                    tracer.add_product(product)
    return tracer


def _host_work(
    work: Sequence[Layer | NodeProto], wanted: Collection[str], made: Mapping[str, Tensor]
) -> tuple[list[Layer | NodeProto], list[Tensor]]:
    """What the host must do to have the `wanted` tensors, and what it fetches for that."""
    needed, kept = set(wanted), []
    for one in reversed(work):
        if any(name in needed and name not in made for name in outputs_of(one)):
            kept.append(one)
            needed.update(reads(nodes_of(one)))
    return kept[::-1], [tensor for name, tensor in made.items() if name in needed]


def _in_stages(
    on_host: Sequence[Layer | NodeProto],
    layers: Sequence[DeviceLayer],
    sent: Mapping[Image, Tensor],
    fetched: Sequence[Tensor],
) -> list[Work]:
    """The host and the device take turns, and each does all that it can in its turn."""
    work: list[Work] = []
    absent = {name for one in on_host for name in outputs_of(one)} | {t.name for t in fetched}
    unsent = dict(sent)
    #: The images that must wait for a later turn, by their roots.
    unwritten: dict[Image, list[Image]] = defaultdict(list)

    def is_ready(image: Image) -> bool:
        return not any(map(image.overlaps, unwritten[image.root]))

    while on_host or layers:
        later = []
        for one in on_host:
            if absent.isdisjoint(reads(nodes_of(one))):
                work.append(one)
                absent.difference_update(outputs_of(one))
            else:
                later.append(one)
        stage, waiting = Stage([], [], []), []
        unwritten.clear()
        unwritten |= {image: [image] for image, tensor in unsent.items() if tensor.name in absent}
        for layer in layers:
            if all(map(is_ready, layer.reads)):
                stage.layers.append(layer)
                stage.inputs += [unsent.pop(x) for x in layer.reads if x in unsent]
            else:
                waiting.append(layer)
                unwritten[layer.output.root].append(layer.output)
        stage.outputs = [t for t in fetched if t.name in absent and is_ready(t.image)]
        absent.difference_update(tensor.name for tensor in stage.outputs)
        assert stage.layers or len(later) < len(on_host), "the layers wait for each other"
        work += [stage] if stage.layers else []
        on_host, layers = later, waiting
    return work
