"""The accelerator as the runner uses it: its types, what it holds already, and its time."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from gemmgen_runtime.design import Design

from .errors import DriverError
from .geometry import Convolution, Geometry
from .weights import Array

T = TypeVar("T")


class Kernel:
    def __init__(self, accelerator: Any) -> None:
        self.accelerator = accelerator
        self.design: Design = accelerator.design
        #: Wall time spent inside the driver.
        self.seconds = 0.0
        #: The size of each B that stays on the device.
        self.weight_bytes: dict[Hashable, int] = {}
        self._kept: dict[Hashable, Any] = {}

    def has(self, step: str) -> bool:
        return step in self.design.epilogue

    def once(self, key: Hashable | None, make: Callable[[], T]) -> T:
        """What `make` gives, kept for later calls unless `key` is None."""
        if key is None:
            return make()
        if key not in self._kept:
            self._kept[key] = make()
        kept: T = self._kept[key]
        return kept

    def upload(self, values: Any, role: str) -> Any:
        with self._timed():
            return self.accelerator.upload(values, role)

    def columns(self, layer: str, role: str, values: Array, geometry: Geometry) -> Any:
        """A value for each column, on the device. It is sent again only when it has changed."""
        stack = geometry.stack if values.size > values.shape[-1] else ()
        values = np.broadcast_to(values, (*stack, 1, geometry.m)) if stack else values.reshape(-1)
        values = values if stack else np.broadcast_to(values, geometry.m)
        kept = self._kept.get((layer, role))
        if kept is None or not np.array_equal(kept[0], values):
            kept = self._kept[layer, role] = values.copy(), self.upload(values, role)
        return kept[1]

    def matmul(self, a: Any, b: Any, options: dict[str, Any]) -> Any:
        """C, on the device."""
        with self._timed():
            return self.accelerator.matmul(a, b, on_device=True, **options)

    def fetch(self, array: Any) -> Array:
        with self._timed():
            return np.asarray(array.numpy())

    @contextmanager
    def _timed(self) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        except ValueError as refusal:
            raise DriverError(str(refusal)) from refusal
        finally:
            self.seconds += time.perf_counter() - start


class Resident:
    """A layer's output that is still on the device. The model's values are C plus `shift`."""

    def __init__(
        self, kernel: Kernel, c: Any, geometry: Geometry, dtype: np.dtype[Any], shift: int = 0
    ) -> None:
        self._kernel, self._c, self._geometry = kernel, c, geometry
        self.shape, self.dtype, self.shift = geometry.shape, dtype, shift
        self._fetched: Array | None = None

    def as_operand(self, reader: Geometry, role: str) -> Any:
        """As A or B of another layer, on the device. None if the kernel cannot read it there."""
        writer = self._geometry
        if type(reader) is not type(writer) or not writer.writes_in_place:
            return None
        if isinstance(reader, Convolution) and not (role == "a" and reader.reads_in_place):
            return None
        try:
            output = writer.to_output(self._c)
            return reader.to_a(output) if role == "a" else reader.to_b(output)
        except ValueError:  # no strides describe that shape
            return None

    def numpy(self) -> Array:
        if self._fetched is None:
            c = self._kernel.fetch(self._c).astype(self.dtype, copy=False)
            c = c + np.asarray(self.shift).astype(self.dtype) if self.shift else c
            self._fetched = self._geometry.to_output(c)
        return self._fetched


def on_host(value: Any) -> Any:
    return value.numpy() if isinstance(value, Resident) else value
