"""Runs the driver's register-level code against the RTL."""

from pathlib import Path

from support.example_specs import INT8_LAYERS

from gemmgen.sim.rtl import run_cocotb


def test_the_driver_runs_the_rtl():
    module = Path(__file__).with_name("driver_cocotb.py")
    results = run_cocotb(INT8_LAYERS, module, optimize=True)  # the build that the examples use
    assert len(results) == 3
    assert not any(results.values()), "\n".join(filter(None, results.values()))
