"""The Vitis HLS output: the kernel, its testbench and scripts, and stand-ins for simulation."""

import re
from collections.abc import Iterable
from importlib import resources
from typing import Any, NamedTuple

from gemmgen.base.jinja import render
from gemmgen.design import hls_sizing as sizing
from gemmgen.design import hls_streams
from gemmgen.design.spec import Spec
from gemmgen.emit.hls import arithmetic, spelling, testbench
from gemmgen.emit.tables import table_context
from gemmgen_runtime.design_interface import Pointer
from gemmgen_runtime.interface import (
    CHANNELS,
    FLAG_BITS,
    IMAGE_FLAGS,
    IMAGE_SCALARS,
    REPEAT,
    RESIDUAL_FRACTION_BITS,
    RESIDUAL_SCALE_BITS,
)
from gemmgen_runtime.windows import LINE_ENTRIES, MOST_WEIGHTED_TAPS

#: For a spec with no device, or with one that is not AMD's: the Alveo U250's.
_DEFAULT_PART = "xcu250-figd2104-2L-e"

_HEADERS = (
    *("top", "config", "vectors", "links", "streams", "counters", "bursts", "plan", "splitter"),
    "core",
)
#: The headers that hold the core's processes.
_CORE_HEADERS = ["epilogue", "feeder", "pe", "sequencer"]
_RENDERED = (
    *("Makefile", "kernel/top.cpp", "kernel/network.cpp"),
    *("test/testbench.cpp", "test/matrices.h", "test/reference.h", "test/expected.h"),
    *(f"kernel/{name}.h" for name in _HEADERS),
)
VITIS_SCRIPTS = ("hls_config.cfg", "run_hls.tcl")
_STAND_INS = ("ap_int", "hls_stream", "hls_burst_maxi", "clock", "runtime", "fiber", "scheduler")


class _Array(NamedTuple):
    """An array that the epilogue reads. `format` is its name in the C++."""

    name: str
    format: str
    step: str | None
    shape: str = "matrix"

    @property
    def kept(self) -> str:
        """The format of a per-column value on chip."""
        return "Shift" if self.name == "shift" else self.format


class _Factor(NamedTuple):
    """A scalar of the epilogue."""

    name: str
    format: str
    has_high_word: bool
    is_zero_point: bool


def files(spec: Spec) -> dict[str, str]:
    """The text of each file, by its path below hls/. The design must have passed `check`."""
    values = context(spec)
    paths = _RENDERED + (VITIS_SCRIPTS if values["for_vitis"] else ())
    paths += tuple(f"kernel/{name}.h" for name in _CORE_HEADERS + values["shell_headers"])
    paths += ("kernel/records.h", "kernel/queue.h", "test/program.h") if spec.programs else ()
    paths += ("kernel/convolution.h",) if spec.convolution else ()
    paths += ("kernel/image.h", "test/images.h") if spec.walks_images else ()
    paths += ("kernel/window_reads.h", "kernel/window_walk.h") if spec.window_lanes else ()
    templates = {path: path for path in paths} | arithmetic.templates(spec)
    if spec.epilogue:
        templates["kernel/finish.h"] = "kernel/finish.h"
    texts = {path: render(f"hls/{name}.j2", **values) for path, name in templates.items()}

    wiring = texts["kernel/network.cpp"] + texts["kernel/core.h"]
    processes = dict.fromkeys(re.findall(r"^ +(?!run_core)(\w+)\(", wiring, re.MULTILINE))
    texts["sim/concurrent.cpp"] = render("hls/sim/concurrent.cpp.j2", processes=processes, **values)
    return dict(sorted((texts | stand_ins(_STAND_INS)).items()))


def stand_ins(names: Iterable[str]) -> dict[str, str]:
    """The headers of sim/ that have these names."""
    folder = resources.files("gemmgen.templates") / "hls/sim"
    return {f"sim/{name}.h": (folder / f"{name}.h").read_text(encoding="utf-8") for name in names}


def namespace(spec: Spec) -> str:
    """Holds all but the top function, so that kernels of different names link into one program."""
    return f"{spec.name}_impl"


def context(spec: Spec) -> dict[str, Any]:
    """The values that the templates lay out."""
    return {
        "spec": spec,
        "namespace": namespace(spec),
        "cpp_format": spelling.cpp_format,
        "cpp_unsigned": spelling.cpp_unsigned,
        "constant": spelling.constant,
        **arithmetic.context(spec),
        **_interface(spec),
        **table_context(spec),
        **_images(spec),
        **_epilogue(spec),
        **_network(spec),
        **_testbench(spec),
        **_flow(spec),
    }


def _interface(spec: Spec) -> dict[str, Any]:
    arguments, of_call = spec.interface.arguments.values(), spec.interface.call_arguments.values()
    codes = (sum(FLAG_BITS[name].mask for name in _transposes(layout)) for layout in spec.layouts)
    unused = [a for a in arguments if isinstance(a, Pointer) and not a.used]
    flags = {*spec.interface.flag_bits, *(pointer.step for pointer in unused)}
    if sizing.reads_old_c(spec):  # its planner is that of the per-column arrays
        flags.add("columns_per_item")
    return {
        "arguments": list(arguments),
        # An unused pointer is passed on too, so that it can be given an access.
        "used_arguments": [a for a in of_call if a.used or a.is_pointer],
        "unused_pointers": unused,
        "adapters": sizing.adapters(spec),
        "flag_bits": [bit for name, bit in FLAG_BITS.items() if name in flags],
        "layout_mask": sum(1 << code for code in codes),
    }


def _transposes(layout: str) -> list[str]:
    """The bits of `flags` that select a layout."""
    return [f"{name}_transposed" for name, way in zip("ab", layout, strict=True) if way == "T"]


def _images(spec: Spec) -> dict[str, Any]:
    interface, scalars = spec.interface, (*IMAGE_SCALARS, CHANNELS, REPEAT)
    return {
        "image_flags": [spelling.constant(n) for n in IMAGE_FLAGS if n in interface.flag_bits],
        "image_scalars": [scalar.name for scalar in scalars if scalar.name in interface.arguments],
        "image_jobs": hls_streams.image_jobs(spec),
        "line_entries": LINE_ENTRIES,
        "line_cycles": sizing.LINE_CYCLES,
        "weighted_taps": MOST_WEIGHTED_TAPS,
        "window_sum_bits": sizing.WINDOW_SUM_BITS,
    }


def _epilogue(spec: Spec) -> dict[str, Any]:
    def array(pointer: Pointer) -> _Array:
        alias = spelling.format_alias(pointer.array.dtype)
        return _Array(pointer.name, alias, pointer.step, pointer.array.shape)

    steps, arguments = spec.interface.steps, spec.interface.arguments
    side_arrays = [array(pointer) for pointer in spec.interface.side_arrays]
    old_c = [_Array("c", "FormatC", step.name) for step in steps if step.reads_old_c]
    pointers = spec.interface.pointers
    on_bytes = [array(pointers[name]) for name in ("table", "residual") if name in pointers]
    factors = [
        _Factor(
            scalar.name,
            spelling.format_alias(scalar.dtype),
            has_high_word=arguments[scalar.name].format.bits > 32,
            is_zero_point=scalar.name.endswith("_zero"),
        )
        for step in steps
        for scalar in step.scalars
    ]
    return {
        "built_steps": [spelling.constant(step.name) for step in steps],
        "side_arrays": side_arrays,
        "per_column": [array(pointer) for pointer in sizing.per_column(spec)],
        "per_row": [array(pointer) for pointer in sizing.per_row(spec)],
        "reads_old_c": bool(old_c),
        "fetched": side_arrays + old_c + on_bytes,
        "byte_arrays": [array.name for array in on_bytes],
        "requantize_bits": sizing.requantize_bits(spec),
        "residual_bits": {"scale": RESIDUAL_SCALE_BITS, "fraction": RESIDUAL_FRACTION_BITS},
        "tiles_per_turn": hls_streams.tiles_per_turn(spec),
        "factors": factors,
    }


def _network(spec: Spec) -> dict[str, Any]:
    fetch = ["fetch"] if "fetch_inputs" in hls_streams.jobs(spec) else []
    engine = ["window_engine"] if spec.window_lanes else []
    return {
        "core_headers": _CORE_HEADERS,
        "shell_headers": ["decode", *fetch, "reader", *engine, "writer"],
        "segments": sizing.segments(spec),
        "core_jobs": hls_streams.core_jobs(spec),
        "operands": sizing.feeders(spec),
        "jobs": hls_streams.jobs(spec),
        "queues": hls_streams.queues(spec),
        "storage": hls_streams.storage(spec),
        "banks": hls_streams.banks(spec),
        "max_stream_bits": sizing.MAX_STREAM_BITS,
        "most_c_words": max(
            sizing.c_words(spec),
            sizing.column_words(spec),
            sizing.row_words(spec),
            sizing.table_words(spec),
        ),
    }


def _testbench(spec: Spec) -> dict[str, Any]:
    cases, steps_case = testbench.cases(spec), testbench.steps_case(spec)
    return {
        "test_cases": cases,
        "test_words": testbench.buffer_words(
            spec, [*cases, steps_case] if spec.epilogue else cases
        ),
        "steps_case": steps_case,
        "layout_flags": lambda layout: map(spelling.constant, _transposes(layout)),
        "scale_patterns": testbench.scale_patterns,
    }


def _flow(spec: Spec) -> dict[str, Any]:
    board = spec.board if spec.board and spec.board.family.startswith("xc") else None
    return {
        "part": board.part if board else _DEFAULT_PART,
        "is_default_part": board is None,
        # Vitis cannot build for a Lattice chip.
        "for_vitis": board is spec.board,
        # A Zynq takes the kernel as an IP block, and an accelerator card as an .xo.
        "as_ip": bool(board and not board.platform),
        "period_ns": f"{1000 / spec.clock_mhz:.3f}",
    }
