"""Runs the same cases on either output."""

from functools import partial

import pytest

from gemmgen.commands.check import require
from gemmgen.sim import hls, rtl
from gemmgen.sim.session import run_images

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


def slow(*values, **options):
    return pytest.param(*values, marks=pytest.mark.slow, **options)
