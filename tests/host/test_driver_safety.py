"""Calls that overlap, threads, Ctrl-C and long sums: the driver's answer is right, or an error."""

import contextlib
import itertools
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from support.runtimes import Board, HlsRegisters, fake_pynq, fake_pyxrt, load_driver

import gemmgen

SHAPE = {"pes": 2, "lanes": 2, "tile_n": 16, "tile_m": 16}
SPEC = gemmgen.Spec(dtype="int8", epilogue=["scale", "accumulate", "bias"], **SHAPE)
RNG = np.random.default_rng(0)
X, W = RNG.integers(-9, 9, (4, 4)), RNG.integers(-9, 9, (4, 4))


def test_started_calls_fill_a_numpy_out_in_their_order():
    y, last = np.zeros((4, 4), np.int32), np.zeros((4, 4), np.int32)
    with gemmgen.accelerator(SPEC) as device:
        calls = [device.start(X, W, c=y.T, out=y.T) for _ in range(3)]
        calls += [device.start(X, W, alpha=alpha, out=last) for alpha in (1, 2)]
        calls.append(device.start(X, W, bias=last[1]))
        results = [call.wait() for call in reversed(calls)]
        np.testing.assert_array_equal(y.T, 3 * X @ W)
        np.testing.assert_array_equal(last, 2 * X @ W)
        np.testing.assert_array_equal(results[0], X @ W + 2 * (X @ W)[1])
        device.start(X, W, out=y)
        np.testing.assert_array_equal(device.upload(list(y), "c").numpy(), X @ W)
        device.start(X, -W, out=y)
    np.testing.assert_array_equal(y, X @ -W)


def test_threads_open_accelerators_at_once():
    def product(number):
        with gemmgen.accelerator(SPEC.replace(name=f"kernel{number // 4}")) as device:
            return device.matmul(X, W).tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(product, range(24))) == [(X @ W).tolist()] * 24


def test_the_design_and_blocks_can_be_pickled():
    with gemmgen.accelerator(SPEC.replace(units=2)) as device:
        blocks = device.Blocks.quantize(np.ones((2, 32)), "q4_0")
        design, again = pickle.loads(pickle.dumps((device.design, blocks)))
    assert design == device.design and design.multipliers == 8
    assert isinstance(again, gemmgen.Blocks) and (again.dequantize() == 1).all()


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
        a, b = (call.buffers[name].data.view(np.int8).reshape(4, -1)[:, :4] for name in "ab")
        c = call.buffers["c"].data.copy()
        c.view(np.int32).reshape(4, -1)[:, :4] = a.astype(int) @ b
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


def test_sums_that_leave_a_default_accumulator_are_refused_and_no_others():
    worst, mild = np.full((1, 140_000), -128, np.int8), RNG.integers(-128, 128, (2, 140_000))
    edge = np.full(131_072, -128, np.int8)
    with gemmgen.accelerator(SPEC) as device:
        np.testing.assert_array_equal(device.matmul(mild, mild[0] // 2), mild @ (mild[0] // 2))
        assert device.matmul(edge, edge, bias=-1) == 2**31 - 1
        assert device.matmul(edge, edge, alpha=-1) == -(2**31)
        for operands, options in (
            ((worst, worst.T), {}),
            ((device.upload(worst, "a"), device.upload(worst.T, "b")), {}),
            ((edge, edge), {}),
            (([100], [100]), {"alpha": 300_000}),
            (([1], [1]), {"bias": 2**31 - 1}),
            (([1], [1]), {"c": 2**30, "beta": 2}),
            ((edge[:70_000], edge[:70_000]), {"b_zero": 127}),
        ):
            with pytest.raises(ValueError, match="do not fit int32; set acc_dtype: int48"):
                device.matmul(*operands, **options)
    with gemmgen.accelerator(SPEC.replace(acc_dtype="int32")) as device:
        assert device.matmul(edge, edge) == -(2**31)


def test_a_sum_that_grows_on_the_device_is_refused_before_it_wraps():
    with gemmgen.accelerator(SPEC) as device:
        x, w = device.upload([[-128] * 4], "a"), device.upload([[-128]] * 4, "b")
        y = device.upload([[0]], "c")
        for _ in range(3):
            device.matmul(x, w, alpha=1 << 13, c=y, out=y)
        assert device.transferred["from_device"] == 0
        with pytest.raises(ValueError, match="acc_dtype"):
            device.matmul(x, w, alpha=1 << 13, c=y, out=y)
        assert y.numpy() == 3 << 29


def test_sums_under_another_operator_are_guarded_too():
    spec = gemmgen.Spec(dtype="int8", map_op="add", acc_dtype="int16", allow_wrap=False, **SHAPE)
    row = np.full(200, 100)
    with gemmgen.accelerator(spec) as device:
        assert device.matmul(row, -row) == 0
        with pytest.raises(ValueError, match="1 of this call's sums"):
            device.matmul(row, np.stack([row, -row], 1))
