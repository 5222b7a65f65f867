"""A design to start from: the nearest to the usual one that keeps some pinned keys and passes."""

from collections.abc import Iterator, Mapping
from itertools import product
from math import lcm, log2
from typing import Any

from gemmgen.base.errors import InputError
from gemmgen.design.feed import round_feed_cycles
from gemmgen.design.keys import BUS_BYTES
from gemmgen.design.spec import AXES, Spec
from gemmgen.rules.arithmetic import formats
from gemmgen.rules.blocks import LEAST_GROUP
from gemmgen.rules.feed import feed
from gemmgen.rules.finding import Subject
from gemmgen.rules.fit import fit
from gemmgen.rules.repair import first_error, keeps, override, repair
from gemmgen.rules.shape import MOST, bus, port_faults, tile_unit, tiling, widest_a
from gemmgen_runtime.formats import FORMATS
from gemmgen_runtime.intmath import is_pow2, round_up

_USUAL = {"pes": 16, "lanes": 8}
#: The side that a tile is rounded up to, and the least rows per PE and words per row: of the usual
#: tile, of a small one and of the smallest.
_TILES = ((128, 4), (1, 4), (1, 1))
#: With the smallest tile, the buffers are the smallest too.
_LEAN = {"drain_rows": 1, "a_burst": 1}
_SIZES = {key for axis in AXES for key in axis} | {"a_width", "drain_rows", "drain_width"}

Keys = dict[str, Any]


def starting_design(pins: Mapping[str, Any]) -> Spec:
    """If no design with these keys passes, the usual one with them, for `check` to explain."""
    if pins.get("ports") == "stream":
        return Spec(**{"pes": 4, "lanes": 4, **pins})
    arrays = _arrays(pins)
    usual = _with_tile(dict(pins), arrays[0], *_TILES[0])
    if any(port_faults(usual)):
        return usual
    for ports, types in product(_ports(pins), _types(pins)):
        choices = product(_layouts(pins), _buses(pins, usual), _k_widths({**pins, **types}))
        for layouts, bus_bytes, k_width in choices:
            keys = {**pins, **ports, **types, **layouts, **bus_bytes, **k_width}
            if found := _nearest(keys, arrays):
                return found
    return usual


def _nearest(keys: Keys, arrays: list[Keys]) -> Spec | None:
    """The first design that can be routed and fed; failing any, the first that passes."""
    passing = None
    too_large: list[Keys] = []
    for array in arrays:
        if any(all(array[key] >= large[key] for key in array) for large in too_large):
            continue
        for side, least in _TILES:
            try:
                subject = Subject(_with_tile(keys, array, side, least))
            except InputError:  # past the limit of a key
                continue
            if first_error(subject, (tiling, bus, feed)):
                continue
            finding = fit(subject)
            if finding.ok and feed(subject).ok:
                return subject.spec
            if finding.severity != "error":
                passing = passing or subject.spec
            elif least == 1 and not {"tile_n", "tile_m"} & set(keys):
                too_large.append(array)
    return passing


def _arrays(pins: Mapping[str, Any]) -> list[Keys]:
    """The numbers of PEs and lanes that the pins leave open, the most usual first."""
    choices = []
    for count, tile, inner in AXES:
        if count in pins:
            counts = [pins[count]]
        elif tile in pins and inner in pins:
            counts = [max(pins[tile] // pins[inner], 1)]
        elif tile in pins:
            counts = [n for n in range(1, MOST[count] + 1) if pins[tile] % n == 0]
        else:
            counts = [1 << shift for shift in range(MOST[count].bit_length())]
        choices.append(counts)

    def oddness(array: Keys) -> tuple[float, int]:
        distance = sum(abs(log2(n / _USUAL[key])) + (not is_pow2(n)) for key, n in array.items())
        return distance, array["pes"] * array["lanes"]

    arrays = [{"pes": pes, "lanes": lanes} for pes, lanes in product(*choices)]
    possible = [
        array
        for array in arrays
        if is_pow2(array["lanes"])
        and array["pes"] % pins.get("a_width", 1) == 0
        and pins.get("drain_width", array["lanes"]) % array["lanes"] == 0
    ]
    return sorted(possible or arrays, key=oddness)


def _with_tile(keys: Keys, array: Keys, side: int, least: int) -> Spec:
    """The array with the smallest legal tile of at least this side and these inner sizes."""
    others = {key: value for key, value in keys.items() if key not in _SIZES}
    probe = Spec(**others, **array, tile_n=min(side, 128), tile_m=min(side, 128))
    a_width = keys.get("a_width") or widest_a(probe)
    needed = {
        "inner_n": keys.get("drain_rows", 1),
        "inner_m": round_feed_cycles(array["pes"], a_width),
    }
    sizes: Keys = dict(_LEAN) if least == 1 else {}
    for count, tile, inner in AXES:
        if tile not in keys or inner not in keys:
            sizes[count] = array[count]
        if tile not in keys and inner not in keys:
            unit = tile_unit(probe, tile)
            if lcm(unit, side) <= 16 * side:
                unit = lcm(unit, side)
            sizes[tile] = min(round_up(array[count] * max(least, needed[inner]), unit), MOST[tile])
    return Spec(**sizes | keys)


def _types(pins: Mapping[str, Any]) -> Iterator[Keys]:
    """Choices of the formats that are not pinned, one for each mix of widths that is offered."""
    fixed = {key: value for key, value in pins.items() if key not in _SIZES}
    names = [] if "dtype" in pins else dict.fromkeys(("int8", *FORMATS))
    probes = [
        (keys, Spec(**fixed, **keys, pes=1, lanes=1, tile_n=1, tile_m=1))
        for keys in ({}, *({"dtype": name} for name in names))
    ]
    seen = set()
    # Those that need no other key changed come first.
    for keys, probe in sorted(probes, key=lambda entry: not formats(Subject(entry[1])).ok):
        design = repair(Subject(probe), fixed | keys, (formats,))
        if design and keeps(design, fixed):
            widths = (design.a.is_float, *(f.bits for f in (design.a, design.b, design.out)))
            changes = override(probe, design)
            if widths not in seen and not set(changes) & _SIZES:
                seen.add(widths)
                yield keys | changes


def _ports(pins: Mapping[str, Any]) -> list[Keys]:
    """With a second port B is packed, so its tiles need not start on bus words."""
    return [{}] if "b_ports" in pins else [{}, {"b_ports": 2}]


def _layouts(pins: Mapping[str, Any]) -> list[Keys]:
    """With both operands stored along K, only C's tiles need to start on bus words."""
    return [{}] if "layouts" in pins else [{}, {"layouts": ("NT",)}]


def _k_widths(keys: Mapping[str, Any]) -> list[Keys]:
    """The default and, where that is a format's whole block, the parts of it that are offered."""
    if "k_width" in keys:
        return [{}]
    fixed = {key: value for key, value in keys.items() if key not in _SIZES}
    block = Spec(**fixed, pes=1, lanes=1, tile_n=1, tile_m=1).k_width
    return [{}, *({"k_width": block // n} for n in (2, 4) if block // n >= LEAST_GROUP)]


def _buses(pins: Mapping[str, Any], usual: Spec) -> list[Keys]:
    """The default, then ever narrower ones, and last those that are wider than the port."""
    if "bus_bytes" in pins:
        return [{}]
    port = usual.board.port_bytes if usual.board else 64
    widths = sorted(BUS_BYTES, key=lambda width: (width > port, abs(width - port)))
    return [{}, *({"bus_bytes": width} for width in widths)]
