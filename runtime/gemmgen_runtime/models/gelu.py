"""Finds GELU where an exporter has written it as five nodes, so that it takes one pass, not five.

onnxruntime's optimiser would do this too, but it is off for a part of a model.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np
from onnx import NodeProto, helper

from .graph import reads
from .lowering import MICROSOFT
from .weights import Array


def with_gelu(
    nodes: Sequence[NodeProto], outputs: Collection[str], constants: Mapping[str, Array]
) -> list[NodeProto]:
    """With Microsoft's Gelu for each `x * (erf(x / sqrt(2)) + 1) * 0.5` in float32."""
    readers = defaultdict(list)
    for node in nodes:
        for name in reads([node]):
            readers[name].append(node)

    def is_number(name: str, value: float) -> bool:
        found = constants.get(name)
        is_scalar = isinstance(found, np.ndarray) and found.shape == ()
        return is_scalar and constants[name].dtype == np.float32 and found == np.float32(value)

    def chain(first: NodeProto) -> list[NodeProto]:
        """Up to five nodes, of which each alone reads the one before."""
        found = [first]
        while len(found) < 5 and len(found[-1].output) == 1:
            name = found[-1].output[0]
            if name in outputs or len(readers[name]) != 1:
                break
            found.append(readers[name][0])
        return found

    replaced: dict[str, list[NodeProto]] = {}
    for node in nodes:
        found = chain(node) if node.op_type == "Div" else []
        forms = [(one.domain, one.op_type, len(one.input), len(one.output)) for one in found]
        if forms != [("", op, 2 - (op == "Erf"), 1) for op in ("Div", "Erf", "Add", "Mul", "Mul")]:
            continue
        x, root = node.input
        one, *factors = (
            after.input[after.input[0] == before.output[0]]
            for before, after in zip(found[1:], found[2:], strict=False)
        )
        has_factors = x in factors and any(is_number(name, 0.5) for name in factors)
        if is_number(root, math.sqrt(2)) and is_number(one, 1) and has_factors:
            replaced |= {part.output[0]: [] for part in found}
            last = found[-1].output
            replaced[last[0]] = [helper.make_node("Gelu", [x], last, domain=MICROSOFT)]
    return [new for node in nodes for new in replaced.get("".join(node.output[:1]), [node])]
