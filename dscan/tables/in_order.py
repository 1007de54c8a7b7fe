"""Side files that may lack names, and then hold a row for each sample in the genotypes' order."""

import re
from pathlib import Path

import numpy as np

from dscan.arrays import Flags
from dscan.messages.display import counted
from dscan.messages.errors import InputError
from dscan.options.limits import SAMPLE_TABLE
from dscan.tables.reading import IN_ORDER, MISSING_WORDS, Row, as_number, best, readings
from dscan.tables.sample_table import NoMatch, SampleTable, check_widths, read_sample_table
from dscan.tables.samples import Samples


def read_named_or_in_order(
    path: Path, samples: Samples, heading: str | None, in_order: bool = False, flag: str = ""
) -> SampleTable:
    """As `read_sample_table`, for a table that may be `in_order`, as the user says by `flag`."""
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
    """Those of a mask that was given in memory; None for any other list."""
    if not path.name.endswith(IN_ORDER):
        return None
    if len(flags := np.loadtxt(path, np.bool_, ndmin=1)) != count:
        raise InputError(
            f"{path} has {len(flags):,} values. Give one for each of the {count:,}, or give names."
        )
    return flags


def _read_in_order(path: Path, samples: int, flag: str) -> SampleTable:
    def fit(rows: list[Row]) -> tuple[float, int]:
        """The share of cells in which no separator is left, and then the number of cells."""
        cells = [cell for row in rows for cell in row.cells]
        clean = sum(as_number(c) is not None or not re.search(r"[\s,;|]", c) for c in cells)
        return round(clean / max(len(cells), 1), 1), len(cells)

    separator, rows = best(readings(path, SAMPLE_TABLE.for_study(samples)), fit)
    rows = [row for row in rows if not re.match(r"#(?!N/A)|sep=", row.cells[0])]
    header = None
    if len(rows) > 1 and _is_heading(rows[0], rows[1:], has_spare_row=len(rows) > samples):
        header, rows = rows[0].cells, rows[1:]
    if len(rows) != samples:
        raise InputError(
            f"{path} has {counted(len(rows), 'row')} of values, but {flag} needs one for each of "
            f"the {samples:,} samples. Remove any title, and write NA in empty rows."
        )
    width = max(len(row.cells) for row in rows)
    if (
        separator == ","
        and width == 2
        and not header
        and all(as_number(",".join(row.cells)) is not None for row in rows if len(row.cells) > 1)
    ):
        raise InputError(
            f"In {path}, the commas could mark decimals or separate two columns. Write decimal "
            "points, and separate columns by tabs."
        )
    if header and len(header) == 1 and separator == "," and width == 2:
        rows, width = [Row(row.line, [",".join(row.cells)]) for row in rows], 1
    columns = [i for i in range(width) if any(row.cell(i) for row in rows)]
    check_widths(path, separator, header, rows, -1, columns)
    return SampleTable(path, header, columns, list(enumerate(rows)), [], None)


def _is_heading(top: Row, below: list[Row], has_spare_row: bool) -> bool:
    def is_word(cell: str) -> bool:
        return as_number(cell) is None and cell.casefold() not in MISSING_WORDS

    new = [
        i
        for i, cell in enumerate(top.cells)
        if is_word(cell) and all(row.cell(i) != cell for row in below)
    ]
    over_numbers = any(not any(is_word(row.cell(i)) for row in below) for i in new)
    return over_numbers or (has_spare_row and bool(new))
