"""The hit table as text for other programs."""

import gzip
import os
import tempfile
from collections.abc import Iterable
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dscan.errors import InputError
from dscan.outputs import whole_file
from dscan.results.schema import Order
from dscan.results.sorting import sorted_tables

_ROWS_AT_ONCE = 65_536


def export_tsv(
    batches: Iterable[pa.RecordBatch], columns: list[str], order: Order, path: Path, overwrite: bool
) -> None:
    if os.path.lexists(path) and not path.is_file():
        raise InputError(f"{path} is not an ordinary file. Name a file to write.")
    if path.exists() and not overwrite:
        raise InputError(f"{path} exists. Choose another path, or replace it with --overwrite.")
    with (
        whole_file(path) as draft,
        # Beside the output, since /tmp is often small or held in memory.
        tempfile.TemporaryDirectory(dir=draft.parent, prefix=".sorting-") as scratch,
        draft.open("wb") as file,
        gzip.GzipFile(path.name, "wb", 1, file, 0)
        if path.suffix == ".gz"
        else nullcontext(file) as out,
    ):
        out.write("\t".join(columns).encode() + b"\n")
        for table in sorted_tables(batches, order, Path(scratch)):
            for batch in table.to_batches(_ROWS_AT_ONCE):
                if len(batch):
                    out.write(_lines(batch))


def _lines(batch: pa.RecordBatch) -> memoryview:
    cells = [_cells(column) for column in batch.columns]
    cells[-1] = pc.binary_join_element_wise(cells[-1], "", "\n")
    lines = pc.binary_join_element_wise(*cells, "\t")
    _, offsets, text = lines.buffers()
    return memoryview(text)[: np.frombuffer(offsets, np.int32)[len(lines)]]


def _cells(column: pa.Array) -> pa.Array:
    if pa.types.is_list(column.type):
        return pc.binary_join(column.cast(pa.list_(pa.string())), ",")
    if not pa.types.is_string(column.type):
        return column.cast(pa.string())
    if not pc.any(pc.match_substring_regex(pc.unique(column), r'^[-=+@].|["\r]')).as_py():
        return column
    # A spreadsheet would run a name like =SUM(A1) as a formula. A lone "-" is a PLINK allele.
    column = pc.replace_substring_regex(column, r"^([-=+@].)", r"'\1")
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(column, '"', '""'), '"', "")
    return pc.if_else(pc.match_substring_regex(column, r'["\r]'), quoted, column)
