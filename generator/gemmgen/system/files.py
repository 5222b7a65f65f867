"""The sources of the system, with the firmware built into its ROM."""

import json
import shutil
import sys
import tempfile
from collections.abc import Mapping
from importlib import metadata, resources
from pathlib import Path
from typing import Any

from gemmgen.base import cache, process
from gemmgen.base.cache import write_files
from gemmgen.base.errors import ToolError
from gemmgen.base.jinja import render
from gemmgen.base.progress import Progress
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.emit import host, rtl
from gemmgen.emit.host import c_driver
from gemmgen_runtime.registers import ADDRESS_BITS

_PACKAGES = ("litex", "litedram", "litex-boards", "migen", "pythondata-cpu-vexriscv")
_COMPILERS = ("riscv64-unknown-elf", "riscv32-unknown-elf", "riscv-none-elf")
#: A fused multiply-add would round once where the kernel rounds twice.
_FLAGS = (
    *("-march=rv32im", "-mabi=ilp32", "-std=c99", "-O2", "-ffreestanding", "-ffp-contract=off"),
    *("-nostdlib", "-ffunction-sections", "-Wl,--gc-sections", "-Wall", "-Werror"),
)
_REGISTERS = (
    *(f"sdram_dfii_{name}" for name in ("control", "pi0_command", "pi0_command_issue")),
    *("sdram_dfii_pi0_address", "sdram_dfii_pi0_baddress"),
    *("timer0_uptime_latch", "timer0_uptime_cycles", "uart_rxtx", "uart_txfull"),
)


def system_files(
    spec: Spec, problem: Problem, most_cycles: int, *, on_board: bool, progress: Progress | None
) -> dict[str, str]:
    """The text of each file under gateware/ and firmware/. The kernel gets `most_cycles`."""
    compiler = _compiler()
    gateware = _gateware(spec, on_board, progress)
    addresses = json.loads(gateware.pop("map.json"))
    firmware = _firmware(spec, problem, most_cycles, addresses)
    gateware["soc_rom.init"] = _rom(compiler, firmware, addresses["memories"]["rom"]["size"])
    kernel = rtl.files(spec)
    gateware |= {name: kernel[name] for name in ("files.f", *kernel["files.f"].split())}
    return {
        f"{folder}/{name}": text
        for folder, files in (("gateware", gateware), ("firmware", firmware))
        for name, text in files.items()
    }


def in_folder(files: Mapping[str, str], folder: str) -> dict[str, str]:
    """The files of one folder, by their names in it."""
    prefix = f"{folder}/"
    return {
        path.removeprefix(prefix): text for path, text in files.items() if path.startswith(prefix)
    }


def _gateware(spec: Spec, on_board: bool, progress: Progress | None) -> dict[str, str]:
    try:
        versions = [metadata.version(package) for package in _PACKAGES]
    except metadata.PackageNotFoundError as missing:
        raise ToolError(
            f"soc needs {missing.name}, which is not installed; "
            'run pip install ".[soc]" in gemmgen\'s folder'
        ) from None
    design = {
        "name": spec.name,
        "clock_hz": round(spec.clock_mhz * 1e6),
        "on_board": on_board,
        "address_bits": ADDRESS_BITS,
        "bus_bits": 8 * spec.bus_bytes,
        "bundles": [port.bundle for port in spec.interface.ports],
    }

    def build(folder: Path) -> None:
        if progress:
            progress("LiteX: putting the system together", 0, 0)
        (folder / "design.json").write_text(json.dumps(design))
        process.run([sys.executable, "-m", "gemmgen.system.gateware"], cwd=folder)

    script = (resources.files(__package__) / "gateware.py").read_text(encoding="utf-8")
    folder = cache.entry("litex", [versions, design, script], build, progress=progress)
    wanted = (path for path in folder.iterdir() if path.suffix in (".v", ".init", ".lpf"))
    return {path.name: path.read_text() for path in (*sorted(wanted), folder / "map.json")}


def _firmware(
    spec: Spec, problem: Problem, most_cycles: int, addresses: dict[str, Any]
) -> dict[str, str]:
    acc, out = spec.acc, spec.out
    # Small operands leave most sums inside a narrow C, where a wrong one shows.
    spread = 1 << 16 if acc.is_float or out.holds(acc) else 4
    ranges = {}
    for role, fmt in (("a", spec.a), ("b", spec.b)):
        least = -spread // 2 if fmt.is_float else max(fmt.min, -spread // 2)
        ranges[role] = least, spread if fmt.is_float else min(spread, fmt.max - least + 1)
    context = {
        **addresses,
        "spec": spec,
        "name": spec.name,
        "prefix": spec.name.upper(),
        "problem": problem,
        "polls": min(most_cycles // 10, 2**32 - 1),
        "ranges": ranges,
        "used_registers": _REGISTERS,
        "acc_type": c_driver.c_type(acc),
        # Unsigned sums wrap as the kernel's do.
        "sum_type": c_driver.c_type(acc) if acc.is_float else f"uint{max(acc.stored.bits, 32)}_t",
        "least": 0 if acc.is_float else max(acc.min, out.min),
        "most": 0 if acc.is_float else min(acc.max, out.max),
    }
    names = ("main.c", "board.c", "board.h", "start.S", "firmware.ld")
    files = {name: render(f"soc/{name}.j2", **context) for name in names}
    # The firmware's own sums wrap as the kernel's do, so its driver need refuse no K.
    driver = host.files(spec.replace(allow_wrap=True))
    parts = ("registers.h", "driver.h", "driver.c", "packing.c")
    return files | {f"{spec.name}_{part}": driver[f"{spec.name}_{part}"] for part in parts}


def _compiler() -> str:
    """The prefix of the RISC-V tools."""
    for prefix in _COMPILERS:
        if shutil.which(f"{prefix}-gcc"):
            return prefix
    raise ToolError(
        f"soc needs a RISC-V compiler, but {_COMPILERS[0]}-gcc is not on PATH; "
        f"on Debian or Ubuntu, install gcc-{_COMPILERS[0]}"
    )


def _rom(compiler: str, sources: Mapping[str, str], size: int) -> str:
    """The firmware as $readmemh reads it."""
    with tempfile.TemporaryDirectory(prefix="gemmgen-") as name:
        folder = Path(name)
        write_files(folder, sources)
        units = [name for name in sources if name.endswith((".c", ".S"))]
        link = ["-T", "firmware.ld", "-lgcc", "-o", "firmware.elf"]
        process.run([f"{compiler}-gcc", *_FLAGS, *units, *link], cwd=folder)
        process.run([f"{compiler}-objcopy", "-O", "binary", "firmware.elf", "rom"], cwd=folder)
        image = (folder / "rom").read_bytes().ljust(size, b"\0")
    return "".join(f"{image[at : at + 4][::-1].hex()}\n" for at in range(0, size, 4))
