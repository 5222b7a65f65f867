"""The simulated memories, as the cycle model and the RTL bench both see them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from gemmgen.base.errors import InputError
from gemmgen.design.spec import Spec
from gemmgen.timing.shares import Extent
from gemmgen.timing.sizes import Number

MEMORIES = ("ideal", "ddr", "device", "hostile")
#: The roles of a unit's ports. B may have several ports, which move in step.
PORTS = ("a", "b", "c")

#: Cycles from a read's address to its data, and from a write's last word to its response.
LATENCY = 64
#: What the shortest burst costs a bank, in words.
LEAST_BURST = 4


class Channel(NamedTuple):
    """One port's way to memory. Rates are bus words a cycle."""

    #: Ports that name the same bank share its rate. None where a port waits for no other.
    bank: str | None = None
    bank_rate: float = 1
    port_rate: float = 1
    #: The bursts that may be open in each direction, or None for any number.
    in_flight: int | None = None


class Bank(NamedTuple):
    """A bank as one unit sees it."""

    name: str
    words_per_cycle: float
    #: By role, how many ports claim it. A port of a unit with less work counts for less than one.
    claims: dict[str, Number]

    @property
    def ports(self) -> tuple[str, ...]:
        return tuple(self.claims)


class UnitMemory(NamedTuple):
    """What limits the ports of one unit. Of banks that are loaded alike, one stands for all."""

    banks: tuple[Bank, ...]
    port_rate: float
    in_flight: int | None


def validate_memory(spec: Spec, memory: str) -> None:
    if memory not in MEMORIES:
        raise InputError(f"memory is {memory!r}, but it must be one of {', '.join(MEMORIES)}")
    if memory == "device" and spec.board is None:
        raise InputError("memory is 'device', but the spec has no device; set one, such as u250")


def channels(spec: Spec, memory: str) -> tuple[tuple[Channel, ...], ...]:
    """By unit, and then in the order of `interface.ports`. A range counts as its first bank."""
    board = spec.board
    if memory != "device" or board is None:
        channel = Channel("the shared memory") if memory == "ddr" else Channel()
        return ((channel,) * len(spec.interface.ports),) * spec.units
    bank_rate = board.bank_gbps * board.bank_efficiency * 1000 / spec.clock_mhz / spec.bus_bytes
    limits = (bank_rate, min(board.port_bytes / spec.bus_bytes, 1), board.bursts_in_flight)
    return tuple(
        tuple(Channel(f"{board.bank_kind} bank {span[0]}", *limits) for span in unit)
        for unit in spec.port_banks
    )


def peak_words(spec: Spec, memory: str) -> float:
    """The most bus words that the ports of all units can read in a cycle."""
    ports = Counter(channel for unit in channels(spec, memory) for channel in unit)
    return sum(
        min(count * channel.port_rate, channel.bank_rate if channel.bank else count)
        for channel, count in ports.items()
    )


class Wiring:
    """Which ports of which units meet on each bank."""

    def __init__(self, spec: Spec, memory: str) -> None:
        by_unit = channels(spec, memory)
        self._channel = by_unit[0][0]
        users: dict[str, list[tuple[str, int]]] = {}
        for unit, ports in enumerate(by_unit):
            for port, channel in zip(spec.interface.ports, ports, strict=True):
                if channel.bank:
                    users.setdefault(channel.bank, []).append((port.role, unit))
        #: For each unit, its banks by their users.
        self._banks: list[dict[tuple[tuple[str, int], ...], str]] = [{} for _ in by_unit]
        for name, claims in users.items():
            for _, unit in claims:
                self._banks[unit].setdefault(tuple(sorted(claims)), name)
        firsts: dict[object, int] = {}
        for unit, own in enumerate(self._banks):
            pattern = sorted(sorted((role, u == unit) for role, u in claims) for claims in own)
            firsts.setdefault(repr(pattern), unit)
        #: The first unit of each kind of wiring. No later one of its kind has more work.
        self.distinct_units = tuple(firsts.values())

    def neighbours(self, unit: int, cut: Sequence[Extent]) -> list[tuple[Extent, UnitMemory]]:
        """The unit and those that share a bank with it. Units that work alike are listed as one."""
        met = {user for users in self._banks[unit] for _, user in users} | {unit}
        alike: dict[tuple[Extent, str], list[int]] = {}
        for other in sorted(met):
            if cut[other].elements:
                alike.setdefault((cut[other], repr(self._together([other]))), []).append(other)
        return [(extent, self._together(units)) for (extent, _), units in alike.items()]

    def _together(self, units: list[int]) -> UnitMemory:
        return self.seen_by(units[0], [int(unit in units) for unit in range(len(self._banks))])

    def seen_by(self, unit: int, work: Sequence[Number]) -> UnitMemory:
        """`work` is that of every unit, as a multiple of this one's."""
        rate, seen = self._channel.bank_rate, []
        for users, name in self._banks[unit].items():
            claims: dict[str, Number] = {}
            for role, user in users:
                claims[role] = claims.get(role, 0) + work[user]
            seen.append(Bank(name, rate, claims))
        return UnitMemory(tuple(seen), self._channel.port_rate, self._channel.in_flight)


def wiring(spec: Spec, memory: str) -> Wiring:
    return _wiring(spec, spec.board, memory)


@lru_cache(maxsize=64)
def _wiring(spec: Spec, _board: object, memory: str) -> Wiring:
    """The board is part of the key, since a device file may change under its name."""
    return Wiring(spec, memory)
