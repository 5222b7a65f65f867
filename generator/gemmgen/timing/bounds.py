"""Closed-form cycle bounds: how long each part of the machine needs for each kind of tile.

A problem has at most four kinds of tile (full, bottom edge, right edge, corner), so the cost does
not grow with its size. The arithmetic works on numbers and on arrays of designs alike; see `Sizes`.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, reduce

from gemmgen.design import buffers
from gemmgen.design.feed import round_feed_cycles
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.timing import stages
from gemmgen.timing.limits import Bounds, Tile
from gemmgen.timing.memory import LATENCY, UnitMemory, wiring
from gemmgen.timing.shares import Extent, shares
from gemmgen.timing.sizes import SCALAR, Number, Sizes
from gemmgen.timing.transfers import Feed, Transfers, table_words
from gemmgen_runtime.intmath import ceil_div

#: The cycle in which the first word of an operand arrives.
_FIRST_WORD = stages.FIRST_REQUEST + stages.SKID + LATENCY

#: A part that needs at least this share of the array's time may stall it now and then. A bank may
#: do so far sooner, since a burst can wait there behind all that the other ports have asked for.
_CLOSE = 0.6
_CLOSE_BANK = 0.2


def bounds(
    spec: Spec, problem: Problem, memory: str = "ideal", sizes: Sizes | None = None
) -> Bounds:
    """Those of the slowest unit. `sizes` replace the spec's own, except in the window engine.

    Every built-in step is on, but for those that a problem switches itself.
    """
    if sizes is None:
        return _remembered(spec, spec.board, problem.call, memory)
    problem = as_timed(spec, problem)
    if 0 in (problem.n, problem.m, problem.batch):
        idle = wiring(spec, memory).seen_by(0, [1] * spec.units)
        return Bounds((), problem, Extent.of(problem), idle, fill=stages.EMPTY_CALL)
    if problem.windows:
        from gemmgen.timing.images import image_bounds

        return image_bounds(spec, sizes, problem, memory)
    return slowest_unit(spec, sizes, problem, shares(spec, problem, sizes), memory)


def as_timed(spec: Spec, problem: Problem) -> Problem:
    """As the design runs it, with the K of the kernel's call. Work for the host becomes empty."""
    if not (problem.windows or problem.table or problem.residual):
        return problem
    own = problem.as_run_on(spec)
    if own is None:
        return replace(problem, n=0, windows=None)
    return replace(own, k=own.windows.terms(spec)) if own.windows else own


def slowest_unit(
    spec: Spec, sizes: Sizes, problem: Problem, cut: Sequence[Extent], memory: str
) -> Bounds:
    """`cut` has a share for each unit, the largest first."""
    xp, wires, found = sizes.xp, wiring(spec, memory), []
    units = set(wires.distinct_units)
    if problem.windows and xp is SCALAR:  # a later unit may have as many results, from more rows
        units.update(cut.index(share) for share in cut if share.elements >= cut[0].elements)
    for unit in sorted(units):
        own = cut[unit].elements
        if xp.max(own == 0):
            continue
        seen = wires.seen_by(unit, [share.elements / own for share in cut])
        limits = unit_bounds(spec, sizes, problem, cut[unit], seen)
        found.append(limits._replace(unit=unit, cut=cut))
    return max(found, key=lambda limits: xp.max(limits.cycles))


@lru_cache(maxsize=4096)
def _remembered(spec: Spec, _board: object, problem: Problem, memory: str) -> Bounds:
    """The rules and the prediction ask for the same bounds. A device file may change meanwhile."""
    return bounds(spec, problem, memory, Sizes.of(spec))


def unit_bounds(
    spec: Spec, sizes: Sizes, problem: Problem, extent: Extent, memory: UnitMemory
) -> Bounds:
    """Of a unit that computes `extent`, in matrices with the layout and pitches of `problem`."""
    if extent.is_window_engine:
        from gemmgen.timing.window_engine import engine_bounds

        return engine_bounds(spec, sizes, problem, extent, memory)
    xp, larger = sizes.xp, sizes.xp.maximum
    transfers = Transfers(spec, sizes, problem, extent, memory)
    across = _split(sizes, extent.m, sizes.tile_m)
    columns = [(cols, count, transfers.feed("b", cols)) for cols, count in across]
    bands = []
    for rows, down in _split(sizes, extent.n, sizes.tile_n):
        a = transfers.feed("a", rows)
        bands.append(
            [
                _tile(spec, sizes, transfers, memory, rows, cols, extent.batch * down * n, (a, b))
                for cols, n, b in columns
            ]
        )
    tiles = [tile for band in bands for tile in band]

    # Every tile but the first is computed while the one before it leaves.
    supplied = drained = tiles[0].supplied_cycles
    contested = tiles[-1].output_stall
    for done, following, times in _successions(sizes, bands):
        supply, period, is_clear = _period(sizes, done, following)
        supplied, drained = supplied + times * supply, drained + times * period
        contested = contested + times * xp.where(is_clear, 0, period)
    for tile in tiles:
        contested = larger(contested, xp.where(_has_time(sizes, tile), 0, tile.array_cycles))

    return Bounds(
        tuple(tiles),
        problem,
        extent,
        memory,
        compute=sum(tile.count * tile.multiply_cycles for tile in tiles),
        fed=sum(tile.count * tile.fed_cycles for tile in tiles),
        array=sum(tile.count * tile.array_cycles for tile in tiles),
        supplied=supplied,
        drained=drained,
        fill=_fill(sizes, transfers, memory, tiles),
        tail=_tail(spec, sizes, transfers, tiles[-1]),
        contested=contested,
        other_words={"c": table_words(spec, problem)},
    )


def _split(sizes: Sizes, length: Number, tile: Number) -> list[tuple[Number, Number]]:
    """The size and number of the tiles along one axis: all but the last, if any, and the last."""
    before = ceil_div(length, tile) - 1
    last = (length - before * tile, 1)
    return [(sizes.xp.minimum(tile, length), before), last] if sizes.xp.any(before) else [last]


def _successions(sizes: Sizes, bands: list[list[Tile]]) -> Iterator[tuple[Tile, Tile, Number]]:
    """Which tile follows which, and how often. `bands` are the upper rows of tiles and the last."""
    smaller = sizes.xp.minimum
    for band in bands:
        if len(band) > 1:
            full, edge = band
            to_edge = smaller(full.count, edge.count)
            yield full, full, full.count - to_edge
            yield full, edge, to_edge
    upper, last = bands[0], bands[-1]
    items = last[-1].count
    if upper is not last:
        to_last = smaller(upper[-1].count, items)
        yield upper[-1], upper[0], upper[-1].count - to_last
        yield upper[-1], last[0], to_last
    if sizes.xp.any(items > 1):
        yield last[-1], upper[0], items - 1


def _has_time(sizes: Sizes, tile: Tile) -> Number:
    """Whether the tile's own operands come well within the array's time."""
    reads = (a - b for a, b in zip(tile.bank_cycles, tile.bank_c_cycles, strict=True))
    banks = reduce(sizes.xp.maximum, reads, 0)
    return sizes.xp.maximum(tile.operand_cycles / _CLOSE, banks / _CLOSE_BANK) < tile.array_cycles


def _period(sizes: Sizes, done: Tile, following: Tile) -> tuple[Number, Number, Number]:
    """The time in which one tile leaves and the next is computed.

    Returns it without the drain and with it, and whether the array is clearly the slowest part.
    """
    larger = sizes.xp.maximum
    a_port, b_port, _ = following.port_cycles
    ports = larger(larger(a_port, b_port), larger(following.operand_cycles, done.port_cycles[-1]))
    banks = 0
    for bank, cycles in enumerate(following.bank_cycles):
        banks = larger(banks, cycles - following.bank_c_cycles[bank] + done.bank_c_cycles[bank])
    supply = larger(following.supplied_cycles, larger(ports, banks))
    # While the array waits for the drain, the feeders read ahead for the next tile.
    stalling = done.output_stall + larger(
        following.array_cycles, following.operand_cycles * following.unbuffered_share
    )
    period = larger(larger(supply, stalling), larger(done.output_cycles, done.handshake_cycles))
    has_time = larger(larger(ports, done.output_cycles) / _CLOSE, banks / _CLOSE_BANK) < period
    return supply, period, has_time & (period == following.array_cycles)


def _tile(
    spec: Spec,
    sizes: Sizes,
    transfers: Transfers,
    memory: UnitMemory,
    rows: Number,
    cols: Number,
    count: Number,
    feeds: tuple[Feed, Feed],
) -> Tile:
    larger, smaller = sizes.xp.maximum, sizes.xp.minimum
    steps, has_terms, (a, b) = transfers.steps, transfers.k > 0, feeds

    # A round gives each PE one row, and lasts until its words are done and the next A is there.
    row_words = ceil_div(cols, sizes.lanes)
    rounds = ceil_div(rows, sizes.pes)
    last_rows = rows - (rounds - 1) * sizes.pes
    first_round = larger(row_words, round_feed_cycles(smaller(rows, sizes.pes), sizes.a_width))
    last_round = larger(row_words, round_feed_cycles(last_rows, sizes.a_width))
    step = (rounds - 1) * first_round + last_round
    is_hls = spec.main_output == "hls"
    if is_hls:  # its PEs queue A, so a short last round makes up for the others
        step = larger(rounds * row_words, round_feed_cycles(rows, sizes.a_width))
    array = larger(steps * step + larger(steps - 1, 0) * larger(sizes.hazard - step, 0), 1)
    b_beats = steps * ceil_div(cols, transfers.b_width)
    b_feed = sizes.xp.where(transfers.b_width < sizes.lanes, b_beats, 0)

    side, out = transfers.side_reads(rows, cols), transfers.written(rows, cols)
    c_cycles = larger(transfers.port_cycles(side), transfers.port_cycles(out))
    if is_hls:  # its transposer frees a word at a time, so a short block takes only its own room
        port_cycles = (a.cycles, b.cycles, c_cycles)
    else:
        port_cycles = (_loading(sizes, steps, a, array), _loading(sizes, steps, b, array), c_cycles)
    operands = larger(larger(a.cycles, b.cycles), b_feed)
    row_drain = ceil_div(cols, smaller(sizes.drain_elements, transfers.out_per_word))
    leaving = larger(rows * row_drain, c_cycles)
    bank_cycles, bank_results = [], []
    for _, rate, claims in memory.banks:
        reads = (claims.get("a", 0) * a.traffic.cost + claims.get("b", 0) * b.traffic.cost) / rate
        results = claims.get("c", 0) * (side.cost + out.cost) / rate
        operands, leaving = larger(operands, reads), larger(leaving, results)
        bank_cycles.append(reads + results)
        bank_results.append(results)

    # A row of the queues is free again once its sums have been made and its slots sent.
    row_slots = ceil_div(cols, sizes.drain_elements)
    reuse = row_words + sizes.sums_to_queue + stages.CREDIT - 1
    queue_turn = (rounds * reuse + rows * row_slots) / sizes.drain_rows if has_terms else 0
    unqueued = larger(rounds - sizes.drain_rows, 0)
    # The array waits for each round that finds no queue, until all but the buffered sums are out.
    stall = unqueued * larger(queue_turn / rounds - first_round, 0)
    in_drain = sizes.drain_depth / row_slots
    in_writer = (buffers.WRITE_DEPTH - buffers.WRITE_BURST) * rows / out.words
    for row_cycles, buffered in ((row_drain, in_drain), (leaving / rows, in_drain + in_writer)):
        head_start = larger(buffered * row_cycles - sizes.pes - stages.DRAIN, 0)
        stall = larger(stall, unqueued * (row_cycles * sizes.pes - first_round) - head_start)
    if is_hls:  # it has no credits to wait for, and no buffer behind the queues
        queue_turn, stall = 0, unqueued * larger(leaving / rows * sizes.pes - first_round, 0)
    emptying = larger(leaving, step - first_round + last_rows * row_drain)
    return Tile(
        rows,
        cols,
        count,
        multiply_cycles=steps * rounds * row_words,
        fed_cycles=steps * step,
        array_cycles=array,
        b_feeder_cycles=b_feed,
        words={
            "a": a.traffic.words,
            "b": b.traffic.words * spec.b_ports,
            "c": side.words,
            "out": out.words,
        },
        port_cycles=port_cycles,
        bank_cycles=tuple(bank_cycles),
        bank_c_cycles=tuple(bank_results),
        memory_cycles=reduce(larger, (*port_cycles, *bank_cycles), operands),
        operand_cycles=operands,
        supplied_cycles=larger(array, operands),
        drain_cycles=rows * row_drain,
        queue_stall=unqueued * larger(sizes.pes * row_drain - row_words, 0),
        output_cycles=leaving,
        unbuffered_share=larger(_unbuffered(sizes, a), _unbuffered(sizes, b)),
        output_stall=stall if has_terms else 0,
        handshake_cycles=larger(larger(queue_turn, rows * row_slots + 1), transfers.side_turn),
        last_sums_delay=emptying + row_words - step if has_terms else leaving,
        feeds=feeds,
        c_bursts=side.bursts + out.bursts,
    )


def _unbuffered(sizes: Sizes, feed: Feed) -> Number:
    """The last block of the tile before still takes up its slot."""
    return 1 - (feed.ahead - feed.first_words) / sizes.xp.maximum(feed.words, 1)


def _loading(sizes: Sizes, steps: Number, feed: Feed, array: Number) -> Number:
    """A port's time for an operand that comes in blocks.

    Each block loads while the one before is used, so a short last block cannot hide the next
    tile's first. Where the array never notices that, this is just the port's own time.
    """
    larger = sizes.xp.maximum
    full = feed.blocks - 1
    if not sizes.xp.any(full):
        return feed.cycles
    load = feed.cycles * feed.first_words / feed.words
    last_use = array * feed.last_steps / steps
    use, last_load = (array - last_use) / larger(full, 1), feed.cycles - full * load
    paced = (full - 1) * larger(load, use) + larger(last_load, use) + larger(load, last_use)
    return larger(feed.cycles, (full > 0) * (paced > array + 0.5) * paced)


def _fill(sizes: Sizes, transfers: Transfers, memory: UnitMemory, tiles: list[Tile]) -> Number:
    """What the first tile takes beyond its share of the steady pace."""
    if not transfers.k:
        return stages.FIRST_TILE
    larger, smaller, first = sizes.xp.maximum, sizes.xp.minimum, tiles[0]
    a, b = first.feeds
    wait = 0
    for role, feed, rival_role, rival in (("a", a, "b", b), ("b", b, "a", a)):
        # When the first block is there, and when the last. Meanwhile the other operand gets its
        # turns at a shared bank, until it has read as far ahead of the array as it can.
        loading, loaded = feed.first_words / memory.port_rate, feed.cycles
        own, other, last_share = feed.traffic, rival.traffic, feed.last_steps / transfers.steps
        in_all = sum(tile.count * tile.feeds[role == "a"].traffic.words for tile in tiles)
        ahead = smaller(rival.ahead, in_all)
        early = smaller(
            larger(feed.first_words / larger(own.burst_length, 1), 1) * other.burst_length, ahead
        )
        late = smaller(other.words * (1 - last_share) + ahead, other.words)
        late = smaller(own.bursts * other.burst_length, late)
        for _, rate, claims in memory.banks:
            if role in claims:
                price = claims[role] * own.price
                rival_price = claims.get(rival_role, 0) * other.price
                loading = larger(loading, (feed.first_words * price + early * rival_price) / rate)
                loaded = larger(loaded, (own.words * price + late * rival_price) / rate)
        done = larger(loading + first.array_cycles, loaded + last_share * first.array_cycles)
        wait = larger(wait, feed.delay + larger(done - first.supplied_cycles, 0))
    return _FIRST_WORD - 1 + wait


def _tail(spec: Spec, sizes: Sizes, transfers: Transfers, last: Tile) -> Number:
    """From the end of the array's work to done."""
    larger, smaller = sizes.xp.maximum, sizes.xp.minimum
    reads_memory = bool(transfers.side_arrays or transfers.matrices_read)
    to_epilogue = sizes.sums_to_queue - 1 + sizes.pes + stages.DRAIN
    # A burst leaves once all its words are there, and may queue behind a longer one.
    row = ceil_div(last.cols, transfers.out_per_word)
    last_burst = (row - 1) % buffers.WRITE_BURST + 1
    slower = last.drain_cycles / last.rows / row - 1
    sending = larger(last_burst, smaller(row, buffers.WRITE_BURST) - slower * last_burst)
    to_memory = stages.epilogue(spec, reads_memory) + stages.WRITE_DATA + sending - 1
    return larger(last.last_sums_delay - 1 + to_epilogue + to_memory + LATENCY + stages.JOB_END, 0)
