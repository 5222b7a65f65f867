"""Runs the same cases on either output."""

import pytest

from gemmgen.commands.check import require
from gemmgen.sim.hls import run_hls
from gemmgen.sim.rtl import run_rtl

both_outputs = pytest.mark.parametrize("output", ["hls", "rtl"])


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
