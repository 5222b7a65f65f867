"""Runs the same cases on either output."""

from functools import partial

import pytest

from gemmgen.commands.check import require
from gemmgen.sim import hls, rtl
from gemmgen.sim.cases.call import Ending
from gemmgen.sim.session import run_images
from gemmgen_runtime.emulator import ArrayMemory, EmulatedCall

both_outputs = pytest.mark.parametrize("output", ["hls", "rtl"])


def run_calls(simulator, spec, calls, trace=False, progress=None, **options):
    """The endings of the images, on one unit of one session of `hls` or `rtl`."""
    options |= {"units": 1} if simulator is rtl else {}
    with simulator.open_session(spec, progress=progress, **options) as session:
        rounds = run_images(session, [{0: call} for call in calls], trace=trace, progress=progress)
    return [endings[0] for endings in rounds]


run_hls, run_rtl = partial(run_calls, hls), partial(run_calls, rtl)


def run(output, spec, cases, **options):
    """The outcomes at the output's hardest: declared stream depths, or hostile memory."""
    calls = [case.call for case in cases]
    if output == "hls":
        return run_hls(spec, calls, mode="bounded", optimize=False, **options)
    return run_rtl(spec, calls, **{"memory": "hostile", "optimize": False, **options})


def verify(output, spec, cases, **options):
    """All the cases run in one process, with no reset between them, on an accepted design."""
    require(spec)
    outcomes = run(output, spec, cases, **options)
    for case, outcome in zip(cases, outcomes, strict=True):
        case.verify(outcome)
    return outcomes


def emulate(case):
    """The case's ending on the numpy kernel."""
    memory, arguments, places = ArrayMemory(), dict(case.call.arguments), {}
    for name, buffer in case.call.buffers.items():
        places[name] = memory.allocate(buffer.data.size)
        memory.write(places[name], buffer.data)
        arguments[name] += places[name] - buffer.address
    status = EmulatedCall(case.spec, memory, arguments).run()
    return Ending(status=status, c=memory.read(places["c"], case.call.buffers["c"].data.size))


def slow(*values, **options):
    return pytest.param(*values, marks=pytest.mark.slow, **options)


def edit(path, old, new):
    """A patch that replaces the one occurrence of `old` in a generated file."""

    def patch(files):
        assert files[path].count(old) == 1, f"{old!r} must occur once in {path}"
        return {**files, path: files[path].replace(old, new)}

    return patch
