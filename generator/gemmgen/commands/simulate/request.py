"""What `simulate` was given, turned into operands and problems, or refused with the cause."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from gemmgen.base.errors import InputError
from gemmgen.commands.simulate.fitting import fit_operand, load_values
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.inputs import Workload, resolve_work
from gemmgen_runtime.blocks import Blocks
from gemmgen_runtime.formats import Format
from gemmgen_runtime.reference.arithmetic import Array


@dataclass(frozen=True)
class Matrices:
    """A user's A and B as given: N×K and K×M, after stack dimensions that broadcast as in numpy."""

    a: Array | Blocks
    b: Array | Blocks
    stack: tuple[int, ...]
    #: C's rows and columns, as the user sees them. As in numpy, a vector operand adds none.
    sides: tuple[int, ...]

    @property
    def size(self) -> tuple[int, int, int]:
        return self.a.shape[-2], self.a.shape[-1], self.b.shape[-1]

    @property
    def batch(self) -> int:
        return math.prod(self.stack)

    def operands(self, spec: Spec, notes: list[str]) -> list[Array | Blocks]:
        """A and B in the spec's types, each as one shared matrix or a flat stack."""
        fitted = fit_operand("a", self.a, spec.a, notes), fit_operand("b", self.b, spec.b, notes)
        for operand in fitted:
            if isinstance(operand, Blocks) and operand.block % spec.k_width:
                raise InputError(
                    f"the blocks have {operand.block} elements, but k_width is {spec.k_width}; "
                    f"set it to {operand.block}"
                )
        return [
            x.rearranged(self._flat) if isinstance(x, Blocks) else self._flat(x) for x in fitted
        ]

    def _flat(self, values: Array) -> Array:
        matrix = values.shape[-2:]
        if math.prod(values.shape[:-2]) == 1:
            return values.reshape(matrix)
        return np.broadcast_to(values, self.stack + matrix).reshape(self.batch, *matrix)


def _operand(name: str, given: Any, fmt: Format) -> Array | Blocks:
    if isinstance(given, Blocks):
        return given
    # Each driver has a `Blocks` of its own, with the same fields.
    parts = [field.name for field in fields(Blocks)]
    if all(hasattr(given, part) for part in parts):
        return Blocks(*(getattr(given, part) for part in parts))
    return load_values(name, given, fmt)


def read_matrices(spec: Spec, a: Any, b: Any) -> Matrices:
    if a is None or b is None:
        raise InputError(f"{'b' if a is None else 'a'} is given alone; give both a and b")
    a, b = _operand("a", a, spec.a), _operand("b", b, spec.b)
    for name, values, wanted in (("a", a, "N x K"), ("b", b, "K x M")):
        if not values.ndim:
            raise InputError(
                f"{name} is one number, but it must be {wanted}, a stack of those or a vector"
            )
    shapes = f"a has shape {a.shape} and b has shape {b.shape}"
    sides = a.shape[-2:-1] + b.shape[1:][-1:]
    a, b = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    if a.shape[-1] != b.shape[-2]:
        raise InputError(
            f"{shapes}, so K is {a.shape[-1]} in one and {b.shape[-2]} in the other; "
            "give them as N x K and K x M, whatever the layout"
        )
    try:
        return Matrices(a, b, np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), sides)
    except ValueError:
        raise InputError(
            f"{shapes}; stacks must be equally long, unless one operand is a single matrix"
        ) from None


def read_work(
    spec: Spec,
    matrices: Matrices | None,
    size: Sequence[int] | None,
    layout: str | None,
    batch: int | None,
    workload: Workload | None,
    letters: str | None = None,
    dims: Mapping[str, int] | None = None,
) -> tuple[Problem, ...]:
    """The problems to run. A size or batch given beside matrices must agree with them."""
    if matrices is not None:
        if workload is not None:
            raise InputError("both matrices and a workload are given; keep one")
        size = matrices.size if size is None else size
        batch = matrices.batch if batch is None else batch
    work = resolve_work(size, layout, batch, workload, letters, dims, layouts=spec.layouts)
    if not work:
        raise InputError("there is nothing to simulate; give --size N K M, a workload, or a and b")
    first = work[0]
    if matrices and (first.n, first.k, first.m, first.batch) != (*matrices.size, matrices.batch):
        raise InputError(
            f"the size is {first.n} x {first.k} x {first.m} with batch {first.batch}, but a has "
            f"shape {matrices.a.shape} and b {matrices.b.shape}; leave size and batch out"
        )
    return work


def c_shape(problem: Problem, matrices: Matrices | None) -> tuple[int, ...]:
    """The shape in which the user sees C."""
    if matrices is not None:
        return matrices.stack + matrices.sides
    return (problem.n, problem.m) if problem.batch == 1 else (problem.batch, problem.n, problem.m)
