"""Builds a design's simulator: its RTL, the bench of tb/ and cocotb's VPI library."""

import re
from collections.abc import Callable
from importlib import resources
from pathlib import Path

from cocotb_tools import config as cocotb_config

from gemmgen.base.errors import InputError, ToolError
from gemmgen.base.jinja import render
from gemmgen.base.progress import Progress
from gemmgen.design.spec import Spec
from gemmgen.emit import rtl
from gemmgen.sim.foreign import ForeignKernel
from gemmgen.sim.rtl import verilate
from gemmgen_runtime.registers import ADDRESS_BITS

#: Turns the generated files into others, to plant a fault.
Patch = Callable[[dict[str, str]], dict[str, str]]

BENCH_TOP = "gg_bench"

_MEMORY = (
    "axi_port.h",
    "timing.h",
    "axi_port.cpp",
    "regular_timing.cpp",
    "hostile_timing.cpp",
    "memory.cpp",
)
_BENCH = (
    "gg_bench.vlt",
    "gg_bench_pkg.sv",
    "gg_handshake_checker.sv",
    "gg_bench_memory.sv",
)
#: What looks inside our own kernel.
_PROBES = (
    "gg_credit_checker.sv",
    "gg_hazard_checker.sv",
    "gg_stream_recorder.sv",
    "gg_bench_binds.sv",
)
#: Lint is a test's job, and a planted fault may fail it.
_OPTIONS = (
    *("-Wno-fatal", "-Wno-lint", "-Wno-style", "--no-timing", "--output-split", "0"),
    *("--timescale", "1ps/1ps", "--x-assign", "unique", "--x-initial", "unique"),
    # A compiler's time grows faster than the length of a function.
    *("--no-decoration", "--output-split-cfuncs", "300"),
)
#: Our own kernel is built without the cells' assertions. The probes check the same, and also
#: stop the call and explain a hang.
_OWN_OPTIONS = (*_OPTIONS, "-DSYNTHESIS")
#: For any build of `kernel_sources`.
KERNEL_OPTIONS = (*_OWN_OPTIONS, "-fno-dfg")
_FOREIGN_OPTIONS = (
    *(*_OPTIONS, "-fno-dfg", "--assert"),
    *("--timescale-override", "1ps/1ps", "--error-limit", "3"),
)
_PE = "array/gg_pe.sv"
#: What runs from one PE to the next.
_LINKS = ("control", "a", "b", "drain")
WAVES = {"vcd": "--trace", "fst": "--trace-fst"}


def memory_library(progress: Progress | None = None) -> Path:
    return verilate.shared_library("memory", _read(*_MEMORY), progress=progress)


def kernel_sources(spec: Spec, patch: Patch | None = None) -> dict[str, str]:
    """The design's SystemVerilog in compile order, after Verilator's settings for it."""
    files = rtl.files(spec)
    files = patch(files) if patch else files
    return {**_read("shared_pe.vlt"), **{name: files[name] for name in files["files.f"].split()}}


def build(
    spec: Spec,
    *,
    bare: bool = False,
    waves: str | None = None,
    patch: Patch | None = None,
    foreign: ForeignKernel | None = None,
    optimize: bool = True,
    progress: Progress | None = None,
) -> Path:
    """The simulator, from the cache if it is there. `waves` is "vcd" or "fst".

    A `bare` one has the kernel itself as its top, with every port open to cocotb. A `foreign`
    kernel takes the place of ours.
    """
    kernel = _read("shared_pe.vlt") if foreign else kernel_sources(spec, patch)
    sources = {**kernel, **_read("simulator.h", "design.cpp")}
    options, defines = [*(_FOREIGN_OPTIONS if foreign else KERNEL_OPTIONS), "--vpi"], []
    libraries: list[str | Path] = [_main_loop(progress)]
    if bare:
        sources = {"gg_ports.vlt": render("bench/ports.vlt.j2", spec=spec), **sources}
    else:
        top = render("bench/gg_bench.sv.j2", spec=spec, address_bits=ADDRESS_BITS, foreign=foreign)
        probes = {} if foreign else _probes(kernel)
        sources = {**_read(*_BENCH), **probes, **sources, "gg_bench.sv": top}
        libraries.append(memory_library(progress))
    if foreign:
        options += foreign.options
    elif not waves and _is_large(spec):
        libraries.insert(0, _pe_model(spec, sources, progress))
        sources = {**_read("pe_proxy.vlt"), **sources, _PE: _pe_proxy(sources[_PE])}
        options += ["--expand-limit", "4"]  # a link is then one copy, not one for each 32 bits
    if waves:
        options += waves_options(waves)
        defines += waves_defines(waves)
        libraries.append(waves_library(waves, progress))
    try:
        return verilate.executable(
            sources,
            spec.name if bare else BENCH_TOP,
            options=options,
            files=foreign.sources if foreign else (),
            defines=defines,
            libraries=libraries,
            optimize=optimize,
            progress=progress,
        )
    except ToolError as error:
        if foreign and (
            faults := re.findall(r"^%Error\S* (\S.*:\d+:.*)", str(error), re.MULTILINE)
        ):
            raise _unreadable(foreign, faults) from None
        raise


def _unreadable(kernel: ForeignKernel, faults: list[str]) -> InputError:
    lines = [f"Verilator cannot build the Verilog in {kernel.folder}:", *dict.fromkeys(faults)]
    if any(re.search("(Cannot find|Can.t resolve).* module", fault) for fault in faults):
        lines.append(
            "Put the missing module's Verilog in that folder, and in files.f if there is one. "
            "Vitis gives none for AMD's floating-point cores."
        )
    return InputError("\n  ".join(lines))


def _read(*names: str) -> dict[str, str]:
    folder = resources.files(__package__) / "tb"
    return {name: (folder / name).read_text(encoding="utf-8") for name in names}


def _probes(kernel: dict[str, str]) -> dict[str, str]:
    """The checkers, bound only into the modules that the kernel has."""
    probes, modules = _read(*_PROBES), {Path(name).stem for name in kernel}
    probes["gg_bench_binds.sv"] = re.sub(
        r"(?m)^bind (\w+) [^;]*;",
        lambda bind: bind[0] if bind[1] in modules else "",
        probes["gg_bench_binds.sv"],
    )
    return probes


def _is_large(spec: Spec) -> bool:
    """Whether verilating one PE on its own saves more time than it costs."""
    return spec.pes >= 8 and spec.multipliers >= (128 if spec.acc.is_float else 512)


def _pe_proxy(source: str) -> str:
    """A module with the PE's own parameters and ports."""
    header = source[source.index("module gg_pe") : source.index("\n);") + len("\n);")]
    return render("bench/gg_pe_proxy.sv.j2", header=header)


def _pe_model(spec: Spec, sources: dict[str, str], progress: Progress | None) -> Path:
    parameters = re.findall(r"localparam \S+ (?:Shape|Arith) = [^;]*;", sources[f"{spec.name}.sv"])
    modules = {name: sources[name] for name in rtl.files(spec) if "/gg_" in name}
    top = render("bench/gg_pe_top.sv.j2", parameters=parameters, links=_LINKS)
    return verilate.linkable(
        {**modules, "gg_pe_top.sv": top, **_read("pe_model.cpp")},
        "gg_pe_top",
        "Vpe",
        options=_OWN_OPTIONS,
        progress=progress,
    )


def _main_loop(progress: Progress | None) -> Path:
    vpi = cocotb_config.libs_dir / "libcocotbvpi_verilator.so"
    return verilate.runtime_library(
        "main-loop",
        (),
        sources=_read("simulator.h", "simulator.cpp"),
        libraries=[verilate.runtime(progress), vpi, "-Xlinker", f"-rpath={vpi.parent}"],
        progress=progress,
    )


def waves_options(kind: str) -> list[str]:
    return [WAVES[kind], "--trace-structs", "--trace-max-width", "4096"]


def waves_defines(kind: str) -> list[str]:
    return ["-DVM_TRACE=1", f"-DVM_TRACE_{kind.upper()}=1"]


def waves_library(kind: str, progress: Progress | None) -> Path:
    part, needs = f"verilated_{kind}_c.cpp", ["-llz4", "-lz"] if kind == "fst" else []
    libraries: list[str | Path] = [verilate.runtime(progress), *needs]
    try:
        return verilate.runtime_library(
            f"{kind}-writer", [part], libraries=libraries, progress=progress
        )
    except ToolError as error:
        if not any(name in str(error) for name in ("lz4", "zlib.h", "-lz")):
            raise
        raise ToolError(
            "FST waves need the lz4 and zlib headers; install them (liblz4-dev and zlib1g-dev on "
            "Debian and Ubuntu), or name a .vcd file"
        ) from error
