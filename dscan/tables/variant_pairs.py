"""The list of variant pairs: two names to a line, or a table of hits."""

import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from dscan.messages.errors import InputError
from dscan.options.limits import PAIR_LIST
from dscan.tables.reading import Row, as_number, best, plain_name, readings

_NAME = re.compile(r"(id|snp|rsid|variant|marker)([ab12])")
_PLACES = [
    ("chrom{}", "pos{}", "ref{}", "alt{}"),
    ("chrom{}", "pos{}"),
    ("chr{}", "bp{}"),
    ("chr{}", "pos{}"),
]
_TITLE_ROWS = 10


def read_variant_pairs(path: Path, known: Callable[[set[str]], set[str]]) -> list[tuple[str, str]]:
    """The names on each line. `known` gives those of some names that mean a variant."""
    options = readings(path, PAIR_LIST)
    found = known({cell for reading in options for row in reading.rows for cell in row.cells})

    def fit(rows: list[Row]) -> tuple[bool, int]:
        has_header = any(all(_columns(row)) for row in rows[:_TITLE_ROWS])
        return has_header, sum(cell in found for row in rows for cell in row.cells)

    rows = best(options, fit).rows
    header = next((row for row in rows[:_TITLE_ROWS] if all(_columns(row))), None)
    rows = [row for row in rows if not row.cells[0].startswith("#") or row.cells[0] in found]
    if header:
        sides, rows = _columns(header), [row for row in rows if row.line > header.line]
    else:
        # Where IDs are numbers, so are other columns.
        held = Counter(i for row in rows for i, cell in enumerate(row.cells) if cell in found)
        words = {
            i
            for row in rows
            for i, cell in enumerate(row.cells)
            if cell in found and as_number(cell) is None
        }
        likeliest = sorted({0, 1, *held}, key=lambda i: (i not in words, -held[i], i))
        sides = [[[column]] for column in sorted(likeliest[:2])]
        rows = rows[next((n for n, row in enumerate(rows) if found.intersection(row.cells)), 0) :]
    pairs = []
    for row in rows:
        a, b = (_name(row, side) for side in sides)
        if not (a and b):
            raise InputError(
                f"{path}, line {row.line}: expected two variants, each as an ID or CHR:POS. "
                "Correct the line, or start it with #."
            )
        pairs.append((a, b))
    return pairs


def _columns(header: Row) -> list[list[list[int]]]:
    """For each side, the ways in which its columns can name a variant."""
    headings, sides = [plain_name(cell) for cell in header.cells], []
    for marks in ("a1", "b2"):
        ways = [
            [i] for i, text in enumerate(headings) if (m := _NAME.fullmatch(text)) and m[2] in marks
        ]
        for names in ([form.format(mark) for form in forms] for forms in _PLACES for mark in marks):
            ways += [[*map(headings.index, names)]] if set(names) <= set(headings) else []
        sides.append(ways)
    return sides


def _name(row: Row, ways: list[list[int]]) -> str:
    names = (":".join(map(row.cell, columns)) for columns in ways)
    return next((name for name in names if name.strip(".:")), "")
