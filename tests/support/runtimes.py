"""Stand-ins for `pynq` and `pyxrt`, and the generated driver as a module.

Host and device each have their own copy of a buffer, so a missing sync gives a wrong answer.
"""

import enum
import mmap
import runpy
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from support.arguments import ARGUMENTS

from gemmgen.emit.host import driver
from gemmgen.sim.cases.call import Buffer, CallImage
from gemmgen_runtime.registers import CTRL_BITS

POINTERS = [name for name, register in ARGUMENTS.items() if register.bits == 64]


def load_driver(spec):
    """What NAME_driver.py defines."""
    with tempfile.TemporaryDirectory() as folder:
        for name, text in driver.files(spec).items():
            if "/" not in name:
                Path(folder, name).write_text(text)
        return SimpleNamespace(**runpy.run_path(f"{folder}/{spec.name}_driver.py"))


class Board:
    """Device memory above 4 GiB, and a kernel that is a function from a CallImage to an Ending."""

    def __init__(self, kernel=None):
        self.kernel = kernel
        self.memory = {}
        self.calls, self.synced = [], 0
        self._next = 0x5_0000_0000

    def allocate(self, size):
        assert size > 0
        address, self._next = self._next, self._next + (size // 4096 + 2) * 4096
        self.memory[address] = np.full(size, 0xA5, np.uint8)
        return address

    def call(self, arguments):
        pointers = {name: arguments[name] for name in POINTERS if arguments[name]}
        return CallImage(
            arguments, {name: Buffer(at, self.memory[at]) for name, at in pointers.items()}
        )

    def run(self, arguments):
        self.calls.append(arguments)
        outcome = self.kernel(self.call(arguments))
        assert outcome.failure is None, outcome.failure
        self.memory[arguments["c"]][:] = outcome.c


class HlsRegisters:
    """The control port that Vitis would build: eight address bits, and so no status register."""

    def __init__(self, board):
        self.board = board
        self.words = {0: CTRL_BITS["ap_idle"].mask}
        self.hangs = False

    def read(self, offset):
        value = self.words.get(offset % 0x100, 0)
        if offset % 0x100 == 0:
            self.words[0] &= ~CTRL_BITS["ap_done"].mask
        return value

    def write(self, offset, value):
        assert type(value) is int and 0 <= value < 1 << 32
        self.words[offset] = value
        if offset == 0 and not self.hangs:
            self.board.run({name: self._value(register) for name, register in ARGUMENTS.items()})
            self.words[0] = CTRL_BITS["ap_done"].mask | CTRL_BITS["ap_idle"].mask

    def _value(self, register):
        return sum(self.words[at] << 32 * i for i, at in enumerate(register.word_offsets))


def fake_pynq(board, registers, instance="gemm_0"):
    class PynqBuffer(np.ndarray):
        def __array_finalize__(self, whole):
            self.whole = getattr(whole, "whole", None)

        def on_device(self):
            address, start = self.whole
            board.synced += self.size
            return board.memory[address][self.ctypes.data - start :][: self.size]

        def sync_to_device(self):
            self.on_device()[:] = self

        def sync_from_device(self):
            self[:] = self.on_device()

        def freebuffer(self):
            del board.memory[self.device_address]

    def allocate(shape, dtype, cacheable):
        buffer = np.zeros(shape, dtype).view(PynqBuffer)
        buffer.device_address = board.allocate(buffer.nbytes)
        buffer.whole = buffer.device_address, buffer.ctypes.data
        return buffer

    ip_dict = {instance: {"phys_addr": 0xA000_0000, "addr_range": 0x1000}}
    return SimpleNamespace(
        allocate=allocate,
        Overlay=lambda path: SimpleNamespace(ip_dict=ip_dict),
        MMIO=lambda base, length: {0xA000_0000: registers}[base],
    )


def fake_pyxrt(board, ends_in="COMPLETED"):
    direction = enum.Enum("Direction", "XCL_BO_SYNC_BO_TO_DEVICE XCL_BO_SYNC_BO_FROM_DEVICE")
    state = enum.Enum("State", [f"ERT_CMD_STATE_{s}" for s in ("COMPLETED", "TIMEOUT", "ERROR")])

    class Bo:
        flags = SimpleNamespace(normal=0)

        def __init__(self, device, size, flags, bank):
            self.host = np.frombuffer(mmap.mmap(-1, size, mmap.MAP_PRIVATE), np.uint8)
            self.at, self.bank = board.allocate(size), bank

        def map(self):
            return memoryview(self.host)

        def address(self):
            return self.at

        def write(self, data, offset):
            self.host[offset : offset + data.nbytes] = np.frombuffer(data, np.uint8)

        def read(self, size, offset):
            return self.host[offset : offset + size].astype(np.int8)

        def sync(self, way, size, offset):
            span, device = slice(offset, offset + size), board.memory[self.at]
            if way is direction.XCL_BO_SYNC_BO_TO_DEVICE:
                device[span] = self.host[span]
            else:
                self.host[span] = device[span]

    class Kernel:
        def __init__(self, device, uuid, name):
            self.name = name

        def group_id(self, index):
            return list(ARGUMENTS)[index]

        def __call__(self, *values):
            arguments = {}
            for name, value in zip(ARGUMENTS, values, strict=True):
                if name in POINTERS:
                    assert value.bank == name
                    arguments[name] = value.at
                else:  # the real one skips anything else without a word
                    assert type(value) is int and -(1 << 31) <= value < 1 << 31
                    arguments[name] = value % (1 << 32)
            if ends_in == "COMPLETED":
                board.run(arguments)
            return SimpleNamespace(wait=wait)

    def wait(milliseconds):
        assert type(milliseconds) is int and 0 < milliseconds < 1 << 32
        return state[f"ERT_CMD_STATE_{ends_in}"]

    return SimpleNamespace(
        device=lambda which: SimpleNamespace(which=which, load_xclbin=lambda path: "uuid"),
        kernel=Kernel,
        bo=Bo,
        xclBOSyncDirection=direction,
        ert_cmd_state=state,
    )
