"""The one Jinja environment."""

from functools import cache
from typing import Any

import jinja2

from gemmgen.base.version import __version__


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("gemmgen.templates", ""),
        autoescape=jinja2.select_autoescape(["html.j2"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        optimized=False,  # most templates are rendered once, so compiling is the larger cost
    )
    environment.globals["version"] = __version__
    return environment


def render(template: str, /, **context: Any) -> str:
    """The text of a file under templates/, such as `rtl/top.sv.j2`."""
    return _environment().get_template(template).render(context)
