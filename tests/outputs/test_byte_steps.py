"""The steps `table` and `residual`, in both outputs."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from support.images import BYTES, WIDE
from support.outputs import both_outputs, edit, emulate, run, run_hls, run_rtl, slow, verify

import gemmgen
from gemmgen import Problem, Spec
from gemmgen.sim import hls, rtl
from gemmgen.sim.cases.call import CallImage
from gemmgen.sim.cases.case import make_case, random_case, random_round
from gemmgen.sim.session import run_images
from gemmgen_runtime.interface import RESIDUAL_FRACTION_BITS, RESIDUAL_SCALE_BITS
from gemmgen_runtime.reference.epilogue import Epilogue
from gemmgen_runtime.registers import STATUS_BITS

ONE, LARGEST = 1 << RESIDUAL_FRACTION_BITS, (1 << RESIDUAL_SCALE_BITS) - 1
SMALL = Spec(
    dtype="int8",
    out_dtype="int8",
    pes=1,
    lanes=2,
    tile_n=3,
    tile_m=8,
    bus_bytes=8,
    epilogue=["requantize", "table", "residual"],
)
#: Its tile of old C is larger than any reader's queue.
TWO_MATRICES = SMALL.replace(
    tile_n=37, tile_m=64, bus_bytes=4, epilogue=["accumulate", "requantize", "residual", "relu"]
)
ONLY_TABLE = SMALL.replace(
    out_dtype="uint8", tile_m=128, bus_bytes=128, epilogue=["requantize", "table", "relu"]
)
#: A word of C in every cycle.
FULL_RATE = SMALL.replace(pes=2, lanes=8, tile_n=98, tile_m=64, drain_width=8)
DESIGNS = pytest.mark.parametrize(
    "spec", [BYTES, *map(slow, (WIDE, TWO_MATRICES, ONLY_TABLE))], ids=lambda spec: spec.out_dtype
)


@both_outputs
@DESIGNS
def test_every_set_of_steps_across_tiles_and_batches(output, spec):
    choices = itertools.product(*([(), (step,)] for step in spec.epilogue))
    sizes = itertools.cycle(
        [(spec.tile_n + 1, 5, 2 * spec.tile_m + 3), (1, 2, 1), (2 * spec.tile_n, 0, spec.tile_m)]
    )
    cases = [
        random_case(
            spec,
            Problem(*size, batch=1 + seed % 5 // 2),
            seed,
            steps=sum(chosen, ()),
            edges=seed % 7 < 3,
            per_item=seed % 4 == 1,
            scatter=True,
        )
        for seed, (chosen, size) in enumerate(zip(choices, sizes, strict=False))
    ]
    verify(output, spec, cases)


def every_byte(spec, **options):
    """Each row of sums holds every byte, beside a random residual that has both its extremes."""
    out, rng = spec.out, np.random.default_rng(0)
    residual = rng.integers(out.min, out.max, (6, 256), out.dtype, endpoint=True)
    residual[0], residual[1] = out.min, out.max
    a, b = np.ones((6, 1), spec.a.dtype), np.arange(-128, 128, dtype=np.int8)[None]
    options = {"bias": np.full(256, out.min + 128, np.int32), "residual": residual, **options}
    return make_case(spec, Problem(6, 1, 256), a, b, Epilogue(**options))


@both_outputs
@pytest.mark.parametrize("spec", [BYTES, slow(WIDE)], ids=["int8", "uint8"])
def test_edge_values(output, spec):
    least, most = spec.out.min, spec.out.max
    names = ("term_zero", "term_scale", "residual_zero", "residual_scale", "sum_zero", "relu")
    numbers = [
        (least, LARGEST, least, LARGEST, most, False),  # the largest sum
        (most, LARGEST, most, LARGEST, least, False),  # the least
        (least, LARGEST, most, LARGEST, least + 99, False),  # they cancel
        (least + 128, ONE // 2, least + 127, ONE // 2, least + 128, False),  # ties
        (least + 128, ONE // 2, least + 127, ONE // 2, least + 127, True),  # and an odd zero point
        (least + 100, ONE // 2 + 1, least, 0, least + 100, False),  # just past ties
        (least + 100, ONE // 2 - 1, most, 1, least + 100, False),
    ]
    cases = [every_byte(spec, **dict(zip(names, row, strict=True))) for row in numbers]
    table = np.random.default_rng(1).permutation(256).astype(np.uint8).view(spec.out.dtype)
    cases.append(every_byte(spec, residual=None, table=table))
    unscaled = {"multiplier": np.ones(256, np.int32), "shift": np.zeros(256, np.int32)}
    cases += [
        every_byte(spec, residual=None, table=table, relu=True, c_zero=zero, **unscaled)
        for zero in (-300, 5, 300)
    ]
    verify(output, spec, cases)


@both_outputs
def test_the_residual_may_be_c_itself_or_repeat(output):
    rng = np.random.default_rng(2)
    a, b, c = (rng.integers(-5, 5, shape, np.int8) for shape in ((2, 19, 3), (3, 37), (2, 19, 37)))
    with gemmgen.accelerator(BYTES, output, "hostile" if output == "rtl" else "ideal") as device:
        x, w, y = device.upload(a, "a"), device.upload(b, "b"), device.upload(c, "c")
        with device.record() as program:
            device.matmul(x, w, residual=y, out=y)
            each_item = device.matmul(x, w, residual=y[1], on_device=True)
            each_row = device.matmul(
                x, w, residual=y[0, 2], table=-np.arange(256).astype(np.int8), on_device=True
            )
        program.run()
        total = a @ b + c
        assert np.array_equal(y.numpy(), total)
        assert np.array_equal(each_item.numpy(), a @ b + total[1])
        assert np.array_equal(each_row.numpy(), total[0, 2] - a @ b)


def shifted(case, name):
    arguments = {**case.call.arguments, name: case.call.arguments[name] + 1}
    return replace(case, call=CallImage(arguments, case.call.buffers))


@both_outputs
def test_a_misaligned_array_is_refused_unless_its_step_is_off(output):
    problem = Problem(3, 2, 9, batch=2)
    on = random_case(BYTES, problem, 1)
    # The C++ does not see the addresses of a plain call.
    names = ["ld_residual", "stride_residual", *["residual", "table"] * (output == "rtl")]
    for ending in run(output, BYTES, [shifted(on, name) for name in names]):
        assert np.array_equal(ending.c, on.call.buffers["c"].data) and not ending.failure
        assert output == "hls" or ending.status == STATUS_BITS["misaligned"].mask
    off = random_case(BYTES, problem, 1, steps=["requantize"])
    off.call.arguments.update(ld_residual=1, stride_residual=1, residual=1, table=1)
    verify(output, BYTES, [off])


@both_outputs
def test_the_registers_high_bits_are_ignored_as_in_the_emulator(output):
    case = random_case(BYTES, Problem(5, 3, 9), 3)
    for name in ("term_zero", "term_scale", "residual_zero", "residual_scale", "sum_zero"):
        case.call.arguments[name] ^= 1 << (8 if name.endswith("zero") else RESIDUAL_SCALE_BITS)
    verify(output, BYTES, [case])
    case.verify(emulate(case))


@pytest.mark.slow
@both_outputs
def test_the_steps_keep_a_word_of_c_a_cycle(output):
    problem, spec = Problem(4 * 98, 1, 256), FULL_RATE
    cases = [
        random_case(spec, problem, steps=steps)
        for steps in ([], ["residual"], ["table"], ["requantize", "table", "residual"])
    ]
    calls = [case.call for case in cases]
    if output == "rtl":
        endings = run_rtl(spec, calls, memory="ideal", optimize=False)
    else:
        endings = run_hls(spec, calls, mode="bounded", optimize=False)
    for case, ending in zip(cases, endings, strict=True):
        case.verify(ending)
    plain, residual, table, everything = (ending.counters["total"] for ending in endings)
    words, arrays = problem.n * problem.m // 8, 16 * 2 * 64 * 4 // 8
    assert max(plain, residual, table) < words + 400
    assert everything < 1.06 * (words + arrays)


#: The output, the file, and the text to replace in it.
FAULTS = {
    "a-tie-goes-up": ("rtl", "epilogue/gg_stage_residual.sv", " && total[Fraction-1:0] != '0", ""),
    "half-a-line": ("hls", "kernel/finish.h", "entry % 4", "entry % 2"),
    "a-late-entry": ("rtl", "epilogue/gg_stage_table.sv", "[value_q[1:0]]", "[value_i[1:0]]"),
    "a-tie-stays-odd": ("hls", "kernel/finish.h", "~int32_t(is_tie)", "~(0 * is_tie)"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("output", "name", "old", "new"), FAULTS.values(), ids=FAULTS)
def test_a_planted_fault_is_reported(output, name, old, new):
    simulator = rtl if output == "rtl" else hls
    halves = {"term_scale": ONE // 2, "residual_scale": ONE}
    case = random_round(SMALL, Problem(7, 5, 19), options=halves)
    with simulator.open_session(SMALL, patch=edit(name, old, new), optimize=False) as session:
        [endings] = run_images(session, [case.calls])
    assert case.judge(endings).mismatches > 0
