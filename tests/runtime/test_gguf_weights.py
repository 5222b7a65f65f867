"""Weights of each GGUF type on one design, against the dequantiser of GGUF's own package."""

import numpy as np
import pytest

pytest.importorskip("gguf")

from support.emulated import connect
from support.gguf_files import TYPES, random_tensor, values_of

from gemmgen_runtime.blocks import Blocks

KEYS = {"dtype": "nbits8", "b_dtype": "gguf", "pes": 2, "lanes": 2, "tile_n": 16, "tile_m": 16}


def tensor(name, shape, seed=0):
    """K × M weights as `Blocks`, and as floats."""
    data = random_tensor(name, shape, np.random.default_rng(seed))
    return Blocks.from_gguf(data, name).T, values_of(name, data).swapaxes(-1, -2)


def assert_is_product(c, x, w):
    a, w = Blocks.quantize(x, "nbits8").dequantize(), w.astype(float)
    assert c.shape == (a @ w).shape
    assert np.all(np.abs(c - a @ w) <= 2.0**-18 * (np.abs(a) @ np.abs(w)))


@pytest.mark.parametrize("name", TYPES)
def test_the_kernel_multiplies_by_the_files_values(name):
    device, (blocks, expected) = connect(KEYS), tensor(name, (21, 512))
    np.testing.assert_array_equal(blocks.dequantize().astype(np.float32), expected)
    weights = device.upload(blocks, "b")
    np.testing.assert_array_equal(weights.numpy().astype(np.float32), expected)
    np.testing.assert_array_equal(device.matmul(np.eye(512), weights), expected)


@pytest.mark.parametrize("units", [1, 2])
@pytest.mark.parametrize("name", TYPES)
def test_operands_may_be_on_the_host_or_the_device(name, units):
    device, (blocks, w) = connect(KEYS, units=units), tensor(name, (2, 37, 512))
    x = np.random.default_rng(1).normal(0.3, 1, (5, 512))
    weights = device.upload(blocks, "b")
    for a in (x, Blocks.quantize(x, "nbits8"), device.upload(x, "a")):
        for b in (blocks, weights):
            assert_is_product(device.matmul(a, b), x, w)
    assert_is_product(device.matmul(x, weights[1, :, 5:30]), x, w[1, :, 5:30])
    np.testing.assert_array_equal(device.matmul(x[0], weights[0]), device.matmul(x, weights)[0, 0])
    assert device.matmul(x[:0], weights).shape == (2, 0, 37)


@pytest.mark.parametrize("k_width", [8, 16])
@pytest.mark.parametrize("name", ["q4_k", "q6_k"])
def test_narrow_lanes_take_activations_from_the_device(name, k_width):
    device, (blocks, w) = connect(KEYS, k_width=k_width), tensor(name, (5, 256))
    x = np.random.default_rng(1).normal(size=(3, 288))
    on_device = device.upload(x, "a")
    assert_is_product(device.matmul(on_device[:, 32:], blocks), x[:, 32:], w)
    with pytest.raises(ValueError, match="slice K from a multiple of 32"):
        device.matmul(on_device[:, 16:272], blocks)


def test_a_program_sees_new_activations_and_new_weights():
    device, rng = connect(KEYS), np.random.default_rng(0)
    x, weights = device.empty((3, 256), "a"), device.upload(tensor("q4_k", (9, 256))[0], "b")
    x[...] = 0
    with device.record() as program:
        y = device.matmul(x, weights, on_device=True)
    for seed in (1, 2):
        x[...] = values = rng.normal(size=(3, 256))
        weights[...], w = tensor("q4_k", (9, 256), seed)
        program.run()
        assert_is_product(y.numpy(), values, w)


def test_an_activation_that_is_not_finite_spoils_only_its_row():
    x = np.ones((3, 256))
    x[0, 5], x[2, 200] = np.nan, np.inf
    c = connect(KEYS).matmul(x, tensor("q4_k", (4, 256))[0])
    assert np.isnan(c[::2]).all() and np.isfinite(c[1]).all()


def test_what_would_change_the_weights_is_refused():
    device, (blocks, w) = connect(KEYS), tensor("q6_k", (4, 512))
    weights = device.upload(blocks, "b")
    with pytest.raises(ValueError, match="b is a view of q6_k weights"):
        device.matmul(np.ones((1, 256)), weights[:256])
    for array, values in ((weights, w), (weights[:, :2], 0), (device.empty(w.shape, "b"), blocks)):
        with pytest.raises(ValueError, match="q6_k weights are written only as a whole"):
            array[...] = values
    with pytest.raises(ValueError, match="dtype nbits8 and b_dtype gguf takes it"):
        connect(KEYS, dtype="q8_0", b_dtype="q4_0").upload(blocks, "b")
    huge = np.full((1, 210), 0x7B, np.uint8)
    with pytest.raises(
        ValueError, match=r"scale of 7\.5\d+e\+06, but the kernel takes those below"
    ):
        device.upload(Blocks.from_gguf(huge, "q6_k").T, "b")
