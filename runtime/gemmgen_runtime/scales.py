"""A real scale in the form that the kernel's requantize step takes."""

from __future__ import annotations

from typing import Any

import numpy as np

#: Every scale below this has a multiplier and a shift. It is 2**31 less what would round up to it.
SCALE_LIMIT = 2**31 - 0.5
_MAX_SHIFT = 63


def multiplier_and_shift(scale: Any) -> tuple[np.ndarray[Any, Any], np.ndarray[Any, Any]]:
    """Two int32 arrays with scale = multiplier / 2**shift, for scales from 0 to `SCALE_LIMIT`.

    The multiplier uses all of its 31 bits if it can, and is rounded as TFLite rounds it.
    """
    shift = np.minimum(31 - np.frexp(scale)[1], _MAX_SHIFT)
    multiplier = np.floor(np.ldexp(scale, shift) + 0.5)
    carried = multiplier == 2**31
    return np.where(carried, 2**30, multiplier).astype(np.int32), (shift - carried).astype(np.int32)
