"""A model's stored tensors as arrays. External data is read only from the model's folder."""

from __future__ import annotations

import math
import os
import re
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import SparseTensorProto, TensorProto, helper, numpy_helper

from .errors import ModelError

Array = NDArray[Any]

#: A tensor with more elements is a weight or an activation. Shapes and indices have fewer.
SMALL = 4096


def is_native(dtype: np.dtype[Any]) -> bool:
    """Whether numpy itself has the type, unlike bfloat16 or int4."""
    return dtype.type.__module__ == "numpy"


def integer_range(name: str) -> tuple[int, int] | None:
    """The least and the greatest value of a model's type, such as int2; None for no integer."""
    found = re.fullmatch(r"(u?)int([0-9]+)", name)
    if found is None:
        return None
    count = 1 << int(found[2])
    return (0, count - 1) if found[1] else (-count // 2, count // 2 - 1)


def zeros(shape: tuple[int, ...], dtype: Any) -> Array:
    """Stands in for a tensor whose values do not matter. It takes no memory."""
    return np.broadcast_to(np.zeros((), dtype), shape)


def is_unread(values: Array) -> bool:
    """Whether it stands in for a large constant of a graph that was loaded without weights."""
    return values.size > SMALL and not any(values.strides)


class Weights:
    """Reads the tensors of the model at `path`. Without `values`, large ones read as zeros."""

    def __init__(self, path: Path | None, values: bool) -> None:
        self._path, self._values = path, values
        #: The external files that tensors have named.
        self.files: set[Path] = set()

    def read(self, tensor: TensorProto) -> Array:
        try:
            shape, dtype = tuple(tensor.dims), helper.tensor_dtype_to_np_dtype(tensor.data_type)
            blank = zeros(shape, dtype)
            is_external = tensor.data_location == TensorProto.EXTERNAL
            place = self._locate(tensor, blank) if is_external else None
            if blank.size > SMALL and not self._values:
                return blank
            return self._read_external(tensor, blank, *place) if place else _decode(tensor)
        except ModelError:
            raise
        except (KeyError, TypeError, ValueError, OverflowError, OSError) as cause:
            raise ModelError(f"the tensor {tensor.name!r} is damaged: {cause}") from None

    def read_sparse(self, tensor: SparseTensorProto) -> Array:
        """With its zeros filled in. Its indices are either flat, or a row for each value."""
        values, places = self.read(tensor.values), self.read(tensor.indices)
        try:
            blank = zeros(tuple(tensor.dims), values.dtype)
            if blank.size > SMALL and not self._values:
                return blank
            if places.min(initial=0) < 0 or places.shape[:1] != values.shape:
                raise ValueError("its indices do not suit its values")
            dense = np.zeros(blank.shape, blank.dtype)
            if places.ndim == 1:
                np.put(dense, places, values)
            else:
                np.put(dense, np.ravel_multi_index(tuple(places.T), dense.shape), values)
            return dense
        except (IndexError, TypeError, ValueError) as cause:
            raise ModelError(f"the tensor {tensor.values.name!r} is damaged: {cause}") from None

    def _locate(self, tensor: TensorProto, blank: Array) -> tuple[Path, int, int]:
        """The file, offset and length of the tensor's data, all checked."""
        entries = {entry.key: entry.value for entry in tensor.external_data}
        location = entries.get("location", "")
        subject = f"the data of {tensor.name!r} is in {location!r}"
        if self._path is None:
            raise ModelError(f"{subject}; pass the model's path, so that it can be found")
        # A download cache links the model and its data into one other folder, which counts too.
        folders = (self._path.parent.resolve(), self._path.resolve().parent)
        file = Path(os.path.realpath(self._path.parent / location))
        if os.path.isabs(location) or not any(map(file.is_relative_to, folders)):
            raise ModelError(f"{subject}, outside the model's folder; move it there and save again")
        if not os.path.isfile(file):
            raise ModelError(f"{subject}, but that external data file is missing; copy it too")
        offset, size = int(entries.get("offset", 0)), file.stat().st_size
        length = (
            blank.nbytes if is_native(blank.dtype) else int(entries.get("length", size - offset))
        )
        if not 0 <= offset <= offset + length <= size:
            raise ModelError(
                f"{subject}, up to byte {offset + length:,}, but that external data file is cut "
                f"short at {size:,}; copy it again"
            )
        self.files.add(self._path.parent / location)
        return file, offset, length

    def _read_external(
        self, tensor: TensorProto, blank: Array, file: Path, offset: int, length: int
    ) -> Array:
        if blank.size <= SMALL or not is_native(blank.dtype) or offset % blank.itemsize:
            data = np.fromfile(file, np.uint8, length, offset=offset).tobytes()
            return _decode(TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=data))
        return np.asarray(np.memmap(file, blank.dtype, "r", offset, blank.shape))


def _decode(tensor: TensorProto) -> Array:
    # Packed types are unpacked into an array of the stated size, before their data is looked at.
    is_listed = math.prod(tensor.dims) > SMALL and not tensor.HasField("raw_data")
    if is_listed and math.prod(tensor.dims) > 8 * tensor.ByteSize():
        raise ValueError("it has too few values for its shape")
    return numpy_helper.to_array(tensor)
