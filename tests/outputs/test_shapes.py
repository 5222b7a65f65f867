"""Awkward arrays and awkward sizes, with garbage in the padding and guard bytes around C."""

import pytest
from support.outputs import both_outputs, slow, verify

from gemmgen import Spec
from gemmgen.design.problem import Problem
from gemmgen.sim.cases.case import random_case

DESIGNS = [
    pytest.param(
        dict(dtype="int16", acc_dtype="int32", pes=1, inner_n=3, lanes=2, inner_m=6), id="one-pe"
    ),
    pytest.param(
        dict(dtype="int32", pes=3, inner_n=12, lanes=4, inner_m=3, a_burst=3, drain_rows=5),
        id="three-pes-more-rows-than-words",
    ),
    pytest.param(
        dict(dtype="int8", pes=6, inner_n=6, lanes=4, inner_m=3, drain_rows=1, drain_width=12),
        id="six-pes-lean-drain",
    ),
    pytest.param(dict(pes=4, inner_n=1, lanes=2, inner_m=2), id="step-shorter-than-the-adder"),
    slow(dict(pes=6, inner_n=3, lanes=8, inner_m=6, bus_bytes=4), id="lanes-wider-than-the-bus"),
    slow(dict(dtype="int32", pes=2, inner_n=2, lanes=4, inner_m=8, bus_bytes=128), id="widest-bus"),
    slow(dict(dtype="int8", pes=1, inner_n=1, lanes=1, inner_m=4, a_burst=40), id="one-multiplier"),
]


def sizes(spec):
    n, m = spec.tile_n, spec.tile_m
    block = spec.a_burst * spec.per_word(spec.a)
    return [
        (n, block, m),
        (2 * n + 1, 7, 2 * m + 1),  # odd K over several tiles, with one-element edges
        (n + 2, 2 * block + 1, m - 1),
        (n + 1, 0, m + 1),
        (n + 1, 1, m + 1),
        (1, 19, m),
        (5, 9, 33),
        (n + 3, 13, 1),
        (1, 1, 1),
        (0, 4, 4),
        (4, 4, 0),
        (n, 5, m),
    ]


@both_outputs
@pytest.mark.parametrize("keys", DESIGNS)
def test_every_size_is_exact(output, keys):
    spec = Spec(**keys)
    cases = [
        random_case(spec, Problem(*size), seed, scatter=scatter, edges=scatter)
        for seed, size in enumerate(sizes(spec))
        for scatter in (False, True)
    ]
    verify(output, spec, cases)
