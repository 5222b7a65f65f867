"""A caller's inputs, held to what the model declares."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from .errors import ModelError
from .graph import Graph


def declared_type(info: ValueInfoProto) -> np.dtype[Any] | None:
    """None for anything but a tensor of a known type."""
    kind = info.type.tensor_type.elem_type
    is_known = kind in TensorProto.DataType.values() and kind != TensorProto.UNDEFINED
    return helper.tensor_dtype_to_np_dtype(kind) if is_known else None


def declared_shape(info: ValueInfoProto) -> list[int | str] | None:
    """Sizes, and names for the free ones. One that the model does not name is called INPUT.AXIS."""
    if not info.type.tensor_type.HasField("shape"):
        return None
    return [
        dim.dim_value
        if dim.HasField("dim_value") and dim.dim_value >= 0
        else str(dim.dim_param or f"{info.name}.{axis}")
        for axis, dim in enumerate(info.type.tensor_type.shape.dim)
    ]


def describe_inputs(inputs: Sequence[ValueInfoProto]) -> str:
    described = ", ".join(f"{info.name!r} ({_describe(info)})" for info in inputs)
    return f"the model wants {described or 'no inputs'}"


def with_true_names(given: Mapping[str, Any], graph: Graph) -> dict[str, Any]:
    """Names a model's only input, and mends a NAME=FILE that was cut at the wrong "="."""
    needed = [info.name for info in graph.inputs_for(())]
    known, named = sorted([*needed, *graph.optional], key=len, reverse=True), {}
    for name, value in given.items():
        if name and name not in known and isinstance(value, str):
            entry = f"{name}={value}"
            if true := next((one for one in known if entry.startswith(f"{one}=")), ""):
                name, value = true, entry[len(true) + 1 :]
            elif len(needed) == 1 and os.path.isfile(os.path.expanduser(entry)):
                name, value = "", entry
        name = needed[0] if name == "" and len(needed) == 1 else name
        if name in named:
            raise ModelError(f"the input {name!r} is given twice; write each as NAME=FILE, once")
        named[name] = value
    return named


def check_feeds(inputs: Sequence[ValueInfoProto], given: Mapping[str, Any]) -> dict[str, Any]:
    """The inputs as arrays. No type is converted, since that could change the values."""
    names = [info.name for info in inputs]
    faults = [f"there is no input {name!r}" for name in given if name not in names]
    faults += [f"the input {name!r} is not given" for name in names if name not in given]
    if faults:
        raise ModelError(f"{', and '.join(faults)}; {describe_inputs(inputs)}")
    return {info.name: Declared(info).checked(given[info.name]) for info in inputs}


def _describe(info: ValueInfoProto) -> str:
    dtype, shape = declared_type(info), declared_shape(info)
    if dtype is None:
        return "not a tensor"
    return f"{dtype} of " + ("any shape" if shape is None else f"shape {_shape_text(shape)}")


def _shape_text(shape: Sequence[int | str]) -> str:
    return f"[{', '.join(map(str, shape))}]"


class Declared:
    """The type and the shape that a model declares for an input."""

    def __init__(self, info: ValueInfoProto) -> None:
        self._info, self._dtype, shape = info, declared_type(info), declared_shape(info)
        self._rank = None if shape is None else len(shape)
        self._sizes = [(at, size) for at, size in enumerate(shape or ()) if isinstance(size, int)]

    def checked(self, value: Any) -> Any:
        dtype = self._dtype
        if dtype is None:
            return value
        is_ready = type(value) is np.ndarray and value.dtype == dtype
        array = value if is_ready else self._converted(value, dtype)
        shape = array.shape
        fits = self._rank in (None, len(shape)) and all(shape[at] == n for at, n in self._sizes)
        if array.dtype != dtype or not fits:
            raise self._refusal(f"{array.dtype} of shape {_shape_text(shape)}, but")
        return array

    def _converted(self, value: Any, dtype: np.dtype[Any]) -> Any:
        try:
            array = np.asarray(value)
        except (TypeError, ValueError):
            raise self._refusal("no array;") from None
        # Python's numbers have no width of their own.
        is_python = type(value) in (list, tuple, int, float)
        if is_python and array.dtype.kind + dtype.kind in ("ii", "iu", "if", "ff"):
            narrow = array.astype(dtype)
            array = narrow if dtype.kind == "f" or (narrow == array).all() else array
        if array.dtype.newbyteorder("=") == dtype or (dtype.kind, array.dtype.kind) == ("O", "U"):
            array = array.astype(dtype, copy=False)
        return array

    def _refusal(self, given: str) -> ModelError:
        info = self._info
        return ModelError(f"the input {info.name!r} is {given} the model wants {_describe(info)}")
