"""The simulated memories, as the model sees them."""

from dataclasses import dataclass

from gemmgen.base.errors import InputError
from gemmgen.design.spec import Spec

MEMORIES = ("ideal", "ddr", "device", "hostile")
PORTS = ("a", "b", "c")

#: Cycles from a read's address to its data, and from a write's last word to its response.
LATENCY = 64
#: What the shortest burst costs a shared memory, in words.
LEAST_BURST = 4
LONGEST_READ = 32
LONGEST_WRITE = 16


@dataclass(frozen=True)
class Bank:
    """A memory whose time some of the ports share."""

    name: str
    ports: tuple[str, ...]
    words_per_cycle: float


def validate_memory(spec: Spec, memory: str) -> None:
    if memory not in MEMORIES:
        raise InputError(f"memory is {memory!r}, but it must be one of {', '.join(MEMORIES)}")
    if memory == "device" and spec.board is None:
        raise InputError("memory is 'device', but the spec has no device; set one, such as u250")


def banks(spec: Spec, memory: str) -> tuple[Bank, ...]:
    """What limits the ports, besides one word a cycle each."""
    if memory == "ddr":
        return (Bank("the shared memory", PORTS, 1),)
    if memory != "device" or spec.board is None:
        return ()
    rate = spec.board.bank_gbps * 1000 / spec.clock_mhz / spec.bus_bytes
    return tuple(
        Bank(
            f"{spec.board.bank_kind} bank {number}",
            tuple(port for port, bank in zip(PORTS, spec.banks, strict=True) if bank == number),
            rate,
        )
        for number in sorted(set(spec.banks))
    )
