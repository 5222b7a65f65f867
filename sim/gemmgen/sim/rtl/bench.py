"""The kernel as a host sees it, for cocotb tests that run inside the simulator.

Python drives only the reset and the control port. It sleeps while the kernel runs.
"""

import itertools
import random
import time
from collections.abc import Callable, Mapping
from typing import Any, cast

import cocotb
import numpy as np
from cocotb.simtime import get_sim_time
from cocotb.task import Task
from cocotb.triggers import ClockCycles, First, RisingEdge, Timer

from gemmgen.sim import session
from gemmgen.sim.cases import footprint, streams
from gemmgen.sim.cases.call import CallImage, Ending
from gemmgen.sim.rtl.memory import PortMemory
from gemmgen_runtime.interface import Register
from gemmgen_runtime.registers import CONTROL, COUNTERS, CTRL_BITS, STATUS

#: In picoseconds, as in tb/simulator.cpp.
CLOCK_PERIOD = 4000

_RESET_CYCLES = 2
#: The longest that the control port may take over one transfer.
_CONTROL_CYCLES = 100
#: From done to the interrupt line: the status register, then the line's own.
_INTERRUPT_DELAY = 1
_REPORT_SECONDS = 0.2


class ControlError(AssertionError):
    """The control port did not answer, or answered with an error."""


def cycle() -> int:
    return int(get_sim_time("ps")) // CLOCK_PERIOD


def _join(words: list[int]) -> int:
    return sum(word << 32 * index for index, word in enumerate(words))


class Bench:
    """Drives one unit's `gg_bench`. Call `reset` first; `run` then makes one whole call."""

    def __init__(self, dut: Any, unit: int = 0) -> None:
        told = session.load()
        self.dut, self.spec, self.payload = dut, told.spec, told.payload
        self.memory = PortMemory(told.library, told.spec, told.model, unit)
        # Only the first unit's clock is seen to rise before the design has acted on the edge.
        self._clock = cast(Any, cocotb.top).ap_clk
        self._edge = RisingEdge(self._clock)
        self._gaps = random.Random(told.model.seed) if told.model.name == "hostile" else None
        self._call, self._c = CallImage({}, {}), np.zeros(0, np.uint8)
        self._trace, self._started = False, 0
        #: The words that the registers are known to hold, by offset.
        self._written: dict[int, int] = {}
        self._follower: Task[None] | None = None

    # The control port.

    async def reset(self, cycles: int = _RESET_CYCLES) -> None:
        """Resets the kernel and the memory's ports."""
        for name in ("AWVALID", "WVALID", "ARVALID", "BREADY", "RREADY"):
            self._pin(name).value = 0
        self.memory.watch(None)
        self._written.clear()
        self.dut.ap_rst_n.value = 0
        await self.idle(cycles)
        self.dut.ap_rst_n.value = 1
        await self._edge

    async def idle(self, cycles: int) -> None:
        await ClockCycles(self._clock, cycles)

    async def write(self, offset: int, value: int, strobes: int = 0xF) -> int:
        """Writes one word, and returns the cycle in which the slave took it."""
        self._written.pop(offset, None)
        self._pin("AWADDR").value = offset
        self._pin("WDATA").value = value
        self._pin("WSTRB").value = strobes
        taken = await self._offer("AW", "W")
        await self._answer("B")
        if strobes == 0xF:
            self._written[offset] = value
        return taken

    async def read(self, offset: int) -> int:
        self._pin("ARADDR").value = offset
        await self._offer("AR")
        await self._answer("R")
        return int(self._pin("RDATA").value)

    async def read_register(self, register: Register) -> int:
        return _join([await self.read(offset) for offset in register.word_offsets])

    def _pin(self, name: str) -> Any:
        return getattr(self.dut, f"s_axi_control_{name}")

    async def _offer(self, *channels: str) -> int:
        waiting = list(channels)
        for channel in waiting:
            self._pin(f"{channel}VALID").value = 1
        for _ in range(_CONTROL_CYCLES):
            await self._edge
            for channel in [name for name in waiting if self._pin(f"{name}READY").value]:
                self._pin(f"{channel}VALID").value = 0
                waiting.remove(channel)
            if not waiting:
                return cycle()
        raise ControlError(f"hang: the control port never raises {waiting[0]}READY")

    async def _answer(self, channel: str) -> None:
        if self._gaps and self._gaps.random() < 0.1:
            await self.idle(self._gaps.randint(1, 5))
        valid, ready = self._pin(f"{channel}VALID"), self._pin(f"{channel}READY")
        ready.value = 1
        for _ in range(_CONTROL_CYCLES):
            await self._edge
            if valid.value:
                ready.value = 0
                if self._pin(f"{channel}RESP").value != 0:
                    raise ControlError(f"the control port's {channel}RESP is not OKAY")
                return
        raise ControlError(f"hang: the control port never raises {channel}VALID")

    # One call, step by step.

    def load(self, call: CallImage, *, trace: bool = False, in_place: bool = False) -> None:
        """Puts the call's buffers into memory. `c` then follows what the kernel writes.

        The kernel writes to a copy of the call's C, or with `in_place` to that buffer itself.
        """
        self._call, self._trace = call, trace
        self._c = self.memory.load(call, record=trace, in_place=in_place)
        if self._follower:
            self._follower.cancel()
        self._follower = cocotb.start_soon(self._follow()) if self.memory.program else None

    async def _follow(self) -> None:
        """Opens each record's elements as its call starts, some cycles before its first burst."""
        for number in itertools.count():
            await RisingEdge(self.dut.in_call)
            self.memory.open_record(number)

    @property
    def c(self) -> Any:
        return self._c

    @property
    def computed(self) -> int:
        """How far the call has come, in cycles in which the array took a word of B."""
        return self.memory.computed

    @property
    def arguments(self) -> dict[str, int]:
        """What has been written to the argument registers since the last reset."""
        return {
            name: _join([self._written.get(offset, 0) for offset in argument.word_offsets])
            for name, argument in self.spec.interface.arguments.items()
        }

    async def program(self, arguments: Mapping[str, int]) -> None:
        """Enables the interrupt and writes those words of the arguments that have changed."""
        words = {CONTROL["gie"].offset: 1, CONTROL["ier"].offset: 1}
        for name, register in self.spec.interface.arguments.items():
            for index, offset in enumerate(register.word_offsets):
                words[offset] = arguments.get(name, 0) >> 32 * index & 0xFFFF_FFFF
        for offset, word in words.items():
            if self._written.get(offset) != word:
                await self.write(offset, word)

    async def start(self, control: int = CTRL_BITS["ap_start"].mask) -> None:
        self._started = await self.write(CONTROL["ctrl"].offset, control)
        self._watch()

    async def finish(self, report: Callable[[int], None] | None = None) -> Ending:
        """Waits for the interrupt or a failure. `report` hears the cycles computed so far."""
        ended = await self._wait(report)
        if failure := await self.stop_watching():
            return Ending(failure, streams=self._streams(), c=self._c)
        return await self._results(
            None if ended is None else ended - self._started - _INTERRUPT_DELAY
        )

    async def stop_watching(self) -> str | None:
        """Call it when the kernel is done or has failed. Returns what went wrong, if anything."""
        self.memory.watch(None)
        if self.memory.failure:
            await self.idle(2)  # for the streams to say where they are stuck
        if self.memory.failure is None and self.memory.in_flight:
            return f"done was raised while {self.memory.in_flight}"
        return self.memory.failure

    async def run(
        self, call: CallImage, *, trace: bool = False, report: Callable[[int], None] | None = None
    ) -> Ending:
        """One whole call. After a failure the kernel is reset, so that the next call can run."""
        self.load(call, trace=trace)
        try:
            await self.program(call.arguments)
            await self.start()
            ending = await self.finish(report)
        except ControlError as error:
            ending = Ending(str(error), c=self._c)
        if ending.failure:
            await self.reset()
        return ending

    def _watch(self) -> None:
        self.memory.watch(self._call)

    async def _results(self, cycles: int | None) -> Ending:
        """Reads the registers after a call that took `cycles` by the bench's own count."""
        control = await self.read(CONTROL["ctrl"].offset)
        await self.write(CONTROL["isr"].offset, 1)
        status = await self.read_register(STATUS)
        counters = {name: await self.read_register(entry) for name, entry in COUNTERS.items()}
        if self.memory.program and cycles is not None:
            cycles = min(cycles, counters["total"])  # the counters stop before they are reported
        failure = self.memory.failure or _audit(control, counters, cycles)
        return Ending(failure, status, counters, self._streams(), self._c)

    async def _wait(self, report: Callable[[int], None] | None) -> int | None:
        """The cycle in which the interrupt rose; None if that was not seen."""
        interrupt, failed = RisingEdge(self.dut.interrupt), RisingEdge(self.dut.failed)
        cycles = 500
        while not self.dut.interrupt.value and not self.dut.failed.value:
            began = time.monotonic()
            if await First(interrupt, failed, Timer(cycles * CLOCK_PERIOD + 1, "ps")) is interrupt:
                return cycle()
            if time.monotonic() - began < _REPORT_SECONDS / 2:
                cycles *= 2
            elif report:
                report(self.computed)
        return None

    def _streams(self) -> dict[str, Any]:
        problem = footprint.problem_of(self._call)
        return {
            name: streams.decode(self.spec, problem, name, self.memory.record(index))
            for index, name in enumerate(streams.STREAMS if self._trace else ())
        }


def _audit(control: int, counters: Mapping[str, int], cycles: int | None) -> str | None:
    """What is wrong with the registers after a run, if anything."""
    if not control & CTRL_BITS["ap_done"].mask or not control & CTRL_BITS["ap_idle"].mask:
        return f"the interrupt came, but the control register is {control:#x}, not done and idle"
    total = counters["total"]
    if cycles is not None and total != cycles:
        return f"the total counter says {total} cycles, but the bench counted {cycles}"
    if (parts := sum(counters.values()) - total) != total:
        return f"the counters add up to {parts} cycles, but the total counter says {total}"
    return None
