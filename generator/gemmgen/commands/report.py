"""`report`: one self-contained HTML page about a design."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from markupsafe import escape

from gemmgen.base.errors import DesignError, InputError
from gemmgen.base.files import guarding_inputs
from gemmgen.commands.check import work_and_whole
from gemmgen.design.stream_block import require_memory_kernel
from gemmgen.inputs import PathLike, SpecLike, Workload, as_spec, work_for
from gemmgen.inputs.run_record import read_run
from gemmgen.reporting.files import require_plotting, write_page
from gemmgen.reporting.stream_page import stream_page
from gemmgen.rules import CheckResult, judge
from gemmgen.timing.memory import validate_memory

__all__ = ["Report", "report"]

#: A stream block that is given no work is shown on a frame of this length.
_STREAM_ROWS = 10_000


@dataclass(frozen=True, repr=False)
class Report:
    checked: CheckResult
    html: str = field(compare=False)
    #: Where it was written, if anywhere.
    path: Path | None

    @property
    def ok(self) -> bool:
        return self.checked.ok

    def to_dict(self) -> dict[str, Any]:
        return {**self.checked.to_dict(), "output": self.path and str(self.path)}

    def __repr__(self) -> str:
        head = f"Wrote {self.path}." if self.path else "The page is in `.html`."
        return "\n".join(
            [f"{head} The design is {self.checked.verdict}.", *map(str, self.checked.errors)]
        )

    def _repr_html_(self) -> str:
        return f'<iframe srcdoc="{escape(self.html)}" width="100%" height="800"></iframe>'


@guarding_inputs()
def report(
    spec: SpecLike,
    output: PathLike | None = None,
    *,
    size: Sequence[int] | None = None,
    layout: str | None = None,
    batch: int | None = None,
    workload: Workload | None = None,
    letters: str | None = None,
    dims: Mapping[str, int] | None = None,
    quantize: bool = False,
    memory: str = "ideal",
    run: Any = None,
    force: bool = False,
) -> Report:
    """Draws a design at work, from the model alone, and writes the page to `output` if given.

    A design that only `feed`, `fit` or `capacity` refuses still gets its page; `ok` is false.
    `run`, the result of `gemmgen.run` or its folder, adds that run's table. Its layers on the
    kernel are the work, unless other work is given.
    """
    spec = as_spec(spec)
    if run is not None:
        require_memory_kernel(spec, "a run's report", "that ran a model")
    elif spec.weights and size is None and workload is None:
        size = (_STREAM_ROWS, *spec.weights)
    record = None if run is None else read_run(run, spec)
    if record and size is None and workload is None:
        work = work_for(spec, None, layout, batch, record.work or None, letters, dims, quantize)
        whole = None
    else:
        work, whole = work_and_whole(spec, size, layout, batch, workload, letters, dims, quantize)
    if not any(problem.count * problem.macs for problem in work):
        raise InputError(
            "a report needs work to show: --size N K M, none of them 0, or --workload FILE"
        )
    if memory == "hostile":
        raise InputError("hostile memory has no prediction to draw; use ideal, ddr or device")
    validate_memory(spec, memory)
    checked = judge(spec, work, memory, whole=whole)
    if checked.predicted is None:
        raise DesignError(checked.refusal(), checked)
    if spec.is_stream_block:
        html = stream_page(checked, work)
    else:
        require_plotting()
        from gemmgen.reporting.pages import design_page

        html = design_page(checked, work, record)
    return Report(checked, html, None if output is None else write_page(output, html, force))
