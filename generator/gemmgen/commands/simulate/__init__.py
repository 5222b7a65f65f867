"""`simulate`: check a design, run it on data, and compare with numpy."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gemmgen.base import values
from gemmgen.base.errors import InputError
from gemmgen.base.files import expand, guarding_inputs, refuse_inputs
from gemmgen.base.progress import Progress
from gemmgen.commands.check import require
from gemmgen.commands.simulate import budget, request, saving
from gemmgen.commands.simulate.result import Comparison, Run, SimulationResult
from gemmgen.design.datapath import epilogue_latency
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.inputs import PathLike, SpecLike, Workload, as_spec
from gemmgen.sim.cases.call import Call, Outcome
from gemmgen.sim.cases.case import Case, make_case, random_case
from gemmgen.sim.reference.arithmetic import Array
from gemmgen.timing import predict

#: The outputs that each backend runs.
BACKENDS = {"both": ("hls", "rtl"), "rtl": ("rtl",), "hls": ("hls",), "numpy": ()}

#: Calls share a simulator process until their matrices hold so many elements.
_GROUP_ELEMENTS = 1 << 24

Simulator = Callable[[Sequence[Call]], Sequence[Outcome]]


@guarding_inputs()
def simulate(
    spec: SpecLike,
    a: Any = None,
    b: Any = None,
    *,
    size: Sequence[int] | None = None,
    layout: str | None = None,
    batch: int | None = None,
    workload: Workload | None = None,
    letters: str | None = None,
    dims: Mapping[str, int] | None = None,
    backend: str = "both",
    memory: str = "ideal",
    seed: int = 0,
    waves: PathLike | None = None,
    out: PathLike | None = None,
    c: Any = None,
    alpha: Any = None,
    beta: Any = None,
    bias: Any = None,
    multiplier: Any = None,
    shift: Any = None,
    c_zero: Any = None,
    relu: bool | None = None,
    progress: Progress | None = None,
) -> SimulationResult:
    """Runs the design and compares its C with numpy's, bit for bit.

    The data is either `a` and `b` (arrays or files, N×K and K×M or stacks of them, whatever the
    layout) or seeded random matrices for a `size` or `workload`. With `a` and `b`, only the
    epilogue steps whose options are given run. With random data every built-in step runs, with
    random parameters in place of those not given.

    Raises `DesignError` if a rule refuses the design. A mismatch or a hang is `ok=False`.
    """
    spec = as_spec(spec)
    backend = values.option("backend", backend, values.choice(BACKENDS))
    seed = values.option("seed", seed, values.whole((1 << 64) - 1, least=0))
    if waves is not None and "rtl" not in BACKENDS[backend]:
        raise InputError(f"waves come from the RTL, but backend is {backend}; use rtl or both")
    matrices = None if a is None and b is None else request.read_matrices(spec, a, b)
    work = request.read_work(spec, matrices, size, layout, batch, workload, letters, dims)
    modelled = "ideal" if memory == "hostile" else memory
    checked = require(spec, workload=work, memory=modelled)
    notes = [f"{rule.name}: {rule.message}" for rule in checked.rules if not rule.ok]

    given = {"c": c, "alpha": alpha, "beta": beta, "bias": bias, "relu": relu}
    given |= {"multiplier": multiplier, "shift": shift, "c_zero": c_zero}
    options = request.read_options(spec, given, notes)
    # Equal problems run once, under the name of the first.
    distinct = {_shape(problem): problem for problem in reversed(work)}
    problems = [distinct[shape] for shape in dict.fromkeys(map(_shape, work))]
    for problem in problems:
        budget.require_room(spec, problem)
    shaped = {p: request.shape_options(options, p, request.c_shape(p, matrices)) for p in problems}
    refuse_inputs(out, waves)
    if out is not None:
        if len(problems) > 1:
            raise InputError(f"out holds one C, but the workload has {len(problems)} problems")
        saving.check_target(expand(out), request.c_shape(work[0], matrices))
    steps = request.active_steps(spec, options, random=matrices is None)
    predicted = {problem: _predict(spec, steps, problem, modelled) for problem in problems}
    seconds = budget.seconds(spec, predicted.items(), BACKENDS[backend])
    if progress and seconds > budget.LONG_SECONDS:
        progress(f"this simulation will take about {budget.in_words(seconds)}", 0, 0)

    def prepare(problem: Problem) -> Case:
        if matrices is None:
            return random_case(spec, problem, seed, options=shaped[problem], progress=progress)
        epilogue = request.only_given(spec, shaped[problem])
        return make_case(spec, problem, *matrices.operands(spec, notes), epilogue, None, progress)

    simulators = _simulators(spec, backend, memory, seed, waves, progress)
    runs, product = {}, None
    try:
        for group in _groups(spec, problems) if waves is None else [problems]:
            cases = [prepare(problem) for problem in group]
            for run, answer in _run(cases, simulators, predicted):
                runs[_shape(run.problem)] = run
                if len(problems) == 1:
                    product = answer.reshape(request.c_shape(run.problem, matrices))
    except MemoryError:
        raise InputError("the matrices do not fit this machine's free memory") from None
    if out is not None and product is not None:
        if all(run.ok for run in runs.values()):
            saving.save(Path(out), product, spec.out, notes)
        else:
            notes.append(f"{out} was not written, since the simulation failed")
    listed = tuple(replace(runs[_shape(problem)], problem=problem) for problem in work)
    return SimulationResult(spec, backend, memory, listed, product, tuple(notes))


def _predict(spec: Spec, steps: Sequence[str], problem: Problem, memory: str) -> int:
    """A step that is switched off reads no memory, but C still passes through its registers."""
    used = spec.replace(epilogue=steps, bus_bytes=spec.bus_bytes)
    passing = epilogue_latency(spec) - epilogue_latency(used)
    has_output = 0 not in (problem.n, problem.m, problem.batch)
    return predict(used, problem, memory).cycles + passing * has_output


def _shape(problem: Problem) -> Problem:
    return replace(problem, name="", count=1)


def _groups(spec: Spec, problems: Sequence[Problem]) -> Iterator[list[Problem]]:
    group: list[Problem] = []
    held = 0
    for problem in problems:
        elements = budget.elements(spec, problem)
        if group and held + elements > _GROUP_ELEMENTS:
            yield group
            group, held = [], 0
        group.append(problem)
        held += elements
    yield group


def _simulators(
    spec: Spec,
    backend: str,
    memory: str,
    seed: int,
    waves: PathLike | None,
    progress: Progress | None,
) -> dict[str, Simulator]:
    """By the name that results show. Imported late, since the numpy backend needs none."""
    simulators: dict[str, Simulator] = {}
    if "hls" in BACKENDS[backend]:
        from gemmgen.sim.hls import run_hls

        simulators["HLS C++"] = lambda calls: run_hls(spec, calls, progress=progress)
        simulators["HLS C++ with bounded streams"] = lambda calls: run_hls(
            spec, calls, mode="bounded", progress=progress
        )
    if "rtl" in BACKENDS[backend]:
        from gemmgen.sim.rtl import run_rtl

        simulators["RTL"] = lambda calls: run_rtl(
            spec, calls, memory=memory, seed=seed, waves=waves, progress=progress
        )
    return simulators


def _run(
    cases: Sequence[Case], simulators: Mapping[str, Simulator], predicted: Mapping[Problem, int]
) -> Iterator[tuple[Run, Array]]:
    """Each case's run and its C: a wrong one if there is one."""
    calls = [case.call for case in cases]
    # The RTL goes first: it has the most tools and options that can be refused.
    outcomes = {name: simulators[name](calls) for name in reversed(list(simulators))}
    for index, case in enumerate(cases):
        verdicts = {name: case.judge(outcomes[name][index]) for name in simulators}
        comparisons = tuple(
            Comparison(name, v.mismatches, v.message) for name, v in verdicts.items()
        )
        rtl = outcomes["RTL"][index] if "RTL" in outcomes else None
        counters = rtl.counters if rtl and not rtl.failure else {}
        shown = sorted(verdicts.values(), key=lambda verdict: not verdict.ok)
        answer = shown[-1].c if shown else np.array(case.expected)
        yield Run(case.problem, predicted[case.problem], comparisons, counters), answer
