"""The cocotb test behind `run_rtl`: makes each call, and saves the outcomes."""

import pickle
from typing import Any

import cocotb

from gemmgen.sim.cases.footprint import compute_cycles
from gemmgen.sim.rtl.bench import Bench
from gemmgen.sim.rtl.session import OUTCOMES_FILE, PROGRESS_PREFIX


@cocotb.test()
async def make_calls(dut: Any) -> None:
    bench = Bench(dut)
    calls, trace = bench.payload
    before = 0

    def report(computed: int) -> None:
        print(f"{PROGRESS_PREFIX}{before + computed}", flush=True)

    await bench.reset()
    outcomes = []
    for call in calls:
        report(0)
        outcomes.append(await bench.run(call, trace=trace, report=report))
        before += compute_cycles(bench.spec, call)
    with open(OUTCOMES_FILE, "wb") as file:
        pickle.dump(outcomes, file)
