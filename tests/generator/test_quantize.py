"""Scales and zero points into epilogue parameters."""

import numpy as np
import pytest
from support.example_specs import INT8_LAYERS

import gemmgen
from gemmgen_runtime.zero_points import fold_b_zero

UNIT = {"a_scale": 1, "b_scale": 1, "c_scale": 1}
SHAPE = {"pes": 2, "lanes": 2, "tile_n": 16, "tile_m": 16}


def test_the_layer_equals_real_arithmetic_to_the_last_step():
    rng = np.random.default_rng(0)
    a, b = rng.integers(-128, 128, (50, 64)), rng.integers(-128, 128, (64, 30))
    bias, b_scale = rng.integers(-9999, 9999, 30), rng.uniform(0.001, 0.01, 30)
    layer = gemmgen.requantization(
        b, a_scale=0.1, b_scale=b_scale, c_scale=0.5, a_zero=-11, c_zero=9, bias=bias
    )
    c = gemmgen.simulate(INT8_LAYERS, a, b, backend="numpy", **layer.options()).c
    real = 0.1 * b_scale * ((a + 11) @ b + bias) / 0.5 + 9
    assert np.abs(c - real.clip(-128, 127)).max() <= 0.5 + 1e-6


def test_unsigned_inputs_give_sums_below_their_zero_point():
    spec = gemmgen.Spec(dtype="uint8", out_dtype="uint8", epilogue=["bias", "requantize"], **SHAPE)
    layer = gemmgen.requantization([[3]], **UNIT, a_zero=128, c_zero=128)
    assert gemmgen.simulate(spec, [[120]], [[3]], backend="numpy", **layer.options()).c == 104


@pytest.mark.parametrize(
    ("keys", "b_zero"),
    [
        ({"dtype": "uint8", "out_dtype": "uint8"}, 131),
        ({"dtype": "uint8", "b_dtype": "int16", "out_dtype": "uint8"}, 131),
        ({"dtype": "int8", "b_dtype": "uint4", "out_dtype": "uint8"}, np.arange(16)),
        ({"dtype": "uint16", "acc_dtype": "int64", "out_dtype": "uint8"}, 30000),
    ],
)
def test_zero_points_on_both_sides_equal_real_arithmetic(keys, b_zero):
    spec = gemmgen.Spec(epilogue=["bias", "requantize"], **keys, **SHAPE)
    rng, top = np.random.default_rng(1), 255 if spec.b_dtype == "int16" else spec.b.max
    a, b = rng.integers(spec.a.min, spec.a.max, (2, 9, 50)), rng.integers(0, top + 1, (50, 16))
    a_zero = int(a.mean()) + 3
    sums = (a - a_zero) @ (b - b_zero)
    scale = 100 / np.abs(sums).max()
    layer = gemmgen.requantization(
        b, a_scale=scale, b_scale=1, c_scale=1, a_zero=a_zero, b_zero=b_zero, c_zero=120
    )
    run = gemmgen.simulate(spec, a, b, backend="numpy", **layer.options())
    assert np.abs(run.c - (scale * sums + 120)).max() <= 0.5 + 1e-6
    assert any("K grew from 50" in note for note in run.notes) == (spec.b_dtype != "int16")
    with gemmgen.accelerator(spec, backend="numpy") as device:
        np.testing.assert_array_equal(device.matmul(a, b, **layer.options()), run.c)


def test_alpha_multiplies_the_product_with_its_zero_point():
    spec = gemmgen.Spec(dtype="int8", epilogue=["scale", "bias"], **SHAPE)
    a, b = np.array([[1, 2], [-9, 100]]), np.array([[127, 0], [-128, 5]])
    run = gemmgen.simulate(spec, a, b, backend="numpy", b_zero=[7, -3], alpha=-3, bias=11)
    np.testing.assert_array_equal(run.c, -3 * a @ (b - [7, -3]) + 11)


@pytest.mark.parametrize(
    ("keys", "b_zero", "message"),
    [
        ({"dtype": "float32"}, 1, "integers of up to 32 bits"),
        ({"dtype": "uint8"}, 9, r"set epilogue: \[bias\], or a wider b_dtype"),
        ({"dtype": "uint8", "epilogue": "bias"}, 9, "acc_dtype is uint32; set it to int32"),
        ({"dtype": "uint8"}, [1, 2, 3], "one for each of the 2 columns"),
        ({"dtype": "uint8"}, 256, "uint8 holds 0 to 255"),
    ],
)
def test_a_b_zero_that_cannot_be_applied_is_refused(keys, b_zero, message):
    with pytest.raises(gemmgen.InputError, match=message):
        gemmgen.simulate(gemmgen.Spec(**keys, **SHAPE), [[1]], [[1, 2]], b_zero=b_zero)


def test_a_bias_of_64_bits_stays_exact():
    layer = gemmgen.requantization([[3]], **UNIT, a_zero=2, bias=2**60 + 1)
    assert layer.bias.tolist() == [2**60 - 5]


@pytest.mark.parametrize("a_type", [np.uint8, np.int8, np.int16])
@pytest.mark.parametrize("b_type", [np.uint8, np.int8])
def test_folding_the_weights_zero_point_keeps_the_product(a_type, b_type):
    rng = np.random.default_rng(0)

    def draw(dtype, *shape):
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    a, b, zero = draw(a_type, 3, 9, 400), draw(b_type, 400, 7), draw(b_type, 7)
    extreme = np.array([[a.min()], [a.max()]]).repeat(400, 1)
    for given, most_k in ((a, 450), (extreme, 800), (np.ones_like(a), 400)):
        wide_a, wide_b, offset = fold_b_zero(given, b, zero, (b.min(), b.max()))
        assert (wide_a.dtype, wide_b.dtype) == (a_type, b_type) and len(wide_b) <= most_k
        expected = given.astype(int) @ (b.astype(int) - zero)
        np.testing.assert_array_equal(wide_a.astype(int) @ wide_b + offset, expected)


def test_weights_that_fit_without_their_zero_point_keep_their_size():
    a, b, offset = fold_b_zero(np.array([[1], [9]]), np.array([[7, 5]], np.uint8), 5, (0, 255))
    assert (a.tolist(), b.tolist(), offset.tolist()) == ([[1], [9]], [[2, 0]], [0, 0])


@pytest.mark.parametrize(
    ("scale", "multiplier", "shift"),
    [(0.75, 3 << 29, 31), (3, 3 << 29, 29), (1 - 2**-40, 1 << 30, 30), (2**-40, 1 << 23, 63)],
)
def test_fixed_point(scale, multiplier, shift):
    layer = gemmgen.requantization([[1]], **UNIT | {"b_scale": scale}).to_dict()
    assert layer == {"bias": [0], "multiplier": [multiplier], "shift": [shift], "c_zero": 0}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"b_zero": [1, 2, 3]}, "b_zero has 3 values"),
        ({"c_scale": 0}, "c_scale must be positive"),
        (
            {"b_scale": [1, 2, 3]},
            "b_scale has 3 values, but it needs one, or one for each of the 2",
        ),
        ({"a_scale": 2**31}, r"must be below 2\*\*31"),
        ({"bias": 0.5}, "bias must hold quantised values"),
        ({"bias": 2**62, "a_zero": -(2**31), "b_zero": -(2**31)}, "does not fit int64"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gemmgen.InputError, match=message):
        gemmgen.requantization([[1, 2]], **UNIT | options)
