"""The generated testbench and build scripts, run as a user would run them."""

import configparser
import re
import shlex
import shutil
from pathlib import Path

import pytest
from support import images
from support.hls_project import write_project
from support.outputs import edit, slow

from gemmgen import Spec
from gemmgen.base import process, toolchain
from gemmgen.design.keys import EPILOGUES, LAYOUTS
from gemmgen.emit import hls

SMALL = Spec(pes=3, lanes=2, tile_n=6, tile_m=8)
FULL = Spec(
    name="compute",  # also the name of a function inside the kernel
    dtype="int4",
    out_dtype="int8",
    pes=2,
    lanes=4,
    tile_n=8,
    tile_m=8,
    k_width=2,
    layouts=LAYOUTS,
    epilogue=EPILOGUES,
)
ON_BYTES = FULL.replace(layouts="NN", epilogue=[*EPILOGUES, "table", "residual"], programs=True)
SANITIZE = "-fsanitize=address,undefined -fno-sanitize-recover=all"


def make(folder, *arguments, flags="-O0"):
    compiler = shlex.join(toolchain.compiler().command)
    command = ["make", f"CXX={compiler}", f"CXXFLAGS=-Werror {flags}", "AMD_HEADERS=", *arguments]
    return process.run(command, cwd=folder, check=False)


@pytest.mark.parametrize(
    ("spec", "target", "flags"),
    [
        (SMALL, "bounded", "-O2"),
        (FULL, "test", SANITIZE),
        slow(SMALL.replace(dtype="int8", k_width=2, b_ports=4, bus_bytes=4), "bounded", "-O0"),
        slow(SMALL.replace(dtype="int16", epilogue=EPILOGUES), "test", SANITIZE),
        slow(FULL, "bounded", "-O2"),
        slow(ON_BYTES, "test", "-O2"),
        slow(images.WIDE, "bounded", "-O1"),
        slow(images.FLOATS, "test", "-O0"),
        slow(SMALL.replace(dtype="bfloat16", acc_dtype="bfloat16", epilogue="relu"), "test", "-O2"),
        slow(SMALL.replace(dtype="uint64", map_op="add", reduce_op="min", pes=1), "test", "-O2"),
    ],
)
def test_make_passes_without_a_warning(tmp_path, spec, target, flags):
    finished = make(write_project(tmp_path / "naïve folder", spec), target, flags=flags)
    assert finished.returncode == 0, finished.output
    assert "-Wall -Wextra" in finished.output
    assert finished.output.count("\nok: ") >= 5 and "\nPASSED\n" in finished.output


@pytest.mark.skipif(not shutil.which("clang++"), reason="there is no clang++")
@pytest.mark.parametrize("spec", [images.BYTES, slow(images.FLOATS)])
def test_clang_gives_no_warning(tmp_path, spec):
    flags = "CXXFLAGS=-Werror -fsyntax-only"
    command = ["make", "CXX=clang++", flags, "AMD_HEADERS=", "build/testbench_bounded"]
    assert "-Wall -Wextra" in process.run(command, cwd=write_project(tmp_path, spec)).output


def test_the_testbench_takes_a_size_and_fails_on_a_stray_write(tmp_path):
    write_project(tmp_path, SMALL, edit("kernel/writer.h", "byte < count", "byte <= count"))
    whole_words = make(tmp_path, "SIZE=7 3 16")
    assert whole_words.returncode == 0 and "ok: 1 x (7 x 3 x 16)" in whole_words.output
    ragged = make(tmp_path, "SIZE=7 3 15")
    assert ragged.returncode != 0 and "row 0 of the batch, column 15: expected" in ragged.output
    assert "usage:" in make(tmp_path, "SIZE=7 3 many").output


@pytest.mark.parametrize(
    ("spec", "right", "wrong"),
    [
        (FULL, "|| (value & 1) != 0", "|| true"),
        slow(FULL, "&& scaled < 0) scaled = 0", "&& scaled < -1) scaled = 0"),
        slow(ON_BYTES, "~int32_t(is_tie)", "~int32_t(is_tie && false)"),
        slow(FULL, "op_add(value, element.bias)", "op_max(value, element.bias)"),
        slow(FULL.replace(rounding="tflite_double"), "if (high < 0)", "if (high < -99999)"),
        slow(
            SMALL.replace(epilogue="accumulate"), "op_multiply(factors.beta", "op_add(factors.beta"
        ),
        slow(
            SMALL.replace(dtype="int16", epilogue="dequantize"),
            "real, multiply_floats(element.row_scale,",
            "element.row_scale, multiply_floats(real,",
        ),
    ],
)
def test_the_testbench_catches_a_fault_in_the_epilogue(tmp_path, spec, right, wrong):
    finished = make(write_project(tmp_path, spec, edit("kernel/finish.h", right, wrong)))
    assert finished.returncode != 0 and "\nFAILED\n" in finished.output, finished.output
    assert "flags 0x00" not in "".join(re.findall("FAIL:.*", finished.output))


@pytest.mark.slow
def test_the_testbench_catches_a_fault_in_the_window_engine(tmp_path):
    spec = SMALL.replace(dtype="int8", bus_bytes=8, window_lanes=2)
    patch = edit("kernel/window_engine.h", "is_larger = value >", "is_larger = value <")
    finished = make(write_project(tmp_path, spec, patch))
    assert finished.returncode != 0
    assert re.findall("FAIL:.*, (.*)", finished.output) == ["repeated maxima"], finished.output


def test_a_folder_without_amd_headers_is_named(tmp_path):
    finished = make(write_project(tmp_path, SMALL), f"AMD_HEADERS={tmp_path / 'no such'}")
    assert finished.returncode != 0
    assert "no such, but that folder has no hls_burst_maxi.h" in finished.output


@pytest.mark.parametrize(
    ("device", "flow", "package"),
    [(None, "vitis", "xo"), ("u250", "vitis", "xo"), ("pynq-z2", "vivado", "ip_catalog")],
)
def test_both_vitis_flows_take_the_part_and_clock_from_the_spec(tmp_path, device, flow, package):
    spec = SMALL.replace(name="layer", device=device, clock_mhz=125)
    part = (spec.board or spec.replace(device="u250").board).part
    config = configparser.ConfigParser(strict=False, delimiters="=")
    config.read_string("[top]\n" + hls.files(spec)["hls_config.cfg"])
    assert dict(config["top"]) == {"part": part}
    expected = {"flow_target": flow, "clock": "8.000ns", "syn.top": "layer"}
    assert dict(config["hls"]).items() >= {**expected, "package.output.format": package}.items()

    if not shutil.which("tclsh"):
        pytest.skip("the Tcl flow needs tclsh")
    script = write_project(tmp_path / "a folder", spec) / "run_hls.tcl"
    command = ["tclsh", Path(__file__).with_name("vitis_hls.tcl"), script]
    calls = process.run(command, env={"STEPS": "cosim package"}).output.splitlines()
    order = "open_project add_files set_top open_solution set_part create_clock config_compile"
    order += " config_op csynth_design cosim_design export_design"
    assert list(dict.fromkeys(call.split()[0] for call in calls)) == order.split()
    assert {f"set_part {part}", "create_clock -period 8.000", "set_top layer"} <= set(calls)
    assert f"open_solution -reset solution -flow_target {flow}" in calls
    assert calls[-1].startswith(f"export_design -format {package} ")


def test_kernels_of_different_names_link_into_one_program(tmp_path):
    sources = []
    for spec in (SMALL, FULL):
        folder = write_project(tmp_path / spec.name, spec)
        sources += [folder / "kernel/top.cpp", folder / "kernel/network.cpp"]
    sources.append(folder / "test/testbench.cpp")
    sources.append(tmp_path / "cores.cpp")  # as a design of the user's own would have them
    sources[-1].write_text(
        "".join(f'#include "{spec.name}/kernel/core.h"\n' for spec in (SMALL, FULL))
        + "auto first = gemm_impl::run_core;\nauto second = compute_impl::run_core;\n"
    )
    program = tmp_path / "both"
    process.run([*toolchain.compiler().command, "-I", folder / "sim", *sources, "-o", program])
    assert process.run([program]).output.endswith("PASSED\n")
