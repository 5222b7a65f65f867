"""Every array of this design is stored as padded rows."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from .storage import PlainStorage
from .values import as_numbers

#: The operands that are stored in the order of use, whatever their letter of the layout.
PACKED: tuple[str, ...] = ()
#: The operands that the driver quantises.
QUANTIZED: tuple[str, ...] = ()
BLOCKS: Any = None


host_operand: Callable[[str, Any], Any] = as_numbers


def encoded(name: str, values: Any) -> Any:
    """A stack of matrices in a form whose slices can be stored one by one."""
    return values


#: Makes a storage in the banks of one unit.
unit_storage = PlainStorage
