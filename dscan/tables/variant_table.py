"""Tables with a row for each variant, whose columns are known by their headings."""

import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from typing import TypeVar

import numpy as np
import pyarrow as pa

from dscan.arrow import batch_of, distinct, from_numpy, from_text
from dscan.messages.display import listing, quoted
from dscan.messages.errors import InputError
from dscan.options.limits import VARIANT_TABLE
from dscan.tables.cells import as_contig, as_position, plain_name
from dscan.tables.headings import USUAL, Patterns, has_role
from dscan.tables.piece import Piece
from dscan.tables.reader import SideTable, Source, open_table
from dscan.tables.splitting import Row

T = TypeVar("T")

IDENTITY = (
    "id",
    "contig",
    "position",
    "ref",
    "alt",
    "effect_allele",
    "other_allele",
    "allele_1",
    "second_id",
)
"""The roles of the columns that say which variant a row is of."""
_TITLE_ROWS = 100


def find_header(rows: list[Row], patterns: Iterable[str]) -> tuple[int, Row | None]:
    """Return the most headings that one of the first rows has of `patterns`, and that row."""
    wanted = re.compile("|".join(patterns))
    counts = [
        len({*filter(wanted.fullmatch, map(plain_name, r.cells))}) for r in rows[:_TITLE_ROWS]
    ]
    count = max(counts, default=0)
    best = (row for row, found in zip(rows, counts, strict=False) if found == count)
    row = min(best, key=lambda row: row.cells[0].startswith("#"), default=None)
    return count, row if count else None


def open_headed(source: Source, patterns: Sequence[str]) -> "HeadedTable":
    """Open a long table whose header is the row with most headings that `patterns` match."""
    table = open_table(source, VARIANT_TABLE, lambda rows: find_header(rows, patterns)[0])
    if not table.top:
        raise InputError(f"{source} is empty. Give a table with a row for each variant.")
    return HeadedTable(table, table.header or find_header(table.top, patterns)[1])


class HeadedTable:
    """A table, with the column that has been chosen for each role."""

    def __init__(self, table: SideTable, header: Row | None, patterns: Patterns = USUAL) -> None:
        self.table = table
        self.header = header
        self.headings = table.headings(header)
        self.patterns = patterns
        self.columns: dict[str, int] = {}
        self.is_list = False
        """Whether rows may be ragged, and IDs may have other things than positions beside them."""

    def candidates(self, role: str) -> list[int]:
        """Return the columns under the most preferred of the headings that a role may have."""
        plain = [*map(plain_name, self.headings)]
        for pattern in self.patterns.get(role, ()):
            if columns := [i for i, heading in enumerate(plain) if re.fullmatch(pattern, heading)]:
                return columns
        return []

    def top_cells(self, column: int) -> list[str]:
        """Return a column's cells in the first rows below the header."""
        below = self.header.line if self.header else 0
        return [row.cell(column) for row in self.table.top if row.line > below]

    def forget(self, roles: Container[str]) -> None:
        """Stop looking for the usual headings of these roles."""
        self.patterns = {role: found for role, found in self.patterns.items() if role not in roles}

    def choose(self, roles: Iterable[str], flags: Mapping[str, str] = {}) -> None:
        """Give each role its column, if it has none yet, and refuse a choice among several.

        `flags` has the option by which a user names a role's column, for the message.
        """
        for role in roles:
            columns = [] if role in self.columns else self.candidates(role)
            if len(columns) > 1 and role != "id":
                remedy = f"Name one with {flags[role]}." if role in flags else "Keep only one."
                raise InputError(
                    f"{self.table.source} has several columns for one purpose: "
                    f"{listing([self.headings[i] for i in columns])}. {remedy}"
                )
            if columns:
                self.columns[role] = columns[0]

    def choose_if_clear(self, roles: Iterable[str]) -> None:
        """Give a column to each of some optional roles, unless several compete for it."""
        self.choose([role for role in roles if len(self.candidates(role)) == 1])

    def choose_identity(self, flags: Mapping[str, str] = {}) -> None:
        """Choose the `IDENTITY` columns. Beside an ID, the others are optional."""
        self.choose(["id"])
        if "id" not in self.columns:
            self.choose(["contig", "position"], flags)
        elif "position" not in self.columns and not all(
            map(self._has_positions, self.candidates("position"))
        ):
            self.forget(["position"])
        self.choose_if_clear(IDENTITY)
        ids = [i for i, text in enumerate(self.headings) if has_role(text, "id", self.patterns)]
        if "position" not in self.columns and len(ids) > 1 and self.columns.get("id") in ids:
            self.columns["second_id"] = next(i for i in ids if i != self.columns["id"])

    def _has_positions(self, column: int) -> bool:
        """Tell whether a column is meant as positions, and not as `chr:pos` or a list's notes."""
        cells = self.top_cells(column)
        if self.is_list:
            return all(as_position(cell) is not None or cell in ("", "NA") for cell in cells)
        return not any(":" in cell for cell in cells)

    def named(self, heading: str, flag: str) -> int:
        """Return the column whose heading the user gave to `flag`."""
        for spell in (str, plain_name):
            columns = [i for i, text in enumerate(self.headings) if spell(text) == spell(heading)]
            if len(columns) == 1:
                return columns[0]
        raise self.lacks(f"the name {quoted(heading)}, or several", f"Give {flag} one of those.")

    def lacks(self, what: str, remedy: str) -> InputError:
        """Return the error for a table that has no column of `what`."""
        return InputError(
            f"{self.table.source} has no column of {what}. Its columns are: "
            f"{listing(self.headings if self.header else self.table.top[0].cells)}. {remedy}"
        )

    @property
    def names_variants(self) -> bool:
        """Tell whether it has a column of IDs, or columns of contigs and positions."""
        return "id" in self.columns or self.columns.keys() >= {"contig", "position"}

    def pieces(self, convert: Callable[[Piece], T], also: Iterable[int] = ()) -> Iterator[T]:
        """Yield what `convert` makes of each piece of the roles' columns, and of any others."""
        headed = [i + 1 for i, heading in enumerate(self.headings) if heading]

        def checked(piece: Piece) -> T:
            """Convert a piece, unless the cells of a row have slipped."""
            if not self.is_list:
                piece.check_widths(max(headed, default=len(self.headings)))
            return convert(piece)

        return self.table.pieces(self.header, [*self.columns.values(), *also], checked)

    def identity(self, piece: Piece) -> dict[str, pa.Array]:
        """Return a piece's `line`, and those of the `IDENTITY` columns that the table has."""
        columns = {"line": from_numpy(piece.lines.astype(np.int32))}
        for role in filter(self.columns.__contains__, IDENTITY):
            column = self.columns[role]
            if role == "position":
                columns[role] = from_numpy(piece.positions(column))
            elif role == "contig":
                names, codes = distinct(piece.texts(column))
                contigs = from_text([*map(as_contig, names)]).dictionary_encode()
                columns[role] = contigs.take(from_numpy(codes))
            else:
                columns[role] = piece.texts(column)
        return columns

    def read(self, convert: Callable[[Piece], dict[str, pa.Array]] = lambda _: {}) -> pa.Table:
        """Read every row's `identity`, and the columns that `convert` makes of its piece."""
        batches = self.pieces(lambda piece: batch_of(self.identity(piece) | convert(piece)))
        return pa.Table.from_batches(batches)
