"""QONNX, the quantised ONNX of Brevitas, FINN and hls4ml: the integer type of each tensor.

Its quantisers take floats and give floats, so only they tell what a product really multiplies.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from onnx import NodeProto, helper

from gemmgen_runtime.models.errors import ModelError
from gemmgen_runtime.models.graph import label

#: The tools have written `onnx.brevitas`, `finn.custom_op.general`, `qonnx.custom_op.general` and,
#: for hls4ml's layout, `qonnx.custom_op.channels_last`.
_DOMAINS = ("onnx.brevitas", "finn.custom_op", "qonnx.custom_op")
#: The fewest inputs of each quantiser. The last input is the width of the result, in those that
#: give integers of any width.
_INPUTS = {"Quant": 4, "IntQuant": 4, "Trunc": 5, "BipolarQuant": 2, "FloatQuant": 6}
_INPUTS |= {"MultiThreshold": 2}
#: Operators that only move or choose among the values of their first input.
_KEEP_VALUES = {"Identity", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Slice"}
_KEEP_VALUES |= {"Split", "Gather", "Expand", "Pad", "MaxPool", "GlobalMaxPool", "Dropout", "Relu"}
_KEEP_VALUES |= {"DepthToSpace", "SpaceToDepth", "Tile"}
_MOST_BITS = 64
_FINN_TYPES = {"binary": "uint1", "bipolar": "int2", "ternary": "int2"} | {
    f"{kind}{bits}": f"{kind}{bits}" for kind in ("int", "uint") for bits in range(2, 33)
}


def is_qonnx(node: NodeProto) -> bool:
    return bool(node.domain.startswith(_DOMAINS))


def is_quantizer(node: NodeProto) -> bool:
    """A file that was not tidied by those tools may have them in the standard domain."""
    if node.op_type not in _INPUTS or not (is_qonnx(node) or node.domain == ""):
        return False
    if len(node.input) < _INPUTS[node.op_type] or not all(node.input) or len(node.output) != 1:
        raise ModelError(f"it is damaged: the node {label(node)!r} lacks an input or its output")
    return True


def channels_first(nodes: Iterable[NodeProto]) -> Iterator[NodeProto]:
    """The nodes, with each channels-last one as the standard operator between Transposes."""
    for node in nodes:
        if not (is_qonnx(node) and node.domain.endswith("channels_last")):
            yield node
            continue
        if node.op_type == "BatchNormalization":  # Neg has its shape, in any order of axes
            yield helper.make_node("Neg", node.input[:1], node.output[:1], label(node))
            continue
        plain = helper.make_node(node.op_type, node.input, node.output, label(node))
        plain.attribute.extend(node.attribute)
        rank = next((len(a.ints) for a in node.attribute if a.name == "kernel_shape"), 0)
        if not (rank and node.output):  # it has no window, so the order of the axes is no matter
            yield plain
            continue
        for index, name in enumerate(node.input[:2]):
            plain.input[index] = f"{node.output[0]}, input {index} with its channels first"
            order = [0, rank + 1, *range(1, rank + 1)]
            yield helper.make_node("Transpose", [name], [plain.input[index]], perm=order)
        plain.output[0] = f"{node.output[0]} with its channels first"
        yield plain
        order = [0, *range(2, rank + 2), 1]
        yield helper.make_node("Transpose", plain.output[:1], node.output[:1], perm=order)


class Widths:
    """Follows a graph's nodes, in an order that works."""

    def __init__(self, annotated: Mapping[str, str]) -> None:
        """FINN folds a quantiser into its weights, and leaves their type `annotated`."""
        named = ((tensor, _FINN_TYPES.get(name.lower())) for tensor, name in annotated.items())
        #: For each tensor that is integers times a scale, their type, such as "uint3".
        self.types = {tensor: name for tensor, name in named if name}

    def add(self, node: NodeProto, constants: Mapping[str, Any]) -> None:
        if is_quantizer(node):
            name = self._quantized(node, constants)
        elif node.op_type == "Concat" and all(name in self.types for name in node.input):
            name = max((self.types[name] for name in node.input), key=_bits, default=None)
        elif _keeps_values(node) and node.input:
            name = self.types.get(node.input[0])
        else:
            name = None
        if name:
            self.types |= dict.fromkeys(node.output, name)

    def _quantized(self, node: NodeProto, constants: Mapping[str, Any]) -> str | None:
        if node.op_type == "FloatQuant":
            return None
        if node.op_type == "MultiThreshold":  # FINN's activation, which names its type
            named = next((a.s for a in node.attribute if a.name == "out_dtype"), b"")
            return _FINN_TYPES.get(named.decode("latin-1").lower())
        if node.op_type == "BipolarQuant":
            return "int2"  # -1 and 1
        widths = constants.get(node.input[-1])
        if widths is None or not widths.size:
            raise ModelError(f"the bit width of {label(node)!r} is no constant; export it as one")
        if not 1 <= (width := float(widths.max())) <= _MOST_BITS:
            raise ModelError(
                f"the bit width of {label(node)!r} is {width:g}, but it must be from 1 to "
                f"{_MOST_BITS}"
            )
        # The first version of Trunc has no sign of its own.
        is_signed = node.op_type != "Trunc" or not self.types.get(node.input[0], "").startswith("u")
        is_signed = next((bool(a.i) for a in node.attribute if a.name == "signed"), is_signed)
        bits = math.ceil(width)
        return f"int{max(bits, 2)}" if is_signed else f"uint{bits}"


def _keeps_values(node: NodeProto) -> bool:
    if node.op_type in ("Resize", "Upsample"):
        return all(a.s == b"nearest" for a in node.attribute if a.name == "mode")
    return node.op_type in _KEEP_VALUES


def _bits(name: str) -> int:
    return int(name.lstrip("uint"))
