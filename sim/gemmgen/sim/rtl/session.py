"""The RTL as a device: one build and one process, with memory that lasts between calls."""

import tempfile
import weakref
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from gemmgen.base.errors import InputError, ToolError
from gemmgen.base.files import PathLike, expand, replacing
from gemmgen.base.progress import Progress
from gemmgen.sim.rtl.simulator import Setup, Simulator
from gemmgen.sim.session import (
    Allocation,
    Arguments,
    DeviceMemory,
    Ending,
    RegisterSession,
    reporter,
)
from gemmgen_runtime.registers import ADDRESS_BITS, CONTROL, CTRL_BITS


def waves_format(path: PathLike | None) -> str | None:
    if path is None:
        return None
    target = expand(path).resolve()
    kind = target.suffix.lower().removeprefix(".")
    if kind not in ("vcd", "fst") or (target.exists() and not target.is_file()):
        raise InputError(f"waves is {path}; name a file that ends in .vcd or .fst")
    return kind


class RtlSession(RegisterSession):
    """What `open_session` returns. `build` runs once it is known that `waves` can be written."""

    def __init__(self, build: Callable[[], tuple[Path, Setup]], waves: PathLike | None) -> None:
        with ExitStack() as parts:
            folder = Path(parts.enter_context(tempfile.TemporaryDirectory(prefix="gemmgen-")))
            if waves is not None:
                draft = parts.enter_context(replacing(waves))
                (folder / f"waves.{waves_format(waves)}").symlink_to(draft)
            program, setup = build()
            self.spec, self._units = setup.spec, setup.units
            self.memory = DeviceMemory(self.spec.bus_bytes)
            parts.callback(self.memory.close)
            self._simulator = Simulator(program, setup, folder)
            parts.callback(self._simulator.close)
            if setup.foreign:
                setup.foreign.require_bus(self.spec, self._simulator.ask("word_bits"))
            self._has_waves = waves is not None
            writer = self._simulator if self._has_waves else None
            self._close = weakref.finalize(self, _close, parts.pop_all(), writer)

    def run(
        self,
        calls: Mapping[int, Arguments],
        *,
        trace: bool = False,
        progress: Progress | None = None,
    ) -> dict[int, Ending]:
        placed = {
            self._checked(unit): (dict(arguments), self._allocations(arguments))
            for unit, arguments in calls.items()
        }
        report = reporter(self.spec, calls, "simulating the RTL", progress)
        report(0)
        try:
            endings = self._simulator.ask("run", self.memory.path, placed, trace, report=report)
        except ToolError:
            raise
        except BaseException:
            # After Ctrl-C the call must not go on writing. A new process would lose the waves.
            self._simulator.close()
            if not self._has_waves:
                self._simulator.start()
            raise
        report(None)
        return dict(endings)

    def bus(self, unit: int = 0) -> "_Bus":
        return _Bus(self, self._checked(unit))

    def wait(self, cycles: int | None = None) -> dict[int, str]:
        failures: dict[int, str] = self._simulator.ask("wait", cycles)
        return failures

    def close(self) -> None:
        self._close()

    def __exit__(self, kind: Any = None, *_: Any) -> None:
        if kind is not None:
            self._simulator.close()
        self.close()

    def _checked(self, unit: int) -> int:
        if unit not in range(self._units):
            raise InputError(f"unit is {unit}, but the session has units 0 to {self._units - 1}")
        return unit

    def _allocations(self, arguments: Arguments) -> dict[str, Allocation]:
        return self.memory.reached_by(arguments, self.spec.interface.pointers)


def _close(parts: ExitStack, waves_writer: Simulator | None) -> None:
    """The waves replace an older file only if the simulator lived to complete them."""
    was_cut_short = waves_writer is not None and waves_writer.has_ended
    with suppress(*[ToolError] if was_cut_short else []), parts:
        if waves_writer:
            waves_writer.finish()


class _Bus:
    def __init__(self, session: RtlSession, unit: int) -> None:
        self._session, self._ask, self._unit = session, session._simulator.ask, unit

    def read(self, offset: int) -> int:
        return int(self._ask("read", self._unit, _word(offset, ADDRESS_BITS, "offset")))

    def write(self, offset: int, value: int) -> None:
        offset, value = _word(offset, ADDRESS_BITS, "offset"), _word(value, 32, "value")
        if offset == CONTROL["ctrl"].offset and value & CTRL_BITS["ap_start"].mask:
            allocations = self._session._allocations(self._ask("arguments", self._unit))
            self._ask("start", self._unit, value, self._session.memory.path, allocations)
        else:
            self._ask("write", self._unit, offset, value)


def _word(number: int, bits: int, name: str) -> int:
    if not 0 <= number < 1 << bits:
        raise InputError(f"{name} is {number:#x}, but the control port takes {bits} unsigned bits")
    return int(number)
