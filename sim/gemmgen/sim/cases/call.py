"""One kernel call at the level of bytes: the image of its memory, and how it ended."""

from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]


@dataclass(frozen=True)
class Buffer:
    """A stretch of memory, padding and guard bytes included. Whole bus words, on a bus word."""

    address: int
    data: Bytes


@dataclass(frozen=True)
class CallImage:
    """The arguments of one call and the memory that they point into."""

    #: Unsigned values by the names of the kernel's arguments; one left out is 0.
    arguments: dict[str, int]
    #: By the name of the pointer argument that points into each, perhaps past its start.
    buffers: dict[str, Buffer]


@dataclass(frozen=True)
class Ending:
    """How one unit's call ended."""

    #: A hang, a protocol violation or a stray access, in words; None if the call ended well.
    failure: str | None = None
    #: The RTL's status register.
    status: int = 0
    #: The backend's counters, by the names in `registers.COUNTERS`.
    counters: dict[str, int] = field(default_factory=dict)
    #: On request, the bit patterns on the streams "a", "b" and "drain": one row per word.
    streams: dict[str, NDArray[np.uint64]] = field(default_factory=dict)
    #: For a call that came as an image, its whole `c` buffer afterwards.
    c: Bytes = field(default_factory=lambda: np.zeros(0, np.uint8), compare=False)
    #: Whether the output has AMD's float cores, and so is held to the reference with `flush`.
    flushes: bool = False
