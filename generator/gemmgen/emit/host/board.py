"""Where each unit and each of its ports goes on a board."""

from dataclasses import dataclass
from itertools import cycle
from typing import Any

from gemmgen.design import buffers
from gemmgen.design.banks import entry_of
from gemmgen.design.spec import Spec
from gemmgen.emit.host.flows import flows
from gemmgen.emit.rtl.pins import control_pins, master_pins
from gemmgen_runtime.records import table_of

#: A Zynq's high-performance ports. Those with a way of their own to the DDR come first: HP1 shares
#: one with HP2 and HPC0 with HPC1, and on a Zynq-7000 HP0 with HP1 and HP2 with HP3.
_ZYNQ_PORTS = {
    "zynq7": ("HP0", "HP2", "HP1", "HP3"),
    "zynqmp": ("HP0", "HP1", "HP3", "HPC0", "HP2", "HPC1"),
}
#: AXI Interconnect and SmartConnect take no more than this from one master.
_BURSTS_IN_FLIGHT = 32


@dataclass(frozen=True)
class Unit:
    #: As link.cfg names it.
    name: str
    #: None where it is left to the tools.
    die: int | None
    #: The bank, or the Zynq's port, of each master. Pointers would not do, since Vitis renames
    #: those that are keywords of Verilog, such as `table`.
    memories: dict[str, str]


@dataclass(frozen=True)
class IpPin:
    direction: str
    name: str
    bits: int
    #: How many of them the packaged IP has.
    kept_bits: int


def board_context(spec: Spec) -> dict[str, Any]:
    board = spec.board
    names = ("part", "platform", "board_part", "processor")
    is_card = not board or board.bank_kind != "PS"
    memories = _card_banks(spec) if is_card else _zynq_ports(spec)
    has_floorplan = spec.units > 1 and board is not None and board.dies > 1
    units = [
        Unit(
            f"{spec.name}_{unit + 1}",
            die if has_floorplan else None,
            {f"m_axi_{port.bundle}": memories[unit, port.index] for port in spec.interface.ports},
        )
        for unit, die in enumerate(spec.unit_dies)
    ]
    return {
        **{name: getattr(board, name, None) or "" for name in names},
        "flows": flows(spec),
        "is_card": is_card,
        # Only C's port writes.
        "master_modes": {
            f"m_axi_{port.bundle}": "READ_WRITE" if port.role == "c" else "READ_ONLY"
            for port in spec.interface.ports
        },
        "units": units,
        "zynq_masters": _zynq_masters(spec),
        "clock_hz": round(spec.clock_mhz * 1e6),
        "card_mhz": max(int(spec.clock_mhz), 1),
        "buses": _buses(spec),
        "bursts_in_flight": _BURSTS_IN_FLIGHT,
        "longest_burst": max(
            buffers.READ_BURST, buffers.WRITE_BURST, spec.programs * table_of(spec).record_words
        ),
    }


def _card_banks(spec: Spec) -> dict[tuple[int, int], str]:
    """By unit and port."""
    kind = spec.board.bank_kind if spec.board else "DDR"
    return {
        (unit, port): f"{kind}[{entry_of(banks)}]"
        for unit, ports in enumerate(spec.port_banks)
        for port, banks in enumerate(ports)
    }


def _zynq_ports(spec: Spec) -> dict[tuple[int, int], str]:
    """By unit and port. Where there are more than three masters, B's choose first."""
    ports: tuple[str, ...] = _ZYNQ_PORTS[(spec.board and spec.board.processor) or "zynqmp"]
    masters = [(unit, port) for unit in range(spec.units) for port in spec.interface.ports]
    if len(masters) == 3:
        ports = tuple(sorted(ports[:3]))
    else:
        masters.sort(key=lambda master: master[1].role != "b")
    return {(unit, port.index): name for (unit, port), name in zip(masters, cycle(ports))}


def _zynq_masters(spec: Spec) -> dict[str, list[str]]:
    """The unit and the name of each master that a port of the processor serves."""
    masters: dict[str, list[str]] = {}
    for (unit, index), name in sorted(_zynq_ports(spec).items()):
        bundle = spec.interface.ports[index].bundle
        masters.setdefault(name, []).append(f"{unit} m_axi_{bundle}")
    return masters


def _buses(spec: Spec) -> dict[str, list[IpPin]]:
    buses = {"s_axi_control": control_pins()}
    buses |= {f"m_axi_{port.bundle}": master_pins(spec.bus_bytes) for port in spec.interface.ports}
    return {
        bus: [IpPin(p.direction, p.name, p.bits, _axi4_bits(p.name, p.bits)) for p in pins]
        for bus, pins in buses.items()
    }


def _axi4_bits(pin: str, bits: int) -> int:
    if pin == "WID" or pin.endswith("USER"):
        return 0
    return 1 if pin.endswith("LOCK") else bits
