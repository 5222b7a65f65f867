"""Matrices from .npy and CSV files."""

from __future__ import annotations

import io
import math
import re
import tokenize
from typing import TYPE_CHECKING, Any, BinaryIO

from gemmgen.base import limits
from gemmgen.base.errors import InputError
from gemmgen.base.files import PathLike, opened
from gemmgen.base.text import decode

if TYPE_CHECKING:
    from numpy.typing import NDArray

_NPY_MAGIC = b"\x93NUMPY"
#: numpy reads no longer header.
_NPY_HEADER_BYTES = 10_016


def load_matrix(path: PathLike, dtype: str | None = None) -> NDArray[Any]:
    """The array in a .npy or CSV file, in native byte order and with its values unchanged.

    A CSV file gives two dimensions. numpy saves bfloat16 and the other types of ml_dtypes as
    nameless bytes; `dtype` names the type that such a file is taken to hold.
    """
    from gemmgen.inputs.matrix_csv import read_csv

    with opened(path) as file:
        start = file.read(_NPY_HEADER_BYTES)
        if start.startswith(_NPY_MAGIC):
            return _read_npy(path, start, file, dtype)
        text = decode(path, start + file.read(limits.CSV_MATRIX_BYTES), limits.CSV_MATRIX_BYTES)
    if str(path).lower().endswith(".npy"):
        raise InputError(f"{path}: not a .npy file; write it with numpy.save, or name it .csv")
    return read_csv(path, text)


def _read_npy(path: PathLike, start: bytes, rest: BinaryIO, dtype: str | None) -> NDArray[Any]:
    """Reads the header apart, since `numpy.load` would allocate whatever it claims."""
    import numpy as np
    from numpy.lib import format as npy

    # ml_dtypes writes float8_e5m2 as a one-byte float, which numpy cannot read back.
    head = io.BytesIO(re.sub(rb"(?<=\{'descr': )'[<|]f1'", b"'|V1'", start, count=1))
    try:
        is_version_1 = npy.read_magic(head) == (1, 0)
        reader = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, fortran_order, stored = reader(head)
        np.broadcast_to(0, shape)  # refuses a shape that no array can have
    except (ValueError, TypeError, SyntaxError, RecursionError, OverflowError, tokenize.TokenError):
        raise InputError(
            f"{path}: its .npy header is damaged or cut short; save or copy it again"
        ) from None
    if stored.hasobject:
        raise InputError(
            f"{path}: holds pickled Python objects, which could run code and are never loaded; "
            "save a numeric array"
        )
    if stored.kind == "V" and not stored.names:
        import ml_dtypes

        named = getattr(ml_dtypes, dtype or "", None)
        if named is None or np.dtype(named).itemsize != stored.itemsize:
            raise InputError(
                f"{path}: holds {stored.itemsize}-byte values of a type that .npy cannot name; "
                "save the array as float32 or int8"
            )
        stored = np.dtype(named)
    elif stored.kind not in "biuf":
        raise InputError(f"{path}: holds {stored.name} values, but a matrix needs real numbers")
    size = math.prod(shape) * stored.itemsize
    what = f"{path}: an array of shape {shape}"
    limits.require_bytes(what, size, limits.MATRIX_BYTES, "split the problem")
    data = head.read(size)
    data += rest.read(size - len(data))
    if len(data) < size:
        raise InputError(
            f"{path}: cut short: shape {shape} of {stored.name} needs {size} bytes, but only "
            f"{len(data)} follow the header; save or copy it again"
        )
    array = np.frombuffer(data, stored).reshape(shape, order="F" if fortran_order else "C")
    return array.astype(stored if stored.isnative else stored.newbyteorder("="), order="C")
