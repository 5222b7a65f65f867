"""The block formats' encodings, against gfloat, gguf, ml_dtypes and ONNX Runtime."""

import gfloat
import gguf
import ml_dtypes
import numpy as np
import pytest
from gfloat import formats as ocp

from gemmgen_runtime.block_encodings import E2M1, E4M3, ENCODINGS
from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.formats import BLOCK_FORMATS

MX = {
    "mxfp4": ocp.format_info_mxfp4_e2m1,
    "mxfp8": ocp.format_info_mxfp8_e4m3,
    "mxint8": ocp.format_info_mxint8,
}


def measured(rows=12, k=96, spread=12):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(rows, k)) * np.exp2(rng.integers(-spread, spread, (rows, 1)))
    values[0, :32] = 0
    return values.astype(np.float32)


@pytest.mark.parametrize(
    ("ours", "theirs"), [(E2M1, ml_dtypes.float4_e2m1fn), (E4M3, ml_dtypes.float8_e4m3fn)]
)
def test_small_floats_have_ml_dtypes_values_and_rounding(ours, theirs):
    patterns = np.arange(len(ours.values), dtype=np.uint8)
    np.testing.assert_array_equal(ours.values, patterns.view(theirs).astype(float))
    levels = np.unique(ours.values[np.isfinite(ours.values)])
    ties = (levels[1:] + levels[:-1]) / 2
    values = np.concatenate([levels, ties, ties * 1.001, ties * 0.999]).astype(np.float32)
    np.testing.assert_array_equal(ours.encode(values), values.astype(theirs).view(np.uint8))


@pytest.mark.parametrize("name", MX)
def test_mx_formats_quantise_as_gfloat_does(name):
    values = measured().astype(float)
    values[1] *= 2.0**110
    values[2] *= 2.0**-125
    expected = [
        gfloat.quantize_block(MX[name], block, gfloat.compute_scale_amax)
        for block in values.reshape(-1, 32)
    ]
    found = Blocks.quantize(values, name).dequantize()
    np.testing.assert_array_equal(found.reshape(-1, 32), expected)


@pytest.mark.parametrize("name", ["q4_0", "q8_0"])
def test_gguf_formats_quantise_as_gguf_does(name):
    values = measured()
    theirs = Blocks.from_gguf(gguf.quantize(values, gguf.GGMLQuantizationType[name.upper()]), name)
    ours = Blocks.quantize(values, name)
    np.testing.assert_array_equal(ours.elements, theirs.elements)
    np.testing.assert_array_equal(ours.scales, theirs.scales)


@pytest.mark.parametrize("name", ["q4_0", "q8_0", "mxfp4"])
def test_gguf_bytes_mean_what_gguf_says(name):
    kind = gguf.GGMLQuantizationType[name.upper()]
    data = gguf.quantize(measured(), kind)
    found = Blocks.from_gguf(data, name).dequantize()
    np.testing.assert_array_equal(found, gguf.dequantize(data, kind))


@pytest.mark.parametrize("block", [16, 32, 128])
def test_matmul_nbits_weights_mean_what_onnx_runtime_packed(block):
    from onnxruntime.capi._pybind_state import quantize_matmul_4bits

    weights = np.random.default_rng(1).normal(size=(3 * block - 5, 7)).astype(np.float32)
    k, m = weights.shape
    packed, scales = np.zeros((m, 3, block // 2), np.uint8), np.zeros(m * 3, np.float32)
    zeros = np.zeros(m * 2, np.uint8)
    quantize_matmul_4bits(packed, weights, scales, zeros, block, m, k, False)
    found = Blocks.from_matmul_nbits(packed, scales, zeros, k=k)
    step = scales.reshape(m, 3).repeat(block, 1)[:, :k].T
    assert found.shape == (k, m)
    assert (np.abs(found.dequantize() - weights) <= 0.5001 * step).all()
    assert found.planes(16)["scales"].shape == (m, 3 * block // 16)


@pytest.mark.parametrize("name", ENCODINGS)
@pytest.mark.parametrize("largest", [2, 7, 256])
def test_values_that_the_format_holds_pass_unchanged(name, largest):
    """Also where a block does not reach the largest element, as the format's rule assumes."""
    encoding, rng = ENCODINGS[name], np.random.default_rng(largest)
    shape = (200, 70)
    sizes = rng.integers(0, largest, shape) * rng.choice([-1, 1], shape)
    per_block = (200, -(-70 // encoding.block))
    scales = encoding.encode_scales(rng.uniform(0.01, 3, per_block))
    zeros = rng.integers(0, 16, per_block, np.uint8) if encoding.has_zeros else None
    if encoding.has_modes:  # floats become int4, whose mode is 0
        zeros[...] = 0
    elements = encoding.encode_elements(sizes * encoding.unit)
    values = Blocks(name, elements, scales, zeros).dequantize()
    np.testing.assert_array_equal(Blocks.quantize(values, name).dequantize(), values)


@pytest.mark.parametrize("name", ENCODINGS)
def test_a_block_with_nan_or_infinity_is_nan_and_the_rest_is_near(name):
    values = measured(spread=3).T.copy()
    values[3, 1], values[40, 2] = np.nan, np.inf
    found = Blocks.quantize(values, name, axis=-2).dequantize()
    block = ENCODINGS[name].block
    assert np.isnan(found[:block, 1]).all()
    assert np.isnan(found[32 : 32 + block, 2]).all()
    assert np.isnan(found).sum() == 2 * block
    error = np.abs(found - values)[:, 3:] / np.abs(values[:, 3:]).max(0)
    assert error.max() < (0.25 if BLOCK_FORMATS[name].bits == 4 else 0.125)


def test_the_two_tables_of_block_formats_agree():
    for name, fmt in BLOCK_FORMATS.items():
        blocks = Blocks.quantize(measured(spread=3), name)
        scales = blocks.scales.view(fmt.block.scale.dtype).astype(float).repeat(fmt.block.size, 1)
        levels = blocks.elements.view(fmt.dtype).astype(float)
        if fmt.block.has_zero:
            levels -= blocks.zeros.repeat(fmt.block.size, 1)
        if fmt.block.has_mode:  # floats become int4
            levels[levels >= 8] -= 16
        expected = levels * 2.0**fmt.block.exponent * scales * blocks.tensor_scale
        np.testing.assert_array_equal(blocks.dequantize(), expected)


def test_refusals():
    with pytest.raises(ValueError, match="1e\\+09 is beyond the range of q4_0"):
        Blocks.quantize([[1e9, 1.0]], "q4_0")
    with pytest.raises(ValueError, match="multiple of 18 bytes"):
        Blocks.from_gguf(np.zeros((2, 34), np.uint8), "q4_0")
    with pytest.raises(ValueError, match="elements must be from -8 to 7"):
        Blocks("q4_0", np.full((1, 32), 8, np.int8), np.ones((1, 1), np.float16))
    with pytest.raises(ValueError, match="a k_width that divides 16"):
        Blocks.quantize(measured(), "nvfp4").planes(32)
