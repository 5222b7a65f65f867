"""rtl/ as a user gets it: the sources, a test that needs no gemmgen, and a FuseSoC core."""

import json
import re
from importlib import resources
from typing import Any

from gemmgen.base.jinja import render
from gemmgen.design.spec import Spec
from gemmgen.emit import rtl
from gemmgen_runtime import registers
from gemmgen_runtime.formats import Format

#: The kernel of this name has the modules of hw/ under their own names.
_DEFAULT_NAME = "gemm"
_TEST_MODULES = ("run.py", "test_kernel.py", "reference.py", "number_formats.py")
#: The modules of gemmgen.design that the test gets a copy of.
_COPIED = ("packing.py", "stream.py")
_SPEC_KEYS = (
    *("name", "pes", "lanes", "tile_n", "tile_m", "k_width", "multipliers", "bus_bytes"),
    *("layouts", "map_op", "reduce_op", "epilogue", "rounding"),
)


def files(spec: Spec) -> dict[str, str]:
    """The text of each file, by its path below rtl/."""
    sources = _with_own_names(spec, rtl.files(spec))
    tests = test_files(spec)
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


def _read(package: str, path: str) -> str:
    return (resources.files(package) / path).read_text(encoding="utf-8")


def test_files(spec: Spec) -> dict[str, str]:
    """What `make test` runs, by its path below rtl/."""
    texts = {name: _read("gemmgen.templates", f"rtl/project/test/{name}") for name in _TEST_MODULES}
    for name in _COPIED:
        texts[name] = _read("gemmgen_runtime", name).replace("from gemmgen_runtime.", "from ")
    texts["design.json"] = json.dumps(_describe(spec), indent=1) + "\n"
    texts["ports.vlt"] = render("rtl/project/ports.vlt.j2", spec=spec)
    return {f"test/{name}": text for name, text in texts.items()}


def _describe(spec: Spec) -> dict[str, Any]:
    """All that the test knows of the design."""
    interface = spec.interface
    arguments = {name: entry for name, entry in interface.arguments.items() if entry.used}
    blocks = {role: fmt.block for role, fmt in (("a", spec.a), ("b", spec.b)) if fmt.block}
    formats = {"a": spec.a, "b": spec.b, "acc": spec.acc, "c": spec.out}
    formats |= {name: entry.format for name, entry in arguments.items() if entry.step}
    formats |= {f"{role}_scale": block.scale for role, block in blocks.items()}
    return {
        **{key: getattr(spec, key) for key in _SPEC_KEYS},
        "formats": {name: _fields(fmt.element) for name, fmt in formats.items()},
        "blocks": {
            role: {"size": block.size, "has_zero": block.has_zero, "exponent": block.exponent}
            for role, block in blocks.items()
        },
        "streams": {role: stream._asdict() for role, stream in spec.streams.items()},
        "arguments": {name: (entry.offset, entry.bits) for name, entry in arguments.items()},
        "ports": {name: p.port.bundle for name, p in interface.pointers.items() if p.used},
        "flags": {name: bit.mask for name, bit in interface.flag_bits.items()},
        "registers": {r.name: r.offset for r in (registers.CONTROL["ctrl"], registers.STATUS)},
        "ctrl": {name: bit.mask for name, bit in registers.CTRL_BITS.items()},
    }


def _fields(fmt: Format) -> dict[str, Any]:
    names = ("exp_bits", "finite_only", "has_nan") if fmt.is_float else ()
    return {name: getattr(fmt, name) for name in ("name", "kind", "bits", *names)}
