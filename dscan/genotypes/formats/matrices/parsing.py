"""The one parser of the rows of tables of genotypes, whether a row is a sample or a variant."""

from collections import deque
from collections.abc import Iterator

import numpy as np

from dscan.arrays import Array
from dscan.fs.streams import decompressed, lines_of, whole_lines
from dscan.genotypes.formats.alleles import NO_POLYPLOIDS, single_characters
from dscan.genotypes.formats.matrices.cells import CellCoding, is_missing, is_polyploid
from dscan.genotypes.formats.matrices.table import GenotypeTable, RawLines
from dscan.messages.display import quoted
from dscan.messages.errors import InputError
from dscan.options.limits import GENOTYPE_TEXT
from dscan.tables.splitting import SPACE

ParsedRows = Iterator[tuple[int, list[str], Array]]
"""Each row's line number, labels and codes."""


class RowParser:
    """Parses a table's rows. The columns with a role hold labels, and the rest genotypes."""

    def __init__(self, table: GenotypeTable, coding: CellCoding) -> None:
        if not (table.top and table.calls):
            what = "samples" if bool(table.top) == bool(table.layout.by_variant) else "variants"
            raise InputError(f"{table.path} has no {what}. Give a table with genotypes.")
        self._table = table
        self._coding = coding
        self._width = width = len(table.names)
        self._leading = sum(column == offset for offset, column in enumerate(table.roles))
        self._trailing = len(table.roles) - self._leading
        last_labels = [*table.roles][self._leading :]
        self._has_labels_at_ends = last_labels == [*range(width - self._trailing, width)]

    def rows(self, lines: RawLines) -> ParsedRows:
        """Parse the rows among a file's `lines`, and check that the last is whole."""
        number = 0
        for number, line in self._table.rows(lines):
            labels, codes = self._parse_single_characters(line) or self._parse_cells(number, line)
            yield number, [label.strip().strip('"') for label in labels], codes
        if number:
            self._check_last_cell(number, line)

    def _parse_single_characters(self, line: str) -> tuple[list[str], Array] | None:
        """Parse a row in which each genotype is one character, as in most; else return None."""
        separator = self._table.splitter.separator
        coding = self._coding
        labels: list[str] = []
        if separator:
            delimiter = None if separator == SPACE else separator
            *labels, text = line.split(delimiter, self._leading) or [""]
            text, *last = text.rsplit(delimiter, self._trailing) or [""]
            labels += last
            between = delimiter or " \t"
            characters = single_characters(text.encode().replace(b"NA", b"."), between.encode())
        else:
            characters = np.frombuffer(line.strip().encode(), np.uint8) if line.isascii() else None
        if (
            characters is None
            or not self._has_labels_at_ends
            or len(labels) != len(self._table.roles)
            or len(characters) != self._width - len(labels)
            or not coding.is_character.take(characters).all()
            or any('"' in label.strip()[1:-1] or label.count('"') == 1 for label in labels)
        ):
            return None
        return labels, coding.characters.take(characters, axis=0)

    def _parse_cells(self, number: int, line: str) -> tuple[list[str], Array]:
        """Parse any row, cell by cell, into its labels and codes, or refuse it."""
        table = self._table
        coding = self._coding
        cells = table.splitter.cells(line)
        while len(cells) > self._width and not cells[-1].strip():
            cells.pop()
        if len(cells) != self._width:
            raise InputError(
                f"{table.path}, line {number}: it has {len(cells):,} columns where "
                f"{table.width_words} {self._width:,}. Correct that line or, if the file is "
                "truncated, copy it again."
            )
        calls = cells.copy()
        labels = [calls.pop(column) for column in reversed(table.roles)][::-1]
        try:
            return labels, np.frombuffer(b"".join(map(coding.__getitem__, calls)), coding.dtype)
        except KeyError as error:
            column = table.calls[calls.index(error.args[0])]
        cell = cells[column].strip()
        advice = coding.advice
        if is_polyploid(cell) and table.layout.format != "gen":
            advice = f"It stands for more than two alleles, and {NO_POLYPLOIDS}"
        raise InputError(
            f"{table.path}, line {number}, column {column + 1:,}: {cell[:40]!r} is not a genotype. "
            f"{advice}"
        )

    def _check_last_cell(self, number: int, line: str) -> None:
        """Refuse a last row without a line end, if its last cell is shorter than any of its kind.

        Spreadsheets write no last line end, so that alone shows nothing.
        """
        table = self._table
        final = self._width - 1
        last = table.splitter.cells(line)[final].strip()
        # A dash may be the start of a -1.
        is_dash = last == "-" and "-1" in self._coding
        if last and (final in table.roles or (is_missing(last) and not is_dash)):
            return

        def has_peer(text: str, end: int | None = None) -> bool:
            """Tell whether a row has a cell as short as the last, which may then be whole."""
            cells = table.splitter.cells(text)
            columns = [final] if final in table.roles else table.calls
            peers = {cells[column].strip() for column in columns[:end]}
            lengths = (len(peer) for peer in peers if not (is_missing(peer) or is_dash))
            return last in peers or any(length <= len(last) for length in lengths)

        if has_peer(line, -1):
            return
        with decompressed(table.path) as (stream, _):
            if deque(whole_lines(stream, GENOTYPE_TEXT), 1)[0].endswith((b"\n", b"\r")):
                return
        if not any(has_peer(text) for n, text in table.rows(lines_of(table.path)) if n < number):
            what = f"{quoted(last)}, which is shorter than the others" if last else "an empty cell"
            raise InputError(
                f"{table.path}, line {number}: the file stops without a line end, at {what}, as if "
                "it were truncated. Copy it again or, if that cell is whole, end the line."
            )
