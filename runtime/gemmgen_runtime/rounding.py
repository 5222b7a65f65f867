"""Floats in another float format, rounded once."""

from __future__ import annotations

import numpy as np

from gemmgen_runtime.formats import Format


def round_floats(values: np.ndarray, fmt: Format) -> np.ndarray:
    """To the nearest value of `fmt`, with ties to even."""
    if values.dtype == fmt.dtype:
        return values
    with np.errstate(all="ignore"):
        if values.itemsize < 4:
            values = values.astype(np.float32)
        elif values.itemsize > 4 and fmt.bits < 32:
            values = _to_odd_float32(values)
        return values.astype(fmt.dtype)


def _to_odd_float32(values: np.ndarray) -> np.ndarray:
    """Rounds to odd, so that the result is rounded once whichever route ml_dtypes takes."""
    nearest = values.astype(np.float32)
    overshot = (np.abs(nearest) > np.abs(values)).astype(np.uint32)
    inexact = (nearest != values).astype(np.uint32)
    return np.asarray((nearest.view(np.uint32) - overshot) | inexact).view(np.float32)
