"""Tables of text, for a terminal or a notebook."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    #: How many columns, from the first, are aligned left. The rest hold numbers.
    left: int = 1

    def __str__(self) -> str:
        lines = [self.header, *self.rows]
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join(
            "  ".join(
                cell.ljust(width) if index < self.left else cell.rjust(width)
                for index, (cell, width) in enumerate(zip(line, widths, strict=True))
            ).rstrip()
            for line in lines
        )

    def markdown(self) -> str:
        rule = [":--" if index < self.left else "--:" for index in range(len(self.header))]
        return "\n".join(
            "| " + " | ".join(cell.replace("|", r"\|").replace("<", "&lt;") for cell in line) + " |"
            for line in (self.header, rule, *self.rows)
        )
