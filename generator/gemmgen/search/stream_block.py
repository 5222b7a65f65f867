"""The smallest stream blocks that keep up with a rate."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from gemmgen.base.tables import Table
from gemmgen.base.units import format_cycles
from gemmgen.design.keys import BUS_BYTES
from gemmgen.design.spec import Spec
from gemmgen.design.stream_block import StreamBlock
from gemmgen.resources import Resources, estimate
from gemmgen.rules.finding import Subject
from gemmgen.rules.fit import load
from gemmgen.rules.result import RuleResult, as_flags
from gemmgen.rules.stream_block import STRUCTURE
from gemmgen.rules.stream_verdict import judge_stream_block
from gemmgen.search.budget import budgets
from gemmgen.timing.stream_block import Pace, pace
from gemmgen_runtime.intmath import next_pow2

_PES = (*range(1, 9), 10, 12, 14, 16, 20, 24, 28, 32, 40, 48, 56, 64, 96, 128, 192, 256)
#: The LUTs that a mid-sized chip has for each DSP, BRAM and URAM. They weigh a block's size.
_LUTS_PER = {"lut": 1, "ff": 0.5, "dsp": 100, "bram": 500, "uram": 2000}
#: Arrays of up to this many times the multipliers of the least that keeps up are weighed too.
_SPARE = 2


@dataclass(frozen=True)
class BlockDesign:
    spec: Spec
    #: Of the spec's main output.
    resources: Resources
    #: Of its slower output.
    pace: Pace

    @property
    def size(self) -> float:
        return float(sum(getattr(self.resources, kind) * n for kind, n in _LUTS_PER.items()))

    def to_dict(self) -> dict[str, Any]:
        sizes = {"spec": self.spec.to_dict(), "resources": self.resources.to_dict()}
        return sizes | self.pace.to_dict()


@dataclass(frozen=True, repr=False)
class BlockSearch:
    """What `explore` found for a stream block, the smallest first."""

    rate: float
    designs: tuple[BlockDesign, ...]
    #: Why there are none.
    error: str | None = None
    written: tuple[Path, ...] = ()

    @property
    def ok(self) -> bool:
        return bool(self.designs)

    @property
    def best(self) -> BlockDesign:
        return self.designs[0]

    def to_dict(self) -> dict[str, Any]:
        return {
            "ok": self.ok,
            "rate": self.rate,
            "designs": [design.to_dict() for design in self.designs],
            "written": [str(path) for path in self.written],
            **({"error": self.error} if self.error else {}),
        }

    def __repr__(self) -> str:
        if self.error:
            return self.error
        keys = ("pes", "lanes", "k_width", "drain_width", "bus_bytes")
        rows = [
            [str(getattr(design.spec, key)) for key in keys]
            + [f"{n:,.0f}" for n in (design.pace.rows_per_second, design.pace.latency_cycles)]
            + [f"{n:,}" for n in design.resources.to_dict().values()]
            for design in self.designs
        ]
        header = (*keys, "rows/s", "latency", *map(str.upper, self.best.resources.to_dict()))
        head = (
            f"The smallest blocks for {self.rate:,.0f} rows a second, if they run at "
            f"{self.best.spec.clock_mhz:g} MHz. Resources are estimates."
        )
        parts = [head, str(Table(header, rows, left=0)), *(f"Wrote {p}." for p in self.written)]
        return "\n\n".join(parts)


def smallest_blocks(
    pins: Mapping[str, Any], rate: float, budget: str | float | None, top: int
) -> BlockSearch:
    """Blocks with the keys in `pins` that pass `check`, and reach `rate` in every output."""
    lanes = {} if "inner_m" in pins else {"lanes": 1}  # a pinned inner_m settles the lanes
    base = Spec(**{"pes": 1, **lanes, **pins})
    block, board = StreamBlock(base), base.board
    room = budgets(budget, board, 1)[0] if board else None
    period = base.clock_mhz * 1e6 / rate
    needed = rate * block.k * block.m / (base.clock_mhz * 1e6)
    found: list[BlockDesign] = []
    refusal, least = "", None
    arrays = sorted(_arrays(base, pins), key=_multipliers)
    for array in arrays:
        if _multipliers(array) < needed:
            continue
        if least and _multipliers(array) > _SPARE * least:
            break
        design = _smallest({**array, **pins}, rate)
        if design is None:
            continue
        least = least or _multipliers(array)
        checked, outputs = judge_stream_block(design.spec), design.spec.outputs_on_chip
        if not checked.ok:
            refusal = refusal or f"the least that keeps up is refused: {_advice(checked.errors[0])}"
        elif room and any(load(estimate(design.spec, o), room.room) > 1 for o in outputs):
            refusal = refusal or (
                f"the least that keeps up needs {design.resources}, which is more than "
                f"{room.description} in one of its outputs; ask for less, or raise --budget"
            )
        else:
            found.append(design)
    if found:
        return BlockSearch(rate, tuple(sorted(found, key=lambda design: design.size)[:top]))
    widest = [{"bus_bytes": BUS_BYTES[-1], **array, **pins} for array in arrays]
    if not any(_can_be_built(Spec(**keys)) for keys in widest):
        refusal = _advice(judge_stream_block(Spec(**widest[0])).errors[0])
    refusal = refusal or (
        f"at {base.clock_mhz:g} MHz that is a row every {format_cycles(period)}, "
        "which no array and no width of the streams reaches; ask for less, or pin fewer keys"
    )
    return BlockSearch(rate, (), f"No block takes {rate:,.0f} rows a second: {refusal}.")


def _can_be_built(spec: Spec) -> bool:
    return all(rule(Subject(spec)).ok for rule in STRUCTURE)


def _advice(broken: RuleResult) -> str:
    return "; try ".join([broken.message, *map(as_flags, broken.fixes[:1])])


def _multipliers(array: Mapping[str, int]) -> int:
    return array["pes"] * array["lanes"] * array["k_width"]


def _powers(most: int) -> list[int]:
    return [1 << shift for shift in range(next_pow2(most).bit_length())]


def _arrays(base: Spec, pins: Mapping[str, Any]) -> Iterator[dict[str, int]]:
    """A wider `k_width` rounds floats in another way, so only the user may choose one."""
    block = StreamBlock(base)
    choices = {
        "pes": _PES,
        "lanes": [base.lanes] if "inner_m" in pins else _powers(min(block.m, 1024)),
        "k_width": [1] if base.acc.is_float else _powers(min(block.k, 64)),
    }
    for sizes in product(*([pins[key]] if key in pins else choices[key] for key in choices)):
        yield dict(zip(choices, sizes, strict=True))


def _smallest(keys: Mapping[str, Any], rate: float) -> BlockDesign | None:
    """The array with the narrowest streams, drain and tile that keep up, if any do."""
    lanes = keys["lanes"]

    def paced(**more: Any) -> tuple[Spec, Pace] | None:
        spec = Spec(**{**more, **keys})
        if not _can_be_built(spec):
            return None
        slowest = min((pace(spec, o) for o in spec.outputs), key=lambda p: p.rows_per_second)
        return (spec, slowest) if slowest.rows_per_second >= rate else None

    usual = Spec(**keys).inner_n
    rows = [{}] if keys.keys() & {"tile_n", "inner_n"} else [{}, {"inner_n": 4 * usual}]
    drains = [{}, *({"drain_width": min(lanes << shift, 4096)} for shift in (1, 2, 3, 4))]
    if not paced(bus_bytes=BUS_BYTES[-1], **rows[-1], **drains[-1]):
        return None
    for tile, drain, bus in product(rows, drains, BUS_BYTES):
        if found := paced(bus_bytes=bus, **tile, **drain):
            return BlockDesign(found[0], estimate(found[0], found[0].main_output), found[1])
    return None
