"""Finds a kernel in a folder of someone else's Verilog: an edited rtl/, or what Vitis made."""

import hashlib
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from gemmgen.base.errors import InputError
from gemmgen.base.files import PathLike, expand, opened
from gemmgen.base.text import read_text
from gemmgen.design.spec import Spec
from gemmgen.emit.rtl.pins import control_pins, master_pins

_SOURCES = (".v", ".sv")
_HEADERS = (".vh", ".svh")
#: What `$readmemh` may load, by a path from the simulator's working folder.
_CONTENTS = (".dat", ".mem", ".hex")
_LIST = "files.f"
_LIST_BYTES = 1 << 20
#: Folders below a kernel's that hold no part of it.
_SKIPPED = ("test", "build")

#: Signals of a memory port that the bench can do without.
_OPTIONAL = re.compile("(AW|W|B|AR|R)(ID|LOCK|CACHE|PROT|QOS|REGION|USER)")
#: A module that has these is taken for a kernel.
_MARKS = {"s_axi_control_AWVALID", "m_axi_gmem0_ARVALID"}


@dataclass(frozen=True)
class ForeignKernel:
    folder: Path
    top: str
    #: The names in the top module's list of ports.
    pins: frozenset[str]
    #: In compile order.
    sources: tuple[Path, ...]
    #: Include paths and macros, as Verilator takes them.
    options: tuple[str, ...]
    #: The initial contents of memories.
    contents: tuple[Path, ...]
    #: Covers every file that a build may read.
    digest: str

    def require_bus(self, spec: Spec, word_bits: Sequence[int]) -> None:
        """Raises `InputError` unless the memory ports, of these widths, are as `spec` says."""
        for port, bits in zip(spec.interface.ports, word_bits, strict=True):
            if bits != 8 * spec.bus_bytes:
                raise InputError(
                    f"bus_bytes is {spec.bus_bytes}, but {port.bundle} of the module {self.top} in "
                    f"{self.folder} is {bits // 8} bytes wide; give the spec that it was made from"
                )


@dataclass(frozen=True)
class _Module:
    name: str
    pins: frozenset[str]
    folder: Path


def find_kernel(spec: Spec, path: PathLike) -> ForeignKernel:
    """The kernel in or below `path`. Raises `InputError` unless it has the ports of `spec`."""
    if not isinstance(path, str | os.PathLike) or not expand(path).is_dir():
        raise InputError(f"rtl is {path}, which is not a folder; name the one with the Verilog")
    folder = _kernel_folder(spec, expand(path).absolute())
    if (folder / _LIST).is_file():
        sources, includes, macros = _read_list(folder / _LIST)
    else:
        sources, includes, macros = _packages_first(_files(folder, _SOURCES)), [], []
    includes += [folder, *(file.parent for file in (*sources, *_files(folder, _HEADERS)))]
    includes = list(dict.fromkeys(includes))
    top = _top(spec, folder, [module for source in sources for module in _kernels(source)])
    _require_pins(spec, top, folder)

    digest = hashlib.sha256()
    nearby = [file for include in includes for file in _files(include, _SOURCES + _HEADERS)]
    for file in dict.fromkeys((*sources, *nearby)):
        digest.update(hashlib.sha256(os.fsencode(file) + b"\0" + _read(file)).digest())
    options = (*macros, *(f"-I{include}" for include in includes))
    contents = tuple(_files(folder, _CONTENTS))
    return ForeignKernel(
        folder, top.name, top.pins, tuple(sources), options, contents, digest.hexdigest()
    )


def sources_in(path: PathLike) -> tuple[dict[str, str], list[str]]:
    """The text of a folder's Verilog in compile order, and Verilator's options for it."""
    if not isinstance(path, str | os.PathLike) or not expand(path).is_dir():
        raise InputError(f"rtl is {path}, which is not a folder; name the one with the Verilog")
    folder = expand(path).absolute()
    folder = folder / "rtl" if (folder / "rtl" / _LIST).is_file() else folder
    if (folder / _LIST).is_file():
        sources, includes, macros = _read_list(folder / _LIST)
    else:
        sources, includes, macros = _packages_first(_files(folder, _SOURCES)), [], []
    texts = {f"{i}_{file.name}": _read(file).decode("latin-1") for i, file in enumerate(sources)}
    texts |= {file.name: _read(file).decode("latin-1") for file in _files(folder, _HEADERS)}
    return texts, [*macros, *(f"-I{include}" for include in includes)]


def _kernel_folder(spec: Spec, root: Path) -> Path:
    """`root`, unless it is a project with the kernel further down, perhaps in several copies."""
    if (root / _LIST).is_file():
        return root
    found = [module for source in _files(root, _SOURCES) for module in _kernels(source)]
    named = [module for module in found if module.name == spec.name]
    folders = sorted({module.folder for module in named or found})
    synthesised = [folder for folder in folders if folder.parts[-2:] == ("syn", "verilog")]
    listed = [folder for folder in folders if (folder / _LIST).is_file()]
    if len(synthesised + listed) == 1:
        return (synthesised + listed)[0]
    if len(folders) > 1:
        names = ", ".join(str(folder.relative_to(root)) for folder in folders)
        raise InputError(f"rtl is {root}, which has a kernel in each of {names}; name one of them")
    return root


def _files(folder: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Those in and below a folder, but for hidden ones."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name not in _SKIPPED and name[0] != "."]
        found += [Path(parent, name) for name in names if name[0] != "."]
    return sorted(file for file in found if file.suffix.lower() in suffixes and file.is_file())


def _read_list(path: Path) -> tuple[list[Path], list[Path], list[str]]:
    """The sources, the include folders and the macros."""
    sources, includes, macros = [], [], []
    for number, line in enumerate(read_text(path, _LIST_BYTES).splitlines(), 1):
        entry = re.sub(r"(^|\s)(//|#).*", "", line).strip()
        if entry.startswith("+define+"):
            macros.append(entry)
        elif entry.startswith("+incdir+"):
            includes += [expand(path.parent / name) for name in entry.split("+")[2:] if name]
        elif os.path.isfile(path.parent / entry):
            sources.append(path.parent / entry)
        elif entry:
            raise InputError(
                f"{path}:{number}: there is no file {entry!r}; a line may hold one file, "
                "+incdir+FOLDER or +define+MACRO"
            )
    return list(dict.fromkeys(sources)), includes, macros


def _packages_first(sources: list[Path]) -> list[Path]:
    """Each package comes before its users."""
    code = {source: _code(source) for source in sources}
    homes = {
        name: source
        for source in sources
        for name in re.findall(r"\bpackage\s+(\w+)\s*;", code[source])
    }
    ordered: dict[Path, None] = {}
    begun = set()

    def add(source: Path) -> None:
        begun.add(source)
        for name in re.findall(r"(\w+)\s*::", code[source]):
            if name in homes and homes[name] not in begun:
                add(homes[name])
        ordered[source] = None

    for source in sources:
        add(source)
    return list(ordered)


def _read(path: Path) -> bytes:
    with opened(path) as file:
        return file.read()


def _code(source: Path) -> str:
    """The text without comments. Only its ASCII is looked at."""
    text = _read(source).decode("latin-1")
    return re.sub(r'"(?:[^"\\\n]|\\.)*"|//[^\n]*|/\*.*?\*/', " ", text, flags=re.DOTALL)


def _kernels(source: Path) -> Iterator[_Module]:
    for name, header in re.findall(r"\bmodule\s+(\w+)(?:\s*import[^;]*;)*([^;]*)", _code(source)):
        if (pins := frozenset(re.findall(r"\w+", header))) >= _MARKS:
            yield _Module(name, pins, source.parent)


def _top(spec: Spec, folder: Path, kernels: list[_Module]) -> _Module:
    chosen = [module for module in kernels if module.name == spec.name] or kernels
    if not chosen:
        raise InputError(
            f"rtl is {folder}, but no .v or .sv file there has a module with the ports "
            "s_axi_control and m_axi_gmem0; name a generated rtl/, or Vitis's syn/verilog"
        )
    if len(chosen) > 1:
        names = ", ".join(module.name for module in chosen)
        raise InputError(
            f"rtl is {folder}, where the kernel could be any of the modules {names}; "
            "keep one, or set name to the one that is the top"
        )
    return chosen[0]


def _require_pins(spec: Spec, top: _Module, folder: Path) -> None:
    bundles = [port.bundle for port in spec.interface.ports]
    masters = [pin.name for pin in master_pins(spec.bus_bytes) if not _OPTIONAL.match(pin.name)]
    needed = ["ap_clk", "ap_rst_n", "interrupt"]
    needed += [f"s_axi_control_{pin.name}" for pin in control_pins()]
    needed += [f"m_axi_{bundle}_{name}" for bundle in bundles for name in masters]
    remedy = "give the spec that it was made from"
    if missing := [name for name in needed if name not in top.pins]:
        more = f" and {len(missing) - 3} more" if len(missing) > 3 else ""
        raise InputError(
            f"the module {top.name} in {folder} lacks the port {', '.join(missing[:3])}{more}, "
            f"which this design's kernel has; {remedy}"
        )
    found = {match[1] for pin in top.pins if (match := re.fullmatch(r"m_axi_(\w+)_ARVALID", pin))}
    if extra := sorted(found.difference(bundles)):
        raise InputError(
            f"the module {top.name} in {folder} has the memory port {', '.join(extra)}, "
            f"but b_ports is {spec.b_ports}; {remedy}"
        )
