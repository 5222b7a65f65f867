"""The work that a given design is timed on."""

from collections.abc import Sequence
from dataclasses import replace

from gemmgen.base.errors import InputError
from gemmgen.base.units import plural
from gemmgen.base.values import boolean, option
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.inputs.model import Dims, Model
from gemmgen.inputs.table import note
from gemmgen.inputs.workload import Workload, read_model, resolve_work


def work_for(
    spec: Spec,
    size: Sequence[int] | None = None,
    layout: str | None = None,
    batch: int | None = None,
    workload: Workload | None = None,
    letters: str | None = None,
    dims: Dims | None = None,
    quantize: bool = False,
) -> tuple[Problem, ...]:
    """As `resolve_work`, but only what the design does, and in the form in which it does it."""
    return done_by(spec, given_work(spec, size, layout, batch, workload, letters, dims, quantize))


def given_work(
    spec: Spec,
    size: Sequence[int] | None,
    layout: str | None,
    batch: int | None,
    workload: Workload | None,
    letters: str | None,
    dims: Dims | None,
    quantize: bool,
) -> tuple[Problem, ...]:
    """A model's calls on the design, or else the work as it is stated."""
    model = read_model(workload, dims)
    quantize = quantize_option(quantize, model)
    if model is not None:
        workload, remark = model.timed_on(spec, quantize)
        if remark:
            note(f"{model.path}: {remark}")
    work = resolve_work(size, layout, batch, workload, letters, dims, layouts=spec.layouts)
    if size is not None:  # as in `simulate`, every built-in step is on
        work = (replace(work[0], table=True, residual=True),)
    return work


def done_by(spec: Spec, work: Sequence[Problem]) -> tuple[Problem, ...]:
    """The work in the form in which the design does it, with a note of what the host must do."""
    pairs = [(problem, problem.as_run_on(spec)) for problem in work]
    if left := [problem for problem, own in pairs if own is None]:
        why = _why_on_host(spec, left[0])
        if len(left) == len(work):
            raise InputError(f"the work is all pooling, which this design cannot do ({why})")
        note(f"left out {plural(len(left), 'pooling layer')}, which the host must do ({why})")
    unfolded = [problem for problem, own in pairs if problem.windows and own and not own.windows]
    if unfolded and spec.convolution:
        layers, why = plural(len(unfolded), "convolution"), _why_on_host(spec, unfolded[0])
        note(f"timed {layers} after im2col on the host ({why})")
    return tuple(own for _, own in pairs if own)


def _why_on_host(spec: Spec, problem: Problem) -> str:
    assert problem.windows is not None
    if problem.windows.is_built_in(spec):
        return f"{problem.name or 'the first'}: {problem.windows.past_limits(spec)}"
    if not spec.has_byte_operands:
        return "the window engine takes only int8 and uint8"
    return "window_lanes is 0; set it to build the window engine"


def quantize_option(quantize: object, model: Model | None) -> bool:
    allowed: bool = option("quantize", quantize, boolean)
    if allowed and model is None:
        raise InputError("quantize says how a model is run, but the work is no model; leave it out")
    return allowed
