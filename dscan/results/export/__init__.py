"""The hit table as text for other programs: one file, or one for each region pair."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from dscan.arrow import to_numpy
from dscan.fs.output_files import OutputFiles
from dscan.fs.targets import InputPaths, check_file
from dscan.messages.errors import InputError
from dscan.results.export.reports import ExportFormat
from dscan.results.export.sorting import sorted_tables
from dscan.results.rows import Rows
from dscan.results.schema import Order
from dscan.results.text import ROWS_AT_ONCE, write_table

logger = logging.getLogger(__name__)

_PER_PAIR_NAME = re.compile(r"pair-\d+\.(tsv|ld|epi\.(cc|qt))(\.gz)?")


def export_file(rows: Rows, report: ExportFormat, order: Order, files: OutputFiles) -> None:
    """Write all hits in `order` to one text file."""
    name = files.paths[0].name
    with files.drafting() as scratch:
        batches = _sorted_batches(rows, report, order, scratch)
        write_table(scratch / name, batches, report.layout, name)


def per_pair_files(
    folder: Path,
    report: ExportFormat,
    count: int,
    inputs: InputPaths,
    command: str,
    overwrite: bool,
) -> OutputFiles:
    """Return the files of `count` region pairs' reports, then any earlier reports to delete."""

    def check_report(path: Path, inputs: InputPaths, may_replace: bool) -> None:
        """Refuse a report's path if it is an input, or if it exists and may not be replaced."""
        check_file(path, inputs, overwrite=True)
        if path.exists() and not may_replace:
            raise InputError(
                f"{folder} holds reports already. Choose another folder, or replace them with "
                "--overwrite."
            )

    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(
            f"{folder} is not a folder. With --per-pair, name a folder for the reports."
        )
    suffix = report.suffix + (".gz" if folder.suffix == ".gz" else "")
    reports = [folder / f"pair-{number}{suffix}" for number in range(count)]
    earlier = [
        path for path in sorted(folder.glob("pair-*")) if _PER_PAIR_NAME.fullmatch(path.name)
    ]
    return OutputFiles(
        [*dict.fromkeys(reports + earlier)], inputs, command, overwrite, check_report
    )


def export_per_pair(
    rows: Rows, report: ExportFormat, order: Order, files: OutputFiles, count: int
) -> None:
    """Write a report for each of `count` region pairs, also for those without a hit."""
    names = [path.name for path in files.paths[:count]]
    order = [("region_pair", "ascending"), *(key for key in order if key[0] != "region_pair")]
    with files.drafting() as scratch:
        pieces = _split_by_region_pair(_sorted_batches(rows, report, order, scratch))
        for number, group in groupby(pieces, lambda piece: piece[0]):
            batches = (batch for _, batch in group)
            write_table(scratch / names[number], batches, report.layout, names[number])
        for name in names:
            if not (scratch / name).exists():
                write_table(scratch / name, [], report.layout, name)


def _sorted_batches(
    rows: Rows, report: ExportFormat, order: Order, scratch: Path
) -> Iterator[pa.RecordBatch]:
    """Yield the report's columns of the hits in `order`, and warn if the filters leave no hit."""
    batches = rows.read([*report.columns, *(name for name, _ in order)])
    count = 0
    for table in sorted_tables(batches, order, scratch):
        count += len(table)
        yield from filter(len, table.to_batches(ROWS_AT_ONCE))
    conditions = [phrase for hit_filter in rows.filters for phrase in hit_filter.words]
    if conditions and not count:
        logger.warning("No row is of a pair with %s, so none is written.", " and ".join(conditions))


def _split_by_region_pair(
    batches: Iterable[pa.RecordBatch],
) -> Iterator[tuple[int, pa.RecordBatch]]:
    """Cut batches wherever the region pair changes, and yield each piece with its pair's number."""
    for batch in batches:
        numbers = to_numpy(batch["region_pair"])
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1), len(batch)]):
            yield int(numbers[start]), batch.slice(start, stop - start)
