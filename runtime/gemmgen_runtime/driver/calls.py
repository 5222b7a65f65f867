"""A call from its start to its result."""

from __future__ import annotations

from typing import Any

import numpy as np

from gemmgen_runtime.driver.arrays import DeviceArray
from gemmgen_runtime.driver.launch import Launch, Tally
from gemmgen_runtime.driver.memory import DeviceMemory
from gemmgen_runtime.driver.staging import Staging
from gemmgen_runtime.reference.fixed import reals


class Call(Launch):
    """A call that has been started. `wait` gives its result."""

    def __init__(
        self,
        memory: DeviceMemory,
        tally: Tally,
        staging: Staging,
        out: Any,
        on_device: bool,
        largest: int,
        timeout: float,
    ) -> None:
        """No integer in the result will exceed `largest`, where the driver guards integer sums."""
        written = staging.result
        super().__init__(memory, tally, staging.jobs, [*staging.inputs, written.storage], timeout)
        #: None once the call has ended, so that it holds no memory but its result.
        self._staging: Staging | None = staging
        self._result: Any = out if isinstance(out, DeviceArray) else written
        self._largest, self._to_fetch = largest, out is None and not on_device
        self.host_out = out if isinstance(out, np.ndarray) else None

    def wait(self, timeout: float | None = None) -> Any:
        """The result, as `matmul` gives it. After a TimeoutError the call can be awaited again."""
        self.settle(timeout)
        self.raise_faults()
        if self._to_fetch:
            values = self._result.numpy()
            self._result, self._to_fetch = values if values.ndim else values[()], False
        return self._result

    def _begin(self) -> None:
        assert self._staging is not None
        self._result.storage.writer = self
        self._result.storage.changes(self._result.view, self._largest)
        self._staging.fill_c()

    def _finish(self, failure: str | None) -> None:
        if self._staging is None:
            return
        written, target = self._staging.result, self._result
        if failure is None and target.size:
            if self.host_out is not None:
                values = written.storage.read(written.view)
                self.host_out[...] = reals(values, written.storage.element.format)
            elif target.storage is not written.storage:
                target.storage.assign(target.view, written.storage.read(written.view))
        target.storage.has_changed(target.view, failure)
        target.storage.writer = None
        self._staging, self._result = None, target if self.host_out is None else self.host_out
