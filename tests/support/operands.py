"""Operands that reach the corners of the arithmetic units."""

import numpy as np

from gemmgen_runtime.reference.arithmetic import from_bits, to_bits


def every_value(fmt):
    if fmt.is_float:
        return from_bits(np.arange(1 << fmt.bits), fmt)
    return np.arange(fmt.min, fmt.max + 1).astype(fmt.dtype)


def every_pair(x, y):
    return np.repeat(x, len(y)), np.tile(y, len(x))


def edge_classes(fmt):
    """Both signs of zeros, subnormals, neighbours, tie makers, the largest values, inf and NaN."""
    if not fmt.is_float:
        middle = fmt.max // 2
        values = [fmt.min, fmt.min + 1, fmt.min // 2, -1, 0, 1, 2, middle, middle + 1, fmt.max - 1]
        return np.array([v for v in [*values, fmt.max] if v >= fmt.min], fmt.dtype)
    bits, top = fmt.man_bits, (1 << fmt.exp_bits) - 1
    bias, full, half = top // 2, (1 << bits) - 1, 1 << (bits - 1)
    # Near both ends, near 1, a mantissa's length from those, and where squares leave the range.
    centres = [0, bits + 1, bias - bits - 1, bias, bias // 2, bias * 3 // 2, top - bits - 2, top]
    exponents = {e + step for e in centres for step in (-2, -1, 0, 1, 2) if 0 <= e + step <= top}
    mantissas = {0, 1, 2, 3, half - 1, half, half + 1, full - 1, full, 1 << (bits // 2)}
    patterns = [e << bits | m for e in sorted(exponents) for m in sorted(mantissas)]
    return from_bits([sign << (fmt.bits - 1) | p for p in patterns for sign in (0, 1)], fmt)


def random_patterns(fmt, count, rng):
    """Any bit pattern. Half have runs of equal bits at an end, which make ties and subnormals."""
    if not fmt.is_float:
        values = rng.integers(fmt.min, fmt.max, count, fmt.dtype, endpoint=True)
        values >>= _sometimes(fmt.bits, count, rng, 0.5).astype(values.dtype)
        return np.where(rng.random(count) < 0.1, rng.choice(edge_classes(fmt), count), values)
    word = np.dtype(f"u{fmt.dtype.itemsize}")
    bits = rng.integers(0, 1 << fmt.bits, count, word)
    low = (word.type(1) << _sometimes(fmt.man_bits + 1, count, rng, 0.5).astype(word)) - 1
    bits = np.where(rng.random(count) < 0.25, bits | low, bits & ~low)
    sign = word.type(1 << (fmt.bits - 1))
    subnormal = sign | word.type((2 << fmt.man_bits) - 1) >> rng.integers(
        0, fmt.man_bits + 2, count, word
    )
    return from_bits(np.where(rng.random(count) < 0.1, bits & subnormal, bits), fmt)


def near(values, fmt, rng):
    """Floats of either sign, from a last bit to a mantissa's length of octaves from `values`."""
    bits = to_bits(values)
    reach = rng.integers(0, min(fmt.man_bits + 6, fmt.bits - 1), len(bits), bits.dtype)
    noise = to_bits(random_patterns(fmt, len(bits), rng))
    sign = bits.dtype.type(1 << (fmt.bits - 1))
    return from_bits(bits + (noise & ((2 << reach) - 1 | sign)), fmt)


def _sometimes(limit, count, rng, share):
    return rng.integers(0, limit, count, np.uint8) * (rng.random(count) < share)
