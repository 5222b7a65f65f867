"""A matrix as CSV. Its start shows the layout, and numpy then reads it block by block.

Whatever is left out of the matrix, or kept although it may not be data, is named in a warning.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gemmgen.base.errors import InputError
from gemmgen.base.files import PathLike
from gemmgen.base.units import plural
from gemmgen.base.values import show
from gemmgen.inputs.table import BLANKS, DELIMITERS, Notation, Row, note, split_rows, unwrap

_NUMBER = re.compile(r"(?i)[+-]?(\.?[0-9][0-9.,'’ ]*(e[+-]?[0-9]+)?|inf|infinity|nan)")
_INTEGER = re.compile(r"([+-]?[0-9]{1,20})(\.0*)?")
#: A spreadsheet's error values, such as #REF!, and its ### for a narrow column are no comments.
_COMMENT = re.compile(r"(?m)^[ \t]*#(?![A-Z/0]+[!?]|N/A|#+[,;\t]).*")
_INDEX_HEADING = re.compile(r"(?i)|index|unnamed: 0")
_SUMMARY = re.compile(r"(?i)(grand |sub-?)?(totals?|sum|mean|average):?")
_BLOCK_CHARACTERS = 1 << 18
#: From here on, float64 does not hold every whole number.
_EXACT_LIMIT = 2**53


@dataclass
class _Layout:
    """Where the numbers are, and how they are written."""

    delimiter: str
    notation: Notation
    #: The first row of numbers, whose length every other row must have.
    first: Row
    #: Columns on the left that are a margin, labels or an index.
    skipped: int
    left_out: list[str] = field(default_factory=list)


def read_csv(path: PathLike, text: str) -> NDArray[Any]:
    """A file of integers gives integers, which are exact up to 64 bits."""
    if "#" in text:
        text = _without_comments(path, text)
    layout = _find_layout(path, next(_blocks(text, 1), (1, ""))[1])
    blocks = (_read_block(path, *block, layout) for block in _blocks(text, layout.first.line))
    parts = [part for part in blocks if part.size]
    unsigned = all(part.dtype.kind != "f" for part in parts) and any(
        part.dtype == np.uint64 for part in parts
    )
    if unsigned and all(part.min() >= 0 for part in parts):
        parts = [part.astype(np.uint64) for part in parts]
    matrix = np.concatenate(parts)
    if layout.left_out:
        shape = " x ".join(map(str, matrix.shape))
        note(f"{path}: read as {shape}, without {' and '.join(layout.left_out)}")
    _note_doubtful_rows(path, text, layout)
    return matrix


def _without_comments(path: PathLike, text: str) -> str:
    for comment in _COMMENT.finditer(text):
        if re.search(r"[,;\t] *[-+]?[0-9.]+ *([,;\t]|$)|^[# ]*(-?[0-9.]+ +)+[-0-9]", comment[0]):
            line = text.count("\n", 0, comment.start()) + 1
            note(
                f"{path}:{line}: {show(comment[0])} is left out, as is any line that starts "
                "with #; remove the # if it is a row"
            )
            break
    return _COMMENT.sub("", text)


def _blocks(text: str, line: int) -> Iterator[tuple[int, str]]:
    """Runs of whole lines from `line` on, each with the number of its first."""
    start = 0
    for _ in range(line - 1):
        start = text.index("\n", start) + 1
    while start < len(text):
        # Past the next line too, so that a very wide heading is seen with a row under it.
        end = text.find("\n", start + _BLOCK_CHARACTERS) + 1 or len(text)
        end = text.find("\n", end) + 1 or len(text)
        yield line, text[start:end]
        line, start = line + text.count("\n", start, end), end


def _is_number(cell: str) -> bool:
    return bool(_NUMBER.fullmatch(unwrap(cell)))


def _is_label(cell: str) -> bool:
    return cell[:1].isalpha() and not _is_number(cell) and cell.lower() not in BLANKS


def _delimiter(path: PathLike, text: str) -> str:
    """The first delimiter that splits some row of numbers, or a comma for a single column."""
    lines = [line[:4000] for line in text.split("\n") if re.search("[0-9]|inf|nan", line)][-20:]
    for delimiter in DELIMITERS:
        for row in split_rows(path, "\n".join(lines), delimiter):
            # A row such as `1,5 2,5` must not be cut at its decimal commas.
            spaced = (re.fullmatch(r"[0-9]+ +[+-]?[0-9]+", cell) for cell in row.cells[1:-1])
            if sum(map(_is_number, row.cells)) > 1 and not (delimiter == "," and any(spaced)):
                return delimiter
    return next((mark for mark in DELIMITERS[:3] if lines and mark in lines[-1]), ",")


def _find_layout(path: PathLike, text: str) -> _Layout:
    delimiter = _delimiter(path, text)
    rows = list(split_rows(path, text, delimiter))
    start = next((at for at, row in enumerate(rows) if not _is_title(row, rows[-1])), None)
    if start is None:
        raise InputError(f"{path}: no numbers in it; a matrix is rows such as '1,2,3'")
    margin = min(next(at for at, cell in enumerate(row.cells) if cell) for row in rows[start:])
    if _numbers_the_columns(path, [Row(row.line, row.cells[margin:]) for row in rows[start:]]):
        start += 1
    above, rows = rows[:start], rows[start:]
    skipped = margin + _index_columns(path, above[-1].cells if above else [], rows, margin)
    notation = Notation((cell for row in rows for cell in row.cells[skipped:]), delimiter)
    layout = _Layout(delimiter, notation, rows[0], skipped)
    if len(above) == 1:
        layout.left_out.append(f"the heading on line {above[0].line}")
    elif above:
        layout.left_out.append(f"the headings on lines {above[0].line} to {above[-1].line}")
    if skipped > margin:
        layout.left_out.append(f"the row labels in column {skipped}")
    return layout


def _is_title(row: Row, last: Row) -> bool:
    filled = [cell for cell in row.cells if cell]
    if any(map(_is_number, filled)):
        return len(filled) < len(last.cells) and _is_label(filled[0])
    return any(map(_is_label, filled))


def _counts(cells: list[str], start: int) -> bool:
    return all(cell == str(number) for number, cell in enumerate(cells, start))


def _numbers_the_columns(path: PathLike, rows: list[Row]) -> bool:
    """Whether the first row is a heading of numbers, as pandas writes by default."""
    if len(rows) < 2:
        return False
    first, rest = rows[0].cells, rows[1:]
    if not first[0]:  # an empty corner, over an index
        index = [row.cells[0] for row in rest]
        return _counts(first[1:], 0) or _counts(index, 0) or all(map(_is_label, index))
    if not _counts(first, 0):
        return False
    place = f"{path}:{rows[0].line}: the row {', '.join(first[:3])}{'...' if first[2:] else ''}"
    all_floats = not any(cell.lstrip("-").isdigit() for row in rest for cell in row.cells)
    if all_floats and len(first) > 2:
        note(f"{place} is taken for a heading; if it is data, write its first value as 0.0")
        return True
    if all_floats or len(first) > 1:
        note(f"{place} is read as data; remove it if it numbers the columns")
    return False


def _index_columns(path: PathLike, heading: list[str], rows: list[Row], margin: int) -> int:
    """1 if the first column after the margin names the rows, else 0."""
    width = len(rows[0].cells)
    if width - margin < 2 or any(len(row.cells) <= margin for row in rows):
        return 0
    column = [row.cells[margin] for row in rows]
    counts = _counts(column, 0) or _counts(column, 1)
    if all(map(_is_label, column)):
        return 1
    is_full = len(heading) == width and all(heading[margin + 1 :])
    if is_full and _INDEX_HEADING.fullmatch(heading[margin]):
        return 1
    if counts and len(rows) > (1 if heading or _counts(column, 0) else 2):
        note(
            f"{path}: column {margin + 1} counts {', '.join(column[:3])}... and is read as data; "
            "if it numbers the rows, remove it or head it 'index'"
        )
    return 0


def _note_doubtful_rows(path: PathLike, text: str, layout: _Layout) -> None:
    """Rows of empty cells among the numbers, and a last row that may sum the others."""
    text = text.rstrip(' \n\t,;|"')
    for gap in re.finditer(r'\n[,;\t|"]+(?=\n)', text):
        if (line := text.count("\n", 0, gap.end()) + 1) > layout.first.line:
            note(f"{path}:{line}: a row of empty cells is left out; fill it in if it is data")
            break
    label = re.match(r'[\s,;|"]*([^,;\t|"]*)', text[text.rfind("\n") + 1 :])
    if label and _SUMMARY.fullmatch(label[1].strip()):
        note(f"{path}: the row {show(label[1])} is read as data; remove it if it sums the others")


def _read_block(path: PathLike, line: int, text: str, layout: _Layout) -> NDArray[Any]:
    """By numpy where the numbers are plain; else cell by cell, which also finds any fault."""
    quick = _read_plain(text, layout)
    if quick is not None:
        return quick
    rows = [_parse_row(path, row, layout) for row in split_rows(path, text, layout.delimiter, line)]
    if rows and not any(type(value) is float for row in rows for value in row):
        low, high = min(map(min, rows)), max(map(max, rows))
        for kind in (np.int64, np.uint64):
            if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max:
                return np.array(rows, kind)
    return np.array(rows, np.float64)


def _read_plain(text: str, layout: _Layout) -> NDArray[Any] | None:
    delimiter, decimal = layout.delimiter, layout.notation.decimal
    if decimal != "." and "." in text:
        return None
    if decimal == "," and delimiter == ",":
        text = re.sub(r'"([-+]?[0-9]+),([0-9]+)"', r"\1.\2", text)
    elif decimal == ",":
        text = text.replace(",", ".")
    lines = [kept for line in text.split("\n") if (kept := line.rstrip(f"{delimiter} "))]
    if not lines:
        return None
    has_floats = any(mark in text for mark in (".", "e", "E", "n", "N", "-0"))
    try:
        values = np.loadtxt(
            lines,
            dtype=np.float64 if has_floats else np.int64,
            delimiter=None if delimiter == " " else delimiter,
            converters=dict.fromkeys(range(layout.skipped), lambda cell: 0),
            comments=None,
            quotechar='"',
            ndmin=2,
        )
    except ValueError:
        return None
    if values.shape[1] != len(layout.first.cells):
        return None
    values = values[:, layout.skipped :]
    if not np.isfinite(values).all():
        return values
    if not -_EXACT_LIMIT < values.min() <= values.max() < _EXACT_LIMIT:
        return None
    whole = values.astype(np.int64, copy=False)
    if has_floats and (
        "." in text or (whole != values).any() or np.signbit(values[whole == 0]).any()
    ):
        return values
    return whole


def _parse_row(path: PathLike, row: Row, layout: _Layout) -> list[int | float]:
    cells, wanted = row.cells[layout.skipped :], len(layout.first.cells) - layout.skipped
    if len(cells) != wanted:
        raise InputError(
            f"{path}:{row.line}: {plural(len(cells), 'value')}, but line {layout.first.line} has "
            f"{wanted}; every row needs as many"
        )
    values: list[int | float] = []
    for column, cell in enumerate(cells, 1):
        try:
            values.append(_parse_number(layout.notation.plain(cell)))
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
