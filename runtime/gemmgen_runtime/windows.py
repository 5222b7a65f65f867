"""The windows that a call slides over an NHWC image, and their limits. It imports no numpy."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from gemmgen_runtime.interface import IMAGE_FLAGS
from gemmgen_runtime.intmath import ceil_div, round_up
from gemmgen_runtime.machine import Machine

#: The most pixels along an axis of an image or of a result, and the most channels of a convolution.
MOST_SIZE = 0xFFFF
#: The most taps, stride, dilation, padding and repeats along an axis.
MOST_STEP = 0xFF
#: The taps of a depthwise filter that the window engine can hold.
MOST_WEIGHTED_TAPS = 64
#: The entries of the window engine's line buffer. Each holds `Machine.window_entry` channels.
LINE_ENTRIES = 4096

#: The field of `Axis` that each half of a register holds. The vertical one is the high half.
_PAIRS = {
    "image_size": "size",
    "filter_size": "taps",
    "filter_stride": "stride",
    "dilation": "dilation",
    "padding": "pad",
    "repeat": "repeat",
}


class Axis(NamedTuple):
    """The windows along the height or the width. Places outside `size` are padding."""

    size: int
    #: The pixels of the result.
    out: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    #: Before the first pixel. The padding after the last follows from `out`.
    pad: int = 0
    #: The neighbouring results that share each window. Only the window engine repeats.
    repeat: int = 1

    @property
    def span(self) -> int:
        """The pixels from a window's first tap to its last."""
        return (self.taps - 1) * self.dilation + 1

    def start(self, result: int) -> int:
        """The place of the first tap of a result's window."""
        return result // self.repeat * self.stride - self.pad

    def part(self, results: range) -> tuple[int, Axis]:
        """The first pixel that some results need, and the axis of a call that starts there.

        `results` starts at a multiple of `repeat`.
        """
        start = self.start(results.start)
        end = min(self.start(results.stop - 1) + self.span, self.size)
        first = max(start, 0)
        if end <= first:
            return 0, self._replace(size=0, out=len(results), pad=0)
        return first, self._replace(size=end - first, out=len(results), pad=first - start)


class Windows(NamedTuple):
    """Row r of C is the result for pixel (r // x.out, r % x.out)."""

    #: One of `IMAGE_FLAGS`.
    operation: str
    y: Axis
    x: Axis
    #: Those of each pixel that the call reads. In the window engine, they are C's columns.
    channels: int
    #: What a tap outside the image holds, in an integer design. In a float one it holds 0.
    pad_value: int = 0

    @property
    def on_array(self) -> bool:
        """Whether the array computes it, and not the window engine."""
        return self.operation == "convolution"

    @property
    def has_weights(self) -> bool:
        return self.operation in ("convolution", "depthwise")

    @property
    def taps(self) -> int:
        return self.y.taps * self.x.taps

    @property
    def pixels(self) -> int:
        """Of the result."""
        return self.y.out * self.x.out

    @property
    def held_pixels(self) -> int:
        """Those that the line buffer must hold at once: the rows that a window spans."""
        return min(self.y.span, self.y.size) * self.x.size

    def to_dict(self) -> dict[str, Any]:
        return {**self._asdict(), "y": self.y._asdict(), "x": self.x._asdict()}

    @classmethod
    def from_dict(cls, fields: Mapping[str, Any]) -> Windows:
        """Raises ValueError, TypeError or KeyError unless it is what `to_dict` gives."""
        y, x = Axis(**fields["y"]), Axis(**fields["x"])
        windows = cls(**{**fields, "y": y, "x": x})
        counts = [
            n for axis in (y, x) for n in (axis.taps, axis.stride, axis.dilation, axis.repeat)
        ]
        sizes = (*y, *x, windows.channels)
        are_whole = all(isinstance(n, int) and n >= 0 for n in sizes)
        if windows.operation not in IMAGE_FLAGS or not are_whole or 0 in counts:
            raise ValueError("no image has these windows")
        return windows

    def is_built_in(self, design: Machine) -> bool:
        return self.operation in design.interface.flag_bits

    def tap_terms(self, design: Machine) -> int:
        """The rows of B for each tap. A convolution's channels are padded to whole bus words."""
        return round_up(self.channels, design.per_word(design.a)) if self.on_array else 1

    def terms(self, design: Machine) -> int:
        """The call's K."""
        return self.taps * self.tap_terms(design)

    def arguments(self, design: Machine) -> dict[str, int]:
        """The design's registers that hold these windows. The caller adds the pitches and flags."""
        values = {
            name: getattr(self.y, field) << 16 | getattr(self.x, field)
            for name, field in _PAIRS.items()
        }
        values.update(out_width=self.x.out, channels=self.channels)
        values.update(pad_value=self.pad_value % (1 << 32))
        return {name: value for name, value in values.items() if name in design.interface.arguments}

    def past_limits(self, design: Machine) -> str | None:
        """Why no calls of this design can walk these windows, if none can."""
        for side, axis in (("height", self.y), ("width", self.x)):
            for what, value, most in (
                (f"the image's {side}", axis.size, MOST_SIZE),
                (f"the result's {side}", axis.out, MOST_SIZE),
                (f"the window's {side}", axis.taps, MOST_STEP),
                (f"the stride along the {side}", axis.stride, MOST_STEP),
                (f"the dilation along the {side}", axis.dilation, MOST_STEP),
                (f"the padding along the {side}", axis.pad, MOST_STEP),
                (f"the scale along the {side}", axis.repeat, MOST_STEP),
            ):
                if value > most:
                    return f"{what} is {value:,}, but the kernel takes at most {most:,}"
        if self.on_array:
            if self.channels > MOST_SIZE:
                return f"a group has {self.channels:,} channels, but the kernel takes {MOST_SIZE:,}"
        elif self.has_weights and self.taps > MOST_WEIGHTED_TAPS:
            return (
                f"the filter has {self.taps} taps, but the window engine holds {MOST_WEIGHTED_TAPS}"
            )
        else:
            narrowest = min(self.channels, design.window_grain)
            room = LINE_ENTRIES // max(ceil_div(narrowest, design.window_entry), 1)
            if self.held_pixels > room:
                return (
                    f"the rows under a window have {self.held_pixels:,} pixels, but the window "
                    f"engine holds {room:,}"
                )
        return None

    def is_one_call(self, design: Machine) -> bool:
        """Whether the kernel accepts them as they are. If not, it reports `bad_image`."""
        counts = [count for a in (self.y, self.x) for count in (a.taps, a.stride, a.dilation)]
        if 0 in (*counts, self.y.repeat, self.x.repeat, self.x.out):
            return False
        if self.on_array:
            return self.channels > 0
        entries = self.held_pixels * ceil_div(self.channels, design.window_entry)
        too_many_taps = self.has_weights and self.taps > MOST_WEIGHTED_TAPS
        return self.channels <= design.tile_m and entries <= LINE_ENTRIES and not too_many_taps


def operations_in(flags: Collection[str]) -> list[str]:
    return [name for name in IMAGE_FLAGS if name in flags]


def windows_of(operation: str, arguments: Mapping[str, int]) -> Windows:
    """The windows that a call's registers hold, from the bits that the kernel looks at."""
    on_array = operation == "convolution"

    def axis(shift: int, out: int) -> Axis:
        fields = {
            field: arguments.get(name, 0) >> shift & (MOST_SIZE if field == "size" else MOST_STEP)
            for name, field in _PAIRS.items()
        }
        return Axis(out=out, **{**fields, "repeat": 1} if on_array else fields)

    width = arguments.get("out_width", 0) & MOST_SIZE
    height = ceil_div(arguments.get("n", 0), max(width, 1))
    channels = arguments.get("channels", 0) & MOST_SIZE if on_array else arguments.get("m", 0)
    pad_value = (arguments.get("pad_value", 0) + (1 << 31)) % (1 << 32) - (1 << 31)
    return Windows(operation, axis(16, height), axis(0, width), channels, pad_value)
