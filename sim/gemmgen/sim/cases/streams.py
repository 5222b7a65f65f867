"""The recorded streams as elements, with whatever lies outside the matrices zeroed."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.sim.cases.call import Bytes
from gemmgen_runtime.intmath import ceil_div, round_up
from gemmgen_runtime.stream import Stream

#: In the order of the recorders' numbers.
STREAMS = ("a", "b", "drain")


def decode(spec: Spec, problem: Problem, stream: str, record: Bytes) -> NDArray[np.uint64]:
    """One row of bit patterns per word. `record` holds each word padded to 32 bits."""
    count, bits = _shape(spec, stream)
    if stream in spec.streams and spec.streams[stream].scale_bits:
        record = _without_scales(spec.streams[stream], count // spec.k_width, record)
    words = record.reshape(-1, 4 * ceil_div(count * bits, 32))
    if bits == 4:
        elements = np.stack([words & 0xF, words >> 4], -1).reshape(-1, 2 * words.shape[1])
    elif bits == 48:
        sixes = words[:, : 6 * count].reshape(-1, count, 6)
        elements = np.pad(sixes, ((0, 0), (0, 0), (0, 2))).view("<u8")[..., 0]
    else:
        elements = words.view(f"<u{bits // 8}")
    return zero_outside(spec, problem, stream, elements[:, :count].astype(np.uint64))


def zero_outside(
    spec: Spec, problem: Problem, stream: str, elements: NDArray[np.uint64]
) -> NDArray[np.uint64]:
    """A stream's elements as one row for each word, with those that do not exist zeroed."""
    count, _ = _shape(spec, stream)
    values = elements.reshape(-1, count).copy()
    if len(values):
        inside = np.concatenate([np.ones((0, count), bool), *_masks(spec, problem, stream)])
        common = min(len(values), len(inside))  # they differ only in a faulty design
        values[:common] *= inside[:common]
    return values


def _without_scales(layout: Stream, groups: int, record: Bytes) -> Bytes:
    """The record as it would be if each word's groups held only their elements."""
    group_bits, kept = sum(layout.planes.values()), layout.planes["elements"]
    bits = np.unpackbits(record, bitorder="little").reshape(-1, round_up(groups * group_bits, 32))
    by_group = bits[:, : groups * group_bits].reshape(-1, groups, group_bits)
    elements = by_group[..., :kept].reshape(-1, groups * kept)
    return np.packbits(np.pad(elements, ((0, 0), (0, -groups * kept % 32))), bitorder="little")


def _shape(spec: Spec, stream: str) -> tuple[int, int]:
    """The elements in a word, and the bits of each."""
    return {
        "a": (spec.a_width * spec.k_width, spec.a.bits),
        "b": (spec.lanes * spec.k_width, spec.b.bits),
        "drain": (spec.drain_elements, spec.acc.bits),
    }[stream]


def _masks(spec: Spec, problem: Problem, stream: str) -> Iterator[NDArray[np.bool_]]:
    """For each tile, which elements of the stream's words exist."""

    def exists(count: int, width: int) -> NDArray[np.bool_]:
        return np.arange(ceil_div(count, width) * width).reshape(-1, width) < count

    terms = exists(problem.k, spec.k_width)[:, None, None, :]
    for _, row, column in product(
        range(problem.batch), range(0, problem.n, spec.tile_n), range(0, problem.m, spec.tile_m)
    ):
        rows, columns = min(spec.tile_n, problem.n - row), min(spec.tile_m, problem.m - column)
        if stream == "drain":
            yield np.tile(exists(columns, spec.drain_elements), (rows, 1))
            continue
        if stream == "a":
            step = exists(rows, spec.a_width)
        else:
            step = np.tile(exists(columns, spec.lanes), (ceil_div(rows, spec.pes), 1))
        yield (step[None, :, :, None] & terms).reshape(-1, step.shape[1] * spec.k_width)
