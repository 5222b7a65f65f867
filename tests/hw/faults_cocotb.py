"""Faults at run time. Each must end in a defined state, with the next run right."""

from dataclasses import replace

import cocotb
import numpy as np
from support.arguments import ARGUMENTS

from gemmgen.design.problem import Problem
from gemmgen.sim.cases.case import random_case
from gemmgen.sim.cases.image import Placement
from gemmgen.sim.rtl.bench import Bench
from gemmgen.sim.rtl.memory import DECERR, SLVERR
from gemmgen_runtime.registers import CONTROL, CTRL_BITS, STATUS, STATUS_BITS

CTRL = CONTROL["ctrl"].offset
PROBLEM = Problem(11, 9, 19, batch=2)


async def set_up(dut, **options):
    bench = Bench(dut)
    await bench.reset()
    return bench, random_case(bench.spec, PROBLEM, 1, **options)


async def begin(bench, call):
    await bench.program(call.arguments)
    await bench.start()


async def assert_next_run_is_right(bench):
    case = random_case(bench.spec, Problem(9, 5, 10), 2, scatter=True)
    case.verify(await bench.run(case.call))


@cocotb.test()
@cocotb.parametrize(
    (
        ("port", "write", "after", "code"),
        [(0, False, 0, SLVERR), (1, False, 5, DECERR), (2, False, 2, SLVERR), (2, True, 3, DECERR)],
    )
)
async def an_error_response_is_reported(dut, port, write, after, code):
    bench, case = await set_up(dut)
    bench.load(case.call)
    bench.memory.inject_error(port, write=write, after=after, code=code)
    await begin(bench, case.call)
    outcome = await bench.finish()
    assert outcome.failure is None
    assert outcome.status == STATUS_BITS["write_error" if write else "read_error"].mask
    await assert_next_run_is_right(bench)


@cocotb.test()
async def a_reset_in_mid_run_leaves_the_kernel_idle(dut):
    bench, case = await set_up(dut)
    for cycles in (1, 4, 30, 90, 200, 350, 500):
        bench.load(case.call)
        await begin(bench, case.call)
        await bench.idle(cycles)
        assert not dut.interrupt.value
        await bench.reset()
        before = bench.c.copy()
        await bench.idle(100)
        assert await bench.read(CTRL) == CTRL_BITS["ap_idle"].mask
        assert await bench.read_register(STATUS) == 0
        assert (bench.memory.failure, bench.memory.in_flight) == (None, "")
        assert np.array_equal(bench.c, before)
        await assert_next_run_is_right(bench)


@cocotb.test()
async def a_start_while_busy_is_dropped_and_reported(dut):
    bench, case = await set_up(dut)
    bench.load(case.call)
    await begin(bench, case.call)
    await bench.idle(50)
    for name in ("a", "c", "n", "k", "ldc", "flags"):
        await bench.write(ARGUMENTS[name].offset, 0x40)
    await bench.write(CTRL, CTRL_BITS["ap_start"].mask)
    outcome = await bench.finish()
    assert outcome.status == STATUS_BITS["start_ignored"].mask
    case.verify(replace(outcome, status=0))
    await bench.idle(100)
    assert await bench.read(CTRL) == CTRL_BITS["ap_idle"].mask
    await assert_next_run_is_right(bench)


@cocotb.test()
async def a_refused_call_touches_no_memory(dut):
    bench, case = await set_up(dut)
    names = ("a", "b", "c", "bias", "lda", "ldb", "ldc", "stride_a", "stride_b", "stride_c")
    for name, status in [*((name, "misaligned") for name in names), ("flags", "bad_layout")]:
        arguments = {**case.call.arguments, name: case.call.arguments[name] + 1}
        outcome = await bench.run(replace(case.call, arguments=arguments))
        assert (name, outcome.failure, outcome.status) == (name, None, STATUS_BITS[status].mask)
        assert np.array_equal(outcome.c, case.call.buffers["c"].data)
    await assert_next_run_is_right(bench)


@cocotb.test()
async def addresses_may_lie_above_and_across_4_gib(dut):
    bench, _ = await set_up(dut)
    # With these gaps each operand spans pages, and in turn straddles the boundary.
    gaps = dict.fromkeys("abc", 20)
    bases = [2**32 - pages * 4096 for pages in range(1, 13)]
    straddled = set()
    for base in [*bases, 2**63, 2**64 - 2**20]:
        case = random_case(bench.spec, PROBLEM, 1, placement=Placement(base, row_gap=gaps))
        case.verify(await bench.run(case.call))
        for name, buffer in case.call.buffers.items():
            if case.call.arguments[name] < 2**32 < buffer.address + buffer.data.size:
                straddled.add(name)
    assert straddled >= {"a", "b", "c"}
