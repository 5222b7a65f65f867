"""The forward passes that a language model's dimensions ask for."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace

from gemmgen.base.errors import InputError
from gemmgen.design.problem import RepeatedProblem
from gemmgen.inputs.model import ModelProduct

DECODER_DIMS = ("tokens", "context", "batch", "decode")


def over_passes(
    dims: Mapping[str, int], forward: Callable[[Mapping[str, int]], Iterable[ModelProduct]]
) -> tuple[ModelProduct, ...]:
    """One pass of `tokens` new positions, and then `decode` passes of one, at their mean context.

    `context` is all that the first pass attends to, its own tokens included.
    """
    context = dims.get("context", dims.get("tokens", 0))
    if context < dims.get("tokens", 0):
        raise InputError(
            f"context is {context}, but it counts every position that is attended to, so "
            f"it must be at least tokens, {dims['tokens']}"
        )
    products = list(forward(dims))
    if steps := dims.get("decode", 0):
        for product in forward({**dims, "tokens": 1, "context": context + (steps + 1) // 2}):
            one = RepeatedProblem(**vars(product.problem))
            each = replace(one, count=one.count * steps, name=f"decode-{one.name}")
            products.append(replace(product, problem=each))
    return tuple(product for product in products if product.problem.count)


def dealt(tokens: int, experts: int) -> Iterator[tuple[int, int]]:
    """The rows that experts get when a router deals tokens evenly, and how many get that many."""
    rows, fuller = divmod(tokens, experts)
    return (
        (n, count) for n, count in ((rows + 1, fuller), (rows, experts - fuller)) if n and count
    )
