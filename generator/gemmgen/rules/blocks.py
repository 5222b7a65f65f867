"""The part of the rule `formats` that concerns block formats."""

from collections.abc import Iterator

from gemmgen.design.spec import Spec
from gemmgen.rules.finding import Fault, Proposal
from gemmgen_runtime.formats import ALL_FORMATS, BLOCK_FORMATS, Format

#: Each group pays for a scale and a float addition, which fewer products would not be worth.
LEAST_GROUP = 8


def _is_offered(a: Format, b: Format) -> bool:
    """Like with like, and eight bits with four. A lane multiplies two integers or two floats, and
    FP4 can be either. The sums that meet a GGUF type's offsets need A's float32 scales."""
    if "gguf" in (a.name, b.name):
        return (a.name, b.name) == ("nbits8", "gguf")
    return a == b or ((a.bits, b.bits) == (8, 4) and (b.element.is_float or not a.element.is_float))


#: The names of A's and B's format, for every pair that can be built.
OFFERED = [
    (a.name, b.name)
    for a in BLOCK_FORMATS.values()
    for b in BLOCK_FORMATS.values()
    if _is_offered(a, b)
]


def block_faults(spec: Spec) -> Iterator[Fault]:
    """For a design with a block format in any of its four types."""
    usual = "float32" if spec.a.is_float or spec.a.block else "int32"
    for key, fmt in (("acc_dtype", spec.acc), ("out_dtype", spec.out)):
        if fmt.block:
            yield (
                f"{key} is {fmt.name}, but only A and B can have a block format",
                [Proposal({key: usual}, "the usual type")],
            )
            return
    if (spec.dtype, spec.b_dtype) not in OFFERED:
        nearest = sorted(OFFERED, key=lambda pair: _distance(spec, *pair))[:2]
        yield (
            f"dtype is {spec.dtype} and b_dtype is {spec.b_dtype}, a pair that is not offered; "
            f"the nearest is {' x '.join(nearest[0])}",
            [Proposal({"dtype": a, "b_dtype": b}, f"{a} x {b}") for a, b in nearest],
        )
        return
    if not spec.is_multiply_add:
        yield (
            f"the operators are {spec.map_op}/{spec.reduce_op}, but a block format is only "
            "multiplied and added",
            [Proposal({"map_op": "multiply", "reduce_op": "add"}, "a plain GEMM")],
        )
    if spec.acc_dtype != "float32":
        yield (
            f"acc_dtype is {spec.acc_dtype}, but block formats are summed in float32",
            [Proposal({"acc_dtype": "float32"}, "a float32 accumulator")],
        )
    block = min(fmt.block.size for fmt in (spec.a, spec.b) if fmt.block)
    if not LEAST_GROUP <= spec.k_width <= block:
        yield (
            f"k_width is {spec.k_width}, but a lane takes from {LEAST_GROUP} elements to a whole "
            f"block of {block} under one scale",
            [Proposal({"k_width": min(max(spec.k_width, LEAST_GROUP), block)}, "the nearest")],
        )


def _distance(spec: Spec, a_name: str, b_name: str) -> tuple[int, ...]:
    """Weights are dearer to change than activations. Then precision counts, and then kinship."""
    a, b = ALL_FORMATS[a_name], ALL_FORMATS[b_name]
    assert a.block and b.block
    return (
        (a != spec.a) + (b != spec.b),
        b != spec.b,
        abs(a.bits - spec.a.bits) + abs(b.bits - spec.b.bits),
        a.block.scale != b.block.scale,
        (a.element.is_float != spec.a.element.is_float)
        + (b.element.is_float != spec.b.element.is_float),
    )
