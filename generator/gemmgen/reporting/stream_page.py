"""The page about a stream block."""

from collections.abc import Sequence

from gemmgen.base.jinja import render
from gemmgen.base.tables import Table
from gemmgen.base.units import format_seconds
from gemmgen.design.problem import Problem
from gemmgen.design.stream_block import StreamBlock
from gemmgen.inputs import dump_spec
from gemmgen.resources import KINDS, by_block, total
from gemmgen.rules.result import CheckResult, as_flags, describe_design
from gemmgen.timing.stream_block import LIMITS, band_cycles, pace

_OUTPUTS = {"rtl": "RTL", "hls": "C++ at II=1"}


def stream_page(checked: CheckResult, work: Sequence[Problem]) -> str:
    spec, predicted = checked.spec, checked.predicted
    assert predicted
    paces, stages, costs = [], [], []
    for output in spec.outputs:
        name, found, blocks = _OUTPUTS[output], pace(spec, output), by_block(spec, output)
        speed = (f"{found.rows_per_second:,.0f}", f"{found.utilization:.1%}")
        paces.append((name, LIMITS[found.limit], *speed, f"{found.latency_cycles:,}"))
        stages.append((name, *(f"{n:,}" for n in band_cycles(spec, spec.tile_n, output))))
        costs += [
            (name, part, *(f"{n:,}" for n in used.to_dict().values()))
            for part, used in {**blocks, "all": total(blocks.values())}.items()
        ]
    return render(
        "report/stream_block.html.j2",
        spec=spec,
        block=StreamBlock(spec),
        checked=checked,
        predicted=predicted,
        time=format_seconds(predicted.seconds),
        rows=sum(problem.count * problem.batch * problem.n for problem in work),
        design=describe_design(spec),
        paces=Table(("", "limit", "rows a second", "utilisation", "cycles for one row"), paces, 2),
        stages=Table(("", *LIMITS.values()), stages),
        costs=Table(("", "block", *map(str.upper, KINDS)), costs, 2),
        as_flags=as_flags,
        spec_text=dump_spec(spec),
    )
