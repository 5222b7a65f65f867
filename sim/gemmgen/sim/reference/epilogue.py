"""The steps after the sum: their parameters for one call, and their exact result."""

from dataclasses import dataclass

import numpy as np

from gemmgen.design.spec import Spec
from gemmgen.sim.reference.arithmetic import Array, convert, operator

_INT32 = np.iinfo(np.int32)


@dataclass(frozen=True)
class Epilogue:
    """A step is switched on by giving its parameters, each already in the type named here."""

    #: Scalars of `acc_dtype`.
    alpha: Array | None = None
    beta: Array | None = None
    #: The old C, in `out_dtype` and shaped like the result. Needed unless beta is None or 0.
    c: Array | None = None
    #: One per column: of `acc_dtype`, int32 and int32.
    bias: Array | None = None
    multiplier: Array | None = None
    shift: Array | None = None
    c_zero: int = 0
    relu: bool = False

    @property
    def steps(self) -> tuple[str, ...]:
        """Those switched on, by their names in the spec's `epilogue`."""
        on = {
            "scale": self.alpha is not None,
            "accumulate": self.beta is not None,
            "bias": self.bias is not None,
            "requantize": self.multiplier is not None,
            "relu": self.relu,
        }
        return tuple(step for step in on if on[step])


def finish(spec: Spec, sums: Array, epilogue: Epilogue) -> Array:
    """C in `out_dtype`, from the accumulators."""
    value = sums
    with np.errstate(all="ignore"):
        if epilogue.alpha is not None:
            value = epilogue.alpha * value
        if epilogue.beta is not None and epilogue.beta != 0:
            assert epilogue.c is not None, "beta needs the old C"
            old = convert(epilogue.c, spec.acc)
            if spec.is_multiply_add:
                old = epilogue.beta * old
            value = operator(spec.reduce_op, spec.acc)(old, value)
        if epilogue.bias is not None:
            value = value + epilogue.bias
        floor = 0
        if epilogue.multiplier is not None:
            assert epilogue.shift is not None, "a multiplier needs its shift"
            floor = epilogue.c_zero
            value = _rescale(spec, value, epilogue.multiplier, epilogue.shift) + floor
        if epilogue.relu:
            value = operator("max", spec.acc)(value, np.full(1, floor, value.dtype))
    return convert(value, spec.out)


def _rescale(spec: Spec, value: Array, multiplier: Array, shift: Array) -> Array:
    """round(value * multiplier / 2**shift) in int64, which holds it: both have 32 bits at most."""
    product = value.astype(np.int64) * multiplier.astype(np.int64)
    shift = shift.astype(np.int64) & 63
    if spec.rounding == "half_even":
        return _shift_right(product, shift, tie_up=(product >> shift) & 1 == 1)
    half_up = _shift_right(product, shift, tie_up=True)
    if spec.rounding == "half_up":
        return half_up
    high = _shift_right(product, np.full_like(shift, 31), tie_up=True)
    if spec.acc.is_signed:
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
