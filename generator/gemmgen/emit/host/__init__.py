"""The host side: a driver, a register header, an XRT example, and the scripts for a board."""

from typing import Any

from gemmgen.base.jinja import render
from gemmgen.design.spec import Spec
from gemmgen.emit.host import c_driver, driver
from gemmgen.emit.host.board import board_context
from gemmgen.emit.host.register_map import register_map
from gemmgen_runtime import registers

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
        templates |= {name: name for name in _AMD_ONLY} | {f"{spec.name}_ip.v": "ip.v"}
    context = {"spec": spec, **register_map(spec), **_layouts(spec), **board_context(spec)}
    context["prefix"] = spec.name.upper()
    texts = {name: render(f"host/{source}.j2", **context) for name, source in templates.items()}
    return {**driver.files(spec), **texts, **c_driver.files(spec)}


def _layouts(spec: Spec) -> dict[str, Any]:
    a, b = (registers.FLAG_BITS[f"{name}_transposed"].mask for name in "ab")
    flags = {layout: a * (layout[0] == "T") + b * (layout[1] == "T") for layout in spec.layouts}
    return {"layout": spec.layouts[0], "layout_flags": flags}
