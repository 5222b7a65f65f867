"""The RTL's counters and addresses are wide enough at the limits that the manual states."""

from dataclasses import replace

import pytest
from support.images import BYTES
from support.outputs import verify

from gemmgen import Problem, Spec
from gemmgen.sim.cases.case import random_case
from gemmgen.sim.cases.image import Placement
from gemmgen_runtime.windows import MOST_SIZE, MOST_STEP, Axis, Windows

pytestmark = pytest.mark.slow

ONE = Axis(1, 1)
#: The widest engine on the narrowest bus, and more than 2^19 sums in one PE. With six terms, its
#: tile_n takes gg_times longest.
EXTREME = Spec(
    dtype="int8",
    out_dtype="int8",
    pes=1,
    lanes=1,
    tile_n=683,
    tile_m=1152,
    bus_bytes=4,
    epilogue=["requantize", "residual"],
    window_lanes=128,
)


def problem(operation, y, x, channels=1, batch=1):
    m = 1 if operation == "convolution" else channels
    return Problem.of_images(Windows(operation, y, x, channels, 5), m, batch)


def both_ways(operation, axis):
    return [problem(operation, axis, ONE), problem(operation, ONE, axis)]


def test_the_largest_images_and_steps():
    most = MOST_STEP
    across = Axis(MOST_SIZE, 260, 2, most, most, most)
    problems = [
        *both_ways("convolution", across),
        *both_ways("convolution", Axis(MOST_SIZE, 6, most, most, most, most)),
        *both_ways("sum_pool", Axis(4096, 3, most, most, most, most)),
        *both_ways("max_pool", Axis(3, 2 * most + 1, repeat=most)),
        *both_ways("depthwise", Axis(4096, 3, 64, most, 64, most)),
        problem("convolution", ONE, ONE, MOST_SIZE),
        problem("sum_pool", across, ONE),
    ]
    verify("rtl", BYTES, [random_case(BYTES, each) for each in problems], memory="ideal")


def test_the_largest_pitches():
    """The steps from the first window to the only pixel must cancel the padding's exactly."""
    axis, pitch = Axis(1, 2, 2, MOST_STEP, MOST_STEP, MOST_STEP), 2**32 - BYTES.bus_bytes
    cases = []
    for operation in ("convolution", "depthwise"):
        case = random_case(BYTES, problem(operation, axis, axis, 9))
        arguments = case.call.arguments | {"lda": pitch, "image_pitch": pitch}
        cases.append(replace(case, call=replace(case.call, arguments=arguments)))
        spread = Placement(2**32 - 2**20, row_gap={"a": 2**16 + 1}, item_gap={"a": 2**16})
        same = Axis(2, 2, 3, pad=1)
        cases.append(random_case(BYTES, problem(operation, same, same, 9, 2), placement=spread))
    verify("rtl", BYTES, cases)


def test_the_widest_engine_and_an_awkward_tile():
    same, rows = Axis(2, 2, 3, pad=1), EXTREME.tile_n
    problems = [
        problem("depthwise", same, same, EXTREME.tile_m),
        problem("depthwise", Axis(1, 1, 8), Axis(2, 1, 8), EXTREME.tile_m - 127),
        problem("max_pool", Axis(3, 3), Axis(230, 230), 3),
        Problem(rows + 1, 5, 1),
        Problem(2 * rows + 1, 1, 5),
    ]
    cases = [random_case(EXTREME, each, seed, scatter=True) for seed, each in enumerate(problems)]
    verify("rtl", EXTREME, cases)
