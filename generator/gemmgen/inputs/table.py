"""CSV as spreadsheets export it: any usual delimiter, and numbers in either notation."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from gemmgen.base.errors import InputError
from gemmgen.base.files import PathLike

#: In order of preference. A comma comes after the others because numbers may hold commas too.
DELIMITERS = ("\t", ";", "|", ",", " ")
#: What stands in a cell that has no value, in lower case.
BLANKS = ("", "-", "–", "—", "n/a", "na", "#n/a", "nan", "null", "none")

_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9][0-9]{{0,2}}({re.escape(mark)}[0-9]{{3}})+") for mark in ".,"
}
_SPACED = re.compile(r"[+-]?[1-9][0-9]{0,2}([ '’][0-9]{3})+([.,][0-9]*)?")
_MARKED = re.compile(r"[+-]?[.,]*[0-9][0-9.,]*([eE][+-]?[0-9]+)?")


class Row(NamedTuple):
    line: int
    cells: list[str]


def note(message: str) -> None:
    """Says how something doubtful was read. The command line shows it as a note."""
    warnings.warn(message, stacklevel=2)


def split_rows(path: PathLike, text: str, delimiter: str, first_line: int = 1) -> Iterator[Row]:
    """The rows that are not empty, without their trailing empty cells."""
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)
    line = first_line
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                yield Row(line, cells)
            line = reader.line_num + first_line
    except csv.Error:
        raise InputError(f"{path}:{line}: a cell never ends; is a closing quote missing?") from None


def unwrap(cell: str) -> str:
    """A cell without the marks with which spreadsheets keep a number as text."""
    return cell[2:-1] if cell.startswith('="') and cell.endswith('"') else cell.removeprefix("'")


class Notation:
    """Which of `.` and `,` is a table's decimal mark, judged from all of its numbers."""

    def __init__(self, cells: Iterable[str], delimiter: str, *, whole: bool = False) -> None:
        """With `whole` the numbers are known to be integers, so 1,024 can only be grouped."""
        marks = {_decimal_mark(unwrap(cell), whole) for cell in cells if "." in cell or "," in cell}
        marks.discard(None)
        if not marks and delimiter in ", ":
            marks = {"."}
        self.decimal = marks.pop() if len(marks) == 1 else None

    def plain(self, cell: str) -> str:
        """The cell in Python's notation. Raises ValueError where it can be read in two ways."""
        cell = unwrap(cell)
        if _SPACED.fullmatch(cell):
            cell = re.sub("[ '’]", "", cell)
        if not ("." in cell or "," in cell) or not _MARKED.fullmatch(cell):
            return cell
        decimal = _decimal_mark(cell, whole=False) or self.decimal
        if decimal is None:
            grouped, fraction = re.sub("[.,]", "", cell), cell.replace(",", ".") + "0"
            raise ValueError(f"that can mean {grouped} or {fraction}; write one of those")
        group = "," if decimal == "." else "."
        integer, mark, rest = cell.partition(decimal)
        if group in integer and not _GROUPED[group].fullmatch(integer):
            return cell
        # The extra zero keeps 1.000 from looking grouped to the next reader.
        rest += "0" if rest == "000" else ""
        return integer.replace(group, "") + ("." if mark else "") + rest


def _decimal_mark(cell: str, whole: bool) -> str | None:
    """The decimal mark that this cell alone proves, if any."""
    marks = re.findall("[.,]", cell)
    if not marks or not _MARKED.fullmatch(cell):
        return None
    last: str = marks[-1]
    if not _GROUPED[last].fullmatch(cell):
        return last
    if len(marks) > 1 or (whole and not cell.endswith("000")):
        return "," if last == "." else "."
    return None
