"""The one Jinja environment."""

import sys
from contextlib import suppress
from functools import cache
from typing import Any

import jinja2
from jinja2.bccache import Bucket

from gemmgen.base import cache as build_cache
from gemmgen.base.errors import ToolError
from gemmgen.base.version import __version__

_LINE_LENGTH = 96


class _Compiled(jinja2.BytecodeCache):
    """Keeps compiled templates, which halves the time of `generate`. It needs no cache to work."""

    def load_bytecode(self, bucket: Bucket) -> None:
        with suppress(ToolError, OSError):
            if folder := build_cache.lookup("templates", self._key(bucket)):
                bucket.bytecode_from_string((folder / "code").read_bytes())

    def dump_bytecode(self, bucket: Bucket) -> None:
        code, key = bucket.bytecode_to_string(), self._key(bucket)
        with suppress(ToolError):
            build_cache.entry("templates", key, lambda folder: (folder / "code").write_bytes(code))

    @staticmethod
    def _key(bucket: Bucket) -> list[str]:
        return [bucket.key, bucket.checksum, __version__, jinja2.__version__, sys.version]


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gemmgen.templates", ""),
        bytecode_cache=_Compiled(),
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
