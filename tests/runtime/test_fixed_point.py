"""Fixed-point matrices through the driver, which takes and gives floats."""

import numpy as np
import pytest
from support.emulated import assert_same, connect

KEYS = {
    "dtype": "ap_fixed<8,4>",
    "b_dtype": "ap_fixed<4,1>",
    "out_dtype": "ap_fixed<8,4,AP_TRN,AP_SAT>",
    "epilogue": ["bias", "relu"],
    **{"pes": 2, "lanes": 2, "tile_n": 8, "tile_m": 16},
}
RNG = np.random.default_rng(0)
A, B = RNG.integers(-32, 32, (9, 16)) / 16, RNG.integers(-8, 8, (16, 16)) / 8
BIAS = RNG.integers(-256, 256, 16) / 128


def layer(x, bias=BIAS):
    return (np.floor((x @ B + bias) * 16) / 16).clip(0, 8 - 1 / 16)


@pytest.mark.parametrize("changes", [{}, {"units": 2, "b_ports": 2}, {"programs": True}])
def test_layers_chain_on_the_device(changes):
    with connect(KEYS, **changes) as device:
        x, b, bias = device.upload(A, "a"), device.upload(B, "b"), device.upload(BIAS, "bias")
        for _ in range(3):
            x = device.matmul(x, b, bias=bias, relu=True, on_device=True)
        assert x.dtype == np.float64
        assert_same(x.numpy(), layer(layer(layer(A))))
        assert_same(b.numpy(), B)
        assert_same(bias.numpy(), BIAS)


def test_every_way_in_and_out_is_in_floats():
    with connect(KEYS) as device:
        assert_same(device.matmul(A, B, bias=0.75, relu=True), layer(A, 0.75))
        one = device.upload([0.75], "bias")
        assert_same(device.matmul(A, B, bias=one, relu=True), layer(A, 0.75))
        whole = np.ones((2, 16), np.int8)
        assert_same(device.matmul(whole, B, relu=True), layer(whole, 0))
        out = np.empty(A.shape)
        device.matmul(device.upload(A.T, "a").T, B, relu=True, out=out)
        assert_same(out, layer(A, 0))
        x = device.upload(A, "a")
        x[1, :2] = [1.5, -0.25]
        assert x[1].numpy()[:3].tolist() == [1.5, -0.25, A[1, 2]]
        with pytest.raises(ValueError, match="out must be a writable array"):
            device.matmul(A, B, out=np.empty(A.shape, np.int32))


def test_c_is_exact_by_default():
    with connect(KEYS, dtype="ap_fixed<16,4>", b_dtype="ap_fixed<13,1>", out_dtype=None) as device:
        assert_same(device.matmul(A, B, bias=BIAS), A @ B + BIAS)


@pytest.mark.parametrize("value", [8, -8.01, np.nan, np.inf, 1e300])
def test_a_value_out_of_range_is_refused(value):
    with connect(KEYS) as device, pytest.raises(ValueError, match=r"holds -8\.0 to 7\.9375"):
        device.matmul(np.full((1, 16), value), B)


@pytest.mark.parametrize("acc_dtype", [None, "int64"])
def test_sums_beyond_the_accumulator_are_right_or_refused(acc_dtype):
    wide = {"dtype": "ap_fixed<32,2>", "b_dtype": None, "acc_dtype": acc_dtype}
    with connect(KEYS, **wide) as device:
        assert device.matmul(np.full((1, 8), 0.5), np.full((8, 1), 0.5)) == 2
        with pytest.raises(ValueError, match=r"do not fit int64; use narrower inputs"):
            device.matmul(np.full((1, 8), -2.0), np.full((8, 1), -2.0))
