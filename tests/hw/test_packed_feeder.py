"""The RTL's reader of the packed layout: exact on any size, and as fast as its ports."""

from dataclasses import replace

import pytest
from support.outputs import run, slow

from gemmgen import Spec
from gemmgen.design.problem import Problem
from gemmgen.sim.cases.case import random_case
from gemmgen_runtime.registers import STATUS_BITS

DECODE = Spec(
    dtype="int8", b_dtype="int4", pes=1, inner_n=2, lanes=8, inner_m=4, k_width=4, bus_bytes=4
).replace(b_ports=4)
BLOCKS = DECODE.replace(dtype="q8_0", b_dtype="q4_0", lanes=2, inner_m=9, k_width=8, b_ports=2)
DESIGNS = [
    pytest.param(DECODE, id="a-beat-a-word"),
    pytest.param(BLOCKS, id="scales-and-a-beat-of-two-words"),
    slow(DECODE.replace(pes=3, lanes=2, inner_m=5, k_width=1, b_ports=16), id="many-beats-a-word"),
    slow(DECODE.replace(b_dtype="int8", lanes=4, inner_m=1, b_ports=2), id="banked-row-buffer"),
    slow(
        BLOCKS.replace(
            dtype="nbits8", b_dtype="nbits4", pes=2, a_width=2, bus_bytes=32, inner_m=4, b_ports=1
        ),
        id="zero-points",
    ),
]


def verify(spec, cases, **options):
    outcomes = run("rtl", spec, cases, **options)
    for case, outcome in zip(cases, outcomes, strict=True):
        case.verify(outcome)
    return outcomes


@pytest.mark.parametrize("spec", DESIGNS)
def test_any_size_is_exact_while_each_port_stalls_on_its_own(spec):
    n, k, m = spec.tile_n, spec.k_width, spec.tile_m
    shapes = [(1, 1, 1, 1), (n, k, m, 1), (2 * n + 1, 67, 2 * m + 3, 1), (1, 300, m + 1, 1)]
    shapes += [(n + 1, 3 * k + 1, m - 1, 3), (2, 0, 5, 2), (1, 32, 3 * m, 2), (3, 129, 1, 1)]
    cases = [
        random_case(spec, Problem(*size, batch=batch), seed, scatter=True, share="b"[: seed % 2])
        for seed, (*size, batch) in enumerate(shapes)
    ]
    for seed in (0, 1):
        verify(spec, cases, seed=seed)


@pytest.mark.parametrize("spec", [DECODE, BLOCKS], ids=["plain", "blocks"])
def test_one_row_takes_a_wide_word_in_every_cycle(spec):
    sizes = [(512, 2 * spec.tile_m), (1024, 3 * spec.tile_m)]
    cases = [random_case(spec, Problem(1, k, m)) for k, m in sizes]
    short, long = (outcome.counters["total"] for outcome in verify(spec, cases, memory="ideal"))
    short_words, long_words = (spec.streams["b"].words(m, k) for k, m in sizes)
    assert long - short <= long_words - short_words


def test_a_misaligned_share_of_b_is_refused():
    call = random_case(DECODE, Problem(1, 8, 8)).call
    bad = replace(call, arguments={**call.arguments, "b3": call.arguments["b3"] + 2})
    [outcome] = run("rtl", DECODE, [replace(random_case(DECODE, Problem(1, 8, 8)), call=bad)])
    assert (outcome.failure, outcome.status) == (None, STATUS_BITS["misaligned"].mask)
