"""Icarus Verilog, for four-state simulation: the one on PATH, or else conda-forge's."""

import platform
import shutil
import sys
from functools import cache as memoize
from pathlib import Path

import jinja2
import pytest

from gemmgen.base import cache, process, toolchain
from gemmgen.synthesis.yosys import run_script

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


def compile_bench(template, files, folder, spec, **values):
    """Icarus cannot read the SystemVerilog, so Yosys rewrites it as Verilog, without optimising."""
    bench = jinja2.Template(template.read_text()).render(spec=spec, **values)
    cache.write_files(folder, {**files, "bench.v": bench})
    read = f"read_slang -j 1 --ignore-assertions --top {spec.name} -f files.f"
    run_script(f"{read}\nopt_clean\nwrite_verilog -noattr kernel.v\n", folder, "Yosys", None)
    process.run([icarus() / "iverilog", "-g2012", "bench.v", "kernel.v"], cwd=folder)


def run_bench(folder, inputs):
    cache.write_files(folder, inputs)
    process.run([icarus() / "vvp", "a.out"], cwd=folder, timeout=300)
