"""`simulate`: check a design, run it on data, and compare with the numpy reference."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from gemmgen.base import values
from gemmgen.base.errors import InputError
from gemmgen.base.files import expand, guarding_inputs, refuse_inputs
from gemmgen.base.progress import Progress
from gemmgen.commands.check import require
from gemmgen.commands.simulate import accuracy, budget, given, saving
from gemmgen.commands.simulate.result import Comparison, Run, SimulationResult
from gemmgen.commands.simulate.simulators import BACKENDS, CLOCKED_HLS, run_all, simulators_of
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.design.stream_block import StreamBlock
from gemmgen.inputs import PathLike, SpecLike, Workload, as_spec
from gemmgen.sim.cases.case import SolvedProblem, given_product, random_product
from gemmgen.sim.cases.layers import layer_products, random_layer
from gemmgen.sim.cases.options import epilogue_fields
from gemmgen.sim.foreign import find_kernel
from gemmgen.timing import predict
from gemmgen_runtime.driver.options import sizes_of
from gemmgen_runtime.driver.request import Request
from gemmgen_runtime.driver.values import elements_of
from gemmgen_runtime.interface import OPTION_STEPS
from gemmgen_runtime.reference.epilogue import Epilogue
from gemmgen_runtime.reference.fixed import reals

#: Calls share a simulator process until their matrices hold this many elements.
_GROUP_ELEMENTS = 1 << 24
#: For each target, the default backend where an option needs Verilog to run.
_WITH_RTL = {"both": "both", "hls": "both", "rtl": "rtl"}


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
    backend: str | None = None,
    memory: str = "ideal",
    seed: int = 0,
    waves: PathLike | None = None,
    rtl: PathLike | None = None,
    out: PathLike | None = None,
    b_zero: Any = None,
    progress: Progress | None = None,
    **epilogue: Any,
) -> SimulationResult:
    """Runs the design and compares its C with the numpy reference's, bit for bit.

    The data is either `a` and `b` (arrays or files, N×K and K×M or stacks of them, whatever the
    layout) or seeded random matrices for a `size` or `workload`. With `a` and `b`, only the
    epilogue steps whose options are given run. With random data every built-in step runs, with
    random parameters in place of those not given. The options are `alpha`; `beta` and `c`; `bias`;
    `multiplier`, `shift` and `c_zero`; `row_scale` and `column_scale`; `table`; `residual`, with
    `term_zero`, `term_scale`, `residual_zero`, `residual_scale` and `sum_zero`; and `relu`.
    `b_zero` is taken from every element of `b`: one value, or one for each column. `rtl` names
    a folder of Verilog with the kernel's ports, which runs in place of the generated RTL.
    `backend` is the spec's `target` unless it is given.

    Raises `DesignError` if a rule refuses the design. A mismatch or a hang is `ok=False`.
    """
    if unknown := sorted(epilogue.keys() - OPTION_STEPS.keys()):
        raise TypeError(f"simulate() got an unexpected keyword argument {unknown[0]!r}")
    spec = as_spec(spec)
    if backend is None:
        backend = spec.target if waves is None and rtl is None else _WITH_RTL[spec.target]
    backend = values.option("backend", backend, values.choice(BACKENDS))
    seed = values.option("seed", seed, values.whole((1 << 64) - 1, least=0))
    if waves is not None and "rtl" not in BACKENDS[backend]:
        raise InputError(f"waves come from the RTL, but backend is {backend}; use rtl or both")
    if rtl is not None and "rtl" not in BACKENDS[backend]:
        raise InputError(f"rtl names Verilog to run, but backend is {backend}; use rtl or both")
    notes: list[str] = []
    with given.as_bad_input():
        operands = None if a is None and b is None else given.read_operands(spec, a, b)
        if operands and spec.is_stream_block and operands[1].ndim > 1:
            StreamBlock(spec).require_shape(operands[1].shape)
        own = operands and sizes_of(operands[0].shape, operands[1].shape)
    work = given.read_work(spec, own, size, layout, batch, workload, letters, dims)
    modelled = "ideal" if memory == "hostile" else memory
    checked = require(spec, workload=work, memory=modelled)
    notes += [f"{rule.name}: {rule.message}" for rule in checked.rules if not rule.ok]
    if spec.is_stream_block:
        from gemmgen.commands.stream_block.simulate import Bench, simulate_block

        bench = Bench(backend, memory, seed, waves, rtl, progress)
        return simulate_block(
            spec, operands, work, epilogue | {"b_zero": b_zero}, bench, out, notes
        )
    foreign = None if rtl is None else find_kernel(spec, rtl)
    if foreign:
        notes.append(f"the RTL is the module {foreign.top} in {foreign.folder}")
    for problem in work:
        budget.require_room(spec, problem)

    options = given.read_options(spec, {**epilogue, "b_zero": b_zero})
    request = None
    with given.as_bad_input():
        if operands:
            elements = elements_of(spec)
            request = Request(spec.design, elements, *operands, work[0].layout, options, notes)
            work = (replace(work[0], k=request.sizes.k),)  # b_zero may have lengthened it
        # Equal problems run once, under the name of the first.
        distinct = {_shape(problem): problem for problem in reversed(work)}
        problems = [distinct[shape] for shape in dict.fromkeys(map(_shape, work))]
        fixed = {
            p: request.options if request else given.fixed_options(spec, options, p, notes)
            for p in problems
        }
    shape = (own or given.random_sizes(work[0])).shape
    refuse_inputs(out, waves)
    if out is not None:
        if len(problems) > 1:
            raise InputError(f"out holds one C, but the workload has {len(problems)} problems")
        saving.check_target(expand(out), shape)
    drawn = {p: [] if request else given.drawn_steps(spec, p, fixed[p]) for p in problems}
    steps = {p: given.active_steps(spec, fixed[p], drawn[p]) for p in problems}
    timed = spec.as_output("rtl") if "rtl" in BACKENDS[backend] else spec
    # The output whose result is returned. Where both run, it is the RTL.
    output = (BACKENDS[backend] or (spec.main_output,))[-1]
    predicted = {p: predict(timed, p, modelled, steps[p]).cycles for p in problems}
    seconds = budget.seconds(spec, predicted.items(), BACKENDS[backend])
    if progress and seconds > budget.LONG_SECONDS:
        progress(f"this simulation will take about {budget.in_words(seconds)}", 0, 0)

    def solve(problem: Problem) -> SolvedProblem:
        fields = epilogue_fields(fixed[problem])
        if request:
            return given_product(spec, problem, request.a, request.b, Epilogue(**fields), progress)
        rng = np.random.default_rng(seed)
        if problem.windows:
            return random_layer(spec, problem, rng, steps=drawn[problem], options=fields)
        return random_product(
            spec, problem, rng, steps=drawn[problem], options=fields, progress=progress
        )

    simulators = simulators_of(spec, backend, memory, seed, waves, foreign, progress)
    runs, c = {}, None
    try:
        for group in _groups(spec, problems) if waves is None else [problems]:
            solved = [solve(problem) for problem in group]
            for one, verdicts, counters in run_all(simulators, solved, request, seed, progress):
                accuracy.note_sameness(one, notes)
                accuracy.note_subnormals(one, output, notes)
                right = one.flushed if output == "hls" else one.expected
                shown = sorted(verdicts.values(), key=lambda verdict: not verdict.ok)
                c = shown[-1].c if shown else np.array(right)  # a wrong one if there is one
                products: Iterable[Any] = [operands or (one.a, one.b)]
                if one.problem.windows:
                    products = layer_products(spec, one.problem, one.a, one.b)
                asked = Epilogue(**epilogue_fields(request.options)) if request else one.epilogue
                error = accuracy.largest_error(spec, products, asked, right, notes)
                compared = (
                    Comparison(name, v.mismatches, v.message) for name, v in verdicts.items()
                )
                of_rtl = counters.get("RTL", {})
                run = Run(one.problem, predicted[one.problem], tuple(compared), of_rtl, error)
                if counted := counters.get(CLOCKED_HLS, {}).get("total"):
                    on = steps[one.problem]
                    expected = predict(spec.as_output("hls"), one.problem, "ideal", on).cycles
                    run = replace(run, hls_cycles=counted, predicted_hls_cycles=expected)
                runs[_shape(one.problem)] = run
        wrapped = request.sums.measure()[0] if request and spec.adds_integers else None
    except MemoryError:
        raise InputError("the matrices do not fit this machine's free memory") from None
    c = reals(c, spec.out).reshape(shape) if c is not None and len(problems) == 1 else None
    if out is not None and c is not None:
        if all(run.ok for run in runs.values()):
            saving.save(Path(out), c, spec.out, notes)
        else:
            notes.append(f"{out} was not written, since the simulation failed")
    if wrapped:
        notes.append(
            f"{wrapped:,} of the {math.prod(shape):,} sums wrapped around in {spec.acc_dtype}, "
            "so they are not the true sums; a wider acc_dtype may hold them"
        )
    listed = tuple(replace(runs[_shape(problem)], problem=problem) for problem in work)
    return SimulationResult(spec, backend, memory, listed, c, tuple(dict.fromkeys(notes)), wrapped)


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
