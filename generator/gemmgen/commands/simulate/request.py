"""What `simulate` was given, turned into operands and an epilogue, or refused with the cause."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gemmgen.base.errors import InputError
from gemmgen.commands.simulate.fitting import fit_values, load_values, parse_number
from gemmgen.design.formats import FORMATS
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen.inputs import Workload, resolve_work
from gemmgen.sim.reference.arithmetic import Array, numpy_type
from gemmgen.sim.reference.epilogue import Epilogue

#: The epilogue step that each option belongs to.
OPTION_STEPS = {
    "alpha": "scale",
    "beta": "accumulate",
    "c": "accumulate",
    "bias": "bias",
    "multiplier": "requantize",
    "shift": "requantize",
    "c_zero": "requantize",
    "relu": "relu",
}
_SCALARS = ("alpha", "beta", "c_zero")


@dataclass(frozen=True)
class Matrices:
    """A user's A and B as given: N×K and K×M, after stack dimensions that broadcast as in numpy."""

    a: Array
    b: Array
    stack: tuple[int, ...]

    @property
    def size(self) -> tuple[int, int, int]:
        return self.a.shape[-2], self.a.shape[-1], self.b.shape[-1]

    @property
    def batch(self) -> int:
        return math.prod(self.stack)

    def operands(self, spec: Spec, notes: list[str]) -> tuple[Array, Array]:
        """In the spec's types, each as one shared matrix or a flat stack."""
        a, b = fit_values("a", self.a, spec.a, notes), fit_values("b", self.b, spec.b, notes)
        return self._flat(a), self._flat(b)

    def _flat(self, values: Array) -> Array:
        matrix = values.shape[-2:]
        if math.prod(values.shape[:-2]) == 1:
            return values.reshape(matrix)
        return np.broadcast_to(values, self.stack + matrix).reshape(self.batch, *matrix)


def read_matrices(spec: Spec, a: Any, b: Any) -> Matrices:
    if a is None or b is None:
        raise InputError(f"{'b' if a is None else 'a'} is given alone; give both a and b")
    a, b = load_values("a", a, spec.a), load_values("b", b, spec.b)
    for name, values, wanted in (("a", a, "N x K"), ("b", b, "K x M")):
        if values.ndim < 2:
            raise InputError(
                f"{name} has shape {values.shape}, but it must be {wanted} or a stack of those"
            )
    shapes = f"a has shape {a.shape} and b has shape {b.shape}"
    if a.shape[-1] != b.shape[-2]:
        raise InputError(
            f"{shapes}, so K is {a.shape[-1]} in one and {b.shape[-2]} in the other; "
            "give them as N x K and K x M, whatever the layout"
        )
    try:
        return Matrices(a, b, np.broadcast_shapes(a.shape[:-2], b.shape[:-2]))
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
    work = resolve_work(
        size, layout, batch, workload, letters, dims, default_layout=spec.layouts[0]
    )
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
        return (*matrices.stack, problem.n, problem.m)
    return (problem.n, problem.m) if problem.batch == 1 else (problem.batch, problem.n, problem.m)


def read_options(spec: Spec, options: Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
    """The epilogue options that were given, each in its own type."""
    given = {name: value for name, value in options.items() if value is not None}
    faults = []
    for name, value in given.items():
        step = OPTION_STEPS[name]
        if step not in spec.epilogue and not (name == "relu" and not value):
            wanted = ", ".join((*spec.epilogue, step))
            faults.append(
                f"{name} is given, but the design has no {step} step; set epilogue: [{wanted}]"
            )
    if ("multiplier" in given) != ("shift" in given):
        faults.append("multiplier and shift go together; give both")
    if faults:
        raise InputError("\n".join(faults))
    return {name: _read_option(spec, name, value, notes) for name, value in given.items()}


def _read_option(spec: Spec, name: str, given: Any, notes: list[str]) -> Any:
    if name == "relu":
        return bool(given)
    if name in _SCALARS and isinstance(given, str) and parse_number(given) is None:
        raise InputError(f"{name} is {given!r}, but it must be a number")
    fmt = spec.out if name == "c" else spec.acc
    if OPTION_STEPS[name] == "requantize":
        fmt = FORMATS["int32"]
    values = fit_values(name, load_values(name, given, fmt), fmt, notes)
    if name in _SCALARS:
        if values.size != 1:
            raise InputError(f"{name} has shape {values.shape}, but it must be one number")
        return values.item() if name == "c_zero" else values.reshape(())
    if name == "shift" and (bad := values[(values < 0) | (values > 63)]).size:
        raise InputError(f"shift holds {bad[0]}, but it is the total right shift, from 0 to 63")
    return values


def shape_options(
    options: Mapping[str, Any], problem: Problem, shape: tuple[int, ...]
) -> dict[str, Any]:
    """`options` with the per-column values as M-vectors, and the old C as a flat stack."""
    shaped = dict(options)
    for name in options.keys() & {"bias", "multiplier", "shift"}:
        values = options[name]
        if values.size not in (1, problem.m) or values.squeeze().ndim > 1:
            raise InputError(
                f"{name} has shape {values.shape}, but it needs one value, "
                f"or one for each of the {problem.m} columns of C"
            )
        shaped[name] = np.broadcast_to(values.ravel(), problem.m)
    if "c" in options:
        try:
            old = np.broadcast_to(options["c"], shape)
        except ValueError:
            raise InputError(
                f"c has shape {options['c'].shape}, but the product has shape {shape}"
            ) from None
        shaped["c"] = old.reshape(problem.batch, problem.n, problem.m)
    return shaped


def active_steps(spec: Spec, options: Mapping[str, Any], *, random: bool) -> list[str]:
    """The steps that do something in this run. A beta of 0 leaves the old C unread."""
    steps = set(spec.epilogue) if random else {OPTION_STEPS[name] for name in options}
    steps -= {OPTION_STEPS[name] for name in ("beta", "relu") if options.get(name, 1) == 0}
    return [step for step in spec.epilogue if step in steps]


def only_given(spec: Spec, options: Mapping[str, Any]) -> Epilogue:
    """The epilogue for a user's own matrices: no step runs unless it was asked for."""
    if "c" in options:
        options = {"beta": np.ones((), numpy_type(spec.acc)), **options}
    elif options.get("beta", 0) != 0:
        raise InputError(f"beta is {options['beta']}, so it needs the old C; give that as c")
    if "c_zero" in options and "multiplier" not in options:
        raise InputError("c_zero belongs to requantize; give multiplier and shift too")
    return Epilogue(**options)
