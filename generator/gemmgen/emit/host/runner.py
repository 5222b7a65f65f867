"""The model runner: a copy of the package that `gemmgen run` itself uses."""

from importlib import resources

from gemmgen.design.spec import Spec


def files(spec: Spec) -> dict[str, str]:
    """NAME_runner/, for a design that multiplies and adds as models do."""
    if not spec.is_multiply_add:
        return {}
    sources = (resources.files("gemmgen_runtime") / "models").iterdir()
    return {
        f"{spec.name}_runner/{source.name}": source.read_text(encoding="utf-8")
        for source in sorted(sources, key=lambda source: source.name)
        if source.name.endswith(".py")
    }
