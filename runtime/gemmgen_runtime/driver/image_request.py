"""The arguments of a convolution, a pooling or an upsampling, checked and converted."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from typing import Any

import numpy as np

from gemmgen_runtime.design import Design
from gemmgen_runtime.driver.arrays import DeviceArray
from gemmgen_runtime.driver.filters import DeviceFilter
from gemmgen_runtime.driver.geometry import axes_of, checked_pad_value, pair
from gemmgen_runtime.driver.image_sums import ImageSums
from gemmgen_runtime.driver.memory import DeviceMemory
from gemmgen_runtime.driver.options import Reader, Sizes
from gemmgen_runtime.driver.request import Request
from gemmgen_runtime.driver.values import Element, as_numbers, fit
from gemmgen_runtime.image_split import merged_groups
from gemmgen_runtime.windows import Axis, Windows


class ImageRequest(Request):
    """A call whose A is a stack of NHWC images, and whose B is a `DeviceFilter` or None.

    The windows of a convolution have the channels of one group.
    """

    name_of_a = "image"
    #: Whether groups that start inside a bus word share a call, with zeros between their filters.
    merges = True

    def __init__(
        self,
        design: Design,
        elements: Mapping[str, Element],
        image: Any,
        weights: DeviceFilter | None,
        windows: Windows,
        options: Mapping[str, Any],
    ) -> None:
        self._elements = elements
        self.groups = weights.groups if weights and windows.on_array else 1
        batch, m = image.shape[0], (weights or image).shape[3]
        merged = merged_groups(design, windows.channels, m // self.groups, self.groups)
        if cause := windows._replace(channels=merged * windows.channels).past_limits(design):
            raise ValueError(cause)
        #: Whether those zeros would turn a NaN or an infinity of one group into NaN in the others.
        self.mixes_groups = merged > 1 and design.a.is_float and image.size > 0
        shape = (batch, windows.y.out, windows.x.out, m)
        self.sizes = Sizes((batch, 1), shape, batch, windows.pixels, windows.terms(design), m)
        if "b_zero" in options:
            raise TypeError("there is no option 'b_zero' without a filter")
        reader = Reader(design, elements)
        self.options = reader.options(options, self.sizes)
        reader.complete(self.options, self.sizes)
        self.a, self.b, self.windows = image, weights, windows
        self.layout, self.gguf_type = design.image_layout, None
        self.sums = ImageSums(design, image, weights and weights.values, self.options, windows)
        self.largest = self.sums.require_unwrapped() if design.refuses_wrapping else 0

    @property
    def needs_values(self) -> bool:
        """Whether only the image's values can show that its groups may share calls."""
        is_known = isinstance(self.a, DeviceArray) and self.a.storage.is_known_finite
        return self.mixes_groups and not is_known

    def for_values(self, image: np.ndarray) -> ImageRequest:
        """Itself, or one that uploads each group of these values for a call of its own."""
        if np.isfinite(image).all():
            return self
        apart = copy(self)
        apart.a, apart.merges = image, False
        return apart


def convolution(
    memory: DeviceMemory,
    image: Any,
    weights: Any,
    groups: Any,
    steps: tuple[Any, Any, Any],
    pad_value: Any,
    options: Mapping[str, Any],
) -> ImageRequest:
    """`steps` are the stride, the dilation and the padding."""
    options = dict(options)
    b_zero = options.pop("b_zero", None)
    if not isinstance(weights, DeviceFilter):
        weights = DeviceFilter(memory, weights, 1 if groups is None else groups, True, b_zero)
    elif b_zero is not None and as_numbers("b_zero", b_zero).any():
        raise ValueError("b_zero changes the filter, which is uploaded; upload filter - b_zero")
    elif weights.memory is not memory:
        raise ValueError("filter belongs to another accelerator; pass its .numpy()")
    elif groups not in (None, weights.groups):
        raise ValueError(f"groups is {groups!r}, but the filter was uploaded with {weights.groups}")
    if not weights.operations:
        raise ValueError("the design slides only depthwise filters; set convolution: true")
    image, channels = checked_image(memory, image), weights.shape[2]
    if image.shape[3] != channels * weights.groups:
        raise ValueError(
            f"the image has {image.shape[3]} channels, but a filter of shape {weights.shape} with "
            f"groups={weights.groups} takes {channels * weights.groups}; "
            "images are NHWC, and filters HWIO"
        )
    y, x = axes_of(image.shape[1:3], weights.shape[:2], *steps)
    pad_value = checked_pad_value(pad_value, memory.elements["a"])
    forms = [
        Windows(name, y, x, channels if name == "convolution" else image.shape[3], pad_value)
        for name in weights.operations
    ]
    windows = next((form for form in forms if not form.past_limits(memory.design)), forms[-1])
    return ImageRequest(memory.design, memory.elements, image, weights, windows, options)


def pooling(
    memory: DeviceMemory,
    image: Any,
    kind: Any,
    size: Any,
    steps: tuple[Any, Any, Any],
    pad_value: Any,
    options: Mapping[str, Any],
) -> ImageRequest:
    """`steps` are the stride, the dilation and the padding."""
    if not isinstance(kind, str) or kind not in ("max", "sum"):
        raise ValueError(
            f"kind is {kind!r}, but it must be 'max' or 'sum'; an average is a sum with "
            "multiplier and shift"
        )
    _require_engine(memory, "pool")
    image, stride = checked_image(memory, image), steps[0]
    taps = pair("size", image.shape[1:3] if size is None else size)
    y, x = axes_of(image.shape[1:3], taps, taps if stride is None else stride, *steps[1:])
    if pad_value is None:
        pad_value = memory.design.a.min if kind == "max" else 0
    pad_value = checked_pad_value(pad_value, memory.elements["a"])
    windows = Windows(f"{kind}_pool", y, x, image.shape[3], pad_value)
    return ImageRequest(memory.design, memory.elements, image, None, windows, options)


def upsampling(
    memory: DeviceMemory, image: Any, scale: Any, options: Mapping[str, Any]
) -> ImageRequest:
    _require_engine(memory, "upsample")
    image = checked_image(memory, image)
    sides = zip(image.shape[1:3], pair("scale", scale))
    y, x = (Axis(size, size * times, repeat=times) for size, times in sides)
    windows = Windows("max_pool", y, x, image.shape[3])
    return ImageRequest(memory.design, memory.elements, image, None, windows, options)


def checked_image(memory: DeviceMemory, image: Any) -> Any:
    """A device array or a numpy array, in A's type."""
    element = memory.elements["a"]
    if not memory.design.walks_images:
        raise ValueError("the design takes no images; set convolution: true, or window_lanes")
    if isinstance(image, DeviceArray):
        image = Reader(memory.design, memory.elements).array("a", image)
    if not isinstance(image, DeviceArray):
        image = fit("image", as_numbers("image", image), element)
    if image.ndim != 4:
        raise ValueError(
            f"image has shape {image.shape}, but it must be batch x height x width x channels"
        )
    if isinstance(image, DeviceArray) and image.view.offset % element.per_word:
        raise ValueError(
            f"image is a slice that starts inside a bus word; slice its channels from a multiple "
            f"of {element.per_word}, or pass its .numpy()"
        )
    return image


def _require_engine(memory: DeviceMemory, call: str) -> None:
    if not memory.design.window_lanes:
        raise ValueError(f"{call} needs the window engine, which is not built in; set window_lanes")
