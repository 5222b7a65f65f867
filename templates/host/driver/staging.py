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
from .storage import Place, Storage, View, slices_of, word_pitches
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
        axis = _axis_of(product.arrays["b"]) or _axis_of(target)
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
        self.jobs = [self._job(share, c, len(shares) == 1) for share, c in zip(shares, places)]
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
        if target is not None and not (
            word_pitches(target.view, "c", False) or word_pitches(target.view, "c", True)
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

    def _job(self, share: tuple[int, range, range, range], c: Place, is_all: bool) -> Job:
        unit, items, rows, columns = share
        product, places = self._product, {}
        pointers = dict(c.spans)
        for name, array in product.arrays.items():
            box = None if is_all else _part_for(share, name, array.shape)
            if product.per_item and name in SIDE_ARRAYS:
                places[name] = self._per_item(name, array, box, len(items), unit)
            else:
                places[name] = self._place(name, array, box, unit)
            pointers.update(places[name].spans)
        a, b = places["a"], places["b"]
        scalars = {
            "n": len(rows),
            "m": len(columns),
            "batch": len(items),
            "lda": a.pitch,
            "ldb": b.pitch,
            "ldc": c.pitch,
            "stride_a": a.stride,
            "stride_b": b.stride,
            "stride_c": c.stride,
            **product.scalars,
        }
        tensor_scale = a.tensor_scale * b.tensor_scale
        if tensor_scale != 1:
            alpha = np.uint32(scalars["alpha"]).view(np.float32) if "alpha" in scalars else 1
            scalars["alpha"] = bit_pattern("alpha", float(alpha) * tensor_scale)
            scalars["flags"] |= FLAGS["scale"]
        if max(scalars.values()) >= 1 << 32:
            name = max(scalars, key=scalars.__getitem__)
            raise ValueError(f"{name} is {scalars[name]}, but must fit 32 bits; split the call")
        return Job(unit, scalars, pointers)

    def _place(self, name: str, array: Any, box: tuple[range, ...] | None, unit: int) -> Place:
        """Where a unit finds a part of an array, or all of it if `box` is None."""
        if not isinstance(array, DeviceArray):
            if box is None:
                return self._whole(self._upload(name, array, unit), unit)
            key: Any = (name, box, banks_of(name, unit))
            if key not in self._uploaded:
                self._uploaded[key] = self._upload(name, array[slices_of(box)], unit)
            return self._whole(self._uploaded[key], unit)
        storage, view = array.storage, array.view if box is None else array.view.part(box)
        transposed = self._product.transposed.get(name, False)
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
        self, name: str, array: Any, box: tuple[range, ...] | None, items: int, unit: int
    ) -> Place:
        """The kernel takes no stride for these: each item's values start on the next bus word."""
        box = box or tuple(map(range, array.shape))
        if array.shape[0] > 1 or items == 1:
            place = self._place(name, array, box, unit)
            if items == 1 or place.stride == padded(name, len(box[2])):
                return place
        values = np.asarray(array[slices_of(box)])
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


def _axis_of(array: Any) -> str | None:
    """The axis along which the units already hold shares of an array, if they do."""
    if isinstance(array, DeviceArray) and array.shape == array.storage.whole.shape:
        return array.storage.axis
    return None


def _part_for(
    share: tuple[int, range, range, range], name: str, shape: tuple[int, ...]
) -> tuple[range, ...]:
    """The items, rows and columns of an array that a share of C depends on."""
    _, items, rows, columns = share
    items = range(1) if shape[0] == 1 else items
    if name == "a":
        return items, rows, range(shape[2])
    return items, range(shape[1]), rows if SIDE_ARRAYS.get(name) == "rows" else columns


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
