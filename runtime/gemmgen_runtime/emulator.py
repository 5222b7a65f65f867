"""The numpy reference in the place of the kernel: it takes the same arguments and memory."""

from __future__ import annotations

from collections.abc import Generator, Mapping
from typing import Any

import numpy as np

from gemmgen_runtime import records, reference
from gemmgen_runtime.driver.packed_storage import unpack_operand
from gemmgen_runtime.interface import FLAG_BITS, Step
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.reference.arithmetic import Array, from_bits
from gemmgen_runtime.reference.epilogue import Epilogue, finish
from gemmgen_runtime.reference.subnormals import may_reach_cores
from gemmgen_runtime.reference.windows import unfolded, window_sums
from gemmgen_runtime.registers import BAD_IMAGE, STATUS_BITS
from gemmgen_runtime.windows import Windows, operations_in, windows_of

#: An address is an allocation's number, above an offset of this many bits.
_OFFSET_BITS = 40
#: New memory holds this byte, so that nothing can rely on finding zeros there.
_FILLER = 0xA5


class ArrayMemory:
    """Device memory as numpy arrays, for a kernel that runs in this process."""

    def __init__(self) -> None:
        self._allocations: dict[int, Array] = {}
        self._count = 0

    def allocate(self, size: int) -> int:
        self._count += 1
        self._allocations[self._count] = np.full(size, _FILLER, np.uint8)
        return self._count << _OFFSET_BITS

    def free(self, address: int) -> None:
        del self._allocations[address >> _OFFSET_BITS]

    def write(self, address: int, data: Array) -> None:
        self.read(address, data.size)[...] = data

    def read(self, address: int, size: int) -> Array:
        """The live bytes."""
        number, offset = divmod(address, 1 << _OFFSET_BITS)
        data = self._allocations.get(number, np.empty(0, np.uint8))[offset : offset + size]
        if data.size != size:
            raise StrayAccess(f"the {size:,} bytes at {address:#x} are not inside one allocation")
        return data


class StrayAccess(Exception):
    """A call's arguments name bytes that were never allocated."""


def flags_of(spec: Machine, arguments: Mapping[str, int]) -> set[str]:
    """The flags that a call sets, of those that the design looks at."""
    flags = arguments.get("flags", 0)
    return {name for name in spec.interface.flag_bits if flags & FLAG_BITS[name].mask}


def layout_of(flags: set[str]) -> str:
    return "".join("T" if f"{name}_transposed" in flags else "N" for name in "ab")


def image_of(spec: Machine, arguments: Mapping[str, int]) -> Windows | None:
    """The windows of a call that walks an image."""
    operations = operations_in(flags_of(spec, arguments))
    return windows_of(operations[0], arguments) if operations else None


def is_bad_image(spec: Machine, arguments: Mapping[str, int]) -> bool:
    flags, windows = flags_of(spec, arguments), image_of(spec, arguments)
    if windows is None:
        return False
    return len(operations_in(flags)) > 1 or "a_transposed" in flags or not windows.is_one_call(spec)


class EmulatedCall:
    """One call of one unit. With `flush`, it loses subnormals where the HLS C++ does."""

    def __init__(
        self, spec: Machine, memory: ArrayMemory, arguments: Mapping[str, int], flush: bool = False
    ) -> None:
        self._spec, self._memory, self._flush = spec, memory, flush
        self._arguments = {**dict.fromkeys(spec.interface.arguments, 0), **arguments}
        self._flags, self._windows = flags_of(spec, arguments), image_of(spec, arguments)
        self._batch, self._n, self._k, self._m = (
            self._arguments[name] for name in ("batch", "n", "k", "m")
        )

    def run(self) -> int:
        """Writes C, and returns the status register. Raises `StrayAccess` for a wrong address."""
        if layout_of(self._flags) not in self._spec.layouts:
            return STATUS_BITS["bad_layout"].mask
        if not self._is_aligned():
            return STATUS_BITS["misaligned"].mask
        if is_bad_image(self._spec, self._arguments):
            return BAD_IMAGE.mask
        shape = (self._batch, self._n, self._m)
        if 0 not in shape:
            sums, c = np.broadcast_to(self._sums(), shape), self._like_c("c")
            c[...] = finish(self._spec, sums, self._epilogue(c), self._flush)
        return 0

    def _sums(self) -> Array:
        spec, windows = self._spec, self._windows
        if windows and not windows.on_array:
            shape = (1, windows.taps, self._m)
            weights = (
                self._rows("b", shape, self._arguments["ldb"], 0)[0]
                if windows.has_weights
                else None
            )
            return window_sums(spec, windows, self._image(windows), self._n, weights)
        if windows:
            a = unfolded(spec, windows, self._image(windows), self._n, self._k)
        else:
            a = self._operand("a", self._n)
        b = self._operand("b", self._m)
        return reference.product(spec, a, b, flush=self._flush and may_reach_cores(spec, a, b))

    def _is_aligned(self) -> bool:
        spec, arguments = self._spec, self._arguments
        followed = [
            p for p in spec.interface.call_pointers.values() if p.step in (None, *self._flags)
        ]
        spacings = [
            (name, pointer.format)
            for pointer in followed
            if pointer.array.shape == "matrix"
            for name in pointer.array.spacing[: 1 + (self._batch > 1)]
        ]
        if self._windows:
            spacings.append(("image_pitch", spec.a.stored))
        return not any(arguments[p.name] % spec.bus_bytes for p in followed) and not any(
            arguments[name] % spec.per_word(fmt) for name, fmt in spacings
        )

    def _rows(self, name: str, shape: tuple[int, int, int], pitch: int, stride: int) -> Array:
        return self._array(name, shape, (stride, pitch, 1))

    def _array(self, name: str, shape: tuple[int, ...], steps: tuple[int, ...]) -> Array:
        """An array in place, or a copy of it if its elements have four bits."""
        fmt = self._spec.interface.pointers[name].format
        if 0 in shape:
            return np.zeros(shape, fmt.dtype)
        span = 1 + sum((size - 1) * step for size, step in zip(shape, steps))
        elements = fmt.unpack(self._memory.read(self._arguments[name], -(-span * fmt.bits // 8)))
        strides = [step * elements.itemsize for step in steps]
        return np.ndarray(shape, elements.dtype, elements.view(np.uint8), 0, strides)

    def _like_c(self, name: str) -> Array:
        pitch, stride = self._spec.interface.pointers[name].array.spacing
        shape = (self._batch, self._n, self._m)
        return self._rows(name, shape, self._arguments[pitch], self._arguments[stride])

    def _image(self, windows: Windows) -> Array:
        stride, pitch, lda = (self._arguments[name] for name in ("stride_a", "image_pitch", "lda"))
        shape = (self._batch if stride else 1, windows.y.size, windows.x.size, windows.channels)
        return self._array("a", shape, (stride, pitch, lda, 1))

    def _operand(self, name: str, lines: int) -> Any:
        pitch, stride = self._arguments[f"ld{name}"], self._arguments[f"stride_{name}"]
        items = self._batch if stride else 1
        if name in self._spec.streams:
            return self._packed(name, items, lines, pitch, stride)
        transposed = f"{name}_transposed" in self._flags
        stored = (lines, self._k) if transposed == (name == "b") else (self._k, lines)
        values = self._rows(name, (items, *stored), pitch, stride)
        return values.swapaxes(1, 2) if transposed else values

    def _packed(self, name: str, items: int, lines: int, pitch: int, stride: int) -> Any:
        spec, stream = self._spec, self._spec.streams[name]
        fmt = spec.interface.pointers[name].format
        ports = [port.pointer for port in spec.interface.ports if port.role == name]
        size = stream.words(lines, self._k) * spec.bus_bytes
        tile = stream.tile_words(stream.tile, self._k) * spec.bus_bytes

        def share(port: str, item: int) -> Array:
            start, step = (
                self._arguments[port] + item * stride * fmt.bits // 8,
                pitch * fmt.bits // 8,
            )
            if step == tile or not size:
                return self._memory.read(start, size)
            sizes = (min(tile, size - done) for done in range(0, size, tile))
            return np.concatenate(
                [self._memory.read(start + i * step, n) for i, n in enumerate(sizes)]
            )

        each = [np.stack([share(port, item) for port in ports]) for item in range(items)]
        return unpack_operand(stream, fmt, each, lines, self._k, name == "b")

    def _epilogue(self, old_c: Array) -> Epilogue:
        options: dict[str, Any] = {}
        for step in self._spec.interface.steps:
            if step.name in self._flags:
                options.update(self._options(step, old_c))
        return Epilogue(**options)

    def _options(self, step: Step, old_c: Array) -> dict[str, Any]:
        options: dict[str, Any] = {"c": old_c} if step.reads_old_c else {}
        for scalar in step.scalars:
            fmt = self._spec.interface.arguments[scalar.name].format
            words = self._arguments[scalar.name], self._arguments.get(f"{scalar.name}_hi", 0)
            value = from_bits((words[0] | words[1] << 32) % (1 << fmt.bits), fmt)
            options[scalar.name] = value if scalar.has_high_word else value.item()
            if step.name == "residual":  # the kernel looks only at the low bits
                least, most = scalar.limits or (self._spec.out.min, self._spec.out.max)
                options[scalar.name] = least + (value.item() - least) % (most - least + 1)
        options.update({array.name: self._values(array.name, array.shape) for array in step.arrays})
        return options or {step.name: True}

    def _values(self, name: str, kind: str) -> Array:
        if kind == "matrix":
            return self._like_c(name)
        if kind == "lookup":
            return self._array(name, (256,), (1,))
        length = self._n if kind == "rows" else self._m
        per_word = self._spec.per_word(self._spec.interface.pointers[name].format)
        per_item = "columns_per_item" in self._flags
        shape = (self._batch if per_item else 1, length)
        values = self._array(name, shape, (length + -length % per_word, 1))
        return values if per_item else values[0]


class Deadlock(Exception):
    """Every unit that still runs waits for one that will never come."""


def run_launches(
    spec: Machine,
    memory: ArrayMemory,
    launches: Mapping[int, Mapping[str, int]],
    flush: bool = False,
) -> dict[int, int]:
    """Runs a call or a program on each of these units, and returns their status registers.

    A unit runs until it must wait, so a program that lacks a wait gives a wrong result.
    """
    running = {unit: _launch(spec, memory, launch, flush) for unit, launch in launches.items()}
    statuses: dict[int, int] = {}
    waits: dict[int, int] = {}
    while running:
        before, waits = waits, {}
        for unit, steps in list(running.items()):
            try:
                waits[unit] = next(steps)
            except StopIteration as end:
                statuses[unit] = end.value
                del running[unit]
        if waits and waits == before:
            raise Deadlock(stuck_units(waits))
    return statuses


def stuck_units(waits: Mapping[int, int]) -> str:
    """Describes a deadlock, given the record before which each unit waits."""
    each = (f"unit {unit} waits for ever before record {record}" for unit, record in waits.items())
    return f"hang: {', and '.join(each)}"


def _launch(
    spec: Machine, memory: ArrayMemory, launch: Mapping[str, int], flush: bool
) -> Generator[int, None, int]:
    """Yields a record's number whenever it must wait, and returns the status."""
    if not launch.get("records"):
        return EmulatedCall(spec, memory, launch, flush).run()
    table, address, unit = records.table_of(spec), launch["program"], launch.get("unit", 0)
    if address % table.slot_bytes or unit >= spec.units:
        return STATUS_BITS["misaligned"].mask

    def slot(column: int, record: int = -1) -> Array:
        return memory.read(address + table.offset(column, record), table.slot_bytes)

    number = status = 0
    while number < launch["records"] and not status:
        record = records.decode(table.record, slot(unit, number).tobytes())
        if table.is_malformed(record, unit):
            status = records.PROGRAM_BITS["bad_record"].mask
        elif record["waits_for"]:
            slot(unit).view("<u4")[0] = number
            peers = [peer for peer in range(spec.units) if record["waits_for"] >> peer & 1]
            marks = [slot(peer).view("<u4") for peer in peers]
            while not any(mark[0] == records.FAILED for mark in marks):
                if all(mark[0] >= number for mark in marks):
                    break
                yield number
            else:
                status = records.PROGRAM_BITS["peer_failed"].mask
        if not status:
            status = EmulatedCall(spec, memory, records.call_of(spec, record, launch), flush).run()
        number += not status
    mark = records.FAILED if status else records.FINISHED
    report = {"mark": mark, "status": status, "record": number}
    slot(unit)[:] = np.frombuffer(
        records.encode(records.REPORT, report, table.slot_bytes), np.uint8
    )
    return status
