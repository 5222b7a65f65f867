"""Matrices as the words of a stream block's frames, and back."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.random import Generator

from gemmgen.design.spec import Spec
from gemmgen.design.stream_block import BuiltIn, StreamBlock
from gemmgen_runtime.formats import Format
from gemmgen_runtime.packing import pack_bits, unpack_bits
from gemmgen_runtime.reference.arithmetic import Array, to_bits
from gemmgen_runtime.reference.epilogue import Epilogue


@dataclass(frozen=True)
class Frame:
    port: Literal["a", "b", "c"]
    #: Bytes, with a row for each word.
    words: Array
    #: TUSER of the last word.
    faulty: bool = False
    #: Whether a frame of A waits until all earlier ones have left the block.
    alone: bool = False


@dataclass(frozen=True)
class Weights:
    """B, and a value for everything that the built-in steps take."""

    b: Array
    epilogue: Epilogue


def weights_of(spec: Spec, b: Array, given: Mapping[str, Any]) -> Weights:
    """Every step of a block runs. One whose values are not `given` gets those that do nothing."""
    block = StreamBlock(spec)
    idle = {"alpha": 1, "multiplier": 1, "bias": -0.0 if spec.acc.is_float else 0}
    fields: dict[str, Any] = {"relu": "relu" in spec.epilogue}
    for name, fmt in (block.arrays | block.scalars).items():
        value = idle.get(name, 0) if given.get(name) is None else given[name]
        shape = (block.m,) if name in block.arrays else ()
        fields[name] = np.broadcast_to(np.asarray(value, fmt.dtype), shape)
    if "c_zero" in fields:
        fields["c_zero"] = int(fields["c_zero"])
    return Weights(b, Epilogue(**fields))


def row_words(spec: Spec, rows: Array, fmt: Format, garbage: Generator | None = None) -> Array:
    """Each row starts a word. What follows its end is zero, or drawn from `garbage`."""
    count, length = rows.shape
    shape = (count, StreamBlock(spec).words(length, fmt) * spec.per_word(fmt))
    padded = np.zeros(shape, rows.dtype)
    if garbage:
        padded.view(np.uint8)[...] = garbage.integers(0, 256, padded.view(np.uint8).shape)
    padded[:, :length] = rows
    return pack_bits(padded, fmt.stored.bits).reshape(-1, spec.bus_bytes)


def rows_in(spec: Spec, words: Array, length: int, fmt: Format) -> Array:
    """The rows in these words. A last one that is cut short is filled with zeros."""
    each = StreamBlock(spec).words(length, fmt)
    whole = np.pad(words, ((0, -len(words) % each), (0, 0))).reshape(-1, each * spec.bus_bytes)
    return unpack_bits(whole, fmt.dtype, fmt.stored.bits)[:, :length]


def weights_frame(spec: Spec, weights: Weights, garbage: Generator | None = None) -> Frame:
    block = StreamBlock(spec)
    parts = [row_words(spec, weights.b, spec.b, garbage)]
    for name, fmt in (block.arrays | block.scalars).items():
        values = np.asarray(getattr(weights.epilogue, name), fmt.dtype).reshape(1, -1)
        parts.append(row_words(spec, values, fmt, garbage))
    return Frame("b", np.concatenate(parts))


def weights_in(spec: Spec, frame: Frame) -> tuple[Weights, bool]:
    """What a block holds after this frame, and whether the frame was faulty."""
    block = StreamBlock(spec)
    at = block.k * block.b_words
    missing = at + block.value_words - len(frame.words)
    words = np.pad(frame.words, ((0, max(missing, 0)), (0, 0)))
    b, values = rows_in(spec, words[:at], block.m, spec.b), {}
    for name, fmt in (block.arrays | block.scalars).items():
        count = block.m if name in block.arrays else 1
        end = at + block.words(count, fmt)
        row = rows_in(spec, words[at:end], count, fmt)[0]
        values[name], at = row if name in block.arrays else row[0], end
    return weights_of(spec, b, values), frame.faulty or missing != 0


def built_in(spec: Spec, weights: Weights) -> BuiltIn:
    block = StreamBlock(spec)

    def patterns(values: Any, fmt: Format) -> Array:
        bits = to_bits(np.array(values, fmt.dtype, ndmin=1)).astype(np.uint64)
        return bits & np.uint64((1 << fmt.stored.bits) - 1)

    padded = np.zeros((block.steps * spec.k_width, spec.tile_m), np.uint64)
    padded[: block.k, : block.m] = patterns(weights.b, spec.b)
    by_step = padded.reshape(block.steps, spec.k_width, spec.tile_m).swapaxes(1, 2)
    values = {
        name: patterns(getattr(weights.epilogue, name), fmt).tolist()
        for name, fmt in (block.arrays | block.scalars).items()
    }
    return BuiltIn(
        by_step.reshape(block.depth, -1).tolist(),
        {name: values[name] for name in block.arrays},
        {name: values[name][0] for name in block.scalars},
    )


def as_text(spec: Spec, frames: list[Frame]) -> str:
    """The vectors.txt of the generated tests. A NaN in C has an x for each digit."""
    lines = []
    for frame in frames:
        digits = np.array(list(frame.words[:, ::-1].tobytes().hex())).reshape(len(frame.words), -1)
        if frame.port == "c" and spec.out.is_float:
            values = unpack_bits(frame.words, spec.out.dtype, spec.out.bits)
            digits[np.isnan(values)[:, ::-1].repeat(spec.out.bits // 4, axis=1)] = "x"
        for left, word in zip(range(len(digits))[::-1], digits, strict=True):
            lines.append(
                f"{frame.port} {not left:d} {frame.faulty and not left:d} {''.join(word)}\n"
            )
    return "".join(lines)
