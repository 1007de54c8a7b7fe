"""The one reader of side files: text as people and spreadsheets save it, Parquet, and frames.

A caller looks at a table's first rows to find its header and columns, and then reads those columns.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Generator, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from dscan.arrays import Ints
from dscan.arrow import from_text, scalar, text_bytes, to_numpy
from dscan.fs.streams import check_limits, decompressed, head_of, whole_lines, with_newlines
from dscan.machine.cores import core_count
from dscan.machine.threads import Pool
from dscan.messages.errors import InputError
from dscan.options import Frame
from dscan.options.limits import MIB, TextLimits
from dscan.tables.cells import COMMENT
from dscan.tables.piece import Piece
from dscan.tables.splitting import (
    INVISIBLE,
    SPACE,
    Row,
    Score,
    choose_separator,
    commonest_width,
    split_lines,
)

T = TypeVar("T")
Source = str | Path
"""A file's path, or a `Frame`."""
_Batches = Callable[[list[int], int], Iterable[pa.RecordBatch]]
"""Gives some columns of a table, in batches of some rows."""

# Zip, which holds .xlsx and .ods, and the container of .xls.
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_TOP_ROWS = 1000
_TOP_ARROW_ROWS = 100
_PIECE_BYTES = 4 * MIB
_PIECE_ROWS = 1 << 16
_MOST_THREADS = 4
# A table of variants is measured while it is read. One that is longer than this may be far too
# long, and gets a quick pass to its end before more of it is held.
_UNMEASURED_LINES = 20_000_000


def open_table(source: Source, limits: TextLimits, score: Score | None = None) -> "SideTable":
    """Open a file or a frame. If it is text, `score` helps to choose its separator."""
    if isinstance(source, Frame):
        return _ArrowTable(
            source,
            source.table.column_names,
            lambda columns, rows: source.table.select(columns).to_batches(rows),
            source.has_header,
        )
    path = Path(source)
    head = head_of(path)
    if head.startswith(_WORKBOOK_SIGNATURES):
        raise InputError(f"{path} is a workbook or an archive. Save the sheet as CSV.")
    if head.startswith(b"PAR1\x15"):
        return _open_parquet(path, limits)
    return _TextTable(path, limits, score)


class SideTable(ABC):
    """A table whose first rows have been read."""

    source: str
    """The file or the frame, as messages name it."""
    top: list[Row]
    """The first rows that are not empty, with any titles, comments and header."""
    header: Row | None = None
    """The header of Parquet or of a frame. In text, only the caller can find it."""
    separator = "\t"

    def headings(self, header: Row | None) -> list[str]:
        """Return a heading for each column: those of `header`, or empty ones if it is None."""
        line = header.line if header else 0
        rows = [row for row in self.top if row.line > line and not COMMENT.match(row.cells[0])]
        width = commonest_width(rows)
        if not header:
            return [""] * width
        headings = header.cells[1:] if header.cells[0] == "#" else header.cells
        # R writes no heading over its row names.
        has_row_names = len(headings) == width - 1 and any(row.cell(width - 1) for row in rows)
        return ["", *headings] if has_row_names else headings

    def pieces(
        self,
        header: Row | None,
        columns: Iterable[int],
        convert: Callable[[Piece], T],
        names: Container[str] = (),
    ) -> Iterator[T]:
        """Yield what `convert` makes of each piece of the rows below `header`, on several threads.

        Empty rows, repeated headers and comments are left out. `names` start no comment.
        """
        empty = np.empty(0, np.int64)
        no_cells = dict.fromkeys(sorted({0, *columns}), from_text([]))
        no_rows = Piece(self.source, self.headings(header), empty, empty, no_cells)
        below = header.line if header else 0
        first_line = next((row.line for row in self.top if row.line > below), below + 1)

        def read(parse: Callable[[], Piece]) -> T:
            """Parse and convert one piece."""
            return convert(_without_fillers(parse(), names))

        with Pool(min(core_count(), _MOST_THREADS)) as pool:
            yield from pool.map(read, self._parsers(no_rows, first_line))

    def read(self, header: Row | None, columns: Iterable[int], names: Container[str] = ()) -> Piece:
        """Read these columns of all rows below `header`, as one piece. See `pieces`."""
        return Piece.join([*self.pieces(header, columns, lambda piece: piece, names)])

    @abstractmethod
    def rows(self) -> Iterator[Row]:
        """Yield every row that is not empty, for a list whose lines need not form columns."""

    @abstractmethod
    def _parsers(self, like: Piece, first_line: int) -> Iterator[Callable[[], Piece]]:
        """Yield at least one function, each of which makes the next piece of `like`'s columns."""


def _without_fillers(piece: Piece, names: Container[str]) -> Piece:
    """Drop comments, a spreadsheet's empty rows, and the headers of files that were joined."""
    first = piece.texts(0)
    is_filler = to_numpy(pc.starts_with(first, "#")).copy()
    for row in np.flatnonzero(is_filler).tolist():
        cell = piece.cell(0, row)
        is_filler[row] = cell not in names and bool(COMMENT.match(cell))
    for cells in ([""] * len(piece.headings), piece.headings):
        is_alike = np.ones(len(first), np.bool_)
        for column in piece.columns:
            if is_alike.any():
                is_alike &= to_numpy(pc.equal(piece.texts(column), scalar(cells[column])))
        is_filler |= is_alike
    return piece.where(~is_filler)


class _TextTable(SideTable):
    """A text file, which may be compressed."""

    def __init__(self, path: Path, limits: TextLimits, score: Score | None) -> None:
        if limits.total_bytes:
            check_limits(path, limits, any_cr_ends_line=True)
            limits = replace(limits, columns=None, cells=None)
        self.source = str(path)
        self._limits = limits
        lines: list[str] = []
        filled = size = 0
        with closing(self._texts(MIB // 16)) as texts:
            for _, text in texts:
                # Neither a VCF's ## lines nor empty rows count, however many there are.
                for line in text.decode().split("\n")[:-1]:
                    is_filled = bool(line.strip(' \t,;"')) and not line.startswith("##")
                    lines.append(line if is_filled or line.startswith('"') else "")
                    filled += is_filled
                    size += len(lines[-1])
                if filled >= _TOP_ROWS or (filled > 3 and size > MIB):
                    break
        self.separator = choose_separator(lines, score)
        self.top = [*split_lines(lines, self.separator)]

    def rows(self) -> Iterator[Row]:
        for line, text in self._texts(_PIECE_BYTES):
            yield from split_lines(text.decode().split("\n"), self.separator, line)

    def _texts(self, size: int) -> Generator[tuple[int, bytes]]:
        """Yield the text in pieces of whole rows, each after the number of its first line."""
        line = 1
        opened = b""
        with decompressed(Path(self.source)) as (stream, _):
            for piece in whole_lines(stream, self._limits, size):
                text = opened + with_newlines(piece if piece.endswith(b"\n") else piece + b"\n")
                # A quoted cell may run on into the next piece.
                is_open = b'"' in piece and text.count(b'"') % 2
                cut = text.rfind(b"\n", 0, text.rfind(b'"')) + 1 if is_open else len(text)
                opened = text[cut:]
                yield line, text[:cut]
                lines = _count_lines(text[:cut])
                if line <= _UNMEASURED_LINES < line + lines:
                    check_limits(Path(self.source), self._limits, any_cr_ends_line=True)
                line += lines
        yield line, opened

    def _parsers(self, like: Piece, first_line: int) -> Iterator[Callable[[], Piece]]:
        width = commonest_width(row for row in self.top if row.line >= first_line)
        # Each column of a piece has a cost, so the pieces of a wide table are longer.
        for line, text in self._texts(max(_PIECE_BYTES, 2000 * len(like.columns))):
            if line < first_line:
                *titles, text = text.split(b"\n", first_line - line)
                line += len(titles)
            yield partial(self._parse, like, width, line, text)

    def _parse(self, like: Piece, width: int, line: int, text: bytes) -> Piece:
        """Split the text that starts at `line` into the columns of `like`."""
        spare = range(len(like.headings), width)
        if columns := _split_regular(text, self.separator, width, [*like.columns, *spare]):
            lines = line + np.arange(len(columns[0]))
            widths = np.full(len(lines), min(width, len(like.headings)))
            for column in spare:
                widths[to_numpy(pc.binary_length(columns.pop(column))) > 0] = column + 1
            return replace(like, lines=lines, widths=widths, columns=columns)
        rows = [*split_lines(text.decode().split("\n"), self.separator, line)]
        for _, cells in rows:
            while len(cells) > len(like.headings) and not cells[-1]:
                cells.pop()
        return replace(
            like,
            lines=np.array([row.line for row in rows], np.int64),
            widths=np.array([len(row.cells) for row in rows], np.int64),
            columns={i: from_text([row.cell(i) for row in rows]) for i in like.columns},
        )


def _count_lines(text: bytes) -> int:
    """Count the line ends in a text."""
    return int(np.count_nonzero(np.frombuffer(text, np.uint8) == ord("\n")))


def _split_regular(
    text: bytes, separator: str, width: int, columns: list[int]
) -> dict[int, pa.Array] | None:
    """Split text into these columns if each line is one row of `width` cells, or return None."""
    has_quotes = b'"' in text
    if separator == SPACE:
        squeezed = _squeeze_spaces(text)
        if has_quotes and squeezed != text:
            return None
        text = squeezed
    # To Arrow, a quote after a space opens no cell.
    elif has_quotes and any(start + b' "' in text for start in (separator.encode(), b"\n", b" ")):
        return None
    names = [*map(str, range(width))]
    wanted = [*map(str, columns)]
    try:
        table = csv.read_csv(
            pa.py_buffer(text),
            csv.ReadOptions(use_threads=False, block_size=len(text) + 1, column_names=names),
            csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            csv.ConvertOptions(
                check_utf8=False,
                column_types=dict.fromkeys(wanted, pa.string()),
                include_columns=wanted,
            ),
        )
    except (pa.ArrowInvalid, pa.ArrowKeyError):
        return None
    if has_quotes and len(table) != _count_lines(text):
        return None
    arrays = (pa.concat_arrays(cells.chunks) for cells in table.columns)
    return dict(zip(columns, map(_stripped, arrays), strict=True))


def _squeeze_spaces(text: bytes) -> bytes:
    """Turn each run of spaces and tabs into one space, and drop those at the ends of lines."""
    codes = np.frombuffer(text.replace(b"\t", b" ") if b"\t" in text else text, np.uint8)
    is_blank = codes <= ord(" ")
    if b"\t" not in text and not (is_blank[:1].any() or (is_blank[1:] & is_blank[:-1]).any()):
        return text
    # A run keeps its last space, unless the line ends there.
    is_kept = codes != ord(" ")
    is_kept[:-1] |= ~is_blank[1:]
    squeezed: bytes = codes[is_kept].tobytes()
    return squeezed.replace(b"\n ", b"\n").removeprefix(b" ")


def _stripped(texts: pa.Array) -> pa.Array:
    """Strip white space and invisible marks from each text."""
    # The bytes are signed, so this holds only for ASCII without white space.
    if text_bytes(texts)[0].min(initial=127) > ord(" "):
        return texts
    return pc.utf8_trim(pc.utf8_trim_whitespace(texts), INVISIBLE)


class _ArrowTable(SideTable):
    """Parquet or a frame. Its rows are numbered as they would be in a text file."""

    def __init__(
        self, source: str, names: list[str], batches: _Batches, has_header: bool = True
    ) -> None:
        self.source = str(source)
        self.header = Row(1, [name.strip() for name in names]) if has_header else None
        self._width = len(names)
        self._batches = batches
        self.top = [*islice(self.rows(), _TOP_ARROW_ROWS)]

    def rows(self) -> Iterator[Row]:
        if self.header:
            yield self.header
        for lines, batch in self._numbered([*range(self._width)], _TOP_ARROW_ROWS):
            columns = (_as_text(cells).to_pylist() for cells in batch.columns)
            for line, *cells in zip(lines.tolist(), *columns, strict=True):
                if any(cells):
                    yield Row(line, cells)

    def _numbered(self, columns: list[int], rows: int) -> Iterator[tuple[Ints, pa.RecordBatch]]:
        """Yield batches of so many `rows`, each after the numbers of its rows."""
        line = 2 if self.header else 1
        for batch in self._batches(columns, rows):
            yield line + np.arange(len(batch)), batch
            line += len(batch)

    def _parsers(self, like: Piece, first_line: int) -> Iterator[Callable[[], Piece]]:
        def parse(lines: Ints, batch: pa.RecordBatch) -> Piece:
            """Make a piece of a batch, in which all but numbers become text."""
            columns = {
                column: cells if _is_numeric(cells) else _as_text(cells)
                for column, cells in zip(like.columns, batch.columns, strict=True)
            }
            widths = np.full(len(lines), self._width)
            return replace(like, lines=lines, widths=widths, columns=columns).where(
                lines >= first_line
            )

        batches = self._numbered([*like.columns], _PIECE_ROWS)
        yield partial(parse, *first) if (first := next(batches, None)) else lambda: like
        yield from (partial(parse, *batch) for batch in batches)


def _is_numeric(cells: pa.Array) -> bool:
    """Tell whether a column holds integers or doubles. Floats are read as they would be printed."""
    return bool(pa.types.is_integer(cells.type) or pa.types.is_float64(cells.type))


def _as_text(cells: pa.Array) -> pa.Array:
    """Convert a column of any type to stripped text."""
    with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
        # The copy starts its offsets at 0, which Arrow's ascii_upper takes for granted.
        return _stripped(pa.concat_arrays([pc.coalesce(cells.cast(pa.string()), scalar(""))]))
    return from_text([*map(str, cells.to_pylist())])


def _open_parquet(path: Path, limits: TextLimits) -> SideTable:
    """Open a Parquet file, and refuse one that is damaged or has too many rows."""
    from pyarrow.parquet import ParquetFile

    damage = (
        f"{path} is Parquet, but is truncated, damaged or compressed. Give the file as written."
    )
    try:
        file = ParquetFile(path)
    except (pa.ArrowException, OSError) as error:
        raise InputError(damage) from error
    if file.metadata.num_rows > limits.lines:
        raise InputError(
            f"{path} has more than {limits.lines:,} rows, which is dscan's limit for "
            f"{limits.kind}. Keep only the rows that you need."
        )
    names = file.schema_arrow.names

    def batches(columns: list[int], rows: int) -> Iterator[pa.RecordBatch]:
        """Yield these columns in batches."""
        try:
            yield from file.iter_batches(rows, columns=[names[column] for column in columns])
        except (pa.ArrowException, OSError) as error:
            raise InputError(damage) from error

    # That is how pandas stores an index without a name.
    headings = ["" if name.startswith("__index_level_") else name for name in names]
    return _ArrowTable(str(path), headings, batches)
