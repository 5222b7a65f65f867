"""A's reader walks the windows of an image."""

from dataclasses import replace

import numpy as np
from support import images
from support.outputs import both_outputs, run

from gemmgen.design.problem import Problem
from gemmgen.sim.cases.case import random_case
from gemmgen_runtime.registers import BAD_IMAGE, STATUS_BITS
from gemmgen_runtime.windows import Axis, Windows

BYTES = images.BYTES.replace(epilogue=["bias", "requantize", "relu"], window_lanes=0)


def convolution(spec, y, x, channels, m=5, pad_value=0, **options):
    windows = Windows("convolution", y, x, channels, pad_value)
    return Problem(windows.pixels, windows.taps * channels, m, windows=windows, **options)


def with_arguments(case, **changes):
    return replace(case, call=replace(case.call, arguments={**case.call.arguments, **changes}))


@both_outputs
def test_a_call_past_the_limits_touches_no_memory(output):
    good = random_case(BYTES, convolution(BYTES, Axis(4, 2, 3), Axis(5, 3, 3), 3))
    given = good.call.arguments
    faults = [{"out_width": 1 << 16}, {"channels": 0}]
    for name in ("filter_size", "filter_stride", "dilation"):
        faults += [{name: given[name] & 0xFFFF}, {name: given[name] & 0xFFFF0000}]
    refused = [with_arguments(good, **fault) for fault in faults]
    refused.append(with_arguments(good, image_pitch=given["image_pitch"] + 1))
    after = random_case(BYTES, Problem(5, 6, 7))
    *outcomes, last = run(output, BYTES, [*refused, after])
    for outcome in outcomes:
        assert outcome.failure is None
        assert np.array_equal(outcome.c, good.call.buffers["c"].data)
    if output == "rtl":
        expected = [BAD_IMAGE.mask] * len(faults) + [STATUS_BITS["misaligned"].mask]
        assert [outcome.status for outcome in outcomes] == expected
    after.verify(last)
