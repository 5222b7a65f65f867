"""The RTL's window engine: its reader, its line buffer, and its taps, a pixel at a time."""

from collections.abc import Iterator

from gemmgen.design.buffers import READ_BURST, WINDOW_SUM_WORDS
from gemmgen.timing import stages
from gemmgen.timing.timeline.contention import Channel
from gemmgen.timing.timeline.drain import Drain
from gemmgen.timing.timeline.events import Log, Process
from gemmgen.timing.timeline.tiles import WindowCall
from gemmgen.timing.timeline.traffic import AddressBlock, bursts, read
from gemmgen.timing.window_engine import rows_held, rows_needed


def processes(call: WindowCall, pixels: Channel, weights: Channel, drain: Drain) -> list[Process]:
    """One cutter makes the filter's bursts, and then the image's."""
    rows_freed, start, filters = Log(), stages.WINDOW_FIRST_REQUEST, call.filter_blocks()
    asking = sum(1 + len([*bursts(block, READ_BURST)]) for block in filters)
    return [
        read(filters, start, weights, None),
        read(_rows(call, rows_freed), start + asking, pixels, None),
        _taps(call, pixels.words, weights.words, rows_freed, drain),
    ]


def _rows(call: WindowCall, rows_freed: Log) -> Iterator[AddressBlock]:
    """gg_window_reader asks for a row once the line buffer has room for all of it."""
    held = rows_held(call.spec, call.windows)
    for number, block in enumerate(call.image_blocks(), 1):
        yield block._replace(after=(rows_freed, number - held))


def _taps(call: WindowCall, arrived: Log, weights: Log, rows_freed: Log, drain: Drain) -> Process:
    """gg_window_rows and gg_window_taps. The drain's slots are the words of sums."""
    windows, rows, cycles, words = call.windows, call.image_rows, call.pixel_cycles, call.sum_words
    row_words, sums, taken = windows.x.size * call.pixel_words, drain.slots, drain.slots_taken
    yield weights, call.filter_words
    now = max(stages.WINDOW_FIRST_TAP, weights.at(call.filter_words) + stages.WINDOW_TAP) - 1
    for item in range(call.items):
        for row, pixels in enumerate(call.result_rows):
            needed = (item * rows + rows_needed(windows, row).stop) * row_words
            yield arrived, needed
            start = now = max(now, arrived.at(needed) + stages.WINDOW_TAP - 1)
            for _ in range(pixels):
                now += cycles
                sums.extend(sums.count + words, now, cycles / words)
                if (word := sums.count - WINDOW_SUM_WORDS) > 0:
                    yield taken, word
                    now = max(now, taken.at(word) + stages.CREDIT + cycles / words - 1)
            is_last = row == len(call.result_rows) - 1
            kept = rows if is_last else rows_needed(windows, row + 1).start
            if item * rows + kept > rows_freed.count:
                rows_freed.extend(item * rows + kept, now + stages.WINDOW_REQUEST - stages.SKID, 0)
            now = max(now, start + stages.WINDOW_ROW)
    yield arrived, call.items * rows * row_words
    drain.outlast(arrived.at(arrived.count))
