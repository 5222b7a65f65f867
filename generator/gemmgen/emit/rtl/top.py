"""The kernel's top module: the values that its template lays out."""

from typing import Any

from gemmgen.base.jinja import render
from gemmgen.design import buffers, datapath
from gemmgen.design.dot import dsp_use
from gemmgen.design.spec import Spec
from gemmgen.emit.rtl.pins import control_pins, master_pins
from gemmgen.emit.tables import table_context
from gemmgen_runtime.design_interface import Port
from gemmgen_runtime.interface import IMAGE_FLAGS
from gemmgen_runtime.registers import ADDRESS_BITS, COUNTERS, STATUS, status_bits

#: The layouts in the order of the bits of `shape_t.layouts`, highest first.
_LAYOUT_BITS = ("TT", "NT", "TN", "NN")


def render_top(spec: Spec) -> str:
    ports = spec.interface.ports
    return render(
        "rtl/top.sv.j2",
        camel=lambda name: name.title().replace("_", ""),
        control_pins=control_pins(),
        master_pins=master_pins(spec.bus_bytes),
        contents={port: _contents(spec, port) for port in ports},
        core_ports=sorted(ports, key=lambda port: (port.role, port.slice)),
        writer=spec.interface.pointers["c"].port,
        **design_context(spec),
        **_register_map(spec),
        **_record_masks(spec),
        **table_context(spec),
    )


def design_context(spec: Spec) -> dict[str, Any]:
    """For design.sv.j2, which gives the core's parameters."""
    return {
        "spec": spec,
        "shape": _shape(spec),
        "layout_bits": [int(name in spec.layouts) for name in _LAYOUT_BITS],
        "fabric": _fabric(spec),
        "arith": arith_counts(spec),
        "hazard": datapath.hazard_cycles(spec),
    }


def arith_counts(spec: Spec) -> dict[str, int]:
    """The fields of `arith_t` that are plain numbers."""
    dsp = dsp_use(spec)
    return {
        "k_width": spec.k_width,
        "products_per_dsp": dsp.products,
        "cascade": dsp.cascade,
        "field_stride": dsp.stride,
        "map_latency": datapath.map_latency(spec),
        "reduce_latency": datapath.reduce_latency(spec),
        "epilogue_latency": datapath.epilogue_latency(spec),
    }


def _shape(spec: Spec) -> dict[str, int]:
    """The fields of `shape_t` that are plain numbers."""
    names = (
        *("pes", "lanes", "inner_n", "inner_m", "a_width", "b_width", "a_burst", "drain_rows"),
        *("drain_elements", "drain_words", "store_elements", "bus_bytes", "b_ports"),
        "window_lanes",
    )
    return {
        **{name: getattr(spec, name) for name in names},
        "convolution": int(spec.convolution),
        "read_burst": buffers.READ_BURST,
        "read_depth": buffers.READ_DEPTH,
        "write_burst": buffers.WRITE_BURST,
        "write_depth": buffers.WRITE_DEPTH,
        "drain_depth": buffers.drain_depth(spec.pes),
    }


def _fabric(spec: Spec) -> str:
    """One of `fabric_e`. A kind of RAM is only asked for on a part that is known to have it."""
    board = spec.board
    if board and board.family == "xcup":
        return "WithUltraRam" if board.uram else "UltraScale"
    return "Series7" if board and board.family == "xc7" else "Any"


def _contents(spec: Spec, port: Port) -> str:
    if port.role == "b" and spec.b_ports > 1:
        return f"Share {port.slice} of B"
    return port.role.upper()


def _register_map(spec: Spec) -> dict[str, Any]:
    """Only the arguments that the design looks at get a register."""
    arguments = spec.interface.arguments.values()
    used = [argument for argument in arguments if argument.used]
    reports = [STATUS, *COUNTERS.values()]
    built_in = spec.interface.flag_bits.values()
    flags = [bit for bit in built_in if bit.name not in IMAGE_FLAGS]
    scalars = {scalar.name for step in spec.interface.steps for scalar in step.scalars}
    return {
        "address_bits": ADDRESS_BITS,
        "registers": [*used, *reports],
        "argument_words": max(argument.word_offsets.stop for argument in arguments) // 4,
        "argument_mask": sum(1 << at // 4 for argument in used for at in argument.word_offsets),
        "status_words": (max(report.word_offsets.stop for report in reports) - STATUS.offset) // 4,
        "status_bits": status_bits(spec.walks_images),
        "counters": COUNTERS,
        "layout_flags": [bit for bit in flags if bit.name.endswith("_transposed")],
        "image_flags": [bit for bit in built_in if bit.name in IMAGE_FLAGS],
        "epilogue_flags": [bit for bit in flags if not bit.name.endswith("_transposed")],
        "epilogue_scalars": [word for word in used if word.name.removesuffix("_hi") in scalars],
    }


def _record_masks(spec: Spec) -> dict[str, int]:
    """The words of the register map that a record holds, and those that start an address."""
    held = [argument for argument in spec.interface.call_arguments.values() if argument.used]
    return {
        "record_mask": sum(1 << at // 4 for argument in held for at in argument.word_offsets),
        "address_mask": sum(1 << argument.offset // 4 for argument in held if argument.is_pointer),
    }
