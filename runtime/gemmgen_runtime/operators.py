"""The table of operators, the identity that starts each reduction, and the range of a term."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from gemmgen_runtime.formats import Format


def _one(fmt: Format) -> int:
    return ((1 << (fmt.exp_bits - 1)) - 1) << fmt.man_bits if fmt.is_float else 1


def _largest(fmt: Format) -> int:
    return ((1 << fmt.exp_bits) - 1) << fmt.man_bits if fmt.is_float else fmt.max


def _smallest(fmt: Format) -> int:
    sign = fmt.is_signed << (fmt.bits - 1)
    return sign | _largest(fmt) if fmt.is_float else sign


@dataclass(frozen=True)
class Operator:
    name: str
    #: The bit pattern, in a given format, that a reduction starts from.
    identity: Callable[[Format], int]
    #: Whether it may be a `map_op`. Every operator may be a `reduce_op`.
    maps: bool = True
    #: Works on bit patterns, so on integers only.
    bitwise: bool = False
    #: Compares values, so its operands must widen without wrapping.
    ordered: bool = False
    aliases: tuple[str, ...] = ()


OPERATORS: dict[str, Operator] = {
    entry.name: entry
    for entry in (
        Operator("multiply", _one, aliases=("mul", "product", "times")),
        Operator("add", lambda fmt: 0, aliases=("sum", "plus")),
        Operator("min", _largest, ordered=True, aliases=("minimum",)),
        Operator("max", _smallest, ordered=True, aliases=("maximum",)),
        Operator("and", lambda fmt: (1 << fmt.bits) - 1, bitwise=True),
        Operator("or", lambda fmt: 0, maps=False, bitwise=True),
        Operator("xor", lambda fmt: 0, maps=False, bitwise=True),
    )
}


def term_range(map_op: str, a: tuple[int, int], b: tuple[int, int]) -> tuple[int, int]:
    """The least and the greatest `map_op(x, y)`, for integers in the ranges of two formats."""
    if map_op == "and":  # only two negative operands give a negative term; -1 keeps the other
        least = min(a[0], b[0]) if max(a[0], b[0]) < 0 else 0
        return least, max(min(a[1], b[1]), a[1] * (b[0] < 0), b[1] * (a[0] < 0))
    terms = [
        {"multiply": x * y, "add": x + y, "min": min(x, y), "max": max(x, y)}[map_op]
        for x in a
        for y in b
    ]
    return min(terms), max(terms)


def terms_that_fit(terms: tuple[int, int], acc: Format) -> int:
    """How many terms from a range can be added before their sum may leave `acc`."""
    return min((acc.max if term > 0 else acc.min) // term for term in terms if term)
