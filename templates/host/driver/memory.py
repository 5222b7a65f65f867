"""Device memory: the room in each bank, the pool of idle buffers, and the bytes moved."""

from __future__ import annotations

import weakref
from collections import defaultdict
from typing import Any

import numpy as np

from .design import BANK_BYTES, BANK_KIND, BANKS, BUS_BYTES, DESIGN
from .runtime import Buffer

#: A pointer's pool keeps its two newest buffers, and older ones within these limits.
_POOL_BUFFERS = 16
_POOL_BYTES = 16 << 20


def banks_of(name: str, unit: int) -> tuple[range, ...]:
    """The banks of the ports through which a unit reads an array."""
    further = range(1, DESIGN.b_ports if name == "b" else 1)
    return (BANKS[unit][name], *[BANKS[unit][f"b{port}"] for port in further])


class Block:
    """A buffer, and where it lies."""

    __slots__ = ("banks", "buffer", "home", "size")

    def __init__(self, buffer: Buffer, size: int, unit: int, pointer: str) -> None:
        self.buffer, self.size = buffer, size
        self.home, self.banks = (unit, pointer), BANKS[unit][pointer]

    def is_within(self, banks: range) -> bool:
        return banks.start <= self.banks.start and self.banks.stop <= banks.stop


class Memory:
    def __init__(self, runtime: Any) -> None:
        self.runtime = runtime
        self.transferred = {"to_device": 0, "from_device": 0}
        self.closed = False
        #: The call that has not ended yet, if there is one.
        self.running: Any = None
        #: The storages that keep copies of themselves, which can go when room is short.
        self.copied: weakref.WeakSet[Any] = weakref.WeakSet()
        self._blocks: set[Block] = set()
        self._pools: dict[tuple[int, str], list[Block]] = defaultdict(list)

    def __del__(self) -> None:
        self.close()

    @property
    def allocated(self) -> int:
        return sum(block.size for block in list(self._blocks))

    def take(self, unit: int, pointer: str, size: int, pooled: bool) -> Block:
        """At least `size` bytes within reach of a unit's pointer, from the pool if `pooled`."""
        size = max(size, BUS_BYTES)
        if pooled:
            pool = self._pools[unit, pointer]
            for block in reversed(pool):
                if size <= block.size <= 2 * size:
                    pool.remove(block)
                    return block
        try:
            return self._allocate(unit, pointer, size)
        except ValueError:
            if self.running is not None and not self.running.timed_out:
                self.running.settle()
            self.trim()
        return self._allocate(unit, pointer, size)

    def give_back(self, block: Block, pooled: bool) -> None:
        if self.closed or not pooled:
            self._free(block)
            return
        pool = self._pools[block.home]
        pool.append(block)
        while len(pool) > 2 and (
            len(pool) > _POOL_BUFFERS or sum([idle.size for idle in pool[:-2]]) > _POOL_BYTES
        ):
            self._free(pool.pop(0))

    def write(self, block: Block, data: np.ndarray) -> None:
        if data.size:
            block.buffer.write(data)
            self.transferred["to_device"] += data.size

    def read(self, block: Block, offset: int, size: int) -> np.ndarray:
        if not size:
            return np.empty(0, np.uint8)
        self.transferred["from_device"] += size
        return block.buffer.read(offset, size)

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
        for block in list(self._blocks) if everything else ():
            self._free(block)

    def _allocate(self, unit: int, pointer: str, size: int) -> Block:
        banks = BANKS[unit][pointer]
        where = f"{BANK_KIND} bank {banks[0]}"
        if len(banks) > 1:
            where = f"{BANK_KIND} banks {banks[0]} to {banks[-1]}"
        refusal = f"{pointer} needs {size:,} bytes, which do not fit {where}"
        if BANK_BYTES is not None:
            room = len(banks) * BANK_BYTES
            used = sum(block.size for block in list(self._blocks) if block.is_within(banks))
            if used + size > room:
                raise ValueError(
                    f"{refusal}: {room - used:,} of {room:,} are free; drop other device arrays, "
                    "split the product, or give the port a range of banks in the spec"
                )
        try:
            block = Block(self.runtime.allocate(unit, pointer, size), size, unit, pointer)
        except (MemoryError, OSError, RuntimeError) as error:
            raise ValueError(f"{refusal}: the runtime says {error!r}") from error
        self._blocks.add(block)
        return block

    def _free(self, block: Block) -> None:
        if block in self._blocks:
            self._blocks.remove(block)
            block.buffer.free()
