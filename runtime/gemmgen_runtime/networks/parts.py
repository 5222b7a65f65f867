"""What a network's plan is made of.

Bytes are described by their level, from 0 for the least value of their type to 255. An int8 tensor
and a uint8 one are then alike, and so are designs for either.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from onnx import NodeProto

from gemmgen_runtime.models.geometry import Shape
from gemmgen_runtime.models.layers import Layer
from gemmgen_runtime.models.operands import Product
from gemmgen_runtime.models.weights import Array
from gemmgen_runtime.windows import Axis, Windows

LEVELS = np.arange(256)


@dataclass(eq=False)
class Image:
    """Bytes on the device. A matrix is an image of one pixel for each row."""

    #: Images, height, width and channels.
    shape: Shape
    #: The image that these are channels of, from `start`. None if it has a buffer of its own.
    whole: Image | None = None
    start: int = 0

    @property
    def channels(self) -> int:
        return self.shape[3]

    @property
    def root(self) -> Image:
        """The image whose buffer holds it."""
        return self.whole.root if self.whole else self

    @property
    def span(self) -> slice:
        """Its channels in `root`."""
        first = self.start + self.whole.span.start if self.whole else 0
        return slice(first, first + self.channels)

    def with_channels(self, count: int) -> Image:
        return Image((*self.shape[:3], count))

    def part(self, start: int, count: int) -> Image:
        return Image((*self.shape[:3], count), self, start)

    def overlaps(self, other: Image) -> bool:
        ours, theirs = self.span, other.span
        return self.root is other.root and ours.start < theirs.stop and theirs.start < ours.stop


class Tensor(NamedTuple):
    """A tensor of the model, whose elements are those of an image with the channels first."""

    name: str
    image: Image
    shape: Shape
    dtype: np.dtype[Any]


class Quantization(NamedTuple):
    """A real value is `(level - zero) * scale`."""

    scale: float
    zero: int


class Residual(NamedTuple):
    image: Image
    #: Of the layer's value so far, of `image`, and of their sum.
    term: Quantization
    own: Quantization
    total: Quantization


class Fold(NamedTuple):
    """The patches of an input that the host lays side by side, as the channels of one pixel."""

    y: Axis
    x: Axis
    #: The level of the padding.
    zero: int


@dataclass(eq=False)
class DeviceLayer:
    """One call of the driver. It requantises its sums, and then does the steps that it has."""

    name: str
    op: str
    source: Image
    output: Image
    #: None for a plain product, which has a row for each pixel of all the images.
    windows: Windows | None
    #: Of a convolution on the array. `windows.channels` are those of one group.
    groups: int = 1
    #: What gives its weights, if the model has any for it.
    product: Product | None = None
    #: For a product that only moves channels: the one of `source` that each output takes.
    picks: tuple[int, ...] = ()
    #: What such a product adds to each channel, in steps of its input.
    addend: Array | None = None
    #: The input's scale over the output's, and the zero points of both.
    gain: float = 1.0
    input_zero: int = 0
    zero: int = 0
    #: The level that replaces each level.
    table: Array | None = None
    residual: Residual | None = None
    relu: bool = False
    #: How the host has folded `source`. The windows are those over the folded image.
    fold: Fold | None = None

    @property
    def reads(self) -> list[Image]:
        return [self.source, self.residual.image] if self.residual else [self.source]

    @property
    def rounds(self) -> bool:
        """Whether its sums need scaling. If not, they are bytes of its input."""
        return self.windows is None or self.windows.operation != "max_pool"

    @property
    def is_copy(self) -> bool:
        """Whether its sums are its input, pixel for pixel."""
        return self.windows == pointwise(self.source)

    @property
    def sizes(self) -> tuple[int, int, int]:
        """N, K and M: of a plain product, or else of one group in one image."""
        windows, m = self.windows, self.output.channels // self.groups
        if windows is None:
            return math.prod(self.output.shape[:3]), self.source.channels, m
        return windows.pixels, windows.taps * (windows.channels if windows.on_array else 1), m

    @property
    def pitches(self) -> tuple[int, int]:
        """The channels of the buffers that its input and its result are slices of, or else 0."""
        images = self.source, self.output
        a, c = (0 if x.channels == x.root.channels else x.root.channels for x in images)
        return a, c

    @property
    def steps(self) -> tuple[str, ...]:
        """The epilogue steps that it has on."""
        requantizes = self.rounds or (self.relu and not self.residual)
        on = {"bias": requantizes, "requantize": requantizes, "table": self.table is not None}
        on |= {"residual": self.residual is not None, "relu": self.relu}
        return tuple(step for step in on if on[step])


def pointwise(image: Image) -> Windows:
    """The windows of a pass that copies an image."""
    _, height, width, channels = image.shape
    return Windows("max_pool", Axis(height, height), Axis(width, width), channels)


@dataclass(eq=False)
class Stage:
    """Layers with no work for the host between them, which make one program."""

    layers: list[DeviceLayer]
    #: What the host sends before them, and fetches after them.
    inputs: list[Tensor]
    outputs: list[Tensor]


#: A product that is planned alone, a node for onnxruntime, or part of a network.
Work = Layer | NodeProto | Stage


@dataclass
class Network:
    #: All that the model's outputs need, in an order that works.
    work: list[Work]
    #: Why a node of `work` is not on the device, by its first output.
    reasons: dict[str, str]
    #: The model's tensors that the device holds at some time, other than those that it is sent.
    held: list[Tensor]
    #: The tensors that a layer makes by rounding its sums.
    rounded: set[str]
    #: The small tensors whose values follow from the constants and the shapes.
    values: dict[str, Array]

    @property
    def stages(self) -> list[Stage]:
        return [one for one in self.work if isinstance(one, Stage)]

    @property
    def layers(self) -> list[DeviceLayer]:
        return [layer for stage in self.stages for layer in stage.layers]
