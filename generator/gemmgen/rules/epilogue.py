"""The part of the `formats` rule that is about the epilogue and the type of C."""

from collections.abc import Iterator

from gemmgen.design.spec import Spec
from gemmgen.rules.finding import Fault, Proposal

#: The steps that have a meaning only for sums of products.
_LINEAR = ("scale", "bias", "requantize", "dequantize")
#: Why `dequantize` cannot be built together with another step.
_NOT_WITH_DEQUANTIZE = {
    "requantize": "one makes C a float and the other an integer",
    "accumulate": "the old C is a float and cannot join an integer sum",
}


def epilogue_faults(spec: Spec) -> Iterator[Fault]:
    yield from _out_faults(spec)
    yield from _byte_faults(spec)
    linear = [step for step in spec.epilogue if step in _LINEAR]
    quantised = [step for step in linear if step in ("requantize", "dequantize")]
    if linear and not spec.is_multiply_add:
        yield (
            f"the epilogue has {', '.join(linear)}, which only multiply/add offers, but the "
            f"operators are {spec.map_op}/{spec.reduce_op}",
            [
                _without(spec, *linear),
                Proposal({"map_op": "multiply", "reduce_op": "add"}, "a plain GEMM"),
            ],
        )
    elif quantised and spec.acc.is_float:
        yield (
            f"the epilogue has {' and '.join(quantised)}, for integer sums, but acc_dtype is "
            f"{spec.acc_dtype}",
            [_without(spec, *quantised)],
        )
    elif "dequantize" in spec.epilogue:
        for step, reason in _NOT_WITH_DEQUANTIZE.items():
            if step in spec.epilogue:
                yield (
                    f"the epilogue has both dequantize and {step}, but {reason}",
                    [_without(spec, step), _without(spec, "dequantize")],
                )


def _byte_faults(spec: Spec) -> Iterator[Fault]:
    """`table` and `residual` work on requantised bytes."""
    steps = [step for step in spec.epilogue if step in ("table", "residual")]
    needs: dict[str, object] = {}
    if "requantize" not in spec.epilogue:
        needs["epilogue"] = (*spec.epilogue, "requantize")
    if spec.out_dtype not in ("int8", "uint8"):
        needs["out_dtype"] = "int8" if spec.a.is_signed else "uint8"
    if steps and needs:
        ways = [Proposal(needs, "requantised to bytes")] if spec.sums_integers else []
        lacks = "requantize is not built in" if "epilogue" in needs else f"C is {spec.out_dtype}"
        yield (
            f"the epilogue has {' and '.join(steps)}, for values that were requantised to int8 or "
            f"uint8, but {lacks}",
            [*ways, _without(spec, *steps)],
        )


def _out_faults(spec: Spec) -> Iterator[Fault]:
    out, acc = spec.out, spec.acc
    if "dequantize" in spec.epilogue and not acc.is_float:
        if not out.is_float or out.bits < 8:
            yield (
                f"out_dtype is {out.name}, but dequantize gives a float of 8 bits or more",
                [Proposal({"out_dtype": "float32"}, "C in float32"), _without(spec, "dequantize")],
            )
    elif out.block or out.is_float != acc.is_float or out.bits < 8 <= acc.bits:
        kind = "a float" if acc.is_float else "an integer"
        ways = [Proposal({"out_dtype": acc.stored.name}, "C in the accumulator's type")]
        can_dequantize = spec.is_multiply_add and not set(_NOT_WITH_DEQUANTIZE) & set(spec.epilogue)
        if out.is_float and not acc.is_float and can_dequantize:
            steps = (*spec.epilogue, "dequantize")
            ways.append(Proposal({"epilogue": steps}, "with dequantize, which gives floats"))
        yield (
            f"out_dtype is {out.name}, but the {acc.name} sums can only be stored as "
            f"{kind} of 8 bits or more",
            ways,
        )


def _without(spec: Spec, *steps: str) -> Proposal:
    kept = tuple(step for step in spec.epilogue if step not in steps)
    return Proposal({"epilogue": kept}, f"without {', '.join(steps)}")
