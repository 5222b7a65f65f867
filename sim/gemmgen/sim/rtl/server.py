"""The cocotb test behind `Simulator`: it serves that process's requests one by one."""

import pickle
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import cocotb
from cocotb import simulator
from cocotb.handle import HierarchyObject
from cocotb.task import Task
from cocotb.triggers import FallingEdge, First, RisingEdge, Timer, gather, select

from gemmgen.sim import session
from gemmgen.sim.rtl.bench import CLOCK_PERIOD, Bench, ControlError
from gemmgen.sim.rtl.foreign_bench import ForeignBench
from gemmgen.sim.rtl.simulator import LENGTH_BYTES, REPLY_DESCRIPTOR, Computed
from gemmgen.sim.session import Allocation, Arguments, Ending, live_image
from gemmgen_runtime.registers import CONTROL

#: The allocation that each of a call's pointers points into.
Allocations = Mapping[str, Allocation]


class Units:
    """Every unit's bench. Each public method is a request."""

    def __init__(self, benches: list[Bench], report: Callable[[int], None]) -> None:
        self._benches, self._report = benches, report
        #: For each unit that was started through its registers, the task that sees it end.
        self._watchers: dict[int, Task[str | None]] = {}
        self._failures: dict[int, str] = {}
        #: The units whose last call was started that way, and may have left its interrupt pending.
        self._maybe_pending: set[int] = set()

    async def word_bits(self) -> list[int]:
        """The width of each memory port of a foreign kernel."""
        return [int(bits) for bits in self._benches[0].dut.word_bits.value]

    async def run(
        self, memory: Path, calls: Mapping[int, tuple[Arguments, Allocations]], trace: bool
    ) -> dict[int, Ending]:
        """Programs every unit first, so that all of them start together."""
        benches = {unit: self._benches[unit] for unit in calls}
        await self._end_register_calls([unit for unit in calls if unit in self._maybe_pending])
        for unit, bench in benches.items():
            bench.load(live_image(memory, *calls[unit]), trace=trace, in_place=True)

        def report(_: int) -> None:
            self._report(sum(bench.computed for bench in benches.values()))

        async def finish(bench: Bench) -> Ending:
            await bench.start()
            # C stays in the memory, and need not travel with the reply.
            return replace(await bench.finish(report), c=Ending().c)

        try:
            await gather(*(bench.program(calls[unit][0]) for unit, bench in benches.items()))
            endings = list(await gather(*map(finish, benches.values())))
        except ControlError as error:
            endings = [Ending(str(error))] * len(benches)
        for bench, ending in zip(benches.values(), endings, strict=True):
            if ending.failure:
                await bench.reset()
        return dict(zip(benches, endings, strict=True))

    async def read(self, unit: int, offset: int) -> int:
        await self._collect()
        return await self._benches[unit].read(offset)

    async def write(self, unit: int, offset: int, value: int) -> None:
        await self._collect()
        await self._benches[unit].write(offset, value)

    async def arguments(self, unit: int) -> dict[str, int]:
        await self._collect()
        return self._benches[unit].arguments

    async def start(self, unit: int, control: int, memory: Path, allocations: Allocations) -> None:
        """Writes `control`, which has `ap_start` set. A busy kernel keeps the call that it has."""
        bench = self._benches[unit]
        if unit in self._watchers:
            await bench.write(CONTROL["ctrl"].offset, control)
            if not self._watchers[unit].done():
                return
            await self._collect()
        # A kernel that ended during that write has taken the start, and is yet to touch memory.
        bench.load(live_image(memory, bench.arguments, allocations), in_place=True)
        self._maybe_pending.add(unit)
        if not bench.dut.busy.value:
            await bench.start(control)
        self._watchers[unit] = cocotb.start_soon(_watch(bench))

    async def wait(self, cycles: int | None) -> dict[int, str]:
        await self._wait_for(list(self._watchers), cycles)
        failures, self._failures = self._failures, {}
        return failures

    async def _end_register_calls(self, units: list[int]) -> None:
        pending = CONTROL["isr"].offset
        for unit in units:
            await self._wait_for([unit])
            await self.write(unit, pending, await self.read(unit, pending))
            self._maybe_pending.remove(unit)

    async def _wait_for(self, units: list[int], cycles: int | None = None) -> None:
        async def until_done() -> None:
            for watcher in [self._watchers[unit] for unit in units if unit in self._watchers]:
                await watcher.complete

        if cycles is None:
            await until_done()
        elif cycles > 0:
            await select(until_done(), Timer(cycles * CLOCK_PERIOD, "ps"))
        await self._benches[0].idle(1)
        await self._collect()

    async def _collect(self) -> None:
        """Notes which units have ended, and resets those that failed."""
        for unit in [unit for unit, watcher in self._watchers.items() if watcher.done()]:
            if failure := self._watchers.pop(unit).result():
                self._failures[unit] = failure
                await self._benches[unit].reset()


async def _watch(bench: Bench) -> str | None:
    if bench.dut.busy.value and not bench.dut.failed.value:
        await First(FallingEdge(bench.dut.busy), RisingEdge(bench.dut.failed))
    return await bench.stop_watching()


def _unit(dut: Any, index: int) -> Any:
    """The top of a unit, under the name that tb/design.cpp gives it."""
    if index == 0:
        return dut
    path = f"unit{index}.gg_bench"
    handle = simulator.get_root_handle(path)
    assert handle is not None, f"the simulator has no {path}"
    return HierarchyObject(handle, path)


@cocotb.test()
async def serve(dut: Any) -> None:
    with open(0, "rb") as requests, open(REPLY_DESCRIPTOR, "wb") as replies:
        number = None  # of the request that is being served

        def reply(message: Any) -> None:
            data = pickle.dumps((number, message))
            replies.writelines([len(data).to_bytes(LENGTH_BYTES), data])
            replies.flush()

        setup = session.load()
        kind = ForeignBench if setup.foreign else Bench
        benches = [kind(_unit(dut, index), index) for index in range(setup.units)]
        units = Units(benches, lambda cycles: reply(Computed(cycles)))
        await gather(*(bench.reset() for bench in benches))
        while request := pickle.load(requests):
            number, name, arguments = request
            reply(await getattr(units, name)(*arguments))
