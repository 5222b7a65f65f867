"""The C++ runtime on the simulated kernel, with block formats, several units and small banks."""

import ctypes
import os
import shutil
import threading
import time
from ctypes import c_size_t
from pathlib import Path

import numpy as np
import pytest

import gemmgen
from gemmgen.base import process
from gemmgen_runtime import reference, registers
from gemmgen_runtime.emulator import EmulatedCall

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("g++"), reason="needs C and C++ compilers"),
]

SPEC = gemmgen.Spec(
    dtype="q8_0", b_dtype="q4_0", pes=1, lanes=2, tile_n=4, tile_m=8, bus_bytes=32, b_ports=2
).replace(units=2, programs=True)
MAKEFILE = """include cpp/runtime.mk
%.so: runtime_probe.cpp $(RUNTIME)
\t$(CXX) -std=c++17 $(CXXFLAGS) -I. -shared -fPIC -Wl,--wrap=write,--wrap=gemm_program_add $^ -o $@
sim.so: $(ON_SIM)
uio.so: $(ON_UIO)
"""
PAGE = 4096


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    host = gemmgen.generate(SPEC, tmp_path_factory.mktemp("runtime")).output / "host"
    shutil.copy(Path(__file__).with_name("runtime_probe.cpp"), host)
    (host / "probe.mk").write_text(MAKEFILE)
    flags = ["CXXFLAGS=-Wall -Wextra -Werror", f"CFLAGS=-DGEMM_UIO_ROOT='\"{host}\"'"]
    process.run(["make", "-f", "probe.mk", "sim.so", "uio.so", *flags], cwd=host)
    return host


class Probe:
    def __init__(self, library):
        self.library, self.rng = ctypes.CDLL(str(library)), np.random.default_rng(0)
        self.kept = []

    def __call__(self, function, *arguments):
        routine = getattr(self.library, function)
        routine.restype = ctypes.c_char_p
        error = routine(*(c_size_t(x) if isinstance(x, int) else x for x in arguments))
        return error and error.decode()

    def operand(self, role, *shape):
        """Random blocks, and the C driver's matrix that shows them."""
        fmt = getattr(SPEC, role)
        blocks = gemmgen.Blocks.quantize(self.rng.normal(size=shape), fmt.name, -1 - (role == "b"))
        values, scales = (np.ascontiguousarray(x) for x in (blocks.elements, blocks.scales))
        steps = values.strides[:: -1 if blocks.transposed else 1]
        self.kept += [values, scales]
        return blocks, (c_size_t * 4)(values.ctypes.data, *steps, scales.ctypes.data)

    def check_product(self, n, k, m):
        (a, a_matrix), (b, b_matrix) = self.operand("a", n, k), self.operand("b", k, m)
        c = np.full((n, m), np.nan, np.float32)
        assert self("multiply", n, k, m, a_matrix, b_matrix, c.ctypes, m) is None
        np.testing.assert_array_equal(c, reference.gemm(SPEC, a, b))

    def upload(self, k, m):
        b, matrix = self.operand("b", k, m)
        error = self("upload", matrix, k, m)
        return error or b

    def check_weights(self, n, weights):
        a, matrix = self.operand("a", n, weights[0].shape[0])
        expected = np.hstack([reference.gemm(SPEC, a, b) for b in weights])
        c = np.full_like(expected, np.nan)
        assert self("multiply_by_weights", n, matrix, c.ctypes, c.shape[1]) is None
        np.testing.assert_array_equal(c, expected)


@pytest.mark.parametrize(
    "size", [(1, 32, 1), (3, 70, 5), (150, 96, 7), (9, 64, 700), (70, 256, 90)]
)
def test_a_product_is_shared_and_cut_to_fit_the_banks(folder, size):
    probe = Probe(folder / "sim.so")
    for bank_bytes in (0, 16 * PAGE):
        assert probe("open_device", bank_bytes) is None
        probe.check_product(*size)


def test_weights_stay_usable_when_they_have_filled_the_banks(folder):
    probe, weights = Probe(folder / "sim.so"), []
    probe("open_device", 32 * PAGE)
    probe.check_product(70, 256, 90)
    while not isinstance(b := probe.upload(128, (37, 1, 64)[len(weights) % 3]), str):
        weights.append(b)
    assert b.startswith("the bank has no room") and len(weights) >= 5
    for rows in (1, 100):
        probe.check_weights(rows, weights)


def test_large_and_small_weights_run_in_one_program(folder):
    """Their buffers lie far apart."""
    probe = Probe(folder / "sim.so")
    probe("open_device", 0)
    records = ctypes.c_int.in_dll(probe.library, "records")
    records.value = 0
    probe.check_weights(1, [probe.upload(256, m) for m in (16, 8000, 9)])
    assert records.value == 3 * SPEC.units


def test_weights_of_different_k_cannot_share_an_a(folder):
    probe = Probe(folder / "sim.so")
    probe("open_device", 0)
    probe.upload(32, 4), probe.upload(64, 4)
    assert "same k" in probe("multiply_by_weights", 1, probe.operand("a", 1, 32)[1], None, 8)


@pytest.mark.parametrize("role", "ab")
def test_c_may_lie_between_an_operands_lines_but_not_across_one(folder, role):
    probe = Probe(folder / "sim.so")
    probe("open_device", 0)
    (a, a_matrix), (b, b_matrix) = probe.operand("a", 6, 64), probe.operand("b", 64, 6)
    blocks, matrix = {"a": (a, a_matrix), "b": (b, b_matrix)}[role]
    lines = np.zeros((7, 64 + 6 * 4), np.int8)
    lines[:6, :64] = blocks.elements
    matrix[:3] = lines.ctypes.data, *lines.strides[:: -1 if role == "b" else 1]

    def multiply(offset):
        c = lines.ctypes.data + offset
        return probe("multiply", 6, 64, 6, a_matrix, b_matrix, c, lines.shape[1] // 4)

    for offset in (0, 60, 68, 5 * lines.shape[1] + 60):
        assert multiply(offset).startswith(f"C overlaps {role.upper()}")
    assert multiply(64) is None
    np.testing.assert_array_equal(lines[:6, 64:].view(np.float32), reference.gemm(SPEC, a, b))
    if role == "a":
        probe.upload(64, 6)
        assert "overlaps A" in probe("multiply_by_weights", 6, matrix, lines.ctypes, 6)


def test_a_forked_process_is_refused_and_its_parent_goes_on(folder):
    probe = Probe(folder / "sim.so")
    probe("open_device", 0)
    weights, c = [probe.upload(32, 4)], np.zeros(4, np.float32)
    a, b = probe.operand("a", 1, 32)[1], probe.operand("b", 32, 4)[1]
    if (child := os.fork()) == 0:
        errors = {
            probe("multiply", 1, 32, 4, a, b, c.ctypes, 4),
            probe("upload", b, 32, 4),
            probe("multiply_by_weights", 1, a, c.ctypes, 4),
        }
        os._exit(errors != {"this process is a fork of the one that opened the device"})
    assert os.waitpid(child, 0)[1] == 0
    probe.check_weights(1, weights)


def uio_node(folder, number, regions):
    """Files in place of a node. Map i starts i pages into the device."""
    for index, (address, size) in enumerate(regions):
        attributes = folder / f"sys/class/uio/uio{number}/maps/map{index}"
        attributes.mkdir(parents=True)
        for name, value in {"addr": address, "offset": 0, "size": size}.items():
            (attributes / name).write_text(hex(value))
    (folder / "dev").mkdir(exist_ok=True)
    size = sum(size for _, size in regions)
    return np.memmap(folder / f"dev/uio{number}", np.uint8, "w+", shape=size)


class ReservedMemory:
    """The second region of a node, at the addresses that the kernel sees."""

    ADDRESS = 0x8_7000_0000

    def __init__(self, data):
        self.data = data

    def read(self, address, size):
        return np.asarray(self.data[address - self.ADDRESS :][:size])

    def write(self, address, data):
        self.data[address - self.ADDRESS :][: data.size] = data


def serve(units, memory, done):
    """Runs each unit's call in numpy, whenever its start bit is set."""
    while not done.is_set():
        for unit in units:
            if unit[0] == registers.CTRL_BITS["ap_start"].mask:
                arguments = {
                    name: int.from_bytes(unit.view(np.uint8)[a.offset :][: a.bits // 8], "little")
                    for name, a in SPEC.interface.arguments.items()
                }
                EmulatedCall(SPEC, memory, arguments).run()
                unit[0] = registers.CTRL_BITS["ap_idle"].mask
        time.sleep(0.001)


def test_under_uio_the_units_share_the_reserved_memory(folder):
    probe = Probe(folder / "uio.so")
    assert probe("open_device", 0) == "/dev/uio0: No such file or directory"
    first = uio_node(folder, 0, [(0xA000_0000, PAGE), (ReservedMemory.ADDRESS, 40 * PAGE)])
    second = uio_node(folder, 1, [(0xA001_0000, PAGE)])
    units, done = [node[:PAGE].view(np.uint32) for node in (first, second)], threading.Event()
    for number, unit in enumerate(units):
        assert probe("open_device", 0) == f"/dev/uio{number}: the last run has not ended"
        unit[0] = registers.CTRL_BITS["ap_idle"].mask
    threading.Thread(target=serve, args=(units, ReservedMemory(first[PAGE:]), done)).start()
    try:
        assert probe("open_device", 0) is None
        probe.check_product(200, 128, 300)
        probe.check_weights(5, [probe.upload(64, m) for m in (20, 1, 33)])
    finally:
        done.set()
