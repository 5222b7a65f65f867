"""`simulate` for a stream block. Each product is a frame, which passes through the block alone."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from gemmgen.base.errors import InputError
from gemmgen.base.files import expand, refuse_inputs
from gemmgen.base.progress import Progress
from gemmgen.commands.simulate import accuracy, budget, given, saving
from gemmgen.commands.simulate.result import Comparison, Run, SimulationResult
from gemmgen.commands.simulate.simulators import BACKENDS, CLOCKED_HLS
from gemmgen.commands.stream_block.given import read_options
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.inputs import PathLike
from gemmgen.sim.cases.case import SolvedProblem, compare, given_product, random_product
from gemmgen.sim.cases.options import epilogue_fields
from gemmgen.sim.foreign import sources_in
from gemmgen.sim.stream import simulators
from gemmgen.sim.stream.exercise import framing_fault
from gemmgen.sim.stream.frames import Frame, row_words, rows_in, weights_frame, weights_of
from gemmgen.sim.stream.simulators import Played
from gemmgen.timing.stream_block import predict_frames
from gemmgen_runtime.driver.options import sizes_of
from gemmgen_runtime.driver.request import Request
from gemmgen_runtime.driver.values import elements_of
from gemmgen_runtime.reference.arithmetic import Array
from gemmgen_runtime.reference.fixed import reals

Player = Callable[[Sequence[Frame]], Played]


@dataclass(frozen=True)
class Bench:
    """How the block is run. The fields are `simulate`'s options."""

    backend: str
    memory: str
    seed: int
    waves: PathLike | None
    rtl: PathLike | None
    progress: Progress | None


class FrameResult(SimulationResult):
    """Its cycles run from each frame's first word of A to its last word of C."""

    def _under(self, memory: str) -> str:
        return "with random stalls" if memory == "hostile" else "without stalls"


def simulate_block(
    spec: Spec,
    operands: tuple[Any, Any] | None,
    work: Sequence[Problem],
    options: Mapping[str, Any],
    bench: Bench,
    out: PathLike | None,
    notes: list[str],
) -> SimulationResult:
    if bench.memory not in ("ideal", "hostile"):
        raise InputError(
            f"memory is {bench.memory}, but a stream block has none; use ideal, or hostile for "
            "random stalls on its ports"
        )
    if options.get("b_zero") is not None:
        raise InputError("b_zero needs a kernel's driver; take it from b before you give that")
    for problem in work:
        budget.require_room(spec, problem)
    own = operands and sizes_of(operands[0].shape, operands[1].shape)
    shape = (own or given.random_sizes(work[0])).shape
    refuse_inputs(out, bench.waves)
    for name, target in (("out", out), ("waves", bench.waves)):
        if target is not None and len(work) > 1:
            raise InputError(f"{name} holds one problem, but the workload has {len(work)}")
    if out is not None:
        saving.check_target(expand(out), shape)
    read, request = read_options(spec, options), None
    with given.as_bad_input():
        if operands:
            request = Request(spec.design, elements_of(spec), *operands, "NN", read, notes)
        fixed = [
            request.options if request else given.fixed_options(spec, read, p, notes) for p in work
        ]
    players = _players(spec, bench, has_own_weights=request is not None, notes=notes)

    runs = []
    for problem, values in zip(work, fixed, strict=True):
        solved = _solved(spec, problem, request, epilogue_fields(values), bench.seed)
        run, c = _run(solved, players, bench.backend)
        accuracy.note_sameness(solved, notes)
        x, y = operands or (solved.a, solved.b)
        error = accuracy.largest_error(spec, [(x, y)], solved.epilogue, solved.expected, notes)
        runs.append(replace(run, max_error=error))
    product = reals(c, spec.out).reshape(shape) if len(work) == 1 else None
    if out is not None and product is not None and runs[0].ok:
        saving.save(Path(out), product, spec.out, notes)
    elif out is not None:
        notes.append(f"{out} was not written, since the simulation failed")
    wrapped = request.sums.measure()[0] if request and spec.adds_integers else None
    remarks = tuple(dict.fromkeys(notes))
    return FrameResult(spec, bench.backend, bench.memory, tuple(runs), product, remarks, wrapped)


def _solved(
    spec: Spec, problem: Problem, request: Request | None, fields: dict[str, Any], seed: int
) -> SolvedProblem:
    if request is None:
        return random_product(spec, problem, np.random.default_rng(seed), options=fields)
    if request.per_item:
        raise InputError(
            "the epilogue's values differ between batch items; simulate each by itself"
        )
    epilogue = weights_of(spec, request.b, fields).epilogue
    return given_product(spec, problem, request.a, request.b, epilogue)


def _run(solved: SolvedProblem, players: Mapping[str, Player], backend: str) -> tuple[Run, Array]:
    """The verdicts and the cycles, and C: a wrong one if there is one."""
    spec, problem, frames = solved.spec, solved.problem, _frames(solved)
    c, comparisons, cycles = np.array(solved.expected), [], {}
    for name, play in players.items():
        played = play(frames)
        timed = [frame.alone for frame in frames if frame.port == "a"]
        results = [frame for frame, is_timed in zip(played.frames, timed, strict=False) if is_timed]
        faults = [played.failure, *(framing_fault(spec, frame, problem.n) for frame in results)]
        faults += [f"{len(played.frames)} frames came out"] * (len(played.frames) != len(timed))
        if fault := next(filter(None, faults), ""):
            comparisons.append(Comparison(name, c.size, fault))
            continue
        got = np.stack([rows_in(spec, frame.words, problem.m, spec.out) for frame in results])
        verdict = compare(spec, got, solved.expected if name == "RTL" else solved.flushed)
        comparisons.append(Comparison(name, verdict.mismatches, verdict.message))
        c = got if not verdict.ok or not any(other.message for other in comparisons) else c
        cycles[name] = sum(n for n, is_timed in zip(played.cycles, timed, strict=True) if is_timed)

    def predicted(output: Any) -> int:
        return predict_frames(spec, [replace(problem, count=1)], output).cycles

    timed_output = "rtl" if "rtl" in BACKENDS[backend] else spec.main_output
    counters = {"total": cycles["RTL"]} if "RTL" in cycles else {}
    run = Run(problem, predicted(timed_output), tuple(comparisons), counters)
    if CLOCKED_HLS in cycles:
        run = replace(run, hls_cycles=cycles[CLOCKED_HLS], predicted_hls_cycles=predicted("hls"))
    return run, c


def _frames(solved: SolvedProblem) -> list[Frame]:
    """A row follows each set of weights, so that they are in place when the timed frame begins."""
    spec, problem, frames = solved.spec, solved.problem, []
    assert isinstance(solved.a, np.ndarray) and isinstance(solved.b, np.ndarray)
    a = np.broadcast_to(solved.a, (problem.batch, problem.n, problem.k))
    b = solved.b.reshape(-1, problem.k, problem.m)
    for item, rows in enumerate(a):
        if item < len(b):
            frames.append(weights_frame(spec, weights_of(spec, b[item], vars(solved.epilogue))))
            frames.append(Frame("a", row_words(spec, rows[:1], spec.a)))
        frames.append(Frame("a", row_words(spec, rows, spec.a), alone=True))
    return frames


def _players(
    spec: Spec, bench: Bench, *, has_own_weights: bool, notes: list[str]
) -> dict[str, Player]:
    players: dict[str, Player] = {}
    if "rtl" in BACKENDS[bench.backend]:  # first, since it has the most that can be refused
        players["RTL"] = _rtl_player(spec, bench, has_own_weights, notes)
    if "hls" in BACKENDS[bench.backend]:
        play = partial(
            simulators.play_hls, simulators.build_hls(spec, progress=bench.progress), spec
        )
        of_hls = {"HLS C++": partial(play, bounded=False), CLOCKED_HLS: partial(play, bounded=True)}
        players = {**of_hls, **players}
    return players


def _rtl_player(spec: Spec, bench: Bench, has_own_weights: bool, notes: list[str]) -> Player:
    sources, options = simulators.rtl_sources(spec), list[str]()
    if bench.rtl is not None:
        sources, options = sources_in(bench.rtl)
        notes.append(f"the RTL is the module {spec.name} in {bench.rtl}")
    header = re.compile(rf"\bmodule\s+{spec.name}\b[^;]*\bs_axis_a_TDATA\b[^;]*")
    top = next(filter(None, map(header.search, sources.values())), None)
    if top is None:
        raise InputError(
            f"rtl is {bench.rtl}, but no module {spec.name} with the port s_axis_a is there; "
            "name a generated rtl/, or Vitis's syn/verilog"
        )
    loads = "s_axis_b_TDATA" in top[0]
    if not loads and not has_own_weights:
        raise InputError(
            f"the block in {bench.rtl} has its weights built in; give them as b, with a"
        )
    waves = None if bench.waves is None else expand(bench.waves).absolute()
    if waves and not waves.parent.is_dir():
        raise InputError(f"waves is {str(bench.waves)!r}, but there is no folder {waves.parent}")
    program = simulators.verilate_top(
        sources, spec.name, spec, loads, options=options, waves=waves, progress=bench.progress
    )

    def play(frames: Sequence[Frame]) -> Played:
        sent = [frame for frame in frames if loads or frame.port == "a"]
        stalls = bench.memory == "hostile"
        return simulators.play_rtl(program, spec, sent, stalls=stalls, seed=bench.seed, waves=waves)

    return play
