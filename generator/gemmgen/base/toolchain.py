"""Finds the tools that simulation needs, and fetches conda-forge's where the machine has none."""

import logging
import os
import platform
import re
import shlex
import shutil
import sys
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache as memoize
from pathlib import Path

from gemmgen.base import cache, process
from gemmgen.base.errors import ToolError
from gemmgen.base.progress import Progress

#: cocotb 2 cannot drive an older Verilator.
LEAST_VERILATOR = "5.036"
#: Set to anything but 0, this variable forbids the download.
NO_DOWNLOAD = "GEMMGEN_NO_DOWNLOAD"
DOWNLOAD = "Verilator, ccache and a C++ compiler from conda-forge (about 260 MB, 1.3 GB on disk)"
#: Puts a question to the user before the download. Without one, the download is only announced.
consent: ContextVar[Callable[[str], bool] | None] = ContextVar("consent", default=None)

_PACKAGES = [f"verilator >={LEAST_VERILATOR}", "ccache"]
_FETCHED_KEY = [_PACKAGES, platform.machine()]
_FETCHED_FILES = ("bin/verilator*", "bin/ccache", "bin/*-c++", "share/verilator/include/**/*")
_CONDA_COMPILER = f"{platform.machine()}-conda-linux-gnu-c++"


@dataclass(frozen=True)
class Compiler:
    """A C++ compiler. `version` is the first line of its `--version`, fit for a cache key."""

    command: tuple[str, ...]
    version: str

    @property
    def is_clang(self) -> bool:
        return "clang" in self.version


@dataclass(frozen=True)
class Verilator:
    path: Path
    version: str
    #: The folder that holds `include/verilated.h`.
    root: Path
    #: To add to the environment when running it.
    env: dict[str, str] = field(default_factory=dict)

    @property
    def is_new_enough(self) -> bool:
        return float(self.version) >= float(LEAST_VERILATOR)


def compiler(progress: Progress | None = None) -> Compiler:
    """The machine's C++ compiler, else the fetched one."""
    found = find_compiler()
    if found is None:
        _fetch("no C++ compiler was found", "install g++", progress)
        found = find_compiler()
    if found is None:
        raise ToolError("the fetched C++ compiler does not run here; install g++ or set CXX")
    return found


def verilator(progress: Progress | None = None) -> Verilator:
    """A Verilator that is new enough: the one on PATH, else the fetched one."""
    found = find_verilator()
    if found is None or not found.is_new_enough:
        reason = f"{found.path} is version {found.version}" if found else "no Verilator was found"
        _fetch(reason, f"put Verilator {LEAST_VERILATOR} or newer on PATH", progress)
        found = find_verilator()
    if found is None or not found.is_new_enough:
        raise ToolError(
            f"the fetched Verilator does not run here; put {LEAST_VERILATOR} or newer on PATH"
        )
    return found


def find_compiler() -> Compiler | None:
    """$CXX, else a compiler on PATH, else one fetched earlier. Fetches nothing."""
    if chosen := os.environ.get("CXX", "").strip():
        found = _probe_compiler((chosen,) if shutil.which(chosen) else tuple(shlex.split(chosen)))
        if found is None:
            raise ToolError(f"CXX is {chosen!r}, which does not run; correct it or unset it")
        return found
    for name in ("g++", "c++", "clang++", _CONDA_COMPILER):
        if (path := shutil.which(name)) and (found := _probe_compiler((path,))):
            return found
    prefix = _fetched()
    return _probe_compiler((str(prefix / "bin" / _CONDA_COMPILER),)) if prefix else None


def find_verilator() -> Verilator | None:
    """The best Verilator at hand, which may be too old. Fetches nothing."""
    path = shutil.which("verilator")
    found = _probe_verilator(Path(path), None) if path else None
    if (found is None or not found.is_new_enough) and (prefix := _fetched()):
        # The binary itself: the Perl wrapper cannot start from a path with a space in it.
        return _probe_verilator(prefix / "bin/verilator_bin", prefix / "share/verilator") or found
    return found


def ccache() -> Path | None:
    """ccache, if it is on PATH or was fetched."""
    if path := shutil.which("ccache"):
        return Path(path)
    prefix = _fetched()
    return prefix / "bin/ccache" if prefix else None


def libpython() -> Path:
    """This Python's shared library, which cocotb loads into the simulator."""
    from find_libpython import find_libpython

    path = os.environ.get("LIBPYTHON_LOC") or find_libpython()
    if not path or not Path(path).is_file() or Path(path).suffix == ".a":
        version = f"{sys.version_info.major}.{sys.version_info.minor}"
        raise ToolError(
            f"RTL simulation needs Python as a shared library, and {sys.executable} has none; "
            f"install libpython{version} (Debian, Ubuntu) or python3-libs (Fedora), or use a "
            "Python built with --enable-shared. `--backend hls` works without it"
        )
    return Path(path)


def download_forbidden() -> bool:
    return os.environ.get(NO_DOWNLOAD, "") not in ("", "0")


@memoize
def _probe_compiler(command: tuple[str, ...]) -> Compiler | None:
    try:
        output = process.run([*command, "--version"]).output
    except ToolError:
        return None
    return Compiler(command, output.partition("\n")[0])


@memoize
def _probe_verilator(path: Path, root: Path | None) -> Verilator | None:
    env = {"VERILATOR_ROOT": str(root)} if root else {}
    try:
        output = process.run([path, "-V"], env=env).output
    except ToolError:
        return None
    version = re.search(r"Verilator (\d+\.\d+)", output)
    # The compiled-in root is listed first, and the environment's, which wins, after it.
    roots = re.findall(r"^\s*VERILATOR_ROOT\s*= (\S.*)$", output, re.MULTILINE)
    return Verilator(path, version[1], Path(roots[-1]), env) if version and roots else None


def _fetched() -> Path | None:
    return cache.lookup("tools", _FETCHED_KEY)


def _fetch(reason: str, remedy: str, progress: Progress | None) -> None:
    def say(message: str) -> None:
        if progress:
            progress(message, 0, 0)
        else:
            logging.getLogger("gemmgen").warning(message)

    def install(prefix: Path) -> None:
        plan = f"{DOWNLOAD} into {prefix.parent}"
        if (ask := consent.get()) is None:
            say(f"{reason}; fetching {plan}; --no-download forbids this")
        elif not ask(f"{reason}. Fetch {plan}?"):
            raise ToolError(f"{reason}, and the download was declined; {remedy}")
        finished = process.run(
            [sys.executable, "-m", "gemmgen.base.fetch", prefix, *_PACKAGES],
            on_line=lambda line: say(line) if line.startswith("downloading") else None,
            check=False,
        )
        if finished.returncode != 0:
            cause = finished.output.strip().rpartition("\n")[2] or finished.ending
            raise ToolError(f"{reason}, and the download failed ({cause}); try again, or {remedy}")

    if download_forbidden():
        raise ToolError(
            f"{reason}, and downloads are forbidden (--no-download or {NO_DOWNLOAD}); "
            f"{remedy}, or allow fetching {DOWNLOAD}"
        )
    cache.entry("tools", _FETCHED_KEY, install, watch=_FETCHED_FILES, progress=progress)
    _probe_compiler.cache_clear()
    _probe_verilator.cache_clear()
