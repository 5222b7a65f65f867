"""The RTL output: the modules of hw/ as they are, under a top that is rendered for the spec."""

from dataclasses import dataclass
from importlib import resources

from gemmgen.base.jinja import render
from gemmgen.design import buffers, datapath, registers
from gemmgen.design.spec import Spec

#: The folders of hw/ that make up a kernel. A project gets their modules side by side.
_FOLDERS = ("common", "arith", "memory", "array", "epilogue", "control")

#: The memory ports in the order of the core's read ports, with the matrix that each carries.
_BUNDLES = {"gmem0": "A", "gmem1": "B", "gmem2": "C"}


@dataclass(frozen=True)
class _Pin:
    """One signal of an AXI port. An output with a `tie` never changes."""

    direction: str
    name: str
    bits: int = 1
    tie: int | None = None


def _address_channel(channel: str, bus_bytes: int) -> list[_Pin]:
    return [
        _Pin("output", f"{channel}VALID"),
        _Pin("input", f"{channel}READY"),
        _Pin("output", f"{channel}ADDR", 64),
        _Pin("output", f"{channel}ID", 1, 0),
        _Pin("output", f"{channel}LEN", 8),
        _Pin("output", f"{channel}SIZE", 3, bus_bytes.bit_length() - 1),
        _Pin("output", f"{channel}BURST", 2, 1),
        _Pin("output", f"{channel}LOCK", 2, 0),
        _Pin("output", f"{channel}CACHE", 4, 3),
        _Pin("output", f"{channel}PROT", 3, 0),
        _Pin("output", f"{channel}QOS", 4, 0),
        _Pin("output", f"{channel}REGION", 4, 0),
        _Pin("output", f"{channel}USER", 1, 0),
    ]


def _master_pins(bus_bytes: int) -> list[_Pin]:
    """The 45 signals that Vitis gives an m_axi bundle."""
    return [
        *_address_channel("AW", bus_bytes),
        _Pin("output", "WVALID"),
        _Pin("input", "WREADY"),
        _Pin("output", "WDATA", 8 * bus_bytes),
        _Pin("output", "WSTRB", bus_bytes),
        _Pin("output", "WLAST"),
        _Pin("output", "WID", 1, 0),
        _Pin("output", "WUSER", 1, 0),
        *_address_channel("AR", bus_bytes),
        _Pin("input", "RVALID"),
        _Pin("output", "RREADY", 1, 1),
        _Pin("input", "RDATA", 8 * bus_bytes),
        _Pin("input", "RLAST"),
        _Pin("input", "RID"),
        _Pin("input", "RUSER"),
        _Pin("input", "RRESP", 2),
        _Pin("input", "BVALID"),
        _Pin("output", "BREADY", 1, 1),
        _Pin("input", "BRESP", 2),
        _Pin("input", "BID"),
        _Pin("input", "BUSER"),
    ]


def _camel(name: str) -> str:
    return name.title().replace("_", "")


def _argument_mask(spec: Spec) -> int:
    """The words that need a register: one for a step that is not built in would be waste."""
    used = (argument for argument in spec.interface.arguments.values() if argument.used)
    return sum(1 << offset // 4 for argument in used for offset in argument.word_offsets)


def _top(spec: Spec) -> str:
    status_base = registers.STATUS.offset
    return render(
        "rtl/top.sv.j2",
        spec=spec,
        camel=_camel,
        bundles=_BUNDLES,
        pins=_master_pins(spec.bus_bytes),
        buffers=buffers,
        datapath=datapath,
        registers=registers,
        layout_bits="".join(str(int(name in spec.layouts)) for name in ("TT", "NT", "TN", "NN")),
        argument_words=max(r.word_offsets.stop for r in spec.interface.arguments.values()) // 4,
        argument_mask=_argument_mask(spec),
        status_words=max(r.word_offsets.stop - status_base for r in registers.COUNTERS.values())
        // 4,
    )


def files(spec: Spec) -> dict[str, str]:
    """The text of each file under rtl/. `files.f` lists the others in compile order."""
    hw = resources.files("gemmgen.hw")
    modules = [path for folder in _FOLDERS for path in (hw / folder).iterdir()]
    modules.sort(key=lambda path: (not path.name.endswith("_pkg.sv"), path.name))
    sources = {path.name: path.read_text(encoding="utf-8") for path in modules}
    sources[f"{spec.name}.sv"] = _top(spec)
    return {**sources, "files.f": "".join(f"{name}\n" for name in sources)}
