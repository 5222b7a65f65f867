"""The one unit does all of every call."""

from __future__ import annotations

from .memory import Memory
from .plain_operands import unit_storage
from .storage import Storage
from .values import remembered


@remembered
def share_out(
    batch: int, n: int, k: int, m: int, axis: str | None
) -> list[tuple[int, range, range, range]]:
    """For each unit that has work: its number, and its items, rows and columns of C."""
    return [(0, range(batch), range(n), range(m))]


def shared_storage(
    memory: Memory,
    name: str,
    shape: tuple[int, ...],
    transposed: bool,
    pooled: bool,
    shares: list[tuple[int, range, range, range]] | None = None,
) -> Storage:
    """A storage from which every unit can take its part."""
    return unit_storage(memory, name, shape, transposed, 0, pooled)
