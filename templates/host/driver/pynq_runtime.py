"""The runtime of a Zynq board under PYNQ."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from .control import ControlPort
from .design import AP_DONE, AP_IDLE, CTRL, DESIGN, KERNEL
from .runtime import Buffer, Job, Run, Runtime

#: A clock may be this much above the design's, since a PLL's rate is seldom a round number.
_CLOCK_TOLERANCE = 1.001


class PynqRuntime(Runtime):
    """`instance` names the kernel in the overlay, or is a list with a name for each unit.

    `clock` is the number of the processor's fabric clock that drives the kernel. With None, the
    clock is neither read nor changed.
    """

    def __init__(
        self, overlay: Any, instance: str | Sequence[str] | None = None, clock: int | None = 0
    ) -> None:
        import pynq

        self._allocate = pynq.allocate
        self.overlay = overlay if hasattr(overlay, "ip_dict") else pynq.Overlay(str(overlay))
        if instance is None:
            instance = [f"{KERNEL}_{unit}" for unit in range(DESIGN.units)]
        names = [instance] if isinstance(instance, str) else list(instance)
        if len(names) != DESIGN.units:
            raise ValueError(f"instance is {instance!r}, but the design has {DESIGN.units} units")
        for name in names:
            if name not in self.overlay.ip_dict:
                found = ", ".join(self.overlay.ip_dict)
                raise ValueError(f"the overlay has no {name}; give one of {found} as instance")
        #: The kernel's real clock, or None where it cannot be read.
        self.clock_mhz = None if clock is None else _limit_clock(pynq, f"fclk{clock}_mhz")
        places = [self.overlay.ip_dict[name] for name in names]
        self.controls = [ControlPort(pynq.MMIO(p["phys_addr"], p["addr_range"])) for p in places]
        self.control = self.controls[0]

    def allocate(self, unit: int, pointer: str, size: int) -> Buffer:
        return _PynqBuffer(self._allocate((size,), np.uint8))

    def prepare(self, job: Job) -> None:
        control = self.controls[job.unit]
        if not control.is_idle():
            raise RuntimeError(f"{KERNEL} is still busy; wait, or load the overlay again")
        arguments = dict(job.scalars)
        for name, (buffer, offset, _) in job.pointers.items():
            arguments[name] = buffer.address + offset
        control.load(arguments)

    def start(self, job: Job) -> Run:
        control = self.controls[job.unit]
        control.trigger()
        return _PolledRun(control)


def _limit_clock(pynq: Any, name: str) -> float | None:
    """Lowers a fabric clock that is above the design's, and returns its rate.

    PYNQ before 4.0 copies the overlay's divisors without looking at the PLL, so the clock can be
    half as fast again as the one that met timing.
    """
    try:
        loaded = float(getattr(pynq.Clocks, name))
    except (AttributeError, RuntimeError):  # only a Zynq has these clocks
        return None
    rate, limit = loaded, DESIGN.clock_mhz * _CLOCK_TOLERANCE
    # PYNQ takes the nearest rate that the divisors allow, which may be above the one asked for.
    for percent in range(100, 50, -2):
        if rate <= limit:
            break
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            setattr(pynq.Clocks, name, DESIGN.clock_mhz * percent / 100)
        rate = float(getattr(pynq.Clocks, name))
    if rate > limit:
        raise RuntimeError(
            f"{name} is {rate:g} and cannot be lowered, but {KERNEL} was built for "
            f"{DESIGN.clock_mhz:g} MHz and would give wrong results; if another clock drives it, "
            "give that one's number as clock, or None"
        )
    if rate != loaded:
        warnings.warn(
            f"{name} was {loaded:g}, above the design's {DESIGN.clock_mhz:g}; it is now {rate:g}",
            stacklevel=2,
        )
    return rate


class _PynqBuffer:
    def __init__(self, buffer: Any) -> None:
        self._buffer, self._bytes = buffer, np.asarray(buffer)
        self.address = int(buffer.device_address)

    def write(self, data: np.ndarray) -> None:
        self._bytes[: data.size] = data
        self._buffer.sync_to_device()

    def read(self, offset: int, size: int) -> np.ndarray:
        self._buffer.sync_from_device()
        return self._bytes[offset : offset + size]

    def free(self) -> None:
        self._buffer.freebuffer()
        del self._buffer, self._bytes


class _PolledRun:
    def __init__(self, control: ControlPort) -> None:
        self._control, self._was_awaited = control, False

    def wait(self, timeout: float) -> dict[str, int]:
        # After a time-out, the user may have loaded the overlay again.
        state = self._control.bus.read(CTRL) if self._was_awaited else 0
        self._was_awaited = True
        if not state & AP_DONE:
            if state & AP_IDLE:
                raise RuntimeError(f"{KERNEL} is idle but never reported done; was it reset?")
            self._control.wait(timeout)
        return self._control.counters()
