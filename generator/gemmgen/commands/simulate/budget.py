"""How much memory and time a simulation takes, judged before it starts."""

import os
from collections.abc import Collection, Iterable

from gemmgen.base.errors import InputError
from gemmgen.base.limits import SIMULATED_ELEMENTS
from gemmgen.base.units import format_binary_size
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen_runtime.intmath import ceil_div

#: A simulation that is expected to take longer than this says so first.
LONG_SECONDS = 30

#: Peak memory per element: the operands, their images, the reference and its temporaries.
_BYTES_PER_ELEMENT = 24


def elements(spec: Spec, problem: Problem) -> int:
    """The elements in the memory images of one call."""
    n, k, m = problem.n, problem.k, problem.m
    stored = (
        ((k, n) if problem.a_transposed else (n, k), spec.per_word(spec.a)),
        ((m, k) if problem.b_transposed else (k, m), spec.per_word(spec.b)),
        ((n, m), spec.per_word(spec.out)),
    )
    padded = sum(rows * ceil_div(cols, per) * per for (rows, cols), per in stored)
    return problem.batch * padded


def require_room(spec: Spec, problem: Problem) -> None:
    count = max(elements(spec, problem), problem.n, problem.k, problem.m, problem.batch)
    need = count * max(_BYTES_PER_ELEMENT, 5 * spec.acc.bits // 8)
    have = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if count > SIMULATED_ELEMENTS:
        cause = f"the limit of a simulation is {SIMULATED_ELEMENTS:,}"
    elif need > have:
        cause = (
            f"that takes about {format_binary_size(need)} "
            f"and this machine has {format_binary_size(have)}"
        )
    else:
        return
    raise InputError(
        f"{problem.name or 'the problem'} ({problem.n} x {problem.k} x {problem.m}, batch "
        f"{problem.batch}) has {count:,} elements in A, B and C, but {cause}. "
        "Simulate a smaller size; `check` predicts the cycles of any."
    )


def seconds(spec: Spec, work: Iterable[tuple[Problem, int]], backends: Collection[str]) -> float:
    """A rough run time for (problem, cycles) pairs on one core, builds aside."""
    floats = spec.acc.is_float
    blas = spec.is_multiply_add and not floats
    total = 0.0
    for problem, cycles in work:
        total += problem.macs / 1e10 if blas else problem.macs / 5e8 + problem.k / 3e5
        if "hls" in backends:
            total += cycles * spec.pes / 1e7 + problem.macs / 3e8
        if "rtl" in backends:
            total += cycles * (1 / 2e5 + spec.all_multipliers / (1e7 if floats else 5e7))
    return total


def in_words(duration: float) -> str:
    for unit, length in (("days", 86400), ("hours", 3600), ("minutes", 60)):
        if duration >= 2 * length:
            return f"{duration / length:,.0f} {unit}"
    return f"{round(duration, -1):.0f} seconds"
