"""A zero point on the weights, folded into the operands of a plain integer product.

The sum of a * (b - b_zero) lacks `b_zero` times the sum of A's row. That term differs from row to
row, so no bias can stand in for it, and it cannot be worked out before A is known.
"""

from __future__ import annotations

from typing import Any

import numpy as np


def fold_b_zero(
    a: np.ndarray[Any, Any], b: np.ndarray[Any, Any], b_zero: Any, b_range: tuple[int, int]
) -> tuple[np.ndarray[Any, Any], np.ndarray[Any, Any], np.ndarray[Any, Any]]:
    """New operands and an int64 offset for each column: a @ (b - b_zero) == A @ B + offset.

    `a` and `b` are matrices or stacks of integers of up to 32 bits. `b_zero` is one value or one
    for each column, within `b_range`, the least and the largest value of B's format.

    Where that format holds `b - b_zero`, B is just that. Otherwise B gains rows of `b_zero`, and A
    gains columns that bring all its rows to the same sum, which makes the missing term a constant.
    These hold no value outside A's own range. At worst they double K; rows that are alike need few.
    """
    zero = np.broadcast_to(np.asarray(b_zero, np.int64), b.shape[-1:])
    centred = b.astype(np.int64) - zero
    if not (a.size and b.size):
        return a, b, np.zeros_like(zero)
    if b_range[0] <= centred.min() and centred.max() <= b_range[1]:
        return a, centred.astype(b.dtype), np.zeros_like(zero)

    levelled, row_sum = level_rows(a, int(a.min()), int(a.max()))
    count = levelled.shape[-1] - a.shape[-1]
    rows = np.broadcast_to(zero, (*b.shape[:-2], count, len(zero)))
    return levelled, np.concatenate([b, rows.astype(b.dtype)], axis=-2), -zero * row_sum


def level_rows(a: np.ndarray[Any, Any], least: int, most: int) -> tuple[np.ndarray[Any, Any], int]:
    """A with further columns that bring every row to the same sum, and that sum.

    The new values lie between `least` and `most`, as A's own must.
    """
    span = max(most - least, 1)
    row_sums = a.sum(axis=-1, keepdims=True, dtype=np.int64)
    lacking = row_sums.max() - row_sums
    count = -(-int(lacking.max()) // span)
    columns = least + np.clip(lacking - span * np.arange(count), 0, span)
    levelled = np.concatenate([a, columns.astype(a.dtype)], axis=-1)
    return levelled, int(row_sums.max()) + count * least
