"""gemmgen: a generator of systolic-array GEMM accelerators for FPGAs.

Every command is a function here, with the same option names. Each is imported on first use, so
that checking a design does not wait for numpy or the simulators.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gemmgen.errors import DesignError, GemmgenError, InputError, ToolError
from gemmgen.spec import Spec
from gemmgen.work import Problem

if TYPE_CHECKING:
    from gemmgen.boards import devices
    from gemmgen.inputs import load
    from gemmgen.page import report
    from gemmgen.project import generate
    from gemmgen.quantize import requantization
    from gemmgen.rules import check
    from gemmgen.search import explore
    from gemmgen.sim.diagnose import doctor
    from gemmgen.sim.run import simulate
    from gemmgen.starter import init
    from gemmgen.synthesis import synth

__version__ = "0.1.0"
__all__ = [
    "DesignError",
    "GemmgenError",
    "InputError",
    "Problem",
    "Spec",
    "ToolError",
    "check",
    "devices",
    "doctor",
    "explore",
    "generate",
    "init",
    "load",
    "report",
    "requantization",
    "simulate",
    "synth",
]

_HOMES = {
    "check": "gemmgen.rules",
    "devices": "gemmgen.boards",
    "doctor": "gemmgen.sim.diagnose",
    "explore": "gemmgen.search",
    "generate": "gemmgen.project",
    "init": "gemmgen.starter",
    "load": "gemmgen.inputs",
    "report": "gemmgen.page",
    "requantization": "gemmgen.quantize",
    "simulate": "gemmgen.sim.run",
    "synth": "gemmgen.synthesis",
}

if not TYPE_CHECKING:  # hidden, so that a type checker still catches a misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'gemmgen' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
