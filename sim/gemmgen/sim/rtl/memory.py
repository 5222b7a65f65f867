"""The simulated memory (tb/memory.cpp), as Python sees it."""

import ctypes
import re
from ctypes import c_bool, c_char_p, c_double, c_uint, c_uint64, c_void_p
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from gemmgen.base.errors import InputError
from gemmgen.design.spec import Spec
from gemmgen.sim.cases import footprint
from gemmgen.sim.cases.call import Bytes, Call

MODELS = ("ideal", "ddr", "device", "hostile")
PORTS = 3
SLVERR, DECERR = 2, 3

#: Result and argument types of the library's functions.
_SIGNATURES: dict[str, tuple[type | None, list[type]]] = {
    "gg_open": (None, [c_uint]),
    "gg_use_banks": (None, [c_uint, c_uint, c_uint, c_double]),
    "gg_use_hostile": (None, [c_uint64, c_bool]),
    "gg_clear": (None, [c_bool]),
    "gg_map": (None, [c_uint, c_char_p, c_uint64, c_uint64, c_void_p, c_void_p, c_bool, c_bool]),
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
_PATIENCE = 20_000


@dataclass(frozen=True)
class MemoryModel:
    """One of `MODELS`, with what it takes from the spec."""

    name: str = "ideal"
    seed: int = 0
    banks: tuple[int, int, int] = (0, 0, 0)
    words_per_cycle: float = 1.0


def memory_model(spec: Spec, name: str, seed: int = 0) -> MemoryModel:
    if name not in MODELS:
        raise InputError(f"memory is {name!r}; use one of {', '.join(MODELS)}")
    if name != "device":
        return MemoryModel(name, seed)
    if spec.board is None:
        raise InputError("memory is 'device', but the spec names no device; set one, or use ddr")
    rate = spec.board.bank_gbps * 1000 / spec.clock_mhz / spec.bus_bytes
    a, b, c = (banks[0] for banks in spec.port_banks[0][:3])
    return MemoryModel(name, seed, (a, b, c), rate)


class Memory:
    """The three ports' memory. There is one per process."""

    def __init__(self, library: Path, spec: Spec, model: MemoryModel) -> None:
        self.library = ctypes.CDLL(str(library))
        for name, (result, arguments) in _SIGNATURES.items():
            function = getattr(self.library, name)
            function.restype, function.argtypes = result, arguments
        self.library.gg_open(spec.bus_bytes)
        if model.name in ("ddr", "device"):
            self.library.gg_use_banks(*model.banks, model.words_per_cycle)
        self._spec, self._model, self._loads = spec, model, 0
        self._mapped: list[Bytes] = []

    def load(self, call: Call, *, record: bool = False) -> Bytes:
        """Opens the call's elements, and nothing else, to the kernel. Returns C's live bytes."""
        self.library.gg_clear(record)
        self._loads += 1
        if self._model.name == "hostile":  # with new habits for each call
            seed = self._model.seed
            self.library.gg_use_hostile((seed * 1_000_003 + self._loads) % 2**64, seed % 2 == 1)
        c = call.buffers["c"].data.copy()
        self._mapped = []
        for name, operand in footprint.operands(self._spec, call).items():
            if (buffer := call.buffers.get(name)) is None:
                continue
            data = c if name == "c" else np.ascontiguousarray(buffer.data)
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
        return c

    def inject_error(self, port: int, *, write: bool, after: int = 0, code: int = SLVERR) -> None:
        """Answers one burst of the loaded call with an error, after `after` good ones."""
        self.library.gg_inject_error(port, write, after, code)

    def watch(self, call: Call | None) -> None:
        """Starts the watchdog for a call, or stops it."""
        if call is None:
            self.library.gg_watch(0, 0)
            return
        spec = self._spec
        patience = _PATIENCE + 16 * spec.pes + 4 * (spec.step_cycles + spec.feed_cycles)
        patience += int(256 / self._model.words_per_cycle)
        self.library.gg_watch(patience, min(footprint.most_busy_cycles(spec, call), 2**63))

    @property
    def computed(self) -> int:
        """Cycles in which the array took a word of B since `watch`."""
        return int(self.library.gg_computed())

    @property
    def in_flight(self) -> str:
        """The unfinished bursts, in words; empty if there are none."""
        texts = (self.library.gg_in_flight(port).decode() for port in range(PORTS))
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
    text = re.sub(r"^\S*?gg_bench\.(kernel\.(u_core\.)?|axi\.)?", "", text)
    text = re.sub(r"(\.u_credits)?\.watch_credits", "", text)
    return re.sub(r"gmem\[(\d)\]", r"gmem\1", text.replace("watch_", ""))
