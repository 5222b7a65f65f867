"""The sum one k at a time, under any operators."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from gemmgen_runtime.formats import Format
from gemmgen_runtime.reference.arithmetic import (
    Array,
    Binary,
    add_with_infinity,
    from_bits,
)
from gemmgen_runtime.reference.summation import Planes, Summation, widened


class InOrder(Summation):
    def prepare(self, planes: Planes, fmt: Format) -> tuple[Array, ...]:
        return (widened(planes["elements"], fmt, self.spec.acc.dtype),)

    def sums(self, a: Sequence[Array], b: Sequence[Array]) -> Array:
        spec, [x], [y] = self.spec, a, b
        is_plain = spec.is_multiply_add and not self.flush
        if is_plain and y.shape[-1] > 1 and _einsum_rounds_in_order(spec.acc):
            return _einsum(x, y)
        return _step_by_step(self.identities(x, y), x, y, self._map_operator(), self.reduce)

    def _map_operator(self) -> Binary:
        spec = self.spec
        if spec.map_op == "add" and spec.reduce_op in ("min", "max") and not spec.acc.is_float:
            return add_with_infinity(from_bits(spec.identity, spec.acc), spec.acc)
        return self.operator(spec.map_op, spec.acc)


def _step_by_step(acc: Array, a: Array, b: Array, map_op: Binary, reduce_op: Binary) -> Array:
    for k in range(a.shape[1]):
        acc = reduce_op(acc, map_op(a[:, k, :, None], b[:, k, None]))
    return acc


def _einsum(a: Array, b: Array) -> Array:
    """With two or more adjacent columns, the inner loop runs along them and k goes in order."""
    return np.asarray(np.einsum("ikn,ikm->inm", a, b))


@lru_cache(maxsize=None)
def _einsum_rounds_in_order(fmt: Format) -> bool:
    """Whether einsum, which is several times faster, rounds each product and then each sum.

    It does not where numpy was built to use a fused multiply-add, as on ARM.
    """
    if fmt.bits < 32:
        return False
    rng = np.random.default_rng(0)
    a, b = (rng.standard_normal((1, 24, lines)).astype(fmt.dtype) for lines in (3, 79))
    expected = _step_by_step(np.zeros((1, 3, 79), a.dtype), a, b, np.multiply, np.add)
    return np.array_equal(_einsum(a, b), expected)
