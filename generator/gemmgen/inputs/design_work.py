"""The work that a given design is timed on."""

from collections.abc import Sequence

from gemmgen.base.errors import InputError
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
    """As `resolve_work`, but of a model only the layers that `run` gives to the design."""
    model = read_model(workload, dims)
    quantize = quantize_option(quantize, model)
    if model is not None:
        workload, remark = model.timed_on(spec, quantize)
        if remark:
            note(f"{model.path}: {remark}")
    return resolve_work(size, layout, batch, workload, letters, dims, layouts=spec.layouts)


def quantize_option(quantize: object, model: Model | None) -> bool:
    allowed: bool = option("quantize", quantize, boolean)
    if allowed and model is None:
        raise InputError("quantize says how a model is run, but the work is no model; leave it out")
    return allowed
