"""The kernel as a function on numpy arrays."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import DeviceArray, reshaped
from .calls import Call, Tally
from .design import DESIGN, KERNEL, LAYOUTS, SIDE_ARRAYS
from .memory import Memory
from .one_unit import shared_storage
from .plain_operands import BLOCKS, PACKED, host_operand
from .product import Product
from .pynq_runtime import PynqRuntime
from .runtime import HELD_FOR_KERNEL, as_runtime
from .staging import Staging
from .storage import Storage
from .values import is_on
from .xrt_runtime import XrtRuntime


class Accelerator:
    """The kernel as a function on numpy arrays. One thread at a time may use it."""

    design = DESIGN
    #: The class of arrays that are already quantised, in a design with a block format.
    Blocks = BLOCKS

    def __init__(self, runtime: Any) -> None:
        self.runtime = runtime
        self._memory = Memory(as_runtime(runtime))
        self._tally = Tally()

    @classmethod
    def pynq(
        cls, overlay: Any, instance: str | Sequence[str] | None = None, clock: int | None = 0
    ) -> Accelerator:
        """On a Zynq board. `overlay` is a .bit file with its .hwh beside it, or an `Overlay`."""
        return cls(PynqRuntime(overlay, instance, clock))

    @classmethod
    def xrt(cls, xclbin: Any, device: int | str = 0) -> Accelerator:
        """On an accelerator card. `device` is its index, or a PCIe address like "0000:3b:00.1"."""
        return cls(XrtRuntime(xclbin, device))

    def matmul(self, a: Any, b: Any, **options: Any) -> Any:
        """`a @ b` in one call of the kernel. Shapes and broadcasting are those of `numpy.matmul`.

        Any array may be on the host or on the device. The options are those of `start`.
        """
        return self.start(a, b, **options).wait()

    def start(
        self,
        a: Any,
        b: Any,
        *,
        layout: str | None = None,
        out: Any = None,
        on_device: bool = False,
        timeout: float | None = 60.0,
        **epilogue: Any,
    ) -> Call:
        """Uploads the operands while the last call runs, waits for that, and starts this one.

        `layout` says how the operands are stored on the device; by default it is the built-in one
        that needs the least copying. The result goes to `out` if that is given, and else stays on
        the device if `on_device` is. An epilogue step runs if its options in `STEPS` are given;
        `c` is the old C, and is not changed. Waiting raises TimeoutError after `timeout` seconds.
        """
        self._require_open()
        timeout = math.inf if timeout is None else timeout
        if not timeout >= 0:
            raise ValueError(f"timeout is {timeout!r}, but it must be 0 or more seconds")
        call = Call(self._memory, self._tally, out, is_on("on_device", on_device), timeout)
        product = Product(self._memory, a, b, layout, epilogue)
        # A call that timed out may never end, and one that runs may be reading `out`.
        if self._memory.running and (self._memory.running.timed_out or product.old_c is not None):
            self._finish_running(timeout)
        staging = Staging(self._memory, product, out)
        self._finish_running(timeout)
        for storage in staging.inputs:
            if storage.failures:
                storage.settle()
        self._tally.last = []
        call.launch(staging)
        return call

    def upload(self, values: Any, role: str, *, layout: str | None = None) -> DeviceArray:
        """Checks, packs and transfers an array once, for use in any number of calls.

        `role` is "a", "b", "c", or an epilogue option such as "bias". With `layout`, an operand is
        stored as its letter of that layout says; by default, so that it suits any other upload.
        """
        self._require_open()
        values = host_operand(self._checked_role(role), values)
        if not values.shape:
            raise ValueError(f"{role} is one number, but an upload must be an array")
        storage = self._new_storage(values.shape, role, layout)
        storage.write(values.reshape(*storage.whole.shape))
        return _shaped(storage, values.shape)

    def empty(self, shape: int | Sequence[int], role: str = "c") -> DeviceArray:
        """An array for `out`. Nothing is transferred, so it holds anything until it is written."""
        self._require_open()
        sizes = tuple(np.atleast_1d(shape).tolist())
        if not all(isinstance(size, int) and size >= 0 for size in sizes):
            raise ValueError(f"shape is {shape!r}, but it must be whole numbers, 0 or more")
        return _shaped(self._new_storage(sizes, self._checked_role(role), None), sizes)

    @property
    def counters(self) -> dict[str, int]:
        """The last call's cycle counters, of its slowest unit. Empty where there are none."""
        return max(self._tally.last, key=lambda unit: unit.get("total", 0), default={})

    @counters.setter
    def counters(self, counters: dict[str, int]) -> None:
        self._tally.last = [counters]

    @property
    def cycles(self) -> int:
        """The kernel's cycles in all calls so far, where there are counters."""
        return self._tally.cycles

    @property
    def transferred(self) -> dict[str, int]:
        """The bytes moved so far, under "to_device" and "from_device"."""
        return dict(getattr(self._memory.runtime, "transferred", self._memory.transferred))

    @property
    def allocated(self) -> int:
        """The bytes of device memory in use, with those that wait in the pool."""
        return self._memory.allocated

    def close(self) -> None:
        """Waits for a call that still runs, and frees all the memory that no unit may write."""
        if self._memory.closed:
            return
        try:
            if running := self._memory.running:
                with contextlib.suppress(TimeoutError):
                    running.settle(0 if running.timed_out else None)
        finally:
            self._memory.close(everything=self._memory not in HELD_FOR_KERNEL)
            self._memory.runtime.close()

    def __enter__(self) -> Accelerator:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Accelerator {KERNEL} on {type(self.runtime).__name__}>"

    def _require_open(self) -> None:
        if self._memory.closed:
            raise ValueError("the accelerator has been closed")

    def _finish_running(self, timeout: float) -> None:
        running = self._memory.running
        if running is None:
            return
        if not running.timed_out:
            running.settle()
        elif self._memory.runtime.queues_calls:
            running.settle(timeout)
        else:
            try:
                running.settle(0)
            except TimeoutError:
                busy = f"{KERNEL} is still busy; wait, or load the overlay again"
                raise RuntimeError(busy) from None

    def _checked_role(self, role: str) -> str:
        roles = ("a", "b", "c", *SIDE_ARRAYS)
        if not isinstance(role, str) or role not in roles:
            raise ValueError(f"role is {role!r}, but it must be one of {', '.join(roles)}")
        return role

    def _new_storage(self, shape: tuple[int, ...], role: str, layout: str | None) -> Storage:
        if layout is not None and layout not in LAYOUTS:
            raise ValueError(f"layout is {layout!r}, but the kernel has {', '.join(LAYOUTS)}")
        layout = layout or min(LAYOUTS, key=lambda layout: layout[0])
        shape = shape or (1,)
        transposed = role in ("a", "b") and role not in PACKED and layout["ab".index(role)] == "T"
        if role in SIDE_ARRAYS:
            length = (
                shape[-2] if SIDE_ARRAYS[role] == "rows" and shape[1:][-1:] == (1,) else shape[-1]
            )
            stack = (math.prod(shape) // max(length, 1), 1, length)
        elif len(shape) == 1:
            stack = (1, shape[0], 1) if role == "b" else (1, 1, shape[0])
        else:
            stack = (math.prod(shape[:-2]), shape[-2], shape[-1])
        return shared_storage(self._memory, role, stack, transposed, False)


def _shaped(storage: Storage, shape: tuple[int, ...]) -> DeviceArray:
    view = reshaped(storage.whole, shape)
    assert view is not None
    return DeviceArray(storage, view)
