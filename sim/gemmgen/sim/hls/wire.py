"""The files that carry calls to harness.cpp and outcomes back."""

from collections.abc import Sequence
from enum import IntEnum
from pathlib import Path
from typing import BinaryIO

import numpy as np

from gemmgen.design import hls_sizing as sizing
from gemmgen.design.datapath import hls_hazard_cycles
from gemmgen.design.registers import ARGUMENTS
from gemmgen.design.spec import Spec
from gemmgen.sim.cases.call import Buffer, Bytes, Call, Outcome
from gemmgen.sim.hls import geometry

_NO_BUFFER = Buffer(0, np.zeros(0, np.uint8))
#: In call order a stream holds all its traffic at once. Above this total, streams are bounded.
_CALL_ORDER_BYTES = 32 << 20


class _Depths(IntEnum):
    """As `Depths` in scheduler.h."""

    DECLARED = 0
    DEEP = 1
    UNBOUNDED = 2


def write_calls(path: Path, spec: Spec, calls: Sequence[Call], bounded: bool) -> None:
    ports = sizing.ports(spec)
    with path.open("wb") as file:
        _put(file, len(calls))
        for call in calls:
            problem = geometry.problem_of(call)
            steps = geometry.steps(spec, problem)
            cycles = geometry.b_words(spec, problem) + steps * hls_hazard_cycles(spec)
            # Generous: a word of the B chain, and a column of A, at eight bytes a value.
            values = (cycles * (spec.lanes + 2) + steps * 2 * spec.tile_n) * spec.k_width
            values += problem.batch * problem.n * (problem.m + spec.drain_elements)
            fast = _Depths.DEEP if 8 * values * spec.pes > _CALL_ORDER_BYTES else _Depths.UNBOUNDED
            _put(file, _Depths.DECLARED if bounded else fast, min(2 * cycles + 1, 1 << 63))
            for name in ARGUMENTS:
                _put(file, name in ports)
                if name in ports:
                    _put_pointer(file, spec, call, name, ports[name])
                else:
                    _put(file, call.arguments.get(name, 0))


def _put_pointer(file: BinaryIO, spec: Spec, call: Call, name: str, port: sizing.Port) -> None:
    buffer = call.buffers.get(name, _NO_BUFFER)
    words = buffer.data.size // spec.bus_bytes
    # As in Vitis's adapter, the address bits below the bus width are dropped.
    start = (call.arguments.get(name, 0) - buffer.address) // spec.bus_bytes
    if not 0 <= start <= words:
        start = words
    _put(file, np.frombuffer(f"`{name}`\0".encode(), np.uint8), port.burst, port.outstanding, start)
    _put(file, buffer.data, geometry.used_words(spec, call, name, words - start).view(np.uint8))


def _put(file: BinaryIO, *items: int | Bytes) -> None:
    for item in items:
        if isinstance(item, np.ndarray):
            _put(file, item.size)
            file.write(np.ascontiguousarray(item).data)
        else:
            file.write(int(item).to_bytes(8, "little"))


def read_outcomes(path: Path, spec: Spec, calls: Sequence[Call], trace: bool) -> list[Outcome]:
    """The outcomes of as many calls as the harness finished."""
    widths = geometry.trace_widths(spec)
    outcomes = []
    with path.open("rb") as file:
        for call in calls:
            blobs = [blob for _ in range(3 + len(widths)) if (blob := _blob(file)) is not None]
            if len(blobs) < 3 + len(widths):
                break
            failure, c, counts, *traces = blobs
            counters = dict(
                zip(("compute", "hazard"), counts.view(np.uint64).tolist(), strict=True)
            )
            streams = {}
            if trace:
                masks = geometry.trace_masks(spec, geometry.problem_of(call))
                for (name, width), blob in zip(widths.items(), traces, strict=True):
                    streams[name] = blob.view(np.uint64).reshape(-1, width)
                    if streams[name].shape == masks[name].shape:
                        streams[name][~masks[name]] = 0
            outcomes.append(Outcome(c, failure.tobytes().decode() or None, 0, counters, streams))
    return outcomes


def _blob(file: BinaryIO) -> Bytes | None:
    header = file.read(8)
    size = int.from_bytes(header, "little")
    data = np.fromfile(file, np.uint8, size)
    return data if len(header) == 8 and data.size == size else None
