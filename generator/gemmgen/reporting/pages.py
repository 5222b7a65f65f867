"""The HTML of a design's report, and of explore's."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from gemmgen.base.jinja import render
from gemmgen.base.tables import Table
from gemmgen.base.units import format_bytes, format_seconds
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.inputs import dump_spec
from gemmgen.inputs.run_record import RunRecord
from gemmgen.reporting import board, charts, machine
from gemmgen.reporting.canvas import svg
from gemmgen.resources import KINDS, by_block, estimate, estimate_unit
from gemmgen.rules import CheckResult
from gemmgen.rules.fit import most_needed
from gemmgen.rules.result import as_flags, describe_design
from gemmgen.timing import Prediction
from gemmgen.timing.bounds import bounds
from gemmgen.timing.prediction import describe_problem

_LABELS = {"rtl": "RTL", "hls": "HLS"}


def design_page(checked: CheckResult, work: Sequence[Problem], run: RunRecord | None = None) -> str:
    spec, predicted = checked.spec, checked.judged_prediction
    assert predicted is not None
    # The figures that show one call show the one that takes longest.
    calls = [(p, one) for p, one in predicted.calls or [(work[0], predicted)] if p.macs]
    on_array = [call for call in calls if not call[0].is_for_engine]
    problem = max(on_array or calls, key=lambda call: call[0].count * call[1].cycles)[0]
    share = _first_share(spec, problem)
    edge_cols = share.m % spec.tile_m
    blocks = {name: used * spec.units for name, used in by_block(spec, spec.main_output).items()}
    totals = {_LABELS[output]: estimate(spec, output) for output in spec.outputs}
    if spec.board:
        resources = svg(charts.against_device, 3, spec.board, totals)
    else:
        resources = svg(charts.by_part, 2.2, blocks, estimate(spec, spec.main_output))
    figures = {
        "array": svg(machine.array, 4.3 if spec.window_lanes else 3.7, spec),
        "feed": svg(machine.feed, 3 if edge_cols else 1.7, spec, edge_cols),
        "tiling": svg(machine.tiling, 3.4, spec, share),
        "roofline": svg(charts.roofline, 3.6, spec, predicted),
        "cycles": svg(charts.cycles, 2.3, predicted),
        "resources": resources,
    }
    costs = blocks | {f"{label} in all": used for label, used in totals.items()}
    if spec.units > 1:
        costs |= {f"{_LABELS[o]}, one unit": estimate_unit(spec, o) for o in spec.outputs}
    if spec.units * spec.b_ports > 1 or any(len(banks) > 1 for banks in spec.port_banks[0]):
        figures["board"] = svg(board.board, 3.3, spec, most_needed(spec))
    if not on_array:
        del figures["tiling"]
    counts = {name: used.to_dict() for name, used in costs.items()}
    if spec.board:
        counts[spec.board.name] = dict(spec.board.chip.to_dict())
    tiles: Counter[str] = Counter()
    for tile in bounds(spec.replace(units=1), share).tiles:
        tiles[f"{tile.rows} × {tile.cols}"] += tile.count
    return render(
        "report/design.html.j2",
        spec=spec,
        checked=checked,
        predicted=predicted,
        design=describe_design(spec),
        work=_describe_work(work),
        problem=problem,
        problem_size=describe_problem(problem),
        share_size=describe_problem(share),
        several_calls=len(calls) > 1 or len(predicted.calls) > 1,
        tiles=tiles,
        figures=figures,
        time=format_seconds(predicted.seconds),
        traffic={port.upper(): format_bytes(n) for port, n in predicted.traffic.items()},
        costs=Table(
            ("", *(kind.upper() for kind in KINDS)),
            [(name, *(f"{n:,}" for n in used.values())) for name, used in counts.items()],
        ),
        run=run,
        as_flags=as_flags,
        spec_text=dump_spec(spec, device=spec.board.name if spec.board else None),
    )


def _first_share(spec: Spec, problem: Problem) -> Problem:
    """The product that the first unit computes."""
    if problem.windows:
        limits = bounds(spec, problem)
        items, n, k, m, _ = limits.cut[0]
        return Problem(n, k, m, problem.layout, items)
    first = spec.sharing.split(problem.batch, problem.n, problem.k, problem.m)[0]
    return replace(problem, batch=len(first.items), n=len(first.rows), m=len(first.columns))


def pareto_page(
    best: Spec, predicted: Prediction, work: Sequence[Problem], found: Mapping[str, Any]
) -> str:
    """`found` has the tables, words and points of the search."""
    return render(
        "report/explore.html.j2",
        found=found,
        spec=best,
        predicted=predicted,
        design=describe_design(best),
        work=_describe_work(work),
        time=format_seconds(predicted.seconds),
        figure=svg(charts.pareto, 3.8, found["plots"]),
    )


def _describe_work(work: Sequence[Problem]) -> str:
    calls = sum(problem.count for problem in work)
    if len(work) > 1:
        return f"a workload of {calls:,} calls"
    size = describe_problem(work[0])
    return size if calls == 1 else f"{size}, {calls:,} times"
