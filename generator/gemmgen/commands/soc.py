"""`soc`: the kernel in a whole system with a RISC-V CPU and DRAM, simulated or as a bitstream."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from gemmgen.base.errors import InputError
from gemmgen.base.files import expand, guarding_inputs
from gemmgen.base.progress import Progress
from gemmgen.base.tree import write_tree
from gemmgen.base.units import format_binary_size
from gemmgen.commands.check import require
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.design.stream_block import require_memory_kernel
from gemmgen.inputs import PathLike, SpecLike, as_spec, resolve_work
from gemmgen.system import bitstream as open_tools
from gemmgen.system import simulation
from gemmgen.system.files import in_folder, system_files
from gemmgen.timing import predict
from gemmgen.timing.prediction import describe_problem
from gemmgen_runtime.intmath import round_up

BOARD = "ulx3s-85f"
_DEFAULT_SIZE = (32, 32, 32)
#: The rest of the DRAM is for flushing the cache, and for each buffer's rounding.
_MATRIX_BYTES = 31 << 20
#: The system's own modules, and those that the CPU's Verilog defines.
_TAKEN_NAMES = ("soc", "board", "cpu", "VexRiscv", "DataCache", "InstructionCache")
#: What the board's PLL can make, and its DRAM can follow.
_CLOCKS_MHZ = (10, 133)


@dataclass(frozen=True, repr=False)
class SocResult:
    """A simulation fills in the cycles, and a bitstream `fmax_mhz` and `resources`."""

    spec: Spec
    problem: Problem
    ok: bool
    #: The model's, under `device` memory.
    predicted_cycles: int
    #: By the kernel's own counter; for the CPU's whole call, with packing and flushing the caches;
    #: and for the same product in C on the CPU.
    kernel_cycles: int | None = None
    call_cycles: int | None = None
    cpu_cycles: int | None = None
    mismatches: int | None = None
    #: All that the firmware printed.
    serial: str = ""
    fmax_mhz: float | None = None
    resources: dict[str, int] = field(default_factory=dict)
    output: Path | None = None

    def to_dict(self) -> dict[str, Any]:
        size = [self.problem.n, self.problem.k, self.problem.m]
        fields = {key: value for key, value in vars(self).items() if key != "problem"}
        output = self.output and str(self.output)
        return {**fields, "spec": self.spec.to_dict(), "size": size, "output": output}

    def __repr__(self) -> str:
        lines = self._built() if self.fmax_mhz is not None else self._simulated()
        if self.output:
            lines.append(f"The files are in {self.output}.")
        return "\n".join(lines)

    def _simulated(self) -> list[str]:
        size = describe_problem(self.problem)
        if not (self.ok and self.kernel_cycles and self.call_cycles and self.cpu_cycles):
            return [f"{size}: FAILED. The firmware printed:", self.serial.rstrip()]
        return [
            f"{size}: the kernel's C equals the CPU's, in Verilator on LiteDRAM's controller",
            f"the CPU alone  {self.cpu_cycles:>12,} cycles",
            f"the whole call {self.call_cycles:>12,} cycles, with packing and cache flushes: "
            f"{self.cpu_cycles / self.call_cycles:.1f} times as fast",
            f"the kernel     {self.kernel_cycles:>12,} cycles (predicted "
            f"{self.predicted_cycles:,}): {self.cpu_cycles / self.kernel_cycles:.1f} times as fast",
        ]

    def _built(self) -> list[str]:
        used = ", ".join(f"{count:,} {kind.upper()}" for kind, count in self.resources.items())
        clocks = f"routed at {self.fmax_mhz:g} MHz, for a clock of {self.spec.clock_mhz:g}"
        if not self.ok:
            return [f"{clocks}, so no bitstream was written; lower clock_mhz", used]
        return [f"{clocks}: {used}", "Load soc.bit, and read the serial port at 115,200 baud."]


@guarding_inputs()
def soc(
    spec: SpecLike,
    output: PathLike | None = None,
    *,
    size: Sequence[int] | None = None,
    layout: str | None = None,
    bitstream: bool = False,
    force: bool = False,
    progress: Progress | None = None,
) -> SocResult:
    """Puts the kernel beside a CPU whose firmware multiplies on both, and compares the results.

    That runs in Verilator or, with `bitstream`, is built into `output`/soc.bit. `output` also gets
    the sources. The result is not `ok` if C differs, or if the routed system misses its clock.
    """
    spec = as_spec(spec)
    require_memory_kernel(spec, "soc", "that a CPU can call")
    spec = _for_board(spec)
    work = resolve_work(size or _DEFAULT_SIZE, layout, None, None, default_layout=spec.layouts[0])
    require(spec, workload=work)
    [problem] = work
    _require_room(spec, problem)
    if bitstream and not output:
        raise InputError("a bitstream needs a folder to go to; give one, such as -o build/soc")
    # The DRAM runs on the kernel's clock, so the cycles are the same at any rate.
    predicted = predict(spec.replace(clock_mhz=None), problem, "device").cycles
    files = system_files(
        spec, problem, 100_000 + 20 * predicted, on_board=bitstream, progress=progress
    )
    root = expand(output) if output else None
    contents = {name: text.encode() for name, text in files.items()}
    if root:
        write_tree(root, contents, force=force)
    gateware = in_folder(files, "gateware")

    if bitstream and root:
        built = open_tools.build(spec.name, gateware, progress)
        if ok := built.fmax_mhz >= spec.clock_mhz:
            write_tree(root, {**contents, "soc.bit": built.data}, force=force)
        return SocResult(
            spec,
            problem,
            ok,
            predicted,
            fmax_mhz=built.fmax_mhz,
            resources=built.resources,
            output=root,
        )
    elements = problem.n * problem.k + problem.k * problem.m + problem.n * problem.m
    most_cycles = 2_000_000 + 20 * predicted + 2000 * (problem.macs + elements)
    serial = simulation.serial_output(gateware, most_cycles, progress)
    printed = re.findall(
        r"^(kernel cycles|call cycles|cpu cycles|mismatches): (\d+)$", serial, re.M
    )
    counts: dict[str, Any] = {label.replace(" ", "_"): int(count) for label, count in printed}
    ok = serial.split()[-1:] == ["PASS"]
    return SocResult(spec, problem, ok, predicted, **counts, serial=serial, output=root)


def _for_board(spec: Spec) -> Spec:
    """The design on the one board that is supported, if the firmware can check its arithmetic."""
    if spec.device not in (None, BOARD):
        raise InputError(f"device is {spec.device}, but soc builds for {BOARD}; set that device")
    spec = spec.replace(device=BOARD).as_output("rtl")  # Vitis cannot build for its chip
    same_floats = {spec.dtype, spec.b_dtype, spec.acc_dtype, spec.out_dtype} in (
        {"float32"},
        {"float64"},
    )
    integers = not (spec.acc.is_float or spec.out.is_float or spec.is_fixed_point)
    if not spec.is_multiply_add or not (integers or (same_floats and spec.k_width == 1)):
        raise InputError(
            f"the design takes {spec.dtype} to {spec.out_dtype}, but the firmware can only check "
            "sums of products of integers, or of float32 or float64 with k_width 1"
        )
    if spec.units > 1:
        raise InputError(f"units is {spec.units}, but the system holds one; set units to 1")
    if spec.name in _TAKEN_NAMES:
        raise InputError(f"name is {spec.name}, which the system uses itself; choose another")
    if not _CLOCKS_MHZ[0] <= spec.clock_mhz <= _CLOCKS_MHZ[1]:
        raise InputError(
            f"clock_mhz is {spec.clock_mhz:g}, but the board's DRAM runs on that clock; "
            f"choose from {_CLOCKS_MHZ[0]} to {_CLOCKS_MHZ[1]}"
        )
    return spec


def _require_room(spec: Spec, problem: Problem) -> None:
    size = describe_problem(problem)
    if not problem.macs:
        raise InputError(f"size is {size}, but there must be something to multiply")
    n, k, m = (round_up(side, 2 * spec.bus_bytes) for side in (problem.n, problem.k, problem.m))
    bits = n * k * max(spec.a.bits, 8) + k * m * max(spec.b.bits, 8) + n * m * spec.out.bits
    if (need := 2 * bits // 8) > _MATRIX_BYTES:  # the CPU's matrices, and the kernel's
        raise InputError(
            f"size is {size}, which takes {format_binary_size(need)}, but the board has "
            f"{format_binary_size(_MATRIX_BYTES)} for it; choose a smaller one"
        )
