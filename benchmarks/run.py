"""Measures the tables of docs/performance.md, and ends with status 1 if a result is wrong.

A part is a module of parts/ whose `measure()` yields the rows of one table, each a dict by column
heading. It passes every result to `results.require`. Its `conditions()`, if it has one, names the
machine or the tools. To add a part, write that module, and put the lines `<!-- NAME -->` and
`<!-- end -->` on the page, under a sentence on its method.
"""

import argparse
import importlib
import re
import sys
import traceback
from pathlib import Path

from results import Row, WrongResult

PARTS = sorted(path.stem for path in Path(__file__).with_name("parts").glob("*.py"))
PAGE = Path(__file__).parents[1] / "docs" / "performance.md"


def cell(value: object) -> str:
    """Counts are given in full, and other numbers to three digits."""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else str(value)


def table(rows: list[Row]) -> str:
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    head, *body = (
        f"| {' | '.join(cells)} |".replace("  ", " ")
        for cells in [headings, *([cell(row.get(key, "")) for key in headings] for row in rows)]
    )
    return "\n".join([head, "|---|" + "--:|" * (len(headings) - 1), *body])


def measure(name: str) -> str:
    """The part's table, with the command and the conditions under it."""
    part = importlib.import_module(f"parts.{name}")
    conditions = f", {part.conditions()}" if hasattr(part, "conditions") else ""
    return f"{table(list(part.measure()))}\n\nFrom `benchmarks/run.py {name}`{conditions}."


def place_of(name: str, page: str) -> re.Match[str] | None:
    return re.search(rf"(?s)<!-- {name} -->\n((?:(?!<!--).)*)<!-- end -->", page)


def write(name: str, text: str) -> None:
    page = PAGE.read_text(encoding="utf-8")
    start, end = place_of(name, page).span(1)
    PAGE.write_text(f"{page[:start]}{text}\n{page[end:]}", encoding="utf-8")


def main(arguments: list[str]) -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--write", action="store_true", help="also put each table on the page")
    options = parser.parse_args(arguments)
    names = options.parts or PARTS
    for name in names:
        if name not in PARTS:
            parser.error(f"there is no part {name}; there are {', '.join(PARTS)}")
        if options.write and not place_of(name, PAGE.read_text(encoding="utf-8")):
            parser.error(f"{PAGE} needs the lines <!-- {name} --> and <!-- end -->")
    status = 0
    for name in names:
        try:
            text = measure(name)
        except WrongResult as error:
            print(f"{name}: wrong result: {error}", file=sys.stderr)
            status = 1
        except Exception:  # a run takes hours, so one broken part must not cost the others
            print(f"{name}: failed\n{traceback.format_exc()}", file=sys.stderr)
            status = 1
        else:
            print(f"{text}\n", flush=True)
            if options.write:
                write(name, text)
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
