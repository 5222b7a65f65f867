"""Errors and resets in the middle of calls on images. None leaves anything for the next call."""

import cocotb
import numpy as np

from gemmgen.design.problem import Problem
from gemmgen.sim.cases.case import random_case
from gemmgen.sim.rtl.bench import Bench
from gemmgen_runtime.registers import STATUS, STATUS_BITS
from gemmgen_runtime.windows import Axis, Windows

OPERATIONS = ("convolution", "depthwise")


def case_of(spec, operation, size, seed):
    axis = Axis(size, size, taps=2, pad=1)
    problem = Problem.of_images(Windows(operation, axis, axis, 9, 3), 9, 2)
    return random_case(spec, problem, seed, scatter=True)


async def begin(bench, case):
    await bench.program(case.call.arguments)
    await bench.start()


async def assert_next_run_is_right(bench, operation, seed):
    case = case_of(bench.spec, operation, 2, seed)
    case.verify(await bench.run(case.call))


@cocotb.test()
@cocotb.parametrize(operation=OPERATIONS)
async def a_read_error_is_reported(dut, operation):
    bench = Bench(dut)
    await bench.reset()
    case = case_of(bench.spec, operation, 3, 0)
    # The image, the filter, and on C's port the table and the residual.
    for seed, (port, after) in enumerate([(0, 3), (1, 1), (2, 3), (2, 8)]):
        bench.load(case.call)
        bench.memory.inject_error(port, write=False, after=after)
        await begin(bench, case)
        outcome = await bench.finish()
        assert (outcome.failure, outcome.status) == (None, STATUS_BITS["read_error"].mask)
        await assert_next_run_is_right(bench, OPERATIONS[seed % 2], seed)


@cocotb.test()
@cocotb.parametrize(operation=OPERATIONS)
async def a_reset_in_mid_run_leaves_the_kernel_idle(dut, operation):
    bench = Bench(dut)
    await bench.reset()
    case = case_of(bench.spec, operation, 5, 0)
    for seed, cycles in enumerate((2, 6, 14, 30, 70, 150, 300, 500)):
        bench.load(case.call)
        await begin(bench, case)
        await bench.idle(cycles)
        assert not dut.interrupt.value
        await bench.reset()
        before = bench.c.copy()
        await bench.idle(40)
        assert await bench.read_register(STATUS) == 0
        assert (bench.memory.failure, bench.memory.in_flight) == (None, "")
        assert np.array_equal(bench.c, before)
        await assert_next_run_is_right(bench, OPERATIONS[seed % 2], seed)


@cocotb.test()
async def every_argument_reads_back(dut):
    bench = Bench(dut)
    await bench.reset()
    arguments = [each for each in bench.spec.interface.arguments.values() if each.used]
    offsets = [offset for argument in arguments for offset in argument.word_offsets]
    for offset in offsets:
        await bench.write(offset, offset * 0x10001)
    found = {offset: await bench.read(offset) for offset in offsets}
    assert not {offset: word for offset, word in found.items() if word != offset * 0x10001}
