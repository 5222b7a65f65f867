"""A convolution's A: the order of its words, and the RTL's reader of them."""

from collections.abc import Iterator

from gemmgen.design.buffers import READ_BURST, READ_DEPTH
from gemmgen.timing import stages
from gemmgen.timing.memory import LATENCY
from gemmgen.timing.timeline.contention import Channel
from gemmgen.timing.timeline.events import Log, Process
from gemmgen.timing.timeline.tiles import TiledCall
from gemmgen.timing.transfers import largest_step, pixel_words, run_words
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.windows import Windows

#: Some words in the order of use, and whether they are a burst. If not, they are padding.
Span = tuple[int, bool]

_PAGE_BYTES = 4096


class Walk:
    """For each tile and each block along K, the block's words from each of the tile's windows."""

    def __init__(self, call: TiledCall, windows: Windows) -> None:
        spec = call.spec
        self.call, self.windows, self._pitch = call, windows, pixel_words(spec, call.whole)[1]
        tap = ceil_div(windows.channels, spec.per_word(spec.a))
        run = run_words(windows, tap, self._pitch, spec.a_burst)
        #: Of each block: its row and its first word, from the window's corner, and its words.
        self.blocks: list[tuple[int, int, int]] = []
        word, end = 0, ceil_div(call.k, spec.per_word(spec.a))
        while word < end:
            down, across = divmod(word // tap, windows.x.taps)
            first = across * windows.x.dilation * self._pitch + word % tap
            words = min(spec.a_burst, run - word % run, end - word)
            self.blocks.append((down * windows.y.dilation, first, words))
            word += words

    def spans(self, longest: int, cuts_pages: bool) -> Iterator[Span]:
        y, x, pitch = self.windows.y, self.windows.x, self._pitch
        step, width = x.stride * pitch, x.size * pitch
        page = _PAGE_BYTES // self.call.spec.bus_bytes if cuts_pages else 1 << 62
        for tile in self.call.tiles:
            # The tile's windows in each row of the result: the first's corner, and their number.
            rows, at = [], tile.top
            while at < tile.top + tile.rows:
                count = min(x.out - at % x.out, tile.top + tile.rows - at)
                rows.append((y.start(at // x.out), x.start(at % x.out) * pitch, count))
                at += count
            for down, first, words in self.blocks:
                for top, left, count in rows:
                    origin = (tile.item * y.size + top + down) * width
                    end = width if 0 <= top + down < y.size else 0
                    # The parts of neighbouring windows may adjoin.
                    runs, length = (1, count * words) if words == step else (count, words)
                    for start in range(left + first, left + first + runs * step, step):
                        at, stop = start, start + length
                        while at < stop:
                            is_read = 0 <= at < end
                            edge = min(end, at + page - (origin + at) % page) if is_read else stop
                            size = min(stop, at + longest, edge, 0 if at < 0 < end else stop) - at
                            yield size, is_read
                            at += size


class ConvolutionReader:
    """gg_conv_reader. It lists a word a cycle, and asks for each burst once that has ended."""

    def __init__(self, walk: Walk, channel: Channel) -> None:
        self._channel, self._spans = channel, list(walk.spans(READ_BURST, cuts_pages=True))
        self._start = stages.FIRST_LISTED + largest_step(walk.windows)
        #: When each word is listed, and when it arrives or, being padding, would have to.
        self._listed, self.arrived = Log(), Log()

    def processes(self, wanted: Log) -> list[Process]:
        return [self._ask(wanted), self._answer()]

    def _ask(self, wanted: Log) -> Process:
        channel, most, arrived = self._channel, self._channel.most_in_flight, self.arrived
        #: The number of each word that is read, among all the words.
        numbers = Log()
        count = 0
        listed: float = self._start - 1
        request = earlier_request = accepted = 0.0
        for words, is_read in self._spans:
            word = self._listed.count + words
            # The queue of marks must have room, and so must the merger's two registers.
            listed = max(listed, earlier_request) + words
            if (old := word - READ_DEPTH) > 0:
                yield arrived, old
                yield wanted, old
                listed = max(listed, arrived.at(old) + stages.READER + 1, wanted.at(old) + 1)
            self._listed.extend(word, listed)
            if not is_read:
                continue
            earlier_request, request = request, max(request, listed + stages.SKID) + 1
            if (old := numbers.count + READ_BURST - READ_DEPTH) > 0:
                old = numbers.at(old)
                yield arrived, old
                yield wanted, old
                taken = max(arrived.at(old) + stages.READER, wanted.at(old))
                request = max(request, taken + stages.CREDIT)
            count += 1
            accepted = max(accepted + 1, request + stages.SKID)
            if most and count > most:
                yield channel.bursts, count - most
                accepted = max(accepted, channel.bursts.at(count - most) + 1)
            channel.claim(accepted + LATENCY, words)
            numbers.extend(numbers.count + words, word)

    def _answer(self) -> Process:
        read, word, now = 0, 0, 0.0
        for words, is_read in self._spans:
            word += words
            if is_read:
                read += words
                yield self._channel.words, read
                there = self._channel.words.at(read)
            else:
                yield self._listed, word
                there = self._listed.at(word) + stages.FIFO - stages.READER
            now = max(now + words, there)
            self.arrived.extend(word, now)
