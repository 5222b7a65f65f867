"""A random program, in which calls read and overwrite what earlier ones wrote or read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from random import Random
from typing import Any, NamedTuple

import numpy as np

from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.sim.cases.case import compare, random_product
from gemmgen.sim.device.driving import as_given
from gemmgen.sim.device.runtime import SessionRuntime
from gemmgen_runtime import reference
from gemmgen_runtime.driver.accelerator import Accelerator
from gemmgen_runtime.driver.program import Program
from gemmgen_runtime.reference.epilogue import Epilogue, finish


class _Array:
    """An array on the device, and the values that it should have."""

    def __init__(self, on_device: Any, values: Any = None) -> None:
        self.on_device, self.values = on_device, values


class _Call(NamedTuple):
    a: _Array
    b: _Array
    c: _Array
    #: Its `c` only says whether the call accumulates.
    epilogue: Epilogue


@contextmanager
def unless_it_needs_the_host() -> Iterator[None]:
    """Skips a drawn call that no program can hold."""
    try:
        yield
    except ValueError as error:
        if "needs the host" not in str(error):
            raise


def fault_of(program: Program) -> str:
    """Runs it, and returns the kernel's fault, if there is one."""
    try:
        program.run(timeout=None)
    except RuntimeError as error:
        if type(error) is not RuntimeError:  # such as a tool that broke
            raise
        return str(error)
    return ""


def run_random_program(spec: Spec, device: Accelerator, seed: int, calls: int = 6) -> str:
    """Runs one twice, and holds it to the reference, call by call. Returns what went wrong."""
    rng, recorded = Random(seed), list[_Call]()
    sizes = [rng.randint(1, 2 * min(max(spec.tile_n, spec.tile_m), 12)) for _ in range(2)]
    with device.record() as program:
        for _ in range(calls):
            n, k, m = rng.choices(sizes, k=3)
            if recorded and rng.random() < 0.6:
                n, k = recorded[-1].c.on_device.shape
            problem = Problem(n, k, m, rng.choice(spec.layouts))
            with unless_it_needs_the_host():
                recorded.append(_record_call(spec, device, problem, rng, recorded))
    for _ in range(2):
        if fault := fault_of(program):
            return fault
        flush = isinstance(device.runtime, SessionRuntime) and device.runtime.flushes
        for a, b, c, epilogue in recorded:
            sums = reference.product(spec, a.values, b.values, flush=flush)
            epilogue = epilogue if epilogue.c is None else replace(epilogue, c=c.values[None])
            c.values = finish(spec, sums[None], epilogue, flush=flush)[0]
        for number, call in enumerate(recorded):
            found, expected = call.c.on_device.on_host("C is compared")[None], call.c.values[None]
            if message := compare(spec, found, expected).message:
                return f"the result of call {number}: {message}"
    return ""


def _record_call(
    spec: Spec, device: Accelerator, problem: Problem, rng: Random, earlier: list[_Call]
) -> _Call:
    steps = tuple(step for step in spec.epilogue if rng.random() < 0.5)
    data = np.random.default_rng(rng.randrange(1 << 31))
    drawn = random_product(spec, problem, data, steps=steps, share="ab")
    options = as_given(spec, vars(drawn.epilogue))
    old_c = options.pop("c", None)

    def result(shape: tuple[int, int], but: tuple[_Array, ...] = ()) -> _Array | None:
        found = [call.c for call in earlier if call.c.on_device.shape == shape]
        found = [array for array in found if array not in but]
        return found[-1] if found and rng.random() < 0.8 else None

    def uploaded(values: Any, role: str) -> _Array:
        given = as_given(spec, {role: values})[role]
        return _Array(device.upload(given, role, layout=problem.layout), values)

    n, k, m = problem.n, problem.k, problem.m
    if "residual" in options:  # it is drawn as a stack of one
        options["residual"] = options["residual"].reshape(n, m)
    a = (spec.a == spec.out and result((n, k))) or uploaded(drawn.a, "a")
    b = (spec.b == spec.out and result((k, m))) or uploaded(drawn.b, "b")
    c = result((n, m), but=(a, b))
    if c is None and old_c is not None:
        c = uploaded(old_c.reshape(n, m), "c")
    where: dict[str, Any] = {"out": c.on_device} if c else {"on_device": True}
    if c and old_c is not None:
        where["c"] = c.on_device
    made = device.matmul(a.on_device, b.on_device, **options, **where)
    return _Call(a, b, c or _Array(made), drawn.epilogue)
