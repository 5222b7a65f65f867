"""A graph as steps for the kernel and for onnxruntime, with as few changes of side as it allows."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TYPE_CHECKING, Any, NamedTuple

from onnx import NodeProto

from .cpu import Segment
from .graph import Graph, draws, reads
from .layers import Layer, nodes_of, outputs_of, plan
from .unclaimed import Unclaimed, has_products

if TYPE_CHECKING:
    from ..networks.parts import Stage, Work

_Work = Layer | NodeProto


@dataclass
class Step:
    #: For a layer, this runs only if the kernel cannot.
    segment: Segment
    layer: Layer | None
    #: The tensors that no later step reads, other than constants.
    last_reads: list[str]
    #: Its one node, if that has a row in the table of a run but is no layer.
    unclaimed: Unclaimed | None
    #: A layer's plans, by the shapes of its inputs. The last one used comes last.
    plans: dict[Any, Any] = field(default_factory=dict)


class StageStep(NamedTuple):
    stage: Stage
    last_reads: list[str]


def schedule(
    graph: Graph, work: Sequence[Work], threads: int, reasons: Mapping[str, str]
) -> list[Step | StageStep]:
    """`reasons` say why a network leaves some nodes to the CPU, by their first outputs."""

    def has_row(one: _Work) -> bool:
        return isinstance(one, Layer) or has_products(one) or one.output[0] in reasons

    groups: list[list[_Work] | Stage] = []
    for _, turn in groupby(work, lambda one: isinstance(one, _Work)):
        together = list(turn)
        groups += [one for one in together if not isinstance(one, _Work)]
        rest = [one for one in together if isinstance(one, _Work)]
        rest = [rest[at] for at in sorted(range(len(rest)), key=phases_of(rest).__getitem__)]
        for alone, run in groupby(rest, has_row):
            alike = list(run)
            groups += [[one] for one in alike] if alone else [alike]
    needed, steps = {*graph.outputs, *graph.constants}, list[Step | StageStep]()
    for group in reversed(groups):
        if not isinstance(group, list):
            sent = {tensor.name for tensor in group.inputs}
            steps.append(StageStep(group, sorted(sent - needed)))
            needed.update(sent)
            continue
        layer = group[0] if isinstance(group[0], Layer) else None
        nodes = [node for one in group for node in nodes_of(one)]
        outputs = [name for one in group for name in outputs_of(one) if name in needed]
        multiplies = any(map(has_products, nodes))
        segment = Segment(
            nodes, outputs, graph.opsets, graph.constants, has_products=multiplies, threads=threads
        )
        last_reads = [name for name in segment.inputs if name not in needed]
        reason = None if multiplies else reasons.get(nodes[0].output[0])
        unclaimed = Unclaimed(nodes[0], reason) if has_row(group[0]) and not layer else None
        steps.append(Step(segment, layer, last_reads, unclaimed))
        needed.update(segment.inputs)
    return steps[::-1]


def without_constant_work(graph: Graph) -> list[_Work]:
    """Runs the nodes that depend on no input, such as a weight's Transpose, now and once.

    Gives the rest, and replaces the graph's constants with those that the rest reads.
    """
    work = plan(graph)
    known = set(graph.constants)
    folded, rest = [], []
    for one in work:
        if isinstance(one, NodeProto) and _may_fold(one) and known.issuperset(reads([one])):
            folded.append(one)
            known.update(one.output)
        else:
            rest.append(one)
    needed = {*graph.outputs, *(name for one in rest for name in reads(nodes_of(one)))}
    if outputs := sorted(needed & (known - set(graph.constants))):
        segment = Segment(folded, outputs, graph.opsets, graph.constants)
        graph.constants |= segment.run({name: graph.constants[name] for name in segment.inputs})
    graph.constants = {name: graph.constants[name] for name in needed & set(graph.constants)}
    return rest


def phases_of(work: list[_Work]) -> list[int]:
    """The host has the even phases, and the kernel the odd ones.

    A layer takes the first phase that it can, so that those with one input, such as attention's
    three projections, lie together. Other nodes keep their place unless a layer needs them sooner.
    """
    maker = {name: at for at, one in enumerate(work) for name in outputs_of(one)}
    sources = [[maker[name] for name in reads(nodes_of(one)) if name in maker] for one in work]
    sides = [int(isinstance(one, Layer)) for one in work]

    def earliest(at: int) -> int:
        ready = max((phases[source] for source in sources[at]), default=0)
        return ready + (ready + sides[at]) % 2

    phases = [0] * len(work)
    for at in range(len(work)):
        phases[at] = earliest(at)
    latest = [phase if side else 2 * len(work) for phase, side in zip(phases, sides, strict=True)]
    for at in reversed(range(len(work))):
        for source in sources[at]:
            latest[source] = min(latest[source], latest[at] - (sides[at] != sides[source]))
    after_layer = 0
    for at, side in enumerate(sides):
        if side:
            after_layer = phases[at] + 1
        else:
            phases[at] = min(max(earliest(at), after_layer), latest[at])
    return phases


def _may_fold(node: NodeProto) -> bool:
    return not (draws(node) or has_products(node))
