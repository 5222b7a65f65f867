"""The C driver's calls on images, against the Python driver's."""

import shutil
from ctypes import byref, c_char_p, c_int32, c_size_t, c_uint32, c_uint64
from random import Random

import numpy as np
import pytest
from support.c_driver import Driver, device_on, struct
from support.image_calls import emulated
from support.images import BYTES, FLOATS, WIDE

from gemmgen.sim.cases.stimulus import random_values
from gemmgen.sim.rtl import open_session
from gemmgen_runtime.emulator import ArrayMemory, EmulatedCall, is_bad_image
from gemmgen_runtime.interface import FLAG_BITS, IMAGE_FLAGS
from gemmgen_runtime.registers import CTRL_BITS

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")

DESIGNS = {
    "bytes": BYTES,
    "wide": WIDE,
    "floats": FLOATS.replace(layouts=["TN", "NT"]),
    "no convolution": BYTES.replace(convolution=False, epilogue=["scale", "bias", "requantize"]),
}


@pytest.fixture(scope="module", params=DESIGNS)
def driver(request, tmp_path_factory):
    return Driver(DESIGNS[request.param], tmp_path_factory.mktemp("c_images"))


def operations_of(spec):
    return [name for name in IMAGE_FLAGS if name in spec.interface.flag_bits]


def planned(driver, operation, y, x, channels, m=1, batch=1, pad_value=0):
    """The arguments, or None if the driver refuses. An axis has the fields of its struct."""
    names = ["size", "before", "after", "taps", "stride", "dilation"]
    axis = struct(**dict.fromkeys(names + ["repeat"] * bool(driver.spec.window_lanes), c_uint32))
    windows = struct(y=axis, x=axis, channels=c_uint32, pad_value=c_int32)
    args, given = driver.Args(), byref(windows(axis(*y), axis(*x), channels, pad_value))
    if operation == "convolution":
        return args if driver.c.gemm_plan_convolution(byref(args), given, m, batch) else None
    flag = IMAGE_FLAGS[operation].mask
    return args if driver.c.gemm_plan_windows(byref(args), given, flag, batch) else None


def registers(args):
    return {name: getattr(args, name) % (1 << 64) for name, _ in args._fields_}


def parts(driver, whole):
    if whole.flags & IMAGE_FLAGS["convolution"].mask:
        yield whole
        return
    first, part = 0, driver.Args()
    while first < whole.m:
        assert driver.c.gemm_part(byref(part), byref(whole), first) == part.m > 0
        yield part
        first += part.m


def start(driver, args):
    """What the driver says to these arguments, where the kernel is idle."""
    device = device_on(lambda _: CTRL_BITS["ap_idle"].mask, lambda *_: None)
    driver.c.gemm_explain.restype = c_char_p
    return driver.c.gemm_explain(driver.c.gemm_start(byref(device), byref(args))).decode()


@pytest.mark.parametrize("seed", range(12))
def test_calls_on_the_emulator(driver, seed):
    memory, flush = ArrayMemory(), driver.spec.main_output == "hls"

    def run(args):
        assert start(driver, args) == "no fault"
        assert EmulatedCall(driver.spec, memory, registers(args), flush).run() == 0

    check_against_python(driver, seed, memory, run)


@pytest.mark.slow
def test_calls_on_the_rtl(tmp_path):
    driver = Driver(BYTES, tmp_path)
    with open_session(BYTES, memory="hostile", optimize=False) as rtl:
        device = device_on(rtl.bus().read, rtl.bus().write)

        def run(args):
            assert driver.c.gemm_start(byref(device), byref(args)) == 0
            assert rtl.wait() == {}
            assert driver.c.gemm_wait(byref(device), 1) == 0

        for seed in range(4):
            check_against_python(driver, seed, rtl.memory, run)


def check_against_python(driver, seed, memory, run):
    spec, rng, draw = driver.spec, Random(seed), np.random.default_rng(seed)
    operation = operations_of(spec)[seed % len(operations_of(spec))]
    y, x = (
        [rng.randint(7, 9), *rng.choices([0, 1, 2], k=2), *rng.choices([1, 2, 3], k=3)]
        for _ in "yx"
    )
    if operation != "convolution" and seed > 7:  # so wide that the line buffer takes few channels
        x[0] = 500
    batch, channels, zero = rng.randint(1, 2), rng.randint(1, 70), 0 if spec.a.is_float else 5
    m = rng.randint(1, 40) if operation == "convolution" else channels
    image = random_values(spec.a, (batch, y[0], x[0], channels), draw)
    groups = 1 if operation == "convolution" else channels
    weights = random_values(spec.b, (y[3], x[3], channels // groups, m), draw)
    options = {"bias": draw.integers(0, 50, m).astype(spec.acc.dtype)}
    if not spec.a.is_float:
        shift = np.full(m, {"convolution": 12, "depthwise": 9}.get(operation, 2), np.int32)
        options |= {"multiplier": np.ones(m, np.int32), "shift": shift}

    def placed(buffer):
        address = memory.allocate(buffer.nbytes)
        memory.write(address, buffer.view(np.uint8))
        return address

    args = planned(driver, operation, y, x, channels, m, batch, zero)
    a, b, c = (driver.buffer(args, role) for role in "abc")
    for item in range(batch):
        driver.c.gemm_pack_image(
            byref(args), a.ctypes, item, image[item].ctypes, c_size_t(channels)
        )
    driver.c.gemm_pack_filter(byref(args), b.ctypes, weights.ctypes, c_size_t(m))
    driver.c.gemm_place(byref(args), *(c_uint64(placed(buffer)) for buffer in (a, b, c)))
    for name, values in options.items():
        setattr(args, name, placed(values))
        args.flags |= FLAG_BITS["bias" if name == "bias" else "requantize"].mask
    for part in parts(driver, args):
        run(part)
    found = np.zeros((batch, args.n // args.out_width, args.out_width, m), spec.out.dtype)
    for item in range(batch):
        written = memory.read(args.c, c.size).ctypes
        driver.c.gemm_unpack_c(byref(args), written, item, found[item].ctypes, c_size_t(m))

    options |= {"stride": (y[4], x[4]), "dilation": (y[5], x[5]), "padding": (y[1:3], x[1:3])}
    with emulated(spec) as device:
        if operation.endswith("pool"):
            right = device.pool(image, operation[:3], (y[3], x[3]), pad_value=zero, **options)
        else:
            right = device.convolve(image, weights, groups=groups, pad_value=zero, **options)
    np.testing.assert_array_equal(found, right)


def test_windows_past_the_limits_are_not_planned(driver):
    fine = [9, 0, 0, 3, 1, 1]
    for operation in operations_of(driver.spec):
        assert planned(driver, operation, [9], fine, 4).n == 9 * 7
        for axis in ([1 << 16], [2, 0, 0, 3], [9, 256], [300, 0, 0, 256], [9, 0, 1 << 16]):
            assert planned(driver, operation, axis, fine, 4) is None
            assert planned(driver, operation, fine, axis, 4) is None
    if driver.spec.window_lanes:
        assert planned(driver, "depthwise", *[[9, 0, 0, 9]] * 2, 4) is None
        assert planned(driver, "max_pool", fine, [2000], 4) is None
        assert planned(driver, "max_pool", *[[3, 0, 0, 0, 0, 0, 2]] * 2, 4).n == 36


def test_a_start_refuses_what_the_kernel_would(driver):
    spec, rng, refused = driver.spec, Random(0), 0
    pairs = ["filter_size", "filter_stride", "dilation", "image_size"]
    for _ in range(300):
        args = planned(driver, rng.choice(operations_of(spec)), [9, 0, 0, 3], [9, 0, 0, 3], 4)
        name = rng.choice([*pairs, "out_width", "m", "flags"])
        halves = rng.choices([0, 1, 8, 9, 255] if name != "image_size" else [2, 1365, 1366], k=2)
        if name == "flags":
            args.flags |= FLAG_BITS[rng.choice([*operations_of(spec), "a_transposed"])].mask
        else:
            setattr(args, name, halves[0] << 16 | halves[1] if name in pairs else halves[0])
        is_bad = is_bad_image(spec, registers(args))
        assert ("window" in start(driver, args)) == is_bad, registers(args)
        refused += is_bad
    assert 30 < refused < 270
    args = planned(driver, operations_of(spec)[0], [9], [9], 4)
    args.image_pitch += 1
    assert "bus words" in start(driver, args)


def test_a_pad_value_that_no_pixel_can_hold_is_refused(driver):
    a, operation = driver.spec.a, operations_of(driver.spec)[0]
    least, most = (0, 0) if a.is_float else (a.min, a.max)
    for value in (least - 1, least, most, most + 1):
        answer = start(driver, planned(driver, operation, [9], [9], 4, pad_value=value))
        assert ("no fault" if least <= value <= most else "pad_value") in answer


def test_sums_that_might_wrap_are_refused(driver):
    if driver.spec.refuses_wrapping and driver.spec.convolution:
        most = driver.spec.safe_terms // 9
        for channels, answer in ((most, "no fault"), (most + 1, "might wrap")):
            args = planned(driver, "convolution", *[[3, 0, 0, 3]] * 2, channels)
            assert answer in start(driver, args)
