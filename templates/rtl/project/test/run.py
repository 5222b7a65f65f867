"""Builds the kernel and runs the test_*.py of this folder on it: run.py SIMULATOR SOURCE..."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

try:
    # The test needs these, which would show only after the build.
    import cocotbext.axi  # noqa: F401
    from cocotb_tools import config
    from cocotb_tools.check_results import get_results
    from cocotb_tools.runner import get_runner

    from gemmgen_runtime.design import Design

    DESIGN = Design.load(Path(__file__).with_name("design.json"))
    DTYPES = [fmt.dtype for fmt in (DESIGN.a, DESIGN.b, DESIGN.acc, DESIGN.out)]
except ImportError as missing:
    sys.exit(f"{missing}; run pip install cocotb cocotbext-axi numpy ml_dtypes")

HERE = Path(__file__).resolve().parent
VERILATOR_OPTIONS = ["-Wno-fatal", "--assert", "--no-public-flat-rw", str(HERE / "ports.vlt")]
#: The runs are short, so optimising the C++ would take longer than it saves.
MAKE_OPTIONS = "-s OPT_FAST=-O0 OPT_GLOBAL=-O0 VM_PARALLEL_BUILDS=0"


def avoid_spaces(folder, scratch):
    """Verilator's makefiles take no path with a space. Returns a folder in which they can build."""
    verilator = Path(shutil.which("verilator") or "verilator").resolve()
    if " " not in f"{folder}{config.libs_dir}{verilator}":
        return folder

    def link(name, target):
        (scratch / name).symlink_to(target)
        return scratch / name

    config.libs_dir = link("libs", config.libs_dir)
    config.share_dir = link("share", config.share_dir)
    if " " in str(verilator):
        link("verilator", verilator.with_name("verilator_bin"))
        os.environ["VERILATOR_ROOT"] = str(link("root", verilator.parents[1] / "share/verilator"))
        os.environ["PATH"] = f"{scratch}{os.pathsep}{os.environ['PATH']}"
    VERILATOR_OPTIONS.append("--no-MMD")  # that list of the sources is read by make too
    return scratch / "build"


def main(scratch, simulator, *sources):
    top = DESIGN.name
    folder = HERE.parent / "build" / simulator
    if simulator == "verilator":
        folder = avoid_spaces(folder, scratch)
    runner = get_runner(simulator)
    os.environ["MAKEFLAGS"] = MAKE_OPTIONS
    runner.build(
        sources=sources,
        hdl_toplevel=top,
        build_dir=folder,
        timescale=("1ps", "1ps"),
        build_args=VERILATOR_OPTIONS if simulator == "verilator" else [],
    )
    # Bytes of a bus word that are not written may be unknown. In an element of C, that is a fault.
    settings = {"COCOTB_RESOLVE_X": "random"}
    modules = [path.stem for path in HERE.glob("test_*.py")]
    results = runner.test(test_module=modules, hdl_toplevel=top, extra_env=settings)
    tests, failures = get_results(results)
    return 0 if tests and not failures else 1


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(main(Path(temporary), *sys.argv[1:]))
