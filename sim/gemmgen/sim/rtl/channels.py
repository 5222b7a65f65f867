"""The way from each port to its bank."""

from typing import NamedTuple

from gemmgen.design.spec import Spec


class Channel(NamedTuple):
    bank: str | None
    bank_rate: float
    port_rate: float
    in_flight: int | None


def channels(spec: Spec, memory: str) -> list[list[Channel]]:
    """By unit, and then in the order of the interface's ports."""
    board = spec.board
    if memory != "device" or board is None:
        return [[Channel("shared", 1, 1, None) for _ in unit] for unit in spec.port_banks]
    rate = board.bank_gbps * board.bank_efficiency * 1000 / spec.clock_mhz / spec.bus_bytes
    port_rate = min(1, board.port_bytes / spec.bus_bytes)
    return [
        [Channel(str(banks[0]), rate, port_rate, board.bursts_in_flight) for banks in unit]
        for unit in spec.port_banks
    ]
