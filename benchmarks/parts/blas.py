"""The BLAS library's own time, and the rate that the models give a whole dgemm on a U250."""

import ctypes
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from results import Row, on_this_machine, require

import gemmgen
from gemmgen.base import process
from gemmgen.design import card_costs

conditions = on_this_machine

KEYS = {"dtype": "float64", "layouts": "NN,NT,TN,TT", "epilogue": "accumulate"}
ROUTINE = "scipy_cblas_dgemm64_"
LARGE, SMALL, SMALL_CALLS = 4096, 4, 200_000
MAKEFILE = """include Makefile
free.so: {source} $(BLAS) $(RUNTIME)
\t$(LINK) -std=c++17 -fPIC -I. -Wl,--wrap=gemm_pack_a,--wrap=gemm_pack_b
"""
Listener = ctypes.CFUNCTYPE(None, ctypes.c_char_p, *[ctypes.c_size_t] * 4)


def build(spec: Any, folder: Path) -> ctypes.CDLL:
    blas = gemmgen.generate(spec, folder).output / "host/blas"
    source = Path(__file__).parents[1] / "free_platform.cpp"
    (blas / "free.mk").write_text(MAKEFILE.format(source=source))
    process.run(["make", "-f", "free.mk", "free.so"], cwd=blas)
    library = ctypes.CDLL(str(blas / "free.so"))
    library.work_done.restype = ctypes.c_double
    return library


def least_seconds(*actions: Callable[[], object]) -> list[float]:
    """The least CPU time of each, in turns."""

    def seconds(action: Callable[[], object]) -> float:
        start = time.thread_time()
        action()
        return time.thread_time() - start

    return [min(times) for times in zip(*(map(seconds, actions) for _ in range(7)), strict=True)]


@cache
def kernel_seconds(spec: Any, size: tuple[int, int, int]) -> float:
    return float(gemmgen.check(spec, size=size).predicted_on_device.seconds)


class Clock:
    """Follows the runtime's steps. The host does one thing at a time, while the units compute."""

    def __init__(self, spec: Any, copy_rate: float) -> None:
        self.spec, self.copy_rate = spec, copy_rate
        self.now = self.started = 0.0
        self.work = 0
        self.wave: list[tuple[int, int, int]] = []

    def follow(self, step: bytes, value: int, n: int, k: int, m: int) -> None:
        if step == b"copy":
            self.now += value / self.copy_rate
        elif step == b"transfer":
            self.now += card_costs.TRANSFER_SECONDS + value / card_costs.LINK_BYTES_PER_SECOND
        elif step == b"start":
            self.now += card_costs.QUEUED_LAUNCH_SECONDS if self.wave else card_costs.LAUNCH_SECONDS
            self.started, self.work = self.now, self.work + n * k * m
            self.wave.append((n, k, m))
        elif self.wave:
            self.now = max(self.now, self.started + self.wave_seconds())
            self.wave = []

    def wave_seconds(self) -> float:
        """The largest call's time, where every unit has one like it and they share the banks."""
        n, k, m = max(self.wave)
        alone = kernel_seconds(self.spec.replace(units=1, banks=None), (n, k, m))
        return max(alone, kernel_seconds(self.spec, (n, k, m * self.spec.units)))


def row(case: str, unit: str, ours: float, other: float, what: str) -> Row:
    return {
        "case": f"{case}, {unit}",
        "with the library": ours,
        "beside": what,
        "which gives": other,
        "ratio": ours / other,
    }


def measure() -> Iterator[Row]:
    found = gemmgen.explore(device="u250", size=(16384,) * 3, **KEYS)
    require(found.ok, found)
    spec = found.best.spec
    with tempfile.TemporaryDirectory() as folder:
        library = build(spec, Path(folder) / "project")
    ours = library[ROUTINE]
    theirs = ctypes.CDLL(np._core._multiarray_umath.__file__)[ROUTINE]

    a, b, c, spare = (np.ones((LARGE, LARGE)) for _ in range(4))
    own, copying = least_seconds(
        lambda: library.repeat(ours, 1, LARGE, a.ctypes, b.ctypes, c.ctypes),
        lambda: [np.copyto(to, source) for to, source in ((spare, a), (spare, b), (c, spare))],
    )
    require(library.work_done() == 7 * LARGE**3, "the kernel did not get the whole product")
    yield row(f"{LARGE}³ on a free kernel", "ms", 1e3 * own, 1e3 * copying, "copying A, B and C")
    copy_rate = 3 * a.nbytes / own

    x, passed, direct = np.arange(16.0).reshape(4, 4), np.zeros((4, 4)), np.zeros((4, 4))
    through, straight = least_seconds(
        lambda: library.repeat(ours, SMALL_CALLS, SMALL, x.ctypes, x.ctypes, passed.ctypes),
        lambda: library.repeat(theirs, SMALL_CALLS, SMALL, x.ctypes, x.ctypes, direct.ctypes),
    )
    require(np.array_equal(passed, x @ x), "a product that was passed on")
    nanoseconds = (1e9 * seconds / SMALL_CALLS for seconds in (through, straight))
    yield row(f"{SMALL}³ passed on", "ns", *nanoseconds, "numpy's BLAS alone")

    for size in (16384, 40_000):
        clock = Clock(spec, copy_rate)
        library.rehearse(size, Listener(clock.follow))
        require(clock.work == size**3, "the calls do not add up to the product")
        rates = (2e-9 * size**3 / s for s in (clock.now, kernel_seconds(spec, (size,) * 3)))
        yield row(f"{size:,}³ predicted", "GOp/s", *rates, "the kernel alone")
