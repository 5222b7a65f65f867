"""Joins Python modules into the text of one file."""

import ast
import re
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache

#: Only a module's heading is parsed, since parsing all of the driver would slow `generate`.
_IMPORT = re.compile(r"^(import .*|from \S+ import (\([^)]*\)|.*))$", re.MULTILINE)


@dataclass(frozen=True)
class Part:
    """One module, without its docstring and imports."""

    title: tuple[str, ...]
    body: str
    #: What it takes from outside the joined file, as (module, name). The name is "" for `import`.
    imports: frozenset[tuple[str, str]]


@lru_cache(maxsize=64)
def read_part(source: str, only: Collection[str] | None = None) -> Part:
    """`only` names the top-level functions to keep, where the rest of a module is not wanted."""
    *_, last_import = _IMPORT.finditer(source)
    heading, body = ast.parse(source[: last_import.end()]), source[last_import.end() :]
    if only is not None:
        functions = (node for node in ast.parse(body).body if isinstance(node, ast.FunctionDef))
        kept = (ast.get_source_segment(body, node) or "" for node in functions if node.name in only)
        body = "\n\n\n".join(kept)

    imports = set()
    for node in heading.body:
        if isinstance(node, ast.Import):
            imports |= {(ast.unparse(alias), "") for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            imports |= {(node.module, alias.name) for alias in node.names}
    imports = {
        (module, name)
        for module, name in imports
        if module == "__future__" or (name in body and not module.startswith("gemmgen"))
    }
    # A sentence about being copied into the driver would be out of place in the copy.
    text = (ast.get_docstring(heading) or "").replace(". The driver holds", ".\n\nThe driver holds")
    title = "\n\n".join(p for p in text.split("\n\n") if not p.startswith("The driver holds"))
    return Part(tuple(title.splitlines()), body.strip("\n"), frozenset(imports))


def import_groups(parts: Iterable[Part]) -> list[list[str]]:
    """The import statements of all the parts: `__future__`, the standard library, the rest."""
    names: dict[str, set[str]] = defaultdict(set)
    for part in parts:
        for module, name in part.imports:
            names[module].add(name)
    groups: list[list[str]] = [[], [], []]
    # Only annotations use these, and PYNQ 2.7's numpy does not have them.
    if for_types := sorted(names.pop("numpy.typing", ())):
        names["typing"].add("TYPE_CHECKING")
        groups.append(["if TYPE_CHECKING:", f"    from numpy.typing import {', '.join(for_types)}"])
    for module in sorted(names, key=lambda module: ("" not in names[module], module)):
        is_standard = module.partition(".")[0] in sys.stdlib_module_names
        group = groups[0 if module == "__future__" else 1 if is_standard else 2]
        if "" in names[module]:
            group.append(f"import {module}")
        if members := sorted(names[module] - {""}, key=lambda name: (not name.isupper(), name)):
            group.append(f"from {module} import {', '.join(members)}")
    return groups
