"""The work to check or simulate: one size, or a workload from a file, a model or a list."""

import logging
import os
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from gemmgen.base import limits
from gemmgen.base.errors import InputError
from gemmgen.base.files import PathLike
from gemmgen.base.text import read_text
from gemmgen.base.units import plural
from gemmgen.base.values import choice, items, option, show
from gemmgen.design.problem import Problem
from gemmgen.inputs.extras import require_gguf, require_onnx
from gemmgen.inputs.fields import PRODUCT_SIZES, checked, field_name, make_problem, parse_fields
from gemmgen.inputs.model import Dims, Model, parse_dims
from gemmgen.inputs.table import note
from gemmgen.inputs.workfile import Entry, is_yaml_name, read_entries

#: A workload file's path, or its problems.
Workload = PathLike | Model | Iterable[Problem | Mapping[str, Any] | Sequence[int]]

_letters = choice({"gemmgen": ("gemm_hls", "nkm"), "blas": ("mnk",)})
_SHOWN_FAULTS = 20
_SHOWN_SHAPES = 12


def resolve_work(
    size: Sequence[int] | None = None,
    layout: str | None = None,
    batch: int | None = None,
    workload: Workload | None = None,
    letters: str | None = None,
    dims: Dims | None = None,
    *,
    layouts: Sequence[str] = (),
    default_layout: str = "NN",
) -> tuple[Problem, ...]:
    """The problems that the WORK options describe; none if they describe no work.

    With a workload, `layout` and `batch` serve the entries that give none of their own, and
    `letters` says whose N and M they use. `dims` sets a model's free dimensions, and its products
    take the design's `layouts`.
    """
    default_layout = layouts[0] if layouts else default_layout
    if size is not None and workload is not None:
        raise InputError("both a size and a workload are given; keep one")
    defaults = parse_fields(
        {"layout": default_layout if layout is None else layout, "batch": batch}
    )
    if letters is not None:
        letters = option("letters", letters, _letters)
        if workload is None:
            raise InputError(
                "letters says how to read a workload, but none is given; "
                "a size is always the rows of C, the depth and the columns"
            )
    if (model := read_model(workload, dims)) is not None:
        if letters is not None or batch is not None:
            raise InputError(
                f"{model.path} is a model, to which letters and batch do not apply; "
                "set its batch size with --dim"
            )
        built = layouts if layouts and layout is None else [defaults["layout"]]
        return _logged(model.path, _within_limits(model, built))
    if workload is not None:
        return _workload(workload, defaults, letters)
    if size is not None:
        return (make_problem(_size_fields(size), defaults, blas=False),)
    if layout is not None or batch is not None:
        name = "layout" if layout is not None else "batch"
        raise InputError(f"{name} describes work, but none is given; add --size N K M")
    return ()


def read_model(workload: Workload | None, dims: Dims | None) -> Model | None:
    """The model, if the workload is an .onnx or .gguf file, or a transformer's config.json."""
    if isinstance(workload, Model):
        return workload
    sizes = parse_dims(dims)
    path = os.fspath(workload) if isinstance(workload, str | os.PathLike) else ""
    if path.lower().endswith(".onnx"):
        require_onnx()
        from gemmgen.inputs.onnx_model import read_onnx

        return read_onnx(path, sizes)
    if path.lower().endswith(".gguf"):
        require_gguf()
        from gemmgen.inputs.gguf_model import read_gguf

        return read_gguf(path, sizes)
    if path.lower().endswith(".json"):
        from gemmgen.inputs.config import load_config
        from gemmgen.inputs.transformer import read_config

        if config := load_config(path):
            return read_config(path, config, sizes)
    if sizes:
        raise InputError("dim sets a model's sizes, but the work is no .onnx, .gguf or config.json")
    return None


def _within_limits(model: Model, layouts: Sequence[str]) -> tuple[Problem, ...]:
    entries = (Entry(f"{model.path}: {one.name}", one) for one in model.problems(layouts))
    return _problems(model.path, entries, {"layout": layouts[0]}, "gemmgen")


def _size_fields(size: Any) -> dict[str, Any]:
    numbers = items(size)
    if len(numbers) != 3:
        raise InputError(f"size is {show(size)}, but it must be three numbers: N, K and M")
    return dict(zip(PRODUCT_SIZES, numbers, strict=True))


def _workload(
    workload: Workload, defaults: Mapping[str, Any], letters: str | None
) -> tuple[Problem, ...]:
    if isinstance(workload, str | os.PathLike):
        limit = limits.YAML_BYTES if is_yaml_name(workload) else limits.TABLE_BYTES
        entries = read_entries(workload, read_text(workload, limit))
        return _logged(workload, _problems(str(workload), entries, defaults, letters))
    if not isinstance(workload, Iterable) or isinstance(workload, Mapping):
        raise InputError(f"workload is {show(workload)}, but it must be a path or a list")
    listed = (Entry(f"workload[{index}]", item) for index, item in enumerate(workload))
    return _problems("workload", listed, defaults, letters or "gemmgen")


def _problems(
    source: str, entries: Iterable[Entry], defaults: Mapping[str, Any], letters: str | None
) -> tuple[Problem, ...]:
    problems: list[Problem] = []
    faults: list[str] = []
    has_blas_order = False
    for place, fields in entries:
        if len(problems) == limits.PROBLEMS:
            raise InputError(
                f"{source}: more than {limits.PROBLEMS} problems, which is the limit; "
                "merge equal ones with count"
            )
        try:
            if isinstance(fields, Mapping):
                problems.append(make_problem(fields, defaults, blas=letters == "blas"))
                has_blas_order = has_blas_order or (letters is None and _m_comes_first(fields))
            elif isinstance(fields, Problem):
                problems.append(checked(fields))
            else:
                problems.append(make_problem(_size_fields(fields), defaults, blas=False))
        except InputError as fault:
            faults += [f"{place}: {line}" for line in str(fault).splitlines()]
            if len(faults) >= _SHOWN_FAULTS:
                break
    if faults:
        raise InputError("\n".join(faults))
    if not problems:
        raise InputError(f"{source}: no problems in it; each needs n, k and m")
    if has_blas_order:
        note(
            f"{source}: M comes before N, as in BLAS, but N is read as the rows of C and M as its "
            "columns. Pass --letters blas if M is the rows and any transpose flags are "
            "column-major, or --letters gemmgen to confirm this"
        )
    return tuple(problems)


def _m_comes_first(fields: Mapping[Any, Any]) -> bool:
    order = (field_name(str(typed)) for typed in fields)
    return next((field for field in order if field in ("n", "m")), None) == "m"


def _logged(source: PathLike, problems: tuple[Problem, ...]) -> tuple[Problem, ...]:
    """The command line shows the shapes, so that a misread file is seen at once."""
    shapes = [_describe(problem) for problem in problems[:_SHOWN_SHAPES]]
    if problems[_SHOWN_SHAPES:]:
        shapes.append(f"and {len(problems) - _SHOWN_SHAPES:,} more")
    head = f"{source}: {plural(len(problems), 'problem')}, as rows of C x K x columns:"
    # A no-break space keeps each shape on one line.
    listed = "; ".join(shape.replace(" ", "\u00a0") for shape in shapes)
    body = textwrap.fill(listed, 98, break_on_hyphens=False).replace("\u00a0", " ")
    logging.getLogger("gemmgen").info("%s\n%s", head, textwrap.indent(body, "  "))
    return problems


def _describe(problem: Problem) -> str:
    words = [problem.name, f"{problem.n} x {problem.k} x {problem.m}"]
    if problem.windows and not problem.windows.has_weights:
        words.append(problem.windows.operation)
    if problem.layout != "NN":
        words.append(problem.layout)
    if problem.batch != 1:
        words.append(f"batch {problem.batch}")
    if problem.count != 1:
        words.append(f"({problem.count} times)")
    return " ".join(words).strip()
