"""gemmgen: a generator of systolic-array GEMM accelerators for FPGAs."""

from gemmgen.errors import DesignError, GemmgenError, InputError, ToolError
from gemmgen.spec import Spec

__version__ = "0.1.0"
__all__ = ["DesignError", "GemmgenError", "InputError", "Spec", "ToolError"]
