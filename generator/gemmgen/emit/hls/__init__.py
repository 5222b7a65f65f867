"""The Vitis HLS output: the kernel, its testbench and scripts, and stand-ins for simulation."""

import re
from importlib import resources
from typing import Any, NamedTuple

from gemmgen.base.jinja import render
from gemmgen.design import datapath
from gemmgen.design import hls_sizing as sizing
from gemmgen.design.registers import ARGUMENTS, FLAG_BITS, Register
from gemmgen.design.spec import Spec
from gemmgen.emit.hls import spelling, testbench

#: For a spec with no device, or with one that is not AMD's: the Alveo U250's.
_DEFAULT_PART = "xcu250-figd2104-2L-e"

_RENDERED = (
    "Makefile",
    "hls_config.cfg",
    "run_hls.tcl",
    "test/testbench.cpp",
    *(f"kernel/{name}.cpp" for name in ("top", "network")),
    *(
        f"kernel/{name}.h"
        for name in (
            *("top", "network", "processes", "config", "vectors", "streams", "counters", "bursts"),
            *("decode", "reader", "feeder", "sequencer", "operands", "lanes", "pe", "epilogue"),
            "writer",
        )
    ),
)
_STAND_INS = ("ap_int", "hls_stream", "hls_burst_maxi", "runtime", "fiber", "scheduler")


class _PerColumn(NamedTuple):
    """An array with a value for each column of C."""

    name: str
    format: str
    step: str


_PER_COLUMN = (
    _PerColumn("bias", "FormatSum", "bias"),
    _PerColumn("multiplier", "Int32", "requantize"),
    _PerColumn("shift", "Int32", "requantize"),
)


def files(spec: Spec) -> dict[str, str]:
    """The text of each file, by its path below hls/. The design must have passed `check`."""
    context = _context(spec)
    family = "float" if spec.acc.is_float else "integer"
    templates = {path: path for path in _RENDERED}
    templates["kernel/formats.h"] = f"kernel/formats_{family}.h"
    templates["kernel/operators.h"] = f"kernel/operators_{family}.h"
    for path, needed in (
        ("kernel/finish.h", spec.epilogue),
        ("kernel/fetch.h", context["fetched"]),
    ):
        if needed:
            templates[path] = path
    texts = {path: render(f"hls/{name}.j2", **context) for path, name in templates.items()}

    processes = dict.fromkeys(re.findall(r"^  (\w+)\(", texts["kernel/network.cpp"], re.MULTILINE))
    texts["sim/concurrent.cpp"] = render(
        "hls/sim/concurrent.cpp.j2", processes=processes, **context
    )
    for name in _STAND_INS:
        source = resources.files("gemmgen.templates") / f"hls/sim/{name}.h"
        texts[f"sim/{name}.h"] = source.read_text(encoding="utf-8")
    return dict(sorted(texts.items()))


def namespace(spec: Spec) -> str:
    """Holds all but the top function, so that kernels of different names link into one program."""
    return f"{spec.name}_impl"


def _context(spec: Spec) -> dict[str, Any]:
    per_column = [array for array in _PER_COLUMN if array.step in spec.epilogue]
    fetched = [(array.name, "ColumnWords") for array in per_column]
    fetched += [("c", "OldWords")] * ("accumulate" in spec.epilogue)
    layout_codes = [(layout[0] == "T") + 2 * (layout[1] == "T") for layout in spec.layouts]
    cases = testbench.cases(spec)
    board = spec.board if spec.board and spec.board.family.startswith("xc") else None
    return {
        "spec": spec,
        "namespace": namespace(spec),
        "cpp_format": spelling.cpp_format,
        "cpp_unsigned": spelling.cpp_unsigned,
        "flag": spelling.flag,
        "formats": {
            "FormatA": spec.a,
            "FormatB": spec.b,
            "FormatSum": spec.acc,
            "FormatC": spec.out,
        },
        "map_function": spelling.map_function(spec),
        "bind_add": spelling.binding(spec, "add"),
        "bind_multiply": spelling.binding(spec, "mul"),
        "hazard_cycles": datapath.hls_hazard_cycles(spec),
        "products_per_dsp": sizing.products_per_dsp(spec),
        "operands": sizing.operands(spec),
        "ports": sizing.ports(spec),
        "open_writes": sizing.OPEN_WRITES,
        "depths": sizing.depths(spec),
        "storage": sizing.storage(spec),
        "arguments": list(ARGUMENTS.values()),
        "used_arguments": _used_arguments(spec, per_column),
        "flag_bits": FLAG_BITS.values(),
        "built_layouts": sum(1 << code for code in layout_codes),
        "built_steps": [spelling.flag(step) for step in spec.epilogue],
        "per_column": per_column,
        "fetched": fetched,
        "tiles_per_turn": sizing.tiles_per_turn(spec),
        "uses_factors": "scale" in spec.epilogue
        or "requantize" in spec.epilogue
        or ("accumulate" in spec.epilogue and spec.is_multiply_add),
        # The sequencer, the epilogue, the writer, and the processes that fetch for the epilogue.
        "c_jobs": 3 + bool(fetched) + len(per_column),
        "test_cases": cases,
        "test_words": testbench.buffer_words(spec, cases),
        "part": board.part if board else _DEFAULT_PART,
        "is_default_part": board is None,
        # A Zynq takes the kernel as an IP block, and an accelerator card as an .xo.
        "as_ip": bool(board and not board.platform),
        "period_ns": f"{1000 / spec.clock_mhz:.3f}",
    }


def _used_arguments(spec: Spec, per_column: list[_PerColumn]) -> list[Register]:
    unused = {array.name for array in _PER_COLUMN if array not in per_column}
    if not spec.epilogue:
        unused |= {"alpha", "alpha_hi", "beta", "beta_hi", "c_zero"}
    return [argument for name, argument in ARGUMENTS.items() if name not in unused]
