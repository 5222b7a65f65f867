"""The option `b_zero`. The kernel has no such argument, so it goes into A, B and the bias."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from gemmgen_runtime.driver.arrays import DeviceArray
from gemmgen_runtime.driver.values import Element, as_numbers, fit
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.zero_points import fold_b_zero


def checked_b_zero(
    design: Machine, element: Element, a: Any, b: Any, b_zero: Any
) -> np.ndarray | None:
    """One value, or one for each column, in B's type. None if all are 0."""
    zero = _by_column(design, b_zero, b.shape[-1])
    if zero is None:
        return None
    if isinstance(a, DeviceArray) or isinstance(b, DeviceArray):
        raise ValueError(
            "b_zero changes both operands, so they must be on the host; to keep the weights on "
            "the device, upload b - b_zero to a design whose b_dtype holds that"
        )
    return np.ravel(fit("b_zero", zero, element))


def centred_filter(design: Machine, weights: np.ndarray, b_zero: Any) -> np.ndarray:
    """`weights - b_zero`. Only that must fit B's type, so int8 takes uint8 weights around 128."""
    zero = _by_column(design, b_zero, weights.shape[-1])
    if zero is None:
        return weights
    centred: np.ndarray = weights.astype(np.float64) - zero.ravel()
    if centred.min() < design.b.min or centred.max() > design.b.max:
        raise ValueError(
            f"filter - b_zero runs from {centred.min():g} to {centred.max():g}, which "
            f"{design.b_dtype} cannot hold; choose a b_dtype that does, or quantise the weights "
            "symmetrically"
        )
    return centred


def _by_column(design: Machine, b_zero: Any, columns: int) -> np.ndarray | None:
    zero = as_numbers("b_zero", b_zero)
    if not zero.any():
        return None
    if not design.sums_integers or design.is_fixed_point or max(design.a.bits, design.b.bits) > 32:
        raise ValueError(
            "b_zero is for sums of products of integers of up to 32 bits, but the design has "
            f"{design.map_op}/{design.reduce_op} of {design.dtype} and {design.b_dtype}"
        )
    if zero.size not in (1, columns) or zero.squeeze().ndim > 1:
        raise ValueError(
            f"b_zero has shape {zero.shape}, but it needs one value, "
            f"or one for each of the {columns} columns of B"
        )
    return zero


def without_b_zero(
    design: Machine,
    a: np.ndarray,
    b: np.ndarray,
    b_zero: np.ndarray,
    options: Mapping[str, Any],
    notes: list[str] | None,
) -> tuple[np.ndarray, np.ndarray, Mapping[str, Any]]:
    """Operands and options that give what the given ones would with `b - b_zero`."""
    k, cause = a.shape[-1], f"{design.b_dtype} cannot hold b - b_zero"
    a, b, offset = fold_b_zero(a, b, b_zero, (design.b.min, design.b.max))
    if notes is not None and a.shape[-1] > k:
        notes.append(f"{cause}, so K grew from {k} to {a.shape[-1]}")
    if not offset.any():
        return a, b, options
    if "bias" not in design.epilogue:
        raise ValueError(
            f"{cause}, so b_zero needs the bias step; "
            f"set epilogue: [{', '.join((*design.epilogue, 'bias'))}], or a wider b_dtype"
        )
    acc = design.acc
    if not acc.is_signed:
        raise ValueError(
            f"b_zero makes sums negative, but acc_dtype is {acc.name}; set it to int{acc.bits}"
        )
    # The bias wraps as the sum does, so their total is right.
    term = offset[None, None] * options.get("alpha", 1)
    bias = term + np.asarray(options.get("bias", 0), np.int64)
    spare = 64 - acc.bits
    return a, b, {**options, "bias": (bias << spare >> spare).astype(acc.dtype)}
