"""The spec keys that would let a design do a product, with those that must change along.

They are only candidates, for one layer. `gemmgen run` offers those by which the whole model gains.
"""

from __future__ import annotations

import math
from typing import Any

from gemmgen_runtime.formats import FORMATS
from gemmgen_runtime.machine import Machine

from .geometry import Convolution, Geometry
from .weights import integer_range

#: The widest `k_width` of a float design.
_FUSED_TERMS = 16
#: The narrowest and the widest `k_width` of a design for four-bit weights.
_LEAST_GROUP, _MOST_GROUP = 8, 32
#: A small window engine.
_WINDOW_LANES = 4


def for_floats(design: Machine, name: str) -> dict[str, Any]:
    wide = "float64" if name == "float64" else "float32"
    keys = {"dtype": name, "b_dtype": name, "acc_dtype": wide, "out_dtype": name}
    most = min(_FUSED_TERMS, design.per_word(FORMATS[name]))
    depth = {"k_width": max(min(design.k_width, most), 1)} if design.k_width > 1 else {}
    return keys | depth | _without(design, "requantize", "dequantize")


def for_four_bits(design: Machine, block: int) -> dict[str, Any]:
    """Floats, where the blocks are too short for a design of their own."""
    widest = math.gcd(block, _MOST_GROUP)
    if widest < _LEAST_GROUP:
        return for_floats(design, "float32")
    keys = {"dtype": "nbits8", "b_dtype": "nbits4", "acc_dtype": "float32", "out_dtype": "float32"}
    depth = {"k_width": min(max(design.k_width, _LEAST_GROUP), widest)}
    return keys | depth | _without(design, "requantize", "dequantize")


def for_short_blocks(design: Machine, block: int) -> dict[str, Any]:
    """For a design that already has the weights' format."""
    width = math.gcd(block, design.k_width)
    return {"k_width": width} if width >= _LEAST_GROUP else for_floats(design, "float32")


def for_integers(design: Machine, a: str, b: str) -> dict[str, Any]:
    """With the sums themselves as C, which serves any ending."""
    a, b = holding(a), holding(b)
    wide = "int32" if max(FORMATS[a].bits, FORMATS[b].bits) <= 8 else "int64"
    return {"dtype": a, "b_dtype": b} | for_sums(design, wide)


def for_sums(design: Machine, name: str) -> dict[str, Any]:
    return {"acc_dtype": name, "out_dtype": name} | _without(design, "dequantize")


def for_depthwise(design: Machine, geometry: Geometry) -> dict[str, Any]:
    """The window engine where it takes the layer, or else no more lanes than the layer fills."""
    slides = isinstance(geometry, Convolution) and geometry.axes and not geometry.reads_in_place
    if slides and geometry.m == 1 and design.has_byte_operands:
        return {"window_lanes": _WINDOW_LANES}
    return {"lanes": geometry.m}


def holding(name: str) -> str:
    """The narrowest format for one of a model's types, such as int4 for int2."""
    if name in FORMATS:
        return name
    low, high = integer_range(name) or (-128, 127)
    kind = "int" if low < 0 else "uint"
    return next(f.name for f in FORMATS.values() if f.kind == kind and f.max >= high)


def _without(design: Machine, *steps: str) -> dict[str, Any]:
    kept = [step for step in design.epilogue if step not in steps]
    return {"epilogue": kept or ["none"]} if len(kept) < len(design.epilogue) else {}
