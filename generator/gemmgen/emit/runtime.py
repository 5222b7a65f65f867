"""Copies of gemmgen_runtime for a generated project, which runs without gemmgen."""

import re
from collections.abc import Iterator
from functools import cache
from importlib.util import find_spec
from pathlib import Path

PACKAGE = "gemmgen_runtime"

#: A module imports by its full name whatever must be copied with it from outside its package.
_IMPORT = re.compile(rf"from ({PACKAGE}[\w.]*) import (\([^)]*|.*)")
_NAME = re.compile(r"\w+")


def files(*modules: str) -> dict[str, str]:
    """The text of each file, by its path from the folder that holds the package.

    The copy holds `modules`, such as "design" or "reference.epilogue", and all that they import. A
    package comes with all its modules.
    """
    library = _library()
    named = tuple(f"{PACKAGE}.{module}." for module in modules)
    waiting = [module for module in library if f"{module}.".startswith(named)]
    needed: set[str] = set()
    while waiting:
        module = waiting.pop()
        if module in library and module not in needed:
            needed.add(module)
            waiting += _imports(module)
    return {path: _text(module) for module, (path, _) in library.items() if module in needed}


def _installed() -> Path:
    """The folder of the whole runtime, even if a project's part of it was imported first."""
    found = find_spec(f"{PACKAGE}.emulator")  # which no project holds
    assert found and found.origin
    return Path(found.origin).parent


@cache
def _library() -> dict[str, tuple[str, Path]]:
    """The path and the file of every module, by its full name."""
    return {
        path.removesuffix(".py").removesuffix("/__init__").replace("/", "."): (path, file)
        for path, file in _sources(_installed(), PACKAGE)
    }


@cache
def _text(module: str) -> str:
    return _library()[module][1].read_text(encoding="utf-8")


def _imports(module: str) -> Iterator[str]:
    """Its own package, and each name that it imports from the runtime."""
    yield module.rpartition(".")[0]
    for parent, names in _IMPORT.findall(_text(module)):
        yield parent
        yield from (f"{parent}.{name}" for name in _NAME.findall(names))


def _sources(folder: Path, path: str) -> Iterator[tuple[str, Path]]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith(".py"):
            yield f"{path}/{entry.name}", entry
        elif entry.name != "__pycache__" and entry.is_dir():
            yield from _sources(entry, f"{path}/{entry.name}")
