"""The kernel's registers."""

from __future__ import annotations

import time
from collections.abc import Mapping
from typing import Any

from .design import AP_DONE, AP_IDLE, AP_START, ARGUMENTS, COUNTERS, CTRL, FAULTS, KERNEL, STATUS


class ControlPort:
    """One unit's registers, through any object with 32-bit `read` and `write` by offset."""

    def __init__(self, bus: Any) -> None:
        self.bus = bus
        self._is_cleared = False

    def is_idle(self) -> bool:
        """Reading also clears a done bit left over from a run that nobody waited for."""
        return bool(self.bus.read(CTRL) & AP_IDLE)

    def start(self, arguments: Mapping[str, int]) -> None:
        """Writes every argument, since the registers keep the last call's."""
        self.load({name: int(arguments.get(name, 0)) for name in ARGUMENTS})
        self.trigger()

    def load(self, arguments: Mapping[str, int]) -> None:
        """Writes these arguments. After its first use, it leaves the other registers alone."""
        if not self._is_cleared:
            arguments = {**dict.fromkeys(ARGUMENTS, 0), **arguments}
            self._is_cleared = True
        write = self.bus.write
        for name, value in arguments.items():
            offset, bits = ARGUMENTS[name]
            write(offset, value & 0xFFFFFFFF)
            if bits == 64:
                write(offset + 4, value >> 32 & 0xFFFFFFFF)

    def trigger(self) -> None:
        """Starts the unit on the arguments that its registers hold."""
        self.bus.write(CTRL, AP_START)

    def wait(self, timeout: float) -> None:
        started = time.monotonic()
        while not self.bus.read(CTRL) & AP_DONE:
            waited = time.monotonic() - started
            if waited >= timeout:
                raise TimeoutError(f"{KERNEL} did not finish within {timeout} s")
            if waited > 0.01:  # short calls are polled without a pause
                time.sleep(min(waited / 100, 0.01))

    def counters(self) -> dict[str, int]:
        """The RTL's counters, after raising any fault in its status. Empty for the HLS kernel.

        The HLS kernel has no such registers, and answers with zeros or with others that share the
        low address bits. Only true counters add up to their total.
        """
        read = self.bus.read
        if not (read(COUNTERS["total"]) or read(COUNTERS["total"] + 4)):
            return {}
        counters = {name: read(at) | read(at + 4) << 32 for name, at in COUNTERS.items()}
        if 2 * counters["total"] != sum(counters.values()):
            return {}
        raise_faults(read(STATUS))
        return counters


def raise_faults(status: int) -> None:
    faults = [meaning for mask, meaning in FAULTS.items() if status & mask]
    if faults:
        raise RuntimeError(f"{KERNEL} reports: {'; '.join(faults)}")
