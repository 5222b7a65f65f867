"""The system in LiteX's terms: `python -m gemmgen.system.gateware` reads design.json and writes
soc.v, cpu.v, their memories' contents and map.json.

It runs as a process of its own, because LiteX logs, changes folders and keeps global state. The
board and the simulation differ only in their clock, their serial port and the DRAM's pins.
"""

import json
import shutil
from pathlib import Path
from typing import Any

from litedram.frontend.axi import LiteDRAMAXI2Native, LiteDRAMAXIPort
from litedram.init import get_sdram_phy_init_sequence
from litedram.modules import MT48LC16M16
from litedram.phy.model import SDRAMPHYModel
from litex.build.generic_platform import Pins, Subsignal
from litex.build.io import CRG
from litex.build.sim import SimPlatform
from litex.soc.integration.export import get_csr_json
from litex.soc.integration.soc import SoCRegion
from litex.soc.integration.soc_core import SoCCore
from litex.soc.interconnect.axi import AXILiteInterface
from litex_boards.targets.radiona_ulx3s import BaseSoC
from migen import ClockSignal, Constant, Instance, ResetSignal, Signal

_ROM_BYTES = 0x8000
_L2_BYTES = 8192
_KERNEL_BASE = 0x8000_0000
#: Words of reads that each of the kernel's ports may have on their way.
_READ_DEPTH = 16

_SIMULATED_PINS = [
    ("sys_clk", 0, Pins(1)),
    (
        "serial",
        0,
        *(
            Subsignal(f"{end}_{pin}", Pins(1))
            for end in ("source", "sink")
            for pin in ("valid", "ready")
        ),
        *(Subsignal(f"{end}_data", Pins(8)) for end in ("source", "sink")),
    ),
]
_CONTROL_PINS = {
    "aw": {"valid": "i", "ready": "o", "addr": "i"},
    "w": {"valid": "i", "ready": "o", "data": "i", "strb": "i"},
    "b": {"valid": "o", "ready": "i", "resp": "o"},
    "ar": {"valid": "i", "ready": "o", "addr": "i"},
    "r": {"valid": "o", "ready": "i", "data": "o", "resp": "o"},
}
_ADDRESS_PINS = {"valid": "o", "ready": "i", "addr": "o", "len": "o", "size": "o", "burst": "o"}
_MASTER_PINS = {
    "aw": _ADDRESS_PINS,
    "w": {"valid": "o", "ready": "i", "data": "o", "strb": "o", "last": "o"},
    "b": {"valid": "i", "ready": "o", "resp": "i"},
    "ar": _ADDRESS_PINS,
    "r": {"valid": "i", "ready": "o", "data": "i", "resp": "i", "last": "i"},
}


def _system(clock_hz: int, on_board: bool) -> Any:
    common = {
        "cpu_type": "vexriscv",
        "integrated_rom_size": _ROM_BYTES,
        "integrated_rom_init": [0] * (_ROM_BYTES // 4),  # the firmware replaces this file
        "timer_uptime": True,
        "ident_version": False,
    }
    if on_board:
        return BaseSoC("LFE5U-85F", sys_clk_freq=clock_hz, l2_size=_L2_BYTES, **common)
    soc = SoCCore(SimPlatform("SIM", _SIMULATED_PINS), clock_hz, uart_name="sim", **common)
    soc.crg = CRG(soc.platform.request("sys_clk"))
    chip = MT48LC16M16(clock_hz, "1:1")
    soc.sdrphy = SDRAMPHYModel(chip, data_width=16, clk_freq=clock_hz)
    soc.add_sdram("sdram", phy=soc.sdrphy, module=chip, l2_cache_size=_L2_BYTES)
    return soc


def _add_kernel(soc: Any, design: dict[str, Any]) -> None:
    """The registers go on the CPU's bus, and each master gets a port of the DRAM controller."""
    control = AXILiteInterface(data_width=32, address_width=32)
    region = SoCRegion(_KERNEL_BASE, 1 << design["address_bits"], cached=False)
    soc.bus.add_slave("kernel", control, region)
    pins = _pins("s_axi_control", control, _CONTROL_PINS)
    for name in ("AWADDR", "ARADDR"):
        pins[f"i_s_axi_control_{name}"] = pins[f"i_s_axi_control_{name}"][: design["address_bits"]]
    for bundle in design["bundles"]:
        master = LiteDRAMAXIPort(data_width=design["bus_bits"], address_width=32)
        port = soc.sdram.crossbar.get_port(data_width=design["bus_bits"])
        origin = soc.bus.regions["main_ram"].origin
        soc.submodules += LiteDRAMAXI2Native(
            master, port, r_buffer_depth=_READ_DEPTH, base_address=origin
        )
        prefix = f"m_axi_{bundle}"
        pins |= _pins(prefix, master, _MASTER_PINS)
        pins |= {f"i_{prefix}_{pin}": Constant(0, 1) for pin in ("RID", "RUSER", "BID", "BUSER")}
        for channel in ("aw", "ar"):  # the kernel's addresses have 64 bits
            address = Signal(64, name=f"{bundle}_{channel}_address")
            pins[f"o_{prefix}_{channel.upper()}ADDR"] = address
            soc.comb += getattr(master, channel).addr.eq(address)
    soc.specials += Instance(
        design["name"], name="kernel", i_ap_clk=ClockSignal(), i_ap_rst_n=~ResetSignal(), **pins
    )


def _pins(prefix: str, bus: Any, channels: dict[str, dict[str, str]]) -> dict[str, Any]:
    return {
        f"{direction}_{prefix}_{channel.upper()}{pin.upper()}": getattr(getattr(bus, channel), pin)
        for channel, pins in channels.items()
        for pin, direction in pins.items()
    }


def main() -> None:
    design = json.loads(Path("design.json").read_text())
    soc = _system(design["clock_hz"], design["on_board"])
    _add_kernel(soc, design)
    soc.finalize()
    if design["on_board"]:
        soc.build(build_dir=".", build_name="soc", run=False)
    else:
        soc.platform.get_verilog(soc.get_fragment(), name="soc", regular_comb=False).write("soc.v")
    addresses = json.loads(get_csr_json(soc.csr_regions, soc.constants, soc.mem_regions))
    controller = soc.sdram.controller.settings
    start_up, _ = get_sdram_phy_init_sequence(controller.phy, controller.timing)
    found = {
        "registers": {name: entry["addr"] for name, entry in addresses["csr_registers"].items()},
        "memories": addresses["memories"],
        "l2_bytes": _L2_BYTES,
        "dram_start_up": start_up,
    }
    shutil.copy(next(path for path, *_ in soc.platform.sources if "VexRiscv" in path), "cpu.v")
    Path("map.json").write_text(json.dumps(found))


if __name__ == "__main__":
    main()
