"""Random designs on awkward problems, in the bounded C++ and in the RTL under hostile memory.

python -m gemmgen.sim.campaign --designs 1000 --problems 15000 --jobs 2
"""

import argparse
import multiprocessing
import signal
import sys
import textwrap
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from multiprocessing.pool import Pool
from random import Random
from typing import Any

import numpy as np

from gemmgen.base import toolchain
from gemmgen.base.errors import GemmgenError
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.sim import hls
from gemmgen.sim.cases.case import random_product
from gemmgen.sim.cases.draws import Trial, draw_spec, draw_trial, work
from gemmgen.sim.cases.image_draws import draw_image_spec, draw_image_trial, simpler_windows
from gemmgen.sim.device.driving import as_given, drive
from gemmgen.sim.device.random_image_program import run_random_image_program
from gemmgen.sim.device.random_program import run_random_program
from gemmgen.sim.device.runtime import SessionRuntime
from gemmgen.sim.session import Session, run_images
from gemmgen.sim.stream.trial import draw_block, run_block
from gemmgen_runtime.driver.accelerator import Accelerator
from gemmgen_runtime.driver.request import Request
from gemmgen_runtime.driver.values import elements_of
from gemmgen_runtime.intmath import ceil_div

OUTPUTS = ("hls", "rtl")
#: Simulator runs that may be spent on making one failure smaller.
_SHRINK_RUNS = 60
#: Every sixteenth design gets long problems, and takes about three times as long as the others.
_LONG_EVERY = 16
#: Every seventh design is a stream block.
_BLOCK_EVERY = 7
#: Every fourth of the others walks images, in two trials of three.
_IMAGES_EVERY = 4
#: One trial in four also goes through the driver, which packs and splits the call itself.
_DRIVEN_EVERY = 4
#: Layers are a few bus words deep, which is too slow on a small array with a wide bus.
_MOST_LAYER_WORK = 1_500
#: From this much work on, an optimised build of the RTL saves more time than it takes.
_WORTH_OPTIMIZING = 15_000

#: Gives what went wrong in each trial, which is empty where nothing did.
Runner = Callable[[Sequence[Trial]], list[str]]


@dataclass(frozen=True)
class Finding:
    output: str
    message: str
    #: The smallest trial that fails by itself. None if the build failed, or if the failure needs
    #: the calls before it.
    trial: Trial | None = None


@dataclass(frozen=True)
class Report:
    index: int
    spec: Spec
    memory_seed: int
    findings: tuple[Finding, ...]
    seconds: float


def draw_design(index: int, seed: int, problems: int) -> tuple[Spec, int, list[Trial]]:
    """Design number `index` of a campaign, its memory's seed and its trials.

    It depends on no other design, so each can be run again.
    """
    rng = Random(f"{seed}/{index}")
    if index % _IMAGES_EVERY == 2:
        spec = draw_image_spec(rng)
        draws = ((draw_image_trial if at % 3 else draw_trial) for at in range(1, problems + 1))
        return spec, rng.randrange(1 << 31), [draw(spec, rng) for draw in draws]
    spec, memory_seed = draw_spec(rng), rng.randrange(1 << 31)
    long = index % _LONG_EVERY == _LONG_EVERY - 1
    return spec, memory_seed, [draw_trial(spec, rng, long=long) for _ in range(problems)]


def _is_block(index: int) -> bool:
    return index % _BLOCK_EVERY == _BLOCK_EVERY - 1


def _message_of(error: Exception) -> str:
    """An unforeseen error is one design's failure too, and must not end a run of hours."""
    if isinstance(error, GemmgenError):
        return str(error)
    return "".join(traceback.format_exception(error)).rstrip()


def run_design(index: int, seed: int, problems: int, outputs: Sequence[str] = OUTPUTS) -> Report:
    if _is_block(index):
        return run_stream_block(index, seed, outputs)
    started = time.monotonic()
    spec, memory_seed, trials = draw_design(index, seed, problems)
    optimize = sum(work(spec, trial.problem) for trial in trials) >= _WORTH_OPTIMIZING
    findings = []
    for output in outputs:
        runner = partial(run_trials, spec, output, memory_seed, optimize=optimize)
        try:
            messages = runner(trials)
            first = next((i for i, message in enumerate(messages) if message), None)
            if first is not None:
                trial, message = shrink(runner, trials[first])
                in_sequence = f"only after the calls before it, {trials[first]}: {messages[first]}"
                findings.append(Finding(output, message or in_sequence, trial if message else None))
        except Exception as error:
            findings.append(Finding(output, _message_of(error)))
    return Report(index, spec, memory_seed, tuple(findings), time.monotonic() - started)


def run_stream_block(index: int, seed: int, outputs: Sequence[Any] = OUTPUTS) -> Report:
    """A block gets whole, partial and faulty frames. Half of them have their weights built in."""
    started, rng = time.monotonic(), Random(f"{seed}/{index}")
    spec, stall_seed, builds_in = draw_block(rng), rng.randrange(1 << 31), rng.random() < 0.5
    findings = []
    for output in outputs:
        try:
            message = run_block(spec, output, stall_seed, builds_in=builds_in)
        except Exception as error:
            message = _message_of(error)
        findings += [Finding(output, message)] if message else []
    return Report(index, spec, stall_seed, tuple(findings), time.monotonic() - started)


def run_trials(
    spec: Spec, output: str, memory_seed: int, trials: Sequence[Trial], *, optimize: bool = False
) -> list[str]:
    """Runs the trials in one process, without a reset between them."""
    rounds = [trial.round(spec) for trial in trials]
    units = spec.units if spec.programs else max((len(one.shares) for one in rounds), default=1)
    session = _open(spec, output, memory_seed, units, optimize)
    # The data is made to wrap, and the driver would refuse that on a default accumulator.
    design = spec.replace(allow_wrap=True).design
    with Accelerator(design, SessionRuntime(spec, session)) as device:
        endings = run_images(session, [one.calls for one in rounds])
        return [
            one.judge(by_unit).message or _through_driver(device, spec, trial)
            for trial, one, by_unit in zip(trials, rounds, endings, strict=True)
        ]


def _through_driver(device: Accelerator, spec: Spec, trial: Trial) -> str:
    """What goes wrong if the driver gets a trial's data. Only a share of the trials go this way."""
    if trial.seed % _DRIVEN_EVERY:
        return ""
    if trial.problem.windows:  # the driver takes only whole images, so it gets others
        grain = max(spec.per_word(spec.a), spec.word_grains[1])
        if work(spec, Problem(8, 4 * grain, grain)) > _MOST_LAYER_WORK:
            return ""
        message = run_random_image_program(spec, device, trial.seed)
        return message and f"in a program on images: {message}"
    if spec.programs and (message := run_random_program(spec, device, trial.seed)):
        return f"in a program: {message}"
    # A call's batch comes from its operands, so one of them must be a stack.
    drawn: dict[str, Any] = {"edges": trial.edges, "steps": trial.steps, "per_item": trial.per_item}
    rng = np.random.default_rng(trial.seed)
    solved = random_product(spec, trial.problem, rng, share=trial.share[-1:], **drawn)
    options = as_given(spec, {"a": solved.a, "b": solved.b, **vars(solved.epilogue)})
    a, b = options.pop("a"), options.pop("b")
    layout = trial.problem.layout
    try:
        request = Request(device.design, elements_of(spec), a, b, layout, options)
        message = drive(device, request, solved).message
    except ValueError as error:
        message = f"refused: {error}"
    return message and f"through the driver: {message}"


def _open(spec: Spec, output: str, memory_seed: int, units: int, optimize: bool) -> Session:
    """The output at its hardest: declared stream depths, or hostile memory."""
    if output == "hls":
        return hls.open_session(spec, mode="bounded", optimize=False)
    from gemmgen.sim import rtl  # it imports cocotb, which the C++ does without

    return rtl.open_session(
        spec, memory="hostile", seed=memory_seed, units=units, optimize=optimize
    )


def shrink(runner: Runner, trial: Trial) -> tuple[Trial, str]:
    """The smallest failing trial found, and its message: empty if `trial` passes by itself."""
    [message] = runner([trial])
    tried = {trial}
    while message and len(tried) < _SHRINK_RUNS:
        candidate = next((other for other in _simpler(trial) if other not in tried), None)
        if candidate is None:
            break
        tried.add(candidate)
        [result] = runner([candidate])
        if result:
            trial, message = candidate, result
    return trial, message


def _simpler(trial: Trial) -> Iterator[Trial]:
    """Options go before sizes, and bold steps before small ones."""
    yield replace(trial, edges=False, scatter=False, share="", steps=(), per_item=False)
    yield replace(trial, edges=False)
    yield replace(trial, scatter=False)
    yield replace(trial, share="")
    yield replace(trial, per_item=False)
    for step in trial.steps:
        yield replace(trial, steps=tuple(other for other in trial.steps if other != step))
    if trial.problem.windows:
        yield from (replace(trial, problem=other) for other in simpler_windows(trial.problem))
        return
    for smaller in (lambda size: 1, lambda size: size // 2, lambda size: size - 1):
        for name in ("batch", "k", "n", "m"):
            if (size := getattr(trial.problem, name)) > 1:
                change: dict[str, Any] = {name: smaller(size)}
                yield replace(trial, problem=replace(trial.problem, **change))


def describe(report: Report, seed: int, problems: int) -> str:
    """One line for a design that passed, and all that is needed to repeat a failure."""
    s = report.spec
    lines = [
        f"{report.index:4} {'FAIL' if report.findings else 'ok  '} {report.seconds:5.1f} s  "
        f"{s.units} of {s.pes}x{s.lanes}x{s.k_width} tile {s.tile_n}x{s.tile_m} "
        f"bus {s.bus_bytes}x{s.b_ports} "
        f"{s.dtype},{s.b_dtype}>{s.acc_dtype}>{s.out_dtype} {s.map_op}/{s.reduce_op} "
        f"{','.join(s.layouts + s.epilogue)}{' programs' * s.programs}"
        f"{' convolution' * s.convolution}{f' window {s.window_lanes}' * bool(s.window_lanes)}"
        f"{f' stream {s.weights}' if s.weights else ''}"
    ]
    for finding in report.findings:
        lines.append(textwrap.indent(f"{finding.output}: {finding.message}", "     "))
        lines.append(
            f"     again: python -m gemmgen.sim.campaign --seed {seed} --start {report.index} "
            f"--designs 1 --problems {problems} --output {finding.output}"
        )
        lines.append(f"     spec = {s!r}")
        if finding.trial:
            arguments = f"spec, {finding.output!r}, {report.memory_seed}, [{finding.trial!r}]"
            lines.append(f"     smallest: run_trials({arguments})")
    return "\n".join(lines)


def _parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m gemmgen.sim.campaign", description=__doc__)
    parser.add_argument("--designs", type=int, default=10)
    parser.add_argument(
        "--problems", type=int, help="shared out over the designs; 17 each by default"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--start", type=int, default=0, help="number of the first design")
    parser.add_argument("--jobs", type=int, default=1, help="designs to run side by side")
    parser.add_argument("--output", choices=OUTPUTS, help="run only this one")
    options = parser.parse_args(argv)
    if options.problems is None:
        options.problems = 17 * options.designs
    if min(options.designs, options.problems, options.jobs) < 1:
        parser.error("--designs, --problems and --jobs must be at least 1")
    return options


def _start_pool(jobs: int) -> Pool:
    """Workers that ignore Ctrl-C from their start, so that only this process answers it."""
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        return multiprocessing.get_context("spawn").Pool(jobs)
    finally:
        signal.signal(signal.SIGINT, handler)


def main(argv: Sequence[str] | None = None) -> int:
    options = _parse(argv)
    each = ceil_div(options.problems, options.designs)
    outputs = (options.output,) if options.output else OUTPUTS
    job = partial(run_design, seed=options.seed, problems=each, outputs=outputs)
    indices = range(options.start, options.start + options.designs)
    failed = []
    try:
        # A missing tool is one error here, not a failure of every design.
        toolchain.verilator() if "rtl" in outputs else toolchain.compiler()
        with ExitStack() as stack:
            reports: Iterator[Report] = map(job, indices)
            if options.jobs > 1:
                reports = stack.enter_context(_start_pool(options.jobs)).imap(job, indices)
            for report in reports:
                print(describe(report, options.seed, each), flush=True)
                if report.findings:
                    failed.append(report.index)
    except GemmgenError as error:
        print(error, file=sys.stderr)
        return error.exit_status
    except KeyboardInterrupt:
        print("interrupted; go on from the next design with --start", file=sys.stderr)
        return 130
    verdict = f"designs {', '.join(map(str, failed))} failed" if failed else "all exact"
    blocks = sum(map(_is_block, indices))
    kernels = options.designs - blocks
    print(f"{kernels} kernels with {each * kernels} problems, {blocks} stream blocks: {verdict}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
