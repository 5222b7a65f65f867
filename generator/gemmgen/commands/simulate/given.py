"""What `simulate` was given. Files and text are read here, and the driver checks the values."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from os import PathLike
from typing import Any

import numpy as np

from gemmgen.base.errors import InputError
from gemmgen.design.problem import OWN_STEPS, Problem
from gemmgen.design.spec import Spec
from gemmgen.inputs import Workload, load_matrix, work_for
from gemmgen_runtime.driver.options import SIDE_ARRAYS, Reader, Sizes
from gemmgen_runtime.driver.values import elements_of, on_host
from gemmgen_runtime.formats import Format
from gemmgen_runtime.interface import OPTION_STEPS


@contextmanager
def as_bad_input() -> Iterator[None]:
    """What the driver refuses is bad input to the command."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None


def read_operands(spec: Spec, a: Any, b: Any) -> tuple[Any, Any]:
    """Each as an array or as `Blocks`, with the values that were given."""
    if a is None or b is None:
        raise InputError(f"{'b' if a is None else 'a'} is given alone; give both a and b")
    elements = elements_of(spec)
    a, b = _loaded(a, spec.a), _loaded(b, spec.b)
    return on_host("a", a, elements["a"]), on_host("b", b, elements["b"])


def read_options(spec: Spec, options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that were given, with numbers and arrays in place of text and files."""
    arguments, read = spec.interface.arguments, {}
    for name, value in options.items():
        argument = arguments.get("b" if name == "b_zero" else name)
        if argument and isinstance(value, str | PathLike):
            if not argument.is_pointer and _number(str(value)) is None:
                raise InputError(f"{name} is {value!r}, but it must be a number")
            value = _loaded(value, argument.format)
            if name in SIDE_ARRAYS and value.ndim == 2 and 1 in value.shape:
                value = value.ravel()  # a file may hold a vector as a row or as a column
        if value is not None:
            read[name] = value
    return read


def _loaded(given: Any, fmt: Format) -> Any:
    if isinstance(given, str) and (number := _number(given)) is not None:
        return np.asarray(number)
    if isinstance(given, str | PathLike):
        return load_matrix(given, "float64" if fmt.block else fmt.name)
    return given


def _number(text: str) -> int | float | None:
    """Whole numbers stay exact, since float64 would round those of 64 bits."""
    with suppress(ValueError):
        if -(1 << 63) <= int(text) < 1 << 64:
            return int(text)
    with suppress(ValueError):
        return float(text)
    return None


def read_work(
    spec: Spec,
    own: Sizes | None,
    size: Sequence[int] | None,
    layout: str | None,
    batch: int | None,
    workload: Workload | None,
    letters: str | None = None,
    dims: Mapping[str, int] | None = None,
) -> tuple[Problem, ...]:
    """The problems to run. A size or batch given beside the user's `own` matrices must agree."""
    if own is not None:
        if workload is not None:
            raise InputError("both matrices and a workload are given; keep one")
        size = (own.n, own.k, own.m) if size is None else size
        batch = own.batch if batch is None else batch
    work = work_for(spec, size, layout, batch, workload, letters, dims)
    if not work:
        raise InputError("there is nothing to simulate; give --size N K M, a workload, or a and b")
    first = work[0]
    if own and (first.n, first.k, first.m, first.batch) != (own.n, own.k, own.m, own.batch):
        raise InputError(
            f"the size is {first.n} x {first.k} x {first.m} with batch {first.batch}, but a and b "
            f"make {own.n} x {own.k} x {own.m} with batch {own.batch}; leave size and batch out"
        )
    return work


def random_sizes(problem: Problem) -> Sizes:
    """C has the channels of a convolution's groups side by side."""
    batch, m = problem.images, problem.m * problem.groups
    stack = () if batch == 1 else (batch,)
    return Sizes(stack, (*stack, problem.n, m), batch, problem.n, problem.k, m)


def fixed_options(
    spec: Spec, options: Mapping[str, Any], problem: Problem, notes: list[str]
) -> dict[str, Any]:
    """For random data: the options that stand in for random ones, in their types and shapes."""
    if "b_zero" in options:
        raise InputError("b_zero belongs to your own weights; give a and b too")
    return Reader(spec, elements_of(spec), notes).options(options, random_sizes(problem))


def drawn_steps(spec: Spec, problem: Problem, options: Mapping[str, Any]) -> list[str]:
    """With random data: all but those that a problem switches itself, unless options are given."""
    named = {OPTION_STEPS[name] for name in options}
    is_on = {step: getattr(problem, step) for step in OWN_STEPS}
    return [step for step in spec.epilogue if step in named or is_on.get(step, not problem.is_bare)]


def active_steps(spec: Spec, options: Mapping[str, Any], drawn: Collection[str] = ()) -> list[str]:
    """The steps that do something in this run. A beta of 0 leaves the old C unread."""
    steps = {*drawn, *(OPTION_STEPS[name] for name in options)}
    steps -= {OPTION_STEPS[name] for name in ("beta", "relu") if not options.get(name, 1)}
    return [step for step in spec.epilogue if step in steps]
