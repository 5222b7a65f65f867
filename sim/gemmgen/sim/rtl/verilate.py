"""From SystemVerilog and C++ to a cached executable.

The compiler is called directly. Verilator's makefiles cannot build under a path with a space, and
would compile its runtime again for each design; here the runtime and its precompiled header are
cache entries that all designs share.
"""

import os
import re
import shutil
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from gemmgen.base import cache, process, toolchain
from gemmgen.base.progress import Progress

_FLAGS = ("-std=gnu++17", "-w", "-pipe", "-faligned-new", "-fno-stack-protector", "-DVERILATOR=1")
#: For the generated C++, which neither throws nor catches.
_MODEL_FLAGS = ("-fno-exceptions", "-fno-asynchronous-unwind-tables")
#: The parts of Verilator's runtime that every design needs, the slowest to compile first.
_RUNTIME = ("verilated_vpi.cpp", "verilated.cpp", "verilated_dpi.cpp", "verilated_threads.cpp")
_PRECOMPILED = ("verilated.h", "verilated_dpi.h")
#: Generated C++ that is worth a compiler process of its own, by optimisation level.
_UNIT_BYTES = {"-O0": 3_000_000, "-O1": 600_000}


def shared_library(
    name: str,
    sources: Mapping[str, str],
    *,
    flags: Sequence[str] = (),
    libraries: Sequence[str | Path] = (),
    progress: Progress | None = None,
) -> Path:
    """Compiles C++ files, given by name and text, into a cached shared library."""
    compiler = toolchain.compiler(progress)

    def build(folder: Path) -> None:
        cache.write_files(folder, sources)
        units = [unit for unit in sources if unit.endswith(".cpp")]
        commands = [["-O1", "-fPIC", *flags, "-c", unit] for unit in units]
        _compile(folder, commands, f"compiling the {name} (once)", progress, use_ccache=True)
        _link(folder, f"lib{name}.so", ["-shared", *libraries, "-pthread"])

    key = [compiler.version, _FLAGS, sources, flags, libraries]
    return cache.entry(name, key, build, progress=progress) / f"lib{name}.so"


def runtime_library(
    name: str,
    parts: Sequence[str],
    *,
    sources: Mapping[str, str] | None = None,
    libraries: Sequence[str | Path] = (),
    progress: Progress | None = None,
) -> Path:
    """A shared library of files from Verilator's include folder, and of `sources` that use them."""
    verilator = toolchain.verilator(progress)
    units = {part: f"// Verilator {verilator.version}\n#include <{part}>\n" for part in parts}
    return shared_library(
        name,
        {**{f"use_{part}": text for part, text in units.items()}, **(sources or {})},
        flags=_includes(verilator),
        libraries=libraries,
        progress=progress,
    )


def runtime(progress: Progress | None = None) -> Path:
    """Verilator's runtime as a shared library."""
    # Clang leaves a query on an atomic to the library, where GCC answers it inline.
    atomic = toolchain.compiler(progress).is_clang and sys.platform == "linux"
    libraries = ["-latomic"] if atomic else []
    return runtime_library("runtime", _RUNTIME, libraries=libraries, progress=progress)


def executable(
    sources: Mapping[str, str],
    top: str,
    *,
    options: Sequence[str] = (),
    files: Sequence[Path] = (),
    defines: Sequence[str] = (),
    libraries: Sequence[str | Path] = (),
    optimize: bool = True,
    progress: Progress | None = None,
) -> Path:
    """Builds the model `Vtop` of the module `top`, with a C++ main, and returns the program.

    `sources` maps names to text: .vlt and .sv files in compile order, .cpp and .h files for the
    main. `options` go to Verilator. `files` are compiled after `sources`, which must change when
    they do. Without `optimize` the build is as quick as it can be.
    """
    link = [*libraries, runtime(progress), "-pthread"]
    return _model(sources, top, "Vtop", options, defines, link, optimize, progress, files)


def linkable(
    sources: Mapping[str, str],
    top: str,
    prefix: str,
    *,
    options: Sequence[str] = (),
    progress: Progress | None = None,
) -> Path:
    """Like `executable`, but gives an object file to link into one, with the model `prefix`."""
    return _model(sources, top, prefix, options, (), ["-r", "-nostdlib"], True, progress)


def _model(
    sources: Mapping[str, str],
    top: str,
    prefix: str,
    options: Sequence[str],
    defines: Sequence[str],
    link: Sequence[str | Path],
    optimize: bool,
    progress: Progress | None,
    files: Sequence[Path] = (),
) -> Path:
    verilator, compiler = toolchain.verilator(progress), toolchain.compiler(progress)
    hdl = [name for name in sources if name.endswith((".vlt", ".sv", ".v"))] + list(map(str, files))
    arguments = ["--cc", "--prefix", prefix, "--top-module", top, "--Mdir", ".", *options, *hdl]
    name, subject = ("model.o", "PE") if "-r" in link else ("simulator", "design")

    def build(folder: Path) -> None:
        if progress:
            progress(f"verilating the {subject}", 0, 0)
        cache.write_files(folder, sources)
        process.run([verilator.path, *arguments], cwd=folder, env=verilator.env)
        flags = [*_MODEL_FLAGS, *_includes(verilator), *defines]
        commands: list[process.Command] = [
            [level, *flags, "-include", _precompiled_header(level, progress), "-c", unit]
            for unit, level in _group_units(folder, optimize).items()
        ]
        _compile(folder, commands, f"compiling the {subject}", progress, use_ccache=optimize)
        _link(folder, name, link)

    key = [verilator.version, compiler.version, sources, arguments, defines, link, optimize]
    return cache.entry("rtl", key, build, progress=progress) / name


def _includes(verilator: toolchain.Verilator) -> list[str]:
    return [f"-I{verilator.root / 'include'}", f"-I{verilator.root / 'include/vltstd'}"]


def _group_units(folder: Path, optimize: bool) -> dict[str, str]:
    """Joins the C++ files into few translation units, and gives each one's optimisation level."""
    levels: dict[str, list[Path]] = {}
    for path in sorted(folder.glob("*.cpp"), key=lambda path: (-path.stat().st_size, path.name)):
        runs_once = re.search(r"__Slow|__Syms", path.name)
        levels.setdefault("-O1" if optimize and not runs_once else "-O0", []).append(path)
    units = {}
    for level, paths in sorted(levels.items(), reverse=True):
        count = 1 + sum(path.stat().st_size for path in paths) // _UNIT_BYTES[level]
        count = min(count, len(paths), process.cores())
        for index in range(count):
            name = f"unit{level}-{index}.cc"
            lines = [f'#include "{path.name}"\n' for path in paths[index::count]]
            (folder / name).write_text("".join(lines))
            units[name] = level
    return units


def _precompiled_header(level: str, progress: Progress | None) -> Path:
    verilator, compiler = toolchain.verilator(progress), toolchain.compiler(progress)
    command = [*compiler.command, *_FLAGS, level, *_MODEL_FLAGS, *_includes(verilator)]
    command += ["-fpch-instantiate-templates"] if compiler.is_clang else []

    def build(folder: Path) -> None:
        cache.write_files(
            folder, {"common.h": "".join(f"#include <{name}>\n" for name in _PRECOMPILED)}
        )
        process.run([*command, "-x", "c++-header", "common.h", "-o", "common.h.gch"], cwd=folder)

    key = [verilator.version, compiler.version, command, _PRECOMPILED]
    return cache.entry("header", key, build, progress=progress) / "common.h"


def _compile(
    folder: Path,
    commands: Sequence[process.Command],
    stage: str,
    progress: Progress | None,
    *,
    use_ccache: bool,
) -> None:
    compiler, ccache = toolchain.compiler(progress), toolchain.ccache()
    launcher = [ccache] if ccache and use_ccache and "ccache" not in compiler.command[0] else []

    def report(done: int) -> None:
        if progress:
            progress(stage, done, len(commands))

    report(0)
    process.run_all(
        [[*launcher, *compiler.command, *_FLAGS, *command] for command in commands],
        cwd=folder,
        env={
            "CCACHE_SLOPPINESS": "pch_defines,time_macros,include_file_mtime,include_file_ctime",
            "CCACHE_DIR": os.environ.get("CCACHE_DIR") or str(cache.root() / "ccache"),
        },
        on_done=report,
    )


def _link(folder: Path, name: str, arguments: Sequence[str | Path]) -> None:
    """Links the folder's objects, and leaves nothing else in it."""
    objects = sorted(path.name for path in folder.glob("*.o"))
    command = [*toolchain.compiler().command, *objects, *arguments, "-o", name]
    process.run(command, cwd=folder)
    for path in folder.iterdir():
        if path.is_dir():
            shutil.rmtree(path)
        elif path.name != name:
            path.unlink()
