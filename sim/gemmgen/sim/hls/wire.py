"""The messages that carry a call to harness.cpp, and its ending back. wire.h is the other end."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from enum import IntEnum
from functools import partial

import numpy as np

from gemmgen.design import hls_sizing as sizing
from gemmgen.design.datapath import hls_hazard_cycles
from gemmgen.design.spec import Spec
from gemmgen.sim.cases import footprint, streams
from gemmgen.sim.cases.call import Buffer, CallImage, Ending
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.records import table_of

_NO_BUFFER = Buffer(0, np.zeros(0, np.uint8))
#: In call order a stream holds all its traffic at once. Above this total, streams are bounded.
_CALL_ORDER_BYTES = 32 << 20
#: As in wire.h.
BEGINS_CALL, READS_MARK = (1 << 64) - 1, (1 << 64) - 2
#: The answer to READS_MARK.
GO_ON = bytes(8)


class _Depths(IntEnum):
    """As `Depths` in scheduler.h."""

    DECLARED = 0
    DEEP = 1
    UNBOUNDED = 2


def request(
    spec: Spec,
    call: CallImage,
    places: Mapping[str, int],
    bounded: bool,
    trace: bool,
    table: footprint.Operand | None = None,
    record: Mapping[str, int] | None = None,
) -> bytes:
    """`places` says where in the memory file each of the call's buffers is.

    A call of a program comes with the program's `table`, and with its `record`.
    """
    pointers, adapters = spec.interface.pointers, sizing.adapters(spec)
    # As in Vitis's adapter, the address bits below the bus width are dropped.
    addresses = {name: call.arguments.get(name, 0) & -spec.bus_bytes for name in pointers}
    call = replace(call, arguments={**call.arguments, **addresses})
    touched = footprint.operands(spec, call) | ({"program": table} if table else {})

    def fields() -> Iterator[int | bytes]:
        yield record is not None
        yield _Depths.DECLARED if bounded else _fast_depths(spec, call)
        # A step of k has at least one word, and fewer bubbles than the hazard is long.
        bubbles = hls_hazard_cycles(spec) * footprint.compute_cycles(spec, call)
        yield min(footprint.most_busy_cycles(spec, call) + bubbles, 1 << 63)
        yield trace
        for name in spec.interface.arguments:
            yield name in pointers
            if name not in pointers:
                yield call.arguments.get(name, 0)
                continue
            buffer, operand = call.buffers.get(name, _NO_BUFFER), touched.get(name)
            skipped = addresses[name] - buffer.address
            adapter = adapters[pointers[name].port.role]
            if name == "program":  # a slot is one request, which the adapter cuts into bursts
                whole = sizing.Direction(table_of(spec).slot_bytes // spec.bus_bytes, 1)
                adapter = sizing.Adapter(whole, whole)
            yield from (f"`{name}`".encode(), *adapter.read, *adapter.write)
            yield (record or {}).get(name, 0) // spec.bus_bytes
            if operand and 0 <= skipped < buffer.data.size:
                used = operand.used_bytes(spec, buffer)[skipped // spec.bus_bytes :]
                yield from (
                    (places[name] + skipped) // spec.bus_bytes,
                    operand.readable,
                    used.tobytes(),
                )
            else:
                yield from (0, False, b"")

    return b"".join(
        _number(len(field)) + field if isinstance(field, bytes) else _number(field)
        for field in fields()
    )


def _fast_depths(spec: Spec, call: CallImage) -> _Depths:
    problem = footprint.problem_of(call)
    tiles = ceil_div(problem.n, spec.tile_n) * ceil_div(problem.m, spec.tile_m) * problem.batch
    steps = tiles * max(ceil_div(problem.k, spec.k_width), 1)
    cycles = footprint.compute_cycles(spec, call) + steps * hls_hazard_cycles(spec)
    # Each PE passes on the words of B, the columns of A and the rows of C, at 8 bytes a value.
    values = (cycles * (spec.lanes + 2) + steps * 2 * spec.tile_n) * spec.k_width
    values += problem.batch * problem.n * (problem.m + spec.drain_elements)
    return _Depths.DEEP if 8 * values * spec.pes > _CALL_ORDER_BYTES else _Depths.UNBOUNDED


def _number(value: int) -> bytes:
    return int(value).to_bytes(8, "little")


def read_reply(
    spec: Spec,
    call: CallImage,
    trace: bool,
    receive: Callable[[int], bytes],
    on_words: Callable[[int], None],
) -> Ending:
    """`on_words` is told now and then how many words have gone down the B chain."""
    while words := read_number(receive):
        on_words(words)
    return read_ending(spec, call, trace, receive)


def read_number(receive: Callable[[int], bytes]) -> int:
    return int.from_bytes(receive(8), "little")


def read_ending(
    spec: Spec, call: CallImage, trace: bool, receive: Callable[[int], bytes]
) -> Ending:
    """The part of a reply after its progress reports."""
    number = partial(read_number, receive)
    failure = receive(number()).decode()
    counters = {name: number() for name in ("compute", "hazard")}
    if cycles := number():
        counters["total"] = cycles
    traces = {name: np.frombuffer(receive(number()), np.uint64) for name in streams.STREAMS}
    recorded = {
        name: streams.zero_outside(spec, footprint.problem_of(call), name, values)
        for name, values in traces.items()
        if trace
    }
    return Ending(failure or None, counters=counters, streams=recorded, flushes=True)
