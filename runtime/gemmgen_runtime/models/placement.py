"""Decides whether a layer runs on the kernel, and how, from types, shapes and small constants.

`run` and `explore` both ask here. Nothing in this module calls the driver.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from gemmgen_runtime.formats import Format
from gemmgen_runtime.machine import Machine

from . import fixes
from .errors import Unsupported
from .geometry import DISPUTED, Convolution
from .layers import Layer
from .operands import Form, Product, Role

#: An operand is simply rounded to one of these. Any other type would quantise it.
WIDE_FLOATS = ("float16", "bfloat16", "float32", "float64")
#: A long sum is cut into several calls, unless each could take fewer terms than this.
_FEWEST_TERMS = 256
#: The kernel takes K in a register of 32 bits.
_MOST_TERMS = (1 << 32) - 1
#: Up to this K, rounding a sum to float32 before its zero points are taken off costs no more than
#: summing in float32 would.
_ROUNDED_TERMS = 1 << 14


@dataclass(frozen=True)
class Fit:
    """How an operand becomes integers of the design's type."""

    #: The least and the greatest value that the kernel may get.
    limits: tuple[int, int]
    #: What is taken off the model's values and their zero point alike.
    shift: int = 0
    #: Whether the runner quantises it, to all of `limits`.
    is_quantized: bool = False


@dataclass(frozen=True)
class IntegerPlan:
    a: Fit
    b: Fit
    #: The most of K that one call may take.
    terms: int
    #: Whether C can be the sums themselves. If not, the kernel must finish the layer.
    gives_sums: bool
    #: Whether the accumulator wraps just as the model's own output does.
    wraps_alike: bool = False

    @property
    def quantizes(self) -> bool:
        return self.a.is_quantized or self.b.is_quantized


@dataclass(frozen=True)
class FloatPlan:
    #: The operands whose narrow floats or blocks the kernel takes as the model has them.
    unchanged: frozenset[Role]
    #: Whether the runner quantises floats, which it does only on request.
    quantizes: bool = False


Plan = IntegerPlan | FloatPlan


def why_on_cpu(
    machine: Machine,
    layer: Layer,
    tensors: Mapping[str, Any],
    constants: Collection[str],
    quantize: bool = False,
) -> Unsupported | None:
    """None if `run` gives the layer to the kernel.

    Of `tensors`, all but the small `constants` may be stand-ins of the right shape and type.
    """
    try:
        place(machine, Product(layer, tensors, constants), quantize)
    except Unsupported as refusal:
        return refusal
    return None


def place(machine: Machine, product: Product, quantize: bool) -> Plan:
    """How the kernel does a layer. Raises `Unsupported` if it cannot."""
    layer, geometry = product.layer, product.geometry
    if not machine.is_multiply_add:
        raise Unsupported(
            f"the design's operators are {machine.map_op} and {machine.reduce_op}",
            **{"map_op": "multiply", "reduce_op": "add"},
        )
    if machine.is_fixed_point:
        raise Unsupported("the design is for fixed point, which no ONNX operator has")
    if geometry.is_disputed:
        raise Unsupported(DISPUTED)
    windows = geometry.windows_on(machine) if isinstance(geometry, Convolution) else None
    if windows and (reason := windows.past_limits(machine)):
        raise Unsupported(reason)
    is_on_engine = windows is not None and not windows.on_array
    if geometry.is_depthwise and geometry.m < machine.lanes and not is_on_engine:
        raise Unsupported(
            f"it is depthwise, and would use only {geometry.m} of the {machine.lanes} lanes",
            **fixes.for_depthwise(machine, geometry),
        )
    sizes = {math.prod(product.shape_of(name)) for name in (layer.y_scale, layer.y_zero)}
    if layer.y_scale and (sizes != {1} or product.dtype.kind not in "iu"):
        raise Unsupported("the kernel gives integers with one scale, unlike this output")
    if not all(_broadcasts(product.shape_of(name), geometry.shape) for name in layer.factors):
        raise Unsupported("its scale has more values than its sums")
    if machine.out.is_float and machine.out_dtype not in WIDE_FLOATS and not quantize:
        raise needs_quantizing(machine, product, machine.out_dtype)
    decide = _for_integers if machine.sums_integers else _for_floats
    return decide(machine, product, quantize)


def needs_quantizing(machine: Machine, product: Product, design_type: str) -> Unsupported:
    name = product.dtype.name if product.dtype.name in WIDE_FLOATS else "float32"
    return Unsupported(
        f"it multiplies floats, which become {design_type} only with --quantize",
        **fixes.for_floats(machine, name),
    )


def shift_into(limits: tuple[int, int], fmt: Format) -> int:
    """What to take off values within `limits` to bring them into `fmt`: 128 for uint8 in int8."""
    return min(limits[0] - fmt.min, 0) + max(limits[1] - fmt.max, 0)


def _broadcasts(shape: tuple[int, ...], against: tuple[int, ...]) -> bool:
    pairs = zip(shape[::-1], against[::-1], strict=False)
    return len(shape) <= len(against) and all(size in (1, whole) for size, whole in pairs)


def _for_floats(machine: Machine, product: Product, quantize: bool) -> FloatPlan:
    a, b = product.form("a"), product.form("b")
    if product.layer.is_integer_op or product.is_exact:
        raise Unsupported(
            f"it sums {a.type} x {b.type} exactly, but the design is for {machine.dtype}",
            **fixes.for_integers(machine, a.type, b.type),
        )
    # Narrow floats leave their scales for later, so their sums need float32's range.
    has_range = min(machine.acc.exp_bits, machine.out.exp_bits) >= 8
    forms: dict[Role, tuple[Form, Format]] = {"a": (a, machine.a), "b": (b, machine.b)}
    unchanged = {role for role, (form, fmt) in forms.items() if form.type == fmt.name and has_range}
    if machine.b.block and product.layer.b.scale:
        refusal = _why_not_blocks(machine, b)
        if refusal is None:  # A is then quantised by blocks, as MatMulNBits may do itself
            return FloatPlan(frozenset({"b"}))
        if not quantize:
            raise refusal
    changed = [fmt for role, (_, fmt) in forms.items() if role not in unchanged]
    narrow = [fmt.name for fmt in (machine.out, *changed) if fmt.name not in WIDE_FLOATS]
    if narrow and not quantize:
        raise needs_quantizing(machine, product, narrow[-1])
    return FloatPlan(frozenset(unchanged), bool(narrow))


def _why_not_blocks(machine: Machine, b: Form) -> Unsupported | None:
    """None if the design's block format holds the model's weights without quantising them again."""
    if b.limits is None or not b.block or b.limits[1] - b.limits[0] > 15:
        return Unsupported(
            f"its {b.type} weights become {machine.b_dtype} only with --quantize",
            **fixes.for_floats(machine, "float32"),
        )
    is_centred = b.zero == b.limits[0] + 8
    if machine.b_dtype != "nbits4" and not (machine.b_dtype == "q4_0" and is_centred):
        return Unsupported(
            f"its four-bit weights become {machine.b_dtype} only with --quantize",
            **fixes.for_four_bits(machine, b.block),
        )
    if b.block % machine.k_width:
        return Unsupported(
            f"its blocks have {b.block} weights, but the kernel takes {machine.k_width} at a time",
            **fixes.for_short_blocks(machine, b.block),
        )
    return None


def _for_integers(machine: Machine, product: Product, quantize: bool) -> IntegerPlan:
    layer, k, acc, out = product.layer, product.geometry.k, machine.acc, machine.out
    if product.is_exact and (product.alpha, layer.options.get("beta") or 1) != (1, 1):
        raise Unsupported("it scales integers by a float")
    b, a = _fit(machine, product, "b", quantize), _fit(machine, product, "a", quantize)
    may_wrap = not getattr(machine, "refuses_wrapping", True)
    if may_wrap and product.is_exact and out == acc and acc.bits >= 8 * product.dtype.itemsize:
        return IntegerPlan(a, b, k, gives_sums=True, wraps_alike=True)

    longest = _MOST_TERMS if may_wrap else machine.safe_terms or 0
    corners = [x * y for x in a.limits for y in b.limits]

    def terms_within(low: int, high: int) -> int:
        bounds = (high // term if term > 0 else low // term for term in corners if term)
        return min([longest, *bounds])

    in_acc = terms_within(acc.min, acc.max)
    in_c = min(in_acc, terms_within(*whole_numbers(out)))
    if out.name in ("float32", "float64") and not product.is_exact:
        in_c = min(in_acc, max(in_c, k if k <= _ROUNDED_TERMS else _FEWEST_TERMS))
    if k <= in_c:
        return IntegerPlan(a, b, k, gives_sums=True)
    refusal = _why_unfinished(machine, product, a, b)
    # B's zero points can take as many terms again, whose sum may wrap on the way.
    is_one_call = k <= in_acc and (2 * k <= longest or _is_centred(product, "b", b))
    may_overflow = k * math.prod(high - low for low, high in (a.limits, b.limits)) > acc.max
    finishes = refusal is None and is_one_call
    if in_c >= _FEWEST_TERMS and (may_overflow or not finishes):
        return IntegerPlan(a, b, in_c, gives_sums=True)
    if finishes:
        return IntegerPlan(a, b, k, gives_sums=False)
    if k > in_acc:
        are_bytes = max(map(abs, corners)) < 1 << 16
        raise Unsupported(
            f"its sums may not fit the design's {acc.name}",
            **fixes.for_sums(machine, "int32" if are_bytes else "int64"),
        )
    raise refusal or needs_whole_sums(machine)


def whole_numbers(fmt: Format) -> tuple[int, int]:
    """The range in which a format holds every integer."""
    return (-2 << fmt.man_bits, 2 << fmt.man_bits) if fmt.is_float else (fmt.min, fmt.max)


def needs_whole_sums(machine: Machine) -> Unsupported:
    return Unsupported(
        f"it needs the whole sums, but the design stores C as {machine.out_dtype}",
        **fixes.for_sums(machine, "int64" if machine.acc.bits > 32 else "int32"),
    )


def _why_unfinished(machine: Machine, product: Product, a: Fit, b: Fit) -> Unsupported | None:
    """None if the kernel's steps can turn the sums into the layer's output."""
    layer, steps, out = product.layer, machine.epilogue, machine.out
    factors = [name for name in layer.factors if math.prod(product.shape_of(name)) > 1]
    is_by_row = a.is_quantized or product.form("a").is_by_line or bool(factors)
    requantizes = bool(layer.y_scale) and "requantize" in steps and not is_by_row
    requantizes = requantizes and 8 * product.dtype.itemsize <= out.bits
    if product.is_exact or not (requantizes or "dequantize" in steps):
        return needs_whole_sums(machine)
    others = [product.shape_of(name) for name in factors if not product.is_by_row(name)]
    is_by_element = any(math.prod(shape) > product.geometry.m for shape in others)
    if is_by_element or math.prod(product.shape_of(layer.a.zero)) > 1:
        return needs_whole_sums(machine)
    has_bias = layer.bias is not None and (requantizes or layer.bias_in_sums)
    has_offset = has_bias or not (_is_centred(product, "a", a) and _is_centred(product, "b", b))
    if has_offset and not ("bias" in steps and machine.acc.is_signed):
        signed = {} if machine.acc.is_signed else {"acc_dtype": machine.acc_dtype[1:]}
        return Unsupported(
            "its zero points or bias need the bias step, on a signed accumulator",
            epilogue=list(dict.fromkeys(["bias", *steps])),
            **signed,
        )
    return None


def _is_centred(product: Product, role: Role, fit: Fit) -> bool:
    """Whether the operand is sure to reach the kernel with a zero point of 0."""
    if fit.is_quantized:
        return role == "b" and fit.limits[0] < 0
    return product.form(role).zero == fit.shift


def _fit(machine: Machine, product: Product, role: Role, quantize: bool) -> Fit:
    form, fmt = product.form(role), machine.a if role == "a" else machine.b
    if form.block and not quantize:
        raise Unsupported(
            f"its scales change along K, so it becomes {fmt.name} only with --quantize",
            **fixes.for_four_bits(machine, form.block),
        )
    if form.block or form.limits is None:
        if not quantize:
            raise needs_quantizing(machine, product, fmt.name)
        # A wide type is used only as far as the accumulator has room for the sums.
        room = machine.acc.max // max(product.geometry.k, 1)
        bits = min(fmt.bits, 20, max((room.bit_length() - 1) // 2, 8))
        low = -1 << (bits - 1) if fmt.is_signed else 0
        return Fit((low, low + (1 << bits) - 1), is_quantized=True)
    least, most = form.limits
    if most - least > fmt.max - fmt.min:
        # A model has to store narrow weights in a wider type if ONNX lacks theirs.
        values = product.constant(getattr(product.layer, role).data)
        if values is not None and values.size and product.key(role):
            least, most = int(values.min()), int(values.max())
    if most - least > fmt.max - fmt.min:
        forms = product.form("a"), product.form("b")
        raise Unsupported(
            f"it takes {form.type}, which the design's {fmt.name} cannot hold",
            **fixes.for_integers(machine, *(one.type if one.limits else "int8" for one in forms)),
        )
    shift = shift_into((least, most), fmt)
    return Fit((least - shift, most - shift), shift)
