"""Sorting more rows than fit in memory."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from dscan.fs import unique
from dscan.results.schema import Order, sort_key

RUN_ROWS = 500_000
"""The number of rows to sort in memory at once."""
PIECE_ROWS = 8_192
"""The number of rows that a merge reads from a run at once."""
MERGED_RUNS = 64
"""The most runs to merge at once."""


class _SortedRun:
    """A file of sorted rows, in pieces whose first rows' sort keys are kept in memory."""

    def __init__(self, tables: Iterable[pa.Table], order: Order, folder: Path) -> None:
        self.path = folder / unique()
        self.first_keys: list[tuple[Any, ...]] = []
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        writer = None
        for table in tables:
            writer = writer or pa.ipc.new_stream(str(self.path), table.schema, options=options)
            for piece in table.combine_chunks().to_batches(PIECE_ROWS):
                self.first_keys.append(_key_at(piece, 0, order))
                writer.write_batch(piece)
        if writer:
            writer.close()


def sorted_tables(
    batches: Iterable[pa.RecordBatch], order: Order, scratch: Path
) -> Iterator[pa.Table]:
    """Yield all rows in `order`, in which no two may tie, by an external merge sort.

    Rows that do not fit in memory pass through files in `scratch`.
    """
    runs: list[_SortedRun] = []
    held: list[pa.RecordBatch] = []
    for batch in batches:
        held.append(batch)
        if sum(map(len, held)) >= RUN_ROWS:
            runs.append(_SortedRun([pa.Table.from_batches(held).sort_by(order)], order, scratch))
            held.clear()
    last = [pa.Table.from_batches(held).sort_by(order)] if sum(map(len, held)) else []
    if not runs:
        yield from last
        return
    runs += [_SortedRun([table], order, scratch) for table in last]
    del held, last
    while len(runs) > MERGED_RUNS:
        merged = _SortedRun(_merge_runs(runs[:MERGED_RUNS], order), order, scratch)
        runs = [*runs[MERGED_RUNS:], merged]
    yield from _merge_runs(runs, order)


def _merge_runs(runs: list[_SortedRun], order: Order) -> Iterator[pa.Table]:
    """Yield the rows of sorted runs in one order, and then delete the runs' files.

    Pieces are read in the order of their first keys, so all rows that sort before the first key of
    the next unread piece are final.
    """
    pieces = sorted((key, number) for number, run in enumerate(runs) for key in run.first_keys)
    readers = [pa.ipc.open_stream(pa.OSFile(str(run.path))) for run in runs]
    held: list[pa.RecordBatch] = []
    for start in range(0, len(pieces), MERGED_RUNS):
        stop = start + MERGED_RUNS
        held += [readers[number].read_next_batch() for _, number in pieces[start:stop]]
        table = pa.Table.from_batches(held).sort_by(order)
        final = len(table)
        if stop < len(pieces):
            final = _count_rows_before(table, pieces[stop][0], order)
        if final:
            yield table.slice(0, final)
        held = table.slice(final).to_batches()
    for run in runs:
        run.path.unlink()


def _count_rows_before(table: pa.Table, key: tuple[Any, ...], order: Order) -> int:
    """Count the rows of a sorted table that sort before `key`."""
    return bisect_left(range(len(table)), key, key=lambda offset: _key_at(table, offset, order))


def _key_at(rows: pa.Table | pa.RecordBatch, offset: int, order: Order) -> tuple[Any, ...]:
    """Return the sort key of the row at `offset`."""
    return sort_key(rows.slice(offset, 1).to_pylist()[0], order)
