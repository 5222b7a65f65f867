"""The packed layout: an operand stored in the order in which the array uses it.

- A *line* is a row of A or a column of B. A *group* is `k_width` elements of one line, with their
  scale and zero point in a block format. A *beat* is one group from each of `width` lines.
- Memory holds tile after tile. A tile holds step after step along K, and a step holds its beats.
  An edge tile has only the beats that hold a line. Elements past K are zeros.
- A *plane* is one field of all the groups: zero points, scales or elements. Each plane is packed
  into wide words of its own, lowest bits first, and a wide word is one bus word on each port.
- The wide words lie in the order of first need: by beat, and for one beat in the order of the
  planes. Bus word p of each goes to port p. Every tile starts new words in every plane.

`lda` or `ldb` is the distance from one tile to the next in a port's memory, in elements as usual.
"""

from __future__ import annotations

from typing import NamedTuple


class Stream(NamedTuple):
    """The packed layout of one operand."""

    #: Lines in a full tile, and in a beat.
    tile: int
    width: int
    k_width: int
    element_bits: int
    #: 0 where the format has none.
    scale_bits: int
    zero_bits: int
    bus_bytes: int
    ports: int

    @property
    def word_bits(self) -> int:
        """Bits in a wide word."""
        return 8 * self.bus_bytes * self.ports

    @property
    def planes(self) -> dict[str, int]:
        """The bits that one group has in each plane, in the planes' order. All are powers of 2."""
        bits = {
            "zeros": self.zero_bits,
            "scales": self.scale_bits,
            "elements": self.k_width * self.element_bits,
        }
        return {name: size for name, size in bits.items() if size}

    def beats(self, lines: int, k: int) -> int:
        """Beats in a tile of `lines` lines."""
        return -(-k // self.k_width) * -(-lines // self.width)

    def plane_words(self, lines: int, k: int) -> list[int]:
        """Wide words of each plane in a tile of `lines` lines."""
        groups = self.beats(lines, k) * self.width
        return [-(-groups * bits // self.word_bits) for bits in self.planes.values()]

    def tile_words(self, lines: int, k: int) -> int:
        """Bus words that each port holds of a tile of `lines` lines."""
        return sum(self.plane_words(lines, k))

    def words(self, lines: int, k: int) -> int:
        """Bus words that each port holds of a whole matrix."""
        full, rest = divmod(lines, self.tile)
        return full * self.tile_words(self.tile, k) + self.tile_words(rest, k)

    def pitch(self, k: int) -> int:
        """`lda` or `ldb` of a compact matrix."""
        return self.tile_words(self.tile, k) * 8 * self.bus_bytes // self.element_bits
