"""The `capacity` rule: the work's matrices against the size of the banks that hold them."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import NamedTuple

from gemmgen.base.limits import MIB
from gemmgen.base.units import format_binary_size
from gemmgen.design.banks import Entry, entry_of
from gemmgen.design.devices import Device
from gemmgen.design.problem import Problem, RepeatedProblem
from gemmgen.design.spec import Spec
from gemmgen.rules.crowding import crowded_bank
from gemmgen.rules.finding import Finding, Proposal, Subject
from gemmgen.timing.bounds import as_timed
from gemmgen.timing.prediction import describe_problem
from gemmgen_runtime.formats import Format
from gemmgen_runtime.intmath import ceil_div

#: A Zynq maps its memory in windows of 2 GiB, and a contiguous region lies within one.
_WINDOW_MEGABYTES = 2048


class Held(NamedTuple):
    """The bytes behind one unit's ports. `b` is behind each of B's."""

    a: int = 0
    b: int = 0
    c: int = 0


class Group(NamedTuple):
    """Some consecutive banks, and the ports, as (unit, role), that can use no others."""

    banks: range
    ports: tuple[tuple[int, str], ...]


class Filling(NamedTuple):
    """How full a group of banks is."""

    share: float
    size: int
    group: Group


def capacity(subject: Subject) -> Finding:
    """One call must fit. All the weights of a workload should, or they are uploaded every time."""
    spec, board = subject.spec, subject.spec.board
    if board is None:
        return Finding("info", "no device is set")
    if board.bank_bytes is None:
        return Finding("info", f"the size of {board.name}'s banks is not known")
    if not subject.work:
        size = format_binary_size(board.bank_bytes)
        where = "Linux's contiguous memory on" if _is_contiguous(board) else "a bank of"
        return Finding("info", f"{where} {board.name} holds {size}")

    calls = {problem: _held_in_call(spec, problem) for problem in subject.work}
    fillings = {problem: _fullest(spec, held) for problem, held in calls.items()}
    problem = max(fillings, key=lambda problem: fillings[problem].share)
    name = f" ({problem.name})" if problem.name else ""
    message = f"{describe_problem(problem)}{name} {_in_words(spec, fillings[problem])}"
    if fillings[problem].share > 1:
        message += _more_contiguous_memory(board, fillings[problem])
        ways = _ways(spec, subject.work)
        if spec.allow_overfit:
            return Finding("warning", f"{message}; allow_overfit accepts that", ways)
        return Finding("error", message, ways)
    if sum(problem.count for problem in subject.work) == 1:
        return Finding("info", message)
    filling = _fullest(spec, _held_with_weights(spec, calls))
    message = f"with the B of every call kept on the board, the work {_in_words(spec, filling)}"
    if filling.share <= 1:
        return Finding("info", message)
    message += "; each call fits, but then weights must be uploaded again for each run"
    message += _more_contiguous_memory(board, filling)
    return Finding("warning", message, _ways(spec, subject.work))


def _in_words(spec: Spec, filling: Filling) -> str:
    board = spec.board
    assert board is not None and board.bank_bytes is not None
    banks = filling.group.banks
    roles = ", ".join(sorted({role.upper() for _, role in filling.group.ports}))
    if _is_contiguous(board):
        where = "Linux's contiguous memory, which holds"
    elif len(banks) == 1:
        where = f"{board.bank_kind} bank {banks[0]}, which holds"
    else:
        where = f"{board.bank_kind} banks {entry_of(banks)}, of"
    sizes = filling.size, len(banks) * board.bank_bytes
    needed, room = map(format_binary_size, sizes)
    if needed == room and filling.share > 1:
        needed, room = (f"{size:,} bytes" for size in sizes)
    return f"needs {needed} for {roles} in {where} {room}"


def _is_contiguous(board: Device) -> bool:
    """Whether the limit is what Linux allocates in one piece, and not the size of the memory."""
    return board.bank_bytes == (board.contiguous_megabytes or 0) * MIB


def _more_contiguous_memory(board: Device, filling: Filling) -> str:
    """The way out that no key of the spec gives, where one region can be that large."""
    most = min(board.bank_megabytes or _WINDOW_MEGABYTES, _WINDOW_MEGABYTES)
    if not _is_contiguous(board) or filling.size >= most * MIB:
        return ""
    return (
        "; if you boot Linux with a larger cma=, give that as contiguous_megabytes in a device file"
    )


def _held_in_call(spec: Spec, problem: Problem, axis: str | None = None) -> list[Held]:
    """For each unit, as the driver stores the matrices."""
    problem = as_timed(spec, problem)
    like_c = 1 + problem.residual
    if problem.windows:
        from gemmgen.timing.images import stored_bytes

        return [Held(a, b, like_c * c) for a, b, c in stored_bytes(spec, problem)]

    def stored(fmt: Format, rows: int, length: int) -> int:
        return rows * ceil_div(length * fmt.bits, 8 * spec.bus_bytes) * spec.bus_bytes

    def operand(name: str, fmt: Format, lines: int, along_k: bool) -> int:
        if name in spec.streams:
            return spec.streams[name].words(lines, problem.k) * spec.bus_bytes
        return stored(fmt, lines, problem.k) if along_k else stored(fmt, problem.k, lines)

    held = [Held()] * spec.units
    for share in spec.sharing.split(problem.batch, problem.n, problem.k, problem.m, axis):
        items, n, m = len(share.items), len(share.rows), len(share.columns)
        sides = sum(
            stored(side.format, 1, n if side.array.shape == "rows" else m)
            for side in spec.interface.side_arrays
        )
        held[share.unit] = Held(
            items * operand("a", spec.a, n, not problem.a_transposed),
            items * operand("b", spec.b, m, problem.b_transposed),
            like_c * items * stored(spec.out, n, m) + sides,
        )
    return held


def _held_with_weights(spec: Spec, calls: dict[Problem, list[Held]]) -> list[Held]:
    """Room for the largest call, and for every B that is a weight.

    Weights are shared out by columns. The B of a batch is taken for an activation, as in attention,
    unless it is a filter.
    """
    weights = [0] * spec.units
    passing = [Held()] * spec.units
    for problem, held in calls.items():
        is_weight = problem.batch == 1 or as_timed(spec, problem).windows is not None
        if is_weight and spec.units > 1:
            held = _held_in_call(spec, problem, "columns")
        for unit, one in enumerate(held):
            if is_weight:
                weights[unit] += (
                    0 if isinstance(problem, RepeatedProblem) else problem.count * one.b
                )
                one = one._replace(b=0)
            passing[unit] = Held(*map(max, passing[unit], one))
    return [one._replace(b=one.b + kept) for one, kept in zip(passing, weights, strict=True)]


def _fullest(spec: Spec, held: list[Held]) -> Filling:
    assert spec.board is not None and spec.board.bank_bytes is not None
    bank_bytes = spec.board.bank_bytes
    fillings = []
    for group in _groups(spec.port_banks, tuple(port.role for port in spec.interface.ports)):
        size = sum(getattr(held[unit], role) for unit, role in group.ports)
        fillings.append(Filling(size / (len(group.banks) * bank_bytes), size, group))
    return max(fillings, key=lambda filling: filling.share)


@lru_cache(maxsize=64)
def _groups(port_banks: tuple[tuple[range, ...], ...], roles: tuple[str, ...]) -> list[Group]:
    """Each port's banks, and each run of overlapping ones. If all these hold their ports' data,
    then there is a place for everything."""
    ports = [
        (banks, unit, role)
        for unit, of_unit in enumerate(port_banks)
        for banks, role in zip(of_unit, roles, strict=True)
    ]
    own = sorted({banks for banks, _, _ in ports}, key=lambda banks: (banks.start, banks.stop))
    runs = dict.fromkeys(own)
    for other in own:
        overlapping = [run for run in runs if run.start <= other.start < run.stop < other.stop]
        runs.update(dict.fromkeys(range(run.start, other.stop) for run in overlapping))
    return [
        Group(
            run,
            tuple((u, role) for banks, u, role in ports if banks[0] in run and banks[-1] in run),
        )
        for run in runs
    ]


def _ways(spec: Spec, work: Sequence[Problem]) -> Iterator[Proposal]:
    """Ranges of banks that hold all the weights; failing any, ranges that hold each call."""
    calls = {problem: _held_in_call(spec, problem) for problem in work}
    largest = [Held(*map(max, Held(), *of_unit)) for of_unit in zip(*calls.values(), strict=True)]
    needs = [list(calls.values())]
    if sum(problem.count for problem in work) > 1:
        needs.insert(0, [*calls.values(), _held_with_weights(spec, calls)])
    for moments in needs:
        most = [Held(*map(max, *of_unit)) for of_unit in zip(largest, *moments, strict=True)]
        ways = [
            Proposal({"banks": banks}, why)
            for banks, why in _bank_choices(spec, most)
            if not crowded_bank(design := spec.replace(banks=banks))
            and all(_fullest(design, held).share <= 1 for held in moments)
        ]
        if ways:
            yield ways[0]
            return
    yield Proposal({"allow_overfit": True}, "no choice of banks holds it; split it into more calls")


def _bank_choices(spec: Spec, held: list[Held]) -> Iterator[tuple[tuple[Entry, ...], str]]:
    """Banks for each port alone; then for each unit alone; then all banks for every port."""
    board = spec.board
    assert board is not None and board.bank_bytes is not None
    bank_bytes = board.bank_bytes
    counts = [
        ports * max(ceil_div(size, bank_bytes), 1)
        for one in held
        for size, ports in zip(one, (1, spec.b_ports, 1), strict=True)
    ]
    if sum(counts) <= board.bank_count:
        edges = pairwise(accumulate(counts, initial=0))
        yield tuple(entry_of(range(*edge)) for edge in edges), "enough banks for each port"
    if each := board.bank_count // spec.units:
        own = [entry_of(range(unit * each, (unit + 1) * each)) for unit in range(spec.units)]
        yield tuple(entry for entry in own for _ in "abc"), "one range for A, B and C together"
    yield (entry_of(range(board.bank_count)),) * 3 * spec.units, "all banks for every port"
