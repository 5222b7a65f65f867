"""Figures of one unit: the array, the feed rule and the tiling."""

import textwrap
from itertools import product
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import FancyBboxPatch, Rectangle

from gemmgen.base.units import format_binary_size, plural
from gemmgen.design import buffers, datapath
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.reporting.canvas import GREY, INK, LOSS, WORK, A, B, C, tint
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.windows import LINE_ENTRIES

#: The most tiles along an axis whose borders are drawn. More would be a smear.
_MOST_BORDERS = 64


def array(figure: Figure, spec: Spec) -> None:
    axes = figure.subplots()
    axes.set(xlim=(0, 100), ylim=(0, 40))
    axes.axis("off")

    def box(x: float, y: float, w: float, h: float, colour: str, title: str, body: str) -> None:
        style: dict[str, Any] = {"fc": tint(colour), "ec": colour, "zorder": 2}
        axes.add_patch(FancyBboxPatch((x, y), w, h, "round,pad=0,rounding_size=0.6", **style))
        axes.text(x + w / 2, y + h - 1, title, ha="center", va="top", weight="bold")
        axes.text(x + w / 2, y + h - 3.6, body, ha="center", va="top", size=8, linespacing=1.5)

    def stream(x0: float, x1: float, y: float, colour: str, label: str = "") -> None:
        arrow = {"arrowstyle": "-|>", "color": colour, "lw": 2, "shrinkA": 0, "shrinkB": 0}
        axes.annotate("", (x1, y), (x0, y), arrowprops=arrow)
        axes.text((x0 + x1) / 2, y + 0.8, label, ha="center", va="bottom", size=8, color=colour)

    port = f"{8 * spec.bus_bytes} bits"
    queue = f"read queue {format_binary_size(buffers.READ_DEPTH * spec.bus_bytes)}"
    depth = f" × {spec.k_width}" if spec.k_width > 1 else ""
    for side, (name, colour, y, lines, width, fmt) in enumerate(
        (
            ("A", A, 28, spec.tile_n, spec.a_width, spec.a),
            ("B", B, 15, spec.tile_m, spec.lanes, spec.b),
        )
    ):
        ports = spec.b_ports if name == "B" else 1
        parts = [queue if ports == 1 else f"{ports} × {queue}"]
        if name.lower() in spec.streams:
            parts.append("packed layout")
        elif any(layout[side] == "NT"[side] for layout in spec.layouts):
            parts.append(
                f"transposer {format_binary_size(2 * lines * spec.a_burst * spec.bus_bytes)}"
            )
        if name == "A" and spec.convolution:
            parts.append("walks an image")
        if name == "B":
            bits = buffers.ROW_SLOTS * spec.tile_m * spec.k_width * fmt.bits
            parts.append(f"row buffer {format_binary_size(bits // 8)}")
        stream(
            0,
            9,
            y + 4,
            colour,
            f"{name} port\n{port}" if ports == 1 else f"B: {ports} ports\n{port}",
        )
        box(9, y, 18, 11, colour, f"{name} feeder", "\n".join(parts))
        bits = width * spec.k_width * fmt.bits
        stream(27, 41, y + 4, colour, f"{width}{depth} {fmt.name}\n{bits:,} bits")

    shown = sorted({0, min(1, spec.pes - 1), spec.pes - 1})
    word_bytes = spec.lanes * spec.acc.bits // 8
    body = (
        f"{plural(spec.lanes, 'lane')}{depth}\n\naccumulators\n"
        f"{plural(spec.inner_n, 'row')} × {plural(spec.inner_m, 'word')}\n"
        f"{format_binary_size(spec.step_cycles * word_bytes)}\n\ndrain queue\n"
        f"{plural(spec.drain_rows, 'row')}, "
        f"{format_binary_size(spec.drain_rows * spec.inner_m * word_bytes)}"
    )
    pitch = 59 / len(shown)
    for place, pe in enumerate(shown):
        x = 41 + place * pitch
        box(x, 12, pitch - 4, 27, WORK, f"PE {pe}", body)
        if place:
            for y, colour in ((32, A), (19, B), (14, C)):
                stream(x - 4, x, y, colour)
            if pe - shown[place - 1] > 1:
                axes.text(x - 2, 25.5, "…", ha="center", va="center", size=14, weight="bold")

    axes.plot([96, 99, 99], [14, 14, 4], color=C, lw=2, solid_joinstyle="miter")
    drain_bits = spec.drain_elements * spec.acc.bits
    drain = f"drain: {spec.drain_elements} {spec.acc_dtype}, {drain_bits:,} bits"
    if spec.window_lanes:
        held = format_binary_size(LINE_ENTRIES * spec.window_entry)
        engine = f"{plural(spec.window_lanes, 'lane')}, line buffer {held}"
        axes.set_ylim(-7, 40)
        box(66, -6.5, 26, 7, A, "window engine", engine)
        axes.plot([66, 63, 63], [-3, -3, 4], color=C, lw=2, solid_joinstyle="miter")
        stream(100, 92, -4, A, "A and B\nports")
    stream(99, 59, 4, C, drain)
    box(35, 0.5, 24, 8, C, "epilogue", textwrap.fill(", ".join(spec.epilogue) or "none", 30))
    stream(35, 27, 4, C, f"{spec.store_elements} ×\n{spec.out_dtype.split('_')[0]}")
    written = format_binary_size(buffers.WRITE_DEPTH * spec.bus_bytes)
    box(9, 0.5, 18, 8, C, "writer", f"write queue {written}")
    stream(9, 0, 4, C, f"C port\n{port}")


def feed(figure: Figure, spec: Spec, edge_cols: int | None) -> None:
    """Four steps of a full tile and, if the work has one, of a narrower edge tile."""
    panels = {f"A full tile, {spec.tile_m} columns": spec.step_cycles}
    if edge_cols:
        panels[f"The edge tile, {edge_cols} wide"] = spec.inner_n * ceil_div(edge_cols, spec.lanes)
    fed = spec.feed_cycles
    for axes, (title, step) in zip(
        figure.subplots(len(panels), squeeze=False)[:, 0], panels.items(), strict=True
    ):
        period = max(fed, step, datapath.hazard_cycles(spec))
        for k in range(4):
            bars = [(1, 0, fed, A, f"column {k + 1}"), (0, 0, step, WORK, f"step {k}")]
            if period > step:
                idle = "waits" if period == fed else "hazard bubbles"
                bars.append((0, step, period - step, LOSS, idle))
            for y, start, length, colour, label in bars:
                axes.barh(y, length, 0.7, k * period + start, color=colour, edgecolor="white")
                if length > 0.3 * period:
                    axes.text(
                        k * period + start + length / 2, y, label, ha="center", va="center", c="w"
                    )
        verdict = (
            f"the array waits {1 - step / period:.0%} of the time"
            if period > step
            else "no waiting"
        )
        axes.set_title(f"{title}: {plural(fed, 'cycle')} to feed, {step:,} to compute; {verdict}")
        axes.set_yticks([1, 0], ["feed A", "compute"])
        axes.set_xticks([k * period for k in range(5)])
        axes.set_xlim(0, 4 * period)
        axes.tick_params(axis="y", length=0)
        axes.spines["left"].set_visible(False)
    axes.set_xlabel("cycles")


def tiling(figure: Figure, spec: Spec, problem: Problem) -> None:
    whole, one = figure.subplots(1, 2, width_ratios=(5, 4))
    _tiles_of_c(whole, spec, problem)
    _inside_a_tile(one, spec)


def _tiles_of_c(axes: Axes, spec: Spec, problem: Problem) -> None:
    n, m = problem.n, problem.m
    row_cuts, col_cuts = range(0, n, spec.tile_n), range(0, m, spec.tile_m)
    full_n, full_m = n - n % spec.tile_n, m - m % spec.tile_m
    axes.add_patch(Rectangle((0, 0), m, n, fc=tint(B, 0.35), ec=INK))
    axes.add_patch(Rectangle((0, 0), full_m, full_n, fc=tint(C, 0.25)))
    if len(row_cuts) <= _MOST_BORDERS:
        axes.hlines(row_cuts, 0, m, color=INK, lw=0.6)
    if len(col_cuts) <= _MOST_BORDERS:
        axes.vlines(col_cuts, 0, n, color=INK, lw=0.6)
    if len(row_cuts) <= 10 and len(col_cuts) <= 12:
        for index, (y, x) in enumerate(product(row_cuts, col_cuts), 1):
            rows, cols = min(spec.tile_n, n - y), min(spec.tile_m, m - x)
            if rows > n / 20 and cols > m / 24:
                axes.text(x + cols / 2, y + rows / 2, str(index), ha="center", va="center")
    axes.set(xlim=(0, m), ylim=(n, 0), xlabel="M", ylabel="N")
    axes.set_title(f"C: {len(row_cuts):,} × {len(col_cuts):,} tiles, computed row by row")
    axes.set_xticks(_ticks(m, spec.tile_m))
    axes.set_yticks(_ticks(n, spec.tile_n))


def _inside_a_tile(axes: Axes, spec: Spec) -> None:
    """Its corner, small enough to show single rows and words."""
    rows, words = min(spec.tile_n, 12), min(spec.inner_m, 6)
    listed = list(range(rows)) if spec.pes <= 6 else _rows_across_rounds(spec)
    for y, row in enumerate(listed):
        if row is None:
            axes.text(words / 2, y, "⋮", ha="center", va="center")
            continue
        pe = row % spec.pes
        axes.barh(
            [y] * words, 1, 0.92, range(words), color=tint(WORK, 0.55 if pe == 0 else 0.15), ec="w"
        )
        axes.text(words + 0.6, y, f"PE {pe}", va="center", size=8)
        for word in range(words):
            cycle = row // spec.pes * spec.inner_m + word
            axes.text(word + 0.5, y, str(cycle), ha="center", va="center", size=8)
        if spec.inner_m > words:
            axes.text(words + 0.1, y, "…", va="center", size=8, color=GREY)
    axes.set_yticks(range(len(listed)), ["" if row is None else str(row) for row in listed])
    axes.set_xticks(range(words + 1), [str(word * spec.lanes) for word in range(words + 1)])
    axes.set(
        xlim=(0, words + 1.8), ylim=(max(len(listed), 6) - 0.5, -0.5), xlabel="column", ylabel="row"
    )
    axes.set_title("In a tile: each word's PE, and its cycle in a step")
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0)


def _ticks(length: int, tile: int) -> list[int]:
    cuts = range(0, length, tile * ceil_div(length, 4 * tile))
    return [*(cut for cut in cuts if cut < 0.88 * length), length]


def _rows_across_rounds(spec: Spec) -> list[int | None]:
    """The first, second and last row of the first rounds; None stands for those between."""
    starts = range(0, min(spec.inner_n, 3) * spec.pes, spec.pes)
    return [row for start in starts for row in (start, start + 1, None, start + spec.pes - 1)]
