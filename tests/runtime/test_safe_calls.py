"""Calls that overlap, and long sums: the driver's answer is right, or an error."""

import pickle

import numpy as np
import pytest
from support.emulated import connect

from gemmgen_runtime.blocks import Blocks

SHAPE = {"pes": 2, "lanes": 2, "tile_n": 16, "tile_m": 16}
SPEC = dict(dtype="int8", epilogue=["scale", "accumulate", "bias"], **SHAPE)
RNG = np.random.default_rng(0)
X, W = RNG.integers(-9, 9, (4, 4)), RNG.integers(-9, 9, (4, 4))


def test_started_calls_fill_a_numpy_out_in_their_order():
    y, last = np.zeros((4, 4), np.int32), np.zeros((4, 4), np.int32)
    with connect(SPEC) as device:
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


def test_the_design_and_blocks_can_be_pickled():
    with connect(SPEC, units=2) as device:
        blocks = device.Blocks.quantize(np.ones((2, 32)), "q4_0")
        design, again = pickle.loads(pickle.dumps((device.design, blocks)))
    assert design == device.design and design.multipliers == 8
    assert isinstance(again, Blocks) and (again.dequantize() == 1).all()


def test_sums_that_leave_a_default_accumulator_are_refused_and_no_others():
    worst, mild = np.full((1, 140_000), -128, np.int8), RNG.integers(-128, 128, (2, 140_000))
    edge = np.full(131_072, -128, np.int8)
    with connect(SPEC) as device:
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
    with connect(SPEC, acc_dtype="int32") as device:
        assert device.matmul(edge, edge) == -(2**31)


def test_a_sum_that_grows_on_the_device_is_refused_before_it_wraps():
    with connect(SPEC) as device:
        x, w = device.upload([[-128] * 4], "a"), device.upload([[-128]] * 4, "b")
        y = device.upload([[0]], "c")
        for _ in range(3):
            device.matmul(x, w, alpha=1 << 13, c=y, out=y)
        assert device.transferred["from_device"] == 0
        with pytest.raises(ValueError, match="acc_dtype"):
            device.matmul(x, w, alpha=1 << 13, c=y, out=y)
        assert y.numpy() == 3 << 29


def test_sums_under_another_operator_are_guarded_too():
    spec = dict(dtype="int8", map_op="add", acc_dtype="int16", allow_wrap=False, **SHAPE)
    row = np.full(200, 100)
    with connect(spec) as device:
        assert device.matmul(row, -row) == 0
        with pytest.raises(ValueError, match="1 of this call's sums"):
            device.matmul(row, np.stack([row, -row], 1))
