"""How far a float result is from the exact product, and whether it could hide a fault."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gemmgen.base.units import plural
from gemmgen.design.spec import Spec
from gemmgen.sim.cases.case import SolvedProblem
from gemmgen.timing.prediction import describe_problem
from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.reference.arithmetic import Array, same
from gemmgen_runtime.reference.epilogue import Epilogue

#: A C gets a note if it has at least this many elements, and this share of them is one value.
_FEW_ELEMENTS = 16
_NEARLY_CONSTANT = 0.9


def largest_error(
    spec: Spec, operands: Iterable[Sequence[Any]], epilogue: Epilogue, c: Array, notes: list[str]
) -> float | None:
    """Of the stack `c`, against the same steps on `a @ b` with nothing rounded on the way.

    `operands` has the A and the B of each run of C's columns, and there is usually one.
    None unless the design multiplies and adds floats, and None if an element overflowed.
    """
    if not (spec.is_multiply_add and spec.acc.is_float):
        return None
    with np.errstate(all="ignore"):
        exact = np.concatenate([_exact_product(spec, *pair) for pair in operands], -1)
        exact = exact.reshape(-1 if exact.size else len(c), *c.shape[1:])

        def wide(values: Array) -> Array:
            return values.astype(np.float64).astype(exact.dtype, copy=False)

        if epilogue.alpha is not None:
            exact = exact * wide(epilogue.alpha)
        if epilogue.beta is not None and epilogue.c is not None:
            exact = exact + wide(epilogue.beta) * wide(epilogue.c)
        if epilogue.bias is not None:
            exact = exact + wide(epilogue.bias)[..., None, :]
        errors = abs(wide(c) - (np.maximum(exact, 0) if epilogue.relu else exact))
    largest = float(errors.max(initial=0, where=np.isfinite(errors)))
    if lost := int(np.count_nonzero(np.isfinite(exact) & ~np.isfinite(errors))):
        note = f"{plural(lost, 'element')} of C overflowed to infinity or NaN"
        rest = f"; the rest are within {largest:.2g} of the exact product"
        notes.append(note + rest if lost < c.size else note)
        return None
    return largest


def _exact_product(spec: Spec, a: Any, b: Any) -> Array:
    x, y = (v.dequantize() if isinstance(v, Blocks) else v.astype(np.float64) for v in (a, b))
    x, y = x[None] if x.ndim == 1 else x, y[:, None] if y.ndim == 1 else y
    return _beyond_float64(x, y) if spec.acc.bits == 64 else np.asarray(x @ y)


def _beyond_float64(x: Array, y: Array) -> Array:
    """`x @ y` as long doubles. The operands' top bits multiply and add up exactly in float64."""
    bits = (53 - x.shape[-1].bit_length()) // 2

    def top(values: Array, axis: int) -> Array:
        unit = np.frexp(abs(values).max(axis, initial=0, keepdims=True))[1] - bits
        return np.asarray(np.ldexp(np.trunc(np.ldexp(values, -unit)), unit))

    x_top, y_top = top(x, -1), top(y, -2)
    return np.asarray(
        (x_top @ y_top).astype(np.longdouble) + (x_top @ (y - y_top) + (x - x_top) @ y)
    )


def note_subnormals(solved: SolvedProblem, output: str, notes: list[str]) -> None:
    """Says so if the C++ and the RTL rightly give different results. The user gets `output`'s."""
    if solved.flushed is solved.expected or (solved.spec.target == output == "rtl"):
        return
    if count := int(np.count_nonzero(~same(solved.flushed, solved.expected, solved.spec.out))):
        given = "the HLS C++'s" if output == "hls" else "the RTL's"
        notes.append(
            f"the HLS C++ and the RTL differ in {plural(count, 'element')} of C, because AMD's "
            f"float cores flush subnormals to zero and the RTL keeps them; the result is {given}. "
            "Scale the values up to make the two agree"
        )


def note_sameness(solved: SolvedProblem, notes: list[str]) -> None:
    """Says so if C is so uniform that a wrong kernel might give it too."""
    c, problem = solved.expected, solved.problem
    if c.size < _FEW_ELEMENTS or not problem.k:
        return
    sample = c.flat[:: c.size // 4096 | 1]
    typical = np.sort(sample.astype(np.float64))[len(sample) // 2]
    equal = np.isnan(sample) if np.isnan(typical) else sample.astype(np.float64) == typical
    if equal.mean() >= _NEARLY_CONSTANT:
        notes.append(
            f"C of {problem.name or describe_problem(problem)} is nearly constant: "
            f"{equal.mean():.0%} of its elements are {sample[equal][0]}, so this run could miss a "
            "fault"
        )
