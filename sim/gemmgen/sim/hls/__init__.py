"""Simulation of the HLS C++, compiled against the stand-ins for AMD's headers."""

from collections.abc import Sequence
from contextlib import closing

from gemmgen.base.progress import Progress
from gemmgen.design.spec import Spec
from gemmgen.sim.cases import footprint
from gemmgen.sim.cases.call import Call, Outcome
from gemmgen.sim.hls.compile import Patch, build
from gemmgen.sim.hls.session import HlsSession, Mode, open_session

__all__ = ["HlsSession", "Patch", "build", "open_session", "run_hls"]

_STAGES = {"fast": "HLS C++", "bounded": "HLS C++ with bounded streams"}


def run_hls(
    spec: Spec,
    calls: Sequence[Call],
    *,
    mode: Mode = "fast",
    sanitize: bool = False,
    trace: bool = False,
    patch: Patch | None = None,
    optimize: bool = True,
    progress: Progress | None = None,
) -> list[Outcome]:
    """Runs the calls in one session, with the options of `open_session`. It checks no rules."""
    session = open_session(
        spec, mode=mode, sanitize=sanitize, patch=patch, optimize=optimize, progress=progress
    )
    work = [footprint.compute_cycles(spec, call) for call in calls]
    total, done = sum(work), 0

    def report(words: int) -> None:
        if progress and total:
            progress(_STAGES[mode], min(done + words, total), total)

    outcomes = []
    with closing(session):
        report(0)
        for call, words in zip(calls, work, strict=True):
            outcomes.append(session.run_call(call, trace=trace, on_words=report))
            done += words
        report(0)
    return outcomes
