"""Some rows of a table as Arrow columns, and their conversion to numbers and positions."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dscan.arrays import Array, Flags, Floats, Ints
from dscan.arrow import distinct, from_numpy, from_text, scalar, to_numpy
from dscan.messages.display import quoted
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_POSITION
from dscan.tables.cells import MISSING_WORDS, as_number, as_position

_MISSING_CELLS = from_text([*{case(w) for w in MISSING_WORDS for case in (str.lower, str.upper)}])
_NO_POSITION = "which is no whole number from 0 to 2^40"


@dataclass(frozen=True)
class Piece:
    """Some rows of a table, in the columns that were asked for."""

    source: str
    """The file or the frame, as messages name it."""
    headings: list[str]
    lines: Ints
    widths: Ints
    """The number of cells in each row, without empty ones beyond the headings."""
    columns: dict[int, pa.Array]
    """The columns by their numbers: stripped text, or numbers from a frame or Parquet."""

    @classmethod
    def join(cls, pieces: Sequence["Piece"]) -> "Piece":
        """Join consecutive pieces of one table."""
        return replace(
            pieces[0],
            lines=np.concatenate([piece.lines for piece in pieces]),
            widths=np.concatenate([piece.widths for piece in pieces]),
            columns={
                column: pa.concat_arrays([piece.columns[column] for piece in pieces])
                for column in pieces[0].columns
            },
        )

    def where(self, is_kept: Flags) -> "Piece":
        """Return the flagged rows."""
        if is_kept.all():
            return self
        rows = np.flatnonzero(is_kept)
        columns = {column: cells.take(from_numpy(rows)) for column, cells in self.columns.items()}
        return replace(self, lines=self.lines[rows], widths=self.widths[rows], columns=columns)

    def texts(self, column: int) -> pa.Array:
        """Return a column as text, which is empty where a frame has no value."""
        texts = self.columns[column].cast(pa.string())
        return pc.coalesce(texts, scalar("")) if texts.null_count else texts

    def cell(self, column: int, row: int) -> str:
        """Return one cell as text."""
        return str(self.columns[column][row : row + 1].cast(pa.string())[0].as_py() or "")

    def numbers(self, column: int) -> Floats:
        """Read a column as numbers, with NaN for a missing one, and refuse any other word."""
        numbers = self.plain_numbers(column)
        if numbers is not None:
            return numbers
        everywhere = np.ones(len(self.lines), np.bool_)
        return self._parse_cells(column, everywhere, _as_float, "which is no number")

    def plain_numbers(self, column: int) -> Floats | None:
        """Read a column of NA and of numbers as programs write them; None if it has others."""
        cells = self.columns[column]
        if pa.types.is_string(cells.type):
            is_known = pc.invert(pc.is_in(cells, _MISSING_CELLS))
        else:
            is_known = cells.is_valid()
        known = cells.filter(is_known)
        try:
            # Arrow goes on after a word, and slowly, so a few cells are tried first.
            known[:100].cast(pa.float64(), safe=False)
            known = to_numpy(known.cast(pa.float64(), safe=False))
        except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return None
        numbers = np.full(len(cells), np.nan)
        numbers[to_numpy(is_known)] = known
        return numbers

    def positions(self, column: int) -> Ints:
        """Read a column as base-pair positions, with 0 for a missing one."""
        texts = self.texts(column)
        is_plain = pc.ascii_is_decimal(texts)
        is_odd = ~to_numpy(is_plain)
        positions = np.empty(len(texts))
        positions[~is_odd] = to_numpy(texts.filter(is_plain).cast(pa.float64()))
        if is_odd.any():
            odd = self._parse_cells(column, is_odd, _as_position, _NO_POSITION)
            positions[is_odd] = np.nan_to_num(odd)
        self.refuse(column, positions > MAX_POSITION, _NO_POSITION)
        return positions.astype(np.int64)

    def _parse_cells(
        self, column: int, is_chosen: Flags, parse: Callable[[str], float | None], fault: str
    ) -> Floats:
        """Parse each distinct one of the chosen cells, and refuse one that `parse` cannot read."""
        chosen = self.where(is_chosen)
        cells, codes = distinct(chosen.texts(column))
        values = [np.nan if cell.casefold() in MISSING_WORDS else parse(cell) for cell in cells]
        chosen.refuse(column, np.array([value is None for value in values])[codes], fault)
        return np.array(values, np.float64)[codes]

    def refuse(self, column: int, is_bad: Array, fault: str, remedy: str = "") -> None:
        """Raise an InputError that quotes the first bad cell of a column, if there is one."""
        if is_bad.any():
            remedy = remedy or "Correct it, or write NA if it is missing."
            raise InputError(f"{self.cite(column, int(is_bad.argmax()))}, {fault}. {remedy}")

    def cite(self, column: int, row: int) -> str:
        """Return the start of an error message, which quotes a cell with its file and line."""
        heading = self.headings[column] or f"column {column + 1}"
        cell = quoted(self.cell(column, row))
        return f"{self.source}, line {self.lines[row]}: {heading} is {cell}"

    def check_widths(self, least: int) -> None:
        """Refuse a row with more cells than headings, or fewer than `least`: some have slipped."""
        is_bad = (self.widths > len(self.headings)) | (self.widths < least)
        if is_bad.any():
            row = int(is_bad.argmax())
            raise InputError(
                f"{self.source}, line {self.lines[row]}: expected {len(self.headings)} columns, "
                f"found {self.widths[row]}. Write NA in empty cells, and put quotes around cells "
                "that hold the separator. If the file is truncated, copy it again."
            )


def _as_float(cell: str) -> float | None:
    """Read a number, which may be infinite; None if the cell is no number."""
    with suppress(ValueError):
        return float(cell)
    return as_number(cell)


def _as_position(cell: str) -> int | None:
    """Read a position. A negative one, as a failed lift-over leaves, is unknown."""
    return 0 if cell.startswith("-") and cell[1:].isdecimal() else as_position(cell)
