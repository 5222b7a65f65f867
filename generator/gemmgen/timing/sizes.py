"""The numbers of a design that its speed depends on."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import lru_cache
from math import lcm
from types import SimpleNamespace
from typing import Any

from gemmgen.design import buffers, datapath
from gemmgen.design.spec import Spec
from gemmgen.timing import stages

#: A number or, when explore weighs many designs at once, a numpy array with one for each.
Number = Any


def larger(a: float, b: float) -> float:
    """Like `max`, which takes twice as long over two numbers."""
    return a if a > b else b


def smaller(a: float, b: float) -> float:
    return a if a < b else b


def least_step(spec: Spec) -> int:
    """The cycles of the accumulate loop, in the output whose speed is predicted."""
    is_hls = spec.main_output == "hls"
    return datapath.hls_hazard_cycles(spec) if is_hls else datapath.hazard_cycles(spec)


#: The part of numpy's interface that the bounds use, so that `check` need not import it.
SCALAR = SimpleNamespace(
    maximum=larger,
    minimum=smaller,
    lcm=lcm,
    any=bool,
    max=lambda number: number,
    where=lambda condition, if_true, if_false: if_true if condition else if_false,
)


@dataclass(frozen=True)
class Sizes:
    """Each is the `Spec` attribute of its name. Formats, ports, units and banks are the spec's."""

    pes: Number
    lanes: Number
    k_width: Number
    tile_n: Number
    tile_m: Number
    a_width: Number
    a_burst: Number
    drain_rows: Number
    drain_elements: Number
    #: The slots that the drain may have under way.
    drain_depth: Number
    #: The least cycles per step.
    hazard: Number
    #: `stages.sums_to_queue`, which grows with `k_width`.
    sums_to_queue: Number
    #: `SCALAR`, or numpy.
    xp: Any = field(default_factory=lambda: SCALAR)

    @staticmethod
    @lru_cache(maxsize=64)
    def of(spec: Spec) -> Sizes:
        return Sizes(
            spec.pes,
            spec.lanes,
            spec.k_width,
            spec.tile_n,
            spec.tile_m,
            spec.a_width,
            spec.a_burst,
            spec.drain_rows,
            spec.drain_elements,
            buffers.drain_depth(spec.pes),
            least_step(spec),
            stages.sums_to_queue(spec),
        )
