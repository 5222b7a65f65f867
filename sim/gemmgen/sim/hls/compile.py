"""Builds the simulator of a design: the generated C++, the stand-ins and harness.cpp."""

import re
from collections.abc import Callable
from importlib import resources
from pathlib import Path

from gemmgen.base import cache, process, toolchain
from gemmgen.base.progress import Progress
from gemmgen.design.hls_sizing import skew_words
from gemmgen.design.spec import Spec
from gemmgen.emit import hls

#: Maps the generated files to others, to plant a fault.
Patch = Callable[[dict[str, str]], dict[str, str]]

#: A fused multiply-add would round once where the kernel rounds twice.
FLAGS = ("-std=c++14", "-ffp-contract=off", "-U_FORTIFY_SOURCE", "-I.", "-Isim", "-w")
#: The short loops that Vitis unrolls must be unrolled here too, or they take most of the time.
OPTIMIZE = ("-O2", "-fpeel-loops")
_SANITIZE = ("-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g1")
#: Each turn of a pipelined loop is a cycle on its process's clock.
_PIPELINE = re.compile(r"^#pragma HLS pipeline II=1\b.*", re.MULTILINE)
_HARNESS = ("harness.cpp", "monitor.h", "wire.h")


def with_clock(source: str) -> str:
    return _PIPELINE.sub("::gg_sim::Clock::tick();", source)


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
    for path in sources:
        sources[path] = with_clock(sources[path])
    for name in _HARNESS:
        sources[name] = (resources.files(__package__) / name).read_text(encoding="utf-8")
    distance = re.search(r"#pragma HLS dependence .*distance=(\w+)", sources["kernel/pe.h"])
    compiler = toolchain.compiler(progress)
    command = [
        *compiler.command,
        *FLAGS,
        *(_SANITIZE if sanitize else ()),
        *(OPTIMIZE if optimize else ["-O0"]),
        f"-DGG_TOP={spec.name}",
        f"-DGG_KERNEL={hls.namespace(spec)}",
        f"-DGG_DISTANCE={distance[1] if distance else 1}",
        f"-DGG_SKEW_WORDS={skew_words(spec)}",
        *(["-DGG_QUEUE"] if spec.programs else []),
        *(["-DGG_WINDOWS"] if spec.window_lanes else []),
        *("harness.cpp", "-o", "harness"),
    ]

    def compile_in(folder: Path) -> None:
        if progress:
            progress("compiling the HLS C++", 0, 0)
        cache.write_files(folder, sources)
        process.run(command, cwd=folder)

    key = [sources, command, compiler.version]
    return cache.entry("hls", key, compile_in, watch=["harness"], progress=progress) / "harness"
