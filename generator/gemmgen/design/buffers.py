"""Burst lengths and queue depths of the RTL, which its cycle and resource models share."""

from gemmgen_runtime.intmath import next_pow2

#: Longest bursts, in words. Runs are cut at multiples of these, which even on the widest bus are
#: at most 4 KiB apart.
READ_BURST = 32
WRITE_BURST = 16

#: Words that a reader asks for ahead of use: well over the memory's latency plus one burst.
READ_DEPTH = 256

#: Words between the epilogue and the bus: a burst being filled, one being sent, and the
#: epilogue's own pipeline.
WRITE_DEPTH = 64

#: Words of sums between the window engine's lanes and the epilogue.
WINDOW_DEPTH = 32

#: Steps whose rows of B are buffered at the head of the chain.
ROW_SLOTS = 4

#: Words of sums between the window engine's taps and the epilogue.
WINDOW_SUM_WORDS = 32


def drain_depth(pes: int) -> int:
    """Drain words in flight. It covers a slot's trip down the chain, so the drain never pauses."""
    return next_pow2(pes + 10)
