"""The part of the `formats` rule that is about `convolution` and `window_lanes`."""

from collections.abc import Iterator

from gemmgen.design.spec import Spec
from gemmgen.rules.finding import Fault, Proposal
from gemmgen_runtime.registers import STATUS


def image_faults(spec: Spec) -> Iterator[Fault]:
    parts = {"convolution": False, "window_lanes": 0}
    for key, unset in parts.items():
        if getattr(spec, key):
            without = Proposal({key: unset}, f"without {key}")
            for cause, ways in _faults(spec, key):
                yield f"{key} is {str(getattr(spec, key)).lower()}, but {cause}", [*ways, without]
    end = max(argument.word_offsets.stop for argument in spec.interface.arguments.values())
    if end > STATUS.offset:
        yield (
            f"the kernel's arguments end at {end:#x}, but its status register is at "
            f"{STATUS.offset:#x}",
            [Proposal({"b_ports": spec.b_ports // 2}, "fewer ports, each of which has an address")],
        )


def _faults(spec: Spec, key: str) -> Iterator[Fault]:
    if not spec.is_multiply_add:
        yield (
            f"it needs multiply/add, and the operators are {spec.map_op}/{spec.reduce_op}",
            [Proposal({"map_op": "multiply", "reduce_op": "add"}, "a plain GEMM")],
        )
    elif spec.a_packed:
        yield f"dtype is {spec.dtype}, a block format, which has no pixels in memory", []
    elif key == "window_lanes" and not spec.has_byte_operands:
        yield (
            f"the window engine takes int8 and uint8, and A and B are {spec.dtype} and "
            f"{spec.b_dtype}",
            [],
        )
    elif all(layout[0] == "T" for layout in spec.layouts):
        layouts = (f"N{spec.layouts[0][1]}", *spec.layouts)
        yield (
            "an image needs a layout that starts with N, and none is built in",
            [Proposal({"layouts": layouts}, f"with {layouts[0]}")],
        )
