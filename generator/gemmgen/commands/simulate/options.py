"""The epilogue options of `simulate`, in their types and shapes, or refused with the cause."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from gemmgen.base.errors import InputError
from gemmgen.base.values import boolean, option
from gemmgen.commands.simulate.fitting import fit_values, load_values, parse_number
from gemmgen.design.problem import Problem
from gemmgen.design.spec import Spec
from gemmgen_runtime.interface import OPTION_STEPS, STEPS, Pointer
from gemmgen_runtime.reference.arithmetic import Array
from gemmgen_runtime.reference.epilogue import Epilogue

#: The options that only switch a step on.
_SWITCHES = {name for name, step in STEPS.items() if not (step.scalars or step.arrays)}


def read_options(spec: Spec, options: Mapping[str, Any], notes: list[str]) -> dict[str, Any]:
    """The options that were given, each in its own type."""
    given = {
        name: option(name, value, boolean) if name in _SWITCHES else value
        for name, value in options.items()
        if value is not None
    }
    faults = []
    for name, value in given.items():
        step = OPTION_STEPS[name]
        if step not in spec.epilogue and (name not in _SWITCHES or value):
            wanted = ", ".join((*spec.epilogue, step))
            faults.append(
                f"{name} is given, but the design has no {step} step; set epilogue: [{wanted}]"
            )
    if ("multiplier" in given) != ("shift" in given):
        faults.append("multiplier and shift go together; give both")
    if faults:
        raise InputError("\n".join(faults))
    return {
        name: value if name in _SWITCHES else _read_option(spec, name, value, notes)
        for name, value in given.items()
    }


def _read_option(spec: Spec, name: str, given: Any, notes: list[str]) -> Any:
    argument = spec.interface.arguments[name]
    if not argument.is_pointer and isinstance(given, str) and parse_number(given) is None:
        raise InputError(f"{name} is {given!r}, but it must be a number")
    values = load_values(name, given, argument.format)
    if (
        name == "bias"
        and not spec.acc.is_signed
        and values.dtype.kind in "if"
        and (values < 0).any()
    ):
        raise InputError(
            f"bias holds {values.min()}, but acc_dtype is {spec.acc_dtype}; "
            f"set it to int{spec.acc.bits}, as a layer with zero points needs"
        )
    values = fit_values(name, values, argument.format, notes)
    if not isinstance(argument, Pointer):
        if values.size != 1:
            raise InputError(f"{name} has shape {values.shape}, but it must be one number")
        return values.item() if name == "c_zero" else values.reshape(())
    if argument.array.limits:
        least, most = argument.array.limits
        if (bad := values[(values < least) | (values > most)]).size:
            raise InputError(f"{name} holds {bad[0]}, but it must be from {least} to {most}")
    return values


def shape_options(
    spec: Spec, options: Mapping[str, Any], problem: Problem, shape: tuple[int, ...]
) -> dict[str, Any]:
    """`options` as `Epilogue` takes them, for a C that the user sees in `shape`."""
    shaped = dict(options)
    for pointer in spec.interface.side_arrays:
        if pointer.name in options:
            shaped[pointer.name] = _per_line(pointer, options[pointer.name], problem)
    if "c" in options:
        try:
            old = np.broadcast_to(options["c"], shape)
        except ValueError:
            raise InputError(
                f"c has shape {options['c'].shape}, but the product has shape {shape}"
            ) from None
        shaped["c"] = old.reshape(problem.batch, problem.n, problem.m)
    return shaped


def _per_line(pointer: Pointer, values: Array, problem: Problem) -> Array:
    """A value for each column or row of C, or a row of those for each batch item.

    A vector is one value for each column or row, whichever way it lies. Values for each item have
    the batch in their leading dimensions.
    """
    lines, batch = pointer.array.shape, problem.batch
    count = problem.n if lines == "rows" else problem.m
    is_vector = values.squeeze().ndim <= 1 and values.size in (1, count)
    one_for_each_item = batch > 1 and values.ndim > 2 and values.shape[-2:] == (1, 1)
    if is_vector and not (one_for_each_item and values.size == batch):
        return np.broadcast_to(values.ravel(), count)
    along = (count, 1) if lines == "rows" else (1, count)
    for last in (along, (1, 1), (count,), (1,)):
        stack = values.shape[: -len(last)]
        if stack and values.shape[len(stack) :] == last and np.prod(stack) == batch:
            return np.broadcast_to(values.reshape(batch, np.prod(last)), (batch, count))
    per_item = f", or {batch} x {count} for a set in each batch item" if batch > 1 else ""
    raise InputError(
        f"{pointer.name} has shape {values.shape}, but it needs one value, "
        f"or one for each of the {count} {lines} of C{per_item}"
    )


def active_steps(spec: Spec, options: Mapping[str, Any], *, random: bool) -> list[str]:
    """The steps that do something in this run. A beta of 0 leaves the old C unread."""
    steps = set(spec.epilogue) if random else {OPTION_STEPS[name] for name in options}
    steps -= {OPTION_STEPS[name] for name in ("beta", *_SWITCHES) if options.get(name, 1) == 0}
    return [step for step in spec.epilogue if step in steps]


def only_given(spec: Spec, options: Mapping[str, Any], problem: Problem) -> Epilogue:
    """The epilogue for a user's own matrices: no step runs unless it was asked for."""
    if "c" in options:
        options = {"beta": np.ones((), spec.acc.dtype), **options}
    elif options.get("beta", 0) != 0:
        raise InputError(f"beta is {options['beta']}, so it needs the old C; give that as c")
    if "c_zero" in options and "multiplier" not in options:
        raise InputError("c_zero belongs to requantize; give multiplier and shift too")
    if options.keys() & STEPS["dequantize"].options:
        rows, columns = (np.ones(count, np.float32) for count in (problem.n, problem.m))
        options = {"row_scale": rows, "column_scale": columns, **options}
    return Epilogue(**options)
