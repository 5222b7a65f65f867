"""The runtime of an accelerator card under XRT, which keeps the status and counters to itself."""

from __future__ import annotations

import math
import time
from typing import Any, NamedTuple

import numpy as np

from gemmgen_runtime.design import Design
from gemmgen_runtime.platforms.base import Buffer, Job, Run, RunLost, Runtime

#: pyxrt holds the GIL while it waits, so Ctrl-C and other threads get their turn between slices.
_SLICE_SECONDS = 0.01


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

    def allocate(self, unit: int, pointer: str, size: int) -> Buffer:
        return _XrtBuffer(self._xrt, self._new_bo(unit, pointer, size))

    def start(self, job: Job) -> Run:
        values = []
        for name in self._design.interface.arguments:
            if name in job.pointers:
                buffer, offset, size = job.pointers[name]
                values.append(self._xrt.bo(buffer.bo, size, offset) if offset else buffer.bo)
            elif name in self._design.banks[job.unit]:
                if (job.unit, name) not in self._placeholders:
                    self._placeholders[job.unit, name] = self._new_bo(
                        job.unit, name, self._design.bus_bytes
                    )
                values.append(self._placeholders[job.unit, name])
            else:  # pyxrt silently skips a value that does not fit a signed C int
                values.append((job.scalars.get(name, 0) ^ (1 << 31)) - (1 << 31))
        run = self.kernels[job.unit](*values)
        return _XrtRun(self._design.name, self._xrt.ert_cmd_state, run, values)

    def close(self) -> None:
        self._placeholders.clear()

    def _new_bo(self, unit: int, pointer: str, size: int) -> Any:
        bank = self.kernels[unit].group_id(list(self._design.interface.arguments).index(pointer))
        return self._xrt.bo(self.device, size, self._xrt.bo.flags.normal, bank)


class _XrtBuffer:
    def __init__(self, xrt: Any, bo: Any) -> None:
        self._direction, self.bo = xrt.xclBOSyncDirection, bo

    def write(self, data: np.ndarray, offset: int = 0) -> None:
        self.bo.write(data, offset)
        self.bo.sync(self._direction.XCL_BO_SYNC_BO_TO_DEVICE, data.size, offset)

    def read(self, offset: int, size: int) -> np.ndarray:
        self.bo.sync(self._direction.XCL_BO_SYNC_BO_FROM_DEVICE, size, offset)
        return np.frombuffer(self.bo.read(size, offset), np.uint8)

    def free(self) -> None:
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
