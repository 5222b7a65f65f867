"""One point of a sweep, as a worker runs it."""

import json
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from gemmgen.base.errors import GemmgenError
from gemmgen.design.problem import Problem
from gemmgen_runtime.windows import Windows

#: Keywords of `simulate`, in plain values that can travel to another machine.
Point = dict[str, Any]


def measure(point: Point) -> int:
    """The RTL's cycles for the whole workload. Raises if C is wrong or the kernel hangs."""
    from gemmgen.commands.simulate import simulate

    point = {**point, "workload": [_problem(call) for call in point["workload"]]}
    result = simulate(**point, backend="rtl")
    if not result.ok or result.cycles is None:
        raise GemmgenError(str(result))
    return result.cycles


def _problem(fields: dict[str, Any]) -> Problem:
    """The reverse of `problem_dict`."""
    windows = Windows.from_dict(fields["windows"]) if "windows" in fields else None
    return replace(Problem(**fields), merged=tuple(fields["merged"]), windows=windows)


def main(file: Path) -> None:
    """Measures the point in a JSON file, and writes the file `cycles` beside it."""
    try:
        file.with_name("cycles").write_text(str(measure(json.loads(file.read_text()))))
    except GemmgenError as failure:
        sys.exit(str(failure))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
