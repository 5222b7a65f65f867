"""The driver among threads, and under Ctrl-C."""

import contextlib
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from support.image_calls import emulated
from support.images import WIDE
from support.runtimes import Board, HlsRegisters, fake_pynq, fake_pyxrt, load_driver

import gemmgen

SHAPE = {"pes": 2, "lanes": 2, "tile_n": 16, "tile_m": 16}
SPEC = gemmgen.Spec(dtype="int8", epilogue=["scale", "accumulate", "bias"], **SHAPE)
RNG = np.random.default_rng(0)
X, W = RNG.integers(-9, 9, (4, 4)), RNG.integers(-9, 9, (4, 4))


def test_threads_open_accelerators_at_once():
    def product(number):
        with gemmgen.accelerator(SPEC.replace(name=f"kernel{number // 4}")) as device:
            return device.matmul(X, W).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(product, range(24))) == [(X @ W).tolist()] * 24


@contextlib.contextmanager
def ctrl_c_at(line_count):
    """Raises KeyboardInterrupt once the runtime has executed that many lines."""
    lines = itertools.count()

    def trace(frame, event, _):
        if event == "line" and next(lines) == line_count:
            raise KeyboardInterrupt
        return trace

    def enter(frame, *_):
        # Python drops an exception inside a finaliser, so nothing is to be learnt there.
        if "__del__" not in (frame.f_code.co_name, frame.f_back.f_code.co_name):
            path = frame.f_code.co_filename
            watched = (
                "accelerator.py",
                "calls.py",
                "launch.py",
                "control.py",
                "pynq.py",
                "xrt.py",
                "runtime.py",
            )
            return trace if path.endswith(watched) else None

    before = sys.gettrace()
    sys.settrace(enter)
    try:
        yield
    finally:
        sys.settrace(before)


def on_stand_in(platform, monkeypatch):
    def kernel(call):
        def matrix(name, values):
            return values.reshape(-1, call.arguments[f"ld{name}"])[:4, :4]

        a, b = (matrix(name, call.buffers[name].data.view(np.int8)) for name in "ab")
        c = call.buffers["c"].data.copy()
        matrix("c", c.view(np.int32))[...] = a.astype(int) @ b
        return SimpleNamespace(c=c, failure=None)

    board = Board(kernel)
    monkeypatch.setitem(sys.modules, "pynq", fake_pynq(board, HlsRegisters(board)))
    monkeypatch.setitem(sys.modules, "pyxrt", fake_pyxrt(board))
    return getattr(load_driver(SPEC).Accelerator, platform)("kernel file")


@pytest.mark.parametrize("platform", ["numpy", "two units", "pynq", "xrt"])
def test_ctrl_c_at_any_line_of_a_call_leaves_the_accelerator_usable(platform, monkeypatch):
    x = X if platform != "two units" else np.stack([X, -X])
    if platform in ("pynq", "xrt"):
        device = on_stand_in(platform, monkeypatch)
    else:
        device = gemmgen.accelerator(SPEC.replace(units=1 + (platform != "numpy")))
    out = device.empty(x.shape)
    for line_count in itertools.count():
        device.matmul(x, W, out=out)
        with contextlib.suppress(KeyboardInterrupt), ctrl_c_at(line_count):
            device.matmul(x, -W, out=out)
            break
        with contextlib.suppress(RuntimeError):  # the array may say that its call failed
            assert out.numpy().tolist() in ((x @ W).tolist(), (x @ -W).tolist()), line_count
        np.testing.assert_array_equal(device.matmul(-x, W.T), -x @ W.T)
    assert line_count > 80
    device.close()
    assert device.allocated == 0


def test_ctrl_c_never_leaves_the_old_c_in_out_as_if_it_were_a_result():
    device = gemmgen.accelerator(SPEC)
    out = device.empty(X.shape)
    for line_count in itertools.count():
        device.matmul(X, W, out=out)
        with contextlib.suppress(KeyboardInterrupt), ctrl_c_at(line_count):
            device.matmul(X, -W, c=X, out=out)
            break
        with contextlib.suppress(RuntimeError):
            assert out.numpy().tolist() in ((X @ W).tolist(), (X - X @ W).tolist()), line_count
    assert out.numpy().tolist() == (X - X @ W).tolist()


def test_ctrl_c_between_the_calls_of_a_layer_leaves_no_half_result():
    device, image = emulated(WIDE), np.arange(1, 131).reshape(1, 1, 1, 130)
    x, out = device.upload(image, "image"), device.empty(image.shape, "image")
    for line_count in itertools.count():
        out[...] = 0
        launches = device.launches
        with contextlib.suppress(KeyboardInterrupt), ctrl_c_at(line_count):
            device.pool(x, "max", out=out)
            break
        with contextlib.suppress(RuntimeError):
            assert out.numpy().tolist() in (image.tolist(), (0 * image).tolist()), line_count
    assert device.launches - launches > WIDE.units
    np.testing.assert_array_equal(out.numpy(), image)
