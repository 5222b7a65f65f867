"""The driver's platform, on a simulator's session.

Time-outs count the kernel's time at the design's clock, not the time that simulating takes.
"""

import math
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gemmgen.base.progress import Progress
from gemmgen.design.spec import Spec
from gemmgen.sim.cases.call import Bytes
from gemmgen.sim.device.tape import IdleRun, Tape
from gemmgen.sim.session import Arguments, Ending, RegisterSession
from gemmgen.timing.programs import program_cycles
from gemmgen_runtime import records
from gemmgen_runtime.platforms.base import Job, Run, Runtime
from gemmgen_runtime.platforms.control import ControlPort, PolledRun, raise_faults

#: The cycles of a call, from the arguments of each unit that has a share in it.
CycleModel = Callable[[Sequence[Arguments]], int]


class SimulatedRuntime(Runtime):
    """What the runtimes of all backends share: the session's memory, and its end."""

    queues_calls = True
    has_own_clock = True

    def __init__(self, spec: Spec, session: Any) -> None:
        self.spec, self.session, self.tape = spec, session, Tape()
        self._close = weakref.finalize(self, session.close)

    def allocate(self, unit: int, pointer: str, size: int) -> "_Buffer":
        return _Buffer(self.session.memory, size, self.tape)

    def close(self) -> None:
        self._close()

    def _cycles_in(self, seconds: float) -> float:
        return seconds * self.spec.clock_mhz * 1e6

    def _failed(self, failure: str) -> RuntimeError:
        return RuntimeError(f"{self.spec.name} failed in simulation: {failure}")


class _Buffer:
    def __init__(self, memory: Any, size: int, tape: Tape) -> None:
        self._memory, self.address, self._tape = memory, memory.allocate(size), tape

    def write(self, data: Bytes, offset: int = 0) -> None:
        self._memory.write(self.address + offset, data)

    def read(self, offset: int, size: int) -> Bytes:
        return self._tape.fetched(self._memory.read(self.address + offset, size))

    def free(self) -> None:
        self._memory.free(self.address)


class _Run(NamedTuple):
    runtime: "SessionRuntime"
    unit: int
    is_program: bool

    def wait(self, timeout: float) -> dict[str, int]:
        return self.runtime.wait(self.unit, timeout, self.is_program)


class SessionRuntime(SimulatedRuntime):
    """Hands whole calls to a session. With a `model`, they take the cycles that it predicts.

    A call runs only when it is awaited, so a buffer that is reused too soon gives a wrong result.
    """

    def __init__(
        self,
        spec: Spec,
        session: Any,
        model: CycleModel | None = None,
        progress: Progress | None = None,
    ) -> None:
        super().__init__(spec, session)
        self._model, self._progress = model, progress
        self._started: dict[int, Arguments] = {}
        self._endings: dict[int, Ending] = {}
        self._cycles, self._waited = 0, 0.0
        #: Whether the last call ran on an output that flushes subnormals.
        self.flushes = False

    def prepare(self, job: Job) -> None:
        self._started, self._endings, self._waited = {}, {}, 0

    def start(self, job: Job) -> Run:
        if self.tape.is_playing:
            return IdleRun()
        self._started[job.unit] = job.arguments
        return _Run(self, job.unit, job.is_program)

    def wait(self, unit: int, timeout: float, is_program: bool) -> dict[str, int]:
        if self._started:
            if self._model:
                calls = list(self._started.values())
                self._cycles = (
                    self._program_cycles(self._model) if is_program else self._model(calls)
                )
                self._waited += self._cycles_in(timeout)
                if self._waited < self._cycles:
                    raise TimeoutError
            started, self._started = self._started, {}
            self._endings = self.session.run(started, progress=self._progress)
        ending = self._endings.get(unit) or Ending("the call was interrupted")
        if ending.failure:
            raise self._failed(ending.failure)
        self.flushes = ending.flushes
        if not is_program:
            raise_faults(self.spec.name, ending.status)
        return {"total": self._cycles} if self._model else ending.counters

    def _program_cycles(self, model: CycleModel) -> int:
        table, columns = records.table_of(self.spec), []
        for unit, launch in self._started.items():
            data = self.session.memory.read(launch["program"], table.size(launch["records"]))
            starts = (table.offset(unit, number) for number in range(launch["records"]))
            slots = (data[start : start + table.slot_bytes].tobytes() for start in starts)
            columns.append([records.decode(table.record, slot) for slot in slots])
        calls = [
            (model([share for share in row if share["n"]] or row), any(s["waits_for"] for s in row))
            for row in zip(*columns, strict=True)
        ]
        return program_cycles(self.spec, calls)


class RegisterRuntime(SimulatedRuntime):
    """For the RTL. The driver's own `ControlPort` writes the arguments and reads the counters."""

    def __init__(self, spec: Spec, session: RegisterSession) -> None:
        super().__init__(spec, session)
        self.controls = [ControlPort(spec, session.bus(unit)) for unit in range(spec.units)]
        self._failures: dict[int, str] = {}

    def prepare(self, job: Job) -> None:
        if self.tape.is_playing:
            return
        self._failures.pop(job.unit, None)
        self.controls[job.unit].is_idle()  # clears the done bit of a call that was interrupted
        self.controls[job.unit].load(job.arguments)

    def start(self, job: Job) -> Run:
        if self.tape.is_playing:
            return IdleRun()
        self.controls[job.unit].trigger()
        polled = PolledRun(self.controls[job.unit], is_program=job.is_program)
        return _ClockedRun(self, job.unit, polled)

    def maybe_started(self, job: Job) -> Run:
        return _ClockedRun(self, job.unit, PolledRun(self.controls[job.unit], is_started=False))

    def pass_time(self, unit: int, seconds: float) -> None:
        """Until every unit is done, or for `seconds` at most. Raises if this unit has failed."""
        cycles = self._cycles_in(seconds)
        self._failures.update(self.session.wait(None if cycles > 1 << 62 else math.floor(cycles)))
        if unit in self._failures:
            raise self._failed(self._failures[unit])


class _ClockedRun(NamedTuple):
    runtime: RegisterRuntime
    unit: int
    polled: PolledRun

    def wait(self, timeout: float) -> dict[str, int]:
        self.runtime.pass_time(self.unit, timeout)
        return self.polled.wait(0)
