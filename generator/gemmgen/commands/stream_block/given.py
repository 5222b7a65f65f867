"""The weights and the epilogue's values that a user gives a stream block."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gemmgen.base.errors import InputError
from gemmgen.commands.simulate import given
from gemmgen.design.spec import Spec
from gemmgen.design.stream_block import StreamBlock
from gemmgen.sim.cases.options import epilogue_fields
from gemmgen.sim.stream.frames import Weights, weights_of
from gemmgen_runtime.driver.request import Request
from gemmgen_runtime.driver.values import elements_of, is_on


def read_options(spec: Spec, options: Mapping[str, Any]) -> dict[str, Any]:
    read = given.read_options(spec, options)
    with given.as_bad_input():
        if "relu" in spec.epilogue and not is_on("relu", read.get("relu", True)):
            raise InputError(
                "relu is off, but every step of a stream block runs; take relu out of its epilogue"
            )
    return read


def read_weights(spec: Spec, b: Any, options: Mapping[str, Any], notes: list[str]) -> Weights:
    """For building in. They are checked and rounded as for a call."""
    block = StreamBlock(spec)
    with given.as_bad_input():
        a, b = given.read_operands(spec, np.zeros((1, block.k)), b)
        block.require_shape(b.shape)
        if b.ndim != 2:
            raise InputError(f"b has shape {b.shape}, but a block holds one matrix")
        read = read_options(spec, options)
        request = Request(spec.design, elements_of(spec), a, b, "NN", read, notes)
    notes += [
        f"the epilogue has {step.name}, but {step.options[-1]} is not given, so it changes nothing"
        for step in spec.interface.steps
        if (step.arrays or step.scalars) and not request.options.keys() & set(step.options)
    ]
    weights = weights_of(spec, request.b[0], epilogue_fields(request.options))
    if spec.refuses_wrapping and spec.is_multiply_add:
        _require_unwrapped(spec, weights)
    return weights


def _require_unwrapped(spec: Spec, weights: Weights) -> None:
    """Whatever rows come, the sums must fit after alpha and the bias too."""
    b, epilogue = weights.b.astype(np.int64), weights.epilogue
    above, below = (part.sum(axis=0).astype(object) for part in (b.clip(min=0), b.clip(max=0)))
    alpha = 1 if epilogue.alpha is None else int(epilogue.alpha)
    bias = 0 if epilogue.bias is None else epilogue.bias.astype(object)
    for x, y in ((spec.a.min, spec.a.max), (spec.a.max, spec.a.min)):
        for column, value in enumerate(alpha * (x * above + y * below) + bias):
            if not spec.acc.min <= value <= spec.acc.max:
                raise InputError(
                    f"with these values, column {column} can reach {value:,}, which does not fit "
                    f"{spec.acc_dtype}; set a wider acc_dtype, or allow_wrap"
                )
