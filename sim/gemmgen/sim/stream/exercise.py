"""Frames that try every way through a stream block, and numpy's answers to any frames."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.design.stream_block import StreamBlock
from gemmgen.sim.cases.case import compare, given_product, random_product
from gemmgen.sim.stream.frames import (
    Frame,
    Weights,
    row_words,
    rows_in,
    weights_frame,
    weights_in,
    weights_of,
)


def exercise(spec: Spec, rng: Generator, *, loads: bool = True, edges: bool = False) -> list[Frame]:
    """Whole, partial and faulty frames, with garbage after each row. `loads` adds weights."""
    block, frames = StreamBlock(spec), []

    def draw(rows: int) -> tuple[Frame, Frame]:
        drawn = random_product(spec, Problem(rows, block.k, block.m), rng, edges=edges, share="ab")
        assert isinstance(drawn.a, np.ndarray) and isinstance(drawn.b, np.ndarray)
        weights = weights_of(spec, drawn.b, vars(drawn.epilogue))
        return Frame("a", row_words(spec, drawn.a, spec.a, rng)), weights_frame(spec, weights, rng)

    def first(frame: Frame, words: int) -> Frame:
        return replace(frame, words=frame.words[: max(words, 1)])

    rows, weights = draw(2 * spec.tile_n + int(rng.integers(1, spec.tile_n + 1)))
    one_row, band = first(rows, block.a_words), spec.tile_n * block.a_words
    frames += [weights, rows, one_row, first(rows, band), one_row]
    frames += [first(rows, band + 1), one_row, first(rows, band - 1), one_row]
    frames += [replace(one_row, faulty=True), one_row]
    if loads:
        too_long = replace(weights, words=np.concatenate([weights.words, weights.words[:2]]))
        frames += [first(weights, len(weights.words) // 2), one_row, too_long, one_row]
        frames += [replace(weights, faulty=True), one_row, *draw(spec.tile_n + 1)[::-1]]
    return [frame for frame in frames if loads or frame.port == "a"]


def with_answers(
    spec: Spec, frames: Sequence[Frame], weights: Weights | None = None, *, flush: bool = False
) -> list[Frame]:
    """The frames, with one of C after each of A. `weights` are those that are built in.

    With `flush`, subnormals are lost where the HLS C++ loses them.
    """
    block, answered, has_faulty_weights = StreamBlock(spec), [], False
    for frame in frames:
        answered.append(frame)
        if frame.port == "b":
            weights, has_faulty_weights = weights_in(spec, frame)
            continue
        assert weights
        a = rows_in(spec, frame.words, block.k, spec.a)
        problem = Problem(len(a), block.k, block.m)
        solved = given_product(spec, problem, a, weights.b, weights.epilogue)
        c = (solved.flushed if flush else solved.expected)[0]
        faulty = frame.faulty or has_faulty_weights or len(frame.words) % block.a_words != 0
        answered.append(Frame("c", row_words(spec, c, spec.out), faulty))
    return answered


def framing_fault(spec: Spec, got: Frame, rows: int, faulty: bool = False) -> str:
    """What is wrong with a frame of C, apart from its elements."""
    block = StreamBlock(spec)
    if len(got.words) != rows * block.c_words:
        return f"TLAST comes with word {len(got.words):,} of {rows * block.c_words:,}"
    if got.faulty != faulty:
        return f"TUSER is {got.faulty:d} at the end of the frame, but it must be {faulty:d}"
    clean = row_words(spec, rows_in(spec, got.words, block.m, spec.out), spec.out)
    return "" if np.array_equal(clean, got.words) else "what follows the end of a row is not zero"


def first_fault(spec: Spec, got: Sequence[Frame], answered: Sequence[Frame]) -> str:
    """Holds a block's frames of C to those of `with_answers`. Empty if they agree."""
    block, wanted = StreamBlock(spec), [frame for frame in answered if frame.port == "c"]
    for index, (frame, right) in enumerate(zip(got, wanted, strict=False)):
        c, expected = (rows_in(spec, f.words, block.m, spec.out)[None] for f in (frame, right))
        fault = framing_fault(spec, frame, expected.shape[1], right.faulty)
        if fault := fault or compare(spec, c, expected).message:
            return f"frame {index}: {fault}"
    return "" if len(got) == len(wanted) else f"{len(got)} frames came out, not {len(wanted)}"
