"""A problem with a known answer, run through the driver that ships."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from gemmgen.sim.cases.case import SolvedProblem, Verdict, compare
from gemmgen.sim.device.runtime import SessionRuntime
from gemmgen_runtime.driver.accelerator import Accelerator
from gemmgen_runtime.driver.byte_steps import RESIDUAL_NUMBERS, RESIDUAL_SCALES
from gemmgen_runtime.driver.image_request import ImageRequest
from gemmgen_runtime.driver.request import Request
from gemmgen_runtime.driver.values import elements_of
from gemmgen_runtime.image_split import pieces
from gemmgen_runtime.interface import RESIDUAL_FRACTION_BITS
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.reference.fixed import reals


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


def layer_request(device: Accelerator, layer: SolvedProblem, **arrays: Any) -> ImageRequest:
    """For what `random_layer` gives. `arrays` on the device replace its "a", "c" or "residual"."""
    spec, problem, windows = layer.spec, layer.problem, layer.problem.windows
    assert windows is not None
    options = as_given(spec, {"b": layer.b, **vars(layer.epilogue)})
    values, weights = options.pop("b"), None
    if windows.has_weights:
        groups = problem.groups if windows.on_array else problem.m
        weights = device.upload(values, "filter", groups=groups)
    for name in options.keys() & {"c", "residual"}:
        options[name] = options[name].reshape(-1, windows.y.out, windows.x.out, values.shape[3])
    image = arrays.pop("a", layer.a)
    return ImageRequest(device.design, elements_of(spec), image, weights, windows, options | arrays)


def drive_layer(device: Accelerator, layer: SolvedProblem) -> Verdict:
    """As `drive`. A layer of several calls a unit runs as a program, where the design has those."""
    spec, problem, windows = layer.spec, layer.problem, layer.problem.windows
    assert windows is not None
    axis = spec.design.resident_axis
    cut = pieces(spec, windows, problem.images, problem.m, problem.groups, axis)
    has_turns = len(cut) > len({piece.unit for piece in cut})
    as_program = spec.programs and has_turns and not (axis and layer.epilogue.c is not None)
    # An image from the host would be cut or copied otherwise than the cycle model assumes.
    if not (as_program or (axis and spec.units > 1) or any(piece.first_channel for piece in cut)):
        return drive(device, layer_request(device, layer), layer)
    shape = (problem.images, windows.y.out, windows.x.out, problem.m * problem.groups)
    given = as_given(spec, {"a": layer.a, "c": layer.epilogue.c})
    arrays = {"a": device.upload(given["a"], "image")}
    if not as_program:
        return drive(device, layer_request(device, layer, **arrays), layer)
    if "c" in given:
        arrays["c"] = device.upload(given["c"].reshape(shape), "c")
    request = layer_request(device, layer, **arrays)
    with device.record() as program:
        result = device.submit(request, out=arrays.get("c"), on_device=True).wait()

    def run() -> Any:
        program.run(timeout=None)
        return result

    return _judged(device, run, layer)


def drive(device: Accelerator, request: Request, solved: SolvedProblem) -> Verdict:
    """Holds the driver's C to the reference. If the call fails, every element counts as wrong."""

    def run() -> Any:
        return device.submit(request, on_device=True, timeout=None).wait()

    return _judged(device, run, solved)


def _judged(device: Accelerator, run: Callable[[], Any], solved: SolvedProblem) -> Verdict:
    expected = solved.expected
    try:
        c = run().on_host("C is being compared")  # floats would hide fixed point's last bits
    except RuntimeError as error:
        if type(error) is not RuntimeError:  # such as a tool that broke
            raise
        return Verdict(np.zeros_like(expected), expected.size, str(error))
    if isinstance(device.runtime, SessionRuntime) and device.runtime.flushes:
        expected = solved.flushed
    return compare(solved.spec, np.reshape(c, expected.shape), expected)
