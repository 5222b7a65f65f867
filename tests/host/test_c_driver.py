"""The generated C driver: on the RTL through its registers, and on stand-ins for Linux's UIO."""

import ctypes
import errno
import shutil
import socket
import threading
from ctypes import byref, c_int, c_size_t, c_uint32, c_uint64, c_void_p

import numpy as np
import pytest
from support import queues
from support.c_driver import STRICT, Device, Driver, device_on, struct, write_host
from support.images import BYTES
from support.outputs import slow

from gemmgen import Spec
from gemmgen.base import process
from gemmgen.sim.rtl import open_session
from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.interface import FLAG_BITS
from gemmgen_runtime.packing import pack_stream
from gemmgen_runtime.records import table_of
from gemmgen_runtime.registers import CONTROL, COUNTERS, CTRL_BITS, STATUS_BITS

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

SHAPE = {"pes": 2, "lanes": 4, "tile_n": 8, "tile_m": 16}
SPEC = Spec(
    dtype="int8",
    b_dtype="int4",
    acc_dtype="int64",
    layouts=["NN", "TT"],
    epilogue=["scale", "accumulate", "bias"],
    **SHAPE,
)
OK, BUSY, TIMEOUT, MISALIGNED, BAD_LAYOUT, READ_ERROR, WRITE_ERROR, NOT_BUILT_IN, SYSTEM = range(9)
MIGHT_WRAP = SYSTEM + 1
CTRL, ISR, IDLE = CONTROL["ctrl"].offset, CONTROL["isr"].offset, CTRL_BITS["ap_idle"].mask
PAGE = 4096

Counters = struct(**dict.fromkeys(COUNTERS, c_uint64))
Region = struct(data=c_void_p, address=c_uint64, size=c_size_t)
Uio = struct(device=Device, registers=Region, memory=Region, file=c_int)


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    return Driver(SPEC, tmp_path_factory.mktemp("c_driver"))


@pytest.fixture(scope="module")
def rtl():
    with open_session(SPEC, memory="hostile", optimize=False) as session:
        yield session


def upload(rtl, buffer):
    address = rtl.memory.allocate(buffer.nbytes)
    rtl.memory.write(address, buffer.view(np.uint8))
    return address


@pytest.mark.parametrize("layout", [0, 3])
def test_a_product_on_the_rtl(driver, rtl, layout):
    rng, (batch, n, k, m) = np.random.default_rng(layout), (2, 11, 7, 19)
    a, b = rng.integers(-128, 128, (batch, n, k), np.int8), rng.integers(-8, 8, (1, k, m), np.int8)
    c, bias = rng.integers(-999, 999, (batch, n, m + 2)), rng.integers(-999, 999, m)
    alpha, beta = -(5 << 33), -3
    expected = c.copy()
    expected[..., :m] = alpha * (a.astype(int) @ b) + beta * c[..., :m] + bias

    args = driver.plan(n, k, m, batch, layout)
    args.stride_b, args.alpha, args.beta, args.bias = 0, alpha, beta, upload(rtl, bias)
    args.flags |= sum(FLAG_BITS[step].mask for step in SPEC.epilogue)
    old = driver.buffer(args, "c")
    for item in range(batch):
        driver.c.gemm_pack_c(byref(args), old.ctypes, item, c[item].ctypes, c_size_t(m + 2))
    buffers = driver.pack(args, "a", a), driver.pack(args, "b", b), old
    driver.c.gemm_place(byref(args), *(c_uint64(upload(rtl, buffer)) for buffer in buffers))

    device = device_on(rtl.bus().read, rtl.bus().write)
    driver.c.gemm_enable_interrupt(byref(device), 1)
    assert driver.c.gemm_run(byref(device), byref(args), 2) == TIMEOUT
    assert driver.c.gemm_start(byref(device), byref(args)) == BUSY
    assert driver.c.gemm_wait(byref(device), 100_000) == OK
    assert rtl.wait() == {}
    new = rtl.memory.read(args.c, old.size)
    for item in range(batch):
        driver.c.gemm_unpack_c(byref(args), new.ctypes, item, c[item].ctypes, c_size_t(m + 2))
    np.testing.assert_array_equal(c, expected)

    counters = Counters()
    assert driver.c.gemm_read_counters(byref(device), byref(counters))
    assert counters.compute == batch * k * 6 * 5 < counters.total
    assert rtl.bus().read(CTRL) & CTRL_BITS["interrupt"].mask
    driver.c.gemm_acknowledge(byref(device))
    assert rtl.bus().read(ISR) == 0


def test_a_table_and_a_residual_on_the_rtl(tmp_path):
    driver, rng = Driver(BYTES, tmp_path), np.random.default_rng(0)
    shapes = (2, 11, 3), (2, 3, 19), (2, 11, 19), (256,)
    a, b, residual, table = (rng.integers(-6, 6, shape, np.int8) for shape in shapes)
    args, c = driver.plan(11, 3, 19, 2), np.empty_like(residual)
    args.flags |= FLAG_BITS["table"].mask | FLAG_BITS["residual"].mask
    args.residual_zero, args.term_scale = -3, 2 * args.term_scale
    packed = driver.buffer(args, "c")
    for item in range(2):
        driver.c.gemm_pack_c(byref(args), packed.ctypes, item, residual[item].ctypes, c_size_t(19))
    with open_session(BYTES, memory="hostile", optimize=False) as rtl:
        args.table, args.residual = upload(rtl, table), upload(rtl, packed)
        buffers = driver.pack(args, "a", a), driver.pack(args, "b", b), driver.buffer(args, "c")
        driver.c.gemm_place(byref(args), *(c_uint64(upload(rtl, buffer)) for buffer in buffers))
        device = device_on(rtl.bus().read, rtl.bus().write)
        assert driver.c.gemm_run(byref(device), byref(args), 100_000) == OK
        assert rtl.wait() == {}
        new = rtl.memory.read(args.c, packed.size)
    for item in range(2):
        driver.c.gemm_unpack_c(byref(args), new.ctypes, item, c[item].ctypes, c_size_t(19))
    np.testing.assert_array_equal(c, 2 * table[a @ b] + residual + 3)

    driver.c.gemm_explain.restype = ctypes.c_char_p
    idle = device_on(lambda at: IDLE, lambda at, value: pytest.fail("a register was written"))
    faults = {
        "sum_zero": (128, b"range"),
        "term_scale": (1 << 24, b"range"),
        "ld_residual": (3, b"word"),
    }
    for name, (value, cause) in faults.items():
        wrong = driver.Args.from_buffer_copy(args)
        setattr(wrong, name, value)
        assert cause in driver.c.gemm_explain(driver.c.gemm_start(byref(idle), byref(wrong)))


def test_the_rtls_own_fault_is_returned(driver, rtl):
    bus, lda = rtl.bus(), SPEC.interface.arguments["lda"].offset
    device = device_on(bus.read, lambda at, value: bus.write(at, value + (at == lda)))
    assert driver.c.gemm_run(byref(device), byref(driver.plan(1, 1, 1)), 1000) == MISALIGNED
    assert driver.c.gemm_status(byref(device)) == STATUS_BITS["misaligned"].mask


@pytest.mark.parametrize(
    ("changes", "result"),
    [
        ({"b": 4}, MISALIGNED),
        ({"ldb": 8}, MISALIGNED),
        ({"stride_a": 3, "batch": 2}, MISALIGNED),
        ({"bias": 4, "flags": FLAG_BITS["bias"].mask}, MISALIGNED),
        ({"flags": 1}, BAD_LAYOUT),
        ({"flags": FLAG_BITS["relu"].mask}, NOT_BUILT_IN),
        ({"bias": 4, "stride_a": 3}, OK),
    ],
)
def test_a_bad_call_writes_no_register(driver, changes, result):
    args, written = driver.plan(3, 4, 5), {}
    for name, value in changes.items():
        setattr(args, name, value)
    # As the HLS kernel may: its narrow address makes the status register an alias of ctrl.
    device = device_on(lambda at: IDLE if at % 256 == CTRL else 0, written.__setitem__)
    assert driver.c.gemm_run(byref(device), byref(args), 1) == result
    assert bool(written) == (result == OK)


@pytest.mark.parametrize(("keys", "past"), [({}, MIGHT_WRAP), ({"acc_dtype": "int48"}, OK)])
def test_a_default_accumulator_refuses_a_k_that_might_wrap(keys, past, tmp_path):
    driver, written = Driver(Spec(dtype="int16", **SHAPE, **keys), tmp_path), {}
    device = device_on(lambda at: IDLE if at == CTRL else 0, written.__setitem__)
    assert driver.c.gemm_start(byref(device), byref(driver.plan(1, 131_072, 1))) == past
    assert bool(written) == (past == OK)
    assert driver.c.gemm_start(byref(device), byref(driver.plan(1, 131_071, 1))) == OK


def test_alpha_counts_towards_the_safe_k(tmp_path):
    driver = Driver(Spec(dtype="int16", epilogue=["scale"], **SHAPE), tmp_path)
    device = device_on(lambda at: IDLE if at == CTRL else 0, lambda at, value: None)
    args = driver.plan(1, 1024, 1)
    args.alpha = 128
    assert driver.c.gemm_start(byref(device), byref(args)) == OK
    args.flags |= driver.spec.interface.flag_bits["scale"].mask
    for alphas, result in (((0, 127, -127), OK), ((128, -128, 1 << 32, -(1 << 63)), MIGHT_WRAP)):
        for args.alpha in alphas:
            assert driver.c.gemm_start(byref(device), byref(args)) == result


def test_sizes_beyond_the_registers_are_refused(driver):
    args = driver.Args()
    assert driver.c.gemm_plan(byref(args), 1 << 16, 1 << 16, 1, 1, 0)
    assert not driver.c.gemm_plan(byref(args), 1 << 16, 1 << 16, 1, 2, 0)
    assert not driver.c.gemm_plan(byref(args), 1, c_uint32(2**32 - 1), 1, 1, 0)


@pytest.mark.parametrize(
    "keys",
    [
        {"dtype": "int8", "b_dtype": "int4", "b_ports": 4, "k_width": 2},
        {"dtype": "nbits8", "b_dtype": "nbits4", "b_ports": 2, "k_width": 8, "bus_bytes": 16},
        {"dtype": "mxfp8", "b_dtype": "mxfp4", "bus_bytes": 32},
    ],
    ids=["ports", "zero-points", "mx"],
)
def test_the_packed_layout_equals_the_python_drivers(keys, tmp_path):
    driver, rng = Driver(Spec(**SHAPE, **keys), tmp_path), np.random.default_rng(0)
    spec, (batch, n, k, m) = driver.spec, (2, 11, 75, 37)
    args = driver.plan(n, k, m, batch)
    for role, stream in spec.streams.items():
        fmt, values = getattr(spec, role), rng.normal(0, 2, (batch, n if role == "a" else m, k))
        if fmt.block:
            blocks = Blocks.quantize(values, fmt.name, -1)
            elements, planes = blocks.elements, blocks.planes(spec.k_width)
            extra = [array for array in (blocks.scales, blocks.zeros) if array is not None]
        else:
            elements, extra = values.astype(np.int8), []
            planes = {"elements": elements}
        given = elements if role == "a" else elements.swapaxes(1, 2)
        packed = driver.pack(args, role, given, *extra).reshape(stream.ports, batch, -1)
        assert getattr(args, f"ld{role}") == stream.pitch(k)
        for item in range(batch):
            expected = pack_stream(stream, {name: plane[item] for name, plane in planes.items()})
            np.testing.assert_array_equal(packed[:, item, : expected.shape[1]], expected)
    driver.c.gemm_place(byref(args), c_uint64(0), c_uint64(PAGE), c_uint64(0))
    for port in spec.interface.ports_of("b"):
        assert getattr(args, port.pointer) == PAGE + port.slice * packed[0].size


def test_the_bare_metal_part_needs_no_library(tmp_path):
    spec = Spec(name="Mm", dtype="float64", b_ports=2, epilogue=["scale"], **SHAPE)
    write_host(spec, tmp_path)
    bare = ["-O2", "-ffreestanding", "-nostdlib", "-fno-stack-protector", "-shared", "-fPIC"]
    sources = ["Mm_driver.c", "Mm_packing.c"]
    process.run(["cc", *STRICT, *bare, "-Wl,--no-undefined", *sources], cwd=tmp_path)


@pytest.fixture
def uio(driver):
    """An open UIO device, whose node is a plain file with a page for each of its two maps."""
    (driver.folder / "dev").mkdir(exist_ok=True)
    (driver.folder / "dev/uio3").write_bytes(bytes(PAGE) + bytes(range(256)) * 16)
    for index, values in enumerate([(0xA000_0000, 0, PAGE), (0x8_7000_0000, 0x40, PAGE)]):
        folder = driver.folder / f"sys/class/uio/uio3/maps/map{index}"
        folder.mkdir(parents=True, exist_ok=True)
        for name, value in zip(("addr", "offset", "size"), values, strict=True):
            (folder / name).write_text(f"0x{value:016x}\n")
    opened = Uio()
    assert driver.c.gemm_uio_open(byref(opened), 3) == OK
    yield opened
    driver.c.gemm_uio_close(byref(opened))


def test_uio_maps_the_registers_and_the_memory(driver, uio):
    assert (uio.memory.address, uio.memory.size) == (0x8_7000_0040, PAGE - 0x40)
    assert ctypes.string_at(uio.memory.data, 2) == b"\x40\x41"
    registers = np.memmap(driver.folder / "dev/uio3", np.uint32)
    registers[CTRL // 4] = IDLE
    assert driver.c.gemm_start(byref(uio.device), byref(driver.plan(77, 1, 1))) == OK
    assert (registers[CTRL // 4], registers[SPEC.interface.arguments["n"].offset // 4]) == (1, 77)

    library = ctypes.CDLL(str(driver.folder / "driver.so"), use_errno=True)
    assert library.gemm_uio_open(byref(Uio()), 4) == SYSTEM
    assert ctypes.get_errno() == errno.ENOENT


def test_uio_sleeps_until_the_interrupt(driver, uio):
    ours, theirs = socket.socketpair()
    registers, looks = {CTRL: 1}, []
    device = device_on(lambda at: looks.append(at) or registers.get(at, 0), registers.__setitem__)
    waiting = Uio(device, file=theirs.fileno())

    def end_the_run():
        registers[CTRL] = IDLE
        ours.send(bytes(4))

    with ours, theirs:
        assert driver.c.gemm_uio_wait(byref(waiting), 20) == TIMEOUT
        assert ours.recv(4) == b"\1\0\0\0" and registers[CONTROL["gie"].offset] == 1
        looks.clear()
        threading.Timer(0.05, end_the_run).start()
        assert driver.c.gemm_uio_wait(byref(waiting), 60_000) == OK
    assert looks.count(CTRL) <= 3


def test_uio_polls_where_there_is_no_interrupt(driver):
    answers = [IDLE] * 2 + [1] * 5
    device = device_on(lambda at: answers.pop() if at == CTRL else 0, lambda at, value: None)
    assert driver.c.gemm_uio_wait(byref(Uio(device, file=-1)), -1) == OK
    assert not answers


@pytest.mark.parametrize("units", [2, slow(1)])
def test_a_program_on_the_rtl(units, tmp_path):
    spec = queues.SPEC.replace(units=units, banks=[0] * 3 * units)
    write_host(spec, tmp_path)
    sources = ["gemm_driver.c", "gemm_packing.c"]
    process.run(["cc", *STRICT, "-shared", "-fPIC", "-o", "driver.so", *sources], cwd=tmp_path)
    c, table = ctypes.CDLL(str(tmp_path / "driver.so")), table_of(spec)
    c.gemm_explain.restype = ctypes.c_char_p
    used = {n: a for n, a in spec.interface.call_arguments.items() if a.used}
    as_c = np.ctypeslib.as_ctypes_type
    args_type = struct(
        **{n: c_uint64 if a.is_pointer else as_c(a.format.dtype) for n, a in used.items()}
    )
    x, w = np.random.default_rng(0).integers(-99, 99, (2, 8, 8), np.int16)

    with open_session(spec, memory="hostile", optimize=False) as rtl:
        at = [rtl.memory.allocate(x.nbytes) for _ in range(4)]
        rtl.memory.write(at[0], w.view(np.uint8))
        rtl.memory.write(at[1], x.view(np.uint8))
        address = rtl.memory.allocate(table.size(2))
        live = np.memmap(rtl.memory.path, np.uint8, "r+", rtl.memory.find(address).offset)
        program = struct(table=c_void_p, address=c_uint64, calls=c_uint32, most=c_uint32)()
        c.gemm_program_init(byref(program), live.ctypes, c_uint64(address), c_size_t(table.size(2)))
        shares, columns = (args_type * units)(), 8 // units
        for layer in (1, 2):
            for unit, args in enumerate(shares):
                c.gemm_plan(byref(args), 8, 8, columns, 1, 0)
                args.a, args.ldb, args.ldc = at[layer], 8, 8
                args.b, args.c = (at[i] + 2 * unit * columns for i in (0, layer + 1))
            assert c.gemm_program_add(byref(program), shares, layer > 1) == OK
        assert b"no room" in c.gemm_explain(c.gemm_program_add(byref(program), shares, 0))
        buses = [device_on(rtl.bus(unit).read, rtl.bus(unit).write) for unit in range(units)]
        devices, call = (Device * units)(*buses), c_uint32()

        def run():
            result = c.gemm_program_run(devices, byref(program), 100_000, byref(call))
            assert rtl.wait() == {}
            return c.gemm_explain(result)

        live[table.offset(units - 1, 1)] = 0
        assert b"names no engine" in run() and call.value == 1
        live[table.offset(units - 1, 1)] = 1
        assert run() == b"no fault"
        assert np.array_equal(rtl.memory.read(at[3], x.nbytes).view(np.int16), (x @ w @ w).ravel())
        assert b"last run's" in c.gemm_explain(c.gemm_program_start(devices, byref(program), 0))
        shares[0].a = at[1]
        assert c.gemm_run(devices, shares, 100_000) == OK
        single = rtl.memory.read(at[3], x.nbytes).view(np.int16).reshape(8, 8)
        assert np.array_equal(single[:, :columns], (x @ w)[:, :columns])
