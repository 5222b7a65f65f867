"""The Python in host/: the design's description, a copy of the runtime, and their entry points."""

from gemmgen.base.jinja import render
from gemmgen.design.spec import Spec
from gemmgen.emit import runtime

_DRIVER = ("driver", "platforms")


def files(spec: Spec) -> dict[str, str]:
    """The text of each file, by its path below host/. Only multiply-add designs run models."""
    entries = ("driver", "runner") if spec.is_multiply_add else ("driver",)
    modules: tuple[str, ...] = (*_DRIVER, "models") if spec.is_multiply_add else _DRIVER
    if spec.keeps_networks:
        modules += ("networks",)
    return {
        "design.json": spec.design.to_json(),
        **{f"{spec.name}_{name}.py": render(f"host/{name}.py.j2", spec=spec) for name in entries},
        **runtime.files(*modules),
    }
