"""A simulated device that is built once and then takes calls, each free to depend on the last."""

import mmap
import os
import pickle
import tempfile
from bisect import bisect_right, insort
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

import numpy as np

from gemmgen.base.errors import InputError
from gemmgen.sim.cases.call import Buffer, Bytes, Call
from gemmgen_runtime.intmath import ceil_div

#: Unsigned values by the names of the kernel's arguments; one left out is 0.
Arguments = Mapping[str, int]

#: A file in a cocotb simulator's working folder, which is private to the run.
SETUP_FILE = "session.pickle"

#: Allocations start on a multiple of this, with a page that belongs to nobody after each.
_PAGE = max(4096, mmap.ALLOCATIONGRANULARITY)
#: New memory holds this byte, so that nothing can rely on finding zeros there.
_FILLER = 0xA5


@dataclass(frozen=True)
class Ending:
    """How one unit's call ended. Its C is in the session's memory."""

    #: A hang, a protocol violation or a stray access, in words; None if the call ended well.
    failure: str | None = None
    #: The RTL's status register.
    status: int = 0
    #: The backend's counters, as in `Outcome`.
    counters: dict[str, int] = field(default_factory=dict)


class DeviceMemory:
    """Memory that lasts between calls, and that all units share.

    It lives in the file `path`, where the byte at an address has that offset. A simulator's
    process maps the same file, so nothing is copied to it or back.
    """

    def __init__(self, bus_bytes: int) -> None:
        self._bus_bytes = bus_bytes
        self._file = tempfile.NamedTemporaryFile(prefix="gemmgen-memory-")  # noqa: SIM115
        self.path = Path(self._file.name)
        self._sizes: dict[int, int] = {}
        self._addresses: list[int] = []

    def allocate(self, size: int) -> int:
        """The address of `size` new bytes, grown to whole bus words. It is never 0."""
        size = max(ceil_div(size, self._bus_bytes), 1) * self._bus_bytes
        address = _PAGE
        for taken in self._addresses:
            if address + size + _PAGE <= taken:
                break
            address = taken + (ceil_div(self._sizes[taken], _PAGE) + 1) * _PAGE
        self._file.seek(address)
        self._file.write(np.full(size, _FILLER, np.uint8).data)
        self._file.flush()
        insort(self._addresses, address)
        self._sizes[address] = size
        return address

    def free(self, address: int) -> None:
        if self._sizes.pop(address, None) is None:
            raise InputError(f"no allocation starts at {address:#x}")
        self._addresses.remove(address)

    def write(self, address: int, data: Bytes) -> None:
        """Copies bytes to any place inside one allocation."""
        self._check(address, data.nbytes)
        self._file.seek(address)
        self._file.write(np.ascontiguousarray(data).data)
        self._file.flush()

    def read(self, address: int, size: int) -> Bytes:
        """A copy of the bytes at any place inside one allocation."""
        self._check(address, size)
        return np.fromfile(self.path, np.uint8, size, offset=address)

    def find(self, address: int) -> range | None:
        """The addresses of the allocation that holds `address`, if one does."""
        index = bisect_right(self._addresses, address)
        if index == 0:
            return None
        start = self._addresses[index - 1]
        allocation = range(start, start + self._sizes[start])
        return allocation if address in allocation else None

    def call(self, arguments: Arguments, pointers: Iterable[str]) -> Call:
        """The call whose buffers are the live allocations that the named arguments point into."""
        found = {name: self.find(arguments.get(name, 0)) for name in pointers}
        buffers = {name: map_buffer(self.path, span) for name, span in found.items() if span}
        return Call(dict(arguments), buffers)

    def close(self) -> None:
        self._file.close()

    def _check(self, address: int, size: int) -> None:
        allocation = self.find(address)
        if allocation is None or address + size > allocation.stop:
            raise InputError(f"the {size:,} bytes at {address:#x} are not inside one allocation")


def map_buffer(path: str | os.PathLike[str], allocation: range) -> Buffer:
    """An allocation's live bytes, in any process."""
    data = np.memmap(path, np.uint8, "r+", allocation.start, (len(allocation),))
    return Buffer(allocation.start, np.asarray(data))


class Session(Protocol):
    """What every backend offers. A failed call leaves the session ready for the next."""

    memory: DeviceMemory

    def run(self, calls: Mapping[int, Arguments]) -> dict[int, Ending]:
        """Starts a call on each of the units named, together, and waits for them all."""

    def close(self) -> None:
        """Ends the simulator and gives up the memory. It may be called twice."""


class RegisterBus(Protocol):
    """One unit's control port, as the generated driver's `ControlPort` wants it."""

    def read(self, offset: int) -> int: ...

    def write(self, offset: int, value: int) -> None: ...


@runtime_checkable
class RegisterSession(Session, Protocol):
    """A session whose units can also be driven through their registers.

    Simulated time passes only inside its methods and those of its buses. A write of `ap_start`
    opens to that unit the elements that its argument registers name, and nothing else.
    """

    def bus(self, unit: int = 0) -> RegisterBus: ...

    def wait(self, cycles: int | None = None) -> dict[int, str]:
        """Lets time pass until every started unit is done, or for `cycles` at most.

        It leaves the done bits set. It returns, by unit, the failures since the last `wait`; such
        a unit has been reset, and will not report done.
        """


def load() -> Any:
    """Inside a cocotb simulator: what it was started for, with its `spec` and `payload`."""
    return pickle.loads(Path(SETUP_FILE).read_bytes())
