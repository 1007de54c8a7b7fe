"""Tables with a row for each sample, whose separator, header and columns the names reveal."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import pyarrow as pa

from dscan.arrays import Flags, Ints
from dscan.messages.display import counted, listing, quoted
from dscan.messages.errors import InputError
from dscan.options import Frame
from dscan.options.limits import SAMPLE_TABLE
from dscan.tables.cells import COMMENT, MISSING_WORDS, as_number, plain_name
from dscan.tables.piece import Piece
from dscan.tables.reader import Source, open_table
from dscan.tables.sample_column import SampleColumn
from dscan.tables.samples import Samples
from dscan.tables.splitting import SPACE, Row, commonest_width

ID_NAME = re.compile(r"iid|id2?|eid|(sample|subject|individual|participant|patient)s?(id|name)?")
_FAMILY_NAME = re.compile(r"fid|id1|fam(ily)?(id)?")
_SEPARATOR = re.compile(r"[\s,;|]")
# Among these the names are sought, if neither a heading nor the first rows show where they are.
_FIRST_COLUMNS = 50
PEDIGREE_HEADINGS = {"pat", "mat", "father", "mother", "sid"}
"""Headings of columns that name parents or specimens. Such columns are used only if asked for."""


def naming_rows(rows: list[Row], samples: Samples, least_cells: int = 1) -> list[Row]:
    """Return the rows of at least so many cells that hold a sample's name, or its FID and IID."""
    wide = (row for row in rows if len(row.cells) >= least_cells)
    return [r for r in wide if any(cell in samples for cell in (*r.cells, "_".join(r.cells[:2])))]


def refuse_ambiguous(listed: Samples, matches: Ints, place_of: Callable[[int], str]) -> None:
    """Refuse a row that matches several samples. `place_of` names a row's file and line."""
    for row in np.flatnonzero(matches < -1)[:1].tolist():
        raise InputError(
            f"{place_of(row)}: {-matches[row]} samples are named {quoted(listed.names[row])}, so "
            "this row cannot be matched. Give both FID and IID, or rename the samples."
        )


def open_sample_table(
    source: Source, samples: Samples, heading: str | None, in_order: bool = False, flag: str = ""
) -> "SampleTable":
    """Open a table that names its samples or, if `in_order`, has one row for each in turn."""
    if in_order or (isinstance(source, Frame) and source.is_in_order):
        return _TableInOrder(source, samples, flag=flag if in_order else "a table without names")
    return SampleTable(source, samples, heading or "", flag)


class SampleTable:
    """A side file whose rows name samples, of which the first rows have been read.

    `heading` is one that the user says the table has, which helps to find the header. `flag` is
    the option that would take its rows in the samples' order.
    """

    limits = SAMPLE_TABLE
    least_cells = 2

    def __init__(self, source: Source, samples: Samples, heading: str = "", flag: str = "") -> None:
        self.source = source
        self.samples = samples
        self._heading = heading if heading and not heading.isdecimal() else None
        self._flag = flag
        self._table = open_table(source, self.limits.for_study(len(samples.names)), self._score)
        self._header = self._table.header or self._find_header()
        self.headings = self._table.headings(self._header)
        below = (row for row in self._table.top if row.line > self._header.line)
        self._top = [row for row in below if not self._is_comment(row)]
        # R and pandas write row numbers under an empty heading.
        columns = range(any(self.headings) and not self.headings[0], len(self.headings))
        self.filled = [i for i in columns if any(r.cell(i) for r in self._top) or self.headings[i]]

    def _score(self, rows: list[Row]) -> tuple[float, ...]:
        """Count the rows that name a sample, and tell whether the heading is near the top."""
        # A header typed with spaces above rows of tabs is found only by the split that takes both.
        has_heading = any(self._heading in row.cells for row in rows[:20])
        return len(naming_rows(rows, self.samples, self.least_cells)), has_heading

    def _is_comment(self, row: Row) -> bool:
        """Tell whether a row is a comment, or the line in which Excel names its separator."""
        first = row.cells[0]
        return bool(COMMENT.match(first) or first.startswith("sep=")) and first not in self.samples

    def _find_header(self) -> Row:
        """Return the header, or else a row of empty headings that lies above all others."""
        top = self._table.top
        # A biobank's table may begin with many samples of other studies.
        data = naming_rows(top, self.samples, self.least_cells) or top[(len(top) + 1) // 2 :] or top
        width = max(commonest_width(data), self.least_cells)
        above = (row for row in top if row.line < data[0].line and abs(len(row.cells) - width) <= 1)
        candidates = [row for row in above if sum(map(bool, row.cells)) >= self.least_cells]
        headed = [r for r in candidates if any(ID_NAME.fullmatch(plain_name(c)) for c in r.cells)]
        values = {value for row in data for value in enumerate(row.cells) if value[1]}
        unlike_data = [
            row
            for row in candidates
            # In a bare list, a name that matches no sample looks like any other heading.
            if (width > 1 or row.cells == ["x"])
            and not self._is_comment(row)
            and values.isdisjoint(enumerate(row.cells))
            and all(as_number(cell) is None for cell in row.cells)
        ]
        stated = [row for row in candidates[:1] if self._heading in row.cells]
        return (headed or unlike_data or stated or [Row(0, [""] * width)])[-1]

    @cached_property
    def name_columns(self) -> tuple[int, ...]:
        """Return the column of the samples' names, and then any of their families."""
        cells = {i: [row.cell(i) for row in self._top] for i in range(len(self.headings))}
        counts = {i: self._count_names(cells[i]) for i in cells}
        for _, first in naming_rows(self._table.top[:20], self.samples)[:2]:
            # A pedigree's row has up to four names. Small numbers may look like more, but repeat.
            has_many = self._count_names(first) > max(4, *counts.values())
            if has_many and len({*first}) > len(first) / 2:
                raise InputError(
                    f"{self.source} has the samples in its header, with a column for each. "
                    "Transpose it, so that each sample has a row."
                )
        headings = [*map(plain_name, self.headings)]
        family = [i for i in cells if _FAMILY_NAME.fullmatch(headings[i])][:1]
        if "iid" in headings:
            return headings.index("iid"), *family
        headed = {i for i in cells if ID_NAME.fullmatch(headings[i])}
        naming = {i for i in cells if counts[i]}
        # The first rows cannot decide if few of them are the study's.
        if not naming or any(2 * counts[i] <= len(self._top) for i in naming - headed):
            candidates = {0, 1, *(naming | headed or range(_FIRST_COLUMNS))} & cells.keys()
            piece = self._table.read(self._header, candidates, self.samples)
            cells = {i: piece.texts(i).to_pylist() for i in piece.columns}
            counts |= {i: self._count_names(cells[i]) for i in cells}
        best = max(counts, key=counts.__getitem__)
        if not any(headings):
            has_family = len(headings) > self.least_cells and counts[1] >= counts[0]
            return (1, 0) if has_family else (best,)
        # Where samples are numbered, row numbers and families look like their names too.
        likely = [i for i in cells if 2 * counts[i] > counts[best]]
        likely = [i for i in likely if headings[i] and i not in family] or likely
        likely = [i for i in likely if i in headed] or likely or [min(1, len(headings) - 1)]
        name = max(likely, key=counts.__getitem__)
        pairs = (pair for i in likely for pair in zip(cells[i], cells[name], strict=True))
        if any(cell != named and cell in self.samples for cell, named in pairs):
            raise InputError(
                f"{self.source} has several columns that could name the samples: "
                f"{listing([*map(self.name_of, likely)])}. Head the right one IID."
            )
        return name, *({*family} - {name})

    def _count_names(self, cells: Iterable[str]) -> int:
        """Count the distinct cells that name a sample."""
        return sum(cell in self.samples for cell in set(cells))

    @cached_property
    def columns(self) -> list[int]:
        """Return the columns that hold values, and not the samples' names."""
        return [column for column in self.filled if column not in self.name_columns]

    def name_of(self, column: int) -> str:
        """Return a column's heading, or a name such as `column 3` if it has none."""
        return self.headings[column] or f"column {column + 1}"

    def column_named(self, wanted: str, flag: str, may_be_family: bool = False) -> int:
        """Find the column that the user gave to `flag`, by its heading or its number from 1."""
        among = [*self.name_columns[1:], *self.columns] if may_be_family else self.columns
        plain = plain_name(wanted)
        columns = (
            [i for i in among if self.name_of(i) == wanted]
            or [i for i in among if plain_name(self.name_of(i)) == plain]
            or [i for i in among if str(i + 1) == wanted]
        )
        if len(columns) != 1:
            found = f"{len(columns)} columns named" if columns else "no column"
            choices = listing([str(i + 1) for i in columns] or [*map(self.name_of, among)])
            raise InputError(
                f"{self.source} has {found} {quoted(wanted)}. Give {flag} one of: {choices}."
            )
        return columns[0]

    def read(self, columns: list[int]) -> Ints:
        """Read these columns for `column`, check them, and return each row's sample, or -1."""
        self.matches = self._read_and_match(columns)
        if (self.matches < 0).all():
            advice = " If it has no names, but a row for each sample in their order, give {}."
            raise InputError(
                f"No row of {self.source} has the name of a sample and a value beside it. The "
                f"samples are named {listing(self.samples.names, 3)}. Write them exactly so, in a "
                f"column headed IID.{self._flag and advice.format(self._flag)}"
            )
        if not columns:
            raise InputError(f"{self.source} holds only sample names. Add a column of values.")
        # Between spaces, an empty cell leaves no trace.
        must_be_full = self._table.separator == SPACE and len(self.columns) > 1
        least = len(self.headings) if must_be_full else 0
        self._joined([]).where(self.matches >= 0).check_widths(least)
        return self.matches

    def _read_and_match(self, columns: list[int]) -> Ints:
        """Read these columns, and return each row's match."""
        wanted = [*self.name_columns, *columns]
        self._pieces = [
            *self._table.pieces(self._header, wanted, lambda piece: piece, self.samples)
        ]
        piece = self._joined(self.name_columns)
        listed = Samples(*(piece.texts(column).to_pylist() for column in self.name_columns))
        matches = self.samples.match(listed)
        refuse_ambiguous(listed, matches, lambda row: f"{self.source}, line {piece.lines[row]}")
        return matches

    def _joined(self, columns: Sequence[int]) -> Piece:
        """Join some of the columns that were read. To join all at once would double the memory."""
        parts = [replace(p, columns={i: p.columns[i] for i in columns}) for p in self._pieces]
        return Piece.join(parts)

    def column(
        self, number: int, codes: str | None = None, is_kept: Flags | None = None
    ) -> SampleColumn:
        """Return a column that was read, in the flagged rows or else in those of the samples."""
        is_kept = self.matches >= 0 if is_kept is None else is_kept
        piece = self._joined([number]).where(is_kept)
        is_python = isinstance(self.source, Frame) and piece.columns[number].type != pa.string()
        return SampleColumn(piece, self.matches[is_kept], self.samples.names, codes, is_python)


class _TableInOrder(SampleTable):
    """A table without names, which has a row for each sample in the genotypes' order."""

    name_columns = ()

    def _score(self, rows: list[Row]) -> tuple[float, ...]:
        """Score a split by the share of cells that hold no separator, and by its narrowest row."""
        rows = [row for row in rows if not self._is_comment(row)]
        cells = [cell for row in rows for cell in row.cells]
        clean = sum(not _SEPARATOR.search(cell) or as_number(cell) is not None for cell in cells)
        narrowest = min((len(row.cells) for row in rows), default=0)
        return round(clean / max(len(cells), 1), 1), narrowest, -len(cells)

    def _find_header(self) -> Row:
        """Return the top row if it has a word that does not recur in its column, or empty headings.

        That word must stand over numbers, unless the table has a row more than there are samples.
        """
        rows = [row for row in self._table.top if not self._is_comment(row)] or [Row(1, [""])]
        top, *below = rows
        no_header = Row(top.line - 1, [""] * commonest_width(rows))
        cells = {cell for row in rows for cell in row.cells if as_number(cell) is None}
        words = {cell for cell in cells if cell.casefold() not in MISSING_WORDS}
        for i, cell in enumerate(top.cells):
            if below and cell in words and all(row.cell(i) != cell for row in below):
                is_over_numbers = words.isdisjoint(row.cell(i) for row in below)
                count = len(self._table.read(no_header, [i]).lines)
                if is_over_numbers or count > len(self.samples.names):
                    return top
        is_pair = self._table.separator == "," and len(no_header.cells) == 2
        if is_pair and all(as_number(",".join(row.cells)) is not None for row in rows):
            raise InputError(
                f"In {self.source}, the commas could mark decimals or separate two columns. Write "
                "decimal points, and separate columns by tabs."
            )
        return no_header

    def _read_and_match(self, columns: list[int]) -> Ints:
        """Read all columns, since any of them shows a row, and refuse the wrong number of rows."""
        frame = self.source if isinstance(self.source, Frame) else None
        # A frame has no comments, but the reader passes over its rows that are all NaN.
        no_comments = set(frame.table[0].to_pylist() if frame else ())
        piece = self._table.read(self._header, self.columns, no_comments)
        self._pieces = [piece]
        count = len(frame.table if frame else piece.lines)
        if count != len(self.samples.names):
            raise InputError(
                f"{self.source} has {counted(count, 'row')} of values, but {self._flag} needs one "
                f"for each of the {len(self.samples.names):,} samples. Remove any title, and write "
                "NA in empty rows."
            )
        return piece.lines - 2 if frame else np.arange(count)
