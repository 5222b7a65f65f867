"""Saves passes over an image: the layer that makes it does their steps as well."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from gemmgen_runtime.machine import Machine

from .curves import floor_of
from .parts import LEVELS, DeviceLayer, Image


def needed_for(layers: Sequence[DeviceLayer], results: Collection[Image]) -> list[DeviceLayer]:
    needed, kept = {image.root for image in results}, []
    for layer in reversed(layers):
        if layer.output.root in needed:
            kept.append(layer)
            needed.update(image.root for image in layer.reads)
    return kept[::-1]


def fused(
    design: Machine,
    layers: Sequence[DeviceLayer],
    results: Collection[Image],
    sent: Collection[Image],
) -> list[DeviceLayer]:
    """The host fetches `results`, and sends the images of `sent`."""
    readers = Counter(image.root for layer in layers for image in layer.reads)
    readers.update(image.root for image in results)
    kept: list[DeviceLayer] = []
    for layer in layers:
        for at in reversed(range(len(kept) if layer.is_copy else 0)):
            maker = kept[at]
            is_private = maker.output in layer.reads and readers[maker.output] == 1
            if is_private and (both := _joined(design, maker, layer)):
                # A residual may be made after the layer that now adds it.
                del kept[at]
                kept.insert(len(kept) if layer.residual else at, both)
                break
        else:
            kept.append(layer)
    placed = [layer for layer in kept if not _moves_source(layer, sent)]
    return [_on_design(design, _with_relu(design, layer)) for layer in placed]


def _joined(design: Machine, maker: DeviceLayer, copy: DeviceLayer) -> DeviceLayer | None:
    """None if the design's steps, in their order, cannot do the work of both."""
    both, added = replace(maker, output=copy.output), copy.residual
    if maker.is_copy and not maker.residual and (added or copy.table is not None):
        both.name, both.op = copy.name, copy.op
    if added:
        if maker.residual:
            return None
        if maker.output is added.image:
            added = added._replace(image=copy.source, term=added.own, own=added.term)
        both.residual = added
    elif copy.table is not None and maker.residual:
        if floor_of(copy.table) != maker.residual.total.zero or "relu" not in design.epilogue:
            return None
        both.relu = True
    elif copy.table is not None:
        both.table = copy.table[LEVELS if maker.table is None else maker.table]
    return both if set(_with_relu(design, both).steps) <= set(design.epilogue) else None


def _with_relu(design: Machine, layer: DeviceLayer) -> DeviceLayer:
    """With the relu step for a table that only clamps at the zero point."""
    floor = None if layer.table is None or layer.residual else floor_of(layer.table)
    if floor is None or "relu" not in design.epilogue:
        return layer
    if not layer.rounds:
        return replace(layer, table=None, relu=True, input_zero=floor, zero=floor)
    return replace(layer, table=None, relu=True) if floor == layer.zero else layer


def _moves_source(layer: DeviceLayer, sent: Collection[Image]) -> bool:
    """Puts an image where a concatenation would copy it. Its other readers find it there."""
    source = layer.source
    is_plain = layer.is_copy and not layer.steps and layer.output.whole is not None
    if not is_plain or source.whole or source in sent:
        return False
    source.whole = layer.output
    return True


def _on_design(design: Machine, layer: DeviceLayer) -> DeviceLayer:
    """The array makes a copy that the window engine cannot, as a product with the identity."""
    windows = layer.windows
    if windows and layer.is_copy and (not design.window_lanes or windows.past_limits(design)):
        return replace(layer, windows=None, picks=tuple(range(windows.channels)))
    return layer
