"""The blocks of memory that each port moves, and the reader that cuts them into bursts."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gemmgen.design.buffers import READ_BURST, READ_DEPTH
from gemmgen.timing import stages
from gemmgen.timing.memory import LATENCY
from gemmgen.timing.sizes import larger
from gemmgen.timing.timeline.contention import Channel
from gemmgen.timing.timeline.events import Log, Process


class AddressBlock(NamedTuple):
    """Rows of equal length in memory. Addresses and lengths are in bus words."""

    address: int
    rows: int
    words: int
    pitch: int
    #: The least cycles from the first request of the block before to that of this one.
    turn: int = 0
    #: An item of a log, before whose time it may not be asked for.
    after: tuple[Log, int] | None = None


def bursts(block: AddressBlock, longest: int) -> Iterator[int]:
    """The length of each burst. A row is cut at every multiple of `longest` words."""
    address, rows, words, pitch, _, _ = block
    for _ in range(rows):
        left, room = words, longest - address % longest
        while left > room:
            yield room
            left, room = left - room, longest
        yield left
        address += pitch


def read(
    blocks: Iterable[AddressBlock], first_request: int, channel: Channel, wanted: Log | None
) -> Process:
    """gg_reader. `wanted` says from when each word could leave its queue, if it were there.

    Without it there is no queue, and each word is used as it arrives.
    """
    arrived, ended, most = channel.words, channel.bursts, channel.most_in_flight
    asked = count = 0
    request = block_start = accepted = 0.0
    for block in blocks:
        request = larger(request, block_start + block.turn - 1) if asked else first_request - 1
        block_start = 0
        if block.after:
            yield block.after
            request = larger(request, block.after[0].at(block.after[1]) - 1)
        for words in bursts(block, READ_BURST):
            request += 1
            # A burst is asked for once the queue has room for one of the longest.
            if (word := asked + READ_BURST - READ_DEPTH) > 0:
                yield arrived, word
                taken = arrived.at(word)
                if wanted is not None:
                    yield wanted, word
                    taken = larger(taken + stages.READER, wanted.at(word))
                request = larger(request, taken + stages.CREDIT)
            count += 1
            accepted = larger(accepted + 1, request + stages.SKID)
            if most and count > most:
                yield ended, count - most
                accepted = larger(accepted, ended.at(count - most) + 1)
            channel.claim(accepted + LATENCY, words)
            asked += words
            block_start = block_start or request
        # gg_block_bursts idles between blocks, unless the last row's bursts hide that.
        request += words == block.words
