"""What the ways of summing over k have in common."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Dict

import numpy as np

from gemmgen_runtime.formats import Format
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.reference.arithmetic import Array, from_bits, operator, to_bits
from gemmgen_runtime.reference.subnormals import core_operator

#: An operand as batch × K × lines, where a line is a row of A or a column of B. Beside "elements",
#: a block format has "scales" and perhaps "zeros", as batch × groups × lines.
Planes = Dict[str, Array]


class Summation(ABC):
    """One way from the operands to the accumulators after the last k."""

    #: Values that it holds at a time for each sum.
    values_per_sum = 1

    def __init__(self, spec: Machine, flush: bool = False) -> None:
        """With `flush`, it adds and multiplies floats as AMD's cores do."""
        self.spec, self.flush = spec, flush
        self.operator = core_operator if flush else operator
        self.reduce = self.operator(spec.reduce_op, spec.acc)

    @abstractmethod
    def prepare(self, planes: Planes, fmt: Format) -> tuple[Array, ...]:
        """The work on one operand alone. Each array has the batch first and the lines last."""

    @abstractmethod
    def sums(self, a: Sequence[Array], b: Sequence[Array]) -> Array:
        """Batch × rows × columns, from slices of what `prepare` gave."""

    def identities(self, a: Array, b: Array) -> Array:
        shape = (len(a), a.shape[-1], b.shape[-1])
        return np.full(shape, from_bits(self.spec.identity, self.spec.acc))


def widened(values: Array, fmt: Format, dtype: type | np.dtype[np.generic]) -> Array:
    """Values or bit patterns of `fmt`, as a contiguous array of a type that holds them."""
    if fmt.is_float and fmt.bits <= 8:  # a table is faster than ml_dtypes, and serves every pair
        table = np.arange(1 << fmt.bits, dtype=np.uint8).view(fmt.dtype).astype(np.float32)
        return np.asarray(table.astype(dtype).take(to_bits(values)))
    if fmt.is_float and fmt.bits < 32:
        values = values.astype(np.float32)
    return np.ascontiguousarray(values, dtype)
