"""Joins Python modules into the text of one file."""

import ast
import sys
from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import lru_cache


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
    tree, lines = ast.parse(source), source.splitlines()
    heading = [node for node in tree.body if isinstance(node, ast.Import | ast.ImportFrom)]
    kept = [node for node in tree.body[1:] if node not in heading]
    body = "\n".join(lines[heading[-1].end_lineno :])
    if only is not None:
        kept = [node for node in kept if isinstance(node, ast.FunctionDef) and node.name in only]
        body = "\n\n\n".join("\n".join(lines[node.lineno - 1 : node.end_lineno]) for node in kept)

    used = {name.id for node in kept for name in ast.walk(node) if isinstance(name, ast.Name)}
    imports = set()
    for node in heading:
        for alias in node.names:
            if isinstance(node, ast.Import):
                imports.add((ast.unparse(alias), ""))
            elif node.level or not node.module or node.module.startswith("gemmgen"):
                continue
            elif alias.name in used or node.module == "__future__":
                imports.add((node.module, alias.name))
    # A sentence about being copied into the driver would be out of place in the copy.
    text = (ast.get_docstring(tree) or "").replace(". The driver holds", ".\n\nThe driver holds")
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
        if members := sorted(names[module] - {""}):
            group.append(f"from {module} import {', '.join(members)}")
    return groups
