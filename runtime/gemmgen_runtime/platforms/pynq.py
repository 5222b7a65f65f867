"""The runtime of a Zynq board under PYNQ."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from gemmgen_runtime.design import Design
from gemmgen_runtime.platforms.base import Buffer, Job, Run, Runtime
from gemmgen_runtime.platforms.control import ControlPort, PolledRun

#: A clock may be this much above the design's, since a PLL's rate is seldom a round number.
_CLOCK_TOLERANCE = 1.001
#: In bytes, on the Cortex-A53. The A9's lines are half as long.
_CACHE_LINE = 64


class PynqRuntime(Runtime):
    """`instance` names the kernel in the overlay, or is a list with a name for each unit.

    `clock` is the number of the processor's fabric clock that drives the kernel. With None, the
    clock is neither read nor changed.
    """

    def __init__(
        self,
        design: Design,
        overlay: Any,
        instance: str | Sequence[str] | None = None,
        clock: int | None = 0,
    ) -> None:
        import pynq

        self._allocate, self._kernel = pynq.allocate, design.name
        self.overlay = overlay if hasattr(overlay, "ip_dict") else pynq.Overlay(str(overlay))
        if instance is None:
            instance = [f"{design.name}_{unit}" for unit in range(design.units)]
        names = [instance] if isinstance(instance, str) else list(instance)
        if len(names) != design.units:
            raise ValueError(f"instance is {instance!r}, but the design has {design.units} units")
        for name in names:
            if name not in self.overlay.ip_dict:
                found = ", ".join(self.overlay.ip_dict)
                raise ValueError(f"the overlay has no {name}; give one of {found} as instance")
        #: The kernel's real clock, or None where it cannot be read.
        self.clock_mhz = None if clock is None else _limit_clock(design, pynq, self.overlay, clock)
        places = [self.overlay.ip_dict[name] for name in names]
        self.controls = [
            ControlPort(design, pynq.MMIO(p["phys_addr"], p["addr_range"])) for p in places
        ]

    def allocate(self, unit: int, pointer: str, size: int) -> Buffer:
        return _PynqBuffer(self._allocate((size,), np.uint8, cacheable=True))

    def prepare(self, job: Job) -> None:
        control = self.controls[job.unit]
        if not control.is_idle():
            raise RuntimeError(f"{self._kernel} is still busy; wait, or load the overlay again")
        control.load(job.arguments)

    def start(self, job: Job) -> Run:
        control = self.controls[job.unit]
        control.trigger()
        return PolledRun(control, is_program=job.is_program)

    def maybe_started(self, job: Job) -> Run:
        return PolledRun(self.controls[job.unit], is_started=False)


def _timed_mhz(overlay: Any, clock: int) -> float:
    """The rate at which Vivado timed a fabric clock. Its PLL may give less than was asked for."""
    keys = (  # of a Zynq UltraScale+, and of a Zynq-7000
        f"PSU__CRL_APB__PL{clock}_REF_CTRL__ACT_FREQMHZ",
        f"PCW_ACT_FPGA{clock}_PERIPHERAL_FREQMHZ",
    )
    blocks = [block.get("parameters", {}) for block in overlay.ip_dict.values()]
    return min((float(block[k]) for block in blocks for k in keys if k in block), default=math.inf)


def _limit_clock(design: Design, pynq: Any, overlay: Any, clock: int) -> float | None:
    """Lowers a fabric clock that is above the design's, and returns its rate.

    PYNQ before 4.0 copies the overlay's divisors without looking at the PLL, so the clock can be
    half as fast again as the one that met timing.
    """
    name, timed = f"fclk{clock}_mhz", min(design.clock_mhz, _timed_mhz(overlay, clock))
    try:
        loaded = float(getattr(pynq.Clocks, name))
    except (AttributeError, RuntimeError):  # only a Zynq has these clocks
        return None
    rate, limit = loaded, timed * _CLOCK_TOLERANCE
    # PYNQ takes the nearest rate that the divisors allow, which may be above the one asked for.
    for percent in range(100, 50, -2):
        if rate <= limit:
            break
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            setattr(pynq.Clocks, name, timed * percent / 100)
        rate = float(getattr(pynq.Clocks, name))
    if rate > limit:
        raise RuntimeError(
            f"{name} is {rate:g} and cannot be lowered, but {design.name} was built for "
            f"{timed:g} MHz and would give wrong results; if another clock drives it, "
            "give that one's number as clock, or None"
        )
    if rate != loaded:
        warnings.warn(
            f"{name} was {loaded:g}, above the design's {timed:g}; it is now {rate:g}",
            stacklevel=2,
        )
    return rate


class _PynqBuffer:
    """The CPU caches it, which makes copies far faster. Each transfer syncs only its bytes."""

    def __init__(self, buffer: Any) -> None:
        self._buffer, self._bytes = buffer, np.asarray(buffer)
        self.address = int(buffer.device_address)
        # Dirty lines of a new buffer could otherwise be written back over what the kernel stores.
        buffer.sync_to_device()

    def write(self, data: np.ndarray, offset: int = 0) -> None:
        end = offset + data.size
        # A cache line is written back whole, so a stale one would undo the kernel's stores.
        for edge in (offset, end):
            if edge % _CACHE_LINE and edge < self._bytes.size:
                self._sync(edge - edge % _CACHE_LINE, _CACHE_LINE, to_device=False)
        self._bytes[offset:end] = data
        self._sync(offset, data.size, to_device=True)

    def read(self, offset: int, size: int) -> np.ndarray:
        self._sync(offset, size, to_device=False)
        return self._bytes[offset : offset + size]

    def free(self) -> None:
        self._buffer.freebuffer()
        del self._buffer, self._bytes

    def _sync(self, offset: int, size: int, *, to_device: bool) -> None:
        part = self._buffer[offset : offset + size]
        # PYNQ 3.1 syncs the whole buffer for any part of it, but its `bo` is pyxrt's.
        if hasattr(getattr(self._buffer, "bo", None), "sync"):
            from pyxrt import xclBOSyncDirection as ways

            way = ways.XCL_BO_SYNC_BO_TO_DEVICE if to_device else ways.XCL_BO_SYNC_BO_FROM_DEVICE
            self._buffer.bo.sync(way, part.size, offset)
        elif to_device:
            part.sync_to_device()
        else:
            part.sync_from_device()
