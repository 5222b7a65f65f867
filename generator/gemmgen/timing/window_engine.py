"""The closed forms of one call of the window engine."""

from __future__ import annotations

from gemmgen.design.buffers import READ_BURST
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing import stages
from gemmgen.timing.limits import Bounds, Tile
from gemmgen.timing.memory import LATENCY, UnitMemory
from gemmgen.timing.shares import Extent
from gemmgen.timing.sizes import Number, Sizes
from gemmgen.timing.transfers import (
    Feed,
    Traffic,
    Transfers,
    image_rows,
    per_word,
    pixel_words,
    table_words,
)
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.windows import LINE_ENTRIES, Windows


def rows_held(spec: Spec, windows: Windows) -> int:
    """The rows of the image that fit the line buffer."""
    return LINE_ENTRIES // max(windows.x.size * ceil_div(windows.channels, spec.window_entry), 1)


def rows_needed(windows: Windows, result_row: int) -> range:
    """The rows of the image under a row of windows."""
    top, rows = windows.y.start(result_row), image_rows(windows)
    return range(min(max(top, 0), rows), min(max(top + windows.y.span, 0), rows))


def engine_bounds(
    spec: Spec, sizes: Sizes, problem: Problem, extent: Extent, memory: UnitMemory
) -> Bounds:
    """For a single design, whose tiles are as tall as `sizes` say."""
    items, n, _, m, windows = extent
    assert windows is not None
    transfers = Transfers(spec, sizes, problem, extent, memory)
    words, pitch = ceil_div(m, per_word(spec, spec.a)), pixel_words(spec, problem)[1]
    rows, width = image_rows(windows), windows.x.size
    if words == pitch:
        image = transfers.runs(rows, width * words, width * pitch, READ_BURST)
    else:
        image = transfers.runs(rows * width, words, pitch, READ_BURST)
    weights = transfers.runs(windows.has_weights * windows.taps, words, pitch, READ_BURST)
    full, rest = divmod(n - 1, sizes.tile_n)
    side = transfers.side_reads(sizes.tile_n, m).times(full).plus(transfers.side_reads(rest + 1, m))
    out = transfers.written(n, m)

    def on_banks(role: str, traffic: Traffic) -> tuple[float, ...]:
        return tuple(claims.get(role, 0) * traffic.cost / rate for _, rate, claims in memory.banks)

    bank_reads, bank_results = on_banks("a", image), on_banks("c", side.plus(out))
    banks = tuple(map(sum, zip(bank_reads, bank_results, strict=True)))
    a_port = max(transfers.port_cycles(image), image.bursts + rows)
    c_port = max(transfers.port_cycles(side), transfers.port_cycles(out))
    taps = n * windows.taps * ceil_div(m, spec.window_lanes)
    beats = ceil_div(m, min(sizes.drain_elements, transfers.out_per_word))
    reading, leaving = max((a_port, *bank_reads)), max(n * beats, c_port, *bank_results)

    # The engine waits for the rows under its first windows, and works on after the last has come.
    first = reading * rows_needed(windows, 0).stop / max(rows, 1)
    is_last_needed = rows_needed(windows, windows.y.out - 1).stop == rows

    def work(alone: float, *with_reads: float) -> Number:
        """From the first tap to the last, if an image takes `alone` cycles once it is there."""
        row = alone / windows.y.out
        paced = items * windows.y.out * _row_period(spec, windows, items, row, reading)
        supplied = items * max((reading, *with_reads)) - first + is_last_needed * row
        return max(items * alone, paced - first - LATENCY, supplied)

    tile = Tile(
        n,
        m,
        items,
        multiply_cycles=taps,
        fed_cycles=taps,
        array_cycles=taps,
        b_feeder_cycles=0,
        words={"a": image.words, "b": 0, "c": side.words, "out": out.words},
        port_cycles=(a_port, 0, c_port),
        bank_cycles=banks,
        bank_c_cycles=bank_results,
        memory_cycles=max(a_port, c_port, *banks),
        operand_cycles=reading,
        supplied_cycles=max(taps, reading),
        drain_cycles=n * beats,
        queue_stall=0,
        output_cycles=leaving,
        output_stall=0,
        unbuffered_share=0,
        handshake_cycles=0,
        last_sums_delay=beats,
        feeds=(Feed(image, image.words, a_port, rows, 0, 0, 0, 0),),
        c_bursts=side.bursts + out.bursts,
    )
    drained = work(max(taps, leaving), *banks)
    asking = stages.WINDOW_FIRST_REQUEST + weights.bursts
    storing = stages.epilogue(spec, bool(side.words)) + stages.WRITE_DATA + out.words / out.bursts
    return Bounds(
        (tile,),
        problem,
        extent,
        memory,
        compute=items * taps,
        fed=items * taps,
        array=items * taps,
        supplied=min(max(work(taps, *banks), items * c_port), drained),
        drained=drained,
        fill=asking + LATENCY + first + stages.WINDOW_TAP,
        tail=stages.WINDOW_SUMS + storing + LATENCY + stages.JOB_END,
        contested=drained,
        other_words={"b": weights.words, "c": table_words(spec, problem)},
    )


def _row_period(spec: Spec, windows: Windows, items: int, work: float, reading: float) -> float:
    """The time that the line buffer's room allows for a row of results.

    That row takes `work` cycles of the engine, and a whole image takes `reading` to arrive.
    """
    rows, held = image_rows(windows), rows_held(spec, windows)
    if held >= items * rows:
        return 0
    new, ahead = rows / windows.y.out, held - min(windows.y.span, rows)
    refill = work + LATENCY + stages.WINDOW_REQUEST + stages.WINDOW_TAP
    if ahead < new:
        return refill + (new - ahead) * reading / rows
    return (refill + new * reading / rows) / (1 + ahead // new)
