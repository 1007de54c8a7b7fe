"""The one reader of tables of genotypes, whether a row is a sample or a variant."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, takewhile
from pathlib import Path

from dscan.arrays import Array
from dscan.fs.streams import decode, lines_of
from dscan.genotypes.formats.alleles import single_characters
from dscan.genotypes.formats.matrices.cells import Coding
from dscan.genotypes.formats.matrices.cuts import check_last_cell
from dscan.messages.errors import InputError
from dscan.tables.reading import split_quoted

Lines = Iterator[tuple[int, bytes]]
TOP_ROWS = 10
"""So many rows may be titles, and so many of the first show what a table holds."""

_SPREADSHEET_ERROR = re.compile(rb"#(N/A|[A-Z/0]+[!?])")
_OPENS_A_CELL = re.compile(rb'(^|[\t,; ])"[^"]*+(""[^"]*+)*$')
_CLOSES_A_CELL = re.compile(rb'[^"]*+(""[^"]*+)*+"($|[\t,; ])')
_MOST_LINES_IN_A_CELL = 20


def is_filler(line: bytes) -> bool:
    """A comment, or what a spreadsheet writes for an empty row or to name its separator."""
    is_comment = line.startswith(b"#") and not _SPREADSHEET_ERROR.match(line)
    return is_comment or line.startswith(b"sep=") or not line.strip(b' \t\r,;"')


@dataclass(frozen=True)
class Dialect:
    separator: bytes | None
    """None for runs of spaces and tabs."""

    @classmethod
    def of(cls, line: bytes) -> "Dialect":
        line = line.strip(b" \r").rstrip(b"\t")
        if b"\t" in line and b" " in line and line.count(b" ") > line.count(b"\t"):
            return cls(None)
        commonest = max((b"\t", b";", b","), key=line.count)
        return cls(commonest if commonest in line else None)

    def cells(self, line: bytes) -> list[bytes]:
        if b'"' not in line:
            return line.split(self.separator)
        text = line if self.separator else line.replace(b"\t", b" ").strip()
        cells, _ = split_quoted(text.decode("latin-1"), (), (self.separator or b" ").decode())
        return [cell.encode("latin-1") for cell in cells]

    def names(self, line: bytes) -> list[str]:
        """A header's cells, less the empty ones at its end."""
        names = [_text(cell) for cell in self.cells(line)]
        while names and not names[-1]:
            names.pop()
        return names

    def width(self, lines: Sequence[bytes]) -> int:
        """Without a header, the first rows tell an empty last call from a spare separator."""
        filled = max(len(self.names(line)) for line in lines)
        return min(filled, len(self.cells(lines[0])))


class Matrix:
    """Rows of `width` cells. Those at the places `labels` are text, and the rest genotypes."""

    def __init__(
        self, path: Path, dialect: Dialect, width: int, labels: Sequence[int], coding: Coding
    ) -> None:
        self._path, self._dialect, self._width, self._coding = path, dialect, width, coding
        self._labels = labels = sorted(labels)
        self._before = sum(1 for _ in takewhile(lambda pair: pair[0] == pair[1], enumerate(labels)))
        self._after = len(labels) - self._before
        self._has_labels_at_ends = labels[self._before :] == [*range(width - self._after, width)]
        self.width_words = "the first row has"
        """What says how wide a row must be, for the error."""

    def rows(self, lines: Iterable[tuple[int, bytes]]) -> Iterator[tuple[int, list[str], Array]]:
        """The number of each line, its labels and its genotypes."""
        first, number, line = 0, 0, b""
        for number, line in lines:
            first = first or number
            labels, codes = self._quickly(line) or self._by_cell(
                f"{self._path}, line {number}", line
            )
            yield number, [_text(label) for label in labels], codes

        def cells(row: bytes) -> list[bytes]:
            return self._dialect.cells(row)[: self._width]

        def above() -> Iterator[list[bytes]]:
            rows = without_fillers(lines_of(self._path))
            return (cells(row) for n, row in rows if first <= n < number)

        if first:
            check_last_cell(self._path, number, cells(line), set(self._labels), above)

    def _quickly(self, line: bytes) -> tuple[list[bytes], Array] | None:
        """Most rows have one character for each genotype."""
        separator, coding = self._dialect.separator, self._coding
        *first, text = line.split(separator, self._before) or [b""]
        text, *last = text.rsplit(separator, self._after) or [b""]
        plain = single_characters(text.replace(b"NA", b"."), separator or b" \t")
        if (
            plain is None
            or not self._has_labels_at_ends
            or (len(first), len(last)) != (self._before, self._after)
            or len(plain) != self._width - len(self._labels)
            or not coding.is_character.take(plain).all()
            or any(b'"' in label.strip()[1:-1] or label.count(b'"') == 1 for label in first + last)
        ):
            return None
        return first + last, coding.characters.take(plain, axis=0)

    def _by_cell(self, place: str, line: bytes) -> tuple[list[bytes], Array]:
        cells = self._dialect.cells(line)
        while len(cells) > self._width and not cells[-1].strip():
            cells.pop()
        check_width(place, len(cells), self._width, self.width_words)
        calls = cells.copy()
        labels = [calls.pop(column) for column in reversed(self._labels)][::-1]
        try:
            return labels, self._coding.array([*map(self._coding.__getitem__, calls)])
        except KeyError as error:
            (cell,) = error.args
            column = next(i for i, own in enumerate(cells) if own == cell and i not in self._labels)
            raise no_genotype(place, column, cell, self._coding) from None


def records(lines: Lines) -> Lines:
    """The lines, with those joined that a quoted cell runs over."""
    waiting: list[tuple[int, bytes]] = []
    while found := (waiting.pop(0) if waiting else next(lines, None)):
        number, line = found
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
    return ((number, line) for number, line in records(lines) if not is_filler(line))


def peek(path: Path, lines: Lines, what: str = "samples") -> tuple[list[bytes], Lines]:
    """The first few lines, and all of them again."""
    if not (top := list(islice(lines, TOP_ROWS))):
        raise InputError(f"{path} has no {what}. Give a table with a row for each.")
    return [line for _, line in top], chain(top, lines)


def check_width(place: str, found: int, width: int, words: str = "the first row has") -> None:
    if found != width:
        raise InputError(
            f"{place}: it has {found:,} columns where {words} {width:,}. "
            "Correct that line or, if the file is truncated, copy it again."
        )


def no_genotype(place: str, column: int, cell: bytes, coding: Coding) -> InputError:
    return InputError(
        f"{place}, column {column + 1:,}: {decode(cell[:40])!r} is not a genotype. {coding.advice}"
    )


def _text(cell: bytes) -> str:
    return decode(cell).strip().strip('"')
