"""Device memory: the room in each bank, the pool of idle buffers, and the bytes moved."""

from __future__ import annotations

import weakref
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmgen_runtime.design import Design
from gemmgen_runtime.driver.values import elements_of
from gemmgen_runtime.platforms.base import Buffer, Runtime

#: A pointer's pool keeps its two newest buffers, and older ones within these limits.
_POOL_BUFFERS = 16
_POOL_BYTES = 16 << 20


class DeviceFull(ValueError):
    """A bank has no room for an array."""


def needs_host(reason: str) -> ValueError:
    return ValueError(f"this cannot be recorded, since it needs the host: {reason}")


@dataclass(eq=False)
class Allocation:
    """A buffer, and where it lies."""

    buffer: Buffer
    size: int
    #: The unit and the pointer argument that it was made for.
    home: tuple[int, str]
    banks: range

    def is_within(self, banks: range) -> bool:
        return banks.start <= self.banks.start and self.banks.stop <= banks.stop


class DeviceMemory:
    def __init__(self, design: Design, runtime: Runtime) -> None:
        self.design, self.runtime = design, runtime
        self.elements = elements_of(design)
        self.transferred = {"to_device": 0, "from_device": 0}
        self.closed = False
        #: The call that has not ended yet, if there is one.
        self.running: Any = None
        #: The program that is being recorded, if there is one.
        self.recording: Any = None
        #: The storages that keep copies of themselves, which can go when room is short.
        self.copied: weakref.WeakSet[Any] = weakref.WeakSet()
        self._allocations: set[Allocation] = set()
        self._pools: dict[tuple[int, str], list[Allocation]] = defaultdict(list)

    def __del__(self) -> None:
        self.close()

    @property
    def allocated(self) -> int:
        return sum(held.size for held in list(self._allocations))

    def require_open(self) -> None:
        if self.closed:
            raise ValueError("the accelerator has been closed")

    def finish_running(self, timeout: float) -> None:
        """Waits for the last launch. If that has timed out, it waits only where calls queue."""
        running = self.running
        if running is None:
            return
        if not running.timed_out:
            running.settle()
        elif self.runtime.queues_calls:
            running.settle(timeout)
        else:
            try:
                running.require_stopped()
            except TimeoutError:
                busy = f"{self.design.name} is still busy; wait, or load the overlay again"
                raise RuntimeError(busy) from None
            running.settle(timeout)

    def banks_of(self, name: str, unit: int) -> tuple[range, ...]:
        """The banks of the ports through which a unit reads an array."""
        banks, further = (
            self.design.banks[unit],
            range(1, self.design.b_ports if name == "b" else 1),
        )
        return (banks[name], *[banks[f"b{port}"] for port in further])

    def reaches(self, unit: int, pointer: str, held: Allocation) -> bool:
        return held.home == (unit, pointer) or held.is_within(self.design.banks[unit][pointer])

    def take(self, unit: int, pointer: str, size: int, pooled: bool) -> Allocation:
        """At least `size` bytes within reach of a unit's pointer, from the pool if `pooled`."""
        size = max(size, self.design.bus_bytes)
        if pooled:
            pool = self._pools[unit, pointer]
            for held in reversed(pool):
                if size <= held.size <= 2 * size:
                    pool.remove(held)
                    return held
        try:
            return self._allocate(unit, pointer, size)
        except ValueError:
            if self.running is not None and not self.running.timed_out:
                self.running.settle()
            self.trim()
        return self._allocate(unit, pointer, size)

    def give_back(self, held: Allocation, pooled: bool) -> None:
        if self.closed or not pooled:
            self._free(held)
            return
        pool = self._pools[held.home]
        pool.append(held)
        while len(pool) > 2 and (
            len(pool) > _POOL_BUFFERS or sum([idle.size for idle in pool[:-2]]) > _POOL_BYTES
        ):
            self._free(pool.pop(0))

    def write(self, held: Allocation, data: np.ndarray, offset: int = 0) -> None:
        if data.size:
            held.buffer.write(data, offset) if offset else held.buffer.write(data)
            self.transferred["to_device"] += data.size

    def read(self, held: Allocation, offset: int, size: int) -> np.ndarray:
        if not size:
            return np.empty(0, np.uint8)
        self.transferred["from_device"] += size
        return held.buffer.read(offset, size)

    def trim(self) -> None:
        """Frees every buffer that holds nothing but a copy, or nothing at all."""
        for storage in list(self.copied):
            storage.copies.clear()
        for pool in list(self._pools.values()):
            while pool:
                self._free(pool.pop())

    def close(self, everything: bool = True) -> None:
        """Without `everything`, a buffer that is in use lasts until its storage is dropped."""
        self.closed = True
        self.trim()
        for held in list(self._allocations) if everything else ():
            self._free(held)

    def _allocate(self, unit: int, pointer: str, size: int) -> Allocation:
        banks = self.design.banks[unit][pointer]
        where = f"{self.design.bank_kind} bank {banks[0]}"
        if len(banks) > 1:
            where = f"{self.design.bank_kind} banks {banks[0]} to {banks[-1]}"
        refusal = f"{pointer} needs {size:,} bytes, which do not fit {where}"
        more = "give the port a range of banks in the spec"
        if self.design.bank_kind == "PS":
            more = (
                "boot Linux with a larger cma= and give that as the device's contiguous_megabytes"
            )
        ways_out = f"drop other device arrays, split the product, or {more}"
        if self.design.bank_bytes is not None:
            room = len(banks) * self.design.bank_bytes
            used = sum(held.size for held in list(self._allocations) if held.is_within(banks))
            if used + size > room:
                raise DeviceFull(f"{refusal}: {room - used:,} of {room:,} are free; {ways_out}")
        try:
            held = Allocation(
                self.runtime.allocate(unit, pointer, size), size, (unit, pointer), banks
            )
        except (MemoryError, OSError, RuntimeError) as error:
            raise DeviceFull(f"{refusal}: the runtime says {error!r}; {ways_out}") from error
        self._allocations.add(held)
        return held

    def _free(self, held: Allocation) -> None:
        if held in self._allocations:
            self._allocations.remove(held)
            held.buffer.free()
