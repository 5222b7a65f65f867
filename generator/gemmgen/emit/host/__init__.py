"""The host side: a driver, a register header, an XRT example, and the scripts for a board."""

from typing import Any

from gemmgen.base.jinja import render
from gemmgen.design import registers
from gemmgen.design.spec import Spec
from gemmgen.emit.host import c_driver
from gemmgen.emit.host.driver import driver
from gemmgen.emit.host.register_map import register_map

#: The port, 0 to 2, through which each pointer argument is followed.
_PORTS = {"a": 0, "b": 1, "c": 2, "bias": 2, "multiplier": 2, "shift": 2}
#: A Zynq's high-performance ports, one for each of the kernel's. HP2 shares a DDR port with HP1.
_ZYNQ_PORTS = {"zynq7": ("HP0", "HP1", "HP2"), "zynqmp": ("HP0", "HP1", "HP3")}
_AMD_ONLY = (
    "Makefile",
    "link.cfg",
    "package_ip.tcl",
    "package_xo.tcl",
    "settings.tcl",
    "xrt_example.cpp",
    "zynq.tcl",
)


def files(spec: Spec) -> dict[str, str]:
    """The text of each file in host/, by its name."""
    templates = {f"{spec.name}_registers.h": "registers.h"}
    if not spec.board or spec.board.family != "ecp5":
        templates |= {name: name for name in _AMD_ONLY}
    context = {"spec": spec, **register_map(spec), **_layouts(spec), **_board(spec)}
    context["prefix"] = spec.name.upper()
    texts = {name: render(f"host/{source}.j2", **context) for name, source in templates.items()}
    return {f"{spec.name}_driver.py": driver(spec), **texts, **c_driver.files(spec)}


def _layouts(spec: Spec) -> dict[str, Any]:
    a, b = (registers.FLAG_BITS[f"{name}_transposed"].mask for name in "ab")
    flags = {layout: a * (layout[0] == "T") + b * (layout[1] == "T") for layout in spec.layouts}
    return {"layout": spec.layouts[0], "layout_flags": flags}


def _board(spec: Spec) -> dict[str, Any]:
    board = spec.board
    if board and board.bank_kind == "PS":
        memories = list(_ZYNQ_PORTS[board.processor or "zynqmp"])
    else:
        memories = [f"{board.bank_kind if board else 'DDR'}[{bank}]" for bank in spec.banks]
    names = ("part", "platform", "board_part", "processor")
    return {
        **{name: getattr(board, name, None) or "" for name in names},
        "memories": {name: memories[port] for name, port in _PORTS.items()},
        "clock_hz": round(spec.clock_mhz * 1e6),
    }
