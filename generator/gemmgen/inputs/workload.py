"""The work to check or simulate: one size, or a workload from a file or a list."""

import dataclasses
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gemmgen.base import limits
from gemmgen.base.errors import InputError
from gemmgen.base.files import PathLike
from gemmgen.base.values import choice, closest, fold, items, show, whole
from gemmgen.design.keys import LAYOUTS
from gemmgen.design.problem import Problem
from gemmgen.inputs.workfile import FIELDS, Entry, field_name, read_entries

#: A workload file's path, or its problems.
Workload = PathLike | Iterable[Problem | Mapping[str, Any] | Sequence[int]]

_dimension = whole(limits.DIMENSION, least=0)
_PARSERS = {field: _dimension for field in FIELDS} | {
    "name": lambda value: " ".join(str(value).split()),
    "layout": choice(LAYOUTS),
}
_SHOWN_FAULTS = 20


def resolve_work(
    size: Sequence[int] | None = None,
    layout: str | None = None,
    batch: int | None = None,
    workload: Workload | None = None,
    letters: str | None = None,
    dims: Mapping[str, int] | None = None,
    *,
    default_layout: str = "NN",
) -> tuple[Problem, ...]:
    """The problems that the WORK options describe; none if they describe no work.

    With a workload, `layout` and `batch` serve the entries that give none of their own.
    """
    if size is not None and workload is not None:
        raise InputError("both a size and a workload are given; keep one")
    defaults = _parse_fields(
        {"layout": default_layout if layout is None else layout, "batch": batch}
    )
    if workload is not None:
        return _problems(workload, defaults)
    if size is not None:
        return (_problem(_size_fields(size), defaults),)
    if layout is not None or batch is not None:
        option = "layout" if layout is not None else "batch"
        raise InputError(f"{option} describes work, but none is given; add --size N K M")
    return ()


def _size_fields(size: Any) -> dict[str, Any]:
    numbers = items(size)
    if len(numbers) != 3:
        raise InputError(f"size is {show(size)}, but it must be three numbers: N, K and M")
    return dict(zip("nkm", numbers, strict=True))


def _problems(workload: Workload, defaults: Mapping[str, Any]) -> tuple[Problem, ...]:
    entries: Iterable[Entry]
    if isinstance(workload, str | os.PathLike):
        source, entries = str(workload), read_entries(workload)
    elif isinstance(workload, Iterable) and not isinstance(workload, Mapping):
        source = "workload"
        entries = (Entry(f"workload[{index}]", item) for index, item in enumerate(workload))
    else:
        raise InputError(f"workload is {show(workload)}, but it must be a path or a list")
    problems: list[Problem] = []
    faults: list[str] = []
    for place, fields in entries:
        if len(problems) == limits.PROBLEMS:
            raise InputError(
                f"{source}: more than {limits.PROBLEMS} problems, which is the limit; "
                "merge equal ones with count"
            )
        try:
            problems.append(_problem(fields, defaults))
        except InputError as fault:
            faults += [f"{place}: {line}" for line in str(fault).splitlines()]
            if len(faults) >= _SHOWN_FAULTS:
                break
    if faults:
        raise InputError("\n".join(faults))
    if not problems:
        raise InputError(f"{source}: no problems in it; each needs n, k and m")
    return tuple(problems)


def _problem(fields: Any, defaults: Mapping[str, Any]) -> Problem:
    if isinstance(fields, Problem):
        fields = dataclasses.asdict(fields)
    elif not isinstance(fields, Mapping):
        fields = _size_fields(fields)
    parsed = _parse_fields(fields)
    if missing := [field for field in "nkm" if field not in parsed]:
        raise InputError(f"a problem needs n, k and m, but this has no {' or '.join(missing)}")
    return Problem(**{**defaults, **parsed})


def _parse_fields(fields: Mapping[str, Any]) -> dict[str, Any]:
    parsed: dict[str, Any] = {}
    faults = []
    for typed, value in fields.items():
        field = field_name(str(typed))
        if field is None:
            guess = closest(fold(str(typed)), FIELDS)
            hint = f"did you mean {guess!r}?" if guess else f"the keys are {', '.join(FIELDS)}"
            faults.append(f"unknown key {show(typed)}; {hint}")
        elif field in parsed:
            faults.append(f"{field} is given twice; keep one")
        elif value is not None:
            try:
                parsed[field] = _PARSERS[field](value)
            except ValueError as cause:
                faults.append(f"{field} is {show(value)}, but {cause}")
    if faults:
        raise InputError("\n".join(faults))
    return parsed
