"""Workload files: a YAML list, or a table of products or convolutions from a spreadsheet."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from gemmgen.base.errors import InputError
from gemmgen.base.files import PathLike
from gemmgen.base.units import plural
from gemmgen.base.values import closest, fold, show
from gemmgen.base.yamlfile import parse_yaml
from gemmgen.inputs.fields import (
    CONVOLUTION_FIELDS,
    CONVOLUTION_SIZES,
    PRODUCT_FIELDS,
    PRODUCT_SIZES,
    TEXT_FIELDS,
    field_name,
)
from gemmgen.inputs.table import BLANKS, DELIMITERS, Notation, Row, note, split_rows

_TITLE_ROWS = 50
_SHOWN_ROWS = 5
_TOTAL = re.compile(r"(?i)(grand |sub-?)?totals?\b:?")
_NUMBER = re.compile(r"#? *[0-9][0-9., ]*")


class Entry(NamedTuple):
    """One problem as written, and where."""

    place: str
    fields: Any


class _Header(NamedTuple):
    row: Row
    delimiter: str
    #: The fields that every row needs: a product's or a convolution's.
    sizes: tuple[str, ...]


def is_yaml_name(path: PathLike) -> bool:
    return Path(path).suffix.lower() in (".yaml", ".yml", ".json")


def read_entries(path: PathLike, text: str) -> Iterator[Entry]:
    is_table_name = Path(path).suffix.lower() in (".csv", ".tsv")
    if is_yaml_name(path) or (not is_table_name and re.search(r"""(?i)\bk["']? *: """, text)):
        return _yaml_entries(path, text)
    return _table_entries(path, text)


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
    header, rest = _find_header(path, text)
    columns = _columns(path, header)
    rows = _problem_rows(path, rest, header, columns)
    numbers = [column for field, column in columns.items() if field not in TEXT_FIELDS]
    cells = (_cell(row, column) for row in rows for column in numbers)
    notation = Notation(cells, header.delimiter, whole=True)
    for row in rows:
        place = f"{path}:{row.line}"
        beyond = [cell for cell in row.cells[len(header.row.cells) :] if cell]
        if beyond and not beyond[0].startswith("#"):
            raise InputError(
                f"{place}: {len(row.cells)} cells under {len(header.row.cells)} headings; "
                f"give each column a heading, and quote any cell that holds {header.delimiter!r}"
            )
        fields = {}
        for field, column in columns.items():
            cell = _cell(row, column)
            if cell.lower() in BLANKS and field not in ("name", *header.sizes):
                cell = ""
            try:
                fields[field] = (notation.plain(cell) if column in numbers else cell) or None
            except ValueError as cause:
                raise InputError(f"{place}: {field} is {show(cell)}, but {cause}") from None
        yield Entry(place, fields)


def _find_header(path: PathLike, text: str) -> tuple[_Header, Iterator[Row]]:
    """The row that names the sizes, and the rows after it."""
    nearest, missing = 1, list(PRODUCT_SIZES)
    for delimiter in DELIMITERS:
        rows = split_rows(path, text, delimiter)
        above: list[Row] = []
        for row in islice(rows, _TITLE_ROWS):
            found = _headings(row)
            is_prose = delimiter == " " and not all(found)
            for sizes in (PRODUCT_SIZES, CONVOLUTION_SIZES):
                absent = [field for field in sizes if field not in found]
                if not absent and not is_prose:
                    _note_rows(path, above, "above the headings", "move any problem below them")
                    return _Header(row, delimiter, sizes), rows
                if 0 < len(absent) < len(missing):
                    nearest, missing = row.line, absent
            if sum(bool(_NUMBER.fullmatch(cell)) for cell in row.cells) >= 3:
                above.append(row)
    raise InputError(
        f"{path}:{nearest}: missing columns: {', '.join(missing)}; "
        "a workload table starts with a row such as 'name,n,k,m'"
    )


def _headings(row: Row) -> list[str | None]:
    fields = [field_name(cell) for cell in row.cells]
    if fields.count("width") == 2 and "height" not in fields:  # as in some of SCALE-Sim's tables
        fields[fields.index("width")] = "height"
    return fields


def _columns(path: PathLike, header: _Header) -> dict[str, int]:
    """Where each field is. Other columns are the user's own, unless one looks like a slip."""
    known = PRODUCT_FIELDS if header.sizes == PRODUCT_SIZES else CONVOLUTION_FIELDS
    place = f"{path}:{header.row.line}"
    columns: dict[str, int] = {}
    others = []
    for index, (heading, field) in enumerate(
        zip(header.row.cells, _headings(header.row), strict=True)
    ):
        if field is None or field not in known:
            others += [heading] if heading else []
        elif columns.setdefault(field, index) != index and field != "name":
            raise InputError(
                f"{place}: columns {columns[field] + 1} and {index + 1} both give {field}; keep one"
            )
    for heading in others:
        word = fold(heading)
        guess = closest(word, {"layout", "batch", "count"} - columns.keys())
        if guess and guess[0] == word[0] and not field_name(heading):
            raise InputError(
                f"{place}: unknown column {show(heading)}; did you mean {guess!r}? "
                "If not, give it a heading less like that"
            )
    if others:
        note(f"{place}: columns left unread: {', '.join(map(show, others[:10]))}")
    return columns


def _cell(row: Row, column: int) -> str:
    return row.cells[column] if column < len(row.cells) else ""


def _problem_rows(
    path: PathLike, rows: Iterator[Row], header: _Header, columns: dict[str, int]
) -> list[Row]:
    """The rows without comments, titles and totals. Says so wherever one could be a problem."""
    kept: list[Row] = []
    commented, numbered, totals, sizeless, merged = [], [], [], [], []
    for row in rows:
        filled = [cell for cell in row.cells if cell.strip("-–—:= ")]
        sizes = [_cell(row, columns[field]) for field in header.sizes]
        has_sizes = all(map(_NUMBER.fullmatch, sizes))
        lacks_sizes = not any(size in filled for size in sizes)
        if not filled or row.cells == header.row.cells:
            continue
        if filled[0].startswith("#"):
            is_name = re.match("#[0-9]", filled[0]) and filled[0] not in sizes
            if is_name and has_sizes:
                kept.append(row)
                numbered.append(row)
            elif is_name and lacks_sizes:
                _require_title(path, row, filled[0], header, columns)
            elif has_sizes:
                commented.append(row)
        elif _TOTAL.fullmatch(filled[0]) or (_TOTAL.match(filled[0]) and lacks_sizes):
            totals += [row] if has_sizes else []
        elif len(filled) == 1 and re.fullmatch(r"[0-9]+|.*[0-9]([,;\t] *[0-9]+){2}.*", filled[0]):
            kept.append(row)  # a lone number, or a row with another delimiter: its fault is named
        elif lacks_sizes or len(filled) == 1:
            _require_title(path, row, filled[0], header, columns)
            sizeless.append(row)
        else:
            if kept and _continues(row, kept[-1], columns):
                merged.append(row)
            kept.append(row)
    _note_rows(path, commented, "behind a #", "remove the # from any that is a problem")
    _note_rows(path, totals, "named as a total", "rename any that is a problem")
    _note_rows(path, sizeless, "with no sizes", "if cells were merged, fill in each row's own")
    if numbered:
        note(f"{_places(path, numbered)}: read as data; a comment needs a space after its #")
    if merged:
        note(
            f"{_places(path, merged)}: empty cells take their defaults, not the values above them; "
            "if cells were merged, fill in each row's own"
        )
    return kept


def _require_title(
    path: PathLike, row: Row, first: str, header: _Header, columns: dict[str, int]
) -> None:
    """Refuses a row without sizes that has a count, a layout or any other field of a problem."""
    for field, column in columns.items():
        cell = _cell(row, column)
        may_hold_title = field in header.sizes or column == min(columns.values())
        is_words = cell == first and not _NUMBER.fullmatch(cell)
        is_title = field == "name" or (may_hold_title and is_words)
        if not is_title and cell.strip("-–—:= ").lower() not in BLANKS:
            raise InputError(
                f"{path}:{row.line}: {show(first)} has the {field} {show(cell)}, but no sizes; "
                "if cells were merged, fill in each row's own, or else put a # before the row"
            )


def _continues(row: Row, previous: Row, columns: dict[str, int]) -> bool:
    """Whether the row lacks the name and more of the row above, as under merged cells."""
    lacks = {field for field, at in columns.items() if _cell(previous, at) and not _cell(row, at)}
    return "name" in lacks and len(lacks) > 1


def _places(path: PathLike, rows: list[Row]) -> str:
    lines = ", ".join(str(row.line) for row in rows[:_SHOWN_ROWS])
    return f"{path}:{lines}{'...' if rows[_SHOWN_ROWS:] else ''}"


def _note_rows(path: PathLike, rows: list[Row], why: str, way_out: str) -> None:
    if rows:
        names = (show(next(cell for cell in row.cells if cell)) for row in rows[:_SHOWN_ROWS])
        note(
            f"{_places(path, rows)}: left out {plural(len(rows), 'row')} {why} "
            f"({', '.join(names)}); {way_out}"
        )
