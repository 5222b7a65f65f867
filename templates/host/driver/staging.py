"""A product's arrays, put where each unit's ports can reach them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .arrays import DeviceArray, reshaped
from .design import BUS_BYTES, DESIGN, ELEMENTS, FLAGS, SIDE_ARRAYS
from .memory import Memory, banks_of
from .one_unit import share_out, shared_storage
from .plain_operands import PACKED, unit_storage
from .product import Product
from .runtime import Job
from .storage import Place, Storage, View, word_pitches
from .values import bit_pattern, fit, padded

#: A storage keeps this many of the copies that were made of it for other ports.
_KEPT_COPIES = 4 * DESIGN.units


class Staging:
    """The jobs of one call, with every operand uploaded that was not on the device."""

    def __init__(self, memory: Memory, product: Product, out: Any) -> None:
        self._memory, self._product = memory, product
        self._uploaded: dict[Any, Storage] = {}
        #: What the units will read.
        self.inputs: list[Storage] = []
        target = None if out is None else self._checked_out(out)
        axis = None
        for array in (target, product.arrays["b"]):  # the weights have the last word
            if isinstance(array, DeviceArray) and array.shape == array.storage.whole.shape:
                axis = array.storage.axis or axis
        shares = share_out(product.batch, product.n, product.k, product.m, axis)

        places = None if target is None else _writable_places(target, shares)
        if places is None:
            shape = (product.batch, product.n, product.m)
            storage = shared_storage(memory, "c", shape, False, True, shares)
            target = DeviceArray(storage, storage.whole)
            places = _writable_places(target, shares)
        assert target is not None and places is not None
        view = reshaped(target.view, product.shape)
        assert view is not None
        #: What the units will write. It is `out` itself if they can reach that.
        self.result = DeviceArray(target.storage, view)
        self.jobs = [self._job(share, place) for share, place in zip(shares, places)]
        if product.old_c is not None:
            self._fill_c(target.storage, target.view, product.old_c)

    def _checked_out(self, out: Any) -> DeviceArray | None:
        product = self._product
        if not isinstance(out, (DeviceArray, np.ndarray)):
            raise TypeError(f"out is a {type(out).__name__}, but it must be an array")
        if out.shape != product.shape:
            raise ValueError(f"out has shape {out.shape}, but the result has {product.shape}")
        if isinstance(out, np.ndarray):
            if not (out.flags.writeable and np.can_cast(ELEMENTS["c"][0], out.dtype)):
                raise ValueError(f"out must be a writable array that holds {DESIGN.out_dtype}")
            return None
        if out.storage.memory is not self._memory:
            raise ValueError("out belongs to another accelerator")
        if ELEMENTS[out.storage.name] != ELEMENTS["c"]:
            raise ValueError(f"out is {out.dtype} on the device, but C is {DESIGN.out_dtype}")
        for name, array in product.arrays.items():
            if isinstance(array, DeviceArray) and _overlap(array, out):
                raise ValueError(f"out overlaps {name}, which the kernel reads while it writes C")
        target: DeviceArray | None = product.like_result("out", out)
        if target is not None and not any(
            word_pitches(target.view, "c", way) for way in (False, True)
        ):
            raise ValueError(
                f"out is a slice whose rows do not start on words of {BUS_BYTES} bytes"
            )
        return target

    def _fill_c(self, storage: Storage, view: View, old: Any) -> None:
        if isinstance(old, DeviceArray):
            if (old.storage, old.view) == (storage, view):
                self.inputs.append(storage)
                return
            old = old.numpy()
        if view == storage.whole:
            storage.write(old)
        else:
            storage.assign(view, fit("c", old))

    def _job(self, share: tuple[int, range, range, range], c: Place) -> Job:
        unit, items, rows, columns = share
        product = self._product
        scalars = dict(product.scalars, n=len(rows), m=len(columns), batch=len(items))
        scalars["ldc"], scalars["stride_c"] = c.pitch, c.stride
        pointers, tensor_scale = dict(c.spans), 1.0
        for name, array in product.arrays.items():
            if name in SIDE_ARRAYS:
                lines = (range(1), rows if SIDE_ARRAYS[name] == "rows" else columns)
            else:
                lines = (rows, range(product.k)) if name == "a" else (range(product.k), columns)
            box = (range(1) if array.shape[0] == 1 else items, *lines)
            if name in SIDE_ARRAYS and product.per_item:
                place = self._per_item(name, array, box, len(items), unit)
            else:
                place = self._place(name, array, box, unit)
            pointers.update(place.spans)
            if name not in SIDE_ARRAYS:
                scalars[f"ld{name}"], scalars[f"stride_{name}"] = place.pitch, place.stride
                tensor_scale *= place.tensor_scale
        if tensor_scale != 1:
            alpha = np.uint32(scalars["alpha"]).view(np.float32) if "alpha" in scalars else 1
            scalars["alpha"] = bit_pattern("alpha", float(alpha) * tensor_scale)
            scalars["flags"] |= FLAGS["scale"]
        if max(scalars.values()) >= 1 << 32:
            name = max(scalars, key=scalars.__getitem__)
            raise ValueError(f"{name} is {scalars[name]}, but must fit 32 bits; split the call")
        return Job(unit, scalars, pointers)

    def _place(self, name: str, array: Any, box: tuple[range, ...], unit: int) -> Place:
        transposed = self._product.transposed.get(name, False)
        if not isinstance(array, DeviceArray):
            key: Any = (name, box, banks_of(name, unit))
            if key not in self._uploaded:
                part = array[tuple(slice(span.start, span.stop) for span in box)]
                self._uploaded[key] = self._upload(name, part, unit)
            return self._whole(self._uploaded[key], unit)
        storage = array.storage
        view = array.view if tuple(map(len, box)) == array.view.shape else array.view.part(box)
        if storage.is_packed or name not in PACKED:
            place = storage.locate(view, unit, name, transposed)
            if place is not None:
                self.inputs.append(storage)
                return place
        # The port cannot read it where or as it lies, so it takes a copy by way of the host.
        key = (name, view, transposed, banks_of(name, unit))
        copy = storage.copies.get(key)
        if copy is None:
            storage.settle()
            empty = 0 in view.shape
            values = np.empty(view.shape, storage.dtype) if empty else storage.contents(view)
            copy = self._upload(name, values, unit)
            if len(storage.copies) >= _KEPT_COPIES:
                del storage.copies[next(iter(storage.copies))]
            storage.copies[key] = copy
            self._memory.copied.add(storage)
        return self._whole(copy, unit)

    def _per_item(
        self, name: str, array: Any, box: tuple[range, ...], items: int, unit: int
    ) -> Place:
        """The kernel takes no stride for these: each item's values start on the next bus word."""
        if array.shape[0] > 1 or items == 1:
            place = self._place(name, array, box, unit)
            if items == 1 or place.stride == padded(name, len(box[2])):
                return place
        values = np.asarray(array[tuple(slice(span.start, span.stop) for span in box)])
        each = np.broadcast_to(values, (items, *values.shape[1:]))
        return self._whole(self._upload(name, each, unit), unit)

    def _upload(self, name: str, values: Any, unit: int) -> Storage:
        transposed = self._product.transposed.get(name, False)
        storage = unit_storage(self._memory, name, values.shape, transposed, unit, True)
        storage.write(values)
        return storage

    def _whole(self, storage: Storage, unit: int) -> Place:
        self.inputs.append(storage)
        place = storage.locate(storage.whole, unit, storage.name, storage.transposed)
        assert place is not None
        return place


def _writable_places(
    c: DeviceArray, shares: Sequence[tuple[int, range, range, range]]
) -> list[Place] | None:
    if not c.storage.is_writable:
        return None
    places = []
    for unit, items, rows, columns in shares:
        view = c.view if len(shares) == 1 else c.view.part((items, rows, columns))
        place = c.storage.locate(view, unit, "c", False)
        if place is None:
            return None
        places.append(place)
    return places


def _overlap(first: DeviceArray, second: DeviceArray) -> bool:
    if first.storage is not second.storage or not (first.size and second.size):
        return False
    elements = np.empty(first.storage.size, np.uint8)  # never touched, so it takes no memory
    return bool(np.shares_memory(first.view.within(elements), second.view.within(elements)))
