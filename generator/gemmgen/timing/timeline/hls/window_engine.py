"""The C++'s window engine: its readers, and `pace_taps` a pixel at a time."""

from gemmgen.design import hls_sizing, hls_streams
from gemmgen.timing import hls_stages
from gemmgen.timing.hls_stages import HOP
from gemmgen.timing.timeline.contention import Channel
from gemmgen.timing.timeline.events import Log, Process
from gemmgen.timing.timeline.hls.drain import Drain
from gemmgen.timing.timeline.hls.reader import Reader, cut
from gemmgen.timing.timeline.tiles import WindowCall
from gemmgen.timing.window_engine import rows_needed
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.windows import LINE_ENTRIES, Axis

#: The cycles between the store of an entry and the first tap that may read it.
_SETTLING = hls_sizing.LINE_CYCLES - 1


def processes(call: WindowCall, pixels: Channel, weights: Channel, drain: Drain) -> list[Process]:
    engine, readers = _Engine(call, drain), []
    for feeder, channel, blocks, passed, room in zip(
        hls_sizing.feeders(call.spec),
        (pixels, weights),
        (call.image_blocks(), call.filter_blocks()),
        (engine.pixels, engine.weights),
        (engine.room, None),
        strict=True,
    ):
        longest, window = feeder.reads
        bursts = [words for block in blocks for words in cut(block.rows, block.words, longest)]
        readers.append(Reader(channel, window, hls_stages.FIRST_REQUEST).read(bursts, passed, room))
    return [*readers, engine.pace()]


def _last_tap(axis: Axis, result: int) -> tuple[int, int] | None:
    """The number and the place of a window's last tap inside the image, if it has one."""
    start = axis.start(result)
    tap = min((axis.size - 1 - start) // axis.dilation, axis.taps - 1)
    place = start + tap * axis.dilation
    return (tap, place) if tap >= 0 and place >= 0 else None


class _Engine:
    """In each cycle the line buffer stores a word and reads a tap, so either stalls the other."""

    def __init__(self, call: WindowCall, drain: Drain) -> None:
        self._call, self._drain, self._queues = call, drain, hls_streams.queues(call.spec)
        #: When the readers pass each word on, and from when there is a place for a word of pixels.
        self.pixels, self.weights, self.room = Log(), Log(), Log()
        self._depth = self._queues["window_words"].depth
        self.room.extend(self._depth, 0, 0)
        self._stored = 0
        self._now: float = hls_stages.FIRST_TAP

    def pace(self) -> Process:
        call, windows, drain = self._call, self._call.windows, self._drain
        cycles, words, rows = call.pixel_cycles, call.pixel_words, call.image_rows
        row_words, entry_words = (
            windows.x.size * words,
            call.spec.window_entry // call.spec.bus_bytes,
        )
        first_entry, entries = min(entry_words, words), ceil_div(words, entry_words)
        held = min(windows.y.span, rows)
        room = min(
            held + max(held, windows.y.stride), LINE_ENTRIES / max(entries * windows.x.size, 1)
        )
        columns = [_last_tap(windows.x, column) for column in range(windows.x.out)]
        ahead = self._queues["tap_values"].depth
        queued = self._queues["window_sums"].depth + ahead * call.sum_words // cycles
        yield self.weights, call.filter_words
        # The sums wait for the filter, and the taps for the sums once their queue is full.
        summed = self.weights.at(call.filter_words) - HOP
        for item in range(call.items):
            origin, end = item * rows * row_words, min(item + 2, call.items) * rows * row_words
            for row, pixels in enumerate(call.result_rows):
                oldest, down = rows_needed(windows, row).start, _last_tap(windows.y, row)
                limit = min(origin + int((oldest + room) * row_words), end)
                for across in columns[:pixels]:
                    # The stores that a tap waits for, and the taps that follow it.
                    needs = [(origin + oldest * row_words, cycles)]
                    if down and across:
                        place = origin + down[1] * row_words + across[1] * words
                        before = down[0] * windows.x.taps + across[0]
                        needs = [
                            (place + first_entry, cycles - before),
                            (place + words, windows.taps - before),
                        ]
                    length = cycles
                    for word, taps in needs:
                        if word > self._stored:
                            length = max(length, word - self._stored + _SETTLING + taps)
                    yield from self._run(length, limit)
                    summed = max(summed + cycles, self._now)
                    drain.rounds_done.extend(drain.rounds_done.count + 1, summed)
                    oldest_sum = drain.rounds_done.count * call.sum_words - queued
                    yield drain.queue_left, oldest_sum
                    self._now = max(self._now, drain.queue_left.at(oldest_sum), summed - ahead)
        left = call.items * rows * row_words - self._stored
        yield from self._run(left, self._stored + left)
        drain.outlast(self._now + _SETTLING + 2 * HOP)

    def _run(self, cycles: int, limit: int) -> Process:
        """Some cycles, each of which stores a word until `limit` have been."""
        start, first = self._now, self._stored + 1
        self._now += cycles
        if (stores := min(cycles, limit - self._stored)) > 0:
            self._stored = last = self._stored + stores
            self.room.extend(last + self._depth, start + stores)
            yield self.pixels, last
            there = max(self.pixels.at(first), self.pixels.at(last) - stores + 1)
            self._now = max(self._now, there + cycles - 1)
