"""One call together with its right answer, and the judgement of what a simulator made of it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gemmgen.base.progress import Progress
from gemmgen.design.problem import Problem
from gemmgen.design.registers import STATUS_BITS
from gemmgen.design.spec import Spec
from gemmgen.sim import reference
from gemmgen.sim.cases import image, stimulus
from gemmgen.sim.cases.call import Call, Outcome
from gemmgen.sim.reference.arithmetic import Array, same, to_bits
from gemmgen.sim.reference.epilogue import Epilogue, finish

#: Mismatches that a message spells out.
_LISTED = 8


@dataclass(frozen=True)
class Verdict:
    #: What the simulator left in C, batch×N×M.
    c: Array
    #: Elements that differ from the reference.
    mismatches: int
    #: Everything that went wrong, in words; empty if nothing did.
    message: str

    @property
    def ok(self) -> bool:
        return not self.message


@dataclass(frozen=True)
class Case:
    spec: Spec
    problem: Problem
    call: Call
    #: batch×N×M, in `out_dtype`.
    expected: Array

    def judge(self, outcome: Outcome) -> Verdict:
        """Holds the outcome to the reference bit for bit, and to C's guard and padding bytes."""
        if outcome.c.size != self.call.buffers["c"].data.size:
            lost = outcome.failure or "the simulator did not return C's buffer"
            return Verdict(np.zeros_like(self.expected), self.expected.size, lost)
        c = image.read_c(self.spec, self.call, outcome.c)
        wrong = ~same(c, self.expected, self.spec.out)
        count = int(wrong.sum())
        lines = [outcome.failure] if outcome.failure else []
        lines += [
            f"the status register reports {bit.name}: {bit.meaning}"
            for bit in STATUS_BITS.values()
            if outcome.status & bit.mask
        ]
        if count and not outcome.failure:
            lines.append(f"{count:,} of {c.size:,} elements of C differ from numpy:")
            lines += [self._describe(c, int(at)) for at in np.flatnonzero(wrong)[:_LISTED]]
            lines += [f"  and {count - _LISTED:,} more"] * (count > _LISTED)
        strays = image.stray_writes(self.spec, self.call, outcome.c)
        if strays.size:
            offsets = ", ".join(f"{offset:+}" for offset in strays[:_LISTED])
            lines.append(
                f"{strays.size:,} bytes outside C were overwritten, "
                f"the first at these offsets from its address: {offsets}"
            )
        return Verdict(c, count, "\n".join(lines))

    def verify(self, outcome: Outcome) -> None:
        """Raises AssertionError unless the outcome is right."""
        verdict = self.judge(outcome)
        if not verdict.ok:
            raise AssertionError(f"{self.spec!r}, {self.problem!r}:\n{verdict.message}")

    def _describe(self, c: Array, index: int) -> str:
        item, row, column = at = tuple(int(i) for i in np.unravel_index(index, c.shape))
        where = f"{item}, {row}, {column}" if len(c) > 1 else f"{row}, {column}"
        digits = 2 * c.itemsize
        got, expected = (f"{v[at]!s} (0x{to_bits(v)[at]:0{digits}x})" for v in (c, self.expected))
        pe, lane = row % self.spec.pes, column % self.spec.lanes
        return f"  C[{where}], PE {pe}, lane {lane}: got {got}, expected {expected}"


def make_case(
    spec: Spec,
    problem: Problem,
    a: Array,
    b: Array,
    epilogue: Epilogue | None = None,
    placement: image.Placement | None = None,
    progress: Progress | None = None,
) -> Case:
    """The case for given operands, which are as `image.build_call` takes them."""
    call = image.build_call(spec, problem, a, b, epilogue, placement)
    sums = _batch_of(problem, reference.product(spec, a, b, progress))
    return Case(spec, problem, call, finish(spec, sums, epilogue or Epilogue()))


def random_case(
    spec: Spec,
    problem: Problem,
    seed: int = 0,
    *,
    edges: bool = False,
    scatter: bool = False,
    share: str = "",
    steps: Collection[str] | None = None,
    options: Mapping[str, Any] | None = None,
    placement: image.Placement | None = None,
    progress: Progress | None = None,
) -> Case:
    """A case on seeded random data.

    `edges` mixes in edge values. `scatter` draws odd addresses, pitches and strides. `share` names
    the operands that get stride 0, such as "b" or "ab". `steps` are the epilogue steps to switch
    on, by default all that are built in. Their parameters are random, but for those in `options`.
    """
    rng = np.random.default_rng(seed)
    a_stack, b_stack = (() if name in share else (problem.batch,) for name in "ab")
    a_shape, b_shape = (*a_stack, problem.n, problem.k), (*b_stack, problem.k, problem.m)
    a, b = stimulus.random_operands(spec, a_shape, b_shape, rng, edges)
    sums = _batch_of(problem, reference.product(spec, a, b, progress))
    steps = spec.epilogue if steps is None else steps
    epilogue = stimulus.random_epilogue(spec, sums, steps, rng, edges)
    epilogue = replace(epilogue, **options or {})
    if scatter:
        placement = image.scattered(spec, rng)
    call = image.build_call(spec, problem, a, b, epilogue, placement, seed)
    return Case(spec, problem, call, finish(spec, sums, epilogue))


def _batch_of(problem: Problem, sums: Array) -> Array:
    return np.broadcast_to(sums, (problem.batch, problem.n, problem.m))
