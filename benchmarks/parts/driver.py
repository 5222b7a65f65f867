"""CPU time of the Python driver, on a platform whose transfers are copies and whose kernel is idle.

That platform computes nothing, so the same calls first run on the numpy backend, against `a @ b`.
"""

import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from measured import cpu_seconds
from results import Row, on_this_machine, require

import gemmgen
from gemmgen_runtime import records
from gemmgen_runtime.driver.accelerator import Accelerator
from gemmgen_runtime.platforms.base import Job, Runtime

conditions = on_this_machine

SPEC = gemmgen.Spec(
    dtype="int8", pes=32, lanes=32, tile_n=128, tile_m=128, a_width=8, layouts="NN,NT", bus_bytes=16
)
#: A layer of all-MiniLM-L6-v2 on 128 tokens: the shapes of A and B, and whether B is weights.
LAYER = [
    *[((128, 384), (384, 384), True)] * 4,
    ((12, 128, 32), (12, 32, 128), False),
    ((12, 128, 128), (12, 128, 32), False),
    ((128, 384), (384, 1536), True),
    ((128, 1536), (1536, 384), True),
]
LAYERS = 6
REPEATS = 10
SMALL_CALLS = 10_000
CHAINED = 100
REPLAYS = 10_000
#: The start of the report of a program that has ended well.
FINISHED = np.array([records.FINISHED, 0, 0, 0, 0, 0], "<u4").view(np.uint8)

Product = tuple[np.ndarray, np.ndarray, bool]


class Buffer:
    def __init__(self, size: int) -> None:
        self._bytes = np.ones(size, np.uint8)
        self.address = self._bytes.ctypes.data

    def write(self, data: np.ndarray, offset: int = 0) -> None:
        self._bytes[offset : offset + data.size] = data

    def read(self, offset: int, size: int) -> np.ndarray:
        return self._bytes[offset : offset + size].copy()

    def free(self) -> None:
        pass


class Idle(Runtime):
    def allocate(self, unit: int, pointer: str, size: int) -> Buffer:
        return Buffer(size)

    def start(self, job: Job) -> "Idle":
        if job.is_program:
            job.pointers["program"].buffer.write(FINISHED)
        return self

    def wait(self, timeout: float) -> dict[str, int]:
        return {}


def minilm_products() -> Iterator[Product]:
    rng = np.random.default_rng(0)
    for a_shape, b_shape, is_weights in LAYER * LAYERS:
        a, b = (rng.integers(-128, 128, shape, np.int8) for shape in (a_shape, b_shape))
        if b_shape == (12, 32, 128):  # the keys lie token by token
            b = np.ascontiguousarray(b.swapaxes(1, 2)).swapaxes(1, 2)
        yield a, b, is_weights


def with_weights_uploaded(device: Any, products: list[Product]) -> list[tuple[Any, Any]]:
    return [(a, device.upload(b, "b") if is_weights else b) for a, b, is_weights in products]


def check(products: list[Product]) -> None:
    with gemmgen.accelerator(SPEC) as device:
        for (a, b, _), call in zip(products, with_weights_uploaded(device, products), strict=True):
            is_right = np.array_equal(device.matmul(*call), a.astype(float) @ b)
            require(is_right, f"the product of {a.shape} and {b.shape} is not a @ b")


def inference(device: Any, products: list[Product]) -> Iterator[Row]:
    calls = with_weights_uploaded(device, products)
    inputs = [x.ravel("K") for call in calls for x in call if isinstance(x, np.ndarray)]
    results = [4 * a.size // a.shape[-1] * b.shape[-1] for a, b, _ in products]
    buffer = Buffer(max(results))

    def infer() -> None:
        for a, b in calls:
            device.matmul(a, b)

    def copy() -> None:
        for x in inputs:
            buffer.write(x.view(np.uint8))
        for size in results:
            buffer.read(0, size)

    for what, action in (("MiniLM's products", infer), ("their transfers alone", copy)):
        yield {"what": what, "figure": f"{1e3 * cpu_seconds(action, REPEATS):.1f} ms"}
    before = device.transferred["to_device"]
    infer()
    sent = device.transferred["to_device"] - before
    yield {"what": "sent for them", "figure": f"{sent / 1e6:.1f} MB"}


def growth_over(device: Any, step: Callable[[], None], count: int) -> int:
    """The bytes of host and device memory that `count` steps add, after a hundred to warm up."""
    sizes = []
    tracemalloc.start()
    for steps in (100, count):
        for _ in range(steps):
            step()
        sizes.append(tracemalloc.get_traced_memory()[0] + device.allocated)
    tracemalloc.stop()
    return int(sizes[1] - sizes[0])


def small_calls(device: Any) -> Iterator[Row]:
    x, w = device.upload(np.ones((16, 64)), "a"), device.upload(np.ones((64, 64)), "b")

    def repeat(count: int) -> None:
        for _ in range(count):
            device.matmul(x, w, on_device=True)

    seconds = cpu_seconds(partial(repeat, 200), REPEATS) / 200
    yield {"what": "a call on device arrays", "figure": f"{1e6 * seconds:.0f} µs"}
    growth = growth_over(device, partial(repeat, 1), SMALL_CALLS)
    yield {"what": f"growth over {SMALL_CALLS:,} calls", "figure": f"{growth:,} bytes"}


def record_chain(device: Any) -> tuple[Any, Any]:
    """A program of chained layers, each of which rotates the columns by one, and its result."""
    x = device.upload(np.arange(16 * 64).reshape(16, 64) % 100, "a")
    w, bias = device.upload(np.roll(np.eye(64), 1, 1), "b"), device.upload(np.zeros(64), "bias")
    with device.record() as program:
        for _ in range(CHAINED):
            x = device.matmul(x, w, bias=bias, on_device=True)
    return program, x


def replays(spec: gemmgen.Spec, what: str) -> Iterator[Row]:
    with gemmgen.accelerator(spec) as device:
        program, y = record_chain(device)
        program.run()
        expected = np.roll(np.arange(16 * 64).reshape(16, 64) % 100, CHAINED, 1)
        require(np.array_equal(y.numpy(), expected), "the chained calls give a wrong result")
    with Accelerator(spec.design, Idle()) as device:
        program, _ = record_chain(device)
        seconds = cpu_seconds(lambda: [program.run() for _ in range(20)], REPEATS) / 20
        growth = growth_over(device, program.run, REPLAYS) if spec.programs else None
    yield {
        "what": f"replaying {CHAINED} chained calls {what}",
        "figure": f"{1e6 * seconds:,.0f} µs",
    }
    if growth is not None:
        yield {"what": f"growth over {REPLAYS:,} replays", "figure": f"{growth:,} bytes"}


def small_simulation() -> Row:
    a, b = np.ones((20, 30), np.int8), np.ones((30, 10), np.int8)
    simulate = partial(gemmgen.simulate, SPEC, a, b, backend="numpy")
    require(np.array_equal(simulate().c, a @ b), "simulate's product is not a @ b")
    seconds = cpu_seconds(simulate, REPEATS)
    return {"what": "a tiny `simulate` on `numpy`", "figure": f"{1e3 * seconds:.1f} ms"}


def measure() -> Iterator[Row]:
    products = list(minilm_products())
    check(products)
    with Accelerator(SPEC.design, Idle()) as device:
        yield from inference(device, products)
        yield from small_calls(device)
    chain = SPEC.replace(out_dtype="int8", epilogue="bias")
    yield from replays(chain, "one by one")
    yield from replays(chain.replace(programs=True), "with `programs`")
    yield small_simulation()
