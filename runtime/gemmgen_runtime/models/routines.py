"""A layer as calls of the kernel, and its output while that is still on the device."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np

from .geometry import Convolution, Geometry
from .kernel import Kernel, PlannedCall
from .weights import Array

_STEPS = {"alpha": "scale", "c": "accumulate", "bias": "bias", "shift": "requantize"}
_STEPS |= {"column_scale": "dequantize", "relu": "relu"}


@dataclass
class Routine:
    """What a layer asks of the kernel, and what it leaves for the host."""

    #: Gives A for each call, from the layer's input as it is now.
    a: Callable[[], list[Any]]
    b: list[Any]
    options: dict[str, Any] = field(default_factory=dict)
    #: Makes the layer's output of each call's C, and may overwrite those.
    finish: Callable[[list[Array]], Array] = itemgetter(0)
    #: Layers that have the same key, other than None, take the same A.
    a_key: Hashable = None
    #: Whether it serves any input of the same shape, once `keep` has uploaded its options.
    is_reusable: bool = False
    #: Gives the options whose values follow from the inputs.
    changing: Callable[[], dict[str, Array]] | None = None
    #: If this is not None, the output is just C plus this, and other layers can read it in place.
    shift: int | None = None
    #: Whether `finish` may find that C was out of range, so that it must run at once.
    may_refuse: bool = False

    def keep(self, kernel: Kernel) -> None:
        """A list of values for the columns is the same for all shapes, so plans share it."""
        for name, values in self._lines().items():
            key = (name, values.dtype, values.tobytes()) if values.ndim == 1 else None
            self.options[name] = kernel.once(key, partial(kernel.upload, values, name))

    def start(self, kernel: Kernel, slides: bool) -> list[PlannedCall]:
        # Reading the inputs may run the waiting calls, so it comes before any buffer is taken.
        lines = self.changing() if self.changing else {} if self.is_reusable else self._lines()
        a = kernel.sent.get(self.a_key)
        if a is None:
            a = [kernel.send(values, "image" if slides else "a") for values in self.a()]
            if self.a_key is not None:
                kernel.sent[self.a_key] = a
        options = self.options | {name: kernel.send(x, name) for name, x in lines.items()}
        pairs = zip(a, self.b, strict=True)
        return [kernel.multiply(x, y if slides else kernel.send(y, "b"), options) for x, y in pairs]

    def _lines(self) -> dict[str, Array]:
        """The options that have values for rows or columns, and are still on the host."""
        return {n: x for n, x in self.options.items() if isinstance(x, np.ndarray) and n != "c"}


def fused_steps(call: PlannedCall) -> tuple[str, ...]:
    return tuple([step for option, step in _STEPS.items() if option in call.options])


def uploaded_b(kernel: Kernel, geometry: Geometry, b: Any) -> Any:
    values, role, options = geometry.for_driver(b)
    return kernel.upload(values, role, **options)


def by_column(values: Array, geometry: Geometry) -> Array:
    """Values that broadcast against a row of C, as an option of the driver."""
    if values.size > values.shape[-1] and geometry.stack:
        return np.broadcast_to(values, (*geometry.stack, 1, geometry.m))
    return values.reshape(-1) if values.size == geometry.m else values.repeat(geometry.m)


class Pending:
    """A layer's output, which is computed and fetched only when the host needs it."""

    def __init__(
        self, kernel: Kernel, routine: Routine, geometry: Geometry, dtype: np.dtype[Any]
    ) -> None:
        self._kernel, self._finish, self._geometry = kernel, routine.finish, geometry
        self.shape, self.dtype, self.shift = geometry.shape, dtype, routine.shift
        self.calls = routine.start(kernel, geometry.slides)
        self._fetched: Array | None = None

    def as_operand(self, reader: Geometry, role: str) -> Any:
        """As A or B of another layer, on the device. None if the kernel cannot read it there."""
        writer = self._geometry
        are_alike = isinstance(reader, Convolution) == isinstance(writer, Convolution)
        if self.shift is None or not (are_alike and writer.writes_in_place):
            return None
        if isinstance(reader, Convolution) and not (role == "a" and reader.reads_in_place):
            return None
        if not all(set(banks["c"]) <= set(banks[role]) for banks in self._kernel.design.banks):
            return None
        try:
            output = writer.to_output(writer.from_driver(self.calls[0].c.array))
            return reader.to_a(output) if role == "a" else reader.to_b(output)
        except ValueError:  # no strides describe that shape
            return None

    def numpy(self) -> Array:
        if self._fetched is None:
            parts = map(self._kernel.fetch, self.calls)
            self._fetched = self._finish([self._geometry.from_driver(c) for c in parts])
        return self._fetched

    def release(self) -> None:
        """Lets later calls have its buffers."""
        for call in self.calls:
            self._kernel.release(call)


def on_host(value: Any) -> Any:
    return value.numpy() if isinstance(value, Pending) else value
