"""The rules that a stream block must keep. Those on arithmetic and the chain are the kernel's."""

from collections.abc import Iterator
from dataclasses import replace

from gemmgen.base.units import format_binary_size, format_cycles, plural
from gemmgen.design import datapath
from gemmgen.design.feed import least_a_width
from gemmgen.design.keys import BUS_BYTES
from gemmgen.design.placement import default_banks
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.design.stream_block import StreamBlock
from gemmgen.resources import stream_block as costs
from gemmgen.rules import arithmetic, shape
from gemmgen.rules.feed import feed as kernel_feed
from gemmgen.rules.feed import hazard as kernel_hazard
from gemmgen.rules.finding import Fault, Finding, Proposal, Rule, Subject, refuse_any
from gemmgen.rules.fit import excess
from gemmgen.rules.fit import fit as kernel_fit
from gemmgen.timing.stream_block import LIMITS, band_cycles, pace
from gemmgen_runtime.intmath import ceil_div, next_pow2

#: For each key that a block cannot change: its only value, and the reason.
_FIXED = {
    "units": (1, "a block has no driver to share a call among copies; instantiate it twice"),
    "programs": (False, "a block has no calls to list, and no memory to read them from"),
    "convolution": (False, "a block takes rows of A, and has no image in memory to walk"),
    "window_lanes": (0, "a block takes rows of A, and has no image in memory to walk"),
    "b_ports": (1, "a block holds B on chip, and reads no memory"),
    "layouts": (("NN",), "a block takes rows of A and rows of B"),
    "a_burst": (4, "a block takes whole rows of A, and makes no bursts"),
}
_NO_STEP = {
    "accumulate": "a block has no old C to read",
    "dequantize": "a block's stream carries no scale for each row",
    "residual": "a block has no second matrix to read",
    "table": "a block has no memory to read the table from",
}
#: Far above any chip, but a simulator can still hold it.
_MOST_WEIGHT_BYTES = 1 << 28


def ports(subject: Subject) -> Finding:
    return refuse_any(_port_faults(subject.spec), "streams for A, B and C, and no registers")


def _port_faults(spec: Spec) -> Iterator[Fault]:
    for key, (only, reason) in _FIXED.items():
        if getattr(spec, key) != only:
            yield (
                f"{key} is {spec.to_dict()[key]}, but {reason}",
                [Proposal({key: only}, "as it must be")],
            )
    if spec.banks != default_banks(spec, spec.board):
        yield "banks is set, but a block reads no memory", [Proposal({"banks": "auto"}, "unset")]
    for step, reason in _NO_STEP.items():
        if step in spec.epilogue:
            kept = tuple(other for other in spec.epilogue if other != step)
            without = Proposal({"epilogue": kept}, f"without {step}")
            yield f"the epilogue has {step}, but {reason}", [without]
    for key, fmt in (("dtype", spec.a), ("b_dtype", spec.b)):
        if fmt.block:
            yield (
                f"{key} is {fmt.name}, but a block format has a packed layout, and a stream "
                "block takes plain rows",
                [Proposal({"dtype": "int8", "b_dtype": "int8"}, "plain integers")],
            )


def tiling(subject: Subject) -> Finding:
    spec, found = subject.spec, shape.tiling(subject)
    given = spec.given.get("tile_m") or spec.lanes * spec.given.get("inner_m", spec.inner_m)
    if found.ok and given != spec.tile_m:
        reason = f"a block's tile spans its {StreamBlock(spec).m} columns, so that rows leave whole"
        return Finding("note", f"{found.message}, and not the {given} given: {reason}")
    return found


def bus(subject: Subject) -> Finding:
    spec, block = subject.spec, StreamBlock(subject.spec)
    formats = (spec.a, spec.b, spec.out, *block.arrays.values(), *block.scalars.values())
    needs = {f"one {fmt.name}": fmt.stored.bits for fmt in formats}
    beat = spec.a_width * spec.k_width
    needs[f"the a_width * k_width = {beat} elements of A for one cycle"] = beat * spec.a.stored.bits
    what = max(needs, key=needs.__getitem__)
    if needs[what] <= 8 * spec.bus_bytes:
        return Finding(
            "info",
            f"in words of {spec.bus_bytes} bytes, a row of A takes {block.a_words:,}, a row of C "
            f"{block.c_words:,} and the weights {block.k * block.b_words + block.value_words:,}",
        )
    wider = [n for n in BUS_BYTES if 8 * n >= needs[what]][:1]
    ways = [Proposal({"bus_bytes": n}, "wider streams") for n in wider]
    most = max(spec.per_word(spec.a) // spec.a_width, 1)
    ways.append(Proposal({"k_width": most}, "fewer k per lane"))
    return Finding("error", f"a word is {spec.bus_bytes} bytes, less than {what}", ways)


def feed(subject: Subject) -> Finding:
    return replace(kernel_feed(subject), proposals=_better_fed(subject.spec))


def _better_fed(spec: Spec) -> Iterator[Proposal]:
    """The tile's width is settled, so only the array can give way."""
    width = next_pow2(least_a_width(spec.pes, spec.inner_m))
    yield Proposal({"a_width": width}, f"send {width} elements of A down the chain per cycle")
    pes = spec.inner_m * spec.a_width
    yield Proposal({"pes": pes, "inner_n": spec.inner_n}, "fewer PEs")
    lanes = next_pow2(spec.tile_m * spec.a_width // spec.pes + 1) // 2
    yield Proposal({"lanes": max(lanes, 1)}, "fewer lanes")


def hazard(subject: Subject) -> Finding:
    spec = subject.spec
    need = max(datapath.hazard_cycles(spec), datapath.hls_hazard_cycles(spec))
    taller = Proposal({"inner_n": ceil_div(need, spec.inner_m)}, "a taller tile")
    return replace(kernel_hazard(Subject(spec)), proposals=[taller])


def streams(subject: Subject) -> Finding:
    """Whether the words of A and of C keep up with the array."""
    spec = subject.spec
    slowest = max((pace(spec, output) for output in spec.outputs), key=lambda p: p.cycles_per_row)
    computing = band_cycles(spec, spec.tile_n, slowest.output).array / spec.tile_n
    if slowest.limit == "array":
        return Finding("info", f"A and C keep up with a row every {format_cycles(computing)}")
    return Finding(
        "warning",
        f"the array computes a row in {format_cycles(computing)}, but {LIMITS[slowest.limit]} "
        f"allow one only every {format_cycles(slowest.cycles_per_row)}",
        _faster_streams(spec),
    )


def _faster_streams(spec: Spec) -> Iterator[Proposal]:
    for factor in (2, 4, 8, 16):
        drain = {"drain_width": min(spec.drain_elements * factor, 4096)}
        wide = {"bus_bytes": min(spec.bus_bytes * factor, BUS_BYTES[-1])}
        yield Proposal(drain, "a wider drain")
        yield Proposal(wide, "wider streams")
        yield Proposal({"inner_n": spec.inner_n * factor, "drain_rows": "auto"}, "a taller tile")
        yield Proposal({"a_width": spec.a_width * factor}, "a wider A path")
        yield Proposal(drain | wide, "a wider drain, and wider streams")
    yield from _smaller(spec)


def overflow(subject: Subject) -> Finding:
    """A kernel's driver can refuse a call whose sums would wrap, but nothing guards a block."""
    spec, block = subject.spec, StreamBlock(subject.spec)
    if spec.refuses_wrapping and block.k > (spec.safe_terms or 0):
        return Finding(
            "error",
            f"a sum of worst-case terms fits {spec.acc_dtype} up to K = {spec.safe_terms:,}, but K "
            f"is {block.k:,}, and a block cannot refuse the rows that would wrap",
            [
                Proposal({"bus_bytes": max(spec.bus_bytes, 8), "acc_dtype": "auto"}, "wider sums"),
                Proposal({"allow_wrap": True}, "let large sums wrap"),
            ],
        )
    found = arithmetic.overflow(Subject(spec, (Problem(1, block.k, block.m),)))
    return replace(found, message=found.message.replace("are refused", "would wrap"))


def weights(subject: Subject) -> Finding:
    spec, block = subject.spec, StreamBlock(subject.spec)
    size = ceil_div(block.depth * block.weight_bits, 8)
    message = f"{block.k:,} x {block.m:,} of {spec.b_dtype} take {format_binary_size(size)}"
    remedy = "use narrower weights, or ports: memory, which reads B from memory"
    if size > _MOST_WEIGHT_BYTES:
        limit = format_binary_size(_MOST_WEIGHT_BYTES)
        return Finding("error", f"{message}, but the limit is {limit}; {remedy}")
    ram = costs.weights(spec, spec.main_output)
    if spec.board and (too_much := excess(ram, spec.board.chip)):
        message += f", which needs {too_much} on {spec.board.name}; {remedy}"
        return Finding("warning" if spec.allow_overfit else "error", message)
    blocks = [f"{n:,g} {kind}" for kind, n in (("BRAM", ram.bram), ("URAM", ram.uram)) if n]
    return Finding("info", f"{message}, in {' and '.join(blocks) or plural(ram.lut, 'LUT')}")


def fit(subject: Subject) -> Finding:
    return replace(kernel_fit(subject), proposals=_smaller(subject.spec))


def _smaller(spec: Spec) -> Iterator[Proposal]:
    for shift in range(1, spec.pes.bit_length()):
        keys = {"pes": spec.pes >> shift, "inner_n": spec.inner_n, "a_width": "auto"}
        yield Proposal(keys, "fewer PEs")
    for shift in range(1, spec.lanes.bit_length()):
        yield Proposal({"lanes": spec.lanes >> shift, "drain_width": "auto"}, "fewer lanes")


#: Without these there is no machine to speak of, and the others are not asked.
STRUCTURE: tuple[Rule, ...] = (ports, arithmetic.formats, tiling, bus)
RULES: tuple[Rule, ...] = (*STRUCTURE, feed, hazard, streams, overflow, weights, fit)
