"""Scales and zero points into epilogue parameters."""

import numpy as np
import pytest
from support.example_specs import INT8_LAYERS

import gemmgen

UNIT = {"a_scale": 1, "b_scale": 1, "c_scale": 1}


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
        ({"b_zero": 3}, "subtract it from the weights"),
        ({"c_scale": 0}, "c_scale must be positive"),
        (
            {"b_scale": [1, 2, 3]},
            "b_scale has 3 values, but it needs one, or one for each of the 2",
        ),
        ({"a_scale": 2**31}, r"must be below 2\*\*31"),
        ({"bias": 0.5}, "bias must hold quantised values"),
        ({"bias": 2**31 - 1, "a_zero": -1}, "does not fit int32"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(gemmgen.InputError, match=message):
        gemmgen.requantization([[1, 2]], **UNIT | options)
