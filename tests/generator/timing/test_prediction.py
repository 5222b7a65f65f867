"""Traffic, totals and words of a prediction, and the closed-form bounds behind them."""

import random
from dataclasses import fields
from itertools import product

import numpy as np
import pytest

from gemmgen import Problem, Spec
from gemmgen.timing import predict, predict_work
from gemmgen.timing.bounds import bounds
from gemmgen.timing.sizes import Sizes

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


def test_the_bounds_of_many_designs_at_once_are_those_of_each():
    rng = random.Random(1)
    base = SPEC.replace(dtype="int8", device="kv260")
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
