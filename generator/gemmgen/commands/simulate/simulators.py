"""The simulators that a backend stands for, and the two ways in which a problem reaches one."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from gemmgen.base.progress import Progress
from gemmgen.design.spec import Spec
from gemmgen.inputs import PathLike
from gemmgen.sim.cases.case import Round, SolvedProblem, Verdict
from gemmgen.sim.foreign import ForeignKernel
from gemmgen.sim.session import Session, run_images
from gemmgen_runtime.driver.request import Request

if TYPE_CHECKING:
    from gemmgen_runtime.driver.accelerator import Accelerator

#: The outputs that each backend runs.
BACKENDS = {"both": ("hls", "rtl"), "rtl": ("rtl",), "hls": ("hls",), "numpy": ()}

#: The simulator that counts the C++'s cycles.
CLOCKED_HLS = "HLS C++ with bounded streams"

#: Opens a session, given the number of units that its calls use.
Simulator = Callable[[int], Session]

#: For each problem: its verdict, and the counters of the unit that ended last, if all ended.
Results = list[tuple[Verdict, dict[str, int]]]


def simulators_of(
    spec: Spec,
    backend: str,
    memory: str,
    seed: int,
    waves: PathLike | None,
    foreign: ForeignKernel | None,
    progress: Progress | None,
) -> dict[str, Simulator]:
    """By the name that results show."""

    def open_rtl(units: int) -> Session:
        from gemmgen.sim.rtl import open_session

        return open_session(
            spec,
            memory=memory,
            seed=seed,
            units=units,
            waves=waves,
            foreign=foreign,
            progress=progress,
        )

    simulators: dict[str, Simulator] = {}
    if "hls" in BACKENDS[backend]:
        from gemmgen.sim import hls

        simulators["HLS C++"] = lambda _: hls.open_session(spec, progress=progress)
        simulators[CLOCKED_HLS] = lambda _: hls.open_session(
            spec, mode="bounded", progress=progress
        )
    if "rtl" in BACKENDS[backend]:
        simulators["RTL"] = open_rtl
    return simulators


def run_all(
    simulators: Mapping[str, Simulator],
    solved: Sequence[SolvedProblem],
    request: Request | None,
    seed: int,
    progress: Progress | None,
) -> Iterator[tuple[SolvedProblem, dict[str, Verdict], dict[str, dict[str, int]]]]:
    """Each problem with its verdict and its counters in every simulator.

    `request` holds the user's own matrices, if the one problem is theirs.
    """
    results = {}
    for name in reversed(list(simulators)):  # the RTL has the most that can be refused
        if request:
            results[name] = _through_driver(simulators[name], request, solved[0], progress)
        elif any(one.problem.windows for one in solved):
            results[name] = _with_layers(simulators[name], solved, seed, progress)
        else:
            results[name] = _on_test_images(simulators[name], solved, seed, progress)
    for index, one in enumerate(solved):
        verdicts = {name: results[name][index][0] for name in simulators}
        yield one, verdicts, {name: results[name][index][1] for name in simulators}


def _through_driver(
    simulator: Simulator, request: Request, solved: SolvedProblem, progress: Progress | None
) -> Results:
    """A user's own matrices go the way that they will go on a board."""
    from gemmgen.sim.device.driving import drive

    spec, problem = solved.spec, solved.problem
    units = len(spec.sharing.split(problem.batch, problem.n, problem.k, problem.m))
    with _driver(spec, spec, simulator(units), progress) as device:
        return [(drive(device, request, solved), device.counters)]


def _with_layers(
    simulator: Simulator, solved: Sequence[SolvedProblem], seed: int, progress: Progress | None
) -> Results:
    """The driver cuts a layer on images into calls. It would refuse random data that wraps."""
    from gemmgen.sim.device.driving import drive_layer

    spec, results = solved[0].spec, []
    session = simulator(spec.units)
    with _driver(spec, spec.replace(allow_wrap=True), session, progress) as device:
        for one in solved:
            if one.problem.windows:
                results.append((drive_layer(device, one), device.counters))
            else:
                results += _judged(session, [one.round(seed=seed)], progress)
    return results


def _driver(
    built: Spec, driven: Spec, session: Session, progress: Progress | None
) -> "Accelerator":
    """Random products do without it, and so without the time that it takes to load."""
    from gemmgen.sim.device.runtime import SessionRuntime
    from gemmgen_runtime.driver.accelerator import Accelerator

    return Accelerator(driven.design, SessionRuntime(built, session, progress=progress))


def _on_test_images(
    simulator: Simulator, solved: Sequence[SolvedProblem], seed: int, progress: Progress | None
) -> Results:
    """Random data lies in memory as no driver would put it: between garbage and guard bytes."""
    rounds = [one.round(seed=seed) for one in solved]
    with simulator(max(len(one.shares) for one in rounds)) as session:
        return _judged(session, rounds, progress)


def _judged(session: Session, rounds: Sequence[Round], progress: Progress | None) -> Results:
    endings, results = run_images(session, [one.calls for one in rounds], progress=progress), []
    for one, by_unit in zip(rounds, endings, strict=True):
        ended = not any(unit.failure for unit in by_unit.values())
        counters = [unit.counters for unit in by_unit.values() if ended]
        slowest = max(counters, key=lambda unit: unit.get("total", 0), default={})
        results.append((one.judge(by_unit), slowest))
    return results
