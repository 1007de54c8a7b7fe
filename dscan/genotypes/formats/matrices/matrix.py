"""The one reader of tables of genotypes, whether a row is a sample or a variant."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

from dscan.arrays import Array
from dscan.fs.streams import decode, lines_of
from dscan.genotypes.formats.alleles import single_characters
from dscan.genotypes.formats.matrices.cells import CellCoding
from dscan.genotypes.formats.matrices.cuts import check_last_cell
from dscan.messages.errors import InputError
from dscan.tables.splitting import split_quoted

Lines = Iterator[tuple[int, bytes]]
TOP_ROWS = 10
"""The most rows that may be titles, and the number of rows that are examined for the layout."""

_SPREADSHEET_ERROR = re.compile(rb"#(N/A|[A-Z/0]+[!?])")
_OPENS_A_CELL = re.compile(rb'(^|[\t,; ])"[^"]*+(""[^"]*+)*$')
_CLOSES_A_CELL = re.compile(rb'[^"]*+(""[^"]*+)*+"($|[\t,; ])')
_MOST_LINES_IN_A_CELL = 20


def is_filler(line: bytes) -> bool:
    """Tell whether a line is a comment, or a spreadsheet's empty row or "sep=" line."""
    is_comment = line.startswith(b"#") and not _SPREADSHEET_ERROR.match(line)
    return is_comment or line.startswith(b"sep=") or not line.strip(b' \t\r,;"')


@dataclass(frozen=True)
class Dialect:
    """How the cells of a table are separated."""

    separator: bytes | None
    """None for runs of spaces and tabs."""

    @classmethod
    def of(cls, line: bytes) -> "Dialect":
        """Guess the separator from one line: tab, semicolon, comma, or else spaces."""
        line = line.strip(b" \r").rstrip(b"\t")
        if b"\t" in line and b" " in line and line.count(b" ") > line.count(b"\t"):
            return cls(None)
        commonest = max((b"\t", b";", b","), key=line.count)
        return cls(commonest if commonest in line else None)

    def cells(self, line: bytes) -> list[bytes]:
        """Split a line into its cells, which may be quoted."""
        if b'"' not in line:
            return line.split(self.separator)
        text = line if self.separator else line.replace(b"\t", b" ").strip()
        cells, _ = split_quoted(text.decode("latin-1"), (), (self.separator or b" ").decode())
        return [cell.encode("latin-1") for cell in cells]

    def names(self, line: bytes) -> list[str]:
        """Split a header into its headings, without the empty ones at its end."""
        names = [_cell_text(cell) for cell in self.cells(line)]
        while names and not names[-1]:
            names.pop()
        return names

    def width(self, lines: Sequence[bytes]) -> int:
        """Return the number of columns of a table without a header, from its first lines.

        Several rows are needed to tell an empty last call from a spare separator.
        """
        filled = max(len(self.names(line)) for line in lines)
        return min(filled, len(self.cells(lines[0])))


class RowParser:
    """Parses rows of `width` cells. The columns `labels` hold text, and the rest genotypes."""

    def __init__(
        self, path: Path, dialect: Dialect, width: int, labels: Sequence[int], coding: CellCoding
    ) -> None:
        self._path = path
        self._dialect = dialect
        self._width = width
        self._coding = coding
        self._labels = labels = sorted(labels)
        self._leading = sum(column == offset for offset, column in enumerate(labels))
        self._trailing = len(labels) - self._leading
        self._has_labels_at_ends = labels[self._leading :] == [
            *range(width - self._trailing, width)
        ]
        self.width_words = "the first row has"
        """What says how wide a row must be, for the error."""

    def rows(self, lines: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, list[str], Array]]:
        """Yield each line's number, labels and genotype codes, and check that the last is whole."""
        first = number = 0
        line = b""
        for number, line in lines:
            first = first or number
            parsed = self._parse_single_characters(line) or self._parse_cells(
                f"{self._path}, line {number}", line
            )
            labels, codes = parsed
            yield number, [_cell_text(label) for label in labels], codes

        def cells(row: bytes) -> list[bytes]:
            """Split a row into its cells, without any beyond the table's width."""
            return self._dialect.cells(row)[: self._width]

        def rows_above() -> Iterator[list[bytes]]:
            """Read the file again, and yield the cells of every row but the last."""
            rows = without_fillers(lines_of(self._path))
            return (cells(row) for n, row in rows if first <= n < number)

        if first:
            check_last_cell(self._path, number, cells(line), set(self._labels), rows_above)

    def _parse_single_characters(self, line: bytes) -> tuple[list[bytes], Array] | None:
        """Parse a row in which each genotype is one character, as in most; else return None."""
        separator = self._dialect.separator
        coding = self._coding
        *first, text = line.split(separator, self._leading) or [b""]
        text, *last = text.rsplit(separator, self._trailing) or [b""]
        characters = single_characters(text.replace(b"NA", b"."), separator or b" \t")
        if (
            characters is None
            or not self._has_labels_at_ends
            or (len(first), len(last)) != (self._leading, self._trailing)
            or len(characters) != self._width - len(self._labels)
            or not coding.is_character.take(characters).all()
            or any(b'"' in label.strip()[1:-1] or label.count(b'"') == 1 for label in first + last)
        ):
            return None
        return first + last, coding.characters.take(characters, axis=0)

    def _parse_cells(self, where: str, line: bytes) -> tuple[list[bytes], Array]:
        """Parse any row, cell by cell, into its labels and codes, or refuse it."""
        cells = self._dialect.cells(line)
        while len(cells) > self._width and not cells[-1].strip():
            cells.pop()
        check_width(where, len(cells), self._width, self.width_words)
        calls = cells.copy()
        labels = [calls.pop(column) for column in reversed(self._labels)][::-1]
        try:
            return labels, self._coding.array([*map(self._coding.__getitem__, calls)])
        except KeyError as error:
            (cell,) = error.args
            column = next(
                i for i, text in enumerate(cells) if text == cell and i not in self._labels
            )
            raise bad_cell_error(where, column, cell, self._coding) from None


def join_quoted_lines(lines: Lines) -> Lines:
    """Yield the numbered lines, joining those that a quoted cell runs over."""
    waiting: list[tuple[int, bytes]] = []
    while numbered := (waiting.pop(0) if waiting else next(lines, None)):
        number, line = numbered
        while line.count(b'"') % 2 and _OPENS_A_CELL.search(line):
            waiting += islice(lines, _MOST_LINES_IN_A_CELL - len(waiting))
            end = next(
                (i for i, (_, text) in enumerate(waiting) if b'"' in text.replace(b'""', b"")), None
            )
            if end is None or not _CLOSES_A_CELL.match(waiting[end][1]):
                break
            line = b" ".join([line, *(text for _, text in waiting[: end + 1])])
            del waiting[: end + 1]
        yield number, line


def without_fillers(lines: Lines) -> Lines:
    """Yield a table's numbered rows, without comments and empty rows."""
    return ((number, line) for number, line in join_quoted_lines(lines) if not is_filler(line))


def peek(path: Path, lines: Lines, what: str = "samples") -> tuple[list[bytes], Lines]:
    """Return the first few lines and an iterator over all of them. Refuse a file with none."""
    top = list(islice(lines, TOP_ROWS))
    if not top:
        raise InputError(f"{path} has no {what}. Give a table with a row for each.")
    return [line for _, line in top], chain(top, lines)


def check_width(where: str, columns: int, width: int, words: str = "the first row has") -> None:
    """Refuse a row whose number of `columns` is not `width`."""
    if columns != width:
        raise InputError(
            f"{where}: it has {columns:,} columns where {words} {width:,}. "
            "Correct that line or, if the file is truncated, copy it again."
        )


def bad_cell_error(where: str, column: int, cell: bytes, coding: CellCoding) -> InputError:
    """Return the error for a cell that is no genotype in this coding."""
    return InputError(
        f"{where}, column {column + 1:,}: {decode(cell[:40])!r} is not a genotype. {coding.advice}"
    )


def _cell_text(cell: bytes) -> str:
    """Decode a cell, and strip its white space and quotes."""
    return decode(cell).strip().strip('"')
