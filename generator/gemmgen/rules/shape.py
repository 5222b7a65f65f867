"""The rules on sizes that must divide: `tiling`, `bus` and `layout`."""

from collections.abc import Iterator
from math import gcd, isqrt, lcm

from gemmgen.base.units import format_binary_size, plural
from gemmgen.design.banks import span
from gemmgen.design.keys import B_PORTS, BUS_BYTES, LAYOUTS
from gemmgen.design.placement import default_banks
from gemmgen.design.spec import AXES, Spec
from gemmgen.rules.crowding import crowding_faults
from gemmgen.rules.finding import Fault, Finding, Proposal, Subject, refuse_any
from gemmgen_runtime import design_interface
from gemmgen_runtime.intmath import ceil_div, is_pow2, next_pow2, round_up

#: The limits of the keys, which hold for a derived value as they do for a given one.
MOST = {"pes": 4096, "tile_n": 65536, "lanes": 1024, "tile_m": 65536}
#: These limits are far above any chip. A larger design would only exhaust the simulators.
_MOST_MULTIPLIERS = 1 << 20
_MOST_SUMS = 1 << 26
_MOST_BUFFER_BYTES = 1 << 28


def tile_unit(spec: Spec, key: str, count: int | None = None) -> int:
    """What `tile_n` or `tile_m` must be a multiple of, with `count` PEs or lanes if given."""
    count = count or (spec.pes if key == "tile_n" else spec.lanes)
    bus_bits = 8 * spec.bus_bytes
    words = [max(bus_bits // fmt.bits, 1) for k, fmt in spec.tile_edges.values() if k == key]
    return lcm(count, *words)


def widest_a(spec: Spec) -> int:
    """The widest A path that divides the PEs and fits a bus word."""
    return gcd(spec.pes, next_pow2(max(spec.per_word(spec.a) // spec.k_width, 1)))


def tiling(subject: Subject) -> Finding:
    spec = subject.spec
    return refuse_any(
        (*_limit_faults(spec), *_tiling_faults(spec)),
        f"tile_n {spec.tile_n} = {plural(spec.pes, 'PE')} x {plural(spec.inner_n, 'row')}; "
        f"tile_m {spec.tile_m} = {plural(spec.lanes, 'lane')} x {plural(spec.inner_m, 'word')}",
    )


def _limit_faults(spec: Spec) -> Iterator[Fault]:
    for count, tile, _ in AXES:
        if over := [key for key in (count, tile) if getattr(spec, key) > MOST[key]]:
            fewer = min(getattr(spec, count), MOST[count])
            sizes = {count: fewer, tile: min(getattr(spec, tile), MOST[tile]) // fewer * fewer}
            yield (
                f"{over[0]} comes to {getattr(spec, over[0]):,}, but the limit is "
                f"{MOST[over[0]]:,}",
                [Proposal(sizes, "the largest within the limit")],
            )
    if (factor := ceil_div(spec.multipliers, _MOST_MULTIPLIERS)) > 1:
        yield (
            f"a unit has {spec.multipliers:,} multipliers, but the limit is {_MOST_MULTIPLIERS:,}",
            [Proposal({"pes": next_pow2(spec.pes // factor + 1) // 2}, "fewer PEs")],
        )
    if spec.tile_n * spec.tile_m > _MOST_SUMS:
        yield (
            f"a tile of {spec.tile_n} x {spec.tile_m} keeps {spec.tile_n * spec.tile_m:,} sums on "
            f"the chip, but the limit is {_MOST_SUMS:,}",
            _smaller_tile(spec),
        )
    buffer = 2 * max(spec.tile_n, spec.tile_m) * spec.a_burst * spec.bus_bytes
    if buffer > _MOST_BUFFER_BYTES:
        burst = max(spec.a_burst * _MOST_BUFFER_BYTES // buffer, 1)
        yield (
            f"a_burst is {spec.a_burst}, so two blocks of a tile's operand take "
            f"{format_binary_size(buffer)} on the chip, but the limit is "
            f"{format_binary_size(_MOST_BUFFER_BYTES)}",
            [Proposal({"a_burst": burst}, "shorter blocks")],
        )


def _smaller_tile(spec: Spec) -> Iterator[Proposal]:
    grains = {key: tile_unit(spec, key) for key in ("tile_n", "tile_m")}
    for side in (1024, isqrt(_MOST_SUMS)):
        tile = {key: max(min(getattr(spec, key), side) // n, 1) * n for key, n in grains.items()}
        if tile["tile_n"] * tile["tile_m"] <= _MOST_SUMS:
            yield Proposal(tile, "a smaller tile")


def _tiling_faults(spec: Spec) -> Iterator[Fault]:
    for key in ("lanes", "k_width", "a_width"):
        if not is_pow2(value := getattr(spec, key)):
            yield f"{key} is {value}, but it must be a power of two", _powers_beside(key, value)
    for count, tile, inner in AXES:
        size = getattr(spec, tile)
        if size % getattr(spec, count):
            key = count if count in spec.given else inner
            yield (
                f"{tile} is {size}, but it must be a multiple of {key} = {getattr(spec, key)}",
                _dividing(spec, count, tile),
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
            f"drain_rows is {spec.drain_rows}, but a PE holds only "
            f"inner_n = {plural(spec.inner_n, 'row')}",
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


def _dividing(spec: Spec, key: str, tile: str) -> Iterator[Proposal]:
    count, size = getattr(spec, key), getattr(spec, tile)
    yield from _multiples_beside(tile, size, tile_unit(spec, tile))
    fewer = next(n for n in range(count, 0, -1) if size % n == 0 and (key == "pes" or is_pow2(n)))
    if 2 * fewer >= count:
        yield Proposal({key: fewer}, "the same tile")


def bus(subject: Subject) -> Finding:
    spec, board = subject.spec, subject.spec.board
    summary = (
        f"each {spec.bus_bytes}-byte word holds {plural(spec.per_word(spec.a), 'element')} of A, "
        f"of which the chain takes {spec.a_width * spec.k_width} a cycle; tiles start on words"
    )
    if board and board.masters and _masters(spec) > 3:
        summary += f"; the ports take {_masters(spec)} of {board.name}'s {board.masters} masters"
    finding = refuse_any((*_word_faults(spec), *port_faults(spec)), summary)
    if finding.ok and board and spec.bus_bytes > board.port_bytes:
        message = (
            f"bus_bytes is {spec.bus_bytes}, but a memory port of {board.name} is "
            f"{board.port_bytes} bytes wide, so each word takes "
            f"{spec.bus_bytes // board.port_bytes} cycles to pass it"
        )
        return Finding("warning", message, _as_wide_as_the_port(spec, board.port_bytes))
    return finding


def _as_wide_as_the_port(spec: Spec, port_bytes: int) -> Iterator[Proposal]:
    narrow = {"bus_bytes": port_bytes}
    yield Proposal(narrow, "the width of the port")
    most = spec.b_ports * spec.bus_bytes // port_bytes
    for ports in reversed([n for n in B_PORTS if spec.b_ports < n <= most]):
        if has_masters_for(spec, b_ports=ports):
            yield Proposal({**narrow, "b_ports": ports}, "the width of the port, and more ports")
            break


def _masters(spec: Spec) -> int:
    return spec.units * len(spec.interface.ports)


def has_masters_for(spec: Spec, units: int | None = None, b_ports: int | None = None) -> bool:
    """Whether the board takes all the ports of the design, or of one with these keys changed."""
    needed = (units or spec.units) * len(design_interface.ports(b_ports or spec.b_ports))
    return spec.board is None or spec.board.masters is None or needed <= spec.board.masters


def port_faults(spec: Spec) -> Iterator[Fault]:
    """The ports and banks that the board does not have."""
    board = spec.board
    if board is None:
        return
    if not has_masters_for(spec):
        yield (
            f"units is {spec.units} and b_ports is {spec.b_ports}, which makes {_masters(spec)} "
            f"AXI masters with those of A and C, but the memory of {board.name} takes "
            f"{board.masters}",
            _fewer_masters(spec),
        )
    if max(span(entry)[-1] for entry in spec.banks) >= board.bank_count:
        own = default_banks(spec, spec.board)
        yield (
            f"banks is [{', '.join(map(str, spec.banks))}], but the last bank of {board.name} is "
            f"{board.bank_count - 1}",
            [Proposal({"banks": own}, "the device's own")],
        )
    yield from crowding_faults(spec)


def _fewer_masters(spec: Spec) -> list[Proposal]:
    ports = [n for n in B_PORTS if has_masters_for(spec, b_ports=n)]
    units = [n for n in range(1, spec.units) if has_masters_for(spec, units=n)]
    ways = [Proposal({"b_ports": n}, "fewer ports for B") for n in ports[-1:]]
    ways += [Proposal({"units": n}, "fewer units") for n in units[-1:]]
    if not ways:
        most = max(n for n in range(1, spec.units) if has_masters_for(spec, n, 1))
        ways.append(Proposal({"units": most, "b_ports": 1}, "fewer units, with one port for B"))
    return ways


def _word_faults(spec: Spec) -> Iterator[Fault]:
    word = f"a bus word is {spec.bus_bytes} bytes"
    widest = max(spec.a, spec.b, *(f for _, f in spec.tile_edges.values()), key=lambda f: f.bits)
    if not spec.per_word(widest):
        yield f"{word}, less than one {widest.name}", _wider_bus(widest.bits)
        return
    beat = spec.a_width * spec.k_width
    # One group of a packed operand may span several words.
    if beat > spec.per_word(spec.a) and not (spec.a_packed and spec.a_width == 1):
        yield (
            f"a_width * k_width is {spec.a_width} * {spec.k_width} = {beat} elements of A a cycle, "
            f"but {word} and holds {spec.per_word(spec.a)}",
            _narrower_beat(spec),
        )
    if spec.k_width > spec.per_word(spec.b) and not spec.b_packed:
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


def _wider_bus(bits: int) -> list[Proposal]:
    return [Proposal({"bus_bytes": n}, "a wider bus") for n in BUS_BYTES if 8 * n >= bits][:1]


def _narrower_beat(spec: Spec) -> Iterator[Proposal]:
    elements = spec.per_word(spec.a)
    if spec.k_width <= elements or spec.a_packed:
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
