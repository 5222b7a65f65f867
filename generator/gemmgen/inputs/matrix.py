"""Matrices from .npy and CSV files."""

from __future__ import annotations

import io
import math
import re
import tokenize
import warnings
from typing import TYPE_CHECKING, Any, BinaryIO

from gemmgen.base import limits
from gemmgen.base.errors import InputError
from gemmgen.base.files import PathLike, opened
from gemmgen.base.text import decode
from gemmgen.base.values import show
from gemmgen.design.formats import FORMATS
from gemmgen.inputs.table import BLANKS, DELIMITERS, Notation, Row, split_rows, unwrap

if TYPE_CHECKING:
    from numpy.typing import NDArray

_NPY_MAGIC = b"\x93NUMPY"
_NUMBER = re.compile(r"(?i)[+-]?(\.?[0-9][0-9.,'’ ]*(e[+-]?[0-9]+)?|inf|infinity|nan)")
_INTEGER = re.compile(r"([+-]?[0-9]{1,20})(\.0*)?")
_SAMPLE_CHARACTERS = 1 << 16


def load_matrix(path: PathLike, dtype: str | None = None) -> NDArray[Any]:
    """The array in a .npy or CSV file, in native byte order and with its values unchanged.

    A CSV file gives two dimensions. numpy saves bfloat16 and the other types of ml_dtypes as
    nameless bytes; `dtype` names the type that such a file is taken to hold.
    """
    with opened(path) as file:
        start = file.read(len(_NPY_MAGIC))
        if start == _NPY_MAGIC:
            return _read_npy(path, file, dtype)
        text = decode(path, start + file.read(limits.CSV_MATRIX_BYTES), limits.CSV_MATRIX_BYTES)
    if str(path).lower().endswith(".npy"):
        raise InputError(f"{path}: not a .npy file; write it with numpy.save, or name it .csv")
    return _read_csv(path, text)


def _read_npy(path: PathLike, file: BinaryIO, dtype: str | None) -> NDArray[Any]:
    import numpy as np

    shape, fortran_order, stored = _read_npy_header(path, file)
    if stored.hasobject:
        raise InputError(
            f"{path}: holds pickled Python objects, which could run code and are never loaded; "
            "save a numeric array"
        )
    if stored.kind == "V" and not stored.names:
        stored = _unnamed_type(path, stored.itemsize, dtype)
    elif stored.kind not in "biuf":
        raise InputError(f"{path}: holds {stored.name} values, but a matrix needs real numbers")
    size = math.prod(shape) * stored.itemsize
    what = f"{path}: an array of shape {shape}"
    limits.require_bytes(what, size, limits.MATRIX_BYTES, "split the problem")
    data = file.read(size)
    if len(data) < size:
        raise InputError(
            f"{path}: cut short: shape {shape} of {stored.name} needs {size} bytes, but only "
            f"{len(data)} follow the header; save or copy it again"
        )
    array = np.frombuffer(data, stored).reshape(shape, order="F" if fortran_order else "C")
    return array.astype(stored if stored.isnative else stored.newbyteorder("="), order="C")


def _read_npy_header(path: PathLike, file: BinaryIO) -> tuple[tuple[int, ...], bool, Any]:
    from numpy.lib import format as npy

    is_version_1 = file.read(2)[:1] == b"\x01"
    length = file.read(2 if is_version_1 else 4)
    header = file.read(min(int.from_bytes(length, "little"), limits.MIB))
    # ml_dtypes writes float8_e5m2 as a one-byte float, which numpy cannot read back.
    stream = io.BytesIO(length + re.sub(rb"'[<|]f1'", b"'|V1'", header))
    try:
        reader = npy.read_array_header_1_0 if is_version_1 else npy.read_array_header_2_0
        shape, fortran_order, stored = reader(stream)
        if all(0 <= side <= limits.DIMENSION for side in shape) and len(shape) <= 32:
            return shape, fortran_order, stored
    except (ValueError, TypeError, SyntaxError, RecursionError, tokenize.TokenError):
        pass
    raise InputError(f"{path}: its .npy header is damaged or cut short; save or copy it again")


def _unnamed_type(path: PathLike, itemsize: int, dtype: str | None) -> Any:
    import ml_dtypes
    import numpy as np

    if dtype and hasattr(ml_dtypes, dtype) and max(FORMATS[dtype].bits // 8, 1) == itemsize:
        return np.dtype(getattr(ml_dtypes, dtype))
    raise InputError(
        f"{path}: holds {itemsize}-byte values of a type that .npy cannot name; "
        "save the array as float32 or int8"
    )


def _read_csv(path: PathLike, text: str) -> NDArray[Any]:
    import numpy as np

    if (plain := _read_plain_floats(text)) is not None:
        return plain
    text = re.sub(r"(?m)^[ \t]*#(?![A-Z/0]+[!?]|N/A|#+[,;\t]).*", "", text)
    delimiter = _delimiter(path, text)
    rows = _without_numbering(path, _numbers_only(list(split_rows(path, text, delimiter))))
    if not rows:
        raise InputError(f"{path}: no numbers in it; a matrix is rows such as '1,2,3'")
    notation = Notation((cell for row in rows for cell in row.cells), delimiter)
    values = []
    for row in rows:
        if len(row.cells) != len(rows[0].cells):
            raise InputError(
                f"{path}:{row.line}: {len(row.cells)} values, but line {rows[0].line} has "
                f"{len(rows[0].cells)}; every row needs as many"
            )
        values.append(_parse_row(path, row, notation))
    if any(type(value) is float for row_values in values for value in row_values):
        return np.array(values, np.float64)
    low, high = min(map(min, values)), max(map(max, values))
    for name in ("int64", "uint64"):
        if FORMATS[name].min <= low and high <= FORMATS[name].max:
            return np.array(values, name)
    return np.array(values, np.float64)


def _read_plain_floats(text: str) -> NDArray[Any] | None:
    """The quick way through a file of floats that a program wrote; None for any other."""
    import numpy as np

    if not re.fullmatch(r"[-+]?[0-9]*\.[0-9][-+0-9eE.,\n]*", text):
        return None
    try:
        values = np.loadtxt(io.StringIO(text), delimiter=",", ndmin=2)
    except ValueError:
        return None
    return values if np.abs(values).max() < 2**53 else None


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(unwrap(cell)))


def _delimiter(path: PathLike, text: str) -> str:
    """The first delimiter that splits some row of numbers, or a comma for a single column."""
    sample = text.lstrip()[:_SAMPLE_CHARACTERS]
    lines = [line for line in sample.split("\n") if re.search("[0-9]|inf|nan", line)]
    for delimiter in DELIMITERS:
        for row in split_rows(path, "\n".join(lines[-20:]), delimiter):
            numbers = sum(map(_is_number, row.cells))
            if numbers > 1 and not (delimiter == "," and _has_spaced_commas(row.cells)):
                return delimiter
    return next((mark for mark in DELIMITERS[:3] if lines and mark in lines[-1]), ",")


def _has_spaced_commas(cells: list[str]) -> bool:
    """Whether a row such as `1,5 2,5` was cut at its decimal commas."""
    return any(re.fullmatch(r"[0-9]+ +[+-]?[0-9]+", cell) for cell in cells[1:-1])


def _numbers_only(rows: list[Row]) -> list[Row]:
    """The rows without titles, column headings, row labels and an empty left margin."""
    width = len(rows[-1].cells) if rows else 0
    start = next((index for index, row in enumerate(rows) if not _is_title(row, width)), len(rows))
    rows = rows[start:]
    while rows and not any(row.cells[0] for row in rows):
        rows = [Row(row.line, row.cells[1:]) for row in rows]
    if rows and all(len(row.cells) > 1 and _is_label(row.cells[0]) for row in rows):
        return [Row(row.line, row.cells[1:]) for row in rows]
    return rows


def _without_numbering(path: PathLike, rows: list[Row]) -> list[Row]:
    """The rows without the column numbers, and the index, that pandas writes by default."""
    if len(rows) < 2:
        return rows
    first, second = rows[0].cells, rows[1].cells
    numbers = [str(column) for column in range(len(first))]
    if first == ["", *numbers[:-1]]:
        return [Row(row.line, row.cells[1:]) for row in rows[1:]]
    if first == numbers and len(first) > 2:
        if not any(cell.lstrip("-").isdigit() for row in rows[1:] for cell in row.cells):
            return rows[1:]
        if second[0] != str(len(first)):
            warnings.warn(
                f"{path}:{rows[0].line}: the row 0, 1, 2... is read as data; "
                "remove it if it numbers the columns",
                stacklevel=1,
            )
    return rows


def _is_label(cell: str) -> bool:
    return cell[:1].isalpha() and not _is_number(cell) and cell.lower() not in BLANKS


def _is_title(row: Row, width: int) -> bool:
    filled = [cell for cell in row.cells if cell]
    if any(map(_is_number, filled)):
        return len(filled) < width and _is_label(filled[0])
    return any(map(_is_label, filled))


def _parse_row(path: PathLike, row: Row, notation: Notation) -> list[int | float]:
    values: list[int | float] = []
    for column, cell in enumerate(row.cells, 1):
        try:
            values.append(_parse_number(notation.plain(cell)))
        except ValueError as cause:
            shown = show(cell) if cell else "empty"
            raise InputError(f"{path}:{row.line}: value {column} is {shown}, but {cause}") from None
    return values


def _parse_number(text: str) -> int | float:
    """Whole numbers stay exact, since float64 would round those of 64 bits; -0 keeps its sign."""
    integer = _INTEGER.fullmatch(text)
    if integer and (int(integer[1]) or not text.startswith("-")):
        return int(integer[1])
    try:
        return float(text)
    except ValueError:
        raise ValueError("it must be a number") from None
