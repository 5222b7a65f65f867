"""Traffic, totals and words of a prediction, and the closed-form bounds behind them."""

import random
from dataclasses import fields
from itertools import product

import numpy as np
import pytest

from gemmgen import Problem, Spec
from gemmgen.timing import call_cycles, predict, predict_work, sampling, timeline
from gemmgen.timing.bounds import bounds
from gemmgen.timing.memory import Bank, UnitMemory, wiring
from gemmgen.timing.sizes import Sizes
from gemmgen.timing.timeline.contention import Banks, Channel

SPEC = Spec(dtype="int32", pes=32, lanes=8, tile_n=256, tile_m=256, layouts="NN,NT,TN,TT")
CUBE = Problem(512, 512, 512)


def words_touched(spec, fmt, rows, cols, transposed):
    """The bus words that hold a block of a matrix, counted one element at a time."""
    cells = ((j, i) if transposed else (i, j) for i, j in product(rows, cols))
    return len({(row, col // spec.per_word(fmt)) for row, col in cells})


@pytest.mark.parametrize("layout", ["NN", "NT", "TN", "TT"])
def test_traffic_is_the_words_that_each_tile_touches(layout):
    spec = SPEC.replace(dtype="int8", b_dtype="int16", pes=4, tile_n=8, tile_m=16, bus_bytes=8)
    spec = spec.replace(epilogue="accumulate,bias")
    n, k, m = 19, 13, 35
    a = b = c = 0
    for top, left in product(range(0, n, 8), range(0, m, 16)):
        rows, cols = range(top, min(top + 8, n)), range(left, min(left + 16, m))
        a += words_touched(spec, spec.a, rows, range(k), layout[0] == "T")
        b += words_touched(spec, spec.b, range(k), cols, layout[1] == "T")
        c += 2 * words_touched(spec, spec.out, rows, cols, False)
        c += words_touched(spec, spec.acc, [0], cols, False)
    predicted = predict(spec, Problem(n, k, m, layout, batch=3))
    assert predicted.traffic == {"a": 24 * a, "b": 24 * b, "c": 24 * c}
    assert predicted.ops_per_byte == pytest.approx(6 * n * k * m / (24 * (a + b + c)))


@pytest.mark.parametrize(
    ("keys", "problem", "memory", "words"),
    [
        ({}, CUBE, "ideal", "compute: the multipliers are busy for 9"),
        ({"pes": 64, "a_width": 1}, CUBE, "ideal", "feed: 4"),
        (
            {"pes": 1, "tile_n": 1, "tile_m": 8, "layouts": "NN"},
            CUBE,
            "ideal",
            "hazard: ",
        ),
        ({"tile_n": 32, "tile_m": 32, "a_burst": 1}, CUBE, "ddr", "the shared memory (A, B, C)"),
        ({"pes": 1, "lanes": 32, "tile_n": 1}, CUBE, "ideal", "waiting for the B port"),
        ({"drain_rows": 1}, Problem(2048, 64, 2048), "ideal", "drain: "),
        ({}, Problem(256, 8, 256), "ideal", "tail: "),
        ({"a_width": 16, "pes": 16}, Problem(4096, 512, 1), "ideal", "the A port is busy for 9"),
        ({}, Problem(0, 5, 5), "ideal", "none"),
    ],
)
def test_the_bottleneck_in_words(keys, problem, memory, words):
    predicted = predict(SPEC.replace(**keys), problem, memory)
    assert words in predicted.bottleneck
    assert sum(predicted.breakdown.values()) == predicted.cycles
    assert min(predicted.breakdown.values()) >= 0


def test_a_workload_adds_up():
    work = [Problem(64, 64, 64, count=3, name="x"), Problem(100, 7, 300, "NT", batch=2)]
    first, second = (predict(SPEC, problem) for problem in work)
    total = predict_work(SPEC, work)
    assert total.cycles == 3 * first.cycles + second.cycles
    assert total.traffic_bytes == 3 * first.traffic_bytes + second.traffic_bytes
    assert total.gops == pytest.approx(2 * (3 * 64**3 + 420_000) / total.cycles * 0.3)
    assert [call["name"] for call in total.to_dict()["calls"]] == ["x", ""]
    assert "100 x 7 x 300 NT, batch 2" in str(total)


def test_the_largest_problem_is_arithmetic():
    side = 2**32 - 1
    assert predict(SPEC, Problem(side, side, side, batch=side)).utilization == pytest.approx(
        1, 1e-3
    )


@pytest.mark.parametrize("units", [1, 3])
def test_the_bounds_of_many_designs_at_once_are_those_of_each(units):
    rng = random.Random(1)
    base = SPEC.replace(dtype="int8", device="kv260", units=units)
    specs = [
        base.replace(
            pes=rng.choice([4, 8, 16]),
            tile_n=rng.choice([16, 48, 256]),
            lanes=rng.choice([2, 32]),
            tile_m=rng.choice([32, 96]),
            k_width=rng.choice([1, 4]),
            a_burst=rng.randint(1, 6),
            drain_rows=1,
        )
        for _ in range(20)
    ]
    names = [field.name for field in fields(Sizes)][:-1]
    many = Sizes(*(np.array([getattr(Sizes.of(s), name) for s in specs]) for name in names), xp=np)
    for problem in (Problem(100, 77, 90, "NT", 2), Problem(48, 0, 96), Problem(1, 500, 7, "TN")):
        each = [bounds(spec, problem, "device").cycles for spec in specs]
        assert bounds(base, problem, "device", many).cycles == pytest.approx(each)


def test_a_bus_wider_than_the_port_moves_at_the_speed_of_the_port():
    spec = Spec(device="zcu102", pes=4, lanes=16, tile_n=4, tile_m=256, bus_bytes=64)
    problem = Problem(4, 4096, 4096)
    port_words = 4096 * 4096 * 4 // spec.board.port_bytes
    assert port_words <= predict(spec, problem, "device").cycles <= 1.01 * port_words
    assert predict(spec, problem).cycles < 0.26 * port_words


def test_units_share_the_work_and_contend_for_one_memory():
    spec = Spec(dtype="int8", device="u250", pes=16, lanes=16, tile_n=128, tile_m=128)
    four, cube = spec.replace(units=4), Problem(1024, 1024, 1024)
    one, all_four = predict(spec, cube, "device"), predict(four, cube, "device")
    assert all_four.cycles == pytest.approx(one.cycles / 4, rel=0.01)
    assert all_four.utilization == pytest.approx(one.utilization, rel=0.01)
    assert all_four.traffic == one.traffic

    weights = Problem(1, 4096, 4096)
    wide = four.replace(pes=1, lanes=64, tile_n=1, tile_m=1024)
    words = 4096 * 4096 // 64
    assert predict(wide, weights, "ddr").cycles == pytest.approx(words, rel=0.02)
    apart = predict(wide, weights, "device").cycles
    crowded = predict(wide.replace(banks=[0] * 12), weights, "device").cycles
    assert crowded == pytest.approx(4 * apart, rel=0.02)
    # Only the last two units share a bank, and the call waits for them.
    uneven = wide.replace(banks=[0, 0, 0, 1, 1, 1, 2, 2, 2, 2, 2, 2])
    assert predict(uneven, weights, "device").cycles == pytest.approx(2 * apart, rel=0.02)


def test_a_unit_with_no_work_claims_no_memory():
    spec = Spec(dtype="int8", pes=4, lanes=4, tile_n=16, tile_m=16)
    tiny = Problem(3, 500, 3)
    alone, among_idle = predict(spec, tiny, "ddr"), predict(spec.replace(units=3), tiny, "ddr")
    assert (among_idle.cycles, among_idle.traffic) == (alone.cycles, alone.traffic)
    assert among_idle.utilization == pytest.approx(alone.utilization / 3)


def test_weights_come_through_every_port_and_scales_cost_their_bytes():
    keys = {"pes": 1, "lanes": 32, "tile_n": 1, "tile_m": 1024, "k_width": 32, "bus_bytes": 64}
    spec, weights = Spec(dtype="int8", b_dtype="int4", b_ports=4, **keys), Problem(1, 4096, 8192)
    plain = predict(spec, weights)
    assert plain.traffic["b"] == 4096 * 8192 // 2
    assert plain.cycles == pytest.approx(plain.traffic["b"] / (4 * 64), rel=0.01)
    blocks = predict(spec.replace(dtype="q8_0", b_dtype="q4_0"), weights)
    assert blocks.traffic["b"] == plain.traffic["b"] * 18 // 16
    assert blocks.cycles == pytest.approx(plain.cycles * 18 / 16, rel=0.01)


def test_a_step_that_is_switched_off_reads_nothing():
    spec = SPEC.replace(epilogue="accumulate,bias")
    off = predict(spec, CUBE, "ddr", steps=[])
    assert off.traffic == predict(SPEC, CUBE, "ddr").traffic
    assert predict(SPEC, CUBE, "ddr").cycles < off.cycles < predict(spec, CUBE, "ddr").cycles
    assert call_cycles(spec, [CUBE], "ddr", steps=[]) == off.cycles


STARVED = Spec(dtype="int8", pes=8, lanes=4, tile_n=16, tile_m=16, drain_rows=1, bus_bytes=4)


@pytest.mark.parametrize(
    "problem", [Problem(250, 30, 270), Problem(20, 3000, 24), Problem(5, 3, 7, batch=1700)]
)
def test_samples_of_a_large_call_give_what_following_all_of_it_does(problem):
    closed, whole = bounds(STARVED, problem, "ddr"), followed_whole(STARVED, problem, "ddr")
    predicted = predict(STARVED, problem, "ddr")
    assert 0 < predicted.events < sampling._events(STARVED, closed)
    assert predicted.cycles == pytest.approx(whole, rel=0.005)


def test_the_effort_is_bounded_whatever_the_size_and_the_number_of_calls():
    huge = predict(STARVED, Problem(1 << 30, 1 << 30, 1 << 30), "ddr")
    assert huge.events < 100_000 and not huge.rough

    work = [Problem(40 + row, 50, 60) for row in range(500)]
    total = predict_work(STARVED, work, "ddr")
    assert total.events < 400_000 and total.rough
    problem, rough = next(call for call in total.calls if call[1].rough)
    assert f"~{rough.cycles:,}" in str(total)
    alone = predict(STARVED, problem, "ddr")
    assert not alone.rough
    assert rough.cycles == pytest.approx(alone.cycles, rel=0.1)


def followed_whole(spec, problem, memory):
    closed = bounds(spec, problem, memory)
    units = wiring(spec, memory).neighbours(closed.unit, closed.cut)
    return timeline.cycles(spec, problem, units)


@pytest.mark.parametrize("detail", [True, False])
def test_a_total_is_right_though_most_calls_keep_closed_forms_that_are_not(detail, monkeypatch):
    monkeypatch.setattr(sampling, "_WORKLOAD_EVENTS", 0)
    keys = {"pes": 4, "lanes": 1, "tile_n": 8, "tile_m": 1, "a_burst": 1, "bus_bytes": 4}
    spec = Spec(dtype="int32", device="u55c", epilogue="bias,requantize", **keys)
    work = [Problem(n, 1, 2, batch=batch) for n in (9, 10, 11) for batch in range(8, 28)]
    whole = sum(followed_whole(spec, call, "device") for call in work)
    assert sum(bounds(spec, call, "device").cycles for call in work) > 1.2 * whole
    total = predict_work(spec, work, "device", detail=detail)
    assert sum(one.rough for _, one in total.calls) > len(work) / 2
    assert total.cycles == pytest.approx(whole, rel=0.03)


def test_an_operand_that_arrives_early_does_not_delay_the_end():
    spec = Spec(pes=2, lanes=8, tile_n=16, tile_m=32, a_burst=256, bus_bytes=8)
    problem = Problem(2, 226, 24)
    whole = followed_whole(spec, problem, "ideal")
    assert bounds(spec, problem).cycles == pytest.approx(whole, rel=0.1)


def test_one_call_is_listed_too_and_a_table_gives_times():
    assert [call["n"] for call in predict_work(SPEC, [CUBE]).to_dict()["calls"]] == [512]
    twice = predict_work(SPEC, [Problem(512, 512, 512, count=2)])
    assert "time each" in str(twice) and "1.78 ms" in str(twice)


TALL = Spec(dtype="int32", pes=16, lanes=1, tile_n=512, tile_m=32, bus_bytes=16)


@pytest.mark.parametrize(
    ("spec", "problem", "memory"),
    [
        # A sliver of a tile has to wait until the full one before it has left.
        (TALL.replace(tile_n=128), Problem(129, 40, 32, batch=6), "ideal"),
        # The bank is idle for 40% of the time, yet C's bursts hold up A's.
        (TALL.replace(epilogue="accumulate"), Problem(1602, 28, 20), "ddr"),
    ],
)
def test_the_closed_forms_are_not_trusted_where_a_stall_can_hide(spec, problem, memory):
    whole = followed_whole(spec, problem, memory)
    assert whole > 1.05 * bounds(spec, problem, memory).array
    assert predict(spec, problem, memory).cycles == pytest.approx(whole, rel=0.005)


def test_the_closed_forms_count_the_sums_that_the_drain_buffers():
    sizes = {"pes": 4, "lanes": 16, "tile_n": 24, "tile_m": 16, "a_width": 4, "drain_rows": 1}
    spec = Spec(device="pynq-z2", dtype="int16", acc_dtype="int48", **sizes)
    problem = Problem(100, 90, 70)
    whole = followed_whole(spec, problem, "device")
    assert bounds(spec, problem, "device").cycles == pytest.approx(whole, rel=0.02)


CARD = Spec(dtype="int8", pes=96, lanes=32, k_width=4, tile_n=384, tile_m=384, a_width=8)


def test_a_long_workload_is_sampled_only_until_its_total_is_known():
    rng = random.Random(0)
    work = [Problem(*(rng.randint(1, 4096) for _ in "nkm")) for _ in range(200)]
    total = predict_work(CARD, work, "ddr")
    assert sum(one.events > 0 for _, one in total.calls) < 13


def test_only_the_rtl_waits_after_a_short_last_block():
    problem = Problem(384, 1024 + 40, 4 * 384)
    for output, waits in (("rtl", True), ("hls", False)):
        spec = CARD.as_output(output)
        closed = bounds(spec, problem)
        assert (closed.supplied > 1.02 * closed.array) == waits
        assert closed.cycles == pytest.approx(followed_whole(spec, problem, "ideal"), rel=0.02)


def test_a_port_with_a_backlog_does_not_put_its_reads_ahead_of_earlier_writes():
    banks, memory = Banks(), UnitMemory((Bank("shared", 4, {"a": 1, "c": 1}),), 1, None)
    reads, writes = Channel(banks, memory, "a", 0), Channel(banks, memory, "c", 1)
    reads.claim(0, 200)
    banks.serve_next()
    for channel, time in ((reads, 60), (writes, 61), (reads, 150)):
        channel.claim(time, 4)
    banks.serve_next()
    writes.claim(80, 4)  # as the write before makes room
    banks.serve_next()
    assert writes.words.at(8) == 83
