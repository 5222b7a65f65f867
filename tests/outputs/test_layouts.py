"""Layouts, pitches, batches and k_width."""

from dataclasses import replace

import numpy as np
import pytest
from support.outputs import both_outputs, run, slow, verify

from gemmgen import Spec
from gemmgen.design.keys import LAYOUTS
from gemmgen.design.problem import Problem
from gemmgen.sim.cases.case import random_case
from gemmgen_runtime.interface import FLAG_BITS
from gemmgen_runtime.registers import STATUS_BITS

ALL = Spec(dtype="int16", pes=4, tile_n=16, lanes=4, tile_m=16, a_width=2, layouts=LAYOUTS)
NN_ONLY = Spec(dtype="int16", acc_dtype="int32", pes=1, inner_n=3, lanes=2, inner_m=6)


@both_outputs
@pytest.mark.parametrize(
    "spec",
    [
        pytest.param(ALL, id="plain"),
        pytest.param(ALL.replace(dtype="int8", k_width=4, lanes=8), id="k4"),
        slow(ALL.replace(dtype="int4", b_dtype="uint8", k_width=2), id="k2-mixed-widths"),
        slow(ALL.replace(map_op="add", reduce_op="min", k_width=8), id="k8-min-plus"),
    ],
)
def test_one_build_serves_every_layout(output, spec):
    shapes = [(35, 67, 18, 1), (16, 1, 16, 1), (3, 2, 33, 3), (17, 3, 5, 2), (9, 0, 9, 2)]
    shapes += [(20, 130, 20, 2), (4, 4, 4, 0)]
    cases = [
        random_case(spec, Problem(n, k, m, layout, batch), seed, scatter=True, share=share)
        for layout, share in zip(LAYOUTS, ("", "a", "b", "ab"), strict=True)
        for seed, (n, k, m, batch) in enumerate(shapes)
    ]
    verify(output, spec, cases)


def test_layouts_run_within_two_percent_of_nn():
    cases = [random_case(ALL, Problem(64, 256, 64, layout)) for layout in LAYOUTS]
    nn, *others = (run.counters["total"] for run in verify("rtl", ALL, cases, memory="ideal"))
    assert all(abs(cycles - nn) <= 0.02 * nn for cycles in others)


def test_batch_items_follow_without_a_gap():
    cases = [random_case(ALL, Problem(16, 32, 16, batch=batch)) for batch in (1, 9)]
    one, nine = (run.counters["total"] for run in verify("rtl", ALL, cases, memory="ideal"))
    assert nine - one == 8 * 32 * ALL.step_cycles


@both_outputs
@pytest.mark.parametrize(
    ("argument", "extra", "status"),
    [
        ("lda", 1, "misaligned"),
        ("ldc", 1, "misaligned"),
        ("stride_b", 1, "misaligned"),
        ("flags", FLAG_BITS["b_transposed"].mask, "bad_layout"),
    ],
)
def test_a_call_that_cannot_be_served_leaves_c_alone(output, argument, extra, status):
    good = random_case(NN_ONLY, Problem(5, 6, 7, batch=2))
    arguments = {**good.call.arguments, argument: good.call.arguments[argument] + extra}
    bad = replace(good, call=replace(good.call, arguments=arguments))
    refused, after = run(output, NN_ONLY, [bad, good])
    assert refused.failure is None
    assert np.array_equal(refused.c, good.call.buffers["c"].data)
    assert refused.status == (STATUS_BITS[status].mask if output == "rtl" else 0)
    good.verify(after)
