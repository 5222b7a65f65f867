"""A layer on a design that sums in floats: one of float operands, or of a block format."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.formats import ALL_FORMATS, FORMATS, Format
from gemmgen_runtime.machine import Machine

from . import fixes
from .errors import Unsupported
from .integer_operands import line_scales
from .kernel import Kernel
from .operands import ONE, Operand, Product, Role
from .placement import WIDE_FLOATS, FloatPlan
from .routines import Routine, by_column, uploaded_b
from .weights import Array

#: The block formats whose elements are 127ths of the largest among them.
_INT8_BLOCKS = ("nbits8", "q8_0")
_TOP_LEVEL = np.float32(127)
#: A block of zeros counts as this large, so that nothing is divided by zero.
_NEGLIGIBLE = np.finfo(np.float32).tiny * _TOP_LEVEL


def float_routine(kernel: Kernel, product: Product, plan: FloatPlan) -> Routine:
    layer, design, geometry = product.layer, kernel.design, product.geometry
    b = _operand(kernel, product, plan, "b")
    scales_rows = plan.quantizes and not (design.a.block or design.a.name in WIDE_FLOATS)
    is_reusable = product.is_static and not scales_rows
    a, a_scale = _a(kernel, product, plan, is_reusable)

    # Steps run in a fixed order, so the kernel's share ends at the first that it lacks.
    options: dict[str, Any] = {}
    scale, bias, relu = a_scale * b.scale * product.alpha, product.bias(), layer.relu
    is_scaled = bool((scale == 1).all())
    if not is_scaled and scale.size == 1 and kernel.has("scale") and _holds(design.acc, scale):
        options["alpha"], is_scaled = scale.item(), True
    if is_scaled and bias is not None and _holds(design.acc, bias):
        if bias.shape[-2] == 1 and kernel.has("bias"):
            options["bias"], bias = by_column(bias, geometry), None
        elif kernel.has("accumulate") and design.out == design.acc:
            options["c"], bias = bias, None
    if is_scaled and bias is None and relu and kernel.has("relu"):
        options["relu"], relu = True, False

    narrow, ending = _narrower_sums(design, product), product.ending(bias, relu)
    wide = np.float64 if product.dtype == np.float64 else np.float32

    def finish(parts: list[Array]) -> Array:
        c: Array = parts[0].astype(wide, copy=False)
        if narrow and not _is_in_range(narrow, c, product):
            raise _out_of_range(kernel, product, narrow, "results")
        return ending(c if is_scaled else c * scale)

    is_final = is_scaled and bias is None and not (relu or layer.y_scale or narrow)
    return Routine(
        a,
        [b.values],
        options,
        finish,
        product.a_key("a" in plan.unchanged),
        is_reusable=is_reusable,
        shift=0 if is_final else None,
        may_refuse=narrow is not None,
    )


def _a(
    kernel: Kernel, product: Product, plan: FloatPlan, is_reusable: bool
) -> tuple[Callable[[], list[Any]], Array]:
    """What gives A, and the scale that it leaves for the result."""
    is_matrix = not (product.geometry.stack or product.layer.a.scale or product.key("a"))
    if kernel.design.a.name in _INT8_BLOCKS and product.form("a").type == "float32" and is_matrix:
        quantize = _int8_quantizer(kernel, product)
        return lambda: [quantize(product.a_values())], ONE
    a = _operand(kernel, product, plan, "a")
    if is_reusable:
        return lambda: [_operand(kernel, product, plan, "a").values], a.scale
    return lambda: [a.values], a.scale


def _narrower_sums(design: Machine, product: Product) -> Format | None:
    """The type of C or of the accumulator, if that has less range than the model gives its sums."""
    own = FORMATS[product.dtype.name if product.dtype.name in WIDE_FLOATS else "float32"].exp_bits
    if design.out.exp_bits < own:
        return design.out
    return design.acc if design.acc.exp_bits < max(own, FORMATS["float32"].exp_bits) else None


def _is_in_range(fmt: Format, c: Array, product: Product) -> bool:
    """Zeros may be all that is left of small sums, unless an operand is zero."""
    largest = float(np.abs(c).max(initial=0))
    if largest == 0:
        return product.is_zero("a") or product.is_zero("b")
    return _holds_size(fmt, largest)


def _operand(kernel: Kernel, product: Product, plan: FloatPlan, role: Role) -> Operand:
    """A constant is uploaded once."""
    key = product.key(role)
    if key is None:
        return _converted(kernel, product, plan, role)

    def uploaded() -> Operand:
        operand = _converted(kernel, product, plan, role)
        if role == "a":
            return replace(operand, values=kernel.upload(operand.values, role))
        return replace(operand, values=uploaded_b(kernel, product.geometry, operand.values))

    return kernel.once((key, product.geometry.slides), uploaded)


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


def _int8_quantizer(kernel: Kernel, product: Product) -> Callable[[Array], Blocks]:
    """Quantises A as MatMulNBits does. The next A of that shape overwrites the result.

    A language model does this a hundred times for each token, so it is kept to few operations.
    """
    fmt, n, k = kernel.design.a, product.geometry.n, product.geometry.k
    assert fmt.block
    size, dtype, (least, most) = fmt.block.size, fmt.block.scale.dtype, _sizes_held(fmt)
    count = -(-k // size)

    def blank() -> Blocks:
        return Blocks(fmt.name, np.zeros((1, n, k), np.int8), np.zeros((1, n, count), dtype))

    def quantize(real: Array) -> Blocks:
        padded = np.pad(real, [(0, 0), (0, -k % size)]) if k % size else real
        blocks = padded.reshape(n, count, size)
        scales = np.maximum.reduce(np.abs(blocks), -1, initial=_NEGLIGIBLE)
        largest = np.maximum.reduce(scales, None, initial=_NEGLIGIBLE)
        if not (least <= largest <= most and largest > _NEGLIGIBLE) and real.any():
            raise _out_of_range(kernel, product, fmt)
        scales /= _TOP_LEVEL
        levels = blocks / scales[..., None]
        quantized = kernel.recent(("blocks", n, k), blank)
        quantized.elements[0] = np.rint(levels, out=levels).reshape(n, count * size)[:, :k]
        quantized.scales[0] = scales
        return quantized

    return quantize


def _holds(fmt: Format, values: Array) -> bool:
    """Whether the largest of the values neither overflows `fmt` nor loses bits near zero."""
    own = ALL_FORMATS.get(values.dtype.name)
    if own is not None and fmt.holds(own):
        return True
    magnitudes = np.abs(values)
    largest = float(magnitudes.max(initial=0))
    if not (math.isfinite(largest) or fmt.block):
        largest = float(magnitudes.max(initial=0, where=np.isfinite(magnitudes)))
    return _holds_size(fmt, largest)


def _holds_size(fmt: Format, largest: float) -> bool:
    least, most = _sizes_held(fmt)
    return largest == 0 or least <= largest <= most


def _sizes_held(fmt: Format) -> tuple[float, float]:
    """The least and the greatest magnitude that keep all their bits."""
    if fmt.block and fmt.block.scale.name == "float16":
        least, most = _sizes_held(fmt.block.scale)
        return least * fmt.element.max, most * fmt.element.max
    fmt = FORMATS["float32"] if fmt.block else fmt
    return math.ldexp(1, 2 - (1 << fmt.exp_bits - 1)), _largest(fmt)


def _largest(fmt: Format) -> float:
    """The largest finite value of a float format."""
    is_last_nan = fmt.finite_only and fmt.has_nan
    significand = 2 - math.ldexp(1 + is_last_nan, -fmt.man_bits)
    return math.ldexp(significand, (1 << fmt.exp_bits - 1) - 1 + fmt.finite_only)


def _out_of_range(
    kernel: Kernel, product: Product, fmt: Format, what: str = "values"
) -> Unsupported:
    wider = "float64" if product.dtype == np.float64 else "float32"
    return Unsupported(
        f"its {what} lie outside the range of {fmt.name}", **fixes.for_floats(kernel.design, wider)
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
        return Blocks(fmt.name, values, scale, zero, b.block).T
    return Blocks(fmt.name, values.view(np.int8) - 8, scale, None, b.block).T
