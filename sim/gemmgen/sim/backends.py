"""Each simulator as one function: from rounds of calls, by unit, to their outcomes."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gemmgen.design.spec import Spec
from gemmgen.sim.cases.call import Call, Outcome

Rounds = Sequence[Mapping[int, Call]]
Simulator = Callable[[Rounds], list[dict[int, Outcome]]]


def hls(spec: Spec, **options: Any) -> Simulator:
    """With the options of `run_hls`. The C++ has no clock, so the units take turns."""
    from gemmgen.sim.hls import run_hls

    def run(rounds: Rounds) -> list[dict[int, Outcome]]:
        calls = [call for by_unit in rounds for call in by_unit.values()]
        outcomes = iter(run_hls(spec, calls, **options))
        return [{unit: next(outcomes) for unit in by_unit} for by_unit in rounds]

    return run


def rtl(spec: Spec, **options: Any) -> Simulator:
    """With the options of `run_rounds`."""
    from gemmgen.sim.rtl import run_rounds

    return lambda rounds: run_rounds(spec, rounds, **options)
