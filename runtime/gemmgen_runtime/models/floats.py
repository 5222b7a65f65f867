"""A layer on a design that sums in floats: one of float operands, or of a block format."""

from __future__ import annotations

from typing import Any

import numpy as np

from . import fixes
from .errors import Unsupported
from .kernel import Kernel, Resident, integer_range
from .operands import Operand, Product

#: An operand is simply rounded to one of these. Any other type would quantise it.
_WIDE_FLOATS = ("float16", "bfloat16", "float32", "float64")


def multiply_floats(kernel: Kernel, product: Product) -> tuple[Any, list[str]]:
    """The layer's output, and the epilogue steps that the kernel did."""
    layer, design, geometry = product.layer, kernel.design, product.geometry
    if layer.is_integer_op or product.is_exact:
        a, b = product.types
        raise Unsupported(
            f"it sums {a} x {b} exactly, but the design is for {design.dtype}",
            **fixes.for_integers(design, a, b),
        )
    b, is_quantized = kernel.once(product.key("b"), lambda: _weights(kernel, product))
    if design.dtype not in _WIDE_FLOATS and not (is_quantized or kernel.may_quantize):
        raise needs_quantizing(kernel, product, design.dtype)
    a = kernel.once(product.key("a"), lambda: _placed(kernel, product, "a", _a(kernel, product)))

    # Steps run in a fixed order, so the kernel's share ends at the first that it lacks.
    options: dict[str, Any] = {}
    fused = []
    alpha, bias, relu = product.alpha, product.bias(), layer.relu
    if alpha != 1 and kernel.has("scale"):
        options["alpha"], alpha = alpha, 1
        fused.append("scale")
    if alpha == 1 and bias is not None:
        if bias.shape[-2] == 1 and kernel.has("bias"):
            options["bias"], bias = kernel.columns(layer.output, "bias", bias, geometry), None
            fused.append("bias")
        elif kernel.has("accumulate") and design.out_dtype == design.acc_dtype:
            options["c"], bias = bias, None
            fused.append("accumulate")
    if alpha == 1 and bias is None and relu and kernel.has("relu"):
        options["relu"], relu = True, False
        fused.append("relu")

    c = kernel.matmul(a, b, options)
    if alpha == 1 and bias is None and not relu and not layer.y_scale:
        return Resident(kernel, c, geometry, product.dtype), fused
    wide_c: Any = kernel.fetch(c).astype(np.float64 if product.dtype == np.float64 else np.float32)
    return product.finish(wide_c * alpha, bias, relu), fused


def needs_quantizing(kernel: Kernel, product: Product, design_type: str) -> Unsupported:
    name = product.dtype.name if product.dtype.kind not in "iu" else "float32"
    return Unsupported(
        f"it multiplies floats, which become {design_type} only with --quantize",
        **fixes.for_floats(kernel.design, name),
    )


def _a(kernel: Kernel, product: Product) -> Any:
    is_plain = not product.layer.a.scale and kernel.design.dtype in _WIDE_FLOATS
    return product.a(kernel.design.dtype if is_plain else None).real()


def _placed(kernel: Kernel, product: Product, role: str, values: Any) -> Any:
    """A constant is uploaded. The driver sends any other operand along with the call."""
    return values if product.key(role) is None else kernel.upload(values, role)


def _weights(kernel: Kernel, product: Product) -> tuple[Any, bool]:
    """B, and whether it is the model's own blocks."""
    wanted = kernel.design.b_dtype
    if wanted not in _WIDE_FLOATS and not (kernel.may_quantize or product.layer.b.scale):
        raise needs_quantizing(kernel, product, wanted)
    is_plain = not product.layer.b.scale and wanted in _WIDE_FLOATS
    b = product.b(wanted if is_plain else None)
    if wanted not in _WIDE_FLOATS:
        try:
            return _placed(kernel, product, "b", _blocks(kernel, b)), True
        except Unsupported:
            if not kernel.may_quantize:
                raise
    return _placed(kernel, product, "b", b.real()), False


def _blocks(kernel: Kernel, b: Operand) -> Any:
    """The model's four-bit weights in the design's block format, without quantising them again."""
    design, limits = kernel.design, integer_range(b.type)
    if limits is None or not b.block or limits[1] - limits[0] > 15 or (b.zero % 1).any():
        raise Unsupported(
            f"its {b.type} weights become {design.b_dtype} only with --quantize",
            **fixes.for_floats(design, "float32"),
        )
    values, zero = (np.ascontiguousarray((x - limits[0]).T, np.uint8) for x in (b.values, b.zero))
    if design.b_dtype != "nbits4" and not (design.b_dtype == "q4_0" and (zero == 8).all()):
        raise Unsupported(
            f"its four-bit weights become {design.b_dtype} only with --quantize",
            **fixes.for_four_bits(design, b.block),
        )
    if b.block % design.k_width:
        raise Unsupported(
            f"its blocks have {b.block} weights, but the kernel takes {design.k_width} at a time",
            k_width=int(np.gcd(b.block, design.k_width)),
        )
    scale = np.ascontiguousarray(b.scale.T, np.float32)
    if design.b_dtype == "nbits4":
        return kernel.accelerator.Blocks("nbits4", values, scale, zero, b.block).T
    signed = values.view(np.int8) - 8
    return kernel.accelerator.Blocks("q4_0", signed, scale.astype(np.float16), None, b.block).T
