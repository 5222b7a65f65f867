"""Each unit's share of a call, as design/split.py cuts it, for one design or for many at once."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing.sizes import SCALAR, Number, Sizes
from gemmgen_runtime.intmath import ceil_div
from gemmgen_runtime.split import AXES


class Extent(NamedTuple):
    """The sizes of one unit's call."""

    batch: Number
    n: Number
    k: int
    m: Number

    @classmethod
    def of(cls, problem: Problem) -> Extent:
        return cls(problem.batch, problem.n, problem.k, problem.m)

    @property
    def elements(self) -> Number:
        return 1.0 * self.batch * self.n * self.m


def shares(spec: Spec, problem: Problem, sizes: Sizes) -> list[Extent]:
    """One for each unit, the largest first. That of a unit with no work has no elements."""
    whole = Extent.of(problem)
    if spec.units == 1:
        return [whole]
    if sizes.xp is not SCALAR:
        return _for_many_designs(spec, whole, sizes)
    cut = spec.sharing.split(int(whole.batch), whole.n, whole.k, whole.m)
    busy = [Extent(len(one.items), len(one.rows), whole.k, len(one.columns)) for one in cut]
    return busy + [whole._replace(batch=0)] * (spec.units - len(busy))


def _for_many_designs(spec: Spec, whole: Extent, sizes: Sizes) -> list[Extent]:
    xp, (row_grain, column_grain) = sizes.xp, spec.word_grains
    names = ("pes", "lanes", "k_width", "tile_n", "tile_m", "a_width")
    sharing = spec.sharing._replace(
        **{name: getattr(sizes, name) for name in names},
        c_rate=xp.minimum(sizes.drain_elements, max(spec.per_word(spec.out), 1)),
    )
    grains = {
        "items": ("batch", 1),
        "rows": ("n", xp.lcm(sizes.pes, row_grain)),
        "columns": ("m", xp.lcm(sizes.lanes, column_grain)),
    }
    best, least = [whole] * spec.units, float("inf")
    for field, grain in map(grains.__getitem__, AXES):
        length = getattr(whole, field)
        each, more = divmod(ceil_div(length, grain), spec.units)
        edges = [
            xp.minimum(grain * (unit * each + xp.minimum(unit, more)), length)
            for unit in range(spec.units + 1)
        ]
        cut = [whole._replace(**{field: edges[u + 1] - edges[u]}) for u in range(spec.units)]
        batch, n, k, m = cut[0]
        cycles = batch * reduce(xp.maximum, sharing.busy_cycles(1.0 * n, k, 1.0 * m))
        faster = cycles < least
        best = [
            Extent(*(xp.where(faster, *pair) for pair in zip(new, old, strict=True)))._replace(k=k)
            for new, old in zip(cut, best, strict=True)
        ]
        least = xp.minimum(least, cycles)
    return best
