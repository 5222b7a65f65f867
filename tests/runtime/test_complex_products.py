"""Complex arrays through the driver, on a real kernel."""

import numpy as np
import pytest
from support.emulated import assert_same, connect

SPEC = dict(
    dtype="float32",
    epilogue=["scale", "accumulate", "bias", "relu"],
    **{"pes": 2, "lanes": 2, "tile_n": 16, "tile_m": 16},
)
RNG = np.random.default_rng(0)


def values(*shape):
    """Small whole numbers, whose sums are exact in any order."""
    return RNG.integers(-5, 6, shape) + 1j * RNG.integers(-5, 6, shape)


@pytest.mark.parametrize(("dtype", "result"), [("float32", "complex64"), ("float64", "complex128")])
@pytest.mark.parametrize(
    ("left", "right"),
    [
        *[((5, 7), (7, 3)), ((7,), (7, 3)), ((5, 7), (7,)), ((7,), (7,))],
        *[((2, 1, 5, 7), (3, 7, 4)), ((7,), (2, 7, 3)), ((2, 5, 7), (7,))],
        *[((5, 0), (0, 3)), ((0, 7), (7, 3)), ((5, 7), (7, 0))],
    ],
)
def test_shapes_are_those_of_numpy(dtype, result, left, right):
    a, b, c = values(*left), values(*right), values(*(np.ones(left) @ np.ones(right)).shape)
    with connect(SPEC, dtype=dtype, units=2) as device:
        for x, y in ((a, b), (a.real, b), (a, b.real), (np.asfortranarray(a), b.conj())):
            assert_same(device.matmul(x, y), (x @ y).astype(result))
        np.testing.assert_array_equal(device.matmul(a, b, c=c), a @ b + c)


@pytest.mark.parametrize(("alpha", "beta"), [(2, -3), (2 - 1j, 1j), (1j, 0j)])
def test_the_linear_steps_take_complex_values(alpha, beta):
    a, b, c, bias = values(5, 7), values(7, 3), values(3, 5).T, values(3)
    expected = alpha * a @ b + beta * c + bias
    with connect(SPEC) as device:
        assert device.matmul(a, b.tolist(), alpha=alpha, beta=beta, c=c, bias=bias, out=c) is c
        np.testing.assert_array_equal(c, expected)
        real = device.start(a.real, b.real, alpha=1j, bias=2).wait()
        np.testing.assert_array_equal(real, 1j * a.real @ b.real + 2)


def test_what_has_no_complex_meaning_is_refused():
    a = values(4, 4)
    with connect(SPEC) as device:
        for b, options, text in [
            (a, {"relu": True}, "but not relu"),
            (a, {"on_device": True}, "cannot stay on the device"),
            (a, {"out": np.zeros((4, 4))}, "out must be a complex numpy array"),
            (a, {"c": a[:3]}, r"c has the shape \(3, 4\), but it needs \(4, 4\)"),
            (a[:3], {}, r"\(4, 4\) and b of shape \(3, 4\)"),
            (device.upload(a.real, "b"), {}, "b is on the device"),
        ]:
            with pytest.raises(ValueError, match=text):
                device.matmul(a, b, **options)
    with connect(SPEC, dtype="int8") as device, pytest.raises(ValueError, match="real numbers"):
        device.matmul(a, a)
