"""A's reader walks the windows of an image. Every word that is no part of it holds garbage."""

from dataclasses import replace
from random import Random

import numpy as np
import pytest
from support.images import BYTES, FLOATS, WIDE
from support.outputs import both_outputs, edit, run, slow, verify

from gemmgen import Problem, Spec
from gemmgen.sim import hls, rtl
from gemmgen.sim.cases.case import random_case
from gemmgen.sim.cases.image import Placement
from gemmgen.sim.cases.image_draws import draw_image_trial
from gemmgen.sim.session import run_images
from gemmgen_runtime.interface import FLAG_BITS
from gemmgen_runtime.registers import BAD_IMAGE, STATUS_BITS
from gemmgen_runtime.windows import Axis, Windows

#: Its array takes a word of A in every cycle.
NIBBLES = Spec(
    dtype="int4",
    pes=2,
    lanes=4,
    k_width=8,
    tile_n=48,
    tile_m=8,
    bus_bytes=4,
    a_burst=3,
    layouts=["NN", "TN"],
    convolution=True,
)


def convolution(y, x, channels, m=3, pad_value=0, **options):
    windows = Windows("convolution", y, x, channels, pad_value)
    return Problem(windows.pixels, windows.taps * channels, m, windows=windows, **options)


def with_arguments(case, **changes):
    return replace(case, call=replace(case.call, arguments={**case.call.arguments, **changes}))


def edge_cases(spec):
    word, same = spec.per_word(spec.a), Axis(5, 5, taps=3, pad=1)
    block, one = word * spec.a_burst, Axis(1, 1)
    return [
        *(convolution(same, same, c, pad_value=7) for c in (1, word, block - 1, block + word + 1)),
        convolution(Axis(6, 3, 3, stride=2, pad=1), Axis(9, 5, 3, stride=2, pad=1), word + 1),
        convolution(Axis(4, 2, 2, stride=2), Axis(8, 4, 2, stride=2), word),  # windows adjoin
        convolution(Axis(7, 7, 2, dilation=3, pad=2), Axis(6, 6, 3, dilation=2, pad=2), 2),
        convolution(Axis(3, 3), Axis(4, 4), word + 1, m=2 * spec.tile_m + 1, batch=3),
        convolution(one, one, 1, batch=4),
        convolution(Axis(2, 2), Axis(70, 70), word),  # a run longer than a burst
        convolution(Axis(0, 2, 2, pad=1), Axis(3, 3), 3, pad_value=5),  # nothing but padding
        convolution(one, Axis(2, 2, taps=255, pad=254), 1, pad_value=1),
        convolution(Axis(2, 2, 2, 255, 255, 255), Axis(2, 2, 2, 255, 255, 255), 1),
        # Places that would wrap back into the image, were they kept in 18 bits.
        convolution(one, Axis(300, 1030, stride=255), 1, m=1, pad_value=2),
        convolution(Axis(300, 1030, stride=255), one, 1, m=1, pad_value=2),
    ]


@both_outputs
@pytest.mark.parametrize(
    "spec",
    [
        pytest.param(BYTES, id="bytes"),
        slow(WIDE, id="packed-b"),
        slow(FLOATS, id="floats"),
        slow(NIBBLES, id="nibbles"),
    ],
)
def test_chosen_and_random_geometries_equal_numpy(output, spec):
    rng = Random(1)
    cases = [random_case(spec, problem, steps=()) for problem in edge_cases(spec)]
    slices = Placement(row_gap={"a": 2}, item_gap={"a": 1})
    cases += [random_case(spec, problem, placement=slices) for problem in edge_cases(spec)[:8]]
    cases += [draw_image_trial(spec, rng, "convolution").case(spec) for _ in range(25)]
    cases += [random_case(spec, Problem(9, 70, 5, layout), scatter=True) for layout in spec.layouts]
    rng.shuffle(cases)
    verify(output, spec, cases)


@pytest.mark.slow
def test_both_outputs_take_a_word_a_cycle():
    same, halved = Axis(24, 24, taps=3, pad=1), Axis(48, 24, taps=3, stride=2, pad=1)
    spread = Axis(48, 24, taps=3, stride=2, dilation=2)  # each word is a burst of its own
    shapes = [(same, 8), (same, 32), (halved, 8), (spread, 8)]
    problems = [convolution(axis, axis, channels, m=8, batch=2) for axis, channels in shapes]
    cases = [random_case(NIBBLES, problem) for problem in problems]
    in_rtl, in_hls = verify("rtl", NIBBLES, cases, memory="ideal"), verify("hls", NIBBLES, cases)
    for problem, *outcomes in zip(problems, in_rtl, in_hls, strict=True):
        words = problem.batch * problem.n * problem.k // 8
        assert all(words < outcome.counters["total"] < words + 900 for outcome in outcomes)


@both_outputs
def test_a_call_past_the_limits_touches_no_memory(output):
    good = random_case(BYTES, convolution(Axis(4, 2, 3), Axis(5, 3, 3), 3))
    given = good.call.arguments
    faults = [{"out_width": 1 << 16}, {"channels": 0}]
    faults += [{"flags": given["flags"] | FLAG_BITS["max_pool"].mask}]
    for name in ("filter_size", "filter_stride", "dilation"):
        faults += [{name: given[name] & 0xFFFF}, {name: given[name] & 0xFFFF0000}]
    refused = [with_arguments(good, **fault) for fault in faults]
    refused.append(with_arguments(good, image_pitch=given["image_pitch"] + 1))
    *outcomes, last = run(output, BYTES, [*refused, good])
    for outcome in outcomes:
        assert outcome.failure is None
        assert np.array_equal(outcome.c, good.call.buffers["c"].data)
    if output == "rtl":
        expected = [BAD_IMAGE.mask] * len(faults) + [STATUS_BITS["misaligned"].mask]
        assert [outcome.status for outcome in outcomes] == expected
    good.verify(last)


@pytest.mark.slow
@both_outputs
def test_a_transposed_image_is_refused(output):
    good = random_case(NIBBLES, convolution(Axis(2, 2), Axis(4, 4), 8))
    flags = good.call.arguments["flags"] | FLAG_BITS["a_transposed"].mask
    [outcome] = run(output, NIBBLES, [with_arguments(good, flags=flags)])
    assert (outcome.failure, outcome.status) == (None, BAD_IMAGE.mask * (output == "rtl"))
    assert np.array_equal(outcome.c, good.call.buffers["c"].data)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("simulator", "name", "old", "new"),
    [
        (
            rtl,
            "memory/gg_conv_reader.sv",
            "is_spare_q && mark.ends_tap",
            "is_spare_q && is_padding",
        ),
        (hls, "kernel/convolution.h", "order.is_padding ? pad_bits", "order.last ? pad_bits"),
    ],
    ids=["spare-channels-kept", "padding-with-zero"],
)
def test_a_planted_fault_is_reported(simulator, name, old, new):
    case = random_case(NIBBLES, edge_cases(NIBBLES)[0])
    with simulator.open_session(NIBBLES, patch=edit(name, old, new), optimize=False) as session:
        [endings] = run_images(session, [{0: case.call}])
    assert case.judge(endings[0]).mismatches > 0
