"""The one writer of text tables. It escapes every heading and every column of text.

Arrow's compute functions are imported late, and are given no Python values: the import is slow, and
converting a value would import pandas, which takes longer than a small analysis does.
"""

import gzip
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from dscan.arrow import from_text, text_bytes
from dscan.tables.escaping import FORMULA_SIGNS, as_cell, as_word

Format = Callable[[pa.Array], pa.Array]

ROWS_AT_ONCE = 65_536
"""The most rows to turn into text in one batch."""
_SUSPECT_STARTS = np.frombuffer(f"'{FORMULA_SIGNS}".encode(), np.int8)


class Column(NamedTuple):
    """How one column of a text table is written."""

    heading: str
    width: int = 0
    """Cells are padded on the left to this many characters."""
    format: Format | None = None
    """Converts the values before they are written. Without it, numbers have every digit."""
    list_separator: str = ""
    """The separator within cells that are lists from `join_names`."""


class Layout(NamedTuple):
    """How a text table is written: its columns, their separator, and how names are escaped."""

    columns: Mapping[str, Column]
    """How each column is written, keyed by its name in the rows."""
    separator: str = "\t"
    escape: Callable[..., str] = as_cell
    has_header: bool = True


def tsv_layout(names: Iterable[str], formats: Mapping[str, Format] | None = None) -> Layout:
    """Make the layout of a tab-separated table whose headings are the columns' names."""
    return Layout({name: Column(name, format=(formats or {}).get(name)) for name in names})


def plink_layout(columns: Mapping[str, Column], has_header: bool = True) -> Layout:
    """Make the layout of a space-separated table, like PLINK's reports."""
    return Layout(columns, " ", as_word, has_header)


def each_value(function: Callable[[Any], str]) -> Format:
    """Make a column's format from a function of one value."""

    def format_column(values: pa.Array) -> pa.Array:
        """Turn each value of a column into text with `function`."""
        if not pa.types.is_string(values.type):
            return from_text([*map(function, values.to_pylist())])
        # Contigs and alleles recur, so each distinct text is formatted once.
        coded = values.dictionary_encode()
        return from_text([*map(function, coded.dictionary.to_pylist())]).take(coded.indices)

    return format_column


def is_plain(names: pa.Array) -> bool:
    """Tell quickly whether no name needs escaping. False means only that some name may."""
    content, starts = text_bytes(names)
    # As signed numbers, white space, the double quote and all that is not ASCII lie below "#".
    return bool(
        np.diff(starts).all()
        and content.min(initial=127) >= ord("#")
        and not np.isin(content[starts[:-1]], _SUSPECT_STARTS).any()
    )


def escape_names(names: pa.Array, escape: Callable[[str], str]) -> pa.Array:
    """Apply `escape` to a column of names, unless none needs it."""
    return names if is_plain(names) else each_value(escape)(names)


def write_table(
    path: Path, rows: pa.Table | Iterable[pa.RecordBatch], layout: Layout, final_name: str = ""
) -> None:
    """Write rows as a text table. `final_name` is as for `write_bytes`."""
    batches = rows.to_batches(ROWS_AT_ONCE) if isinstance(rows, pa.Table) else rows
    header = [_format_header(layout)] if layout.has_header else []
    lines = chain(header, (_format_rows(batch, layout) for batch in batches if len(batch)))
    write_bytes(path, lines, final_name)


def write_numbers(path: Path, bands: Iterable[pa.Array], separator: str) -> None:
    """Write a line for each list of numbers in `bands`, without a header."""
    write_bytes(path, (_join_lines(_join_lists(band, separator)) for band in bands))


def write_bytes(path: Path, pieces: Iterable[bytes | memoryview], final_name: str = "") -> None:
    """Write a file, gzipped if its name, or the `final_name` that a draft will get, ends in .gz."""
    is_gzipped = (final_name or path.name).endswith(".gz")
    with (
        path.open("wb") as file,
        gzip.GzipFile(final_name, "wb", 1, file, 0) if is_gzipped else nullcontext(file) as out,
    ):
        out.writelines(pieces)


def _format_header(layout: Layout) -> memoryview:
    """Return the bytes of a table's line of headings."""
    columns = layout.columns.values()
    headings = (layout.escape(column.heading).rjust(column.width) for column in columns)
    return memoryview(f"{layout.separator.join(headings)}\n".encode())


def _format_rows(batch: pa.RecordBatch, layout: Layout) -> memoryview:
    """Return the bytes of a batch's lines of text."""
    import pyarrow.compute as pc

    columns = []
    for name, column in layout.columns.items():
        cells = _format_cells(batch[name], column, layout.escape)
        columns.append(pc.utf8_lpad(cells, column.width) if column.width else cells)
    return _join_lines(pc.binary_join_element_wise(*columns, *from_text([layout.separator])))


def _format_cells(values: pa.Array, column: Column, escape: Callable[..., str]) -> pa.Array:
    """Turn a column's values into text, with names escaped."""
    cells = column.format(values) if column.format else values
    if column.list_separator:
        return each_value(partial(escape, list_separator=column.list_separator))(cells)
    if pa.types.is_string(values.type):
        return escape_names(cells, escape)
    if pa.types.is_list(values.type):
        return _join_lists(cells, ",")
    return cells.cast(pa.string())


def _join_lists(numbers: pa.Array, separator: str) -> pa.Array:
    """Turn each list of numbers into one text, with `separator` between its numbers."""
    import pyarrow.compute as pc

    return pc.binary_join(numbers.cast(pa.list_(pa.string())), *from_text([separator]))


def _join_lines(texts: pa.Array) -> memoryview:
    """Return the bytes of all texts, with a newline after each."""
    import pyarrow.compute as pc

    content, _ = text_bytes(pc.binary_join_element_wise(texts, *from_text(["", "\n"])))
    return content.data
