"""One point of a sweep, as a worker runs it."""

import json
import sys
from typing import Any

from gemmgen.base.errors import GemmgenError

#: Keywords of `simulate`, in plain values that can travel to another machine.
Point = dict[str, Any]


def measure(point: Point) -> int:
    """The RTL's cycles for the whole workload. Raises if C is wrong or the kernel hangs."""
    from gemmgen.commands.simulate import simulate

    result = simulate(**point, backend="rtl")
    if not result.ok or result.cycles is None:
        raise GemmgenError(str(result))
    return result.cycles


def main() -> None:
    """A point on standard input, its cycles on standard output."""
    try:
        sys.stdout.write(str(measure(json.load(sys.stdin))))
    except GemmgenError as failure:
        sys.exit(str(failure))
    except KeyboardInterrupt:
        sys.exit("interrupted")
