"""A program as memory holds it: a table of slots, with a column for each unit.

Row 0 holds the units' reports, and row 1 + i their records number i. interface.py says what a
record holds. Every value is little-endian. This module imports no numpy.
"""

from __future__ import annotations

import struct
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

from gemmgen_runtime import registers
from gemmgen_runtime.interface import ENGINES, FLAG_BITS, RECORD_HEAD, Bit, Register, without_gaps
from gemmgen_runtime.intmath import ceil_div, next_pow2
from gemmgen_runtime.machine import Machine
from gemmgen_runtime.registers import COUNTERS

#: The bits of `status` that only a program sets.
PROGRAM_BITS = {
    bit.name: bit
    for bit in (
        Bit("bad_record", 5, "the record names no engine of this kernel, or no other unit"),
        Bit("peer_failed", 6, "a unit that it waited for has failed"),
    )
}

#: The bits of `status` that end a program.
FAULT_BITS = {bit.name: bit for bit in (*registers.FAULT_BITS, *PROGRAM_BITS.values())}

#: The last `mark` of a unit that has stopped. Both are above every number of records.
FINISHED, FAILED = 0xFFFF_FFFE, 0xFFFF_FFFF

#: A report. The host clears it before each launch.
REPORT = without_gaps(
    Register("mark", 0, 32, "the records finished at the last wait; at the end, how it ended"),
    Register("status", 0, 32, "what went wrong, if anything"),
    Register("record", 0, 32, "the records that ended well, which is the number of a failed one"),
    Register("reserved", 0, 32, "0"),
    *COUNTERS.values(),
)
_REPORT_FORMAT = struct.Struct("<" + "".join("IQ"[field.bits > 32] for field in REPORT.values()))
REPORT_BYTES = _REPORT_FORMAT.size


class Table(NamedTuple):
    """The sizes of one design's tables."""

    record: Mapping[str, Register]
    units: int
    #: The size of a slot. A table starts on a multiple of it, so no slot crosses a page.
    slot_bytes: int
    #: The bus words that the kernel reads of a record, and writes of a report.
    record_words: int
    report_words: int

    def offset(self, unit: int, record: int = -1) -> int:
        """Where a unit's record lies in the table, or by default its report."""
        return ((1 + record) * self.units + unit) * self.slot_bytes

    def size(self, records: int) -> int:
        return self.offset(0, records)

    def encode(self, rows: Sequence[Sequence[Mapping[str, int]]]) -> bytes:
        """A table with clear reports. Each row has a record for every unit."""
        records = (encode(self.record, record, self.slot_bytes) for row in rows for record in row)
        return bytes(self.size(0)) + b"".join(records)

    def is_malformed(self, record: Mapping[str, int], unit: int) -> bool:
        others = (1 << self.units) - 1 & ~(1 << unit)
        return record["engine"] not in ENGINES.values() or bool(record["waits_for"] & ~others)


@lru_cache(maxsize=256)
def table_of(design: Machine) -> Table:
    record = design.interface.record
    sizes = [sum(field.bits for field in record.values()) // 8, REPORT_BYTES]
    words = [ceil_div(size, design.bus_bytes) for size in sizes]
    return Table(record, design.units, next_pow2(max(*sizes, design.bus_bytes)), *words)


def encode(fields: Mapping[str, Register], values: Mapping[str, int], size: int) -> bytes:
    """A record or a report of `size` bytes. A value that is left out is 0."""
    number = sum(
        int(values.get(name, 0)) % (1 << field.bits) << 8 * field.offset
        for name, field in fields.items()
    )
    return number.to_bytes(size, "little")


def decode(fields: Mapping[str, Register], data: bytes) -> dict[str, int]:
    return {
        name: int.from_bytes(data[field.offset : field.offset + field.bits // 8], "little")
        for name, field in fields.items()
    }


def call_of(
    design: Machine, record: Mapping[str, int], launch: Mapping[str, int]
) -> dict[str, int]:
    """The arguments that a record stands for. Each address counts from the launch's own."""
    call = {name: value for name, value in record.items() if name not in RECORD_HEAD}
    for name in call.keys() & design.interface.pointers:
        call[name] = (call[name] + launch.get(name, 0)) % (1 << 64)
    return call


def record_of(
    design: Machine, call: Mapping[str, int], launch: Mapping[str, int], waits_for: int = 0
) -> dict[str, int]:
    """The record of a product, in a program that is launched with these arguments."""
    record = {**call, "engine": ENGINES["product"], "waits_for": waits_for}
    for name in call.keys() & design.interface.pointers:
        record[name] -= launch.get(name, 0)
    return record


def launch_scalars(design: Machine, records: int, unit: int) -> dict[str, int]:
    return {"records": records, "unit": unit} if design.units > 1 else {"records": records}


def idle_flags(design: Machine) -> int:
    """The flags of an empty product. Even that is refused unless its layout is built in."""
    transposed = (f"{name}_transposed" for name, way in zip("ab", design.layouts[0]) if way == "T")
    return sum(FLAG_BITS[name].mask for name in transposed)


class Report(NamedTuple):
    mark: int
    status: int
    record: int
    #: Empty unless the kernel counts cycles.
    counters: dict[str, int]

    @property
    def fault(self) -> bool:
        return self.mark != FINISHED

    def describe(self, kernel: str) -> str:
        """What went wrong."""
        if self.mark != FAILED:
            return f"{kernel} left no report; was it reset, or built without programs?"
        faults = (bit.meaning for bit in FAULT_BITS.values() if self.status & bit.mask)
        return f"{kernel} reports: {'; '.join(faults)}"


def read_report(data: Any) -> Report:
    """From any object that holds a report's bytes."""
    mark, status, record, _, *counts = _REPORT_FORMAT.unpack_from(data)
    return Report(mark, status, record, dict(zip(COUNTERS, counts)) if counts[0] else {})
