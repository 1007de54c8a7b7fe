"""Long tables with a row for each variant, of which only some columns are kept.

They are summary statistics, annotations and genetic maps, and may have many millions of rows.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dscan.arrays import Array, Floats, Ints
from dscan.fs.streams import check_limits, head_of, numbered_lines
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_POSITION, VARIANT_TABLE
from dscan.tables.reading import (
    MISSING_WORDS,
    as_contig,
    as_number,
    as_position,
    plain_name,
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
_ROWS_AT_ONCE, _TITLE_ROWS = 1 << 13, 1000
_TEXT = np.dtypes.StringDType()
_NO_NUMBER = "which is no number"
_NO_POSITION = "which is no whole number from 0 to 2^40"


class Piece(NamedTuple):
    """Some rows of a table."""

    path: Path
    headings: list[str]
    lines: Ints
    columns: list[tuple[str, ...]]

    def texts(self, column: int) -> Array:
        return np.strings.strip(np.array(self.columns[column], _TEXT))

    def contigs(self, column: int) -> Array:
        plain = {cell: as_contig(cell.strip()) for cell in set(self.columns[column])}
        return np.array([*map(plain.__getitem__, self.columns[column])], _TEXT)

    def numbers(self, column: int) -> Floats:
        """NaN for a missing one."""
        try:
            return np.array([*map(float, self.columns[column])])
        except ValueError:
            rows = range(len(self.lines))
            return np.array([self._read(as_number, column, row, _NO_NUMBER) for row in rows], float)

    def positions(self, column: int) -> Ints:
        """0 for a missing one."""
        try:
            positions = np.array([*map(int, self.columns[column])], np.int64)
        except (ValueError, OverflowError):
            rows = range(len(self.lines))
            read = [self._read(as_position, column, row, _NO_POSITION) or 0 for row in rows]
            positions = np.array(read, np.int64)
        if (is_beyond := positions > MAX_POSITION).any():
            raise self.error(column, int(is_beyond.argmax()), _NO_POSITION)
        return positions

    def _read(
        self, parse: Callable[[str], float | None], column: int, row: int, fault: str
    ) -> float | None:
        cell = self.columns[column][row].strip()
        if (value := parse(cell)) is None and cell.casefold() not in MISSING_WORDS:
            raise self.error(column, row, fault)
        return value

    def error(self, column: int, row: int, fault: str) -> InputError:
        return InputError(
            f"{self.path}, line {self.lines[row]}: {self.headings[column]} is "
            f"{quoted(self.columns[column][row])}, {fault}. Correct it, or write NA if it is "
            "missing."
        )


class VariantRows:
    def __init__(self, path: Path, patterns: Iterable[str]) -> None:
        """The header is the first line with a heading that one of `patterns` matches."""
        if head_of(path)[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            raise InputError(f"{path} is a workbook or an archive. Save the sheet as CSV.")
        check_limits(path, VARIANT_TABLE)
        with closing(numbered_lines(path)) as lines:
            top = [row for row in islice(lines, _TITLE_ROWS) if not row[1].startswith("##")]
        if not top:
            raise InputError(f"{path} is empty. Give a table with a row for each variant.")
        wanted = re.compile("|".join(patterns))

        def score(option: tuple[int, str, list[str]]) -> tuple[int, int]:
            return sum(bool(wanted.fullmatch(plain_name(cell))) for cell in option[2]), len(
                option[2]
            )

        options = [
            (number, one, _cells(line, iter(()), one))
            for number, line in top[:20]
            for one in "\t,; "
        ]
        best = max(options, key=score)
        self.path, self.has_header = path, score(best)[0] > 0
        self._line, self._separator, headings = (
            best if self.has_header else max(options[:4], key=score)
        )
        self.headings = [heading.strip() for heading in headings]

    def column(self, patterns: Sequence[str]) -> int | None:
        headings = [*map(plain_name, self.headings)] * self.has_header
        found = (
            i
            for pattern in patterns
            for i, own in enumerate(headings)
            if re.fullmatch(pattern, own)
        )
        return next(found, None)

    def lacks(self, what: str, remedy: str) -> InputError:
        return InputError(
            f"{self.path} has no column of {what}. Its columns are: {listing(self.headings)}. "
            f"{remedy}"
        )

    def pieces(self) -> Iterator[Piece]:
        lines = (row for row in numbered_lines(self.path) if row[0] >= self._line + self.has_header)
        width, separator, more = len(self.headings), self._separator, (line for _, line in lines)
        rows = ((number, _cells(line, more, separator)) for number, line in lines if line[0] != "#")
        while piece := [*islice(rows, _ROWS_AT_ONCE)]:
            if any(len(cells) != width for _, cells in piece):
                piece = [(number, self._fitted(number, cells)) for number, cells in piece]
            # Files that were joined repeat their header, and a spreadsheet leaves empty rows.
            if piece := [
                row
                for row in piece
                if any(row[1]) and not (self.has_header and row[1] == self.headings)
            ]:
                numbers, cells = zip(*piece, strict=True)
                yield Piece(
                    self.path, self.headings, np.array(numbers), [*zip(*cells, strict=True)]
                )

    def _fitted(self, line: int, cells: list[str]) -> list[str]:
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


def _cells(line: str, more: Iterator[str], separator: str) -> list[str]:
    if '"' in line:
        return split_quoted(line.strip() if separator == " " else line, more, separator)[0]
    return line.split(None if separator == " " else separator)
