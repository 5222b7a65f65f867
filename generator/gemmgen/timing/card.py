"""What a call on a PCIe card costs besides its kernel: launches, and transfers over the link."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from math import prod
from typing import Any

from gemmgen.base.units import format_bytes, format_seconds, plural
from gemmgen.design.card_costs import (
    LAUNCH_SECONDS,
    LINK_BYTES_PER_SECOND,
    QUEUED_LAUNCH_SECONDS,
    TRANSFER_SECONDS,
)
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing.bounds import as_timed
from gemmgen_runtime.formats import Format
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.split import Share


def is_card(spec: Spec) -> bool:
    """Whether the device has a Vitis platform, and no processor that shares its memory."""
    return bool(spec.board and spec.board.platform and not spec.board.processor)


@dataclass(frozen=True, repr=False)
class CardCost:
    """For work whose matrices all start and end on the host. Nothing overlaps."""

    launches: int
    launch_seconds: float
    transfers: int
    transferred: int
    transfer_seconds: float
    #: The part of `transfer_seconds` that goes to B, which weights that stay on the card save.
    b_transfer_seconds: float

    @property
    def seconds(self) -> float:
        return self.launch_seconds + self.transfer_seconds

    def to_dict(self) -> dict[str, Any]:
        return {**asdict(self), "seconds": self.seconds}

    def __repr__(self) -> str:
        starts = "1 launch" if self.launches == 1 else f"{self.launches:,} launches"
        return (
            f"about {format_seconds(self.launch_seconds)} for {starts}, and "
            f"{format_seconds(self.transfer_seconds)} for {plural(self.transfers, 'transfer')} of "
            f"{format_bytes(self.transferred)} ({format_seconds(self.b_transfer_seconds)} for B)"
        )


def card_cost(spec: Spec, work: Sequence[Problem]) -> CardCost | None:
    """None unless the device is a card."""
    if not is_card(spec):
        return None
    counts, sizes = dict.fromkeys("abc", 0), dict.fromkeys("abc", 0)
    for call in work:
        for role, size in _transfers(spec, as_timed(spec, call)):
            counts[role] += call.count
            sizes[role] += call.count * size
    seconds = {r: counts[r] * TRANSFER_SECONDS + sizes[r] / LINK_BYTES_PER_SECOND for r in counts}
    return CardCost(
        *launches(spec, work),
        transfers=sum(counts.values()),
        transferred=sum(sizes.values()),
        transfer_seconds=sum(seconds.values()),
        b_transfer_seconds=seconds["b"],
    )


def launches(spec: Spec, work: Sequence[Problem]) -> tuple[int, float]:
    """How often the work starts a unit, and the seconds that this takes on a card."""
    units = [_starts(spec, as_timed(spec, call)) for call in work if call.count]
    if spec.programs:  # each phase of a model is one program, and so is any other work
        programs = len({phase for call in work for phase in call.phases}) or 1
        units = [(programs, max((used for _, used in units), default=0))]
    calls = sum(count for count, used in units if used)
    starts = sum(count * used for count, used in units)
    return starts, calls * LAUNCH_SECONDS + (starts - calls) * QUEUED_LAUNCH_SECONDS


def further_unit_cycles(spec: Spec) -> float:
    """What it costs a call, in the kernel's cycles, to start one more unit."""
    is_charged = is_card(spec) and not spec.programs  # a program starts each unit only once
    return QUEUED_LAUNCH_SECONDS * spec.clock_mhz * 1e6 if is_charged else 0


def _starts(spec: Spec, call: Problem) -> tuple[int, int]:
    """How often units are started together, and how many."""
    if not call.windows:
        return call.count, len(_shares(spec, call))
    from gemmgen.timing.images import call_count

    turns, units = call_count(spec, call)
    return call.count * turns, units


def _shares(spec: Spec, call: Problem) -> list[Share]:
    is_empty = 0 in (call.batch, call.n, call.m)
    return [] if is_empty else spec.sharing.split(call.batch, call.n, call.k, call.m)


def _transfers(spec: Spec, call: Problem) -> list[tuple[str, int]]:
    """The matrix and bytes of each. Units that need the same part in the same banks share it."""
    if call.windows:
        from gemmgen.timing.images import stored_bytes

        units = [dict(zip("abc", sizes, strict=True)) for sizes in stored_bytes(spec, call)]
        roles = [port.role for port in spec.interface.ports]
        return [(role, sizes[role]) for sizes in units for role in roles if sizes[role]]
    found: dict[object, tuple[str, int]] = {}
    terms = range(call.k)
    for unit, items, rows, columns in _shares(spec, call):
        parts = {
            "a": (spec.a, (items, rows, terms)),
            "b": (spec.b, (items, terms, columns)),
            "c": (spec.out, (items, rows, columns)),
        }
        for port, banks in zip(spec.interface.ports, spec.port_banks[unit], strict=True):
            fmt, box = parts[port.role]
            size = _bytes(fmt, prod(map(len, box))) // len(spec.interface.ports_of(port.role))
            if size:
                found[port.index, box, banks] = port.role, size
    return list(found.values())


def _bytes(fmt: Format, elements: int) -> int:
    blocks = ceil_div(elements, fmt.block.size) if fmt.block else 0
    return ceil_div(elements * fmt.bits + blocks * (fmt.scale_bits + fmt.zero_bits), 8)
