"""`explore` for a stream block."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from gemmgen.base import values
from gemmgen.base.errors import InputError
from gemmgen.base.files import expand, refuse_inputs, write_file
from gemmgen.design.spec import Spec
from gemmgen.design.stream_block import StreamBlock
from gemmgen.inputs import PathLike, as_spec, dump_spec, work_for
from gemmgen.inputs.workload import resolve_work
from gemmgen.search.stream_block import BlockSearch, smallest_blocks

_PREFIXES = {"": 1, "k": 10**3, "M": 10**6, "G": 10**9}


def explore_block(
    pins: Mapping[str, Any],
    rate: Any,
    size: Sequence[int] | None,
    budget: str | float | None,
    top: int,
    output: PathLike | None,
    force: bool,
    unused: Mapping[str, Any],
) -> BlockSearch:
    """`unused` are the options that only the search for a memory kernel has."""
    if pins.get("ports") != "stream":
        raise InputError("rate sizes a stream block; add --ports stream and --weights K,M")
    if rate is None:
        raise InputError("ports is stream, so explore needs a rate; give --rate in rows a second")
    rows = values.option("rate", rate, _rows_a_second)
    is_page = output is not None and Path(output).suffix.lower() in (".html", ".htm")
    if extra := [
        name for name, value in {**unused, "page": unused["page"] or is_page}.items() if value
    ]:
        raise InputError(
            f"{extra[0]} is given, but a stream block is sized by its weights and its rate alone; "
            "leave it out, and use `simulate` and `report` on the result"
        )
    if size is not None and "weights" not in pins:
        [problem] = resolve_work(size, None, None, None)
        pins = {**pins, "weights": (problem.k, problem.m)}
    base = as_spec(Spec(**{"pes": 1, "lanes": 1, **pins}))
    for problem in work_for(base, size):
        StreamBlock(base).require_work(problem)
    if budget is not None and base.board is None:
        raise InputError("budget is a share of a device, but none is set; give --device")
    refuse_inputs(output)
    result = smallest_blocks(pins, rows, budget, top)
    if output is None or not result.ok:
        return result
    text = dump_spec(result.best.spec, expand(output).parent)
    return replace(result, written=(write_file(output, text, force=force),))


def _rows_a_second(value: Any) -> float:
    parts = re.fullmatch(r"(.*?) *([kMG]?)", str(value).strip())
    count = parts and values.number(parts[1])
    if not parts or not count or not 0 < count < 10**15:
        raise ValueError("it must be a number of rows a second, such as 250000, 2e6 or 2M")
    return float(count) * _PREFIXES[parts[2]]
