"""The C++ example: its results through a stand-in for XRT, and its calls on the real XRT."""

import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from support import images
from support.xclbin import xclbin

import gemmgen
from gemmgen.base import cache, toolchain
from gemmgen.emit import host
from gemmgen.sim.device.numpy_session import NumpySession
from gemmgen_runtime import reference, registers

STAND_INS = Path(__file__).with_name("stand_ins")
STRICT = "-Wall -Wextra -Werror -pedantic"
PLAIN = gemmgen.Spec(dtype="int8", pes=2, lanes=4, tile_n=32, tile_m=32, bus_bytes=16, layouts="NT")
WHOLE_BOARD = PLAIN.replace(
    dtype="int4", b_dtype="int4", layouts="TN", units=3, b_ports=2, k_width=2, device="u55c"
)
BLOCKS = PLAIN.replace(dtype="nbits8", b_dtype="nbits4", units=2, bus_bytes=32)
IMAGES = images.WIDE.replace(device="u250")


def run(*command, cwd, **environment):
    env = {**os.environ, **environment}
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="utf-8")


def build(spec, folder, *settings):
    for name, text in host.files(spec).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    built = run("make", "xrt_example", "CFLAGS=-O0", *settings, cwd=folder)
    assert built.returncode == 0, built.stderr


def write_operands(spec, folder, n, k, m):
    rng, operands = np.random.default_rng(0), []
    for role, fmt, shape, letter in zip(
        "ab", (spec.a, spec.b), ((n, k), (k, m)), spec.layouts[0], strict=True
    ):
        values = elements = rng.integers(-8, 8, shape, np.int8)
        extras = []
        if fmt.block:
            values = gemmgen.Blocks.quantize(
                rng.normal(size=shape), fmt.name, -1 - "ab".index(role)
            )
            elements = values.elements.T if values.transposed else values.elements
            extras = [values.scales, *([fmt.pack(values.zeros)] if fmt.zero_bits else [])]
        parts = [fmt.pack(elements.T if letter == "T" else elements), *extras]
        (folder / f"{role}.bin").write_bytes(b"".join(part.tobytes() for part in parts))
        operands.append(values)
    return operands


def example(folder, *size, **environment):
    files = ("a.bin", "b.bin", "c.bin")
    return run("./xrt_example", "x.xclbin", *map(str, size), *files, cwd=folder, **environment)


def compute(spec, folder):
    """Runs the calls that the stand-in wrote down, and returns the names of their units."""
    session, units = NumpySession(spec), sorted(path.stem for path in folder.glob("*.0"))
    for unit in units:
        arguments = {}
        for index, (name, argument) in enumerate(spec.interface.arguments.items()):
            data = (folder / f"{unit}.{index}").read_bytes()
            arguments[name] = (
                session.memory.allocate(len(data)) if argument.is_pointer else int(data)
            )
            if argument.is_pointer:
                session.memory.write(arguments[name], np.frombuffer(data, np.uint8))
        ending = session.run({0: arguments})[0]
        assert (ending.failure, ending.status) == (None, 0)
        size = (folder / f"{unit}.2").stat().st_size
        session.memory.read(arguments["c"], size).tofile(folder / f"{unit}.result")
    return units


@pytest.mark.parametrize(
    ("spec", "units"),
    [
        pytest.param(PLAIN, ["gemm:{gemm_1}"], marks=pytest.mark.slow),
        (WHOLE_BOARD, ["gemm:{gemm_1}", "gemm:{gemm_2}", "gemm:{gemm_3}"]),
        pytest.param(BLOCKS, ["gemm:{gemm_1}", "gemm:{gemm_2}"], marks=pytest.mark.slow),
    ],
    ids=["plain", "whole board", "blocks"],
)
def test_the_example_multiplies(tmp_path, spec, units):
    compiler = " ".join(toolchain.compiler().command)
    build(spec, tmp_path, f"CXX={compiler}", f'CXXFLAGS={STRICT} -I"{STAND_INS}"', "LDLIBS=")
    for unit, banks in zip(units, spec.design.banks, strict=True):
        groups = [banks[name][0] if name in banks else 0 for name in spec.interface.arguments]
        np.uint32(groups).tofile(tmp_path / f"{unit}.groups")
    for size in ((1, 3, 2), (11, 75, 41)):
        a, b = write_operands(spec, tmp_path, *size)
        assert example(tmp_path, *size).stderr == ""
        assert compute(spec, tmp_path) == units[: size[0]]
        assert example(tmp_path, *size).stderr == ""
        c = np.fromfile(tmp_path / "c.bin", spec.out.dtype).reshape(size[::2])
        np.testing.assert_array_equal(c, reference.gemm(spec, a, b))
    limit = tmp_path / f"{units[0]}.limit"
    assert limit.read_text() == "60000"
    example(tmp_path, *size, XCL_EMULATION_MODE="hw_emu")
    assert limit.read_text() == "0", "an emulation may take as long as it needs"
    words = np.zeros(1024, np.uint32)
    words[registers.STATUS.offset // 4] = registers.STATUS_BITS["read_error"].mask
    words[[counter.offset // 4 for counter in registers.COUNTERS.values()][:2]] = 9
    words.tofile(tmp_path / f"{units[-1]}.registers")
    fault = registers.STATUS_BITS["read_error"].meaning
    assert example(tmp_path, *size).stderr == f"{units[-1]}: {fault}\n"
    assert example(tmp_path, 4, 75, 41).stderr.startswith("a.bin: expected a file of ")
    assert example(tmp_path, -5, 75, 41).returncode == 1


def build_on_platform(program, folder):
    cache.write_files(folder, host.files(PLAIN))
    sources = [Path(__file__).with_name(program), "cpp/xrt.cpp"]
    sources += ["-xc", "gemm_driver.c", "-xc", "gemm_packing.c"]
    built = run(*toolchain.compiler().command, "-I.", f"-I{STAND_INS}", *sources, cwd=folder)
    assert built.returncode == 0, built.stderr


@pytest.mark.slow
def test_a_fork_shares_no_page_that_the_card_has_pinned(tmp_path):
    build_on_platform("forked_pages.cpp", tmp_path)
    assert run("./a.out", cwd=tmp_path).stdout.split() == ["apart", "shared"]


@pytest.mark.slow
def test_a_later_call_does_not_hide_the_fault_of_an_earlier_one(tmp_path):
    build_on_platform("queued_calls.cpp", tmp_path)
    fault = registers.STATUS_BITS["read_error"]
    for start, status in enumerate((0, fault.mask, 0), 1):
        words = np.zeros(1024, np.uint32)
        words[registers.STATUS.offset // 4] = status
        words[[counter.offset // 4 for counter in registers.COUNTERS.values()][:2]] = 9
        words.tofile(tmp_path / f"gemm:{{gemm_1}}.registers.{start}")
    assert run("./a.out", cwd=tmp_path).stdout == f"gemm:{{gemm_1}}: {fault.meaning}\n"


@pytest.mark.slow
@pytest.mark.skipif(
    not (os.environ.get("CI") or Path("/usr/include/xrt").is_dir()),
    reason="needs Debian's libxrt-dev",
)
@pytest.mark.parametrize("spec", [PLAIN, WHOLE_BOARD, IMAGES], ids=["plain", "board", "images"])
def test_the_example_runs_on_the_real_xrt(tmp_path, spec):
    """In noop mode XRT checks the units' names, banks and arguments. It computes nothing."""
    build(spec, tmp_path, f"CXXFLAGS={STRICT}", "CXX=g++")
    write_operands(spec, tmp_path, 11, 75, 41)
    link_cfg = (tmp_path / "link.cfg").read_text()
    # XRT looks for its plug-ins in $XILINX_XRT/lib, and Debian keeps them one folder deeper.
    (tmp_path / "lib").symlink_to(next(Path("/usr/lib").glob("*/libxrt_noop.so.2")).parent)
    noop = {"XCL_EMULATION_MODE": "noop", "XILINX_XRT": str(tmp_path)}
    (tmp_path / "x.xclbin").write_bytes(xclbin(spec, link_cfg))
    finished = example(tmp_path, 11, 75, 41, **noop)
    assert (finished.returncode, finished.stderr) == (0, "")
    assert finished.stdout.endswith("GOp/s\n") and "WARNING" not in finished.stdout
    assert (tmp_path / "c.bin").stat().st_size == 11 * 41 * spec.out.bits // 8

    (tmp_path / "x.xclbin").write_bytes(xclbin(spec.replace(name="other"), link_cfg))
    assert example(tmp_path, 11, 75, 41, **noop).returncode == 1
