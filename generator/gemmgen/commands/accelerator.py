"""`accelerator`: the driver on a simulated board."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

from gemmgen.base import values
from gemmgen.base.progress import Progress
from gemmgen.commands.check import require
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.design.stream_block import require_memory_kernel
from gemmgen.inputs import SpecLike, as_spec
from gemmgen.sim.device.numpy_session import NumpySession
from gemmgen.sim.device.runtime import CycleModel, RegisterRuntime, SessionRuntime
from gemmgen.sim.session import Arguments
from gemmgen.timing import call_cycles
from gemmgen.timing.memory import validate_memory
from gemmgen_runtime.driver.accelerator import Accelerator
from gemmgen_runtime.emulator import flags_of, image_of, is_bad_image, layout_of
from gemmgen_runtime.platforms.base import Runtime

BACKENDS = ("numpy", "hls", "rtl")


def accelerator(
    spec: SpecLike,
    backend: str = "numpy",
    memory: str = "ideal",
    *,
    seed: int = 0,
    progress: Progress | None = None,
) -> Accelerator:
    """The driver's `Accelerator`, with a simulator in place of the board.

    `rtl` counts real cycles under `memory`; `numpy` and `hls` count the predicted ones. `seed` is
    for the stalls of `hostile` memory. Raises `DesignError` if a rule refuses the design.
    """
    spec = as_spec(spec)
    require_memory_kernel(spec, "the driver", "with registers")
    backend = values.option("backend", backend, values.choice(BACKENDS))
    seed = values.option("seed", seed, values.whole((1 << 64) - 1, least=0))
    validate_memory(spec, memory)
    modelled = "ideal" if memory == "hostile" else memory
    require(spec, memory=modelled)
    runtime: Runtime
    if backend == "rtl":
        from gemmgen.sim import rtl

        session = rtl.open_session(spec, memory=memory, seed=seed, progress=progress)
        runtime = RegisterRuntime(spec, session)
    elif backend == "hls":
        from gemmgen.sim import hls

        model = _cycle_model(spec, modelled)
        runtime = SessionRuntime(spec, hls.open_session(spec, progress=progress), model)
    else:
        runtime = SessionRuntime(spec, NumpySession(spec), _cycle_model(spec, modelled))
    return Accelerator(spec.design, runtime)


def _cycle_model(spec: Spec, memory: str) -> CycleModel:
    @lru_cache(maxsize=4096)
    def cycles(shares: tuple[Problem, ...], steps: frozenset[str]) -> int:
        return call_cycles(spec, shares, memory, steps)

    def model(calls: Sequence[Arguments]) -> int:
        flags = flags_of(spec, calls[0])
        shares = tuple(_problem(spec, call, layout_of(flags)) for call in calls)
        return cycles(shares, frozenset(flags.intersection(spec.epilogue)))

    return model


def _problem(spec: Spec, call: Arguments, layout: str) -> Problem:
    product = Problem(call["n"], call["k"], call["m"], layout, call["batch"])
    if not spec.walks_images or (windows := image_of(spec, call)) is None:
        return product
    if is_bad_image(spec, call):
        return replace(product, n=0)
    return replace(product, windows=windows, pitches=(call["lda"], call["ldc"])).call
