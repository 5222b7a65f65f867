"""Programs on the C++. Each unit has a process, and they take turns wherever one waits for another.

Before each call, the harness asks which elements that call may touch.
"""

from collections.abc import Generator, Mapping
from dataclasses import replace

from gemmgen.base.child import Child
from gemmgen.design.spec import Spec
from gemmgen.sim.cases.call import CallImage, Ending
from gemmgen.sim.cases.program import ProgramImage
from gemmgen.sim.hls import wire
from gemmgen.sim.session import Arguments, DeviceMemory, live_image
from gemmgen_runtime import records
from gemmgen_runtime.emulator import stuck_units

#: Yields the number of calls that it has begun whenever it has to wait.
Turns = Generator[int, None, Ending]


def launch(
    spec: Spec, memory: DeviceMemory, child: Child, arguments: Arguments, bounded: bool
) -> Turns:
    allocations = memory.reached_by(arguments, spec.interface.pointers)
    image = live_image(memory.path, arguments, allocations)
    program, places = ProgramImage(spec, image), {a.address: a.offset for a in allocations.values()}
    parts = list(program.table_parts())
    if not parts:
        return Ending(f"the program at {arguments.get('program', 0):#x} is in no allocation")
    _, table, memory_of_table = parts[-1]

    def request(call: CallImage, record: Mapping[str, int]) -> bytes:
        buffers = call.buffers | {"program": memory_of_table}
        whole = CallImage({**arguments, **call.arguments}, buffers)
        where = {name: places[buffer.address] for name, buffer in buffers.items()}
        return wire.request(spec, whole, where, bounded, False, table, record)

    child.send(request(CallImage({}, {}), {}))
    begun = marks_read = 0
    while event := wire.read_number(child.receive):
        if event == wire.BEGINS_CALL:
            child.send(request(program.call(begun), program.record(begun)))
            begun, marks_read = begun + 1, 0
        elif event == wire.READS_MARK:
            marks_read += 1
            if marks_read >= spec.units:  # it has looked at every other unit, and must wait
                yield begun
            child.send(wire.GO_ON)
    ending = wire.read_ending(spec, image, False, child.receive)
    if ending.failure:
        return replace(ending, failure=f"record {begun - 1}: {ending.failure}")
    if (unit := arguments.get("unit", 0)) >= spec.units:
        return ending
    start = table.address + records.table_of(spec).offset(unit)
    return replace(
        ending, status=records.read_report(memory.read(start, records.REPORT_BYTES)).status
    )


def take_turns(launches: Mapping[int, Turns]) -> dict[int, Ending]:
    """A unit runs for as long as it can, so a program that lacks a wait gives a wrong result."""
    running, endings = dict(launches), dict[int, Ending]()
    waits: dict[int, int] = {}
    idle_turns = 0
    while running:
        before, waits = waits, {}
        for unit, turns in list(running.items()):
            try:
                waits[unit] = next(turns)
            except StopIteration as end:
                endings[unit] = end.value
                del running[unit]
        idle_turns = idle_turns + 1 if waits == before else 0
        # A turn reads one mark, and a unit has at most 32 to read.
        if idle_turns > 32:
            return endings | dict.fromkeys(running, Ending(stuck_units(waits)))
    return endings
