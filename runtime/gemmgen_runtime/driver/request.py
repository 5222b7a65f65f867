"""The arguments of one call, checked and converted. `matmul` and `simulate` both come here."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from gemmgen_runtime.design import Design
from gemmgen_runtime.driver import wrapping
from gemmgen_runtime.driver.arrays import DeviceArray
from gemmgen_runtime.driver.gguf_storage import as_terms
from gemmgen_runtime.driver.options import SIDE_ARRAYS, STEP_ARRAYS, Reader, sizes_of
from gemmgen_runtime.driver.values import Element, bit_pattern, remembered, scalar
from gemmgen_runtime.driver.views import View, word_pitches
from gemmgen_runtime.driver.weight_zero import checked_b_zero, without_b_zero
from gemmgen_runtime.gguf_terms import activation_terms
from gemmgen_runtime.gguf_types import GgufType
from gemmgen_runtime.interface import FLAG_BITS, OPTION_STEPS


class Request:
    """One call's sizes, operands and options. Each array has three axes, on the host or the device.

    An array with one item is shared by the batch. Lines in `notes` tell what was rounded.
    """

    #: As the caller knows it.
    name_of_a = "a"

    def __init__(
        self,
        design: Design,
        elements: Mapping[str, Element],
        a: Any,
        b: Any,
        layout: str | None,
        options: Mapping[str, Any],
        notes: list[str] | None = None,
    ) -> None:
        self._elements = elements
        reader, options = Reader(design, elements, notes), dict(options)
        b_zero = options.pop("b_zero", None)
        a, b = reader.array("a", a), reader.array("b", b)
        sizes = self.sizes = sizes_of(a.shape, b.shape)
        a = reader.stacked("a", a, a.shape[:-2], (sizes.n, sizes.k), sizes)
        b = reader.stacked("b", b, b.shape[:-2], (sizes.k, sizes.m), sizes)
        if options:
            options = reader.options(options, sizes)
            reader.complete(options, sizes)
        if b_zero is not None:
            b_zero = checked_b_zero(design, elements["b"], a, b, b_zero)
        #: What the kernel will add up, as the caller gave it.
        self.sums = wrapping.Sums(design, a, b, b_zero, options)
        if b_zero is not None:
            a, b, options = without_b_zero(design, a, b, b_zero, options, notes)
            self.sizes = sizes._replace(k=a.shape[-1])
        #: No integer in the result is larger than this, where the driver guards integer sums.
        self.largest = self.sums.require_unwrapped() if design.refuses_wrapping else 0
        #: The type of GGUF weights for which an A on the device is still to be lengthened.
        self.gguf_type: GgufType | None = None
        if design.b_dtype == "gguf":
            b, self.gguf_type = as_terms(b)
            self.sizes = sizes._replace(k=b.shape[-2])
        if self.gguf_type and not isinstance(a, DeviceArray):
            a, self.gguf_type = activation_terms(a, self.gguf_type), None
        self.a, self.b, self.options = a, b, options
        if not layout:
            ways = _how_it_lies("a", a, design), _how_it_lies("b", b, design)
            layout = _cheapest_layout(design.layouts, *ways)
        self.layout = checked_layout(design, layout)

    @property
    def arrays(self) -> dict[str, Any]:
        """What the kernel reads, but for the old C."""
        of_steps = {name: values for name, values in self.options.items() if name in STEP_ARRAYS}
        return {"a": self.a, "b": self.b, **of_steps}

    @property
    def per_item(self) -> bool:
        """Whether any per-column or per-row values differ between batch items."""
        return any([v.shape[0] > 1 for name, v in self.options.items() if name in SIDE_ARRAYS])

    def is_transposed(self, name: str) -> bool:
        return name in ("a", "b") and self.layout[name == "b"] == "T"

    def scalars(self, tensor_scale: float = 1) -> dict[str, int]:
        """The arguments that all units share. The operands' tensor scales go into alpha."""
        options = self.options
        if tensor_scale != 1:
            alpha = float(options.get("alpha", 1)) * tensor_scale
            options = {**options, "alpha": scalar("alpha", alpha, self._elements["alpha"])}
        flags = _LAYOUT_FLAGS[self.layout]
        scalars = {"k": self.sizes.k}
        for name, value in options.items():
            flags |= FLAG_BITS[OPTION_STEPS[name]].mask
            if name in self._elements and name not in STEP_ARRAYS and name != "c":
                high, scalars[name] = divmod(bit_pattern(value), 1 << 32)
                if f"{name}_hi" in self._elements:
                    scalars[f"{name}_hi"] = high
        if options and self.per_item:
            flags |= FLAG_BITS["columns_per_item"].mask
        return {**scalars, "flags": flags}


_LAYOUT_FLAGS = {
    a + b: (a == "T") * FLAG_BITS["a_transposed"].mask | (b == "T") * FLAG_BITS["b_transposed"].mask
    for a in "NT"
    for b in "NT"
}


def checked_layout(design: Design, layout: str) -> str:
    if layout not in design.layouts:
        raise ValueError(f"layout is {layout!r}, but the kernel has {', '.join(design.layouts)}")
    return layout


def _how_it_lies(name: str, values: Any, design: Design) -> tuple[View, Element] | str | None:
    """A device array's view, or a host array's letter of the layout. None if any letter will do."""
    if name in design.streams:
        return None
    if isinstance(values, DeviceArray):
        return values.view, values.storage.element
    if not isinstance(values, np.ndarray) or 1 in values.shape[1:]:
        return "N"
    _, row_step, column_step = values.strides
    return "T" if abs(column_step) > abs(row_step) else "N"


@remembered
def _cheapest_layout(layouts: tuple[str, ...], a: Any, b: Any) -> str:
    def cost(lies: tuple[View, Element] | str | None, letter: str) -> int:
        """1 for a transposing copy on the host, and more for a round trip from the device."""
        if isinstance(lies, tuple):
            return 0 if word_pitches(*lies, letter == "T") else 4
        return int(lies not in (None, letter))

    return min(layouts, key=lambda layout: cost(a, layout[0]) + cost(b, layout[1]))
