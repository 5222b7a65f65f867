"""A call's arrays, put where each unit's ports can reach them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from gemmgen_runtime.driver.arrays import DeviceArray
from gemmgen_runtime.driver.memory import DeviceMemory, needs_host
from gemmgen_runtime.driver.options import SIDE_ARRAYS
from gemmgen_runtime.driver.request import Request
from gemmgen_runtime.driver.spread_storage import shared_storage, unit_storage
from gemmgen_runtime.driver.stacks import part_of, slices_of
from gemmgen_runtime.driver.storage import Place, Storage
from gemmgen_runtime.driver.values import fit, remembered
from gemmgen_runtime.driver.views import reshaped
from gemmgen_runtime.gguf_terms import activation_terms
from gemmgen_runtime.platforms.base import Job
from gemmgen_runtime.split import Share, Units

#: For each unit, a storage keeps this many of the copies that were made of it for other ports.
_KEPT_COPIES = 4


class Staging:
    """The jobs of one call, with every operand uploaded that was not on the device."""

    def __init__(
        self, memory: DeviceMemory, request: Request, out: Any, axis: str | None = None
    ) -> None:
        """The units share the call along `axis`, or by default as its arrays lie."""
        self._memory, self._request = memory, request
        self._arrays = request.arrays
        self._uploaded: dict[Any, Storage] = {}
        #: What the units will read.
        self.inputs: list[Storage] = []
        #: The storages whose values the jobs rest on, as a copy does, each with its version.
        self.sources: dict[Storage, int] = {}
        if request.gguf_type:
            a, element = request.a, memory.elements["a"]
            self.sources[a.storage] = a.storage.version
            blocks = fit("a", a.storage.contents(a.view, "a"), element)
            self._arrays["a"] = activation_terms(blocks, request.gguf_type)
        _, result_shape, batch, n, _, m = request.sizes
        target = None if out is None else self._checked_out(out)
        shares = self._shares(target, axis)

        places = None if target is None else _writable_places(target, shares)
        if places is None:
            storage = self._new_result((batch, n, m), shares)
            target = DeviceArray(storage, storage.whole)
            places = _writable_places(target, shares)
        assert target is not None and places is not None
        result = target.reshaped(result_shape)
        assert result is not None
        #: What the units will write. It is `out` itself if they can reach that.
        self.result = result
        #: A unit that has several runs them in turn.
        self.jobs = self._jobs(shares, places)
        self._target = target
        self._old_c = self._c_to_copy(request.options.get("c"))

    def fill_c(self) -> None:
        """Copies the old C to where the units will add to it. This may overwrite `out`."""
        if self._old_c is None:
            return
        storage, view = self._target.storage, self._target.view
        if view == storage.whole:
            storage.write(self._old_c)
        else:
            storage.assign(view, self._old_c)

    def _shares(self, target: DeviceArray | None, axis: str | None) -> list[Share]:
        """The part of C that each job writes."""
        request, (_, _, batch, n, k, m) = self._request, self._request.sizes
        axis = axis or _axis_of(request.b) or _axis_of(target)
        axis = axis or _axis_of(request.options.get("residual"))
        return _split(self._memory.design.sharing, batch, n, k, m, axis)

    def _new_result(self, shape: tuple[int, ...], shares: list[Share]) -> Storage:
        return shared_storage(self._memory, "c", shape, False, True, shares)

    def _jobs(self, shares: list[Share], places: list[Place]) -> list[Job]:
        return [self._job(share, c, len(shares) == 1, {}) for share, c in zip(shares, places)]

    def _checked_out(self, out: Any) -> DeviceArray | None:
        """`out` as a stack. None if the result must reach it by way of the host."""
        sizes, element = self._request.sizes, self._memory.elements["c"]
        if not isinstance(out, (DeviceArray, np.ndarray)):
            raise TypeError(f"out is a {type(out).__name__}, but it must be an array")
        if out.shape != sizes.shape:
            raise ValueError(f"out has shape {out.shape}, but the result has {sizes.shape}")
        if isinstance(out, np.ndarray):
            if not (out.flags.writeable and np.can_cast(element.real_dtype, out.dtype)):
                raise ValueError(f"out must be a writable array that holds {element.format.name}")
            return None
        if out.storage.element is not element:
            held = out.storage.element.format.name
            raise ValueError(f"out is {held} on the device, but C is {element.format.name}")
        stack, is_residual = (sizes.batch, sizes.n, sizes.m), False
        for name, array in self._arrays.items():
            if not (isinstance(array, DeviceArray) and _overlap(array, out)):
                continue
            # The kernel reads each element of the residual before it writes that element of C.
            if name != "residual" or array.view != reshaped(out.view, stack):
                name = self._request.name_of_a if name == "a" else name
                raise ValueError(f"out overlaps {name}, which the kernel reads while it writes C")
            is_residual = True
        target, old = out.as_operand("out", stack), self._request.options.get("c")
        # An old C that is copied into `out` would replace the residual before that is read.
        return None if is_residual and not (old is None or _is_same(old, target)) else target

    def _c_to_copy(self, old: Any) -> Any:
        """The old C on the host. None if there is none, or if it is in its place already."""
        if not isinstance(old, DeviceArray):
            return old
        if _is_same(old, self._target):
            self.inputs.append(old.storage)
            return None
        return old.on_host("c must be copied to where the result goes; give it as out too")

    def _job(
        self, share: Share, c: Place, is_all: bool, places: dict[str, Place], **more: int
    ) -> Job:
        """`places` has the arrays that are placed already, and `more` further scalars."""
        unit, items, rows, columns = share
        request, pointers = self._request, dict(c.spans)
        for name, array in self._arrays.items():
            if name not in places:
                box = None if is_all else _part_for(share, name, array.shape)
                if name in SIDE_ARRAYS and request.per_item:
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
            **request.scalars(a.tensor_scale * b.tensor_scale),
            **more,
        }
        if residual := places.get("residual"):
            scalars.update(ld_residual=residual.pitch, stride_residual=residual.stride)
        if max(scalars.values()) >= 1 << 32:
            name = max(scalars, key=scalars.__getitem__)
            raise ValueError(f"{name} is {scalars[name]}, but must fit 32 bits; split the call")
        return Job(unit, scalars, pointers)

    def _place(self, name: str, array: Any, box: tuple[range, ...] | None, unit: int) -> Place:
        """Where a unit finds a part of an array, or all of it if `box` is None."""
        if not isinstance(array, DeviceArray):
            if box is None:
                return self._whole(self._upload(name, array, unit), unit)
            key: Any = (name, box, self._memory.banks_of(name, unit))
            if key not in self._uploaded:
                self._uploaded[key] = self._upload(name, part_of(array, box), unit)
            return self._whole(self._uploaded[key], unit)
        storage, view = array.storage, array.view if box is None else array.view.part(box)
        transposed, block = self._request.is_transposed(name), storage.element.format.block
        if block and block.has_tensor_scale:
            self.sources[storage] = storage.version
        if storage.is_packed or name not in self._memory.design.streams:
            place = storage.locate(view, unit, name, transposed)
            if place is not None:
                self.inputs.append(storage)
                return place
        # The port cannot read it where or as it lies, so it takes a copy by way of the host.
        if self._memory.recording is not None and storage in self._memory.recording.written:
            way_out = "give A and C the same banks, and build the layout in"
            if name not in ("a", "b"):
                way_out = "give the C ports of all units one bank, and do not transpose it"
            given = self._request.name_of_a if name == "a" else name
            raise needs_host(
                f"{given} is an earlier result, which its port cannot read in that bank or layout; "
                + way_out
            )
        self.sources[storage] = storage.version
        key = (name, view, transposed, self._memory.banks_of(name, unit))
        copy = storage.copies.get(key)
        if copy is None:
            values = fit(name, storage.contents(view, name), self._memory.elements[name])
            copy = self._upload(name, values, unit)
            if len(storage.copies) >= _KEPT_COPIES * self._memory.design.units:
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
            if items == 1 or place.stride == self._memory.elements[name].padded(len(box[2])):
                return place
        values = array[slices_of(box)]
        if isinstance(values, DeviceArray):
            values = values.on_host(f"{name} must be repeated for each batch item")
        each = np.broadcast_to(values, (items, *values.shape[1:]))
        return self._whole(self._upload(name, each, unit), unit)

    def _upload(self, name: str, values: Any, unit: int) -> Storage:
        transposed = self._request.is_transposed(name)
        storage = unit_storage(self._memory, name, values.shape, transposed, unit, True)
        storage.write(values)
        return storage

    def _whole(self, storage: Storage, unit: int) -> Place:
        self.inputs.append(storage)
        place = storage.locate(storage.whole, unit, storage.name, storage.transposed)
        assert place is not None
        return place


_split = remembered(Units.split)


def _axis_of(array: Any) -> str | None:
    """The axis along which the units already hold shares of an array, if they do."""
    if isinstance(array, DeviceArray) and array.shape == array.storage.whole.shape:
        return array.storage.axis
    return None


def _part_for(share: Share, name: str, shape: tuple[int, ...]) -> tuple[range, ...]:
    """The items, rows and columns of an array that a share of C depends on."""
    _, items, rows, columns = share
    items = range(1) if shape[0] == 1 else items
    if name == "a":
        return items, rows, range(shape[2])
    if name == "residual":
        return items, rows, columns
    if name == "table":
        return tuple(map(range, shape))
    return items, range(shape[1]), rows if SIDE_ARRAYS.get(name) == "rows" else columns


def _writable_places(c: DeviceArray, shares: Sequence[Share]) -> list[Place] | None:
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


def _is_same(first: Any, second: Any) -> bool:
    are_on_device = isinstance(first, DeviceArray) and isinstance(second, DeviceArray)
    return are_on_device and (first.storage, first.view) == (second.storage, second.view)


def _overlap(first: DeviceArray, second: DeviceArray) -> bool:
    if first.storage is not second.storage or not (first.size and second.size):
        return False
    elements = np.empty(first.storage.size, np.uint8)  # never touched, so it takes no memory
    return bool(np.shares_memory(first.view.within(elements), second.view.within(elements)))
