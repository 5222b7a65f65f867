"""A design's registers, as the host templates take them."""

from typing import Any

from gemmgen.design.spec import Spec
from gemmgen_runtime import registers
from gemmgen_runtime.interface import FLAG_BITS
from gemmgen_runtime.records import PROGRAM_BITS


def register_map(spec: Spec) -> dict[str, Any]:
    interface, status_bits = spec.interface, registers.status_bits(spec.walks_images)
    return {
        "hex": "0x{:02X}".format,
        "control": list(registers.CONTROL.values()),
        "ctrl": registers.CONTROL["ctrl"],
        "ctrl_bits": registers.CTRL_BITS,
        "arguments": list(interface.arguments.values()),
        "masters": {name: f"m_axi_{p.port.bundle}" for name, p in interface.pointers.items()},
        "flag_bits": list(FLAG_BITS.values()),
        "status": registers.STATUS,
        "status_bits": [*status_bits, *(PROGRAM_BITS.values() if spec.programs else ())],
        "fault_bits": [bit for bit in registers.FAULT_BITS if bit in status_bits],
        "counters": list(registers.COUNTERS.values()),
    }
