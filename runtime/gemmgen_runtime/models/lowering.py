"""Microsoft's fused products, written out as the plainer nodes that they stand for."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import AttributeProto, NodeProto, helper, numpy_helper

MICROSOFT = "com.microsoft"
#: What FusedConv's `activation_params` are, for each activation.
_PARAMETERS = {"LeakyRelu": ["alpha"], "HardSigmoid": ["alpha", "beta"], "Clip": ["min", "max"]}
_PARAMETERS |= {name: [] for name in ("", "Relu", "Sigmoid", "Tanh")}
#: The opset that brought DynamicQuantizeLinear, and made Clip's limits inputs.
_OPSET = 11


def lowered(node: NodeProto, opset: int) -> list[NodeProto]:
    """Nodes that do the same, of which the product keeps the name. Others come back as they are."""
    is_whole = len(node.input) >= 2 and len(node.output) == 1
    if node.domain != MICROSOFT or not is_whole or any(a.ref_attr_name for a in node.attribute):
        return [node]
    if node.op_type in ("FusedConv", "FusedGemm"):
        return _with_activation(node, opset)
    if node.op_type != "DynamicQuantizeMatMul" or len(node.input) < 3 or opset < _OPSET:
        return [node]
    a, b, b_scale, b_zero, bias = [*node.input, "", ""][:5]
    values, scale, zero = (f"{node.output[0]} ({part})" for part in ("values", "scale", "zero"))
    inputs = [values, b, scale, b_scale, zero, b_zero, bias]
    return [
        helper.make_node("DynamicQuantizeLinear", [a], [values, scale, zero]),
        helper.make_node("MatMulIntegerToFloat", inputs, node.output, node.name, domain=MICROSOFT),
    ]


def _with_activation(node: NodeProto, opset: int) -> list[NodeProto]:
    own = [entry for entry in node.attribute if not str(entry.name).startswith("activation")]
    given = {entry.name: entry for entry in node.attribute if entry not in own}
    activation = given.pop("activation", AttributeProto()).s.decode(errors="replace")
    keys = [key for key in ("alpha", "beta", "gamma") if f"activation_{key}" in given]
    options: dict[str, Any] = {key: given[f"activation_{key}"].f for key in keys}
    if node.op_type == "FusedConv":
        values = given.get("activation_params", AttributeProto()).floats
        if activation not in _PARAMETERS or len(values) != len(_PARAMETERS[activation]):
            return [node]
        options = dict(zip(_PARAMETERS[activation], values, strict=True))

    (output,), op = node.output, node.op_type.removeprefix("Fused")
    nodes = [helper.make_node(op, node.input[:3], [f"{output} (product)"], node.name or output)]
    nodes[0].attribute.extend(own)
    if residual := "".join(node.input[3:4]):
        nodes.append(helper.make_node("Add", [*nodes[0].output, residual], [f"{output} (sum)"]))
    inputs = list(nodes[-1].output)
    if activation == "Clip" and opset >= _OPSET:
        for name in list(options):
            limit = numpy_helper.from_array(np.array(options.pop(name), np.float32))
            nodes.append(helper.make_node("Constant", [], [f"{output} ({name})"], value=limit))
            inputs += nodes[-1].output
    if activation:
        nodes.append(helper.make_node(activation, inputs, [output], **options))
    nodes[-1].output[0] = output
    return nodes
