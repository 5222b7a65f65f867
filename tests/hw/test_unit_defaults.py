"""Each arithmetic module lints clean on its own, with its default parameters."""

import pytest
from support.units import HW, LIBRARY, PACKAGES

from gemmgen.base import process, toolchain

PATTERNS = ("arith/*", "epilogue/gg_requantize", "epilogue/gg_epilogue_lane", "epilogue/gg_stage_*")
MODULES = sorted({path for pattern in PATTERNS for path in HW.glob(f"{pattern}.sv")} - {*PACKAGES})


@pytest.mark.parametrize("module", MODULES, ids=lambda path: path.stem)
def test_lints_with_its_defaults(module):
    verilator = toolchain.verilator()
    command = [verilator.path, "--lint-only", "-Wall", *LIBRARY, *PACKAGES, module]
    finished = process.run(command, env=verilator.env, check=False)
    assert finished.returncode == 0, finished.output
