"""The processes of the HLS C++, each with II=1, at the grain of a burst or a step.

Streams have the depths of `hls_streams`, and a word takes `HOP` cycles through one.
"""

from gemmgen.timing.timeline.contention import Channel
from gemmgen.timing.timeline.events import Process
from gemmgen.timing.timeline.hls import window_engine
from gemmgen.timing.timeline.hls.drain import Drain
from gemmgen.timing.timeline.hls.operands import Feeder, sequence
from gemmgen.timing.timeline.tiles import TiledCall, WindowCall

__all__ = ["Drain", "compute"]


def compute(call: TiledCall, a_reads: Channel, b_reads: Channel, drain: Drain) -> list[Process]:
    if isinstance(call, WindowCall):
        return window_engine.processes(call, a_reads, b_reads, drain)
    a, b = Feeder(call, "a", a_reads), Feeder(call, "b", b_reads)
    operands = [*a.processes(), *b.processes()] if call.steps else []
    return [*operands, sequence(call, a, b, drain.rounds_done, drain.queue_left)]
