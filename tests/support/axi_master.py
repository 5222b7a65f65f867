"""Drives the simulated memory cycle by cycle, as the bench's SystemVerilog would."""

import ctypes
from collections import namedtuple

import numpy as np

from gemmgen.sim.rtl.bench_build import memory_library
from gemmgen.sim.rtl.memory import PortMemory, memory_model

Slave = namedtuple("Slave", "arready awready wready rvalid rlast bvalid rresp bresp rdata")


class Master:
    """Each channel of each port has a queue of offers. RREADY and BREADY follow `ready`."""

    def __init__(self, spec, call, model="ideal", seed=0):
        self.spec, self.ports = spec, range(len(spec.interface.ports))
        self.memory = PortMemory(memory_library(), spec, memory_model(spec, model, seed))
        self.c = self.memory.load(call)
        self.offers = {(name, port): [] for name in ("AR", "AW", "W") for port in self.ports}
        self.ready = [True for _ in self.ports]
        #: (cycle, channel, port, what the slave drove) of every transfer.
        self.log = []
        self.cycle = -1
        self._clock()

    def address(self, channel, port, address, words, *, size=None, burst=1, lock=0, cache=3):
        size = self.spec.bus_bytes.bit_length() - 1 if size is None else size
        fields = (ctypes.c_uint64(address), words - 1, size, burst, lock, cache)
        self.offers[channel, port].append((port, channel == "AW", *fields))

    def data(self, word, last, strobes=None):
        strobes = (1 << self.spec.bus_bytes) - 1 if strobes is None else strobes
        padded = bytes(word).ljust(128, b"\0")
        self.offers["W", 2].append((2, padded, strobes.to_bytes(16, "little"), last))

    def write(self, address, words, fill=0xAB):
        self.address("AW", 2, address, words)
        for index in range(words):
            self.data([fill] * self.spec.bus_bytes, index == words - 1)

    def run(self, cycles):
        for _ in range(cycles):
            library = self.memory.library
            for (channel, port), queue in self.offers.items():
                if queue:
                    (library.gg_write_data if channel == "W" else library.gg_address)(*queue[0])
                    if getattr(self.slaves[port], f"{channel.lower()}ready"):
                        self.log.append((self.cycle, channel, port, None))
                        queue.pop(0)
            for port, slave in enumerate(self.slaves):
                for channel, valid in (("R", slave.rvalid), ("B", slave.bvalid)):
                    if valid and self.ready[port]:
                        self.log.append((self.cycle, channel, port, slave))
            self._clock()

    def reset(self):
        self._clock(reset=True)

    def cycles(self, channel, port):
        return [cycle for cycle, *where, _ in self.log if where == [channel, port]]

    def answers(self, channel, port):
        return [slave for _, *where, slave in self.log if where == [channel, port]]

    def read_bytes(self, port):
        return np.frombuffer(b"".join(beat.rdata for beat in self.answers("R", port)), np.uint8)

    def _clock(self, reset=False):
        ready = sum(bit << port for port, bit in enumerate(self.ready))
        self.memory.library.gg_clock(reset, ready, ready, False, False)
        self.cycle += 1
        self.slaves = [self._outputs(port) for port in self.ports]

    def _outputs(self, port):
        word = ctypes.create_string_buffer(128)
        bits = self.memory.library.gg_outputs(port, word)
        flags = (bits >> index & 1 for index in range(6))
        return Slave(*flags, bits >> 6 & 3, bits >> 8 & 3, word.raw[: self.spec.bus_bytes])
