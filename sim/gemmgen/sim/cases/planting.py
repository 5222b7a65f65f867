"""Makes every term of a random problem matter, where plain random values would hide most.

Under `min`, one term decides each element of C, and a narrow output saturates or rounds the rest
away. So most rows of A and columns of B are rewritten. Their *weak* values leave a sum as it is,
and each k gets *strong* values in a few of them, where it then decides C. The other rows and
columns keep their random values, which exercise the arithmetic. A small C has room for only some of
a long K; the last and the first k come first.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from gemmgen.design.spec import Spec
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.reference.arithmetic import Array, convert

#: Draws values of a shape.
Draw = Callable[[tuple[int, ...]], Array]

#: The most terms that are planted in one sum. Few enough that each moves an 8-bit result.
_MOST_TERMS = 32
#: Bits of a result that are left free for alpha, the old C and the bias.
_EPILOGUE_BITS = 2


@dataclass(frozen=True)
class _Recipe:
    weak_a: Draw
    weak_b: Draw
    strong: Draw
    #: Whether a term counts only where both its operands are strong. Otherwise one is enough.
    needs_both: bool
    #: Strong terms that one sum can show.
    terms: int = 1
    #: Whether B has strong values at all.
    uses_b: bool = True


def has_floor(spec: Spec) -> bool:
    """Whether negative results may all become the same."""
    return "relu" in spec.epilogue or (spec.acc.is_signed and not spec.out.is_signed)


def room_in_c(spec: Spec) -> int:
    """The bits, with its sign, of the largest integer sum that C holds."""
    if not spec.quantizer:
        return spec.out.width
    return max(spec.out.width + spec.quantizer.dropped - spec.quantizer.added, 1)


def hides_terms(spec: Spec) -> bool:
    """Whether values from the whole range would leave some terms without effect on C."""
    if spec.acc.is_float:
        precise = min(spec.acc.man_bits, spec.out.man_bits) > 16
        return spec.reduce_op != "add" or not precise or has_floor(spec)
    converts = spec.quantizer or not spec.out.holds(spec.acc) or "requantize" in spec.epilogue
    return spec.reduce_op not in ("add", "xor", "multiply") or bool(converts) or has_floor(spec)


def plant(spec: Spec, a: Array, b: Array, rng: Generator) -> None:
    """Rewrites most lines of `a` and `b`. Both have K along their last axis."""
    k = a.shape[-1]
    if not (a.size and b.size):
        return
    recipe = _recipe(spec, rng)
    terms = np.concatenate([[k - 1, 0][:k], 1 + rng.permutation(max(k - 2, 0))])
    sides = a.shape[-2], b.shape[-2]
    roomy = ceil_div(sides[0], 2) * ceil_div(sides[1], 2) * recipe.terms >= k
    rows, columns = (_chosen(side, side // (2 if roomy else 4), rng) for side in sides)
    deal = _deal_to_pairs if recipe.needs_both else _deal_to_lines
    masks = deal(recipe, terms, len(rows), len(columns))
    for values, fmt, lines, weak, is_strong in (
        (a, spec.a, rows, recipe.weak_a, masks[0]),
        (b, spec.b, columns, recipe.weak_b, masks[1]),
    ):
        shape = (*values.shape[:-2], len(lines), k)
        planted = np.where(is_strong, recipe.strong(shape), weak(shape))
        values[..., lines, :] = convert(planted, fmt)


def _chosen(count: int, left: int, rng: Generator) -> NDArray[np.intp]:
    """All but `left` of `count` lines. The first is always among them."""
    return np.concatenate([[0], 1 + rng.permutation(count - 1)[left:]])


def _deal_to_pairs(
    recipe: _Recipe, terms: NDArray[Any], rows: int, columns: int
) -> tuple[Array, Array]:
    """Gives each term a class of rows and a class of columns. It is strong where they meet."""
    pairs = ceil_div(len(terms), recipe.terms)
    row_classes = min(rows, max(math.isqrt(pairs), ceil_div(pairs, columns)))
    column_classes = min(columns, ceil_div(pairs, row_classes))
    dealt = terms[: row_classes * column_classes * recipe.terms]
    turn = np.arange(len(dealt))
    in_a, in_b = np.zeros((rows, len(terms)), bool), np.zeros((columns, len(terms)), bool)
    in_a[:, dealt] = np.equal.outer(np.arange(rows) % row_classes, turn % row_classes)
    in_b[:, dealt] = np.equal.outer(
        np.arange(columns) % column_classes, turn // row_classes % column_classes
    )
    return in_a, in_b


def _deal_to_lines(
    recipe: _Recipe, terms: NDArray[Any], rows: int, columns: int
) -> tuple[Array, Array]:
    """Gives each term a row or a column. The first column and the last row stay weak, so that
    each strong line meets one that does not compete with it."""
    in_a, in_b = np.zeros((rows, len(terms)), bool), np.zeros((columns, len(terms)), bool)
    lines = [*in_a[: max(rows - 1, 1)], *(in_b[1:] if recipe.uses_b else ())]
    for number, line in enumerate(lines):
        line[terms[number % len(terms) :: len(lines)][: recipe.terms]] = True
    return in_a, in_b


def _recipe(spec: Spec, rng: Generator) -> _Recipe:
    def between(low: float, high: float) -> Draw:
        if spec.acc.is_float:
            return lambda shape: rng.uniform(low, high, shape)
        return lambda shape: rng.integers(int(low), int(high), shape, endpoint=True)

    def always(value: float) -> Draw:
        return between(value, value)

    map_op, reduce_op, floats = spec.map_op, spec.reduce_op, spec.acc.is_float
    zero, one = always(0), always(1)
    zero_absorbs = map_op in ("multiply", "min", "and")
    if reduce_op == "add" and floats:
        terms = min(1 << max(min(spec.acc.man_bits, spec.out.man_bits) - 4, 0), _MOST_TERMS)
        return _Recipe(zero, zero, between(1, 2), zero_absorbs, terms)
    if reduce_op == "multiply":
        strong = between(1.5, 2) if floats else between(3 if map_op == "and" else 2, 3)
        return _Recipe(one, zero if map_op == "add" else one, strong, map_op in ("min", "and"))

    terms = min(1 << max(_result_bits(spec) // 2 - 1, 0), _MOST_TERMS) if reduce_op == "add" else 1
    top = 4 if floats else _largest_operand(spec, terms)
    if reduce_op in ("add", "or", "xor"):
        values = between(1, top)
        odd: Draw = lambda shape: values(shape) | 1  # noqa: E731
        return _Recipe(zero, zero, odd if map_op == "and" else values, zero_absorbs, terms)
    if reduce_op == "and":
        bit = between(0, top.bit_length() - 1)
        neutral = {"multiply": one, "add": zero}.get(map_op)
        return _Recipe(
            always(top),
            neutral or always(top),
            lambda shape: top - (1 << bit(shape)),
            needs_both=map_op == "max",
            uses_b=neutral is None,
        )

    # A strong pair beats any pair with a weak value, by the sum and by the product.
    gap = top / 4 if floats else (top - 1) // 3
    least = gap * gap / (top - gap) + (0.25 if floats else 1) if map_op == "multiply" else 0
    low, high = between(min(least, gap), gap), between(top - gap, top)
    weak, strong = (low, high) if reduce_op == "max" else (high, low)
    alone = map_op == reduce_op or (map_op, reduce_op) == ("and", "min")
    return _Recipe(weak, weak, strong, needs_both=not alone)


def _result_bits(spec: Spec) -> int:
    """Bits of magnitude that a sum of integers may have and still reach C."""
    if spec.acc.is_float:
        return 0
    rescaled = spec.out.is_float or "requantize" in spec.epilogue
    bits = spec.acc.max.bit_length()
    bits = bits if rescaled else min(bits, room_in_c(spec) - spec.out.is_signed)
    grows = spec.reduce_op == "add" and set(spec.epilogue) & {"scale", "accumulate", "bias"}
    return min(bits - (_EPILOGUE_BITS if grows else 0), 60)


def _largest_operand(spec: Spec, terms: int) -> int:
    """The largest value of all ones for which a sum of `terms` terms fits the result."""
    bits = _result_bits(spec) - (terms - 1).bit_length()
    bits = {"multiply": bits // 2, "add": bits - 1}.get(spec.map_op, bits)
    return max(min((1 << max(bits, 1)) - 1, spec.a.max, spec.b.max), 1)
