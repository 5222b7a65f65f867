"""The Python driver: one file, joined from the parts that a design needs."""

import json
from importlib import resources
from typing import Any

from gemmgen.base.jinja import render
from gemmgen.design.spec import Spec
from gemmgen.emit.host.register_map import register_map
from gemmgen.emit.host.stitching import Part, import_groups, read_part
from gemmgen_runtime.formats import Format
from gemmgen_runtime.interface import STEPS, Step

_DESIGN_KEYS = (
    *("name", "dtype", "b_dtype", "acc_dtype", "out_dtype", "map_op", "reduce_op", "layouts"),
    *("epilogue", "rounding", "units", "b_ports", "pes", "lanes", "k_width", "tile_n", "tile_m"),
    *("bus_bytes", "clock_mhz"),
)
_NOT_IN_NUMPY = ("bfloat", "float8", "float4")
#: The one format with no NaN has no infinity either, so a larger value would saturate unseen.
_E2M1_RANGE = (-6, 6)


def driver(spec: Spec) -> str:
    """The text of NAME_driver.py."""
    constants = render("host/design.py.j2", spec=spec, **register_map(spec), **_constants(spec))
    has_blocks = bool(spec.a.block or spec.b.block)
    if spec.streams:
        shared = [_shared("stream"), _shared("packing")]
        operands = ["packed_storage", "block_operands" if has_blocks else "ported_operands"]
    else:
        shared = [_shared("packing", only=("pack_bits", "unpack_bits"))]
        operands = ["plain_operands"]
    if has_blocks:
        shared += [_shared("block_encodings"), _shared("blocks")]
    if spec.units > 1:
        shared.append(_shared("split"))
    own = [
        *("values", "control", "runtime", "pynq_runtime", "xrt_runtime", "memory", "storage"),
        *operands,
        "several_units" if spec.units > 1 else "one_unit",
        *("arrays", "weight_zero", "product", "staging", "calls", "accelerator"),
    ]
    shared.append(_shared("zero_points"))
    parts = [_own("tables"), *shared, read_part(constants), *map(_own, own)]
    return render("host/driver.py.j2", spec=spec, parts=parts, imports=import_groups(parts))


def _own(name: str) -> Part:
    source = resources.files("gemmgen.templates") / "host" / "driver" / f"{name}.py"
    return read_part(source.read_text(encoding="utf-8"))


def _shared(name: str, only: tuple[str, ...] | None = None) -> Part:
    """A module that gemmgen uses too, so that both lay out and share a call alike."""
    source = resources.files("gemmgen_runtime") / f"{name}.py"
    return read_part(source.read_text(encoding="utf-8"), only)


def _constants(spec: Spec) -> dict[str, Any]:
    interface, board = spec.interface, spec.board
    options = {option for step in STEPS.values() for option in step.options}
    formats = {
        name: argument.format
        for name, argument in interface.arguments.items()
        if name in ("a", "b", *options)
    }
    elements = {name: (_python_type(fmt), fmt.bits) for name, fmt in formats.items()}
    limits = {
        name: (fmt.min, fmt.max)
        for name, fmt in formats.items()
        if fmt.bits < 8 and fmt.kind in ("int", "uint")
    }
    limits |= {name: _E2M1_RANGE for name, fmt in formats.items() if not fmt.has_nan}
    limits |= {p.name: p.array.limits for p in interface.side_arrays if p.array.limits}
    design = {key: getattr(spec, key) for key in _DESIGN_KEYS}
    megabytes = board.bank_megabytes if board else None
    return {
        "design": {
            key: _literal(value)
            for key, value in (design | {"multipliers": spec.all_multipliers}).items()
        },
        "elements": elements,
        "needs_ml_dtypes": any(name.startswith("ml_dtypes") for name, _ in elements.values()),
        "limits": _literal(limits),
        "steps": {name: _step_fields(step) for name, step in STEPS.items()},
        "side_arrays": json.dumps({p.name: p.array.shape for p in interface.side_arrays}),
        "banks": [
            {name: banks[pointer.port.index] for name, pointer in interface.pointers.items()}
            for banks in spec.port_banks
        ],
        "bank_kind": board.bank_kind if board else "memory",
        "bank_bytes": f"{megabytes} << 20" if megabytes else None,
    }


def _step_fields(step: Step) -> str:
    """Arrays switch a step on. Its scalars do so only if it has no array."""
    scalars, arrays = (tuple(p.name for p in group) for group in (step.scalars, step.arrays))
    fields = {"needs": arrays or scalars, "may_have": scalars if arrays else ()}
    given = [f"{key}={_literal(names)}" for key, names in fields.items() if names]
    if arrays and all(name.endswith("_scale") for name in arrays):
        given.append("neutral=1")
    return ", ".join(given)


def _literal(value: object) -> str:
    """Python's spelling of names and numbers, with the quotes that the rest of the file has."""
    return repr(value).replace("'", '"')


def _python_type(fmt: Format) -> str:
    if fmt.block:
        return "np.float64"
    if fmt.name.startswith(_NOT_IN_NUMPY):
        return f"ml_dtypes.{fmt.name}"
    return f"np.{fmt.kind}{max(fmt.bits, 8)}"
