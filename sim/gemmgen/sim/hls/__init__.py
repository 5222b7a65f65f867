"""Simulation of the HLS C++, compiled against the stand-ins for AMD's headers."""

import re
import tempfile
from collections.abc import Callable, Sequence
from importlib import resources
from pathlib import Path
from typing import Literal

from gemmgen.base import cache, process, toolchain
from gemmgen.base.errors import InputError
from gemmgen.base.progress import Progress
from gemmgen.design.spec import Spec
from gemmgen.emit import hls
from gemmgen.sim.cases.call import Call, Outcome
from gemmgen.sim.hls import geometry, wire

Patch = Callable[[dict[str, str]], dict[str, str]]

_STAGES = {"fast": "HLS C++", "bounded": "HLS C++ with bounded streams"}
#: A fused multiply-add would round once where the kernel rounds twice.
_FLAGS = ("-std=c++14", "-ffp-contract=off", "-U_FORTIFY_SOURCE", "-I.", "-Isim", "-w")
_SANITIZE = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g1")
#: The harness's own status when it cannot read or write its files.
_FILE_ERROR = 3


def run_hls(
    spec: Spec,
    calls: Sequence[Call],
    *,
    mode: Literal["fast", "bounded"] = "fast",
    sanitize: bool = False,
    trace: bool = False,
    patch: Patch | None = None,
    optimize: bool = True,
    progress: Progress | None = None,
) -> list[Outcome]:
    """Runs the calls in one process. It checks no rules.

    `fast` runs small calls in call order, as Vitis does, and large ones with deep but bounded
    streams. `bounded` holds every stream to its declared depth. Both share one build. `patch` maps
    the generated files to others, to plant a fault. An outcome's counters are the words, `compute`,
    and the bubbles, `hazard`, that went down the B chain.
    """
    if mode not in _STAGES:
        raise InputError(f"mode is {mode!r}, but it must be one of {', '.join(_STAGES)}")
    program = build(spec, sanitize=sanitize, patch=patch, optimize=optimize, progress=progress)
    total = sum(geometry.b_words(spec, geometry.problem_of(call)) for call in calls)

    def report(line: str) -> None:
        label, _, words = line.partition(" ")
        if progress and total and label == "words":
            progress(_STAGES[mode], min(int(words), total), total)

    outcomes: list[Outcome] = []
    with tempfile.TemporaryDirectory(prefix="gemmgen-hls-") as folder:
        inputs, outputs = Path(folder, "calls"), Path(folder, "outcomes")
        report("words 0")
        while waiting := calls[len(outcomes) :]:
            wire.write_calls(inputs, spec, waiting, bounded=mode == "bounded")
            outputs.write_bytes(b"")
            command: process.Command = [program, inputs, outputs, str(int(trace))]
            finished = process.run(command, on_line=report, check=False)
            if finished.returncode == _FILE_ERROR:
                raise finished.error()
            outcomes += wire.read_outcomes(outputs, spec, waiting, trace)
            if finished.returncode != 0:
                # A crash fails the call that was under way, or else the last. The rest start anew.
                del outcomes[len(calls) - 1 :]
                outcomes.append(Outcome(calls[len(outcomes)].buffers["c"].data, _crash(finished)))
    report(f"words {total}")
    return outcomes


def _crash(finished: process.Finished) -> str:
    lines = [line for line in finished.output.splitlines() if not line.startswith("words ")]
    return "\n".join([f"the C++ simulation {finished.ending}", *lines[:20]])


def build(
    spec: Spec,
    *,
    sanitize: bool = False,
    patch: Patch | None = None,
    optimize: bool = True,
    progress: Progress | None = None,
) -> Path:
    """The simulator of a design, from the cache if it is there. It serves every problem size."""
    files = hls.files(spec)
    files = patch(files) if patch else files
    sources = {path: text for path, text in files.items() if path.startswith(("kernel/", "sim/"))}
    for name in ("harness.cpp", "monitor.h"):
        sources[name] = (resources.files(__name__) / name).read_text(encoding="utf-8")
    distance = re.search(r"#pragma HLS dependence .*distance=(\w+)", sources["kernel/pe.h"])
    compiler = toolchain.compiler(progress)
    command = [
        *compiler.command,
        *_FLAGS,
        *(_SANITIZE if sanitize else ()),
        "-O2" if optimize else "-O0",
        f"-DGG_TOP={spec.name}",
        f"-DGG_KERNEL={hls.namespace(spec)}",
        f"-DGG_DISTANCE={distance[1] if distance else 1}",
        *("harness.cpp", "-o", "harness"),
    ]

    def compile_in(folder: Path) -> None:
        if progress:
            progress("compiling the HLS C++", 0, 0)
        for path, text in sources.items():
            (folder / path).parent.mkdir(exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
        process.run(command, cwd=folder)

    key = [sources, command, compiler.version]
    return cache.entry("hls", key, compile_in, watch=["harness"], progress=progress) / "harness"
