"""Runs the cocotb modules beside this file, which drive the kernel through its ports."""

from pathlib import Path

import pytest
from support.images import BYTES

from gemmgen import Spec
from gemmgen.sim.rtl import run_cocotb

SPEC = Spec(
    dtype="int8",
    out_dtype="int16",
    pes=2,
    tile_n=8,
    lanes=4,
    tile_m=16,
    epilogue=["accumulate", "bias"],
)


def assert_pass(module, count, spec=SPEC, **options):
    results = run_cocotb(spec, Path(__file__).with_name(module), **options)
    assert len(results) == count
    assert not any(results.values()), "\n".join(filter(None, results.values()))


@pytest.mark.parametrize(("memory", "seed"), [("ideal", 0), ("hostile", 1)])
def test_faults_at_run_time_end_in_a_defined_state(memory, seed):
    assert_pass("faults_cocotb.py", 8, memory=memory, seed=seed)


def test_faults_in_calls_on_images_end_in_a_defined_state():
    assert_pass("image_faults_cocotb.py", 5, BYTES, memory="hostile")


def test_the_kernel_works_between_independent_axi_models():
    pytest.importorskip("cocotbext.axi", reason="needs the test extra")
    assert_pass("axi_cocotb.py", 4, bare=True)
