"""The cycles of a call, found by following every burst and every step through the kernel.

Each module of hw/ that can stall is a process here, and hls/ has those of the C++. A process logs
when it passes each word, beat or row on, and waits for the logs of its neighbours. The work grows
with the size of the call.
"""

from collections.abc import Sequence

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing.memory import PORTS, UnitMemory
from gemmgen.timing.shares import Extent
from gemmgen.timing.timeline import hls, window_engine
from gemmgen.timing.timeline.contention import Banks, Channel
from gemmgen.timing.timeline.drain import Drain
from gemmgen.timing.timeline.events import Log, Process, run
from gemmgen.timing.timeline.operands import Feeder, buffer_rows, sequence
from gemmgen.timing.timeline.tiles import TiledCall, WindowCall


def cycles(spec: Spec, problem: Problem, units: Sequence[tuple[Extent, UnitMemory]]) -> float:
    """From the accepted start until the last unit is done. `problem` gives layout and pitches."""
    banks = Banks()
    drains: list[Drain | hls.Drain] = []
    processes: list[Process] = []
    for number, (extent, memory) in enumerate(units):
        call = (WindowCall if extent.is_window_engine else TiledCall)(spec, problem, extent)
        # The window engine's filter comes through the first of B's ports.
        used = {"b": 1 / spec.b_ports} if extent.is_window_engine else {}
        # Of the claims in one cycle, a bank serves the reads port by port, and then the writes.
        a_reads, b_reads, c_reads = (
            Channel(banks, memory, role, number * len(PORTS) + port, used.get(role, 1))
            for port, role in enumerate(PORTS)
        )
        writes = Channel(banks, memory, "c", len(units) * len(PORTS) + number)
        if spec.main_output == "hls":
            drains.append(out := hls.Drain(call, c_reads, writes))
            processes += [*hls.compute(call, a_reads, b_reads, out), *out.processes()]
            continue
        drains.append(drain := Drain(call, c_reads, writes))
        if isinstance(call, WindowCall):
            processes += window_engine.processes(call, a_reads, b_reads, drain)
        elif call.steps:
            processes += _compute(
                call, Feeder(call, "a", a_reads), Feeder(call, "b", b_reads), drain
            )
        processes += drain.processes()
    run(processes, banks.serve_next)
    return max(drain.done for drain in drains)


def _compute(call: TiledCall, a: Feeder, b: Feeder, drain: Drain) -> list[Process]:
    steps_ready, steps_done = Log(), Log()
    return [
        *a.processes(),
        *b.processes(),
        buffer_rows(call, b, steps_ready, steps_done),
        sequence(call, a, steps_ready, steps_done, drain.rounds_done, drain.rounds_drained),
    ]
