"""Stacks of matrices on the host, whether arrays or `Blocks`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gemmgen_runtime.blocks import Blocks


def slices_of(box: Sequence[range]) -> tuple[slice, ...]:
    return tuple([slice(span.start, span.stop) for span in box])


def as_stack(values: Any, shape: tuple[int, ...]) -> Any:
    """With one axis of items before the rows and columns."""
    if values.shape == shape:
        return values
    if isinstance(values, Blocks):
        return values.rearranged(lambda plane: plane.reshape(shape[0], *plane.shape[-2:]))
    return values.reshape(shape)


def items_of(stack: Any, index: Any) -> Any:
    if isinstance(stack, Blocks):
        return stack.rearranged(lambda plane: plane[index])
    return stack[index]


def part_of(stack: Any, box: Sequence[range]) -> Any:
    """Some items, rows and columns. For `Blocks`, the box must hold all of K."""
    items, rows, columns = slices_of(box)
    if isinstance(stack, Blocks):
        return items_of(stack, (items, columns if stack.transposed else rows))
    return stack[items, rows, columns]
