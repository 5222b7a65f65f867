"""The kinds of record in this driver's tables."""

from __future__ import annotations

from typing import NamedTuple


class Design(NamedTuple):
    """What the kernel was built as, under the names of the spec's keys."""

    name: str
    dtype: str
    b_dtype: str
    acc_dtype: str
    out_dtype: str
    map_op: str
    reduce_op: str
    layouts: tuple[str, ...]
    epilogue: tuple[str, ...]
    rounding: str
    units: int
    b_ports: int
    pes: int
    lanes: int
    k_width: int
    tile_n: int
    tile_m: int
    bus_bytes: int
    clock_mhz: float
    #: Of all the units together.
    multipliers: int


class Step(NamedTuple):
    """The options of an epilogue step. A step with none has a switch of its own name."""

    #: A call gives all of these or none, and giving them switches the step on.
    needs: tuple[str, ...] = ()
    #: Scalars that are 0 unless given.
    may_have: tuple[str, ...] = ()
    #: What stands in for those of `needs` that a call leaves out, if anything may.
    neutral: int | None = None
