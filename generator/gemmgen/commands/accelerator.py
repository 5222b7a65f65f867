"""`accelerator`: the generated driver on a simulated board."""

import sys
from collections.abc import Sequence
from functools import lru_cache
from hashlib import sha256
from linecache import cache as source_cache
from types import ModuleType
from typing import Any

from gemmgen.base import values
from gemmgen.base.progress import Progress
from gemmgen.commands.check import require
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.emit.host.driver import driver
from gemmgen.inputs import SpecLike, as_spec
from gemmgen.sim.device.numpy_session import NumpySession, flags_of, layout_of
from gemmgen.sim.device.runtime import CycleModel, PredictedRuntime, RegisterRuntime
from gemmgen.sim.session import Arguments
from gemmgen.timing import call_cycles
from gemmgen.timing.memory import validate_memory

BACKENDS = ("numpy", "hls", "rtl")


def accelerator(
    spec: SpecLike,
    backend: str = "numpy",
    memory: str = "ideal",
    *,
    seed: int = 0,
    progress: Progress | None = None,
) -> Any:
    """The generated driver's own `Accelerator`, with a simulator in place of the board.

    `rtl` counts real cycles under `memory`; `numpy` and `hls` count the predicted ones. `seed` is
    for the stalls of `hostile` memory. Raises `DesignError` if a rule refuses the design.
    """
    spec = as_spec(spec)
    backend = values.option("backend", backend, values.choice(BACKENDS))
    seed = values.option("seed", seed, values.whole((1 << 64) - 1, least=0))
    validate_memory(spec, memory)
    modelled = "ideal" if memory == "hostile" else memory
    require(spec, memory=modelled)
    module = load_driver(spec)
    if backend == "rtl":
        from gemmgen.sim import rtl

        session = rtl.open_session(spec, memory=memory, seed=seed, progress=progress)
        return module.Accelerator(RegisterRuntime(spec, module, session))
    model = _cycle_model(spec, modelled)
    if backend == "hls":
        from gemmgen.sim import hls

        runtime = PredictedRuntime(spec, module, hls.open_session(spec, progress=progress), model)
    else:
        runtime = PredictedRuntime(spec, module, NumpySession(spec), model)
    return module.Accelerator(runtime)


def load_driver(spec: Spec) -> ModuleType:
    """A design's NAME_driver.py as a module."""
    return _module(f"{spec.name}_driver", driver(spec))


@lru_cache(maxsize=16)
def _module(name: str, source: str) -> ModuleType:
    module = ModuleType(f"{name}_{sha256(source.encode()).hexdigest()[:8]}")
    path = f"<{module.__name__}.py>"
    source_cache[path] = (len(source), None, source.splitlines(keepends=True), path)
    # A dataclass looks up its module while it is being defined.
    sys.modules[module.__name__] = module
    try:
        exec(compile(source, path, "exec"), vars(module))
    finally:
        del sys.modules[module.__name__]
    return module


def _cycle_model(spec: Spec, memory: str) -> CycleModel:
    @lru_cache(maxsize=4096)
    def cycles(shares: tuple[Problem, ...], steps: frozenset[str]) -> int:
        return call_cycles(spec, shares, memory, steps)

    def model(calls: Sequence[Arguments]) -> int:
        flags = flags_of(spec, calls[0])
        shares = (Problem(c["n"], c["k"], c["m"], layout_of(flags), c["batch"]) for c in calls)
        return cycles(tuple(shares), frozenset(flags.intersection(spec.epilogue)))

    return model
