"""The simulated memory (tb/memory.cpp), as Python sees it."""

import ctypes
import re
from ctypes import c_bool, c_char_p, c_double, c_uint, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gemmgen.design.buffers import READ_DEPTH
from gemmgen.design.spec import Spec
from gemmgen.sim.cases import footprint
from gemmgen.sim.cases.call import Buffer, Bytes, CallImage
from gemmgen.sim.cases.program import ProgramImage
from gemmgen.timing.memory import channels, validate_memory

SLVERR, DECERR = 2, 3

#: Result and argument types of the library's functions.
_SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "gg_select": (None, [c_uint]),
    "gg_open": (None, [c_uint, c_uint]),
    "gg_use_banks": (None, [c_void_p]),
    "gg_use_hostile": (None, [c_uint64, c_bool]),
    "gg_clear": (None, [c_bool]),
    "gg_map": (None, [c_uint, c_char_p, c_uint64, c_uint64, c_void_p, c_void_p, c_bool, c_bool]),
    "gg_keep_buffers": (None, [c_uint, c_uint]),
    "gg_inject_error": (None, [c_uint, c_bool, c_uint, c_uint]),
    "gg_watch": (None, [c_uint64, c_uint64]),
    "gg_failure": (c_char_p, []),
    "gg_notes": (c_char_p, []),
    "gg_in_flight": (c_char_p, [c_uint]),
    "gg_computed": (c_uint64, []),
    "gg_record_words": (c_uint64, [c_uint]),
    "gg_record_data": (c_void_p, [c_uint]),
}

#: What the checkers note in a hang, with its heading in the report.
_STUCK = {
    "starved": "starved streams (ready, no data)",
    "blocked": "blocked streams (data, not ready)",
    "exhausted": "exhausted credits",
}

#: Cycles without activity that make a hang, besides those that depend on the design. Several times
#: the hostile memory's longest stall.
_QUIET_CYCLES = 20_000


@dataclass(frozen=True)
class MemoryModel:
    """One of `MEMORIES`, and the seed of its chance."""

    name: str = "ideal"
    seed: int = 0


def memory_model(spec: Spec, name: str, seed: int = 0) -> MemoryModel:
    validate_memory(spec, name)
    return MemoryModel(name, seed)


class _Channel(ctypes.Structure):
    """As in tb/timing.h."""

    _fields_ = (
        ("bank", c_uint),
        ("bank_rate", c_double),
        ("port_rate", c_double),
        ("most_in_flight", c_uint),
    )


class PortMemory:
    """The memory behind one unit's ports. A process has one for each unit."""

    def __init__(self, library: Path, spec: Spec, model: MemoryModel, unit: int = 0) -> None:
        self._library = ctypes.CDLL(str(library))
        for name, (result, arguments) in _SIGNATURES.items():
            function = getattr(self._library, name)
            function.restype, function.argtypes = result, arguments
        self._spec, self._model, self._unit, self._loads = spec, model, unit, 0
        #: What the library points into: two arrays for each open buffer.
        self._mapped: list[Bytes] = []
        #: The loaded launch, if it is a program's, and how many buffers its table takes.
        self.program: ProgramImage | None = None
        self._table_buffers = 0
        self.library.gg_open(len(spec.interface.ports), spec.bus_bytes)
        #: The longest that other bursts can keep a bank from this unit, in cycles.
        self._longest_queue = 0
        if model.name in ("ddr", "device"):
            self._use_banks()

    @property
    def library(self) -> ctypes.CDLL:
        """The C functions, set to act on this unit."""
        self._library.gg_select(self._unit)
        return self._library

    def _use_banks(self) -> None:
        by_unit = channels(self._spec, self._model.name)
        every = [channel for ports in by_unit for channel in ports]
        banks = [channel.bank for channel in every]
        own = [
            _Channel(banks.index(c.bank), c.bank_rate, c.port_rate, c.in_flight or 2**32 - 1)
            for c in by_unit[self._unit]
        ]
        self.library.gg_use_banks((_Channel * len(own))(*own))
        self._longest_queue = int(sum(READ_DEPTH / min(c.bank_rate, c.port_rate) for c in every))

    def load(self, call: CallImage, *, record: bool = False, in_place: bool = False) -> Bytes:
        """Opens the call's elements, and nothing else, to the kernel. Returns C's live bytes.

        Those are a copy of the call's, unless `in_place` is set.
        """
        self.library.gg_clear(record)
        self._loads += 1
        if self._model.name == "hostile":  # with new habits for each call
            seed = self._model.seed
            habits = seed * 1_000_003 + (self._unit << 32) + self._loads
            self.library.gg_use_hostile(habits % 2**64, seed % 2 == 1)
        c = call.buffers["c"].data if "c" in call.buffers else np.zeros(0, np.uint8)
        c = c if in_place else c.copy()
        self._mapped = []
        self.program = ProgramImage.of(self._spec, call)
        if self.program is None:
            self._open_call(call, c)
        else:
            for name, operand, buffer in self.program.table_parts():
                self._open(name, operand, buffer, buffer.data)
            self._table_buffers = len(self._mapped) // 2
        return c

    def open_record(self, number: int) -> None:
        """Opens the elements of one record of the loaded program, in place of the last one's."""
        assert self.program is not None
        for port in self._spec.interface.ports:
            self.library.gg_keep_buffers(port.index, self._table_buffers * (port.role == "c"))
        del self._mapped[2 * self._table_buffers :]
        self._open_call(self.program.call(number))

    def _open_call(self, call: CallImage, c: Bytes | None = None) -> None:
        for name, operand in footprint.operands(self._spec, call).items():
            if buffer := call.buffers.get(name):
                data = c if name == "c" and c is not None else np.ascontiguousarray(buffer.data)
                self._open(name, operand, buffer, data)

    def _open(self, name: str, operand: footprint.Operand, buffer: Buffer, data: Bytes) -> None:
        used = operand.used_bytes(self._spec, buffer)
        self._mapped += [data, used]
        self.library.gg_map(
            operand.port,
            name.encode(),
            buffer.address,
            used.size * self._spec.bus_bytes,
            data.ctypes.data,
            used.ctypes.data,
            operand.readable,
            operand.writable,
        )

    def inject_error(self, port: int, *, write: bool, after: int = 0, code: int = SLVERR) -> None:
        """Answers one burst of the loaded call with an error, after `after` good ones."""
        self.library.gg_inject_error(port, write, after, code)

    def watch(self, call: CallImage | None, more_quiet: int = 0, more_busy: int = 0) -> None:
        """Starts the watchdog for a call, or stops it. Its two limits may be raised."""
        if call is None:
            self.library.gg_watch(0, 0)
            return
        spec = self._spec
        quiet = _QUIET_CYCLES + 16 * spec.pes + 4 * (spec.step_cycles + spec.feed_cycles)
        program = self.program
        busy = program.most_busy_cycles() if program else footprint.most_busy_cycles(spec, call)
        busy += more_busy
        self.library.gg_watch(
            min(quiet + self._longest_queue + more_quiet, 2**63), min(busy, 2**63)
        )

    @property
    def computed(self) -> int:
        """Cycles in which the array took a word of B since `watch`."""
        return int(self.library.gg_computed())

    @property
    def in_flight(self) -> str:
        """The unfinished bursts, in words; empty if there are none."""
        ports = self._spec.interface.ports
        texts = (self.library.gg_in_flight(port.index).decode() for port in ports)
        return "; ".join(text for text in texts if text)

    @property
    def failure(self) -> str | None:
        """The first violation or hang since `load`, with the streams that a hang left stuck."""
        message = self.library.gg_failure().decode()
        if not message:
            return None
        lines = [_shorten(message)]
        notes = [line.split() for line in self.library.gg_notes().decode().splitlines()]
        for kind, heading in _STUCK.items():
            names = {_shorten(name) for state, name in notes if state == kind}
            if kind == "starved":  # the ports and queues are ready whenever they are idle
                names = {name for name in names if "." not in name}
            if names:
                ordered = sorted(names, key=lambda name: (name.count("."), name))
                lines.append(f"{heading}: {', '.join(ordered)}")
        if notes and self.in_flight:
            lines.append(self.in_flight)
        return "\n  ".join(lines)

    def record(self, stream: int) -> Bytes:
        """What a recorder in the design has seen since `load`."""
        size = 4 * self.library.gg_record_words(stream)
        return np.frombuffer(ctypes.string_at(self.library.gg_record_data(stream), size), np.uint8)


def _shorten(text: str) -> str:
    """Turns the path of a checker into the name of what it watches."""
    text = re.sub(r"^\S*?gg_bench\.(kernel\.(u_shell\.)?(u_core\.)?|axi\.)?", "", text)
    text = re.sub(r"(\.u_credits)?\.watch_credits", "", text)
    return re.sub(r"gmem\[(\d+)\]", r"gmem\1", text.replace("watch_", ""))
