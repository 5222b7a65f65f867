"""Memory banks and ranges of them, as a spec writes them."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from gemmgen.base import values

#: A bank's number, or a range such as "0:7", which includes both ends.
Entry = int | str

MOST_BANKS = 256
_bank = values.whole(MOST_BANKS - 1, least=0)


def parse_banks(value: Any) -> tuple[Entry, ...]:
    """Three entries, for A, B and C, and three more for each further unit that is listed."""
    if isinstance(value, str):
        value = re.sub(r"(?<=[0-9]) *(:|\.\.) *(?=[0-9])", ":", value)
        if pairs := re.findall(r"""\b([A-Za-z]\w*)['"]?\s*[=:]\s*['"]?([^\s,;}'"]+)""", value):
            value = dict(pairs) if len(pairs) == 3 else {}
    if isinstance(value, Mapping):
        by_port = {str(port).lower(): bank for port, bank in value.items()}
        value = [by_port.get(port) for port in "abc"] if len(value) == 3 else []
    try:
        entries = [_entry(entry) for item in values.items(value) for entry in _unit_or_entry(item)]
    except ValueError:
        entries = []
    if not entries or len(entries) % 3:
        raise ValueError(
            "it needs three bank numbers from 0 to 255, for A, B and C, such as [0, 1, 1]; "
            "an entry may be a range such as 0:7, and each further unit may add three more"
        )
    return tuple(entries)


def _unit_or_entry(item: Any) -> Sequence[Any]:
    if not isinstance(item, list | tuple | Mapping):
        return [item]
    unit = parse_banks(item)
    if len(unit) != 3:
        raise ValueError
    return unit


def _entry(value: Any) -> Entry:
    first, colon, last = str(value).replace("..", ":").partition(":")
    banks = range(_bank(first), _bank(last if colon else first) + 1)
    if not banks:
        raise ValueError
    return entry_of(banks)


def span(entry: Entry) -> range:
    """The banks of an entry."""
    first, _, last = str(entry).partition(":")
    return range(int(first), int(last or first) + 1)


def entry_of(banks: range) -> Entry:
    """Consecutive banks, as a spec and a link file write them."""
    return banks[0] if len(banks) == 1 else f"{banks[0]}:{banks[-1]}"
