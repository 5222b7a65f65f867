"""Weights of a GGUF type on the device, where the kernel reads them with a longer K."""

from __future__ import annotations

from typing import Any

import numpy as np

from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.driver.arrays import DeviceArray
from gemmgen_runtime.driver.memory import DeviceMemory
from gemmgen_runtime.driver.spread_storage import shared_storage
from gemmgen_runtime.driver.stacks import slices_of
from gemmgen_runtime.driver.storage import Storage
from gemmgen_runtime.driver.views import View
from gemmgen_runtime.gguf_terms import weight_terms, weights_of
from gemmgen_runtime.gguf_types import GGUF_TYPES, GgufType


class GgufStorage(Storage):
    """It has the shape of the weights, and keeps their terms in a storage of their own."""

    is_packed = True
    is_writable = False
    gguf_type: str

    def __init__(self, memory: DeviceMemory, gguf_type: str, shape: tuple[int, ...]) -> None:
        super().__init__(memory, "b", shape, False)
        self.gguf_type, self.kind = gguf_type, GGUF_TYPES[gguf_type]
        items, self._k, m = shape
        self._terms = shared_storage(
            memory, "b", (items, self.kind.terms(self._k), m), False, False
        )

    def write(self, values: Any) -> None:
        terms = weight_terms(values)
        if self.memory.running and self._terms in self.memory.running.storages:
            self.memory.running.settle()
        self._terms.changes(self._terms.whole, 0)
        self._terms.has_changed(self._terms.whole, "it was being written from the host")
        self._terms.write(terms)
        self._terms.has_changed(self._terms.whole, None)

    def fetch(self) -> np.ndarray:
        terms = self._terms.fetch().T.dequantize()
        return weights_of(terms, self.kind, self._k).swapaxes(1, 2)

    def contents(self, view: View, name: str) -> Any:
        raise self._refusal()

    def terms(self, view: View) -> DeviceArray:
        """What the kernel reads for a view of three axes."""
        box = tuple(map(range, view.shape)) if 0 in view.shape else self.box_of(view)
        if box is None or len(box[1]) != self._k:
            raise self._refusal()
        items, _, columns = slices_of(box)
        return DeviceArray(self._terms, self._terms.whole)[items, :, columns]

    def _refusal(self) -> ValueError:
        return ValueError(
            f"b is a view of {self.gguf_type} weights, of which a call can take only a run of "
            "columns or batch items, with all of K; upload the part that you need"
        )


def as_terms(b: Any) -> tuple[Any, GgufType | None]:
    """A stack as a design for `gguf` takes it, and its type if that lengthens K."""
    if isinstance(b, DeviceArray) and isinstance(b.storage, GgufStorage):
        return b.storage.terms(b.view), b.storage.kind
    if isinstance(b, Blocks) and b.format in GGUF_TYPES:
        return weight_terms(b), GGUF_TYPES[b.format]
    return b, None
