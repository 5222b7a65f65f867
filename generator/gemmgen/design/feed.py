"""The feed rule: `tile_m * a_width >= pes * lanes`, in the three forms that are needed.

In a round, each PE takes one element of A and works through one row of the tile, a word a cycle.
The next round's elements must pass down the chain in that time. The functions take numbers or, for
many designs at once, numpy arrays.
"""

from typing import Any


def round_feed_cycles(pes: Any, a_width: Any) -> Any:
    """Cycles to give every PE its next element of A, and so the fewest words a row may have."""
    return -(-pes // a_width)


def is_fed(pes: Any, a_width: Any, row_words: Any) -> Any:
    """Whether A keeps up with a tile whose rows have `row_words` words."""
    return round_feed_cycles(pes, a_width) <= row_words


def least_a_width(pes: Any, row_words: Any) -> Any:
    """The narrowest A path that keeps up, before it is rounded to a width that can be built."""
    return -(-pes // row_words)
