"""Figures of speed and cost: the roofline, the cycles, the resources and the Pareto front."""

from collections.abc import Mapping, Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter
from matplotlib.transforms import Bbox

from gemmgen.base.units import format_bytes, format_seconds, plural
from gemmgen.design.devices import Device
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.reporting.canvas import GREY, INK, LOSS, WORK, A, B, C, log_axis, tint
from gemmgen.resources import KINDS, Resources
from gemmgen.rules.fit import regions, routable, shares
from gemmgen.timing import Prediction
from gemmgen.timing.memory import peak_words
from gemmgen.timing.prediction import CAUSES, describe_problem

#: The roofline names the slowest call's dot, and this number of those that take the most time.
_NAMED_CALLS = 12
#: The room that a name takes, as shares of the roofline's axes.
_LETTER_WIDTH, _LINE_HEIGHT = 0.0075, 0.06


def roofline(figure: Figure, spec: Spec, predicted: Prediction) -> None:
    axes = figure.subplots()
    peak = 2 * spec.all_multipliers * spec.clock_mhz / 1000
    port = spec.bus_bytes * spec.clock_mhz / 1000
    words = peak_words(spec, predicted.memory)
    named = [(problem, one) for problem, one in predicted.calls if one.macs]
    calls = [one for _, one in named] if len(named) > 1 else []
    across = [one.ops_per_byte for one in (predicted, *calls)] + [peak / port, peak / port / words]
    left, right = min(across) / 4, max(across) * 3

    def roof(gbps: float, label: str, style: str) -> None:
        line = ([left, peak / gbps, right], [left * gbps, peak, peak])
        axes.plot(*line, style, color=INK, lw=1.2, label=f"{label}, {gbps:,.1f} GB/s")

    roof(port * words, f"{predicted.memory} memory in all", "-")
    if words > 1:
        roof(port, "one port", ":")
    multipliers = plural(spec.all_multipliers, "multiplier")
    axes.annotate(
        f"{multipliers} at {spec.clock_mhz:g} MHz: {peak:,.1f} GOp/s",
        (right, peak),
        (0, 9),
        textcoords="offset points",
        ha="right",
    )
    if calls:
        xs, ys = [one.ops_per_byte for one in calls], [one.gops for one in calls]
        axes.scatter(xs, ys, s=22, color=tint(A, 0.6), label="each call", zorder=3)
    label = f"{'all the work' if calls else 'this design'}: "
    label += f"{predicted.gops:,.1f} GOp/s at {predicted.ops_per_byte:,.1f} per byte"
    axes.scatter(predicted.ops_per_byte, predicted.gops, s=70, color=LOSS, label=label, zorder=4)
    lowest = min(left * port * words, *(one.gops / 2 for one in (predicted, *calls)))
    axes.set(xscale="log", yscale="log", xlim=(left, right), ylim=(lowest, peak * 1.8))
    axes.set(xlabel="operations per byte", ylabel="GOp/s")
    log_axis(axes.xaxis)
    log_axis(axes.yaxis)
    axes.grid()
    figure.legend(loc="outside upper right", ncols=2 if calls else 3)
    if calls:
        named.sort(key=lambda call: -call[0].count * call[1].cycles)
        slowest = min(named[_NAMED_CALLS:], key=lambda call: call[1].gops, default=None)
        _name_dots(axes, [*named[:_NAMED_CALLS], *filter(None, [slowest])])


def _name_dots(axes: Axes, calls: list[tuple[Problem, Prediction]]) -> None:
    """Writes each name in the nearest free place beside its dot, with a line to it."""
    to_axes = (axes.transScale + axes.transLimits).transform
    dots = [tuple(to_axes((one.ops_per_byte, one.gops))) for _, one in calls]
    taken = [Bbox.from_bounds(x - 0.004, y - 0.01, 0.008, 0.02) for x, y in dots]
    line = {"arrowstyle": "-", "color": GREY, "lw": 0.5, "shrinkA": 0, "shrinkB": 2}
    for (problem, _), (x, y) in zip(calls, dots, strict=True):
        name = problem.name or describe_problem(problem)
        name = name if len(name) <= 28 else f"…{name[-27:]}"
        width = _LETTER_WIDTH * len(name)
        places = [
            Bbox.from_bounds(left, y - _LINE_HEIGHT * (row + 1.2), width, _LINE_HEIGHT * 0.95)
            for row in (0, 1, -2, *range(2, 13), -3)
            for left in (x + 0.012, x - 0.012 - width)
        ]
        inside = [
            box for box in places if box.x0 > 0 and box.x1 < 1 and 0 < box.y0 < 0.84
        ] or places
        place = min(inside, key=lambda box: box.count_overlaps(taken))
        taken.append(place)
        on_right = place.x0 > x
        axes.annotate(
            name,
            (x, y),
            (place.x0 if on_right else place.x1, place.y0 + _LINE_HEIGHT / 2),
            xycoords="axes fraction",
            ha="left" if on_right else "right",
            va="center",
            size=8,
            arrowprops={**line, "relpos": (0 if on_right else 1, 0.5)},
        )


def cycles(figure: Figure, predicted: Prediction) -> None:
    axes = figure.subplots()
    causes = {cause: words for cause, words in CAUSES.items() if cause in predicted.breakdown}
    counts = [predicted.breakdown[cause] for cause in causes]
    parts = [count / predicted.cycles for count in counts]
    bars = axes.barh(list(causes.values()), parts, 0.7, color=[WORK, *(LOSS for _ in parts[1:])])
    labels = [f"{p:.1%}  ({n:,})" if n else "none" for p, n in zip(parts, counts, strict=True)]
    axes.bar_label(bars, labels, padding=4)
    axes.invert_yaxis()
    axes.set_xlim(0, 1.35 * max(parts))
    axes.xaxis.set_visible(False)
    axes.spines["bottom"].set_visible(False)
    axes.tick_params(length=0)


def against_device(figure: Figure, board: Device, outputs: Mapping[str, Resources]) -> None:
    """A bar of each resource for each of `outputs`, which are by their labels."""
    axes = figure.subplots()
    kinds = [kind for kind in KINDS if getattr(board, kind)]
    highest = 1.0
    for place, (label, used) in enumerate(outputs.items()):
        offset, colour = 0.4 * place - 0.2 * (len(outputs) - 1), (WORK, GREY)[place]
        parts = [shares(used, board.chip)[kind] for kind in kinds]
        bars = axes.barh(
            [y + offset for y in range(len(kinds))], parts, 0.38, color=colour, label=label
        )
        axes.bar_label(bars, [f"{part:.0%}" for part in parts], padding=4, size=8)
        highest = max(highest, *parts)
    axes.axvline(1, color=LOSS, lw=1.2, label=f"all of {board.name}")
    tops, bottoms = [[y + end for y in range(len(kinds))] for end in (-0.45, 0.45)]
    easy = [getattr(routable(board.chip), kind) / getattr(board, kind) for kind in kinds]
    axes.vlines(easy, tops, bottoms, color=C, lw=1.6, label="routable")
    if board.dies > 1:
        die = regions(board, 1)[0].room
        dies = [getattr(die, kind) / getattr(board, kind) for kind in kinds]
        axes.vlines(dies, tops, bottoms, color=B, lw=1.6, label="one die")
    axes.set_yticks(range(len(kinds)), [kind.upper() for kind in kinds])
    axes.invert_yaxis()
    axes.set_xlim(0, 1.08 * highest)
    axes.xaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    figure.legend(loc="outside upper right", ncols=5)


def by_part(figure: Figure, blocks: dict[str, Resources], whole: Resources) -> None:
    axes = figure.subplots()
    kinds = [kind for kind in KINDS if getattr(whole, kind)]
    starts = [0.0] * len(kinds)
    for (name, used), colour in zip(blocks.items(), (A, WORK, C, GREY), strict=False):
        parts = [getattr(used, kind) / getattr(whole, kind) for kind in kinds]
        axes.barh(
            [kind.upper() for kind in kinds], parts, 0.7, starts, color=colour, label=name, ec="w"
        )
        starts = [start + part for start, part in zip(starts, parts, strict=True)]
    axes.invert_yaxis()
    axes.set_xlim(0, 1)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside upper right", ncols=4)


def pareto(figure: Figure, plots: Mapping[str, Mapping[str, Any]]) -> None:
    """A panel for each cost, with the (cost, seconds) of `all` designs, the `front`, the `best`."""
    labels = {"DSP": "DSPs", "LUT": "LUTs", "RAM": "BRAMs (a URAM as 8)", "traffic": "traffic"}
    panels = figure.subplots(1, len(plots), sharey=True)
    for axes, (name, plot) in zip(panels, plots.items(), strict=True):
        others, front, best = (_points(plot[kind]) for kind in ("all", "front", "best"))
        axes.scatter(*others, s=16, color=tint(GREY, 0.7), label="other listed designs")
        axes.step(*front, "o-", where="pre", color=WORK, ms=5, lw=1.2, label="Pareto front")
        axes.scatter(*best, s=150, marker="*", c=LOSS, zorder=3, label="fastest")
        named = float("inf")
        for number, x, y in zip(plot["names"], *front, strict=True):
            if number and x < 0.9 * named:  # a nearer point's name would cover the last one
                axes.annotate(number, (x, y), (5, 6), textcoords="offset points", size=8)
                named = x
        axes.set(xscale="log", yscale="log", xlabel=labels[name])
        axes.margins(0.15)
        log_axis(axes.xaxis, format_bytes if name == "traffic" else "{:,.10g}".format)
        axes.tick_params(axis="x", labelsize=8, labelrotation=30)
        axes.grid()
    log_axis(panels[0].yaxis, format_seconds)
    panels[0].set_ylabel("total time")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=3)


def _points(pairs: Sequence[tuple[float, float]]) -> tuple[list[float], list[float]]:
    """A logarithmic axis has no place for 0, so that is drawn at 1."""
    return [max(cost, 1) for cost, _ in pairs], [seconds for _, seconds in pairs]
