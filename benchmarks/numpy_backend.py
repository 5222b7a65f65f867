"""CPU time of `simulate(backend="numpy")`, beside the plain reference on the same matrices."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

import gemmgen
from gemmgen_runtime import reference


def _milliseconds(action: Callable[[], object]) -> float:
    """The best of five."""
    times = []
    for _ in range(5):
        start = time.process_time()
        action()
        times.append(time.process_time() - start)
    return 1000 * min(times)


def measure() -> Iterator[dict[str, Any]]:
    rng = np.random.default_rng(0)
    for dtype in ("int8", "float32"):
        spec = gemmgen.Spec(dtype=dtype, pes=16, lanes=8, tile_n=128, tile_m=128, device="kv260")
        for n, k, m in ((20, 30, 10), (128, 384, 384), (512, 512, 512)):
            a, b = (rng.integers(-99, 99, shape).astype(dtype) for shape in ((n, k), (k, m)))
            plain = _milliseconds(partial(reference.gemm, spec, a, b))
            yield {
                "name": f"{dtype}, {n} x {k} x {m}",
                "ours": _milliseconds(partial(gemmgen.simulate, spec, a, b, backend="numpy")),
                "limit": 2 * plain + 5,
                "peer": plain,
                "unit": "ms",
            }
