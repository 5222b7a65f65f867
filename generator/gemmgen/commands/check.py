"""`check`: every rule at once, with its numbers and its ways out."""

from collections.abc import Mapping, Sequence

from gemmgen.base.errors import DesignError
from gemmgen.inputs import SpecLike, Workload, as_spec, work_for
from gemmgen.rules import CheckResult, judge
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
    work = work_for(spec, size, layout, batch, workload, letters, dims, quantize)
    return judge(spec, work, memory, explain)


def require(
    spec: SpecLike,
    size: Sequence[int] | None = None,
    layout: str | None = None,
    batch: int | None = None,
    workload: Workload | None = None,
    memory: str = "ideal",
    explain: bool = False,
) -> CheckResult:
    """As `check`, but a design that a rule refuses raises `DesignError`."""
    spec = as_spec(spec)
    validate_memory(spec, memory)
    work = work_for(spec, size, layout, batch, workload)
    result = judge(spec, work, memory, explain, quick=True)
    if not result.ok:
        raise DesignError(result.refusal(), result)
    return result
