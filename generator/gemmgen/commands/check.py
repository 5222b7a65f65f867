"""`check`: every rule at once, with its numbers and its ways out."""

from collections.abc import Mapping, Sequence

from gemmgen.base.errors import DesignError
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.inputs import SpecLike, Workload, as_spec, read_model, work_for
from gemmgen.inputs.design_work import done_by, given_work
from gemmgen.rules import CheckResult, judge
from gemmgen.rules.parts import equipped, uses_of_parts
from gemmgen.timing.memory import validate_memory


def check(
    spec: SpecLike,
    size: Sequence[int] | None = None,
    layout: str | None = None,
    batch: int | None = None,
    workload: Workload | None = None,
    memory: str = "ideal",
    explain: bool = False,
    *,
    letters: str | None = None,
    dims: Mapping[str, int] | None = None,
    quantize: bool = False,
    target: str | None = None,
) -> CheckResult:
    """Judges a design and, given a `size` or a `workload`, predicts its speed.

    A model is timed on the layers that `run` gives to the design, with the same `quantize`.
    `target` overrides the spec's.
    """
    spec = as_spec(spec)
    if target is not None:
        spec = spec.replace(target=target)
    validate_memory(spec, memory)
    work, whole = work_and_whole(spec, size, layout, batch, workload, letters, dims, quantize)
    return judge(spec, work, memory, explain, whole=whole)


def work_and_whole(
    spec: Spec,
    size: Sequence[int] | None,
    layout: str | None,
    batch: int | None,
    workload: Workload | None,
    letters: str | None,
    dims: Mapping[str, int] | None,
    quantize: bool,
) -> tuple[tuple[Problem, ...], tuple[Problem, ...] | None]:
    """The design's work; and what it would be with every part, for a workload or a model."""
    model = read_model(workload, dims) if size is None else None
    given = given_work(spec, size, layout, batch, model or workload, letters, dims, quantize)
    work = done_by(spec, given)
    if workload is None:
        return work, None
    if model and model.planner:
        given = model.on_kernel(equipped(spec), quantize).problems(spec.layouts)
    full = equipped(spec) if uses_of_parts(given) else spec
    return work, tuple(own for problem in given if (own := problem.as_run_on(full)))


def require(spec: SpecLike, workload: Workload | None = None, memory: str = "ideal") -> CheckResult:
    """As `check`, but a design that a rule refuses raises `DesignError`."""
    spec = as_spec(spec)
    validate_memory(spec, memory)
    result = judge(spec, work_for(spec, workload=workload), memory, quick=True)
    if not result.ok:
        raise DesignError(result.refusal(), result)
    return result
