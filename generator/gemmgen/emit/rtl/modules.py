"""Which files of hw/ a design needs.

A module is needed if a needed one names it, unless that happens only in generate branches that the
design does not take. Tools elaborate only the branch that is taken, and do not look for the others'
modules. A module too many does no harm, so the conditions here may be wider than the RTL's.
"""

import re
from functools import cache
from importlib import resources

from gemmgen.design.dot import dsp_use
from gemmgen.design.spec import Spec
from gemmgen_runtime.interface import STEPS
from gemmgen_runtime.widths import integer_operands, is_fused

#: The folders of hw/ that make up a kernel.
_FOLDERS = ("common", "arith", "memory", "array", "window", "epilogue", "control", "stream")
_INSTANCE = re.compile(r"^ *(gg_\w+) +(?:#|u_)", re.MULTILINE)
_PACKAGE = re.compile(r"gg_\w*pkg(?=::)")


def needed_by(top: str, spec: Spec) -> dict[str, str]:
    """The text of each file that the source `top` needs, by its path, in compile order."""
    left_out = {name for name, is_used in _optional(spec).items() if not is_used}
    found: dict[str, str] = {}

    def add_those_in(source: str) -> None:
        for name in dict.fromkeys(_PACKAGE.findall(source) + _INSTANCE.findall(source)):
            path, text = _library()[name]
            if name not in left_out and path not in found:
                add_those_in(text)
                found[path] = text

    add_those_in(top)
    packages = [path for path in found if path.endswith("_pkg.sv")]  # each after those it uses
    return {path: found[path] for path in (*packages, *sorted(found.keys() - packages))}


@cache
def _library() -> dict[str, tuple[str, str]]:
    """The path and the text of every module and package, by its name."""
    hw = resources.files("gemmgen.hw")
    return {
        file.name.removesuffix(".sv"): (f"{folder}/{file.name}", file.read_text(encoding="utf-8"))
        for folder in _FOLDERS
        for file in (hw / folder).iterdir()
    }


def _optional(spec: Spec) -> dict[str, bool]:
    """Whether the design takes a generate branch that holds each of these modules."""
    fused, integers, dsp = is_fused(spec), integer_operands(spec) is not None, dsp_use(spec)
    floats, steps = spec.acc.is_float, set(spec.epilogue)
    operators = {spec.reduce_op} | (set() if fused else {spec.map_op})
    scales = spec.is_multiply_add and bool(steps & {"scale", "accumulate"})
    blocks, dequantizes = bool(spec.a.block or spec.b.block), "dequantize" in steps
    has_sides, reads_c = any(STEPS[step].arrays for step in steps), "accumulate" in steps
    # A is stored along K in the layouts N?, and B in the layouts ?T.
    transposes = [
        role not in spec.streams
        and (spec.k_width > 1 or any(layout[index] == along_k for layout in spec.layouts))
        for index, (role, along_k) in enumerate((("a", "N"), ("b", "T")))
    ]
    return {
        "gg_decode": fused,
        "gg_dot_terms": fused,
        "gg_fused_sum": not integers,
        "gg_dot_unpack": blocks or not integers,
        "gg_scale_mul": blocks,
        "gg_plane": blocks,
        "gg_fp_terms": floats and not fused,
        "gg_fp_add": floats and ("add" in operators or "bias" in steps),
        "gg_fp_mul": dequantizes or (floats and (scales or "multiply" in operators)),
        "gg_fp_min_max": floats and bool(operators & {"min", "max"}),
        "gg_fp_unpack": floats or dequantizes,
        "gg_fp_pack": floats or dequantizes,
        "gg_int_terms": integers,
        "gg_int_cascades": dsp.cascade != 0,
        "gg_int_tree": dsp.cascade == 0,
        "gg_int_packed_mul": dsp.products > 1,
        "gg_int_path_add": spec.map_op == "add" and spec.reduce_op in ("min", "max"),
        **{f"gg_stage_{step}": step in steps for step in STEPS},
        "gg_stage_relu": "relu" in steps and "requantize" not in steps,
        "gg_stage_byte_relu": "relu" in steps and bool(steps & {"table", "residual"}),
        "gg_table_loader": "table" in steps,
        "gg_stage_quantize": spec.quantizer is not None,
        "gg_column_buffer": has_sides,
        **dict.fromkeys(("gg_side_reader", "gg_side_inputs"), has_sides or reads_c),
        **dict.fromkeys(("gg_packed_runs", "gg_wide_reader"), bool(spec.streams)),
        "gg_unpacker": bool(spec.streams) or spec.is_stream_block,
        **dict.fromkeys(("gg_operand_blocks", "gg_reorder"), len(spec.streams) < 2),
        "gg_image_check": spec.walks_images,
        "gg_conv_reader": spec.convolution,
        "gg_transposer": any(transposes),
        "gg_window_engine": bool(spec.window_lanes),
    }
