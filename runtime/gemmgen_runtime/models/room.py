"""Whether a layer can fit the machine's memory and the device's, judged before it is allocated.

Linux grants more memory than it has, and kills the process without a word once that is used.
"""

from __future__ import annotations

import math
import os

from gemmgen_runtime.formats import Format

from .errors import ModelError, Unsupported
from .kernel import Kernel
from .operands import Product

#: The rest of a bank is left for padding, and for results that wait there.
_USABLE = 0.9


def physical_bytes() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def require_room(product: Product) -> None:
    """Counts only what the layer is sure to need."""
    geometry, have = product.geometry, physical_bytes()
    output = math.prod(geometry.shape) * product.dtype.itemsize
    if output > have:
        raise ModelError(
            f"the output of {product.layer.name!r} has the shape {geometry.shape}. That takes "
            f"{output:,} bytes of memory, and this machine has {have:,}. "
            "Give a smaller input or batch"
        )


def require_room_to_unfold(product: Product, a_bytes: int) -> None:
    """`a_bytes` is the size of an element of the layer's input."""
    unfolded, have = product.geometry.unfolded * a_bytes, physical_bytes()
    if unfolded > have:
        raise Unsupported(
            f"its input as a matrix takes {unfolded:,} bytes of memory, "
            f"and this machine has {have:,}"
        )


def require_device_room(kernel: Kernel, product: Product) -> None:
    """Weights stay on the device, so a layer runs there only while B's banks have room for it."""
    design, shape, key = kernel.design, product.geometry, product.key("b")
    if design.bank_bytes is None:
        return
    room = design.bank_bytes * len({bank for unit in design.banks for bank in unit["b"]})

    def size(fmt: Format, elements: int) -> int:
        bits = fmt.bits + (fmt.scale_bits + fmt.zero_bits) / design.k_width
        return math.ceil(shape.batch * elements * bits / 8)

    b = size(design.b, shape.k * shape.m)
    image = math.prod(product.shape_of(product.layer.a.data))
    a = image // shape.batch if shape.slides else shape.n * shape.k
    others = sum(kernel.weight_bytes.values()) - kernel.weight_bytes.get(key, 0)
    needed = b + size(design.a, a) + size(design.out, shape.n * shape.m)
    if others + needed > _USABLE * room:
        raise Unsupported(f"the device's {room:,} bytes have no room for it beside other weights")
    if key is not None:
        kernel.weight_bytes[key] = b
