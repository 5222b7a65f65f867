"""Builds a stream block's C++ or RTL with a test bench, and plays frames through it."""

import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import numpy as np

from gemmgen.base import cache, process, toolchain
from gemmgen.base.errors import InputError, ToolError
from gemmgen.base.progress import Progress
from gemmgen.design.spec import Spec
from gemmgen.design.stream_block import BuiltIn, StreamBlock
from gemmgen.emit import rtl
from gemmgen.emit.hls import stream_block as hls
from gemmgen.sim.hls.compile import FLAGS, OPTIMIZE, with_clock
from gemmgen.sim.stream.frames import Frame
from gemmgen.timing.stream_block import frame_cycles
from gemmgen_runtime.intmath import ceil_div, round_up

#: Cycles that random stalls may add to a time in which no word passes.
_STALL_CYCLES = 20_000
_VERILATOR_OPTIONS = ("--assert", "--x-initial", "unique", "-Wno-fatal", "--no-timing")
#: The status with which a simulator says that the machine is at fault.
_SYSTEM_ERROR = 3


@dataclass(frozen=True)
class Played:
    """The frames of C, and the cycles of each from the first word of its A."""

    frames: list[Frame]
    cycles: list[int]
    #: Why the run ended early; empty if it did not.
    failure: str


def build_hls(
    spec: Spec,
    built_in: BuiltIn | None = None,
    *,
    optimize: bool = True,
    progress: Progress | None = None,
) -> Path:
    files = hls.files(spec, built_in)
    sources = {path: with_clock(text) for path, text in files.items() if "/" in path}
    sources |= _read("hls_main.cpp")
    compiler = toolchain.compiler(progress)
    command = [*compiler.command, *FLAGS, *(OPTIMIZE if optimize else ["-O0"])]
    command += [*_defines(spec, not built_in), f"-DGG_TOP={spec.name}"]

    def build(folder: Path) -> None:
        if progress:
            progress("compiling the HLS C++", 0, 0)
        cache.write_files(folder, sources)
        process.run([*command, "hls_main.cpp", "-o", "harness"], cwd=folder)

    key = [sources, command, compiler.version]
    return cache.entry("hls", key, build, watch=["harness"], progress=progress) / "harness"


def rtl_sources(spec: Spec, built_in: BuiltIn | None = None) -> dict[str, str]:
    """In compile order."""
    files = rtl.files(spec, built_in)
    return {name: files[name] for name in files["files.f"].split()}


def verilate_top(
    sources: Mapping[str, str],
    top: str,
    spec: Spec,
    loads: bool,
    *,
    options: Sequence[str] = (),
    waves: Path | None = None,
    optimize: bool = True,
    progress: Progress | None = None,
) -> Path:
    """The simulator of a module with a block's ports, which has s_axis_b if it `loads`."""
    from gemmgen.sim.rtl import bench_build, verilate  # they import cocotb

    options, defines, libraries = [*_VERILATOR_OPTIONS, *options], _defines(spec, loads), []
    if waves:
        kind = waves.suffix.lower()[1:]
        if kind not in bench_build.WAVES:
            raise InputError(f"waves is {str(waves)!r}, but its name must end in .vcd or .fst")
        options += bench_build.waves_options(kind)
        defines += bench_build.waves_defines(kind)
        libraries.append(bench_build.waves_library(kind, progress))
    return verilate.executable(
        {**sources, **_read("rtl_main.cpp")},
        top,
        options=options,
        defines=defines,
        libraries=libraries,
        optimize=optimize,
        progress=progress,
    )


def play_hls(program: Path, spec: Spec, frames: Sequence[Frame], *, bounded: bool) -> Played:
    """Only a run with `bounded` streams has cycles."""
    return _play(program, spec, frames, ["bounded"] * bounded)


def play_rtl(
    program: Path,
    spec: Spec,
    frames: Sequence[Frame],
    *,
    stalls: bool = False,
    seed: int = 0,
    waves: Path | None = None,
) -> Played:
    block = StreamBlock(spec)
    patience = _STALL_CYCLES + 4 * frame_cycles(spec, spec.tile_n, "rtl") + block.k * spec.tile_m
    rows = sum(ceil_div(len(f.words), block.a_words) for f in frames if f.port == "a")
    options = [seed, int(stalls), patience, rows * block.c_words, *([waves] if waves else [])]
    return _play(program, spec, frames, list(map(str, options)))


def _play(program: Path, spec: Spec, frames: Sequence[Frame], options: list[str]) -> Played:
    size = spec.bus_bytes
    flags = [(name, "u1") for name in ("port", "last", "user", "alone")]
    layout = np.dtype([("cycles", "u8"), *flags, ("", "V4"), ("data", "u1", round_up(size, 8))])
    with tempfile.TemporaryDirectory(prefix="gemmgen-") as folder:
        given, taken = Path(folder, "input"), Path(folder, "output")
        with given.open("wb") as file:
            for frame in frames:
                records = np.zeros(len(frame.words), layout)
                records["port"], records["alone"] = ord(frame.port), frame.alone
                records["last"][-1], records["user"][-1] = True, frame.faulty
                records["data"][:, :size] = frame.words
                file.write(records.tobytes())
        finished = process.run([program, given, taken, *options], check=False)
        if finished.returncode == _SYSTEM_ERROR or not taken.exists():
            raise ToolError(f"the simulator {finished.ending}: {finished.output.strip()}")
        data = taken.read_bytes()
    records = np.frombuffer(data, layout, len(data) // layout.itemsize)
    failure = ""
    if finished.returncode:
        failure = finished.output.strip().removeprefix("FAIL: ") or f"it {finished.ending}"
    elif (records["user"] > records["last"]).any():
        failure = "TUSER is set before the end of a frame"
    *whole, _ = np.split(records, np.flatnonzero(records["last"]) + 1)
    return Played(
        [Frame("c", words["data"][:, :size], bool(words["user"][-1])) for words in whole],
        [int(words["cycles"][-1]) for words in whole],
        failure,
    )


def _defines(spec: Spec, loads: bool) -> list[str]:
    return [f"-DGG_BYTES={spec.bus_bytes}", f"-DGG_LOADS={loads:d}"]


def _read(main: str) -> dict[str, str]:
    folder = resources.files(__package__)
    return {name: (folder / name).read_text(encoding="utf-8") for name in (main, "records.h")}
