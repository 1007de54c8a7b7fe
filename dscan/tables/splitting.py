"""Splitting lines into cells, and choosing the separator, for every kind of text table."""

import csv
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from dscan.tables.cells import COMMENT

SPACE = " "
"""The separator that stands for any run of spaces and tabs."""
_SEPARATORS = ("\t", ";", ",", "|", SPACE)
INVISIBLE = "\ufeff\u200b"


class Row(NamedTuple):
    """The cells of one row of a table, and the number of the line on which it starts."""

    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        """Return the cell in a column, or an empty one if the row is too short."""
        return self.cells[column] if column < len(self.cells) else ""


Score = Callable[[list[Row]], Any]
"""Rates a table's first rows by how much of what a caller looks for is in their cells."""


def choose_separator(lines: Sequence[str], score: Score | None = None) -> str:
    """Return the separator that gives a table's first lines the best `score`.

    Among equals it is the one that gives most rows of one width, with a preference for tabs.
    """
    text = "".join(lines)
    ratings = {}
    for separator in _SEPARATORS:
        if separator == "\t" or separator in text or (separator == SPACE and "\t" in text):
            rows = [*split_lines(lines, separator)]
            ratings[separator] = score(rows) if score else 0, _count_regular(rows, separator)
    return max(ratings, key=ratings.__getitem__)


def _count_regular(rows: list[Row], separator: str) -> int:
    """Count the rows of the commonest width above 1. Those between tabs count twice."""
    widths = Counter(
        len(cells)
        for _, cells in rows
        if len(cells) > 1
        and not COMMENT.match(cells[0])
        and not (separator == SPACE and cells[0].endswith((",", ";")))
    )
    return max(widths.values(), default=0) * (2 if separator == "\t" else 1)


def commonest_width(rows: Iterable[Row]) -> int:
    """Return the number of cells that most rows have."""
    widths = Counter(len(row.cells) for row in rows)
    return max(widths, key=widths.__getitem__, default=0)


def split_lines(lines: Sequence[str], separator: str, first_line: int = 1) -> Iterator[Row]:
    """Split consecutive lines into rows of stripped cells, and pass over the empty rows."""
    offset = 0
    while offset < len(lines):
        line = lines[offset]
        taken = 0
        if '"' in line:
            texts: Iterator[str] = map(lines.__getitem__, range(offset, len(lines)))
            if separator == SPACE:
                texts = (re.sub(r"\s", " ", text.strip()) for text in texts)
            cells, taken = split_quoted(next(texts), texts, separator)
        else:
            cells = line.split(None if separator == SPACE else separator)
        cells = [*map(str.strip, cells)]
        if taken or not line.isascii():
            cells = [cell.strip(INVISIBLE) for cell in cells]
        if any(cells):
            yield Row(first_line + offset, cells)
        offset += 1 + taken


def split_quoted(line: str, more: Iterable[str], separator: str) -> tuple[list[str], int]:
    """Split a line that may hold quotes, and count the `more` lines that its cells run into."""
    lines = (text + "\n" for text in chain([line], more))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    with suppress(csv.Error):
        cells = next(reader)
        # Two cells that hold only a ditto mark would quote all that lies between them.
        if not any(cell[:1] == "\n" and cell[-1:] == separator for cell in cells):
            return [cell.replace("\n", " ") for cell in cells], reader.line_num - 1
    # A quote that nothing closes ends with its line.
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True)), 0
    return line.split(separator), 0
