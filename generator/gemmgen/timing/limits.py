"""What the closed forms give: the times of each kind of tile, and their totals for a call."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from gemmgen.design.problem import Problem
from gemmgen.timing.memory import Bank, UnitMemory
from gemmgen.timing.shares import Extent
from gemmgen.timing.sizes import Number
from gemmgen.timing.transfers import Feed


@dataclass(slots=True)
class Tile:
    """One kind of tile. Times are cycles for one tile, with all of K.

    In the window engine a tile is one image's result, and the engine takes the array's place.
    """

    rows: Number
    cols: Number
    #: How many there are in the unit's share of the call.
    count: Number
    #: The multipliers alone; then also waiting for the A chain; then also with hazard bubbles.
    multiply_cycles: Number
    fed_cycles: Number
    array_cycles: Number
    #: B's feeder, where a word of lanes is wider than B's ports; else 0, as it keeps up.
    b_feeder_cycles: Number
    #: Bus words: `a`, `b` (on all its ports) and `c` read, and `out` written through C's port.
    words: dict[str, Number]
    #: Time on the ports of `a`, `b` and `c`, and on each of `Bounds.banks`.
    port_cycles: tuple[Number, ...]
    bank_cycles: tuple[Number, ...]
    #: The part of each bank's time that goes to C's port.
    bank_c_cycles: tuple[Number, ...]
    #: The slowest of B's feeder, the ports and the banks; and the same without C.
    memory_cycles: Number
    operand_cycles: Number
    #: The slower of the array and its operands.
    supplied_cycles: Number
    #: The drain's own time, and the array's wait for it when the queues hold only `drain_rows`.
    drain_cycles: Number
    queue_stall: Number
    #: The same two at the pace at which memory takes C.
    output_cycles: Number
    output_stall: Number
    #: The share of the operands that cannot be read before the array starts on the tile.
    unbuffered_share: Number
    #: The least time from one such tile to the next, for the handshakes between the parts.
    handshake_cycles: Number
    #: From the array's last step until the last sums enter the epilogue, less fixed latencies.
    last_sums_delay: Number
    #: A's and B's. The window engine has only A's.
    feeds: tuple[Feed, ...]
    #: Bursts on C's port, read and written.
    c_bursts: Number


class Bounds(NamedTuple):
    """The bounds of one unit's call. Each total adds one more constraint to the one before."""

    tiles: tuple[Tile, ...]
    #: The whole call as it is timed, which gives the layout and the pitches; and the unit's share.
    problem: Problem
    extent: Extent
    memory: UnitMemory
    compute: Number = 0
    fed: Number = 0
    array: Number = 0
    supplied: Number = 0
    drained: Number = 0
    #: Before the first product, and after the last.
    fill: Number = 0
    tail: Number = 0
    #: The part of `drained` in which the array is not clearly the slowest part.
    contested: Number = 0
    #: Which unit this is, and the shares of all.
    unit: int = 0
    cut: Sequence[Extent] = ()
    #: The bus words that belong to no tile.
    other_words: Mapping[str, Number] = {}
    #: Where each unit makes several calls in turn: how often each kind comes, and its bounds.
    turns: Sequence[tuple[int, Bounds]] = ()

    @property
    def cycles(self) -> Number:
        return self.drained + self.fill + self.tail

    @property
    def banks(self) -> tuple[Bank, ...]:
        return self.memory.banks

    @property
    def calls(self) -> Sequence[tuple[int, Bounds]]:
        """Its `turns`, or else itself."""
        return self.turns or [(1, self)]

    @property
    def is_window_engine(self) -> bool:
        return self.extent.is_window_engine

    def words(self, stream: str) -> Number:
        of_tiles = sum(tile.count * tile.words[stream] for tile in self.tiles)
        return of_tiles + self.other_words.get(stream, 0)
