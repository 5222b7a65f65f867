"""A convolution that is planned alone, on a kernel that walks its windows in place of im2col.

Its routine is worked out for matrices, like any other, and `as_sliding` turns that into one call on
an image.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gemmgen_runtime.design import Design
from gemmgen_runtime.image_split import merged_groups
from gemmgen_runtime.windows import Windows

from .geometry import Convolution, Shape, driver_options
from .operands import Product
from .placement import WIDE_FLOATS, IntegerPlan, Plan
from .routines import Routine
from .weights import Array


class Sliding(Convolution):
    """With `pads_on_host`, a zero point may change from run to run and leave the call the same."""

    slides = True

    def __init__(
        self, options: dict[str, Any], x: Shape, w: Shape, windows: Windows, pads_on_host: bool
    ) -> None:
        super().__init__(options, x, w)
        self._windows, self._axes = windows, (windows.y, windows.x)
        self.unfolded, self.steps = 0, driver_options(*self._axes)
        self._margins = self.steps.pop("padding") if pads_on_host else ((0, 0), (0, 0))
        self.reads_in_place = not np.any(self._margins)

    def walk(self) -> tuple[Windows, int, int, int]:
        """The windows over the image that `to_a` gives, a group's M, the images and the groups."""
        windows = self._windows
        y, x = (
            axis._replace(size=axis.size + before + after, pad=axis.pad - before)
            for axis, (before, after) in zip(self._axes, self._margins)
        )
        m, groups = (self.m, self.groups) if windows.on_array else (windows.channels, 1)
        return windows._replace(y=y, x=x), m, self.shape[0], groups

    def to_a(self, x: Any, padding: Any = 0) -> Any:
        image = (x if x.ndim == 4 else x[:, :, None]).transpose(0, 2, 3, 1)
        if self.reads_in_place:
            return image
        return np.pad(image, [(0, 0), *self._margins, (0, 0)], constant_values=padding)

    def row_sums(self, a: Array) -> Array:
        sums = a.reshape(*a.shape[:3], self.groups, -1).sum(-1, np.int64).transpose(0, 3, 1, 2)
        options = {"strides": self.steps["stride"], "dilations": self.steps["dilation"]}
        taps = [axis.taps for axis in self._axes]
        summing = Convolution(options | {"group": self.groups}, sums.shape, (self.groups, 1, *taps))
        return summing.row_sums(summing.to_a(sums))

    def for_driver(self, b: Array) -> tuple[Array, str, dict[str, int]]:
        taps = [axis.taps for axis in self._axes]
        weights = np.moveaxis(b, -2, 0).reshape(*taps, -1, self.groups * self.m)
        return weights, "filter", {"groups": self.groups}

    def from_driver(self, c: Any) -> Any:
        return (
            c.reshape(self.n, self.groups, self.m).swapaxes(0, 1).reshape(*self.stack, self.n, -1)
        )

    def option(self, name: str, value: Any) -> Any:
        """From an option of the stacked products to one of the whole convolution."""
        if not isinstance(value, np.ndarray):
            return value
        if name == "row_scale":  # all pixels have one scale
            return value.reshape(-1)[: self.n // self.shape[0]]
        return np.broadcast_to(value, (self.groups, 1, self.m)).reshape(-1)


def sliding_geometry(design: Design, product: Product, plan: Plan) -> Sliding | None:
    """None where the host needs the rows of A, or where im2col serves better."""
    geometry, layer = product.geometry, product.layer
    windows = geometry.windows_on(design) if isinstance(geometry, Convolution) else None
    if windows is None or windows.past_limits(design) or not geometry.m:
        return None
    # An image on the device stays in one memory, so units that have their own need one each.
    if design.resident_axis and geometry.shape[0] < design.units:
        return None
    if isinstance(plan, IntegerPlan):
        is_centred = product.form("b").zero == plan.b.shift
        is_whole = plan.terms >= geometry.k and (plan.gives_sums or is_centred)
        is_suited = is_whole and not plan.a.is_quantized
    else:
        # Where groups share a call, the driver would fetch each image to look for a NaN.
        are_apart = merged_groups(design, windows.channels, geometry.m, geometry.batch) == 1
        is_suited = are_apart and {design.dtype, design.b_dtype} <= set(WIDE_FLOATS)
    shapes = product.shape_of(layer.a.data), product.shape_of(layer.b.data)
    pads_on_host = isinstance(plan, IntegerPlan)
    return Sliding(layer.options, *shapes, windows, pads_on_host) if is_suited else None


def as_sliding(routine: Routine, geometry: Sliding) -> Routine:
    def converted(options: dict[str, Any]) -> dict[str, Any]:
        return {name: geometry.option(name, value) for name, value in options.items()}

    changing, (b,) = routine.changing, routine.b
    return replace(
        routine,
        b=[geometry.for_driver(b)[0] if isinstance(b, np.ndarray) else b],
        options=converted(routine.options) | geometry.steps | {"groups": geometry.groups},
        changing=changing and (lambda: converted(changing())),
    )
