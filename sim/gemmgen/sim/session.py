"""A simulated device that is built once and then takes calls, each free to depend on the last."""

import mmap
import pickle
import tempfile
from bisect import bisect_right, insort
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from gemmgen.base.errors import InputError
from gemmgen.base.progress import Progress
from gemmgen.design.spec import Spec
from gemmgen.sim.cases.call import Buffer, Bytes, CallImage
from gemmgen.sim.cases.call import Ending as Ending
from gemmgen.sim.cases.footprint import compute_cycles
from gemmgen_runtime.intmath import round_up

#: Unsigned values by the names of the kernel's arguments; one left out is 0.
Arguments = Mapping[str, int]

#: A file in a cocotb simulator's working folder, which is private to the run.
SETUP_FILE = "session.pickle"

#: Allocations start on a multiple of this, with a page that belongs to nobody after each.
_PAGE = max(4096, mmap.ALLOCATIONGRANULARITY)
#: New memory holds this byte, so that nothing can rely on finding zeros there.
_FILLER = 0xA5


class Allocation(NamedTuple):
    address: int
    size: int
    #: Where its bytes are in the memory's file.
    offset: int


class DeviceMemory:
    """Memory that lasts between calls, and that all units share.

    It lives in the file `path`. A simulator's process maps the same file, so nothing is copied to
    it or back.
    """

    def __init__(self, bus_bytes: int) -> None:
        self._bus_bytes = bus_bytes
        self._file = tempfile.NamedTemporaryFile(prefix="gemmgen-memory-")  # noqa: SIM115
        self.path = Path(self._file.name)
        #: In the order of their addresses.
        self._allocations: list[Allocation] = []

    def allocate(self, size: int) -> int:
        """The address of `size` new bytes, grown to whole bus words. It is never 0."""
        size = round_up(max(size, 1), self._bus_bytes)
        address = _first_gap(size, ((taken.address, taken.size) for taken in self._allocations))
        self._add(address, np.full(size, _FILLER, np.uint8))
        return address

    def place(self, image: CallImage) -> CallImage:
        """Allocates and fills an image's buffers, and returns the image as it then lies.

        The buffers keep their addresses if those are above every allocation. If not, they all move
        up by whole pages.
        """
        lowest = min(buffer.address for buffer in image.buffers.values())
        end = max((taken.address + taken.size + _PAGE for taken in self._allocations), default=0)
        shift = round_up(max(end - lowest, 0), _PAGE)
        buffers = {name: Buffer(b.address + shift, b.data) for name, b in image.buffers.items()}
        for buffer in buffers.values():
            self._add(buffer.address, buffer.data)
        pointers = {name: image.arguments[name] + shift for name in buffers}
        return CallImage(image.arguments | pointers, buffers)

    def free(self, address: int) -> None:
        allocation = self.find(address)
        if allocation is None or allocation.address != address:
            raise InputError(f"no allocation starts at {address:#x}")
        self._allocations.remove(allocation)

    def write(self, address: int, data: Bytes) -> None:
        """Copies bytes to any place inside one allocation."""
        self._file.seek(self._offset(address, data.nbytes))
        self._file.write(np.ascontiguousarray(data).data)
        self._file.flush()

    def read(self, address: int, size: int) -> Bytes:
        """A copy of the bytes at any place inside one allocation."""
        return np.fromfile(self.path, np.uint8, size, offset=self._offset(address, size))

    def find(self, address: int) -> Allocation | None:
        """The allocation that holds `address`, if one does."""
        index = bisect_right(self._allocations, address, key=lambda taken: taken.address)
        below = self._allocations[index - 1] if index else None
        return below if below and address < below.address + below.size else None

    def reached_by(self, arguments: Arguments, pointers: Iterable[str]) -> dict[str, Allocation]:
        """The allocation that each of the named arguments points into, if it points into one.

        A program's records may point anywhere, so it gets all the others too, by their addresses.
        """
        found = {name: self.find(arguments.get(name, 0)) for name in pointers}
        if arguments.get("records"):
            found |= {hex(allocation.address): allocation for allocation in self._allocations}
        return {name: allocation for name, allocation in found.items() if allocation}

    def close(self) -> None:
        self._file.close()

    def _add(self, address: int, data: Bytes) -> None:
        offset = _first_gap(data.size, sorted((a.offset, a.size) for a in self._allocations))
        insort(self._allocations, Allocation(address, data.size, offset))
        self.write(address, data)

    def _offset(self, address: int, size: int) -> int:
        allocation = self.find(address)
        if allocation is None or address + size > allocation.address + allocation.size:
            raise InputError(f"the {size:,} bytes at {address:#x} are not inside one allocation")
        return allocation.offset + address - allocation.address


def _first_gap(size: int, taken: Iterable[tuple[int, int]]) -> int:
    """The first page with room for `size` bytes. `taken` holds starts and sizes, in order."""
    place = _PAGE
    for start, length in taken:
        if place + size + _PAGE <= start:
            break
        place = round_up(start + length, _PAGE) + _PAGE
    return place


def live_image(
    memory: Path, arguments: Arguments, allocations: Mapping[str, Allocation]
) -> CallImage:
    """A call whose buffers are the bytes of the memory's file themselves, in any process."""
    whole = np.asarray(np.memmap(memory, np.uint8, "r+") if allocations else [])
    buffers = {
        name: Buffer(address, whole[offset : offset + size])
        for name, (address, size, offset) in allocations.items()
    }
    return CallImage(dict(arguments), buffers)


class Session(Protocol):
    """What every simulator offers. It is ready for the next call after a failed one or Ctrl-C."""

    spec: Spec
    memory: DeviceMemory

    def run(
        self,
        calls: Mapping[int, Arguments],
        *,
        trace: bool = False,
        progress: Progress | None = None,
    ) -> dict[int, Ending]:
        """Starts a call on each of the units named, together, and waits for them all.

        `trace` records the streams. `progress` hears the cycles in which the arrays have computed.
        """

    def close(self) -> None:
        """Ends the simulator and gives up the memory. It may be called twice."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: Any) -> None:
        self.close()


def reporter(
    spec: Spec, calls: Mapping[int, Arguments], stage: str, progress: Progress | None
) -> Callable[[int | None], None]:
    """A function that tells `progress` how many cycles the calls have computed; None means all."""
    images = (CallImage(dict(arguments), {}) for arguments in calls.values())
    total = sum(compute_cycles(spec, image) for image in images) if progress else 0

    def report(done: int | None) -> None:
        if progress and total:
            progress(stage, total if done is None else min(done, total), total)

    return report


def run_images(
    session: Session,
    rounds: Sequence[Mapping[int, CallImage]],
    *,
    trace: bool = False,
    progress: Progress | None = None,
) -> list[dict[int, Ending]]:
    """Runs rounds of test calls, each on the unit that is its key, and gives each ending its `c`.

    A round's images are in the session's memory only while it runs, and are left as they were.
    """
    sizes = [sum(compute_cycles(session.spec, c) for c in images.values()) for images in rounds]
    total, before, results = sum(sizes), 0, []

    def report(stage: str, done: int, _: int) -> None:
        if progress:
            progress(stage, before + done, total)

    for images, size in zip(rounds, sizes, strict=True):
        placed = {unit: session.memory.place(image) for unit, image in images.items()}
        calls = {unit: image.arguments for unit, image in placed.items()}
        endings = session.run(calls, trace=trace, progress=progress and report)
        for unit, image in placed.items():
            c = image.buffers["c"]
            endings[unit] = replace(endings[unit], c=session.memory.read(c.address, c.data.size))
            for buffer in image.buffers.values():
                session.memory.free(buffer.address)
        results.append(endings)
        before += size
    return results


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
