"""Workload files: a YAML list, or a layer table exported from a spreadsheet."""

import re
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from gemmgen.base import limits
from gemmgen.base.errors import InputError
from gemmgen.base.files import PathLike
from gemmgen.base.text import read_text
from gemmgen.base.values import closest, fold, show
from gemmgen.base.yamlfile import parse_yaml
from gemmgen.inputs.table import BLANKS, DELIMITERS, Notation, Row, split_rows

#: Each field of a problem, with the other headings that stand for it.
FIELDS = {
    "name": ("layer", "layer_name", "label"),
    "n": (),
    "k": (),
    "m": (),
    "layout": (),
    "batch": ("batches", "batch_size", "batch_count"),
    "count": ("counts", "repeat", "repeats", "repetitions", "calls", "times", "qty", "quantity"),
}
_HEADINGS = {word: field for field, more in FIELDS.items() for word in (field, *more)}
_NUMBERS = ("n", "k", "m", "batch", "count")
#: Output channels, which layer tables often list, and no misspelling of `count`.
_CONVOLUTION_HEADINGS = ("cout", "c_out")
_TITLE_ROWS = 50


class Entry(NamedTuple):
    """One problem as written, and where."""

    place: str
    fields: Any


def field_name(heading: str) -> str | None:
    """The field that a key or a column heading such as `N (rows)` stands for."""
    return _HEADINGS.get(fold(re.sub(r"\(.*\)|\[.*\]|[#*:]", "", heading[:100])))


def read_entries(path: PathLike) -> Iterator[Entry]:
    suffix = Path(path).suffix.lower()
    is_yaml = suffix in (".yaml", ".yml", ".json")
    text = read_text(path, limits.YAML_BYTES if is_yaml else limits.TABLE_BYTES)
    if not is_yaml and suffix not in (".csv", ".tsv"):
        is_yaml = bool(re.search(r"""(?i)\bk["']? *: """, text))
    return _yaml_entries(path, text) if is_yaml else _table_entries(path, text)


def _yaml_entries(path: PathLike, text: str) -> Iterator[Entry]:
    root = parse_yaml(path, text)
    if root.pairs is not None and len(root.pairs) == 1:
        root = root.pairs[0][1]  # a list under a heading, such as `layers:`
    if root.items is None and root.plain() is not None:
        raise InputError(
            f"{path}:{root.line}: a workload is a list, with entries such as "
            "'- {name: fc1, n: 128, k: 768, m: 3072}'"
        )
    return (Entry(f"{path}:{item.line}", item.plain()) for item in root.items or ())


def _table_entries(path: PathLike, text: str) -> Iterator[Entry]:
    delimiter, header, rest = _find_header(path, text)
    columns = _columns(path, header)
    rows = [row for row in rest if _is_problem(row, header, columns)]
    numbers = [columns[field] for field in _NUMBERS if field in columns]
    notation = Notation((_cell(row, at) for row in rows for at in numbers), delimiter, whole=True)
    for row in rows:
        place = f"{path}:{row.line}"
        if len(row.cells) > len(header.cells):
            raise InputError(
                f"{place}: {len(row.cells)} cells under {len(header.cells)} headings; "
                f"give each column a heading, and quote any cell that holds {delimiter!r}"
            )
        fields = {}
        for field, column in columns.items():
            cell = _cell(row, column)
            if field in ("name", "n", "k", "m") or cell.lower() not in BLANKS:
                try:
                    fields[field] = (notation.plain(cell) if field in _NUMBERS else cell) or None
                except ValueError as cause:
                    raise InputError(f"{place}: {field} is {show(cell)}, but {cause}") from None
        yield Entry(place, fields)


def _find_header(path: PathLike, text: str) -> tuple[str, Row, Iterator[Row]]:
    """The delimiter, the row that names n, k and m, and the rows after it."""
    nearest: tuple[int, set[str]] = (1, set())
    for delimiter in DELIMITERS:
        rows = split_rows(path, text, delimiter)
        for row in islice(rows, _TITLE_ROWS):
            found = {field for cell in row.cells if (field := field_name(cell)) in ("n", "k", "m")}
            is_prose = delimiter == " " and not all(map(field_name, row.cells))
            if len(found) == 3 and not is_prose:
                return delimiter, row, rows
            if len(nearest[1]) < len(found) < 3:
                nearest = row.line, found
    missing = ", ".join(field for field in "nkm" if field not in nearest[1])
    raise InputError(
        f"{path}:{nearest[0]}: missing columns: {missing}; "
        "a workload table starts with a row such as 'name,n,k,m'"
    )


def _columns(path: PathLike, header: Row) -> dict[str, int]:
    """Where each field is. Other columns are the user's own, unless one looks like a slip."""
    columns: dict[str, int] = {}
    for index, heading in enumerate(header.cells):
        field = field_name(heading)
        if field in columns and field != "name":
            raise InputError(
                f"{path}:{header.line}: columns {columns[field] + 1} and {index + 1} both give "
                f"{field}; keep one"
            )
        if field:
            columns.setdefault(field, index)
    others = [heading for heading in header.cells if heading and not field_name(heading)]
    for heading in others:
        word = fold(heading)
        guess = closest(word, {"layout", "batch", "count"} - columns.keys())
        if guess and guess[0] == word[0] and word not in _CONVOLUTION_HEADINGS:
            raise InputError(
                f"{path}:{header.line}: unknown column {show(heading)}; did you mean {guess!r}? "
                "If not, give it a heading less like that"
            )
    if others:
        shown = ", ".join(map(show, others[:10]))
        warnings.warn(f"{path}:{header.line}: columns left unread: {shown}", stacklevel=1)
    return columns


def _cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def _is_problem(row: Row, header: Row, columns: dict[str, int]) -> bool:
    """False for comments, section titles, rules, repeated headers and totals."""
    label = next(cell for cell in row.cells if cell).lower()
    if re.match(r"#(?![0-9]+$)", label) or row.cells == header.cells:
        return False
    if re.fullmatch(r"(grand |sub-?)?totals?:?", label):
        return False
    sizes = [_cell(row, columns[field]) for field in "nkm"]
    filled = [cell for cell in row.cells if cell]
    if len(filled) == 1:
        # One cell is a title, unless it is a number or a whole row with another delimiter.
        return bool(re.fullmatch(r"[0-9]+|.*[0-9]([,;\t] *[0-9]+){2}.*", filled[0]))
    return any(size.strip("-–—:= ") for size in sizes)
