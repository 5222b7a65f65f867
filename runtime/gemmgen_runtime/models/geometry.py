"""A layer's tensors as the matrices of one call, and its result as the layer's output.

The methods that take an operand or C work on device arrays too, as far as those allow.
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from gemmgen_runtime.machine import Machine
from gemmgen_runtime.windows import Axis, Windows

from .layers import Layer
from .weights import Array

Shape = tuple[int, ...]

DISPUTED = "runtimes disagree on where its windows lie; give it plain pads"
_SAME = (b"SAME_UPPER", b"SAME_LOWER")


class Geometry(ABC):
    """C is `stack` products of n x k by k x m. Shapes that do not multiply raise ValueError."""

    n: int
    k: int
    m: int
    stack: Shape
    #: The shape of the layer's output.
    shape: Shape
    #: Whether A is the layer's input as it lies, so that it can stay on the device.
    reads_in_place = True
    #: Whether a layer of the same kind can take the output as whole rows of C.
    writes_in_place: bool
    is_depthwise = False
    #: Whether `auto_pad` leaves pixels over. onnxruntime then crops the image, and onnx does not.
    is_disputed = False
    #: The elements that `to_a` allocates to unfold an image.
    unfolded = 0
    #: Whether the kernel walks an image's windows, so that `to_a` gives the image itself.
    slides = False

    @property
    def batch(self) -> int:
        return math.prod(self.stack)

    @abstractmethod
    def to_a(self, x: Any, padding: Any = 0) -> Any: ...

    @abstractmethod
    def to_b(self, w: Any) -> Any: ...

    @abstractmethod
    def a_rows(self, values: Array) -> Array | None:
        """Values that broadcast against the input, for each row of A; None if they vary along K."""

    @abstractmethod
    def b_columns(self, values: Array) -> Array | None:
        """Likewise for the weights and the columns of B."""

    @abstractmethod
    def to_c(self, values: Array) -> Array:
        """Values that broadcast against the output, to broadcast against C."""

    @abstractmethod
    def to_output(self, c: Any) -> Any: ...

    def for_driver(self, b: Any) -> tuple[Any, str, dict[str, int]]:
        """The arguments that upload B."""
        return b, "b", {}

    def from_driver(self, c: Any) -> Any:
        """What a call gives, as the stack of C."""
        return c

    def row_sums(self, a: Array) -> Array:
        """Of the matrices that `a`, from `to_a`, stands for."""
        return np.asarray(a.sum(-1, np.int64, keepdims=True))


def geometry_of(layer: Layer, a: Shape, b: Shape) -> Geometry:
    if "Conv" in layer.op:
        return Convolution(layer.options, a, b)
    if layer.op == "MatMulNBits":
        b = (layer.options["K"], layer.options["N"])
    return Matrices(a, b, layer.a.transposed, layer.b.transposed)


def driver_options(y: Axis, x: Axis) -> dict[str, Any]:
    """How the driver's `convolve` and `pool` are told of these windows, but for their size."""
    padding = [(a.pad, max(a.start(a.out - 1) + a.span - a.size, 0)) for a in (y, x)]
    steps = {"stride": (y.stride, x.stride), "dilation": (y.dilation, x.dilation)}
    return {**steps, "padding": tuple(padding)}


def _with_rank(values: Array, rank: int) -> Array:
    return values.reshape((1,) * (rank - values.ndim) + values.shape)


class Matrices(Geometry):
    """As `numpy.matmul`. Where B is one matrix, all of A's stack becomes rows."""

    def __init__(self, a: Shape, b: Shape, flip_a: bool, flip_b: bool) -> None:
        self._flip_a, self._flip_b = flip_a and len(a) > 1, flip_b and len(b) > 1
        self._a, self._b_rank = a, len(b)
        a = (*a[:-2], a[-1], a[-2]) if self._flip_a else a
        b = (*b[:-2], b[-1], b[-2]) if self._flip_b else b
        if not (a and b) or a[-1] != b[max(len(b) - 2, 0)]:
            raise ValueError(f"shapes {a} and {b} cannot be multiplied")
        leading = np.broadcast_shapes(a[:-2], b[:-2])
        rows, columns = a[-2:-1], b[1:][-1:]
        self.shape = (*leading, *rows, *columns)
        self.k, self.m = a[-1], math.prod(columns)
        self.writes_in_place = len(a) > 1 and len(b) > 1
        self._shares_b = math.prod(b[:-2]) == 1
        self.stack = () if self._shares_b else leading
        self.n = math.prod(a[:-1] if self._shares_b else rows)

    def to_a(self, x: Any, padding: Any = 0) -> Any:
        x = x.swapaxes(-1, -2) if self._flip_a else x
        return x.reshape(self.n, x.shape[-1]) if self._shares_b or x.ndim == 1 else x

    def to_b(self, w: Any) -> Any:
        if w.ndim == 1:
            return w.reshape(w.shape[0], 1)
        w = w.swapaxes(-1, -2) if self._flip_b else w
        return w.reshape(*w.shape[-2:]) if self._shares_b else w

    def a_rows(self, values: Array) -> Array | None:
        depth = len(self._a) - (2 if self._flip_a else 1)
        if _with_rank(values, len(self._a)).shape[depth] != 1:
            return None
        shape = tuple(1 if axis == depth else size for axis, size in enumerate(self._a))
        return np.asarray(self.to_a(np.broadcast_to(values, shape)))

    def b_columns(self, values: Array) -> Array | None:
        columns = np.asarray(self.to_b(_with_rank(values, self._b_rank)))
        return columns if columns.shape[-2] == 1 else None

    def to_c(self, values: Array) -> Array:
        if not values.ndim or (self._b_rank > 1 and values.shape == (self.m,)):
            return values.reshape(1, values.size)
        whole = np.broadcast_to(values, self.shape)
        if values.size == 1 or (self._b_rank > 1 and values.size == values.shape[-1]):
            return values.reshape(1, values.size)
        return whole.reshape(*self.stack, self.n, self.m)

    def to_output(self, c: Any) -> Any:
        return c.reshape(self.shape)


class Convolution(Geometry):
    """Through im2col: a row for each output pixel, a column for each filter, an item per group."""

    def __init__(self, options: dict[str, Any], x: Shape, w: Shape) -> None:
        rank, self.groups = len(x) - 2, options.get("group", 1)
        if rank < 1 or len(w) != len(x) or x[1] != w[1] * self.groups or w[0] % (self.groups or 1):
            raise ValueError(f"filters of shape {w} do not suit an input of shape {x}")
        self._x, self._window = x, w[2:]
        self._strides = tuple(options.get("strides") or [1] * rank)
        self._dilations = tuple(options.get("dilations") or [1] * rank)
        if min(self.groups, *self._strides, *self._dilations, *self._window) < 1:
            raise ValueError("a group count, stride, dilation or filter size is below 1")
        self._reach = [d * (size - 1) + 1 for d, size in zip(self._dilations, w[2:], strict=True)]
        self._pads = self._padding(options)
        if options.get("auto_pad") in _SAME:
            self.is_disputed = min(self._missing()) < -1
        axes = zip(x[2:], self._pads, self._reach, self._strides, strict=True)
        self._pixels = [(size + sum(pad) - reach) // step + 1 for size, pad, reach, step in axes]
        if min(self._pixels) < 1:
            raise ValueError(f"filters of shape {w} are larger than an input of shape {x}")
        self.shape = (x[0], w[0], *self._pixels)
        self.n, self.k = x[0] * math.prod(self._pixels), math.prod(w[1:])
        self.m = w[0] // self.groups
        self.stack = (self.groups,) if self.groups > 1 else ()
        self.writes_in_place = self.groups == 1
        self.is_depthwise = self.groups > 1 and w[1] == 1
        is_pointwise = {*self._window, *self._strides, self.groups} == {1}
        self.reads_in_place = is_pointwise and not np.any(self._pads)
        if not self.reads_in_place:
            padded = [size + sum(pad) for size, pad in zip(x[2:], self._pads, strict=True)]
            self.unfolded = math.prod([*x[:2], *padded]) + self.batch * self.n * self.k

    @property
    def axes(self) -> tuple[Axis, Axis] | None:
        """The height and the width, as the kernel walks them. None if it has no such windows."""
        befores = [before for before, _ in self._pads]
        if len(befores) > 2 or min(map(min, self._pads)) < 0 or 0 in self._x:
            return None
        fields = self._x[2:], self._pixels, self._window, self._strides, self._dilations, befores
        *_, y, x = Axis(1, 1), *(Axis(*axis) for axis in zip(*fields, strict=True))
        return y, x

    def windows_on(self, design: Machine) -> Windows | None:
        """Those that the design would walk, which may be past its limits."""
        if self.axes is None or self.reads_in_place:
            return None
        channels = self._x[1]
        forms = [Windows("convolution", *self.axes, channels // self.groups)]
        if self.groups == channels and self.m == 1:
            forms.insert(0, Windows("depthwise", *self.axes, channels))
        built = [form for form in forms if form.is_built_in(design)]
        return next((form for form in built if not form.past_limits(design)), [None, *built][-1])

    def _padding(self, options: dict[str, Any]) -> list[tuple[int, int]]:
        """Before and after, on each axis of the image."""
        mode, rank = options.get("auto_pad", b"NOTSET"), len(self._window)
        if mode not in _SAME:
            pads = (mode != b"VALID" and options.get("pads")) or [0] * (2 * rank)
            return list(zip(pads[:rank], pads[rank:], strict=True))
        totals = [max(count, 0) for count in self._missing()]
        halves = [(total // 2, total - total // 2) for total in totals]
        return halves if mode == b"SAME_UPPER" else [(after, before) for before, after in halves]

    def _missing(self) -> list[int]:
        """The pixels that each axis lacks for a window at every stride. It may have some over."""
        axes = zip(self._x[2:], self._strides, self._reach, strict=True)
        return [(size - 1) // step * step + reach - size for size, step, reach in axes]

    def to_a(self, x: Any, padding: Any = 0) -> Any:
        """K runs over the window, and within that over the channels."""
        rank = len(self._window)
        image = range(1, rank + 1)
        x = x.transpose(0, *range(2, rank + 2), 1)
        if self.reads_in_place:
            return x.reshape(self.n, self.k)
        x = np.pad(x, [(0, 0), *self._pads, (0, 0)], constant_values=padding)
        x = x.reshape(*x.shape[:-1], self.groups, self._x[1] // self.groups)
        windows = sliding_window_view(x, tuple(self._reach), tuple(image))
        steps = (1, *self._strides, 1, 1, *self._dilations)
        windows = windows[tuple(slice(None, None, step) for step in steps)]
        order = (rank + 1, 0, *image, *range(rank + 3, 2 * rank + 3), rank + 2)
        return windows.transpose(order).reshape(*self.stack, self.n, self.k)

    def to_b(self, w: Any) -> Any:
        filters = w.transpose(0, *range(2, w.ndim), 1)
        return filters.reshape(*self.stack, self.m, math.prod(w.shape[1:])).swapaxes(-1, -2)

    def a_rows(self, values: Array) -> Array | None:
        return None

    def b_columns(self, values: Array) -> Array | None:
        values = _with_rank(values, len(self._x))
        return np.asarray(self.to_b(values)) if values.size == len(values) else None

    def to_c(self, values: Array) -> Array:
        whole = np.broadcast_to(values, self.shape)
        if values.size == 1:
            return values.reshape(1, 1)
        if values.size == _with_rank(values, whole.ndim).shape[1]:
            return values.reshape(*self.stack, 1, self.m)
        by_pixel = np.moveaxis(whole, 1, -1).reshape(self.n, self.groups, self.m)
        return by_pixel.swapaxes(0, 1).reshape(*self.stack, self.n, self.m)

    def to_output(self, c: Any) -> Any:
        rank = len(self._window)
        c = c.reshape(self.groups, self._x[0], *self._pixels, self.m)
        return c.transpose(1, 0, rank + 2, *range(2, rank + 2)).reshape(self.shape)
