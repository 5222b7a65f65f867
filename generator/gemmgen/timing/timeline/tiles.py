"""One unit's call, as the list of its tiles."""

from collections.abc import Iterator
from typing import NamedTuple

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing import transfers
from gemmgen.timing.shares import Extent
from gemmgen.timing.timeline.traffic import AddressBlock
from gemmgen_runtime.intmath import ceil_div


class Tile(NamedTuple):
    #: Its batch item, and its first row and column.
    item: int
    top: int
    left: int
    rows: int
    cols: int

    def lines(self, role: str) -> int:
        """Its rows of A, or its columns of B."""
        return self.cols if role == "b" else self.rows


class TiledCall:
    """The call that computes `extent`, in matrices with the layout and pitches of `whole`."""

    def __init__(self, spec: Spec, whole: Problem, extent: Extent) -> None:
        self.spec, self.whole, self.k = spec, whole, extent.k
        #: Those of a convolution.
        self.convolves = None if extent.is_window_engine else extent.windows
        self.steps = ceil_div(extent.k, spec.k_width)
        #: The channels in each word of sums that reaches the epilogue.
        self.slot_elements = spec.drain_elements
        self.side_arrays = transfers.side_arrays(spec, whole)
        self.matrices_read = transfers.matrices_read(spec, whole)
        self.table_words = transfers.table_words(spec, whole)
        self.reads_memory = bool(self.side_arrays or self.matrices_read or self.table_words)
        batch, n, _, m, _ = extent
        #: In the order of gg_tile_walker.
        self.tiles = [
            Tile(item, top, left, min(spec.tile_n, n - top), min(spec.tile_m, m - left))
            for item in range(batch)
            for top in range(0, n, spec.tile_n)
            for left in range(0, m, spec.tile_m)
        ]


class WindowCall(TiledCall):
    """A call of the window engine. Only the epilogue and the writer see its tiles."""

    def __init__(self, spec: Spec, whole: Problem, extent: Extent) -> None:
        super().__init__(spec, whole, extent)
        self.items, n, _, m, windows = extent
        assert windows is not None
        self.windows, self.image_rows = windows, transfers.image_rows(windows)
        self.slot_elements = max(spec.window_lanes, spec.store_elements)
        #: The pixels in each row of the result.
        self.result_rows = [min(windows.x.out, n - at) for at in range(0, n, windows.x.out)]
        #: What a pixel takes of the taps, of the queue of sums, and of A's port.
        self.pixel_cycles = windows.taps * ceil_div(m, spec.window_lanes)
        self.sum_words = ceil_div(m, self.slot_elements)
        self.pixel_words = ceil_div(m, spec.per_word(spec.a))
        self.filter_words = windows.has_weights * windows.taps * self.pixel_words
        self._pitch = transfers.pixel_words(spec, whole)[1]

    def filter_blocks(self) -> list[AddressBlock]:
        block = AddressBlock(0, self.windows.taps, self.pixel_words, self._pitch)
        return [block] * self.windows.has_weights

    def image_blocks(self) -> Iterator[AddressBlock]:
        """Each row of each image. Pixels that have no gaps between them are one run."""
        width, words, pitch = self.windows.x.size, self.pixel_words, self._pitch
        runs = (1, width * words) if words == pitch else (width, words)
        for row in range(self.items * self.image_rows):
            yield AddressBlock(row * width * pitch, *runs, pitch)
