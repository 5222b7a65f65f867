"""One test that passes and one that does not, for the test of `run_cocotb`."""

import cocotb

from gemmgen.sim import session


@cocotb.test()
async def passes(dut):
    assert session.load().payload == 2


@cocotb.test()
async def fails(dut):
    assert session.load().payload == 3, "not three"
