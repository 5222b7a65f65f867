"""The C++ and the RTL are one design: the same data passes along the three chains."""

import numpy as np
import pytest
from support.outputs import slow, verify

from gemmgen import Spec
from gemmgen.design.problem import Problem
from gemmgen.sim.cases.case import random_case

SPEC = Spec(dtype="int16", pes=4, tile_n=16, lanes=4, tile_m=16, a_width=2, layouts="NN,NT,TN,TT")


@pytest.mark.parametrize(
    "spec", [SPEC, slow(SPEC.replace(dtype="int8", k_width=4, lanes=8))], ids=["plain", "k4"]
)
def test_the_main_streams_carry_the_same_data(spec):
    problems = [Problem(32, 8, 32), Problem(21, 37, 19, "TT", batch=2)]
    cases = [random_case(spec, problem) for problem in problems]
    hls, rtl = (verify(output, spec, cases, trace=True) for output in ("hls", "rtl"))
    for ours, theirs in zip(hls, rtl, strict=True):
        for stream in ("a", "b", "drain"):
            assert ours.streams[stream].any()
            np.testing.assert_array_equal(ours.streams[stream], theirs.streams[stream], stream)
