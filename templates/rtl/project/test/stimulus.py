"""Random operands and epilogue parameters, of sizes at which most results are in range."""

import math
from dataclasses import replace

import numpy as np

from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.interface import RESIDUAL_FRACTION_BITS
from gemmgen_runtime.reference.arithmetic import convert
from gemmgen_runtime.reference.epilogue import Epilogue


def draw(rng, fmt, shape, limit=None):
    """Floats around 1, or integers no further from 0 than `limit`."""
    if fmt.is_float:
        return convert(rng.choice([-1, 1], shape) * np.exp2(rng.uniform(-2, 2, shape)), fmt)
    limit = limit or fmt.max + 1
    return rng.integers(max(fmt.min, -limit), min(fmt.max, limit), shape, fmt.dtype, endpoint=True)


def draw_operand(rng, design, fmt, shape, steps):
    """A stack of lines x K: the rows of A or the columns of B."""
    out = design.out
    if fmt.block:
        blocks = Blocks.quantize(rng.normal(size=shape), fmt.name)
        return replace(blocks, tensor_scale=1.0)
    if design.acc.is_float:
        return draw(rng, fmt, shape)
    if not design.is_multiply_add:  # odd, and well clear of the infinity of min-plus and max-plus
        return draw(rng, fmt, shape, min(fmt.max, out.max) // 4) | fmt.dtype.type(1)
    if out.is_float:  # unscaled sums must stay finite
        return draw(rng, fmt, shape, None if "dequantize" in steps or out.bits >= 32 else 3)
    if design.quantizer:  # each operand takes its share of the bits that C has room for
        _, dropped, added = design.quantizer
        spare = design.a.width + design.b.width - (out.width + dropped - added)
        spare = max(spare + shape[-1].bit_length() // 2 - 2, 0)
        return draw(rng, fmt, shape, max(fmt.max >> spare // 2, 1))
    if out.bits >= design.acc.bits or "requantize" in steps:
        return draw(rng, fmt, shape)
    return draw(rng, fmt, shape, math.isqrt(2 * out.max // shape[-1]) + 1)


def draw_epilogue(rng, design, sums, steps):
    """Parameters for `steps`, with per-column and per-row values for each batch item."""
    acc, out, (batch, n, m) = design.acc, design.out, sums.shape
    largest = 1 if acc.is_float else max(int(sums.max()), -int(sums.min()), 1)
    given = {"relu": "relu" in steps}
    if "scale" in steps:
        given["alpha"] = np.array(3, acc.dtype)
    if "accumulate" in steps:
        given.update(beta=np.array(5, acc.dtype), c=draw(rng, out, sums.shape, 5))
    if "bias" in steps:
        given["bias"] = draw(rng, acc, (batch, m), largest // 2 + 5)
    if "requantize" in steps:
        shift = min(max((4 * largest).bit_length() + 31 - out.bits, 1), 62)
        given["multiplier"] = rng.integers(1 << 30, 1 << 31, (batch, m), np.int32)
        given.update(shift=rng.integers(shift, shift + 2, (batch, m), np.int32), c_zero=7)
    if "dequantize" in steps:
        given["row_scale"] = rng.uniform(0.5, 2, (batch, n)).astype(np.float32)
        given["column_scale"] = (rng.uniform(-2, 2, (batch, m)) / largest).astype(np.float32)
    if "table" in steps:
        given["table"] = rng.permutation(256).astype(np.uint8).view(out.dtype)
    if "residual" in steps:
        middle, one = out.min + 128, 1 << RESIDUAL_FRACTION_BITS
        given.update(residual=draw(rng, out, sums.shape), sum_zero=middle - 40)
        given.update(term_zero=middle + 7, term_scale=one // 2)
        given.update(residual_zero=middle - 9, residual_scale=int(rng.integers(one // 4, one)))
    return Epilogue(**given)
