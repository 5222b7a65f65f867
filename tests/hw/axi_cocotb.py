"""The bare kernel between cocotbext-axi's models: a reading of AXI that is not the project's."""

import itertools
import logging
import random

import cocotb
import numpy as np
from cocotb.triggers import ClockCycles, RisingEdge
from cocotbext.axi import AxiBus, AxiLiteBus, AxiLiteMaster, AxiRam
from support.arguments import ARGUMENTS

from gemmgen.design.problem import Problem
from gemmgen.sim import session
from gemmgen.sim.cases.call import Ending
from gemmgen.sim.cases.case import random_case
from gemmgen_runtime.registers import CONTROL, COUNTERS, CTRL_BITS, STATUS

CTRL, GIE, IER, ISR = (CONTROL[name].offset for name in ("ctrl", "gie", "ier", "isr"))
START, DONE, IDLE, READY, RESTART, INTERRUPT = (bit.mask for bit in CTRL_BITS.values())

test = cocotb.test(timeout_time=200, timeout_unit="us")


class Port(AxiBus):
    """A master port without the pins that Vitis keeps from AXI3, which the models refuse."""

    @classmethod
    def of(cls, dut, prefix):
        class Pins:
            _log, _name = dut._log, dut._name

        for name in dir(dut):
            if name.startswith(prefix) and not name.endswith("LOCK"):
                setattr(Pins, name, getattr(dut, name))
        return cls.from_prefix(Pins, prefix)


class Board:
    def __init__(self, dut):
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.WARNING)
        self.dut, self.spec = dut, session.load().spec
        timing = (dut.ap_clk, dut.ap_rst_n, False)
        self.host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axi_control"), *timing)
        self.rams = [
            AxiRam(Port.of(dut, f"m_axi_gmem{port}"), *timing, size=2**48) for port in range(3)
        ]

    async def reset(self):
        self.dut.ap_rst_n.value = 0
        await ClockCycles(self.dut.ap_clk, 4)
        self.dut.ap_rst_n.value = 1
        await RisingEdge(self.dut.ap_clk)
        return self

    def stall_every_channel(self):
        rng = random.Random(0)
        for model in (self.host, *self.rams):
            reads, writes = model.read_if, model.write_if
            channels = (reads.ar_channel, reads.r_channel)
            for channel in (*channels, writes.aw_channel, writes.w_channel, writes.b_channel):
                pauses = [rng.random() < 0.3 for _ in range(rng.randint(20, 40))]
                channel.set_pause_generator(itertools.cycle(pauses))

    async def set_up(self, problem):
        case = random_case(self.spec, problem, 1, scatter=True)
        for name, buffer in case.call.buffers.items():
            self.rams[{"a": 0, "b": 1}.get(name, 2)].write(buffer.address, buffer.data.tobytes())
        for name, value in case.call.arguments.items():
            register = ARGUMENTS[name]
            await self.host.write(register.offset, value.to_bytes(register.bits // 8, "little"))
        return case

    async def poll(self):
        while not (control := await self.host.read_dword(CTRL)) & DONE:
            pass
        return control

    async def verify(self, case):
        buffer = case.call.buffers["c"]
        data = np.frombuffer(self.rams[2].read(buffer.address, buffer.data.size), np.uint8)
        case.verify(Ending(c=data, status=await self.host.read_dword(STATUS.offset)))


@test
async def products_are_right_with_and_without_stalls(dut):
    board = await Board(dut).reset()
    for problem in (Problem(9, 7, 13), Problem(5, 3, 9, batch=2)):
        case = await board.set_up(problem)
        assert await board.host.read_dword(CTRL) == IDLE
        await board.host.write_dword(CTRL, START)
        assert await board.host.read_dword(CTRL) == START
        assert await board.poll() == DONE | IDLE | READY
        assert await board.host.read_dword(CTRL) == IDLE
        await board.verify(case)
        assert not dut.interrupt.value
        board.stall_every_channel()


@test
async def registers_honour_strobes_and_ignore_what_is_not_theirs(dut):
    host = (await Board(dut).reset()).host
    n, reserved, total = ARGUMENTS["n"].offset, ARGUMENTS["n"].offset + 4, COUNTERS["total"].offset
    await host.write_dword(n, 0x11223344)
    await host.write(n + 1, b"\xaa\xbb")
    assert await host.read_dword(n) == 0x11BBAA44
    await host.write(CTRL + 1, b"\xff")
    for offset in (reserved, STATUS.offset, total, 0xFFC):
        assert (await host.write(offset, b"\xff" * 4)).resp == 0
        assert await host.read_dword(offset) == 0
    assert (await host.read_dword(CTRL), await host.read_dword(n)) == (IDLE, 0x11BBAA44)


@test
async def the_interrupt_needs_both_enables_and_is_cleared_by_toggling(dut):
    board = await Board(dut).reset()
    host = board.host
    await host.write_dword(CTRL, START)  # an empty call
    await board.poll()
    assert await host.read_dword(ISR) == 0
    await host.write_dword(IER, 3)
    await host.write_dword(CTRL, START)
    await board.poll()
    assert (await host.read_dword(ISR), dut.interrupt.value) == (3, 0)
    await host.write_dword(GIE, 1)
    assert (await host.read_dword(CTRL), dut.interrupt.value) == (IDLE | INTERRUPT, 1)
    await host.write_dword(ISR, 1)
    assert (await host.read_dword(ISR), dut.interrupt.value) == (2, 1)
    await host.write_dword(ISR, 2)
    assert (await host.read_dword(ISR), dut.interrupt.value) == (0, 0)


@test
async def auto_restart_runs_until_it_is_cleared(dut):
    board = await Board(dut).reset()
    await board.host.write_dword(CTRL, START | RESTART)
    for _ in range(3):
        assert await board.poll() & (START | RESTART | IDLE) == START | RESTART
    await board.host.write_dword(CTRL, 0)
    await ClockCycles(dut.ap_clk, 20)
    assert await board.poll() == DONE | IDLE | READY
