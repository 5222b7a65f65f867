"""The bit-exact answer, in numpy. It shares no code with the C++ or the RTL."""

import numpy as np

from gemmgen.base.progress import Progress
from gemmgen.design.spec import Spec
from gemmgen.sim.reference.arithmetic import (
    Array,
    Binary,
    add_with_infinity,
    from_bits,
    numpy_type,
    operator,
)
from gemmgen.sim.reference.epilogue import Epilogue, finish

#: Accumulators worked on at a time, so that they stay in the processor's cache for all of K.
_BLOCK = 1 << 16
_LIMB_BITS = 16
#: So many products of two limbs add up exactly in float64.
_EXACT_TERMS = 1 << (53 - 2 * _LIMB_BITS)


def gemm(spec: Spec, a: Array, b: Array, epilogue: Epilogue | None = None) -> Array:
    """C in `out_dtype`. See `product` for the operands."""
    return finish(spec, product(spec, a, b), epilogue or Epilogue())


def product(spec: Spec, a: Array, b: Array, progress: Progress | None = None) -> Array:
    """The accumulators after the last k.

    `a` is N×K and `b` is K×M, in the spec's types. Either may be a stack; a single matrix, or a
    stack of one, is shared by the whole batch.
    """
    if spec.is_multiply_add and not spec.acc.is_float:
        return _wrapping_matmul(spec, a, b)
    acc_type = numpy_type(spec.acc)
    (n, k), m = a.shape[-2:], b.shape[-1]
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    batch = stack[0] if stack else 1
    sums = np.full((batch, n, m), from_bits(spec.identity, spec.acc), acc_type)
    rows = max(_BLOCK // max(m, 1), 1)
    items = max(rows // max(n, 1), 1)
    map_op, reduce_op = _map_operator(spec), operator(spec.reduce_op, spec.acc)
    with np.errstate(all="ignore"):
        a = np.broadcast_to(_widen(a, spec), (batch, n, k))
        b = np.broadcast_to(_widen(b, spec), (batch, k, m))
        for item in range(0, batch, items):
            for row in range(0, n, rows):
                block = np.s_[item : item + items, row : row + rows]
                acc, a_block, b_block = sums[block], a[block], b[block[0]]
                for i in range(k):
                    acc = reduce_op(acc, map_op(a_block[:, :, i, None], b_block[:, None, i]))
                sums[block] = acc
                if progress and sums.size > _BLOCK:
                    done = item * n + min(row + rows, n) * len(acc)
                    progress("numpy reference", done, batch * n)
    return sums.reshape(*stack, n, m)


def _widen(values: Array, spec: Spec) -> Array:
    if spec.acc.is_float and values.itemsize < 4:
        values = values.astype(np.float32)  # ml_dtypes has no cast between some narrow pairs
    return np.ascontiguousarray(values.astype(numpy_type(spec.acc), copy=False))


def _map_operator(spec: Spec) -> Binary:
    if spec.map_op == "add" and spec.reduce_op in ("min", "max") and not spec.acc.is_float:
        return add_with_infinity(from_bits(spec.identity, spec.acc), spec.acc)
    return operator(spec.map_op, spec.acc)


def _wrapping_matmul(spec: Spec, a: Array, b: Array) -> Array:
    """Integer sums do not depend on order, so BLAS can do them: exactly, on 16-bit limbs."""
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    total = np.zeros((*stack, a.shape[-2], b.shape[-1]), np.int64)
    for start in range(0, a.shape[-1], _EXACT_TERMS):
        terms = slice(start, start + _EXACT_TERMS)
        b_limbs = _limbs(b[..., terms, :])
        for a_shift, a_limb in _limbs(a[..., terms]).items():
            for b_shift, b_limb in b_limbs.items():
                if a_shift + b_shift < spec.acc.bits:
                    total += (a_limb @ b_limb).astype(np.int64) << (a_shift + b_shift)
    return total.astype(numpy_type(spec.acc))


def _limbs(values: Array) -> dict[int, Array]:
    """By their weight in bits. Only the top one has a sign."""
    *lower, top = range(0, 8 * values.itemsize, _LIMB_BITS)
    limbs = {shift: (values >> shift) & ((1 << _LIMB_BITS) - 1) for shift in lower}
    limbs[top] = values >> top
    return {shift: limb.astype(np.float64) for shift, limb in limbs.items()}
