"""The cycle model on images: traffic, capacity, many designs at once, samples and programs."""

from dataclasses import fields, replace
from itertools import product

import numpy as np
import pytest
from parts.image_cycle_model import DESIGN, network, program_cycles

import gemmgen
from gemmgen import Problem
from gemmgen.timing import predict, predict_work, sampling, timeline
from gemmgen.timing.bounds import bounds
from gemmgen.timing.card import card_cost
from gemmgen.timing.memory import wiring
from gemmgen.timing.sizes import Sizes
from gemmgen_runtime.windows import Axis, Windows

ONE = DESIGN.replace(units=1, programs=False, epilogue="requantize,table,residual")
WORD = ONE.bus_bytes


def layer(operation, side, channels, m=None, taps=3, stride=1, images=1):
    axis = Axis(side, -(-side // stride), taps, stride, pad=taps // 2)
    return Problem.of_images(Windows(operation, axis, axis, channels), m or channels, images)


def test_a_convolution_reads_no_padding():
    y, x = Axis(9, 5, taps=3, stride=2, pad=1), Axis(8, 9, taps=2, dilation=3, pad=2)
    problem = Problem.of_images(Windows("convolution", y, x, 20), m=50)
    inside = [
        sum(
            0 <= a.start(at) + tap * a.dilation < a.size
            for at, tap in product(range(a.out), range(a.taps))
        )
        for a in (y, x)
    ]
    traffic = predict(ONE, problem).traffic
    # Two words a pixel, for each of two tiles across. B has rows for the spare channels too.
    assert traffic["a"] == inside[0] * inside[1] * 2 * 2 * WORD
    assert traffic["b"] == 2 * 6 * 32 * 4 * WORD
    assert predict(ONE.replace(convolution=False), problem).traffic["a"] == 45 * 8 * 2 * WORD


def test_the_window_engine_reads_each_pixel_once_and_leaves_the_array_idle():
    problem = layer("depthwise", 20, 160)
    predicted = predict(ONE, problem)
    assert (predicted.traffic["a"], predicted.traffic["b"]) == (20 * 20 * 160, 9 * 160)
    assert predicted.breakdown["window"] == 20 * 20 * 9 * 160 // ONE.window_lanes
    assert sum(predicted.breakdown.values()) == predicted.cycles
    assert (predicted.limit, predicted.utilization) == ("window", 0)
    assert predicted.macs == problem.macs
    on_array = predict(ONE.replace(window_lanes=0), problem)
    assert "window" not in on_array.breakdown and on_array.utilization > 0


def test_only_a_problem_with_a_table_or_a_residual_reads_one():
    plain = Problem(26, 5, 48)
    read = predict(ONE, plain).traffic["c"]
    assert predict(ONE, replace(plain, table=True)).traffic["c"] == read + 256
    assert predict(ONE, replace(plain, residual=True)).traffic["c"] == read + 26 * 48
    assert predict(ONE, plain, steps=ONE.epilogue).traffic["c"] == read + 256 + 26 * 48


def test_memory_holds_an_image_once():
    problem = layer("convolution", 4096, 16, taps=7)
    for spec in (ONE, DESIGN):
        assert "needs 512 MiB" in gemmgen.check(spec, workload=[problem]).rule("capacity").message
    assert not gemmgen.check(ONE.replace(convolution=False), workload=[problem]).rule("capacity").ok
    card = card_cost(ONE.replace(device="u250", bus_bytes=WORD), [problem])
    assert card.transferred == 2 * 4096 * 4096 * 16 + 7 * 7 * 16 * 16


@pytest.mark.parametrize("base", [ONE, DESIGN], ids=["one unit", "two"])
def test_the_bounds_of_many_designs_at_once_are_those_of_each(base):
    keys = ("pes", "tile_n", "lanes", "tile_m", "a_burst", "drain_width")
    rows = [(2, 32, 4, 48, 4, 16), (8, 32, 8, 128, 1, 8), (4, 32, 16, 64, 3, 16)]
    specs = [base.replace(**dict(zip(keys, row, strict=True))) for row in rows]
    names = [field.name for field in fields(Sizes)][:-1]
    many = Sizes(*(np.array([getattr(Sizes.of(s), name) for s in specs]) for name in names), xp=np)
    for problem in (one for one in network(28, 16) if one.windows.on_array):
        each = [bounds(spec, problem, "device").cycles for spec in specs]
        assert bounds(base, problem, "device", many).cycles == pytest.approx(each, rel=0.02)


@pytest.mark.parametrize("output", ["rtl", "hls"])
@pytest.mark.parametrize(
    "problem",
    [
        layer("convolution", 30, 16, 32, stride=2, images=4),
        layer("max_pool", 60, 32, taps=2),
        layer("depthwise", 5, 16, images=200),
    ],
    ids=lambda problem: problem.windows.operation,
)
def test_samples_give_what_following_the_whole_call_does(problem, output, monkeypatch):
    monkeypatch.setattr(sampling, "_SAMPLE_EVENTS", 3_000)
    spec = ONE.as_output(output)
    closed = bounds(spec, problem, "ddr")
    units = wiring(spec, "ddr").neighbours(closed.unit, closed.cut)
    predicted = predict(spec, problem, "ddr")
    assert 0 < predicted.events < sampling._events(spec, closed)
    assert predicted.cycles == pytest.approx(timeline.cycles(spec, closed.problem, units), rel=0.05)


@pytest.mark.parametrize("output", ["rtl", "hls"])
def test_a_workload_takes_the_cycles_of_the_program_that_the_driver_makes(output):
    spec, layers = DESIGN.as_output(output), network(8, 16)
    predicted = predict_work(spec, layers, "device")
    assert predicted.cycles > sum(one.cycles for _, one in predicted.calls) + 50 * len(layers)
    assert predicted.cycles == pytest.approx(program_cycles(spec, layers, "numpy", "device"), 0.03)


def test_the_largest_layers_are_arithmetic():
    for problem in (layer("convolution", 65535, 65535), layer("depthwise", 1000, 2**32 - 1)):
        predicted = predict(DESIGN, replace(problem, batch=2**31), "device")
        assert predicted.macs / DESIGN.all_multipliers <= predicted.cycles < predicted.macs
        assert predicted.events < 300_000
