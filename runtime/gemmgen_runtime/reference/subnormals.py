"""What AMD's float cores, which the HLS C++ adds and multiplies with, do to subnormals."""

from __future__ import annotations

import numpy as np

from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.formats import Format
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.reference.arithmetic import Array, Binary, convert, operator

_CORE_OPERATORS = {"add": np.add, "multiply": np.multiply}


def core_operator(name: str, fmt: Format) -> Binary:
    """As `operator`, but a float core takes a subnormal operand or result for a zero of its sign.

    Narrow floats go through the float32 cores, so only float32's subnormals are lost.
    """
    if not (fmt.is_float and name in _CORE_OPERATORS):
        return operator(name, fmt)
    core = _core_type(fmt)

    def flushed(values: Array) -> Array:
        values = np.asarray(values).astype(core, copy=False)
        return np.where(abs(values) < np.finfo(core).tiny, np.copysign(core(0), values), values)

    return lambda x, y: convert(flushed(_CORE_OPERATORS[name](flushed(x), flushed(y))), fmt)


def may_reach_cores(spec: Machine, a: Array | Blocks, b: Array | Blocks) -> bool:
    """False if the sums of these operands cannot bring a core a subnormal.

    Every term is a whole multiple of the smallest term's last bit, and so is every sum of terms.
    That bit lies less than twice the core's width below the term.
    """
    if not (spec.acc.is_float and _CORE_OPERATORS.keys() & {spec.map_op, spec.reduce_op}):
        return False
    if spec.reduce_op == "multiply":
        return True
    core, x, y = np.finfo(_core_type(spec.acc)), _smallest(a), _smallest(b)
    return bool(min(x, y, x * y) < float(core.tiny) * 2.0 ** (2 * core.bits))


def _core_type(fmt: Format) -> type[np.floating]:
    return np.float64 if fmt.bits == 64 else np.float32


def _smallest(operand: Array | Blocks) -> float:
    """The least magnitude above zero, or 1 if that is less."""
    with np.errstate(all="ignore"):
        if isinstance(operand, Blocks):
            sizes = abs(operand.dequantize() / operand.tensor_scale)
        else:
            sizes = abs(operand if operand.itemsize >= 4 else operand.astype(np.float32))
        return float(sizes.min(initial=1, where=sizes > 0))
