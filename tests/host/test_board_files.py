"""The C header, the XRT example, the link options and the Tcl, as far as they run without Vitis."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

import gemmgen
from gemmgen.base import toolchain
from gemmgen.design.registers import ARGUMENTS
from gemmgen.emit import host

STAND_INS = Path(__file__).with_name("stand_ins")
SPEC = gemmgen.Spec(dtype="int8", pes=4, lanes=4, tile_n=64, tile_m=64, layouts=["NT"])
STRICT = ["-Wall", "-Wextra", "-Werror", "-pedantic"]

needs_tcl = pytest.mark.skipif(not shutil.which("tclsh"), reason="needs tclsh")


def write_host(root, **keys):
    """With the listing of an RTL beside it, in a folder whose name needs quoting."""
    folder = root / "my dësign [1]" / "host"
    (folder / "build").mkdir(parents=True)
    for name, text in host.files(SPEC.replace(**keys)).items():
        (folder / name).write_text(text)
    (folder.parent / "rtl").mkdir()
    (folder.parent / "rtl" / "files.f").write_text("gg_pkg.sv\ngemm.sv\n")
    return folder


def run(*command, cwd, **environment):
    env = {**os.environ, **environment}
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")


def vivado(folder, script, *arguments, slack="0.1"):
    for product in ("system_wrapper.bit", "system.hwh"):
        (folder / product).touch()
    result = run(
        "tclsh",
        STAND_INS / "vivado.tcl",
        script,
        *arguments,
        cwd=folder,
        SLACK=slack,
        LC_ALL="C.UTF-8",
    )
    return result.stdout.splitlines(), result.stderr


def test_the_header_is_c_and_holds_the_contract(tmp_path):
    folder = write_host(tmp_path)
    source = STAND_INS / "register_map.c"
    built = run(*toolchain.compiler().command, "-x", "c", *STRICT, "-I.", source, cwd=folder)
    assert built.returncode == 0, built.stderr
    assert run("./a.out", cwd=folder).stdout == "10 34 84 200 2 2\n"


def test_the_xrt_example_multiplies(tmp_path):
    folder = write_host(tmp_path, bus_bytes=16)
    compiler = " ".join(toolchain.compiler().command)
    flags = " ".join([*STRICT, f'-I"{STAND_INS}"'])
    built = run(
        "make", "xrt_example", f"CXX={compiler}", f"CXXFLAGS={flags}", "LDLIBS=", cwd=folder
    )
    assert built.returncode == 0, built.stderr
    rng = np.random.default_rng(0)
    a, b = rng.integers(-128, 128, (5, 19), np.int8), rng.integers(-128, 128, (19, 7), np.int8)
    a.tofile(folder / "a.bin")
    b.T.tofile(folder / "b.bin")

    def example(*size):
        return run("./xrt_example", "x.xclbin", *size, "a.bin", "b.bin", "c.bin", cwd=folder)

    assert example("5", "19", "7").returncode == 0
    c = np.fromfile(folder / "c.bin", np.int32).reshape(5, 7)
    np.testing.assert_array_equal(c, a.astype(np.int32) @ b)
    assert example("4", "19", "7").stderr == "a.bin: expected a file of 76 bytes\n"
    assert example("-5", "19", "7").returncode == 1


@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        (
            {"device": "u250", "banks": [3, 0, 2]},
            ["a:DDR[3]", "b:DDR[0]", "c:DDR[2]", "bias:DDR[2]"],
        ),
        ({"device": "u55c", "clock_mhz": 250}, ["b:HBM[1]", "=xilinx_u55c", "Hz=250000000:gemm_1"]),
        ({"device": "zcu104", "name": "mm"}, ["nk=mm:1:mm_1", "sp=mm_1.a:HP0", "Hz=200000000"]),
    ],
)
def test_the_link_options_follow_the_spec(keys, wanted):
    text = host.files(SPEC.replace(**keys))["link.cfg"]
    assert [part for part in wanted if part not in text] == []


def test_a_lattice_part_gets_no_amd_scripts():
    assert set(host.files(SPEC.replace(device="ecp5-85f"))) == {
        "gemm_driver.py",
        "gemm_registers.h",
    }


@needs_tcl
def test_packaging_declares_every_argument(tmp_path):
    folder = write_host(tmp_path, device="u280")
    log, errors = vivado(folder, "package_xo.tcl")
    assert errors == ""
    rtl = folder.resolve().parent / "rtl"
    assert f"add_files|-norecurse|{{{rtl / 'gg_pkg.sv'}}} {{{rtl / 'gemm.sv'}}}" in log
    assert any(line.endswith("-part|xcu280-fsvh2892-2L-e") for line in log)
    for name, register in ARGUMENTS.items():
        assert f"set_property|address_offset|0x{register.offset:02X}|{name}" in log
        assert f"set_property|size|{register.bits}|{name}" in log
    assert "set_property|value|m_axi_gmem1|b" in log
    assert "-kernel_name|gemm|-ctrl_protocol|ap_ctrl_hs" in log[-1]


@needs_tcl
@pytest.mark.parametrize(("device", "mhz"), [("pynq-z2", 100), ("kv260", 200)])
def test_the_block_design_joins_every_port(tmp_path, device, mhz):
    folder = write_host(tmp_path, device=device)
    log, errors = vivado(folder, "zynq.tcl")
    assert errors == ""
    joined = [end for line in log if line.startswith("connect_bd") for end in line.split("|")]
    for port in ("ap_clk", "ap_rst_n", "s_axi_control", *(f"m_axi_gmem{i}" for i in range(3))):
        assert joined.count(f"gemm_0/{port}") == 1
    assert len({end for end in joined if re.fullmatch(r"ps/S_AXI_HP.(_FPD)?", end)}) == 3
    assert any(f"FREQMHZ {mhz}" in line for line in log)
    assert sorted(path.name for path in (folder / "build").iterdir()) == ["gemm.bit", "gemm.hwh"]


@needs_tcl
def test_an_exported_hls_kernel_takes_the_place_of_the_rtl(tmp_path):
    folder = write_host(tmp_path, device="zcu104")
    log, errors = vivado(folder, "zynq.tcl", "ip_repo=/exported")
    assert errors == ""
    assert "set_property|ip_repo_paths|/exported|" in log
    assert not any(line.startswith("ipx::") for line in log)


@needs_tcl
@pytest.mark.parametrize(
    ("device", "arguments", "message"),
    [
        (None, [], "the spec names no device"),
        ("u250", [], "no Zynq board"),
        ("kv260", ["prat=x"], "'prat=x' is not KEY=VALUE"),
        ("kv260", [], "misses timing at 200 MHz"),
    ],
)
def test_the_scripts_stop_with_a_reason(tmp_path, device, arguments, message):
    folder = write_host(tmp_path, device=device)
    assert message in vivado(folder, "zynq.tcl", *arguments, slack="-0.2")[1].splitlines()[0]
    assert list((folder / "build").iterdir()) == []
