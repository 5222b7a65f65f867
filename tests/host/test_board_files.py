"""The C header, the XRT example, the link options and the Tcl, as far as they run without Vitis."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from support.arguments import ARGUMENTS

import gemmgen
from gemmgen.base import process, toolchain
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
        if "/" not in name:
            (folder / name).write_text(text)
    (folder.parent / "rtl").mkdir()
    (folder.parent / "rtl" / "files.f").write_text("gg_pkg.sv\ngemm.sv\n")
    return folder


def run(*command, cwd, **environment):
    env = {**os.environ, **environment}
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")


def vivado(folder, script, *arguments, slack="0.1", hold="0.01"):
    for product in ("system_wrapper.bit", "system.hwh"):
        (folder / product).touch()
    result = run(
        "tclsh",
        STAND_INS / "vivado.tcl",
        script,
        *arguments,
        cwd=folder,
        SLACK=slack,
        HOLD_SLACK=hold,
        LC_ALL="C.UTF-8",
    )
    return result.stdout.splitlines(), result.stderr


def test_the_header_is_c_and_holds_the_contract(tmp_path):
    folder = write_host(tmp_path)
    source = STAND_INS / "register_map.c"
    built = run(*toolchain.compiler().command, "-x", "c", *STRICT, "-I.", source, cwd=folder)
    assert built.returncode == 0, built.stderr
    assert run("./a.out", cwd=folder).stdout == "10 34 84 200 2 2\n"


@pytest.mark.parametrize(
    ("keys", "wanted"),
    [
        (
            {"device": "u250", "banks": [3, 0, 2]},
            ["gmem0:DDR[3]", "gmem1:DDR[0]", "gmem2:DDR[2]"],
        ),
        (
            {"device": "u55c", "clock_mhz": 250},
            ["gmem1:HBM[1]", "=xilinx_u55c", "\nkernel_frequency=250\n"],
        ),
        (
            {"device": "u250", "b_ports": 4},
            ["gmem1:DDR[1]", "gmem3:DDR[3]", "gmem4:DDR[0]", "gmem5:DDR[2]"],
        ),
        (
            {"device": "u250", "units": 4},
            ["nk=gemm:4\n", "slr=gemm_4:SLR3", "_4.m_axi_gmem0:DDR[3]", "_1.m_axi_gmem1:DDR[0]"],
        ),
        (
            {"device": "u55c", "units": 2, "b_ports": 2, "banks": [0, "4:11", 1]},
            ["gmem1:HBM[4:7]", "_1.m_axi_gmem3:HBM[8:11]", "_2.m_axi_gmem3:HBM[16:19]", "_2:SLR1"],
        ),
    ],
)
def test_the_link_options_follow_the_spec(keys, wanted):
    text = host.files(SPEC.replace(**keys))["link.cfg"]
    assert [part for part in wanted if part not in text] == []


def test_the_link_names_each_master_and_no_pointer():
    """Vitis would know the pointer `table` as `table_r`, since that is a keyword of Verilog."""
    spec = SPEC.replace(out_dtype="int8", epilogue=["requantize", "table"], programs=True)
    linked = re.findall(r"^sp=gemm_1\.(\w+):", host.files(spec)["link.cfg"], re.MULTILINE)
    assert linked == ["m_axi_gmem0", "m_axi_gmem1", "m_axi_gmem2"]


def test_a_zynq_with_a_vitis_platform_is_linked_to_the_processors_ports(tmp_path):
    (tmp_path / "d.yaml").write_text("like: zcu104\nplatform: xilinx_zcu104_base\n")
    text = host.files(SPEC.replace(device=tmp_path / "d.yaml", name="mm"))["link.cfg"]
    wanted = ["=xilinx_zcu104_base", "nk=mm:1:mm_1", "sp=mm_1.m_axi_gmem0:HP0", "Hz=200000000"]
    assert [part for part in wanted if part not in text] == []


def test_a_card_has_no_fixed_clock_and_one_unit_no_floorplan():
    text = host.files(SPEC.replace(device="u250"))["link.cfg"]
    assert "freqHz" not in text and "slr=" not in text


def test_emulation_leaves_the_xclbin_of_the_card_alone(tmp_path):
    folder = write_host(tmp_path, device="u250")
    (folder / "k.xo").touch()
    card, emulation = (
        run("make", "-n", "xclbin", "XO=k.xo", f"TARGET={target}", cwd=folder).stdout
        for target in ("hw", "hw_emu")
    )
    paths = [set(re.findall(r"--(?:\w+_dir|output) (\S+)", text)) for text in (card, emulation)]
    assert "build/gemm.xclbin" in paths[0] and not paths[0] & paths[1]
    assert "emconfigutil --platform xilinx_u250" in emulation and "emconfigutil" not in card


def test_the_ip_is_plain_axi4_around_the_rtl(tmp_path):
    gemmgen.generate(SPEC, tmp_path)
    wrapper = (tmp_path / "host" / "gemm_ip.v").read_text()
    pins = re.findall(r"(?:input|output) +wire +(\S*) +m_axi_gmem2_(\w+)", wrapper)
    assert len(pins) == 39 and ("", "AWLOCK") in pins
    assert not [name for _, name in pins if name == "WID" or name.endswith("USER")]
    verilator = toolchain.verilator()
    options = ["--lint-only", "-Wall", "+1364-2001ext+v", "-F", "rtl/files.f", "host/gemm_ip.v"]
    process.run([verilator.path, *options], cwd=tmp_path, env=verilator.env)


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
    assert "set_property|top|gemm_ip|" in log and "set_property|name|gemm|" in log
    assert "set_property|supported_families||" in log
    modes = [line.split("|")[2] for line in log if line.endswith(".READ_WRITE_MODE")]
    assert modes == ["READ_ONLY", "READ_ONLY", "READ_WRITE"]
    assert "set_property|value|32|m_axi_gmem2.NUM_WRITE_OUTSTANDING" in log
    assert "-kernel_name|gemm|-ctrl_protocol|ap_ctrl_hs" in log[-1]


@needs_tcl
@pytest.mark.parametrize(
    ("device", "mhz", "pin"), [("pynq-z2", 100, "IRQ_F2P"), ("kv260", 200, "pl_ps_irq0")]
)
def test_the_block_design_joins_every_port(tmp_path, device, mhz, pin):
    folder = write_host(tmp_path, device=device)
    log, errors = vivado(folder, "zynq.tcl")
    assert errors == ""
    joined = [end for line in log if line.startswith("connect_bd") for end in line.split("|")]
    for port in ("ap_clk", "ap_rst_n", "s_axi_control", *(f"m_axi_gmem{i}" for i in range(3))):
        assert joined.count(f"gemm_0/{port}") == 1
    assert len({end for end in joined if re.fullmatch(r"ps/S_AXI_HP.(_FPD)?", end)}) == 3
    assert "connect_bd_net|gemm_0/interrupt|interrupts/In0" in log
    assert f"connect_bd_net|interrupts/dout|ps/{pin}" in log
    assert any(f"FREQMHZ {mhz}" in line for line in log)
    assert sorted(path.name for path in (folder / "build").iterdir()) == ["gemm.bit", "gemm.hwh"]


@needs_tcl
@pytest.mark.parametrize(
    ("keys", "ports"),
    [
        ({"device": "kv260", "b_ports": 4}, 6),
        ({"device": "zcu104", "units": 2}, 6),
        ({"device": "pynq-z2", "units": 2}, 4),
    ],
)
def test_the_block_design_joins_every_master_of_every_unit(tmp_path, keys, ports):
    spec, folder = SPEC.replace(**keys), write_host(tmp_path, **keys)
    log, errors = vivado(folder, "zynq.tcl")
    assert errors == ""
    joined = [end for line in log if line.startswith("connect_bd_i") for end in line.split("|")[1:]]
    buses = ["s_axi_control", *(f"m_axi_{port.bundle}" for port in spec.interface.ports)]
    assert len(set(joined)) == len(joined)
    assert {f"gemm_{unit}/{bus}" for unit in range(spec.units) for bus in buses} <= set(joined)
    last = spec.units - 1
    assert f"connect_bd_net|gemm_{last}/interrupt|interrupts/In{last}" in log
    assert sum(end.startswith("ps/S_AXI_HP") for end in joined) == ports
    assert (
        sum(bool(re.match(r"connect_bd_net.*ps/s_?axi_?hp.*aclk", x, re.I)) for x in log) == ports
    )


@needs_tcl
def test_a_chip_without_a_platform_or_processor_gets_an_ip(tmp_path):
    board = "{part: xc7a100tcsg324-1, lut: 63400, dsp: 240, bram: 135, bank_gbps: 1.3}"
    (tmp_path / "d.yaml").write_text(board)
    folder = write_host(tmp_path, device=tmp_path / "d.yaml")
    assert "export_ip.tcl" in run("make", "-n", cwd=folder).stdout
    log, errors = vivado(folder, "export_ip.tcl")
    assert errors == "" and "ipx::save_core|" in log and "host/build/ip to the IP" in log[-1]


@needs_tcl
def test_a_hold_violation_gives_no_bitstream(tmp_path):
    folder = write_host(tmp_path, device="kv260")
    assert "misses hold timing" in vivado(folder, "zynq.tcl", hold="-0.01")[1]
    assert list((folder / "build").iterdir()) == []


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
        (None, ["part=x"], "no Zynq board"),
        ("kv260", ["board_part="], "has no board_part"),
        ("kv260", ["clock_mhz=100"], "'clock_mhz=100' is not KEY=VALUE"),
        ("kv260", ["prat=x"], "'prat=x' is not KEY=VALUE"),
        ("kv260", [], "misses timing at 200 MHz"),
    ],
)
def test_the_scripts_stop_with_a_reason(tmp_path, device, arguments, message):
    folder = write_host(tmp_path, device=device)
    assert message in vivado(folder, "zynq.tcl", *arguments, slack="-0.2")[1].splitlines()[0]
    assert list((folder / "build").iterdir()) == []
