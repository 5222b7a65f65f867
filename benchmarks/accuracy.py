"""The error of float sums against float64, in order and fused, and the numpy reference's speed.

An error is the largest in a 64 x 64 product, as a share of the sum of |a * b|, in units of 2^-24.
The kernel equals the reference bit for bit, so these are its errors too.
"""

import time
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

import gemmgen
from gemmgen_runtime import reference
from gemmgen_runtime.blocks import Blocks

Row = dict[str, Any]
Draw = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]

SIDE = 64
#: What every element of C keeps to on normal data: 2^-20.
BOUND = 16
#: Batch, N, K and M of the products in one layer of MiniLM, on 128 tokens. It has six layers.
MINILM_LAYER = [
    *[(1, 128, 384, 384)] * 4,
    (12, 128, 32, 128),
    (12, 128, 128, 32),
    (1, 128, 384, 1536),
    (1, 128, 1536, 384),
]


def normal(rng: np.random.Generator, k: int) -> tuple[np.ndarray, np.ndarray]:
    return rng.standard_normal((SIDE, k)), rng.standard_normal((k, SIDE))


def wide_ranging(rng: np.random.Generator, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each value has its own power of two, from 2^-20 to 2^20."""
    a, b = (x * np.exp2(rng.integers(-20, 21, x.shape)) for x in normal(rng, k))
    return a, b


def cancelling(rng: np.random.Generator, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The products of the first half of K are positive, and the second half takes them off."""
    a, b = (np.abs(x) for x in normal(rng, k // 2))
    order = rng.permutation(k // 2)
    return np.hstack([a, -a[:, order]]), np.vstack([b, b[order]])


def design(dtype: str, b_dtype: str | None = None, k_width: int | None = None) -> gemmgen.Spec:
    keys = {"dtype": dtype, "b_dtype": b_dtype, "k_width": k_width}
    return gemmgen.Spec(pes=4, lanes=4, tile_n=64, tile_m=64, **keys)


def operands(spec: gemmgen.Spec, a: np.ndarray, b: np.ndarray) -> tuple[Any, Any]:
    if spec.a.block:
        return Blocks.quantize(a, spec.dtype), Blocks.quantize(b, spec.b_dtype, axis=-2)
    return a.astype(spec.a.dtype), b.astype(spec.b.dtype)


def error(spec: gemmgen.Spec, draw: Draw, k: int) -> float:
    a, b = operands(spec, *draw(np.random.default_rng(0), k))
    got = reference.product(spec, a, b)
    a, b = (x.dequantize() if spec.a.block else x.astype(np.float64) for x in (a, b))
    return float(2**24 * (np.abs(got - a @ b) / (np.abs(a) @ np.abs(b))).max())


def errors() -> Iterator[Row]:
    for dtype in ("float32", "bfloat16"):
        for draw in (normal, wide_ranging, cancelling):
            for k in (16, 1024):
                in_order = error(design(dtype), draw, k)
                for k_width in (4, 16):
                    yield {
                        "name": f"{dtype}, k_width {k_width}, {draw.__name__}, K = {k}",
                        "ours": error(design(dtype, k_width=k_width), draw, k),
                        "limit": BOUND if draw is normal else None,
                        "peer": f"{in_order:.2f} (in order)",
                        "unit": "2^-24",
                    }
    for pair in (("q8_0", "q4_0"), ("nbits8", "nbits4"), ("mxfp8", "mxfp4")):
        name = f"{' x '.join(pair)}, normal, K = 1024"
        found = error(design(*pair), normal, 1024)
        yield {"name": name, "ours": found, "limit": BOUND, "unit": "2^-24"}


def speeds() -> Iterator[Row]:
    rng = np.random.default_rng(0)
    for spec, limit in (
        (design("float32"), 1),
        (design("float32", k_width=16), None),
        (design("bfloat16", k_width=16), None),
        (design("q8_0", "q4_0"), None),
    ):
        seconds = 0.0
        for batch, n, k, m in MINILM_LAYER:
            shapes = (batch, n, k), (batch, k, m)
            a, b = operands(spec, *(rng.standard_normal(shape) for shape in shapes))
            start = time.process_time()
            reference.product(spec, a, b)
            seconds += time.process_time() - start
        name = (
            f"reference, MiniLM's products, {spec.dtype} x {spec.b_dtype}, k_width {spec.k_width}"
        )
        yield {"name": name, "ours": 6 * seconds, "limit": limit, "unit": "CPU s"}


def measure() -> Iterator[Row]:
    yield from errors()
    yield from speeds()
