"""Runs a generated driver on the real `pynq` package, in the Python that has it.

`MMIO`, `allocate`, `PynqBuffer` and `Clocks` are PYNQ's own. Under them is a Zynq UltraScale+ made
of arrays, whose kernel multiplies int8 matrices. The overlay is not PYNQ's, as there is no .bit.
"""

import warnings
from types import SimpleNamespace

import gemm_driver as driver
import numpy as np
import pynq
from pynq.buffer import PynqBuffer
from pynq.ps import _ClocksUltrascale

DONE, IDLE = 2, 4

KERNEL_BASE, MEMORY_BASE = 0xA000_0000, 0x8_0000_0000
OVERLAY = SimpleNamespace(ip_dict={"gemm_0": {"phys_addr": KERNEL_BASE, "addr_range": 0x1000}})


class Board(pynq.Device):
    """The CPU's cache is a copy of each buffer, so a missing sync gives a wrong result."""

    def __init__(self):
        super().__init__("arrays")
        self.capabilities = {"MEMORY_MAPPED": True}
        self.ddr, self.cached = np.full(1 << 20, 0xA5, np.uint8), np.zeros(1 << 20, np.uint8)
        self.used = 0

    def mmap(self, base, length):
        words = np.zeros(length // 4, np.uint32)
        if base != KERNEL_BASE:
            return words
        words[0] = IDLE
        return words.view(Registers)

    def allocate(self, shape, dtype, cacheable):
        assert cacheable
        start, size = self.used, int(np.prod(shape))
        if start + size > self.ddr.size:
            raise RuntimeError("Allocate failed: 4294967295")
        self.used += size + -size % 4096
        place = {"device": self, "device_address": MEMORY_BASE + start, "bo": start}
        return PynqBuffer(shape, dtype, buffer=self.cached[start : start + size], **place)

    def flush(self, bo, offset, address, size):
        self.ddr[bo + offset :][:size] = self.cached[bo + offset :][:size]

    def invalidate(self, bo, offset, address, size):
        self.cached[bo + offset :][:size] = self.ddr[bo + offset :][:size]


class Registers(np.ndarray):
    def __setitem__(self, index, value):
        words = np.asarray(self)
        words[index] = value
        if index == 0:
            run_kernel(words)
            words[0] = DONE | IDLE


def run_kernel(words):
    value = {
        name: int.from_bytes(words[r.offset // 4 :][: r.bits // 32].tobytes(), "little")
        for name, r in driver.DESIGN.interface.arguments.items()
    }

    def matrix(name, rows, columns, dtype):
        size = np.dtype(dtype).itemsize
        strides = value[f"ld{name}"] * size, size
        shape = value[rows], value[columns]
        return np.ndarray(shape, dtype, BOARD.ddr, value[name] - MEMORY_BASE, strides)

    a, b = matrix("a", "n", "k", np.int8), matrix("b", "k", "m", np.int8)
    matrix("c", "n", "m", np.int32)[...] = a.astype(np.int32) @ b


def connect(pll_mhz, divisor):
    """Returns the accelerator, and the warnings that it gave."""
    clocks = pynq.Clocks._real_instance = _ClocksUltrascale()
    clocks.PL_SRC_PLL_CTRLS[0].FBDIV = round(pll_mhz / clocks.DEFAULT_SRC_CLK_MHZ)
    clocks.set_pl_clk(0, divisor, 1)
    with warnings.catch_warnings(record=True) as given:
        warnings.simplefilter("always")
        return driver.Accelerator.pynq(OVERLAY), [str(warning.message) for warning in given]


BOARD = pynq.Device.active_device = Board()
assert driver.DESIGN.clock_mhz == 200

# The overlay's divisor assumes a PLL of 1000 MHz. With 1500, the rate nearest to 200 is 214.
device, said = connect(1500, 5)
assert round(pynq.Clocks.fclk0_mhz, 1) == round(device.runtime.clock_mhz, 1) == 187.5
assert len(said) == 1 and said[0].startswith("fclk0_mhz was 299.997"), said
device, said = connect(1000, 10)
assert (round(pynq.Clocks.fclk0_mhz), said) == (100, [])

rng = np.random.default_rng(0)
x, w = rng.integers(-128, 128, (9, 37)), rng.integers(-128, 128, (37, 40))
weights = device.upload(w, "b")
np.testing.assert_array_equal(device.matmul(x, w), x @ w)
np.testing.assert_array_equal(device.matmul(-x // 2, weights[:, 16:]), -x // 2 @ w[:, 16:])
try:
    device.upload(np.zeros((1000, 2000), np.int8), "b")
except ValueError as error:
    assert "do not fit" in str(error)
else:
    raise AssertionError("two megabytes fitted into one")
device.close()
print("pynq", pynq.__version__)
