"""The rules on data in and out: `bandwidth` and `drain`."""

from collections import Counter
from collections.abc import Iterator
from math import ceil

from gemmgen.base.units import plural
from gemmgen.design.keys import B_PORTS, BUS_BYTES
from gemmgen.design.placement import default_banks
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.rules.finding import NEGLIGIBLE, Finding, Proposal, Subject
from gemmgen.rules.shape import has_masters_for, tile_unit
from gemmgen.timing.bounds import bounds
from gemmgen.timing.limits import Bounds, Tile
from gemmgen.timing.memory import LEAST_BURST
from gemmgen.timing.prediction import suppliers
from gemmgen_runtime.intmath import ceil_div, next_pow2, round_up

#: A final drain above this share of the run is worth a note.
_LONG_TAIL = 0.1


def bandwidth(subject: Subject) -> Finding:
    spec = subject.spec
    memory, judged = subject.memory, subject.or_long_work
    tiles = [(p.count * t.count, limits, t) for p, limits in judged.bounds for t in limits.tiles]
    if not tiles:
        return Finding("info", "there is no work")
    lost = judged.total(lambda limits: limits.supplied - limits.array)
    where = (
        f"on {spec.board.name}," if spec.board and memory == "device" else f"under {memory} memory,"
    )
    if lost <= NEGLIGIBLE * judged.cycles:
        name, share = _busiest(judged)
        return Finding("info", f"{where} the busiest is {name}, for {share:.0%} of the run")

    _, limits, tile = max(
        tiles, key=lambda entry: entry[0] * (entry[2].memory_cycles - entry[2].array_cycles)
    )
    name, cycles = max(suppliers(limits, tile).items(), key=lambda entry: entry[1])
    run = judged.predicted_cycles if subject.predict and subject.work else judged.cycles
    gops = 2 * judged.macs * spec.clock_mhz / 1000 / run
    if cycles <= tile.array_cycles:
        cause = "memory keeps up within a tile, but the array waits for data between tiles"
    elif limits.is_window_engine:
        cause = (
            f"{name} needs {plural(ceil(cycles), 'cycle')} for a call that the window engine "
            f"computes in {tile.array_cycles:,}"
        )
    elif subject.work:
        cause = (
            f"{name} needs {plural(ceil(cycles), 'cycle')} for a tile of {tile.rows} x {tile.cols} "
            f"that the array computes in {tile.array_cycles:,}"
        )
    else:
        cause = (
            f"{name} needs {cycles / tile.array_cycles:.3g}x as long as the array, even for "
            "full tiles and a long K"
        )
    speed, unhindered = f"{gops:,.1f}", f"{gops * judged.cycles / (judged.cycles - lost):,.1f}"
    if speed == unhindered:
        outcome = f"that costs {lost / judged.cycles:.1%} of the run, so expect {speed} GOp/s"
    else:
        outcome = f"expect {speed} GOp/s instead of {unhindered}"
    message = f"{where} {cause}; {outcome}"
    return Finding("warning", message, _less_traffic(spec, limits, tile))


def _busiest(subject: Subject) -> tuple[str, float]:
    """The port, bank or feeder with the most to do, and the share of the run that it needs."""
    busy: Counter[str] = Counter()
    for problem, limits in subject.bounds:
        for tile in limits.tiles:
            for name, cycles in suppliers(limits, tile).items():
                busy[name] += problem.count * tile.count * cycles
    name, cycles = busy.most_common(1)[0]
    return name, cycles / max(subject.cycles, cycles)


def _less_traffic(spec: Spec, limits: Bounds, tile: Tile) -> Iterator[Proposal]:
    ratio = tile.memory_cycles / tile.array_cycles
    grow = next_pow2(ceil(ratio))
    if limits.banks and spec.a_burst < LEAST_BURST:
        yield Proposal({"a_burst": LEAST_BURST}, "bursts long enough for the memory")
    if max(tile.port_cycles) > max(tile.array_cycles, *tile.words.values()):
        yield Proposal({"a_burst": ceil_div(spec.a_burst, 2)}, "blocks that divide K more evenly")
    if spec.board and spec.banks != (own := default_banks(spec, spec.board)):
        yield Proposal({"banks": own}, "spread the ports over the banks")
    taller, wider = {"tile_n": spec.tile_n * grow}, {"tile_m": spec.tile_m * grow}
    if tile.words["a"] > tile.words["b"] / spec.b_ports:
        yield Proposal(wider, "a wider tile reads A less often")
    else:
        yield Proposal(taller, "a taller tile reads B less often")
        more = [n for n in B_PORTS if 1 < n / spec.b_ports <= 2 * grow]
        for ports in [n for n in more if has_masters_for(spec, b_ports=n)][-2:]:
            yield Proposal({"b_ports": ports}, "more ports for B")
    if limits.banks:
        yield Proposal(taller | wider, "a larger tile reads both less often")
    widest = spec.board.port_bytes if spec.board else BUS_BYTES[-1]
    if spec.bus_bytes < widest:
        yield Proposal({"bus_bytes": min(spec.bus_bytes * grow, widest)}, "a wider bus")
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
    tail = subject.total(lambda limits: limits.tiles[-1].drain_cycles if limits.tiles else 0)
    tail_share = tail / subject.cycles
    if lost <= NEGLIGIBLE * subject.cycles:
        calls = sum(problem.count for problem in subject.work)
        leaves = "the last tile leaves" if calls == 1 else f"the {calls:,} calls' last tiles leave"
        message = f"{leaves} in {plural(round(tail), 'cycle')}, {min(tail_share, 1):.1%} of the run"
        stalls = f"the others cost {lost / subject.cycles:.2%}" if lost else "no other costs time"
        if tail_share > _LONG_TAIL and spec.store_elements < spec.per_word(spec.out):
            wider = Proposal({"drain_width": spec.per_word(spec.out)}, "a bus word a cycle")
            return Finding("note", f"{message}, and nothing can hide that", [wider])
        return Finding("info", f"{message}; {stalls}")

    problem, limits = max(subject.bounds, key=lambda e: e[0].count * (e[1].drained - e[1].supplied))
    tile = max(limits.tiles, key=lambda tile: tile.count * tile.drain_cycles)
    rate = plural(spec.store_elements, "element")
    leaves = f"a tile leaves in {plural(tile.drain_cycles, 'cycle')}, at {rate} a cycle"
    if limits.is_window_engine:
        cause = f"but the window engine computes it in {tile.array_cycles:,}"
    elif tile.drain_cycles > tile.array_cycles:
        cause = f"but at K = {problem.k} the next is computed in {tile.array_cycles:,}"
    else:
        cause = f"and the queues hold only drain_rows = {spec.drain_rows} of {spec.inner_n}"
    stall = plural(round(lost), "cycle")
    cost = f"in all, the array stalls for {stall}, {lost / subject.cycles:.1%} of the run"
    return Finding("warning", f"{leaves}, {cause}; {cost}", _faster_drain(spec, tile))


def _drain_in_general(spec: Spec) -> str:
    tile = bounds(spec, Problem(spec.tile_n, spec.k_width, spec.tile_m)).tiles[0]
    leaves = f"a tile leaves in {plural(tile.drain_cycles, 'cycle')}"
    if tile.queue_stall:
        waits = f"the array waits for {tile.queue_stall:,}"
        return f"{leaves}; with drain_rows = {spec.drain_rows} {waits}"
    k = ceil_div(tile.drain_cycles, tile.array_cycles) * spec.k_width
    return f"{leaves}, hidden behind the next from K = {k:,} up"


def _faster_drain(spec: Spec, tile: Tile) -> Iterator[Proposal]:
    queue = {"drain_rows": spec.inner_n} if spec.drain_rows < spec.inner_n else {}
    factor = next_pow2(max(ceil_div(tile.drain_cycles, tile.array_cycles), 1))
    word = round_up(spec.per_word(spec.out), spec.lanes)
    width = min(spec.drain_elements * factor, word) if factor > 1 else word
    if queue and factor == 1:
        yield Proposal(queue, "queue a whole tile, so that it leaves during the next")
    if width > spec.drain_width:
        yield Proposal({"drain_width": width, **(queue if factor > 1 else {})}, "a wider drain")
    short = next_pow2(ceil_div(tile.words["out"], tile.array_cycles))
    if short > 1:
        why = "only as many multipliers as the C port can serve"
        pes = max(spec.pes // short, 1)
        tile_n = round_up(spec.tile_n, tile_unit(spec, "tile_n", pes))
        whole = {"drain_rows": tile_n // pes, "drain_width": word}
        yield Proposal({"pes": pes, "tile_n": tile_n, **whole}, why)
    elif queue and factor > 1:
        yield Proposal(queue, "queue a whole tile")
