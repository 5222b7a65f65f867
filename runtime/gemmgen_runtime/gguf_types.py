"""The types of GGUF tensor that a design with `b_dtype: gguf` takes. This imports no numpy."""

from __future__ import annotations

from typing import NamedTuple


class GgufType(NamedTuple):
    """A weight is a small integer times a scale, plus an offset in some types."""

    #: ggml's number for it.
    code: int
    #: The weights and the bytes of one block in a file.
    weights: int
    size: int
    #: Whether an integer has more than four bits, and so takes two places along K.
    is_wide: bool
    #: The weights whose offsets, one for each 32, are multiples of one float16. 0 for no offsets.
    offset_span: int = 0

    def terms(self, k: int) -> int:
        """The K at which the kernel multiplies rows of `k` weights."""
        offsets = 64 * k // self.offset_span if self.offset_span else 0
        return k * (1 + self.is_wide) + offsets


GGUF_TYPES = {
    "q4_0": GgufType(2, 32, 18, False),
    "q4_1": GgufType(3, 32, 20, False, 32),
    "q5_0": GgufType(6, 32, 22, True),
    "q5_1": GgufType(7, 32, 24, True, 32),
    "q8_0": GgufType(8, 32, 34, True),
    "q4_k": GgufType(12, 256, 144, False, 256),
    "q5_k": GgufType(13, 256, 176, True, 256),
    "q6_k": GgufType(14, 256, 210, True),
}
