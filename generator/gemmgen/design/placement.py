"""Which die each unit is on, and which memory banks each of its ports uses."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import cycle, islice
from typing import TYPE_CHECKING

from gemmgen.design.banks import MOST_BANKS, Entry, entry_of, span
from gemmgen.design.keys import MOST_UNITS

if TYPE_CHECKING:
    from gemmgen.design.devices import Device
    from gemmgen_runtime.machine import Machine


def unit_dies(board: Device | None, units: int) -> tuple[int, ...]:
    """The die of each unit, in rising order.

    Each unit goes where it has the most room, so a large die may get several and a small one none.
    """
    if board is None:
        return (0,) * units
    sizes = _die_sizes(board)
    placed: list[int] = []
    for _ in range(units):
        placed.append(max(range(board.dies), key=lambda die: sizes[die] / (placed.count(die) + 1)))
    return tuple(sorted(placed))


def filling_units(board: Device) -> int:
    """How many equal units fill the dies: one on the smallest, and several on much larger ones."""
    sizes = _die_sizes(board)
    smallest = min(filter(None, sizes), default=1)
    return min(sum(round(size / smallest) for size in sizes) or 1, MOST_UNITS)


def _die_sizes(board: Device) -> list[float]:
    """Each die's share of the chip's LUTs plus its share of the DSPs."""
    return [die.lut / board.lut + die.dsp / max(board.dsp, 1) for die in board.each_die]


def default_banks(spec: Machine, board: Device | None) -> tuple[Entry, ...]:
    """Where a program can feed one call's result to the next, C goes into A's bank."""
    entries = list(_banks_apart(board, spec.units, spec.b_ports))
    if spec.programs and spec.a == spec.out:
        entries[2::3] = entries[0::3]
    return tuple(entries)


def _banks_apart(board: Device | None, units: int, b_ports: int) -> tuple[Entry, ...]:
    """On HBM each port gets a bank of its own. On DDR each unit gets a bank of its own die."""
    if board is None:
        return (0, 0, 0)
    each = b_ports + 2
    if board.bank_kind == "HBM" and 3 < units * each <= board.bank_count:
        return tuple(
            entry
            for a in range(0, units * each, each)
            for entry in (a, entry_of(range(a + 1, a + 1 + b_ports)), a + 1 + b_ports)
        )
    if board.bank_kind != "DDR" or units == 1 or board.bank_count == 1:
        return board.default_banks
    entries: list[Entry] = []
    for die in unit_dies(board, units):
        near = [bank for bank, home in enumerate(board.bank_dies) if home == die]
        bank = min(near or range(board.bank_count), key=entries.count)
        entries += [bank, bank, bank]
    return tuple(entries)


def port_banks(
    entries: Sequence[Entry], board: Device | None, units: int, b_ports: int
) -> tuple[tuple[range, ...], ...]:
    """The banks of each unit's ports, in the order of `interface.ports`.

    Units that are not listed take the next free banks, and share when there are no more. B's ports
    divide a range among themselves. From a single bank they are dealt round the free banks and, on
    a DDR card, round those of A and C too.
    """
    count = board.bank_count if board else MOST_BANKS
    triples = [[span(entry) for entry in entries[at : at + 3]] for at in range(0, len(entries), 3)]
    del triples[units:]
    taken = {bank for triple in triples for banks in triple for bank in banks}

    def take(size: int) -> range | None:
        spans = (range(first, first + size) for first in range(count - size + 1))
        found = next((banks for banks in spans if taken.isdisjoint(banks)), None)
        taken.update(found or ())
        return found

    while len(triples) < units:
        like = {banks: take(len(banks)) or banks for banks in dict.fromkeys(triples[0])}
        triples.append([like[banks] for banks in triples[0]])

    is_ddr = board is not None and board.bank_kind != "HBM"
    result = []
    for a, b, c in triples:
        if len(b) > 1:
            starts = [len(b) * port // b_ports for port in range(b_ports + 1)]
            shares = [b[starts[p] : max(starts[p + 1], starts[p] + 1)] for p in range(b_ports)]
        elif is_ddr and (units > 1 or a == b == c):
            # The other banks are on other units' dies, or the spec keeps the unit to one bank.
            shares = [b] * b_ports
        else:
            dealt = [b, *filter(None, (take(1) for _ in range(1, b_ports)))]
            if is_ddr:
                dealt += (range(bank, bank + 1) for bank in (*a, *c))
            shares = list(islice(cycle(dict.fromkeys(dealt)), b_ports))
        result.append((a, shares[0], c, *shares[1:]))
    return tuple(result)
