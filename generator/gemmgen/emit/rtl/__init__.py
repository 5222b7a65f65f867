"""The RTL output: the modules of hw/ as they are, under a top that is rendered for the spec."""

from importlib import resources

from gemmgen.design.spec import Spec
from gemmgen.emit.rtl.top import render_top

#: The folders of hw/ that make up a kernel. A project gets their modules side by side.
_FOLDERS = ("common", "arith", "memory", "array", "epilogue", "control")


def files(spec: Spec) -> dict[str, str]:
    """The text of each file under rtl/. `files.f` lists the others in compile order."""
    hw = resources.files("gemmgen.hw")
    modules = [path for folder in _FOLDERS for path in (hw / folder).iterdir()]
    modules.sort(key=lambda path: (not path.name.endswith("_pkg.sv"), path.name))
    sources = {path.name: path.read_text(encoding="utf-8") for path in modules}
    sources[f"{spec.name}.sv"] = render_top(spec)
    return {**sources, "files.f": "".join(f"{name}\n" for name in sources)}
