"""The kernel's registers."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from gemmgen_runtime.machine import Machine
from gemmgen_runtime.registers import CONTROL, COUNTERS, CTRL_BITS, FAULT_BITS, STATUS

_CTRL = CONTROL["ctrl"].offset
_START, _DONE, _IDLE = (CTRL_BITS[name].mask for name in ("ap_start", "ap_done", "ap_idle"))


class ControlPort:
    """One unit's registers, through any object with 32-bit `read` and `write` by offset."""

    def __init__(self, design: Machine, bus: Any) -> None:
        self.bus, self.kernel = bus, design.name
        self._arguments = design.interface.arguments
        self._is_cleared, self._has_queue = False, design.programs

    def is_idle(self) -> bool:
        """Reading also clears a done bit left over from a run that nobody waited for."""
        return bool(self.bus.read(_CTRL) & _IDLE)

    def start(self, arguments: Mapping[str, int]) -> None:
        """Writes every argument, since the registers keep the last call's."""
        self.load({name: int(arguments.get(name, 0)) for name in self._arguments})
        self.trigger()

    def load(self, arguments: Mapping[str, int]) -> None:
        """Writes these arguments. After its first use, it leaves the other registers alone."""
        if not self._is_cleared:
            arguments = {**dict.fromkeys(self._arguments, 0), **arguments}
        elif self._has_queue:  # a single call must not find the last program's length
            arguments = {"records": 0, **arguments}
        write = self.bus.write
        for name, value in arguments.items():
            register = self._arguments[name]
            write(register.offset, value & 0xFFFFFFFF)
            if register.bits == 64:
                write(register.offset + 4, value >> 32 & 0xFFFFFFFF)
        self._is_cleared = True

    def trigger(self) -> None:
        """Starts the unit on the arguments that its registers hold."""
        self.bus.write(_CTRL, _START)

    def wait(self, timeout: float) -> None:
        """Until the unit reports done."""
        self._poll(_DONE, timeout)

    def wait_until_stopped(self, timeout: float) -> bool:
        """Also for a unit that was reset or never started. Returns whether it reported done."""
        return bool(self._poll(_DONE | _IDLE, timeout) & _DONE)

    def counters(self) -> dict[str, int]:
        """The RTL's counters, after raising any fault in its status. Empty for the HLS kernel.

        The HLS kernel has no such registers, and answers with zeros or with others that share the
        low address bits. Only true counters add up to their total.
        """
        read, total = self.bus.read, COUNTERS["total"].offset
        if not (read(total) or read(total + 4)):
            return {}
        counters = {name: read(r.offset) | read(r.offset + 4) << 32 for name, r in COUNTERS.items()}
        if 2 * counters["total"] != sum(counters.values()):
            return {}
        raise_faults(self.kernel, read(STATUS.offset))
        return counters

    def _poll(self, bits: int, timeout: float) -> int:
        started = time.monotonic()
        while not (state := self.bus.read(_CTRL)) & bits:
            waited = time.monotonic() - started
            if waited >= timeout:
                raise TimeoutError(f"{self.kernel} did not finish within {timeout} s")
            if waited > 0.01:  # short calls are polled without a pause
                time.sleep(min(waited / 100, 0.01))
        return int(state)


class PolledRun:
    """A job that is awaited through its unit's registers. Without `is_started`, it has failed."""

    def __init__(
        self, control: ControlPort, is_started: bool = True, is_program: bool = False
    ) -> None:
        self._control, self._is_started, self._is_program = control, is_started, is_program
        self._was_awaited = False

    def wait(self, timeout: float) -> dict[str, int]:
        if self._is_started and not self._was_awaited:
            self._was_awaited = True
            self._control.wait(timeout)
        # The overlay may have been loaded again, or Ctrl-C may have lost the done bit.
        elif not (self._control.wait_until_stopped(timeout) and self._is_started):
            raise RuntimeError(
                f"{self._control.kernel} is idle, but the call's end was not seen; "
                "was it reset, or interrupted?"
            )
        return {} if self._is_program else self._control.counters()


def raise_faults(kernel: str, status: int) -> None:
    if status and (faults := [bit.meaning for bit in FAULT_BITS if status & bit.mask]):
        raise RuntimeError(f"{kernel} reports: {'; '.join(faults)}")
