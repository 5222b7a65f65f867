"""The signals of the kernel's AXI ports, as Vitis names them."""

from dataclasses import dataclass

from gemmgen_runtime.registers import ADDRESS_BITS


@dataclass(frozen=True)
class Pin:
    """One signal of an AXI port. An output with a `tie` never changes."""

    direction: str
    name: str
    bits: int = 1
    tie: int | None = None


def _address_channel(channel: str, bus_bytes: int) -> list[Pin]:
    return [
        Pin("output", f"{channel}VALID"),
        Pin("input", f"{channel}READY"),
        Pin("output", f"{channel}ADDR", 64),
        Pin("output", f"{channel}ID", 1, 0),
        Pin("output", f"{channel}LEN", 8),
        Pin("output", f"{channel}SIZE", 3, bus_bytes.bit_length() - 1),
        Pin("output", f"{channel}BURST", 2, 1),
        Pin("output", f"{channel}LOCK", 2, 0),
        Pin("output", f"{channel}CACHE", 4, 3),
        Pin("output", f"{channel}PROT", 3, 0),
        Pin("output", f"{channel}QOS", 4, 0),
        Pin("output", f"{channel}REGION", 4, 0),
        Pin("output", f"{channel}USER", 1, 0),
    ]


def master_pins(bus_bytes: int) -> list[Pin]:
    """The 45 signals that Vitis gives an m_axi bundle."""
    return [
        *_address_channel("AW", bus_bytes),
        Pin("output", "WVALID"),
        Pin("input", "WREADY"),
        Pin("output", "WDATA", 8 * bus_bytes),
        Pin("output", "WSTRB", bus_bytes),
        Pin("output", "WLAST"),
        Pin("output", "WID", 1, 0),
        Pin("output", "WUSER", 1, 0),
        *_address_channel("AR", bus_bytes),
        Pin("input", "RVALID"),
        Pin("output", "RREADY", 1, 1),
        Pin("input", "RDATA", 8 * bus_bytes),
        Pin("input", "RLAST"),
        Pin("input", "RID"),
        Pin("input", "RUSER"),
        Pin("input", "RRESP", 2),
        Pin("input", "BVALID"),
        Pin("output", "BREADY", 1, 1),
        Pin("input", "BRESP", 2),
        Pin("input", "BID"),
        Pin("input", "BUSER"),
    ]


def control_pins() -> list[Pin]:
    """The 17 signals of the AXI4-Lite slave."""
    return [
        Pin("input", "AWVALID"),
        Pin("output", "AWREADY"),
        Pin("input", "AWADDR", ADDRESS_BITS),
        Pin("input", "WVALID"),
        Pin("output", "WREADY"),
        Pin("input", "WDATA", 32),
        Pin("input", "WSTRB", 4),
        Pin("output", "BVALID"),
        Pin("input", "BREADY"),
        Pin("output", "BRESP", 2, 0),
        Pin("input", "ARVALID"),
        Pin("output", "ARREADY"),
        Pin("input", "ARADDR", ADDRESS_BITS),
        Pin("output", "RVALID"),
        Pin("input", "RREADY"),
        Pin("output", "RDATA", 32),
        Pin("output", "RRESP", 2, 0),
    ]
