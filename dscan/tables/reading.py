"""The one reader of side files: small tables, as people and spreadsheets write them.

Such a file does not say how it is separated. The right reading is the one that finds most of what
the caller is looking for.
"""

import csv
import re
from collections.abc import Callable, Iterable
from contextlib import closing, suppress
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

from dscan.fs.streams import check_limits, numbered_lines, open_file
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_DIGITS, TextLimits

MISSING_WORDS = frozenset(
    ["", ".", "-", "?", "-9", "na", "n/a", "#n/a", "<na>", "nan", "null", "missing", "unknown"]
)
"""In lower case."""

IN_ORDER = " (in order)"
"""How the name of a file ends that stands for values in memory, in the order of the store."""

_SEPARATORS = ("\t", ",", ";", "|", " ")
_TOP_LINES = 20
_NUMBER = re.compile(r"[-+]?(\d++[.,]?\d*+|[.,]\d++)(e[-+]?\d++)?", re.IGNORECASE)


class Row(NamedTuple):
    line: int
    cells: list[str]

    def cell(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""


class Reading(NamedTuple):
    separator: str
    rows: list[Row]
    """Those that are not empty."""


def readings(path: Path, limits: TextLimits, prepare: Callable[[str], str] = str) -> list[Reading]:
    """The file as each separator would have it. `prepare` is applied to every line first."""
    _check_text(path, limits)
    lines: list[tuple[int, str]] = []
    shift = 0
    for number, line in numbered_lines(path):
        lines += enumerate(map(prepare, line.split("\r")), number + shift)
        shift += line.count("\r")
    text = re.sub(r"[^\S\n]", " ", "\n".join(line for _, line in lines))
    return [Reading(s, _split(lines, s)) for s in _SEPARATORS if s == "\t" or s in text]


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


def _check_text(path: Path, limits: TextLimits) -> None:
    with open_file(path) as file:
        if file.read(4) in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"):
            raise InputError(f"{path} is a workbook or an archive. Save the sheet as CSV.")
    # One file may end its rows with CR and the lines within a cell with LF, or the reverse.
    check_limits(path, limits, any_cr_ends_line=True)


def best(among: Iterable[Reading], score: Callable[[list[Row]], Any]) -> Reading:
    return max(among, key=lambda reading: score(reading.rows))


def plain_name(heading: str) -> str:
    """A heading without its letter case, spaces and punctuation."""
    return re.sub(r"[\W_]", "", heading.casefold())


def as_number(cell: str) -> float | None:
    return float(cell.replace(",", ".")) if _NUMBER.fullmatch(cell) else None


def as_contig(cell: str) -> str:
    """pandas and spreadsheets may write chromosome 1 as 1.0."""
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
    """The cells of a row, and how many `more` lines a quoted cell with line breaks has taken."""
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


def _split(lines: list[tuple[int, str]], separator: str) -> list[Row]:
    texts = [re.sub(r"\s", " ", line.strip()) if separator == " " else line for _, line in lines]
    rows, place = [], 0
    while place < len(texts):
        cells, taken = texts[place].split(separator), 0
        if '"' in texts[place] or separator == " ":
            more = map(texts.__getitem__, range(place + 1, len(texts)))
            cells, taken = split_quoted(texts[place], more, separator)
        cells = [cell.strip().strip("\ufeff\u200b") for cell in cells]
        if any(cells):
            rows.append(Row(lines[place][0], cells))
        place += 1 + taken
    return rows
