"""The host side: the drivers, a register header, and the scripts that the board needs."""

from typing import Any

from gemmgen.base.jinja import render
from gemmgen.design.spec import Spec
from gemmgen.emit.host import blas, c_driver, cpp, driver, ggml
from gemmgen.emit.host.board import board_context
from gemmgen.emit.host.flows import flows
from gemmgen.emit.host.register_map import register_map
from gemmgen_runtime.interface import FLAG_BITS


def files(spec: Spec) -> dict[str, str]:
    """The text of each file in host/, by its name."""
    context = {"spec": spec, **register_map(spec), **_layouts(spec), **board_context(spec)}
    context["prefix"] = spec.name.upper()
    texts = {name: render(f"host/{source}.j2", **context) for name, source in _sources(spec)}
    for part in (driver, c_driver, cpp, blas, ggml):
        texts |= part.files(spec)
    return texts


def _sources(spec: Spec) -> list[tuple[str, str]]:
    """Each file that the board needs, with its template."""
    ways, has_rtl = flows(spec), "rtl" in spec.outputs
    needed = {
        "Makefile": ways.amd,
        "settings.tcl": ways.amd if has_rtl else ways.zynq,
        "package_ip.tcl": ways.amd and has_rtl,
        "export_ip.tcl": ways.ip and has_rtl,
        "package_xo.tcl": ways.xrt and has_rtl,
        "link.cfg": ways.xrt,
        "xrt_example.cpp": ways.xrt,
        "zynq.tcl": ways.zynq,
    }
    sources = [(f"{spec.name}_registers.h", "registers.h")]
    if ways.amd and has_rtl:
        sources.append((f"{spec.name}_ip.v", "ip.v"))
    return sources + [(name, name) for name, is_needed in needed.items() if is_needed]


def _layouts(spec: Spec) -> dict[str, Any]:
    a, b = (FLAG_BITS[f"{name}_transposed"].mask for name in "ab")
    flags = {layout: a * (layout[0] == "T") + b * (layout[1] == "T") for layout in spec.layouts}
    return {"layout": spec.layouts[0], "layout_flags": flags}
