"""One unit's call, as the list of its tiles."""

from typing import NamedTuple

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing import transfers
from gemmgen.timing.shares import Extent
from gemmgen_runtime.intmath import ceil_div


class Tile(NamedTuple):
    #: Its batch item, and its first row and column.
    item: int
    top: int
    left: int
    rows: int
    cols: int


class TiledCall:
    """The call that computes `extent`, in matrices with the layout and pitches of `whole`."""

    def __init__(self, spec: Spec, whole: Problem, extent: Extent) -> None:
        self.spec, self.whole, self.k = spec, whole, extent.k
        self.steps = ceil_div(extent.k, spec.k_width)
        self.side_arrays = transfers.side_arrays(spec)
        self.reads_old_c = transfers.matrices_read(spec, whole) > 0
        batch, n, _, m, _ = extent
        #: In the order of gg_tile_walker.
        self.tiles = [
            Tile(item, top, left, min(spec.tile_n, n - top), min(spec.tile_m, m - left))
            for item in range(batch)
            for top in range(0, n, spec.tile_n)
            for left in range(0, m, spec.tile_m)
        ]
