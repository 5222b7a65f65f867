"""A layer on a design that sums in floats: one of float operands, or of a block format."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from gemmgen_runtime.formats import ALL_FORMATS, FORMATS, Format

from . import fixes
from .errors import Unsupported
from .integer_operands import line_scales
from .kernel import Kernel, Resident
from .operands import Operand, Product, Role
from .placement import WIDE_FLOATS, FloatPlan
from .weights import Array


def multiply_floats(kernel: Kernel, product: Product, plan: FloatPlan) -> tuple[Any, list[str]]:
    """The layer's output, and the epilogue steps that the kernel did."""
    layer, design, geometry = product.layer, kernel.design, product.geometry
    b, a = _operand(kernel, product, plan, "b"), _operand(kernel, product, plan, "a")

    # Steps run in a fixed order, so the kernel's share ends at the first that it lacks.
    options: dict[str, Any] = {}
    fused = []
    scale, bias, relu = a.scale * b.scale * product.alpha, product.bias(), layer.relu
    is_scaled = bool((scale == 1).all())
    if not is_scaled and scale.size == 1 and kernel.has("scale") and _holds(design.acc, scale):
        options["alpha"], is_scaled = scale.item(), True
        fused.append("scale")
    if is_scaled and bias is not None and _holds(design.acc, bias):
        if bias.shape[-2] == 1 and kernel.has("bias"):
            options["bias"], bias = kernel.columns(layer.output, "bias", bias, geometry), None
            fused.append("bias")
        elif kernel.has("accumulate") and design.out == design.acc:
            options["c"], bias = bias, None
            fused.append("accumulate")
    if is_scaled and bias is None and relu and kernel.has("relu"):
        options["relu"], relu = True, False
        fused.append("relu")

    c = kernel.matmul(a.values, b.values, options)
    if is_scaled and bias is None and not relu and not layer.y_scale:
        return Resident(kernel, c, geometry, product.dtype), fused
    wide_c: Any = kernel.fetch(c).astype(np.float64 if product.dtype == np.float64 else np.float32)
    return product.finish(wide_c if is_scaled else wide_c * scale, bias, relu), fused


def _operand(kernel: Kernel, product: Product, plan: FloatPlan, role: Role) -> Operand:
    """A constant is uploaded once. The driver sends any other operand along with the call."""
    key = product.key(role)

    def prepare() -> Operand:
        operand = _converted(kernel, product, plan, role)
        return replace(operand, values=kernel.upload(operand.values, role)) if key else operand

    return kernel.once(key, prepare)


def _converted(kernel: Kernel, product: Product, plan: FloatPlan, role: Role) -> Operand:
    """Values that the driver takes, and the scale that is left for the result."""
    design = kernel.design
    fmt = design.a if role == "a" else design.b
    is_plain = fmt.name in WIDE_FLOATS and not getattr(product.layer, role).scale
    operand = product.operand(role, fmt.name if is_plain else None)
    if role in plan.unchanged and fmt.block:
        return Operand(_blocks(kernel, product, operand))
    if not isinstance(operand.values, np.ndarray):
        return operand
    if role in plan.unchanged and fmt.name not in WIDE_FLOATS and not operand.zero.any():
        return operand
    real = operand.real()
    if fmt.block or fmt.name in WIDE_FLOATS:
        if not _holds(fmt, real):
            raise _out_of_range(kernel, product, fmt)
        return Operand(real)
    room = min(_largest(design.acc), _largest(design.out))
    # The format holds a power of two exactly, so rounding takes no value above it.
    top = min(_largest(fmt), 2 ** (math.log2(room / (product.geometry.k or 1)) // 2))
    scale = line_scales(real, role, top)
    return Operand(np.clip(real / scale, -top, top), scale)


def _holds(fmt: Format, values: Array) -> bool:
    """Whether the largest of the values neither overflows `fmt` nor loses bits near zero."""
    own = ALL_FORMATS.get(values.dtype.name)
    if own is not None and fmt.holds(own):
        return True
    magnitudes = np.abs(values)
    largest = float(magnitudes.max(initial=0))
    if not math.isfinite(largest):
        if fmt.block:
            return False
        largest = float(magnitudes.max(initial=0, where=np.isfinite(magnitudes)))
    if fmt.block and fmt.block.scale.name == "float16":
        fmt, largest = fmt.block.scale, largest / fmt.element.max
    fmt = FORMATS["float32"] if fmt.block else fmt
    smallest_normal = math.ldexp(1, 2 - (1 << fmt.exp_bits - 1))
    return largest == 0 or smallest_normal <= largest <= _largest(fmt)


def _largest(fmt: Format) -> float:
    """The largest finite value of a float format."""
    is_last_nan = fmt.finite_only and fmt.has_nan
    significand = 2 - math.ldexp(1 + is_last_nan, -fmt.man_bits)
    return math.ldexp(significand, (1 << fmt.exp_bits - 1) - 1 + fmt.finite_only)


def _out_of_range(kernel: Kernel, product: Product, fmt: Format) -> Unsupported:
    wider = "float64" if product.dtype == np.float64 else "float32"
    return Unsupported(
        f"its values lie outside the range of {fmt.name}", **fixes.for_floats(kernel.design, wider)
    )


def _blocks(kernel: Kernel, product: Product, b: Operand) -> Any:
    """The model's four-bit weights in the design's block format, without quantising them again."""
    fmt, limits = kernel.design.b, product.form("b").limits
    assert fmt.block and limits
    values, zero = (np.ascontiguousarray((x - limits[0]).T, np.uint8) for x in (b.values, b.zero))
    if not _holds(fmt.block.scale, b.scale):
        raise _out_of_range(kernel, product, fmt)
    scale = np.ascontiguousarray(b.scale.T, fmt.block.scale.dtype)
    if fmt.block.has_zero:
        return kernel.accelerator.Blocks(fmt.name, values, scale, zero, b.block).T
    return kernel.accelerator.Blocks(fmt.name, values.view(np.int8) - 8, scale, None, b.block).T
