"""How work on an image is cut into calls, and shared among the units. It imports no numpy.

The driver makes these calls, and the cycle model times them.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from gemmgen_runtime.intmath import ceil_div, lcm, round_up
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.split import AXES
from gemmgen_runtime.windows import LINE_ENTRIES, Windows

#: Roughly what it costs to start a call and to end it. Only the choice among cuts depends on it.
_CALL_CYCLES = 400


class Piece(NamedTuple):
    """One call. A unit may have several, and runs them in turn."""

    unit: int
    items: range
    #: The rows of the result's image, and the channels of the result.
    rows: range
    columns: range
    #: The row and the channel of the image at which the call's A starts.
    first_row: int
    first_channel: int
    windows: Windows


def pieces(
    design: Machine,
    windows: Windows,
    batch: int,
    m: int,
    groups: int = 1,
    axis: str | None = None,
    merges: bool = True,
) -> list[Piece]:
    """The calls for `batch` results, cut along `axis` or so that the last unit ends soonest.

    The windows are within the design's limits. Their channels, and `m`, are those of one of a
    convolution's `groups`. Without `merges` each group is a call, even inside a bus word.
    """
    if not batch * windows.pixels * m:
        return []
    axes = [axis] if axis else AXES if design.units > 1 else AXES[:1]
    cuts = (
        _cut(design, windows, batch, m, groups, along, width)
        for width in (_widths(design, windows, m, groups) if merges else [m])
        for along in axes
    )
    return min(cuts, key=lambda cut: _longest(design, cut))


def merged_groups(design: Machine, channels: int, m: int, groups: int) -> int:
    """How many groups share a call, so that each call's channels start on bus words.

    Each group reads `channels` and makes `m`. The call's filter has zeros between the groups.
    """
    word, grain = design.per_word(design.a), design.word_grains[1]
    return min(lcm(word // math.gcd(word, channels), grain // math.gcd(grain, m)), groups)


def _widths(design: Machine, windows: Windows, m: int, groups: int) -> list[int]:
    """The channels of one call that are worth trying, the widest first."""
    if windows.on_array:
        return [m * merged_groups(design, windows.channels, m, groups)]
    fitting = LINE_ENTRIES // max(windows.held_pixels, 1) * design.window_entry
    most, grain = min(design.tile_m, fitting), design.window_grain
    widths = {m} if m <= most else set()
    for step in (grain, lcm(grain, design.window_lanes)):
        if widest := min(most, round_up(m, step)) // step * step:
            calls = ceil_div(m, widest)
            counts = (calls, round_up(calls, design.units), 2 * calls)
            widths.update(round_up(ceil_div(m, count), step) for count in counts)
    return sorted(widths, reverse=True)


def _cut(
    design: Machine, windows: Windows, batch: int, m: int, groups: int, axis: str, width: int
) -> list[Piece]:
    whole = {"items": range(batch), "rows": range(windows.y.out), "columns": range(m * groups)}
    per_row_grain = design.word_grains[0] // math.gcd(design.word_grains[0], windows.x.out)
    grain = {
        "items": 1,
        "rows": lcm(per_row_grain, windows.y.repeat),
        "columns": design.sharing.column_grain if windows.on_array and groups == 1 else width,
    }[axis]
    cut = []
    for unit, share in enumerate(_shares(len(whole[axis]), grain, design.units)):
        items, rows, columns = {**whole, axis: share}.values()
        first_row, y = windows.y.part(rows)
        for start in range(columns.start, columns.stop, width):
            own = range(start, min(start + width, columns.stop))
            first, channels = start, len(own)
            if windows.on_array:
                first = start // m * windows.channels
                channels = ceil_div(len(own), m) * windows.channels
            part = windows._replace(y=y, channels=channels)
            cut.append(Piece(unit, items, rows, own, first_row, first, part))
    return cut


def _shares(length: int, grain: int, units: int) -> Iterator[range]:
    """They differ by a grain at most. The largest come first, and none is empty."""
    each, more = divmod(ceil_div(length, grain), units)
    starts = [min(grain * (unit * each + min(unit, more)), length) for unit in range(units + 1)]
    return (range(start, stop) for start, stop in zip(starts, starts[1:]) if start < stop)


def _longest(design: Machine, cut: list[Piece]) -> float:
    by_unit = [0.0] * design.units
    for piece in cut:
        each = _rough_cycles(design, piece.windows, len(piece.columns))
        by_unit[piece.unit] += _CALL_CYCLES + len(piece.items) * each
    return max(by_unit)


def _rough_cycles(design: Machine, windows: Windows, m: int) -> float:
    if windows.on_array:
        return float(design.sharing.cycles(windows.pixels, windows.terms(design), m))
    words = ceil_div(m, design.per_word(design.a))
    computing = windows.pixels * windows.taps * ceil_div(m, design.window_lanes)
    storing = windows.pixels * ceil_div(m, design.store_elements)
    reading, first_rows = windows.y.size * windows.x.size * words, windows.held_pixels * words
    # The next rows can only arrive during the work on these if the buffer has room for both.
    rows_ahead = min(windows.y.span + windows.y.stride, windows.y.size)
    if rows_ahead * windows.x.size * ceil_div(m, design.window_entry) > LINE_ENTRIES:
        return reading + max(computing, storing)
    return first_rows + max(computing, storing, reading - first_rows)
