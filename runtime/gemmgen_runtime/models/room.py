"""Whether a layer can fit the machine's memory, judged before it is allocated.

Linux grants more memory than it has, and kills the process without a word once that is used.
"""

from __future__ import annotations

import math
import os

from .errors import ModelError, Unsupported
from .operands import Product


def physical_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def require_room(product: Product, a_bytes: int) -> None:
    """Counts only what the layer is sure to need, with `a_bytes` for an element of its input."""
    geometry, have = product.geometry, physical_bytes()
    output = math.prod(geometry.shape) * product.dtype.itemsize
    unfolded = geometry.unfolded * a_bytes
    limit = f"and this machine has {have:,}"
    if output > have:
        raise ModelError(
            f"the output of {product.layer.name!r} has the shape {geometry.shape}. That takes "
            f"{output:,} bytes of memory, {limit}. Give a smaller input or batch"
        )
    if unfolded > have:
        raise Unsupported(f"its input as a matrix takes {unfolded:,} bytes of memory, {limit}")
