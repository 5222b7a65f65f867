"""Latency and DSP use of the arithmetic units.

The RTL derives the same latencies in `gg_format_pkg`, and stops at elaboration if they differ.
"""

from gemmgen.design.formats import Format
from gemmgen.design.spec import Spec

#: Signed operand widths of one hard multiplier, for the families wide enough to share one.
_DSP_PORTS = {"xcup": (27, 18), "xc7": (25, 18)}

#: Cycles of the operators that take more than one.
_INT_LATENCY = {"multiply": 2}
_FLOAT_LATENCY = {"multiply": 6, "add": 5}


def operator_latency(operator: str, fmt: Format) -> int:
    """Cycles from two operands of a format to the operator's result."""
    return (_FLOAT_LATENCY if fmt.is_float else _INT_LATENCY).get(operator, 1)


def convert_latency(source: Format, target: Format) -> int:
    """Cycles to round or saturate one format to another; 0 where that is only wiring."""
    if target.holds(source) and target.exp_bits == source.exp_bits:
        return 0
    return 4 if source.is_float else 1


def map_latency(spec: Spec) -> int:
    """Cycles from a lane's operands to the term that it adds to its sum."""
    operate = operator_latency(spec.map_op, spec.acc)
    if not spec.acc.is_float:
        tree_levels = (spec.k_width - 1).bit_length()
        return 1 + operate + tree_levels * reduce_latency(spec)
    if spec.map_op == "multiply":
        return operate
    return max(convert_latency(fmt, spec.acc) for fmt in (spec.a, spec.b)) + operate


def reduce_latency(spec: Spec) -> int:
    """Cycles from a term and the old sum to the new sum."""
    return operator_latency(spec.reduce_op, spec.acc)


def epilogue_latency(spec: Spec) -> int:
    """Cycles from a finished sum to the element of C."""
    steps, acc = spec.epilogue, spec.acc
    multiply = operator_latency("multiply", acc)
    cycles = multiply if "scale" in steps else 0
    if "accumulate" in steps:
        old = convert_latency(spec.out, acc) + (multiply if spec.is_multiply_add else 0) + 1
        cycles = max(cycles, old) + reduce_latency(spec)
    if "bias" in steps:
        cycles += operator_latency("add", acc)
    if "requantize" in steps:
        cycles += 7 + (spec.rounding == "tflite_double")
    else:
        cycles += ("relu" in steps) + convert_latency(acc, spec.out)
    return cycles + bool(steps)


def products_per_dsp(spec: Spec) -> int:
    """How many lanes share one hard multiplier: a power of two that divides `lanes`."""
    ports = _DSP_PORTS.get(spec.board.family if spec.board else "xcup")
    if ports is None or spec.a.is_float or spec.b.is_float or spec.map_op != "multiply":
        return 1
    wide, narrow = ports
    if spec.a.bits + (not spec.a.is_signed) > narrow:
        return 1
    stride = spec.a.bits + spec.b.bits - 1
    fields = (wide - spec.b.bits - 1) // stride + 1
    count = 1
    while 2 * count <= fields and spec.lanes % (2 * count) == 0:
        count *= 2
    return count


def hazard_cycles(spec: Spec) -> int:
    """The RTL's shortest step: the accumulator RAM's read and write around the reduction."""
    return 3 + reduce_latency(spec)


def hls_hazard_cycles(spec: Spec) -> int:
    """The shortest step of the HLS kernel, which leaves Vitis room to pipeline the reduction."""
    if not spec.acc.is_float:
        return 12 if spec.reduce_op == "multiply" else 4
    if spec.acc.bits == 32 or spec.reduce_op in ("min", "max"):
        return 16
    # The float64 cores are deeper. A narrow sum is widened to float32 and rounded inside the loop.
    return 24 if spec.acc.bits == 64 else 32
