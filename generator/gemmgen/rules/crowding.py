"""The part of the `bus` rule that holds each memory bank to the masters that it takes."""

from collections import Counter
from collections.abc import Iterator

from gemmgen.design.keys import B_PORTS
from gemmgen.design.placement import default_banks
from gemmgen.design.spec import Spec
from gemmgen.rules.finding import Fault, Proposal


def crowded_bank(spec: Spec) -> tuple[int, int] | None:
    """The busiest bank and its masters, if they are too many. A port counts on all its banks."""
    most = spec.board.bank_masters if spec.board else None
    if most is None or spec.units * len(spec.interface.ports) <= most:
        return None
    masters = Counter(bank for unit in spec.port_banks for banks in unit for bank in banks)
    bank, count = masters.most_common(1)[0]
    return (bank, count) if count > most else None


def crowding_faults(spec: Spec) -> Iterator[Fault]:
    board = spec.board
    if board and (crowded := crowded_bank(spec)):
        bank, count = crowded
        yield (
            f"units is {spec.units}, b_ports is {spec.b_ports} and banks is "
            f"[{', '.join(map(str, spec.banks))}], which puts {count} AXI masters on "
            f"{board.bank_kind} bank {bank}, but a bank of {board.name} takes {board.bank_masters}",
            _ways(spec),
        )


def _ways(spec: Spec) -> Iterator[Proposal]:
    """Of each kind of change, the smallest that leaves no bank crowded."""
    own = default_banks(spec, spec.board)
    ports = [n for n in reversed(B_PORTS) if n < spec.b_ports]
    units = range(spec.units - 1, 0, -1)
    kinds: dict[str, list[dict[str, object]]] = {
        "spread the ports over the banks": [{"banks": own}],
        "fewer ports for B": [{"b_ports": n} for n in ports],
        "fewer units": [{"units": n} for n in units],
    }
    ways = [way for why, changes in kinds.items() if (way := _first_cure(spec, changes, why))]
    yield from ways
    if not ways:
        both: list[dict[str, object]] = [{"units": n, "b_ports": 1} for n in units]
        if way := _first_cure(spec, both, "fewer units, with one port for B"):
            yield way


def _first_cure(spec: Spec, changes: list[dict[str, object]], why: str) -> Proposal | None:
    cures = (Proposal(keys, why) for keys in changes if not crowded_bank(spec.replace(**keys)))
    return next(cures, None)
