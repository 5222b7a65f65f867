"""The RTL as a device: one build and one process, with memory that lasts between calls."""

import tempfile
import weakref
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from gemmgen.base.errors import InputError
from gemmgen.sim.rtl.simulator import Setup, Simulator
from gemmgen.sim.session import Arguments, DeviceMemory, Ending
from gemmgen_runtime.registers import ADDRESS_BITS, CONTROL, CTRL_BITS


class RtlSession:
    """A `gemmgen.sim.session.RegisterSession`, as `open_session` returns it."""

    def __init__(self, program: Path, setup: Setup) -> None:
        self.spec = setup.spec
        parts = ExitStack()
        self._close = weakref.finalize(self, parts.close)
        folder = parts.enter_context(tempfile.TemporaryDirectory(prefix="gemmgen-"))
        self.memory = DeviceMemory(self.spec.bus_bytes)
        parts.callback(self.memory.close)
        self._simulator = Simulator(program, setup, Path(folder))
        parts.callback(self._simulator.close)

    def run(self, calls: Mapping[int, Arguments]) -> dict[int, Ending]:
        placed = {
            self._checked(unit): (dict(arguments), self._allocations(arguments))
            for unit, arguments in calls.items()
        }
        endings: dict[int, Ending] = self._simulator.ask("run_in_place", self.memory.path, placed)
        return endings

    def bus(self, unit: int = 0) -> "_Bus":
        return _Bus(self, self._checked(unit))

    def read(self, unit: int, offset: int) -> int:
        return int(self._simulator.ask("read", unit, _word(offset, ADDRESS_BITS, "offset")))

    def write(self, unit: int, offset: int, value: int) -> None:
        offset, value = _word(offset, ADDRESS_BITS, "offset"), _word(value, 32, "value")
        if offset == CONTROL["ctrl"].offset and value & CTRL_BITS["ap_start"].mask:
            allocations = self._allocations(self._simulator.ask("arguments", unit))
            self._simulator.ask("start", unit, value, self.memory.path, allocations)
        else:
            self._simulator.ask("write", unit, offset, value)

    def wait(self, cycles: int | None = None) -> dict[int, str]:
        failures: dict[int, str] = self._simulator.ask("wait", cycles)
        return failures

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _checked(self, unit: int) -> int:
        if unit not in range(self.spec.units):
            raise InputError(f"unit is {unit}, but the design has units 0 to {self.spec.units - 1}")
        return unit

    def _allocations(self, arguments: Arguments) -> dict[str, range]:
        found = {
            name: self.memory.find(arguments.get(name, 0)) for name in self.spec.interface.pointers
        }
        return {name: allocation for name, allocation in found.items() if allocation}


class _Bus:
    def __init__(self, session: RtlSession, unit: int) -> None:
        self._session, self._unit = session, unit

    def read(self, offset: int) -> int:
        return self._session.read(self._unit, offset)

    def write(self, offset: int, value: int) -> None:
        self._session.write(self._unit, offset, value)


def _word(number: int, bits: int, name: str) -> int:
    if not 0 <= number < 1 << bits:
        raise InputError(f"{name} is {number:#x}, but the control port takes {bits} unsigned bits")
    return int(number)
