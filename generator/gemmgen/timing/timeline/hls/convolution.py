"""`read_convolution`, which asks for words a fixed number ahead of those that it takes."""

from gemmgen.design import hls_sizing
from gemmgen.timing import hls_stages
from gemmgen.timing.memory import LATENCY
from gemmgen.timing.timeline.contention import Channel
from gemmgen.timing.timeline.convolution import Span, Walk
from gemmgen.timing.timeline.events import Log, Process
from gemmgen.timing.transfers import largest_step


def processes(walk: Walk, channel: Channel, passed: Log, room: Log) -> list[Process]:
    """`room` says from when there is a place for each word."""
    spans = list(walk.spans(hls_sizing.adapters(walk.call.spec)["a"].read.burst, cuts_pages=False))
    start = hls_stages.FIRST_LISTED + largest_step(walk.windows)
    return [_ask(spans, start, channel, passed), _take(spans, start, channel, passed, room)]


def _ask(spans: list[Span], start: int, channel: Channel, passed: Log) -> Process:
    most = channel.most_in_flight
    word = count = 0
    accepted = 0.0
    for words, is_read in spans:
        word += words
        if is_read:
            count += 1
            accepted = max(accepted + 1, start + word + 1)
            if (taken := word + 1 - hls_sizing.WORDS_IN_FLIGHT) > 0:
                yield passed, taken
                accepted = max(accepted, passed.at(taken) + 1)
            if most and count > most:
                yield channel.bursts, count - most
                accepted = max(accepted, channel.bursts.at(count - most) + 1)
            channel.claim(accepted + LATENCY, words)


def _take(spans: list[Span], start: int, channel: Channel, passed: Log, room: Log) -> Process:
    read = 0
    now: float = start + min(hls_sizing.WORDS_IN_FLIGHT - 1, sum(words for words, _ in spans) + 1)
    for words, is_read in spans:
        now += words
        if is_read:
            read += words
            yield channel.words, read
            now = max(now, channel.words.at(read))
        passed.extend(passed.count + words, now)
        yield room, passed.count
        now = max(now, room.at(passed.count))
