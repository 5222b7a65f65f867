"""The bit-exact answer, in numpy. It shares no code with the C++ or the RTL."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from gemmgen_runtime import widths
from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.reference.arithmetic import Array, wrap
from gemmgen_runtime.reference.epilogue import Epilogue, finish
from gemmgen_runtime.reference.fused import ExactGroups, FusedGroups
from gemmgen_runtime.reference.in_order import InOrder
from gemmgen_runtime.reference.summation import Planes, Summation

#: Values worked on at a time, so that they stay in the processor's cache.
_BLOCK = 1 << 16
#: Columns of B that are prepared at a time.
_COLUMNS = 2048
_LIMB_BITS = 16
#: The most products of two limbs that add up exactly in float64.
_EXACT_TERMS = 1 << (53 - 2 * _LIMB_BITS)


def gemm(
    spec: Machine, a: Array | Blocks, b: Array | Blocks, epilogue: Epilogue | None = None
) -> Array:
    """C in `out_dtype`. See `product` for the operands."""
    return finish(spec, product(spec, a, b), epilogue or Epilogue())


def product(
    spec: Machine,
    a: Array | Blocks,
    b: Array | Blocks,
    progress: Callable[[str, int, int], None] | None = None,
    flush: bool = False,
) -> Array:
    """The accumulators after the last k.

    `a` is N×K and `b` is K×M, in the spec's types. Either may be a stack; a single matrix, or a
    stack of one, is shared by the whole batch. Blocks run along K, and their tensor scale is left
    to the epilogue's alpha. With `flush`, subnormals are lost where the HLS C++ loses them.
    """
    if spec.is_multiply_add and not spec.acc.is_float:
        assert not isinstance(a, Blocks) and not isinstance(b, Blocks)
        return _wrapping_matmul(spec, wrap(a, spec.a), wrap(b, spec.b))
    n, m = a.shape[-2], b.shape[-1]
    stack = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    sums = np.empty((stack[0] if stack else 1, n, m), spec.acc.dtype)
    a_planes, b_planes = _planes(spec, a, "a"), _planes(spec, b, "b")
    # numpy copies rows into its buffer to lengthen its loops, which pays only for short rows.
    buffer_size = np.setbufsize(256 if m >= 256 else np.getbufsize())
    try:
        with np.errstate(all="ignore"):
            _fill(sums, _summation(spec, flush), a_planes, b_planes, progress)
    finally:
        np.setbufsize(buffer_size)
    return sums.reshape(*stack, n, m)


def _summation(spec: Machine, flush: bool) -> Summation:
    if not widths.is_fused(spec):
        return InOrder(spec, flush)
    is_exact = spec.a.block or widths.sums_exactly(spec)
    return (ExactGroups if is_exact else FusedGroups)(spec, flush)


def _planes(spec: Machine, operand: Array | Blocks, name: str) -> Planes:
    if isinstance(operand, Blocks):
        if operand.transposed != (name == "b"):
            raise ValueError(f"the blocks of {name} must run along K")
        planes = {key: x.swapaxes(-1, -2) for key, x in operand.planes(spec.k_width).items()}
    else:
        planes = {"elements": operand if name == "b" else operand.swapaxes(-1, -2)}
    return {key: x if x.ndim == 3 else x[None] for key, x in planes.items()}


def _fill(
    sums: Array,
    summation: Summation,
    a: Planes,
    b: Planes,
    progress: Callable[[str, int, int], None] | None,
) -> None:
    """Computes the sums in blocks of batch items, rows and columns."""
    if sums.size == 0:
        return
    batch, n, m = sums.shape
    outputs = max(_BLOCK // summation.values_per_sum, 1)
    columns = min(m, outputs, _COLUMNS)
    rows = outputs // columns
    items = max(rows // n, 1)
    done = 0

    def batched(parts: tuple[Array, ...]) -> list[Array]:
        return [np.broadcast_to(x, (batch, *x.shape[1:])) for x in parts]

    a_parts = batched(summation.prepare(a, summation.spec.a))
    for column in range(0, m, columns):
        these = np.s_[..., column : column + columns]
        b_parts = batched(summation.prepare({k: x[these] for k, x in b.items()}, summation.spec.b))
        for item in range(0, batch, items):
            for row in range(0, n, rows):
                block = sums[item : item + items, row : row + rows][these]
                block[...] = summation.sums(
                    [x[item : item + items, ..., row : row + rows] for x in a_parts],
                    [x[item : item + items] for x in b_parts],
                )
                done += block.size
                if progress and sums.size > _BLOCK:
                    progress("numpy reference", done, sums.size)


def _wrapping_matmul(spec: Machine, a: Array, b: Array) -> Array:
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
    return wrap(total.astype(spec.acc.dtype), spec.acc)


def _limbs(values: Array) -> dict[int, Array]:
    """By their weight in bits. Only the top one has a sign."""
    *lower, top = range(0, 8 * values.itemsize, _LIMB_BITS)
    limbs = {shift: (values >> shift) & ((1 << _LIMB_BITS) - 1) for shift in lower}
    limbs[top] = values >> top
    return {shift: limb.astype(np.float64) for shift, limb in limbs.items()}
