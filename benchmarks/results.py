"""How a part refuses a wrong result, and how its rows name things."""

import platform
import re
from collections.abc import Iterable
from importlib.metadata import version
from pathlib import Path
from typing import Any

Row = dict[str, object]

EXAMPLES = Path(__file__).parents[1] / "examples"


class WrongResult(Exception):
    """What was measured gave a wrong answer, so its figures mean nothing."""


def require(is_right: object, otherwise: object) -> None:
    if not is_right:
        raise WrongResult(otherwise)


def times(factors: Iterable[object]) -> str:
    return "×".join(map(str, factors))


def array_of(spec: Any) -> str:
    """PEs × lanes, and then × `k_width` if that is above 1."""
    return times((spec.pes, spec.lanes, spec.k_width)[: 3 if spec.k_width > 1 else 2])


def types_of(spec: Any) -> str:
    return times(dict.fromkeys((spec.dtype, spec.b_dtype)))


def on_this_machine() -> str:
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"on {found[1] if found else platform.machine()}"


def with_tools(*names: str) -> str:
    """Names the versions of the YoWASP tools."""
    numbers = (version(f"yowasp-{name.lower()}").split(".")[:2] for name in names)
    tools = (f"{name} {'.'.join(number)}" for name, number in zip(names, numbers, strict=True))
    return f"with {' and '.join(tools)}"
