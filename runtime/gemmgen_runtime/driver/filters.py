"""The weights of a convolution, and the matrices that the kernel reads them from."""

from __future__ import annotations

from typing import Any

import numpy as np

from gemmgen_runtime.driver.arrays import DeviceArray
from gemmgen_runtime.driver.geometry import is_whole
from gemmgen_runtime.driver.memory import DeviceMemory
from gemmgen_runtime.driver.spread_storage import unit_storage
from gemmgen_runtime.driver.storage import PlainStorage, Storage
from gemmgen_runtime.driver.values import as_numbers, fit
from gemmgen_runtime.driver.views import View
from gemmgen_runtime.driver.weight_zero import centred_filter
from gemmgen_runtime.image_split import merged_groups
from gemmgen_runtime.reference.fixed import reals
from gemmgen_runtime.windows import MOST_WEIGHTED_TAPS


class DeviceFilter:
    """A convolution's weights: height x width x one group's channels x all the result's channels.

    It keeps its values on the host too, since a call's image decides how the units share them.
    """

    def __init__(
        self, memory: DeviceMemory, values: Any, groups: Any, pooled: bool, b_zero: Any = None
    ) -> None:
        design = memory.design
        if isinstance(values, DeviceArray):
            raise ValueError('filter is a device array; upload it in the role "filter"')
        if not design.walks_images:
            raise ValueError("the design cannot slide a filter; set convolution: true")
        values = as_numbers("filter", values)
        if values.ndim != 4 or 0 in values.shape:
            raise ValueError(
                f"filter has shape {values.shape}, but it must be height x width x channels of "
                "a group x channels of the result, each 1 or more"
            )
        if not is_whole(groups, 1) or values.shape[3] % groups:
            raise ValueError(
                f"groups is {groups!r}, but it must be a whole number that divides the filter's "
                f"{values.shape[3]} channels of the result"
            )
        if b_zero is not None:
            values = centred_filter(design, values, b_zero)
        self.memory, self.groups, self.shape = memory, int(groups), values.shape
        #: As the kernel's type stores them.
        self.values: np.ndarray = fit("filter", values, memory.elements["b"]).copy()
        self._pooled = pooled
        self._storages: dict[Any, Storage] = {}

    def numpy(self) -> np.ndarray:
        return reals(self.values.copy(), self.memory.design.b)

    def __repr__(self) -> str:
        return f"DeviceFilter(shape={self.shape}, groups={self.groups})"

    @property
    def operations(self) -> list[str]:
        """Those of the design that can slide it, the fastest first."""
        design, (height, width, channels, m) = self.memory.design, self.shape
        found = ["convolution"] * design.convolution
        is_depthwise = channels == 1 and m == self.groups and (m > 1 or not found)
        if design.window_lanes and is_depthwise:
            found.insert(len(found) * (height * width > MOST_WEIGHTED_TAPS), "depthwise")
        return found

    def transfer(self) -> None:
        """Sends it ahead of its first call, where there is one unit to take all of it."""
        design, (_, _, channels, m) = self.memory.design, self.shape
        if design.units > 1 or not self.operations:
            return
        each = m // self.groups
        width = each * merged_groups(design, channels, each, self.groups)
        for start in range(0, m, width):
            self.matrix(self.operations[0], range(start, min(start + width, m)), 0)

    def matrix(self, operation: str, columns: range, unit: int) -> tuple[Storage, View]:
        """The B of a call that makes these channels of the result, within the unit's reach."""
        memory, is_plain = self.memory, operation == "depthwise"
        key = (None if is_plain else columns, memory.banks_of("b", unit))
        storage = self._storages.get(key)
        if storage is None:
            if is_plain:
                values = self.values.reshape(1, -1, self.shape[3])
                storage = PlainStorage(memory, "b", values.shape, False, unit, self._pooled)
            else:
                values = self._unfolded(columns)
                transposed = memory.design.image_layout == "NT" and not memory.design.b_packed
                storage = unit_storage(memory, "b", values.shape, transposed, unit, self._pooled)
            storage.write(values)
            self._storages[key] = storage
        rows = range(storage.whole.shape[1])
        return storage, storage.whole.part((range(1), rows, columns)) if is_plain else storage.whole

    def _unfolded(self, columns: range) -> np.ndarray:
        """A row for each term of a window. Groups that share the call lie along a diagonal."""
        height, width, channels, m = self.shape
        group = np.array(columns) // (m // self.groups)
        group -= group[0]
        terms = self.memory.elements["a"].padded((int(group[-1]) + 1) * channels)
        matrix = np.zeros((height * width, terms, len(columns)), self.values.dtype)
        own = self.values.reshape(-1, channels, m)[..., columns.start : columns.stop]
        for number in range(group[-1] + 1):
            at = slice(*np.searchsorted(group, [number, number + 1]))
            matrix[:, number * channels : (number + 1) * channels, at] = own[..., at]
        return matrix.reshape(1, -1, len(columns))
