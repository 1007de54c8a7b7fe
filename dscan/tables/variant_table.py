"""Long tables with a row for each variant, of which only some columns are kept.

They are summary statistics, annotations and genetic maps, and may have many millions of rows.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dscan.arrays import Array, Columns, Floats, Ints
from dscan.fs.streams import check_limits, numbered_lines
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_POSITION, VARIANT_TABLE
from dscan.tables.reading import (
    MISSING_WORDS,
    as_contig,
    as_number,
    as_position,
    plain_name,
    refuse_workbook,
    split_quoted,
)

# For each kind of column, its usual headings. Earlier ones are preferred.
HEADINGS = {
    "id": ["rsid", "snp", "id", "hmrsid", "(rs|snp|marker|variant)s?(id|name|number)?", "name"],
    "contig": ["chr(om(osome)?)?(name|id)?", "contig", "hmchrom"],
    "position": [
        "bp",
        "pos(ition)?(bp|b3[78]|hg\\d+)?",
        "genpos",
        "basepair(location)?",
        "ps",
        "chrpos",
        "hmpos",
        "p(hysical|hys)?pos(ition)?",
    ],
}
_ROWS_AT_ONCE = 1 << 13
_MOST_TITLE_ROWS = 1000
_SEPARATORS = "\t,; "
_TEXT = np.dtypes.StringDType()
_NO_NUMBER = "which is no number"
_NO_POSITION = "which is no whole number from 0 to 2^40"


class TablePiece(NamedTuple):
    """Some consecutive rows of a table, as columns of cells, with their line numbers."""

    path: Path
    headings: list[str]
    lines: Ints
    columns: list[tuple[str, ...]]

    def texts(self, column: int) -> Array:
        """Return a column's cells, stripped of white space."""
        return np.strings.strip(np.array(self.columns[column], _TEXT))

    def contigs(self, column: int) -> Array:
        """Read a column as names of contigs."""
        plain = {cell: as_contig(cell.strip()) for cell in set(self.columns[column])}
        return np.array([*map(plain.__getitem__, self.columns[column])], _TEXT)

    def numbers(self, column: int) -> Floats:
        """Read a column as numbers, with NaN for a missing one."""
        try:
            return np.array([*map(float, self.columns[column])])
        except ValueError:
            rows = range(len(self.lines))
            numbers = [self._parse_cell(as_number, column, row, _NO_NUMBER) for row in rows]
            return np.array(numbers, float)

    def positions(self, column: int) -> Ints:
        """Read a column as base-pair positions, with 0 for a missing one."""
        try:
            positions = np.array([*map(int, self.columns[column])], np.int64)
        except (ValueError, OverflowError):
            rows = range(len(self.lines))
            read = [self._parse_cell(as_position, column, row, _NO_POSITION) or 0 for row in rows]
            positions = np.array(read, np.int64)
        is_beyond = positions > MAX_POSITION
        if is_beyond.any():
            raise self.error(column, int(is_beyond.argmax()), _NO_POSITION)
        return positions

    def identifiers(self, offsets: Mapping[str, int]) -> Columns:
        """Read the rows' `line`, and any of `id`, `contig` and `position` that `offsets` has."""
        readers = {"id": self.texts, "contig": self.contigs, "position": self.positions}
        columns = {name: read(offsets[name]) for name, read in readers.items() if name in offsets}
        return {"line": self.lines} | columns

    def _parse_cell(
        self, parse: Callable[[str], float | None], column: int, row: int, fault: str
    ) -> float | None:
        """Parse one cell. Return None if it is missing, and raise `fault` if it is invalid."""
        cell = self.columns[column][row].strip()
        value = parse(cell)
        if value is None and cell.casefold() not in MISSING_WORDS:
            raise self.error(column, row, fault)
        return value

    def error(self, column: int, row: int, fault: str) -> InputError:
        """Return an error that quotes a cell with its line, and goes on with `fault`."""
        return InputError(
            f"{self.path}, line {self.lines[row]}: {self.headings[column]} is "
            f"{quoted(self.columns[column][row])}, {fault}. Correct it, or write NA if it is "
            "missing."
        )


class _TopLine(NamedTuple):
    """A line near the top of a table, as one separator splits it."""

    number: int
    separator: str
    cells: list[str]


class VariantRows:
    """A long table that is read in pieces.

    Its header is the line near the top with most headings that `patterns` match. Without any,
    `headings` are the cells of its first row.
    """

    def __init__(self, path: Path, patterns: Iterable[str]) -> None:
        refuse_workbook(path)
        check_limits(path, VARIANT_TABLE)
        with closing(numbered_lines(path)) as lines:
            top = [row for row in islice(lines, _MOST_TITLE_ROWS) if not row[1].startswith("##")]
        if not top:
            raise InputError(f"{path} is empty. Give a table with a row for each variant.")
        wanted = re.compile("|".join(patterns))

        def score(candidate: _TopLine) -> tuple[int, int]:
            """Count a possible header's known headings, and then all its cells."""
            known = sum(bool(wanted.fullmatch(plain_name(cell))) for cell in candidate.cells)
            return known, len(candidate.cells)

        candidates = [
            _TopLine(number, separator, _split_line(line, iter(()), separator))
            for number, line in top[:20]
            for separator in _SEPARATORS
        ]
        first = max(candidates, key=score)
        self.path = path
        self.has_header = score(first)[0] > 0
        if not self.has_header:
            first = max(candidates[: len(_SEPARATORS)], key=score)
        self.headings = [cell.strip() for cell in first.cells]
        self._separator = first.separator
        self._first_data_line = first.number + 1 if self.has_header else first.number

    def column(self, patterns: Sequence[str]) -> int | None:
        """Return the column whose heading matches the earliest of `patterns`; None if none does."""
        headings = [*map(plain_name, self.headings)] if self.has_header else []
        for pattern in patterns:
            for column, heading in enumerate(headings):
                if re.fullmatch(pattern, heading):
                    return column
        return None

    def lacks(self, what: str, remedy: str) -> InputError:
        """Return the error for a table that has no column of `what`."""
        return InputError(
            f"{self.path} has no column of {what}. Its columns are: {listing(self.headings)}. "
            f"{remedy}"
        )

    def pieces(self) -> Iterator[TablePiece]:
        """Yield the rows of data, a few thousand at a time."""
        width = len(self.headings)
        separator = self._separator
        lines = (line for line in numbered_lines(self.path) if line[0] >= self._first_data_line)
        # A quoted cell may run on into these.
        following = (text for _, text in lines)
        rows = (
            (number, _split_line(text, following, separator))
            for number, text in lines
            if text[0] != "#"
        )
        while batch := [*islice(rows, _ROWS_AT_ONCE)]:
            if any(len(cells) != width for _, cells in batch):
                batch = [(number, self._fit_to_header(number, cells)) for number, cells in batch]
            # Files that were joined repeat their header, and a spreadsheet leaves empty rows.
            batch = [
                row
                for row in batch
                if any(row[1]) and not (self.has_header and row[1] == self.headings)
            ]
            if batch:
                numbers, cells = zip(*batch, strict=True)
                columns = [*zip(*cells, strict=True)]
                yield TablePiece(self.path, self.headings, np.array(numbers), columns)

    def _fit_to_header(self, line: int, cells: list[str]) -> list[str]:
        """Give a row as many cells as the header has, or refuse it if values would slip."""
        width = len(self.headings)
        # R writes no heading over its row names.
        if len(cells) == width + 1 and cells[0].isdecimal() and cells[-1]:
            return cells[1:]
        if any(cells[width:]) or any(self.headings[len(cells) :]):
            raise InputError(
                f"{self.path}, line {line}: expected {width} columns, found {len(cells)}. Correct "
                "that line or, if the file is truncated, copy it again."
            )
        return (cells + [""] * width)[:width]


def _split_line(line: str, more: Iterator[str], separator: str) -> list[str]:
    """Split a line into cells. A quoted cell with line breaks takes lines from `more`."""
    if '"' in line:
        return split_quoted(line.strip() if separator == " " else line, more, separator)[0]
    return line.split(None if separator == " " else separator)
