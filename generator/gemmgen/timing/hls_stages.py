"""The latencies of the HLS C++ in cycles, given II=1.

The depth of the pipelines that Vitis builds is not known, so it is not counted.
"""

from gemmgen.design import hls_sizing
from gemmgen.design.spec import Spec

#: A word's way through a stream.
HOP = 2
#: From the start, through `decode_call`, a planner and `cut_bursts`, to a reader.
FIRST_REQUEST = 4 * HOP
#: From the start, through `decode_call` and `plan_convolution`, to the reader.
FIRST_LISTED = 3 * HOP
#: From the start, through `decode_call`, `walk_windows` and `pace_taps`, to `hold_lines`.
FIRST_TAP = 4 * HOP
#: From a word at A's reader, through `hold_lines` and `reduce_windows`, to the epilogue.
WINDOW_SUMS = 3 * HOP


def chain(spec: Spec) -> int:
    """From a sum in the first PE, through its queue and the drain chain, to the epilogue."""
    return HOP * (hls_sizing.segments(spec).count + 1) + hls_sizing.skew_words(spec)
