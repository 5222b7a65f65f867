"""Operators that multiply matrices in ways that the runner leaves whole to onnxruntime."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from onnx import NodeProto

from .geometry import Shape
from .graph import all_nodes, attributes, label, subgraphs
from .lowering import MICROSOFT
from .result import LayerResult

_MULTIPLIES = re.compile(r".*(MatMul|Gemm|Conv|Attention|MoE).*|Einsum|.*(LSTM|GRU|RNN)")
#: Which input of each attention operator holds the past keys.
_PAST = {"Attention": 4, "QAttention": 8, "MultiHeadAttention": 6, "GroupQueryAttention": 3}


class Unclaimed:
    """Such a node's row in the table of a run. A node that a network leaves has a `reason`."""

    def __init__(self, node: NodeProto, reason: str | None = None) -> None:
        self._node, self._names = node, [*node.input, *node.output[:1]]
        self._head = label(node), str(node.op_type), "cpu", reason or why_unclaimed(node)
        self._multiplies = has_products(node)
        self._counted: tuple[list[Shape], int | None] = [], None

    def result(self, tensors: Mapping[str, Any], seconds: float) -> LayerResult:
        if not self._multiplies:
            return LayerResult(*self._head, macs=0, seconds=seconds)
        shapes = [getattr(tensors.get(name), "shape", ()) for name in self._names]
        if shapes != self._counted[0]:
            self._counted = shapes, count_macs(self._node, shapes[:-1], shapes[-1])
        return LayerResult(*self._head, macs=self._counted[1], seconds=seconds)


def has_products(node: NodeProto) -> bool:
    return any(_MULTIPLIES.fullmatch(str(one.op_type)) for one in all_nodes([node]))


def why_unclaimed(node: NodeProto) -> str:
    if any(subgraphs(node)):
        return f"the products inside {node.op_type} stay with it; export the model without it"
    return f"the runner does not take {node.op_type} apart; export it as MatMul or Conv"


def count_macs(node: NodeProto, inputs: Sequence[Shape], output: Shape) -> int | None:
    """The node's multiply-accumulates, from its shapes; None where those do not tell."""
    op = node.op_type
    if len(inputs) < 2 or not (inputs[0] and inputs[1]) or any(subgraphs(node)):
        return None
    if op == "ConvTranspose":
        return math.prod(inputs[0]) * math.prod(inputs[1][1:])
    if op in ("LSTM", "GRU", "RNN"):
        return math.prod(inputs[0][:2]) * sum(map(math.prod, inputs[1:3]))
    if op in ("MatMulNBits", "MatMulBnb4"):
        return math.prod(output) * inputs[0][-1]
    if node.domain == MICROSOFT and op in _PAST and len(output) == 3:
        return _attention_macs(op, inputs, output)
    if op == "Einsum":
        terms = attributes(node)["equation"].decode().partition("->")[0].replace(" ", "").split(",")
        sizes: dict[str, int] = {}
        for term, shape in zip(terms, inputs, strict=True):
            before, _, after = term.partition("...")
            rest = shape[len(before) : len(shape) - len(after)]
            named = (*shape[: len(before)], math.prod(rest), *shape[len(shape) - len(after) :])
            for letter, size in zip(f"{before}.{after}", named, strict=True):
                sizes[letter] = max(size, sizes.get(letter, 1))
        return math.prod(sizes.values())
    return None


def _attention_macs(op: str, inputs: Sequence[Shape], output: Shape) -> int:
    """Scores and values over the whole context, and the projections if the node has them."""
    past = inputs[_PAST[op]] if len(inputs) > _PAST[op] else ()
    if op in ("Attention", "QAttention"):
        new, projections = output[1], math.prod(output[:2]) * math.prod(inputs[1])
    else:
        new, projections = inputs[1][2 if len(inputs[1]) == 4 else 1], 0
    return projections + 2 * math.prod(output) * (new + (past[-2] if past else 0))
