"""The calls that the generated testbench makes, and the buffers that co-simulation needs."""

from gemmgen.base.intmath import ceil_div
from gemmgen.design.formats import FORMATS, Format
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec

#: Each row of C is a burst of its own. This many is far more than the adapter holds responses.
_MANY_BURSTS = 300


def cases(spec: Spec) -> list[Problem]:
    """Small enough for co-simulation, yet across the edges of tiles, words and blocks."""
    block = spec.a_burst * max(spec.per_word(spec.a), spec.per_word(spec.b))
    short_k = 2 * spec.k_width + 1
    problems = []
    for layout in spec.layouts:
        problems += [
            Problem(spec.tile_n + 1, short_k, spec.tile_m + 1, layout, name="four tiles"),
            Problem(spec.pes + 1, block + 1, 2 * spec.lanes + 1, layout, 2, name="a long K"),
        ]
    return [
        *problems,
        Problem(1, short_k, 1, spec.layouts[0], name="one sum, padded with bubbles"),
        Problem(_MANY_BURSTS, 1, 1, spec.layouts[0], name="more writes than an adapter holds"),
        Problem(2, 0, 3, spec.layouts[0], name="the identity"),
        Problem(0, 2, 3, spec.layouts[0], name="nothing to do"),
    ]


def buffer_words(spec: Spec, problems: list[Problem]) -> dict[str, int]:
    """For each pointer argument, the most words that a call lays out in it."""

    def words(batch: int, rows: int, cols: int, fmt: Format, transposed: bool = False) -> int:
        if transposed:
            rows, cols = cols, rows
        return batch * rows * (ceil_div(cols, spec.per_word(fmt)) + 1)  # a spare word ends each row

    sizes = [
        {
            "a": words(p.batch, p.n, p.k, spec.a, p.a_transposed),
            "b": words(p.batch, p.k, p.m, spec.b, p.b_transposed),
            "c": words(p.batch, p.n, p.m, spec.out),
            "bias": words(1, 1, p.m, spec.acc),
            "multiplier": words(1, 1, p.m, FORMATS["int32"]),
            "shift": words(1, 1, p.m, FORMATS["int32"]),
        }
        for p in problems
    ]
    return {name: max(size[name] for size in sizes) for name in sizes[0]}
