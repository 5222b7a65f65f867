"""`explore`: the best designs for a device and some work."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from pathlib import Path
from typing import Any

from gemmgen.base import values
from gemmgen.base.errors import InputError
from gemmgen.base.files import expand, guarding_inputs, refuse_inputs, write_file
from gemmgen.base.progress import Progress
from gemmgen.commands.explore.task import read_task
from gemmgen.commands.stream_block.explore import explore_block
from gemmgen.design.keys import parse_keys
from gemmgen.inputs import PathLike, Workload, as_spec, dump_spec
from gemmgen.reporting.files import require_plotting, write_page
from gemmgen.search.best import best_designs
from gemmgen.search.result import Design, ExploreResult
from gemmgen.search.space import Space
from gemmgen.search.stream_block import BlockSearch
from gemmgen.timing.memory import validate_memory

__all__ = ["Design", "ExploreResult", "explore"]

_MOST_DESIGNS = 1000


@guarding_inputs()
def explore(
    *,
    size: Sequence[int] | None = None,
    layout: str | None = None,
    batch: int | None = None,
    workload: Workload | None = None,
    letters: str | None = None,
    dims: Mapping[str, int] | None = None,
    quantize: bool = False,
    rate: float | str | None = None,
    memory: str = "device",
    budget: str | float | None = None,
    top: int = 8,
    verify: int = 0,
    jobs: int | None = None,
    executor: Executor | None = None,
    scheduler: str | None = None,
    output: PathLike | None = None,
    page: PathLike | None = None,
    force: bool = False,
    progress: Progress | None = None,
    **keys: Any,
) -> ExploreResult | BlockSearch:
    """Searches the sizes that `keys` leave open, for the least total time within the `budget`.

    `keys` are spec keys, and must include `device`. Every output of the `target` must
    fit. The best `verify` designs are simulated in the RTL: on `jobs` local processes, on an
    `executor`, or by the Dask `scheduler` at that address. `output` gets the best design as a spec;
    `page`, or an `output` that ends in .html, gets the Pareto plots. A model is timed on the layers
    that `run` gives to each design, with the same `quantize`.

    With `ports="stream"` it finds the smallest block that takes `rate` rows a second, and needs no
    device.
    """
    pins = {key: value for key, value in parse_keys(keys).items() if value is not None}
    verify = values.option("verify", verify, values.whole(_MOST_DESIGNS, least=0))
    top = max(values.option("top", top, values.whole(_MOST_DESIGNS)), verify)
    if rate is not None or pins.get("ports") == "stream":
        unused = {"workload": workload, "batch": batch, "layout": layout, "quantize": quantize}
        unused |= {"verify": verify, "page": page}
        return explore_block(pins, rate, size, budget, top, output, force, unused)
    if sum(way is not None for way in (jobs, executor, scheduler)) > 1:
        raise InputError("jobs, an executor and a scheduler each say where to simulate; keep one")
    jobs = values.option(
        "jobs", min(os.cpu_count() or 1, 4) if jobs is None else jobs, values.whole(1024)
    )
    task = read_task(pins, size, layout, batch, workload, letters, dims, quantize)
    if output is not None and page is None and Path(output).suffix.lower() in (".html", ".htm"):
        output, page = None, output
    if page is not None:
        require_plotting()

    validate_memory(as_spec(Space(task.pins, task.work).base), memory)  # as_spec guards its file
    if memory == "hostile":
        raise InputError("hostile memory has no prediction to rank by; use device, ddr or ideal")
    refuse_inputs(output, page)
    result, work = task.search(
        lambda pins, work: best_designs(pins, work, memory, budget, top, progress)
    )
    if not result.designs:
        return result
    if output is not None:
        text = dump_spec(result.best.spec, expand(output).parent)
        result = replace(result, written=(write_file(output, text, force=force),))
    if verify:
        from gemmgen.commands.explore.sweep import sweep

        specs = [design.spec for design in result.designs[:verify]]
        measured = sweep(
            specs,
            work,
            memory,
            jobs=jobs,
            executor=executor,
            scheduler=scheduler,
            progress=progress,
        )
        done = [replace(d, measured=m) for d, m in zip(result.designs, measured, strict=False)]
        result = replace(result, designs=(*done, *result.designs[len(done) :]))
    if page is not None:
        from gemmgen.reporting.pages import pareto_page

        html = pareto_page(result.best.spec, result.best.predicted, work, result.for_page())
        result = replace(result, written=(*result.written, write_page(page, html, force)))
    return result
