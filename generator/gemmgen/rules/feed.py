"""The rules on the length of a step: `feed`, `edge` and `hazard`."""

from collections.abc import Iterator
from functools import partial

from gemmgen.base.units import plural
from gemmgen.design import datapath
from gemmgen.design.feed import is_fed, least_a_width, round_feed_cycles
from gemmgen.design.spec import Spec
from gemmgen.rules.finding import Finding, Proposal, Subject
from gemmgen.rules.shape import tile_unit, widest_a
from gemmgen.timing.limits import Bounds, Tile
from gemmgen.timing.sizes import least_step
from gemmgen_runtime.intmath import ceil_div, is_pow2, next_pow2, round_up

#: Most ragged work has a corner tile with short steps, so only this share of the run is reported.
_NOTABLE_BUBBLES = 0.1


def feed(subject: Subject) -> Finding:
    spec = subject.spec
    rows = spec.pes * spec.inner_n  # tile_n, unless the tiling rule is broken too
    fed, step = ceil_div(rows, spec.a_width), spec.step_cycles
    if is_fed(spec.pes, spec.a_width, spec.inner_m):
        return Finding(
            "info", f"a column of A is fed in {plural(fed, 'cycle')}, within a step of {step:,}"
        )
    message = (
        f"feeding a column of A takes {fed:,} cycles (tile_n / a_width = {rows} / "
        f"{spec.a_width}), but computing a step takes only {step:,} (inner_n * inner_m = "
        f"{spec.inner_n} * {spec.inner_m}), so the array waits for A and runs "
        f"{fed / step:.3g}x slower"
    )
    if spec.allow_stall:
        return Finding("warning", f"{message}; allow_stall accepts that", _ways(spec))
    return Finding("error", f"{message}; allow_stall would accept that", _ways(spec))


def _ways(spec: Spec) -> Iterator[Proposal]:
    """Each proposal meets the feed rule."""
    width, widest = next_pow2(least_a_width(spec.pes, spec.inner_m)), widest_a(spec)
    if width <= widest:
        yield Proposal({"a_width": width}, f"send {width} elements of A down the chain per cycle")
    elif widest > spec.a_width:
        both = {"a_width": widest, **_wider_tile(spec, round_feed_cycles(spec.pes, widest))}
        yield Proposal(both, "the widest A path, and a wider tile for the rest")
    yield _shifted(spec, round_feed_cycles(spec.pes, spec.a_width))
    for pes in _most_pes(spec, spec.inner_m, spec.a_width):
        yield Proposal({"pes": pes}, "fewer PEs")
    lanes = spec.tile_m * spec.a_width // spec.pes
    if lanes:
        yield Proposal({"lanes": lanes if is_pow2(lanes) else next_pow2(lanes) // 2}, "fewer lanes")
    if width > widest and spec.pes % width == 0 and not spec.board:
        wider_bus = {"a_width": width, "bus_bytes": width * spec.k_width * spec.a.bits // 8}
        yield Proposal(wider_bus, "a wider A path on a wider bus")


def _most_pes(spec: Spec, words: int, width: int) -> list[int]:
    """The longest chain, if any, that keeps the tile and is fed during a row of `words`."""
    return [pes for pes in range(width, words * width + 1, width) if spec.tile_n % pes == 0][-1:]


def _wider_tile(spec: Spec, inner_m: int) -> dict[str, int]:
    """A tile of at least `inner_m` words per row, and of the same area if tile_n can give way."""
    tile_m = round_up(inner_m * spec.lanes, tile_unit(spec, "tile_m"))
    unit = tile_unit(spec, "tile_n")
    return {"tile_n": max(spec.tile_n * spec.tile_m // tile_m // unit, 1) * unit, "tile_m": tile_m}


def _shifted(spec: Spec, inner_m: int) -> Proposal:
    tile = _wider_tile(spec, inner_m)
    shifts = tile["tile_n"] < spec.tile_n
    return Proposal(tile, "shift tile area from N to M" if shifts else "a wider tile")


def edge(subject: Subject) -> Finding:
    spec = subject.spec
    if not subject.work:
        least = (round_feed_cycles(spec.pes, spec.a_width) - 1) * spec.lanes + 1
        if least == 1:
            return Finding("info", "an edge tile of any width is fed in time")
        return Finding("info", f"an edge tile is fed in time if it has {least} columns or more")
    starved = [
        (problem.count * tile.count * (tile.fed_cycles - tile.multiply_cycles), problem, tile)
        for problem, limits in subject.bounds
        for tile in limits.tiles
        if tile.cols < spec.tile_m and tile.fed_cycles > tile.multiply_cycles
    ]
    if not starved:
        return Finding("info", "no edge tile waits for A")
    lost = sum(cycles for cycles, _, _ in starved)
    _, problem, tile = max(starved, key=lambda entry: entry[0])
    steps = ceil_div(problem.k, spec.k_width)
    name = f" ({problem.name})" if problem.name else ""
    others = " with the other such tiles" if len({call for _, call, _ in starved}) > 1 else ""
    message = (
        f"M = {problem.m}{name} leaves an edge tile of {plural(tile.cols, 'column')}, where a step "
        f"computes for {plural(tile.multiply_cycles // steps, 'cycle')} "
        f"but A takes {tile.fed_cycles // steps:,}; "
        f"that costs {plural(lost, 'cycle')}{others}, {lost / subject.cycles:.1%} of the run"
    )
    return Finding("warning", message, _edge_ways(spec, problem.m, tile.cols))


def _edge_ways(spec: Spec, m: int, cols: int) -> Iterator[Proposal]:
    words = ceil_div(cols, spec.lanes)
    width = min(next_pow2(least_a_width(spec.pes, words)), widest_a(spec))
    if width > spec.a_width:
        yield Proposal({"a_width": width}, "a wider A path")
    if m > spec.tile_m:
        even = round_up(ceil_div(m, ceil_div(m, spec.tile_m)), tile_unit(spec, "tile_m"))
        yield Proposal({"tile_m": even}, "tiles of more equal width")
    if not is_fed(spec.pes, width, words):
        for pes in _most_pes(spec, words, width):
            yield Proposal({"pes": pes, "a_width": width}, "only as many PEs as A can feed")


def hazard(subject: Subject) -> Finding:
    spec = subject.spec
    step = spec.step_cycles
    rtl, hls = datapath.hazard_cycles(spec), datapath.hls_hazard_cycles(spec)
    needs = {"the RTL": rtl, "HLS": hls}
    latency = f"{rtl} cycles in the RTL and {hls} in HLS"
    if spec.target != "both":
        output = "HLS" if spec.target == "hls" else "the RTL"
        needs, latency = {output: needs[output]}, f"{needs[output]} cycles in {output}"
    if step >= max(needs.values()):
        return _short_steps(subject) or Finding(
            "info", f"a step of {plural(step, 'cycle')} covers the accumulate loop ({latency})"
        )
    slower = " and ".join(
        f"{output} {need / step:.3g}x" for output, need in needs.items() if need > step
    )
    message = (
        f"a step is inner_n * inner_m = {spec.inner_n} * {spec.inner_m} = {plural(step, 'cycle')}, "
        f"but the accumulate loop takes {latency}; bubbles keep the sums right, and make {slower} "
        "slower"
    )
    return Finding("warning", message, _longer_step(spec, max(needs.values())))


def _short_steps(subject: Subject) -> Finding | None:
    """An edge tile has shorter steps than a full one, so the work may need bubbles all the same."""
    spec, losses = subject.spec, []
    for output in spec.outputs_on_chip if subject.work else ():
        timed = (
            subject if output == spec.main_output else subject.with_design(spec.as_output(output))
        )
        most = subject.total(partial(_most_bubbles, spec, least_step(timed.spec)))
        if most <= _NOTABLE_BUBBLES * subject.total(lambda limits: limits.compute):
            continue  # which saves timing a long workload in the other output
        lost = timed.total(_bubbles)
        losses.append((lost / timed.cycles, lost, timed))
    share, lost, timed = max(losses, key=lambda loss: loss[0], default=(0, 0, subject))
    if share <= _NOTABLE_BUBBLES:
        return None
    problem, limits = max(timed.bounds, key=lambda call: call[0].count * _bubbles(call[1]))
    tile = max(limits.tiles, key=lambda tile: tile.count * (tile.array_cycles - tile.fed_cycles))
    rounds, words = ceil_div(tile.rows, spec.pes), ceil_div(tile.cols, spec.lanes)
    need, name = least_step(timed.spec), f" ({problem.name})" if problem.name else ""
    message = (
        f"N = {problem.n} and M = {problem.m}{name} leave a tile of {tile.rows} x {tile.cols}, "
        f"whose step is {plural(rounds * words, 'cycle')}, but the accumulate loop takes {need} in "
        f"{'HLS' if timed.spec.main_output == 'hls' else 'the RTL'}; bubbles cost "
        f"{plural(round(lost), 'cycle')}, {share:.0%} of the run"
    )
    return Finding("warning", message, _fewer_bubbles(spec, tile, need))


def _most_bubbles(spec: Spec, least: int, limits: Bounds) -> float:
    """If nothing hid them, and no step could take fewer than `least` cycles."""
    cycles = ceil_div(limits.extent.k, spec.k_width) * least
    return float(sum(tile.count * max(cycles - tile.multiply_cycles, 0) for tile in limits.tiles))


def _bubbles(limits: Bounds) -> float:
    """Those that cost time: a tile that waits for memory anyway loses nothing by them."""
    return float(
        sum(
            tile.count * max(tile.array_cycles - max(tile.fed_cycles, tile.operand_cycles, 1), 0)
            for tile in limits.tiles
        )
    )


def _fewer_bubbles(spec: Spec, tile: Tile, need: int) -> Iterator[Proposal]:
    """A smaller array takes longer over each step, and a wider `k_width` has fewer of them."""
    for lanes in (spec.lanes >> shift for shift in range(spec.lanes.bit_length())):
        rounds = ceil_div(need, ceil_div(tile.cols, lanes))
        if not (pes := _most_pes(spec, min(spec.pes, tile.rows // rounds), 1)):
            continue
        smaller = {"pes": pes[0], "lanes": lanes}
        if lanes < spec.lanes and not spec.acc.is_float:
            deeper = {"k_width": spec.k_width * spec.lanes // lanes}
            yield Proposal(smaller | deeper, "more of K in each lane")
        yield Proposal(smaller, "only as many multipliers as that tile keeps busy")


def _longer_step(spec: Spec, cycles: int) -> Iterator[Proposal]:
    tile_m = round_up(ceil_div(cycles, spec.inner_n) * spec.lanes, tile_unit(spec, "tile_m"))
    tile_n = round_up(ceil_div(cycles, spec.inner_m) * spec.pes, tile_unit(spec, "tile_n"))
    yield Proposal({"tile_m": tile_m}, "a wider tile")
    yield Proposal({"tile_n": tile_n}, "a taller tile")


def explain_feed(spec: Spec) -> str:
    """The feed rule, derived with this design's numbers."""
    have, need = spec.tile_m * spec.a_width, spec.pes * spec.lanes
    sign = ">=" if is_fed(spec.pes, spec.a_width, spec.inner_m) else "<"
    verdict = (
        f"holds: this tile and A path can keep {plural(have, 'lane')} busy, "
        f"and the array has {need:,}."
        if sign == ">="
        else f"is broken: this tile and A path can keep only {have:,} of {need:,} lanes busy."
    )
    step, feed = plural(spec.step_cycles, "cycle"), plural(spec.feed_cycles, "cycle")
    return f"""\
The feed rule, with this design's numbers:

1. The array holds a {spec.tile_n} x {spec.tile_m} tile of C. A step adds one outer product to it:
   a column of A ({plural(spec.tile_n, "element")}) times a row of B ({spec.tile_m}).
2. Each PE owns inner_n = tile_n / pes = {spec.tile_n} / {spec.pes} = {plural(spec.inner_n, "row")},
   each of inner_m = tile_m / lanes = {spec.tile_m} / {spec.lanes} = {plural(spec.inner_m, "word")}.
   At one word a cycle, a step takes {spec.inner_n} * {spec.inner_m} = {step}.
3. Meanwhile the next column of A passes down the chain, a_width elements a cycle.
   That takes tile_n / a_width = {spec.tile_n} / {spec.a_width} = {feed}.
4. The array never waits if the step is the longer of the two:
       inner_n * inner_m >= tile_n / a_width      here {spec.step_cycles} {sign} {spec.feed_cycles}
5. Both sides grow with tile_n, so it cancels, and a taller tile never helps:
       tile_m * a_width >= pes * lanes            here {spec.tile_m} * {spec.a_width} {sign} \
{spec.pes} * {spec.lanes}

The rule {verdict}"""
