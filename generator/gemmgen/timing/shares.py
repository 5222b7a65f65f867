"""Each unit's share of a call, as the driver cuts it, for one design or for many at once."""

from __future__ import annotations

from itertools import pairwise
from math import lcm
from typing import NamedTuple

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing.sizes import Number, Sizes
from gemmgen_runtime.split import AXES, Units
from gemmgen_runtime.windows import Windows


class Extent(NamedTuple):
    """The sizes of one unit's call."""

    batch: Number
    n: Number
    k: int
    m: Number
    #: Those over the unit's part of the image.
    windows: Windows | None = None

    @classmethod
    def of(cls, problem: Problem) -> Extent:
        return cls(problem.batch, problem.n, problem.k, problem.m, problem.windows)

    @property
    def is_window_engine(self) -> bool:
        return self.windows is not None and not self.windows.on_array

    @property
    def elements(self) -> Number:
        return 1.0 * self.batch * self.n * self.m


def shares(spec: Spec, problem: Problem, sizes: Sizes, most: int | None = None) -> list[Extent]:
    """One for each unit or the first `most`, the largest first. An idle unit's has no elements."""
    whole, xp = Extent.of(problem), sizes.xp
    if spec.units == 1:
        return [whole]
    units = sharing(spec, sizes)
    if whole.windows:  # an image is cut between its rows
        units = units._replace(row_grain=lcm(spec.word_grains[0], whole.windows.x.out))
    fastest = units.fastest_index(*whole[:4], xp.minimum, xp.maximum)
    if whole.windows and (axis := spec.design.resident_axis):
        fastest = 0 * fastest + AXES.index(axis)
    parts = []
    for index, length in enumerate((whole.m, whole.batch, whole.n)):
        ends = range(1, (most or spec.units) + 1)
        starts = [0, *(units.start(unit, AXES[index], length, xp.minimum) for unit in ends)]
        parts.append([xp.where(fastest == index, b - a, length) for a, b in pairwise(starts)])
    return [Extent(batch, n, whole.k, m, whole.windows) for m, batch, n in zip(*parts, strict=True)]


def sharing(spec: Spec, sizes: Sizes) -> Units:
    """The spec's `sharing`, with `sizes` in place of its own."""
    xp, (row_grain, column_grain) = sizes.xp, spec.word_grains
    names = ("pes", "lanes", "k_width", "tile_n", "tile_m", "a_width")
    return spec.sharing._replace(
        **{name: getattr(sizes, name) for name in names},
        row_grain=xp.lcm(sizes.pes, row_grain),
        column_grain=xp.lcm(sizes.lanes, column_grain),
        c_rate=xp.minimum(sizes.drain_elements, max(spec.per_word(spec.out), 1)),
    )
