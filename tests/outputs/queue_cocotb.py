"""What only the RTL's queue can see: bus errors, a misplaced table, and registers that change."""

import cocotb
import numpy as np

from gemmgen import Problem
from gemmgen.sim.cases.call import Buffer, CallImage
from gemmgen.sim.cases.case import random_case
from gemmgen.sim.rtl.bench import Bench
from gemmgen_runtime import records
from gemmgen_runtime.registers import STATUS_BITS

CALLS, TABLE_ADDRESS = 3, 1 << 40
#: Above some buffers and below others, so that addresses are added with and without a carry.
ORIGINS = {"a": 0xFFFF_FFF8, "b": 8, "c": 1 << 63}


class Launch:
    """A program that makes one call three times. Each has one burst for A, and one for C."""

    def __init__(self, spec, shift=0):
        self.case = random_case(spec, Problem(1, 3, 2), 1, steps=())
        record = records.record_of(spec, self.case.call.arguments, ORIGINS)
        data = records.table_of(spec).encode([[record] * spec.units] * CALLS)
        self.table = np.frombuffer(data, np.uint8).copy()
        self.call = CallImage(
            {**ORIGINS, "program": TABLE_ADDRESS + shift, "records": CALLS},
            {**self.case.call.buffers, "program": Buffer(TABLE_ADDRESS, self.table)},
        )

    async def start(self, bench, *error, **where):
        bench.load(self.call, in_place=True)
        if error:
            bench.memory.inject_error(*error, **where)
        await bench.program(self.call.arguments)
        await bench.start()

    async def finish(self, bench):
        ending = await bench.finish()
        assert ending.failure is None, ending.failure
        return ending, records.read_report(self.table)


async def set_up(dut):
    bench = Bench(dut)
    await bench.reset()
    return bench, Launch(bench.spec)


async def assert_next_launch_is_right(bench):
    launch = Launch(bench.spec)
    await launch.start(bench)
    ending, report = await launch.finish(bench)
    assert report == (records.FINISHED, 0, CALLS, ending.counters)
    launch.case.verify(ending)


@cocotb.test()
@cocotb.parametrize(
    (
        ("port", "write", "after", "record"),
        [(0, False, 1, 1), (2, False, 0, 0), (2, False, 2, 2), (2, True, 0, 0), (2, True, 2, 2)],
    )
)
async def a_bus_error(dut, port, write, after, record):
    bench, launch = await set_up(dut)
    await launch.start(bench, port, write=write, after=after)
    ending, report = await launch.finish(bench)
    status = STATUS_BITS["write_error" if write else "read_error"].mask
    assert (ending.status, *report[:3]) == (status, records.FAILED, status, record)
    await assert_next_launch_is_right(bench)


@cocotb.test()
async def a_report_that_cannot_be_written(dut):
    bench, launch = await set_up(dut)
    await launch.start(bench, 2, write=True, after=CALLS)
    ending, report = await launch.finish(bench)
    assert ending.status == STATUS_BITS["write_error"].mask and report.fault
    await assert_next_launch_is_right(bench)


@cocotb.test()
async def a_table_off_its_slot(dut):
    bench, _ = await set_up(dut)
    launch = Launch(bench.spec, shift=8)
    await launch.start(bench)
    ending, report = await launch.finish(bench)
    assert (ending.status, report.mark) == (STATUS_BITS["misaligned"].mask, 0)
    await assert_next_launch_is_right(bench)


@cocotb.test()
async def the_registers_may_change_during_a_program(dut):
    bench, launch = await set_up(dut)
    await launch.start(bench)
    for name in (*ORIGINS, "program", "records", "unit"):
        await bench.write(bench.spec.interface.arguments[name].offset, 1)
    ending, report = await launch.finish(bench)
    assert report[:3] == (records.FINISHED, 0, CALLS)
    launch.case.verify(ending)
