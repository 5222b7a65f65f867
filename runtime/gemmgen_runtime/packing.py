"""Elements as bytes, and back."""

from __future__ import annotations

from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from gemmgen_runtime.stream import Stream

if TYPE_CHECKING:
    from numpy.typing import NDArray

#: The most bytes whose places two bytes can number. A matrix up to that size is packed by a table.
_SMALL_BYTES = 0xFFFF


def pack_bits(values: NDArray[Any], bits: int) -> NDArray[np.uint8]:
    """The bytes of each row. Four-bit elements go in pairs, the first in the low nibble."""
    data = np.ascontiguousarray(values).view(np.uint8)
    if bits >= 8:
        return data
    packed = np.asarray(data[..., 0::2] & 0xF, np.uint8)
    packed[..., : data.shape[-1] // 2] |= data[..., 1::2] << 4
    return packed


def unpack_bits(data: NDArray[np.uint8], dtype: Any, bits: int) -> NDArray[Any]:
    """The elements of each row of bytes. Four-bit ones get a byte each."""
    if bits >= 8:
        return np.asarray(np.ascontiguousarray(data).view(dtype))
    high = np.stack([data << 4, data], -1).reshape(*data.shape[:-1], 2 * data.shape[-1])
    values: NDArray[Any] = high.view(np.int8 if np.dtype(dtype).kind == "i" else np.uint8) >> 4
    return np.asarray(values.view(dtype))


def pack_stream(stream: Stream, planes: Mapping[str, NDArray[Any]]) -> NDArray[np.uint8]:
    """One matrix in the packed layout: a row of bytes for each port.

    `planes` has "elements" as lines × K and, for a block format, "scales" and "zeros" as lines ×
    groups. A line is a row of A or a column of B.
    """
    if 0 < sum([plane.nbytes for plane in planes.values()]) <= _SMALL_BYTES:
        forms = tuple([(name, plane.shape, plane.itemsize) for name, plane in planes.items()])
        sources = _byte_sources(stream, forms)
        if sources is not None:
            data = b"".join([b"\0", *[plane.tobytes() for plane in planes.values()]])
            return np.frombuffer(data, np.uint8).take(sources)
    return _pack_by_tiles(stream, planes)


@lru_cache(maxsize=16)
def _byte_sources(
    stream: Stream, forms: tuple[tuple[str, tuple[int, ...], int], ...]
) -> NDArray[np.intp] | None:
    """For each packed byte, its place among the planes' bytes, counted from 1. Padding has 0.

    None if elements share bytes. The places are found by packing them, one byte of each at a time.
    """
    if any(_field(stream, name)[1] < 8 for name in stream.planes):
        return None
    low, high, first = {}, {}, 1
    for name, (lines, count), size in forms:
        places = np.arange(first, first + lines * count * size).reshape(lines, count * size)
        low[name], high[name] = (x.astype(np.uint8).view(f"u{size}") for x in (places, places >> 8))
        first += places.size
    return _pack_by_tiles(stream, high).astype(np.intp) << 8 | _pack_by_tiles(stream, low)


def _pack_by_tiles(stream: Stream, planes: Mapping[str, NDArray[Any]]) -> NDArray[np.uint8]:
    lines, k = planes["elements"].shape
    ports = np.empty((stream.ports, stream.words(lines, k), stream.bus_bytes), np.uint8)
    for first, words, order in _tiles(stream, lines, k):
        tile = [
            _plane_words(stream, name, planes[name][first : first + stream.tile], k)
            for name in stream.planes
        ]
        wide = tile[0] if len(tile) == 1 else np.concatenate(tile)[order]
        ports[:, words] = wide.reshape(-1, stream.ports, stream.bus_bytes).swapaxes(0, 1)
    return ports.reshape(stream.ports, ports.shape[1] * stream.bus_bytes)


def unpack_stream(
    stream: Stream, ports: NDArray[np.uint8], lines: int, k: int, dtypes: Mapping[str, Any]
) -> dict[str, NDArray[Any]]:
    """The planes that `pack_stream` was given. `dtypes` has the numpy type of each."""
    steps, word_bytes = -(-k // stream.k_width), stream.word_bits // 8
    planes = {
        name: np.empty((lines, steps * _field(stream, name)[0]), dtypes[name])
        for name in stream.planes
    }
    ports = ports.reshape(stream.ports, ports.shape[1] // stream.bus_bytes, stream.bus_bytes)
    for first, words, order in _tiles(stream, lines, k):
        wide = np.empty((len(order), word_bytes), np.uint8)
        wide[order] = ports[:, words].swapaxes(0, 1).reshape(-1, word_bytes)
        here = min(stream.tile, lines - first)
        padded = here + -here % stream.width
        parts = np.split(wide, np.cumsum(stream.plane_words(here, k))[:-1])
        for index, (name, plane) in enumerate(planes.items()):
            count, bits = _field(stream, name)
            values = unpack_bits(parts[index].ravel(), plane.dtype, bits)[: steps * padded * count]
            by_line = values.reshape(steps, padded, count).swapaxes(0, 1)[:here]
            plane[first : first + here] = by_line.reshape(here, steps * count)
    planes["elements"] = planes["elements"][:, :k]
    return planes


def _field(stream: Stream, plane: str) -> tuple[int, int]:
    """How many values a group has in a plane, and the bits of each."""
    if plane == "elements":
        return stream.k_width, stream.element_bits
    return 1, stream.planes[plane]


def _plane_words(stream: Stream, plane: str, values: NDArray[Any], k: int) -> NDArray[np.uint8]:
    """The wide words of one plane of one tile."""
    count, bits = _field(stream, plane)
    lines, steps = len(values), -(-k // stream.k_width)
    padded = np.zeros((lines + -lines % stream.width, steps * count), f"u{values.itemsize}")
    padded[:lines, : values.shape[1]] = values.view(padded.dtype)
    data = pack_bits(padded.reshape(len(padded), steps, count).swapaxes(0, 1).ravel(), bits)
    word_bytes = stream.word_bits // 8
    return np.append(data, np.zeros(-data.size % word_bytes, np.uint8)).reshape(-1, word_bytes)


def _tiles(stream: Stream, lines: int, k: int) -> list[tuple[int, slice, NDArray[np.intp]]]:
    """For each tile: its first line, its wide words, and their order among those of its planes."""
    pitch, tiles = stream.tile_words(stream.tile, k), []
    orders = {
        count: _order_of_need(stream, count, k)
        for count in {min(lines, stream.tile), lines % stream.tile}
    }
    for index, first in enumerate(range(0, lines, stream.tile)):
        order = orders[min(stream.tile, lines - first)]
        tiles.append((first, slice(index * pitch, index * pitch + len(order)), order))
    return tiles


def _order_of_need(stream: Stream, lines: int, k: int) -> NDArray[np.intp]:
    counts = stream.plane_words(lines, k)
    first_beats = [
        np.arange(counts[index], dtype=np.int64) * stream.word_bits // (stream.width * bits)
        for index, bits in enumerate(stream.planes.values())
    ]
    return np.argsort(np.concatenate(first_beats), kind="stable")
