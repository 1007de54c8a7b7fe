"""The reader of side files: small tables, as people and spreadsheets write them.

Such a file does not say what separates its cells. So it is split at each separator that it holds,
and the caller takes the split in which it finds most of what it is looking for.
"""

import csv
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from dscan.fs.streams import check_limits, head_of, numbered_lines
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_DIGITS, TextLimits

MISSING_WORDS = frozenset(
    ["", ".", "-", "?", "-9", "na", "n/a", "#n/a", "<na>", "nan", "null", "missing", "unknown"]
)
"""The cells that mean a missing value, in lower case."""

IN_ORDER = " (in order)"
"""The end of the name of a temporary file that holds a value for each sample, in their order."""

# Zip, which holds .xlsx and .ods, and the container of .xls.
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TOP_LINES = 20
_NUMBER = re.compile(r"[-+]?(\d++[.,]?\d*+|[.,]\d++)(e[-+]?\d++)?", re.IGNORECASE)


class Row(NamedTuple):
    """The cells of one row of a table, and the number of the line on which it starts."""

    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        """Return the cell in a column, or an empty one if the row is too short."""
        return self.cells[column] if column < len(self.cells) else ""


class TableSplit(NamedTuple):
    """A table as one separator splits it, without its empty rows."""

    separator: str
    rows: list[Row]


def possible_splits(
    path: Path, limits: TextLimits, prepare: Callable[[str], str] = str
) -> Iterator[TableSplit]:
    """Yield a file's rows under each separator that it may use, making one split at a time.

    `prepare` is applied to every line first.
    """
    _check_text(path, limits)
    numbers: list[int] = []
    lines: list[str] = []
    extra_lines = 0
    for number, line in numbered_lines(path):
        for offset, part in enumerate(line.split("\r")):
            numbers.append(number + extra_lines + offset)
            lines.append(prepare(part))
        extra_lines += offset
    for separator in _possible_separators(lines):
        yield TableSplit(separator, _split_lines(numbers, lines, separator))


def _possible_separators(lines: list[str]) -> list[str]:
    """List the separators that may split these lines differently. A space is any white space."""
    text = "\n".join(["", *lines, ""])
    separators = ["\t", *(mark for mark in ",;|" if mark in text)]
    # Between tabs alone, white space gives other cells only around quotes and empty cells.
    tabs_may_differ = "\t" in text and any(mark in text for mark in ('"', "\t\t", "\n\t", "\t\n"))
    if tabs_may_differ or re.search(r"[^\S\n\t]", text):
        separators.append(" ")
    return separators


def width_at_top(path: Path, limits: TextLimits) -> int:
    """Count the filled cells in the widest of the first lines, and leave the others unsplit."""
    _check_text(path, limits)
    widest = 0
    with closing(numbered_lines(path)) as lines:
        for line in islice((part for _, text in lines for part in text.split("\r")), _TOP_LINES):
            # Cells may hold the separators that come later in this order.
            separator = next((mark for mark in "\t;,|" if mark in line), " ")
            cells, _ = split_quoted(line, (), separator)
            widest = max(widest, sum(map(bool, cells)))
    return widest


def refuse_workbook(path: Path) -> None:
    """Raise an InputError if a file that should be text is a workbook or a zip archive."""
    if head_of(path).startswith(_WORKBOOK_SIGNATURES):
        raise InputError(f"{path} is a workbook or an archive. Save the sheet as CSV.")


def _check_text(path: Path, limits: TextLimits) -> None:
    """Refuse a file that is a workbook, or is beyond `limits`."""
    refuse_workbook(path)
    # One file may end its rows with CR and the lines within a cell with LF, or the reverse.
    check_limits(path, limits, any_cr_ends_line=True)


def best_split(splits: Iterable[TableSplit], score: Callable[[list[Row]], Any]) -> TableSplit:
    """Return the first of the splits whose rows have the highest `score`."""
    return max(splits, key=lambda split: score(split.rows))


def plain_name(heading: str) -> str:
    """Return a heading in lower case, without spaces and punctuation."""
    return re.sub(r"[\W_]", "", heading.casefold())


def as_number(cell: str) -> float | None:
    """Read a number with a decimal point or comma; None if the cell is no plain number."""
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def as_contig(cell: str) -> str:
    """Read a contig's name, turning the 1.0 that pandas and spreadsheets may write into 1."""
    number = None if cell.isascii() and cell.isdecimal() else as_number(cell)
    return f"{number:.0f}" if number is not None and number.is_integer() and number < 100 else cell


def as_position(cell: str) -> int | None:
    """Read a whole number of at most MAX_DIGITS digits, as people and spreadsheets write it."""
    if cell.isdecimal() and len(cell) <= MAX_DIGITS:
        return int(cell)
    if re.fullmatch(r"\d{1,3}(([,'\s]\d{3}){1,5}|(\.\d{3}){2,5})", cell):
        return int(re.sub(r"\D", "", cell))
    # 50.000 may be fifty, or fifty thousand.
    number = None if re.fullmatch(r"\d{1,3}\.\d{3}", cell) else as_number(cell)
    if number is None or not number.is_integer():
        return None
    return int(number) if 0 <= number < 10**MAX_DIGITS else None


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


def _split_lines(numbers: list[int], lines: list[str], separator: str) -> list[Row]:
    """Split lines into rows of stripped cells, dropping empty rows. `numbers` are the lines'."""
    rows = []
    offset = 0
    while offset < len(lines):
        line = lines[offset]
        taken = 0
        if '"' in line:
            texts: Iterator[str] = map(lines.__getitem__, range(offset, len(lines)))
            if separator == " ":
                texts = (re.sub(r"\s", " ", text.strip()) for text in texts)
            cells, taken = split_quoted(next(texts), texts, separator)
        else:
            cells = line.split(None if separator == " " else separator)
        cells = [*map(str.strip, cells)]
        if taken or not line.isascii():
            cells = [cell.strip("\ufeff\u200b") for cell in cells]
        if any(cells):
            # A copy has no spare room, which matters for hundreds of thousands of rows.
            rows.append(Row(numbers[offset], cells.copy()))
        offset += 1 + taken
    return rows
