"""The list of variant pairs: two names to a line, or a table of hits."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from dscan.messages.errors import InputError
from dscan.options.limits import PAIR_LIST
from dscan.tables.reading import Row, as_number, best_split, plain_name, possible_splits

_ID_HEADING = re.compile(r"(id|snp|rsid|variant|marker)([ab12])")
_POSITION_HEADINGS = [
    ("chrom{}", "pos{}", "ref{}", "alt{}"),
    ("chrom{}", "pos{}"),
    ("chr{}", "bp{}"),
    ("chr{}", "pos{}"),
]
_TITLE_ROWS = 10

_Namings = list[list[int]]
"""The ways in which a row can name one variant. Each is some columns, to be joined by colons."""


def read_variant_pairs(path: Path, known: Callable[[set[str]], set[str]]) -> list[tuple[str, str]]:
    """Return the two variant names on each line. `known` picks the names that mean a variant."""
    splits = list(possible_splits(path, PAIR_LIST))
    names = known({cell for split in splits for row in split.rows for cell in row.cells})

    def score(rows: list[Row]) -> tuple[bool, int]:
        """Tell whether a split has a header, and count the cells that are variants' names."""
        has_header = _find_header(rows) is not None
        return has_header, sum(cell in names for row in rows for cell in row.cells)

    rows = best_split(splits, score).rows
    header = _find_header(rows)
    rows = [row for row in rows if not row.cells[0].startswith("#") or row.cells[0] in names]
    if header:
        sides = _namings_by_heading(header)
        rows = [row for row in rows if row.line > header.line]
    else:
        sides = [[[column]] for column in _guess_name_columns(rows, names)]
        titles = next((n for n, row in enumerate(rows) if names.intersection(row.cells)), 0)
        rows = rows[titles:]
    pairs = []
    for row in rows:
        a, b = (_variant_name(row, side) for side in sides)
        if not (a and b):
            raise InputError(
                f"{path}, line {row.line}: expected two variants, each as an ID or CHR:POS. "
                "Correct the line, or start it with #."
            )
        pairs.append((a, b))
    return pairs


def _find_header(rows: list[Row]) -> Row | None:
    """Return the first of the top rows that has headings for both variants of a pair."""
    return next((row for row in rows[:_TITLE_ROWS] if all(_namings_by_heading(row))), None)


def _guess_name_columns(rows: list[Row], names: set[str]) -> list[int]:
    """Return the two columns that hold most variant names, preferring names that are no numbers."""
    counts = Counter(i for row in rows for i, cell in enumerate(row.cells) if cell in names)
    # Where IDs are numbers, other columns hold some by chance.
    with_words = {
        column
        for row in rows
        for column, cell in enumerate(row.cells)
        if cell in names and as_number(cell) is None
    }
    likeliest = sorted({0, 1, *counts}, key=lambda i: (i not in with_words, -counts[i], i))
    return sorted(likeliest[:2])


def _namings_by_heading(header: Row) -> list[_Namings]:
    """List, for side a and side b, the ways in which a header's columns can name a variant."""
    headings = [plain_name(cell) for cell in header.cells]
    id_matches = [*map(_ID_HEADING.fullmatch, headings)]
    sides = []
    for suffixes in ("a1", "b2"):
        namings = [[i] for i, match in enumerate(id_matches) if match and match[2] in suffixes]
        for templates in _POSITION_HEADINGS:
            for suffix in suffixes:
                wanted = [template.format(suffix) for template in templates]
                if set(wanted) <= set(headings):
                    namings.append([*map(headings.index, wanted)])
        sides.append(namings)
    return sides


def _variant_name(row: Row, namings: _Namings) -> str:
    """Return the first name that a row gives one of its variants; empty if it gives none."""
    names = (":".join(map(row.cell, columns)) for columns in namings)
    return next((name for name in names if name.strip(".:")), "")
