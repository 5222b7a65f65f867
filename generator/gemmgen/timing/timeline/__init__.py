"""The cycles of one unit's call, found by following every burst and every step through the RTL.

Each module of hw/ that can stall is a process here. It logs when it passes each word, beat or row
on, and waits for the logs of its neighbours. The work grows with the size of the call.
"""

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing.memory import Memory
from gemmgen.timing.shares import Extent
from gemmgen.timing.timeline.contention import Banks, Channel
from gemmgen.timing.timeline.drain import Drain
from gemmgen.timing.timeline.events import Log, Process, run
from gemmgen.timing.timeline.operands import Feeder, Sequencer, buffer_rows
from gemmgen.timing.timeline.tiles import Call


def cycles(spec: Spec, problem: Problem, extent: Extent, memory: Memory) -> float:
    """From the accepted start to done. `problem` gives the layout and the pitches."""
    call, banks = Call(spec, problem, extent), Banks(memory)
    a_reads, b_reads, c_reads, writes = (
        Channel(banks, role, priority) for priority, role in enumerate("abcc")
    )
    drain = Drain(call, c_reads, writes)
    processes: list[Process] = []
    if call.steps:
        a, b = Feeder(call, "a", a_reads), Feeder(call, "b", b_reads)
        steps_ready, steps_done = Log(), Log()
        sequencer = Sequencer(call, a, steps_ready, steps_done)
        processes += [*a.processes(), *b.processes(), buffer_rows(call, b, steps_ready, steps_done)]
        processes.append(sequencer.process(drain.rounds_done, drain.rounds_drained))
    run([*processes, *drain.processes()], banks.serve_next)
    return drain.done
