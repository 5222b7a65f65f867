"""One call together with its right answer, and the judgement of what a simulator made of it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gemmgen.base.progress import Progress
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.sim.cases import image, stimulus
from gemmgen.sim.cases.call import CallImage, Ending
from gemmgen_runtime import reference
from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.reference.arithmetic import Array, same, to_bits
from gemmgen_runtime.reference.epilogue import Epilogue, finish
from gemmgen_runtime.reference.subnormals import may_reach_cores
from gemmgen_runtime.reference.windows import unfolded, window_sums
from gemmgen_runtime.registers import BAD_IMAGE, STATUS_BITS
from gemmgen_runtime.split import Share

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


def compare(spec: Spec, c: Array, expected: Array, origin: Sequence[int] = (0, 0, 0)) -> Verdict:
    """Bit for bit. `origin` is where these stacks begin within a larger C."""
    wrong = np.flatnonzero(~same(c, expected, spec.out))
    lines = [f"{wrong.size:,} of {c.size:,} elements of C differ from numpy:"] if wrong.size else []
    for index in wrong[:_LISTED]:
        at = tuple(int(i) for i in np.unravel_index(index, c.shape))
        item, row, column = (i + first for i, first in zip(at, origin, strict=True))
        where = f"{item}, {row}, {column}" if len(c) > 1 or item else f"{row}, {column}"
        got, right = (f"{v[at]!s} (0x{to_bits(v)[at]:0{2 * c.itemsize}x})" for v in (c, expected))
        pe, lane = row % spec.pes, column % spec.lanes
        lines.append(f"  C[{where}], PE {pe}, lane {lane}: got {got}, expected {right}")
    if wrong.size > _LISTED:
        lines.append(f"  and {wrong.size - _LISTED:,} more")
    return Verdict(c, wrong.size, "\n".join(lines))


@dataclass(frozen=True)
class Case:
    spec: Spec
    problem: Problem
    call: CallImage
    #: batch×N×M, in `out_dtype`.
    expected: Array
    #: The same from AMD's float cores, which flush subnormals.
    flushed: Array
    #: Where this is one unit's share of a larger C: its first item, row and column.
    origin: tuple[int, int, int] = (0, 0, 0)

    def judge(self, ending: Ending) -> Verdict:
        """Holds the ending to the reference bit for bit, and to C's guard and padding bytes."""
        if ending.c.size != self.call.buffers["c"].data.size:
            lost = ending.failure or "the simulator did not return C's buffer"
            return Verdict(np.zeros_like(self.expected), self.expected.size, lost)
        c = image.read_c(self.spec, self.call, ending.c)
        verdict = compare(
            self.spec, c, self.flushed if ending.flushes else self.expected, self.origin
        )
        lines = [ending.failure] if ending.failure else []
        lines += [
            f"the status register reports {bit.name}: {bit.meaning}"
            for bit in (*STATUS_BITS.values(), BAD_IMAGE)
            if ending.status & bit.mask
        ]
        if not (verdict.ok or ending.failure):
            lines.append(verdict.message)
        strays = image.stray_writes(self.spec, self.call, ending.c)
        if strays.size:
            offsets = ", ".join(f"{offset:+}" for offset in strays[:_LISTED])
            lines.append(
                f"{strays.size:,} bytes outside C were overwritten, "
                f"the first at these offsets from its address: {offsets}"
            )
        return replace(verdict, message="\n".join(lines))

    def verify(self, ending: Ending) -> None:
        """Raises AssertionError unless the ending is right."""
        verdict = self.judge(ending)
        if not verdict.ok:
            raise AssertionError(f"{self.spec!r}, {self.problem!r}:\n{verdict.message}")


@dataclass(frozen=True)
class Round:
    """A problem as the units share it: a case for each, and all are started together."""

    problem: Problem
    expected: Array
    shares: tuple[tuple[Share, Case], ...]

    @property
    def calls(self) -> dict[int, CallImage]:
        return {share.unit: case.call for share, case in self.shares}

    def judge(self, endings: Mapping[int, Ending]) -> Verdict:
        """Gathers C, and all that went wrong in any unit."""
        c, mismatches, lines = np.zeros_like(self.expected), 0, []
        for share, case in self.shares:
            verdict = case.judge(endings[share.unit])
            c[_part(share.items), _part(share.rows), _part(share.columns)] = verdict.c
            mismatches += verdict.mismatches
            if not verdict.ok:
                label = f"unit {share.unit}: " if case.spec.units > 1 else ""
                lines.append(label + verdict.message)
        return Verdict(c, mismatches, "\n".join(lines))


@dataclass(frozen=True)
class SolvedProblem:
    """A problem's values and its right answer, before they are placed in memory."""

    spec: Spec
    problem: Problem
    #: As `image.build_call` takes them.
    a: Array | Blocks
    b: Array | Blocks
    epilogue: Epilogue
    #: As in `Case`.
    expected: Array
    flushed: Array

    def case(self, placement: image.Placement | None = None, seed: int = 0) -> Case:
        """The whole of it as one unit's call."""
        call = image.build_call(
            self.spec, self.problem, self.a, self.b, self.epilogue, placement, seed
        )
        return Case(self.spec, self.problem, call, self.expected, self.flushed)

    def round(self, placement: image.Placement | None = None, seed: int = 0) -> Round:
        """Shared among the units as the driver shares a product. An image goes to the first."""
        p, shares = self.problem, []
        if p.windows:
            whole = Share(0, range(p.batch), range(p.n), range(p.m))
            return Round(p, self.expected, ((whole, self.case(placement, seed)),))
        for share in self.spec.sharing.split(p.batch, p.n, p.k, p.m):
            origin = (share.items.start, share.rows.start, share.columns.start)
            shares.append((share, replace(self._share(share).case(placement, seed), origin=origin)))
        return Round(p, self.expected, tuple(shares))

    def _share(self, share: Share) -> "SolvedProblem":
        items, rows, columns = _part(share.items), _part(share.rows), _part(share.columns)

        def of_items(values: Array, rank: int) -> Array:
            """An array that all the items share has no axis for them, or one of length 1."""
            return values[items] if values.ndim == rank and len(values) > 1 else values

        def lines(operand: Array | Blocks, wanted: slice, is_b: bool) -> Array | Blocks:
            if isinstance(operand, Blocks):
                return operand.rearranged(lambda values: of_items(values, 3)[..., wanted, :])
            return of_items(operand, 3)[np.s_[..., wanted] if is_b else np.s_[..., wanted, :]]

        changes: dict[str, Any] = {}
        if self.epilogue.c is not None:
            changes["c"] = np.broadcast_to(self.epilogue.c, self.expected.shape)[
                items, rows, columns
            ]
        if self.epilogue.residual is not None:
            changes["residual"] = of_items(self.epilogue.residual, 3)[..., rows, columns]
        for pointer in self.spec.interface.side_arrays:
            if (values := getattr(self.epilogue, pointer.name)) is not None:
                wanted = rows if pointer.array.shape == "rows" else columns
                changes[pointer.name] = of_items(values, 2)[..., wanted]
        sizes = {"n": len(share.rows), "m": len(share.columns), "batch": len(share.items)}
        return SolvedProblem(
            self.spec,
            replace(self.problem, **sizes),  # type: ignore[arg-type]
            lines(self.a, rows, is_b=False),
            lines(self.b, columns, is_b=True),
            replace(self.epilogue, **changes),
            self.expected[items, rows, columns],
            self.flushed[items, rows, columns],
        )


def given_product(
    spec: Spec,
    problem: Problem,
    a: Any,
    b: Any,
    epilogue: Epilogue | None = None,
    progress: Progress | None = None,
) -> SolvedProblem:
    """The product of given operands. Their tensor scales, if any, become part of alpha."""
    epilogue = epilogue or Epilogue()
    if (scale := getattr(a, "tensor_scale", 1) * getattr(b, "tensor_scale", 1)) != 1:
        alpha = 1.0 if epilogue.alpha is None else float(epilogue.alpha)
        epilogue = replace(epilogue, alpha=np.array(alpha * scale, spec.acc.dtype))
    sums = _sums(spec, problem, a, b, progress)
    return _solved(spec, problem, a, b, sums, epilogue)


def random_product(
    spec: Spec,
    problem: Problem,
    rng: np.random.Generator,
    *,
    edges: bool = False,
    share: str = "",
    steps: Collection[str] | None = None,
    per_item: bool = False,
    options: Mapping[str, Any] | None = None,
    progress: Progress | None = None,
) -> SolvedProblem:
    """A product of random data.

    `edges` mixes in edge values. `share` names the operands that get stride 0, such as "b" or "ab".
    `steps` are the epilogue steps to switch on, by default all that are built in. Their parameters
    are random, but for those in `options`, and with `per_item` they differ between batch items.
    """
    a, b = _random_operands(spec, problem, rng, edges, share)
    sums = _sums(spec, problem, a, b, progress)
    steps = spec.epilogue if steps is None else steps
    epilogue = stimulus.random_epilogue(spec, sums, steps, rng, edges, per_item)
    epilogue = replace(epilogue, **options or {})
    return _solved(spec, problem, a, b, sums, epilogue)


def make_case(
    spec: Spec, problem: Problem, a: Any, b: Any, epilogue: Epilogue | None = None
) -> Case:
    """One unit's case for given operands."""
    return given_product(spec, problem, a, b, epilogue).case()


def random_case(
    spec: Spec,
    problem: Problem,
    seed: int = 0,
    *,
    scatter: bool = False,
    placement: image.Placement | None = None,
    **options: Any,
) -> Case:
    """One unit's case on seeded random data, with the options of `random_product`.

    `scatter` draws odd addresses, pitches and strides.
    """
    rng = np.random.default_rng(seed)
    product = random_product(spec, problem, rng, **options)
    return product.case(image.scattered(spec, rng) if scatter else placement, seed)


def random_round(
    spec: Spec, problem: Problem, seed: int = 0, *, scatter: bool = False, **options: Any
) -> Round:
    """As `random_case`, shared among the units."""
    rng = np.random.default_rng(seed)
    product = random_product(spec, problem, rng, **options)
    return product.round(image.scattered(spec, rng) if scatter else None, seed)


def _random_operands(
    spec: Spec, problem: Problem, rng: np.random.Generator, edges: bool, share: str
) -> tuple[Any, Any]:
    """For windows: a stack of NHWC images, and B as the kernel reads it."""
    a_stack, b_stack = (() if name in share else (problem.batch,) for name in "ab")
    windows = problem.windows
    if windows is None:
        a_shape, b_shape = (*a_stack, problem.n, problem.k), (*b_stack, problem.k, problem.m)
        return stimulus.random_operands(spec, a_shape, b_shape, rng, edges)
    a_shape = (*(a_stack or (1,)), windows.y.size, windows.x.size, windows.channels)
    b_shape = (*(b_stack if windows.on_array else ()), windows.terms(spec), problem.m)
    return stimulus.random_operands(spec, a_shape, b_shape, rng, edges)


def _rows_of_a(spec: Spec, problem: Problem, a: Any) -> Any:
    windows = problem.windows
    return unfolded(spec, windows, a, problem.n, windows.terms(spec)) if windows else a


def _sums(spec: Spec, problem: Problem, a: Any, b: Any, progress: Progress | None) -> Array:
    windows = problem.windows
    if windows and not windows.on_array:
        sums = window_sums(spec, windows, a, problem.n, b if windows.has_weights else None)
    else:
        sums = reference.product(spec, _rows_of_a(spec, problem, a), b, progress)
    return _batch_of(problem, sums)


def _solved(
    spec: Spec, problem: Problem, a: Any, b: Any, sums: Array, epilogue: Epilogue
) -> SolvedProblem:
    """`sums` keep their subnormals. They are made again only if the C++'s could be different."""
    expected = flushed = finish(spec, sums, epilogue)
    if spec.acc.is_float and may_reach_cores(spec, rows := _rows_of_a(spec, problem, a), b):
        sums = _batch_of(problem, reference.product(spec, rows, b, flush=True))
    if spec.acc.is_float or "dequantize" in spec.epilogue:
        flushed = finish(spec, sums, epilogue, flush=True)
    return SolvedProblem(spec, problem, a, b, epilogue, expected, flushed)


def _part(indices: range) -> slice:
    return slice(indices.start, indices.stop)


def _batch_of(problem: Problem, sums: Array) -> Array:
    return np.broadcast_to(sums, (problem.batch, problem.n, problem.m))
