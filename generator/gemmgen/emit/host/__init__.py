"""The host side: a driver, a register header, an XRT example, and the scripts for a board."""

from typing import Any

from gemmgen.base.jinja import render
from gemmgen.design import registers
from gemmgen.design.formats import FORMATS, Format
from gemmgen.design.spec import Spec

#: The port, 0 to 2, through which each pointer argument is followed.
_PORTS = {"a": 0, "b": 1, "c": 2, "bias": 2, "multiplier": 2, "shift": 2}
#: A Zynq's high-performance ports, one for each of the kernel's. HP2 shares a DDR port with HP1.
_ZYNQ_PORTS = {"zynq7": ("HP0", "HP1", "HP2"), "zynqmp": ("HP0", "HP1", "HP3")}
_NOT_IN_NUMPY = ("bfloat", "float8")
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
    templates = {f"{spec.name}_{name}": name for name in ("driver.py", "registers.h")}
    if not spec.board or spec.board.family != "ecp5":
        templates |= {name: name for name in _AMD_ONLY}
    context = {"spec": spec, **_register_map(), **_elements(spec), **_layouts(spec), **_board(spec)}
    context["prefix"] = spec.name.upper()
    return {name: render(f"host/{source}.j2", **context) for name, source in templates.items()}


def _register_map() -> dict[str, Any]:
    status_bits = registers.STATUS_BITS
    return {
        "hex": "0x{:02X}".format,
        "control": list(registers.CONTROL.values()),
        "ctrl": registers.CONTROL["ctrl"],
        "ctrl_bits": registers.CTRL_BITS,
        "arguments": list(registers.ARGUMENTS.values()),
        "masters": {name: f"m_axi_gmem{port}" for name, port in _PORTS.items()},
        "flag_bits": list(registers.FLAG_BITS.values()),
        "status": registers.STATUS,
        "status_bits": list(status_bits.values()),
        # A dropped start does not harm the run that was under way.
        "fault_bits": [bit for bit in status_bits.values() if bit.name != "start_ignored"],
        "counters": list(registers.COUNTERS.values()),
    }


def _elements(spec: Spec) -> dict[str, Any]:
    formats = {"a": spec.a, "b": spec.b, "c": spec.out}
    formats |= dict.fromkeys(("alpha", "beta", "bias"), spec.acc)
    formats |= dict.fromkeys(("multiplier", "shift", "c_zero"), FORMATS["int32"])
    return {
        "elements": [(name, _python_type(fmt), fmt.bits) for name, fmt in formats.items()],
        "needs_ml_dtypes": any(fmt.name.startswith(_NOT_IN_NUMPY) for fmt in formats.values()),
    }


def _python_type(fmt: Format) -> str:
    if fmt.name.startswith(_NOT_IN_NUMPY):
        return f"ml_dtypes.{fmt.name}"
    return f"np.{fmt.kind}{max(fmt.bits, 8)}"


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
