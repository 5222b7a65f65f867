"""The rules on data in and out: `bandwidth` and `drain`."""

from collections.abc import Iterator
from math import ceil

from gemmgen.base.intmath import ceil_div, next_pow2, round_up
from gemmgen.design.keys import BUS_BYTES
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.rules.finding import Finding, Proposal, Subject
from gemmgen.rules.shape import tile_unit
from gemmgen.timing.bounds import Bounds, Tile, bounds
from gemmgen.timing.memory import LEAST_BURST
from gemmgen.timing.prediction import suppliers

#: A loss below this share of the run is not worth a warning.
_NEGLIGIBLE = 0.005
#: A final drain above this share of the run is worth a note.
_LONG_TAIL = 0.1
#: Stands for "long" when there is no work to judge by.
_LONG_K = 1 << 20


def bandwidth(subject: Subject) -> Finding:
    spec = subject.spec
    memory = "device" if spec.board and subject.memory == "ideal" else subject.memory
    long = tuple(Problem(spec.tile_n, _LONG_K, spec.tile_m, layout) for layout in spec.layouts)
    judged = Subject(spec, subject.work or long, memory)
    tiles = [(p.count * t.count, limits, t) for p, limits in judged.bounds for t in limits.tiles]
    if not tiles:
        return Finding("info", "there is no work")
    lost = judged.total(lambda limits: limits.supplied - limits.array)
    where = (
        f"on {spec.board.name}," if spec.board and memory == "device" else f"under {memory} memory,"
    )
    if lost <= _NEGLIGIBLE * judged.cycles:
        _, limits, tile = max(tiles, key=lambda entry: entry[0] * entry[2].memory)
        name, cycles = max(suppliers(limits, tile).items(), key=lambda entry: entry[1])
        return Finding("info", f"{where} the busiest is {name}, at {cycles / tile.array:.0%}")

    _, limits, tile = max(tiles, key=lambda entry: entry[0] * (entry[2].memory - entry[2].array))
    name, cycles = max(suppliers(limits, tile).items(), key=lambda entry: entry[1])
    gops = 2 * sum(p.count * p.macs for p in judged.work) * spec.clock_mhz / 1000
    if subject.work:
        need = (
            f"{ceil(cycles):,} cycles for a tile of {tile.rows} x {tile.cols} that the array "
            f"computes in {tile.array:,}"
        )
    else:
        need = f"{cycles / tile.array:.3g}x as long as the array, even for full tiles and a long K"
    message = (
        f"{where} {name} needs {need}; expect {gops / judged.cycles:,.1f} GOp/s instead of "
        f"{gops / (judged.cycles - lost):,.1f}"
    )
    ways = _less_traffic(spec, limits, tile)
    return Finding("warning", message, ways, harm=lost / judged.cycles)


def _less_traffic(spec: Spec, limits: Bounds, tile: Tile) -> Iterator[Proposal]:
    ratio = tile.memory / tile.array
    grow = next_pow2(ceil(ratio))
    if limits.banks and spec.a_burst < LEAST_BURST:
        yield Proposal({"a_burst": LEAST_BURST}, "bursts long enough for the memory")
    if max(tile.port_cycles) > max(tile.array, *tile.words.values()):
        yield Proposal({"a_burst": ceil_div(spec.a_burst, 2)}, "blocks that divide K more evenly")
    if spec.board and len(set(spec.banks)) < len(set(spec.board.default_banks)):
        yield Proposal({"banks": spec.board.default_banks}, "spread the ports over the banks")
    taller, wider = {"tile_n": spec.tile_n * grow}, {"tile_m": spec.tile_m * grow}
    if tile.words["a"] > tile.words["b"]:
        yield Proposal(wider, "a wider tile reads A less often")
    else:
        yield Proposal(taller, "a taller tile reads B less often")
    if limits.banks:
        yield Proposal(taller | wider, "a larger tile reads both less often")
    if spec.bus_bytes < (spec.board.port_bytes if spec.board else BUS_BYTES[-1]):
        yield Proposal({"bus_bytes": min(spec.bus_bytes * grow, BUS_BYTES[-1])}, "a wider bus")
    why = "only as many multipliers as memory can feed"
    for key in ("lanes", "pes", "k_width"):
        if getattr(spec, key) % grow == 0:
            yield Proposal({key: getattr(spec, key) // grow}, why)
    yield Proposal({"pes": max(int(spec.pes / ratio), 1), "lanes": 1, "k_width": 1}, why)


def drain(subject: Subject) -> Finding:
    spec = subject.spec
    if not subject.work:
        return Finding("info", _drain_in_general(spec))
    lost = subject.total(lambda limits: limits.drained - limits.supplied)
    tail = subject.total(lambda limits: limits.tiles[-1].drain if limits.tiles else 0)
    tail_share = tail / subject.cycles
    if lost <= _NEGLIGIBLE * subject.cycles:
        message = f"the last tile leaves in {tail:,.0f} cycles, {min(tail_share, 1):.1%} of the run"
        stalls = f"the others cost {lost / subject.cycles:.2%}" if lost else "no other costs time"
        if tail_share > _LONG_TAIL and spec.store_elements < spec.per_word(spec.out):
            wider = Proposal({"drain_width": spec.per_word(spec.out)}, "a bus word a cycle")
            return Finding("note", f"{message}, and nothing can hide that", [wider], tail)
        return Finding("info", f"{message}; {stalls}")

    problem, limits = max(subject.bounds, key=lambda e: e[0].count * (e[1].drained - e[1].supplied))
    tile = max(limits.tiles, key=lambda tile: tile.count * tile.drain)
    leaves = f"a tile leaves in {tile.drain:,} cycles, at {spec.store_elements} elements a cycle"
    if tile.drain > tile.array:
        cause = f"but at K = {problem.k} the next is computed in {tile.array:,}"
    else:
        cause = f"and the queues hold only drain_rows = {spec.drain_rows} of {spec.inner_n} rows"
    cost = f"the array stalls for {lost:,.0f} cycles, {lost / subject.cycles:.1%} of the run"
    return Finding("warning", f"{leaves}, {cause}; {cost}", _faster_drain(spec, tile), harm=lost)


def _drain_in_general(spec: Spec) -> str:
    tile = bounds(spec, Problem(spec.tile_n, spec.k_width, spec.tile_m)).tiles[0]
    leaves = f"a tile leaves in {tile.drain:,} cycles"
    if tile.held:
        return f"{leaves}; with drain_rows = {spec.drain_rows} the array waits for {tile.held:,}"
    k = ceil_div(tile.drain, tile.array) * spec.k_width
    return f"{leaves}, hidden behind the next from K = {k:,} up"


def _faster_drain(spec: Spec, tile: Tile) -> Iterator[Proposal]:
    queue = {"drain_rows": spec.inner_n} if spec.drain_rows < spec.inner_n else {}
    factor = next_pow2(max(ceil_div(tile.drain, tile.array), 1))
    word = round_up(spec.per_word(spec.out), spec.lanes)
    width = min(spec.drain_elements * factor, word) if factor > 1 else word
    if queue and factor == 1:
        yield Proposal(queue, "queue a whole tile, so that it leaves during the next")
    if width > spec.drain_width:
        yield Proposal({"drain_width": width, **(queue if factor > 1 else {})}, "a wider drain")
    short = next_pow2(ceil_div(tile.words["out"], tile.array))
    if short > 1:
        why = "only as many multipliers as the C port can serve"
        pes = max(spec.pes // short, 1)
        tile_n = round_up(spec.tile_n, tile_unit(spec, "tile_n", pes))
        whole = {"drain_rows": tile_n // pes, "drain_width": word}
        yield Proposal({"pes": pes, "tile_n": tile_n, **whole}, why)
    elif queue and factor > 1:
        yield Proposal(queue, "queue a whole tile")
