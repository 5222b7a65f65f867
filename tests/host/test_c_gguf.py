"""The C driver's packing of GGUF weights and float activations, against the Python driver's."""

import shutil
from ctypes import byref, c_size_t, c_uint32

import numpy as np
import pytest
from support.c_driver import STRICT, Driver
from support.gguf_files import TYPES, kind, random_tensor

from gemmgen import Blocks, Spec
from gemmgen.base import process
from gemmgen_runtime.gguf_terms import activation_terms, weight_terms
from gemmgen_runtime.gguf_types import GGUF_TYPES
from gemmgen_runtime.packing import pack_stream

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

SHAPE = {"dtype": "nbits8", "b_dtype": "gguf", "pes": 2, "lanes": 4, "tile_n": 8, "tile_m": 16}
BUSES = [{}, {"b_ports": 4, "bus_bytes": 8, "k_width": 8}, {"b_ports": 2, "a_width": 2}]
BATCH, N, K, M = 2, 11, 768, 37


@pytest.fixture(scope="module", params=BUSES, ids=str)
def driver(request, tmp_path_factory):
    return Driver(Spec(**SHAPE, **request.param), tmp_path_factory.mktemp("c_gguf"))


def activations(rng):
    """Values of any size, values that int8 holds exactly, and some that are not finite."""
    x = rng.normal(size=(BATCH, N, K)) * np.exp2(rng.integers(-20, 20, (BATCH, N, 1)))
    x[0, 0], x[0, 1], x[0, 2] = 0, rng.integers(-9, 10, K), rng.integers(-128, 128, K) * 0.375
    x[0, 3], x[0, 4], x[0, 5] = np.arange(K) == 40, 1 - 2.0**-20, rng.normal(size=K) * 1e-38
    x[0, 6], x[0, 7] = rng.uniform(1e38, 3e38, K), rng.integers(-2, 3, K) * 2.0**-149
    x[1, 0, 3], x[1, 1, 300], x[1, 2, 32:] = np.nan, -np.inf, 0
    return x.astype(np.float32)


@pytest.mark.parametrize("name", TYPES)
def test_both_operands_equal_the_python_drivers(driver, name):
    rng, spec, code = np.random.default_rng(0), driver.spec, int(kind(name))
    terms = driver.c.gemm_gguf_terms(code, K)
    args = driver.plan(N, terms, M, BATCH)
    given = {"a": activations(rng), "b": random_tensor(name, (BATCH, M, K), rng)}
    operands = {
        "a": activation_terms(Blocks.quantize(given["a"], "nbits8"), GGUF_TYPES[name]),
        "b": weight_terms(Blocks.from_gguf(given["b"], name)),
    }
    assert terms == GGUF_TYPES[name].terms(K) == operands["b"].shape[-1]
    for role, stream in spec.streams.items():
        buffer, pack = driver.buffer(args, role), getattr(driver.c, f"gemm_gguf_pack_{role}")
        for item, rows in enumerate(given[role]):
            pitch = c_size_t(rows.shape[1])
            assert pack(byref(args), buffer.ctypes, item, code, K, rows.ctypes, pitch)
        planes, packed = (
            operands[role].planes(spec.k_width),
            buffer.reshape(stream.ports, BATCH, -1),
        )
        for item in range(BATCH):
            expected = pack_stream(stream, {key: plane[item] for key, plane in planes.items()})
            np.testing.assert_array_equal(packed[:, item, : expected.shape[1]], expected)


def test_what_the_kernel_cannot_take_is_refused(driver):
    q6_k = int(kind("q6_k"))
    for code, k in ((int(kind("iq4_nl")), 256), (q6_k, 288), (q6_k, 1 << 31)):
        assert driver.c.gemm_gguf_terms(code, c_uint32(k)) == 0
    for terms, byte, result in ((512, 1, 1), (256, 1, 0), (512, 0x7B, 0), (512, 0x7C, 0)):
        args, row = driver.plan(1, terms, 1), np.full(210, byte, np.uint8)
        given = (driver.buffer(args, "b").ctypes, 0, q6_k, 256, row.ctypes, c_size_t(210))
        assert driver.c.gemm_gguf_pack_b(byref(args), *given) == result


def test_it_needs_no_library(driver):
    bare = ["-O2", "-ffreestanding", "-nostdlib", "-fno-stack-protector", "-shared", "-fPIC"]
    sources = ["gemm_gguf.c", "gemm_packing.c"]
    process.run(["cc", *STRICT, *bare, "-Wl,--no-undefined", *sources], cwd=driver.folder)
