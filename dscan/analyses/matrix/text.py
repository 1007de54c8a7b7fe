"""A matrix's text files: the table of its variants, and r as FINEMAP and SuSiE read it."""

import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pyarrow as pa

from dscan.arrays import Array, Columns
from dscan.arrow import from_numpy, from_text
from dscan.fs.streams import decompressed
from dscan.messages.errors import Damaged
from dscan.results.text import each_value, tsv_layout, write_numbers, write_table
from dscan.tables.escaping import remove_apostrophe

SUFFIXES = (".ld", ".txt", ".tsv")
REMEDY = "Copy the matrix again with all its files, or make it again with `dscan ld-matrix`."

_TEXT_COLUMNS = ("chrom", "id", "ref", "alt")
_NUMBER_COLUMNS = {"pos": pa.int64(), "frequency": pa.float64()}


def suffix_of(path: Path) -> str:
    """Return a path's suffix in lower case, ignoring any .gz after it."""
    return Path(path.name.lower().removesuffix(".gz")).suffix


def write_text(path: Path, bands: Iterable[Array]) -> None:
    """Write bands of rows of r without labels, between tabs in a .tsv and else between spaces."""
    # Adding zero turns -0 into 0.
    rounded = (from_numpy(band.astype(np.float64).round(8) + 0.0) for band in bands)
    write_numbers(path, rounded, "\t" if suffix_of(path) == ".tsv" else " ")


def write_variants(path: Path, columns: Columns) -> None:
    """Write the table of the rows' or the columns' variants."""
    arrays = [
        from_text(column.tolist()) if column.dtype.kind == "T" else from_numpy(column)
        for column in columns.values()
    ]
    # Python writes 0.0 where Arrow writes 0, which pandas and R would read as an integer.
    formats = {name: each_value(str) for name in columns if columns[name].dtype.kind == "f"}
    write_table(path, pa.Table.from_arrays(arrays, list(columns)), tsv_layout(columns, formats))


def read_text(path: Path, dtype: str) -> Array:
    """Read the matrix of r that `write_text` wrote."""
    # An empty file gets an error from the check of its shape, and needs no warning from NumPy.
    with decompressed(path) as (stream, _), warnings.catch_warnings(action="ignore"):
        try:
            return np.loadtxt(stream, dtype, ndmin=2)
        except ValueError as error:
            cause = str(error).partition(";")[0].rstrip(".")
            raise Damaged(f"{path} is truncated or damaged ({cause}). {REMEDY}") from error


def read_variants(path: Path) -> Columns:
    """Read the columns that a picture needs from a table that `write_variants` wrote."""
    from pyarrow import csv

    types = dict.fromkeys(_TEXT_COLUMNS, pa.string()) | _NUMBER_COLUMNS
    try:
        table = csv.read_csv(
            path,
            parse_options=csv.ParseOptions(delimiter="\t", newlines_in_values=True),
            convert_options=csv.ConvertOptions(
                column_types=types, include_columns=list(types), null_values=[]
            ),
        )
    except pa.ArrowException as error:
        raise Damaged(f"{path} is truncated or damaged ({error!s:.200}). {REMEDY}") from error
    names = {name: [*map(remove_apostrophe, table[name].to_pylist())] for name in _TEXT_COLUMNS}
    numbers = {name: table[name].to_pylist() for name in _NUMBER_COLUMNS}
    return {name: np.array(values) for name, values in (names | numbers).items()}
