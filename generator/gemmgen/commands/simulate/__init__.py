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
from gemmgen.commands.simulate import budget, options, request, saving, weight_zero
from gemmgen.commands.simulate.result import Comparison, Run, SimulationResult
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.inputs import PathLike, SpecLike, Workload, as_spec
from gemmgen.sim import hls
from gemmgen.sim.cases.case import SolvedProblem, given_product, random_product
from gemmgen.sim.foreign import ForeignKernel, find_kernel
from gemmgen.sim.session import Session, run_images
from gemmgen.timing import predict
from gemmgen.timing.prediction import describe_problem
from gemmgen_runtime.interface import OPTION_STEPS
from gemmgen_runtime.reference.arithmetic import Array

#: The outputs that each backend runs.
BACKENDS = {"both": ("hls", "rtl"), "rtl": ("rtl",), "hls": ("hls",), "numpy": ()}

#: Opens a session, given the number of units that its calls use.
Simulator = Callable[[int], Session]

#: Calls share a simulator process until their matrices hold so many elements.
_GROUP_ELEMENTS = 1 << 24

#: A C of at least so many elements gets a note if this share of them is one value.
_FEW_ELEMENTS = 16
_NEARLY_CONSTANT = 0.9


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
    rtl: PathLike | None = None,
    out: PathLike | None = None,
    b_zero: Any = None,
    progress: Progress | None = None,
    **epilogue: Any,
) -> SimulationResult:
    """Runs the design and compares its C with numpy's, bit for bit.

    The data is either `a` and `b` (arrays or files, N×K and K×M or stacks of them, whatever the
    layout) or seeded random matrices for a `size` or `workload`. With `a` and `b`, only the
    epilogue steps whose options are given run. With random data every built-in step runs, with
    random parameters in place of those not given. The options are `alpha`; `beta` and `c`; `bias`;
    `multiplier`, `shift` and `c_zero`; `row_scale` and `column_scale`; and `relu`.
    `b_zero` is taken from every element of `b`: one value, or one for each column. `rtl` names
    a folder of Verilog with the kernel's ports, which runs in place of the generated RTL.

    Raises `DesignError` if a rule refuses the design. A mismatch or a hang is `ok=False`.
    """
    if unknown := sorted(epilogue.keys() - OPTION_STEPS.keys()):
        raise TypeError(f"simulate() got an unexpected keyword argument {unknown[0]!r}")
    spec = as_spec(spec)
    backend = values.option("backend", backend, values.choice(BACKENDS))
    seed = values.option("seed", seed, values.whole((1 << 64) - 1, least=0))
    if waves is not None and "rtl" not in BACKENDS[backend]:
        raise InputError(f"waves come from the RTL, but backend is {backend}; use rtl or both")
    if rtl is not None and "rtl" not in BACKENDS[backend]:
        raise InputError(f"rtl names Verilog to run, but backend is {backend}; use rtl or both")
    matrices = None if a is None and b is None else request.read_matrices(spec, a, b)
    work = request.read_work(spec, matrices, size, layout, batch, workload, letters, dims)
    notes: list[str] = []
    offset = None
    if b_zero is not None:
        matrices, offset = weight_zero.fold(spec, matrices, b_zero, notes)
        work = (replace(work[0], k=matrices.size[1]),)
    modelled = "ideal" if memory == "hostile" else memory
    checked = require(spec, workload=work, memory=modelled)
    notes += [f"{rule.name}: {rule.message}" for rule in checked.rules if not rule.ok]

    foreign = None if rtl is None else find_kernel(spec, rtl)
    if foreign:
        notes.append(f"the RTL is the module {foreign.top} in {foreign.folder}")

    given = options.read_options(spec, epilogue, notes)
    # Equal problems run once, under the name of the first.
    distinct = {_shape(problem): problem for problem in reversed(work)}
    problems = [distinct[shape] for shape in dict.fromkeys(map(_shape, work))]
    for problem in problems:
        budget.require_room(spec, problem)
    shaped = {
        p: options.shape_options(spec, given, p, request.c_shape(p, matrices)) for p in problems
    }
    if offset is not None:
        given = shaped[work[0]] = weight_zero.with_offset(spec, shaped[work[0]], offset)
    refuse_inputs(out, waves)
    if out is not None:
        if len(problems) > 1:
            raise InputError(f"out holds one C, but the workload has {len(problems)} problems")
        saving.check_target(expand(out), request.c_shape(work[0], matrices))
    steps = options.active_steps(spec, given, random=matrices is None)
    predicted = {problem: predict(spec, problem, modelled, steps).cycles for problem in problems}
    seconds = budget.seconds(spec, predicted.items(), BACKENDS[backend])
    if progress and seconds > budget.LONG_SECONDS:
        progress(f"this simulation will take about {budget.in_words(seconds)}", 0, 0)

    def prepare(problem: Problem) -> SolvedProblem:
        if matrices is None:
            rng = np.random.default_rng(seed)
            return random_product(spec, problem, rng, options=shaped[problem], progress=progress)
        first, second = matrices.operands(spec, notes)
        asked = options.only_given(spec, shaped[problem], problem)
        return given_product(spec, problem, first, second, asked, progress)

    simulators = _simulators(spec, backend, memory, seed, waves, foreign, progress)
    runs, product = {}, None
    try:
        for group in _groups(spec, problems) if waves is None else [problems]:
            products = [prepare(problem) for problem in group]
            notes += filter(None, map(_sameness, products))
            for run, answer in _run(products, simulators, predicted, seed, progress):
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
        simulators["HLS C++"] = lambda _: hls.open_session(spec, progress=progress)
        simulators["HLS C++ with bounded streams"] = lambda _: hls.open_session(
            spec, mode="bounded", progress=progress
        )
    if "rtl" in BACKENDS[backend]:
        simulators["RTL"] = open_rtl
    return simulators


def _sameness(product: SolvedProblem) -> str | None:
    """A note if C is so uniform that a wrong kernel might give it too."""
    c, problem = product.expected, product.problem
    if c.size < _FEW_ELEMENTS or not problem.k:
        return None
    sample = c.flat[:: c.size // 4096 | 1]
    typical = np.sort(sample.astype(np.float64))[len(sample) // 2]
    equal = np.isnan(sample) if np.isnan(typical) else sample.astype(np.float64) == typical
    if equal.mean() < _NEARLY_CONSTANT:
        return None
    return (
        f"C of {problem.name or describe_problem(problem)} is nearly constant: {equal.mean():.0%} "
        f"of its elements are {sample[equal][0]}, so this run could miss a fault"
    )


def _run(
    products: Sequence[SolvedProblem],
    simulators: Mapping[str, Simulator],
    predicted: Mapping[Problem, int],
    seed: int,
    progress: Progress | None,
) -> Iterator[tuple[Run, Array]]:
    """Each product's run and its C: a wrong one if there is one."""
    rounds = [product.round(seed=seed) for product in products] if simulators else []
    calls = [one.calls for one in rounds]
    # The RTL goes first: it has the most tools and options that can be refused.
    outcomes = {}
    for name in reversed(list(simulators)):
        with simulators[name](max(map(len, calls))) as session:
            outcomes[name] = run_images(session, calls, progress=progress)
    for index, product in enumerate(products):
        verdicts = {name: rounds[index].judge(outcomes[name][index]) for name in simulators}
        comparisons = tuple(
            Comparison(name, v.mismatches, v.message) for name, v in verdicts.items()
        )
        units = list(outcomes["RTL"][index].values()) if "RTL" in outcomes else []
        counters: dict[str, int] = {}
        if units and not any(unit.failure for unit in units):
            counters = max((unit.counters for unit in units), key=lambda of: of["total"])
        shown = sorted(verdicts.values(), key=lambda verdict: not verdict.ok)
        answer = shown[-1].c if shown else np.array(product.expected)
        yield Run(product.problem, predicted[product.problem], comparisons, counters), answer
