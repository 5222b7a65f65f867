"""The windows that a caller describes with sizes, strides and padding."""

from __future__ import annotations

from typing import Any

import numpy as np

from gemmgen_runtime.driver.values import Element, scalar
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.windows import Axis

_SIDES = ("height", "width")


def is_whole(value: Any, least: int) -> bool:
    return (
        isinstance(value, (int, np.integer)) and not isinstance(value, bool) and int(value) >= least
    )


def _twice(value: Any) -> list[Any]:
    """A sequence as it is, or two of anything else."""
    return list(value) if isinstance(value, (tuple, list)) or np.ndim(value) else [value, value]


def pair(name: str, value: Any) -> list[int]:
    """The vertical and the horizontal value."""
    both = _twice(value)
    if len(both) != 2 or not all(is_whole(one, 1) for one in both):
        raise ValueError(
            f"{name} is {value!r}, but it must be a whole number from 1, or a pair of them: "
            "(vertical, horizontal)"
        )
    return [int(one) for one in both]


def axes_of(size: Any, taps: Any, stride: Any, dilation: Any, padding: Any) -> list[Axis]:
    """For an image of that height and width, and a window of those taps."""
    steps = zip(size, taps, pair("stride", stride), pair("dilation", dilation))
    unpadded, axes = [Axis(length, 0, *rest) for length, *rest in steps], []
    for side, axis, (before, after) in zip(_SIDES, unpadded, _margins(padding, unpadded)):
        padded = before + axis.size + after
        if padded < axis.span:
            raise ValueError(
                f"the window spans {axis.span} pixels, but the image's {side} is {padded} with "
                "its padding; images are batch x height x width x channels"
            )
        axes.append(axis._replace(out=(padded - axis.span) // axis.stride + 1, pad=before))
    return axes


def _margins(padding: Any, axes: list[Axis]) -> list[list[int]]:
    """The padding before and after each axis."""
    if isinstance(padding, str) and padding in ("same", "valid"):
        reaches = [(ceil_div(a.size, a.stride) - 1) * a.stride + a.span - a.size for a in axes]
        totals = [max(reach, 0) if padding == "same" else 0 for reach in reaches]
        return [[total // 2, total - total // 2] for total in totals]
    margins = [_twice(along) for along in _twice(padding)]
    if len(margins) != 2 or not all(
        len(ends) == 2 and all(is_whole(end, 0) for end in ends) for ends in margins
    ):
        raise ValueError(
            f"padding is {padding!r}, but it must be a whole number from 0, (vertical, "
            "horizontal), ((top, bottom), (left, right)), 'same' or 'valid'"
        )
    return [[int(end) for end in ends] for ends in margins]


def checked_pad_value(value: Any, pixel: Element) -> int:
    """As its register holds it."""
    stored = scalar("pad_value", value, pixel)
    if pixel.format.is_float and stored != 0:
        raise ValueError(f"pad_value is {value!r}, but a float design pads only with 0")
    if not -(1 << 31) <= int(stored) < 1 << 31:
        raise ValueError(f"pad_value is {value!r}, but its register holds an int32")
    return int(stored)
