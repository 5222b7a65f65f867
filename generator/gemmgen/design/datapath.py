"""Latencies of the arithmetic units.

The RTL derives the same ones in its packages, and stops at elaboration if they differ.
"""

from gemmgen.design.dot import dsp_use
from gemmgen.design.spec import Spec
from gemmgen_runtime import widths
from gemmgen_runtime.formats import FORMATS, Format
from gemmgen_runtime.intmath import ceil_div, clog2

#: Cycles of gg_prepare for a fused dot product, of gg_dot_round, and of a factor's multiplier.
_UNPACK, _ROUND, _FACTOR = 3, 6, 2

#: Cycles of the operators that take more than one.
_INT_LATENCY = {"multiply": 2}
_FLOAT_LATENCY = {"multiply": 6, "add": 5}
#: Cycles of gg_int_to_float.
INT_TO_FLOAT_LATENCY = 4
#: Cycles of gg_stage_quantize.
_QUANTIZE = 2
#: Cycles of the stages after requantize. A ReLU behind them takes one more.
_BYTE_STEPS = {"table": 2, "residual": 5}


def operator_latency(operator: str, fmt: Format) -> int:
    """Cycles from two operands of a format to the operator's result."""
    return (_FLOAT_LATENCY if fmt.is_float else _INT_LATENCY).get(operator, 1)


def convert_latency(source: Format, target: Format) -> int:
    """Cycles to round or saturate one format to another; 0 where that is only wiring."""
    if target.holds(source) and target.exp_bits == source.exp_bits:
        return 0
    return 4 if source.is_float else 1


def sum_latency(spec: Spec) -> int:
    """Cycles from a lane's operands to the integer or fixed-point sum of `k_width` products."""
    levels = clog2(spec.k_width)
    integers = widths.integer_operands(spec)
    if not integers:
        return 3 + search_latency(spec) + levels
    if cascade := dsp_use(spec).cascade:
        return 3 + cascade + levels - clog2(cascade)
    operate, reduce = (operator_latency(op, integers[0]) for op in (spec.map_op, spec.reduce_op))
    return 1 + operate + levels * reduce


def search_latency(spec: Spec) -> int:
    """Cycles to find the largest exponent in a group of float products."""
    return 1 if widths.sums_exactly(spec) else clog2(spec.k_width)


def map_latency(spec: Spec) -> int:
    """Cycles from the operands, at the head of the chain, to the term that a lane adds."""
    if widths.is_fused(spec):
        return _UNPACK + sum_latency(spec) + (_FACTOR if widths.factor_bits(spec) else 0) + _ROUND
    if not spec.acc.is_float:
        return sum_latency(spec)
    operate = operator_latency(spec.map_op, spec.acc)
    if spec.map_op == "multiply":
        return operate
    return max(convert_latency(fmt, spec.acc) for fmt in (spec.a, spec.b)) + operate


def reduce_latency(spec: Spec) -> int:
    """Cycles from a term and the old sum to the new sum."""
    return operator_latency(spec.reduce_op, spec.acc)


def wide_multiply_blocks(fmt: Format) -> int:
    """The DSP blocks in gg_wide_mul's chain: two for each 17 bits of the value."""
    return 2 * ceil_div(fmt.bits - fmt.is_signed, 17)


def wide_multiply_latency(fmt: Format) -> int:
    """Cycles from a value and the requantiser's multiplier to their product."""
    return 2 + wide_multiply_blocks(fmt)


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
    if "dequantize" in steps:
        # The scales are multiplied while the sum passes the steps before, and becomes a float.
        acc = FORMATS["float32"]
        multiply = operator_latency("multiply", acc)
        cycles = max(cycles + INT_TO_FLOAT_LATENCY, multiply) + multiply
    if "requantize" in steps:
        cycles += wide_multiply_latency(acc) + 4 + (spec.rounding == "tflite_double")
    else:
        cycles += "relu" in steps
        cycles += _QUANTIZE if spec.quantizer else convert_latency(acc, spec.out)
    on_bytes = sum(_BYTE_STEPS.get(step, 0) for step in steps)
    return cycles + on_bytes + (on_bytes > 0 and "relu" in steps) + bool(steps)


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
