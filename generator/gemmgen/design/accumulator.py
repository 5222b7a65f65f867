"""Which accumulator a design gets when its spec names none."""

from gemmgen_runtime.formats import ACCUMULATOR_FORMATS, FORMATS, Format
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.operators import term_range, terms_that_fit

#: The worst-case terms that a default accumulator holds.
DEFAULT_TERMS = 1 << 16
#: Integer inputs of more bits than this are summed in their own type, as numpy sums them.
NARROW_BITS = 16

#: The integer accumulators, cheapest first.
INTEGERS = sorted(
    (
        fmt
        for fmt in (*FORMATS.values(), *ACCUMULATOR_FORMATS.values())
        if not fmt.is_float and fmt.bits >= 8
    ),
    key=lambda fmt: fmt.bits,
)


def has_narrow_integers(spec: Machine) -> bool:
    return all(fmt.kind in ("int", "uint") and fmt.bits <= NARROW_BITS for fmt in (spec.a, spec.b))


def default_accumulator(spec: Machine) -> str:
    """It reads only the inputs' formats, the operators and the epilogue of `spec`."""
    a, b = spec.a, spec.b
    if a.block or b.block:
        return "float32"
    if (a.fixed or b.fixed) and not (a.is_float or b.is_float):
        return holding(spec, DEFAULT_TERMS).name
    # Under min-plus and max-plus, the limit of `dtype` itself stands for infinity.
    has_infinity = spec.map_op == "add" and spec.reduce_op in ("min", "max")
    if has_narrow_integers(spec) and not has_infinity and spec.reduce_op != "multiply":
        return holding(spec, DEFAULT_TERMS if spec.reduce_op == "add" else 1).name
    if spec.reduce_op == "add" and (a.is_float or b.is_float):
        return f"float{max(32, a.bits, b.bits)}"
    return f"{_kind(spec)}{max(a.bits, b.bits)}" if spec.is_multiply_add else spec.dtype


def holding(spec: Machine, terms: int) -> Format:
    """The cheapest accumulator that holds a sum of `terms` worst-case terms, or else the widest."""
    a_range, b_range = (spec.a.min, spec.a.max), (spec.b.min, spec.b.max)
    if _has_zero_points(spec):  # the bias takes A's zero point off every element of A
        a_range = (spec.a.min - spec.a.max, spec.a.max - spec.a.min)
    worst = term_range(spec.map_op, a_range, b_range)
    family = [fmt for fmt in INTEGERS if fmt.kind == _kind(spec)]
    for fmt in family:
        wide_enough = fmt.bits >= 32 or not spec.is_multiply_add
        holds_inputs = fmt.holds(spec.a) and fmt.holds(spec.b)
        if wide_enough and holds_inputs and terms_that_fit(worst, fmt) >= terms:
            return fmt
    return family[-1]


def _kind(spec: Machine) -> str:
    has_real_bias = (spec.a.fixed or spec.b.fixed) and "bias" in spec.epilogue
    is_signed = spec.a.is_signed or spec.b.is_signed or has_real_bias or _has_zero_points(spec)
    return "int" if is_signed else "uint"


def _has_zero_points(spec: Machine) -> bool:
    """Whether this is a quantised layer, where zero points make even unsigned sums negative."""
    steps = set(spec.epilogue)
    return "dequantize" in steps or (has_narrow_integers(spec) and steps >= {"bias", "requantize"})
