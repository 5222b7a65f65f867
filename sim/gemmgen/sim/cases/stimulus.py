"""Seeded random operands and epilogue parameters, chosen so that a lost term shows in C."""

import math
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.random import Generator

from gemmgen.design.spec import Spec
from gemmgen.sim.cases import planting
from gemmgen.sim.cases.block_stimulus import random_blocks
from gemmgen_runtime.formats import FORMATS, Format
from gemmgen_runtime.interface import RESIDUAL_FRACTION_BITS, RESIDUAL_SCALE_BITS
from gemmgen_runtime.reference.arithmetic import Array, convert, from_bits, to_bits
from gemmgen_runtime.reference.epilogue import Epilogue

Shape = tuple[int, ...]


def random_values(fmt: Format, shape: Shape, rng: Generator, spread: float = 3) -> Array:
    """Integers over the whole range, or floats of both signs within 2**±spread."""
    if not fmt.is_float:
        return rng.integers(fmt.min, fmt.max, shape, dtype=fmt.dtype, endpoint=True)
    values = np.exp2(rng.uniform(-spread, spread, shape))
    return convert(np.where(rng.integers(0, 2, shape, dtype=bool), values, -values), fmt)


def edge_values(fmt: Format) -> tuple[Array, Array]:
    """The values that a sum survives, and the extremes that tend to swamp it."""
    if not fmt.is_float:
        mild = [0, 1, 2, -1 if fmt.is_signed else 3]
        extreme = [fmt.min, fmt.min + 1, fmt.max - 1, fmt.max]
        mild = [min(max(value, fmt.min), fmt.max) for value in mild]
        return np.array(mild, fmt.dtype), np.array(extreme, fmt.dtype)
    all_ones = (1 << (fmt.bits - 1)) - 1
    largest = all_ones - (int(fmt.has_nan) if fmt.finite_only else 1 << fmt.man_bits)
    tiny, normal, top = from_bits([1, 1 << fmt.man_bits, largest], fmt).astype(np.float64)
    eps = 2.0**-fmt.man_bits
    small = np.array([0, tiny, normal - tiny, normal, eps / 2, 1, 1 + eps, 2 - eps])
    large = np.array([top, math.inf, math.nan] if fmt.has_nan else [top])
    return convert(np.append(small, -small), fmt), convert(np.append(large, -large), fmt)


def random_operands(
    spec: Spec, a_shape: Shape, b_shape: Shape, rng: Generator, edges: bool = False
) -> tuple[Any, Any]:
    """A and B, as arrays or `Blocks`. `edges` mixes in zeros, subnormals, limits and NaN."""
    b_shape = (*b_shape[:-2], b_shape[-1], b_shape[-2])
    if spec.a.block:
        a_blocks = random_blocks(spec.a, a_shape, rng, edges)
        return a_blocks, random_blocks(spec.b, b_shape, rng, edges).T
    a, b = _operand(spec, spec.a, a_shape, rng), _operand(spec, spec.b, b_shape, rng)
    if spec.reduce_op == "multiply" and not spec.acc.is_float:
        a |= 1  # a few dozen even terms would make every product 0
        b = b >> 1 << 1 if spec.map_op == "add" else b | 1
    is_image = len(a_shape) == 4  # its terms have no fixed places in the sums
    if planting.hides_terms(spec) and not is_image and not (edges and rng.random() < 0.5):
        planting.plant(spec, a, b, rng)
    if edges:
        _mix_in_edges(a, spec.a, rng)
        _mix_in_edges(b, spec.b, rng)
    return a, np.ascontiguousarray(b.swapaxes(-1, -2))


def _operand(spec: Spec, fmt: Format, shape: Shape, rng: Generator) -> Array:
    """An operand with K along its last axis."""
    k = max(shape[-1], 1)
    if spec.reduce_op in ("and", "or"):
        density = 1 - 0.35 / k if spec.reduce_op == "and" else math.sqrt(0.7 / k)
        values = _random_bits(fmt, shape, density, rng)
    else:
        spread = min(3, 6 / math.sqrt(k)) if spec.reduce_op == "multiply" else 3
        values = random_values(fmt, shape, rng, spread)
    rescaled = spec.out.is_float or "requantize" in spec.epilogue
    if spec.quantizer or not (rescaled or spec.out.holds(spec.acc)):
        bits = planting.room_in_c(spec) - 1  # most sums are to stay inside out_dtype
        if spec.is_multiply_add:
            growth = k.bit_length() // (2 if fmt.is_signed else 1)
            bits = max((bits - growth) // 2 + 1, 2)
        values[rng.random(shape[:-1]) < 0.8] >>= max(fmt.width - bits, 0)
    return values


def _random_bits(fmt: Format, shape: Shape, density: float, rng: Generator) -> Array:
    values = np.zeros(shape, fmt.dtype)
    for bit in range(fmt.bits):
        values |= (rng.random(shape) < density).astype(values.dtype) << bit
    spare = 8 * values.itemsize - fmt.bits
    return values << spare >> spare


def _mix_in_edges(values: Array, fmt: Format, rng: Generator) -> None:
    """Extremes go into few rows, since one NaN hides a whole row of C."""
    mild, extreme = edge_values(fmt)
    rows = (*values.shape[:-1], 1)
    mild_share = rng.choice([0.1, 0.1, 0.5, 1], rows)
    extreme_share = rng.choice([0, 0, 0, 0, 1.5 / max(values.shape[-1], 1), 0.5], rows)
    for pool, share in ((mild, mild_share), (extreme, extreme_share)):
        chosen = rng.random(values.shape) < share
        to_bits(values)[chosen] = rng.choice(to_bits(pool), int(chosen.sum()))
    if fmt.is_float:  # rows that are all subnormal, so that sums are too
        keep = from_bits((1 << (fmt.bits - 1)) | ((2 << fmt.man_bits) - 1), fmt)
        to_bits(values)[rng.random(values.shape[:-1]) < 0.1] &= to_bits(keep)


def random_epilogue(
    spec: Spec,
    sums: Array,
    steps: Collection[str],
    rng: Generator,
    edges: bool = False,
    per_item: bool = False,
) -> Epilogue:
    """Parameters for `steps`, sized to the accumulators `sums` so that they hide few of them.

    With `per_item`, each item of the stack has per-column and per-row values of its own.
    """
    stack = sums.shape[:-2] if per_item else ()
    shapes = {"rows": (*stack, sums.shape[-2]), "columns": (*stack, sums.shape[-1])}
    bits = _typical_bits(sums) if not spec.acc.is_float else 0
    # Where the terms are planted, the parameters are small and positive so as not to swamp them.
    gentle = planting.hides_terms(spec)

    def draw(fmt: Format, shape: Shape, bits: int) -> Array:
        values = random_values(fmt, (1, *shape), rng, 0.9 if gentle else 3)
        if gentle and not fmt.is_float:
            values >>= max(fmt.bits - max(bits, 2), 0)
        if gentle and not edges:
            values = np.abs(values)
        if edges and (shape or rng.random() < 0.3):
            _mix_in_edges(values.reshape(-1, 1), fmt, rng)
        return values.reshape(shape)

    def factor() -> Array:
        value = draw(spec.acc, (), 2)
        return value if edges or value != 0 else np.ones_like(value)

    options: dict[str, Any] = {}
    for step in spec.interface.steps:
        if step.name not in steps:
            continue
        if step.name == "requantize":
            scaled_bits = min(bits + ("scale" in steps), spec.acc.bits)
            drawn = _random_requantization(spec, shapes["columns"], scaled_bits, rng, edges)
            options |= zip(("multiplier", "shift", "c_zero"), drawn, strict=True)
            continue
        if step.name == "table":
            options["table"] = rng.permutation(256).astype(np.uint8).view(spec.out.dtype)
            continue
        if step.name == "residual":
            options |= _random_residual(spec, sums.shape, rng, edges)
            continue
        options |= {scalar.name: factor() for scalar in step.scalars}
        for array in step.arrays:
            fmt = spec.acc if array.dtype == "acc_dtype" else FORMATS[array.dtype]
            options[array.name] = draw(fmt, shapes[array.shape], bits - 1)
        if step.reads_old_c:
            # Nearly all 64-bit values would saturate on their way into a 48-bit accumulator.
            old = spec.acc if spec.out == spec.acc.stored and not edges else spec.out
            options["c"] = _sparing(spec, draw(old, sums.shape, bits - 2), rng)
        if step.options == (step.name,):
            options.setdefault(step.name, True)
    if spec.is_fixed_point and "bias" in options and spec.acc.bits == 64:
        bias = options["bias"]  # the driver takes it as floats, which have 53 bits
        options["bias"] = np.where(abs(bias.astype(np.float64)) < 2.0**53, bias, bias >> 11 << 11)
    if "column_scale" in options and not edges:  # keep C inside the narrowest float
        options["column_scale"] *= np.float32(2.0**-bits)
    return Epilogue(**options)


def _random_residual(spec: Spec, shape: Shape, rng: Generator, edges: bool) -> dict[str, Any]:
    """Scales near a half keep most sums in range. Short binary ones make ties common."""
    one, fmt = 1 << RESIDUAL_FRACTION_BITS, spec.out
    options: dict[str, Any] = {"residual": random_values(fmt, shape[rng.random() < 0.2 :], rng)}
    for name in ("term_scale", "residual_scale"):
        extremes = [0, one // 4, one // 2, one // 2, one, (1 << RESIDUAL_SCALE_BITS) - 1]
        options[name] = int(rng.choice(extremes) if edges else rng.integers(one // 4, one))
    for name in ("term_zero", "residual_zero", "sum_zero"):
        middle = fmt.min + 128 + int(rng.integers(-40, 40))
        options[name] = int(rng.choice([fmt.min, fmt.max, middle, middle]) if edges else middle)
    return options


def _sparing(spec: Spec, old: Array, rng: Generator) -> Array:
    """An old C that is mostly the reduction's identity, where any other value may hide the sum."""
    if spec.reduce_op in ("add", "xor"):
        return old
    spared = rng.random(old.shape) < 0.8
    spared[..., :1] = True  # the first and the last term are planted in this column
    identity = from_bits([spec.identity], spec.acc)
    if spec.reduce_op == "and":  # all ones, as far as out_dtype has them
        identity = np.array([min(spec.acc.max, spec.out.max)], identity.dtype)
    if spec.out.finite_only:
        identity = np.clip(identity.astype(np.float64), -64, 64)
    old[spared] = convert(identity, spec.out)
    return old


def _typical_bits(sums: Array) -> int:
    sample = sums.ravel()[:4096].astype(np.float64)
    return int(np.median(np.abs(sample))).bit_length() + 1 if sample.size else 1


def _random_requantization(
    spec: Spec, columns: Shape, bits: int, rng: Generator, edges: bool
) -> tuple[Array, Array, int]:
    int32 = FORMATS["int32"]
    out_bits = min(spec.out.bits, 32)
    multiplier = random_values(int32, columns, rng)
    if not edges:  # of full size, as a converter's are
        multiplier = multiplier & int32.max | 1 << 30
    shift = (31 + bits - out_bits + rng.integers(1, 3, columns)).clip(0, 63).astype(np.int32)
    c_zero = int(convert(random_values(int32, (1,), rng) >> (34 - out_bits), int32)[0])
    if not spec.out.is_signed:
        c_zero += 1 << (out_bits - 3)
    if edges:
        kind = rng.integers(0, 4, columns)
        power = rng.integers(0, 31, columns)
        # A power of two and a short shift make ties common.
        multiplier = np.where(kind == 0, 1 << power, multiplier).astype(np.int32)
        shift = np.where(kind == 0, power + rng.integers(0, 4, columns), shift)
        shift = np.where(kind == 1, rng.choice([0, 1, 30, 31, 32, 62, 63], columns), shift)
        _mix_in_edges(multiplier.reshape(-1, 1), int32, rng)
    return multiplier, shift.astype(np.int32), c_zero
