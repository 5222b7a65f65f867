"""One design with a queue, which the tests of programs share so that it is built once."""

import numpy as np

from gemmgen import Spec

SPEC = Spec(
    dtype="int16",
    acc_dtype="int16",
    pes=2,
    lanes=2,
    tile_n=4,
    tile_m=8,
    bus_bytes=8,
    layouts=["NN", "NT"],
    epilogue=["accumulate", "bias"],
    units=2,
    banks=[0] * 6,
    programs=True,
)


def record_chain(device, calls, size=16):
    """A program of layers that each need all of the last, its result, and the right values."""
    rng = np.random.default_rng(calls)
    values, w = (rng.integers(-99, 99, shape, np.int16) for shape in ((2, size), (size, size)))
    x, weights = device.upload(values, "a"), device.upload(w, "b")
    with device.record() as program:
        for _ in range(calls):
            x, values = device.matmul(x, weights, on_device=True), values @ w
    return program, x, values
