"""The cycles of a stream block, for ports that never stall and weights that are in place.

A band of rows passes three stages, each of which works on the next band while the one after it is
busy: the intake, the array and the drain. A frame takes as long as its slowest stage is busy, and
one band's time in each of the others.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from gemmgen.base.units import format_cycles, format_seconds, plural
from gemmgen.design import datapath, hls_sizing
from gemmgen.design.feed import round_feed_cycles
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Output, Spec
from gemmgen.design.stream_block import StreamBlock
from gemmgen.timing import stages
from gemmgen.timing.prediction import CAUSES, Prediction
from gemmgen_runtime.intmath import ceil_div

#: The RTL's cycles from a band's last word to its first beat of A, and from the queue of C.
_TO_ARRAY, _TO_PORT = stages.SKID + stages.TRANSPOSER, stages.FIFO
#: The intake, the array and the drain each share their first cycle with the stage before.
_SHARED = 3
#: The C++'s, from the first piece of A to the first word of B at the PEs, and from there to C.
_HLS_PASSAGE = 6

LIMITS = {"intake": "the words of A", "array": "the array", "drain": "the words of C"}


class Band(NamedTuple):
    """The cycles for which a band keeps each stage busy."""

    intake: int
    array: int
    drain: int


def band_cycles(spec: Spec, rows: int, output: Output) -> Band:
    block, is_rtl = StreamBlock(spec), output == "rtl"
    return Band(
        rows * (block.a_words if is_rtl else block.row_pieces),
        (block.steps - 1) * _step(spec, rows, output) + _rounds(spec, rows),
        rows * block.row_slices + (is_rtl and spec.store_elements == spec.drain_elements),
    )


def _rounds(spec: Spec, rows: int) -> int:
    """Cycles to pass a row of B, or a column of A if that is slower, for all these rows."""
    whole, rest = divmod(rows, spec.pes)
    each = [max(spec.inner_m, round_feed_cycles(n, spec.a_width)) for n in (spec.pes, rest)]
    return int(whole * each[0] + bool(rest) * each[1])


def _step(spec: Spec, rows: int, output: Output) -> int:
    hazard = datapath.hazard_cycles if output == "rtl" else datapath.hls_hazard_cycles
    return max(_rounds(spec, rows), hazard(spec))


def _period(spec: Spec, rows: int, output: Output) -> int:
    """From one band to the next. The last step must wait for rows of the drain's queue."""
    block, band = StreamBlock(spec), band_cycles(spec, rows, output)
    rounds = ceil_div(rows, spec.pes)
    queued = spec.drain_rows + (output == "hls")  # there a row leaves while it is finished
    unqueued = max(rounds - queued, 0) * max(band.drain // rounds - spec.inner_m, 0)
    turn = 0
    if output == "rtl":
        turn = max(ceil_div(rounds * _queue_trip(spec, rows), spec.drain_rows), block.side_words)
        unqueued = max(unqueued, _queue_wait(spec, rows))
    return max(*band, band.array + unqueued, turn)


def _queue_trip(spec: Spec, rows: int) -> int:
    """The RTL's cycles in which a place in the drain's queue is filled, read and given back."""
    slots = min(rows, spec.pes) * spec.drain_words
    return int(spec.inner_m - (spec.drain_words - 1) + stages.sums_to_queue(spec) + slots + 1)


def _queue_wait(spec: Spec, rows: int) -> int:
    """Cycles that the RTL's last step waits, if it has more rounds than the queue has places."""
    reuses = ceil_div(ceil_div(rows, spec.pes), spec.drain_rows) - 1
    taken = _queue_trip(spec, rows) - 1  # the next round starts as the place is given back
    return int(reuses * max(taken - spec.drain_rows * spec.inner_m, 0))


def frame_cycles(spec: Spec, rows: int, output: Output) -> int:
    """From the first word of A to the last of C."""
    whole, rest = divmod(rows, spec.tile_n)
    first, last = min(rows, spec.tile_n), rest or spec.tile_n
    start, end = band_cycles(spec, first, output), band_cycles(spec, last, output)
    before_last = (whole - (not rest)) * _period(spec, spec.tile_n, output)
    # The drain starts on a band's first round while the array computes the others.
    last_round = _last_round(spec, last)
    overlap = max(min(_rounds(spec, last) - spec.inner_m, end.drain - last_round), 0)
    if output == "rtl" and (wait := _queue_wait(spec, last)):
        overlap = min(overlap, last * StreamBlock(spec).row_slices - last_round - wait)
    by_array = start.intake + before_last + end.array + end.drain - overlap
    if rows > spec.tile_n:
        full_period = _period(spec, spec.tile_n, output)
        if start.drain >= full_period:
            first_round = start.array - _rounds(spec, first) + spec.inner_m
            by_array = max(by_array, start.intake + first_round + before_last + end.drain)
    return by_array + _passage(spec, first, output)


def _last_round(spec: Spec, rows: int) -> int:
    return ((rows - 1) % spec.pes + 1) * StreamBlock(spec).row_slices


def _passage(spec: Spec, rows: int, output: Output) -> int:
    """The cycles that a frame spends in pipelines."""
    feed = round_feed_cycles(min(rows, spec.pes), spec.a_width)
    early = spec.drain_words - 1  # the drain takes each word of a row as soon as it is finished
    if output == "hls":
        hops = 2 * hls_sizing.segments(spec).count
        return int(feed + hops + hls_sizing.skew_words(spec) + _HLS_PASSAGE - early)
    epilogue = stages.epilogue(spec, bool(spec.interface.side_arrays))
    to_epilogue = stages.sums_to_queue(spec) + stages.DRAIN + spec.pes
    return int(_TO_ARRAY + feed + to_epilogue + epilogue + _TO_PORT - _SHARED - early)


@dataclass(frozen=True)
class Pace:
    """What one output of a block does on a long stream, and on a single row."""

    output: Output
    cycles_per_row: float
    rows_per_second: float
    utilization: float
    #: The slowest stage, as one of `LIMITS`.
    limit: str
    latency_cycles: int
    latency_seconds: float

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def __str__(self) -> str:
        return (
            f"{self.rows_per_second:,.0f} rows a second ({format_cycles(self.cycles_per_row)} "
            f"each, {self.utilization:.1%} utilisation); one row takes "
            f"{plural(self.latency_cycles, 'cycle')}, {format_seconds(self.latency_seconds)}"
        )


def pace(spec: Spec, output: Output) -> Pace:
    block, band = StreamBlock(spec), band_cycles(spec, spec.tile_n, output)
    period, hertz = _period(spec, spec.tile_n, output), spec.clock_mhz * 1e6
    limit = "array" if period == band.array else "intake" if period == band.intake else "drain"
    per_row, latency = period / spec.tile_n, frame_cycles(spec, 1, output)
    busy = block.k * block.m / (spec.multipliers * per_row)
    return Pace(output, per_row, hertz / per_row, busy, limit, latency, latency / hertz)


@dataclass(frozen=True, repr=False)
class FramePrediction(Prediction):
    """Frames that each pass through the block alone."""

    @property
    def bottleneck(self) -> str:
        busiest = max(self.loads, key=self.loads.__getitem__)
        return f"{busiest}, busy for {min(self.loads[busiest] / self.cycles, 1):.0%} of the cycles"

    def __repr__(self) -> str:
        which = " for the C++ at II=1" if self.output == "hls" else ""
        return (
            f"predicted   {self.cycles:,} cycles{which} from the first word of A to the last of C, "
            f"{self.utilization:.1%} utilisation"
        )


def predict_frames(spec: Spec, work: Sequence[Problem], output: Output) -> FramePrediction:
    block = StreamBlock(spec)
    frames = [(problem.count * problem.batch, problem.n) for problem in work]
    cycles = sum(count * frame_cycles(spec, n, output) for count, n in frames)
    rows = sum(count * n for count, n in frames)
    macs, steady = rows * block.k * block.m, pace(spec, output)
    compute, busy = macs // spec.multipliers, min(round(rows * steady.cycles_per_row), cycles)
    loss = {"array": "padding", "intake": "feed", "drain": "drain"}[steady.limit]
    band = band_cycles(spec, spec.tile_n, output)
    return FramePrediction(
        cycles=cycles,
        macs=macs,
        multipliers=spec.multipliers,
        clock_mhz=spec.clock_mhz,
        memory="ideal",
        output=output,
        traffic={
            "a": rows * block.a_words * spec.bus_bytes,
            "b": 0,
            "c": rows * block.c_words * spec.bus_bytes,
        },
        breakdown=dict.fromkeys(CAUSES, 0)
        | {"compute": compute, loss: busy - compute, "fill": cycles - busy},
        waits={},
        loads={words: getattr(band, stage) * rows / spec.tile_n for stage, words in LIMITS.items()},
    )
