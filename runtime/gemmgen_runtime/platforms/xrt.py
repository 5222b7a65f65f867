"""The runtime of an accelerator card under XRT.

pyxrt cannot read a kernel's registers. So on a design with `programs` every call goes as a program,
whose report holds the status and the counters. On other designs they are out of reach.
"""

from __future__ import annotations

import ctypes
import math
import mmap
import time
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from gemmgen_runtime import records
from gemmgen_runtime.design import Design
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.platforms.base import Buffer, Job, Run, RunLost, Runtime, Span

#: pyxrt holds the GIL while it waits, so Ctrl-C and other threads get their turn between slices.
_SLICE_SECONDS = 0.01
#: Linux's numbers for `madvise`.
_WIPE_ON_FORK, _KEEP_ON_FORK = 18, 19


class XrtRuntime(Runtime):
    queues_calls = True

    def __init__(self, design: Design, xclbin: Any, device: int | str = 0) -> None:
        import pyxrt

        self._xrt, self._design = pyxrt, design
        self.device = pyxrt.device(device)
        if hasattr(pyxrt, "hw_context"):
            uuid = self.device.register_xclbin(pyxrt.xclbin(str(xclbin)))
            self._context: tuple[Any, ...] = (pyxrt.hw_context(self.device, uuid),)
        else:
            self._context = (self.device, self.device.load_xclbin(str(xclbin)))
        # link.cfg numbers the units from 1.
        names = [f"{design.name}:{{{design.name}_{unit + 1}}}" for unit in range(design.units)]
        names = names if design.units > 1 else [design.name]
        self.kernels = [pyxrt.kernel(*self._context, name) for name in names]
        #: XRT wants a buffer for every pointer, also for one that the call does not follow.
        self._placeholders: dict[tuple[int, str], Any] = {}
        #: By unit, the table that holds a single call.
        self._tables: dict[int, Buffer] = {}

    def allocate(self, unit: int, pointer: str, size: int) -> Buffer:
        return _XrtBuffer(self._xrt, self._new_bo(unit, pointer, size + -size % mmap.PAGESIZE))

    def origins(self, design: Machine, unit: int) -> dict[str, int]:
        names = super().origins(design, unit)
        return {name: int(self._placeholder(unit, name).address()) for name in names}

    def start(self, job: Job) -> Run:
        if job.is_program or not self._design.programs:
            return self._start(job)
        design, unit, table = self._design, job.unit, records.table_of(self._design)
        if unit not in self._tables:
            self._tables[unit] = self.allocate(unit, "program", table.size(1))
        record = records.record_of(design, job.arguments, self.origins(design, unit))
        buffer = self._tables[unit]
        buffer.write(np.frombuffer(table.encode([[record] * design.units]), np.uint8))
        span = Span(buffer, 0, table.size(1))
        run = self._start(Job(unit, records.launch_scalars(design, 1, unit), {"program": span}))
        return _ReportedRun(run, buffer, table.offset(unit))

    def _start(self, job: Job) -> _XrtRun:
        values = []
        for name in self._design.interface.arguments:
            if name in job.pointers:
                buffer, offset, size = job.pointers[name]
                values.append(self._xrt.bo(buffer.bo, size, offset) if offset else buffer.bo)
            elif name in self._design.banks[job.unit]:
                values.append(self._placeholder(job.unit, name))
            else:  # pyxrt silently skips a value that does not fit a signed C int
                values.append((job.scalars.get(name, 0) ^ (1 << 31)) - (1 << 31))
        run = self.kernels[job.unit](*values)
        return _XrtRun(self._design.name, self._xrt.ert_cmd_state, run, values)

    def close(self) -> None:
        self._placeholders.clear()
        self._tables.clear()

    def _placeholder(self, unit: int, pointer: str) -> Any:
        if (unit, pointer) not in self._placeholders:
            self._placeholders[unit, pointer] = self._new_bo(unit, pointer, self._design.bus_bytes)
        return self._placeholders[unit, pointer]

    def _new_bo(self, unit: int, pointer: str, size: int) -> Any:
        bank = self.kernels[unit].group_id(list(self._design.interface.arguments).index(pointer))
        return self._xrt.bo(self.device, size, self._xrt.bo.flags.normal, bank)


class _XrtBuffer:
    """Whole pages of the heap, which a card has pinned.

    A fork must not share them. The parent's next write would move it to a copy of them, while the
    card went on with the old ones.
    """

    def __init__(self, xrt: Any, bo: Any) -> None:
        pages = np.frombuffer(bo.map(), np.uint8)
        place = ctypes.c_void_p(pages.ctypes.data), ctypes.c_size_t(pages.size)
        self._advise = partial(ctypes.CDLL(None).madvise, *place)
        self._direction, self.bo = xrt.xclBOSyncDirection, bo
        self._advise(_WIPE_ON_FORK)

    def __del__(self) -> None:
        if hasattr(self, "bo"):
            self.free()

    @property
    def address(self) -> int:
        return int(self.bo.address())

    def write(self, data: np.ndarray, offset: int = 0) -> None:
        self.bo.write(data, offset)
        self.bo.sync(self._direction.XCL_BO_SYNC_BO_TO_DEVICE, data.size, offset)

    def read(self, offset: int, size: int) -> np.ndarray:
        self.bo.sync(self._direction.XCL_BO_SYNC_BO_FROM_DEVICE, size, offset)
        return np.frombuffer(self.bo.read(size, offset), np.uint8)

    def free(self) -> None:
        self._advise(_KEEP_ON_FORK)
        del self.bo


class _XrtRun(NamedTuple):
    kernel: str
    states: Any
    run: Any
    #: The buffers of slices exist only for this run, so it keeps them alive.
    arguments: list[Any]

    def wait(self, timeout: float) -> dict[str, int]:
        deadline = time.monotonic() + timeout
        while True:
            seconds = min(deadline - time.monotonic(), _SLICE_SECONDS)
            state = self.run.wait(max(math.ceil(1000 * seconds), 1))  # to XRT, 0 ms means for ever
            if state == self.states.ERT_CMD_STATE_COMPLETED:
                return {}
            if state != self.states.ERT_CMD_STATE_TIMEOUT:
                # XRT has given up on the run, which does not prove that the kernel has stopped.
                raise RunLost(f"{self.kernel} ended in state {state}")
            if time.monotonic() >= deadline:
                raise TimeoutError(f"{self.kernel} did not finish within {timeout} s")


class _ReportedRun(NamedTuple):
    """A single call that went as a program of one record."""

    run: _XrtRun
    table: Buffer
    report_offset: int

    def wait(self, timeout: float) -> dict[str, int]:
        self.run.wait(timeout)
        report = records.read_report(self.table.read(self.report_offset, records.REPORT_BYTES))
        if report.fault:
            raise RuntimeError(report.describe(self.run.kernel))
        return report.counters
