"""Depthwise layers, pooling and upsampling equal numpy, up to the window engine's limits."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
from support import images
from support.outputs import edit, run, slow, verify

from gemmgen import Problem, Spec
from gemmgen.sim.cases import footprint
from gemmgen.sim.cases.case import make_case, random_case
from gemmgen.sim.cases.image_draws import draw_image_trial
from gemmgen_runtime.interface import FLAG_BITS
from gemmgen_runtime.registers import BAD_IMAGE
from gemmgen_runtime.windows import LINE_ENTRIES, Axis, Windows

OUTPUTS = ["hls", "rtl"]
pytestmark = pytest.mark.parametrize("output", OUTPUTS)

OPERATIONS = ("depthwise", "sum_pool", "max_pool")
#: The engine alone, narrower than the bus and than the epilogue. C shows every bit of its sums.
BARE = Spec(
    dtype="int8", b_dtype="uint8", pes=1, lanes=4, tile_n=5, tile_m=48, bus_bytes=16, window_lanes=2
)
DESIGNS = [
    pytest.param(BARE, id="bare"),
    slow(images.BYTES, id="bytes"),
    slow(images.WIDE, id="wide"),
]
ONE = Axis(1, 1)


def same(size, taps=3, stride=1, dilation=1):
    """An axis that is padded alike at both ends."""
    return Axis(size, -(-size // stride), taps, stride, dilation, (taps - 1) * dilation // 2)


def problem(operation, y, x, m, batch=1, short=0):
    """`short` pixels are missing from the end of the result."""
    whole = Problem.of_images(Windows(operation, y, x, m, 5), m, batch)
    return replace(whole, n=whole.n - short)


def awkward_problems(spec):
    lanes, entry, most = spec.window_lanes, spec.window_entry, spec.tile_m
    far = Axis(3, 300, stride=255)
    return [
        *(problem(operation, same(5), same(4), lanes + 1, batch=2) for operation in OPERATIONS),
        problem("depthwise", same(6, stride=2), same(7, stride=2), most, short=2),
        problem("depthwise", same(7, dilation=2), same(5, 2, dilation=3), most - 1),
        problem("depthwise", Axis(8, 1, 8), Axis(9, 2, 8), most),  # the largest filter
        problem("sum_pool", Axis(9, 1, 9), Axis(9, 1, 9), entry + 1, batch=3),  # a global pool
        problem("max_pool", Axis(3, 8, repeat=3), Axis(4, 7, repeat=2), entry, batch=2),
        problem("max_pool", Axis(9, 9), ONE, 1, batch=9),  # a row is one tap
        problem("sum_pool", Axis(40, 2, stride=9), Axis(30, 1), 3, batch=2),  # most is never used
        problem("depthwise", Axis(0, 2, 2), same(3), 3),  # there is nothing but padding
        problem("max_pool", same(3), Axis(0, 2), 3, batch=2),
        problem("sum_pool", Axis(2, 1, pad=200), same(2), 2, batch=4),
        problem("sum_pool", far._replace(out=1100), ONE, 1),  # places that would wrap around
        problem("sum_pool", ONE, far._replace(out=1100), 1),
    ]


@pytest.mark.parametrize("spec", DESIGNS)
def test_awkward_windows(output, spec):
    problems = [*awkward_problems(spec), Problem(spec.tile_n + 1, 9, 5), Problem(2, 0, 3)]
    Random(0).shuffle(problems)  # products and windows leave nothing behind for each other
    cases = [
        random_case(spec, each, seed, scatter=seed % 2 == 1, steps=spec.epilogue[: 1 + seed % 6])
        for seed, each in enumerate(problems)
    ]
    for case, ending in zip(cases, verify(output, spec, cases), strict=True):
        if output == "rtl":
            assert ending.counters["compute"] == footprint.compute_cycles(spec, case.call)


@pytest.mark.parametrize("spec", DESIGNS)
def test_random_windows(output, spec):
    rng = Random(spec.window_lanes)
    trials = [draw_image_trial(spec, rng, operation) for operation in OPERATIONS * 8]
    verify(output, spec, [trial.case(spec) for trial in trials])


def test_pixels_rows_and_images_follow_each_other_without_a_gap(output):
    if output != "rtl":
        pytest.skip("only the RTL counts its waits")
    case = random_case(BARE, problem("depthwise", same(7, stride=2), same(5), 3, batch=3))
    [ending] = verify(output, BARE, [case], memory="ideal")
    counters = ending.counters
    assert counters["total"] - counters["fill"] - counters["tail"] == 3 * 4 * 5 * 9 * 2


def fills_the_line_buffer(spec):
    """The rows under a window take every entry, and then not quite: the ring wraps within a row."""
    m = spec.window_entry + 1
    wide = Axis(LINE_ENTRIES // 4, 5, 2, stride=255, dilation=3)
    return [
        problem("depthwise", Axis(4, 3, 2), wide, m),
        problem("max_pool", same(5), wide._replace(size=601, stride=149), m, batch=2),
        problem("sum_pool", Axis(1, 1, 3), Axis(LINE_ENTRIES, 17, stride=255), 1, batch=2),
    ]


@pytest.mark.parametrize("spec", DESIGNS[::2])
def test_a_full_line_buffer(output, spec):
    verify(output, spec, [random_case(spec, each) for each in fills_the_line_buffer(spec)])


@pytest.mark.slow
def test_the_largest_sums(output):
    def case(operation, axis, value):
        pixel, weights = np.full((1, 1, 1, 2), value, np.int8), np.full((64, 2), 255, np.uint8)
        windows = Windows(operation, axis, axis, 2, value)
        return make_case(BARE, Problem.of_images(windows, 2), pixel, weights)

    cases = [case("depthwise", Axis(1, 1, 8), value) for value in (-128, 127)]
    cases.append(case("sum_pool", Axis(1, 1, 255), -128))
    verify(output, BARE, cases)
    assert cases[-1].expected.min() == -128 * 255 * 255


def pair(y, x):
    return y << 16 | x


def test_a_call_past_a_limit_is_refused_and_touches_no_memory(output):
    good = random_case(BARE, problem("depthwise", same(3), same(3), 17))
    flags = good.call.arguments["flags"]
    changes = [
        {"m": BARE.tile_m + 1},
        {"m": (1 << 20) + 17},
        {"filter_size": pair(5, 13)},
        {"image_size": pair(3, 683)},  # 3 rows of 683 pixels of 2 entries
        {"image_size": pair(1, 2049)},
        {"image_size": pair(1, 4096 + 1)},  # the low bits of these two would fit
        {"image_size": pair(8193, 1), "filter_size": pair(65, 1), "dilation": pair(128, 1)}
        | {"flags": FLAG_BITS["sum_pool"].mask},
        {"image_size": pair(5, 410), "dilation": pair(2, 1)},
        {"image_size": pair(3, 683), "batch": 0},
        {"repeat": pair(1, 0)},
        {"filter_stride": pair(0, 1)},
        {"flags": flags | FLAG_BITS["max_pool"].mask},
    ]
    bad = [
        replace(good, call=replace(good.call, arguments=good.call.arguments | change))
        for change in changes
    ]
    *refused, last = run(output, BARE, [*bad, good])
    for change, ending in zip(changes, refused, strict=True):
        assert ending.failure is None, change
        assert np.array_equal(ending.c, good.call.buffers["c"].data), change
        assert output != "rtl" or ending.status == BAD_IMAGE.mask, change
    good.verify(last)


#: For each output: the file, and the text to replace in it.
FAULTS = {
    "hls": ("kernel/window_walk.h", "(tap.needs - 1) % kLineEntries", "(tap.needs - 1) % 2048"),
    "rtl": ("window/gg_window_reader.sv", "reused_q != first_kept_i;", "1'b1;"),
}


@pytest.mark.slow
def test_a_planted_fault_is_reported(output):
    cases = [random_case(BARE, each) for each in fills_the_line_buffer(BARE)]
    endings = run(output, BARE, cases, patch=edit(*FAULTS[output]))
    assert any(case.judge(ending).mismatches for case, ending in zip(cases, endings, strict=True))
