"""A program's calls as tables of records, which a kernel with `programs` runs by itself."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from gemmgen_runtime import records
from gemmgen_runtime.design import Design
from gemmgen_runtime.driver.accesses import History, accesses_of
from gemmgen_runtime.driver.launch import Launch, Tally, rounds_of
from gemmgen_runtime.driver.memory import DeviceMemory
from gemmgen_runtime.driver.options import Sizes
from gemmgen_runtime.driver.spread_storage import unit_storage
from gemmgen_runtime.driver.storage import Storage
from gemmgen_runtime.platforms.base import Job, Span

_PEER_FAILED = records.PROGRAM_BITS["peer_failed"].mask
#: How many times slower a cut may be, if it saves taking results through the host.
_WORTH_ONE_LAUNCH = 1.25


class Row(NamedTuple):
    """A job for each unit that has work in it. A call on images may take several rows."""

    #: The number of its call in the program.
    call: int
    jobs: Sequence[Job]
    #: Whether the units that share a memory must wait for each other before it.
    waits: bool


def private_axis(design: Design, sizes: Sizes, is_chained: bool) -> str | None:
    """How to cut a call so that each unit of a card can go on with its own part of the result.

    None where units share their memory, where no result can be a later A, or where the cut is slow
    and A does not already lie that way. Each unit needs its own copy of the weights for it.
    """
    homes = {banks["c"] for banks in design.banks}
    is_own = all(banks["a"] == banks["c"] for banks in design.banks)
    if not (design.programs and len(homes) > 1 and is_own and design.a == design.out):
        return None
    sharing, (_, _, batch, n, k, m) = design.sharing, sizes

    def cycles(axis: str | None) -> float:
        _, items, rows, columns = sharing.split(batch, n, k, m, axis)[0]
        return float(len(items) * sharing.cycles(len(rows), k, len(columns)))

    axis = "items" if batch >= design.units else "rows"
    return axis if is_chained or cycles(axis) <= _WORTH_ONE_LAUNCH * cycles(None) else None


def launches_of(design: Design, calls: Iterable[Sequence[Job]]) -> list[list[Row]]:
    """The calls, cut into as few launches as there can be.

    Units can wait for each other only through a table that both reach. Where one needs another's
    result and there is no such table, the launch ends.
    """
    homes = [banks["program"] for banks in design.banks]
    launches: list[list[Row]] = [[]]
    since_launch, since_wait = History(), History()
    rounds = ((call, jobs) for call, all_jobs in enumerate(calls) for jobs in rounds_of(all_jobs))
    for call, jobs in rounds:
        accesses = [one for job in jobs if design.units > 1 for one in accesses_of(design, job)]
        if len(set(homes)) > 1 and any(
            homes[one] != homes[other] for one, other in since_launch.conflicts(accesses)
        ):
            launches.append([])
            since_launch, since_wait = History(), History()
        waits = any(since_wait.conflicts(accesses))
        if waits:
            since_wait = History()
        since_launch.add(accesses)
        since_wait.add(accesses)
        launches[-1].append(Row(call, jobs, waits))
    return [rows for rows in launches if any(row.jobs for row in rows)]


class Tables:
    """The records of one launch on the device: a table for each memory that its units use.

    `storages` are what the calls use.
    """

    def __init__(
        self, memory: DeviceMemory, rows: Sequence[Row], storages: Iterable[Storage]
    ) -> None:
        self._memory, self._table = memory, records.table_of(memory.design)
        #: For each record, the number of its call in the program.
        self.calls = [row.call for row in rows]
        self._clear = np.zeros(self._table.size(0), np.uint8)
        self._spans: list[Span] = []
        self.storages = list(storages)
        self.jobs: list[Job] = []
        sharing: dict[range, list[int]] = defaultdict(list)
        for unit in sorted({job.unit for row in rows for job in row.jobs}):
            sharing[memory.design.banks[unit]["program"]].append(unit)
        for units in sharing.values():
            self._upload(rows, units)

    def clear_reports(self) -> None:
        for span in self._spans:
            span.buffer.write(self._clear)

    def report(self, job: Job) -> records.Report:
        buffer = job.pointers["program"].buffer
        return records.read_report(buffer.read(self._table.offset(job.unit), records.REPORT_BYTES))

    def _upload(self, rows: Sequence[Row], units: list[int]) -> None:
        memory, design = self._memory, self._memory.design
        origins = {unit: memory.runtime.origins(design, unit) for unit in units}

        def record(row: Row, unit: int) -> dict[str, int]:
            if unit not in units:
                return {}
            # A unit with no work in a call gets an empty product, to keep the rows in step.
            idle = {"flags": records.idle_flags(design)}
            call = next((job.arguments for job in row.jobs if job.unit == unit), idle)
            others = sum(1 << other for other in units if other != unit)
            return records.record_of(design, call, origins[unit], others * row.waits)

        data = self._table.encode([[record(row, u) for u in range(design.units)] for row in rows])
        words = np.frombuffer(data, "<u4").reshape(1, 1, -1)
        storage = unit_storage(memory, "program", words.shape, False, units[0], False)
        storage.write(words)
        place = storage.locate(storage.whole, units[0], "program", False)
        assert place is not None
        self.storages.append(storage)
        self._spans.append(place.spans["program"])
        for unit in units:
            scalars = {**origins[unit], **records.launch_scalars(design, len(rows), unit)}
            self.jobs.append(Job(unit, scalars, place.spans))


class QueueLaunch(Launch):
    """One run of some tables. How it went is in their reports."""

    def __init__(self, memory: DeviceMemory, tally: Tally, tables: Tables, timeout: float) -> None:
        super().__init__(memory, tally, tables.jobs, tables.storages, timeout)
        self._tables = tables

    def _begin(self) -> None:
        self._tables.clear_reports()

    def _finish(self, failure: str | None) -> None:
        if failure is not None:
            return
        reports = {job.unit: self._tables.report(job) for job in self._jobs}
        failed = {unit: report for unit, report in reports.items() if report.fault}
        causes = {unit: report for unit, report in failed.items() if report.status != _PEER_FAILED}
        for unit, report in (causes or failed).items():
            calls = self._tables.calls
            number = calls[min(report.record, len(calls) - 1)]
            call = f"call {number} of the program: " if report.mark == records.FAILED else ""
            self._errors[unit] = RuntimeError(call + report.describe(self._memory.design.name))
        # Only the RTL counts cycles. A simulator of another kernel gives its own.
        if counted := [report.counters for report in reports.values() if report.counters]:
            self.counters = counted
