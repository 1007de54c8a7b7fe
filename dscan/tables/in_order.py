"""Side files that may lack names, and then hold a row for each sample in the genotypes' order."""

import re
from pathlib import Path

import numpy as np

from dscan.arrays import Flags
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.options.limits import SAMPLE_TABLE
from dscan.tables.reading import (
    IN_ORDER,
    MISSING_WORDS,
    Row,
    as_number,
    best_split,
    possible_splits,
)
from dscan.tables.sample_table import NoMatch, SampleTable, check_widths, read_sample_table
from dscan.tables.samples import Samples

_SEPARATOR = re.compile(r"[\s,;|]")


def read_named_or_in_order(
    path: Path, samples: Samples, heading: str | None, in_order: bool = False, flag: str = ""
) -> SampleTable:
    """Read a table of samples, by their names or, if `in_order`, as one row for each in turn.

    `flag` is the option by which the user says `in_order`. For `heading`, see `read_sample_table`.
    """
    if in_order or path.name.endswith(IN_ORDER):
        return _read_in_order(
            path, len(samples.names), flag if in_order else "a table without names"
        )
    try:
        return read_sample_table(path, samples, heading)
    except NoMatch as error:
        if not flag:
            raise
        advice = f"If it has no names, but a row for each sample in their order, give {flag}."
        raise NoMatch(f"{error} {advice}") from None


def flags_in_order(path: Path, count: int) -> Flags | None:
    """Read a mask of `count` values that was given in memory; None for any other list."""
    if not path.name.endswith(IN_ORDER):
        return None
    flags = np.loadtxt(path, np.bool_, ndmin=1)
    if len(flags) != count:
        raise InputError(
            f"{path} has {len(flags):,} values. Give one for each of the {count:,}, or give names."
        )
    return flags


def _read_in_order(path: Path, samples: int, flag: str) -> SampleTable:
    """Read a table without names, which must have a row for each of so many `samples`."""
    splits = possible_splits(path, SAMPLE_TABLE.for_study(samples))
    separator, rows = best_split(splits, _score_cleanness)
    rows = [row for row in rows if not re.match(r"#(?!N/A)|sep=", row.cells[0])]
    header = None
    if len(rows) > 1 and _is_header(rows[0], rows[1:], has_spare_row=len(rows) > samples):
        header = rows.pop(0).cells
    if len(rows) != samples:
        raise InputError(
            f"{path} has {counted(len(rows), 'row')} of values, but {flag} needs one for each of "
            f"the {samples:,} samples. Remove any title, and write NA in empty rows."
        )
    width = max(len(row.cells) for row in rows)
    may_have_decimal_commas = separator == "," and width == 2
    if (
        may_have_decimal_commas
        and not header
        and all(as_number(",".join(row.cells)) is not None for row in rows if len(row.cells) > 1)
    ):
        raise InputError(
            f"In {path}, the commas could mark decimals or separate two columns. Write decimal "
            "points, and separate columns by tabs."
        )
    if may_have_decimal_commas and header and len(header) == 1:
        rows = [Row(row.line, [",".join(row.cells)]) for row in rows]
        width = 1
    columns = [i for i in range(width) if any(row.cell(i) for row in rows)]
    check_widths(path, separator, header, rows, -1, columns)
    return SampleTable(path, header, columns, list(enumerate(rows)), [], None)


def _score_cleanness(rows: list[Row]) -> tuple[float, int]:
    """Score a split by the share of cells that hold no separator, and then by their number."""
    cells = [cell for row in rows for cell in row.cells]
    clean = sum(not _SEPARATOR.search(cell) or as_number(cell) is not None for cell in cells)
    return round(clean / max(len(cells), 1), 1), len(cells)


def _is_header(top: Row, below: list[Row], has_spare_row: bool) -> bool:
    """Tell whether the top row is a header, by words that do not recur in their columns.

    Such a word must stand over numbers, unless the table has a row more than there are samples.
    """
    unique_words = [
        column
        for column, cell in enumerate(top.cells)
        if _is_word(cell) and all(row.cell(column) != cell for row in below)
    ]
    is_over_numbers = any(not any(_is_word(row.cell(i)) for row in below) for i in unique_words)
    return is_over_numbers or (has_spare_row and bool(unique_words))


def _is_word(cell: str) -> bool:
    """Tell whether a cell is neither a number nor a missing value."""
    return as_number(cell) is None and cell.casefold() not in MISSING_WORDS
