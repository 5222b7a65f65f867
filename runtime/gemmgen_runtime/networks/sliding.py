"""The windows of products, poolings and resizings. `Unsupported` says why one has none."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from gemmgen_runtime.machine import Machine
from gemmgen_runtime.models.errors import Unsupported
from gemmgen_runtime.models.geometry import DISPUTED, Convolution, Shape
from gemmgen_runtime.models.operands import Product
from gemmgen_runtime.models.weights import Array
from gemmgen_runtime.windows import Axis, Windows

from .folding import folds_to_a_product
from .parts import Image

#: Where Resize looks for a result's pixel, from its index and the scale.
_PLACES: dict[bytes, Callable[[Array, int], Array]] = {
    b"asymmetric": lambda at, scale: at / scale,
    b"tf_half_pixel_for_nn": lambda at, scale: (at + 0.5) / scale,
    **dict.fromkeys(
        (b"half_pixel", b"pytorch_half_pixel", b"half_pixel_symmetric"),
        lambda at, scale: (at + 0.5) / scale - 0.5,
    ),
}
_NEAREST: dict[bytes, Callable[[Array], Array]] = {
    b"floor": np.floor,
    b"ceil": np.ceil,
    b"round_prefer_floor": lambda place: np.ceil(place - 0.5),
    b"round_prefer_ceil": lambda place: np.floor(place + 0.5),
}


def options_of(node: NodeProto) -> dict[str, Any]:
    return {entry.name: helper.get_attribute_value(entry) for entry in node.attribute}


def image_shape(shape: Shape) -> Shape:
    """Of the image that holds a tensor of two to four axes."""
    if not 2 <= len(shape) <= 4 or 0 in shape:
        raise Unsupported(f"the device holds no image of shape {shape}")
    return (shape[0], *(1, 1, *shape[2:])[-2:], shape[1])


def require_limits(design: Machine, windows: Windows) -> Windows:
    if not windows.is_built_in(design):
        key = "convolution" if windows.on_array else "window_lanes"
        raise Unsupported(f"it needs a design with {key}")
    if reason := windows.past_limits(design):
        raise Unsupported(reason)
    return windows


def of_product(
    design: Machine, product: Product, source: Image, is_sent: bool
) -> tuple[Windows | None, int]:
    """With its groups. A matrix product after Flatten has one window, of the whole image."""
    geometry = product.geometry
    if not isinstance(geometry, Convolution):
        if source.shape[1:3] == (1, 1):
            return None, 1
        return require_limits(design, whole("convolution", source.shape)), 1
    if geometry.is_disputed:
        raise Unsupported(DISPUTED)
    if geometry.reads_in_place:
        return None, 1
    if (windows := geometry.windows_on(design)) is None:
        if is_sent and geometry.axes and geometry.groups == 1:
            windows = Windows("convolution", *geometry.axes, source.channels)
            if folds_to_a_product(design, windows):
                return windows, 1
        raise Unsupported("the design walks no such windows")
    return require_limits(design, windows), geometry.groups if windows.on_array else 1


def whole(operation: str, image: Shape) -> Windows:
    _, height, width, channels = image
    return Windows(operation, Axis(height, 1, height), Axis(width, 1, width), channels)


def of_pooling(operation: str, options: dict[str, Any], x: Shape, y: Shape) -> Windows:
    """From the shapes of its input and its output."""
    size = options.get("kernel_shape", ())
    geometry = Convolution({**options, "group": x[1]}, x, (x[1], 1, *size))
    if geometry.axes is None:
        raise Unsupported("its padding is negative")
    down, across = (
        axis._replace(out=out) for axis, out in zip(geometry.axes, image_shape(y)[1:3], strict=True)
    )
    is_same = options.get("auto_pad", b"").startswith(b"SAME")
    for axis in (down, across):
        is_odd = is_same and (axis.dilation > 1 or axis.stride > axis.taps)
        starts = np.arange(axis.out) * axis.stride - axis.pad
        places = np.add.outer(starts, np.arange(0, axis.span, axis.dilation))
        sees_image = ((places >= 0) & (places < axis.size)).any(1).all()
        if is_odd or axis.pad >= axis.taps or not sees_image:
            raise Unsupported(DISPUTED)
        is_padded = axis.pad or axis.start(axis.out - 1) + axis.span > axis.size
        counts_all = options.get("count_include_pad") and geometry.shape == y
        if operation == "sum_pool" and is_padded and not counts_all:
            raise Unsupported("it averages fewer pixels at the edges, but the kernel has one scale")
    return Windows(operation, down, across, x[1])


def of_padding(
    design: Machine, pads: Sequence[int], axes: Sequence[int], x: Shape, y: Shape
) -> Windows:
    """Of one tap. `pads` has those before each of `axes`, and then those after."""
    if x[:2] != y[:2] or min(pads) < 0:
        raise Unsupported("the kernel only adds pixels around an image")
    before = dict(zip([axis % len(x) for axis in axes] or range(len(x)), pads, strict=False))
    firsts = (0, 0, *(before.get(axis, 0) for axis in range(2, len(x))))[-2:]
    sides = zip(image_shape(x)[1:3], image_shape(y)[1:3], firsts, strict=True)
    down, across = (Axis(size, out, pad=pad) for size, out, pad in sides)
    operation = "sum_pool" if design.window_lanes else "convolution"
    return require_limits(design, Windows(operation, down, across, x[1]))


def of_resizing(
    node: NodeProto, opset: int, scales: Sequence[Array], x: Shape, y: Shape
) -> Windows:
    """`scales` are those that it gives as inputs."""
    options = options_of(node)
    if options.get("mode", b"nearest") != b"nearest":
        raise Unsupported("it interpolates, but the kernel only repeats the nearest pixel")
    is_old = node.op_type == "Upsample" or opset < 11
    mode = options.get("coordinate_transformation_mode", b"asymmetric" if is_old else b"half_pixel")
    nearest = options.get("nearest_mode", b"floor" if is_old else b"round_prefer_floor")
    factors = [*options.get("scales", ()), *(factor for given in scales for factor in given.flat)]
    is_plain = mode in _PLACES and nearest in _NEAREST and x[:2] == y[:2]
    is_plain &= options.get("keep_aspect_ratio_policy", b"stretch") == b"stretch"

    def axis(size: int, out: int) -> Axis:
        at, scale = np.arange(out), max(out // size, 1)
        if is_plain and out == size * scale and all(factor % 1 == 0 for factor in factors):
            taken = _NEAREST[nearest](_PLACES[mode](at, scale)).clip(0, size - 1)
            if (taken == at // scale).all():
                return Axis(size, out, repeat=scale)
        raise Unsupported("it does not repeat each pixel a whole number of times")

    down, across = map(axis, image_shape(x)[1:3], image_shape(y)[1:3])
    return Windows("max_pool", down, across, x[1])


def are_pixels(axes: Sequence[int], rank: int) -> bool:
    return rank > 2 and sorted(axis % rank for axis in axes) == list(range(2, rank))


def is_view(source: Image, shape: Shape) -> bool:
    """Whether a tensor of this shape is the image as it lies, or that flattened."""
    is_flat = shape == (source.shape[0], math.prod(source.shape[1:]))
    return is_flat or (2 <= len(shape) <= 4 and image_shape(shape) == source.shape)
