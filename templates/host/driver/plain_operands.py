"""Every array of this design is stored as padded rows."""

from __future__ import annotations

from typing import Any

from .memory import Memory
from .storage import PlainStorage, Storage
from .values import as_numbers

#: The operands that are stored in the order of use, whatever their letter of the layout.
PACKED: tuple[str, ...] = ()
#: The operands that the driver quantises.
QUANTIZED: tuple[str, ...] = ()
BLOCKS: Any = None


def host_operand(name: str, values: Any) -> Any:
    return as_numbers(name, values)


def encoded(name: str, values: Any) -> Any:
    """A stack of matrices in a form whose slices can be stored one by one."""
    return values


def unit_storage(
    memory: Memory, name: str, shape: tuple[int, ...], transposed: bool, unit: int, pooled: bool
) -> Storage:
    """A storage in the banks of one unit."""
    return PlainStorage(memory, name, shape, transposed, unit, pooled)
