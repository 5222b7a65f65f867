"""One unit's launch of a program, as the simulators follow it record by record."""

from bisect import bisect_right
from collections.abc import Iterator
from typing import Self

from gemmgen.design.spec import Spec
from gemmgen.sim.cases import footprint
from gemmgen.sim.cases.call import Buffer, CallImage
from gemmgen_runtime import records

#: A unit that waits keeps reading memory, so the other units' stalls count as its own work.
_CYCLES_OF_A_WAIT = 50_000


class ProgramImage:
    """`launch` holds the registers, and among its buffers every allocation of the device."""

    def __init__(self, spec: Spec, launch: CallImage) -> None:
        self._spec, self._launch, self._table = spec, launch, records.table_of(spec)
        self._buffers = sorted(launch.buffers.values(), key=lambda buffer: buffer.address)
        self._address, self._unit = (launch.arguments.get(name, 0) for name in ("program", "unit"))
        self._memory = self.find(self._address)
        room = self._memory.address + self._memory.data.size - self._address if self._memory else 0
        #: Of the records that the launch names, those that lie in the table's allocation.
        self._count = min(launch.arguments["records"], room // self._table.size(0) - 1)

    @classmethod
    def of(cls, spec: Spec, launch: CallImage) -> Self | None:
        """None for a single call."""
        return cls(spec, launch) if spec.programs and launch.arguments.get("records") else None

    def find(self, address: int) -> Buffer | None:
        index = bisect_right(self._buffers, address, key=lambda buffer: buffer.address)
        below = self._buffers[index - 1] if index else None
        return below if below and address < below.address + below.data.size else None

    def table_parts(self) -> Iterator[tuple[str, footprint.Operand, Buffer]]:
        """What the unit may read of the table, and what it may write."""
        if self._memory is None:
            return
        table, pointer = self._table, self._spec.interface.pointers["program"]
        at = (pointer.port.index, pointer.format)
        whole = footprint.Operand(*at, self._address, 1, table.size(max(self._count, 0)) // 4)
        start = self._address + table.offset(self._unit)
        report = footprint.Operand(*at, start, 1, table.slot_bytes // 4, writable=True)
        own = self._memory.data[start - self._memory.address :][: table.slot_bytes]
        yield "its report", report, Buffer(start, own)
        yield "the program", whole, self._memory

    def record(self, number: int, unit: int | None = None) -> dict[str, int]:
        """All zeros for one that is outside the table."""
        table, data = self._table, b""
        if self._memory and number < self._count:
            start = self._address + table.offset(self._unit if unit is None else unit, number)
            data = self._memory.data[start - self._memory.address :][: table.slot_bytes].tobytes()
        return records.decode(table.record, data)

    def call(self, number: int, unit: int | None = None) -> CallImage:
        arguments = records.call_of(self._spec, self.record(number, unit), self._launch.arguments)
        pointers = arguments.keys() & self._spec.interface.pointers
        found = {name: self.find(arguments[name]) for name in pointers}
        return CallImage(arguments, {name: buffer for name, buffer in found.items() if buffer})

    def most_busy_cycles(self) -> int:
        """Far more cycles than all the units can spend on the whole program."""
        return _CYCLES_OF_A_WAIT + sum(
            footprint.most_busy_cycles(self._spec, self.call(number, unit))
            + _CYCLES_OF_A_WAIT * bool(self.record(number, unit)["waits_for"])
            for number in range(self._count)
            for unit in range(self._spec.units)
        )
