"""Whether the integer sums of a call on images leave the accumulator."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from gemmgen_runtime.driver.wrapping import Sums, data_of
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.reference.windows import unfolded
from gemmgen_runtime.windows import Windows


class ImageSums(Sums):
    """`weights` are a filter's values, or None in pooling."""

    def __init__(
        self,
        design: Machine,
        image: Any,
        weights: Any,
        options: Mapping[str, Any],
        windows: Windows,
    ) -> None:
        super().__init__(design, image, weights, None, options)
        self._windows = windows

    @property
    def _terms(self) -> int:
        if self._windows.operation == "max_pool":
            return 1
        return self._windows.taps * (1 if self.b is None else int(self.b.shape[2]))

    @property
    def _term_range(self) -> tuple[int, int]:
        a = self.design.a
        return (a.min, a.max) if self.b is None else self.design.term_range

    def _from_data(self) -> tuple[int, int]:
        """Each group is a product of its own, and so is each channel in the window engine."""
        image, channels = data_of(self.a), 1 if self.b is None else self.b.shape[2]
        windows = self._windows._replace(operation="convolution", channels=channels)
        addends = {name: data_of(v) for name, v in self.options.items() if name in ("c", "bias")}
        groups, wrapped, largest = image.shape[3] // channels, 0, 0
        m = 1 if self.b is None else self.b.shape[3] // groups
        for group in range(groups):
            own = image[..., group * channels : (group + 1) * channels]
            rows = unfolded(self.design, windows, own, windows.pixels, windows.terms(self.design))
            taps = rows.reshape(*rows.shape[:2], windows.taps, windows.tap_terms(self.design))
            taps = taps.max(2) if self._windows.operation == "max_pool" else taps
            a = taps[..., :channels].reshape(*rows.shape[:2], self._terms)
            columns = np.s_[..., group * m : (group + 1) * m]
            b = np.ones(self._terms, np.int8) if self.b is None else self.b[columns]
            options = {**self.options, **{name: v[columns] for name, v in addends.items()}}
            product = Sums(self.design, a, b.reshape(1, -1, m), None, options)
            count, size = product._from_data()
            wrapped, largest = wrapped + count, max(largest, size)
        return wrapped, largest
