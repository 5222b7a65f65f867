"""The error of float sums against float64, in order and fused.

The numpy backend equals both outputs bit for bit, so these are their errors too.
"""

from collections.abc import Callable, Iterator

import numpy as np
from results import Row, require, times

import gemmgen

Draw = Callable[[np.random.Generator, int], tuple[np.ndarray, np.ndarray]]

SIDE, K = 64, 1024
#: What docs/formats.md promises on normal data, in units of 2^-24.
BOUND = 16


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


def error(draw: Draw, **keys: object) -> float:
    """The largest in the product, as a share of the sum of |a * b|, in units of 2^-24."""
    spec = gemmgen.Spec(pes=4, lanes=4, tile_n=SIDE, tile_m=SIDE, **keys)
    a, b = draw(np.random.default_rng(0), K)
    with gemmgen.accelerator(spec) as device:
        a, b = device.upload(a, "a"), device.upload(b, "b")
        c = device.matmul(a, b)
        a, b = (x.numpy().astype(np.float64) for x in (a, b))
    found = float(2**24 * (np.abs(c - a @ b) / (np.abs(a) @ np.abs(b))).max())
    # No sum of K terms in float32 loses more than K units, whatever the data.
    bound = BOUND if draw is normal else K
    require(found <= bound, f"{keys} on {draw.__name__} data is off by {found:.3g}, not {bound}")
    return found


def measure() -> Iterator[Row]:
    designs = {
        "float32": {"dtype": "float32"},
        "float32, `k_width` 16": {"dtype": "float32", "k_width": 16},
        "bfloat16": {"dtype": "bfloat16"},
        "bfloat16, `k_width` 16": {"dtype": "bfloat16", "k_width": 16},
    }
    for a, b in (("q8_0", "q4_0"), ("nbits8", "nbits4"), ("mxfp8", "mxfp4")):
        designs[times((a, b))] = {"dtype": a, "b_dtype": b}
    draws = {"normal": normal, "wide-ranging": wide_ranging, "cancelling": cancelling}
    for name, keys in designs.items():
        # A float16 scale cannot hold the wide-ranging values.
        tried = {"normal": normal} if "b_dtype" in keys else draws
        yield {"inputs": name} | {
            data: f"{error(draw, **keys):.1f}" for data, draw in tried.items()
        }
