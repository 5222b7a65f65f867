"""The writer at its limit of unanswered bursts."""

import pytest

from gemmgen import Spec
from gemmgen.design.problem import Problem
from gemmgen.sim import rtl
from gemmgen.sim.cases.case import random_round
from gemmgen.sim.session import run_images

SPEC = Spec(dtype="int8", pes=2, lanes=2, tile_n=64, tile_m=4, bus_bytes=4)


@pytest.mark.slow
def test_it_runs_out_of_credits_while_the_address_channel_is_stalled():
    short_bursts = random_round(SPEC, Problem(3000, 0, 5))
    with rtl.open_session(SPEC, memory="hostile", seed=0, optimize=False) as session:
        [endings] = run_images(session, [short_bursts.calls])
    assert short_bursts.judge(endings).message == ""
