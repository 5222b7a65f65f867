"""Which headers hold a design's arithmetic, and the constants that they need."""

from typing import Any

from gemmgen.design import datapath, dot
from gemmgen.design import hls_sizing as sizing
from gemmgen.design.spec import Spec
from gemmgen.emit.hls import spelling
from gemmgen_runtime import widths


def templates(spec: Spec) -> dict[str, str]:
    """The template of each header, by its path below hls/."""
    fused = widths.is_fused(spec)
    lanes = "lanes_cascade" if sizing.dsp_use(spec).cascade else "lanes_fused" if fused else "lanes"
    paths = ["kernel/formats.h", "kernel/operands.h"]
    if fused:
        paths.append("kernel/fixed_point.h")
    if spec.a.block:
        paths += ["kernel/scales.h", "kernel/groups.h"]
    if sizing.dsp_use(spec).cascade:
        paths.append("kernel/skew.h")
    return {path: path for path in paths} | {
        "kernel/operators.h": f"kernel/operators_{'float' if spec.acc.is_float else 'integer'}.h",
        "kernel/lanes.h": f"kernel/{lanes}.h",
    }


def context(spec: Spec) -> dict[str, Any]:
    dsp, integers = sizing.dsp_use(spec), widths.integer_operands(spec)
    stored = [pointer.format for pointer in spec.interface.pointers.values() if pointer.used]
    are_floats = [fmt.element.is_float for fmt in (*stored, spec.acc)]
    values: dict[str, Any] = {
        "has_floats": any(are_floats),
        "has_integers": not all(are_floats),
        "formats": {
            "FormatA": spec.a,
            "FormatB": spec.b,
            "FormatSum": spec.acc,
            "FormatC": spec.out,
        },
        "hazard_cycles": datapath.hls_hazard_cycles(spec),
        "operators": spelling.operators(spec),
        "map_function": spelling.map_function(spec),
        "bind_add": spelling.binding(spec, "add"),
        "bind_multiply": spelling.binding(spec, "mul"),
        "bind_integer_multiply": spelling.binding(spec, "mul", of_floats=False),
        "bind_float_multiply": spelling.binding(spec, "mul", of_floats=True),
        "dsp": dsp,
        "fused": widths.is_fused(spec),
        "integers": integers,
    }
    if integers and dsp.cascade:
        least, most = dot.product_range(*integers)
        values |= {
            "least_product": least,
            "field_bits": ((most - least) * dsp.cascade).bit_length(),
            "packed_bits": sizing.packed_bits(spec),
            "factor_power": -sum(fmt.element.is_float for fmt in (spec.a, spec.b)),
        }
    if widths.is_fused(spec):
        scales = [fmt.block.full_scale for fmt in (spec.a, spec.b) if fmt.block]
        values |= {
            "sum_bits": widths.sum_bits(spec),
            "sums_exactly": widths.sums_exactly(spec),
            "fraction_bits": widths.fraction_bits(spec),
            "factor_bits": widths.factor_bits(spec),
            "scale_product_bits": sum(map(widths.significand_bits, scales)),
        }
    return values
