"""The spec keys that would let a design do a product, with those that must change along."""

from __future__ import annotations

from typing import Any

#: The widest `k_width` of a float design.
_FUSED_TERMS = 16


def for_floats(design: Any, name: str) -> dict[str, Any]:
    wide = "float64" if name == "float64" else "float32"
    keys = {"dtype": name, "b_dtype": name, "acc_dtype": wide, "out_dtype": name}
    depth = {"k_width": _FUSED_TERMS} if design.k_width > _FUSED_TERMS else {}
    return keys | depth | _without(design, "requantize", "dequantize")


def for_four_bits(design: Any, block: int) -> dict[str, Any]:
    keys = {"dtype": "nbits8", "b_dtype": "nbits4", "acc_dtype": "float32", "out_dtype": "float32"}
    depth = {} if 8 <= design.k_width <= block else {"k_width": min(block, 32)}
    return keys | depth | _without(design, "requantize", "dequantize")


def for_integers(design: Any, a: str, b: str) -> dict[str, Any]:
    """With the sums themselves as C, which serves any ending."""
    wide = "int64" if a.endswith(("16", "32", "64")) or b.endswith(("16", "32", "64")) else "int32"
    return {"dtype": a, "b_dtype": b} | for_sums(design, wide)


def for_sums(design: Any, name: str) -> dict[str, Any]:
    return {"acc_dtype": name, "out_dtype": name} | _without(design, "dequantize")


def _without(design: Any, *steps: str) -> dict[str, Any]:
    kept = [step for step in design.epilogue if step not in steps]
    return {"epilogue": kept or ["none"]} if len(kept) < len(design.epilogue) else {}
