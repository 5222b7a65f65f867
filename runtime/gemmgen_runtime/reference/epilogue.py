"""The steps after the sum: their parameters for one call, and their exact result."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from gemmgen_runtime.formats import FORMATS
from gemmgen_runtime.interface import RESIDUAL_FRACTION_BITS, STEPS
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.reference.arithmetic import Array, Binary, convert, operator
from gemmgen_runtime.reference.fixed import quantize
from gemmgen_runtime.reference.subnormals import core_operator

_INT32 = np.iinfo(np.int32)
_FLOAT32 = FORMATS["float32"]


@dataclass(frozen=True)
class Epilogue:
    """A step is switched on by giving its parameters, each already in the type named here."""

    #: Scalars of `acc_dtype`.
    alpha: Array | None = None
    beta: Array | None = None
    #: The old C, in `out_dtype` and shaped like the result. Needed unless beta is None or 0.
    c: Array | None = None
    #: One per column, or a row of those for each batch item: of `acc_dtype`, int32 and int32.
    bias: Array | None = None
    multiplier: Array | None = None
    shift: Array | None = None
    c_zero: int = 0
    relu: bool = False
    #: Of float32: one per row of C and one per column, or a row of those for each batch item.
    row_scale: Array | None = None
    column_scale: Array | None = None
    #: 256 values of `out_dtype`, by the bit pattern of the value that each replaces.
    table: Array | None = None
    #: Of `out_dtype`, and shaped like the result or like one of its items.
    residual: Array | None = None
    #: The zero points are values of `out_dtype`, and the scales are as their registers hold them.
    term_zero: int = 0
    term_scale: int = 1 << RESIDUAL_FRACTION_BITS
    residual_zero: int = 0
    residual_scale: int = 1 << RESIDUAL_FRACTION_BITS
    sum_zero: int = 0

    @property
    def steps(self) -> tuple[str, ...]:
        """Those switched on, by their names in the spec's `epilogue`."""
        on = {
            "scale": self.alpha is not None,
            "accumulate": self.beta is not None,
            "bias": self.bias is not None,
            "requantize": self.multiplier is not None,
            "dequantize": self.column_scale is not None,
            "table": self.table is not None,
            "residual": self.residual is not None,
            "relu": self.relu,
        }
        return tuple(step for step in on if on[step])

    @property
    def columns_per_item(self) -> bool:
        """Whether any per-column or per-row values differ between batch items."""
        arrays = (array for step in STEPS.values() for array in step.arrays)
        names = (array.name for array in arrays if array.shape in ("columns", "rows"))
        return any(np.ndim(getattr(self, name)) > 1 for name in names)


def finish(spec: Machine, sums: Array, epilogue: Epilogue, flush: bool = False) -> Array:
    """C in `out_dtype`, from the accumulators. `flush` is as for `product`."""
    if epilogue.table is None and epilogue.residual is None:
        return _finish_sums(spec, sums, epilogue, flush)
    # These two steps work on values of `out_dtype`. A ReLU then clamps at the last zero point.
    value = _finish_sums(spec, sums, replace(epilogue, relu=False), flush)
    zero = epilogue.c_zero if epilogue.multiplier is not None else 0
    if epilogue.table is not None:
        value = epilogue.table[value.view(np.uint8)]
    if epilogue.residual is not None:
        value, zero = _add_residual(spec, value, epilogue), epilogue.sum_zero
    floor = min(max(zero, spec.out.min), spec.out.max) if epilogue.relu else spec.out.min
    return value.clip(value.dtype.type(floor), None)


def _add_residual(spec: Machine, value: Array, epilogue: Epilogue) -> Array:
    """Rounded half to even, as ONNX's QuantizeLinear is."""
    assert epilogue.residual is not None
    total = (value.astype(np.int64) - epilogue.term_zero) * epilogue.term_scale
    total += (epilogue.residual.astype(np.int64) - epilogue.residual_zero) * epilogue.residual_scale
    shift = np.array(RESIDUAL_FRACTION_BITS)
    rounded = _shift_right(total, shift, tie_up=(total >> shift) & 1 == 1)
    return convert(rounded + epilogue.sum_zero, spec.out)


def _finish_sums(spec: Machine, sums: Array, epilogue: Epilogue, flush: bool) -> Array:
    value, find = sums, core_operator if flush else operator
    multiply, add = find("multiply", spec.acc), find("add", spec.acc)
    with np.errstate(all="ignore"):
        if epilogue.alpha is not None:
            value = multiply(epilogue.alpha, value)
        if epilogue.beta is not None and epilogue.beta != 0:
            assert epilogue.c is not None, "beta needs the old C"
            old = convert(epilogue.c, spec.acc)
            if spec.is_multiply_add:
                old = multiply(epilogue.beta, old)
            value = find(spec.reduce_op, spec.acc)(old, value)
        if epilogue.bias is not None:
            value = add(value, _by_column(epilogue.bias))
        if epilogue.multiplier is not None:
            return _requantize(spec, value, epilogue)
        fmt = spec.acc
        if "dequantize" in spec.epilogue:
            value, fmt = _dequantize(value, epilogue, find("multiply", _FLOAT32)), _FLOAT32
        if epilogue.relu:
            value = operator("max", fmt)(value, np.zeros(1, value.dtype))
    if spec.quantizer:
        return quantize(value, spec.quantizer, spec.out.dtype)
    return convert(value, spec.out)


def _by_column(values: Array) -> Array:
    """Shaped to broadcast against C."""
    return values[:, None] if values.ndim > 1 else values


def _dequantize(value: Array, epilogue: Epilogue, multiply: Binary) -> Array:
    """Three roundings to float32: of the sum, of the scales' product, and of the result."""
    real = value.astype(np.float32)
    if epilogue.column_scale is None:
        return real
    assert epilogue.row_scale is not None, "a column_scale needs its row_scale"
    scales = multiply(epilogue.row_scale[..., None], _by_column(epilogue.column_scale))
    return multiply(real, scales)


def _requantize(spec: Machine, value: Array, epilogue: Epilogue) -> Array:
    assert epilogue.multiplier is not None and epilogue.shift is not None
    # int64 holds the product of two values of 32 bits. Larger sums need Python's integers.
    is_wide = max(int(value.max(initial=0)), -int(value.min(initial=0))) >= 1 << 32
    exact: type = object if is_wide else np.int64
    product: Array = value.astype(exact) * _by_column(epilogue.multiplier).astype(exact)
    scaled = _round(spec, product, _by_column(epilogue.shift).astype(exact) & 63)
    result = (np.maximum(scaled, 0) if epilogue.relu else scaled) + epilogue.c_zero
    if is_wide:
        return np.asarray(result.clip(spec.out.min, spec.out.max), spec.out.dtype)
    return convert(result, spec.out)


def _round(spec: Machine, product: Array, shift: Array) -> Array:
    """product / 2**shift, rounded as the spec says."""
    if spec.rounding == "half_even":
        return _shift_right(product, shift, tie_up=(product >> shift) & 1 == 1)
    half_up = _shift_right(product, shift, tie_up=True)
    if spec.rounding == "half_up":
        return half_up
    high = _shift_right(product, np.full_like(shift, 31), tie_up=True)
    if spec.acc.is_signed and spec.acc.bits <= 32:
        high = np.minimum(high, _INT32.max)
    twice_rounded = _shift_right(high, np.maximum(shift - 31, 0), tie_up=high >= 0)
    return np.where(shift < 31, half_up, twice_rounded)


def _shift_right(value: Array, shift: Array, tie_up: Array | bool) -> Array:
    """To the nearest integer; a tie goes up where `tie_up`, else down."""
    floor = value >> shift
    rest = value - (floor << shift)
    half = 1 << np.maximum(shift - 1, 0)
    rounded: Array = floor + ((rest > half) | ((rest == half) & tie_up))
    return rounded
