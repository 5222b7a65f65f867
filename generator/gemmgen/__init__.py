"""gemmgen: a generator of systolic-array GEMM accelerators for FPGAs.

Every command is a function here, with the same option names. Each is imported on first use, so
that checking a design does not wait for numpy or the simulators.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from gemmgen.base.errors import DesignError, GemmgenError, InputError, ToolError
from gemmgen.base.version import __version__ as __version__

if TYPE_CHECKING:
    from gemmgen.commands.accelerator import accelerator
    from gemmgen.commands.check import check
    from gemmgen.commands.devices import devices
    from gemmgen.commands.doctor import doctor
    from gemmgen.commands.explore import explore
    from gemmgen.commands.generate import generate
    from gemmgen.commands.init import init
    from gemmgen.commands.report import report
    from gemmgen.commands.requantization import requantization
    from gemmgen.commands.run import run
    from gemmgen.commands.simulate import simulate
    from gemmgen.commands.soc import soc
    from gemmgen.commands.synth import synth
    from gemmgen.design.problem import Problem
    from gemmgen.design.spec import Spec
    from gemmgen.inputs import load
    from gemmgen_runtime.blocks import Blocks


__all__ = [
    "Blocks",
    "DesignError",
    "GemmgenError",
    "InputError",
    "Problem",
    "Spec",
    "ToolError",
    "accelerator",
    "check",
    "devices",
    "doctor",
    "explore",
    "generate",
    "init",
    "load",
    "report",
    "requantization",
    "run",
    "simulate",
    "soc",
    "synth",
]

_HOMES = {
    "Blocks": "gemmgen_runtime.blocks",
    "Problem": "gemmgen.design.problem",
    "Spec": "gemmgen.design.spec",
    "accelerator": "gemmgen.commands.accelerator",
    "check": "gemmgen.commands.check",
    "devices": "gemmgen.commands.devices",
    "doctor": "gemmgen.commands.doctor",
    "explore": "gemmgen.commands.explore",
    "generate": "gemmgen.commands.generate",
    "init": "gemmgen.commands.init",
    "load": "gemmgen.inputs",
    "report": "gemmgen.commands.report",
    "requantization": "gemmgen.commands.requantization",
    "run": "gemmgen.commands.run",
    "simulate": "gemmgen.commands.simulate",
    "soc": "gemmgen.commands.soc",
    "synth": "gemmgen.commands.synth",
}

if not TYPE_CHECKING:  # hidden, so that a type checker still catches a misspelt name

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'gemmgen' has no attribute {name!r}")
        return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
