"""The part of the `formats` rule that is about designs with a fixed-point type."""

from collections.abc import Iterator

from gemmgen.design.keys import FIXED_INPUT_BITS
from gemmgen.design.spec import Spec
from gemmgen.rules.finding import Fault, Proposal

#: The steps that keep the point of the sums where it is.
_STEPS = ("bias", "relu")


def input_faults(spec: Spec) -> Iterator[Fault]:
    """An integer is a fixed-point value with no fraction, so it may stand beside one."""
    for key, fmt in (("dtype", spec.a), ("b_dtype", spec.b)):
        if fmt.is_float or fmt.block or fmt.bits > FIXED_INPUT_BITS:
            ways = [
                Proposal({key: other.name}, "the type of the other input")
                for other in (spec.a, spec.b)
                if other.fixed
            ]
            yield (
                f"{key} is {fmt.name}, but beside a fixed-point type it must be fixed point too, "
                f"or an integer of up to {FIXED_INPUT_BITS} bits",
                ways or [Proposal({"out_dtype": spec.acc.stored.name}, "C as it is summed")],
            )


def result_faults(spec: Spec) -> Iterator[Fault]:
    if not spec.is_multiply_add:
        yield (
            f"the operators are {spec.map_op}/{spec.reduce_op}, but fixed point has only "
            "multiply/add",
            [Proposal({"map_op": "multiply", "reduce_op": "add"}, "a plain GEMM")],
        )
    if others := [step for step in spec.epilogue if step not in _STEPS]:
        kept = tuple(step for step in spec.epilogue if step in _STEPS)
        yield (
            f"the epilogue has {', '.join(others)}, but fixed point has only bias and relu; "
            "the type of C does the scaling, rounding and saturating",
            [Proposal({"epilogue": kept}, f"without {', '.join(others)}")],
        )
    if not spec.out.fixed:
        yield (
            f"out_dtype is {spec.out_dtype}, but fixed-point sums can only be stored in a "
            "fixed-point type",
            [Proposal({"out_dtype": spec.sums.name}, "the exact sums")],
        )
