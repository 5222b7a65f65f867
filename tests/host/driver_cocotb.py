"""The generated driver, unchanged, with the RTL's control port behind `pynq.MMIO`."""

import sys

import cocotb
import numpy as np
import pytest
from cocotb.task import bridge, resume
from support.arguments import ARGUMENTS
from support.runtimes import Board, fake_pynq, load_driver

import gemmgen
from gemmgen.sim.rtl.bench import Bench
from gemmgen_runtime.registers import CONTROL


class RtlRegisters:
    """Blocking register access. A start hands the board's memory to the bench."""

    def __init__(self, bench, board):
        self.bench, self.board = bench, board
        self.read = resume(bench.read)
        self.write = resume(self._write)
        self.read_error_after = None

    async def _write(self, offset, value):
        if offset == CONTROL["ctrl"].offset:
            # Read back from the RTL, so that a word at a wrong offset cannot pass.
            arguments = {name: await self.bench.read_register(r) for name, r in ARGUMENTS.items()}
            self.bench.load(self.board.call(arguments))
            self.board.memory[arguments["c"]] = self.bench.c
            if self.read_error_after is not None:
                self.bench.memory.inject_error(0, write=False, after=self.read_error_after)
        await self.bench.write(offset, value)


class Host:
    def __init__(self, bench):
        board = Board()
        self.bench, self.registers = bench, RtlRegisters(bench, board)
        sys.modules["pynq"] = fake_pynq(board, self.registers)
        self.accelerator = load_driver(bench.spec).Accelerator.pynq("gemm.bit")

    async def multiply(self, n, k, m, batch=1, **options):
        """One call through the driver, held to the reference."""
        rng = np.random.default_rng(n)
        a, b = rng.integers(-128, 128, (batch, n, k)), rng.integers(-128, 128, (k, m))
        layer = gemmgen.requantization(b, a_scale=1, b_scale=1, c_scale=300, a_zero=5, c_zero=-9)
        steps = {**layer.options(), "relu": n % 2 == 1}
        c = await bridge(lambda: self.accelerator.matmul(a, b, **steps, **options))()
        assert self.bench.memory.failure is None
        expected = gemmgen.simulate(self.bench.spec, a, b, backend="numpy", **steps).c
        np.testing.assert_array_equal(c, expected, strict=True)


async def connect(dut):
    bench = Bench(dut)
    await bench.reset()
    return Host(bench)


@cocotb.test()
async def calls_in_a_row(dut):
    host = await connect(dut)
    await host.multiply(17, 9, 18, batch=2)
    assert host.accelerator.counters["compute"] == 2 * 5 * 9 * 5
    await host.multiply(2, 21, 3)
    assert host.accelerator.counters["compute"] == 21


@cocotb.test()
async def a_bus_error_is_raised_and_the_next_call_is_right(dut):
    host = await connect(dut)
    host.registers.read_error_after = 0
    with pytest.raises(RuntimeError, match="a read got an error response"):
        await host.multiply(3, 4, 5)
    host.registers.read_error_after = None
    await host.multiply(3, 4, 5)


@cocotb.test()
async def a_late_done_is_not_taken_for_the_next_call(dut):
    host = await connect(dut)
    with pytest.raises(TimeoutError):
        await host.multiply(8, 8, 8, timeout=0)
    with pytest.raises(RuntimeError, match="still busy"):
        await host.multiply(1, 1, 1)
    await host.bench.idle(1000)
    await host.multiply(5, 6, 7)
