"""The option `b_zero`. The kernel has no such argument, so it goes into A, B and the bias."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gemmgen.base.errors import InputError
from gemmgen.commands.simulate.fitting import fit_values, load_values
from gemmgen.commands.simulate.request import Matrices
from gemmgen.design.spec import Spec
from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.reference.arithmetic import Array
from gemmgen_runtime.zero_points import fold_b_zero


def fold(
    spec: Spec, matrices: Matrices | None, b_zero: Any, notes: list[str]
) -> tuple[Matrices, Array | None]:
    """The operands that the kernel gets, and what each column's sum then lacks, if anything."""
    if matrices is None:
        raise InputError("b_zero belongs to your own weights; give a and b too")
    if isinstance(matrices.a, Blocks) or isinstance(matrices.b, Blocks) or not _has_zeros(spec):
        raise InputError(
            "b_zero is for sums of products of integers of up to 32 bits, but the design has "
            f"{spec.map_op}/{spec.reduce_op} of {spec.dtype} and {spec.b_dtype}"
        )
    _, k, m = matrices.size
    zero = fit_values("b_zero", load_values("b_zero", b_zero, spec.b), spec.b, notes)
    if zero.size not in (1, m) or zero.squeeze().ndim > 1:
        raise InputError(
            f"b_zero has shape {zero.shape}, but it needs one value, "
            f"or one for each of the {m} columns of B"
        )
    a, b = fit_values("a", matrices.a, spec.a, notes), fit_values("b", matrices.b, spec.b, notes)
    a, b, offset = fold_b_zero(a, b, zero.ravel(), (spec.b.min, spec.b.max))
    if a.shape[-1] > k:
        notes.append(f"{spec.b_dtype} cannot hold b - b_zero, so K grew from {k} to {a.shape[-1]}")
    if offset.any() and "bias" not in spec.epilogue:
        raise InputError(
            f"{spec.b_dtype} cannot hold b - b_zero, so b_zero needs the bias step; "
            f"set epilogue: [{', '.join((*spec.epilogue, 'bias'))}], or a wider b_dtype"
        )
    if offset.any() and not spec.acc.is_signed:
        raise InputError(
            f"b_zero makes sums negative, but acc_dtype is {spec.acc_dtype}; "
            f"set it to int{spec.acc.bits}"
        )
    return replace(matrices, a=a, b=b), offset if offset.any() else None


def with_offset(spec: Spec, options: Mapping[str, Any], offset: Array) -> dict[str, Any]:
    """`options` with the offset in the bias. It wraps as the sum does, so their total is right."""
    term = offset.astype(spec.acc.dtype) * options.get("alpha", 1)
    return {**options, "bias": options.get("bias", 0) + term}


def _has_zeros(spec: Spec) -> bool:
    integers = all(fmt.kind in ("int", "uint") and fmt.bits <= 32 for fmt in (spec.a, spec.b))
    return integers and spec.is_multiply_add
