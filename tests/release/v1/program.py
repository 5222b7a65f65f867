"""A user's program, written against the first release. It runs in a copy of this folder."""

import json
import subprocess
import sys

import numpy as np

import gemmgen
from gemmgen.resources import estimate
from gemmgen.sim.rtl import run_cocotb
from gemmgen.sim.rtl.bench import Bench

assert callable(run_cocotb) and callable(Bench)

spec = gemmgen.load("spec.yaml")
assert (spec.inner_n, spec.banks, spec.bus_bytes, spec.board.dies) == (8, (0, 1, 1), 16, 3)
assert spec.replace(pes=4).inner_n == 4
assert estimate(spec, "hls").dsp > 0

result = gemmgen.check(spec, (64, 64, 64))
assert result.ok and result.predicted.cycles > 64**3 / spec.multipliers
assert {"feed", "tiling", "fit"} <= {rule.name for rule in result.rules}
assert gemmgen.check(spec, workload=[gemmgen.Problem(8, 8, 8, "NT", 2, 3, "x")]).ok

starved = gemmgen.Spec(pes=16, lanes=4, tile_n=16, tile_m=16, a_width=1)
try:
    gemmgen.generate(starved, "refused")
except gemmgen.DesignError as error:
    [feed] = [rule for rule in error.result.rules if rule.name == "feed"]
    assert gemmgen.check(starved.replace(**feed.fixes[0])).ok
else:
    raise AssertionError("a starved design was generated")

a, b = np.array([[10, -20, 30]], np.int8), np.array([[1, 2], [3, 4], [5, -6]], np.int8)
layer = gemmgen.requantization(b, a_scale=0.5, a_zero=2, b_scale=0.25, c_scale=0.25, c_zero=1)
run = gemmgen.simulate(spec, a, b, backend="numpy", **layer.options(), relu=True)
assert run.ok and run.c.tolist() == [[42, 1]]


def command(*words):
    done = subprocess.run([sys.executable, "-m", "gemmgen", *words, "--json"], capture_output=True)
    return done.returncode, json.loads(done.stdout)["ok"]


assert command("check", "spec.yaml", "--size", "8", "8", "8", "--memory", "device") == (0, True)
assert command("check", "spec.yaml", "--lanes", "3") == (1, False)
assert command("check", "spec.yaml", "--lanes", "many") == (2, False)
