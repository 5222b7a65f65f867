"""Seeded random operands in a block format."""

import numpy as np
from numpy.random import Generator

from gemmgen_runtime.block_encodings import ENCODINGS, Encoding
from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.formats import Format
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.reference.arithmetic import Array, to_bits


def random_blocks(fmt: Format, shape: tuple[int, ...], rng: Generator, edges: bool) -> Blocks:
    """Lines × K, with every element code and with values of about 1.

    With `edges`, some blocks are zero, and a few lines have NaN or the extreme scales.
    """
    encoding = ENCODINGS[fmt.name]
    per_block = (*shape[:-1], ceil_div(shape[-1], encoding.block))
    codes = _codes(encoding)
    elements = rng.choice(codes, shape)
    typical = np.sqrt(np.mean(encoding.element_values(codes) ** 2))
    sizes = np.exp2(rng.uniform(-2, 2, per_block)) / typical
    if encoding.scale.startswith("float"):
        sizes *= rng.choice([-1, 1], per_block)
    scales = encoding.encode_scales(sizes)
    zeros = rng.choice(codes, per_block) if encoding.has_zeros else None
    if encoding.has_modes:
        zeros = rng.integers(0, 256, per_block, np.uint8)
    if edges:
        extremes = codes[np.argsort(encoding.element_values(codes))[[0, -1]]]
        for value, share in ((0, 0.1), (extremes[0], 0.05), (extremes[1], 0.05)):
            chosen = (rng.random(per_block) < share).repeat(encoding.block, -1)
            elements[chosen[..., : shape[-1]]] = value
        _mix_in_edge_scales(scales, encoding, rng)
        if fmt.element.is_float and fmt.element.has_nan:
            elements[rng.random(shape) < 0.05 / max(shape[-1], 1)] = 0x7F
    return Blocks(fmt.name, elements, scales, zeros)


def _codes(encoding: Encoding) -> Array:
    """Every element that is a number."""
    if isinstance(encoding.element, range):
        return encoding.encode_elements(np.array(encoding.element) * encoding.unit)
    return np.flatnonzero(np.isfinite(encoding.element.values)).astype(np.uint8)


def _mix_in_edge_scales(scales: Array, encoding: Encoding, rng: Generator) -> None:
    """Extremes go into few lines, since one NaN hides a whole row of C."""
    if encoding.scale == "e8m0":
        small, large = np.array([0, 1, 64], np.uint8), np.array([190, 253, 254, 255], np.uint8)
    elif encoding.scale == "e4m3":
        small, large = np.array([0, 1, 7, 8], np.uint8), np.array([0x7E, 0x7F], np.uint8)
    else:
        info = np.finfo(encoding.scale)
        small = np.array([0, -0.0, info.smallest_subnormal, -info.smallest_normal], info.dtype)
        large = np.array([info.max, -info.max, np.inf, np.nan], info.dtype)
    lines = (*scales.shape[:-1], 1)
    for pool, shares in ((small, [0, 0.2, 1]), (large, [0, 0, 0, 0, 0, 0.3])):
        chosen = rng.random(scales.shape) < rng.choice(shares, lines)
        to_bits(scales)[chosen] = rng.choice(to_bits(pool), int(chosen.sum()))
