"""The RTL is clean under `verilator --lint-only -Wall`, as generated and module by module."""

import json
import re
from pathlib import Path

import pytest
from support.images import BYTES
from support.units import HW, source

from gemmgen import Spec
from gemmgen.base import process, toolchain
from gemmgen.design.keys import EPILOGUES, LAYOUTS
from gemmgen.emit import rtl

SMALL = Spec(dtype="int8", pes=4, lanes=4, tile_n=16, tile_m=16)
ONE_BYTE = Spec(dtype="int8", out_dtype="int8", pes=1, lanes=1, tile_n=1, tile_m=128)
DESIGNS = {
    "plain": SMALL,
    "smallest": Spec(pes=1, lanes=1, tile_n=1, tile_m=1, a_burst=1, layouts="TT"),
    "everything": SMALL.replace(
        name="Layer_2",
        pes=6,
        tile_n=48,
        k_width=4,
        layouts=LAYOUTS,
        epilogue=EPILOGUES,
        out_dtype="int8",
        drain_width=12,
        a_burst=3,
    ),
    "narrow-bus": SMALL.replace(dtype="int16", lanes=16, bus_bytes=4, epilogue=["bias"]),
    "float": SMALL.replace(dtype="bfloat16", out_dtype="float16", epilogue=["accumulate", "relu"]),
    "dequantize": SMALL.replace(pes=3, tile_n=9, epilogue=["bias", "dequantize", "relu"]),
    "ports": SMALL.replace(b_dtype="int4", k_width=4, bus_bytes=4, b_ports=4, device="kv260"),
    "zero-points": SMALL.replace(dtype="nbits8", b_dtype="nbits4", lanes=2, device="pynq-z2"),
    "queue": SMALL.replace(programs=True, bus_bytes=4, epilogue=["scale", "bias"], b_ports=2),
    "queues": SMALL.replace(programs=True, units=3, dtype="int64", bus_bytes=128),
    "convolution": SMALL.replace(convolution=True, programs=True, a_burst=3),
    "bytes": BYTES.replace(convolution=False, window_lanes=0, bus_bytes=4, device="kv260"),
    "all-byte-steps": ONE_BYTE.replace(epilogue=["accumulate", "requantize", "table", "residual"]),
    "table": ONE_BYTE.replace(epilogue=["requantize", "table"], out_dtype="uint8", bus_bytes=128),
    "modes": SMALL.replace(dtype="nbits8", b_dtype="gguf", lanes=2),
    "stream": Spec(ports="stream", weights=(1, 1), pes=1, lanes=1, inner_n=1, epilogue=["scale"]),
    "fixed": SMALL.replace(dtype="ap_fixed<5,2>", out_dtype="ap_ufixed<3,1,AP_RND,AP_SAT>"),
    "narrow-windows": SMALL.replace(window_lanes=1, acc_dtype="int16", tile_m=48, tile_n=4),
    "wide-windows": SMALL.replace(dtype="uint8", window_lanes=32, bus_bytes=4, b_ports=2, tile_m=4),
    "windows": SMALL.replace(window_lanes=16, tile_m=8192, programs=True, device="kv260"),
    "tropical": SMALL.replace(dtype="uint64", map_op="add", reduce_op="min", bus_bytes=128),
}


def lint(folder, files, *options, mode="--lint-only"):
    for name, text in files.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(text)
    verilator = toolchain.verilator()
    command = [verilator.path, mode, "--quiet", "-Wall", "-f", "files.f", *options]
    return process.run(command, cwd=folder, env=verilator.env, check=False)


@pytest.mark.parametrize("spec", DESIGNS.values(), ids=DESIGNS)
def test_a_generated_design_is_clean(spec, tmp_path):
    finished = lint(tmp_path, rtl.files(spec), "--top-module", spec.name)
    assert (finished.returncode, finished.output.strip()) == (0, "")


@pytest.mark.parametrize(
    "name", ["plain", "everything", "float", "ports", "zero-points", "windows", "table"]
)
def test_a_design_holds_just_the_modules_that_verilator_elaborates(name, tmp_path):
    files, spec = rtl.files(DESIGNS[name]), DESIGNS[name]
    lint(
        tmp_path, files, "--top-module", spec.name, "--json-only-output", "tree", mode="--json-only"
    )
    modules = json.loads((tmp_path / "tree").read_bytes())["modulesp"]
    elaborated = {module["origName"] for module in modules if module["type"] == "MODULE"}
    held = {Path(path).stem for path in files["files.f"].split() if not path.endswith("_pkg.sv")}
    # The integer multiplier is kept in every design, since modules of all kinds use it.
    assert held == elaborated - {"@CONST-POOL@"} | {"gg_int_mul"}


def alone(folder, module, names):
    files = {f"{name}.sv": source(name).read_text() for name in names}
    # A module on its own uses few of the packages' constants.
    options = ("-Wno-UNUSEDPARAM", "--top-module", module)
    finished = lint(folder, {**files, "files.f": "\n".join(files)}, *options)
    assert (finished.returncode, finished.output.strip()) == (0, ""), module


def test_each_module_elaborates_with_its_defaults(tmp_path):
    modules = [path.stem for path in HW.glob("*/*.sv") if not path.stem.endswith(("pkg", "proof"))]
    packages = ["gg_format_pkg", "gg_ram_pkg", "gg_lane_pkg", "gg_stage_pkg", "gg_pkg"]
    packages += ["gg_stream_pkg", "gg_window_pkg"]
    for module in modules:
        alone(tmp_path, module, [*packages, *modules])


def test_the_general_cells_need_no_package_of_the_gemm(tmp_path):
    cells = [path.stem for path in HW.glob("common/*.sv") if not path.stem.endswith("pkg")]
    cells += ["gg_slicer", "gg_burst_splitter"]
    for cell in cells:
        alone(tmp_path, cell, ["gg_ram_pkg", *cells])


def test_the_design_uses_nothing_that_only_a_simulator_has():
    for name, text in rtl.files(DESIGNS["float"]).items():
        code = re.sub(r"//.*", "", text)
        assert not re.search(r'"DPI|\b(real|shortreal|initial)\b|#\d', code), name
