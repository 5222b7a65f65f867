"""Which die each unit is on, and which memory banks each of its ports uses."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from gemmgen.design.banks import MOST_BANKS, Entry, entry_of, span

if TYPE_CHECKING:
    from gemmgen.design.devices import Device


def unit_dies(board: Device | None, units: int) -> tuple[int, ...]:
    """The die of each unit. The largest dies are taken first, and shared once all are taken."""
    dies = board.each_die if board else ()
    order = sorted(range(len(dies)), key=lambda die: -dies[die].lut) or [0]
    return tuple(sorted(order[unit % len(order)] for unit in range(units)))


def default_banks(board: Device | None, units: int, b_ports: int) -> tuple[Entry, ...]:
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

    Units and ports of B that are not listed take the next free banks, and share when there are no
    more. B's ports divide a range among themselves.
    """
    count = board.bank_count if board else MOST_BANKS
    triples = [[span(entry) for entry in entries[at : at + 3]] for at in range(0, len(entries), 3)]
    del triples[units:]
    taken = {bank for triple in triples for banks in triple for bank in banks}

    def take(size: int, otherwise: range) -> range:
        spans = (range(first, first + size) for first in range(count - size + 1))
        found = next((banks for banks in spans if taken.isdisjoint(banks)), otherwise)
        taken.update(found)
        return found

    while len(triples) < units:
        like = {banks: take(len(banks), banks) for banks in dict.fromkeys(triples[0])}
        triples.append([like[banks] for banks in triples[0]])

    # A unit on a die of a DDR card keeps to its own bank, since the others are on other dies.
    may_spread = units == 1 or board is None or board.bank_kind == "HBM"
    result = []
    for a, b, c in triples:
        if len(b) > 1:
            starts = [len(b) * port // b_ports for port in range(b_ports + 1)]
            shares = [b[starts[p] : max(starts[p + 1], starts[p] + 1)] for p in range(b_ports)]
        else:
            shares = [b, *(take(1, b) if may_spread else b for _ in range(1, b_ports))]
        result.append((a, shares[0], c, *shares[1:]))
    return tuple(result)
