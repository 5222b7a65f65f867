"""A problem with a known answer, run through the driver that ships."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gemmgen.sim.cases.case import SolvedProblem, Verdict, compare
from gemmgen.sim.device.runtime import SessionRuntime
from gemmgen_runtime.driver.accelerator import Accelerator
from gemmgen_runtime.driver.byte_steps import RESIDUAL_NUMBERS, RESIDUAL_SCALES
from gemmgen_runtime.driver.options import SIDE_ARRAYS
from gemmgen_runtime.driver.request import Request
from gemmgen_runtime.driver.values import elements_of
from gemmgen_runtime.interface import RESIDUAL_FRACTION_BITS
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.reference.fixed import reals


def epilogue_fields(options: Mapping[str, Any]) -> dict[str, Any]:
    """Options as the driver has checked them, in the form that the reference's `Epilogue` takes."""
    fields = dict(options)
    for name in SIDE_ARRAYS.keys() & options.keys():
        fields[name] = options[name][:, 0] if len(options[name]) != 1 else options[name][0, 0]
    if "table" in options:
        fields["table"] = options["table"][0, 0]
    if len(options.get("residual", ())) == 1:
        fields["residual"] = options["residual"][0]
    for name in options.keys() & {"c_zero", *RESIDUAL_NUMBERS}:
        fields[name] = int(options[name])
    return fields


def as_given(spec: Machine, values: Mapping[str, Any]) -> dict[str, Any]:
    """Operands and options as a caller gives them: fixed-point ones as floats, and no None."""
    if values.get("residual") is None:
        values = {name: value for name, value in values.items() if name not in RESIDUAL_NUMBERS}
    scales = values.keys() & RESIDUAL_SCALES
    values = {**values, **{name: values[name] / (1 << RESIDUAL_FRACTION_BITS) for name in scales}}
    formats = {name: element.format for name, element in elements_of(spec).items()}
    return {
        name: reals(value, formats[name]) if name in formats else value
        for name, value in values.items()
        if value is not None
    }


def drive(device: Accelerator, request: Request, solved: SolvedProblem) -> Verdict:
    """Holds the driver's C to the reference. If the call fails, every element counts as wrong."""
    expected = solved.expected
    try:
        is_fixed = solved.spec.is_fixed_point  # floats would hide the last bits of a wide C
        c = device.submit(request, on_device=is_fixed, timeout=None).wait()
        c = c.on_host("C is being compared") if is_fixed else c
    except RuntimeError as error:
        if type(error) is not RuntimeError:  # such as a tool that broke
            raise
        return Verdict(np.zeros_like(expected), expected.size, str(error))
    if isinstance(device.runtime, SessionRuntime) and device.runtime.flushes:
        expected = solved.flushed
    return compare(solved.spec, np.reshape(c, expected.shape), expected)
