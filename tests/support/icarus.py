"""Icarus Verilog, for four-state simulation: the one on PATH, or else conda-forge's."""

import platform
import shutil
import sys
from functools import cache as memoize
from pathlib import Path

import pytest

from gemmgen.base import cache, process, toolchain

PACKAGE = "iverilog >=12"


@memoize
def icarus():
    """The folder that holds `iverilog` and `vvp`."""
    if path := shutil.which("iverilog"):
        return Path(path).parent
    key = [PACKAGE, platform.machine()]
    if toolchain.download_forbidden() and not cache.lookup("icarus", key):
        pytest.skip("needs Icarus Verilog, and downloads are forbidden")

    def fetch(prefix):
        process.run([sys.executable, "-m", "gemmgen.base.fetch", prefix, PACKAGE])

    return cache.entry("icarus", key, fetch, watch=["bin/iverilog", "bin/vvp"]) / "bin"
