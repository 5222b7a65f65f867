"""What only the C++ window engine has: call order, a clock, and its line buffer's pragmas."""

from random import Random

import numpy as np
import pytest
from support.images import BYTES, WIDE
from support.outputs import edit, run, run_hls, slow, verify

from gemmgen.design.problem import Problem
from gemmgen.sim.cases.case import random_case
from gemmgen.sim.cases.image_draws import draw_image_trial
from gemmgen.sim.device.random_image_program import run_random_image_program
from gemmgen.sim.device.runtime import SessionRuntime
from gemmgen.sim.hls import open_session
from gemmgen_runtime.driver.accelerator import Accelerator
from gemmgen_runtime.records import table_of
from gemmgen_runtime.registers import BAD_IMAGE
from gemmgen_runtime.windows import Axis, Windows

#: A product's B is transposed, and a filter is not. Large sums wrap.
TRANSPOSED = BYTES.replace(
    acc_dtype="int16", out_dtype="int16", epilogue=[], layouts="NT", window_lanes=1, programs=False
)


def bare_case(spec, operation, y, x, m, batch=1):
    windows = Windows(operation, y, x, m)
    problem = Problem(windows.pixels, windows.taps, m, batch=batch, windows=windows)
    return random_case(spec, problem, steps=())


@pytest.mark.parametrize(
    ("spec", "sanitize"), [(WIDE, False), slow(WIDE, True), slow(TRANSPOSED, True)]
)
def test_random_windows_are_exact_in_call_order_and_when_bounded(spec, sanitize):
    rng, operations = Random(1), ("depthwise", "sum_pool", "max_pool")
    cases = [draw_image_trial(spec, rng, operation).case(spec) for operation in operations * 10]
    calls = [case.call for case in cases]
    for mode in ("fast", "bounded"):
        endings = run_hls(spec, calls, mode=mode, optimize=False, sanitize=sanitize)
        for case, ending in zip(cases, endings, strict=True):
            case.verify(ending)


def test_programs_run_and_report_a_record_past_the_limits():
    session = open_session(WIDE, mode="bounded", optimize=False)
    with Accelerator(WIDE.design, SessionRuntime(WIDE, session)) as device:
        for seed in range(3):
            assert run_random_image_program(WIDE, device, seed) == ""
        image = device.upload(np.ones((1, 2, 2, 4), np.uint8), "image")
        with device.record() as program:
            device.pool(image, "max", 2, on_device=True)
        program.run()
        table, buffer = table_of(WIDE), program._tables[0].jobs[0].pointers["program"].buffer
        too_many = np.array([WIDE.tile_m + 1], "<u4")
        buffer.write(too_many.view(np.uint8), table.offset(0, 0) + table.record["m"].offset)
        with pytest.raises(RuntimeError, match=f"call 0 of the program.*{BAD_IMAGE.meaning}"):
            program.run()


def test_there_is_no_gap_between_pixels_rows_or_images():
    def idle_cycles(operation, rows, batch):
        y, x = Axis(rows, rows, 3, pad=1), Axis(12, 12, 3, pad=1)
        [ending] = verify("hls", WIDE, [bare_case(WIDE, operation, y, x, 32, batch)])
        return ending.counters["total"] - ending.counters["compute"]

    assert idle_cycles("depthwise", 60, 1) == idle_cycles("depthwise", 30, 1)
    assert idle_cycles("max_pool", 10, 6) == idle_cycles("max_pool", 10, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("loaded.at[kLineCycles - 2]", "loaded.at[kLineCycles - 3]"),
        ("y.stride()), kLineEntries)", "y.stride()), 2 * kLineEntries)"),
    ],
)
def test_a_read_too_close_to_a_store_is_reported(old, new):
    case = bare_case(BYTES, "max_pool", Axis(3, 2, 2), Axis(1024, 1022, 3), 16)
    [ending] = run("hls", BYTES, [case], patch=edit("kernel/window_walk.h", old, new))
    assert "line buffer hazard" in ending.failure
