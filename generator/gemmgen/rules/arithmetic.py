"""The rules on number formats: `formats` and `overflow`."""

from collections.abc import Iterator
from itertools import chain

from gemmgen.design.accumulator import (
    DEFAULT_TERMS,
    INTEGERS,
    default_accumulator,
    has_narrow_integers,
)
from gemmgen.design.dot import MAX_FUSED
from gemmgen.design.spec import Spec
from gemmgen.rules import fixed_point
from gemmgen.rules.blocks import block_faults
from gemmgen.rules.epilogue import epilogue_faults
from gemmgen.rules.finding import Fault, Finding, Proposal, Subject, refuse_any
from gemmgen.rules.images import image_faults
from gemmgen_runtime.formats import FORMATS, Format
from gemmgen_runtime.operators import OPERATORS, terms_that_fit

#: With a largest safe K below this, nobody can be counting on worst-case values.
_TINY_K = 16


def formats(subject: Subject) -> Finding:
    spec = subject.spec
    operators = "" if spec.is_multiply_add else f", {spec.map_op} then {spec.reduce_op}"
    summary = f"{spec.dtype} x {spec.b_dtype}{operators}, summed in {spec.acc_dtype}"
    return refuse_any(
        chain(_faults(spec), image_faults(spec)), f"{summary}, stored as {spec.out_dtype}"
    )


def _faults(spec: Spec) -> Iterator[Fault]:
    same_b = Proposal({"b_dtype": spec.dtype}, "B in the type of A")
    if spec.is_fixed_point and (faults := list(fixed_point.input_faults(spec))):
        yield from faults
        return
    if any(fmt.block for fmt in (spec.a, spec.b, spec.acc, spec.out)):
        yield from block_faults(spec)
    elif spec.a.is_float != spec.b.is_float:
        yield (
            f"dtype is {spec.dtype} and b_dtype is {spec.b_dtype}, but A and B must both be "
            "integers or both be floats",
            [same_b, Proposal({"dtype": spec.b_dtype}, "A in the type of B")],
        )
    elif need := _acc_need(spec, spec.acc):
        family = FORMATS.values() if spec.a.is_float else INTEGERS
        fitting = [fmt for fmt in family if not _acc_need(spec, fmt)]
        signed = spec.a.is_signed or spec.b.is_signed
        usual = 32 if spec.is_multiply_add else 0
        default = default_accumulator(spec)
        fitting.sort(
            key=lambda fmt: (
                fmt.name != default,
                fmt.is_signed != signed,
                fmt.bits < usual,
                fmt.bits,
            )
        )
        wider = [Proposal({"acc_dtype": fmt.name}, "an accumulator that does") for fmt in fitting]
        yield f"acc_dtype is {spec.acc_dtype}, but it must {need}", wider[:2] or [same_b]
    if spec.a.is_float and spec.b.is_float:
        yield from _float_faults(spec)
    yield from (fixed_point.result_faults if spec.is_fixed_point else epilogue_faults)(spec)


def _acc_need(spec: Spec, acc: Format) -> str | None:
    """What `acc` lacks as the accumulator of this design, if anything."""
    inputs = " and ".join(dict.fromkeys((spec.dtype, spec.b_dtype)))
    exact = acc.holds(spec.a) and acc.holds(spec.b)
    if spec.a.is_float:
        return None if exact and acc.bits >= 16 else f"hold {inputs} exactly, in 16 bits or more"
    bits = max(8, spec.a.bits, spec.b.bits)
    if acc.is_float or acc.bits < bits:
        return f"be an integer of {bits} bits or more, for {inputs} inputs"
    if not exact and (OPERATORS[spec.map_op].ordered or OPERATORS[spec.reduce_op].ordered):
        return f"hold every value of {inputs}, or min and max would compare wrapped numbers"
    return None


def _float_faults(spec: Spec) -> Iterator[Fault]:
    for key, instead in (("map_op", "min"), ("reduce_op", "max")):
        if OPERATORS[getattr(spec, key)].bitwise:
            integers = {"dtype": f"uint{spec.a.bits}", "b_dtype": f"uint{spec.a.bits}"}
            yield (
                f"{key} is {getattr(spec, key)}, which works on bits, but {spec.dtype} is a float",
                [
                    Proposal(integers, "integers of the same width"),
                    Proposal({key: instead}, "an operator that floats have"),
                ],
            )
    most = MAX_FUSED if spec.is_multiply_add else 1
    if spec.k_width > most:
        reason = (
            f"a lane fuses at most {most} float products"
            if spec.is_multiply_add
            else f"floats are fused only under multiply/add, not {spec.map_op}/{spec.reduce_op}"
        )
        lanes = {"k_width": most, "lanes": spec.lanes * max(spec.k_width // most, 1)}
        yield (
            f"k_width is {spec.k_width}, but {reason}",
            [Proposal({"k_width": most}, "the most"), Proposal(lanes, "more lanes instead")],
        )


def overflow(subject: Subject) -> Finding:
    spec, safe = subject.spec, subject.spec.safe_terms
    if safe is None:
        return _overflow_of_other_reductions(spec)
    k = max((problem.k for problem in subject.work), default=0)
    limit = f"a sum of worst-case terms fits {spec.acc_dtype} up to K = {safe:,}"
    if not safe:
        limit = f"even one worst-case term overflows {spec.acc_dtype}"
    fate = "are refused" if spec.refuses_wrapping else "wrap, as numpy's do"
    if "acc_dtype" not in spec.given and has_narrow_integers(spec) and safe < DEFAULT_TERMS:
        wanted = default_accumulator(spec)
        kept = "keep it as it is" if spec.is_fixed_point else "let large sums wrap"
        return Finding(
            "warning",
            f"{limit}, and larger sums {fate}: a bus word of {spec.bus_bytes} bytes has no room "
            f"for the 64 bits in which memory holds {wanted}, which needs bus_bytes 8",
            [
                Proposal({"acc_dtype": wanted, "bus_bytes": 8}, "a wider bus"),
                Proposal({"acc_dtype": spec.acc_dtype}, kept),
            ],
        )
    if safe < _TINY_K and (k > safe or not subject.work):
        return Finding("note", f"{limit}; {'larger' if safe else 'such'} sums {fate}")
    if k <= safe:
        return Finding("info", limit)
    wider = (
        Proposal({"acc_dtype": fmt.name}, f"safe up to K = {terms:,}")
        for fmt in INTEGERS
        if fmt.kind == spec.acc.kind and (terms := terms_that_fit(spec.term_range, fmt)) >= k
    )
    return Finding("warning", f"{limit}, but K is {k:,}: sums of extreme values {fate}", wider)


def _overflow_of_other_reductions(spec: Spec) -> Finding:
    if any(fmt.is_float or fmt.block for fmt in (spec.a, spec.b, spec.acc)):
        return Finding("info", "applies to integer sums only")
    if spec.reduce_op == "multiply":
        return Finding("note", f"products along K wrap in {spec.acc_dtype}, as numpy's do")
    if spec.map_op == "add" and spec.reduce_op in ("min", "max"):
        limit = spec.acc.max if spec.reduce_op == "min" else spec.acc.min
        return Finding("info", f"sums saturate in {spec.acc_dtype}, where {limit:,} is infinity")
    return Finding("info", f"does not apply to {spec.map_op}/{spec.reduce_op}")
