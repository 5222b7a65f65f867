"""The fields of a problem, under the names that people give them."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from gemmgen.base import limits
from gemmgen.base.errors import InputError
from gemmgen.base.values import Parser, boolean, choice, closest, fold, show, whole
from gemmgen.design.keys import LAYOUTS
from gemmgen.design.problem import OWN_STEPS, Problem
from gemmgen_runtime.windows import Axis, Windows

_PRODUCT = {
    "name": "layer layer_name label",
    "n": "",
    "k": "",
    "m": "",
    "layout": "",
    "batch": "batches batch_size batch_count",
    "count": "counts repeat repeats repetitions calls times qty quantity",
    "trans_a": "transa ta a_t at transpose_a a_transpose a_transposed a_trans op_a",
    "trans_b": "transb tb b_t bt transpose_b b_transpose b_transposed b_trans op_b",
}
_CONVOLUTION = {
    "height": "ifmap_height input_height in_height image_height ih h",
    "width": "ifmap_width input_width in_width image_width iw w",
    "filter_height": "kernel_height kh fh r",
    "filter_width": "kernel_width kw fw s",
    "channels": "channel in_channels input_channels cin c_in c",
    "filters": "num_filter num_filters out_channels output_channels cout c_out",
    "stride": "strides",
    "padding": "pad pads",
    "dilation": "dilations",
    "groups": "group",
}
_NAMES = {
    word: field
    for field, more in (_PRODUCT | _CONVOLUTION).items()
    for word in (field, *more.split())
}

#: These are keys only. In a table, a column with such a heading is the user's own.
_KEYS = ("pool", *OWN_STEPS)
_OF_IMAGES = ("windows", "groups", "pitches", "is_bare")

PRODUCT_SIZES = ("n", "k", "m")
CONVOLUTION_SIZES = ("height", "width", "filter_height", "filter_width", "channels", "filters")
PRODUCT_FIELDS = tuple(_PRODUCT)
CONVOLUTION_FIELDS = (*_CONVOLUTION, *(field for field in _PRODUCT if field not in PRODUCT_SIZES))
TRANSPOSES = ("trans_a", "trans_b")
TEXT_FIELDS = ("name", "layout", *TRANSPOSES)

_transposed = choice(
    {"T": ("C", "true", "yes", "1", "trans", "transpose"), "N": ("false", "no", "0", "notrans")}
)
_PARSERS: dict[str, Parser] = {
    **dict.fromkeys(_CONVOLUTION, whole(limits.DIMENSION)),
    **dict.fromkeys((*_PRODUCT, "padding"), whole(limits.DIMENSION, least=0)),
    "name": lambda value: " ".join(str(value).split()),
    "layout": choice(LAYOUTS),
    "trans_a": _transposed,
    "trans_b": _transposed,
    "pool": choice({"max": ("maximum",), "average": ("avg", "mean", "sum")}),
    **dict.fromkeys(OWN_STEPS, boolean),
}


def field_name(heading: str) -> str | None:
    """The field that a key or a column heading such as `N (rows)` stands for."""
    return _NAMES.get(fold(re.sub(r"\(.*\)|\[.*\]|[#*:?]", "", heading[:100])))


def parse_fields(fields: Mapping[Any, Any]) -> dict[str, Any]:
    """The canonical value of each field that has one. Reports every fault at once."""
    names = {typed: field_name(str(typed)) or fold(str(typed)) for typed in fields}
    named = set(names.values())
    has_sizes_of_image = len(named.intersection(CONVOLUTION_SIZES)) > len(named & {*PRODUCT_SIZES})
    is_image = has_sizes_of_image or not named.isdisjoint(("filter_height", "pool"))
    known = (*CONVOLUTION_FIELDS, *_KEYS) if is_image else (*PRODUCT_FIELDS, *OWN_STEPS)
    parsed: dict[str, Any] = {}
    faults = []
    for typed, value in fields.items():
        field = names[typed]
        if field not in known:
            guess = closest(fold(str(typed)), known)
            hint = f"did you mean {guess!r}?" if guess else f"the keys are {', '.join(known)}"
            faults.append(f"unknown key {show(typed)}; {hint}")
        elif field in parsed:
            faults.append(f"{field} is given twice; keep one")
        elif value is not None:
            try:
                parsed[field] = _PARSERS[field](value)
            except ValueError as cause:
                faults.append(f"{field} is {show(value)}, but {cause}")
    if faults:
        raise InputError("\n".join(faults))
    return parsed


def checked(problem: Problem) -> Problem:
    """A problem that a program made, with its sizes held to the limits of a file's."""
    given = {key: value for key, value in vars(problem).items() if key in _PRODUCT}
    return replace(problem, **parse_fields(given))


def make_problem(fields: Mapping[Any, Any], defaults: Mapping[str, Any], blas: bool) -> Problem:
    """The problem that a product's or a convolution's fields describe."""
    merged = fields.get("merged")  # of a `Problem` that has passed through a mapping
    if isinstance(merged, list | tuple):
        rest = {
            key: value
            for key, value in fields.items()
            if key not in ("merged", "phases", *_OF_IMAGES)
        }
        phases = fields.get("phases")
        return replace(
            make_problem(rest, defaults, blas),
            merged=tuple(map(str, merged)),
            phases=phases if isinstance(phases, tuple) else (),
            **_image_fields(fields),
        )
    given = parse_fields(fields)
    layout = given.get("layout", defaults["layout"])
    flags = [given.pop(field, None) for field in TRANSPOSES]
    if blas and "n" in given and any(field_name(str(typed)) in TRANSPOSES for typed in fields):
        # BLAS is column-major: memory holds the row-major transpose unless a flag is set.
        layout = given.get("layout", "TT")
        flags = [flag and {"N": "T", "T": "N"}[flag] for flag in flags]
    stated = (flags[0] or layout[0]) + (flags[1] or layout[1])
    if given.setdefault("layout", stated) != stated:
        raise InputError(f"layout is {layout}, but the transposes give {stated}; keep one of them")
    given = {**defaults, **given}
    if given.keys() & {*_CONVOLUTION, "pool"}:
        return _layer(given)
    if missing := [field for field in PRODUCT_SIZES if field not in given]:
        raise InputError(f"a problem needs n, k and m, but this has no {' or '.join(missing)}")
    if blas:
        given["n"], given["m"] = given["m"], given["n"]
    return Problem(**given)


def _image_fields(fields: Mapping[Any, Any]) -> dict[str, Any]:
    """Those of a `Problem` whose values are still its own, and not a file's."""
    is_own = isinstance(fields.get("windows"), Windows)
    return {key: fields[key] for key in _OF_IMAGES if is_own and key in fields}


def _layer(given: dict[str, Any]) -> Problem:
    """A convolution, with a batch item for each group of each image; or pooling."""
    pool = given.pop("pool", None)
    if pool:
        if stray := [field for field in ("filters", "groups") if field in given]:
            raise InputError(f"pooling keeps its channels, so it has no {stray[0]}; leave that out")
        given["filters"] = given.get("channels")
    if missing := [field for field in CONVOLUTION_SIZES if field not in given]:
        what = "pooling" if pool else "a convolution"
        raise InputError(f"{what} needs its sizes, but this has no {' or '.join(missing)}")
    has_stride = "stride" in given
    layer = {"stride": 1, "padding": 0, "dilation": 1, "groups": 1}
    layer |= {field: given.pop(field) for field in _CONVOLUTION if field in given}
    y, x = _axis(layer, "height"), _axis(layer, "width")
    if pool and not has_stride and y.out * x.out > 1:
        raise InputError(
            "pooling needs a stride, since PyTorch and Keras step by the window but ONNX by 1; "
            f"add stride: {layer['filter_height']} or stride: 1"
        )
    groups = layer["groups"]
    if layer["channels"] % groups or layer["filters"] % groups:
        raise InputError(f"groups is {groups}, but it must divide both channels and filters")
    operation = {None: "convolution", "max": "max_pool", "average": "sum_pool"}[pool]
    windows = Windows(operation, y, x, layer["channels"] // groups)
    sizes = Problem.of_images(windows, layer["filters"] // groups, given.pop("batch", 1), groups)
    return checked(replace(sizes, is_bare=pool == "max", **given))


def _axis(layer: Mapping[str, int], side: str) -> Axis:
    steps = layer[f"filter_{side}"], layer["stride"], layer["dilation"], layer["padding"]
    axis = Axis(layer[side], 0, *steps)
    padded = axis.size + 2 * axis.pad
    if axis.span > padded:
        raise InputError(
            f"the filter spans a {side} of {axis.span}, but the padded image has only {padded}"
        )
    return axis._replace(out=(padded - axis.span) // axis.stride + 1)
