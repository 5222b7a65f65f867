"""The rules on sizes that must divide: `tiling`, `bus` and `layout`."""

from collections.abc import Iterator
from math import gcd, lcm

from gemmgen.base.intmath import is_pow2, next_pow2, round_up
from gemmgen.design.banks import span
from gemmgen.design.hls_sizing import MAX_STREAM_BITS, chain_bits
from gemmgen.design.keys import BUS_BYTES, LAYOUTS
from gemmgen.design.spec import AXES, Spec
from gemmgen.rules.finding import Fault, Finding, Proposal, Subject, refuse_any


def tile_unit(spec: Spec, key: str, units: int | None = None) -> int:
    """What `tile_n` or `tile_m` must be a multiple of, for whole units and whole bus words."""
    units = units or (spec.pes if key == "tile_n" else spec.lanes)
    bus_bits = 8 * spec.bus_bytes
    words = [max(bus_bits // fmt.bits, 1) for k, fmt in spec.tile_edges.values() if k == key]
    return lcm(units, *words)


def widest_a(spec: Spec) -> int:
    """The widest A path that divides the PEs and fits a bus word."""
    return gcd(spec.pes, next_pow2(max(spec.per_word(spec.a) // spec.k_width, 1)))


def tiling(subject: Subject) -> Finding:
    spec = subject.spec
    return refuse_any(
        _tiling_faults(spec),
        f"tile_n {spec.tile_n} = {spec.pes} PEs x {spec.inner_n} rows; "
        f"tile_m {spec.tile_m} = {spec.lanes} lanes x {spec.inner_m} words",
    )


def _tiling_faults(spec: Spec) -> Iterator[Fault]:
    for key in ("lanes", "k_width", "a_width"):
        if not is_pow2(value := getattr(spec, key)):
            yield f"{key} is {value}, but it must be a power of two", _powers_beside(key, value)
    for units, tile, _ in AXES:
        count, size = getattr(spec, units), getattr(spec, tile)
        if size % count:
            key = units if units in spec.given else dict(pes="inner_n", lanes="inner_m")[units]
            yield (
                f"{tile} is {size}, but it must be a multiple of {key} = {getattr(spec, key)}",
                _dividing(spec, units, tile),
            )
    if spec.pes % spec.a_width:
        pes = round_up(spec.pes, spec.a_width)
        yield (
            f"a_width is {spec.a_width}, but it must divide pes = {spec.pes}",
            [
                Proposal({"a_width": gcd(spec.pes, spec.a_width)}, "the widest that does"),
                Proposal({"pes": pes, "tile_n": pes * spec.inner_n}, "more PEs"),
            ],
        )
    if spec.drain_rows > spec.inner_n:
        yield (
            f"drain_rows is {spec.drain_rows}, but a PE holds only inner_n = {spec.inner_n} rows",
            [Proposal({"drain_rows": spec.inner_n}, "queue a whole tile")],
        )
    if spec.drain_width % spec.lanes:
        yield (
            f"drain_width is {spec.drain_width}, but it must be a multiple of lanes = {spec.lanes}",
            _multiples_beside("drain_width", spec.drain_width, spec.lanes),
        )


def _powers_beside(key: str, value: int) -> Iterator[Proposal]:
    yield Proposal({key: next_pow2(value) // 2}, "the power of two below")
    yield Proposal({key: next_pow2(value)}, "the power of two above")


def _multiples_beside(key: str, value: int, unit: int) -> Iterator[Proposal]:
    yield Proposal({key: round_up(value, unit)}, f"the multiple of {unit} above")
    if value > unit:
        yield Proposal({key: value // unit * unit}, f"the multiple of {unit} below")


def _dividing(spec: Spec, units: str, tile: str) -> Iterator[Proposal]:
    count, size = getattr(spec, units), getattr(spec, tile)
    yield from _multiples_beside(tile, size, tile_unit(spec, tile))
    fewer = next(n for n in range(count, 0, -1) if size % n == 0 and (units == "pes" or is_pow2(n)))
    if 2 * fewer >= count:
        yield Proposal({units: fewer}, "the same tile")


def bus(subject: Subject) -> Finding:
    spec = subject.spec
    finding = refuse_any(
        _bus_faults(spec),
        f"a {spec.bus_bytes}-byte word holds {spec.per_word(spec.a)} elements of A, of which the "
        f"chain takes {spec.a_width * spec.k_width} a cycle; tiles start on words",
    )
    chain, bits = max(chain_bits(spec).items(), key=lambda item: item[1])
    if finding.severity == "error" or bits < MAX_STREAM_BITS:
        return finding
    message = (
        f"a word of the {chain} chain has {bits:,} bits and its flags, but Vitis HLS refuses a "
        f"stream of more than {MAX_STREAM_BITS:,}; the RTL has no such limit"
    )
    return Finding("warning", message, _narrower_chains(spec), harm=1)


def _narrower_chains(spec: Spec) -> Iterator[Proposal]:
    # Every width is a power of two, so half the limit is the most that leaves room for the flags.
    excess = {name: max(2 * bits // MAX_STREAM_BITS, 1) for name, bits in chain_bits(spec).items()}
    drain = spec.drain_elements // excess["drain"]
    lanes = max(min(spec.lanes // excess["B"], drain), 1)
    widths = {"a_width": max(spec.a_width // excess["A"], 1), "lanes": lanes, "drain_width": drain}
    changes = {key: width for key, width in widths.items() if width < getattr(spec, key)}
    if lanes < spec.lanes:
        pes = spec.pes * spec.lanes // lanes
        yield Proposal({**changes, "pes": pes}, "a longer chain of narrower PEs")
    yield Proposal(changes, "narrower chains")
    if spec.k_width > 1:
        yield Proposal({"k_width": max(spec.k_width // excess["B"], 1)}, "fewer k per lane")


def _bus_faults(spec: Spec) -> Iterator[Fault]:
    word = f"a bus word is {spec.bus_bytes} bytes"
    widest = max(spec.a, spec.b, *(f for _, f in spec.tile_edges.values()), key=lambda f: f.bits)
    if not spec.per_word(widest):
        yield f"{word}, less than one {widest.name}", _wider_bus(widest.bits)
        return
    beat = spec.a_width * spec.k_width
    if beat > spec.per_word(spec.a):
        yield (
            f"a_width * k_width is {spec.a_width} * {spec.k_width} = {beat} elements of A a cycle, "
            f"but {word} and holds {spec.per_word(spec.a)}",
            _narrower_beat(spec),
        )
    if spec.k_width > spec.per_word(spec.b):
        most = Proposal({"k_width": spec.per_word(spec.b)}, "as many as a word holds")
        yield (
            f"k_width is {spec.k_width}, but {word} and holds {spec.per_word(spec.b)} of B",
            [most, *_wider_bus(spec.k_width * spec.b.bits)],
        )
    for key in ("tile_m", "tile_n"):
        edges = [(spec.per_word(f), what) for what, (k, f) in spec.tile_edges.items() if k == key]
        elements, what = max(edges, default=(1, ""))
        if getattr(spec, key) % elements:
            yield (
                f"{key} is {getattr(spec, key)}, but tiles of {what} must start on bus words, and "
                f"one of {spec.bus_bytes} bytes holds {elements} elements",
                _aligned(spec, key),
            )
    if spec.board and max(span(entry)[-1] for entry in spec.banks) >= spec.board.bank_count:
        yield (
            f"banks is {list(spec.banks)}, but the last bank of {spec.board.name} is "
            f"{spec.board.bank_count - 1}",
            [Proposal({"banks": spec.board.default_banks}, "the device's own")],
        )


def _wider_bus(bits: int) -> list[Proposal]:
    return [Proposal({"bus_bytes": n}, "a wider bus") for n in BUS_BYTES if 8 * n >= bits][:1]


def _narrower_beat(spec: Spec) -> Iterator[Proposal]:
    elements = spec.per_word(spec.a)
    if spec.k_width <= elements:
        yield Proposal({"a_width": widest_a(spec)}, "the widest that fits")
    if spec.k_width > 1:
        yield Proposal({"k_width": max(elements // spec.a_width, 1)}, "fewer k per lane")
    yield from _wider_bus(spec.a_width * spec.k_width * spec.a.bits)


def _aligned(spec: Spec, key: str) -> Iterator[Proposal]:
    yield from _multiples_beside(key, getattr(spec, key), tile_unit(spec, key))
    rows = gcd(*(getattr(spec, k) * fmt.bits for k, fmt in spec.tile_edges.values()))
    for size in [size for size in BUS_BYTES if rows % (8 * size) == 0][-1:]:
        yield Proposal({"bus_bytes": size}, "a narrower bus")


def layout(subject: Subject) -> Finding:
    built, needed = subject.spec.layouts, {problem.layout for problem in subject.work}
    missing = [name for name in LAYOUTS if name in needed and name not in built]
    if not missing:
        return Finding("info", f"{', '.join(built)} built in")
    return Finding(
        "error",
        f"the work needs {', '.join(missing)}, but layouts has only {', '.join(built)}",
        [Proposal({"layouts": (*built, *missing)}, "build them in")],
    )
