"""What a call's arguments imply: its tiles, the words it may touch, and the shape of its traces."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.typing import NDArray

from gemmgen.base.intmath import ceil_div
from gemmgen.design.formats import FORMATS, Format
from gemmgen.design.problem import Problem
from gemmgen.design.registers import FLAG_BITS
from gemmgen.design.spec import Spec
from gemmgen.sim.cases.call import Call

Mask = NDArray[np.bool_]


def problem_of(call: Call) -> Problem:
    n, k, m, batch, flags = (
        call.arguments.get(key, 0) for key in ("n", "k", "m", "batch", "flags")
    )
    layout = "".join("NT"[bool(flags & FLAG_BITS[f"{x}_transposed"].mask)] for x in "ab")
    return Problem(n, k, m, layout, batch)


def steps(spec: Spec, problem: Problem) -> int:
    """Steps of k in all tiles. K = 0 takes one in each."""
    tiles = ceil_div(problem.n, spec.tile_n) * ceil_div(problem.m, spec.tile_m) * problem.batch
    return tiles * max(ceil_div(problem.k, spec.k_width), 1)


def b_words(spec: Spec, problem: Problem) -> int:
    """Words down the B chain, bubbles aside."""
    words = ceil_div(problem.n, spec.pes) * ceil_div(problem.m, spec.lanes) * problem.batch
    return words * max(ceil_div(problem.k, spec.k_width), 1)


def _may_touch_memory(spec: Spec, call: Call) -> bool:
    p = problem_of(call)
    keys = ("ld", "stride_") if p.batch > 1 else ("ld",)
    aligned = all(
        call.arguments.get(key + name, 0) % spec.per_word(fmt) == 0
        for key in keys
        for name, fmt in (("a", spec.a), ("b", spec.b), ("c", spec.out))
    )
    return aligned and p.layout in spec.layouts and min(p.n, p.m, p.batch) > 0


def used_words(spec: Spec, call: Call, name: str, words: int) -> Mask:
    """Of the first `words` words from a pointer argument, those that the call may access."""
    if not _may_touch_memory(spec, call):
        return np.zeros(words, bool)
    p = problem_of(call)
    shapes: dict[str, tuple[tuple[int, int], Format]] = {
        "a": ((p.k, p.n) if p.a_transposed else (p.n, p.k), spec.a),
        "b": ((p.m, p.k) if p.b_transposed else (p.k, p.m), spec.b),
        "c": ((p.n, p.m), spec.out),
        "bias": ((1, p.m), spec.acc),
    }
    (rows, cols), fmt = shapes.get(name, ((1, p.m), FORMATS["int32"]))
    per_word = spec.per_word(fmt)

    def starts(count: int, key: str) -> NDArray[np.int64]:
        step = call.arguments.get(key, 0) // per_word
        return np.arange(min(count, ceil_div(words, step) if step else 1), dtype=np.int64) * step

    lines = np.add.outer(starts(p.batch, f"stride_{name}"), starts(rows, f"ld{name}")).ravel()
    edges = np.zeros(words + 1, np.int64)
    np.add.at(edges, np.minimum(lines, words), 1)
    np.add.at(edges, np.minimum(lines + ceil_div(cols, per_word), words), -1)
    return np.asarray(np.cumsum(edges[:-1]) > 0)


def trace_masks(spec: Spec, problem: Problem) -> dict[str, Mask]:
    """For each traced stream, a row for each word that tells which of its values exist."""
    widths = trace_widths(spec)
    parts: dict[str, list[Mask]] = {name: [np.zeros((0, w), bool)] for name, w in widths.items()}
    terms = _cut(problem.k, spec.k_width)[:, None, None, :]
    for rows, cols in _tiles(spec, problem):
        row_of_b = np.tile(_cut(cols, spec.lanes), (ceil_div(rows, spec.pes), 1))
        parts["a"].append(terms & _cut(rows, spec.a_width)[:, :, None])
        parts["b"].append(terms & row_of_b[:, :, None])
        parts["drain"].append(np.tile(_cut(cols, spec.drain_elements), (rows, 1)))
    return {
        name: np.concatenate([part.reshape(-1, width) for part in parts[name]])
        for name, width in widths.items()
    }


def trace_widths(spec: Spec) -> dict[str, int]:
    return {
        "a": spec.a_width * spec.k_width,
        "b": spec.lanes * spec.k_width,
        "drain": spec.drain_elements,
    }


def _cut(count: int, width: int) -> Mask:
    return (np.arange(ceil_div(count, width) * width) < count).reshape(-1, width)


def _tiles(spec: Spec, p: Problem) -> Iterator[tuple[int, int]]:
    for _, row, col in product(
        range(p.batch), range(0, p.n, spec.tile_n), range(0, p.m, spec.tile_m)
    ):
        yield min(p.n - row, spec.tile_n), min(p.m - col, spec.tile_m)
