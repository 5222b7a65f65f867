"""The one Jinja environment."""

import os
from contextlib import suppress
from functools import cache
from typing import Any

import jinja2

from gemmgen.base.cache import root as cache_root
from gemmgen.base.errors import ToolError
from gemmgen.base.version import __version__

_LINE_LENGTH = 96


def _compiled_templates() -> jinja2.BytecodeCache | None:
    """Keeping them halves the time of `generate`, which also works with no cache to write to."""
    with suppress(ToolError, OSError):
        folder = cache_root() / "templates" / f"{__version__}-jinja{jinja2.__version__}"
        folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            return jinja2.FileSystemBytecodeCache(str(folder))
    return None


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gemmgen.templates", ""),
        bytecode_cache=_compiled_templates(),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        optimized=False,  # most templates are rendered once, so compiling is the larger cost
    )
    environment.globals["version"] = __version__
    environment.filters["comma_list"] = _comma_list
    return environment


def _comma_list(lines: str, indent: int = 4) -> str:
    """Parameters or arguments, given one to a line, as an indented list that fills its lines."""
    rows: list[str] = []
    for item in filter(None, lines.splitlines()):
        if rows and len(rows[-1]) + len(item) < _LINE_LENGTH:
            rows[-1] += f", {item}"
        else:
            rows.append(item.rjust(indent + len(item)))
    return ",\n".join(rows)


def render(template: str, /, **context: Any) -> str:
    """The text of a file under templates/, such as `rtl/top.sv.j2`."""
    return _environment().get_template(template).render(context)
