"""Copies of gemmgen_runtime for a generated project, which runs without gemmgen."""

import re
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable

PACKAGE = "gemmgen_runtime"

#: The runtime imports its own modules by their full names.
_IMPORT = re.compile(
    rf"^ *(?:from|import) ({PACKAGE}[\w.]*)(?: import (\([^)]*|.*))?", re.MULTILINE
)


def files(*modules: str) -> dict[str, str]:
    """The text of each file, by its path from the folder that holds the package.

    `modules`, such as "design" or "reference.epilogue", limits the copy to those modules and all
    that they import. A package comes with all its modules.
    """
    sources = dict(_sources(resources.files(PACKAGE), PACKAGE))
    if not modules:
        return sources
    paths = {
        path.removesuffix(".py").removesuffix("/__init__").replace("/", "."): path
        for path in sources
    }
    needed: set[str] = set()
    named = tuple(f"{PACKAGE}.{module}." for module in modules)
    waiting = [module for module in paths if f"{module}.".startswith(named)]
    while waiting:
        module = waiting.pop()
        if paths[module] in needed:
            continue
        needed.add(paths[module])
        imported = [module.rpartition(".")[0]]
        for parent, names in _IMPORT.findall(sources[paths[module]]):
            imported += [parent, *(f"{parent}.{name}" for name in re.findall(r"\w+", names))]
        waiting += [name for name in imported if name in paths]
    return {path: text for path, text in sources.items() if path in needed}


def _sources(folder: Traversable, path: str) -> Iterator[tuple[str, str]]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _sources(entry, f"{path}/{entry.name}")
        elif entry.name.endswith(".py"):
            yield f"{path}/{entry.name}", entry.read_text(encoding="utf-8")
