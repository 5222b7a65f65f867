"""The driver on the real `pynq` package, which needs numpy 1 and so has a venv of its own."""

import os
import subprocess
from pathlib import Path

import pytest

import gemmgen

#: `make test-all` sets this.
PYTHON = os.environ.get("PYNQ_PYTHON")


@pytest.mark.slow
@pytest.mark.skipif(not PYTHON, reason="needs PYNQ_PYTHON, a Python that has the pynq package")
def test_the_driver_sets_the_clock_and_multiplies(tmp_path):
    spec = gemmgen.Spec(dtype="int8", pes=4, lanes=4, tile_n=64, tile_m=64, device="kv260")
    gemmgen.generate(spec, tmp_path)
    command = [PYTHON, Path(__file__).with_name("on_real_pynq.py")]
    env = {**os.environ, "PYTHONPATH": str(tmp_path / "host")}
    finished = subprocess.run(command, env=env, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert finished.stdout == "pynq 3.0.1\n"
