"""The C driver, for bare metal and Linux UIO."""

from typing import NamedTuple

from gemmgen.base.jinja import render
from gemmgen.design.spec import Spec
from gemmgen.emit.host.flows import flows
from gemmgen.emit.host.register_map import register_map
from gemmgen.emit.tables import table_context
from gemmgen_runtime import windows
from gemmgen_runtime.formats import FORMATS, Format
from gemmgen_runtime.gguf_types import GGUF_TYPES
from gemmgen_runtime.interface import IMAGE_FLAGS, RESIDUAL_FRACTION_BITS
from gemmgen_runtime.records import PROGRAM_BITS

_DRIVER = ("driver.h", "driver.c", "packing.c")
_GGUF = ("gguf.h", "gguf.c")
_UIO = ("uio.h", "uio.c")
_NATIVE_FLOATS = {"float32": "float", "float64": "double"}
#: What only a program can end in.
_PROGRAM_RESULTS = {
    **{bit.name: bit.meaning for bit in PROGRAM_BITS.values()},
    "no_report": "the kernel left no report; was it reset, or is the table cached?",
    "not_cleared": "the table still holds the last run's report; no register was written",
    "table_full": "the table has no room for another call",
}
_RANGE_RESULTS = {
    "out_of_range": "pad_value, a zero point or a scale is out of range; memory untouched"
}


class _Field(NamedTuple):
    """A member of the arguments' struct. One of 64 bits stands for two registers."""

    name: str
    format: Format
    meaning: str
    is_pointer: bool


def c_type(fmt: Format) -> str:
    """The type of a value in C. A float that C lacks is its bit pattern."""
    if fmt.name in _NATIVE_FLOATS:
        return _NATIVE_FLOATS[fmt.name]
    return f"{'int' if fmt.kind == 'int' else 'uint'}{max(fmt.bits, 8)}_t"


def files(spec: Spec) -> dict[str, str]:
    """The text of each file, by its path below host/."""
    fields, registers = _fields(spec), register_map(spec)
    flag_bits = spec.interface.flag_bits
    operands = {"a": spec.a, "b": spec.b}
    types = {"a_value": spec.a.element, "b_value": spec.b.element, "c_value": spec.out}
    types |= {f"{role}_scale": fmt.block.scale for role, fmt in operands.items() if fmt.block}
    context = {
        "spec": spec,
        "name": spec.name,
        "prefix": spec.name.upper(),
        "c_type": c_type,
        "types": types,
        "operands": operands,
        "fields": fields,
        "pointers": [pointer for pointer in spec.interface.call_pointers.values() if pointer.used],
        "float_scalars": list({f.format: None for f in fields if f.format.name in _NATIVE_FLOATS}),
        "flag_bits": flag_bits,
        "faults": registers["fault_bits"],
        "counters": registers["counters"],
        "further_results": (_PROGRAM_RESULTS if spec.programs else {})
        | (_RANGE_RESULTS if spec.walks_images or "residual" in spec.epilogue else {}),
        "scale_one": 1 << RESIDUAL_FRACTION_BITS,
        "image_flags": sum(bit.mask for bit in IMAGE_FLAGS.values() if bit.name in flag_bits),
        "limits": windows,
        "gguf_types": GGUF_TYPES,
        **table_context(spec),
    }
    ways = flows(spec)
    names = _DRIVER + (_UIO if ways.zynq else ()) + (_GGUF if spec.b_dtype == "gguf" else ())
    return {f"{spec.name}_{name}": render(f"host/c/{name}.j2", **context) for name in names}


def _fields(spec: Spec) -> list[_Field]:
    fields = []
    for name, argument in spec.interface.call_arguments.items():
        if not argument.used or name.endswith("_hi"):
            continue
        if argument.is_pointer:
            fields.append(_Field(name, FORMATS["uint64"], argument.meaning, is_pointer=True))
        elif f"{name}_hi" in spec.interface.arguments:
            meaning = f"for `{argument.step}`, in {argument.format.name}"
            fields.append(_Field(name, argument.format, meaning, is_pointer=False))
        else:
            fields.append(_Field(name, argument.format, argument.meaning, is_pointer=False))
    return fields
