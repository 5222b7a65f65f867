"""The kernel as a function on numpy arrays."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.design import Design
from gemmgen_runtime.driver import image_request
from gemmgen_runtime.driver.arrays import DeviceArray, await_host_out
from gemmgen_runtime.driver.calls import Call
from gemmgen_runtime.driver.complex_products import ComplexCall, is_complex_call
from gemmgen_runtime.driver.filters import DeviceFilter
from gemmgen_runtime.driver.gguf_storage import GgufStorage
from gemmgen_runtime.driver.image_staging import staged
from gemmgen_runtime.driver.launch import HELD_FOR_KERNEL, Tally, checked_timeout
from gemmgen_runtime.driver.memory import DeviceMemory
from gemmgen_runtime.driver.options import SIDE_ARRAYS, STEP_ARRAYS
from gemmgen_runtime.driver.program import Program, Recorded
from gemmgen_runtime.driver.request import Request, checked_layout
from gemmgen_runtime.driver.spread_storage import image_storage, shared_storage
from gemmgen_runtime.driver.storage import Storage
from gemmgen_runtime.driver.values import as_numbers, gguf_type_of, is_on, on_host
from gemmgen_runtime.driver.wrapping import data_of
from gemmgen_runtime.driver.writing import write
from gemmgen_runtime.platforms.base import Runtime


class Accelerator:
    """The kernel as a function on numpy arrays. One thread at a time may use it."""

    #: The class of arrays that are already quantised.
    Blocks = Blocks

    def __init__(self, design: Design, runtime: Runtime) -> None:
        if not isinstance(runtime, Runtime):
            raise TypeError(f"runtime is a {type(runtime).__name__}, but it must be a Runtime")
        self.design, self.runtime = design, runtime
        self._memory = DeviceMemory(design, runtime)
        self._tally = Tally()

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
    ) -> Call | Recorded | ComplexCall:
        """Uploads the operands while the last call runs, waits for that, and starts this one.

        `layout` says how the operands are stored on the device; by default it is the built-in one
        that needs the least copying. The result goes to `out` if that is given, and else stays on
        the device if `on_device` is. An epilogue step runs if its options are given;
        `c` is the old C, and is not changed. Waiting raises TimeoutError after `timeout` seconds.
        """
        inputs = {"a": a, "b": b, **epilogue}
        self._admit(inputs)
        if is_complex_call(self.design, inputs.values()):
            return ComplexCall(
                self.start, inputs, out, layout=layout, on_device=on_device, timeout=timeout
            )
        request = Request(self.design, self._memory.elements, a, b, layout, epilogue)
        return self.submit(request, out=out, on_device=on_device, timeout=timeout)

    def convolve(
        self,
        image: Any,
        filter: Any,
        *,
        stride: Any = 1,
        padding: Any = 0,
        dilation: Any = 1,
        groups: int | None = None,
        pad_value: float = 0,
        out: Any = None,
        on_device: bool = False,
        timeout: float | None = 60.0,
        **epilogue: Any,
    ) -> Any:
        """Slides an HWIO filter over NHWC images, as ONNX's Conv does. The result is NHWC.

        `stride` and `dilation` are numbers or (vertical, horizontal). So is `padding`, or it is
        ((top, bottom), (left, right)), "same" or "valid". It holds `pad_value`, such as the
        image's zero point. `groups` is that of an uploaded filter, and else 1. The other options
        are those of `start`, with a column for each channel of the result. `b_zero` is taken from
        a filter on the host.
        """
        self._admit({"image": image, "filter": filter, **epilogue})
        request = image_request.convolution(
            self._memory, image, filter, groups, (stride, dilation, padding), pad_value, epilogue
        )
        return self.submit(request, out=out, on_device=on_device, timeout=timeout).wait()

    def pool(
        self,
        image: Any,
        kind: str,
        size: Any = None,
        *,
        stride: Any = None,
        padding: Any = 0,
        dilation: Any = 1,
        pad_value: int | None = None,
        out: Any = None,
        on_device: bool = False,
        timeout: float | None = 60.0,
        **epilogue: Any,
    ) -> Any:
        """The "max" or the "sum" of each channel in each window. Options are as for `convolve`.

        By default the window is the whole image, the stride is the window's size, and padding
        changes no maximum or sum.
        """
        self._admit({"image": image, **epilogue})
        request = image_request.pooling(
            self._memory, image, kind, size, (stride, dilation, padding), pad_value, epilogue
        )
        return self.submit(request, out=out, on_device=on_device, timeout=timeout).wait()

    def upsample(
        self,
        image: Any,
        scale: Any,
        *,
        out: Any = None,
        on_device: bool = False,
        timeout: float | None = 60.0,
        **epilogue: Any,
    ) -> Any:
        """Repeats each pixel `scale` times down and across. Options are as for `convolve`."""
        self._admit({"image": image, **epilogue})
        request = image_request.upsampling(self._memory, image, scale, epilogue)
        return self.submit(request, out=out, on_device=on_device, timeout=timeout).wait()

    def submit(
        self,
        request: Request,
        *,
        out: Any = None,
        on_device: bool = False,
        timeout: float | None = 60.0,
    ) -> Call | Recorded:
        """As `start`, for arguments that have been checked already."""
        timeout = checked_timeout(timeout)
        on_device = is_on("on_device", on_device)
        self._require_own("out", out)
        if self._memory.recording is not None:
            recorded: Recorded = self._memory.recording.add(request, out, on_device)
            return recorded
        # A call that timed out may never end, so nothing is uploaded while it runs.
        if self._memory.running and self._memory.running.timed_out:
            self._memory.finish_running(timeout)
        if isinstance(request, image_request.ImageRequest) and request.needs_values:
            request = request.for_values(data_of(request.a))
        staging = staged(self._memory, request, out, on_device)
        self._memory.finish_running(timeout)
        for storage in staging.inputs:
            if storage.failures:
                storage.settle()
        call = Call(self._memory, self._tally, staging, out, on_device, request.largest, timeout)
        call.launch()
        return call

    def record(self) -> Program:
        """For a `with` block, in which calls are checked and noted but not run."""
        self._memory.require_open()
        return Program(self._memory, self._tally)

    def upload(self, values: Any, role: str, *, layout: str | None = None, groups: int = 1) -> Any:
        """Checks, packs and transfers an array once, for use in any number of calls.

        `role` is "a", "b", "c", "image", "filter" with its `groups`, or an epilogue option such as
        "bias". With `layout`, an operand is stored as its letter of that layout says; by default,
        so that it suits any other upload.
        """
        self._memory.require_open()
        await_host_out(self._memory, [values])
        if self._checked_role(role, "filter") == "filter":
            weights = DeviceFilter(self._memory, values, groups, False)
            weights.transfer()
            return weights
        if groups != 1:
            raise ValueError(f'groups is for the role "filter", but role is {role!r}')
        if role == "image":
            values = as_numbers(role, values)
            image = self.empty(image_request.checked_image(self._memory, values).shape, role)
            write(image.storage, image.view, values)
            return image
        values = on_host(role, values, self._memory.elements[role])
        if not values.shape:
            raise ValueError(f"{role} is one number, but an upload must be an array")
        gguf_type = gguf_type_of(values, self._memory.elements[role])
        storage = self._new_storage(values.shape, role, layout, gguf_type)
        array = _shaped(storage, values.shape)
        write(storage, array.view, values)
        return array

    def empty(self, shape: int | Sequence[int], role: str = "c") -> DeviceArray:
        """An array for `out`. Nothing is transferred, so it holds anything until it is written."""
        self._memory.require_open()
        sizes = tuple(np.atleast_1d(shape).tolist())
        if not all(isinstance(size, int) and size >= 0 for size in sizes):
            raise ValueError(f"shape is {shape!r}, but it must be whole numbers, 0 or more")
        return _shaped(self._new_storage(sizes, self._checked_role(role), None), sizes)

    @property
    def counters(self) -> dict[str, int]:
        """The last call's cycle counters, of its slowest unit. Empty where there are none."""
        return max(self._tally.last, key=lambda unit: unit.get("total", 0), default={})

    @property
    def cycles(self) -> int:
        """The kernel's cycles in all calls so far, where there are counters."""
        return self._tally.cycles

    @property
    def launches(self) -> int:
        """How often a unit has been started so far."""
        return self._tally.launches

    @property
    def waited(self) -> float:
        """The seconds spent so far in waiting for the kernel, or in simulating it."""
        return self._tally.waited

    @property
    def transferred(self) -> dict[str, int]:
        """The bytes moved so far, under "to_device" and "from_device"."""
        return dict(self._memory.transferred)

    @property
    def allocated(self) -> int:
        """The bytes of device memory in use, with those that wait in the pool."""
        return self._memory.allocated

    @contextlib.contextmanager
    def uncounted(self) -> Iterator[None]:
        """Leaves the calls and transfers of a `with` block out of the counts above."""
        tally, transferred = dict(vars(self._tally)), self.transferred
        try:
            yield
        finally:
            vars(self._tally).update(tally)
            self._memory.transferred = transferred

    def close(self) -> None:
        """Waits for a call that still runs, and frees all the memory that no unit may write."""
        if self._memory.closed:
            return
        try:
            if running := self._memory.running:
                with contextlib.suppress(TimeoutError):
                    running.require_stopped()
                    running.settle()
        finally:
            self._memory.close(everything=self._memory not in HELD_FOR_KERNEL)
            self._memory.runtime.close()

    def __enter__(self) -> Accelerator:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Accelerator {self.design.name} on {type(self.runtime).__name__}>"

    def _admit(self, inputs: dict[str, Any]) -> None:
        """Checks that a call's inputs are this accelerator's, and waits until they can be read."""
        self._memory.require_open()
        for name, values in inputs.items():
            self._require_own(name, values)
        await_host_out(self._memory, inputs.values())

    def _require_own(self, name: str, values: Any) -> None:
        if isinstance(values, DeviceArray) and values.storage.memory is not self._memory:
            raise ValueError(f"{name} belongs to another accelerator; pass its .numpy()")

    def _checked_role(self, role: str, *of_images: str) -> str:
        roles = [name for name in ("a", "b", "c", *STEP_ARRAYS) if name in self._memory.elements]
        roles += ["image", *of_images] * self.design.walks_images
        if not isinstance(role, str) or role not in roles:
            raise ValueError(f"role is {role!r}, but it must be one of {', '.join(roles)}")
        return role

    def _new_storage(
        self, shape: tuple[int, ...], role: str, layout: str | None, gguf_type: str | None = None
    ) -> Storage:
        design = self.design
        layout = checked_layout(design, layout or min(design.layouts, key=lambda name: name[0]))
        shape = shape or (1,)
        transposed = (
            role in ("a", "b") and role not in design.streams and layout[role == "b"] == "T"
        )
        if role in SIDE_ARRAYS:
            length = (
                shape[-2] if SIDE_ARRAYS[role] == "rows" and shape[1:][-1:] == (1,) else shape[-1]
            )
            stack = (math.prod(shape) // max(length, 1), 1, length)
        elif len(shape) == 1:
            stack = (1, shape[0], 1) if role == "b" else (1, 1, shape[0])
        else:
            stack = (math.prod(shape[:-2]), shape[-2], shape[-1])
        if role == "image":
            pixels = (shape[0], shape[1] * shape[2], shape[3]) if len(shape) == 4 else stack
            return image_storage(self._memory, pixels)
        if gguf_type:
            return GgufStorage(self._memory, gguf_type, stack)
        return shared_storage(self._memory, role, stack, transposed, False)


def _shaped(storage: Storage, shape: tuple[int, ...]) -> DeviceArray:
    return DeviceArray(storage, storage.whole).reshape(shape)
