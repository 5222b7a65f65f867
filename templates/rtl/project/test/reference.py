"""Random operands for the design of design.json, and their exact result in numpy."""

import json
import math
from pathlib import Path

import numpy as np
from number_formats import Float, format_of

DESIGN = json.loads(Path(__file__).with_name("design.json").read_text())
FORMATS = {name: format_of(entry) for name, entry in DESIGN["formats"].items()}
ACC, OUT, FLOAT32 = FORMATS["acc"], FORMATS["c"], Float(32, 8, False, True)
IS_MULTIPLY_ADD = (DESIGN["map_op"], DESIGN["reduce_op"]) == ("multiply", "add")
#: Float products that enter the sum with one addition. Their operands are drawn so that the
#: group's own sum is exact.
GROUP = DESIGN["k_width"] if ACC.is_float else 1

OPERATORS = {
    "multiply": np.multiply,
    "add": np.add,
    "min": np.minimum,
    "max": np.maximum,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
MAP, REDUCE = OPERATORS[DESIGN["map_op"]], OPERATORS[DESIGN["reduce_op"]]


def draw_operand(rng, role, shape, steps):
    """The values of a stack of lines x K, and the planes of bit patterns that store them."""
    fmt, block, k = FORMATS[role], DESIGN["blocks"].get(role), shape[-1]
    if ACC.is_float:
        values = fmt.draw(rng, shape, 3 if block or GROUP > 1 else None)
    elif not IS_MULTIPLY_ADD:  # odd, and well clear of the infinity of min-plus and max-plus
        values = fmt.draw(rng, shape, min(fmt.max, OUT.max) // 4) | 1
    elif OUT.is_float or OUT.bits >= ACC.bits or "requantize" in steps:
        values = fmt.draw(rng, shape)
    else:  # few sums may saturate
        values = fmt.draw(rng, shape, math.isqrt(2 * OUT.max // k) + 1)
    planes = {"elements": fmt.encode(values)}
    if not block:
        return values, planes

    def spread(per_block):
        return per_block.repeat(block["size"], -1)[..., :k]

    blocks = (*shape[:-1], -(-k // block["size"]))
    scales = np.exp2(rng.integers(-1, 2, blocks))
    planes["scales"] = spread(FORMATS[f"{role}_scale"].encode(scales))[..., ::GROUP]
    if block["has_zero"]:
        zeros = fmt.draw(rng, blocks, 3)
        planes["zeros"] = spread(fmt.encode(zeros))[..., ::GROUP]
        values = values - spread(zeros)
    return values.astype(np.float64) * spread(scales) * 2.0 ** block["exponent"], planes


def product(rows, columns):
    """The sums, from the rows of A and the columns of B. K is at least 1."""
    sums = None
    for k in range(0, rows.shape[-1], GROUP):
        terms = MAP(rows[:, :, None, k : k + GROUP], columns[:, None, :, k : k + GROUP])
        term = ACC.result(terms.sum(-1))
        sums = term if sums is None else ACC.result(REDUCE(sums, term))
    return sums


def finish(rng, sums, steps):
    """C after `steps`, and their random parameters by argument name, each shaped to broadcast."""
    batch, n, m = sums.shape
    value, given, small = sums, {}, None if ACC.is_float else 5
    if "scale" in steps:
        given["alpha"] = _nonzero(ACC.draw(rng, 1, small))
        value = ACC.result(given["alpha"] * value)
    if "accumulate" in steps:
        given["beta"] = _nonzero(ACC.draw(rng, 1, small))
        given["c"] = OUT.draw(rng, sums.shape, small)
        old = ACC.convert(given["c"])
        old = ACC.result(given["beta"] * old) if IS_MULTIPLY_ADD else old
        value = ACC.result(REDUCE(old, value))
    if "bias" in steps:
        given["bias"] = ACC.draw(rng, (batch, 1, m), small and _largest(value) // 2 + small)
        value = ACC.result(value + given["bias"])
    floor = 0
    if "requantize" in steps:
        shift = min(max(_largest(value).bit_length() + 32 - OUT.bits, 1), 62)
        given["multiplier"] = rng.integers(1 << 30, 1 << 31, (batch, 1, m)).astype(object)
        given["shift"] = rng.integers(shift, shift + 2, (batch, 1, m)).astype(object)
        floor = given["c_zero"] = np.array([7], object)
        value = np.frompyfunc(_rescale, 2, 1)(value * given["multiplier"], given["shift"]) + floor
    if "dequantize" in steps:
        given["row_scale"] = FLOAT32.draw(rng, (batch, n, 1))
        size = 2.0 ** -_largest(value).bit_length()
        given["column_scale"] = FLOAT32.draw(rng, (batch, 1, m)) * size
    if OUT.is_float and not ACC.is_float:
        value = value.astype(np.int64 if ACC.min else np.uint64).astype(np.float32)
        scales = np.float32(given.get("row_scale", 1)) * np.float32(given.get("column_scale", 1))
        value = (value * scales).astype(np.float64)
    if "relu" in steps:
        value = np.maximum(value, floor)
    return OUT.convert(value), given


def _nonzero(values):
    return np.where(values == 0, values + 3, values)


def _largest(values):
    return int(np.abs(values).max())


def _rescale(scaled, shift):
    """scaled / 2**shift, rounded as the design does."""
    tie_up = DESIGN["rounding"] != "half_even" or scaled >> shift & 1
    if DESIGN["rounding"] == "tflite_double" and shift > 31:
        scaled, shift = scaled + (1 << 30) >> 31, shift - 31
        tie_up = scaled >= 0
    return scaled + (1 << shift - 1) - (0 if tie_up else 1) >> shift
