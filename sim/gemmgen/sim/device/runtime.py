"""The generated driver's runtime, on a simulator's session.

Time-outs count the kernel's time at the design's clock, not the time that simulating takes.
"""

import math
import weakref
from collections.abc import Callable, Mapping, Sequence
from types import ModuleType
from typing import Any

from gemmgen.design.spec import Spec
from gemmgen.sim.cases.call import Bytes
from gemmgen.sim.session import Arguments, Ending, RegisterSession

#: The cycles of a call, from the arguments of each unit that has a share in it.
CycleModel = Callable[[Sequence[Arguments]], int]


class SimulatedRuntime:
    """What the runtimes of all backends share: the session's memory, and its end."""

    queues_calls = True
    has_own_clock = True

    def __init__(self, spec: Spec, driver: ModuleType, session: Any) -> None:
        self.spec, self.session = spec, session
        self._driver = driver
        self.close = weakref.finalize(self, session.close)

    def allocate(self, unit: int, pointer: str, size: int) -> "_Buffer":
        return _Buffer(self.session.memory, size)

    def _arguments(self, job: Any) -> dict[str, int]:
        addresses = {name: span.buffer.address + span.offset for name, span in job.pointers.items()}
        return {**job.scalars, **addresses}

    def _cycles_in(self, seconds: float) -> float:
        return seconds * self.spec.clock_mhz * 1e6

    def _timed_out(self, seconds: float) -> TimeoutError:
        return TimeoutError(f"{self.spec.name} did not finish within {seconds} s")

    def _failed(self, failure: str) -> RuntimeError:
        return RuntimeError(f"{self.spec.name} failed in simulation: {failure}")


class _Buffer:
    def __init__(self, memory: Any, size: int) -> None:
        self._memory, self.address = memory, memory.allocate(size)

    def write(self, data: Bytes) -> None:
        self._memory.write(self.address, data)

    def read(self, offset: int, size: int) -> Bytes:
        data: Bytes = self._memory.read(self.address + offset, size)
        return data

    def free(self) -> None:
        self._memory.free(self.address)


class _Run:
    def __init__(self, runtime: "PredictedRuntime | RegisterRuntime", unit: int) -> None:
        self._runtime, self._unit = runtime, unit

    def wait(self, timeout: float) -> dict[str, int]:
        return self._runtime.wait(self._unit, timeout)


class PredictedRuntime(SimulatedRuntime):
    """For a backend with no clock. A call takes the cycles that the model predicts.

    A call runs only when it is awaited, so a buffer that is reused too soon gives a wrong result.
    """

    def __init__(self, spec: Spec, driver: ModuleType, session: Any, model: CycleModel) -> None:
        super().__init__(spec, driver, session)
        self._model = model
        self._started: dict[int, Arguments] = {}
        self._endings: dict[int, Ending] = {}
        self._cycles, self._waited = 0, 0.0

    def prepare(self, job: Any) -> None:
        pass

    def start(self, job: Any) -> _Run:
        self._started[job.unit] = self._arguments(job)
        self._waited = 0
        return _Run(self, job.unit)

    def wait(self, unit: int, timeout: float) -> dict[str, int]:
        if self._started:
            self._cycles = self._model(list(self._started.values()))
            self._waited += self._cycles_in(timeout)
            if self._waited < self._cycles:
                raise self._timed_out(timeout)
            started, self._started = self._started, {}
            self._endings = {}
            self._endings = self.session.run(started)
        ending = self._endings.pop(unit, Ending("the call was interrupted"))
        if ending.failure:
            raise self._failed(ending.failure)
        self._driver.raise_faults(ending.status)
        return {"total": self._cycles}


class RegisterRuntime(SimulatedRuntime):
    """For the RTL. The driver's own `ControlPort` writes the arguments and reads the counters."""

    def __init__(self, spec: Spec, driver: ModuleType, session: RegisterSession) -> None:
        super().__init__(spec, driver, session)
        self.controls = [driver.ControlPort(session.bus(unit)) for unit in range(spec.units)]
        self._failures: dict[int, str] = {}

    def prepare(self, job: Any) -> None:
        self.controls[job.unit].load(self._arguments(job))

    def start(self, job: Any) -> _Run:
        self._failures.pop(job.unit, None)
        self.controls[job.unit].trigger()
        return _Run(self, job.unit)

    def wait(self, unit: int, timeout: float) -> dict[str, int]:
        cycles = self._cycles_in(timeout)
        failures: Mapping[int, str] = self.session.wait(
            None if cycles > 1 << 62 else math.floor(cycles)
        )
        self._failures.update(failures)
        if unit in self._failures:
            raise self._failed(self._failures.pop(unit))
        self.controls[unit].wait(0)
        counters: dict[str, int] = self.controls[unit].counters()
        return counters
