"""The bench for someone else's kernel, of which it knows only the ports."""

import ctypes
import os
import re

from gemmgen.sim.cases import footprint
from gemmgen.sim.cases.call import Ending
from gemmgen.sim.rtl.bench import Bench, cycle
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.registers import CONTROL, COUNTERS, CTRL_BITS, STATUS

#: Vitis passes the reset through a few registers.
_RESET_CYCLES = 16
#: More than either output needs for the shortest step along K.
_LEAST_STEP = 64
#: The file descriptor of the simulator's log, and how much of one call's log is searched.
_LOG, _LOG_BYTES = 2, 1 << 20


class ForeignBench(Bench):
    """Counts the cycles itself, and sees no work but the transfers on the ports."""

    #: The length of the log when the call started.
    _logged = 0

    async def reset(self, cycles: int = _RESET_CYCLES) -> None:
        await super().reset(cycles)
        await self.idle(cycles)

    @property
    def computed(self) -> int:
        return min(cycle() - self._started, footprint.compute_cycles(self.spec, self._call))

    async def stop_watching(self) -> str | None:
        """A failed assertion comes first, since it is nearest to the cause."""
        failure = await super().stop_watching()
        log = os.pread(_LOG, min(_log_length() - self._logged, _LOG_BYTES), self._logged)
        if found := re.search(r"%Error: (.*Assertion failed.*)", log.decode(errors="replace")):
            return "\n  ".join(
                filter(None, [re.sub(r"\S*gg_bench\.kernel\.", "", found[1]), failure])
            )
        return failure

    def _watch(self) -> None:
        """The kernel may read all its operands before it computes, or two for each product."""
        self._logged = _log_length()
        spec, problem = self.spec, footprint.problem_of(self._call)
        tiles = problem.batch * ceil_div(problem.n, spec.tile_n) * ceil_div(problem.m, spec.tile_m)
        steps = tiles * ceil_div(problem.k, spec.k_width)
        unseen = 2 * steps * max(spec.step_cycles, spec.feed_cycles, _LEAST_STEP)
        self.memory.watch(self._call, more_quiet=unseen, more_busy=4 * problem.macs)

    async def _results(self, cycles: int | None) -> Ending:
        control = await self.read(CONTROL["ctrl"].offset)
        # Some releases of Vitis clear a pending interrupt on a read, and others on a write.
        pending = CONTROL["isr"].offset
        await self.read(pending)
        await self.write(pending, await self.read(pending))
        if cycles is None or not control & CTRL_BITS["ap_done"].mask:
            return Ending("the interrupt came, but the kernel had not just finished", c=self._c)
        status, counters = 0, {"total": cycles}
        # A narrower address would wrap around to other registers.
        if STATUS.offset < 1 << int(self.dut.control_bits.value):
            status = await self.read_register(STATUS)
            own = {name: await self.read_register(entry) for name, entry in COUNTERS.items()}
            if own["total"] == cycles and sum(own.values()) == 2 * cycles:
                counters = own
        return Ending(self.memory.failure, status, counters, c=self._c)


def _log_length() -> int:
    """Of all that the design has printed, which Verilator holds back in C's buffer."""
    ctypes.CDLL(None).fflush(None)
    return os.fstat(_LOG).st_size
