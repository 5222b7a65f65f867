"""rtl/ as a user gets it: the sources, a test that needs no gemmgen, and a FuseSoC core."""

import re
from importlib import resources

from gemmgen.base.jinja import render
from gemmgen.design.spec import Spec
from gemmgen.design.stream_block import BuiltIn
from gemmgen.emit import rtl, runtime

#: The kernel of this name has the modules of hw/ under their own names.
_DEFAULT_NAME = "gemm"
_TEST_MODULES = ("run.py", "test_kernel.py", "stimulus.py")
#: What they import of the runtime.
_RUNTIME_MODULES = ("design", "reference.epilogue", "packing", "registers")
#: The same two for a stream block.
_BLOCK_MODULES = (("run.py", "test_block.py"), ("design",))


def files(spec: Spec, built_in: BuiltIn | None = None, vectors: str = "") -> dict[str, str]:
    """The text of each file, by its path below rtl/. A stream block's test plays the `vectors`."""
    sources = _with_own_names(spec, rtl.files(spec, built_in))
    tests = test_files(spec) | ({"test/vectors.txt": vectors} if vectors else {})
    context = {"spec": spec, "sources": sources["files.f"].split(), "tests": list(tests)}
    templates = {"Makefile": "Makefile", "verilog.ys": "verilog.ys", f"{spec.name}.core": "core"}
    return {
        **sources,
        **{name: render(f"rtl/project/{j2}.j2", **context) for name, j2 in templates.items()},
        **tests,
    }


def _with_own_names(spec: Spec, sources: dict[str, str]) -> dict[str, str]:
    """Puts the kernel's name before each module's and package's, so that no two kernels clash."""
    if spec.name == _DEFAULT_NAME:
        return sources

    def renamed(text: str) -> str:
        return re.sub(r"\bgg_", f"{spec.name}_gg_", text)

    return {renamed(name): renamed(text) for name, text in sources.items()}


def test_files(spec: Spec) -> dict[str, str]:
    """What `make test` runs, by its path below rtl/."""
    folder = resources.files("gemmgen.templates") / "rtl/project/test"
    own: tuple[str, ...]
    imported: tuple[str, ...]
    own, imported = _BLOCK_MODULES if spec.is_stream_block else (_TEST_MODULES, _RUNTIME_MODULES)
    if spec.walks_images:
        own, imported = (*own, "test_images.py"), (*imported, "reference.windows")
    texts = {name: (folder / name).read_text(encoding="utf-8") for name in own}
    texts |= runtime.files(*imported)
    texts["design.json"] = spec.design.to_json()
    texts["ports.vlt"] = render("rtl/project/ports.vlt.j2", spec=spec)
    return {f"test/{name}": text for name, text in texts.items()}
