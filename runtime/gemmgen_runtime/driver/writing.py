"""Values from the host, into any part of an array on the device."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.driver.stacks import as_stack
from gemmgen_runtime.driver.storage import Storage
from gemmgen_runtime.driver.values import fit, gguf_type_of, largest_in, on_host
from gemmgen_runtime.driver.views import View, reshaped


def write(storage: Storage, view: View, values: Any) -> None:
    """Checks and converts `values`, broadcasts them to the view, and sends them."""
    memory, name, element = storage.memory, storage.name, storage.element
    values = on_host(name, values, element)
    if not element.format.block:
        values = fit(name, values, element)
    is_whole = storage.is_all(view) and view == reshaped(storage.whole, view.shape)
    given, held = gguf_type_of(values, element), storage.gguf_type
    keeps_blocks = (
        isinstance(values, Blocks)
        and is_whole
        and values.shape == view.shape
        and view.shape[-2:] == storage.whole.shape[-2:]
    )
    if (given or held) and not (given == held and keeps_blocks):
        raise ValueError(
            f"{given or held} weights are written only as a whole, over weights of that type and "
            "shape; upload a new array"
        )
    if isinstance(values, Blocks) and not keeps_blocks:
        values = values.dequantize()
    elif isinstance(values, Blocks) and not given:
        values.require_k_width(memory.design.k_width)
    largest = 0
    if memory.design.refuses_wrapping and not element.format.is_float:
        # Weights are many and narrow, so their type is bound enough.
        largest = largest_in(values) if element.bits > 16 else 1 << element.bits
    if values.shape != view.shape:
        try:
            values = np.broadcast_to(values, view.shape)
        except ValueError:
            raise ValueError(f"cannot write shape {values.shape} into {view.shape}") from None
    if 0 in view.shape:
        return
    if memory.running and (storage.writer or storage in memory.running.storages):
        memory.running.settle()

    if is_whole:
        values = as_stack(values, storage.whole.shape)
        values = fit(name, values, element) if element.format.block else values
    elif element.format.block:
        values, is_whole = _with_new_blocks(storage, view, values), True
    may_be_image = memory.design.convolution and name == "a" and element.format.is_float
    is_rest_finite = may_be_image and (is_whole or storage.is_known_finite)
    storage.changes(view, largest)
    storage.has_changed(view, "it was being written from the host")
    if is_whole:
        storage.write(values)
    else:
        storage.assign(view, values)
    storage.has_changed(view, None)
    if is_rest_finite and np.isfinite(values).all():
        storage.finite_version = storage.version


def _with_new_blocks(storage: Storage, view: View, values: np.ndarray) -> Blocks:
    """The whole stack. Only the blocks that the view touches are quantised again."""
    # What an array holds before its first write must not set the scales of the new values.
    old: Blocks | None = storage.fetch() if storage.version else None
    floats, marks = np.zeros(storage.size), np.zeros(storage.size, bool)
    if old is not None:
        storage.whole.within(floats)[...] = old.dequantize()
    view.within(floats)[...], view.within(marks)[...] = values, True
    stack, touched = storage.whole.within(floats), storage.whole.within(marks)
    new: Blocks = fit(storage.name, stack, storage.element)
    if old is None:
        return new

    touched = touched.swapaxes(1, 2) if old.transposed else touched
    k, group = touched.shape[-1], old.block
    blocks = np.logical_or.reduceat(touched, range(0, k, new.block), -1)
    elements = blocks.repeat(new.block, -1)[..., :k]
    if new.tensor_scale != old.tensor_scale:  # the old blocks cannot be kept as they are
        moved = new.dequantize() != stack
        if (moved.swapaxes(1, 2) if old.transposed else moved)[~elements].any():
            raise ValueError(
                f"these values need another tensor scale, under which {old.format} cannot hold "
                "the rest of the array; write all of it"
            )
        return new
    kept, planes = old.planes(group), new.planes(group)
    merged: Any = {
        name: np.where(
            elements if name == "elements" else elements[..., ::group], plane, kept[name]
        )
        for name, plane in planes.items()
    }
    return replace(old, **merged)
